#include "store/codec.h"

/* No text in UTF-8 starts with it, so somebody else's value is seldom mistaken for ours. */
#define VERSION_1 "\xB1"

/* Far in the future, and small enough that adding any duration cannot overflow. */
#define MAX_TIME_US (INT64_C(1) << 62)

enum field {
    FLAGS,
    CAPACITY,
    REFILL,
    REFILL_MILLIONTHS,
    PERIOD,
    MISSING_TOKENS,
    PARTS,
    UPDATED,
    ARRIVED,
    FIELD_COUNT,
};

size_t varint_encode(uint64_t value, char *bytes)
{
    size_t length = 0;
    for (; value >= 0x80; value >>= 7)
        bytes[length++] = (char)(value | 0x80);
    bytes[length] = (char)value;
    return length + 1;
}

bool varint_decode(struct text *text, uint64_t *value)
{
    *value = 0;
    for (size_t i = 0; i < text->length && i < 9; i++) {
        unsigned char byte = (unsigned char)text->bytes[i];
        *value |= (uint64_t)(byte & 0x7F) << (7 * i);
        if (byte < 0x80) {
            *text = text_after(*text, i + 1);
            return byte != 0 || i == 0; /* padding would give one number two encodings */
        }
    }
    return false;
}

size_t codec_encode(const struct rl_bucket *bucket, char *bytes)
{
    const int64_t fields[FIELD_COUNT] = {
        [FLAGS] = bucket->flags,
        [CAPACITY] = bucket->limit.capacity,
        [REFILL] = bucket->limit.refill,
        [REFILL_MILLIONTHS] = bucket->limit.refill_millionths,
        [PERIOD] = bucket->limit.period_us,
        [MISSING_TOKENS] = bucket->limit.capacity - bucket->tokens,
        [PARTS] = bucket->parts,
        [UPDATED] = bucket->updated_us,
        [ARRIVED] = bucket->arrived_s,
    };
    size_t length = 0;
    bytes[length++] = VERSION_1[0];
    for (size_t i = 0; i < FIELD_COUNT; i++)
        length += varint_encode((uint64_t)fields[i], bytes + length);
    return length;
}

bool codec_decode(struct text *text, struct rl_bucket *bucket)
{
    if (!text_skip_prefix(text, VERSION_1))
        return false;
    int64_t fields[FIELD_COUNT];
    for (size_t i = 0; i < FIELD_COUNT; i++) {
        if (!varint_decode(text, (uint64_t *)&fields[i]))
            return false;
    }

    struct rl_limit *limit = &bucket->limit;
    struct rl_limit read = {
        fields[CAPACITY], fields[REFILL], fields[REFILL_MILLIONTHS], fields[PERIOD], 0, 0};
    if ((limit->capacity == 0 || !rl_limit_equal(limit, &read)) &&
        rl_limit_init_exact(limit, read.capacity, read.refill, read.refill_millionths,
                            read.period_us) != RL_OK)
        return false;

    bucket->flags = (uint8_t)fields[FLAGS];
    bucket->tokens = limit->capacity - fields[MISSING_TOKENS];
    bucket->parts = fields[PARTS];
    bucket->updated_us = fields[UPDATED];
    bucket->arrived_s = (uint32_t)fields[ARRIVED];
    return fields[FLAGS] <= (RL_STAMPED | RL_RESIZED) && bucket->tokens >= -RL_MAX_TOKENS &&
           bucket->parts < (fields[MISSING_TOKENS] ? limit->parts_per_token : 1) &&
           bucket->updated_us < MAX_TIME_US && fields[ARRIVED] <= UINT32_MAX;
}
