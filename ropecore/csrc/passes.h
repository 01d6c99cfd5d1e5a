/* The inner loops: one pass over one run of channels, in every row of a block.
 *
 * Whole and partial parts take the same arithmetic, so a result never depends on the layout.
 * Parameters are floats in the order of `Head.lane_channels`, so they line up with loaded parts. */

typedef enum {
    SUM,             /* the squares, and perhaps the values */
    SUM_GRADIENTS,   /* the squares, and the two sums that the values' gradients need */
    LOAD_PARAMETER,  /* into `sums_of[WEIGHT]` */
    TURN,            /* this and the later ones store the row */
    NORMALIZE,       /* and turn */
    STORE_GRADIENTS,
} Pass;

/* What the loops branch on. Each copy of them has these as constants, or some of them. */
typedef struct {
    Pass pass;
    int64_t parts;     /* with a partial one, or 0 for any number */
    bool is_exact;     /* none of those parts is partial */
    bool may_be_short; /* shorter than a part */
    bool centered, biased, after_rotation;
    bool folded;    /* all heads share their weights, which go into the matrices */
    bool flat;      /* one run covers the head, whatever its pairs: enough for sums before a turn */
    bool of_values; /* sum them too */
    bool dot;       /* bfloat16 is multiplied and summed in one instruction */
} Plan;

/* One loop over rows: through the heads, or through the tokens. */
typedef struct {
    int64_t count, steps[ROLES], matrices_step;
} Loop;

/* The rows of one side in one block of tokens. With a norm, the inner loop takes the heads. */
typedef struct {
    Form form;
    char *first[ROLES];
    Loop outer, inner;
    const Matrices *matrices;
    Matrices *folded; /* room for one token's */
    int64_t ahead[ROLES]; /* the bytes from a row to the one to prefetch meanwhile, or 0 */
    bool prefetch_to_l1;
    Plan norm; /* for the copies in which these are not constants */
    Part *parameters[2], *sums_of[2];
    int64_t parameter_steps[2];
    float offset;
    int64_t count, padded_count;
    Floats *sums;      /* [MOST_SUMS][padded_count] */
    float *statistics; /* [STATISTICS][padded_count] */
} Rows;

typedef struct {
    const char *in, *grad;
    char *out;
    const Matrices *matrices;
    const Part *weights, *biases;
    Part *weight_sums, *bias_sums;
    /* The last two are the means of the weighted gradients, and of their products with the
     * normalized values. */
    Floats mean, scale, mean_gradient, mean_product, offset;
    Part sums[MOST_SUMS];
} Row;

INLINE int64_t parts_in(const Run *run) {
    return round_up(run->channels, PART_CHANNELS) / PART_CHANNELS;
}

INLINE int sums_of(Plan plan) {
    if (plan.pass == SUM_GRADIENTS) return 2 + plan.centered;
    return plan.pass == SUM ? 1 + plan.of_values : 0;
}

/* Takes one part, and its gradient, through a pass. Sums count only the lanes in `fresh`, if it is
 * given. Returns what is to be stored. */
INLINE Part compute(Plan plan, Form form, Row *row, int64_t index, Part x, Part grad,
                    const Part *fresh) {
    if (plan.pass == LOAD_PARAMETER) return row->weight_sums[index] = plus(x, both(row->offset));
    const Matrices *m = row->matrices + (form.rotated ? index : 0);
    if (plan.pass == TURN) return turn(form, m, x);
    const bool turns_first = form.rotated && plan.after_rotation;
    const bool turns_last = form.rotated && !plan.after_rotation;
    if (turns_first) x = turn(form, m, x);
    if (plan.centered) x = minus(x, row->mean);
    if (fresh && sums_of(plan)) x = masked(x, *fresh);
    if (sums_of(plan)) row->sums[0] = times_plus(x, x, row->sums[0]);
    if (plan.pass == SUM) return plan.of_values ? row->sums[1] = plus(row->sums[1], x) : x;
    if (plan.folded) return times(turn(form, m, x), both(row->scale));
    if (plan.pass == NORMALIZE) {
        const Part weight = row->weights[index];
        x = times(x, both(row->scale));
        x = plan.biased ? times_plus(x, weight, row->biases[index]) : times(x, weight);
        return turns_last ? turn(form, m, x) : x;
    }

    if (turns_last) grad = turn_transposed(form, m, grad);
    Part weighted = times(grad, row->weights[index]);
    if (plan.pass == SUM_GRADIENTS) {
        if (fresh) weighted = masked(weighted, *fresh);
        row->sums[1] = times_plus(x, weighted, row->sums[1]);
        return plan.centered ? row->sums[2] = plus(row->sums[2], weighted) : x;
    }
    x = times(x, both(row->scale));
    row->weight_sums[index] = times_plus(grad, x, row->weight_sums[index]);
    if (plan.biased) row->bias_sums[index] = plus(row->bias_sums[index], grad);
    if (plan.centered) weighted = minus(weighted, row->mean_gradient);
    x = times(times_plus(x, both(-row->mean_product), weighted), both(row->scale));
    return turns_first ? turn_transposed(form, m, x) : x;
}

