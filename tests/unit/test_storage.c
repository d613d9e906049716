/* The table, the state file and the passing of time, on clocks that the tests set. */
#include "store/disk/recovery.h"
#include "unit.h"

#include "base/buffer.h"
#include "core/kinds/bucket.h"
#include "store/disk/journal_file.h"
#include "store/disk/state_file.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <unistd.h>

#define HOUR (3600 * RL_SECOND)
#define START (1000000 * RL_SECOND)

static const struct seed seed = {{3, 4}};

static struct table *create_table(size_t max_bytes)
{
    struct table *table = table_create(
        &(struct table_options){.seed = seed, .shard_count = 4, .max_bytes = max_bytes});
    if (!table)
        abort();
    return table;
}

static struct limit limit_of(int64_t capacity, int64_t refill)
{
    struct limit limit = bucket_limit(capacity, refill, 0, RL_SECOND);
    assert_int_equal(bucket_derive_rate(&limit), RL_OK);
    return limit;
}

static struct key key_of(const char *user)
{
    static struct policy_name policy;
    policy_name_init(&policy, "p", 1);
    return key_make(&seed, &policy, user, strlen(user));
}

static struct moment at(int64_t now_us, int64_t skew_us, int64_t stamp_us)
{
    return (struct moment){now_us, skew_us, stamp_us, 60 * RL_SECOND};
}

static struct outcome apply(struct table *table, enum action action, const char *user,
                            struct limit limit, int64_t tokens, struct moment moment)
{
    struct step step = {.key = key_of(user)};
    step_init(&step, &limit, tokens);
    struct transaction transaction = {
        .action = action, .steps = &step, .count = 1, .moment = moment};
    assert_int_equal(table_apply(table, &transaction), FAILURE_NONE);
    return step.outcome;
}

/* Under a limit of 100 and 1 a second. Returns what remains. */
static int64_t take(struct table *table, const char *user, int64_t tokens, struct moment moment)
{
    return apply(table, ACTION_CHECK, user, limit_of(100, 1), tokens, moment).state.remaining;
}

static size_t sweep(struct table *table, int64_t now_us)
{
    return table_visit(table, visit_to_sweep, &(struct sweep){now_us, FULL_GRACE});
}

TEST(a_bucket_is_swept_a_minute_after_it_is_full_or_an_hour_more_if_stamped)
{
    struct table *table = create_table(0);
    take(table, "unstamped", 10, at(START, 0, UNSTAMPED));
    take(table, "stamped", 10, at(START, 0, 0));
    assert_int_equal(sweep(table, START + 70 * RL_SECOND - 1), 0);
    assert_int_equal(sweep(table, START + 70 * RL_SECOND), 1);
    assert_int_equal(sweep(table, START + HOUR + 70 * RL_SECOND - 1), 0);
    assert_int_equal(sweep(table, START + HOUR + 71 * RL_SECOND), 1);
    assert_int_equal(table_usage(table).bytes, 0);
    table_destroy(table);
}

TEST(a_step_of_the_wall_clock_gives_and_takes_no_tokens)
{
    for (int64_t step_us = -HOUR; step_us <= HOUR; step_us += 2 * HOUR) {
        struct table *table = create_table(0);
        take(table, "u", 100, at(START, 0, UNSTAMPED));
        assert_int_equal(take(table, "u", 0, at(START + RL_SECOND, step_us, UNSTAMPED)), 1);
        int64_t later_us = START + 3 * RL_SECOND;
        assert_int_equal(take(table, "u", 0, at(later_us, step_us, later_us + step_us)), 3);
        table_destroy(table);
    }
}

/* Takes the table. */
static struct buffer save(struct table *table, struct note time)
{
    struct buffer file = {0};
    int descriptor = memfd_create("state", 0);
    assert_true(state_file_write(descriptor, table, time));
    lseek(descriptor, 0, SEEK_SET);
    assert_true(buffer_read_descriptor(&file, descriptor, SIZE_MAX));
    close(descriptor);
    table_destroy(table);
    return file;
}

static struct buffer save_an_empty_bucket(struct note time)
{
    struct table *table = create_table(0);
    take(table, "u", 100, at(time.now_us, time.wall_us - time.now_us, UNSTAMPED));
    return save(table, time);
}

/* Takes the table, and returns the one that a daemon would load from it. */
static struct table *restart(struct table *table, int64_t now_us)
{
    struct buffer file = save(table, (struct note){now_us, now_us});
    struct recovery recovery = {create_table(0), seed};
    recover_state_file(&recovery, buffer_text(&file));
    assert_false(recovery.is_damaged);
    buffer_finish(&file);
    return recovery.table;
}

