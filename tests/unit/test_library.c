/* libratelimit, through its public headers and its shared object. */
#include "unit.h"

#include <pthread.h>
#include <ratelimit/collector.h>
#include <stdatomic.h>
#include <string.h>
#include <unistd.h>

#define MIB (INT64_C(1) << 20)
#define RACERS 4

static struct rl_bucket bucket_of(int64_t capacity, double refill)
{
    struct rl_limit limit;
    struct rl_bucket bucket;
    assert_int_equal(rl_limit_init(&limit, capacity, refill, RL_SECOND), RL_OK);
    rl_bucket_init(&bucket, &limit);
    return bucket;
}

static struct rl_collector *collector_of(int64_t capacity, double refill)
{
    struct rl_bucket bucket = bucket_of(capacity, refill);
    return rl_collector_create(&bucket.limit);
}

TEST(a_meter_takes_what_fits_and_leaks)
{
    struct rl_bucket bucket = bucket_of(10, 0.5);
    assert_int_equal(rl_bucket_add(&bucket, 5, 0), 5);
    assert_int_equal(rl_bucket_add(&bucket, 5, 0), 5);
    assert_int_equal(rl_bucket_add(&bucket, 1, 0), 0);
    assert_int_equal(rl_bucket_count(&bucket, 5 * RL_SECOND), 8);
    assert_int_equal(rl_bucket_remaining(&bucket, 5 * RL_SECOND), 2);
    assert_int_equal(rl_bucket_till_empty(&bucket, 5 * RL_SECOND), 15 * RL_SECOND);
    assert_true(rl_bucket_rate(&bucket) == 0.5);

    bucket = bucket_of(10 * MIB, MIB);
    assert_int_equal(rl_bucket_add(&bucket, 100 * MIB, 0), 10 * MIB);
}

TEST(a_change_of_capacity_cuts_the_count_to_fit)
{
    struct rl_bucket bucket = bucket_of(10, 1);
    rl_bucket_add(&bucket, 8, 0);
    assert_int_equal(rl_bucket_change_capacity(&bucket, 5, 0), RL_OK);
    assert_int_equal(rl_bucket_count(&bucket, 0), 5);
    assert_int_equal(rl_bucket_change_capacity(&bucket, 20, 0), RL_OK);
    assert_int_equal(rl_bucket_count(&bucket, 0), 5);
    assert_int_equal(rl_bucket_change_capacity(&bucket, 0, 0), RL_BAD_CAPACITY);
    assert_int_equal(rl_bucket_capacity(&bucket), 20);
}

TEST(a_take_is_all_or_nothing_and_a_bucket_named_twice_pays_twice)
{
    struct rl_bucket small = bucket_of(3, 1);
    struct rl_bucket large = bucket_of(9, 1);
    struct rl_bucket_take takes[] = {{&large, 1}, {&small, 1}, {&small, 1}};
    assert_int_equal(rl_bucket_take_all(takes, 3, 0), 1);
    assert_int_equal(rl_bucket_take_all(takes, 3, 0), 0);
    assert_int_equal(takes[2].verdict.retry_after_us, RL_SECOND);
    assert_int_equal(rl_bucket_remaining(&large, 0), 8);
    assert_int_equal(rl_bucket_take(&small, 1, 0, NULL), 1);
}

TEST(bad_arguments_are_refused_and_never_rounded)
{
    struct rl_limit limit;
    assert_int_equal(rl_limit_init(&limit, 1, 1.0 / 3, RL_SECOND), RL_BAD_REFILL);
    assert_int_equal(rl_limit_init(&limit, 1, __builtin_nan(""), RL_SECOND), RL_BAD_REFILL);
    assert_int_equal(rl_limit_init(&limit, 1, 1, 999), RL_BAD_PERIOD);
    assert_int_equal(rl_limit_init(&limit, 1, 0.000001, RL_MAX_PERIOD), RL_BAD_RATE);
    assert_int_equal(rl_limit_init(&limit, 1, 0.29, RL_SECOND), RL_OK);
    assert_int_equal(limit.refill_millionths, 290000);

    struct rl_collector *collector = collector_of(1, 1);
    assert_int_equal(rl_collector_add(collector, "", 1, 0), RL_BAD_KEY);
    assert_int_equal(rl_collector_add(collector, "k", -1, 0), RL_BAD_TOKENS);
    assert_int_equal(rl_collector_add(collector, "k", 1, -1), RL_BAD_TIME);
    assert_int_equal(rl_collector_take_all(NULL, 0, 0), RL_BAD_COUNT);
    assert_int_equal(rl_collector_reset(collector), 0);
    assert_non_null(strstr(rl_status_text(RL_BAD_KEY), "key"));
    rl_collector_destroy(collector);
}

