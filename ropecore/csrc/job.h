/* What the native kernel is asked to do. It knows addresses and numbers, not Python or torch. */
#ifndef ROPECORE_JOB_H
#define ROPECORE_JOB_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#if !defined(__GNUC__) || __BYTE_ORDER__ != __ORDER_LITTLE_ENDIAN__
#error "The native kernel needs gcc or clang and a little-endian target."
#endif

typedef enum { FLOAT32, FLOAT16, BFLOAT16 } DataType;
typedef enum { POSITION_INT64, POSITION_INT32, POSITION_FLOAT32, POSITION_FLOAT64 } PositionType;

typedef struct {
    int64_t batch, token, head, channel;
} Strides; /* in bytes */

typedef struct {
    int64_t heads;
    Strides in, out;
} Operand;

/* Every field is an int64_t, in the order in which kernels/native.py packs them. */
typedef struct {
    int64_t batch, tokens;
    Operand operands[2];
    int64_t axis_stride, position_batch_stride, position_token_stride;
    int64_t position_type, data_type;
    int64_t in_place, transpose;
    int64_t head_dim, offset, pairs, adjacent, axes;
} Shape;

typedef struct {
    const char *positions;
    const char *in[2];
    char *out[2];
} Buffers;

typedef struct Job Job;

/* One build of the kernel. Tokens are taken in blocks, which are numbered through the batch. */
typedef struct {
    const char *name;
    int64_t lanes;
    void (*rotate_blocks)(const Job *job, const Buffers *buffers, int64_t first, int64_t last,
                          void *scratch);
} Kernel;

/* A shape and a spec, laid out for one kernel. Calls only read it, so threads may share it.
 *
 * A slot is the lane in which a pair's angle is computed. Slots are ordered as the kernel meets
 * the pairs, and padded to whole vectors. */
struct Job {
    Shape shape;
    const Kernel *kernel;
    float scale;
    bool split_pairs; /* a pair's channels follow different axes */
    int64_t slots;
    double *quarters;     /* [slots]: quarter turns per unit of position */
    double most_quarters; /* the largest of those, in size */
    uint64_t *axis_masks; /* [2][axes][slots]: all ones where a channel follows that axis */
    int64_t block_tokens, blocks_per_row;
    bool heads_outermost[2];
    int64_t prefetch_in[2], prefetch_out[2]; /* bytes ahead, or 0 */
    bool prefetch_to_l1[2];                  /* in place only; otherwise into L2 */
    int64_t bytes, most_threads;
    size_t scratch_bytes;
};

enum { SCRATCH_ALIGNMENT = 64 };

static const double QUARTER_TURN = 1.57079632679489661923;

static inline int64_t element_size(int64_t data_type) { return data_type == FLOAT32 ? 4 : 2; }

/* The builds that this machine can run, fastest first, ending in NULL. */
const Kernel *const *available_kernels(void);

/* Returns NULL when out of memory. `axes` holds the first channels' axes, then the second's. */
Job *job_create(const Kernel *kernel, const Shape *shape, double scale, const double *inv_freq,
                const int64_t *axes);
void job_free(Job *job);

/* Returns false, with nothing written, when out of memory. */
bool job_run(const Job *job, const Buffers *buffers, int threads);

#endif
