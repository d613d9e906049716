/* The requests that wait for Redis. Those on one bucket take effect in the order they came. */
#pragma once

#include "store/redis/cohort.h"

struct queue {
    struct nodes *nodes;
    struct guesses guesses;
    _Atomic size_t step_count; /* of all that was accepted and is not done with */

    TAILQ_HEAD(, pending) awaited; /* the unanswered ones, oldest first */
    struct entries waiting;        /* in no cohort yet */
    LIST_HEAD(, cohort) due;       /* for a round */
    LIST_HEAD(, cohort) running;
    struct round round;
    uint64_t pass;
    struct event *dispatch;
    struct event *deadline;
};

/* Takes it zeroed. Finish it even on failure, after the nodes. */
bool queue_init(struct queue *queue, struct nodes *nodes, struct known *known);
void queue_finish(struct queue *queue);

/* From any thread. Returns false if there is no room, and has then given each request its fault. */
bool queue_reserve(struct queue *queue, struct store_submission *submission);
/* Then, on the store's thread. */
void queue_admit(struct queue *queue, struct store_submission *submission);
