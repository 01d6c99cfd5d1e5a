/* The rotation without a norm. */

UNROLLED_LOOPS(turn_long, FOR_ALL, ROTATED, TURN)
LOOPS(turn_short, FOR_ALL, ROTATED, TURN, .may_be_short = true)

static void copy_unrotated(const Rows *rows, const Run *run) {
    const int64_t size = element_size(rows->form.type), start = run->start * size;
    const int64_t bytes = run->channels * size, in_ahead = rows->ahead[IN];
    const Loop outer = rows->outer, inner = rows->inner;
    for (int64_t line = 0; line < outer.count; line++) {
        const char *in = rows->first[IN] + line * outer.steps[IN] + start;
        char *out = rows->first[OUT] + line * outer.steps[OUT] + start;
        for (int64_t i = 0; i < inner.count; i++, in += inner.steps[IN], out += inner.steps[OUT]) {
            if (in_ahead) prefetch(in, in_ahead, bytes, false);
            if (rows->ahead[OUT]) prefetch(out, rows->ahead[OUT], bytes, false);
            copy_bytes(out, in, bytes);
        }
    }
}

static void rotate_runs(const Rows *rows, const Run *runs, int64_t count) {
    for (const Run *run = runs; run < runs + count; run++) {
        Loops *turn = run->channels < PART_CHANNELS ? turn_short : turn_long;
        (run->rotated ? turn : copy_unrotated)(rows, run);
    }
}

static void rotate(const Call *call, const Side *side, const Rows *rows) {
    enum { ROWS_WORTH_A_CALL = 8 };
    const bool in_place = rows->first[IN] == rows->first[OUT];
    const int64_t runs = in_place ? call->job->shape.blocks : side->head->run_count;
    if (runs == 1 || rows->outer.count == 1 || rows->inner.count < ROWS_WORTH_A_CALL)
        return rotate_runs(rows, side->head->runs, runs);
    /* Line by line, so that the later runs find their rows in L1. */
    Rows line = *rows;
    line.outer.count = 1;
    for (int64_t i = 0; i < rows->outer.count; i++) {
        rotate_runs(&line, side->head->runs, runs);
        line.first[IN] += line.outer.steps[IN], line.first[OUT] += line.outer.steps[OUT];
        line.matrices += line.outer.matrices_step;
    }
}
