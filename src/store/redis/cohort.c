#include "store/redis/cohort.h"

#include <stdlib.h>
#include <sys/param.h>

#define FAULT_FOREIGN "this bucket's key in Redis holds something that is not a bucket"
#define FAULT_PUT_OFF "a slot that the request names is moving, or its server is not connected"
#define FAULT_STUCK "another daemon changed a bucket in the middle of a check across slots"

void cohort_add(struct cohort *cohort, struct entry *entry)
{
    STAILQ_INSERT_TAIL(&cohort->entries, entry, link);
    for (size_t i = 0; i < entry->guess_count; i++) {
        struct guess *guess = entry->guesses[i];
        if (guess->cohort)
            continue;
        guess->cohort = cohort;
        guess->holders++;
        STAILQ_INSERT_TAIL(&cohort->guesses, guess, member);
        cohort->guess_count++;
    }
}

void cohort_absorb(struct cohort *cohort, struct cohort *other)
{
    struct guess *guess;
    STAILQ_FOREACH (guess, &other->guesses, member)
        guess->cohort = cohort;
    STAILQ_CONCAT(&cohort->guesses, &other->guesses);
    STAILQ_CONCAT(&cohort->entries, &other->entries);
    cohort->guess_count += other->guess_count;
    other->guess_count = 0;
}

void cohort_disband(struct cohort *cohort, struct guesses *guesses)
{
    for (struct guess *guess; (guess = STAILQ_FIRST(&cohort->guesses));) {
        STAILQ_REMOVE_HEAD(&cohort->guesses, member);
        guess->cohort = NULL;
        guess->part = NULL;
        /* It may be cleared away, so the next request looks again. */
        if (guess->fault)
            guess->item.held.length = 0;
        guesses_release(guesses, guess);
    }
    free(cohort->parts);
}

/* Retires each entry for which `stays` is false, and returns whether there was one. */
static bool sift_entries(struct cohort *cohort, bool (*stays)(struct entry *, const struct round *),
                         struct round *round)
{
    struct entries entries = STAILQ_HEAD_INITIALIZER(entries);
    STAILQ_CONCAT(&entries, &cohort->entries);
    bool has_retired = false;
    for (struct entry *entry; (entry = STAILQ_FIRST(&entries));) {
        STAILQ_REMOVE_HEAD(&entries, link);
        struct entries *list = stays(entry, round) ? &cohort->entries : &round->retired;
        STAILQ_INSERT_TAIL(list, entry, link);
        has_retired |= list == &round->retired;
    }
    return has_retired;
}

/* Starting a round. */

static void on_committed(struct commit *commit)
{
    struct cohort *cohort = commit->owner;
    if (--cohort->unanswered == 0)
        event_active(&cohort->answered, 0, 0);
}

static bool form_parts(struct cohort *cohort, const struct nodes *nodes)
{
    cohort->parts = calloc(nodes_are_cluster(nodes) ? cohort->guess_count : 1, sizeof(struct part));
    if (!cohort->parts)
        return false;
    struct guess *guess;
    STAILQ_FOREACH (guess, &cohort->guesses, member) {
        uint16_t slot = guess_slot(guess, nodes);
        size_t i = 0;
        while (i < cohort->part_count && cohort->parts[i].commit.slot != slot)
            i++;
        if (i == cohort->part_count)
            cohort->parts[cohort->part_count++] =
                (struct part){.commit = {.slot = slot, .owner = cohort, .done = on_committed}};
        guess->part = &cohort->parts[i];
    }
    return true;
}

static void rewind_to_base(struct guess *guess, const struct round *round)
{
    struct part *part = guess->part;
    if (part->state == PART_OPEN) {
        redis_value_set(&guess->base, buffer_text(&guess->item.held));
        redis_value_unmark(&guess->base);
    }
    struct record record;
    enum value_kind kind = redis_value_read(&guess->base, &record, round->likely_limit);
    redis_value_set(&guess->item.next, buffer_text(&guess->base));
    guess->fault = kind == VALUE_FOREIGN ? FAULT_FOREIGN : NULL;
    if (guess->base.failed || guess->item.next.failed)
        guess->fault = FAULT_NO_MEMORY;
    guess->expiry_us = kind == VALUE_BUCKET ? record_expiry_us(&record, FULL_GRACE, 0) : RL_NEVER;
    part->commit.items = NULL;
    part->commit.item_count = 0;
    part->is_sent = false;
    part->fewest_tokens = INT64_MAX;
}

