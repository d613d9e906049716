#include "store/redis/draft.h"

#include "store/redis/hot.h"
#include "store/redis/takes.h"

#include <assert.h>
#include <sys/param.h>

#define FAULT_FOREIGN "this bucket's key in Redis holds something that is not a bucket"

/* One request, applied to copies of its records. */
struct trial {
    struct record *records[MAX_KEYS]; /* the same one for equal keys */
    struct record copies[MAX_KEYS];
};

static void rewind_to_base(struct guess *guess, const struct round *round)
{
    struct part *part = guess->part;
    if (part->state == PART_OPEN)
        redis_value_set(&guess->base, redis_value_unmarked(&guess->item.held));
    struct record record;
    enum value_kind kind = redis_value_read(&guess->base, &record, round->likely_limit);
    redis_value_set(&guess->item.next, buffer_text(&guess->base));
    guess->fault = kind == VALUE_FOREIGN ? FAULT_FOREIGN : NULL;
    if (guess->base.failed || guess->item.next.failed)
        guess->fault = FAULT_NO_MEMORY;
    guess->expiry_us = kind == VALUE_BUCKET ? record_expiry_us(&record, FULL_GRACE, 0) : RL_NEVER;
    guess->is_demanded = false;
    part->commit.items = NULL;
    part->commit.item_count = 0;
    part->commit.takes = NULL;
    part->is_sent = false;
    part->fewest_tokens = INT64_MAX;
}

/* Returns whether the entry is still to be decided, and otherwise gives it its fault. */
static bool is_live(struct entry *entry)
{
    entry->fault = entry_is_awaited(entry) ? NULL : FAULT_SILENT;
    for (size_t i = 0; i < entry->guess_count && !entry->fault; i++)
        entry->fault = entry->guesses[i]->fault;
    return !entry->fault;
}

static enum failure try_entry(struct trial *trial, const struct entry *entry,
                              const struct round *round)
{
    struct transaction *transaction = &entry->request->transaction;
    transaction->moment.now_us = entry->arrived_us + round->clock_offset_us;
    transaction->moment.skew_us = 0;
    for (size_t i = 0; i < entry->guess_count; i++) {
        size_t first = 0;
        while (entry->guesses[first] != entry->guesses[i])
            first++;
        trial->records[i] = &trial->copies[first];
        redis_value_read(&entry->guesses[i]->item.next, trial->records[i],
                         transaction->steps[i % transaction->count].limit);
    }
    return entry->request->failure = rule_apply(transaction, trial->records, transaction->count);
}

static bool writes(const struct trial *trial, const struct entry *entry)
{
    for (size_t i = 0; i < entry->guess_count; i++) {
        if (trial->records[i]->fate != RECORD_KEPT_AS_IS)
            return true;
    }
    return false;
}

static void keep(const struct trial *trial, const struct entry *entry, const struct round *round)
{
    const struct transaction *transaction = &entry->request->transaction;
    assert(transaction->count > 0);
    for (size_t i = 0; i < entry->guess_count; i++) {
        struct guess *guess = entry->guesses[i];
        const struct record *record = trial->records[i];
        if (transaction->action != ACTION_REMOVE)
            guess->remaining = transaction->steps[i % transaction->count].outcome.state.remaining;
        if (record->fate == RECORD_KEPT_AS_IS)
            continue;
        bool stays = record->fate == RECORD_WRITTEN;
        redis_value_write(&guess->item.next, stays ? record : NULL, round->writer);
        guess->expiry_us = stays ? record_expiry_us(record, FULL_GRACE, 0) : RL_NEVER;
    }
}

/* Before takes: the other parts are drafted as though the hot one will grant everything. */

/* Returns false if the entry would do more to a hot bucket than take from it. */
static bool draft_demand(struct entry *entry, const struct part *hot, const struct round *round)
{
    struct transaction *transaction = &entry->request->transaction;
    int64_t tokens[MAX_STEPS] = {0};
    for (size_t i = 0; i < transaction->count; i++) {
        tokens[i] = transaction->steps[i].tokens;
        if (entry->guesses[i]->part == hot) {
            transaction->steps[i].tokens = 0;
            entry->demand = DEMAND_REFUSED;
        }
    }
    struct trial trial;
    enum failure failure = try_entry(&trial, entry, round);
    for (size_t i = 0; i < transaction->count; i++)
        transaction->steps[i].tokens = tokens[i];
    if (failure)
        return true;

    bool may_take = transaction->action == ACTION_CHECK && transaction_allowed(transaction);
    for (size_t i = 0; i < transaction->count; i++) {
        if (entry->guesses[i]->part == hot &&
            (trial.records[i]->fate != RECORD_KEPT_AS_IS || !hot_suits(trial.records[i])))
            return false;
    }
    for (size_t i = 0; i < transaction->count && may_take; i++) {
        if (entry->guesses[i]->part == hot) {
            /* So that the head is made of it, and a request under another limit shows as a write.
             */
            trial.records[i]->fate = RECORD_WRITTEN;
            entry->guesses[i]->is_demanded = true;
            entry->demand = DEMAND_MADE;
        }
    }
    keep(&trial, entry, round);
    return true;
}

