#include "api/top.h"

#include <ratelimit/limit.h>

#include "base/json_write.h"

#include <pthread.h>
#include <stdlib.h>
#include <sys/param.h>

#define GROUPS 64
#define SEATS 4
#define LEADERS 20
#define MINUTE_US (60 * RL_SECOND)

struct seat {
    uint64_t hash;
    uint64_t strength;
    uint32_t denials[TOP_MINUTES]; /* newest minute first */
    uint16_t user_length;
};

struct group {
    pthread_mutex_t mutex;
    int64_t minute;
    struct seat seats[SEATS];
};

struct top {
    struct group groups[GROUPS];
    char users[GROUPS][SEATS][RL_MAX_KEY_BYTES];
};

struct leader {
    uint64_t denials;
    size_t user_length;
    char user[RL_MAX_KEY_BYTES];
};

struct top *top_create(void)
{
    struct top *top = calloc(1, sizeof(*top));
    for (size_t i = 0; top && i < GROUPS; i++)
        pthread_mutex_init(&top->groups[i].mutex, NULL);
    return top;
}

void top_destroy(struct top *top)
{
    free(top);
}

static uint64_t denials_of(const struct seat *seat)
{
    uint64_t total = 0;
    for (size_t i = 0; i < TOP_MINUTES; i++)
        total += seat->denials[i];
    return total;
}

static void lock_and_age(struct group *group, int64_t now_us)
{
    pthread_mutex_lock(&group->mutex);
    int64_t minutes = MIN(now_us / MINUTE_US - group->minute, TOP_MINUTES);
    if (minutes <= 0)
        return;
    group->minute = now_us / MINUTE_US;
    for (struct seat *seat = group->seats; seat < group->seats + SEATS; seat++) {
        for (int64_t i = TOP_MINUTES - 1; i >= 0; i--)
            seat->denials[i] = i >= minutes ? seat->denials[i - minutes] : 0;
        seat->strength = MIN(seat->strength, denials_of(seat));
    }
}

void top_record(struct top *top, const struct rl_key *key, int64_t now_us)
{
    size_t index = key->hash % GROUPS;
    struct group *group = &top->groups[index];
    lock_and_age(group, now_us);

    struct seat *seat = group->seats;
    for (struct seat *other = seat + 1; other < group->seats + SEATS; other++) {
        if (seat->hash != key->hash &&
            (other->hash == key->hash || other->strength < seat->strength))
            seat = other;
    }
    if (seat->hash != key->hash && seat->strength == 0) {
        *seat = (struct seat){.hash = key->hash, .user_length = (uint16_t)key->user_length};
        memcpy(top->users[index][seat - group->seats], key->user, key->user_length);
    }
    if (seat->hash == key->hash) {
        seat->strength++;
        seat->denials[0]++;
    } else {
        seat->strength--;
    }
    pthread_mutex_unlock(&group->mutex);
}

static void rank(struct leader *leaders, uint64_t denials, struct text user)
{
    size_t place = LEADERS;
    while (place > 0 && leaders[place - 1].denials < denials)
        place--;
    if (place == LEADERS)
        return;
    memmove(&leaders[place + 1], &leaders[place], (LEADERS - 1 - place) * sizeof(*leaders));
    leaders[place].denials = denials;
    leaders[place].user_length = user.length;
    memcpy(leaders[place].user, user.bytes, user.length);
}

void top_put_leaders(struct top *top, int64_t now_us, struct buffer *out)
{
    struct leader leaders[LEADERS] = {0};
    for (size_t i = 0; top && i < GROUPS; i++) {
        struct group *group = &top->groups[i];
        lock_and_age(group, now_us);
        for (size_t j = 0; j < SEATS; j++)
            rank(leaders, denials_of(&group->seats[j]),
                 (struct text){top->users[i][j], group->seats[j].user_length});
        pthread_mutex_unlock(&group->mutex);
    }

    buffer_put(out, "[");
    for (size_t i = 0; i < LEADERS && leaders[i].denials > 0; i++) {
        buffer_put(out, i ? ",{\"user\":" : "{\"user\":");
        json_put_string(out, (struct text){leaders[i].user, leaders[i].user_length});
        buffer_put(out, ",\"denied\":");
        buffer_put_integer(out, (int64_t)leaders[i].denials);
        buffer_put(out, "}");
    }
    buffer_put(out, "]");
}
