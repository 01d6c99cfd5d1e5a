/* Plans a call's way through memory, and shares its tokens among threads. */
#include "call.h"

#include <float.h>
#include <stdlib.h>
#ifdef __x86_64__
#include <cpuid.h>
#endif

#include "scalars.h"

enum {
    CACHED_BYTES = 1 << 20,    /* smaller inputs are in cache, where prefetching only costs */
    UNCACHED_BYTES = 16 << 20, /* larger ones push their own start out of every cache */
    /* How much work lies between a prefetch and its use. L1 also holds the rows in hand. */
    L2_PREFETCH_BYTES = 32 << 10,
    L1_PREFETCH_BYTES = 10 << 10,
    BYTES_PER_THREAD = 1 << 18,   /* less work does not pay for waking a thread */
    BLOCK_ANGLE_BYTES = 16 << 10, /* a block's cos and sin must stay in the L1 cache */
    BLOCK_ROW_BYTES = 10 << 10,   /* and so must its rows, if they take several passes */
    STACK_SCRATCH_BYTES = 32 << 10,
    MOST_GRADIENT_SHARES = 64,
};

/* Prefetching into L1 gains up to a fifth on Zen 5. On Zen 4 it halves the bandwidth, as L1 has too
 * few miss buffers to keep memory busy. */
static bool is_zen_5, has_bfloat16_dot;

#ifdef __x86_64__
/* Asked once: in a virtual machine, cpuid costs more than a small rotation. */
__attribute__((constructor)) static void ask_processor(void) {
    enum { ZEN_5 = 0x1a };
    unsigned version, unused;
    __cpuid(1, version, unused, unused, unused);
    __builtin_cpu_init();
    const unsigned family = (version >> 8 & 0xf) + (version >> 20 & 0xff);
    is_zen_5 = __builtin_cpu_is("amd") && family >= ZEN_5;
    has_bfloat16_dot = __builtin_cpu_supports("avx512bf16");
}
#endif

static int64_t divide_up(int64_t count, int64_t step) { return (count + step - 1) / step; }

static int64_t clamp(int64_t value, int64_t least, int64_t most) {
    return value < least ? least : value > most ? most : value;
}

static void find_place(const Call *call, int operand, Place *place) {
    const View *view = &call->job->shape.views[operand];
    *place = (Place){0};
    if (!view->type) return;
    const Strides *given = &call->arguments->strides[operand];
    const Dims stride = {view->stride.batch + given->batch * view->item_bytes,
                         view->stride.token + given->token * view->item_bytes,
                         view->stride.head + given->head * view->item_bytes, view->stride.channel};
    *place = (Place){call->arguments->operands[operand].address, view->type, stride, &view->size};
}

static void describe_side(const Call *call, Side *side, int index) {
    const Shape *shape = &call->job->shape;
    const int *operands = OPERANDS_OF[index].rows;
    const bool is_v = operands[IN] == V, v_has_norm = shape->views[V_NORM_EPS].type;
    side->index = index;
    side->head = is_v ? &call->job->v : &call->job->qk;
    side->heads = shape->views[operands[IN]].size.head;
    side->norm = !is_v ? shape->norms[index] : v_has_norm ? RMS_NORM : NO_NORM;
    side->eps = (float)(is_v ? call->arguments->operands[V_NORM_EPS].number : shape->eps);
    side->rotates = !is_v;
    side->across_heads = !is_v && shape->across_heads;
    side->after_rotation = !is_v && shape->after_rotation;
    const bool has_no_output = is_v ? !v_has_norm : shape->in_place;
    for (int role = IN; role < ROLES; role++)
        find_place(call, operands[role == OUT && has_no_output ? IN : role], &side->places[role]);
    find_place(call, OPERANDS_OF[index].cache, &side->cache);
    side->in_place = side->places[OUT].address == side->places[IN].address;
}

static bool is_staged(const Call *call, const Side *side, int role) {
    const Place *place = &side->places[role];
    const int64_t type = call->job->shape.data_type;
    if ((!side->rotates && !side->norm) || (role == GRAD && !call->is_backward)) return false;
    return place->type != type || place->stride.channel != element_size(type) ||
           (role == OUT && !side->in_place && side->norm && call->streams);
}

