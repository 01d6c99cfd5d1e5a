/* Computes one token's cos and sin, which all of its heads then share. */
typedef double AllDoubles __attribute__((vector_size(2 * VECTOR_BYTES)));
typedef uint64_t AllBits __attribute__((vector_size(2 * VECTOR_BYTES)));

/* The matrices of LANES pairs: first' = first * keep_1 + second * into_1, and the like. */
typedef struct {
    Floats keep_1, into_1, keep_2, into_2;
} Matrices;

typedef struct {
    Floats cos, sin;
} CosSin;

/* Beside this, a double has no bits left for a fraction. So adding it rounds to a whole number,
 * which then stands in the low bits. That holds below 2^51. */
static const double ROUNDER = 0x1.8p52;

static NOINLINE Doubles without_whole_turns(Doubles quarters) {
    for (int lane = 0; lane < LANES / 2; lane++) quarters[lane] = fmod(quarters[lane], 4);
    return quarters;
}

/* Quarter turns are taken off in float64. What is left, at most an eighth of a turn, takes Taylor
 * series in float32. */
INLINE CosSin cos_sin_of(Doubles low, Doubles high, float scale) {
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
    return (CosSin){
        .cos = (Floats)(select_words(swapped, sin, cos) ^ ((quarter + 1) & 2) << 30),
        .sin = (Floats)(select_words(swapped, cos, sin) ^ (quarter & 2) << 30),
    };
}

/* What fill_matrices needs to know. Where these are constants, their branches go. */
typedef struct {
    enum { ONE_AXIS, AXES_IN_A_VECTOR, MANY_AXES } axes;
    bool split_pairs, huge;
} Token;

typedef struct {
    const double *quarters, *positions;
    const int64_t *axes;
    Doubles first; /* the first positions: for one axis, that position in every lane */
    float scale;
} Angles;

/* The angles of LANES / 2 lanes, in quarter turns. */
INLINE Doubles lane_angles(Token token, const Angles *angles, int64_t lane) {
    Doubles position = angles->first, quarters;
    DoubleBits axes;
    memcpy(&axes, angles->axes + lane, sizeof axes);
    memcpy(&quarters, angles->quarters + lane, sizeof quarters);
    if (token.axes == AXES_IN_A_VECTOR) position = pick_doubles(position, axes);
#pragma GCC unroll 8
    for (int i = 0; i < LANES / 2; i++)
        if (token.axes == MANY_AXES) position[i] = angles->positions[angles->axes[lane + i]];
    quarters *= position;
    return token.huge ? without_whole_turns(quarters) : quarters;
}

INLINE CosSin lane_cos_sin(Token token, const Angles *angles, int64_t lane) {
    return cos_sin_of(lane_angles(token, angles, lane),
                      lane_angles(token, angles, lane + LANES / 2), angles->scale);
}

INLINE void fill_matrices(const Job *job, Token token, const Angles *angles, Matrices *out) {
    const bool by_channel = job->shape.adjacent && job->shape.data_type != BFLOAT16;
    const bool transpose = job->shape.transpose;
    for (int64_t lane = 0, lanes = job->pair_lanes; lane < lanes; lane += LANES, out++) {
        const CosSin one = lane_cos_sin(token, angles, lane);
        const CosSin two = token.split_pairs ? lane_cos_sin(token, angles, lanes + lane) : one;
        const Floats into_1 = transpose ? two.sin : -one.sin;
        const Floats into_2 = transpose ? -one.sin : two.sin;
        /* Such data is rotated where it lies, so its factors are interleaved instead: the first
         * two then serve one vector of channels, and the last two the next. */
        if (by_channel)
            *out = (Matrices){zip_low(one.cos, two.cos), zip_low(into_1, into_2),
                              zip_high(one.cos, two.cos), zip_high(into_1, into_2)};
        else
            *out = (Matrices){one.cos, into_1, two.cos, into_2};
    }
}

INLINE double read_at(const Place *place, Dims at) {
    return read_number(address_of(place, at), place->type);
}

/* The frequencies for a sequence of this length. `stretched` keeps those of dynamic NTK for the
 * last length, which is its `above`, since a sequence's tokens mostly lie together. */
static const Stage *stage_for(const Job *job, double length, Stage *stretched) {
    const Shape *shape = &job->shape;
    const Stage *stage = job->stages + shape->stages - 1;
    while (stage > job->stages && length <= stage->above) stage--;
    if (length <= shape->trained_length) return stage;
    if (length != stretched->above) {
        *stretched = (Stage){length, stage->scale, stage->inv_freq, stretched->quarters, 0};
        stretch_stage(job, stretched, shape->ntk_factor * (length / shape->trained_length - 1) + 1);
    }
    return stretched;
}

static NOINLINE void token_matrices(const Call *call, const Share *share, Stage *stretched, Dims at,
                                    Matrices *out) {
    const Job *job = call->job;
    const Place *old = &call->old_positions;
    const Stage *stage =
        call->lengths.type ? stage_for(job, read_at(&call->lengths, at), stretched) : job->stages;
    const int64_t axes = call->positions.stride.head || old->stride.head ? job->shape.axes : 1;
    double *positions = (double *)(share->scratch + call->scratch.positions);
    Token token = {axes == 1 ? ONE_AXIS : axes <= LANES / 2 ? AXES_IN_A_VECTOR : MANY_AXES,
                   job->split_pairs, false};
    /* Built in a register: a vector that is loaded from single stores has to wait for them. */
    Words first = {0};
    for (at.head = 0; at.head < axes; at.head++) {
        const double position = read_at(&call->positions, at) - (old->type ? read_at(old, at) : 0);
        token.huge |= fabs(position) * stage->most_quarters > 0x1p50;
        const Words later = (Words)(lane_numbers() >= 2 * (int32_t)at.head);
        first = select_words(later, (Words)(position - (Doubles){0}), first);
        positions[at.head] = position;
    }
    const Angles angles = {stage->quarters, positions, job->axes, (Doubles)first,
                           (float)stage->scale};
    if (token.huge || token.split_pairs)
        fill_matrices(job, token, &angles, out);
    else if (token.axes == MANY_AXES)
        fill_matrices(job, (Token){.axes = MANY_AXES}, &angles, out);
    else if (token.axes == ONE_AXIS)
        fill_matrices(job, (Token){.axes = ONE_AXIS}, &angles, out);
    else
        fill_matrices(job, (Token){.axes = AXES_IN_A_VECTOR}, &angles, out);
}
