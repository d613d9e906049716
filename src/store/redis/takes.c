#include "store/redis/takes.h"

#include "store/redis/hot.h"

#include <sys/param.h>

#define CONFLICTS_OF_A_HOT_BUCKET 2 /* the first may be only an old guess */
#define STAYS_HOT_US RL_SECOND

enum heat {
    HEAT_NONE,
    HEAT_CONTESTED, /* this daemon keeps losing it */
    HEAT_CROWDED,   /* several are taking from it */
};

static enum heat heat_of(const struct guess *guess, const struct round *round)
{
    struct hot_head head;
    struct record record;
    if (hot_read(redis_value_unmarked(&guess->item.held), &head, &record, round->likely_limit) &&
        (double)round->now_us < head.crowded_us + STAYS_HOT_US)
        return HEAT_CROWDED;
    return guess->item.conflicts >= CONFLICTS_OF_A_HOT_BUCKET ? HEAT_CONTESTED : HEAT_NONE;
}

static bool only_takes_or_reads(const struct entry *entry, const struct part *part)
{
    const struct transaction *transaction = &entry->request->transaction;
    bool is_plain_check = transaction->action == ACTION_CHECK && !transaction->id_keys &&
                          transaction->max_wait_us == 0 &&
                          transaction->moment.stamp_us == UNSTAMPED &&
                          !entry->needs_compare_and_set;
    for (size_t i = 0; i < transaction->count && transaction->action != ACTION_PEEK; i++) {
        if (entry->guesses[i]->part == part && (!is_plain_check || transaction->steps[i].shadow))
            return false;
    }
    return true;
}

struct part *takes_choose_part(const struct cohort *cohort, const struct round *round)
{
    struct part *hottest = NULL;
    enum heat most = HEAT_NONE;
    size_t most_holders = SIZE_MAX;
    const struct guess *guess;
    STAILQ_FOREACH (guess, &cohort->guesses, member) {
        enum heat heat = guess->part->state == PART_OPEN ? heat_of(guess, round) : HEAT_NONE;
        if (heat > most || (heat == most && guess->holders > most_holders)) {
            most_holders = guess->holders;
            most = heat;
            hottest = guess->part;
        }
    }
    const struct entry *entry;
    STAILQ_FOREACH (entry, &cohort->entries, link) {
        if (hottest && entry_is_awaited(entry) && !only_takes_or_reads(entry, hottest))
            return NULL;
    }
    return hottest;
}

/* A generation that goes on keeps the time of its last take, since more may have come after that.
 */
static void write_head(struct guess *guess, const struct round *round)
{
    struct commit_item *item = &guess->item;
    struct record expected;
    struct record held;
    struct hot_head head;
    redis_value_read(&item->next, &expected, round->likely_limit);
    if (hot_read(buffer_text(&guess->base), &head, &held, expected.limit) &&
        (double)expected.updated_us < head.ends_us)
        hot_write(&item->next, head, &held);
    else
        hot_write(&item->next, hot_open(&expected, round->writer, round->now_us), &expected);

    /* Whatever is taken, it lasts no longer than an empty one. */
    hot_charge(&expected, 0, expected.limit->kind->describe(&expected).remaining + 1);
    item->ttl_ms = commit_ttl_ms(record_expiry_us(&expected, FULL_GRACE, 0), expected.updated_us);
}

static void write_demand(struct buffer *out, const struct entry *entry, const struct part *part)
{
    struct hot_claim claims[MAX_STEPS];
    uint8_t count = 0;
    for (size_t i = 0; i < entry->guess_count; i++) {
        const struct guess *guess = entry->guesses[i];
        if (guess->part != part)
            continue;
        size_t same = 0;
        while (same < count && claims[same].key != guess->place)
            same++;
        if (same == count)
            claims[count++] = (struct hot_claim){guess->place};
        claims[same].tokens += (double)entry->request->transaction.steps[i].tokens;
    }
    buffer_append(out, &count, 1);
    buffer_append(out, claims, count * sizeof(*claims));
}

void takes_write(struct cohort *cohort, const struct round *round)
{
    struct commit *commit = &cohort->hot->commit;
    uint16_t place = 0;
    for (struct commit_item *item = commit->items; item; item = item->next_item) {
        struct guess *guess = CONTAINER_OF(item, struct guess, item);
        guess->place = ++place;
        if (guess->is_demanded)
            write_head(guess, round);
        else
            buffer_clear(&item->next);
    }
    commit->takes = &cohort->takes;
    buffer_clear(&cohort->takes.demands);
    const struct entry *entry;
    STAILQ_FOREACH (entry, &cohort->entries, link) {
        if (entry->demand == DEMAND_MADE)
            write_demand(&cohort->takes.demands, entry, cohort->hot);
    }
}

/* The requests came earlier, but must find the tokens that the script found. */
static void set_base(struct guess *guess, int64_t at_us, const struct round *round)
{
    struct hot_head head;
    struct record record;
    struct text before = redis_value_unmarked(&guess->item.next);
    if (hot_read(before, &head, &record, round->likely_limit)) {
        hot_charge(&record, MIN(at_us, (int64_t)head.ends_us - 1), 0);
        redis_value_write(&guess->base, &record, round->writer);
    } else {
        redis_value_set(&guess->base, before);
    }
    guess->base.failed |= guess->item.next.failed;
}

void takes_read(struct cohort *cohort, const struct round *round)
{
    for (struct commit_item *item = cohort->hot->commit.items; item; item = item->next_item)
        set_base(CONTAINER_OF(item, struct guess, item), cohort->takes.at_us, round);
    struct text grants = buffer_text(&cohort->takes.grants);
    struct entry *entry;
    STAILQ_FOREACH (entry, &cohort->entries, link) {
        if (entry->demand != DEMAND_MADE)
            continue;
        entry->demand = text_starts_with(grants, "1") ? DEMAND_GRANTED : DEMAND_REFUSED;
        grants = text_after(grants, grants.length > 0);
    }
}
