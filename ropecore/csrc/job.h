/* What the native kernel is asked to do. It knows addresses and numbers, not Python or torch. */
#ifndef ROPECORE_JOB_H
#define ROPECORE_JOB_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#if !defined(__GNUC__) || __BYTE_ORDER__ != __ORDER_LITTLE_ENDIAN__
#error "The native kernel needs gcc or clang and a little-endian target."
#endif

/* The fields of `Operands` in kernels/operands.py. */
enum {
    POSITIONS, Q, K, Q_OUT, K_OUT, Q_WEIGHT, K_WEIGHT, Q_BIAS, K_BIAS,
    SLOTS, K_CACHE, V, V_CACHE, K_SCALE, V_SCALE, V_NORM_EPS, V_WEIGHT,
    Q_SCALE, LENGTHS, PEAK, OLD_POSITIONS,
    Q_GRAD, K_GRAD, Q_WEIGHT_GRAD, K_WEIGHT_GRAD, Q_BIAS_GRAD, K_BIAS_GRAD,
    OPERANDS, NO_OPERAND = OPERANDS
};

typedef enum {
    ABSENT, FLOAT32, FLOAT16, BFLOAT16, FLOAT64, INT64, INT32,
    FLOAT8_E4M3, FLOAT8_E5M2, FLOAT8_E4M3_UZ, NUMBER
} DataType;

enum { NO_NORM, RMS_NORM, LAYER_NORM };

typedef struct {
    int64_t batch, token, head, channel;
} Dims;

/* As `View` in kernels/geometry.py. Strides are in bytes, and 0 where each call gives its own. */
typedef struct {
    int64_t type, item_bytes;
    Dims size, stride;
} View;

/* Every field has eight bytes, in the order in which kernels/cpu packs them. */
typedef struct {
    View views[OPERANDS + 1]; /* NO_OPERAND is absent */
    int64_t data_type, in_place, transpose;
    int64_t head_dim, offset, pairs, blocks, adjacent, axes, stages;
    int64_t norms[2], across_heads, after_rotation;
    double eps, weight_offset;
    double trained_length, ntk_factor; /* the length is infinite without dynamic NTK */
} Shape;

typedef struct {
    int64_t batch, token, head;
} Strides;

/* What differs between the calls of one job, as `WORDS` in kernels/geometry.py names it. */
typedef struct {
    union {
        char *address;
        double number;
    } operands[OPERANDS];
    int64_t batch, tokens, slot_count;
    Strides strides[OPERANDS]; /* in elements */
} Arguments;

typedef struct Call Call;
typedef struct Share Share;

/* One build of the kernel. */
typedef struct {
    const char *name;
    int64_t lanes;
    void (*run_share)(const Call *call, const Share *share);
    void (*store_gradients)(const Call *call, float *sums, int64_t shares);
} Kernel;

/* Neighbouring channels of a head: one block of pairs, or channels that are not rotated.
 *
 * A run is taken in parts of two vectors. If channels are left over, a last part ends where the run
 * ends, and so repeats some channels. Only a run shorter than a part leaves lanes empty. */
typedef struct {
    int64_t start, channels, first_part;
    bool rotated, is_whole_head;
} Run;

typedef struct {
    int64_t channels, parts, run_count;
    Run *runs;              /* the rotated ones come first */
    int32_t *lane_channels; /* [parts][2][lanes]: the channel that a lane gets, or -1 */
} Head;

/* The frequencies for sequences longer than `above`. */
typedef struct {
    double above, scale;
    const double *inv_freq; /* [2][pairs]: for the pairs' first channels, and for their second */
    double *quarters;       /* [2][pair_lanes]: quarter turns per unit of position */
    double most_quarters;   /* the largest of those, in size */
} Stage;

/* A shape and a spec, laid out for one kernel. Calls only read it, so threads may share it. */
typedef struct {
    Shape shape;
    const Kernel *kernel;
    Head qk, v;
    bool split_pairs;    /* a pair's channels have different angles */
    int64_t pair_lanes;  /* each computes one pair's angle */
    int32_t *lane_pairs; /* [pair_lanes]: that pair, or -1 */
    int64_t *axes;       /* [2][pair_lanes] */
    Stage *stages;
    double *stage_values;
} Job;

static const double QUARTER_TURN = 1.57079632679489661923;

static inline int64_t element_size(int64_t data_type) { return data_type == FLOAT32 ? 4 : 2; }

static inline int64_t round_up(int64_t count, int64_t power_of_2) {
    return (count + power_of_2 - 1) & -power_of_2;
}

/* The builds that this machine can run, fastest first, ending in NULL. */
const Kernel *const *available_kernels(void);

static inline int64_t values_per_stage(const Shape *shape) { return 2 + 2 * shape->pairs; }

/* Each stage's values are its `above`, `scale` and `inv_freq`. `axes` is [2][pairs]. Returns NULL
 * when out of memory. */
Job *job_create(const Kernel *kernel, const Shape *shape, const double *stage_values,
                const int64_t *axes);
void job_free(Job *job);

/* Fills a stage's quarters, with the slowest pair slowed by `alpha`, as `ntk_stretch` does. */
void stretch_stage(const Job *job, Stage *stage, double alpha);

#endif
