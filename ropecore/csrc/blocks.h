/* Walks blocks of tokens: their angles first, then every row of q and k that needs them. */
#include "angles.h"
#include "rows.h"

enum { CACHE_LINE = 64 };

/* Rows at even steps: the heads of one token, or the tokens of one head. */
typedef struct {
    const char *in;
    char *out;
    const Matrices *matrices;
    int64_t count, in_step, out_step, matrices_step;
    int64_t prefetch_in, prefetch_out;
} Rows;

/* The address may lie outside the tensor, which is harmless as an integer but not as a pointer. */
INLINE void prefetch(const char *row, int64_t ahead, int64_t bytes) {
    for (int64_t at = 0; at < bytes; at += CACHE_LINE)
        __builtin_prefetch((const void *)((uintptr_t)row + (uintptr_t)(ahead + at)), 0, 3);
}

INLINE void rotate_rows_as(Form form, int64_t pairs, const Shape *shape, Rows rows) {
    const int64_t size = element_size(form.type), rotated = 2 * pairs * size;
    const int64_t before = shape->offset * size, after = shape->head_dim * size - before - rotated;
    const bool in_place = shape->in_place;
    for (int64_t row = 0; row < rows.count; row++) {
        const char *in = rows.in + row * rows.in_step + before;
        char *out = rows.out + row * rows.out_step + before;
        if (rows.prefetch_in) {
            if (in_place) {
                prefetch(in, rows.prefetch_in, rotated);
            } else {
                prefetch(in - before, rows.prefetch_in, before + rotated + after);
                prefetch(out - before, rows.prefetch_out, before + rotated + after);
            }
        }
        if (!in_place && before) copy_bytes(out - before, in - before, before);
        rotate_row(form, in, out, rows.matrices + row * rows.matrices_step, pairs);
        if (!in_place && after) copy_bytes(out + rotated, in + rotated, after);
    }
}

/* A row is only a few vectors long, so the common widths get loops that are fully unrolled. */
INLINE void rotate_rows_in(Form form, const Shape *shape, const Rows *rows) {
    if (shape->pairs == 64)
        rotate_rows_as(form, 64, shape, *rows);
    else if (shape->pairs == 32)
        rotate_rows_as(form, 32, shape, *rows);
    else
        rotate_rows_as(form, shape->pairs, shape, *rows);
}

INLINE void rotate_rows_of(DataType type, const Shape *shape, const Rows *rows) {
    if (shape->adjacent)
        rotate_rows_in((Form){type, true}, shape, rows);
    else
        rotate_rows_in((Form){type, false}, shape, rows);
}

static void rotate_contiguous_rows(const Shape *shape, const Rows *rows) {
    if (shape->data_type == BFLOAT16)
        rotate_rows_of(BFLOAT16, shape, rows);
    else if (shape->data_type == FLOAT16)
        rotate_rows_of(FLOAT16, shape, rows);
    else
        rotate_rows_of(FLOAT32, shape, rows);
}

static void copy_channels(char *to, int64_t to_step, const char *from, int64_t from_step,
                          const Shape *shape) {
    for (int64_t channel = 0; channel < shape->head_dim; channel++) {
        if (shape->data_type == FLOAT32)
            memcpy(to + channel * to_step, from + channel * from_step, 4);
        else
            memcpy(to + channel * to_step, from + channel * from_step, 2);
    }
}

/* Rows whose channels are not contiguous pass through `buffer`, one at a time. */
static void rotate_rows(const Shape *shape, const Operand *operand, const Rows *rows, char *buffer) {
    const int64_t size = element_size(shape->data_type);
    if (operand->in.channel == size && operand->out.channel == size) {
        rotate_contiguous_rows(shape, rows);
        return;
    }
    for (int64_t row = 0; row < rows->count; row++) {
        const Matrices *matrices = rows->matrices + row * rows->matrices_step;
        copy_channels(buffer, size, rows->in + row * rows->in_step, operand->in.channel, shape);
        rotate_contiguous_rows(shape, &(Rows){buffer, buffer, matrices, .count = 1});
        copy_channels(rows->out + row * rows->out_step, operand->out.channel, buffer, size, shape);
    }
}

INLINE void rotate_operand(const Job *job, const Buffers *buffers, int index, int64_t batch,
                           int64_t token, int64_t tokens, const Matrices *matrices, char *buffer) {
    const Operand *operand = &job->shape.operands[index];
    if (!operand->heads) return;
    const Strides *from = &operand->in, *to = &operand->out;
    const char *in = buffers->in[index] + batch * from->batch + token * from->token;
    char *out = buffers->out[index] + batch * to->batch + token * to->token;
    const int64_t per_token = job->slots / LANES;
    const int64_t ahead_in = job->prefetch_in[index], ahead_out = job->prefetch_out[index];

    if (job->heads_outermost[index]) {
        for (int64_t head = 0; head < operand->heads; head++) {
            const Rows rows = {in + head * from->head, out + head * to->head, matrices, tokens,
                               from->token, to->token, per_token, ahead_in, ahead_out};
            rotate_rows(&job->shape, operand, &rows, buffer);
        }
    } else {
        for (int64_t i = 0; i < tokens; i++) {
            const Rows rows = {in + i * from->token, out + i * to->token, matrices + i * per_token,
                               operand->heads, from->head, to->head, 0, ahead_in, ahead_out};
            rotate_rows(&job->shape, operand, &rows, buffer);
        }
    }
}

/* The scratch holds a block's matrices, then one token's positions, then one row. */
static void rotate_blocks(const Job *job, const Buffers *buffers, int64_t first, int64_t last,
                          void *scratch) {
    const Shape *shape = &job->shape;
    const int64_t per_token = job->slots / LANES;
    Matrices *matrices = scratch;
    double *positions = (double *)(matrices + job->block_tokens * per_token);
    char *buffer = (char *)(positions + shape->axes);

    int64_t batch = first / job->blocks_per_row;
    int64_t token = first % job->blocks_per_row * job->block_tokens;
    for (int64_t block = first; block < last; block++) {
        const int64_t left = shape->tokens - token;
        const int64_t tokens = left < job->block_tokens ? left : job->block_tokens;
        const char *at = buffers->positions + batch * shape->position_batch_stride;
        for (int64_t i = 0; i < tokens; i++)
            token_matrices(job, at + (token + i) * shape->position_token_stride, positions,
                           matrices + i * per_token);
        for (int index = 0; index < 2; index++)
            rotate_operand(job, buffers, index, batch, token, tokens, matrices, buffer);
        token += tokens;
        if (token == shape->tokens) token = 0, batch++;
    }
}
