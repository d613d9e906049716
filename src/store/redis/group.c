#include "store/redis/group.h"

#include <sys/param.h>

#define FAULT_FOREIGN "this bucket's key in Redis holds something that is not a bucket"
#define FAULT_STUCK "another daemon changed a bucket in the middle of a check across slots"

void group_add(struct group *group, struct entry *entry)
{
    STAILQ_INSERT_TAIL(&group->entries, entry, link);
    for (size_t i = 0; i < entry->claim_count; i++) {
        struct claim *claim = entry->claims[i];
        if (claim->group)
            continue;
        claim->group = group;
        claim->holders++;
        STAILQ_INSERT_TAIL(&group->claims, claim, member);
        group->claim_count++;
    }
}

void group_absorb(struct group *group, struct group *other)
{
    struct claim *claim;
    STAILQ_FOREACH (claim, &other->claims, member)
        claim->group = group;
    STAILQ_CONCAT(&group->claims, &other->claims);
    STAILQ_CONCAT(&group->entries, &other->entries);
    group->claim_count += other->claim_count;
    other->claim_count = 0;
}

void group_disband(struct group *group, struct claims *claims)
{
    for (struct claim *claim; (claim = STAILQ_FIRST(&group->claims));) {
        STAILQ_REMOVE_HEAD(&group->claims, member);
        claim->group = NULL;
        claim->part = NULL;
        /* It may be cleared away, so the next request looks again. */
        if (claim->kind == VALUE_FOREIGN)
            claim->item.held.length = 0;
        claims_release(claims, claim);
    }
}

/* Starting a round. */

static void on_swapped(struct swap *swap)
{
    struct group *group = CONTAINER_OF(swap, struct claim, own_part.swap)->group;
    if (--group->unanswered == 0)
        event_active(&group->answered, 0, 0);
}

static bool leads_part(const struct claim *claim)
{
    return claim->part == &claim->own_part;
}

static void form_parts(struct group *group, const struct nodes *nodes)
{
    struct claim *claim;
    STAILQ_FOREACH (claim, &group->claims, member) {
        uint16_t slot = nodes_slot(nodes, claim->item.key);
        const struct claim *other = STAILQ_FIRST(&group->claims);
        while (other != claim && other->part->swap.slot != slot)
            other = STAILQ_NEXT(other, member);
        claim->own_part = (struct part){.swap = {.slot = slot, .done = on_swapped}};
        claim->part = other == claim ? &claim->own_part : other->part;
    }
}

static void rewind_to_base(struct claim *claim)
{
    if (!claim->part->is_applied)
        claim->base = claim->item.held;
    claim->kind = redis_value_read(&claim->base, &claim->bucket);
    claim->own_part.swap.items = NULL;
    claim->own_part.swap.item_count = 0;
    claim->own_part.is_sent = false;
}

/* Returns false if the entry has no part in the commit. */
static bool apply(struct entry *entry)
{
    if (!entry_is_awaited(entry))
        return false;
    struct store_request *request = entry->request;
    for (size_t i = 0; i < request->count; i++) {
        const struct claim *claim = entry->claims[i];
        if (claim->kind == VALUE_FOREIGN) {
            entry->fault = FAULT_FOREIGN;
            return false;
        }
        request->steps[i].known = claim->kind == VALUE_BUCKET;
        request->steps[i].bucket = claim->bucket;
    }
    request->status = rl_apply(request->steps, request->count, &request->time);
    for (size_t i = 0; i < request->count && request->status == RL_OK; i++) {
        const struct rl_step *step = &request->steps[i];
        if (step->write == RL_WRITE_BUCKET)
            entry->claims[i]->bucket = step->bucket;
        if (step->write != RL_WRITE_NOTHING)
            entry->claims[i]->kind = step->write == RL_WRITE_BUCKET ? VALUE_BUCKET : VALUE_ABSENT;
    }
    return true;
}

static void apply_entries(struct group *group, struct round *round)
{
    struct entries entries = STAILQ_HEAD_INITIALIZER(entries);
    STAILQ_CONCAT(&entries, &group->entries);
    for (struct entry *entry; (entry = STAILQ_FIRST(&entries));) {
        STAILQ_REMOVE_HEAD(&entries, link);
        struct entries *list = apply(entry) ? &group->entries : &round->retired;
        STAILQ_INSERT_TAIL(list, entry, link);
    }
}

