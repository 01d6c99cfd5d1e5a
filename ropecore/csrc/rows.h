/* Loads, turns and stores one row: the channels of one head of one token, contiguous in memory.
 *
 * Whole and partial vectors take the same arithmetic, so a result never depends on the layout. */

/* Known at compile time in each copy of the loops. */
typedef struct {
    DataType type;
    bool adjacent;
} Form;

/* Calls `function(form, ...)` with the shape's form as a constant, which takes a macro. */
#define FOR_FORM(shape, function, ...)                                                         \
    switch (2 * (shape)->data_type + (shape)->adjacent) {                                      \
        case 2 * BFLOAT16: function((Form){BFLOAT16, false}, __VA_ARGS__); break;              \
        case 2 * BFLOAT16 + 1: function((Form){BFLOAT16, true}, __VA_ARGS__); break;           \
        case 2 * FLOAT16: function((Form){FLOAT16, false}, __VA_ARGS__); break;                \
        case 2 * FLOAT16 + 1: function((Form){FLOAT16, true}, __VA_ARGS__); break;             \
        case 2 * FLOAT32: function((Form){FLOAT32, false}, __VA_ARGS__); break;                \
        default: function((Form){FLOAT32, true}, __VA_ARGS__);                                 \
    }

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

/* The two vectors that one `Matrices` turns: pairs' first and second channels, or for adjacent
 * pairs of float32 and float16, consecutive channels. */
typedef struct {
    Floats a, b;
} Two;

/* What is loaded at once. Only half-split bfloat16 has a second part, with the odd pairs. */
typedef struct {
    Two parts[2];
} Step;

INLINE int parts_of(Form form) { return form.type == BFLOAT16 && !form.adjacent ? 2 : 1; }

INLINE int64_t channels_per_step(Form form) { return 2 * LANES * parts_of(form); }

INLINE bool is_by_channel(Form form) { return form.adjacent && form.type != BFLOAT16; }

/* Loads `channels`, and 0 in other lanes. Half-split partners lie `gap` bytes apart. */
INLINE Step load_step(Form form, const char *from, int64_t gap, int64_t channels) {
    if (form.type == BFLOAT16 && form.adjacent) {
        const Words words = load_words(from, 2 * channels);
        return (Step){{{low_bfloat16(words), high_bfloat16(words)}}};
    }
    if (form.type == BFLOAT16) {
        const Words first = load_words(from, channels), second = load_words(from + gap, channels);
        return (Step){{{low_bfloat16(first), low_bfloat16(second)},
                       {high_bfloat16(first), high_bfloat16(second)}}};
    }
    const int64_t in_a = !form.adjacent ? channels / 2 : channels < LANES ? channels : LANES;
    if (form.adjacent) gap = LANES * element_size(form.type);
    const Floats a = load_floats(form.type, from, in_a);
    if (channels == in_a) return (Step){{{a}}};
    return (Step){{{a, load_floats(form.type, from + gap, channels - in_a)}}};
}

INLINE void store_step(Form form, char *to, int64_t gap, int64_t channels, Step step) {
    const Two even = step.parts[0], odd = step.parts[1];
    if (form.type == BFLOAT16 && form.adjacent) {
        store_words(to, pack_bfloat16(even.a, even.b), 2 * channels);
    } else if (form.type == BFLOAT16) {
        store_words(to, pack_bfloat16(even.a, odd.a), channels);
        store_words(to + gap, pack_bfloat16(even.b, odd.b), channels);
    } else {
        const int64_t in_a = !form.adjacent ? channels / 2 : channels < LANES ? channels : LANES;
        if (form.adjacent) gap = LANES * element_size(form.type);
        store_floats(form.type, to, even.a, in_a);
        if (channels > in_a) store_floats(form.type, to + gap, even.b, channels - in_a);
    }
}

INLINE Two partners(Form form, Two x) {
    return is_by_channel(form) ? (Two){swap_neighbours(x.a), swap_neighbours(x.b)}
                               : (Two){x.b, x.a};
}

