/* Reads single values: positions, slots, scales and weights. */
#ifndef ROPECORE_SCALARS_H
#define ROPECORE_SCALARS_H

#include <math.h>
#include <string.h>

#include "job.h"

/* For tests that need a quick build, not a quick kernel: it leaves out the specialised copies. */
#ifdef ROPECORE_SMALL_BUILD
#define INLINE static inline
#else
#define INLINE static inline __attribute__((always_inline))
#endif

INLINE double float16_value(uint16_t bits) {
    const int exponent = bits >> 10 & 31, fraction = bits & 1023;
    const double size = exponent == 31 ? (fraction ? NAN : INFINITY)
                        : exponent     ? (1024 + fraction) * 0x1p-25 * (1 << exponent)
                                       : fraction * 0x1p-24;
    return bits >> 15 ? -size : size;
}

INLINE double read_number(const char *at, int64_t type) {
    union {
        int64_t int64;
        int32_t int32;
        uint32_t word;
        uint16_t half;
        float float32;
        double float64;
    } raw = {0};
    if (type == INT64) return memcpy(&raw, at, 8), (double)raw.int64;
    if (type == INT32) return memcpy(&raw, at, 4), raw.int32;
    if (type == FLOAT16) return memcpy(&raw, at, 2), float16_value(raw.half);
    if (type == BFLOAT16) memcpy(&raw, at, 2), raw.word = (uint32_t)raw.half << 16;
    if (type == FLOAT32) memcpy(&raw, at, 4);
    const double value = type == FLOAT64 ? (memcpy(&raw, at, 8), raw.float64) : raw.float32;
    return value == value ? value : __builtin_nan(""); /* A payload could carry when rounded. */
}

/* Negative for a token that has no slot. */
INLINE int64_t read_slot(const Shape *shape, const Argument *arguments, int64_t batch,
                         int64_t token) {
    const View *view = &shape->views[SLOTS];
    if (batch * shape->tokens + token >= view->size.batch * view->size.token) return -1;
    const char *at = arguments[SLOTS].address + batch * view->stride.batch +
                     token * view->stride.token;
    int64_t wide;
    int32_t narrow;
    return view->type == INT64 ? (memcpy(&wide, at, 8), wide) : (memcpy(&narrow, at, 4), narrow);
}

INLINE float read_scale(const Shape *shape, const Argument *arguments, int operand, int64_t head) {
    const View *view = &shape->views[operand];
    if (view->type == ABSENT) return 1;
    if (view->type == NUMBER) return (float)arguments[operand].number;
    return (float)read_number(arguments[operand].address + head * view->stride.head, view->type);
}

#endif
