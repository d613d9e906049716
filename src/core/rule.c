#include "core/rule.h"

#include "core/ids.h"
#include "core/in_force.h"
#include "core/kinds/bucket.h"

#include <assert.h>
#include <sys/param.h>

/* Calls a function of the record's kind, and the bucket's by name, so that it can be inlined. */
#define BY_KIND(record, function, ...)                                                             \
    ((record)->limit->kind == &bucket_kind ? bucket_##function(__VA_ARGS__)                        \
                                           : (record)->limit->kind->function(__VA_ARGS__))

/* A record's duration as the caller counts it, from a time that may lie before the record's. */
static int64_t with_lag(int64_t duration_us, int64_t lag_us)
{
    if (duration_us == 0)
        return 0;
    return duration_us > THOUSAND_YEARS_US - lag_us ? RL_NEVER : duration_us + lag_us;
}

/* Bringing a record up to the request. */

static void advance(struct record *record, int64_t elapsed_us)
{
    record->updated_us += elapsed_us;
    BY_KIND(record, advance, record, elapsed_us);
    if (record->flags & RECORD_BLOCK) {
        record->block.left_us -= MIN(elapsed_us, THOUSAND_YEARS_US);
        if (record->block.left_us <= -DAY_US)
            record->flags &= ~(unsigned)RECORD_BLOCK;
    }
}

/* A limit that a resize displaced returns at the very time that the resize ends. */
__attribute__((noinline)) static void advance_through_resizes(struct record *record,
                                                              struct step *step, int64_t elapsed_us)
{
    for (size_t count; (count = record_resize_count(record)) > 0;) {
        const struct resize *last = &record->resizes[count - 1];
        int64_t passed_us = MIN(elapsed_us, last->left_us);
        advance(record, passed_us);
        elapsed_us -= passed_us;
        for (size_t i = 0; i < count; i++) {
            if (record->resizes[i].left_us != RL_NEVER)
                record->resizes[i].left_us -= passed_us;
        }
        if (last->left_us > 0)
            return;
        record_set_resize_count(record, count - 1);
        in_force_apply(record, step);
    }
    advance(record, elapsed_us);
}

/* To the request's time, under the limit that the record had. */
static enum failure catch_up(struct record *record, struct step *step, const struct moment *moment)
{
    bool stamped = moment->stamp_us != UNSTAMPED;
    bool on_wall_clock = stamped || step->limit->kind->follows_wall_clock;
    int64_t at_us =
        stamped ? moment->stamp_us : moment->now_us + (on_wall_clock ? moment->skew_us : 0);
    if (!record->limit || (record->flags & RECORD_IS_ID))
        record_start(record, step->limit, 0, at_us);
    else if (on_wall_clock != record_is_on_wall_clock(record))
        record->updated_us += on_wall_clock ? moment->skew_us : -moment->skew_us;

    step->outcome.lag_us = MAX(record->updated_us - at_us, 0);
    if (stamped && step->outcome.lag_us > moment->tolerance_us)
        return FAILURE_OUT_OF_ORDER;
    int64_t elapsed_us = MAX(at_us - record->updated_us, 0);
    if (record->flags & RECORD_RESIZES)
        advance_through_resizes(record, step, elapsed_us);
    else
        advance(record, elapsed_us);

    record->flags &= ~(unsigned)(RECORD_STAMPED | RECORD_ARRIVAL);
    if (stamped) {
        record->flags |= RECORD_STAMPED | (moment->now_us ? RECORD_ARRIVAL : 0);
        record->arrived_s = moment->now_us / RL_SECOND + 1;
        /* A caller's clock is known only from its requests, so even a denial leaves its time. */
        record->fate = RECORD_WRITTEN;
    }
    return FAILURE_NONE;
}

/* What a resize or a restore does comes first, so that the bucket changes its limit only once. */
__attribute__((noinline)) static enum failure choose_limit(const struct transaction *transaction,
                                                           struct record *record, struct step *step)
{
    enum action action = transaction->action;
    if (step->choice || action == ACTION_CHECK || action == ACTION_ADD)
        in_force_choose(record, step->choice);
    if (action == ACTION_RESIZE) {
        enum failure failure =
            in_force_resize(record, step, transaction->lasts_us ? transaction->lasts_us : RL_NEVER);
        if (failure)
            return failure;
    }
    if (action == ACTION_RESTORE &&
        ((record->flags & RECORD_RESIZES) || record_is_blocked(record))) {
        record_set_resize_count(record, 0);
        if (record_is_blocked(record))
            record->block.left_us = 0;
        record->fate = RECORD_WRITTEN;
    }
    in_force_apply(record, step);
    return FAILURE_NONE;
}