/* Returns false if the entry has no part in the commit. */
static bool apply(struct entry *entry, const struct round *round)
{
    if (!entry_is_awaited(entry))
        return false;
    struct transaction *transaction = &entry->request->transaction;
    transaction->moment.now_us = entry->arrived_us + round->clock_offset_us;
    transaction->moment.skew_us = 0;
    struct record copies[MAX_KEYS];
    struct record *records[MAX_KEYS];
    for (size_t i = 0; i < entry->guess_count; i++) {
        entry->fault = entry->guesses[i]->fault;
        if (entry->fault)
            return false;
        size_t first = 0;
        while (entry->guesses[first] != entry->guesses[i])
            first++;
        records[i] = &copies[first];
        redis_value_read(&entry->guesses[i]->item.next, records[i],
                         transaction->steps[i % transaction->count].limit);
    }

    entry->request->failure = rule_apply(transaction, records, transaction->count);
    for (size_t i = 0; i < entry->guess_count && !entry->request->failure; i++) {
        struct guess *guess = entry->guesses[i];
        const struct record *record = records[i]->fate == RECORD_WRITTEN ? records[i] : NULL;
        if (transaction->action != ACTION_REMOVE)
            guess->remaining = transaction->steps[i % transaction->count].outcome.state.remaining;
        if (records[i]->fate == RECORD_KEPT_AS_IS)
            continue;
        redis_value_write(&guess->item.next, record, round->writer);
        guess->expiry_us = record ? record_expiry_us(record, FULL_GRACE, 0) : RL_NEVER;
    }
    return true;
}

