/* Prints the longest CPU time, in microseconds, that each kind of work holds a shard's lock. */
#include "core/kinds/bucket.h"
#include "core/table.h"
#include "store/disk/frame.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/param.h>
#include <time.h>

#define SHARDS 1024         /* as under the default max_memory_mb */
#define PUTS_PER_READING 16 /* the clock costs more than an ordinary put */

struct stopwatch {
    double last_us;
    double longest_us;
};

static void lap(struct stopwatch *watch)
{
    struct timespec time;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
    double now_us = (double)time.tv_sec * 1e6 + (double)time.tv_nsec / 1e3;
    if (watch->last_us > 0)
        watch->longest_us = MAX(watch->longest_us, now_us - watch->last_us);
    watch->last_us = now_us;
}

static void time_growth(struct table *table, const struct seed *seed, long users)
{
    struct stopwatch watch = {0};
    struct policy_name policy;
    struct limit limit = bucket_limit(5, 1, 0, RL_SECOND);
    struct record record = {0};
    policy_name_init(&policy, "default", strlen("default"));
    bucket_derive_rate(&limit);
    record_start(&record, &limit, 0, RL_SECOND);
    bucket_kind.take(&record, 1, 0);
    for (long user = 0; user < users; user++) {
        char name[32];
        size_t length = (size_t)snprintf(name, sizeof(name), "user:%08ld", user);
        struct key key = key_make(seed, &policy, name, length);
        table_put(table, &key, &record);
        if (user % PUTS_PER_READING == 0)
            lap(&watch);
    }
    printf("growing\t%f\n", watch.longest_us);
}

static void time_pass(const char *name, struct table *table, record_visitor *visitor, void *context)
{
    struct stopwatch watch = {0};
    lap(&watch);
    for (size_t i = 0; i < table_shard_count(table); i++) {
        table_visit_shard(table, i, visitor, context);
        lap(&watch);
    }
    printf("%s\t%f\n", name, watch.longest_us);
}

static bool put_and_discard(void *context, const struct key *key, const struct record *record)
{
    entry_write(context, key, record);
    return false;
}

int main(int argc, char **argv)
{
    struct table_options options = {.shard_count = SHARDS};
    struct table *table = table_create(&options);
    static char entry[MAX_ENTRY_BYTES];
    if (argc != 2 || !table)
        return EXIT_FAILURE;
    time_growth(table, &options.seed, strtol(argv[1], NULL, 10));
    time_pass("a sweep or `prune`", table, visit_to_sweep, &(struct sweep){0, NO_GRACE});
    time_pass("a checkpoint", table, put_and_discard, entry);
    time_pass("`reset`", table, visit_to_forget, NULL);
    table_destroy(table);
    return EXIT_SUCCESS;
}
