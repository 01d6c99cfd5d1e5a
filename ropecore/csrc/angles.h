/* Computes one token's cos and sin, which all of its heads then share. */

typedef double Doubles __attribute__((vector_size(VECTOR_BYTES)));
typedef uint64_t DoubleBits __attribute__((vector_size(VECTOR_BYTES)));
typedef double AllDoubles __attribute__((vector_size(2 * VECTOR_BYTES)));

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

/* Beside this, a double has no bits left for a fraction, so adding it rounds to a whole number. */
INLINE Doubles nearest_whole(Doubles x) { return (x + 0x1.8p52) - 0x1.8p52; }

INLINE Floats narrow(const Doubles halves[2]) {
    AllDoubles all;
    memcpy(&all, halves, sizeof all);
    return __builtin_convertvector(all, Floats);
}

/* Whole turns and quarter turns go in float64. What is left, at most an eighth of a turn, takes
 * Taylor series in float32. */
INLINE Waves waves_of(const Doubles turns[2], float scale) {
    Doubles quarters[2], rest[2];
    for (int half = 0; half < 2; half++) {
        const Doubles within = (turns[half] - nearest_whole(turns[half])) * 4;
        quarters[half] = nearest_whole(within);
        rest[half] = (within - quarters[half]) * 1.57079632679489661923;
    }
    const Floats x = narrow(rest), square = x * x;
    Floats odd = multiply_add(square, splat(1.f / 362880), splat(-1.f / 5040));
    odd = multiply_add(square, odd, splat(1.f / 120));
    odd = multiply_add(square, odd, splat(-1.f / 6));
    Floats even = multiply_add(square, splat(-1.f / 3628800), splat(1.f / 40320));
    even = multiply_add(square, even, splat(-1.f / 720));
    even = multiply_add(square, even, splat(1.f / 24));
    even = multiply_add(square, even, splat(-0.5f));
    const Words sin = (Words)(multiply_add(x * square, odd, x) * scale);
    const Words cos = (Words)(multiply_add(square, even, splat(1)) * scale);

    const Words quarter = (Words)(narrow(quarters) + 0x1.8p23f); /* in the low bits */
    const Words swapped = -(quarter & 1);
    return (Waves){
        .cos = (Floats)(select_words(swapped, sin, cos) ^ ((quarter + 1) & 2) << 30),
        .sin = (Floats)(select_words(swapped, cos, sin) ^ (quarter & 2) << 30),
    };
}

/* The waves of LANES slots, for the first or the second channel of their pairs. */
INLINE Waves slot_waves(const Job *job, const double *positions, int64_t axes, int channel,
                        int64_t slot) {
    Doubles turns[2];
    for (int half = 0; half < 2; half++, slot += LANES / 2) {
        DoubleBits position = (DoubleBits)(positions[0] - (Doubles){0});
        for (int64_t axis = 1; axis < axes; axis++) {
            DoubleBits mask;
            memcpy(&mask, job->axis_masks + (channel * axes + axis) * job->slots + slot, sizeof mask);
            position = (position & ~mask) | ((DoubleBits)(positions[axis] - (Doubles){0}) & mask);
        }
        memcpy(&turns[half], job->turns + slot, sizeof(Doubles));
        turns[half] *= (Doubles)position;
    }
    return waves_of(turns, job->scale);
}

/* `positions` is room for one number per axis. */
static void token_matrices(const Job *job, const char *token, double *restrict positions,
                           Matrices *restrict out) {
    const Shape *shape = &job->shape;
    const int64_t axes = shape->axis_stride ? shape->axes : 1;
    for (int64_t axis = 0; axis < axes; axis++)
        positions[axis] = read_position(token + axis * shape->axis_stride, shape->position_type);
    const bool by_channel = shape->adjacent && shape->data_type != BFLOAT16;

    for (int64_t slot = 0; slot < job->slots; slot += LANES, out++) {
        const Waves first = slot_waves(job, positions, axes, 0, slot);
        const Waves second = job->split_pairs ? slot_waves(job, positions, axes, 1, slot) : first;
        const Floats into_1 = shape->transpose ? second.sin : -first.sin;
        const Floats into_2 = shape->transpose ? -first.sin : second.sin;
        /* Such data is rotated where it lies, so its factors are interleaved instead: the first
         * two then serve one vector of channels, and the last two the next. */
        if (by_channel)
            *out = (Matrices){zip_low(first.cos, second.cos), zip_low(into_1, into_2),
                              zip_high(first.cos, second.cos), zip_high(into_1, into_2)};
        else
            *out = (Matrices){first.cos, into_1, second.cos, into_2};
    }
}