/* Tokens go in blocks, whose angles are computed together. Within a block, follow memory: where a
 * head's tokens lie together, take them for each head in turn. */
static void plan_traversal(Call *call) {
    const Shape *shape = &call->job->shape;
    const int64_t batch = call->arguments->batch, tokens = call->arguments->tokens;
    bool by_token = call->slots.type, in_place = true;
    int64_t channels = 0, heads = 0;
    for (const Side *side = call->sides; side < call->sides + call->side_count; side++) {
        by_token |= side->norm || is_staged(call, side, IN) || is_staged(call, side, OUT);
        if (side->rotates || side->norm) channels += side->heads * side->head->channels;
        if (side->rotates) heads += side->heads;
        in_place &= side->in_place || !side->places[OUT].type;
    }
    if (in_place && !by_token) channels = heads * 2 * shape->pairs;
    const int64_t token_bytes = channels * element_size(shape->data_type);
    if (__builtin_mul_overflow(token_bytes, batch * tokens, &call->bytes)) call->bytes = INT64_MAX;
    call->streams = call->bytes >= UNCACHED_BYTES;
    call->block_tokens = 1, call->blocks_per_row = tokens;
    if (tokens > 1 && !call->k_is_cache) {
        const int64_t angle_bytes = 4 * call->job->pair_lanes * (int64_t)sizeof(float);
        call->block_tokens = clamp(BLOCK_ANGLE_BYTES / angle_bytes, 1, tokens);
        /* Without prefetches, Zen 5's larger L1 has room for twice the rows. */
        const int64_t bytes = BLOCK_ROW_BYTES << (is_zen_5 && call->bytes < CACHED_BYTES);
        if (by_token) call->block_tokens = clamp(bytes / token_bytes, 1, call->block_tokens);
        call->blocks_per_row = divide_up(tokens, call->block_tokens);
    }
    call->most_threads = clamp(call->bytes / BYTES_PER_THREAD, 1, batch * call->blocks_per_row);

    for (Side *side = call->sides; side < call->sides + call->side_count; side++) {
        const Dims *stride = &side->places[IN].stride;
        const bool outermost = !by_token && tokens > 1 && stride->head > stride->token;
        /* L1 cannot hold outputs as well, or the whole block that lies ahead of outermost heads. */
        const bool only_inputs = in_place || (call->sides->norm && call->streams);
        side->heads_outermost = outermost;
        side->prefetch_to_l1 = is_zen_5 && only_inputs && !outermost;
        side->tokens_ahead = 0;
        if (call->bytes < CACHED_BYTES || call->k_is_cache) continue;
        /* Between blocks nothing is prefetched, so more must be on its way. */
        const int64_t l1_bytes = by_token ? L1_PREFETCH_BYTES : 2 * L1_PREFETCH_BYTES;
        const int64_t bytes = side->prefetch_to_l1 ? l1_bytes : L2_PREFETCH_BYTES;
        side->tokens_ahead = outermost ? call->block_tokens : divide_up(bytes, token_bytes);
    }
}

static int64_t reserve(Call *call, int64_t bytes) {
    const int64_t start = call->scratch.end;
    call->scratch.end += round_up(bytes, CACHE_LINE);
    return start;
}

static void plan_scratch(Call *call) {
    const Job *job = call->job;
    const int64_t lanes = job->kernel->lanes, size = sizeof(float);
    const int64_t matrix_bytes = 4 * job->pair_lanes * size;
    call->scratch.end = call->parameter_floats = 0;
    reserve(call, call->block_tokens * matrix_bytes);
    for (Side *side = call->sides; side < call->sides + call->side_count; side++) {
        const int64_t rows = call->block_tokens * side->heads, padded = round_up(rows, lanes);
        const int64_t bytes = rows * side->head->channels * element_size(job->shape.data_type);
        for (int role = IN; role < ROLES; role++)
            side->staging[role] = is_staged(call, side, role) ? reserve(call, bytes) : 0;
        if (!side->norm) continue;
        side->sum_count = call->is_backward ? MOST_SUMS : side->norm == LAYER_NORM ? 2 : 1;
        side->sums = reserve(call, side->sum_count * padded * lanes * size);
        side->statistics = reserve(call, STATISTICS * padded * size);
        for (int i = WEIGHT; i <= BIAS; i++) {
            const View *view = &job->shape.views[OPERANDS_OF[side->index].parameters[i]];
            side->parameters[i] = call->parameter_floats;
            call->parameter_floats +=
                (view->type ? view->size.head : 1) * side->head->parts * 2 * lanes;
        }
    }
    call->scratch.parameters = reserve(call, call->parameter_floats * size);
    call->scratch.folded = reserve(call, matrix_bytes);
    call->scratch.positions = reserve(call, job->shape.axes * (int64_t)sizeof(double));
    call->scratch.quarters = reserve(call, 2 * job->pair_lanes * (int64_t)sizeof(double));
}

