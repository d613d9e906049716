/* The table, the state file and the passing of time, on clocks that the tests set. */
#include "store/snapshot.h"
#include "unit.h"

#include "base/buffer.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#define HOUR (3600 * RL_SECOND)
#define START (1000000 * RL_SECOND)

static const struct rl_seed seed = {{3, 4}};

static struct rl_table *create_table(size_t max_bytes)
{
    return rl_table_create(
        &(struct rl_table_options){.seed = seed, .shard_count = 4, .max_bytes = max_bytes});
}

static struct rl_limit limit_of(int64_t capacity, double refill)
{
    struct rl_limit limit;
    assert_int_equal(rl_limit_init(&limit, capacity, refill, RL_SECOND), RL_OK);
    return limit;
}

static struct rl_key key_of(const char *user)
{
    static struct rl_space space;
    rl_space_init(&space, "p", 1);
    return rl_key_make(&seed, &space, user, strlen(user));
}

static struct rl_time at(int64_t now_us, int64_t skew_us, int64_t stamp_us)
{
    return (struct rl_time){now_us, skew_us, stamp_us, 60 * RL_SECOND};
}

/* Under a limit of 100 and 1 a second. Returns what remains. */
static int64_t take(struct rl_table *table, const char *user, int64_t tokens, struct rl_time time)
{
    struct rl_limit limit = limit_of(100, 1);
    struct rl_step step = {.key = key_of(user), .limit = &limit, .tokens = tokens};
    assert_int_equal(rl_table_apply(table, &step, 1, &time), RL_OK);
    return step.bucket.tokens;
}

static size_t sweep(struct rl_table *table, int64_t now_us)
{
    return rl_table_visit(table, rl_sweep_visitor, &(struct rl_sweep){now_us, RL_FULL_GRACE});
}

TEST(a_bucket_is_swept_a_minute_after_it_is_full_or_an_hour_more_if_stamped)
{
    struct rl_table *table = create_table(0);
    take(table, "unstamped", 10, at(START, 0, RL_UNSTAMPED));
    take(table, "stamped", 10, at(START, 0, 0));
    assert_int_equal(sweep(table, START + 70 * RL_SECOND - 1), 0);
    assert_int_equal(sweep(table, START + 70 * RL_SECOND), 1);
    assert_int_equal(sweep(table, START + HOUR + 70 * RL_SECOND - 1), 0);
    assert_int_equal(sweep(table, START + HOUR + 71 * RL_SECOND), 1);
    assert_int_equal(rl_table_usage(table).bytes, 0);
    rl_table_destroy(table);
}

TEST(a_step_of_the_wall_clock_gives_and_takes_no_tokens)
{
    for (int64_t step_us = -HOUR; step_us <= HOUR; step_us += 2 * HOUR) {
        struct rl_table *table = create_table(0);
        take(table, "u", 100, at(START, 0, RL_UNSTAMPED));
        assert_int_equal(take(table, "u", 0, at(START + RL_SECOND, step_us, RL_UNSTAMPED)), 1);
        int64_t later_us = START + 3 * RL_SECOND;
        assert_int_equal(take(table, "u", 0, at(later_us, step_us, later_us + step_us)), 3);
        rl_table_destroy(table);
    }
}

static struct buffer save_an_empty_bucket(struct snapshot_time time)
{
    struct rl_table *table = create_table(0);
    struct buffer file = {0};
    int descriptor = memfd_create("state", 0);
    take(table, "u", 100, at(time.now_us, time.skew_us, RL_UNSTAMPED));
    assert_true(snapshot_write(descriptor, table, time));
    lseek(descriptor, 0, SEEK_SET);
    assert_true(buffer_read_descriptor(&file, descriptor, SIZE_MAX));
    close(descriptor);
    rl_table_destroy(table);
    return file;
}

