/* What has been decided under one policy's name. It outlives reloads, so counters never restart. */
#pragma once

#include "api/top.h"
#include "core/rule.h"

#include <stdalign.h>
#include <stdatomic.h>

enum outcome {
    OUTCOME_ALLOWED,
    OUTCOME_DENIED,
    OUTCOME_WOULD_DENY,
    OUTCOME_COUNT,
};

struct tally {
    struct top *_Atomic top; /* made at the first denial */
    size_t worker_count;
    char name[RL_MAX_SPACE_BYTES + 1];
    struct {
        alignas(64) _Atomic uint64_t outcomes[OUTCOME_COUNT];
    } by_worker[];
};

struct tally *tally_create(const char *name, size_t worker_count);
void tally_destroy(struct tally *tally);

/* `allowed` is the verdict on the whole check, of which the step may be one part. */
void tally_record(struct tally *tally, size_t worker, const struct rl_step *step, bool allowed,
                  int64_t now_us);
uint64_t tally_total(const struct tally *tally, enum outcome outcome);