INLINE Two turn(Form form, const Matrices *m, Two x) {
    const Two partner = partners(form, x);
    return (Two){multiply_add(x.a, m->keep_1, partner.a * m->into_1),
                 multiply_add(x.b, m->keep_2, partner.b * m->into_2)};
}

INLINE Two turn_transposed(Form form, const Matrices *m, Two x) {
    const Two received = partners(form, (Two){x.a * m->into_1, x.b * m->into_2});
    return (Two){multiply_add(x.a, m->keep_1, received.a),
                 multiply_add(x.b, m->keep_2, received.b)};
}

/* Where the step that follows `done` channels of a block begins, in bytes. */
INLINE int64_t step_offset(Form form, int64_t done) {
    return (int64_t)((uint64_t)done * element_size(form.type) / (form.adjacent ? 1 : 2));
}

INLINE void rotate_step(Form form, const char *in, char *out, const Matrices *matrices,
                        int64_t pairs, int64_t done, int64_t channels) {
    const int64_t at = step_offset(form, done), gap = pairs * element_size(form.type);
    Step step = load_step(form, in + at, gap, channels);
    matrices += (uint64_t)done / (2 * LANES);
    for (int i = 0; i < parts_of(form); i++)
        step.parts[i] = turn(form, matrices + i, step.parts[i]);
    store_step(form, out + at, gap, channels, step);
}

/* Rotates one block of pairs. `in` and `out` point at its first channel, and may be equal. */
INLINE void rotate_pairs(Form form, const char *in, char *out, const Matrices *matrices,
                         int64_t pairs) {
    const int64_t width = channels_per_step(form);
    int64_t done = 0;
#pragma GCC unroll 4
    for (; done + width <= 2 * pairs; done += width)
        rotate_step(form, in, out, matrices, pairs, done, width);
    if (done < 2 * pairs) rotate_step(form, in, out, matrices, pairs, done, 2 * pairs - done);
}

enum { CACHE_LINE = 64 };

/* Streaming spares reading the lines that are about to be overwritten. It needs whole ones. */
INLINE void stream_bytes(char *to, const char *from, int64_t bytes) {
    if (((uintptr_t)to | (uintptr_t)bytes) % CACHE_LINE) return copy_bytes(to, from, bytes);
    for (int64_t at = 0; at < bytes; at += VECTOR_BYTES)
        stream_words(to + at, load_words(from + at, VECTOR_BYTES));
}

/* The address may lie outside the tensor, which is harmless as an integer but not as a pointer. */
INLINE void prefetch(const char *row, int64_t ahead, int64_t bytes, bool to_l1) {
    for (int64_t at = 0; at < bytes; at += CACHE_LINE) {
        const void *line = (const void *)((uintptr_t)row + (uintptr_t)(ahead + at));
        if (to_l1)
            __builtin_prefetch(line, 0, 3);
        else
            __builtin_prefetch(line, 0, 2);
    }
}

/* The bytes from a token's rows to those that are to be prefetched meanwhile, or 0. */
INLINE int64_t bytes_ahead(const Job *job, int side, int operand) {
    const Dims *stride = &job->shape.views[operand].stride;
    return job->tokens_ahead[side] * (job->shape.tokens > 1 ? stride->token : stride->batch);
}

INLINE char *token_address(const Job *job, const Share *share, int operand, Dims at) {
    const Dims *stride = &job->shape.views[operand].stride;
    return share->arguments[operand].address + at.batch * stride->batch + at.token * stride->token;
}

/* Gathers or scatters a row whose channels are not contiguous. */
static void copy_channels(char *to, int64_t to_step, const char *from, int64_t from_step,
                          int64_t channels, int64_t size) {
    for (int64_t channel = 0; channel < channels; channel++) {
        if (size == 4)
            memcpy(to + channel * to_step, from + channel * from_step, 4);
        else if (size == 2)
            memcpy(to + channel * to_step, from + channel * from_step, 2);
        else
            to[channel * to_step] = from[channel * from_step];
    }
}
