#include "core/in_force.h"

#include <sys/param.h>

static void set_flag(struct record *record, unsigned flag, bool is_set)
{
    record->flags = is_set ? record->flags | flag : record->flags & ~flag;
}

void in_force_choose(struct record *record, const struct choice *choice)
{
    unsigned flags = record->flags;
    bool has_changed = false;
    set_flag(record, RECORD_PLAN, choice && choice->plan);
    set_flag(record, RECORD_TERMS, choice && choice->terms.given);
    if (choice && choice->plan) {
        has_changed |= (flags & RECORD_PLAN) && record->plan != (int64_t)choice->plan->name.hash;
        record->plan = (int64_t)choice->plan->name.hash;
    }
    if (choice && choice->terms.given) {
        has_changed |= (flags & RECORD_TERMS) &&
                       memcmp(&record->terms, &choice->terms, sizeof(record->terms)) != 0;
        record->terms = choice->terms;
    }
    if ((has_changed || record->flags != flags) && record->is_known)
        record->fate = RECORD_WRITTEN;
}

/* What was spent counts as just taken. Taking it under a capacity that it fits, and shrinking from
 * there, keeps it from becoming debt. */
__attribute__((noinline)) static void change_kind(struct record *record, const struct limit *limit)
{
    const struct kind *kind = limit->kind;
    int64_t spent = MIN(record->limit->kind->spent(record), RL_MAX_TOKENS);
    unsigned flags = record->flags & ~(unsigned)RECORD_GENERATION;
    struct limit roomy = *limit;
    roomy.capacity = MAX(limit->capacity, spent);

    record_start(record, &roomy, 0, record->updated_us);
    record->flags = flags;
    if (kind->begin)
        kind->begin(record);
    if (spent > 0)
        kind->take(record, spent, 0);
    if (kind->change_limit)
        kind->change_limit(record, limit);
    record->limit = limit;
}

void in_force_move(struct record *record, const struct limit *limit)
{
    if (!limit_equal(record->limit, limit)) {
        if (record->limit->kind != limit->kind)
            change_kind(record, limit);
        else if (limit->kind->change_limit)
            limit->kind->change_limit(record, limit);
        if (record->is_known)
            record->fate = RECORD_WRITTEN;
    }
    record->limit = limit;
}

/* A patch that no longer fits, since the configuration has changed under it, gives its capacity. */
static void lay_over(struct limit *limit, struct limit_patch *patch, bool is_same_kind)
{
    struct limit patched = *limit;
    if (!is_same_kind || limit_apply_patch(&patched, patch)) {
        *patch = (struct limit_patch){patch->given & PATCH_CAPACITY, patch->capacity};
        patched = *limit;
        limit_apply_patch(&patched, patch);
    }
    *limit = patched;
}

static struct limit find_limit(struct record *record, struct step *step)
{
    bool is_same_kind = record->limit->kind == step->limit->kind;
    struct limit limit = *step->limit;
    enum source source = SOURCE_POLICY;
    step->outcome.plan = NULL;
    for (size_t i = 0; (record->flags & RECORD_PLAN) && i < step->rules->plan_count; i++) {
        if ((int64_t)step->rules->plans[i].name.hash == record->plan) {
            step->outcome.plan = &step->rules->plans[i];
            limit = step->outcome.plan->limit;
            source = SOURCE_PLAN;
            break;
        }
    }
    if (record->flags & RECORD_TERMS) {
        lay_over(&limit, &record->terms, is_same_kind || step->choice);
        source = SOURCE_REQUEST;
    }
    if (step->override) {
        struct limit_patch patch =
            limit_as_patch(step->override, PATCH_CAPACITY | step->override_values);
        lay_over(&limit, &patch, true);
        source = SOURCE_OVERRIDE;
    }
    for (size_t i = 0; i < record_resize_count(record); i++) {
        lay_over(&limit, &record->resizes[i].patch, is_same_kind);
        source = SOURCE_RESIZE;
    }
    step->outcome.source = (uint8_t)source;
    return limit;
}

void in_force_apply(struct record *record, struct step *step)
{
    struct limit limit = find_limit(record, step);
    in_force_move(record, &limit);
    record->own_limit = limit;
    record->limit = &record->own_limit;
}

enum failure in_force_resize(struct record *record, struct step *step, int64_t lasts_us)
{
    if (record->limit->kind != step->limit->kind)
        in_force_apply(record, step);
    struct limit limit = find_limit(record, step);
    if (limit_apply_patch(&limit, step->resize))
        return FAILURE_BAD_LIMIT;

    /* A rate that it leaves out stays as it is now. Only for a while, and over no other resize's,
     * that is the policy's, which keeps the bucket's end foreseeable. */
    size_t count = record_resize_count(record);
    bool sets_rate = lasts_us == RL_NEVER || (step->resize->given & PATCH_VALUES) ||
                     (count > 0 && (record->resizes[count - 1].patch.given & PATCH_VALUES));
    while (count > 0 && record->resizes[count - 1].left_us <= lasts_us)
        count--;
    if (count == MAX_RESIZES)
        return FAILURE_TOO_MANY_RESIZES;

    unsigned given = PATCH_CAPACITY | (sets_rate ? limit.kind->resized_values : 0);
    record->resizes[count] = (struct resize){lasts_us, limit_as_patch(&limit, given)};
    record_set_resize_count(record, count + 1);
    record->fate = RECORD_WRITTEN;
    return FAILURE_NONE;
}
