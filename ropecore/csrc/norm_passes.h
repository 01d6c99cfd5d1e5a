/* The passes that a norm and its backward make over one row. The row is in L1 after the first.
 *
 * Parameters are floats in the order of `Job.channel_lanes`, so they line up with loaded steps. */

typedef enum {
    SUM_VALUES,    /* a layer norm's mean */
    SUM_SQUARES,   /* of the values less that mean */
    NORMALIZE,     /* and rotate, and store */
    SUM_GRADIENTS, /* the squares again, and the two sums that the values' gradients need */
    STORE_GRADIENTS,
} Pass;

/* What the passes branch on. The common norms get copies in which these are constants. */
typedef struct {
    int64_t pairs, blocks, before, after; /* pairs in each block, and unrotated channels */
    bool centered, biased, after_rotation;
    bool whole_steps; /* no run of channels ends in a partial step */
    bool folded;      /* the matrices hold the weights */
    bool dot;         /* bfloat16 is squared and summed in one instruction */
} Plan;

typedef struct {
    const char *in, *grad;
    char *out;
    const Matrices *matrices;
    const Two *weights, *biases;
    const float *is_channel;
    Two *weight_grads, *bias_grads;
    /* The statistics. The last two are the means of the weighted gradients, and of their products
     * with the normalized values. */
    Floats mean, scale, mean_gradient, mean_product;
    Two sums[3];
} Row;

INLINE Two times(Two x, Two y) { return (Two){x.a * y.a, x.b * y.b}; }
INLINE Two plus(Two x, Two y) { return (Two){x.a + y.a, x.b + y.b}; }
INLINE Two both(Floats x) { return (Two){x, x}; }

INLINE Two times_plus(Two x, Two y, Two z) {
    return (Two){multiply_add(x.a, y.a, z.a), multiply_add(x.b, y.b, z.b)};
}

/* Takes one part of a step, and its gradient, through a pass. Returns what is to be stored. */
INLINE Two pass_part(Pass pass, Form form, bool rotated, Plan plan, Row *row, int64_t index, Two x,
                     Two grad) {
    const Matrices *m = row->matrices + (rotated ? index : 0);
    const bool turns_first = rotated && plan.after_rotation;
    const bool turns_last = rotated && !plan.after_rotation;
    if (turns_first) x = turn(form, m, x);
    if (pass == SUM_VALUES) return row->sums[0] = plus(row->sums[0], x);
    if (plan.centered) {
        Two is_channel; /* Padding must stay 0, or it would count in the sums. */
        memcpy(&is_channel, row->is_channel + index * 2 * LANES, sizeof is_channel);
        x = times_plus(is_channel, both(-row->mean), x);
    }
    if (pass == SUM_SQUARES) return row->sums[0] = times_plus(x, x, row->sums[0]);
    if (pass == NORMALIZE && plan.folded) return times(turn(form, m, x), both(row->scale));
    const Two weight = row->weights[index];
    if (pass == NORMALIZE) {
        x = times(x, both(row->scale));
        x = plan.biased ? times_plus(x, weight, row->biases[index]) : times(x, weight);
        return turns_last ? turn(form, m, x) : x;
    }

    if (turns_last) grad = turn_transposed(form, m, grad);
    Two weighted = times(grad, weight);
    if (pass == SUM_GRADIENTS) {
        row->sums[0] = times_plus(x, x, row->sums[0]);
        row->sums[1] = times_plus(x, weighted, row->sums[1]);
        if (plan.centered) row->sums[2] = plus(row->sums[2], weighted);
        return x;
    }
    x = times(x, both(row->scale));
    row->weight_grads[index] = times_plus(grad, x, row->weight_grads[index]);
    if (plan.biased) row->bias_grads[index] = plus(row->bias_grads[index], grad);
    if (plan.centered) weighted = plus(weighted, both(-row->mean_gradient));
    x = times(times_plus(x, both(-row->mean_product), weighted), both(row->scale));
    return turns_first ? turn_transposed(form, m, x) : x;
}

INLINE void pass_step(Pass pass, Form form, bool rotated, Plan plan, Row *row, int64_t at,
                      int64_t gap, int64_t channels, int64_t index) {
#ifdef HAS_BFLOAT16_DOT
    if (pass == SUM_SQUARES && plan.dot) {
        Two *sums = row->sums;
        sums->a = add_bfloat16_squares(sums->a, load_words(row->in + at, VECTOR_BYTES));
        if (!form.adjacent)
            sums->b = add_bfloat16_squares(sums->b, load_words(row->in + at + gap, VECTOR_BYTES));
        return;
    }
#endif
    Step step = load_step(form, row->in + at, gap, channels), grad = step;
    if (pass >= SUM_GRADIENTS) grad = load_step(form, row->grad + at, gap, channels);
    for (int i = 0; i < parts_of(form); i++)
        step.parts[i] =
            pass_part(pass, form, rotated, plan, row, index + i, step.parts[i], grad.parts[i]);
    if (pass == NORMALIZE || pass == STORE_GRADIENTS)
        store_step(form, row->out + at, gap, channels, step);
}

/* Passes over `channels` from byte `at` on, which begin at part `index`. Returns the next part. */
INLINE int64_t pass_run(Pass pass, Form form, bool rotated, Plan plan, Row *row, int64_t at,
                        int64_t channels, int64_t index) {
    const int64_t width = channels_per_step(form), gap = channels / 2 * element_size(form.type);
    const int64_t step = step_offset(form, width);
    for (; channels > 0; channels -= width, at += step, index += parts_of(form)) {
        const int64_t count = plan.whole_steps || channels > width ? width : channels;
        pass_step(pass, form, rotated, plan, row, at, gap, count, index);
    }
    return index;
}

INLINE void pass_row(Pass pass, Form form, Plan plan, Row *row) {
    const int64_t size = element_size(form.type), block = 2 * plan.pairs;
    int64_t index = 0, at = plan.before * size;
    for (int64_t i = 0; i < plan.blocks; i++, at += block * size)
        index = pass_run(pass, form, true, plan, row, at, block, index);
    if (!plan.before && !plan.after) return;
#pragma GCC unroll 1
    for (int after = 0; after < 2; after++)
        index = pass_run(pass, (Form){form.type, true}, false, plan, row, after ? at : 0,
                         after ? plan.after : plan.before, index);
}
