#include "core/ids.h"

#include <assert.h>
#include <sys/param.h>

/* All the steps that name one bucket, which has one memory of the id for them together. */
struct share {
    struct record *bucket;
    struct record *id;
    const struct step *first;
    const struct key *key;
    int64_t tokens;
    int64_t moved;
};

/* Returns false unless the step is the first on its bucket. */
static bool share_of(const struct transaction *transaction, struct record *const *records,
                     size_t step, struct share *share)
{
    *share = (struct share){records[step], records[transaction->count + step],
                            &transaction->steps[step], &transaction->id_keys[step]};
    for (size_t i = 0; i < transaction->count; i++) {
        const struct step *other = &transaction->steps[i];
        if (records[i] != share->bucket)
            continue;
        if (i < step)
            return false;
        bool is_estimated = other->tokens == AS_ESTIMATED || share->tokens == AS_ESTIMATED;
        share->tokens = is_estimated ? AS_ESTIMATED : share->tokens + other->tokens;
        share->moved += other->outcome.moved;
    }
    return true;
}

/* Brings the id to its bucket's time and clock. One that is unknown by then has no `use`. */
static void catch_up(struct record *id, const struct record *bucket, const struct moment *moment)
{
    bool is_alive = id->limit && (id->flags & RECORD_IS_ID);
    if (is_alive) {
        if (record_is_on_wall_clock(id) != record_is_on_wall_clock(bucket))
            id->updated_us += record_is_on_wall_clock(bucket) ? moment->skew_us : -moment->skew_us;
        int64_t elapsed_us = MAX(bucket->updated_us - id->updated_us, 0);
        is_alive = elapsed_us < id->id.left_us;
        id->id.age_us += is_alive ? elapsed_us : 0;
    }
    if (!is_alive)
        record_start(id, bucket->limit, RECORD_IS_ID, 0);
    id->updated_us = bucket->updated_us;
    id->flags = RECORD_IS_ID | (bucket->flags & (RECORD_STAMPED | RECORD_ARRIVAL));
    if (id->flags & RECORD_ARRIVAL)
        id->arrived_s = bucket->arrived_s;
}

/* Returns up to that many of the check's tokens, and whether any of them were still out. */
static bool release(const struct share *share, int64_t tokens)
{
    struct record *bucket = share->bucket;
    const struct id_state *id = &share->id->id;
    if (id->moved == 0 || !(bucket->flags & RECORD_GENERATION) ||
        bucket->generation != id->generation || bucket->limit->kind != share->id->limit->kind)
        return false;
    struct past_take take = {id->receipt, share->id->limit, id->age_us};
    bool was_out = bucket->limit->kind->release(bucket, &take, tokens);
    if (was_out && tokens > 0)
        bucket->fate = RECORD_WRITTEN;
    return was_out;
}

static enum id_use use_of(enum action action)
{
    assert(action == ACTION_CHECK || action == ACTION_CHARGE || action == ACTION_REFUND);
    return action == ACTION_CHECK ? ID_CHECKED : action == ACTION_CHARGE ? ID_CHARGED : ID_REFUNDED;
}

static enum failure recall(enum action action, const struct share *share, bool *is_repeated)
{
    const struct id_state *id = &share->id->id;
    *is_repeated = false;
    if (id->use == 0)
        return FAILURE_NONE;
    if (action == ACTION_SETTLE) {
        *is_repeated = id->use >= ID_SETTLED;
        return id->use == ID_CHECKED || *is_repeated ? FAILURE_NONE : FAILURE_ID_REUSED;
    }
    if (id->use != use_of(action) || id->tokens != share->tokens)
        return FAILURE_ID_REUSED;
    *is_repeated = !share->bucket->limit->kind->is_lease || id->tokens == 0 || release(share, 0);
    return FAILURE_NONE;
}

__attribute__((noinline, flatten)) enum failure ids_recall(struct transaction *transaction,
                                                           struct record *const *records)
{
    for (size_t i = 0; i < transaction->count; i++) {
        struct share share;
        bool is_repeated;
        if (!share_of(transaction, records, i, &share))
            continue;
        catch_up(share.id, share.bucket, &transaction->moment);
        enum failure failure = recall(transaction->action, &share, &is_repeated);
        if (failure)
            return failure;
        if (!is_repeated)
            continue;

        const struct id_state *id = &share.id->id;
        int64_t wait_us = MAX(id->wait_us - id->age_us, 0);
        share.bucket->fate = RECORD_KEPT_AS_IS;
        for (size_t j = i; j < transaction->count; j++) {
            struct outcome *outcome = &transaction->steps[j].outcome;
            if (records[j] != share.bucket)
                continue;
            outcome->is_repeated = true;
            outcome->was_held = id->use == ID_SETTLED;
            outcome->would_deny = id->use == ID_CHECKED && id->moved < id->tokens;
            outcome->wait_us = wait_us ? wait_us + outcome->lag_us : 0;
            outcome->moved = j == i ? id->moved : 0;
        }
    }
    return FAILURE_NONE;
}

