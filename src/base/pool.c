#include "base/pool.h"

#include <pthread.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <unistd.h>

#define BACKGROUND_NICENESS 10

struct pool {
    struct pool_options options;
    pthread_mutex_t mutex;
    pthread_cond_t changed;
    struct task_queue tasks;
    size_t waiting;
    bool stopping;
    size_t started;
    pthread_t threads[];
};

static struct task *next_task(struct pool *pool)
{
    pthread_mutex_lock(&pool->mutex);
    while (pool->waiting == 0 && !pool->stopping)
        pthread_cond_wait(&pool->changed, &pool->mutex);
    struct task *task = STAILQ_FIRST(&pool->tasks);
    if (task) {
        STAILQ_REMOVE_HEAD(&pool->tasks, link);
        pool->waiting--;
    }
    pthread_mutex_unlock(&pool->mutex);
    return task;
}

static void *work(void *argument)
{
    struct pool *pool = argument;
    pthread_setname_np(pthread_self(), pool->options.name);
    if (pool->options.background)
        setpriority(PRIO_PROCESS, (id_t)gettid(), BACKGROUND_NICENESS);
    for (struct task *task; (task = next_task(pool));)
        task->run(task);
    return NULL;
}

struct pool *pool_create(const struct pool_options *options)
{
    struct pool *pool = malloc(sizeof(*pool) + options->threads * sizeof(*pool->threads));
    if (!pool)
        return NULL;
    *pool = (struct pool){
        .options = *options,
        .mutex = PTHREAD_MUTEX_INITIALIZER,
        .changed = PTHREAD_COND_INITIALIZER,
        .tasks = STAILQ_HEAD_INITIALIZER(pool->tasks),
    };
    for (; pool->started < options->threads; pool->started++) {
        if (pthread_create(&pool->threads[pool->started], NULL, work, pool) != 0) {
            pool_destroy(pool);
            return NULL;
        }
    }
    return pool;
}

void pool_destroy(struct pool *pool)
{
    if (!pool)
        return;
    pthread_mutex_lock(&pool->mutex);
    pool->stopping = true;
    pthread_cond_broadcast(&pool->changed);
    pthread_mutex_unlock(&pool->mutex);
    for (size_t i = 0; i < pool->started; i++)
        pthread_join(pool->threads[i], NULL);
    free(pool);
}

bool pool_submit(struct pool *pool, struct task *task)
{
    pthread_mutex_lock(&pool->mutex);
    bool has_room = pool->waiting < pool->options.max_waiting;
    if (has_room) {
        STAILQ_INSERT_TAIL(&pool->tasks, task, link);
        pool->waiting++;
        pthread_cond_signal(&pool->changed);
    }
    pthread_mutex_unlock(&pool->mutex);
    return has_room;
}
