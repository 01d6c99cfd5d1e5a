#include "positions.h"

#include <string.h>

static bool fits(const PositionArray *array, const TokenRun *run) {
    int64_t count = run->width;
    if (run->frames) {
        if (array->axes != 3 || run->frames < 0 || run->height < 1 ||
            __builtin_mul_overflow(count, run->height, &count) ||
            __builtin_mul_overflow(count, run->frames, &count) ||
            run->times_at > array->time_count - (run->times_at < 0 ? 0 : run->frames))
            return false;
    }
    return run->width > 0 && run->token >= 0 && count <= array->tokens - run->token;
}

static void count_from(int64_t *out, int64_t count, int64_t first) {
    for (int64_t i = 0; i < count; i++) out[i] = first + i;
}

static void repeat(int64_t *out, int64_t count, int64_t value) {
    for (int64_t i = 0; i < count; i++) out[i] = value;
}

/* Copies the first `period` values over the rest. Long copies are the fastest, as long as their
 * source stays in the cache. */
static void tile(int64_t *out, int64_t period, int64_t count) {
    enum { CACHED_VALUES = 2048 };
    for (int64_t done = period; done < count;) {
        const int64_t size = period < count - done ? period : count - done;
        memcpy(out + done, out, (size_t)size * sizeof *out);
        done += size;
        if (period < CACHED_VALUES) period = done;
    }
}

static void fill_grid(const PositionArray *array, const TokenRun *run) {
    const int64_t width = run->width, area = run->height * width, origin = run->position;
    int64_t *times = array->ids + run->token;
    int64_t *rows = times + array->tokens, *columns = rows + array->tokens;
    for (int64_t row = 0; row < run->height; row++) repeat(rows + row * width, width, origin + row);
    tile(rows, area, run->frames * area);
    count_from(columns, width, origin);
    tile(columns, width, run->frames * area);
    for (int64_t frame = 0; frame < run->frames; frame++) {
        const int64_t time = run->times_at < 0 ? frame : array->times[run->times_at + frame];
        repeat(times + frame * area, area, origin + time);
    }
}

bool fill_positions(const PositionArray *array, const TokenRun *runs, int64_t run_count) {
    for (const TokenRun *run = runs; run < runs + run_count; run++) {
        if (!fits(array, run)) return false;
        if (run->frames) {
            fill_grid(array, run);
            continue;
        }
        for (int64_t axis = 0; axis < array->axes; axis++)
            count_from(array->ids + axis * array->tokens + run->token, run->width, run->position);
    }
    return true;
}

int64_t end_of_run(const char *codes, int64_t start, int64_t count) {
    /* A block that equals itself shifted by one code is all one code, and memcmp is fast. */
    int64_t last = start;
    for (int64_t block = 4096; block; block /= 8)
        while (last + block < count && !memcmp(codes + 8 * last, codes + 8 * last + 8, 8 * block))
            last += block;
    return last + 1;
}
