/* Vector types of LANES 32-bit lanes. Each build defines LANES, includes this, and then defines:
 *
 *   load_part, store_part   the first `bytes` of a vector; other lanes load as 0
 *   stream_words            an aligned store that passes the caches by; finish_streams orders those
 *   multiply_add            a * b + c
 *   square_root
 *   pick_doubles            the lanes of one vector that another names
 *   swap_neighbours         lanes 1, 0, 3, 2...
 *   zip_low, zip_high       a0, b0, a1, b1... from the low or high halves
 *   load_float16, store_float16
 *   widen_halves            16-bit values, each into the high half of a word
 *   narrow_to_bytes         stores words, each below 256, as bytes
 *   pack_bfloat16           rounds two vectors into the low and high halves of each word
 *
 * Conversions round to nearest even. pack_bfloat16 needs no case for NaN: those that reach it come
 * from bfloat16 data or are the default NaN, so their low halves are 0 and cannot carry.
 */
#include "scalars.h"

enum { VECTOR_BYTES = LANES * 4 };

typedef float Floats __attribute__((vector_size(VECTOR_BYTES)));
typedef uint32_t Words __attribute__((vector_size(VECTOR_BYTES)));
typedef int32_t Ints __attribute__((vector_size(VECTOR_BYTES)));
typedef double Doubles __attribute__((vector_size(VECTOR_BYTES)));
typedef uint64_t DoubleBits __attribute__((vector_size(VECTOR_BYTES)));

INLINE Floats splat(float value) { return value - (Floats){0}; }

/* Takes `yes` where the mask is all ones, and `no` where it is 0. */
INLINE Words select_words(Words mask, Words yes, Words no) { return (yes & mask) | (no & ~mask); }

/* Moves less than a vector, an even number of bytes, without a call. */
INLINE void copy_short(char *to, const char *from, int64_t bytes) {
#pragma GCC unroll 5
    for (int size = VECTOR_BYTES / 2; size >= 2; size /= 2) {
        if (!(bytes & size)) continue;
        memcpy(to, from, (size_t)size);
        to += size, from += size;
    }
}
