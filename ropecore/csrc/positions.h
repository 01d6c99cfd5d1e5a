/* Finds runs of tokens, and writes described runs into an array of positions. */
#ifndef ROPECORE_POSITIONS_H
#define ROPECORE_POSITIONS_H

#include <stdbool.h>
#include <stdint.h>

/* As positions/fill.py describes it. */
typedef struct {
    int64_t token, position, frames, height, width, times_at;
} TokenRun;

typedef struct {
    int64_t *ids; /* [axes][tokens] */
    int64_t axes, tokens;
    const int64_t *times;
    int64_t time_count;
} PositionArray;

/* Returns false at the first run that does not fit. */
bool fill_positions(const PositionArray *array, const TokenRun *runs, int64_t run_count);

/* The index after the run of equal codes that begins at `start`. */
int64_t end_of_run(const char *codes, int64_t start, int64_t count);

#endif
