/* Several daemons on one Redis, simulated from a seed. */
#include "../unit.h"
#include "core/kinds/bucket.h"
#include "fleet.h"
#include "timeline.h"

#include <stdlib.h>
#include <sys/param.h>

#define START_US (INT64_C(1800000000) * RL_SECOND)
#define MAX_USERS 100
#define ORGANISATION 0 /* the first step of each request; a user's may follow */

struct asking {
    struct run *run;
    struct store_submission submission;
    struct store_request request;
    struct step steps[2];
    struct task answer;
    int64_t asked_us;
    int64_t answered_us;
};

/* What a run is to be like. */
struct scene {
    size_t daemons;
    struct network network;
    struct limit limits[2]; /* by step */
    int64_t users;          /* 0 for requests of one step */
    size_t requests;
    int64_t mean_gap_us;
    bool is_routed; /* each user to one daemon */
    bool is_varied; /* with other operations, idle spells and a failover */
};

struct run {
    struct scene scene;
    struct fleet fleet;
    struct policy_name policies[2];
    char users[MAX_USERS];
    struct asking *askings;
    size_t asked;
    struct table *alone; /* what one daemon would have had */
    int64_t granted_alone;

    struct server replica;
    int64_t replicated_us;
    int64_t failed_over_us;
};

static struct limit bucket(int64_t capacity, int64_t per_second)
{
    struct limit limit = bucket_limit(capacity, per_second, 0, RL_SECOND);
    bucket_derive_rate(&limit);
    return limit;
}

static struct limit quota_each_second(int64_t capacity)
{
    extern const struct kind quota_kind;
    return (struct limit){&quota_kind, capacity};
}

static void on_answer(struct task *task)
{
    CONTAINER_OF(task, struct asking, answer)->answered_us = timeline_now_us();
}

static void make_request(struct run *run, struct asking *asking)
{
    static const enum action varied[] = {ACTION_PEEK, ACTION_REFUND, ACTION_CHECK, ACTION_CHECK};
    const struct scene *scene = &run->scene;
    *asking = (struct asking){
        run,
        {.job.waker.task = &asking->answer, .requests = &asking->request},
        {.transaction = {scene->is_varied && draw(0, 3) == 0 ? varied[draw(0, 3)] : ACTION_CHECK,
                         .steps = asking->steps, .count = scene->users ? 2 : 1,
                         .moment = {timeline_now_us(), .stamp_us = UNSTAMPED}}},
        .answer.run = on_answer,
        .asked_us = timeline_now_us(),
    };
    int64_t tokens = scene->is_varied ? draw(0, 3) : 1;
    for (size_t i = 0; i < asking->request.transaction.count; i++) {
        const char *user = &run->users[i == ORGANISATION ? 0 : draw(1, scene->users)];
        asking->steps[i].key = key_make(&run->fleet.seed, &run->policies[i], user, 1);
        step_init(&asking->steps[i], &scene->limits[i], tokens);
    }
}

static void ask(evutil_socket_t unused, short events, void *argument)
{
    (void)unused, (void)events;
    struct run *run = argument;
    const struct scene *scene = &run->scene;
    struct asking *asking = &run->askings[run->asked++];
    make_request(run, asking);
    table_apply(run->alone, &asking->request.transaction);
    run->granted_alone += transaction_allowed(&asking->request.transaction);
    int64_t way = scene->is_routed ? *asking->steps[1].key.user : draw(0, INT32_MAX);
    daemon_submit(run->fleet.daemons[(size_t)way % scene->daemons], &asking->submission);

    if (scene->is_varied && !run->replicated_us && draw(0, 99) == 0) {
        run->replica = run->fleet.server;
        run->replicated_us = timeline_now_us();
    } else if (run->replicated_us && !run->failed_over_us && draw(0, 4) == 0) {
        run->fleet.server = run->replica;
        run->failed_over_us = timeline_now_us();
    }
    /* Some idle spells end about when the keys expire. */
    int64_t gap_us = scene->is_varied && draw(0, 99) == 0 ? draw(0, 63 * RL_SECOND)
                                                          : draw(0, 2 * scene->mean_gap_us);
    if (run->asked < scene->requests)
        timeline_add(timeline_now_us() + gap_us, ask, run);
}

static struct run *play(struct scene scene)
{
    struct run *run = calloc(1, sizeof(*run));
    run->scene = scene;
    run->askings = calloc(scene.requests, sizeof(*run->askings));
    run->alone = table_create(&(struct table_options){.shard_count = 1, .unlocked = true});
    fleet_init(&run->fleet, scene.daemons, scene.network);
    policy_name_init(&run->policies[0], "org", 3);
    policy_name_init(&run->policies[1], "user", 4);
    for (size_t i = 0; i < MAX_USERS; i++)
        run->users[i] = (char)(i + 1);
    timeline_add(timeline_now_us() + draw(0, RL_SECOND), ask, run);
    timeline_run();
    return run;
}

static void run_destroy(struct run *run)
{
    fleet_finish(&run->fleet);
    table_destroy(run->alone);
    free(run->askings);
    free(run);
}

static bool was_granted(const struct asking *asking)
{
    const struct transaction *transaction = &asking->request.transaction;
    return !asking->request.fault && transaction->action == ACTION_CHECK &&
           transaction_allowed(transaction);
}

