/* Rotates one row: the channels of one head of one token, contiguous in memory.
 *
 * Whole and partial vectors take the same arithmetic, so a result never depends on the layout. */

/* Known at compile time in each copy of the loops. */
typedef struct {
    DataType type;
    bool adjacent;
} Form;

INLINE Words load_words(const char *from, int64_t bytes) {
    if (bytes != VECTOR_BYTES) return load_part(from, bytes);
    /* Volatile, or the compiler loads it again for each use, and loads are scarce here. */
    typedef Words Unaligned __attribute__((aligned(1), may_alias));
    return *(const volatile Unaligned *)from;
}

INLINE void store_words(char *to, Words words, int64_t bytes) {
    if (bytes != VECTOR_BYTES)
        store_part(to, words, bytes);
    else
        memcpy(to, &words, sizeof words);
}

INLINE void copy_bytes(char *to, const char *from, int64_t bytes) {
    int64_t at = 0;
    for (; at + VECTOR_BYTES <= bytes; at += VECTOR_BYTES) {
        Words words = load_words(from + at, VECTOR_BYTES);
        __asm__("" : "+r"(at)); /* Keeps the compiler from making this a call to memcpy. */
        store_words(to + at, words, VECTOR_BYTES);
    }
    if (at < bytes) store_part(to + at, load_part(from + at, bytes - at), bytes - at);
}

INLINE Floats load_floats(DataType type, const char *from, int64_t count) {
    return type == FLOAT32 ? (Floats)load_words(from, 4 * count) : load_float16(from, count);
}

INLINE void store_floats(DataType type, char *to, Floats x, int64_t count) {
    if (type == FLOAT32)
        store_words(to, (Words)x, 4 * count);
    else
        store_float16(to, x, count);
}

INLINE Floats low_bfloat16(Words words) { return (Floats)(words << 16); }
INLINE Floats high_bfloat16(Words words) { return (Floats)(words & 0xffff0000); }

INLINE Floats turn_1(const Matrices *m, Floats first, Floats second) {
    return multiply_add(first, m->keep_1, second * m->into_1);
}

INLINE Floats turn_2(const Matrices *m, Floats first, Floats second) {
    return multiply_add(second, m->keep_2, first * m->into_2);
}

/* The steps take `count` pairs. In the half-split ones, partners lie `gap` bytes apart. */

INLINE void step_half(DataType type, const char *in, char *out, int64_t gap, const Matrices *m,
                      int64_t count) {
    const Floats first = load_floats(type, in, count), second = load_floats(type, in + gap, count);
    const Floats first_out = turn_1(m, first, second), second_out = turn_2(m, first, second);
    store_floats(type, out, first_out, count);
    store_floats(type, out + gap, second_out, count);
}

INLINE void step_half_bfloat16(const char *in, char *out, int64_t gap, const Matrices *m,
                               int64_t count) {
    const Words first = load_words(in, 2 * count), second = load_words(in + gap, 2 * count);
    const Floats even_1 = low_bfloat16(first), even_2 = low_bfloat16(second);
    const Floats odd_1 = high_bfloat16(first), odd_2 = high_bfloat16(second);
    const Words first_out = pack_bfloat16(turn_1(m, even_1, even_2), turn_1(m + 1, odd_1, odd_2));
    const Words second_out = pack_bfloat16(turn_2(m, even_1, even_2), turn_2(m + 1, odd_1, odd_2));
    store_words(out, first_out, 2 * count);
    store_words(out + gap, second_out, 2 * count);
}

INLINE void step_adjacent(DataType type, const char *in, char *out, const Matrices *m,
                          int64_t count) {
    const int64_t low = 2 * count < LANES ? 2 * count : LANES, high = 2 * count - low;
    const Floats x = load_floats(type, in, low);
    store_floats(type, out, turn_1(m, x, swap_neighbours(x)), low);
    if (!high) return;
    const int64_t next = LANES * element_size(type);
    const Floats y = load_floats(type, in + next, high);
    store_floats(type, out + next, turn_2(m, swap_neighbours(y), y), high);
}

INLINE void step_adjacent_bfloat16(const char *in, char *out, const Matrices *m, int64_t count) {
    const Words words = load_words(in, 4 * count);
    const Floats first = low_bfloat16(words), second = high_bfloat16(words);
    store_words(out, pack_bfloat16(turn_1(m, first, second), turn_2(m, first, second)), 4 * count);
}

INLINE void step(Form form, const char *in, char *out, const Matrices *matrices, int64_t pairs,
                 int64_t pair, int64_t count) {
    const int64_t size = element_size(form.type), at = pair * size * (form.adjacent ? 2 : 1);
    const Matrices *m = matrices + (uint64_t)pair / LANES;
    if (form.adjacent && form.type == BFLOAT16)
        step_adjacent_bfloat16(in + at, out + at, m, count);
    else if (form.adjacent)
        step_adjacent(form.type, in + at, out + at, m, count);
    else if (form.type == BFLOAT16)
        step_half_bfloat16(in + at, out + at, pairs * size, m, count);
    else
        step_half(form.type, in + at, out + at, pairs * size, m, count);
}

/* `in` and `out` point at the first rotated channel, and may be equal. */
INLINE void rotate_row(Form form, const char *in, char *out, const Matrices *matrices,
                       int64_t pairs) {
    const int64_t width = form.type == BFLOAT16 && !form.adjacent ? 2 * LANES : LANES;
    int64_t pair = 0;
#pragma GCC unroll 4
    for (; pair + width <= pairs; pair += width) step(form, in, out, matrices, pairs, pair, width);
    if (pair < pairs) step(form, in, out, matrices, pairs, pair, pairs - pair);
}
