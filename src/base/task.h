/* A piece of work for another thread, embedded in whatever it works on. */
#pragma once

#include <sys/queue.h>

struct task {
    void (*run)(struct task *task);
    STAILQ_ENTRY(task) link;
};

STAILQ_HEAD(task_queue, task);