static void add_to_swap(struct claim *claim, bool has_entries, int64_t now_us)
{
    struct swap_item *item = &claim->item;
    struct part *part = claim->part;
    bool is_bucket = claim->kind == VALUE_BUCKET;
    int64_t expiry_us = is_bucket ? rl_bucket_expiry_us(&claim->bucket, RL_FULL_GRACE) : RL_NEVER;
    redis_value_write(&item->next, is_bucket ? &claim->bucket : NULL);
    item->ttl_ms = expiry_us == RL_NEVER ? 0 : MAX(expiry_us - now_us, 0) / 1000 + 1;
    item->next_item = part->swap.items;
    part->swap.items = item;
    part->swap.item_count++;
    /* Even a part that changes nothing is sent once, to confirm the guess. */
    if (!part->is_applied)
        part->is_sent = has_entries;
    else if (!part->is_stuck)
        part->is_sent |= !redis_value_equal(&item->next, &item->held);
}

void group_start_round(struct group *group, const struct nodes *nodes, struct round *round)
{
    struct claim *claim;
    if (!group->has_started)
        form_parts(group, nodes);
    group->has_started = true;
    STAILQ_FOREACH (claim, &group->claims, member)
        rewind_to_base(claim);
    apply_entries(group, round);
    STAILQ_FOREACH (claim, &group->claims, member) {
        if (claim->kind != VALUE_FOREIGN)
            add_to_swap(claim, !STAILQ_EMPTY(&group->entries), round->now_us);
    }
    STAILQ_FOREACH (claim, &group->claims, member) {
        if (leads_part(claim) && claim->part->is_sent) {
            claim->part->swap.next_swap = round->swaps;
            round->swaps = &claim->part->swap;
            group->unanswered++;
        }
    }
    if (group->unanswered == 0)
        event_active(&group->answered, 0, 0);
}

/* Judging a round. */

/* Whether what the group wrote, and can no longer correct, took at least what it should have. */
static bool has_paid_enough(const struct claim *claim)
{
    struct rl_bucket written = {0};
    const struct rl_bucket *due = &claim->bucket;
    return redis_value_equal(&claim->written, &claim->item.next) ||
           (claim->kind == VALUE_BUCKET &&
            redis_value_read(&claim->written, &written) == VALUE_BUCKET &&
            rl_limit_equal(&written.limit, &due->limit) && written.flags == due->flags &&
            written.updated_us == due->updated_us &&
            (written.tokens < due->tokens ||
             (written.tokens == due->tokens && written.parts <= due->parts)));
}

struct findings {
    bool any_applied;
    bool any_open;
    int64_t pause_us;
    const char *fault;
};

static void note_outcome(struct part *part, struct findings *findings)
{
    const struct swap *swap = &part->swap;
    if (swap->outcome == SWAP_APPLIED) {
        part->is_applied = true;
    } else if (swap->outcome == SWAP_FAILED) {
        findings->fault = swap->fault;
    } else if (swap->conflicted && part->is_applied) {
        part->is_stuck = true;
    } else {
        findings->any_open = true;
        findings->pause_us = MAX(findings->pause_us, swap->pause_us);
    }
}

static void retire_all(struct group *group, const char *fault, struct round *round)
{
    struct entry *entry;
    STAILQ_FOREACH (entry, &group->entries, link)
        entry->fault = fault;
    STAILQ_CONCAT(&round->retired, &group->entries);
}

enum group_verdict group_judge(struct group *group, struct round *round, int64_t *pause_us)
{
    struct findings findings = {0};
    struct claim *claim;
    *pause_us = 0;
    /* A round without entries was an undoing, which is tried once. */
    if (STAILQ_EMPTY(&group->entries))
        return GROUP_OVER;

    STAILQ_FOREACH (claim, &group->claims, member) {
        struct part *part = claim->part;
        if (leads_part(claim) && part->is_sent)
            note_outcome(part, &findings);
        if (part->is_sent && part->swap.outcome == SWAP_APPLIED)
            claim->written = claim->item.held;
        if (part->is_stuck && claim->kind != VALUE_FOREIGN && !has_paid_enough(claim))
            findings.fault = FAULT_STUCK;
        findings.any_applied |= part->is_applied;
    }
    if (findings.fault || !findings.any_open) {
        retire_all(group, findings.fault, round);
        return findings.fault && findings.any_applied ? GROUP_NEXT_ROUND : GROUP_OVER;
    }
    *pause_us = findings.pause_us;
    return findings.any_applied ? GROUP_NEXT_ROUND : GROUP_REGROUP;
}
