#include "replay/replay.h"

#include "core/table.h"
#include "policy/limits.h"
#include "json/values.h"

#include <sys/param.h>

#define EVENTS_AT_ONCE 32
#define TEXT_BYTES_PER_SHARD ((size_t)4 << 20) /* growing a shard needs its memory twice */
#define CACHED_BYTES ((size_t)1 << 18)         /* a smaller table gains nothing from prefetching */
#define TEXT_BYTES_PER_LIKELY_USER 256
#define MAX_LIKELY_USERS 16384
#define MAX_UNITLESS_STAMP_US (INT64_C(9000000000000) * RL_SECOND)
#define MAX_SECONDS_STAMP_US ((INT64_C(1) << 32) * RL_SECOND - 1)

struct replay {
    const struct replay_request *request;
    const struct settings *settings;
    struct fields fields;
    const struct policy *policy;
    struct policy own_policy;
    bool in_seconds;
    struct arena arena;
    struct table *table;
    size_t decided;

    /* Events are read a few ahead of being decided, so that their buckets are fetched together. */
    struct arena names;
    size_t pending;
    struct step steps[EVENTS_AT_ONCE];
    int64_t stamps_us[EVENTS_AT_ONCE];
    uint64_t hashes[EVENTS_AT_ONCE];
};

static bool choose_limit(struct replay *replay, struct error *error)
{
    const struct fields *fields = &replay->fields;
    if (!fields_check(fields, "replay", REPLAY_FIELDS, error))
        return false;
    if (replay->request->needs_op && !fields->of[FIELD_OP])
        return FAIL(error, "unknown field \"events\"; a replay needs \"op\":\"replay\"");
    if (!fields->stopped_at_events)
        return FAIL(error, "events must be an array of [user, timestamp, tokens]");

    replay->in_seconds = fields->of[FIELD_POLICY] || fields->of[FIELD_PERIOD];
    if (!fields->of[FIELD_POLICY]) {
        replay->policy = &replay->own_policy;
        return limit_read(limit_members_of(fields), &replay->own_policy.limit, error) &&
               limit_derive(&replay->own_policy.limit, error);
    }
    if (fields->given & TAKES_OWN_LIMIT)
        return FAIL(error, "give either policy, or capacity, refill and period; not both");
    replay->policy = settings_policy(replay->settings, fields->of[FIELD_POLICY], error);
    if (!replay->policy)
        return false;
    if (replay->policy->members)
        return FAIL(error, "%s is a group: replay each of its members", replay->policy->name.text);
    if (replay->policy->limit.kind->is_lease)
        return FAIL(error, "%s is a lease, and events do not say when they end",
                    replay->policy->name.text);
    return true;
}

static bool read_event(struct replay *replay, struct json_cursor *cursor, struct error *error)
{
    enum {
        USER,
        TIMESTAMP,
        TOKENS,
        TOO_MANY
    };
    cJSON items[TOO_MANY + 1];
    size_t count = 0;
    if (json_enter(cursor, '[')) {
        for (; count <= TOO_MANY && json_has_item(cursor, count, ']', error); count++) {
            if (!json_read_value(cursor, &replay->names, &items[count], error))
                return false;
        }
    }
    if (cursor->failed)
        return false;
    if (count <= TIMESTAMP || count > TOO_MANY)
        return FAIL(error, "an event must be [user, timestamp, tokens]");

    struct text user;
    int64_t stamp_us;
    int64_t tokens = 1;
    if (!read_user(&items[USER], 0, &replay->names, &user, error) ||
        !read_timestamp(&items[TIMESTAMP], &stamp_us, error))
        return false;
    if (replay->in_seconds && stamp_us > MAX_SECONDS_STAMP_US)
        return FAIL(error, "timestamp must be below 2^32: with period or policy it is in seconds");
    if (stamp_us > MAX_UNITLESS_STAMP_US)
        return FAIL(error, "timestamp must be at most 9e12");
    if (count > TOKENS && !json_is(&items[TOKENS], cJSON_NULL) &&
        !read_whole(&items[TOKENS], "tokens", 0, RL_MAX_TOKENS, &tokens, error))
        return false;

    struct step *step = &replay->steps[replay->pending];
    step_init_for(step, &replay->settings->seed, replay->policy, user, tokens);
    step_apply_override(step);
    step->shadow = false;
    replay->stamps_us[replay->pending] = stamp_us;
    replay->hashes[replay->pending++] = step->key.hash;
    return true;
}

static bool refuse_event(const struct replay *replay, enum failure failure, struct error *error)
{
    if (failure == FAILURE_OUT_OF_ORDER)
        return FAIL_AS(error, ERROR_TIMESTAMP_OUT_OF_ORDER,
                       "events[%zu]: timestamp is before this user's previous one",
                       replay->decided);
    return FAIL_NO_MEMORY(error);
}

