/* Quick proofs that writing a tensor harms no other. kernels/memory.py decides the other cases. */
#include <stdbool.h>
#include <stdint.h>
#include <string.h>

enum { MAX_RANK = 4 };

/* A tensor's memory. Strides are in bytes, and 0 where a dimension has one element or is absent. */
typedef struct {
    int64_t address, bytes, item_bytes;
    int64_t sizes[MAX_RANK], strides[MAX_RANK];
} Span;

/* Whether each dimension steps over all those with smaller strides. */
static bool is_nested(const Span *x) {
    for (int dim = 0; dim < MAX_RANK; dim++) {
        if (x->sizes[dim] <= 1) continue;
        int64_t reach = x->item_bytes;
        for (int inner = 0; inner < MAX_RANK; inner++)
            if (inner != dim && x->strides[inner] <= x->strides[dim])
                reach += (x->sizes[inner] - 1) * x->strides[inner];
        if (reach > x->strides[dim]) return false;
    }
    return true;
}

static bool is_same(const Span *a, const Span *b) { return !memcmp(a, b, sizeof *a); }

/* The bytes that a tensor covers, apart from steps that are multiples of `period`. */
static int64_t reach_within(const Span *x, int64_t period) {
    int64_t reach = x->item_bytes;
    for (int dim = 0; dim < MAX_RANK; dim++) {
        const int64_t stride = x->strides[dim];
        if (stride < period || (stride > period && stride % period))
            reach += (x->sizes[dim] - 1) * stride;
    }
    return reach;
}

/* Whether one ends before the other begins, or they take turns, as the columns of a qkv do. */
static bool are_apart(const Span *a, const Span *b) {
    if (a->address > b->address) return are_apart(b, a);
    const int64_t distance = b->address - a->address;
    if (distance >= a->bytes) return true;
    for (int dim = 0; dim < MAX_RANK; dim++) {
        const int64_t period = a->strides[dim];
        if (!period) continue;
        const int64_t start = distance < period ? distance : distance % period;
        if (reach_within(a, period) <= start && start + reach_within(b, period) <= period)
            return true;
    }
    return false;
}
