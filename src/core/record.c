#include "core/record.h"

#include <assert.h>
#include <sys/param.h>

#define WORD_BYTES ((size_t)8)
#define ID_WORDS (sizeof(struct id_state) / WORD_BYTES)
#define ZEROED_WORDS 4 /* no kind has more in a new record */
#define RECORD_PARTS (RECORD_FLAGS & ~(RECORD_ARRIVAL - 1))

/* Far in the future, and small enough that adding any duration cannot overflow. */
#define MAX_TIME_US (INT64_C(1) << 62)

#define PART(member)                                                                               \
    {                                                                                              \
        offsetof(struct record, member), sizeof(((struct record *)0)->member) / WORD_BYTES         \
    }

/* In the order of their flags. They are packed between the time and the state. */
static const struct part {
    size_t offset;
    size_t words;
} parts[] = {
    PART(arrived_s),  PART(generation), PART(plan),       PART(terms),      PART(block),
    PART(resizes[0]), PART(resizes[1]), PART(resizes[2]), PART(resizes[3]),
};

static_assert((sizeof(struct record) - offsetof(struct record, arrived_s)) / WORD_BYTES + 1 ==
                  MAX_RECORD_WORDS - MAX_STATE_WORDS,
              "the words of the parts and the time");

/* The part of the lowest of these flags. */
static const struct part *first_part(unsigned flags)
{
    return &parts[__builtin_ctz(flags / RECORD_ARRIVAL)];
}

static size_t head_words(unsigned flags)
{
    size_t count = 1;
    for (flags &= RECORD_PARTS; flags; flags &= flags - 1)
        count += first_part(flags)->words;
    return count;
}

void record_start(struct record *record, const struct limit *limit, unsigned flags, int64_t at_us)
{
    record->limit = limit;
    record->flags = flags;
    record->updated_us = at_us;
    record->state_words = flags & RECORD_IS_ID ? ID_WORDS : limit->kind->state_words;
    memset(record->state, 0, ZEROED_WORDS * WORD_BYTES);
    if (flags & RECORD_IS_ID)
        record->id = (struct id_state){0};
}

void record_copy(struct record *copy, const struct record *record)
{
    *copy = *record;
    if (record->limit == &record->own_limit)
        copy->limit = &copy->own_limit;
}

/* Packing. */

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
    if (count < head)
        return false;
    int64_t left_out = 0;
    for (size_t i = count - head; i < record->state_words; i++)
        left_out |= record->state[i];
    return !left_out;
}

/* A call of memcpy would cost a bucket more than its one or two words do. */
static char *copy_words(void *to, const void *from, size_t count)
{
    if (count > 2) {
        memcpy(to, from, count * WORD_BYTES);
    } else if (count > 0) {
        memcpy(to, from, WORD_BYTES);
        memcpy((char *)to + (count - 1) * WORD_BYTES, (const char *)from + (count - 1) * WORD_BYTES,
               WORD_BYTES);
    }
    return (char *)to + count * WORD_BYTES;
}

void record_pack(const struct record *record, void *words, size_t count)
{
    char *end = (char *)words + count * WORD_BYTES;
    char *to = copy_words(words, &record->updated_us, 1);
    for (unsigned flags = record->flags & RECORD_PARTS; flags; flags &= flags - 1) {
        const struct part *part = first_part(flags);
        to = copy_words(to, (const char *)record + part->offset, part->words);
    }
    to = copy_words(to, record->state, MIN(record->state_words, (size_t)(end - to) / WORD_BYTES));
    if (to < end)
        memset(to, 0, (size_t)(end - to));
}

bool record_unpack(struct record *record, const struct limit *limit, unsigned flags,
                   const void *words, size_t count)
{
    size_t head = head_words(flags);
    if (count < head)
        return false;
    record_start(record, limit, flags, 0);
    record->is_known = true;
    record->fate = RECORD_KEPT_AS_IS;

    const char *from = words;
    copy_words(&record->updated_us, from, 1);
    from += WORD_BYTES;
    for (flags &= RECORD_PARTS; flags; flags &= flags - 1) {
        const struct part *part = first_part(flags);
        copy_words((char *)record + part->offset, from, part->words);
        from += part->words * WORD_BYTES;
    }

    /* It may have shrunk since its room was set. */
    static const char zero[WORD_BYTES];
    count -= head;
    while (count > record->state_words &&
           memcmp(from + (count - 1) * WORD_BYTES, zero, WORD_BYTES) == 0)
        count--;
    if (count > MAX_STATE_WORDS)
        return false;
    copy_words(record->state, from, count);
    record->state_words = MAX(record->state_words, count);
    return true;
}

