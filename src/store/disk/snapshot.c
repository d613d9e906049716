#include "store/disk/snapshot.h"

#include "base/buffer.h"
#include "store/codec.h"

#include <errno.h>
#include <sodium.h>
#include <sys/param.h>
#include <unistd.h>

#define MAGIC "ratelimitd state\n"
#define FORMAT_VERSION 2
#define CHECKSUM_BYTES 32
#define WRITE_BYTES ((size_t)256 << 10)

static void put_varint(struct buffer *out, uint64_t value)
{
    if (buffer_reserve(out, VARINT_MAX_BYTES))
        out->length += varint_encode(value, out->bytes + out->length);
}

bool snapshot_put_record(void *context, const struct key *key, const struct record *record)
{
    struct buffer *out = context;
    put_varint(out, key->policy->length);
    buffer_append(out, key->policy->text, key->policy->length);
    put_varint(out, key->user_length);
    buffer_append(out, key->user, key->user_length);
    if (buffer_reserve(out, CODEC_MAX_BYTES))
        out->length += codec_encode(record, out->bytes + out->length);
    return false;
}

static bool write_all(int descriptor, struct text text)
{
    while (text.length > 0) {
        ssize_t count = write(descriptor, text.bytes, text.length);
        if (count < 0)
            return false;
        text = text_after(text, (size_t)count);
    }
    return true;
}

static bool flush(int descriptor, struct buffer *out, crypto_generichash_state *checksum)
{
    struct text text = buffer_text(out);
    out->length = 0;
    crypto_generichash_update(checksum, (const unsigned char *)text.bytes, text.length);
    errno = ENOMEM;
    return !out->failed && write_all(descriptor, text);
}

bool snapshot_write(int descriptor, struct table *table, struct snapshot_time time)
{
    crypto_generichash_state checksum;
    crypto_generichash_init(&checksum, NULL, 0, CHECKSUM_BYTES);
    struct buffer out = {0};
    buffer_put(&out, MAGIC);
    put_varint(&out, FORMAT_VERSION);
    put_varint(&out, (uint64_t)time.now_us);
    put_varint(&out, (uint64_t)(time.now_us + time.skew_us));

    bool written = true;
    size_t shard_count = table_shard_count(table);
    for (size_t i = 0; written && i < shard_count; i++) {
        table_visit_shard(table, i, snapshot_put_record, &out);
        if (out.length >= WRITE_BYTES || i + 1 == shard_count)
            written = flush(descriptor, &out, &checksum);
    }
    buffer_finish(&out);

    char digest[CHECKSUM_BYTES];
    crypto_generichash_final(&checksum, (unsigned char *)digest, sizeof(digest));
    return written && write_all(descriptor, (struct text){digest, sizeof(digest)});
}

static bool checksum_holds(struct text file)
{
    unsigned char digest[CHECKSUM_BYTES];
    size_t length = file.length - sizeof(digest);
    crypto_generichash(digest, sizeof(digest), (const unsigned char *)file.bytes, length, NULL, 0);
    return memcmp(digest, file.bytes + length, sizeof(digest)) == 0;
}

static bool take_name(struct text *rest, size_t max_bytes, struct text *name)
{
    uint64_t length;
    if (!varint_decode(rest, &length) || length < 1 || length > MIN(max_bytes, rest->length))
        return false;
    *name = (struct text){rest->bytes, length};
    *rest = text_after(*rest, length);
    return true;
}

static enum snapshot_outcome read_records(struct text rest, struct table *table,
                                          const struct seed *seed, int64_t shift_us)
{
    struct policy_name policy = {0};
    struct record record = {0};
    while (rest.length > 0) {
        struct text name;
        struct text user;
        if (!take_name(&rest, MAX_POLICY_NAME_BYTES, &name) ||
            !take_name(&rest, MAX_KEY_USER_BYTES, &user) ||
            !codec_decode(&rest, &record, record.limit))
            return SNAPSHOT_DAMAGED;
        if (!text_is(name, policy.text))
            policy_name_init(&policy, name.bytes, name.length);

        record_shift_clock(&record, shift_us);
        struct key key = key_make(seed, &policy, user.bytes, user.length);
        if (!table_put(table, &key, &record))
            return SNAPSHOT_NO_MEMORY;
    }
    return SNAPSHOT_READ;
}

enum snapshot_outcome snapshot_read(struct text file, struct table *table, const struct seed *seed,
                                    struct snapshot_time time)
{
    struct text rest = file;
    uint64_t version;
    if (rest.length < CHECKSUM_BYTES || !checksum_holds(file))
        return SNAPSHOT_DAMAGED;
    rest.length -= CHECKSUM_BYTES;
    if (!text_skip_prefix(&rest, MAGIC) || !varint_decode(&rest, &version) || version == 0)
        return SNAPSHOT_DAMAGED;
    if (version > FORMAT_VERSION)
        return SNAPSHOT_NEWER;

    uint64_t saved_us;
    uint64_t saved_wall_us;
    if (!varint_decode(&rest, &saved_us) || !varint_decode(&rest, &saved_wall_us) ||
        MAX(saved_us, saved_wall_us) > INT64_MAX / 4)
        return SNAPSHOT_DAMAGED;
    /* Only the wall clock can tell the time spent down. The rest of the difference between the two
     * daemons' clocks is a step, and must not count. */
    int64_t down_us = MAX(time.now_us + time.skew_us - (int64_t)saved_wall_us, 0);
    return read_records(rest, table, seed, time.now_us - (int64_t)saved_us - down_us);
}