static bool draft_demands(struct cohort *cohort, const struct round *round)
{
    struct entry *entry;
    STAILQ_FOREACH (entry, &cohort->entries, link) {
        if (is_live(entry) && !draft_demand(entry, cohort->hot, round))
            return false;
    }
    return true;
}

/* Without takes, or after them. */

static void draft_outcomes(struct cohort *cohort, const struct round *round)
{
    struct entries entries = STAILQ_HEAD_INITIALIZER(entries);
    STAILQ_CONCAT(&entries, &cohort->entries);
    for (struct entry *entry; (entry = STAILQ_FIRST(&entries));) {
        STAILQ_REMOVE_HEAD(&entries, link);
        struct trial trial;
        bool is_decided = is_live(entry) && !try_entry(&trial, entry, round);
        if (is_decided && entry->demand == DEMAND_REFUSED && writes(&trial, entry)) {
            /* It starts a block, or the gauge has ended and the request is to be asked afresh. */
            entry->needs_compare_and_set = !transaction_allowed(&entry->request->transaction);
            entry->arrived_us = MAX(entry->arrived_us, round->now_us - round->clock_offset_us);
            STAILQ_INSERT_TAIL(&cohort->deferred, entry, link);
            continue;
        }
        if (is_decided)
            keep(&trial, entry, round);
        STAILQ_INSERT_TAIL(&cohort->entries, entry, link);
    }
}

/* The round. */

static void rewind_all(struct cohort *cohort, bool keeps_demands, const struct round *round)
{
    struct guess *guess;
    STAILQ_FOREACH (guess, &cohort->guesses, member)
        rewind_to_base(guess, round);
    struct entry *entry;
    STAILQ_FOREACH (entry, &cohort->entries, link)
        entry->demand = keeps_demands ? entry->demand : DEMAND_NONE;
}

/* Returns whether the round is one of takes. */
static bool apply_entries(struct cohort *cohort, const struct round *round)
{
    bool has_taken = cohort->hot && cohort->hot->state == PART_TAKEN;
    if (!has_taken && (cohort->hot = takes_choose_part(cohort, round))) {
        rewind_all(cohort, false, round);
        if (draft_demands(cohort, round))
            return true;
        cohort->hot = NULL;
    }
    rewind_all(cohort, has_taken, round);
    draft_outcomes(cohort, round);
    return false;
}

static void add_to_part(struct guess *guess, int64_t now_us)
{
    struct commit_item *item = &guess->item;
    struct part *part = guess->part;
    item->ttl_ms = commit_ttl_ms(guess->expiry_us, now_us);
    item->next_item = part->commit.items;
    part->commit.items = item;
    part->commit.item_count++;
    part->fewest_tokens = MIN(part->fewest_tokens, guess->remaining);

    /* Even a part that changes nothing is sent once, to confirm the guess. */
    if (part->state == PART_OPEN)
        part->is_sent = !STAILQ_EMPTY(&guess->cohort->entries);
    else if (part->state == PART_APPLIED)
        part->is_sent |= !redis_value_equal(&item->next, &item->held);
}

/* A value that was cut short must not be sent, and nor must the rest of its transaction. */
static bool is_whole(const struct cohort *cohort)
{
    const struct guess *guess;
    STAILQ_FOREACH (guess, &cohort->guesses, member) {
        if (guess->item.next.failed)
            return false;
    }
    return !cohort->takes.demands.failed;
}

bool draft_round(struct cohort *cohort, struct round *round)
{
    bool sends_takes = apply_entries(cohort, round);
    entries_retire_faulty(&cohort->entries, &round->retired);
    if (!is_whole(cohort))
        return false;
    struct guess *guess;
    STAILQ_FOREACH (guess, &cohort->guesses, member) {
        if (!guess->fault)
            add_to_part(guess, round->now_us);
    }
    if (sends_takes)
        takes_write(cohort, round);
    return is_whole(cohort);
}
