/* Divides by a scale, saturates, and rounds to the nearest even float8. */

/* Each word of the result has a's code in its low half, and b's in its high half. */
INLINE Shorts to_float8(DataType type, Part x) {
    const int fraction_bits = type == FLOAT8_E5M2 ? 2 : 3;
    const int16_t bias = type == FLOAT8_E5M2 ? 15 : type == FLOAT8_E4M3 ? 7 : 8;
    const int16_t largest = type == FLOAT8_E5M2 ? 0x7b : type == FLOAT8_E4M3 ? 0x7e : 0x7f;
    const int16_t least_exponent = 128 - bias; /* of a normal value, as float32 has it */
    /* Signs and exponents lie in the floats' top halves, so one vector serves both. */
    const Shorts tops = (Shorts)join_halves((Words)x.a >> 16, (Words)x.b);
    const Shorts power = larger_shorts(tops & 0x7f80, (int16_t)(least_exponent << 7) + (Shorts){0});
    /* Beside this multiple of the power, float32's last place is float8's. So the addition rounds,
     * and leaves the number of such steps in the low bits. */
    const Part sum = times_plus((Part){low_bfloat16((Words)power), high_bfloat16((Words)power)},
                                both(splat((float)(3 << (22 - fraction_bits)))), x);
    const Shorts steps = (Shorts)join_halves((Words)sum.a, (Words)sum.b << 16);
    const Shorts exponent =
        (power >> (7 - fraction_bits)) - (int16_t)(least_exponent << fraction_bits);
    /* Unsigned, since a NaN may leave any bits in `steps`. */
    const ShortBits count = (ShortBits)larger_shorts(steps, (Shorts)-(ShortBits)steps);
    const Shorts size =
        smaller_shorts((Shorts)(count + (ShortBits)exponent), largest + (Shorts){0});
    const Shorts is_nan = (tops & 0x7fff) > 0x7f80, sign = tops >> 8 & 0x80;
    if (type != FLOAT8_E4M3_UZ) return larger_shorts(size, is_nan & 0x7f) | sign;
    /* This type's NaN is what would be a negative zero. */
    return (Shorts)select_words((Words)is_nan, (Words)(is_nan & 0x80),
                                (Words)(size | (sign & (size != 0))));
}

INLINE void quantize_part(DataType stored, char *to, DataType type, const char *from, float scale) {
    const Part x = load_part((Form){type, true, false}, from, 0, PART_CHANNELS);
    const Shorts codes = to_float8(stored, (Part){x.a / scale, x.b / scale});
    store_as_bytes(to, type == BFLOAT16 ? codes : (Shorts)unzip_halves((Words)codes));
}

INLINE void quantize_as(DataType stored, char *to, DataType type, const char *from,
                        int64_t channels, float scale) {
    const int64_t last = channels - PART_CHANNELS;
    for (int64_t done = 0; done < channels; done += PART_CHANNELS) {
        const int64_t at = done < last ? done : last;
        quantize_part(stored, to + at, type, from + at * element_size(type), scale);
    }
}

INLINE void quantize_from(DataType stored, char *to, DataType type, const char *from,
                          int64_t channels, float scale) {
    if (stored == FLOAT8_E4M3)
        quantize_as(FLOAT8_E4M3, to, type, from, channels, scale);
    else if (stored == FLOAT8_E5M2)
        quantize_as(FLOAT8_E5M2, to, type, from, channels, scale);
    else
        quantize_as(FLOAT8_E4M3_UZ, to, type, from, channels, scale);
}

/* Takes contiguous channels, at least those of one part. */
static NOINLINE void quantize(DataType stored, char *to, DataType type, const char *from,
                              int64_t channels, float scale) {
    if (type == BFLOAT16)
        quantize_from(stored, to, BFLOAT16, from, channels, scale);
    else if (type == FLOAT16)
        quantize_from(stored, to, FLOAT16, from, channels, scale);
    else
        quantize_from(stored, to, FLOAT32, from, channels, scale);
}
