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

INLINE Words load_part(const char *from, int64_t bytes) {
    if (bytes == VECTOR_BYTES / 2)
        return (Words)_mm256_zextsi128_si256(_mm_loadu_si128((const void *)from));
    Words words = {0};
    copy_short((char *)&words, from, bytes);
    return words;
}

INLINE void store_part(char *to, Words words, int64_t bytes) {
    copy_short(to, (const char *)&words, bytes);
}

INLINE void stream_words(char *to, Words words) { _mm256_stream_si256((void *)to, (__m256i)words); }
INLINE void finish_streams(void) { _mm_sfence(); }

INLINE Floats multiply_add(Floats a, Floats b, Floats c) { return _mm256_fmadd_ps(a, b, c); }

INLINE Floats square_root(Floats x) { return _mm256_sqrt_ps(x); }

INLINE Doubles pick_doubles(Doubles x, DoubleBits lanes) {
    const DoubleBits halves = lanes << 1 | lanes << 33 | 1ull << 32;
    return (Doubles)_mm256_permutevar8x32_epi32((__m256i)x, (__m256i)halves);
}

INLINE Words widen_halves(const char *from) {
    return (Words)_mm256_cvtepu16_epi32(_mm_loadu_si128((const void *)from)) << 16;
}

INLINE void narrow_to_bytes(char *to, Words words) {
    const __m128i halves = _mm_packus_epi32(_mm256_castsi256_si128((__m256i)words),
                                            _mm256_extracti128_si256((__m256i)words, 1));
    _mm_storel_epi64((void *)to, _mm_packus_epi16(halves, halves));
}

INLINE Floats swap_neighbours(Floats x) { return _mm256_permute_ps(x, _MM_SHUFFLE(2, 3, 0, 1)); }

INLINE Floats zip_low(Floats a, Floats b) {
    return _mm256_permute2f128_ps(_mm256_unpacklo_ps(a, b), _mm256_unpackhi_ps(a, b), 0x20);
}

INLINE Floats zip_high(Floats a, Floats b) {
    return _mm256_permute2f128_ps(_mm256_unpacklo_ps(a, b), _mm256_unpackhi_ps(a, b), 0x31);
}

INLINE Floats load_float16(const char *from, int64_t count) {
    return _mm256_cvtph_ps(count == LANES
                               ? _mm_loadu_si128((const void *)from)
                               : _mm256_castsi256_si128((__m256i)load_part(from, 2 * count)));
}

INLINE void store_float16(char *to, Floats x, int64_t count) {
    const __m128i halves = _mm256_cvtps_ph(x, _MM_FROUND_TO_NEAREST_INT);
    if (count == LANES)
        _mm_storeu_si128((void *)to, halves);
    else
        copy_short(to, (const char *)&halves, 2 * count);
}

/* Gathers the kept and the dropped halves first, and so rounds both vectors at once. */
INLINE Words pack_bfloat16(Floats low, Floats high) {
    const __m256i kept = _mm256_blend_epi16((__m256i)((Words)low >> 16), (__m256i)high, 0xaa);
    const __m256i dropped = _mm256_blend_epi16((__m256i)low, (__m256i)((Words)high << 16), 0xaa);
    /* The top bit of this average is the carry of dropped + 0x7fff + odd. */
    const __m256i bias = (kept & _mm256_set1_epi16(1)) | _mm256_set1_epi16(0x7ffe);
    return (Words)_mm256_add_epi16(kept, _mm256_srli_epi16(_mm256_avg_epu16(dropped, bias), 15));
}

#include "blocks.h"

#ifdef __clang__
#pragma clang attribute pop
#endif

const Kernel kernel_avx2 = {"avx2", LANES, run_share, store_gradients};
#endif