/* Checks every span between two grants, and not only the whole run. */
static void grant_within_the_largest_limit(unsigned draws)
{
    unsigned first_draws = draws;
    struct limit limits[3];
    int64_t largest = 0;
    int64_t fastest = 0;
    for (size_t i = 0; i < LENGTH_OF(limits); i++) {
        int64_t refill = rand_r(&draws) % 3 ? rand_r(&draws) % 8 : 0;
        limits[i] = limit_of(rand_r(&draws) % 4 ? rand_r(&draws) % 200 : 0, refill);
        largest = MAX(largest, limits[i].capacity);
        fastest = MAX(fastest, refill);
    }

    struct table *table = create_table(0);
    int64_t now_us = START;
    int64_t excess = 0; /* over the highest rate, in millionths of a token */
    for (int round = 0; round < 300; round++) {
        int64_t elapsed_us = rand_r(&draws) % 4 ? 0 : rand_r(&draws) % (10 * RL_SECOND);
        now_us += elapsed_us;
        excess = MAX(excess - elapsed_us * fastest, 0);
        if (rand_r(&draws) % 4 == 0)
            table_visit(table, visit_to_sweep, &(struct sweep){now_us, NO_GRACE});
        if (rand_r(&draws) % 50 == 0)
            table = restart(table, now_us);

        struct limit limit = limits[(size_t)rand_r(&draws) % LENGTH_OF(limits)];
        int64_t tokens = rand_r(&draws) % (limit.capacity + 2);
        struct outcome outcome =
            apply(table, ACTION_CHECK, "u", limit, tokens, at(now_us, 0, UNSTAMPED));
        excess += outcome.allowed ? tokens * RL_SECOND : 0;
        if (excess > largest * RL_SECOND)
            fail_msg("seed %u, round %d: too much was granted", first_draws, round);
        if (outcome.state.reset_after_us > bucket_kind.span_us(&limit, &outcome.state))
            fail_msg("seed %u, round %d: it waits longer than an empty bucket", first_draws, round);
    }
    table_destroy(table);
}

TEST(no_series_of_limits_sweeps_and_restarts_makes_tokens)
{
    for (unsigned draws = 0; draws < 300; draws++)
        grant_within_the_largest_limit(draws);
}

TEST(a_bucket_is_kept_until_what_was_set_aside_is_paid_off)
{
    struct table *table = create_table(0);
    take(table, "u", 100, at(START, 0, UNSTAMPED));
    apply(table, ACTION_CHECK, "u", limit_of(10, 1), 1, at(START, 0, UNSTAMPED));
    assert_int_equal(sweep(table, START + 160 * RL_SECOND - 1), 0);
    assert_int_equal(sweep(table, START + 160 * RL_SECOND), 1);
    table_destroy(table);
}

static int64_t tokens_after_restart(struct note saved, int64_t wall_us)
{
    struct buffer file = save_an_empty_bucket(saved);
    struct recovery recovery = {create_table(0), seed};
    recover_state_file(&recovery, buffer_text(&file));
    int64_t now_us = recovery_now_us(&recovery, wall_us);
    int64_t tokens = take(recovery.table, "u", 0, at(now_us + RL_SECOND, 0, UNSTAMPED));
    table_destroy(recovery.table);
    buffer_finish(&file);
    return tokens;
}

TEST(only_time_spent_down_refills_over_a_restart)
{
    int64_t down_us = 7 * RL_SECOND;
    assert_int_equal(tokens_after_restart((struct note){START, START}, START + down_us), 8);
    assert_int_equal(
        tokens_after_restart((struct note){START, START + HOUR}, START + HOUR + down_us), 8);
    assert_int_equal(tokens_after_restart((struct note){START, START}, START - HOUR), 1);
}

/* Returns how many records it yields. */
static size_t recover(void (*read)(struct recovery *, struct text), struct text file,
                      bool *is_damaged)
{
    struct recovery recovery = {create_table(0), seed};
    read(&recovery, file);
    *is_damaged = recovery.is_damaged;
    size_t records = table_usage(recovery.table).records;
    table_destroy(recovery.table);
    return records;
}

TEST(damage_to_a_state_file_is_noticed_and_costs_one_frame)
{
    enum {
        USERS = 500,
        MOST_IN_A_FRAME = 170
    };
    struct table *table = create_table(0);
    for (int user = 0; user < USERS; user++) {
        char name[32];
        snprintf(name, sizeof(name), "user %d", user);
        take(table, name, 100, at(START, 0, UNSTAMPED));
    }
    struct buffer file = save(table, (struct note){START, START});
    bool is_damaged;
    for (size_t i = 0; i < file.length; i += i < 64 || i + 80 > file.length ? 1 : 13) {
        size_t records = recover(recover_state_file, (struct text){file.bytes, i}, &is_damaged);
        assert_true(is_damaged && records + MOST_IN_A_FRAME >= USERS * i / file.length);
        file.bytes[i] ^= 2;
        records = recover(recover_state_file, buffer_text(&file), &is_damaged);
        assert_true(is_damaged && records + MOST_IN_A_FRAME >= USERS);
        file.bytes[i] ^= 2;
    }
    buffer_finish(&file);
}

/* Adds a transaction that makes two records, and returns where its frame starts. */
static size_t put_pair(struct buffer *file, int number)
{
    struct limit limit = limit_of(1, 1);
    struct record record = {0};
    record_start(&record, &limit, 0, START);
    char content[2 * MAX_ENTRY_BYTES];
    char *end = content;
    for (int half = 0; half < 2; half++) {
        const char name[] = {(char)('a' + number), (char)('a' + half), '\0'};
        struct key key = key_of(name);
        end = entry_write(end, &key, &record);
    }
    size_t start = file->length;
    buffer_end(file, frame_write(file->bytes + start, start, text_between(content, end)));
    return start;
}

