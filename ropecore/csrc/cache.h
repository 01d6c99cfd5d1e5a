/* Stores one token's k and v in their caches. */

/* Turns a token's place into that of its slot in `cache`. False for a token without a slot. */
INLINE bool find_slot(const Job *job, const Share *share, int cache, Dims *at) {
    const Dims *size = &job->shape.views[cache].size;
    const int64_t slot = read_slot(&job->shape, share->arguments, at->batch, at->token);
    /* The slots have been checked, but another thread may have changed them since. */
    if (slot < 0 || slot >= size->batch * size->token) return false;
    at->batch = size->batch == 1 ? 0 : slot / size->token;
    at->token = slot - at->batch * size->token;
    return true;
}

/* Saturates, and rounds to nearest even. */
INLINE Words to_float8(Floats x, DataType type) {
    const int fraction_bits = type == FLOAT8_E4M3 ? 3 : 2, bias = type == FLOAT8_E4M3 ? 7 : 15;
    const int dropped = 23 - fraction_bits;
    const Floats largest = splat(type == FLOAT8_E4M3 ? 448 : 57344);
    const Words unsigned_x = (Words)x & 0x7fffffff;
    const Words size =
        select_words((Words)((Floats)unsigned_x < largest), unsigned_x, (Words)largest);
    const Words normal =
        (size - ((127u - bias) << 23) + (1u << (dropped - 1)) - 1 + (size >> dropped & 1)) >>
        dropped;
    /* Beside this number, float32's last place is float8's smallest step, so the addition rounds.
     */
    const Floats rounder = splat((float)(1 << (24 - bias - fraction_bits)));
    const Words subnormal = (Words)((Floats)size + rounder) - (Words)rounder;
    const Words is_small = (Words)((Floats)size < splat(2.f / (float)(1 << bias)));
    const Words is_nan = (Words)(x != x);
    return select_words(is_small, subnormal, normal) | (is_nan & 0x7f) | ((Words)x >> 24 & 0x80);
}

INLINE void quantize_vector(DataType type, DataType stored, char *to, const char *from,
                            float scale) {
    const Floats x = type == BFLOAT16 ? (Floats)widen_halves(from) : load_floats(type, from, LANES);
    narrow_to_bytes(to, to_float8(x / scale, stored));
}

static void quantize_row(const View *source, const View *cache, char *to, const char *from,
                         float scale) {
    const int64_t size = element_size(source->type), channels = source->size.channel;
    const Dims *in = &source->stride, *out = &cache->stride;
    int64_t done = 0;
    for (; in->channel == size && out->channel == 1 && done + LANES <= channels; done += LANES) {
        if (cache->type == FLOAT8_E4M3)
            quantize_vector(source->type, FLOAT8_E4M3, to + done, from + done * size, scale);
        else
            quantize_vector(source->type, FLOAT8_E5M2, to + done, from + done * size, scale);
    }
    for (; done < channels; done += LANES) {
        const int64_t count = channels - done < LANES ? channels - done : LANES;
        char values[VECTOR_BYTES] = {0}, bytes[LANES];
        copy_channels(values, size, from + done * in->channel, in->channel, count, size);
        quantize_vector(source->type, cache->type, bytes, values, scale);
        copy_channels(to + done * out->channel, out->channel, bytes, 1, count, 1);
    }
}

INLINE void store_rows(const Job *job, const Share *share, int operand, int cache_operand,
                       int scale, Dims token) {
    const View *source = &job->shape.views[operand], *cache = &job->shape.views[cache_operand];
    Dims slot = token, later = token;
    if (!cache->type || !find_slot(job, share, cache_operand, &slot)) return;
    const char *from = token_address(job, share, operand, token);
    char *to = token_address(job, share, cache_operand, slot);
    const int64_t size = element_size(source->type), channels = source->size.channel;
    const int64_t heads = source->size.head, in_step = source->stride.head;
    const int64_t out_step = cache->stride.head;
    const bool as_it_is = cache->type == source->type;
    const bool contiguous = source->stride.channel == size && cache->stride.channel == size;
    const bool streams = job->streams && as_it_is && contiguous;
    const bool to_l1 = job->prefetch_to_l1[1];

    /* Slots lie anywhere, so the processor cannot foresee them. */
    int64_t cache_ahead = 0;
    *(job->shape.tokens > 1 ? &later.token : &later.batch) += job->tokens_ahead[1];
    if (job->tokens_ahead[1] && !streams && later.token < job->shape.tokens &&
        find_slot(job, share, cache_operand, &later))
        cache_ahead = token_address(job, share, cache_operand, later) - to;
    const int64_t source_ahead = operand == V ? bytes_ahead(job, 1, V) : 0;

    for (int64_t head = 0; head < heads; head++, from += in_step, to += out_step) {
        if (cache_ahead) prefetch(to, cache_ahead, as_it_is ? channels * size : channels, to_l1);
        if (source_ahead) prefetch(from, source_ahead, channels * size, to_l1);
        if (streams)
            stream_bytes(to, from, channels * size);
        else if (!as_it_is)
            quantize_row(source, cache, to, from,
                         read_scale(&job->shape, share->arguments, scale, head));
        else if (contiguous)
            copy_bytes(to, from, channels * size);
        else
            copy_channels(to, cache->stride.channel, from, source->stride.channel, channels, size);
    }
}

static void store_token(const Job *job, const Share *share, Dims token) {
    store_rows(job, share, K_OUT, K_CACHE, K_SCALE, token);
    store_rows(job, share, V, V_CACHE, V_SCALE, token);
}
