/* Loads, turns and stores a part: the two vectors of a run that one `Matrices` turns. */

/* Known at compile time in each copy of the loops. Unrotated channels count as adjacent. */
typedef struct {
    DataType type;
    bool adjacent, rotated;
} Form;

/* The pairs' first and second channels, or for adjacent float32 and float16, consecutive ones. */
typedef struct {
    Floats a, b;
} Part;

enum { PART_CHANNELS = 2 * LANES };

INLINE Part both(Floats x) { return (Part){x, x}; }
INLINE Part plus(Part x, Part y) { return (Part){x.a + y.a, x.b + y.b}; }
INLINE Part minus(Part x, Floats y) { return (Part){x.a - y, x.b - y}; }
INLINE Part times(Part x, Part y) { return (Part){x.a * y.a, x.b * y.b}; }

INLINE Part times_plus(Part x, Part y, Part z) {
    return (Part){multiply_add(x.a, y.a, z.a), multiply_add(x.b, y.b, z.b)};
}

INLINE Part masked(Part x, Part mask) {
    return (Part){(Floats)((Words)x.a & (Words)mask.a), (Floats)((Words)x.b & (Words)mask.b)};
}

INLINE Floats low_bfloat16(Words words) { return (Floats)(words << 16); }
INLINE Floats high_bfloat16(Words words) { return (Floats)(words & 0xffff0000); }

INLINE bool is_by_channel(Form form) { return form.adjacent && form.type != BFLOAT16; }

/* The bytes from the start of a run to the part that follows so many of its channels. */
INLINE int64_t part_offset(Form form, int64_t channels) {
    return channels * element_size(form.type) >> !form.adjacent;
}

INLINE Floats load_floats(DataType type, const char *from, int64_t count) {
    if (type == FLOAT32) return (Floats)load_some_words(from, 4 * count);
    const Halves halves = load_some_halves(from, 2 * count);
    return type == FLOAT16 ? widen_float16(halves) : widen_bfloat16(halves);
}

INLINE void store_floats(DataType type, char *to, Floats x, int64_t count) {
    if (type == FLOAT32)
        store_some_words(to, (Words)x, 4 * count);
    else
        store_some_halves(to, narrow_float16(x), 2 * count);
}

INLINE int64_t channels_in_a(Form form, int64_t channels) {
    return !form.adjacent ? channels >> 1 : channels < LANES ? channels : LANES;
}

/* Loads `channels`, and 0 in other lanes. Half pairs' partners lie `gap` bytes apart. */
INLINE Part load_part(Form form, const char *from, int64_t gap, int64_t channels) {
    if (form.type == BFLOAT16 && form.adjacent) {
        const Words words = load_some_words(from, 2 * channels);
        return (Part){low_bfloat16(words), high_bfloat16(words)};
    }
    const int64_t in_a = channels_in_a(form, channels);
    if (form.adjacent) gap = in_a * element_size(form.type);
    return (Part){load_floats(form.type, from, in_a),
                  load_floats(form.type, from + gap, channels - in_a)};
}

INLINE void store_part(Form form, char *to, int64_t gap, int64_t channels, Part x) {
    if (form.type == BFLOAT16 && form.adjacent) {
        store_some_words(to, pack_bfloat16(x.a, x.b), 2 * channels);
    } else if (form.type == BFLOAT16) {
        const union {
            Words words;
            Halves halves[2];
        } packed = {unzip_halves(pack_bfloat16(x.a, x.b))};
        store_some_halves(to, packed.halves[0], channels);
        store_some_halves(to + gap, packed.halves[1], channels);
    } else {
        const int64_t in_a = channels_in_a(form, channels);
        if (form.adjacent) gap = in_a * element_size(form.type);
        store_floats(form.type, to, x.a, in_a);
        store_floats(form.type, to + gap, x.b, channels - in_a);
    }
}

/* Half pairs of bfloat16 are cheaper two parts at a time: the even pairs, and the odd ones. */
typedef struct {
    Part even, odd;
} TwoParts;

INLINE TwoParts load_two_parts(const char *from, int64_t gap) {
    const Words first = load_words(from), second = load_words(from + gap);
    return (TwoParts){{low_bfloat16(first), low_bfloat16(second)},
                      {high_bfloat16(first), high_bfloat16(second)}};
}

INLINE void store_two_parts(char *to, int64_t gap, TwoParts x) {
    store_some_words(to, pack_bfloat16(x.even.a, x.odd.a), VECTOR_BYTES);
    store_some_words(to + gap, pack_bfloat16(x.even.b, x.odd.b), VECTOR_BYTES);
}

/* The lanes of a part that hold its channels from `first` up to `end`, as all ones. */
INLINE Part lanes_between(Form form, int32_t first, int32_t end) {
    const Ints a = is_by_channel(form) ? lane_numbers() : 2 * lane_numbers();
    const Ints b = a + (is_by_channel(form) ? LANES : 1);
    return (Part){(Floats)((a >= first) & (a < end)), (Floats)((b >= first) & (b < end))};
}

INLINE Part partners(Form form, Part x) {
    return is_by_channel(form) ? (Part){swap_neighbours(x.a), swap_neighbours(x.b)}
                               : (Part){x.b, x.a};
}

INLINE Part turn(Form form, const Matrices *m, Part x) {
    const Part received = times(partners(form, x), (Part){m->into_1, m->into_2});
    return times_plus(x, (Part){m->keep_1, m->keep_2}, received);
}

INLINE Part turn_transposed(Form form, const Matrices *m, Part x) {
    const Part received = partners(form, times(x, (Part){m->into_1, m->into_2}));
    return times_plus(x, (Part){m->keep_1, m->keep_2}, received);
}
