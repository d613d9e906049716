#include "server.h"

#include "base/decimal.h"
#include "store/redis/format.h"
#include "store/redis/hot.h"
#include "timeline.h"

#include <assert.h>
#include <sys/param.h>

#define ENDS_COMMIT 1
#define MARKS_IF_WRONG 2
#define GENERATION_END offsetof(struct hot_head, level)

struct item {
    struct stored *stored;
    unsigned flags;
    struct text guess;
    struct text next;
    int64_t ttl_ms;
    double level;
    double taken;
};

static struct text join(struct server *server, struct text a, struct text b)
{
    char *bytes = arena_allocate(server->arena, a.length + b.length + 1);
    memcpy(mempcpy(bytes, a.bytes, a.length), b.bytes, b.length);
    return (struct text){bytes, a.length + b.length};
}

static void reply_with(struct server *server, redisReply *list, int64_t integer, struct text text)
{
    redisReply *element = arena_allocate(server->arena, sizeof(*element));
    *element = (redisReply){.integer = integer, .str = (char *)text.bytes, .len = text.length};
    assert(list->element);
    list->element[list->elements++] = element;
}

static struct stored *find(struct server *server, struct text key)
{
    struct stored *stored = server->keys;
    while (stored < server->keys + server->count && !text_equal(stored->key, key))
        stored++;
    if (stored == server->keys + server->count) {
        assert(server->count < MAX_SERVER_KEYS);
        server->keys[server->count++] = (struct stored){join(server, key, text_of(""))};
    }
    if (stored->expires_us <= timeline_now_us())
        stored->value = text_of("");
    return stored;
}

struct text server_get(struct server *server, struct text key)
{
    return find(server, key)->value;
}

static void set(const struct item *item, struct text value)
{
    item->stored->value = value;
    item->stored->expires_us = item->ttl_ms ? timeline_now_us() + item->ttl_ms * 1000 : RL_NEVER;
}

static bool is_unmarked(struct text value)
{
    return value.length > 0 && (uint8_t)value.bytes[value.length - 1] < 128;
}

static bool will_do(const struct item *item, bool is_takes)
{
    struct text held = item->stored->value;
    if (text_equal(held, item->guess) || (is_takes && item->next.length == 0))
        return true;
    return is_takes && held.length > GENERATION_END && is_unmarked(held) &&
           memcmp(held.bytes, item->next.bytes, GENERATION_END) == 0 &&
           held.length + 2 * sizeof(struct hot_take) <= MAX_VALUE_BYTES;
}

static struct text shorten(struct server *server, const struct item *item)
{
    const size_t size = sizeof(struct hot_take);
    struct text held = item->stored->value;
    if (text_equal(held, item->guess))
        return item->next;
    const char *seen =
        memmem(held.bytes, held.length, item->guess.bytes + item->guess.length - size, size);
    return seen ? join(server, item->next, text_between(seen + size, held.bytes + held.length))
                : held;
}

static void rise(struct hot_head *gauge, double until_us)
{
    gauge->level =
        MIN(gauge->level + MAX(until_us - gauge->at_us, 0) * gauge->rate, gauge->capacity);
    gauge->at_us = MAX(gauge->at_us, until_us);
}

static double level_of(struct text value)
{
    struct hot_head gauge;
    struct hot_take take;
    memcpy(&gauge, value.bytes, sizeof(gauge));
    for (size_t at = sizeof(gauge) + gauge.record_length; at < value.length; at += sizeof(take)) {
        memcpy(&take, value.bytes + at, sizeof(take));
        rise(&gauge, take.at_us);
        gauge.level -= take.tokens;
    }
    rise(&gauge, (double)timeline_now_us());
    return (double)timeline_now_us() < gauge.ends_us ? gauge.level : -1;
}

