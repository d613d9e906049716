/* A state file and a journal, also with right checksums. Every bucket that it yields must be fit
 * for the rule. */
#include "base/buffer.h"
#include "core/kinds/bucket.h"
#include "store/disk/journal_file.h"
#include "store/disk/recovery.h"
#include "store/disk/state_file.h"

#include <sodium.h>
#include <stdlib.h>
#include <sys/param.h>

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

static void recover(void (*read)(struct recovery *, struct text), struct buffer *file)
{
    struct recovery recovery = {table_create(&(struct table_options){.shard_count = 1})};
    read(&recovery, buffer_text(file));
    table_visit(recovery.table, use_bucket, NULL);
    table_destroy(recovery.table);
    if (recovery_now_us(&recovery, NOW_US) < 0)
        abort();
    buffer_finish(file);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    size_t length = size - MIN(size, STATE_DIGEST_BYTES);
    unsigned char digest[STATE_DIGEST_BYTES];
    struct buffer file = {0};
    crypto_generichash(digest, sizeof(digest), data, length, NULL, 0);
    buffer_append(&file, data, length);
    buffer_append(&file, digest, sizeof(digest));
    recover(recover_state_file, &file);

    /* A frame around all that follows the second one's length, which in a sample is its records. */
    const char *mark = memrchr(data, '\xF5', MIN(size, 64));
    struct text content = {(const char *)data, size};
    content = text_after(content, mark ? MIN((size_t)(mark - content.bytes) + 3, size) : 0);
    file = (struct buffer){0};
    buffer_put(&file, JOURNAL_MAGIC);
    char *to = buffer_begin(&file, content.length + FRAME_OVERHEAD_BYTES);
    buffer_end(&file, frame_write(to, file.length, content));
    recover(recover_journal, &file);
    return 0;
}
