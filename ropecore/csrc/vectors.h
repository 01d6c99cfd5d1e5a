/* Vector types of LANES 32-bit lanes. Each build defines LANES, includes this, and then defines:
 *
 *   stream_words            an aligned store that passes the caches by; finish_streams orders those
 *   multiply_add            a * b + c
 *   square_root
 *   larger_shorts, smaller_shorts
 *   pick_doubles            the lanes of one vector that another names
 *   swap_neighbours         lanes 1, 0, 3, 2...
 *   zip_low, zip_high       a0, b0, a1, b1... from the low or high halves
 *   join_halves             each word's low half from one vector, and its high half from another
 *   unzip_halves            all the words' low halves, and then all their high halves
 *   widen_bfloat16, widen_float16, narrow_float16
 *   pack_bfloat16           rounds two vectors into the low and high halves of each word
 *   store_as_bytes          for values below 256
 *
 * A build with HAS_MASKS also defines the four functions at the end of this file.
 *
 * Conversions round to nearest even. pack_bfloat16 needs no case for NaN: those that reach it come
 * from bfloat16 data or are the default NaN, so their low halves are 0 and cannot carry.
 */
#include "scalars.h"

enum { VECTOR_BYTES = LANES * 4 };

typedef float Floats __attribute__((vector_size(VECTOR_BYTES)));
typedef uint32_t Words __attribute__((vector_size(VECTOR_BYTES)));
typedef int32_t Ints __attribute__((vector_size(VECTOR_BYTES)));
typedef int16_t Shorts __attribute__((vector_size(VECTOR_BYTES)));
typedef uint16_t ShortBits __attribute__((vector_size(VECTOR_BYTES)));
typedef uint16_t Halves __attribute__((vector_size(VECTOR_BYTES / 2)));
typedef double Doubles __attribute__((vector_size(VECTOR_BYTES)));
typedef uint64_t DoubleBits __attribute__((vector_size(VECTOR_BYTES)));

INLINE Floats splat(float value) { return value - (Floats){0}; }

INLINE Ints lane_numbers(void) {
    static const int32_t numbers[] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
    Ints lanes;
    memcpy(&lanes, numbers, sizeof lanes);
    return lanes;
}

/* Takes `yes` where the mask is all ones, and `no` where it is 0. */
INLINE Words select_words(Words mask, Words yes, Words no) { return (yes & mask) | (no & ~mask); }

INLINE Words load_words(const char *from) {
    /* Volatile, or the compiler loads it again for each use, and loads are scarce here. */
    typedef Words Unaligned __attribute__((aligned(1), may_alias));
    return *(const volatile Unaligned *)from;
}

INLINE Halves load_halves(const char *from) {
    Halves halves;
    memcpy(&halves, from, sizeof halves);
    return halves;
}

#ifndef HAS_MASKS
/* Not a call, around which the loops would have to save their registers. */
INLINE void copy_few(void *to, const void *from, int64_t bytes) {
    for (int64_t at = 0; at < bytes; at += 2) {
        memcpy((char *)to + at, (const char *)from + at, 2);
        __asm__("" : "+r"(at)); /* Keeps the compiler from making it one. */
    }
}

/* These four take a vector's first `bytes`, an even number. Other lanes load as 0. */
INLINE Words load_some_words(const char *from, int64_t bytes) {
    if (__builtin_expect(bytes == sizeof(Words), true)) return load_words(from);
    Words words = {0};
    return copy_few(&words, from, bytes), words;
}

INLINE Halves load_some_halves(const char *from, int64_t bytes) {
    if (__builtin_expect(bytes == sizeof(Halves), true)) return load_halves(from);
    Halves halves = {0};
    return copy_few(&halves, from, bytes), halves;
}

INLINE void store_some_words(char *to, Words words, int64_t bytes) {
    if (__builtin_expect(bytes == sizeof words, true))
        memcpy(to, &words, sizeof words);
    else
        copy_few(to, &(Words[]){words}, bytes);
}

INLINE void store_some_halves(char *to, Halves halves, int64_t bytes) {
    if (__builtin_expect(bytes == sizeof halves, true))
        memcpy(to, &halves, sizeof halves);
    else
        copy_few(to, &(Halves[]){halves}, bytes);
}
#endif