static bool decide_pending(struct replay *replay, struct buffer *out, struct error *error)
{
    size_t bytes = table_bytes(replay->table);
    size_t max_bytes = replay->request->max_table_bytes;
    if (max_bytes > 0 && bytes > max_bytes)
        return FAIL_AS(error, ERROR_TOO_LARGE,
                       "events[%zu]: the replay's buckets take over %zu MiB; split it by user, or "
                       "run ratelimitd replay",
                       replay->decided, max_bytes >> 20);
    if (bytes > CACHED_BYTES)
        table_prefetch(replay->table, replay->hashes, replay->pending, 0);

    struct transaction transaction = {.action = ACTION_CHECK, .detail = DETAIL_VERDICT, .count = 1};
    static const char results[][8] = {"false,", "true,"};
    char *to = buffer_begin(out, EVENTS_AT_ONCE * sizeof(*results));
    if (!to)
        return FAIL_NO_MEMORY(error);
    for (size_t i = 0; i < replay->pending; i++, replay->decided++) {
        transaction.steps = &replay->steps[i];
        transaction.moment.stamp_us = replay->stamps_us[i];
        enum failure failure = table_apply(replay->table, &transaction);
        if (failure)
            return refuse_event(replay, failure, error);
        bool allowed = transaction.steps->outcome.allowed;
        memcpy(to, results[allowed], sizeof(*results));
        to += strlen("false,") - allowed;
    }
    buffer_end(out, to);
    replay->pending = 0;
    arena_reset(&replay->names);
    return true;
}

__attribute__((flatten)) static bool read_some_events(struct replay *replay,
                                                      struct json_cursor *cursor, bool *has_more,
                                                      struct error *error)
{
    while (replay->pending < EVENTS_AT_ONCE &&
           (*has_more = json_has_item(cursor, replay->decided + replay->pending, ']', error))) {
        if (!read_event(replay, cursor, error))
            return false;
    }
    return !cursor->failed;
}

static bool run_events(struct replay *replay, struct json_cursor *cursor, struct buffer *out,
                       struct error *error)
{
    json_enter(cursor, '[');
    buffer_put(out, "{\"results\":[");
    for (bool has_more = true; has_more;) {
        bool are_valid = read_some_events(replay, cursor, &has_more, error);
        /* If an earlier event is out of order, that is the error to give. */
        if (!decide_pending(replay, out, error))
            return false;
        if (!are_valid)
            return FAIL_IN(error, "events[%zu]: ", replay->decided);
    }
    out->length -= replay->decided > 0; /* the last comma */
    buffer_put(out, "]}");
    return !out->failed || FAIL_NO_MEMORY(error);
}

static bool skip_events(struct json_cursor *cursor, struct error *error)
{
    struct json_token event;
    size_t index = 0;
    json_enter(cursor, '[');
    while (json_has_item(cursor, index, ']', error) && json_scan_value(cursor, &event, error))
        index++;
    return !cursor->failed || FAIL_IN(error, "events[%zu]: ", index);
}

static bool read_rest(struct replay *replay, struct json_cursor *cursor, struct error *error)
{
    return fields_read_after_events(&replay->fields, cursor, &replay->arena, error) &&
           json_scan_end(cursor, error) && choose_limit(replay, error);
}

static bool ends_with_array(struct text text)
{
    text = text_trim_end(text);
    if (text.length == 0 || text.bytes[--text.length] != '}')
        return false;
    text = text_trim_end(text);
    return text.length > 0 && text.bytes[text.length - 1] == ']';
}

static bool run(struct replay *replay, struct buffer *out, struct error *error)
{
    struct json_cursor cursor = json_cursor_at(replay->request->text);
    if (!fields_read_up_to_events(&replay->fields, &cursor, &replay->arena, error))
        return false;
    if (!replay->fields.stopped_at_events)
        return json_scan_end(&cursor, error) && choose_limit(replay, error);

    /* No other field is an array, so if the text ends with one, whatever follows the events is a
     * mistake, and they need be read only once. */
    if (ends_with_array(replay->request->text) && choose_limit(replay, error))
        return run_events(replay, &cursor, out, error) && read_rest(replay, &cursor, error);
    struct json_cursor events = cursor;
    return skip_events(&cursor, error) && read_rest(replay, &cursor, error) &&
           run_events(replay, &events, out, error);
}

bool replay_run(const struct replay_request *request, const struct settings *settings,
                struct buffer *out, struct error *error)
{
    struct replay replay = {
        .request = request,
        .settings = settings,
        .table = table_create(&(struct table_options){
            .seed = settings->seed,
            .shard_count = MIN(request->text.length / TEXT_BYTES_PER_SHARD + 1, MAX_SHARDS),
            .likely_records =
                MIN(request->text.length / TEXT_BYTES_PER_LIKELY_USER, MAX_LIKELY_USERS),
            .unlocked = true,
        }),
    };
    if (!replay.table)
        return FAIL_NO_MEMORY(error);
    bool done = run(&replay, out, error);
    table_destroy(replay.table);
    arena_finish(&replay.arena);
    arena_finish(&replay.names);
    return done;
}
