/* One token's norm and rotation, or their backward pass.
 *
 * Each pass goes over all of the token's heads, and leaves a vector of partial sums for each. Those
 * are then added up, and their roots taken, for a whole vector of heads at a time. */
#include "norm_passes.h"
#include "parameters.h"

enum { COMMON_PAIRS = 64 };
enum { IN, GRAD, OUT };
enum { MEAN, SCALE, MEAN_GRADIENT, MEAN_PRODUCT };

/* q or k. */
typedef struct {
    int64_t heads, padded_heads;
    char *rows[3];    /* the current token's, by IN, GRAD and OUT */
    char *staging[3]; /* where rows go whose channels are not contiguous, or NULL */
    int64_t steps[3], ahead[3];
    bool prefetch_to_l1;
    const Two *weights, *biases;
    Two *weight_grads, *bias_grads;
    int64_t weight_step, bias_step;
    Floats *sums;      /* [1 or 3][padded_heads] */
    float *statistics; /* [STATISTICS][padded_heads] */
} Side;

INLINE int operand_of(int role, int side) {
    return (role == IN ? Q : role == GRAD ? Q_GRAD : Q_OUT) + side;
}

static void set_up_sides(const Job *job, const Share *share, Side *sides) {
    const Shape *shape = &job->shape;
    const int64_t size = element_size(shape->data_type), *starts = job->parameter_starts;
    const bool backward = shape->views[Q_GRAD].type;
    float *parameters = (float *)(share->scratch + job->scratch.parameters);
    float *statistics = (float *)(share->scratch + job->scratch.statistics);
    Floats *sums = (Floats *)(share->scratch + job->scratch.sums);
    char *staging = share->scratch + job->scratch.staging;
    for (int i = 0; i < 4; i++) load_parameter(job, share, Q_WEIGHT + i, parameters + starts[i]);

    for (int i = 0; i < 2; i++) {
        const int64_t heads = shape->views[Q + i].size.head, parts = job->row_lanes / (2 * LANES);
        Side *side = &sides[i];
        *side = (Side){
            .heads = heads,
            .padded_heads = round_up(heads, LANES),
            .prefetch_to_l1 = job->prefetch_to_l1[i],
            .weights = (Two *)(parameters + starts[i]),
            .biases = (Two *)(parameters + starts[2 + i]),
            .weight_grads = backward ? (Two *)(share->gradients + starts[i]) : NULL,
            .bias_grads = backward ? (Two *)(share->gradients + starts[2 + i]) : NULL,
            .weight_step = shape->views[Q_WEIGHT + i].size.head > 1 ? parts : 0,
            .bias_step = shape->views[Q_BIAS + i].size.head > 1 ? parts : 0,
            .sums = sums,
            .statistics = statistics,
        };
        for (int sum = 0; sum < (backward ? 3 : 1); sum++, sums += side->padded_heads)
            for (int64_t head = heads; head < side->padded_heads; head++) sums[head] = splat(0);
        statistics += STATISTICS * side->padded_heads;
        for (int role = IN; role <= OUT; role++) {
            const View *view = &shape->views[operand_of(role, i)];
            if (is_staged(job, operand_of(role, i))) {
                side->staging[role] = staging;
                side->steps[role] = shape->head_dim * size;
                staging += heads * side->steps[role];
            } else if (view->type) {
                side->steps[role] = view->stride.head;
                if (role != OUT || !shape->in_place)
                    side->ahead[role] = bytes_ahead(job, i, operand_of(role, i));
            }
        }
    }
}

