/* Times libratelimit's calls, and prints a name and its nanoseconds on each line. */
#include <ratelimit/collector.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#define CALLS 2000000
#define NAME_BYTES 16

static double cpu_ns(void)
{
    struct timespec time;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
    return (double)time.tv_sec * 1e9 + (double)time.tv_nsec;
}

static void report(const char *name, double started_ns, int granted)
{
    if (granted != CALLS)
        exit(EXIT_FAILURE);
    printf("%s\t%f\n", name, (cpu_ns() - started_ns) / CALLS);
}

static void time_collector(const char *name, const struct rl_limit *limit, size_t users)
{
    struct rl_collector *collector = rl_collector_create(limit);
    char(*names)[NAME_BYTES] = malloc(CALLS * sizeof(*names));
    unsigned draws = 1;
    if (!collector || !names)
        exit(EXIT_FAILURE);
    for (size_t i = 0; i < users; i++) {
        snprintf(names[0], NAME_BYTES, "user:%08u", (unsigned)i);
        rl_collector_add(collector, names[0], 1, 0);
    }
    for (size_t i = 0; i < CALLS; i++)
        snprintf(names[i], NAME_BYTES, "user:%08u",
                 (unsigned)((size_t)rand_r(&draws) * users >> 31));

    int granted = 0;
    double started_ns = cpu_ns();
    for (int i = 0; i < CALLS; i++)
        granted += rl_collector_take(collector, names[i], 1, i, NULL);
    report(name, started_ns, granted);
    free(names);
    rl_collector_destroy(collector);
}

int main(void)
{
    struct rl_limit limit;
    struct rl_bucket bucket;
    rl_limit_init(&limit, 100000000, 1, 60 * RL_SECOND);
    rl_bucket_init(&bucket, &limit);
    int granted = 0;
    double started_ns = cpu_ns();
    for (int i = 0; i < CALLS; i++)
        granted += rl_bucket_take(&bucket, 1, i, NULL);
    report("one bucket", started_ns, granted);

    time_collector("a collector with 1 key", &limit, 1);
    time_collector("with 100,000", &limit, 100000);
    time_collector("with 10 million", &limit, 10000000);
    return EXIT_SUCCESS;
}