TEST(a_journal_yields_whole_transactions_however_it_is_cut_or_damaged)
{
    char bytes[1024] = {0};
    struct buffer file = BUFFER_OVER(bytes);
    buffer_put(&file, JOURNAL_MAGIC);
    size_t last = 0;
    for (int number = 0; number < 5; number++)
        last = put_pair(&file, number);
    size_t first = strlen(JOURNAL_MAGIC);
    size_t frame_bytes = file.length - last;

    bool is_damaged;
    for (size_t i = first; i < file.length; i++) {
        assert_int_equal(recover(recover_journal, (struct text){bytes, i}, &is_damaged),
                         (i - first) / frame_bytes * 2);
        assert_int_equal(is_damaged, (i - first) % frame_bytes != 0);
        bytes[i] ^= 2;
        assert_int_equal(recover(recover_journal, (struct text){bytes, sizeof(bytes)}, &is_damaged),
                         8);
        assert_true(is_damaged);
        bytes[i] ^= 2;
    }
    bytes[last] = 0; /* as a kill in the middle of writing it leaves it */
    assert_int_equal(recover(recover_journal, (struct text){bytes, sizeof(bytes)}, &is_damaged), 8);
    assert_false(is_damaged);
}

TEST(a_number_of_any_length_reads_back)
{
    for (unsigned bits = 0; bits < 3 * 64; bits++) {
        uint64_t value = (UINT64_C(1) << bits / 3) * (bits % 3 == 2 ? 2 : 1) - (bits % 3 > 0);
        char bytes[VARINT_MAX_BYTES];
        struct text text = {bytes, varint_encode(value, bytes)};
        uint64_t read;
        assert_true(varint_decode(&text, &read) && text.length == 0);
        assert_int_equal(read, value);
    }
}

TEST(the_table_keeps_each_key_through_growth_removal_and_compaction)
{
    enum {
        USERS = 5000
    };
    static int64_t capacities[USERS]; /* 0 for absent */
    unsigned draws = 1;
    struct table *table = create_table(0);
    for (int round = 0; round < 100000; round++) {
        int user = rand_r(&draws) % USERS;
        char name[64];
        snprintf(name, sizeof(name), "%0*d", user % 50, user);
        struct key key = key_of(name);
        struct record record = {0};
        bool is_there = table_get(table, &key, &record);
        assert_int_equal(is_there ? record.limit->capacity : 0, capacities[user]);

        bool is_shrinking = round / 20000 % 2 && rand_r(&draws) % 8;
        capacities[user] = is_shrinking ? 0 : 1 + rand_r(&draws) % 300;
        struct limit limit = limit_of(capacities[user], 0);
        record_start(&record, &limit, 0, START);
        bucket_kind.take(&record, rand_r(&draws) % 100, 0); /* so that its size varies */
        if (is_shrinking)
            table_erase(table, &key);
        else
            assert_true(table_put(table, &key, &record));
        if (round % 1000 == 0)
            table_visit(table, visit_to_sweep, &(struct sweep){-1, NO_GRACE});
    }
    table_visit(table, visit_to_forget, NULL);
    assert_int_equal(table_bytes(table), 0);
    assert_int_equal(table_buckets_of(table, "p"), 0);
    table_destroy(table);
}

TEST(a_cache_stays_within_its_bound)
{
    const size_t bound = 100000;
    struct table *table = create_table(bound);
    struct limit limit = limit_of(1, 1);
    struct record record = {0};
    record_start(&record, &limit, 0, START);
    for (int user = 0; user < 20000; user++) {
        char name[16];
        snprintf(name, sizeof(name), "%d", user);
        struct key key = key_of(name);
        table_put_evicting(table, &key, &record);
        assert_true(table_get(table, &key, &record));
        assert_in_range(table_usage(table).bytes, 1, bound + bound / 20);
    }
    table_destroy(table);
}

int run_storage_tests(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_bucket_is_swept_a_minute_after_it_is_full_or_an_hour_more_if_stamped),
        cmocka_unit_test(a_step_of_the_wall_clock_gives_and_takes_no_tokens),
        cmocka_unit_test(only_time_spent_down_refills_over_a_restart),
        cmocka_unit_test(damage_to_a_state_file_is_noticed_and_costs_one_frame),
        cmocka_unit_test(a_journal_yields_whole_transactions_however_it_is_cut_or_damaged),
        cmocka_unit_test(a_number_of_any_length_reads_back),
        cmocka_unit_test(the_table_keeps_each_key_through_growth_removal_and_compaction),
        cmocka_unit_test(no_series_of_limits_sweeps_and_restarts_makes_tokens),
        cmocka_unit_test(a_bucket_is_kept_until_what_was_set_aside_is_paid_off),
        cmocka_unit_test(a_cache_stays_within_its_bound),
    };
    return cmocka_run_group_tests_name("storage", tests, NULL, NULL);
}
