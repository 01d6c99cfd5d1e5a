/* Plans a job, and shares its tokens among threads. */
#include "job.h"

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
    BYTES_PER_THREAD = 1 << 18, /* less work does not pay for waking a thread */
    BLOCK_ANGLE_BYTES = 16 << 10, /* a block's cos and sin must stay in the L1 cache */
    STACK_SCRATCH_BYTES = 32 << 10,
    MOST_GRADIENT_SHARES = 64,
};

extern const Kernel kernel_portable, kernel_avx2, kernel_avx512;

const Kernel *const *available_kernels(void) {
#ifdef __x86_64__
    static const Kernel *const all[] = {&kernel_avx512, &kernel_avx2, &kernel_portable, NULL};
    if (__builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw") &&
        __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl"))
        return all;
    /* Every processor with these two has F16C, for which older compilers cannot ask. */
    return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") ? all + 1 : all + 2;
#else
    static const Kernel *const all[] = {&kernel_portable, NULL};
    return all;
#endif
}

/* Prefetching into L1 gains up to a fifth on Zen 5. On Zen 4 it halves the bandwidth, as L1 has too
 * few miss buffers to keep memory busy. */
static bool l1_keeps_memory_busy;
static bool has_bfloat16_dot;

#ifdef __x86_64__
/* Asked once: in a virtual machine, cpuid costs more than a small rotation. */
__attribute__((constructor)) static void ask_processor(void) {
    enum { ZEN_5 = 0x1a };
    unsigned version, unused;
    __cpuid(1, version, unused, unused, unused);
    __builtin_cpu_init();
    const unsigned family = (version >> 8 & 0xf) + (version >> 20 & 0xff);
    l1_keeps_memory_busy = __builtin_cpu_is("amd") && family >= ZEN_5;
    has_bfloat16_dot = __builtin_cpu_supports("avx512bf16");
}
#endif

static int64_t divide_up(int64_t count, int64_t step) { return (count + step - 1) / step; }

static int64_t clamp(int64_t value, int64_t least, int64_t most) {
    return value < least ? least : value > most ? most : value;
}

/* bfloat16 is read as 32-bit words, which yields a vector of even values and one of odd ones. */
static int64_t evens_first(int64_t index, int64_t lanes) {
    const int64_t within = index % (2 * lanes);
    return index - within + within % 2 * lanes + within / 2;
}

static bool splits_even_and_odd_pairs(const Shape *shape) {
    return shape->data_type == BFLOAT16 && !shape->adjacent;
}

static int64_t lane_of_pair(const Job *job, int64_t pair) {
    const int64_t per_block = job->shape.pairs / job->shape.blocks, within = pair % per_block;
    const bool splits = splits_even_and_odd_pairs(&job->shape);
    return pair / per_block * job->lanes_per_block +
           (splits ? evens_first(within, job->kernel->lanes) : within);
}

static void lay_out_pairs(Job *job, const double *inv_freq, const int64_t *axes) {
    const int64_t pairs = job->shape.pairs;
    for (int64_t pair = 0; pair < pairs; pair++) {
        for (int channel = 0; channel < 2; channel++) {
            const int64_t lane = channel * job->pair_lanes + lane_of_pair(job, pair);
            job->quarters[lane] = inv_freq[channel * pairs + pair] / QUARTER_TURN;
            job->axes[lane] = axes[channel * pairs + pair];
            job->most_quarters = fmax(job->most_quarters, fabs(job->quarters[lane]));
        }
        job->split_pairs |= axes[pair] != axes[pairs + pair];
        job->split_pairs |= inv_freq[pair] != inv_freq[pairs + pair];
    }
}

/* Places neighbouring channels, from `channel` and `lane` on. Returns the next free lane. */
static int64_t lay_out_run(Job *job, int64_t channel, int64_t count, int64_t lane) {
    const int64_t lanes = job->kernel->lanes;
    for (int64_t i = 0; i < count; i++)
        job->channel_lanes[channel + i] =
            (int32_t)(lane + (job->shape.data_type == BFLOAT16 ? evens_first(i, lanes) : i));
    return lane + round_up(count, 2 * lanes);
}

/* Gives each channel the lane in which `load_step` in rows.h delivers it. */
static void lay_out_channels(Job *job) {
    const Shape *shape = &job->shape;
    const int64_t lanes = job->kernel->lanes, gap = shape->pairs / shape->blocks;
    const int64_t end = shape->offset + 2 * shape->pairs;
    if (shape->adjacent) lay_out_run(job, shape->offset, 2 * shape->pairs, 0);
    for (int64_t pair = 0; pair < shape->pairs && !shape->adjacent; pair++) {
        const int64_t lane = lane_of_pair(job, pair), first = lane + lane / lanes * lanes;
        const int64_t channel = shape->offset + pair / gap * gap + pair;
        job->channel_lanes[channel] = (int32_t)first;
        job->channel_lanes[channel + gap] = (int32_t)(first + lanes);
    }
    const int64_t next = lay_out_run(job, 0, shape->offset, 2 * job->pair_lanes);
    job->row_lanes = lay_out_run(job, end, shape->head_dim - end, next);
    for (int64_t channel = 0; channel < shape->head_dim; channel++)
        job->is_channel[job->channel_lanes[channel]] = 1;
    for (int i = 0; i < 4; i++) {
        const View *view = &shape->views[Q_WEIGHT + i];
        const int64_t rows = view->type == ABSENT ? 1 : view->size.head;
        job->parameter_starts[i + 1] = job->parameter_starts[i] + rows * job->row_lanes;
    }
}

/* Tokens go in blocks, whose angles are computed together. Within a block, follow memory: where a
 * head's tokens lie together, take them for each head in turn. */
static void plan_traversal(Job *job) {
    const Shape *shape = &job->shape;
    const View *views = shape->views;
    job->by_token = shape->norm || views[SLOTS].type;
    const bool whole_rows = !shape->in_place || job->by_token;
    const int64_t row_bytes =
        element_size(shape->data_type) * (whole_rows ? shape->head_dim : 2 * shape->pairs);
    const int64_t token_bytes = row_bytes * (views[Q].size.head + views[K].size.head);
    if (__builtin_mul_overflow(token_bytes, shape->batch * shape->tokens, &job->bytes))
        job->bytes = INT64_MAX;
    const int64_t angle_bytes = 4 * job->pair_lanes * (int64_t)sizeof(float);
    job->block_tokens = clamp(BLOCK_ANGLE_BYTES / angle_bytes, 1, shape->tokens);
    if (job->by_token) job->block_tokens = 1;
    job->streams = job->bytes >= UNCACHED_BYTES;

    for (int side = 0; side < 2; side++) {
        const View *view = &views[Q + side];
        const bool outermost = !job->by_token && shape->tokens > 1 && view->size.head > 1 &&
                               view->stride.head > view->stride.token;
        job->heads_outermost[side] = outermost;
        if (job->bytes < CACHED_BYTES) continue;
        /* L1 cannot hold outputs as well, or the whole block that lies ahead of outermost heads. */
        const bool only_inputs = shape->in_place || (shape->norm && job->streams);
        const bool to_l1 = l1_keeps_memory_busy && only_inputs && !outermost;
        /* Between blocks nothing is prefetched, so more must be on its way. */
        const int64_t l1_bytes = job->by_token ? L1_PREFETCH_BYTES : 2 * L1_PREFETCH_BYTES;
        const int64_t ahead = divide_up(to_l1 ? l1_bytes : L2_PREFETCH_BYTES, token_bytes);
        job->prefetch_to_l1[side] = to_l1;
        job->tokens_ahead[side] = outermost ? job->block_tokens : ahead;
    }
    job->blocks_per_row = divide_up(shape->tokens, job->block_tokens);
    job->most_threads = clamp(job->bytes / BYTES_PER_THREAD, 1, shape->batch * job->blocks_per_row);
}

static int64_t reserve(int64_t *end, int64_t bytes) {
    const int64_t start = *end;
    *end += round_up(bytes, SCRATCH_ALIGNMENT);
    return start;
}

static void plan_scratch(Job *job) {
    const Shape *shape = &job->shape;
    const int64_t lanes = job->kernel->lanes, size = sizeof(float);
    int64_t *end = &job->scratch.end, heads = 0, staged_rows = 1;
    for (int side = 0; side < 2 && shape->norm; side++) {
        heads += round_up(shape->views[Q + side].size.head, lanes);
        const int operands[] = {Q + side, Q_OUT + side, Q_GRAD + side};
        for (int i = 0; i < 3; i++) {
            const View *view = &shape->views[operands[i]];
            if (is_staged(job, operands[i])) staged_rows += view->size.head;
        }
    }
    reserve(end, job->block_tokens * 4 * job->pair_lanes * size);
    job->scratch.positions = reserve(end, round_up(shape->axes, lanes) * (int64_t)sizeof(double));
    job->scratch.parameters = reserve(end, job->parameter_starts[4] * size);
    job->scratch.sums = reserve(end, (shape->views[Q_GRAD].type ? 3 : 1) * heads * lanes * size);
    job->scratch.statistics = reserve(end, STATISTICS * heads * size);
    job->scratch.staging =
        reserve(end, staged_rows * shape->head_dim * element_size(shape->data_type));
}

Job *job_create(const Kernel *kernel, const Shape *shape, const double *inv_freq,
                const int64_t *axes) {
    Job *job = malloc(sizeof *job);
    if (!job) return NULL;
    const int64_t step = kernel->lanes * (splits_even_and_odd_pairs(shape) ? 2 : 1);
    const int64_t per_block = round_up(shape->pairs / shape->blocks, step);
    const int64_t pair_lanes = per_block * shape->blocks;
    const int64_t most_row_lanes = 2 * pair_lanes + shape->head_dim + 4 * kernel->lanes;
    *job = (Job){
        .shape = *shape,
        .kernel = kernel,
        .has_bfloat16_dot = has_bfloat16_dot,
        .pair_lanes = pair_lanes,
        .lanes_per_block = per_block,
        .quarters = calloc((size_t)(2 * pair_lanes), sizeof(double)),
        .axes = calloc((size_t)(2 * pair_lanes), sizeof(int64_t)),
        .channel_lanes = calloc((size_t)shape->head_dim, sizeof(int32_t)),
        .is_channel = calloc((size_t)most_row_lanes, sizeof(float)),
    };
    if (!job->quarters || !job->axes || !job->channel_lanes || !job->is_channel) {
        job_free(job);
        return NULL;
    }
    lay_out_pairs(job, inv_freq, axes);
    if (shape->norm) lay_out_channels(job);
    plan_traversal(job);
    plan_scratch(job);
    return job;
}

void job_free(Job *job) {
    free(job->quarters);
    free(job->axes);
    free(job->channel_lanes);
    free(job->is_channel);
    free(job);
}

static bool has_valid_slots_and_scales(const Shape *shape, const Argument *arguments) {
    const Dims *cache = &shape->views[shape->views[K_CACHE].type ? K_CACHE : K].size;
    for (int64_t batch = 0; batch < shape->batch; batch++)
        for (int64_t token = 0; token < shape->tokens; token++)
            if (read_slot(shape, arguments, batch, token) >= cache->batch * cache->token)
                return false;
    for (int operand = K_SCALE; operand <= V_SCALE; operand++) {
        for (int64_t head = 0; head < shape->views[operand].size.head; head++) {
            const float scale = read_scale(shape, arguments, operand, head);
            if (!(scale >= FLT_MIN && scale <= FLT_MAX)) return false;
        }
    }
    return true;
}

static void *allocate(int64_t bytes) {
    void *memory;
    return posix_memalign(&memory, SCRATCH_ALIGNMENT, (size_t)bytes) ? NULL : memory;
}

JobStatus job_run(const Job *job, Argument *arguments, int threads) {
    const Shape *shape = &job->shape;
    if (shape->views[SLOTS].type && !has_valid_slots_and_scales(shape, arguments))
        return JOB_BAD_VALUE;
    if (shape->in_place) arguments[Q_OUT] = arguments[Q], arguments[K_OUT] = arguments[K];
    const int64_t blocks = shape->batch * job->blocks_per_row;
    const bool backward = shape->views[Q_GRAD].type;
    /* Sums must not depend on the number of threads, so the shape alone decides their shares. */
    const int64_t shares = clamp(backward ? MOST_GRADIENT_SHARES : threads, 1, job->most_threads);
    if (shares == 1 && !backward && job->scratch.end <= STACK_SCRATCH_BYTES) {
        _Alignas(SCRATCH_ALIGNMENT) char scratch[STACK_SCRATCH_BYTES];
        job->kernel->run_share(job, &(Share){arguments, 0, blocks, scratch, NULL});
        return JOB_DONE;
    }

    const int64_t team = clamp(threads, 1, shares), sums = backward ? job->parameter_starts[4] : 0;
    char *scratch = allocate(job->scratch.end * team + sums * shares * (int64_t)sizeof(float));
    if (!scratch) return JOB_OUT_OF_MEMORY;
    float *gradients = (float *)(scratch + job->scratch.end * team);
#ifdef _OPENMP
    /* As torch does, ask for the full team: OpenMP rebuilds its pool when the size changes. */
#pragma omp parallel for schedule(static) num_threads(threads) if (team > 1)
#endif
    for (int64_t member = 0; member < team; member++) {
        for (int64_t i = shares * member / team; i < shares * (member + 1) / team; i++) {
            const Share share = {arguments, blocks * i / shares, blocks * (i + 1) / shares,
                                 scratch + job->scratch.end * member, gradients + sums * i};
            memset(share.gradients, 0, (size_t)sums * sizeof(float));
            job->kernel->run_share(job, &share);
        }
    }
    if (backward) job->kernel->store_gradients(job, arguments, gradients, shares);
    free(scratch);
    return JOB_DONE;
}