static void add_to_part(struct guess *guess, int64_t now_us)
{
    struct commit_item *item = &guess->item;
    struct part *part = guess->part;
    item->ttl_ms = guess->expiry_us == RL_NEVER ? 0 : MAX(guess->expiry_us - now_us, 0) / 1000 + 1;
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

static void hold_back_the_fullest(struct cohort *cohort)
{
    struct part *fullest = NULL;
    size_t open_count = 0;
    for (size_t i = 0; i < cohort->part_count; i++) {
        struct part *part = &cohort->parts[i];
        if (part->state != PART_OPEN || !part->is_sent)
            continue;
        open_count++;
        if (!fullest || part->fewest_tokens > fullest->fewest_tokens)
            fullest = part;
    }
    if (open_count > 1)
        fullest->is_sent = false;
}

static bool fail_for_memory(struct entry *entry, const struct round *round)
{
    (void)round;
    entry->fault = FAULT_NO_MEMORY;
    return false;
}

static void apply_to_guesses(struct cohort *cohort, struct round *round)
{
    struct guess *guess;
    STAILQ_FOREACH (guess, &cohort->guesses, member)
        rewind_to_base(guess, round);
    sift_entries(cohort, apply, round);
    /* A value that was cut short must not be sent, and nor must the rest of its transaction. */
    bool is_whole = true;
    STAILQ_FOREACH (guess, &cohort->guesses, member)
        is_whole &= !guess->item.next.failed;
    if (!is_whole) {
        sift_entries(cohort, fail_for_memory, round);
        return;
    }
    STAILQ_FOREACH (guess, &cohort->guesses, member) {
        if (!guess->fault)
            add_to_part(guess, round->now_us);
    }
    hold_back_the_fullest(cohort);
}

void cohort_start_round(struct cohort *cohort, const struct nodes *nodes, struct round *round)
{
    if (cohort->parts || form_parts(cohort, nodes))
        apply_to_guesses(cohort, round);
    else
        sift_entries(cohort, fail_for_memory, round);

    for (size_t i = 0; i < cohort->part_count; i++) {
        struct part *part = &cohort->parts[i];
        if (part->is_sent) {
            part->commit.next_commit = round->commits;
            round->commits = &part->commit;
            cohort->unanswered++;
        }
    }
    if (cohort->unanswered == 0)
        event_active(&cohort->answered, 0, 0);
}

/* Judging a round. */

/* Whether what the cohort wrote, and can no longer correct, took at least what it should have. */
static bool has_paid_enough(const struct guess *guess)
{
    struct record written;
    struct record due;
    if (redis_value_equal(&guess->written, &guess->item.next))
        return true;
    if (redis_value_read(&guess->written, &written, NULL) != VALUE_BUCKET)
        return false;
    if (redis_value_read(&guess->item.next, &due, written.limit) != VALUE_BUCKET)
        return guess->base.length == 0;
    return record_has_no_more_than(&written, &due);
}

static void note_outcome(struct part *part)
{
    if (part->commit.outcome == COMMIT_APPLIED)
        part->state = PART_APPLIED;
    else if (part->commit.outcome == COMMIT_FAILED)
        part->state = PART_FAILED;
    else if (part->commit.outcome == COMMIT_CONFLICTED && part->state == PART_APPLIED)
        part->state = PART_STUCK;
}

/* Or the requests that only share a bucket with it would miss their deadline too. */
static void give_up_if_long_put_off(struct part *part, int64_t timeout_us)
{
    if (part->commit.outcome == COMMIT_PUT_OFF &&
        part->commit.items->put_offs > timeout_us / 4 / PUT_OFF_US) {
        part->state = PART_FAILED;
        part->commit.fault = FAULT_PUT_OFF;
    }
}

static void note_what_was_written(struct guess *guess)
{
    struct part *part = guess->part;
    if (part->is_sent && part->commit.outcome == COMMIT_APPLIED)
        redis_value_set(&guess->written, buffer_text(&guess->item.held));
    if (part->state == PART_STUCK && !guess->fault && !has_paid_enough(guess)) {
        part->state = PART_FAILED;
        part->commit.fault = FAULT_STUCK;
    }
}

static bool names_no_failed_part(struct entry *entry, const struct round *round)
{
    (void)round;
    for (size_t i = 0; i < entry->guess_count; i++) {
        if (entry->guesses[i]->part->state == PART_FAILED)
            entry->fault = entry->guesses[i]->part->commit.fault;
    }
    return entry->fault == NULL;
}

static bool is_unfinished(const struct part *part)
{
    return (part->state == PART_OPEN && part->commit.item_count > 0) ||
           (part->state == PART_APPLIED && part->is_sent && part->commit.outcome == COMMIT_PUT_OFF);
}

enum cohort_verdict cohort_judge(struct cohort *cohort, struct round *round, int64_t *pause_us)
{
    *pause_us = 0;
    /* A round without entries was an undoing, which is tried once. */
    if (STAILQ_EMPTY(&cohort->entries))
        return COHORT_OVER;

    for (size_t i = 0; i < cohort->part_count; i++) {
        struct part *part = &cohort->parts[i];
        if (part->is_sent)
            note_outcome(part);
        if (part->is_sent && cohort->part_count > 1)
            give_up_if_long_put_off(part, round->timeout_us);
    }
    struct guess *guess;
    STAILQ_FOREACH (guess, &cohort->guesses, member)
        note_what_was_written(guess);

    /* An entry that leaves changes what the others get, so they need another round. */
    bool needs_round = sift_entries(cohort, names_no_failed_part, round);
    bool has_written = false;
    for (size_t i = 0; i < cohort->part_count; i++) {
        const struct part *part = &cohort->parts[i];
        needs_round |= is_unfinished(part);
        has_written |= part->state != PART_OPEN;
        if (part->is_sent && is_unfinished(part))
            *pause_us = MAX(*pause_us, part->commit.pause_us);
    }
    if (needs_round)
        return has_written ? COHORT_NEXT_ROUND : COHORT_REQUEUE;
    STAILQ_CONCAT(&round->retired, &cohort->entries);
    return COHORT_OVER;
}