INLINE bool has_gradients(Plan plan) {
    return plan.pass == SUM_GRADIENTS || plan.pass == STORE_GRADIENTS;
}

INLINE Part load_and_compute(Plan plan, Form form, Row *row, int64_t index, int64_t at, int64_t gap,
                             int64_t channels, const Part *fresh) {
    const Part x = load_part(form, row->in + at, gap, channels);
    const Part grad = has_gradients(plan) ? load_part(form, row->grad + at, gap, channels) : x;
    return compute(plan, form, row, index, x, grad, fresh);
}

INLINE void pass_part(Plan plan, Form form, Row *row, int64_t index, int64_t gap) {
    const int64_t at = index * part_offset(form, PART_CHANNELS);
#ifdef HAS_BFLOAT16_DOT
    if (plan.dot) {
        const Words words = load_words(row->in + at), ones = 0x3f803f80 + (Words){0};
        const Part squares = row->sums[0], values = row->sums[1]; /* The two chains take turns. */
        row->sums[0] = (Part){squares.b, add_bfloat16_products(squares.a, words, words)};
        if (plan.of_values)
            row->sums[1] = (Part){values.b, add_bfloat16_products(values.a, words, ones)};
        return;
    }
#endif
    const Part x = load_and_compute(plan, form, row, index, at, gap, PART_CHANNELS, NULL);
    if (plan.pass >= TURN) store_part(form, row->out + at, gap, PART_CHANNELS, x);
}

INLINE void pass_two_parts(Plan plan, Form form, Row *row, int64_t index, int64_t gap) {
    const int64_t at = index * part_offset(form, PART_CHANNELS);
    TwoParts x = load_two_parts(row->in + at, gap);
    const TwoParts grad = has_gradients(plan) ? load_two_parts(row->grad + at, gap) : x;
    x.even = compute(plan, form, row, index, x.even, grad.even, NULL);
    x.odd = compute(plan, form, row, index + 1, x.odd, grad.odd, NULL);
    if (plan.pass >= TURN) store_two_parts(row->out + at, gap, x);
}

INLINE void pass_row(Plan plan, Form form, Row *row, int64_t channels) {
    const int64_t parts = plan.parts ? plan.parts - !plan.is_exact : channels / PART_CHANNELS;
    const int64_t rest = channels - parts * PART_CHANNELS;
    const bool has_rest = plan.parts ? !plan.is_exact : rest;
    const int64_t gap = form.adjacent ? 0 : part_offset(form, channels);
    /* The last part overlaps the one before, so it is loaded first and stored last. */
    const int64_t last_channels = plan.may_be_short && !parts ? channels : PART_CHANNELS;
    const int64_t last_at = part_offset(form, channels - last_channels);
    const Part fresh = lanes_between(form, (int32_t)(last_channels - rest), (int32_t)last_channels);
    Part last = {0};
    if (has_rest)
        last = load_and_compute(plan, form, row, parts, last_at, gap, last_channels, &fresh);
    const int64_t paired = form.type == BFLOAT16 && !form.adjacent ? parts & -2 : 0;
    if (plan.parts) {
#pragma GCC unroll 4
        for (int64_t i = 0; i < paired; i += 2) pass_two_parts(plan, form, row, i, gap);
#pragma GCC unroll 8
        for (int64_t i = paired; i < parts; i++) pass_part(plan, form, row, i, gap);
    } else {
        for (int64_t i = 0; i < paired; i += 2) pass_two_parts(plan, form, row, i, gap);
        for (int64_t i = paired; i < parts; i++) pass_part(plan, form, row, i, gap);
    }
    if (has_rest && plan.pass >= TURN)
        store_part(form, row->out + last_at, gap, last_channels, last);
}

/* Multiplies a token's matrices by the weights. */
INLINE const Matrices *fold(Form form, const Matrices *m, const Part *weights, int64_t parts,
                            Matrices *folded) {
#pragma GCC unroll 4
    for (int64_t i = 0; i < parts; i++) {
        const Part own = weights[i], partner = partners(form, own);
        folded[i] = (Matrices){m[i].keep_1 * own.a, m[i].into_1 * partner.a, m[i].keep_2 * own.b,
                               m[i].into_2 * partner.b};
    }
    return folded;
}