static int64_t tokens_after_restart(struct snapshot_time saved, int64_t restart_us)
{
    struct buffer file = save_an_empty_bucket(saved);
    struct rl_table *table = create_table(0);
    assert_int_equal(
        snapshot_read(buffer_text(&file), table, &seed, (struct snapshot_time){restart_us, 0}),
        SNAPSHOT_READ);
    int64_t tokens = take(table, "u", 0, at(restart_us + RL_SECOND, 0, RL_UNSTAMPED));
    rl_table_destroy(table);
    buffer_finish(&file);
    return tokens;
}

TEST(only_time_spent_down_refills_over_a_restart)
{
    int64_t down_us = 7 * RL_SECOND;
    assert_int_equal(tokens_after_restart((struct snapshot_time){START, 0}, START + down_us), 8);
    assert_int_equal(
        tokens_after_restart((struct snapshot_time){START, HOUR}, START + HOUR + down_us), 8);
    assert_int_equal(tokens_after_restart((struct snapshot_time){START, 0}, START - HOUR), 1);
}

TEST(no_changed_or_missing_byte_of_a_state_file_goes_unnoticed)
{
    struct snapshot_time time = {START, 0};
    struct buffer file = save_an_empty_bucket(time);
    struct rl_table *table = create_table(0);
    for (size_t i = 0; i < file.length; i++) {
        assert_int_equal(snapshot_read((struct text){file.bytes, i}, table, &seed, time),
                         SNAPSHOT_DAMAGED);
        file.bytes[i] ^= 2;
        assert_int_equal(snapshot_read(buffer_text(&file), table, &seed, time), SNAPSHOT_DAMAGED);
        file.bytes[i] ^= 2;
    }
    rl_table_destroy(table);
    buffer_finish(&file);
}

TEST(the_table_keeps_each_key_through_growth_removal_and_compaction)
{
    enum {
        USERS = 5000
    };
    static int64_t capacities[USERS]; /* 0 for absent */
    unsigned draws = 1;
    struct rl_table *table = create_table(0);
    for (int round = 0; round < 100000; round++) {
        int user = rand_r(&draws) % USERS;
        char name[64];
        snprintf(name, sizeof(name), "%0*d", user % 50, user);
        struct rl_key key = key_of(name);
        struct rl_bucket bucket = {0};
        assert_int_equal(rl_table_get(table, &key, &bucket), capacities[user] > 0);
        assert_int_equal(bucket.limit.capacity, capacities[user]);

        bool is_shrinking = round / 20000 % 2 && rand_r(&draws) % 8;
        capacities[user] = is_shrinking ? 0 : 1 + rand_r(&draws) % 300;
        bucket.limit = limit_of(is_shrinking ? 1 : capacities[user], 0);
        rl_table_cache(table, &key, is_shrinking ? NULL : &bucket);
        if (round % 1000 == 0)
            rl_table_visit(table, rl_sweep_visitor, &(struct rl_sweep){-1, RL_NO_GRACE});
    }
    rl_table_destroy(table);
}

TEST(a_cache_stays_within_its_bound)
{
    const size_t bound = 100000;
    struct rl_table *table = create_table(bound);
    struct rl_bucket bucket = {.limit = limit_of(1, 1)};
    for (int user = 0; user < 20000; user++) {
        char name[16];
        snprintf(name, sizeof(name), "%d", user);
        struct rl_key key = key_of(name);
        rl_table_cache(table, &key, &bucket);
        assert_true(rl_table_get(table, &key, &bucket));
        assert_in_range(rl_table_usage(table).bytes, 1, bound + bound / 20);
    }
    rl_table_destroy(table);
}

int run_storage_tests(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_bucket_is_swept_a_minute_after_it_is_full_or_an_hour_more_if_stamped),
        cmocka_unit_test(a_step_of_the_wall_clock_gives_and_takes_no_tokens),
        cmocka_unit_test(only_time_spent_down_refills_over_a_restart),
        cmocka_unit_test(no_changed_or_missing_byte_of_a_state_file_goes_unnoticed),
        cmocka_unit_test(the_table_keeps_each_key_through_growth_removal_and_compaction),
        cmocka_unit_test(a_cache_stays_within_its_bound),
    };
    return cmocka_run_group_tests_name("storage", tests, NULL, NULL);
}
