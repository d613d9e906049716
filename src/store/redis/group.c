#include "store/redis/group.h"

#include <stdlib.h>
#include <sys/param.h>

#define FAULT_FOREIGN "this bucket's key in Redis holds something that is not a bucket"
#define FAULT_PUT_OFF "a slot that the request names is moving, or its server is not connected"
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
    free(group->parts);
}

/* Retires each entry for which `stays` is false, and returns whether there was one. */
static bool sift_entries(struct group *group, bool (*stays)(struct entry *), struct round *round)
{
    struct entries entries = STAILQ_HEAD_INITIALIZER(entries);
    STAILQ_CONCAT(&entries, &group->entries);
    bool has_retired = false;
    for (struct entry *entry; (entry = STAILQ_FIRST(&entries));) {
        STAILQ_REMOVE_HEAD(&entries, link);
        struct entries *list = stays(entry) ? &group->entries : &round->retired;
        STAILQ_INSERT_TAIL(list, entry, link);
        has_retired |= list == &round->retired;
    }
    return has_retired;
}

/* Starting a round. */

static void on_swapped(struct swap *swap)
{
    struct group *group = swap->owner;
    if (--group->unanswered == 0)
        event_active(&group->answered, 0, 0);
}

static bool form_parts(struct group *group, const struct nodes *nodes)
{
    group->parts = calloc(nodes_are_cluster(nodes) ? group->claim_count : 1, sizeof(struct part));
    if (!group->parts)
        return false;
    struct claim *claim;
    STAILQ_FOREACH (claim, &group->claims, member) {
        uint16_t slot = claim_slot(claim, nodes);
        size_t i = 0;
        while (i < group->part_count && group->parts[i].swap.slot != slot)
            i++;
        if (i == group->part_count)
            group->parts[group->part_count++] =
                (struct part){.swap = {.slot = slot, .owner = group, .done = on_swapped}};
        claim->part = &group->parts[i];
    }
    return true;
}

static void rewind_to_base(struct claim *claim)
{
    struct part *part = claim->part;
    if (part->state == PART_OPEN) {
        claim->base = claim->item.held;
        redis_value_unmark(&claim->base);
    }
    claim->is_changed = false;
    claim->kind = redis_value_read(&claim->base, &claim->bucket);
    part->swap.items = NULL;
    part->swap.item_count = 0;
    part->is_sent = false;
    part->fewest_tokens = INT64_MAX;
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
        struct claim *claim = entry->claims[i];
        if (step->write == RL_WRITE_NOTHING)
            continue;
        claim->is_changed = true;
        claim->kind = step->write == RL_WRITE_BUCKET ? VALUE_BUCKET : VALUE_ABSENT;
        if (claim->kind == VALUE_BUCKET)
            claim->bucket = step->bucket;
    }
    return true;
}

static void add_to_part(struct claim *claim, uint32_t writer, int64_t now_us)
{
    struct swap_item *item = &claim->item;
    struct part *part = claim->part;
    const struct rl_bucket *bucket = claim->kind == VALUE_BUCKET ? &claim->bucket : NULL;
    int64_t expiry_us = bucket ? rl_bucket_expiry_us(bucket, RL_FULL_GRACE) : RL_NEVER;
    item->next = claim->base;
    if (claim->is_changed)
        redis_value_write(&item->next, bucket, writer);
    item->ttl_ms = expiry_us == RL_NEVER ? 0 : MAX(expiry_us - now_us, 0) / 1000 + 1;
    item->next_item = part->swap.items;
    part->swap.items = item;
    part->swap.item_count++;
    part->fewest_tokens = MIN(part->fewest_tokens, bucket ? bucket->tokens : 0);

    /* Even a part that changes nothing is sent once, to confirm the guess. */
    if (part->state == PART_OPEN)
        part->is_sent = !STAILQ_EMPTY(&claim->group->entries);
    else if (part->state == PART_APPLIED)
        part->is_sent |= !redis_value_equal(&item->next, &item->held);
}

static void hold_back_the_fullest(struct group *group)
{
    struct part *fullest = NULL;
    size_t open_count = 0;
    for (size_t i = 0; i < group->part_count; i++) {
        struct part *part = &group->parts[i];
        if (part->state != PART_OPEN || !part->is_sent)
            continue;
        open_count++;
        if (!fullest || part->fewest_tokens > fullest->fewest_tokens)
            fullest = part;
    }
    if (open_count > 1)
        fullest->is_sent = false;
}