INLINE void prefetch_row(Plan plan, const Rows *rows, const Row *row, int64_t bytes, bool whole) {
    if (__builtin_expect(!rows->ahead[IN], false)) return;
    /* Both of a norm's passes prefetch some lines, so that memory stays busy through them. */
    const int64_t early = plan.pass != TURN && whole ? bytes >> 2 & -CACHE_LINE : 0;
    const int64_t start = plan.pass >= TURN ? early : 0, end = plan.pass >= TURN ? bytes : early;
    prefetch(row->in, rows->ahead[IN] + start, end - start, rows->prefetch_to_l1);
    if (has_gradients(plan))
        prefetch(row->grad, rows->ahead[GRAD] + start, end - start, rows->prefetch_to_l1);
    if (__builtin_expect(rows->ahead[OUT], false))
        prefetch(row->out, rows->ahead[OUT] + start, end - start, false);
}

INLINE void pass_rows(Plan plan, Form form, const Rows *given, const Run *run) {
    const Rows rows = *given; /* The compiler must know that no store changes it. */
    const int64_t channels = plan.is_exact ? plan.parts * PART_CHANNELS : run->channels;
    const int64_t parts = plan.parts ? plan.parts : parts_in(run);
    const int64_t size = element_size(form.type), start = run->start * size, part = run->first_part;
    const int64_t padded = rows.padded_count;
    const bool is_whole = plan.parts || run->is_whole_head;
    int64_t number = 0;
    for (int64_t line = 0; line < rows.outer.count; line++) {
        Row row = {.offset = splat(rows.offset)};
        row.in = rows.first[IN] + line * rows.outer.steps[IN] + start;
        row.grad = rows.first[GRAD] + line * rows.outer.steps[GRAD] + start;
        row.out = rows.first[OUT] + line * rows.outer.steps[OUT] + start;
        row.matrices = rows.matrices + line * rows.outer.matrices_step + (form.rotated ? part : 0);
        Matrices held[4]; /* These fit into 32 registers. */
        if (plan.folded) {
            row.matrices = fold(form, row.matrices, rows.parameters[WEIGHT] + part, parts,
                                LANES == 16 && plan.parts ? held : rows.folded);
        } else if (LANES == 16 && plan.parts && plan.pass == NORMALIZE) {
#pragma GCC unroll 4
            for (int64_t i = 0; i < parts; i++) held[i] = row.matrices[i];
            row.matrices = held;
        }
        for (int64_t i = 0; i < rows.inner.count; i++, number++) {
            if (plan.pass != TURN) {
                const int64_t weight = part + i * rows.parameter_steps[WEIGHT];
                const int64_t bias = part + i * rows.parameter_steps[BIAS];
                row.weights = rows.parameters[WEIGHT] + weight;
                row.weight_sums = rows.sums_of[WEIGHT] + weight;
                row.biases = rows.parameters[BIAS] + bias;
                row.bias_sums = rows.sums_of[BIAS] + bias;
            }
            if (plan.centered) row.mean = splat(rows.statistics[MEAN * padded + number]);
            if (plan.pass > TURN) row.scale = splat(rows.statistics[SCALE * padded + number]);
            if (plan.pass == STORE_GRADIENTS) {
                row.mean_product = splat(rows.statistics[MEAN_PRODUCT * padded + number]);
                row.mean_gradient = splat(rows.statistics[MEAN_GRADIENT * padded + number]);
            }
#pragma GCC unroll 3
            for (int sum = 0; sum < MOST_SUMS; sum++) {
                const bool continues = sum < sums_of(plan) && !plan.flat && part;
                row.sums[sum] = (Part){continues ? rows.sums[sum * padded + number] : splat(0)};
            }
            prefetch_row(plan, &rows, &row, parts * PART_CHANNELS * size, is_whole);
            pass_row(plan, form, &row, channels);
#pragma GCC unroll 3
            for (int sum = 0; sum < MOST_SUMS; sum++)
                if (sum < sums_of(plan))
                    rows.sums[sum * padded + number] = row.sums[sum].a + row.sums[sum].b;
            row.in += rows.inner.steps[IN], row.out += rows.inner.steps[OUT];
            row.grad += rows.inner.steps[GRAD];
            if (plan.pass == TURN) row.matrices += rows.inner.matrices_step;
        }
    }
}

/* The one copy without constants, for what is rare or little work. */
static NOINLINE void pass_rows_slowly(Plan plan, const Rows *rows, const Run *run) {
    const Form form = {rows->form.type, rows->form.adjacent || !run->rotated, run->rotated};
    plan.may_be_short = true, plan.parts = 0, plan.is_exact = plan.dot = false;
    pass_rows(plan, form, rows, run);
}

