#include "store/redis/format.h"

#include "store/redis/hot.h"

#include <sys/param.h>

#define MARK_END '\xFF'
#define CRC16_POLYNOMIAL 0x1021

static void put_escaped(struct buffer *out, struct text text)
{
    static const char hex[] = "0123456789ABCDEF";
    for (size_t i = 0; i < text.length; i++) {
        unsigned char byte = (unsigned char)text.bytes[i];
        if (byte <= ' ' || byte == 0x7F || byte == '%' || byte == '{' || byte == '}')
            buffer_append(out, (char[]){'%', hex[byte >> 4], hex[byte & 15]}, 3);
        else
            buffer_append(out, &byte, 1);
    }
}

/* The braces put all of one user's buckets and ids in one Cluster slot. */
void redis_key_put(struct buffer *out, const char *prefix, const struct key *key, bool is_id)
{
    struct text rest = {key->user, key->user_length};
    buffer_put(out, prefix);
    buffer_put(out, "{");
    put_escaped(out, is_id ? text_split(&rest, '\0') : rest);
    buffer_put(out, "}:");
    buffer_append(out, key->policy->text, key->policy->length);
    if (is_id) {
        buffer_put(out, ":");
        put_escaped(out, rest);
    }
}

void redis_key_put_pattern(struct buffer *out, const char *prefix, const char *account)
{
    for (; *prefix; prefix++) {
        if (strchr("*?[]\\", *prefix))
            buffer_put(out, "\\");
        buffer_append(out, prefix, 1);
    }
    buffer_put(out, "{*}:");
    if (!account)
        buffer_put(out, "*");
    else
        buffer_put(out, strcmp(account, OWN_LIMITS) == 0 ? "*/*/*" : account);
}

uint16_t redis_key_slot(struct text key)
{
    text_split(&key, '{');
    struct text tag = text_split(&key, '}');
    unsigned crc = 0;
    for (size_t i = 0; i < tag.length; i++) {
        crc ^= (unsigned)(unsigned char)tag.bytes[i] << 8;
        for (int bit = 0; bit < 8; bit++)
            crc = (crc << 1) ^ (crc & 0x8000 ? CRC16_POLYNOMIAL : 0);
    }
    return (uint16_t)(crc % REDIS_SLOTS);
}

static bool is_marked(const struct buffer *value)
{
    return value->length > MARK_BYTES && value->bytes[value->length - 1] == MARK_END;
}

enum value_kind redis_value_read(const struct buffer *value, struct record *record,
                                 const struct limit *likely)
{
    if (value->length == 0) {
        record_init_absent(record);
        return VALUE_ABSENT;
    }
    struct text text = redis_value_unmarked(value);
    struct hot_head head;
    bool is_bucket = text_starts_with(text, HOT_FORMAT)
                         ? hot_read(text, &head, record, likely)
                         : codec_decode(&text, record, likely) && text.length == WRITER_BYTES;
    return is_bucket ? VALUE_BUCKET : VALUE_FOREIGN;
}

void redis_value_write(struct buffer *value, const struct record *record, uint32_t writer)
{
    char bytes[MAX_VALUE_BYTES];
    size_t length = record ? codec_encode(record, bytes) : 0;
    memcpy(bytes + length, &writer, WRITER_BYTES);
    redis_value_set(value, (struct text){bytes, record ? length + WRITER_BYTES : 0});
}

void redis_mark_write(char mark[MARK_BYTES], int64_t pause_us)
{
    mark[0] = (char)MIN(pause_us / 1000 + 1, UINT8_MAX);
    mark[1] = MARK_END;
}

int64_t redis_value_pause_us(const struct buffer *value)
{
    return is_marked(value) ? (uint8_t)value->bytes[value->length - MARK_BYTES] * INT64_C(1000) : 0;
}

struct text redis_value_unmarked(const struct buffer *value)
{
    struct text text = buffer_text(value);
    text.length -= is_marked(value) ? MARK_BYTES : 0;
    return text;
}
