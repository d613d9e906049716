#include "store/redis/cohort.h"

#include <assert.h>
#include <stdlib.h>

void cohort_add(struct cohort *cohort, struct entry *entry)
{
    assert(cohort->state == COHORT_FORMING);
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
        guesses_remember(guesses, guess);
        guess_release(guess);
    }
    buffer_finish(&cohort->takes.demands);
    buffer_finish(&cohort->takes.grants);
    free(cohort->parts);
}