typedef void Loops(const Rows *rows, const Run *run);

enum { HALF = 1, ADJACENT = 2, UNROTATED = 4, ROTATED = HALF | ADJACENT, ALL_RUNS = 7 };
enum { FOR_BFLOAT16 = 1 << BFLOAT16, FOR_ALL = FOR_BFLOAT16 | 1 << FLOAT16 | 1 << FLOAT32 };

INLINE int kind_of(const Rows *rows, const Run *run) {
    return !run->rotated ? UNROTATED : rows->form.adjacent ? ADJACENT : HALF;
}

/* Defines `Loops` with these fields of the plan, and a copy of them for each of these types and
 * kinds of run. The plan's constants are put in first, and only once: that halves the build. */
#define LOOPS(name, types, kinds, ...)                                                        \
    INLINE void name##_as(Form form, const Rows *rows, const Run *run) {                      \
        pass_rows((Plan){__VA_ARGS__}, form, rows, run);                                      \
    }                                                                                         \
    INLINE void name##_of(DataType type, int kind, const Rows *rows, const Run *run) {        \
        if ((kinds) & kind & HALF) name##_as((Form){type, false, true}, rows, run);           \
        if ((kinds) & kind & ADJACENT) name##_as((Form){type, true, true}, rows, run);        \
        if ((kinds) & kind & UNROTATED) name##_as((Form){type, true, false}, rows, run);      \
    }                                                                                         \
    static NOINLINE void name(const Rows *rows, const Run *run) {                             \
        const int kind = kind_of(rows, run), type = 1 << rows->form.type;                     \
        const bool is_short = run->channels < PART_CHANNELS;                                  \
        if (!((types) & type) || !((kinds) & kind) ||                                         \
            (is_short && !(Plan){__VA_ARGS__}.may_be_short))                                  \
            pass_rows_slowly((Plan){__VA_ARGS__}, rows, run);                                 \
        else if ((types) == FOR_BFLOAT16 || type == FOR_BFLOAT16)                             \
            name##_of(BFLOAT16, kind, rows, run);                                             \
        else if (type == 1 << FLOAT16)                                                        \
            name##_of(FLOAT16, kind, rows, run);                                              \
        else                                                                                  \
            name##_of(FLOAT32, kind, rows, run);                                              \
    }

/* As LOOPS, with further copies for short rows, where the loops over parts would cost as much as
 * the arithmetic. Narrow builds have more parts to a row, and the compiler drops their copies. */
#define UNROLLED_LOOPS(name, types, kinds, ...)                                               \
    LOOPS(name##_any, types, kinds, __VA_ARGS__)                                              \
    LOOPS(name##_64, types, kinds, __VA_ARGS__, .parts = 32 / LANES, .is_exact = true)        \
    LOOPS(name##_128, types, kinds, __VA_ARGS__, .parts = 64 / LANES, .is_exact = true)       \
    LOOPS(name##_2, FOR_BFLOAT16, kinds, __VA_ARGS__, .parts = 2)                             \
    LOOPS(name##_3, FOR_BFLOAT16, kinds, __VA_ARGS__, .parts = 3)                             \
    LOOPS(name##_4, FOR_BFLOAT16, kinds, __VA_ARGS__, .parts = 4)                             \
    static void name(const Rows *rows, const Run *run) {                                      \
        const int64_t parts = rows->form.type == BFLOAT16 ? parts_in(run) : 0;                \
        if (LANES >= 8 && run->channels == 128) return name##_128(rows, run);                 \
        if (LANES >= 8 && run->channels == 64) return name##_64(rows, run);                   \
        if (LANES == 16 && parts == 2) return name##_2(rows, run);                            \
        if (LANES == 16 && parts == 3) return name##_3(rows, run);                            \
        if (LANES == 16 && parts == 4) return name##_4(rows, run);                            \
        name##_any(rows, run);                                                                \
    }

/* For long loops, whose copies would slow the build: only the commonest row gets one. */
#define LONG_LOOPS(name, ...)                                                                 \
    LOOPS(name##_any, FOR_ALL, ALL_RUNS, __VA_ARGS__)                                         \
    LOOPS(name##_128, FOR_BFLOAT16, ROTATED, __VA_ARGS__, .parts = 64 / LANES, .is_exact = true) \
    static void name(const Rows *rows, const Run *run) {                                      \
        const bool is_common = rows->form.type == BFLOAT16 && run->channels == 128;           \
        (LANES >= 8 && is_common && run->rotated ? name##_128 : name##_any)(rows, run);       \
    }

static void pass_runs(Loops *loops, const Rows *rows, const Head *head) {
    for (int64_t i = 0; i < head->run_count; i++) loops(rows, &head->runs[i]);
}
