/* Brings a norm's weights and biases into the order of the lanes, and their gradients back. */

/* A row that is stored as q is takes the loads that q's rows take. */
INLINE Two *load_run(Form form, Two *to, const char *from, int64_t channels, float offset) {
    const int64_t width = channels_per_step(form), gap = channels / 2 * element_size(form.type);
    for (; channels > 0; channels -= width, from += step_offset(form, width)) {
        const Step step = load_step(form, from, gap, channels < width ? channels : width);
        for (int i = 0; i < parts_of(form); i++) *to++ = plus(step.parts[i], both(splat(offset)));
    }
    return to;
}

INLINE void load_row(Form form, const Shape *shape, Two *to, const char *from, float offset) {
    const int64_t size = element_size(form.type), block = 2 * shape->pairs / shape->blocks;
    const int64_t end = shape->offset + 2 * shape->pairs;
    for (int64_t at = shape->offset; at < end; at += block)
        to = load_run(form, to, from + at * size, block, offset);
    to = load_run((Form){form.type, true}, to, from, shape->offset, offset);
    load_run((Form){form.type, true}, to, from + end * size, shape->head_dim - end, offset);
}

static void load_parameter(const Job *job, const Share *share, int operand, float *to) {
    const Shape *shape = &job->shape;
    const View *view = &shape->views[operand];
    const bool is_weight = operand <= K_WEIGHT;
    const float offset = is_weight ? (float)shape->weight_offset : 0;
    if (!view->type)
        for (int64_t lane = 0; lane < job->row_lanes; lane++) to[lane] = is_weight;
    for (int64_t head = 0; head < view->size.head; head++, to += job->row_lanes) {
        const char *from = share->arguments[operand].address + head * view->stride.head;
        if (view->type == shape->data_type && view->stride.channel == element_size(view->type)) {
            FOR_FORM(shape, load_row, shape, (Two *)to, from, offset);
            continue;
        }
        memset(to, 0, (size_t)job->row_lanes * sizeof(float));
        for (int64_t channel = 0; channel < shape->head_dim; channel++)
            to[job->channel_lanes[channel]] =
                (float)read_number(from + channel * view->stride.channel, view->type) + offset;
    }
}

/* Adds up the shares' sums in their order, so the result is the same on any number of threads. */
static void store_gradients(const Job *job, const Argument *arguments, float *sums,
                            int64_t shares) {
    const int64_t count = job->parameter_starts[4];
    for (int64_t share = 1; share < shares; share++)
        for (int64_t lane = 0; lane < count; lane++) sums[lane] += sums[share * count + lane];
    for (int i = 0; i < 4; i++) {
        const View *view = &job->shape.views[Q_WEIGHT_GRAD + i];
        for (int64_t head = 0; head < view->size.head; head++) {
            const float *row = sums + job->parameter_starts[i] + head * job->row_lanes;
            char *to = arguments[Q_WEIGHT_GRAD + i].address + head * view->stride.head;
            for (int64_t channel = 0; channel < job->shape.head_dim; channel++) {
                const float sum = row[job->channel_lanes[channel]];
                const Step step = {{both(splat(sum == sum ? sum : NAN))}};
                store_step((Form){view->type, true}, to + channel * view->stride.channel, 0, 1,
                           step);
            }
        }
    }
}
