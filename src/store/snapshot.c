#include "store/snapshot.h"

#include "base/buffer.h"
#include "store/codec.h"

#include <errno.h>
#include <sodium.h>
#include <sys/param.h>
#include <unistd.h>

#define MAGIC "ratelimitd state\n"
#define FORMAT_VERSION 1
#define CHECKSUM_BYTES 32
#define WRITE_BYTES ((size_t)256 << 10)

static void put_varint(struct buffer *out, uint64_t value)
{
    if (buffer_reserve(out, VARINT_MAX_BYTES))
        out->length += varint_encode(value, out->bytes + out->length);
}

bool snapshot_put_record(void *context, const struct rl_key *key, const struct rl_bucket *bucket)
{
    struct buffer *out = context;
    put_varint(out, key->space->length);
    buffer_append(out, key->space->name, key->space->length);
    put_varint(out, key->user_length);
    buffer_append(out, key->user, key->user_length);
    if (buffer_reserve(out, CODEC_MAX_BYTES))
        out->length += codec_encode(bucket, out->bytes + out->length);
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

bool snapshot_write(int descriptor, struct rl_table *table, struct snapshot_time time)
{
    crypto_generichash_state checksum;
    crypto_generichash_init(&checksum, NULL, 0, CHECKSUM_BYTES);
    struct buffer out = {0};
    buffer_put(&out, MAGIC);
    put_varint(&out, FORMAT_VERSION);
    put_varint(&out, (uint64_t)time.now_us);
    put_varint(&out, (uint64_t)(time.now_us + time.skew_us));

    bool written = true;
    size_t shard_count = rl_table_shard_count(table);
    for (size_t i = 0; written && i < shard_count; i++) {
        rl_table_visit_shard(table, i, snapshot_put_record, &out);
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

static enum snapshot_outcome read_records(struct text rest, struct rl_table *table,
                                          const struct rl_seed *seed, int64_t shift_us)
{
    struct rl_space space = {0};
    struct rl_bucket bucket = {0};
    while (rest.length > 0) {
        struct text space_name;
        struct text user;
        if (!take_name(&rest, RL_MAX_SPACE_BYTES, &space_name) ||
            !take_name(&rest, RL_MAX_KEY_BYTES, &user) || !codec_decode(&rest, &bucket))
            return SNAPSHOT_DAMAGED;
        if (!text_is(space_name, space.name))
            rl_space_init(&space, space_name.bytes, space_name.length);

        if (bucket.flags & RL_STAMPED)
            bucket.arrived_s += (uint32_t)(shift_us / RL_SECOND);
        else
            bucket.updated_us = MAX(bucket.updated_us + shift_us, 0);
        struct rl_key key = rl_key_make(seed, &space, user.bytes, user.length);
        if (!rl_table_put(table, &key, &bucket))
            return SNAPSHOT_NO_MEMORY;
    }
    return SNAPSHOT_READ;
}

enum snapshot_outcome snapshot_read(struct text file, struct rl_table *table,
                                    const struct rl_seed *seed, struct snapshot_time time)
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