INLINE void pass_heads(Pass pass, Form form, Plan plan, const Job *job, const Matrices *matrices,
                       const Side *given) {
    const Side side = *given;
    const bool is_last = pass == NORMALIZE || pass == STORE_GRADIENTS;
    const int64_t row_bytes =
        (plan.before + 2 * plan.pairs * plan.blocks + plan.after) * element_size(form.type);
    Matrices folded[COMMON_PAIRS / LANES];
    if (pass == NORMALIZE && plan.folded) {
        for (int i = 0; i < COMMON_PAIRS / LANES; i++) {
            const Matrices *m = matrices + i;
            const Two own = side.weights[i], partner = partners(form, own);
            folded[i] = (Matrices){m->keep_1 * own.a, m->into_1 * partner.a, m->keep_2 * own.b,
                                   m->into_2 * partner.b};
        }
        matrices = folded;
    }
    for (int64_t head = 0; head < side.heads; head++) {
        const float *statistics = side.statistics + head;
        Row row = {
            .in = side.rows[IN] + head * side.steps[IN],
            .out = side.rows[OUT] + head * side.steps[OUT],
            .matrices = matrices,
            .weights = side.weights + head * side.weight_step,
            .biases = side.biases + head * side.bias_step,
            .is_channel = job->is_channel,
        };
        if (plan.centered && pass != SUM_VALUES) row.mean = splat(statistics[0]);
        if (is_last) row.scale = splat(statistics[SCALE * side.padded_heads]);
        if (pass >= SUM_GRADIENTS) row.grad = side.rows[GRAD] + head * side.steps[GRAD];
        if (pass == STORE_GRADIENTS) {
            row.weight_grads = side.weight_grads + head * side.weight_step;
            row.bias_grads = side.bias_grads + head * side.bias_step;
            row.mean_product = splat(statistics[MEAN_PRODUCT * side.padded_heads]);
            row.mean_gradient = splat(statistics[MEAN_GRADIENT * side.padded_heads]);
        }
        /* Each pass prefetches a part, so that memory stays busy through all of them. */
        if (side.ahead[IN] && pass != SUM_VALUES) {
            const int64_t split = row_bytes / (4 * CACHE_LINE) * CACHE_LINE;
            const int64_t start = is_last ? split : 0, bytes = is_last ? row_bytes - split : split;
            prefetch(row.in, side.ahead[IN] + start, bytes, side.prefetch_to_l1);
            if (side.ahead[OUT]) prefetch(row.out, side.ahead[OUT] + start, bytes, false);
            if (pass >= SUM_GRADIENTS)
                prefetch(row.grad, side.ahead[GRAD] + start, bytes, side.prefetch_to_l1);
        }
        pass_row(pass, form, plan, &row);
        for (int i = 0; i < (pass == SUM_GRADIENTS ? 3 : 1) && !is_last; i++)
            side.sums[i * side.padded_heads + head] = row.sums[i].a + row.sums[i].b;
    }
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

INLINE Floats *statistic(const Side *side, int which) {
    return (Floats *)(side->statistics + which * side->padded_heads);
}

/* Turns the heads' partial sums into means, for each head or across them all. */
static void take_means(const Shape *shape, const Side *side, int sum, Floats *means) {
    const Floats *sums = side->sums + sum * side->padded_heads;
    const int64_t vectors = side->padded_heads / LANES;
    if (!shape->across_heads) {
        for (int64_t i = 0; i < vectors; i++)
            means[i] = totals(sums + i * LANES) * (1 / (float)shape->head_dim);
        return;
    }
    Floats total = {0};
    for (int64_t head = 0; head < side->heads; head++) total += sums[head];
    for (int half = LANES / 2; half; half /= 2)
        total = zip_low(total, total) + zip_high(total, total);
    for (int64_t i = 0; i < vectors; i++) means[i] = total / (float)(shape->head_dim * side->heads);
}

INLINE void take_statistics(const Shape *shape, const Side *side, bool backward) {
    Floats *scales = statistic(side, SCALE), *products = statistic(side, MEAN_PRODUCT);
    take_means(shape, side, 0, scales);
    if (backward) take_means(shape, side, 1, products);
    if (backward && shape->norm == LAYER_NORM)
        take_means(shape, side, 2, statistic(side, MEAN_GRADIENT));
    for (int64_t i = 0; i < side->padded_heads / LANES; i++) {
        scales[i] = 1 / square_root(scales[i] + (float)shape->eps);
        if (backward) products[i] *= scales[i];
    }
}

/* Both sides take each pass in turn, so that one's roots are found while the other is at work. */
INLINE void norm_sides(Form form, Plan plan, bool backward, const Job *job,
                       const Matrices *matrices, const Side *sides) {
#pragma GCC unroll 1
    for (const Side *side = sides; side < sides + 2; side++) {
        if (plan.centered) {
            pass_heads(SUM_VALUES, form, plan, job, matrices, side);
            take_means(&job->shape, side, 0, statistic(side, MEAN));
        }
        Plan with_dot = plan;
        with_dot.dot = true;
        if (!backward && form.type == BFLOAT16 && plan.whole_steps && LANES == 16 &&
            job->has_bfloat16_dot)
            pass_heads(SUM_SQUARES, form, with_dot, job, matrices, side);
        else
            pass_heads(backward ? SUM_GRADIENTS : SUM_SQUARES, form, plan, job, matrices, side);
        take_statistics(&job->shape, side, backward);
    }
#pragma GCC unroll 1
    for (const Side *side = sides; side < sides + 2; side++)
        pass_heads(backward ? STORE_GRADIENTS : NORMALIZE, form, plan, job, matrices, side);
}

INLINE void norm_in(Form form, bool backward, const Job *job, const Matrices *matrices,
                    const Side *sides) {
    const Shape *shape = &job->shape;
    const int64_t blocks = form.adjacent ? 1 : shape->blocks;
    const Plan plan = {
        .pairs = blocks == 1 ? shape->pairs : shape->pairs / blocks,
        .blocks = blocks,
        .before = shape->offset,
        .after = shape->head_dim - shape->offset - 2 * shape->pairs,
        .centered = shape->norm == LAYER_NORM,
        .biased = shape->views[Q_BIAS].type || shape->views[K_BIAS].type,
        .after_rotation = shape->after_rotation,
    };
    const int64_t step = channels_per_step(form);
    const bool is_plain = !plan.centered && !plan.biased && !plan.after_rotation && blocks == 1 &&
                          !plan.before && 2 * plan.pairs % step == 0 && plan.after % step == 0;
    const bool is_common = is_plain && plan.pairs == COMMON_PAIRS && !plan.after &&
                           !sides[0].weight_step && !sides[1].weight_step;
    const Plan common = {.pairs = COMMON_PAIRS, .blocks = 1, .whole_steps = true, .folded = true};
    const Plan plain = {.pairs = plan.pairs, .blocks = 1, .after = plan.after, .whole_steps = true};
    if (is_common && !backward)
        norm_sides(form, common, backward, job, matrices, sides);
    else if (is_plain)
        norm_sides(form, plain, backward, job, matrices, sides);
    else
        norm_sides(form, plan, backward, job, matrices, sides);
}

static void norm_forward(const Job *job, const Matrices *matrices, const Side *sides) {
    FOR_FORM(&job->shape, norm_in, false, job, matrices, sides);
}

static void norm_backward(const Job *job, const Matrices *matrices, const Side *sides) {
    FOR_FORM(&job->shape, norm_in, true, job, matrices, sides);
}

/* Gathers a token's rows into their staging memory or, for the outputs, scatters them from there.
 */
static void stage(const Job *job, const Share *share, const Side *side, int role, int operand,
                  Dims token) {
    const Dims *stride = &job->shape.views[operand].stride;
    const int64_t size = element_size(job->shape.data_type), channels = job->shape.head_dim;
    for (int64_t head = 0; head < side->heads; head++) {
        char *row = token_address(job, share, operand, token) + head * stride->head;
        char *staged = side->staging[role] + head * side->steps[role];
        if (role == OUT && stride->channel == size)
            stream_bytes(row, staged, channels * size);
        else if (role == OUT)
            copy_channels(row, stride->channel, staged, size, channels, size);
        else
            copy_channels(staged, size, row, stride->channel, channels, size);
    }
}

INLINE void norm_token(const Job *job, const Share *share, Side *sides, Dims token) {
    for (int i = 0; i < 2; i++) {
        for (int role = IN; role <= OUT; role++) {
            const int operand = operand_of(role, i);
            if (!sides[i].heads || !job->shape.views[operand].type) continue;
            char *staging = sides[i].staging[role];
            sides[i].rows[role] = staging ? staging : token_address(job, share, operand, token);
            if (staging && role != OUT) stage(job, share, &sides[i], role, operand, token);
        }
    }
    (job->shape.views[Q_GRAD].type ? norm_backward : norm_forward)(
        job, (const Matrices *)share->scratch, sides);
    for (int i = 0; i < 2; i++)
        if (sides[i].staging[OUT]) stage(job, share, &sides[i], OUT, Q_OUT + i, token);
}