/* What refunds and the failover may have given back to the bucket. */
static int64_t forgiven(const struct run *run, size_t step, const struct key *key)
{
    int64_t tokens = 0;
    for (const struct asking *each = run->askings; each < run->askings + run->asked; each++) {
        /* After a fault it may have been applied at any later time. */
        bool may_be_lost = each->asked_us <= run->failed_over_us &&
                           (each->request.fault || each->answered_us >= run->replicated_us);
        if (key_equal(&each->steps[step].key, key) &&
            (may_be_lost || each->request.transaction.action == ACTION_REFUND))
            tokens += each->steps[step].tokens;
    }
    return tokens;
}

static int64_t spent_in_redis(struct run *run, const struct key *key)
{
    struct buffer name = {0};
    struct buffer value = {0};
    struct record record;
    redis_key_put(&name, "", key, false);
    buffer_put_text(&value, server_get(&run->fleet.server, buffer_text(&name)));
    bool exists = redis_value_read(&value, &record, NULL) == VALUE_BUCKET;
    buffer_finish(&name);
    buffer_finish(&value);
    return exists ? bucket_kind.spent(&record) : 0;
}

/* Of the requests from `first` on that name its bucket: in any span for a bucket, and in its period
 * for a quota. */
static bool stays_within_limit(struct run *run, const struct asking *first, size_t step)
{
    const struct step *own = &first->steps[step];
    bool is_bucket = own->limit->kind == &bucket_kind;
    int64_t room = own->limit->capacity + forgiven(run, step, &own->key);
    int64_t rate = is_bucket ? bucket_public_limit(own->limit).refill : 0;
    /* Without refill, Redis must still show every token that was granted. */
    if (is_bucket && rate == 0)
        room -= MAX(own->limit->capacity - spent_in_redis(run, &own->key), 0);
    int64_t end_us = 0;
    for (const struct asking *each = first; each < run->askings + run->asked; each++) {
        const struct step *other = &each->steps[step];
        if (!was_granted(each) || !key_equal(&other->key, &own->key) ||
            other->outcome.state.resets_at_s != own->outcome.state.resets_at_s)
            continue;
        room -= other->tokens;
        end_us = MAX(end_us, each->answered_us);
        /* A daemon's idea of Redis's clock may lag by the way back. */
        int64_t span_us = end_us - first->asked_us + run->scene.network.round_trip_us / 2;
        if (room + rate * span_us / RL_SECOND < 0)
            return false;
    }
    return true;
}

static void assert_sound(struct run *run, unsigned seed)
{
    /* Each costs a pass over all the others, so a long run is sampled. */
    for (size_t i = 0; i < run->asked; i += 1 + run->asked / 100) {
        const struct asking *each = &run->askings[i];
        if (!each->answered_us || each->answered_us - each->asked_us > 100000)
            fail_msg("seed %u: a request outlived the timeout", seed);
        for (size_t step = 0; step < each->request.transaction.count && was_granted(each); step++) {
            if (!stays_within_limit(run, each, step))
                fail_msg("seed %u: a token too many", seed);
        }
    }
    for (size_t i = 0; i < run->fleet.count; i++)
        assert_int_equal(run->fleet.daemons[i]->queue.step_count, 0);
}

TEST(no_delay_loss_expiry_or_failover_makes_a_token)
{
    for (unsigned seed = 0; seed < 2000; seed++) {
        timeline_start(START_US, seed);
        struct scene scene = {.daemons = (size_t)draw(2, 5), .requests = 80};
        scene.network.round_trip_us = draw(100, 10000);
        scene.network.is_cluster = draw(0, 1);
        scene.network.faults_percent = (int)draw(0, 10);
        for (size_t i = 0; i < 2; i++) {
            int64_t capacity = draw(1, 40);
            int64_t per_second = draw(-200, 300);
            scene.limits[i] =
                draw(0, 2) ? bucket(capacity, MAX(per_second, 0)) : quota_each_second(capacity);
        }
        scene.users = draw(0, 3);
        scene.mean_gap_us = draw(100, 5000);
        scene.is_varied = draw(0, 1);
        struct run *run = play(scene);
        assert_sound(run, seed);
        run_destroy(run);
    }
}

static void assert_serves_all(struct scene scene, unsigned seed)
{
    struct run *run = play(scene);
    assert_sound(run, seed);
    int64_t granted = 0;
    for (const struct asking *each = run->askings; each < run->askings + run->asked; each++) {
        if (each->request.fault)
            fail_msg("seed %u: %s", seed, each->request.fault);
        granted += was_granted(each);
    }
    if (granted * 100 < run->granted_alone * 99)
        fail_msg("seed %u: %lld granted of %lld", seed, (long long)granted,
                 (long long)run->granted_alone);
    run_destroy(run);
}

/* 2,000 requests a second, against limits far above that, near it and far below. */
TEST(sixteen_daemons_at_five_milliseconds_grant_what_one_would)
{
    const struct limit limits[] = {
        bucket(100000, 0), bucket(1000, 0), bucket(100, 2000),      bucket(20, 3000),
        bucket(100, 1000), bucket(10, 300), quota_each_second(700), quota_each_second(100000),
    };
    for (unsigned seed = 0; seed < 3 * LENGTH_OF(limits); seed++) {
        unsigned form = seed / LENGTH_OF(limits);
        timeline_start(START_US, seed);
        assert_serves_all((struct scene){MAX_DAEMONS,
                                         {.round_trip_us = 5000, .is_cluster = form == 2},
                                         {limits[seed % LENGTH_OF(limits)], bucket(1000, 100)},
                                         .users = form ? MAX_USERS - 1 : 0,
                                         .requests = 10000,
                                         .mean_gap_us = 500,
                                         .is_routed = form == 2},
                          seed);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(no_delay_loss_expiry_or_failover_makes_a_token),
        cmocka_unit_test(sixteen_daemons_at_five_milliseconds_grant_what_one_would),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
