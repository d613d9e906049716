#include "store/redis/round.h"

#include "store/redis/draft.h"
#include "store/redis/takes.h"

#include <assert.h>
#include <stdlib.h>
#include <sys/param.h>

#define FAULT_PUT_OFF "a slot that the request names is moving, or its server is not connected"
#define FAULT_STUCK "another daemon changed a bucket in the middle of a check across slots"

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

/* Takes cannot be undone. Else the fullest is the least likely to deny, and most likely shared. */
static void hold_back_the_last(struct cohort *cohort)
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
        (cohort->hot ? cohort->hot : fullest)->is_sent = false;
}

static void fail_for_memory(struct cohort *cohort, struct round *round)
{
    struct entry *entry;
    STAILQ_FOREACH (entry, &cohort->entries, link)
        entry->fault = FAULT_NO_MEMORY;
    STAILQ_CONCAT(&round->retired, &cohort->entries);
    for (size_t i = 0; i < cohort->part_count; i++)
        cohort->parts[i].is_sent = false;
}

void round_start(struct cohort *cohort, const struct nodes *nodes, struct round *round)
{
    assert(cohort->state == COHORT_FORMING || cohort->state == COHORT_DUE);
    cohort->state = COHORT_SENT;
    if ((cohort->parts || form_parts(cohort, nodes)) && draft_round(cohort, round))
        hold_back_the_last(cohort);
    else
        fail_for_memory(cohort, round);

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

/* Ending a round. */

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

static enum part_state state_after(enum part_state state, enum commit_outcome outcome)
{
    assert(state == PART_OPEN || state == PART_APPLIED);
    switch (outcome) {
    case COMMIT_APPLIED:
        return PART_APPLIED;
    case COMMIT_TAKEN:
        return PART_TAKEN;
    case COMMIT_CONFLICTED:
        return state == PART_APPLIED ? PART_STUCK : PART_OPEN;
    case COMMIT_PUT_OFF:
        return state;
    default:
        return PART_FAILED;
    }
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

static void note_outcomes(struct cohort *cohort, const struct round *round)
{
    for (size_t i = 0; i < cohort->part_count; i++) {
        struct part *part = &cohort->parts[i];
        if (!part->is_sent)
            continue;
        part->state = state_after(part->state, part->commit.outcome);
        if (part->state == PART_TAKEN)
            takes_read(cohort, round);
        if (cohort->part_count > 1)
            give_up_if_long_put_off(part, round->timeout_us);
    }
    struct guess *guess;
    STAILQ_FOREACH (guess, &cohort->guesses, member)
        note_what_was_written(guess);

    struct entry *entry;
    STAILQ_FOREACH (entry, &cohort->entries, link) {
        for (size_t i = 0; i < entry->guess_count; i++) {
            if (entry->guesses[i]->part->state == PART_FAILED)
                entry->fault = entry->guesses[i]->part->commit.fault;
        }
    }
}

static bool needs_another_round(const struct part *part)
{
    switch (part->state) {
    case PART_OPEN:
        return part->commit.item_count > 0;
    case PART_APPLIED:
        return part->is_sent && part->commit.outcome == COMMIT_PUT_OFF;
    case PART_TAKEN: /* the outcomes have yet to be drawn from the reply */
        return part->is_sent;
    default:
        return false;
    }
}

/* Those that have come meanwhile could then join it. But where requests name many buckets,
 * newcomers would bring new wrong guesses to every round. */
static bool had_better_form_again(const struct cohort *cohort)
{
    bool was_put_off = false;
    for (size_t i = 0; i < cohort->part_count; i++) {
        const struct part *part = &cohort->parts[i];
        if (part->state != PART_OPEN)
            return false;
        was_put_off |= part->is_sent && part->commit.outcome == COMMIT_PUT_OFF;
    }
    return was_put_off || cohort->guess_count == 1;
}

int64_t round_end(struct cohort *cohort, struct round *round)
{
    assert(cohort->state == COHORT_SENT && cohort->unanswered == 0);
    bool is_unfinished = false;
    int64_t pause_us = 0;
    /* A round without entries was an undoing, which is tried once. */
    if (!STAILQ_EMPTY(&cohort->entries)) {
        note_outcomes(cohort, round);
        /* An entry that leaves changes what the others get. */
        is_unfinished = entries_retire_faulty(&cohort->entries, &round->retired);
        for (size_t i = 0; i < cohort->part_count; i++) {
            const struct part *part = &cohort->parts[i];
            is_unfinished |= needs_another_round(part);
            if (part->is_sent && needs_another_round(part))
                pause_us = MAX(pause_us, part->commit.pause_us);
        }
    }
    if (!is_unfinished) {
        STAILQ_CONCAT(&round->retired, &cohort->entries);
        STAILQ_CONCAT(&cohort->entries, &cohort->deferred);
    }
    cohort->state = !is_unfinished || had_better_form_again(cohort) ? COHORT_OVER : COHORT_DUE;
    return pause_us;
}
