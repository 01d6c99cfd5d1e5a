/* What the native kernel is asked to do. It knows addresses and numbers, not Python or torch. */
#ifndef ROPECORE_JOB_H
#define ROPECORE_JOB_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#if !defined(__GNUC__) || __BYTE_ORDER__ != __ORDER_LITTLE_ENDIAN__
#error "The native kernel needs gcc or clang and a little-endian target."
#endif

/* The fields of `Operands` in kernels/operands.py. k's follows q's, and v's follows k's cache. */
enum {
    POSITIONS, Q, K, Q_OUT, K_OUT, Q_WEIGHT, K_WEIGHT, Q_BIAS, K_BIAS,
    SLOTS, K_CACHE, V, V_CACHE, K_SCALE, V_SCALE, V_NORM_EPS, V_WEIGHT,
    Q_SCALE, LENGTHS, PEAK, OLD_POSITIONS,
    Q_GRAD, K_GRAD, Q_WEIGHT_GRAD, K_WEIGHT_GRAD, Q_BIAS_GRAD, K_BIAS_GRAD,
    OPERANDS
};

typedef enum {
    ABSENT, FLOAT32, FLOAT16, BFLOAT16, FLOAT64, INT64, INT32, FLOAT8_E4M3, FLOAT8_E5M2, NUMBER
} DataType;

enum { NO_NORM, RMS_NORM, LAYER_NORM };

typedef struct {
    int64_t batch, token, head, channel;
} Dims;

/* As `View` in kernels/geometry.py, with strides in bytes. */
typedef struct {
    int64_t type;
    Dims size, stride;
} View;

/* Every field has eight bytes, in the order in which kernels/cpu packs them. */
typedef struct {
    View views[OPERANDS];
    int64_t batch, tokens, data_type, in_place, transpose;
    int64_t head_dim, offset, pairs, blocks, adjacent, axes;
    int64_t norm, across_heads, after_rotation;
    double scale, eps, weight_offset;
} Shape;

typedef union {
    char *address;
    double number;
} Argument;

typedef struct Job Job;

/* One thread's share of a call. Tokens are taken in blocks, numbered through the batch. */
typedef struct {
    const Argument *arguments;
    int64_t first_block, last_block;
    char *scratch;
    float *gradients; /* this share's sums for the parameters, in a backward pass */
} Share;

/* One build of the kernel. */
typedef struct {
    const char *name;
    int64_t lanes;
    void (*run_share)(const Job *job, const Share *share);
    void (*store_gradients)(const Job *job, const Argument *arguments, float *sums, int64_t shares);
} Kernel;

/* A shape and a spec, laid out for one kernel. Calls only read it, so threads may share it.
 *
 * A pair's angle is computed in a lane. Lanes are ordered as the kernel meets the pairs, and padded
 * to whole vectors. A norm also needs a lane for each channel, rotated or not: see `channel_lanes`.
 */
struct Job {
    Shape shape;
    const Kernel *kernel;
    bool split_pairs; /* a pair's channels have different angles */
    int64_t pair_lanes, lanes_per_block;
    double *quarters;     /* [2][pair_lanes]: quarter turns per unit of position, by channel */
    double most_quarters; /* the largest of those, in size */
    int64_t *axes;        /* [2][pair_lanes] */

    int64_t row_lanes;      /* a head as floats: its pairs, then the channels before and after */
    int32_t *channel_lanes; /* [head_dim] */
    float *is_channel;      /* [row_lanes]: 1, or 0 for padding */
    int64_t parameter_starts[5]; /* where the weights and biases lie among floats, and their end */

    bool has_bfloat16_dot; /* AVX512-BF16 */
    bool by_token; /* a norm or a cache needs all of a token's heads together */
    int64_t block_tokens, blocks_per_row;
    bool heads_outermost[2];
    int64_t tokens_ahead[2]; /* how far to prefetch, or 0 */
    bool prefetch_to_l1[2];  /* otherwise into L2 */
    bool streams; /* write a KV cache, or a norm's new outputs, past the processor's caches */
    int64_t bytes, most_threads;
    struct { /* offsets; the block's matrices come first */
        int64_t positions, parameters, sums, statistics, staging, end;
    } scratch;
};

enum { SCRATCH_ALIGNMENT = 64, STATISTICS = 4 };

typedef enum { JOB_DONE, JOB_OUT_OF_MEMORY, JOB_BAD_VALUE } JobStatus;

static const double QUARTER_TURN = 1.57079632679489661923;

static inline int64_t element_size(int64_t data_type) { return data_type == FLOAT32 ? 4 : 2; }

static inline int64_t round_up(int64_t count, int64_t step) {
    return (count + step - 1) / step * step;
}

/* Whether a norm's rows pass through scratch memory: to be made contiguous, or to be streamed. */
static inline bool is_staged(const Job *job, int operand) {
    const View *view = &job->shape.views[operand];
    const bool is_new = (operand == Q_OUT || operand == K_OUT) && !job->shape.in_place;
    const bool is_strided = view->stride.channel != element_size(view->type);
    return view->type && (is_strided || (is_new && job->streams));
}

/* The builds that this machine can run, fastest first, ending in NULL. */
const Kernel *const *available_kernels(void);

/* Returns NULL when out of memory. Both lists hold the first channels' values, then the second's.
 */
Job *job_create(const Kernel *kernel, const Shape *shape, const double *inv_freq,
                const int64_t *axes);
void job_free(Job *job);

/* Takes OPERANDS arguments. Unless it is done, it has written nothing. */
JobStatus job_run(const Job *job, Argument *arguments, int threads);

#endif