void call_plan(Call *call, const Job *job, const Arguments *arguments) {
    const View *views = job->shape.views;
    call->job = job;
    call->arguments = arguments;
    find_place(call, POSITIONS, &call->positions);
    find_place(call, OLD_POSITIONS, &call->old_positions);
    find_place(call, LENGTHS, &call->lengths);
    find_place(call, SLOTS, &call->slots);
    call->is_backward = views[Q_GRAD].type;
    call->k_is_cache = views[SLOTS].type && !views[K_CACHE].type;
    call->has_bfloat16_dot = has_bfloat16_dot;
    call->streams = false;
    call->side_count = 0;
    for (int index = 0; index < SIDES; index++)
        if (views[OPERANDS_OF[index].rows[IN]].size.head)
            describe_side(call, &call->sides[call->side_count++], index);
    plan_traversal(call);
    plan_scratch(call);
}

static bool has_valid_slots_and_scales(const Call *call) {
    const View *views = call->job->shape.views;
    const Dims *cache = &views[call->k_is_cache ? K : K_CACHE].size;
    for (Dims at = {0}; call->slots.type && at.batch < call->arguments->batch; at.batch++)
        for (at.token = 0; at.token < call->arguments->tokens; at.token++)
            if (read_slot(call, at) >= cache->batch * cache->token) return false;
    for (int side = 0; side < SIDES; side++) {
        const int operand = OPERANDS_OF[side].scale;
        for (int64_t head = 0; head < views[operand].size.head; head++) {
            const float scale = read_scale(call, operand, head);
            if (!(scale >= FLT_MIN && scale <= FLT_MAX)) return false;
        }
    }
    return true;
}

CallStatus call_run(const Call *call, int threads) {
    if (!has_valid_slots_and_scales(call)) return CALL_BAD_VALUE;
    const Kernel *kernel = call->job->kernel;
    const int64_t blocks = call->arguments->batch * call->blocks_per_row, bytes = call->scratch.end;
    /* Sums must not depend on the number of threads, so the shape alone decides their shares. */
    const int64_t shares =
        clamp(call->is_backward ? MOST_GRADIENT_SHARES : threads, 1, call->most_threads);
    if (shares == 1 && !call->is_backward && bytes <= STACK_SCRATCH_BYTES) {
        _Alignas(CACHE_LINE) char scratch[STACK_SCRATCH_BYTES];
        kernel->run_share(call, &(Share){0, blocks, scratch, NULL});
        return CALL_DONE;
    }

    const int64_t team = clamp(threads, 1, shares);
    const int64_t sums = call->is_backward ? call->parameter_floats : 0;
    void *memory;
    if (posix_memalign(&memory, CACHE_LINE, (size_t)(bytes * team + sums * shares * sizeof(float))))
        return CALL_OUT_OF_MEMORY;
    char *scratch = memory;
    float *gradients = (float *)(scratch + bytes * team);
#ifdef _OPENMP
    /* As torch does, ask for the full team: OpenMP rebuilds its pool when the size changes. */
#pragma omp parallel for schedule(static) num_threads(threads) if (team > 1)
#endif
    for (int64_t member = 0; member < team; member++) {
        for (int64_t i = shares * member / team; i < shares * (member + 1) / team; i++) {
            const Share share = {blocks * i / shares, blocks * (i + 1) / shares,
                                 scratch + bytes * member, gradients + sums * i};
            memset(share.gradients, 0, (size_t)sums * sizeof(float));
            kernel->run_share(call, &share);
        }
    }
    if (call->is_backward) kernel->store_gradients(call, gradients, shares);
    free(memory);
    return CALL_DONE;
}