TEST(a_collector_has_a_meter_for_each_key)
{
    struct rl_collector *collector = collector_of(10, 0.5);
    assert_int_equal(rl_collector_add(collector, "a", 99, 0), 10);
    assert_int_equal(rl_collector_add(collector, "b", 1, 0), 1);
    assert_int_equal(rl_collector_add(collector, "c", 4, 0), 4);
    assert_int_equal(rl_collector_count(collector, "unknown", 0), 0);
    assert_int_equal(rl_collector_remaining(collector, "c", 0), 6);
    assert_int_equal(rl_collector_till_empty(collector, "c", RL_SECOND), 7 * RL_SECOND);
    assert_int_equal(rl_collector_capacity(collector), 10);
    assert_true(rl_collector_rate(collector) == 0.5);

    assert_int_equal(rl_collector_prune(collector, 2 * RL_SECOND - 1), 0);
    assert_int_equal(rl_collector_prune(collector, 2 * RL_SECOND), 1);
    assert_int_equal(rl_collector_remove(collector, "a"), 1);
    assert_int_equal(rl_collector_remove(collector, "a"), 0);
    assert_int_equal(rl_collector_reset(collector), 1);
    rl_collector_destroy(collector);
}

static int64_t count_and_read_late(void *readings)
{
    ++*(atomic_int *)readings;
    return 100 * RL_SECOND;
}

TEST(periodic_pruning_goes_by_the_callers_clock)
{
    atomic_int readings = 0;
    struct rl_collector *collector = collector_of(1000, 1);
    rl_collector_add(collector, "leaked", 100, 0);
    rl_collector_add(collector, "leaking", 101, 0);
    assert_int_equal(rl_collector_start_pruning(collector, 1000, count_and_read_late, &readings),
                     RL_OK);
    while (readings == 0)
        usleep(1000);
    rl_collector_stop_pruning(collector);
    assert_int_equal(rl_collector_remove(collector, "leaked"), 0);
    assert_int_equal(rl_collector_remove(collector, "leaking"), 1);
    rl_collector_destroy(collector);
}

struct race {
    struct rl_collector *collectors[2];
    atomic_int racers;
    atomic_int granted;
};

static void *run_racer(void *argument)
{
    struct race *race = argument;
    int first = race->racers++ % 2;
    for (int i = 0; i < 5000; i++) {
        struct rl_collector_take takes[] = {{race->collectors[first], "k", 1},
                                            {race->collectors[!first], "k", 1}};
        race->granted += rl_collector_take_all(takes, 2, 0);
    }
    return NULL;
}

TEST(threads_that_name_collectors_in_opposite_orders_get_exactly_the_capacity)
{
    struct race race = {{collector_of(12000, 0), collector_of(50000, 0)}};
    pthread_t threads[RACERS];
    for (int i = 0; i < RACERS; i++)
        assert_int_equal(pthread_create(&threads[i], NULL, run_racer, &race), 0);
    for (int i = 0; i < RACERS; i++)
        pthread_join(threads[i], NULL);
    assert_int_equal(race.granted, 12000);
    assert_int_equal(rl_collector_count(race.collectors[1], "k", 0), 12000);
    rl_collector_destroy(race.collectors[0]);
    rl_collector_destroy(race.collectors[1]);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_meter_takes_what_fits_and_leaks),
        cmocka_unit_test(a_change_of_capacity_cuts_the_count_to_fit),
        cmocka_unit_test(a_take_is_all_or_nothing_and_a_bucket_named_twice_pays_twice),
        cmocka_unit_test(bad_arguments_are_refused_and_never_rounded),
        cmocka_unit_test(a_collector_has_a_meter_for_each_key),
        cmocka_unit_test(periodic_pruning_goes_by_the_callers_clock),
        cmocka_unit_test(threads_that_name_collectors_in_opposite_orders_get_exactly_the_capacity),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
