/* Computes one token's cos and sin, which all of its heads then share. */
#include <math.h>

typedef double Doubles __attribute__((vector_size(VECTOR_BYTES)));
typedef uint64_t DoubleBits __attribute__((vector_size(VECTOR_BYTES)));
typedef double AllDoubles __attribute__((vector_size(2 * VECTOR_BYTES)));
typedef uint64_t AllBits __attribute__((vector_size(2 * VECTOR_BYTES)));

/* The matrices of LANES pairs: first' = first * keep_1 + second * into_1, and the like. */
typedef struct {
    Floats keep_1, into_1, keep_2, into_2;
} Matrices;

typedef struct {
    Floats cos, sin;
} Waves;

INLINE double read_position(const char *at, int64_t position_type) {
    union {
        int64_t int64;
        int32_t int32;
        float float32;
        double float64;
    } raw;
    if (position_type == POSITION_INT64) return memcpy(&raw, at, 8), (double)raw.int64;
    if (position_type == POSITION_INT32) return memcpy(&raw, at, 4), raw.int32;
    const double value = position_type == POSITION_FLOAT32 ? (memcpy(&raw, at, 4), raw.float32)
                                                           : (memcpy(&raw, at, 8), raw.float64);
    return value == value ? value : __builtin_nan(""); /* A payload could carry when rounded. */
}

/* Beside this, a double has no bits left for a fraction. So adding it rounds to a whole number,
 * which then stands in the low bits. That holds below 2^51. */
static const double ROUNDER = 0x1.8p52;

INLINE Doubles without_whole_turns(Doubles quarters) {
    for (int lane = 0; lane < LANES / 2; lane++) quarters[lane] = fmod(quarters[lane], 4);
    return quarters;
}

/* Quarter turns are taken off in float64. What is left, at most an eighth of a turn, takes Taylor
 * series in float32. */
INLINE Waves waves_of(Doubles low, Doubles high, float scale) {
    const union {
        Doubles halves[2];
        AllDoubles all;
        AllBits bits;
    } whole = {{low + ROUNDER, high + ROUNDER}},
      rest = {{(low - (whole.halves[0] - ROUNDER)) * QUARTER_TURN,
               (high - (whole.halves[1] - ROUNDER)) * QUARTER_TURN}};
    const Floats x = __builtin_convertvector(rest.all, Floats), square = x * x;
    Floats odd = multiply_add(square, splat(1.f / 362880), splat(-1.f / 5040));
    odd = multiply_add(square, odd, splat(1.f / 120));
    odd = multiply_add(square, odd, splat(-1.f / 6));
    Floats even = multiply_add(square, splat(-1.f / 3628800), splat(1.f / 40320));
    even = multiply_add(square, even, splat(-1.f / 720));
    even = multiply_add(square, even, splat(1.f / 24));
    even = multiply_add(square, even, splat(-0.5f));
    const Words sin = (Words)(multiply_add(x * square, odd, x) * scale);
    const Words cos = (Words)(multiply_add(square, even, splat(1)) * scale);

    const Words quarter = __builtin_convertvector(whole.bits, Words);
    const Words swapped = -(quarter & 1);
    return (Waves){
        .cos = (Floats)(select_words(swapped, sin, cos) ^ ((quarter + 1) & 2) << 30),
        .sin = (Floats)(select_words(swapped, cos, sin) ^ (quarter & 2) << 30),
    };
}

/* What token_matrices needs to know. Where these are constants, their branches go. */
typedef struct {
    int64_t axes;
    bool split_pairs, huge;
} Token;

/* The angles of LANES / 2 slots in quarter turns, for their pairs' first or second channel. */
INLINE Doubles slot_angles(const Job *job, Token token, const double *positions, int channel,
                           int64_t slot) {
    DoubleBits position = (DoubleBits)(positions[0] - (Doubles){0});
    for (int64_t axis = 1; axis < token.axes; axis++) {
        DoubleBits mask;
        const int64_t row = channel * token.axes + axis;
        memcpy(&mask, job->axis_masks + row * job->slots + slot, sizeof mask);
        position = (position & ~mask) | ((DoubleBits)(positions[axis] - (Doubles){0}) & mask);
    }
    Doubles quarters;
    memcpy(&quarters, job->quarters + slot, sizeof quarters);
    quarters *= (Doubles)position;
    return token.huge ? without_whole_turns(quarters) : quarters;
}

INLINE Waves slot_waves(const Job *job, Token token, const double *positions, int channel,
                        int64_t slot) {
    return waves_of(slot_angles(job, token, positions, channel, slot),
                    slot_angles(job, token, positions, channel, slot + LANES / 2), job->scale);
}

INLINE void fill_matrices(const Job *restrict job, Token token, const double *restrict positions,
                          Matrices *restrict out) {
    const bool by_channel = job->shape.adjacent && job->shape.data_type != BFLOAT16;
    for (int64_t slot = 0; slot < job->slots; slot += LANES, out++) {
        const Waves first = slot_waves(job, token, positions, 0, slot);
        const Waves second = token.split_pairs ? slot_waves(job, token, positions, 1, slot) : first;
        const Floats into_1 = job->shape.transpose ? second.sin : -first.sin;
        const Floats into_2 = job->shape.transpose ? -first.sin : second.sin;
        /* Such data is rotated where it lies, so its factors are interleaved instead: the first
         * two then serve one vector of channels, and the last two the next. */
        if (by_channel)
            *out = (Matrices){zip_low(first.cos, second.cos), zip_low(into_1, into_2),
                              zip_high(first.cos, second.cos), zip_high(into_1, into_2)};
        else
            *out = (Matrices){first.cos, into_1, second.cos, into_2};
    }
}

/* `positions` is room for one number per axis. */
static __attribute__((noinline)) void token_matrices(const Job *restrict job, const char *at,
                                                     double *restrict positions,
                                                     Matrices *restrict out) {
    const Shape *shape = &job->shape;
    Token token = {shape->axis_stride ? shape->axes : 1, job->split_pairs, false};
    for (int64_t axis = 0; axis < token.axes; axis++) {
        positions[axis] = read_position(at + axis * shape->axis_stride, shape->position_type);
        token.huge |= fabs(positions[axis]) * job->most_quarters > 0x1p50;
    }
    if (!token.huge && token.axes == 1)
        fill_matrices(job, (Token){.axes = 1}, positions, out);
    else if (!token.huge && token.axes == 3 && !token.split_pairs)
        fill_matrices(job, (Token){.axes = 3}, positions, out);
    else
        fill_matrices(job, token, positions, out);
}
