/* The rotation without a norm: every row of q or k in one block of tokens. */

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

INLINE void rotate_rows_as(Form form, int64_t pairs, int64_t blocks, bool in_place, const Job *job,
                           const Rows *all) {
    const Rows rows = *all;
    const int64_t size = element_size(form.type), block = 2 * pairs * size;
    const int64_t before = job->shape.offset * size, rotated = blocks * block;
    const int64_t after = job->shape.head_dim * size - before - rotated;
    const int64_t per_block = job->lanes_per_block / LANES;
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
            for (int64_t i = 0; i < blocks; i++)
                rotate_pairs(form, in + i * block, (in_place ? (char *)in : out) + i * block,
                             matrices + i * per_block, pairs);
            if (!in_place && after) copy_bytes(out + rotated, in + rotated, after);
            in += rows.inner.in_step, out += rows.inner.out_step;
            matrices += rows.inner.matrices_step;
        }
    }
}

INLINE void rotate_rows_with(Form form, int64_t pairs, int64_t blocks, const Job *job,
                             const Rows *rows) {
    if (job->shape.in_place)
        rotate_rows_as(form, pairs, blocks, true, job, rows);
    else
        rotate_rows_as(form, pairs, blocks, false, job, rows);
}

/* A row is only a few vectors long, so the common widths get loops that are fully unrolled. */
INLINE void rotate_rows_in(Form form, const Job *job, const Rows *rows) {
    const int64_t pairs = job->shape.pairs, blocks = form.adjacent ? 1 : job->shape.blocks;
    if (blocks > 1)
        rotate_rows_with(form, pairs / blocks, blocks, job, rows);
    else if (pairs == 64)
        rotate_rows_with(form, 64, 1, job, rows);
    else if (pairs == 32)
        rotate_rows_with(form, 32, 1, job, rows);
    else
        rotate_rows_with(form, pairs, 1, job, rows);
}

static void rotate_contiguous_rows(const Job *job, const Rows *rows) {
    FOR_FORM(&job->shape, rotate_rows_in, job, rows);
}

/* Rows whose channels are not contiguous pass through `buffer`, one at a time. */
static void rotate_scattered_rows(const Job *job, int side, const Rows *rows, char *buffer) {
    const Shape *shape = &job->shape;
    const int64_t size = element_size(shape->data_type), channels = shape->head_dim;
    const Loop outer = rows->outer, inner = rows->inner, once = {.count = 1};
    for (int64_t i = 0; i < outer.count; i++) {
        for (int64_t j = 0; j < inner.count; j++) {
            const char *in = rows->in + i * outer.in_step + j * inner.in_step;
            char *out = rows->out + i * outer.out_step + j * inner.out_step;
            const Matrices *matrices =
                rows->matrices + i * outer.matrices_step + j * inner.matrices_step;
            copy_channels(buffer, size, in, shape->views[Q + side].stride.channel, channels, size);
            rotate_contiguous_rows(job, &(Rows){buffer, buffer, matrices, once, once, 0, 0, false});
            copy_channels(out, shape->views[Q_OUT + side].stride.channel, buffer, size, channels,
                          size);
        }
    }
}

/* Rotates q (side 0) or k, for `tokens` tokens from `at` on. */
INLINE void rotate_tokens(const Job *job, const Share *share, int side, Dims at, int64_t tokens) {
    const View *view = &job->shape.views[Q + side];
    if (!view->size.head) return;
    const Dims *from = &view->stride, *to = &job->shape.views[Q_OUT + side].stride;
    const Loop by_head = {view->size.head, from->head, to->head, 0};
    const Loop by_token = {tokens, from->token, to->token, job->pair_lanes / LANES};
    const Rows rows = {
        .in = token_address(job, share, Q + side, at),
        .out = token_address(job, share, Q_OUT + side, at),
        .matrices = (const Matrices *)share->scratch,
        .outer = job->heads_outermost[side] ? by_head : by_token,
        .inner = job->heads_outermost[side] ? by_token : by_head,
        .prefetch_in = bytes_ahead(job, side, Q + side),
        .prefetch_out = bytes_ahead(job, side, Q_OUT + side),
        .prefetch_to_l1 = job->prefetch_to_l1[side],
    };
    const int64_t size = element_size(job->shape.data_type);
    if (from->channel == size && to->channel == size)
        rotate_contiguous_rows(job, &rows);
    else
        rotate_scattered_rows(job, side, &rows, share->scratch + job->scratch.staging);
}
