/* A state file, given a right checksum. Every bucket that it yields must be fit for the rule. */
#include "base/buffer.h"
#include "store/snapshot.h"

#include <sodium.h>
#include <stdlib.h>

#define CHECKSUM_BYTES 32
#define NOW_US (1800000000 * RL_SECOND)

static bool use_bucket(void *unused, const struct rl_key *key, const struct rl_bucket *bucket)
{
    (void)unused;
    struct rl_time time = {.now_us = NOW_US, .stamp_us = RL_UNSTAMPED};
    struct rl_limit limit;
    rl_limit_init(&limit, 5, 0.5, RL_SECOND);
    struct rl_step step = {*key, &limit, .tokens = 1, .known = true, .bucket = *bucket};
    if (rl_apply(&step, 1, &time) != RL_OK ||
        rl_step_verdict(&step).remaining > step.bucket.limit.capacity)
        abort();
    return rl_bucket_expiry_us(bucket, RL_FULL_GRACE) < NOW_US;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    size_t length = size > CHECKSUM_BYTES ? size - CHECKSUM_BYTES : 0;
    unsigned char checksum[CHECKSUM_BYTES];
    struct buffer file = {0};
    crypto_generichash(checksum, sizeof(checksum), data, length, NULL, 0);
    buffer_append(&file, data, length);
    buffer_append(&file, checksum, sizeof(checksum));

    struct rl_table_options options = {.shard_count = 1};
    struct rl_table *table = rl_table_create(&options);
    snapshot_read(buffer_text(&file), table, &options.seed, (struct snapshot_time){NOW_US, 0});
    rl_table_visit(table, use_bucket, NULL);
    rl_table_destroy(table);
    buffer_finish(&file);
    return 0;
}
