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

INLINE Doubles without_whole_turns(Doubles quarters) {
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

/* What token_matrices needs to know. Where these are constants, their branches go. */
typedef struct {
    enum { ONE_AXIS, AXES_IN_A_VECTOR, MANY_AXES } axes;
    bool split_pairs, huge;
} Token;

/* The angles of LANES / 2 lanes, in quarter turns. */
INLINE Doubles lane_angles(const Job *job, Token token, const double *positions, Doubles first,
                           int64_t lane) {
    Doubles position = first, quarters;
    DoubleBits axes;
    memcpy(&axes, job->axes + lane, sizeof axes);
    memcpy(&quarters, job->quarters + lane, sizeof quarters);
    if (token.axes == AXES_IN_A_VECTOR) position = pick_doubles(first, axes);
    for (int i = 0; i < LANES / 2 && token.axes == MANY_AXES; i++)
        position[i] = positions[job->axes[lane + i]];
    quarters *= position;
    return token.huge ? without_whole_turns(quarters) : quarters;
}

INLINE CosSin lane_cos_sin(const Job *job, Token token, const double *positions, Doubles first,
                           int64_t lane) {
    return cos_sin_of(lane_angles(job, token, positions, first, lane),
                      lane_angles(job, token, positions, first, lane + LANES / 2),
                      (float)job->shape.scale);
}

/* `first` holds the first positions: for one axis, that position in every lane. */
INLINE void fill_matrices(const Job *restrict job, Token token, const double *restrict positions,
                          Doubles first, Matrices *restrict out) {
    const bool by_channel = job->shape.adjacent && job->shape.data_type != BFLOAT16;
    for (int64_t lane = 0; lane < job->pair_lanes; lane += LANES, out++) {
        const CosSin one = lane_cos_sin(job, token, positions, first, lane);
        const CosSin two = token.split_pairs
                               ? lane_cos_sin(job, token, positions, first, job->pair_lanes + lane)
                               : one;
        const Floats into_1 = job->shape.transpose ? two.sin : -one.sin;
        const Floats into_2 = job->shape.transpose ? -one.sin : two.sin;
        /* Such data is rotated where it lies, so its factors are interleaved instead: the first
         * two then serve one vector of channels, and the last two the next. */
        if (by_channel)
            *out = (Matrices){zip_low(one.cos, two.cos), zip_low(into_1, into_2),
                              zip_high(one.cos, two.cos), zip_high(into_1, into_2)};
        else
            *out = (Matrices){one.cos, into_1, two.cos, into_2};
    }
}

INLINE double read_position(const Shape *shape, const Argument *arguments, int operand, Dims at) {
    const View *view = &shape->views[operand];
    return read_number(arguments[operand].address + at.batch * view->stride.batch +
                           at.token * view->stride.token + at.head * view->stride.head,
                       view->type);
}

static __attribute__((noinline)) void token_matrices(const Job *restrict job, const Share *share,
                                                     int64_t batch, int64_t index,
                                                     Matrices *restrict out) {
    const Shape *shape = &job->shape;
    const View *old = &shape->views[OLD_POSITIONS];
    const int64_t axes = shape->views[POSITIONS].stride.head || old->stride.head ? shape->axes : 1;
    double *positions = (double *)(share->scratch + job->scratch.positions);
    Token token = {axes == 1 ? ONE_AXIS : axes <= LANES / 2 ? AXES_IN_A_VECTOR : MANY_AXES,
                   job->split_pairs, false};
    /* Built in a register: a vector that is loaded from single stores has to wait for them. */
    Doubles first = {0};
    DoubleBits numbers;
    for (int lane = 0; lane < LANES / 2; lane++) numbers[lane] = (uint64_t)lane;
    for (int64_t axis = 0; axis < axes; axis++) {
        const Dims at = {batch, index, axis, 0};
        double position = read_position(shape, share->arguments, POSITIONS, at);
        if (old->type) position -= read_position(shape, share->arguments, OLD_POSITIONS, at);
        token.huge |= fabs(position) * job->most_quarters > 0x1p50;
        const Words later = (Words)(numbers >= (uint64_t)axis);
        first = (Doubles)select_words(later, (Words)(position - (Doubles){0}), (Words)first);
        positions[axis] = position;
    }
    if (token.huge || token.split_pairs)
        fill_matrices(job, token, positions, first, out);
    else if (token.axes == ONE_AXIS)
        fill_matrices(job, (Token){.axes = ONE_AXIS}, positions, first, out);
    else if (token.axes == AXES_IN_A_VECTOR)
        fill_matrices(job, (Token){.axes = AXES_IN_A_VECTOR}, positions, first, out);
    else
        fill_matrices(job, (Token){.axes = MANY_AXES}, positions, first, out);
}
