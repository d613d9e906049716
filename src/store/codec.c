#include "store/codec.h"

#include "core/kinds/bucket.h"
#include "core/kinds/kinds.h"

#include <endian.h>

/* No text in UTF-8 starts with these, so somebody else's value is seldom mistaken for ours. */
#define VERSION_1 "\xB1"
#define VERSION_2 "\xB2"

/* Up to 56 bits, as seven in each byte. Each step splits all the parts of the word at once. */
static uint64_t spread(uint64_t bits)
{
    bits = (bits & 0x000000000FFFFFFF) | (bits & 0x00FFFFFFF0000000) << 4;
    bits = (bits & 0x00003FFF00003FFF) | (bits & 0x0FFFC0000FFFC000) << 2;
    return (bits & 0x007F007F007F007F) | (bits & 0x3F803F803F803F80) << 1;
}

size_t varint_encode(uint64_t value, char *bytes)
{
    const uint64_t more = 0x8080808080808080;
    if (value < 0x80) {
        *bytes = (char)value;
        return 1;
    }
    size_t length = (size_t)(70 - __builtin_clzll(value)) / 7;
    uint64_t word = htole64(spread(value) | (length > 8 ? more : more >> (72 - 8 * length)));
    memcpy(bytes, &word, sizeof(word));
    if (length > 8) {
        bytes[8] = (char)(value >> 56);
        bytes[9] = 1;
    }
    return length;
}

bool varint_decode(struct text *text, uint64_t *value)
{
    *value = 0;
    for (size_t i = 0; i < text->length && i < VARINT_MAX_BYTES; i++) {
        unsigned char byte = (unsigned char)text->bytes[i];
        *value |= (uint64_t)(byte & 0x7F) << (7 * i);
        if (byte < 0x80) {
            *text = text_after(*text, i + 1);
            /* Padding, or bits past the 64th, would give one number two encodings. */
            return (byte != 0 || i == 0) && (i < VARINT_MAX_BYTES - 1 || byte == 1);
        }
    }
    return false;
}

static size_t put_numbers(char *bytes, const int64_t *numbers, size_t count)
{
    size_t length = 0;
#pragma GCC unroll 4
    for (size_t i = 0; i < count; i++)
        length += varint_encode((uint64_t)numbers[i], bytes + length);
    return length;
}

static bool take_numbers(struct text *text, int64_t *numbers, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        if (!varint_decode(text, (uint64_t *)&numbers[i]))
            return false;
    }
    return true;
}

/* What follows the version's byte; then come the limit's values, and the record's words. */
enum head {
    KIND,
    FLAGS,
    WORD_COUNT,
    CAPACITY,
    HEAD_COUNT,
};

size_t codec_encode(const struct record *record, char *bytes)
{
    const struct limit *limit = record->limit;
    int64_t words[MAX_RECORD_WORDS];
    size_t count = record_words(record);
    record_pack(record, words, count);
    const int64_t head[HEAD_COUNT] = {limit->kind->code, record->flags, (int64_t)count,
                                      limit->capacity};
    size_t length = 0;
    bytes[length++] = VERSION_2[0];
    length += put_numbers(bytes + length, head, HEAD_COUNT);
    length += put_numbers(bytes + length, limit->values, STATED_VALUES);
    return length + put_numbers(bytes + length, words, count);
}

static bool adopt_limit(struct record *record, struct limit *limit, const struct limit *likely)
{
    if (likely && limit_equal(likely, limit))
        *limit = *likely;
    else if (limit->capacity < 0 || limit->capacity > RL_MAX_TOKENS || limit->kind->derive(limit))
        return false;
    record->own_limit = *limit;
    return true;
}

static bool decode_version_2(struct text *text, struct record *record, const struct limit *likely)
{
    int64_t head[HEAD_COUNT];
    if (!take_numbers(text, head, HEAD_COUNT) || (uint64_t)head[FLAGS] > RECORD_FLAGS ||
        (uint64_t)head[WORD_COUNT] > MAX_RECORD_WORDS)
        return false;
    const struct kind *const *kind = kinds;
    while (*kind && (*kind)->code != head[KIND])
        kind++;

    struct limit limit = {*kind, head[CAPACITY]};
    int64_t words[MAX_RECORD_WORDS];
    size_t count = (size_t)head[WORD_COUNT];
    return *kind && take_numbers(text, limit.values, STATED_VALUES) &&
           adopt_limit(record, &limit, likely) && take_numbers(text, words, count) &&
           record_unpack(record, &record->own_limit, (unsigned)head[FLAGS], words, count);
}

static bool decode_version_1(struct text *text, struct record *record, const struct limit *likely)
{
    struct {
        int64_t flags, capacity, refill, refill_millionths, period_us;
        int64_t missing_tokens, parts, updated_us, arrived_s;
    } old;
    int64_t numbers[sizeof(old) / sizeof(int64_t)];
    if (!take_numbers(text, numbers, LENGTH_OF(numbers)))
        return false;
    memcpy(&old, numbers, sizeof(old));

    struct limit limit =
        bucket_limit(old.capacity, old.refill, old.refill_millionths, old.period_us);
    if (!adopt_limit(record, &limit, likely) || (uint64_t)old.flags > 3 ||
        (uint64_t)old.missing_tokens > 2 * RL_MAX_TOKENS ||
        (uint64_t)old.parts >= (uint64_t)bucket_public_limit(&limit).parts_per_token)
        return false;
    record_unpack(record, &record->own_limit, 0, &old.updated_us, 1);
    record->flags = old.flags & 1 ? RECORD_STAMPED | RECORD_ARRIVAL : 0;
    if (old.flags & 2) {
        record->resizes[0] = (struct resize){
            RL_NEVER, limit_as_patch(&limit, PATCH_CAPACITY | bucket_kind.resized_values)};
        record_set_resize_count(record, 1);
    }
    record->arrived_s = old.arrived_s;
    bucket_set_level(record, (struct level){old.capacity - old.missing_tokens, old.parts});
    return true;
}

bool codec_decode(struct text *text, struct record *record, const struct limit *likely)
{
    bool is_read = false;
    if (text_skip_prefix(text, VERSION_2))
        is_read = decode_version_2(text, record, likely);
    else if (text_skip_prefix(text, VERSION_1))
        is_read = decode_version_1(text, record, likely);
    return is_read && record_is_valid(record);
}