static enum failure prepare(const struct transaction *transaction, struct record *record,
                            struct step *step)
{
    enum failure failure = catch_up(record, step, &transaction->moment);
    if (failure)
        return failure;
    if (step->choice || (record->flags & (RECORD_PLAN | RECORD_TERMS | RECORD_RESIZES)) ||
        transaction->action == ACTION_RESIZE || transaction->action == ACTION_RESTORE) {
        failure = choose_limit(transaction, record, step);
    } else {
        in_force_move(record, step->override ? step->override : step->limit);
        step->outcome.source = step->override ? SOURCE_OVERRIDE : SOURCE_POLICY;
    }
    if (!failure && record->limit->kind->begin)
        record->limit->kind->begin(record);
    return failure;
}

/* Checks. */

struct demand {
    int64_t tokens; /* the step's, and those of the steps before it on the same bucket */
    int64_t max_wait_us;
    int64_t lag_us;
};

struct verdict {
    int64_t retry_after_us; /* 0 if the limit allows it */
    int64_t wait_us;
};

static struct verdict ask_limit(const struct record *record, struct demand demand)
{
    if (record->limit->capacity == 0)
        return (struct verdict){RL_NEVER};
    int64_t wait_us = with_lag(BY_KIND(record, wait_us, record, demand.tokens), demand.lag_us);
    if (demand.max_wait_us == 0 || wait_us == RL_NEVER)
        return (struct verdict){wait_us};
    /* Tokens taken ahead of time are debt, which has a bound. */
    int64_t bounded_us = record->limit->kind->wait_us(record, demand.tokens - RL_MAX_TOKENS);
    return (struct verdict){MAX(wait_us - demand.max_wait_us, with_lag(bounded_us, demand.lag_us)),
                            wait_us};
}

/* A resize may end before its own wait does. A ban's wait is its end, whatever comes after. */
__attribute__((noinline)) static int64_t
retry_across_resizes(const struct record *record, const struct step *step, struct demand demand)
{
    struct record later;
    struct step scratch = *step;
    record_copy(&later, record);
    bool is_ban = record->limit->capacity == 0;
    for (int64_t passed_us = 0;;) {
        size_t count = record_resize_count(&later);
        int64_t left_us = count ? later.resizes[count - 1].left_us : RL_NEVER;
        int64_t retry_after_us =
            is_ban && later.limit->capacity > 0 ? 0 : ask_limit(&later, demand).retry_after_us;
        if (left_us == RL_NEVER || retry_after_us < left_us + demand.lag_us)
            return retry_after_us == RL_NEVER ? RL_NEVER : passed_us + retry_after_us;
        passed_us += left_us + demand.lag_us;
        demand.lag_us = 0;
        advance_through_resizes(&later, &scratch, left_us);
        if (later.limit->kind->begin)
            later.limit->kind->begin(&later);
    }
}

static void judge(const struct record *record, struct step *step, struct demand demand)
{
    struct outcome *outcome = &step->outcome;
    /* A repeat has had its answer. A renewal needs no room, but a ban or a block stops it. */
    if (outcome->is_repeated && !record->limit->kind->is_lease)
        return;
    struct verdict verdict = {0};
    if (!outcome->is_repeated || record->limit->capacity == 0)
        verdict = ask_limit(record, demand);
    if (verdict.retry_after_us > 0 && (record->flags & RECORD_RESIZES))
        verdict.retry_after_us = retry_across_resizes(record, step, demand);
    if (record_is_blocked(record))
        verdict.retry_after_us = MAX(verdict.retry_after_us, record->block.left_us + demand.lag_us);

    outcome->would_deny = verdict.retry_after_us > 0 && step->shadow;
    outcome->allowed = verdict.retry_after_us == 0 || step->shadow;
    if (!outcome->would_deny)
        outcome->wait_us = outcome->allowed ? verdict.wait_us : verdict.retry_after_us;
}

static void block(struct record *record, struct step *step)
{
    const struct rules *rules = step->rules;
    if (rules->block_count == 0 || step->outcome.allowed || step->tokens == 0)
        return;
    if (!record_is_blocked(record)) {
        int64_t before = record->flags & RECORD_BLOCK ? record->block.count : 0;
        size_t index = MIN((size_t)before, rules->block_count - 1);
        record->block = (struct block){rules->blocks_us[index], MIN(before + 1, MAX_BLOCKS)};
        record->flags |= RECORD_BLOCK;
        record->fate = RECORD_WRITTEN;
        step->outcome.started_block = true;
    }
    step->outcome.wait_us =
        MAX(step->outcome.wait_us, record->block.left_us + step->outcome.lag_us);
}

