#include "metrics/top.h"

#include <ratelimit/limit.h>

#include "json/write.h"

#include <pthread.h>
#include <stdlib.h>
#include <sys/param.h>

#define SETS 64
#define ROWS_PER_SET 4
#define LEADERS 20
#define MINUTE_US (60 * RL_SECOND)

struct row {
    uint64_t hash;
    uint64_t strength;
    uint32_t denials[TOP_MINUTES]; /* newest minute first */
    uint16_t user_length;
};

struct set {
    pthread_mutex_t mutex;
    int64_t minute;
    struct row rows[ROWS_PER_SET];
};

struct top {
    struct set sets[SETS];
    char users[SETS][ROWS_PER_SET][RL_MAX_KEY_BYTES];
};

struct leader {
    uint64_t denials;
    size_t user_length;
    char user[RL_MAX_KEY_BYTES];
};

struct top *top_create(void)
{
    struct top *top = calloc(1, sizeof(*top));
    for (size_t i = 0; top && i < SETS; i++)
        pthread_mutex_init(&top->sets[i].mutex, NULL);
    return top;
}

void top_destroy(struct top *top)
{
    free(top);
}

static uint64_t denials_of(const struct row *row)
{
    uint64_t total = 0;
    for (size_t i = 0; i < TOP_MINUTES; i++)
        total += row->denials[i];
    return total;
}

static void lock_and_age(struct set *set, int64_t now_us)
{
    pthread_mutex_lock(&set->mutex);
    int64_t minutes = MIN(now_us / MINUTE_US - set->minute, TOP_MINUTES);
    if (minutes <= 0)
        return;
    set->minute = now_us / MINUTE_US;
    for (struct row *row = set->rows; row < set->rows + ROWS_PER_SET; row++) {
        for (int64_t i = TOP_MINUTES - 1; i >= 0; i--)
            row->denials[i] = i >= minutes ? row->denials[i - minutes] : 0;
        row->strength = MIN(row->strength, denials_of(row));
    }
}

void top_record(struct top *top, const struct key *key, int64_t now_us)
{
    size_t index = key->hash % SETS;
    struct set *set = &top->sets[index];
    lock_and_age(set, now_us);

    struct row *row = set->rows;
    for (struct row *other = row + 1; other < set->rows + ROWS_PER_SET; other++) {
        if (row->hash != key->hash && (other->hash == key->hash || other->strength < row->strength))
            row = other;
    }
    if (row->hash != key->hash && row->strength == 0) {
        *row = (struct row){.hash = key->hash, .user_length = (uint16_t)key->user_length};
        memcpy(top->users[index][row - set->rows], key->user, key->user_length);
    }
    if (row->hash == key->hash) {
        row->strength++;
        row->denials[0]++;
    } else {
        row->strength--;
    }
    pthread_mutex_unlock(&set->mutex);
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
    for (size_t i = 0; top && i < SETS; i++) {
        struct set *set = &top->sets[i];
        lock_and_age(set, now_us);
        for (size_t j = 0; j < ROWS_PER_SET; j++)
            rank(leaders, denials_of(&set->rows[j]),
                 (struct text){top->users[i][j], set->rows[j].user_length});
        pthread_mutex_unlock(&set->mutex);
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
