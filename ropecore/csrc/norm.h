/* A block's norm and rotation, or their backward pass.
 *
 * A first pass leaves a vector of partial sums for each row. Those are added up, and their roots
 * taken, for a whole vector of rows at a time. The last pass then finds the rows in L1. */

#define AS_THE_NORM_HAS                                                 \
    .centered = rows->norm.centered, .biased = rows->norm.biased,       \
    .after_rotation = rows->norm.after_rotation

UNROLLED_LOOPS(sum_squares, FOR_ALL, UNROTATED, SUM, .flat = true)
LOOPS(sum_both, FOR_ALL, UNROTATED, SUM, .flat = true, .of_values = true)
#ifdef HAS_BFLOAT16_DOT
UNROLLED_LOOPS(dot_squares, FOR_BFLOAT16, UNROTATED, SUM, .flat = true, .dot = true)
UNROLLED_LOOPS(dot_both, FOR_BFLOAT16, UNROTATED, SUM, .flat = true, .dot = true, .of_values = true)
#endif
LOOPS(sum_any, FOR_ALL, ALL_RUNS, SUM, .of_values = rows->norm.of_values, AS_THE_NORM_HAS)
UNROLLED_LOOPS(normalize_folded, FOR_ALL, ROTATED, NORMALIZE, .folded = true)
UNROLLED_LOOPS(normalize_centered, FOR_BFLOAT16, ROTATED, NORMALIZE, .folded = true,
               .centered = true)
LONG_LOOPS(normalize_weighted, NORMALIZE)
LOOPS(normalize_any, FOR_ALL, ALL_RUNS, NORMALIZE, AS_THE_NORM_HAS)
LONG_LOOPS(sum_rms_gradients, SUM_GRADIENTS)
LONG_LOOPS(store_rms_gradients, STORE_GRADIENTS)
LOOPS(sum_any_gradients, FOR_BFLOAT16, ALL_RUNS, SUM_GRADIENTS, AS_THE_NORM_HAS)
LOOPS(store_any_gradients, FOR_BFLOAT16, ALL_RUNS, STORE_GRADIENTS, AS_THE_NORM_HAS)

INLINE bool is_plain_rms(Plan norm) {
    return !norm.centered && !norm.biased && !norm.after_rotation;
}

/* Lane i of the result is the total of the lanes of `sums[i]`. */
INLINE Floats totals(const Floats *sums) {
    Floats folded[LANES];
#pragma GCC unroll 16
    for (int i = 0; i < LANES; i++) folded[i] = sums[i];
#pragma GCC unroll 4
    for (int half = LANES / 2; half; half /= 2)
#pragma GCC unroll 8
        for (int i = 0; i < half; i++)
            folded[i] =
                zip_low(folded[i], folded[i + half]) + zip_high(folded[i], folded[i + half]);
    return folded[0];
}

INLINE Floats *statistic(const Rows *rows, int which) {
    return (Floats *)(rows->statistics + which * rows->padded_count);
}

/* Turns the rows' partial sums into means, for each head or across a token's heads. */
static void take_means(const Side *side, const Rows *rows, int sum, int which) {
    Floats *sums = rows->sums + sum * rows->padded_count, *means = statistic(rows, which);
    const int64_t heads = side->heads, count = rows->outer.count * heads;
    const int64_t vectors = rows->padded_count / LANES;
    if (!side->across_heads) {
        const float share = 1 / (float)side->head->channels;
        for (int64_t i = 0; i < vectors; i++) means[i] = totals(sums + i * LANES) * share;
        return;
    }
    means[vectors - 1] = splat(0);
    for (int64_t first = 0; first < count; first += heads) {
        Floats total = {0};
        for (int64_t head = 0; head < heads; head++) total += sums[first + head];
        for (int half = LANES / 2; half; half /= 2)
            total = zip_low(total, total) + zip_high(total, total);
        const float mean = total[0] / (float)(side->head->channels * heads);
        for (int64_t head = 0; head < heads; head++) ((float *)means)[first + head] = mean;
    }
}

/* Sums the squares, and for a layer norm the values. */
static void sum_rows(const Call *call, const Side *side, const Rows *rows) {
    const bool of_values = rows->norm.centered;
    if (side->after_rotation) {
        Rows as_they_are = *rows;
        as_they_are.norm = (Plan){.of_values = of_values, .after_rotation = true};
        return pass_runs(sum_any, &as_they_are, side->head);
    }
    Loops *loops = of_values ? sum_both : sum_squares;
#ifdef HAS_BFLOAT16_DOT
    if (rows->form.type == BFLOAT16 && call->has_bfloat16_dot)
        loops = of_values ? dot_both : dot_squares;
#endif
    loops(rows, &(Run){.channels = side->head->channels, .is_whole_head = true});
}

/* Turns the mean squares into variances. Where a large mean cancels most of their digits, which is
 * rare, the row is summed again without it. */
static void take_variances(const Side *side, const Rows *rows) {
    const Floats *means = statistic(rows, MEAN);
    Floats *variances = statistic(rows, SCALE);
    Words any_cancels = {0};
    for (int64_t i = 0; i < rows->padded_count / LANES; i++) {
        const Floats square = means[i] * means[i], variance = variances[i] - square;
        const Words cancels = ~(Words)((square <= variance) & (variance < INFINITY));
        variances[i] = (Floats)((Words)variance | cancels); /* NaN */
        any_cancels |= cancels;
    }
    if (!memcmp(&any_cancels, &(Words){0}, sizeof any_cancels)) return;
    pass_runs(sum_any, rows, side->head);
    take_means(side, rows, 0, MEAN_PRODUCT);
    const Floats *exact = statistic(rows, MEAN_PRODUCT);
    for (int64_t i = 0; i < rows->padded_count / LANES; i++)
        variances[i] = (Floats)select_words((Words)(variances[i] != variances[i]), (Words)exact[i],
                                            (Words)variances[i]);
}

static void take_statistics(const Call *call, const Side *side, const Rows *rows) {
    const bool centered = rows->norm.centered, backward = call->is_backward;
    if (centered || !backward) sum_rows(call, side, rows);
    if (centered) take_means(side, rows, 1, MEAN);
    if (backward)
        pass_runs(is_plain_rms(rows->norm) ? sum_rms_gradients : sum_any_gradients, rows,
                  side->head);
    take_means(side, rows, 0, SCALE);
    if (centered && !backward) take_variances(side, rows);
    if (backward) take_means(side, rows, 1, MEAN_PRODUCT);
    if (backward && centered) take_means(side, rows, 2, MEAN_GRADIENT);
    Floats *scales = statistic(rows, SCALE), *products = statistic(rows, MEAN_PRODUCT);
    for (int64_t i = 0; i < rows->padded_count / LANES; i++) {
        scales[i] = 1 / square_root(scales[i] + side->eps);
        if (backward) products[i] *= scales[i];
    }
}

static void normalize(const Call *call, const Side *side, const Rows *rows) {
    const Head *head = side->head;
    const Plan norm = rows->norm;
    const bool is_plain = is_plain_rms(norm);
    if (call->is_backward)
        return pass_runs(is_plain ? store_rms_gradients : store_any_gradients, rows, head);
    const bool folds = !rows->parameter_steps[WEIGHT] && !norm.biased && !norm.after_rotation &&
                       (is_plain || rows->form.type == BFLOAT16);
    for (const Run *run = head->runs; run < head->runs + head->run_count; run++) {
        if (folds && run->rotated)
            (is_plain ? normalize_folded : normalize_centered)(rows, run);
        else
            (is_plain ? normalize_weighted : normalize_any)(rows, run);
    }
}
