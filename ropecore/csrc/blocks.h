/* Walks blocks of tokens: their angles first, then every row of q and k that needs them. */
#include "angles.h"
#include "rows.h"

enum { CACHE_LINE = 64 };

/* One loop over rows: through the heads, or through the tokens. */
typedef struct {
    int64_t count, in_step, out_step, matrices_step;
} Loop;

/* The rows of q or k in one block of tokens. The inner loop is the one that follows memory. */
typedef struct {
    const char *in;
    char *out;
    const Matrices *matrices;
    Loop outer, inner;
    int64_t prefetch_in, prefetch_out;
    bool prefetch_to_l1;
} Rows;

/* The address may lie outside the tensor, which is harmless as an integer but not as a pointer. */
INLINE void prefetch(const char *row, int64_t ahead, int64_t bytes, bool to_l1) {
    for (int64_t at = 0; at < bytes; at += CACHE_LINE) {
        const void *line = (const void *)((uintptr_t)row + (uintptr_t)(ahead + at));
        if (to_l1)
            __builtin_prefetch(line, 0, 3);
        else
            __builtin_prefetch(line, 0, 2);
    }
}

INLINE void rotate_rows_as(Form form, int64_t pairs, bool in_place, const Shape *shape,
                           const Rows *all) {
    const Rows rows = *all;
    const int64_t size = element_size(form.type), rotated = 2 * pairs * size;
    const int64_t before = shape->offset * size, after = shape->head_dim * size - before - rotated;
    for (int64_t line = 0; line < rows.outer.count; line++) {
        const char *in = rows.in + line * rows.outer.in_step + before;
        char *out = rows.out + line * rows.outer.out_step + before;
        const Matrices *matrices = rows.matrices + line * rows.outer.matrices_step;
        for (int64_t left = rows.inner.count; left; left--) {
            if (rows.prefetch_in && in_place) {
                prefetch(in, rows.prefetch_in, rotated, rows.prefetch_to_l1);
            } else if (rows.prefetch_in) {
                prefetch(in - before, rows.prefetch_in, before + rotated + after, false);
                prefetch(out - before, rows.prefetch_out, before + rotated + after, false);
            }
            if (!in_place && before) copy_bytes(out - before, in - before, before);
            rotate_row(form, in, in_place ? (char *)in : out, matrices, pairs);
            if (!in_place && after) copy_bytes(out + rotated, in + rotated, after);
            in += rows.inner.in_step, out += rows.inner.out_step;
            matrices += rows.inner.matrices_step;
        }
    }
}

INLINE void rotate_rows_with(Form form, int64_t pairs, const Shape *shape, const Rows *rows) {
    if (shape->in_place)
        rotate_rows_as(form, pairs, true, shape, rows);
    else
        rotate_rows_as(form, pairs, false, shape, rows);
}

/* A row is only a few vectors long, so the common widths get loops that are fully unrolled. */
INLINE void rotate_rows_in(Form form, const Shape *shape, const Rows *rows) {
    if (shape->pairs == 64)
        rotate_rows_with(form, 64, shape, rows);
    else if (shape->pairs == 32)
        rotate_rows_with(form, 32, shape, rows);
    else
        rotate_rows_with(form, shape->pairs, shape, rows);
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
static void rotate_scattered_rows(const Shape *shape, const Operand *operand, const Rows *rows,
                                  char *buffer) {
    const int64_t size = element_size(shape->data_type);
    const Loop outer = rows->outer, inner = rows->inner, once = {.count = 1};
    for (int64_t i = 0; i < outer.count; i++) {
        for (int64_t j = 0; j < inner.count; j++) {
            const char *in = rows->in + i * outer.in_step + j * inner.in_step;
            char *out = rows->out + i * outer.out_step + j * inner.out_step;
            const Matrices *matrices =
                rows->matrices + i * outer.matrices_step + j * inner.matrices_step;
            copy_channels(buffer, size, in, operand->in.channel, shape);
            rotate_contiguous_rows(shape,
                                   &(Rows){buffer, buffer, matrices, once, once, 0, 0, false});
            copy_channels(out, operand->out.channel, buffer, size, shape);
        }
    }
}

INLINE void rotate_operand(const Job *job, const Buffers *buffers, int index, int64_t batch,
                           int64_t token, int64_t tokens, const Matrices *matrices, char *buffer) {
    const Operand *operand = &job->shape.operands[index];
    if (!operand->heads) return;
    const Strides *from = &operand->in, *to = &operand->out;
    const Loop by_head = {operand->heads, from->head, to->head, 0};
    const Loop by_token = {tokens, from->token, to->token, job->slots / LANES};
    const Rows rows = {
        .in = buffers->in[index] + batch * from->batch + token * from->token,
        .out = buffers->out[index] + batch * to->batch + token * to->token,
        .matrices = matrices,
        .outer = job->heads_outermost[index] ? by_head : by_token,
        .inner = job->heads_outermost[index] ? by_token : by_head,
        .prefetch_in = job->prefetch_in[index],
        .prefetch_out = job->prefetch_out[index],
        .prefetch_to_l1 = job->prefetch_to_l1[index],
    };
    const int64_t size = element_size(job->shape.data_type);
    if (from->channel == size && to->channel == size)
        rotate_contiguous_rows(&job->shape, &rows);
    else
        rotate_scattered_rows(&job->shape, operand, &rows, buffer);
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
