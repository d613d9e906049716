#include "store/redis/hot.h"

#include "core/kinds/bucket.h"
#include "core/rule.h"
#include "store/codec.h"

#include <assert.h>
#include <sys/param.h>

#define END_OF_TIME_US 0x1p61

static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "the structures are copied as they lie");
static_assert(sizeof(struct hot_take) == 20, "TAKE in commit.lua");

/* The record's own limit stands in for the policy's and overrides all else, so it cannot change. */
void hot_charge(struct record *record, int64_t at_us, int64_t tokens)
{
    const struct limit limit = *record->limit;
    struct step step;
    step_init(&step, &limit, tokens);
    step.override = &limit;
    step.override_values = PATCH_VALUES;
    struct transaction charge = {ACTION_CHARGE, DETAIL_VERDICT, .steps = &step, .count = 1,
                                 .moment = {at_us, .stamp_us = UNSTAMPED}};
    rule_apply(&charge, &record, 1);
    record->own_limit = limit;
    record->limit = &record->own_limit;
    record->fate = RECORD_KEPT_AS_IS;
}

/* False for a NaN too. */
static bool is_within(double number, double most)
{
    return number >= 0 && number <= most;
}

bool hot_read(struct text value, struct hot_head *head, struct record *record,
              const struct limit *likely)
{
    if (!text_starts_with(value, HOT_FORMAT) || value.length < sizeof(*head))
        return false;
    memcpy(head, value.bytes, sizeof(*head));
    struct text body = text_after(value, sizeof(*head));
    struct text takes = body;
    if (!is_within(head->ends_us, END_OF_TIME_US) || !codec_decode(&takes, record, likely) ||
        !hot_suits(record) || body.length - takes.length != head->record_length)
        return false;

    for (struct hot_take take; takes.length >= sizeof(take);
         takes = text_after(takes, sizeof(take))) {
        memcpy(&take, takes.bytes, sizeof(take));
        if (!is_within(take.at_us, head->ends_us) || !is_within(take.tokens, RL_MAX_TOKENS))
            return false;
        hot_charge(record, (int64_t)take.at_us, (int64_t)take.tokens);
        if (take.writer != head->writer)
            head->crowded_us = take.at_us;
        head->writer = take.writer;
    }
    return takes.length == 0;
}

bool hot_suits(const struct record *record)
{
    const struct kind *kind = record->limit->kind;
    return !(record->flags & (RECORD_IS_ID | RECORD_STAMPED)) &&
           (kind == &bucket_kind || kind->describe(record).resets_at_s != NOT_SHOWN);
}

struct hot_head hot_open(const struct record *record, uint32_t writer, int64_t now_us)
{
    struct hot_head head = {
        .format = HOT_FORMAT[0],
        .generation = (uint64_t)writer << 32 | (uint32_t)now_us,
        .ends_us = END_OF_TIME_US,
        .crowded_us = (double)now_us,
        .writer = writer,
    };
    int64_t resets_at_s = record->limit->kind->describe(record).resets_at_s;
    if (resets_at_s != NOT_SHOWN)
        head.ends_us = (double)resets_at_s * RL_SECOND;
    size_t resize_count = record_resize_count(record);
    if (resize_count > 0)
        head.ends_us = MIN(head.ends_us, (double)record->updated_us +
                                             (double)record->resizes[resize_count - 1].left_us);
    return head;
}

void hot_write(struct buffer *value, struct hot_head head, const struct record *record)
{
    const struct limit *limit = record->limit;
    head.capacity = (double)limit->capacity;
    head.at_us = (double)record->updated_us;
    if (limit->kind == &bucket_kind) {
        struct rl_limit rate = bucket_public_limit(limit);
        struct level level = bucket_level(record);
        head.level = (double)level.tokens + (double)level.parts / (double)rate.parts_per_token;
        head.rate = (double)rate.parts_per_us / (double)rate.parts_per_token;
    } else {
        head.level = (double)(limit->capacity - limit->kind->describe(record).used);
        head.rate = 0;
    }
    char bytes[CODEC_MAX_BYTES];
    head.record_length = (uint16_t)codec_encode(record, bytes);
    buffer_clear(value);
    buffer_append(value, &head, sizeof(head));
    buffer_append(value, bytes, head.record_length);
}
