/* A state file, given a right checksum. Every bucket that it yields must be fit for the rule. */
#include "base/buffer.h"
#include "core/kinds/bucket.h"
#include "store/disk/snapshot.h"

#include <sodium.h>
#include <stdlib.h>

#define CHECKSUM_BYTES 32
#define NOW_US (1800000000 * RL_SECOND)

static bool use_bucket(void *unused, const struct key *key, const struct record *record)
{
    (void)unused;
    static struct key id_key;
    struct limit limit = bucket_limit(5, 0, 500000, RL_SECOND);
    bucket_derive_rate(&limit);
    /* Under its own limit or a bucket's, and as an id against the bucket before it. */
    static struct record bucket;
    if (!(record->flags & RECORD_IS_ID) || !bucket.limit) {
        bucket = *record;
        bucket.own_limit = *record->limit;
        bucket.limit = &bucket.own_limit;
    }
    for (int round = 0; round < 4; round++) {
        struct step step = {*key};
        step_init(&step, round % 2 ? &limit : bucket.limit, 1);
        struct transaction transaction = {.action = round < 2 ? ACTION_CHECK : ACTION_SETTLE,
                                          .steps = &step,
                                          .count = 1,
                                          .moment = {.now_us = NOW_US, .stamp_us = UNSTAMPED},
                                          .id_keys = &id_key};
        struct record copies[2];
        record_copy(&copies[0], &bucket);
        record_copy(&copies[1], record);
        if (!rule_apply(&transaction, (struct record *[]){&copies[0], &copies[1]}, 1) &&
            step.outcome.state.remaining > step.outcome.limit.capacity)
            abort();
    }
    return record_expiry_us(record, FULL_GRACE, 0) < NOW_US;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    size_t length = size > CHECKSUM_BYTES ? size - CHECKSUM_BYTES : 0;
    unsigned char checksum[CHECKSUM_BYTES];
    struct buffer file = {0};
    crypto_generichash(checksum, sizeof(checksum), data, length, NULL, 0);
    buffer_append(&file, data, length);
    buffer_append(&file, checksum, sizeof(checksum));

    struct table_options options = {.shard_count = 1};
    struct table *table = table_create(&options);
    snapshot_read(buffer_text(&file), table, &options.seed, (struct snapshot_time){NOW_US, 0});
    table_visit(table, use_bucket, NULL);
    table_destroy(table);
    buffer_finish(&file);
    return 0;
}