static struct text grant(struct server *server, struct item *items, struct text demands)
{
    char *grants = arena_allocate(server->arena, demands.length + 1);
    size_t length = 0;
    while (demands.length > 0) {
        const struct hot_claim *claims = (const struct hot_claim *)(demands.bytes + 1);
        size_t count = (size_t)(uint8_t)demands.bytes[0];
        bool fits = true;
        for (size_t i = 0; i < count; i++) {
            const struct item *item = &items[claims[i].key - 1];
            fits &= item->taken + claims[i].tokens <= item->level;
        }
        for (size_t i = 0; i < count && fits; i++)
            items[claims[i].key - 1].taken += claims[i].tokens;
        grants[length++] = fits ? '1' : '0';
        demands = text_after(demands, 1 + count * sizeof(*claims));
    }
    return (struct text){grants, length};
}

/* `more` is the demands and the writer. */
static void take(struct server *server, struct item *items, size_t count, const struct text *more,
                 redisReply *reply)
{
    for (struct item *item = items; item < items + count; item++) {
        bool is_demanded = item->next.length > 0;
        item->next = is_demanded ? shorten(server, item) : item->stored->value;
        item->level = is_demanded ? level_of(item->next) : -1;
    }
    reply_with(server, reply, 0, text_of(""));
    reply_with(server, reply, timeline_now_us(), text_of(""));
    reply_with(server, reply, 0, grant(server, items, more[0]));
    for (struct item *item = items; item < items + count; item++) {
        struct hot_take take = {(double)timeline_now_us(), item->taken};
        memcpy((char *)&take + offsetof(struct hot_take, writer), more[1].bytes, WRITER_BYTES);
        if (item->taken > 0)
            set(item, join(server, item->next, (struct text){(char *)&take, sizeof(take)}));
        reply_with(server, reply, 0, item->next);
        reply_with(server, reply, 0, item->stored->value);
    }
}

/* Returns whether it has marked the value. */
static bool mark(struct server *server, const struct item *item, struct text mark, bool is_takes)
{
    struct text held = item->stored->value;
    bool marks = (item->flags & MARKS_IF_WRONG) && is_unmarked(held) && item->guess.length > 0 &&
                 held.bytes[0] == item->guess.bytes[0] &&
                 !(is_takes && text_starts_with(held, HOT_FORMAT));
    if (marks)
        item->stored->value = join(server, held, mark);
    return marks;
}

redisReply *server_run(struct server *server, const struct text *words, size_t word_count)
{
    int64_t number = 0;
    decimal_parse_integer(words[2], 1, INT32_MAX, &number);
    size_t count = (size_t)number;
    const struct text *arguments = words + 3 + count;
    bool is_takes = word_count > 5 + 4 * count;
    struct item *items = arena_allocate(server->arena, count * sizeof(*items));
    redisReply *reply = arena_allocate(server->arena, sizeof(*reply));
    *reply = (redisReply){
        REDIS_REPLY_ARRAY,
        .element = arena_allocate(server->arena, (3 + 2 * count) * sizeof(redisReply *))};

    bool is_right = true;
    for (size_t i = 0, first = 0; i < count; i++) {
        const struct text *own = arguments + 2 + 3 * i;
        struct item *item = &items[i];
        *item = (struct item){find(server, words[3 + i]), (uint8_t)arguments[0].bytes[i] % 4U,
                              own[0], own[1]};
        decimal_parse_integer(own[2], 0, INT64_MAX, &item->ttl_ms);
        if (!will_do(item, is_takes)) {
            int64_t index = (int64_t)i + 1;
            reply_with(server, reply, mark(server, item, arguments[1], is_takes) ? -index : index,
                       text_of(""));
            reply_with(server, reply, 0, item->stored->value);
            is_right = false;
        }
        if (!(item->flags & ENDS_COMMIT) || is_takes)
            continue;
        for (; first <= i; first++) {
            if (is_right && !text_equal(items[first].next, items[first].guess))
                set(&items[first], items[first].next);
        }
        is_right = true;
    }
    if (is_takes && is_right)
        take(server, items, count, arguments + 2 + 3 * count, reply);
    return reply;
}
