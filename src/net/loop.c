#include "net/loop.h"

#include <sys/eventfd.h>
#include <unistd.h>

static void run_tasks(evutil_socket_t bell, short events, void *argument)
{
    (void)events;
    struct loop *loop = argument;
    struct task_queue tasks = STAILQ_HEAD_INITIALIZER(tasks);
    eventfd_t rings;
    eventfd_read(bell, &rings);

    pthread_mutex_lock(&loop->mutex);
    STAILQ_CONCAT(&tasks, &loop->tasks);
    pthread_mutex_unlock(&loop->mutex);

    for (struct task *task; (task = STAILQ_FIRST(&tasks));) {
        STAILQ_REMOVE_HEAD(&tasks, link);
        task->run(task);
    }
}

static struct event_base *create_base(enum loop_timers timers)
{
    struct event_config *config = event_config_new();
    if (!config)
        return NULL;
    if (timers == TIMERS_PRECISE)
        event_config_set_flag(config, EVENT_BASE_FLAG_PRECISE_TIMER);
    struct event_base *base = event_base_new_with_config(config);
    event_config_free(config);
    return base;
}

bool loop_init(struct loop *loop, enum loop_timers timers)
{
    *loop = (struct loop){
        .base = create_base(timers),
        .mutex = PTHREAD_MUTEX_INITIALIZER,
        .tasks = STAILQ_HEAD_INITIALIZER(loop->tasks),
    };
    if (!loop->base)
        return false;
    loop->bell = eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC);
    if (loop->bell < 0)
        return false;
    loop->bell_event = event_new(loop->base, loop->bell, EV_READ | EV_PERSIST, run_tasks, loop);
    return loop->bell_event && event_add(loop->bell_event, NULL) == 0;
}

void loop_finish(struct loop *loop)
{
    if (!loop->base)
        return;
    if (loop->bell_event)
        event_free(loop->bell_event);
    if (loop->bell >= 0)
        close(loop->bell);
    event_base_free(loop->base);
    loop->base = NULL;
}

static void *run(void *loop)
{
    event_base_dispatch(((struct loop *)loop)->base);
    return NULL;
}

bool loop_start_thread(struct loop *loop, const char *name)
{
    loop->has_thread = pthread_create(&loop->thread, NULL, run, loop) == 0;
    if (loop->has_thread)
        pthread_setname_np(loop->thread, name);
    return loop->has_thread;
}

void loop_join(struct loop *loop)
{
    if (loop->has_thread)
        pthread_join(loop->thread, NULL);
    loop->has_thread = false;
}

void loop_post(struct loop *loop, struct task *task)
{
    pthread_mutex_lock(&loop->mutex);
    /* Rung under the lock: once the task can run, the loop may be gone. */
    if (STAILQ_EMPTY(&loop->tasks))
        eventfd_write(loop->bell, 1);
    STAILQ_INSERT_TAIL(&loop->tasks, task, link);
    pthread_mutex_unlock(&loop->mutex);
}
