/* The kernel for any processor. Its 128-bit vectors become NEON on Arm, and SSE2 on x86. */
#define LANES 4
#include "vectors.h"

#ifdef __aarch64__
#include <arm_neon.h>
#endif

/* Arm processors notice runs of whole lines by themselves. */
INLINE void stream_words(char *to, Words words) { memcpy(to, &words, sizeof words); }
INLINE void finish_streams(void) {}

INLINE Floats square_root(Floats x) {
    return (Floats){sqrtf(x[0]), sqrtf(x[1]), sqrtf(x[2]), sqrtf(x[3])};
}

INLINE Doubles pick_doubles(Doubles x, DoubleBits lanes) {
    return (Doubles){x[lanes[0]], x[lanes[1]]};
}

INLINE Shorts larger_shorts(Shorts a, Shorts b) { return a ^ ((a ^ b) & (a < b)); }
INLINE Shorts smaller_shorts(Shorts a, Shorts b) { return b ^ ((a ^ b) & (a < b)); }

INLINE Words join_halves(Words low, Words high) { return (low & 0xffff) | (high & 0xffff0000); }

#ifdef __clang__
#define SHUFFLE(x, ...) __builtin_shufflevector(x, x, __VA_ARGS__)
#else
#define SHUFFLE(x, ...) __builtin_shuffle(x, (Shorts){__VA_ARGS__})
#endif

INLINE Words unzip_halves(Words x) { return (Words)SHUFFLE((Shorts)x, 0, 2, 4, 6, 1, 3, 5, 7); }

/* gcc 12 converts such a short vector lane by lane, and can crash on that code. */
INLINE Floats widen_bfloat16(Halves halves) {
    const Shorts low = (Shorts)(DoubleBits){(uint64_t)halves};
    return (Floats)((Words)SHUFFLE(low, 0, 0, 1, 1, 2, 2, 3, 3) << 16);
}

INLINE void store_as_bytes(char *to, Shorts x) {
    typedef uint8_t Bytes __attribute__((vector_size(VECTOR_BYTES / 2)));
    const Bytes bytes = __builtin_convertvector(x, Bytes);
    memcpy(to, &bytes, sizeof bytes);
}

INLINE Floats swap_neighbours(Floats x) { return (Floats){x[1], x[0], x[3], x[2]}; }
INLINE Floats zip_low(Floats a, Floats b) { return (Floats){a[0], b[0], a[1], b[1]}; }
INLINE Floats zip_high(Floats a, Floats b) { return (Floats){a[2], b[2], a[3], b[3]}; }

#ifdef __aarch64__
INLINE Floats multiply_add(Floats a, Floats b, Floats c) { return vfmaq_f32(c, a, b); }
INLINE Floats widen_float16(Halves halves) { return vcvt_f32_f16((float16x4_t)halves); }
INLINE Halves narrow_float16(Floats x) { return (Halves)vcvt_f16_f32(x); }
#else
INLINE Floats multiply_add(Floats a, Floats b, Floats c) { return a * b + c; }

enum { REBIAS = (127 - 15) << 23 }; /* from float16's exponent to float32's */

INLINE Floats widen_float16(Halves halves) {
    const Words bits = (Words)widen_bfloat16(halves) >> 16;
    const Ints size = (Ints)(bits & 0x7fff);
    const Words normal = ((Words)size << 13) + REBIAS + ((Words)(size >= 0x7c00) & REBIAS);
    const Floats subnormal = __builtin_convertvector(size, Floats) * 0x1p-24f;
    return (Floats)(select_words((Words)(size < 0x400), (Words)subnormal, normal) |
                    (bits & 0x8000) << 16);
}

INLINE Halves narrow_float16(Floats x) {
    const Words size = (Words)x & 0x7fffffff;
    const Words normal = (size - REBIAS + 0xfff + (size >> 13 & 1)) >> 13;
    /* Beside 0.5, float32's last place is float16's smallest step, so the addition rounds. */
    const Words subnormal = (Words)((Floats)size + 0.5f) & 0xffff;
    const Words beyond = 0x7c00 | ((Words)((Ints)size > 0x7f800000) & 0x200);
    const Words finite = select_words((Words)((Floats)size < 0x1p-14f), subnormal, normal);
    const Words bits = select_words((Words)((Floats)size < 0x1p16f), finite, beyond);
    return (Halves)((DoubleBits)unzip_halves(bits | ((Words)x >> 16 & 0x8000)))[0];
}
#endif

INLINE Words pack_bfloat16(Floats low, Floats high) {
    const Words a = (Words)low, b = (Words)high;
    return (a + 0x7fff + (a >> 16 & 1)) >> 16 | ((b + 0x7fff + (b >> 16 & 1)) & 0xffff0000);
}

#include "blocks.h"

const Kernel kernel_portable = {"portable", LANES, run_share, store_gradients};
