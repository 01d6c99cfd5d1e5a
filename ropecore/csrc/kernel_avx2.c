/* The kernel for AVX2. */
#include "job.h"
#ifdef __x86_64__
#include <immintrin.h>
#include <string.h>

#ifdef __clang__
#pragma clang attribute push(__attribute__((target("avx2,fma,f16c"))), apply_to = function)
#else
#pragma GCC target("avx2,fma,f16c")
#endif

#define LANES 8
#include "vectors.h"

INLINE void stream_words(char *to, Words words) { _mm256_stream_si256((void *)to, (__m256i)words); }
INLINE void finish_streams(void) { _mm_sfence(); }

INLINE Floats multiply_add(Floats a, Floats b, Floats c) { return _mm256_fmadd_ps(a, b, c); }
INLINE Floats square_root(Floats x) { return _mm256_sqrt_ps(x); }

INLINE Shorts larger_shorts(Shorts a, Shorts b) {
    return (Shorts)_mm256_max_epi16((__m256i)a, (__m256i)b);
}

INLINE Shorts smaller_shorts(Shorts a, Shorts b) {
    return (Shorts)_mm256_min_epi16((__m256i)a, (__m256i)b);
}

INLINE Doubles pick_doubles(Doubles x, DoubleBits lanes) {
    const DoubleBits halves = lanes << 1 | lanes << 33 | 1ull << 32;
    return (Doubles)_mm256_permutevar8x32_epi32((__m256i)x, (__m256i)halves);
}

INLINE Floats swap_neighbours(Floats x) { return _mm256_permute_ps(x, _MM_SHUFFLE(2, 3, 0, 1)); }

INLINE Floats zip_low(Floats a, Floats b) {
    return _mm256_permute2f128_ps(_mm256_unpacklo_ps(a, b), _mm256_unpackhi_ps(a, b), 0x20);
}

INLINE Floats zip_high(Floats a, Floats b) {
    return _mm256_permute2f128_ps(_mm256_unpacklo_ps(a, b), _mm256_unpackhi_ps(a, b), 0x31);
}

INLINE Words join_halves(Words low, Words high) {
    return (Words)_mm256_blend_epi16((__m256i)low, (__m256i)high, 0xaa);
}

INLINE Words unzip_halves(Words words) {
    const __m128i order = _mm_setr_epi8(0, 1, 4, 5, 8, 9, 12, 13, 2, 3, 6, 7, 10, 11, 14, 15);
    const __m256i sorted = _mm256_shuffle_epi8((__m256i)words, _mm256_broadcastsi128_si256(order));
    return (Words)_mm256_permute4x64_epi64(sorted, _MM_SHUFFLE(3, 1, 2, 0));
}

INLINE Floats widen_bfloat16(Halves halves) {
    return (Floats)((Words)_mm256_cvtepu16_epi32((__m128i)halves) << 16);
}

INLINE Floats widen_float16(Halves halves) { return _mm256_cvtph_ps((__m128i)halves); }

INLINE Halves narrow_float16(Floats x) {
    __m128i halves = _mm256_cvtps_ph(x, _MM_FROUND_TO_NEAREST_INT);
    __asm__("" : "+x"(halves)); /* Converting straight into memory is slower on Zen. */
    return (Halves)halves;
}

/* Gathers the kept and the dropped halves first, and so rounds both vectors at once. */
INLINE Words pack_bfloat16(Floats low, Floats high) {
    const ShortBits kept = (ShortBits)join_halves((Words)low >> 16, (Words)high);
    const Words dropped = join_halves((Words)low, (Words)high << 16);
    /* The top bit of the dropped half carries, except in a tie whose kept half is even. */
    const __m256i carries = _mm256_subs_epu16((__m256i)dropped, (__m256i)(~kept & 1));
    return (Words)(kept + ((ShortBits)carries >> 15));
}

INLINE void store_as_bytes(char *to, Shorts x) {
    _mm_storeu_si128((void *)to, _mm_packus_epi16(_mm256_castsi256_si128((__m256i)x),
                                                  _mm256_extracti128_si256((__m256i)x, 1)));
}

#include "blocks.h"

#ifdef __clang__
#pragma clang attribute pop
#endif

const Kernel kernel_avx2 = {"avx2", LANES, run_share, store_gradients};
#endif