static bool fail_for_memory(struct entry *entry)
{
    entry->fault = FAULT_NO_MEMORY;
    return false;
}

static void work_out(struct group *group, uint32_t writer, struct round *round)
{
    struct claim *claim;
    STAILQ_FOREACH (claim, &group->claims, member)
        rewind_to_base(claim);
    sift_entries(group, apply, round);
    STAILQ_FOREACH (claim, &group->claims, member) {
        if (claim->kind != VALUE_FOREIGN)
            add_to_part(claim, writer, round->now_us);
    }
    hold_back_the_fullest(group);
}

void group_start_round(struct group *group, const struct nodes *nodes, struct round *round)
{
    if (group->parts || form_parts(group, nodes))
        work_out(group, nodes->context->writer, round);
    else
        sift_entries(group, fail_for_memory, round);

    for (size_t i = 0; i < group->part_count; i++) {
        struct part *part = &group->parts[i];
        if (part->is_sent) {
            part->swap.next_swap = round->swaps;
            round->swaps = &part->swap;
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

static void note_outcome(struct part *part)
{
    if (part->swap.outcome == SWAP_APPLIED)
        part->state = PART_APPLIED;
    else if (part->swap.outcome == SWAP_FAILED)
        part->state = PART_FAILED;
    else if (part->swap.outcome == SWAP_CONFLICTED && part->state == PART_APPLIED)
        part->state = PART_STUCK;
}

/* Or the requests that only share a bucket with it would miss their deadline too. */
static void give_up_if_long_put_off(struct part *part, int64_t timeout_us)
{
    if (part->swap.outcome == SWAP_PUT_OFF &&
        part->swap.items->put_offs > timeout_us / 4 / PUT_OFF_US) {
        part->state = PART_FAILED;
        part->swap.fault = FAULT_PUT_OFF;
    }
}

static void note_what_was_written(struct claim *claim)
{
    struct part *part = claim->part;
    if (part->is_sent && part->swap.outcome == SWAP_APPLIED)
        claim->written = claim->item.held;
    if (part->state == PART_STUCK && claim->kind != VALUE_FOREIGN && !has_paid_enough(claim)) {
        part->state = PART_FAILED;
        part->swap.fault = FAULT_STUCK;
    }
}

static bool names_no_failed_part(struct entry *entry)
{
    for (size_t i = 0; i < entry->claim_count; i++) {
        if (entry->claims[i]->part->state == PART_FAILED)
            entry->fault = entry->claims[i]->part->swap.fault;
    }
    return entry->fault == NULL;
}

static bool is_unfinished(const struct part *part)
{
    return (part->state == PART_OPEN && part->swap.item_count > 0) ||
           (part->state == PART_APPLIED && part->is_sent && part->swap.outcome == SWAP_PUT_OFF);
}

enum group_verdict group_judge(struct group *group, struct round *round, int64_t *pause_us)
{
    *pause_us = 0;
    /* A round without entries was an undoing, which is tried once. */
    if (STAILQ_EMPTY(&group->entries))
        return GROUP_OVER;

    for (size_t i = 0; i < group->part_count; i++) {
        struct part *part = &group->parts[i];
        if (part->is_sent)
            note_outcome(part);
        if (part->is_sent && group->part_count > 1)
            give_up_if_long_put_off(part, round->timeout_us);
    }
    struct claim *claim;
    STAILQ_FOREACH (claim, &group->claims, member)
        note_what_was_written(claim);

    /* An entry that leaves changes what the others get, so they need another round. */
    bool needs_round = sift_entries(group, names_no_failed_part, round);
    bool has_written = false;
    for (size_t i = 0; i < group->part_count; i++) {
        const struct part *part = &group->parts[i];
        needs_round |= is_unfinished(part);
        has_written |= part->state != PART_OPEN;
        if (part->is_sent && is_unfinished(part))
            *pause_us = MAX(*pause_us, part->swap.pause_us);
    }
    if (needs_round)
        return has_written ? GROUP_NEXT_ROUND : GROUP_REGROUP;
    STAILQ_CONCAT(&round->retired, &group->entries);
    return GROUP_OVER;
}