static void keep(const struct transaction *transaction, const struct share *share)
{
    const struct limit *limit = share->bucket->limit;
    struct id_state *id = &share->id->id;
    if (transaction->lasts_us || !id->ttl_us)
        id->ttl_us = transaction->lasts_us ? transaction->lasts_us : USUAL_TTL_US;
    id->left_us = id->ttl_us;
    if (limit->kind->is_lease)
        id->left_us = MAX(id->left_us, limit->kind->span_us(limit, NULL));
    share->id->fate = RECORD_WRITTEN;
}

/* Of a take that was just made. */
static void note_take(const struct transaction *transaction, const struct share *share)
{
    struct record *bucket = share->bucket;
    struct id_state *id = &share->id->id;
    if (!(bucket->flags & RECORD_GENERATION)) {
        /* It has only to differ from those that this bucket had before. */
        bucket->generation =
            (int64_t)(share->key->hash + (uint64_t)transaction->moment.now_us +
                      ((uint64_t)id->generation + (uint64_t)bucket->updated_us) * 31);
        bucket->flags |= RECORD_GENERATION;
    }
    const struct outcome *outcome = &share->first->outcome;
    id->wait_us = outcome->wait_us ? outcome->wait_us - outcome->lag_us : 0;
    id->generation = bucket->generation;
    id->receipt = bucket->limit->kind->receipt(bucket, id->wait_us);
    id->age_us = 0;
    share->id->limit = bucket->limit;
}

__attribute__((noinline, flatten)) void ids_remember(struct transaction *transaction,
                                                     struct record *const *records)
{
    for (size_t i = 0; i < transaction->count; i++) {
        struct share share;
        if (!share_of(transaction, records, i, &share))
            continue;
        const struct kind *kind = share.bucket->limit->kind;
        struct id_state *id = &share.id->id;
        bool has_taken = transaction->action == ACTION_CHECK && share.moved > 0;
        if (!share.first->outcome.is_repeated) {
            id->use = use_of(transaction->action);
            id->tokens = share.tokens;
            id->moved = share.moved;
        } else if (has_taken && kind->is_lease && release(&share, id->moved)) {
            kind->take(share.bucket, id->moved, 0);
        } else {
            has_taken = false;
        }
        if (has_taken)
            note_take(transaction, &share);
        keep(transaction, &share);
    }
}

/* Returns whether the id was known, and its lease still held. */
static bool settle(const struct share *share)
{
    struct record *bucket = share->bucket;
    const struct id_state *id = &share->id->id;
    bool is_known = id->use == ID_CHECKED;
    if (bucket->limit->kind->is_lease)
        return is_known && (id->moved == 0 || release(share, id->moved));
    /* A check that a shadow policy would have denied would have had no cost. */
    if (share->tokens == AS_ESTIMATED || id->moved < id->tokens)
        return is_known;

    if (share->tokens > id->moved) {
        bucket->limit->kind->take(bucket, share->tokens - id->moved, 0);
        bucket->fate = RECORD_WRITTEN;
    } else {
        release(share, id->moved - share->tokens);
    }
    return is_known;
}

__attribute__((noinline, flatten)) void ids_settle(struct transaction *transaction,
                                                   struct record *const *records)
{
    for (size_t i = 0; i < transaction->count; i++) {
        struct share share;
        struct outcome *outcome = &transaction->steps[i].outcome;
        if (share_of(transaction, records, i, &share)) {
            struct id_state *id = &share.id->id;
            int64_t use = outcome->is_repeated ? id->use
                          : settle(&share)     ? ID_SETTLED
                                               : ID_SETTLED_LATE;
            *id = (struct id_state){.use = use, .ttl_us = id->ttl_us};
            keep(transaction, &share);
        }
        outcome->was_held = share.id->id.use == ID_SETTLED;
    }
}
