/* Reads single values: positions, slots, scales and weights. */
#ifndef ROPECORE_SCALARS_H
#define ROPECORE_SCALARS_H

#include <math.h>
#include <string.h>

#include "call.h"

/* For tests that need a quick build, not a quick kernel: it leaves out the specialised copies. */
#ifdef ROPECORE_SMALL_BUILD
#define INLINE static inline
#else
#define INLINE static inline __attribute__((always_inline))
#endif
#define NOINLINE __attribute__((noinline))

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

INLINE char *address_of(const Place *place, Dims at) {
    const Dims *stride = &place->stride;
    return place->address + at.batch * stride->batch + at.token * stride->token +
           at.head * stride->head;
}

/* Negative for a token that has no slot. */
INLINE int64_t read_slot(const Call *call, Dims token) {
    if (token.batch * call->arguments->tokens + token.token >= call->arguments->slot_count)
        return -1;
    const char *at = address_of(&call->slots, token);
    int64_t wide;
    int32_t narrow;
    if (call->slots.type == INT64) return memcpy(&wide, at, 8), wide;
    return memcpy(&narrow, at, 4), narrow;
}

INLINE float read_scale(const Call *call, int operand, int64_t head) {
    const View *view = &call->job->shape.views[operand];
    if (view->type == ABSENT) return 1;
    if (view->type == NUMBER) return (float)call->arguments->operands[operand].number;
    const char *first = call->arguments->operands[operand].address;
    return (float)read_number(first + head * view->stride.head, view->type);
}

#endif
