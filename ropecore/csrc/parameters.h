/* Brings a norm's weights and biases into the order of the lanes, and their gradients back. */

LOOPS(load_parameter_rows, FOR_BFLOAT16, ROTATED, LOAD_PARAMETER)

static void load_parameter(const Call *call, const Side *side, int which, Rows *rows) {
    const int operand = OPERANDS_OF[side->index].parameters[which];
    const View *view = &call->job->shape.views[operand];
    const int64_t parts = side->head->parts;
    Part *to = rows->parameters[which];
    rows->parameter_steps[which] = view->size.head > 1 ? parts : 0;
    if (!view->type) {
        for (int64_t i = 0; i < parts; i++) to[i] = both(splat(which == WEIGHT));
        return;
    }
    char *from = call->arguments->operands[operand].address;
    const float offset = which == WEIGHT && side->rotates ? call->job->shape.weight_offset : 0;
    if (view->type == rows->form.type && view->stride.channel == view->item_bytes) {
        Rows stored = *rows; /* Rows that are stored as q's are take the same loads. */
        stored.first[IN] = from, stored.ahead[IN] = 0, stored.offset = offset;
        stored.outer = (Loop){.count = 1};
        stored.inner = (Loop){.count = view->size.head, .steps = {view->stride.head}};
        stored.sums_of[WEIGHT] = to, stored.parameter_steps[WEIGHT] = parts;
        return pass_runs(load_parameter_rows, &stored, side->head);
    }
    float *next = (float *)to;
    for (int64_t head = 0; head < view->size.head; head++, from += view->stride.head) {
        for (int64_t lane = 0; lane < parts * PART_CHANNELS; lane++) {
            const int64_t channel = side->head->lane_channels[lane];
            const char *at = from + (channel < 0 ? 0 : channel) * view->stride.channel;
            *next++ = (float)read_number(at, view->type) + offset;
        }
    }
}

static void store_gradient(const Call *call, const Head *head, int operand, const float *sums) {
    const View *view = &call->job->shape.views[operand];
    for (int64_t i = 0; i < view->size.head; i++) {
        char *row = call->arguments->operands[operand].address + i * view->stride.head;
        for (int64_t lane = 0; lane < head->parts * PART_CHANNELS; lane++, sums++) {
            const int64_t channel = head->lane_channels[lane];
            if (channel < 0) continue;
            store_part((Form){(DataType)view->type, true, false},
                       row + channel * view->stride.channel, 0, 1,
                       both(splat(*sums == *sums ? *sums : NAN)));
        }
    }
}

/* Adds up the shares' sums in their order, so the result is the same on any number of threads. */
static void store_gradients(const Call *call, float *sums, int64_t shares) {
    const int64_t vectors = call->parameter_floats / LANES;
    Floats *totals = (Floats *)sums;
    for (int64_t share = 1; share < shares; share++)
        for (int64_t i = 0; i < vectors; i++) totals[i] += totals[share * vectors + i];
    for (const Side *side = call->sides; side < call->sides + call->side_count; side++)
        for (int i = WEIGHT; i <= BIAS; i++)
            store_gradient(call, side->head, OPERANDS_OF[side->index].parameter_grads[i],
                           sums + side->parameters[i]);
}
