/* The kernel for AVX-512. */
#include "job.h"
#ifdef __x86_64__
#include <immintrin.h>
#include <string.h>

#ifdef __clang__
#pragma clang attribute push(__attribute__((target("avx512f,avx512bw,avx512dq,avx512vl,fma"))), \
                             apply_to = function)
#else
#pragma GCC target("avx512f,avx512bw,avx512dq,avx512vl,fma,prefer-vector-width=512")
#endif

#define LANES 16
#define HAS_MASKS
#include "vectors.h"

INLINE __mmask32 first_halves(int64_t bytes) { return (__mmask32)((1ull << (bytes >> 1)) - 1); }

/* A later load waits for a masked store even where they share only masked lanes. That is why only
 * runs shorter than a part have any. */
INLINE bool is_always(int64_t bytes, int64_t all) {
    return __builtin_constant_p(bytes) && bytes == all;
}

INLINE Words load_some_words(const char *from, int64_t bytes) {
    if (is_always(bytes, sizeof(Words))) return load_words(from);
    return (Words)_mm512_maskz_loadu_epi16(first_halves(bytes), from);
}

INLINE Halves load_some_halves(const char *from, int64_t bytes) {
    if (is_always(bytes, sizeof(Halves))) return load_halves(from);
    return (Halves)_mm256_maskz_loadu_epi16((__mmask16)first_halves(bytes), from);
}

INLINE void store_some_words(char *to, Words words, int64_t bytes) {
    if (is_always(bytes, sizeof words))
        memcpy(to, &words, sizeof words);
    else
        _mm512_mask_storeu_epi16(to, first_halves(bytes), (__m512i)words);
}

INLINE void store_some_halves(char *to, Halves halves, int64_t bytes) {
    if (is_always(bytes, sizeof halves))
        memcpy(to, &halves, sizeof halves);
    else
        _mm256_mask_storeu_epi16(to, (__mmask16)first_halves(bytes), (__m256i)halves);
}

INLINE void stream_words(char *to, Words words) { _mm512_stream_si512((void *)to, (__m512i)words); }
INLINE void finish_streams(void) { _mm_sfence(); }

INLINE Floats multiply_add(Floats a, Floats b, Floats c) { return _mm512_fmadd_ps(a, b, c); }
INLINE Floats square_root(Floats x) { return _mm512_sqrt_ps(x); }

INLINE Shorts larger_shorts(Shorts a, Shorts b) {
    return (Shorts)_mm512_max_epi16((__m512i)a, (__m512i)b);
}

INLINE Shorts smaller_shorts(Shorts a, Shorts b) {
    return (Shorts)_mm512_min_epi16((__m512i)a, (__m512i)b);
}

INLINE Doubles pick_doubles(Doubles x, DoubleBits lanes) {
    return _mm512_permutexvar_pd((__m512i)lanes, x);
}

INLINE Floats swap_neighbours(Floats x) { return _mm512_permute_ps(x, _MM_SHUFFLE(2, 3, 0, 1)); }

static const Ints ZIP = {0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23};

INLINE Floats zip_low(Floats a, Floats b) { return _mm512_permutex2var_ps(a, (__m512i)ZIP, b); }

INLINE Floats zip_high(Floats a, Floats b) {
    return _mm512_permutex2var_ps(a, (__m512i)(ZIP + 8), b);
}

INLINE Words join_halves(Words low, Words high) {
    return (Words)_mm512_mask_blend_epi16(0xaaaaaaaa, (__m512i)low, (__m512i)high);
}

INLINE Words unzip_halves(Words words) {
    const Shorts order = {0, 2, 4, 6, 8, 10, 12, 14, 16, 18, 20, 22, 24, 26, 28, 30,
                          1, 3, 5, 7, 9, 11, 13, 15, 17, 19, 21, 23, 25, 27, 29, 31};
    return (Words)_mm512_permutexvar_epi16((__m512i)order, (__m512i)words);
}

INLINE Floats widen_bfloat16(Halves halves) {
    return (Floats)((Words)_mm512_cvtepu16_epi32((__m256i)halves) << 16);
}

INLINE Floats widen_float16(Halves halves) { return _mm512_cvtph_ps((__m256i)halves); }

INLINE Halves narrow_float16(Floats x) {
    __m256i halves = _mm512_cvtps_ph(x, _MM_FROUND_TO_NEAREST_INT | _MM_FROUND_NO_EXC);
    __asm__("" : "+v"(halves)); /* Converting straight into memory is slower on Zen. */
    return (Halves)halves;
}

/* Adds half a last place, except to a tie whose kept half is even (and to some exact values). */
INLINE __m512i round_bfloat16(Floats x) {
    const __mmask16 carries = _mm512_test_epi32_mask((__m512i)x, _mm512_set1_epi32(0x17fff));
    return _mm512_mask_add_epi32((__m512i)x, carries, (__m512i)x, _mm512_set1_epi32(0x8000));
}

/* The processor's own conversion flushes subnormals, and is no faster once they are checked for. */
INLINE Words pack_bfloat16(Floats low, Floats high) {
    const __m512i swap_halves = _mm512_set4_epi32(0x0d0c0f0e, 0x09080b0a, 0x05040706, 0x01000302);
    return (Words)_mm512_mask_shuffle_epi8(round_bfloat16(high), 0x3333333333333333,
                                           round_bfloat16(low), swap_halves);
}

INLINE void store_as_bytes(char *to, Shorts x) {
    _mm256_storeu_si256((void *)to, _mm512_cvtepi16_epi8((__m512i)x));
}

#define HAS_BFLOAT16_DOT
/* Only where `Call.has_bfloat16_dot`. As assembly, it needs no build of its own. It flushes
 * subnormals, whose squares underflow anyway. */
INLINE Floats add_bfloat16_products(Floats sums, Words a, Words b) {
    __asm__ volatile("vdpbf16ps %2, %1, %0" : "+v"(sums) : "v"(a), "v"(b));
    return sums;
}

#include "blocks.h"

#ifdef __clang__
#pragma clang attribute pop
#endif

const Kernel kernel_avx512 = {"avx512", LANES, run_share, store_gradients};
#endif