static void take(struct record *record, struct outcome *outcome, int64_t tokens)
{
    if (tokens == 0)
        return;
    BY_KIND(record, take, record, tokens, MAX(outcome->wait_us - outcome->lag_us, 0));
    outcome->moved = tokens;
    record->fate = RECORD_WRITTEN;
}

static bool check(struct transaction *transaction, struct record *const *records, size_t count)
{
    struct step *steps = transaction->steps;
    bool allowed = true;
    for (size_t i = 0; i < count; i++) {
        struct demand demand = {steps[i].tokens, transaction->max_wait_us, steps[i].outcome.lag_us};
        for (size_t earlier = 0; earlier < i; earlier++) {
            if (records[earlier] == records[i] && !steps[earlier].outcome.would_deny)
                demand.tokens += steps[earlier].tokens;
        }
        judge(records[i], &steps[i], demand);
        allowed &= steps[i].outcome.allowed;
    }
    for (size_t i = 0; i < count; i++) {
        struct outcome *outcome = &steps[i].outcome;
        if (!allowed)
            block(records[i], &steps[i]);
        else if (!outcome->would_deny && !outcome->is_repeated)
            take(records[i], outcome, steps[i].tokens);
    }
    return allowed;
}

/* The other actions, in which no step depends on another. */

__attribute__((noinline)) static void act(enum action action, struct record *record,
                                          struct step *step)
{
    const struct kind *kind = record->limit->kind;
    struct outcome *outcome = &step->outcome;
    if (action == ACTION_PEEK) {
        record->fate = RECORD_KEPT_AS_IS;
    } else if (action == ACTION_ADD && !record_is_blocked(record)) {
        take(record, outcome, MIN(step->tokens, kind->describe(record).remaining));
    } else if (action == ACTION_CHARGE && !outcome->is_repeated) {
        take(record, outcome, step->tokens);
    } else if (action == ACTION_REFUND && !outcome->is_repeated && step->tokens > 0) {
        outcome->moved = kind->refund(record, step->tokens);
        if (outcome->moved > 0)
            record->fate = RECORD_WRITTEN;
    }
}

static void report(const struct record *record, struct outcome *outcome, enum detail detail)
{
    outcome->is_blocked = record_is_blocked(record);
    outcome->limit = *record->limit;
    outcome->state = BY_KIND(record, describe, record);
    outcome->state.reset_after_us = with_lag(outcome->state.reset_after_us, outcome->lag_us);
    if (detail == DETAIL_GROWTH) {
        int64_t next = outcome->state.remaining + 1;
        int64_t wait_us =
            next <= record->limit->capacity ? BY_KIND(record, wait_us, record, next) : 0;
        outcome->grows_after_us = with_lag(wait_us, outcome->lag_us);
    }
}

enum failure rule_apply(struct transaction *transaction, struct record *const *records,
                        size_t count)
{
    struct step *steps = transaction->steps;
    enum action action = transaction->action;
    enum failure failure = FAILURE_NONE;
    assert(count == transaction->count && count <= MAX_STEPS);
    for (size_t i = 0; i < count && !failure; i++) {
        memset(&steps[i].outcome, 0, offsetof(struct outcome, limit));
        steps[i].outcome.allowed = true;
        steps[i].outcome.was_known = records[i]->is_known && records[i]->fate != RECORD_ERASED;
        if (action != ACTION_REMOVE)
            failure = prepare(transaction, records[i], &steps[i]);
        else if (records[i]->is_known)
            records[i]->fate = RECORD_ERASED;
    }
    if (!failure && transaction->id_keys)
        failure = ids_recall(transaction, records);
    if (failure || action == ACTION_REMOVE)
        return failure;

    bool has_succeeded = action != ACTION_CHECK || check(transaction, records, count);
    for (size_t i = 0; i < count && action != ACTION_CHECK; i++)
        act(action, records[i], &steps[i]);
    if (action == ACTION_SETTLE)
        ids_settle(transaction, records);
    else if (transaction->id_keys && has_succeeded)
        ids_remember(transaction, records);

    for (size_t i = 0; i < count && transaction->detail != DETAIL_VERDICT; i++)
        report(records[i], &steps[i].outcome, transaction->detail);
    return FAILURE_NONE;
}