static bool is_within(int64_t value, int64_t least, int64_t most)
{
    return value >= least && value <= most;
}

static bool is_valid_patch(const struct limit_patch *patch)
{
    return (patch->given & ~(PATCH_CAPACITY | ((1 << STATED_VALUES) - 1))) == 0 &&
           is_within(patch->capacity, 0, RL_MAX_TOKENS);
}

static bool is_valid_id(const struct id_state *id)
{
    return is_within(id->use, ID_CHECKED, ID_SETTLED_LATE) &&
           is_within(id->left_us, 0, RL_MAX_PERIOD) && is_within(id->ttl_us, 0, DAY_US) &&
           is_within(id->moved, 0, RL_MAX_TAKES * RL_MAX_TOKENS) &&
           is_within(id->age_us, 0, MAX_TIME_US) && is_within(id->wait_us, 0, RL_MAX_PERIOD);
}

bool record_is_valid(const struct record *record)
{
    unsigned flags = record->flags;
    size_t resize_count = record_resize_count(record);
    if ((flags & RECORD_RESIZES) != RECORD_RESIZE * ((1U << resize_count) - 1))
        return false;
    for (size_t i = 0; i < resize_count; i++) {
        const struct resize *resize = &record->resizes[i];
        int64_t most_us = i > 0 ? MIN(resize[-1].left_us - 1, RL_MAX_PERIOD) : RL_MAX_PERIOD;
        if (!is_valid_patch(&resize->patch) ||
            !(is_within(resize->left_us, 1, most_us) || (i == 0 && resize->left_us == RL_NEVER)))
            return false;
    }
    if (!is_within(record->updated_us, 0, MAX_TIME_US) ||
        ((flags & RECORD_ARRIVAL) && !is_within(record->arrived_s, 0, MAX_TIME_US / RL_SECOND)) ||
        ((flags & RECORD_TERMS) && !is_valid_patch(&record->terms)))
        return false;
    if ((flags & RECORD_BLOCK) && (!is_within(record->block.left_us, -DAY_US, RL_MAX_PERIOD) ||
                                   !is_within(record->block.count, 1, INT32_MAX)))
        return false;
    return flags & RECORD_IS_ID ? is_valid_id(&record->id) : record->limit->kind->is_valid(record);
}

/* Time. */

static int64_t expires_after_us(const struct record *record)
{
    if (record->flags & RECORD_IS_ID)
        return record->id.left_us;
    int64_t after_us = record->limit->kind->expires_after_us(record);
    size_t resize_count = record_resize_count(record);
    if (resize_count > 0) {
        /* How long the rest takes at the rate that returns is known only to the policy. */
        const struct resize *last = &record->resizes[resize_count - 1];
        if ((last->patch.given & PATCH_VALUES) && after_us > last->left_us)
            return RL_NEVER;
        after_us = MAX(after_us, record->resizes[0].left_us);
    }
    if (record->flags & RECORD_BLOCK)
        after_us = MAX(after_us, record->block.left_us + DAY_US);
    return after_us;
}

int64_t record_expiry_us(const struct record *record, struct grace grace, int64_t skew_us)
{
    int64_t after_us = expires_after_us(record);
    if (after_us > THOUSAND_YEARS_US)
        return RL_NEVER;
    /* A caller's clock is unknown here, so the time counts from when the request came. */
    if (record->flags & RECORD_ARRIVAL)
        return record->arrived_s * RL_SECOND + after_us + grace.stamped_us;
    return record->updated_us - (record_is_on_wall_clock(record) ? skew_us : 0) + after_us +
           grace.unstamped_us;
}

bool record_has_expired_at(const struct record *record, int64_t time_us)
{
    int64_t after_us = expires_after_us(record);
    return after_us != RL_NEVER && time_us - record->updated_us >= after_us;
}

bool record_has_no_more_than(const struct record *record, struct record *other)
{
    const struct kind *kind = record->limit->kind;
    if (!limit_equal(record->limit, other->limit) || record->updated_us < other->updated_us ||
        ((record->flags ^ other->flags) & ~(unsigned)RECORD_GENERATION) ||
        (record->flags & (RECORD_IS_ID | RECORD_BLOCK | RECORD_RESIZES)))
        return false;
    int64_t elapsed_us = record->updated_us - other->updated_us;
    other->updated_us = record->updated_us;
    kind->advance(other, elapsed_us);
    return kind->spent(record) >= kind->spent(other);
}
