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
#include "vectors.h"

INLINE __mmask32 first_halves(int64_t bytes) { return (__mmask32)((1ull << bytes / 2) - 1); }

INLINE Words load_part(const char *from, int64_t bytes) {
    return (Words)_mm512_maskz_loadu_epi16(first_halves(bytes), from);
}

INLINE void store_part(char *to, Words words, int64_t bytes) {
    _mm512_mask_storeu_epi16(to, first_halves(bytes), (__m512i)words);
}

INLINE void stream_words(char *to, Words words) { _mm512_stream_si512((void *)to, (__m512i)words); }
INLINE void finish_streams(void) { _mm_sfence(); }

INLINE Floats multiply_add(Floats a, Floats b, Floats c) { return _mm512_fmadd_ps(a, b, c); }

INLINE Floats square_root(Floats x) { return _mm512_sqrt_ps(x); }

INLINE Doubles pick_doubles(Doubles x, DoubleBits lanes) {
    return _mm512_permutexvar_pd((__m512i)lanes, x);
}

INLINE Words widen_halves(const char *from) {
    return (Words)_mm512_cvtepu16_epi32(_mm256_loadu_si256((const void *)from)) << 16;
}

INLINE void narrow_to_bytes(char *to, Words words) {
    _mm_storeu_si128((void *)to, _mm512_cvtepi32_epi8((__m512i)words));
}

INLINE Floats swap_neighbours(Floats x) { return _mm512_permute_ps(x, _MM_SHUFFLE(2, 3, 0, 1)); }

static const Ints ZIP = {0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23};

INLINE Floats zip_low(Floats a, Floats b) { return _mm512_permutex2var_ps(a, (__m512i)ZIP, b); }

INLINE Floats zip_high(Floats a, Floats b) {
    return _mm512_permutex2var_ps(a, (__m512i)(ZIP + 8), b);
}

INLINE Floats load_float16(const char *from, int64_t count) {
    if (count == LANES) return _mm512_cvtph_ps(_mm256_loadu_si256((const void *)from));
    return _mm512_cvtph_ps(_mm256_maskz_loadu_epi16((__mmask16)first_halves(2 * count), from));
}

INLINE void store_float16(char *to, Floats x, int64_t count) {
    const __m256i halves = _mm512_cvtps_ph(x, _MM_FROUND_TO_NEAREST_INT | _MM_FROUND_NO_EXC);
    if (count == LANES)
        _mm256_storeu_si256((void *)to, halves);
    else
        _mm256_mask_storeu_epi16(to, (__mmask16)first_halves(2 * count), halves);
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

#define HAS_BFLOAT16_DOT
/* Only where `Job.has_bfloat16_dot`. As assembly, it needs no build of its own. It flushes
 * subnormals, whose squares underflow anyway. */
INLINE Floats add_bfloat16_squares(Floats sums, Words words) {
    __asm__ volatile("vdpbf16ps %1, %1, %0" : "+v"(sums) : "v"(words));
    return sums;
}

#include "blocks.h"

#ifdef __clang__
#pragma clang attribute pop
#endif

const Kernel kernel_avx512 = {"avx512", LANES, run_share, store_gradients};
#endif
