/* The public single-bucket functions: each is one transaction of the rule's. */
#include "core/kinds/bucket.h"

#include "library/steps.h"

static void load(struct record *record, struct step *step, const struct rl_bucket *bucket,
                 int64_t tokens)
{
    record->own_limit = bucket_limit_of(&bucket->limit);
    record_unpack(record, &record->own_limit, RECORD_STAMPED, &bucket->updated_us, 1);
    bucket_set_level(record, (struct level){bucket->tokens, bucket->parts});
    step_init(step, record->limit, tokens);
}

/* What the record has set aside is left behind, which cuts it for good. */
static void save(struct rl_bucket *bucket, const struct record *record)
{
    struct level level = bucket_level(record);
    bucket->limit.capacity = record->limit->capacity;
    bucket->tokens = level.tokens;
    bucket->parts = level.parts;
    bucket->updated_us = record->updated_us;
}

/* `step` gets the outcome. */
static enum rl_status run(struct rl_bucket *bucket, enum action action, int64_t amount,
                          int64_t now_us, struct step *step)
{
    enum rl_status status = check_arguments(amount, now_us);
    if (status != RL_OK)
        return status;
    struct record record;
    struct transaction transaction = transaction_at(action, step, 1, now_us);
    struct limit_patch resize;
    if (action == ACTION_RESIZE) {
        resize = (struct limit_patch){PATCH_CAPACITY, amount};
        step->resize = &resize;
    }
    load(&record, step, bucket, amount);
    rule_apply(&transaction, &(struct record *){&record}, 1);
    save(bucket, &record);
    return RL_OK;
}

void rl_bucket_init(struct rl_bucket *bucket, const struct rl_limit *limit)
{
    *bucket = (struct rl_bucket){.limit = *limit, .tokens = limit->capacity};
}

int rl_bucket_take(struct rl_bucket *bucket, int64_t tokens, int64_t now_us,
                   struct rl_verdict *verdict)
{
    struct step step;
    enum rl_status status = run(bucket, ACTION_CHECK, tokens, now_us, &step);
    if (verdict)
        *verdict = status == RL_OK ? verdict_of(&step.outcome) : (struct rl_verdict){0};
    return status == RL_OK ? step.outcome.allowed : status;
}

int rl_bucket_take_all(struct rl_bucket_take *takes, size_t count, int64_t now_us)
{
    if (count < 1 || count > RL_MAX_TAKES)
        return RL_BAD_COUNT;
    struct step steps[RL_MAX_TAKES];
    struct record copies[count];
    struct record *records[RL_MAX_TAKES];
    for (size_t i = 0; i < count; i++) {
        enum rl_status status = check_arguments(takes[i].tokens, now_us);
        if (status != RL_OK)
            return status;
        size_t first = 0;
        while (takes[first].bucket != takes[i].bucket)
            first++;
        records[i] = &copies[first];
        load(records[i], &steps[i], takes[i].bucket, takes[i].tokens);
    }

    struct transaction transaction = transaction_at(ACTION_CHECK, steps, count, now_us);
    rule_apply(&transaction, records, count);
    for (size_t i = 0; i < count; i++) {
        save(takes[i].bucket, records[i]);
        takes[i].verdict = verdict_of(&steps[i].outcome);
    }
    return transaction_allowed(&transaction);
}

int64_t rl_bucket_add(struct rl_bucket *bucket, int64_t amount, int64_t now_us)
{
    struct step step;
    enum rl_status status = run(bucket, ACTION_ADD, amount, now_us, &step);
    return status == RL_OK ? step.outcome.moved : status;
}

int64_t rl_bucket_remaining(const struct rl_bucket *bucket, int64_t now_us)
{
    struct step step;
    struct rl_bucket copy = *bucket;
    enum rl_status status = run(&copy, ACTION_PEEK, 0, now_us, &step);
    return status == RL_OK ? step.outcome.state.remaining : status;
}

int64_t rl_bucket_count(const struct rl_bucket *bucket, int64_t now_us)
{
    int64_t remaining = rl_bucket_remaining(bucket, now_us);
    return remaining < 0 ? remaining : bucket->limit.capacity - remaining;
}

int64_t rl_bucket_till_empty(const struct rl_bucket *bucket, int64_t now_us)
{
    struct step step;
    struct rl_bucket copy = *bucket;
    enum rl_status status = run(&copy, ACTION_PEEK, 0, now_us, &step);
    return status == RL_OK ? step.outcome.state.reset_after_us : status;
}

int64_t rl_bucket_capacity(const struct rl_bucket *bucket)
{
    return bucket->limit.capacity;
}

double rl_bucket_rate(const struct rl_bucket *bucket)
{
    return rl_limit_rate(&bucket->limit);
}

enum rl_status rl_bucket_change_capacity(struct rl_bucket *bucket, int64_t capacity, int64_t now_us)
{
    struct step step;
    if (capacity < 1 || capacity > RL_MAX_TOKENS)
        return RL_BAD_CAPACITY;
    return run(bucket, ACTION_RESIZE, capacity, now_us, &step);
}
