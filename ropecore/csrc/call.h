/* One call of a job: its counts and addresses, and all that follows from them. */
#ifndef ROPECORE_CALL_H
#define ROPECORE_CALL_H

#include "job.h"

enum { SIDES = 3 }; /* q, k and v */
enum { IN, GRAD, OUT, ROLES };
enum { WEIGHT, BIAS };
enum { MEAN, SCALE, MEAN_GRADIENT, MEAN_PRODUCT, STATISTICS };
enum { CACHE_LINE = 64, MOST_SUMS = 3 };

static const struct {
    int rows[ROLES], parameters[2], parameter_grads[2], cache, scale;
} OPERANDS_OF[SIDES] = {
    {{Q, Q_GRAD, Q_OUT}, {Q_WEIGHT, Q_BIAS}, {Q_WEIGHT_GRAD, Q_BIAS_GRAD}, NO_OPERAND, Q_SCALE},
    {{K, K_GRAD, K_OUT}, {K_WEIGHT, K_BIAS}, {K_WEIGHT_GRAD, K_BIAS_GRAD}, K_CACHE, K_SCALE},
    {{V, NO_OPERAND, NO_OPERAND}, {V_WEIGHT, NO_OPERAND}, {NO_OPERAND, NO_OPERAND},
     V_CACHE, V_SCALE},
};

/* An operand in one call, with strides in bytes. */
typedef struct {
    char *address;
    int64_t type;
    Dims stride;
    const Dims *size; /* only a cache's holds for every call */
} Place;

/* q, k or v. A row is one head of one token. */
typedef struct {
    int index; /* in OPERANDS_OF */
    const Head *head;
    int64_t heads, norm;
    bool rotates, in_place, across_heads, after_rotation;
    float eps;
    Place places[ROLES], cache;
    bool heads_outermost;
    bool prefetch_to_l1;  /* otherwise into L2 */
    int64_t tokens_ahead; /* how far to prefetch, or 0 */
    /* Offsets into a thread's scratch memory. Rows are staged there, unless the offset is 0, to be
     * made contiguous, converted or streamed, or because they go to the cache alone. */
    int64_t staging[ROLES], sums, statistics;
    int sum_count;
    int64_t parameters[2]; /* where they start among all parameters, in floats */
} Side;

struct Call {
    const Job *job;
    const Arguments *arguments;
    Place positions, old_positions, lengths, slots;
    int side_count;
    bool is_backward, k_is_cache;
    bool has_bfloat16_dot; /* AVX512-BF16 */
    bool streams; /* write a KV cache, or a norm's new outputs, past the processor's caches */
    int64_t block_tokens, blocks_per_row, bytes, most_threads, parameter_floats;
    struct { /* offsets; the block's matrices come first */
        int64_t folded, positions, quarters, parameters, end;
    } scratch;
    Side sides[SIDES]; /* those that have heads */
};

/* One thread's share of a call. Tokens are taken in blocks, numbered through the batch. */
struct Share {
    int64_t first_block, last_block;
    char *scratch;
    float *gradients; /* this share's sums for the parameters, in a backward pass */
};

typedef enum { CALL_DONE, CALL_OUT_OF_MEMORY, CALL_BAD_VALUE } CallStatus;

void call_plan(Call *call, const Job *job, const Arguments *arguments);

/* Unless it is done, it has written nothing. */
CallStatus call_run(const Call *call, int threads);

#endif
