#include "core/record.h"

#include <string.h>
#include <sys/param.h>

#define WORD_BYTES sizeof(int64_t)

void record_start(struct record *record, const struct limit *limit, int64_t at_us)
{
    record->limit = limit;
    record->flags = 0;
    record->updated_us = at_us;
    record->state_words = limit->kind->state_words;
    memset(record->state, 0, sizeof(record->state));
}

static size_t head_words(unsigned flags)
{
    return flags & RECORD_ARRIVED ? 2 : 1;
}

size_t record_words(const struct record *record)
{
    size_t count = record->state_words;
    while (count > 0 && record->state[count - 1] == 0)
        count--;
    return head_words(record->flags) + count;
}

bool record_fits(const struct record *record, size_t count)
{
    size_t head = head_words(record->flags);
    int64_t left_out = count < head;
    for (size_t i = count - head; i < record->state_words; i++)
        left_out |= record->state[i];
    return !left_out;
}

static void put_word(void *words, size_t index, int64_t word)
{
    memcpy((char *)words + index * WORD_BYTES, &word, WORD_BYTES);
}

void record_pack(const struct record *record, void *words, size_t count)
{
    size_t head = head_words(record->flags);
    put_word(words, 0, record->updated_us);
    if (record->flags & RECORD_ARRIVED)
        put_word(words, 1, record->arrived_s);
    for (size_t i = head; i < count; i++)
        put_word(words, i, i - head < record->state_words ? record->state[i - head] : 0);
}

static int64_t word_at(const void *words, size_t index)
{
    int64_t word;
    memcpy(&word, (const char *)words + index * WORD_BYTES, WORD_BYTES);
    return word;
}

bool record_unpack(struct record *record, const struct limit *limit, unsigned flags,
                   const void *words, size_t count)
{
    size_t head = head_words(flags);
    if (count < head || count - head > MAX_STATE_WORDS)
        return false;
    record_start(record, limit, word_at(words, 0));
    record->flags = flags;
    record->is_known = true;
    record->fate = RECORD_KEPT_AS_IS;
    if (flags & RECORD_ARRIVED)
        record->arrived_s = word_at(words, 1);
    for (size_t i = head; i < count; i++)
        record->state[i - head] = word_at(words, i);
    return true;
}

void record_shift_clock(struct record *record, int64_t shift_us)
{
    if (record->flags & RECORD_ARRIVED)
        record->arrived_s = MAX(record->arrived_s + shift_us / RL_SECOND, 0);
    else
        record->updated_us = MAX(record->updated_us + shift_us, 0);
}

static int64_t expires_after_us(const struct record *record)
{
    return record->flags & RECORD_RESIZED ? RL_NEVER
                                          : record->limit->kind->expires_after_us(record);
}

int64_t record_expiry_us(const struct record *record, struct grace grace)
{
    int64_t after_us = expires_after_us(record);
    if (after_us > THOUSAND_YEARS_US)
        return RL_NEVER;
    /* A caller's clock is unknown here, so the time counts from when the request came. */
    if (record->flags & RECORD_ARRIVED)
        return record->arrived_s * RL_SECOND + after_us + grace.stamped_us;
    return record->updated_us + after_us + grace.unstamped_us;
}

bool record_has_no_more_than(const struct record *record, struct record *other)
{
    const struct kind *kind = record->limit->kind;
    if (!limit_equal(record->limit, other->limit) || record->flags != other->flags ||
        record->updated_us < other->updated_us)
        return false;
    kind->advance(other, record->updated_us - other->updated_us);
    other->updated_us = record->updated_us;
    struct state ours = kind->describe(record);
    struct state theirs = kind->describe(other);
    return ours.remaining <= theirs.remaining && ours.debt >= theirs.debt &&
           ours.reset_after_us >= theirs.reset_after_us;
}

bool record_has_expired_at(const struct record *record, int64_t time_us)
{
    int64_t after_us = expires_after_us(record);
    return after_us != RL_NEVER && time_us - record->updated_us >= after_us;
}
