/* Copies a token's rows: into a cache, or to and from scratch memory. */

/* The address may lie outside the tensor, which is harmless as an integer but not as a pointer. */
INLINE void prefetch(const char *row, int64_t ahead, int64_t bytes, bool to_l1) {
    const uintptr_t first = (uintptr_t)row + (uintptr_t)ahead;
    if (__builtin_expect(to_l1, true)) {
        for (int64_t at = 0; at < bytes; at += CACHE_LINE)
            __builtin_prefetch((const void *)(first + (uintptr_t)at), 0, 3);
    } else {
        for (int64_t at = 0; at < bytes; at += CACHE_LINE)
            __builtin_prefetch((const void *)(first + (uintptr_t)at), 0, 2);
    }
}

INLINE void copy_bytes(char *to, const char *from, int64_t bytes) {
    if (bytes < VECTOR_BYTES) return store_some_words(to, load_some_words(from, bytes), bytes);
    const int64_t last = bytes - VECTOR_BYTES;
    for (int64_t at = 0; at < last; at += VECTOR_BYTES)
        store_some_words(to + at, load_words(from + at), VECTOR_BYTES);
    store_some_words(to + last, load_words(from + last), VECTOR_BYTES);
}

/* Gathers or scatters channels that are not contiguous. */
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

/* One token's rows, in a tensor or in scratch memory. */
typedef struct {
    char *first;
    int64_t type, head_step, channel_step;
    int64_t ahead; /* the bytes to the rows that are to be prefetched meanwhile, or 0 */
} TokenRows;

static void quantize_row(const TokenRows *to, char *target, const TokenRows *from,
                         const char *source, int64_t channels, float scale) {
    const int64_t size = element_size(from->type);
    if (from->channel_step == size && to->channel_step == 1 && channels >= PART_CHANNELS)
        return quantize(to->type, target, from->type, source, channels, scale);
    for (int64_t done = 0; done < channels; done += PART_CHANNELS) {
        const int64_t count = channels - done < PART_CHANNELS ? channels - done : PART_CHANNELS;
        char values[2 * VECTOR_BYTES] = {0}, bytes[PART_CHANNELS];
        copy_channels(values, size, source + done * from->channel_step, from->channel_step, count,
                      size);
        quantize(to->type, bytes, from->type, values, PART_CHANNELS, scale);
        copy_channels(target + done * to->channel_step, to->channel_step, bytes, 1, count, 1);
    }
}

INLINE void copy_lines(char *to, int64_t to_ahead, const char *from, int64_t from_ahead,
                       int64_t bytes, bool streams, bool to_l1) {
    int64_t done = 0;
    for (; done + CACHE_LINE <= bytes; done += CACHE_LINE) {
        if (from_ahead) prefetch(from + done, from_ahead, CACHE_LINE, to_l1);
        if (to_ahead && !streams) prefetch(to + done, to_ahead, CACHE_LINE, to_l1);
#pragma GCC unroll 4
        for (int at = 0; at < CACHE_LINE; at += VECTOR_BYTES) {
            const Words words = load_words(from + done + at);
            if (streams) stream_words(to + done + at, words);
            if (!streams) store_some_words(to + done + at, words, VECTOR_BYTES);
        }
    }
    const int64_t last = done ? bytes - CACHE_LINE : 0;
    if (done < bytes) copy_bytes(to + last, from + last, bytes - last);
}

/* Streaming spares reading the lines that are about to be overwritten. It needs whole ones. */
INLINE void copy_row(const TokenRows *to, char *target, const TokenRows *from, const char *source,
                     int64_t bytes, bool streams, bool to_l1) {
    if (streams && ((uintptr_t)target | (uintptr_t)bytes) % CACHE_LINE == 0)
        copy_lines(target, 0, source, from->ahead, bytes, true, to_l1);
    else if (!to->ahead && !from->ahead)
        copy_lines(target, 0, source, 0, bytes, false, false);
    else if (to_l1)
        copy_lines(target, to->ahead, source, from->ahead, bytes, false, true);
    else
        copy_lines(target, to->ahead, source, from->ahead, bytes, false, false);
}

static NOINLINE void copy_token(const Call *call, const Side *side, const TokenRows *to,
                                const TokenRows *from, bool streams) {
    const int64_t size = element_size(from->type), scale = OPERANDS_OF[side->index].scale;
    const bool as_it_is = to->type == from->type, to_l1 = side->prefetch_to_l1;
    const int64_t stored_size = as_it_is ? size : 1;
    const bool is_contiguous = from->channel_step == size && to->channel_step == stored_size;
    int64_t heads = side->heads, channels = side->head->channels;
    /* As one row, heads of any size fill whole vectors and lines. */
    if (as_it_is && is_contiguous && from->head_step == channels * size &&
        to->head_step == channels * size)
        channels *= heads, heads = 1;
    for (int64_t head = 0; head < heads; head++) {
        char *target = to->first + head * to->head_step;
        const char *source = from->first + head * from->head_step;
        if (as_it_is && is_contiguous) {
            copy_row(to, target, from, source, channels * size, streams, to_l1);
        } else if (as_it_is) {
            copy_channels(target, to->channel_step, source, from->channel_step, channels, size);
        } else {
            if (from->ahead) prefetch(source, from->ahead, channels * size, to_l1);
            if (to->ahead) prefetch(target, to->ahead, channels, to_l1);
            quantize_row(to, target, from, source, channels, read_scale(call, (int)scale, head));
        }
    }
}
