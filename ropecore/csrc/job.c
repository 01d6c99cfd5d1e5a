/* Plans a job, and shares its tokens among threads. */
#include "job.h"

#include <math.h>
#include <stdlib.h>
#ifdef __x86_64__
#include <cpuid.h>
#endif

enum {
    CACHED_BYTES = 1 << 20,     /* smaller inputs are in cache, where prefetching only costs */
    PREFETCH_BYTES = 32 << 10,   /* how much work lies between a prefetch and its use */
    BYTES_PER_THREAD = 1 << 18, /* less work does not pay for waking a thread */
    BLOCK_ANGLE_BYTES = 16 << 10, /* a block's cos and sin must stay in the L1 cache */
    STACK_SCRATCH_BYTES = 20 << 10,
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

#ifdef __x86_64__
/* Asked once: in a virtual machine, cpuid costs more than a small rotation. */
__attribute__((constructor)) static void ask_processor(void) {
    enum { ZEN_5 = 0x1a };
    unsigned version, unused;
    __cpuid(1, version, unused, unused, unused);
    __builtin_cpu_init();
    const unsigned family = (version >> 8 & 0xf) + (version >> 20 & 0xff);
    l1_keeps_memory_busy = __builtin_cpu_is("amd") && family >= ZEN_5;
}
#endif

static int64_t divide_up(int64_t count, int64_t step) { return (count + step - 1) / step; }

static int64_t clamp(int64_t value, int64_t least, int64_t most) {
    return value < least ? least : value > most ? most : value;
}

/* Half-split bfloat16 is read as 32-bit words, which yields the even pairs and then the odd. */
static bool splits_even_and_odd(const Shape *shape) {
    return shape->data_type == BFLOAT16 && !shape->adjacent;
}

static int64_t slot_of(const Job *job, int64_t pair) {
    if (!splits_even_and_odd(&job->shape)) return pair;
    const int64_t lanes = job->kernel->lanes, within = pair % (2 * lanes);
    return pair - within + within % 2 * lanes + within / 2;
}

static void lay_out_slots(Job *job, const double *inv_freq, const int64_t *axes) {
    const Shape *shape = &job->shape;
    for (int64_t pair = 0; pair < shape->pairs; pair++) {
        const int64_t slot = slot_of(job, pair), first = axes[pair];
        const int64_t second = axes[shape->pairs + pair];
        job->quarters[slot] = inv_freq[pair] / QUARTER_TURN;
        job->most_quarters = fmax(job->most_quarters, fabs(job->quarters[slot]));
        job->axis_masks[first * job->slots + slot] = UINT64_MAX;
        job->axis_masks[(shape->axes + second) * job->slots + slot] = UINT64_MAX;
        job->split_pairs |= first != second;
    }
}

/* Tokens go in blocks, whose angles are computed together. Within a block, follow memory: where a
 * head's tokens lie together, take them for each head in turn. */
static void plan_traversal(Job *job) {
    const Shape *shape = &job->shape;
    const int64_t size = element_size(shape->data_type);
    const int64_t row_bytes = size * (shape->in_place ? 2 * shape->pairs : shape->head_dim);
    const int64_t token_bytes = row_bytes * (shape->operands[0].heads + shape->operands[1].heads);
    const int64_t angle_bytes = 4 * job->slots * (int64_t)sizeof(float);
    for (int i = 0; i < 2; i++) {
        const Operand *operand = &shape->operands[i];
        job->heads_outermost[i] =
            shape->tokens > 1 && operand->heads > 1 && operand->in.head > operand->in.token;
    }
    job->block_tokens = clamp(BLOCK_ANGLE_BYTES / angle_bytes, 1, shape->tokens);
    job->blocks_per_row = divide_up(shape->tokens, job->block_tokens);
    if (__builtin_mul_overflow(token_bytes, shape->batch * shape->tokens, &job->bytes))
        job->bytes = INT64_MAX;
    job->most_threads = clamp(job->bytes / BYTES_PER_THREAD, 1, shape->batch * job->blocks_per_row);
    const int64_t scratch = job->block_tokens * angle_bytes +
                            shape->axes * (int64_t)sizeof(double) + shape->head_dim * size;
    job->scratch_bytes = (size_t)divide_up(scratch, SCRATCH_ALIGNMENT) * SCRATCH_ALIGNMENT;
    if (job->bytes < CACHED_BYTES) return;

    for (int i = 0; i < 2; i++) {
        const Operand *operand = &shape->operands[i];
        const int64_t ahead =
            job->heads_outermost[i] ? job->block_tokens : divide_up(PREFETCH_BYTES, token_bytes);
        const Strides *in = &operand->in, *out = &operand->out;
        job->prefetch_in[i] = ahead * (shape->tokens > 1 ? in->token : in->batch);
        job->prefetch_out[i] = ahead * (shape->tokens > 1 ? out->token : out->batch);
        /* With heads outermost, a whole block lies ahead, and L1 cannot hold it. */
        job->prefetch_to_l1[i] = l1_keeps_memory_busy && !job->heads_outermost[i];
    }
}

Job *job_create(const Kernel *kernel, const Shape *shape, double scale, const double *inv_freq,
                const int64_t *axes) {
    Job *job = malloc(sizeof *job);
    if (!job) return NULL;
    const int64_t step = kernel->lanes * (splits_even_and_odd(shape) ? 2 : 1);
    const int64_t slots = divide_up(shape->pairs, step) * step;
    *job = (Job){
        .shape = *shape,
        .kernel = kernel,
        .scale = (float)scale,
        .slots = slots,
        .quarters = calloc((size_t)slots, sizeof(double)),
        .axis_masks = calloc((size_t)(2 * shape->axes * slots), sizeof(uint64_t)),
    };
    if (!job->quarters || !job->axis_masks) {
        job_free(job);
        return NULL;
    }
    lay_out_slots(job, inv_freq, axes);
    plan_traversal(job);
    return job;
}

void job_free(Job *job) {
    free(job->quarters);
    free(job->axis_masks);
    free(job);
}

bool job_run(const Job *job, const Buffers *buffers, int threads) {
    const int64_t blocks = job->shape.batch * job->blocks_per_row;
    const int team = (int)clamp(threads, 1, job->most_threads);
    if (team == 1 && job->scratch_bytes <= STACK_SCRATCH_BYTES) {
        _Alignas(SCRATCH_ALIGNMENT) char scratch[STACK_SCRATCH_BYTES];
        job->kernel->rotate_blocks(job, buffers, 0, blocks, scratch);
        return true;
    }
    char *scratch;
    if (posix_memalign((void **)&scratch, SCRATCH_ALIGNMENT, job->scratch_bytes * (size_t)team))
        return false;
#ifdef _OPENMP
    /* As torch does, ask for the full team: OpenMP rebuilds its pool when the size changes. */
#pragma omp parallel for schedule(static) num_threads(threads) if (team > 1)
#endif
    for (int member = 0; member < team; member++)
        job->kernel->rotate_blocks(job, buffers, blocks * member / team,
                                   blocks * (member + 1) / team,
                                   scratch + job->scratch_bytes * (size_t)member);
    free(scratch);
    return true;
}
