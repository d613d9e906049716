#include "api/replay.h"

#include "api/operations.h"

#define MAX_VALUE_TOKENS 64
#define EVENTS_AT_ONCE 32
#define CACHED_BYTES ((size_t)1 << 20) /* a smaller table gains nothing from prefetching */
#define MAX_UNITLESS_STAMP_US (INT64_C(9000000000000) * RL_SECOND)
#define MAX_SECONDS_STAMP_US ((INT64_C(1) << 32) * RL_SECOND - 1)

struct replay {
    struct text request;
    bool needs_op;
    const struct settings *settings;
    const struct policy *policy;
    struct policy own_policy;
    bool in_seconds;
    struct arena arena;
    struct rl_table *table;
    size_t decided;
};

/* Events are read a few ahead of being decided, so that their buckets can be fetched together. */
struct events {
    size_t count;
    struct rl_step steps[EVENTS_AT_ONCE];
    int64_t stamps_us[EVENTS_AT_ONCE];
    uint64_t hashes[EVENTS_AT_ONCE];
};

static const char *next_name(struct json_cursor *cursor, struct arena *arena, struct error *error)
{
    const char *start = cursor->at;
    const cJSON *name = json_next_value(cursor, arena, error);
    if (name && !json_is(name, cJSON_String)) {
        json_syntax_error(cursor, start, "a name in double quotes was expected", error);
        return NULL;
    }
    return name && json_expect(cursor, ':', "a colon was expected", error) ? name->valuestring
                                                                           : NULL;
}

bool replay_recognise(struct text request, struct arena *arena)
{
    struct json_cursor cursor = json_cursor_at(request, MAX_VALUE_TOKENS);
    struct error ignored;
    for (size_t i = 0; i < FIELD_COUNT && json_accept(&cursor, i ? ',' : '{'); i++) {
        const char *name = next_name(&cursor, arena, &ignored);
        if (name && strcmp(name, "events") == 0)
            return true;
        if (!name || !json_next_value(&cursor, arena, &ignored))
            break;
    }
    return false;
}

static bool ends_with_array(const struct json_cursor *cursor)
{
    struct text rest = text_trim(text_between(cursor->at, cursor->end));
    if (rest.length == 0 || rest.bytes[--rest.length] != '}')
        return false;
    rest = text_trim(rest);
    return rest.length > 0 && rest.bytes[rest.length - 1] == ']';
}

/* Where a replay's events lie. */
struct event_list {
    struct json_cursor cursor;
    bool is_assumed_last; /* so what follows it has not been read */
};

/* Gathers the members in `object`, with an empty array standing in for the events. */
static bool read_members(struct json_cursor cursor, struct arena *arena, cJSON *object,
                         bool may_assume, struct event_list *events, struct error *error)
{
    if (!json_expect(&cursor, '{', "a replay is an object, which starts with {", error))
        return false;
    for (size_t count = 0; count <= FIELD_COUNT && !json_accept(&cursor, '}'); count++) {
        if (count > 0 && !json_expect(&cursor, ',', "a comma or } was expected", error))
            return false;
        const char *name = next_name(&cursor, arena, error);
        if (!name)
            return false;
        struct json_cursor value = cursor;
        bool is_events = strcmp(name, "events") == 0 && json_accept(&value, '[');
        cJSON *member = is_events ? arena_zeroed(arena, sizeof(*member))
                                  : (cJSON *)json_next_value(&cursor, arena, error);
        if (!member)
            return is_events && FAIL_NO_MEMORY(error);
        member->string = (char *)name;
        cJSON_AddItemToArray(object, member);
        if (!is_events)
            continue;

        member->type = cJSON_Array;
        events->cursor = value;
        /* No other member is an array, so nothing valid follows: the events are read only once. */
        events->is_assumed_last = may_assume && ends_with_array(&cursor);
        if (events->is_assumed_last)
            return true;
        if (!json_skip_array(&value, "events", error))
            return false;
        cursor = value;
    }
    /* With too many members, one is repeated or unknown, which is the better thing to say. */
    return cJSON_GetArraySize(object) > FIELD_COUNT || json_expect_end(&cursor, error);
}

static bool choose_limit(struct replay *replay, const cJSON *object, struct error *error)
{
    struct fields fields;
    if (!fields_collect(&fields, object, OPERATION_REPLAY->name, OPERATION_REPLAY->fields, error))
        return false;
    if (replay->needs_op && !fields.of[FIELD_OP])
        return FAIL(error, "unknown field \"events\"; a replay needs \"op\":\"replay\"");
    if (!fields.of[FIELD_EVENTS] || !json_is(fields.of[FIELD_EVENTS], cJSON_Array))
        return FAIL(error, "events must be an array of [user, timestamp, tokens]");

    replay->in_seconds = fields.of[FIELD_POLICY] || fields.of[FIELD_PERIOD];
    if (fields.of[FIELD_POLICY] && !fields_bring_limit(&fields)) {
        replay->policy = fields_policy(&fields, replay->settings, error);
        return replay->policy != NULL;
    }
    replay->policy = &replay->own_policy;
    return fields_own_limit(&fields, &replay->own_policy.limit, error) &&
           work_out_rate(&replay->own_policy.limit, error);
}

static bool read_event(struct replay *replay, const cJSON *event, struct rl_step *step,
                       int64_t *stamp_us, struct error *error)
{
    const cJSON *name = json_is(event, cJSON_Array) ? event->child : NULL;
    const cJSON *timestamp = name ? name->next : NULL;
    const cJSON *tokens = timestamp ? timestamp->next : NULL;
    if (!timestamp || (tokens && tokens->next))
        return FAIL(error, "an event must be [user, timestamp, tokens]");

    struct text user;
    if (!read_user(name, 0, &replay->arena, &user, error) ||
        !read_timestamp(timestamp, stamp_us, error))
        return false;
    if (replay->in_seconds && *stamp_us > MAX_SECONDS_STAMP_US)
        return FAIL(error, "timestamp must be below 2^32: with period or policy it is in seconds");
    if (*stamp_us > MAX_UNITLESS_STAMP_US)
        return FAIL(error, "timestamp must be at most 9e12");

    settings_aim(replay->settings, replay->policy, user, step);
    settings_override(replay->settings, step);
    step->shadow = false;
    return !tokens || json_is(tokens, cJSON_NULL) ||
           read_whole(tokens, "tokens", 1, RL_MAX_TOKENS, &step->tokens, error);
}

static bool decide(struct replay *replay, struct events *events, struct buffer *out,
                   struct error *error)
{
    if (rl_table_usage(replay->table).bytes > CACHED_BYTES)
        rl_table_prefetch(replay->table, events->hashes, events->count);
    for (size_t i = 0; i < events->count; i++, replay->decided++) {
        struct rl_time time = {.stamp_us = events->stamps_us[i]};
        enum rl_status status = rl_table_apply(replay->table, &events->steps[i], 1, &time);
        if (status == RL_OUT_OF_ORDER)
            return FAIL_AS(error, ERROR_TIMESTAMP_OUT_OF_ORDER,
                           "events[%zu]: timestamp is before this user's previous one",
                           replay->decided);
        if (status != RL_OK)
            return FAIL_NO_MEMORY(error);
        if (events->steps[i].allowed)
            buffer_put(out, "true,");
        else
            buffer_put(out, "false,");
    }
    events->count = 0;
    arena_reset(&replay->arena);
    return true;
}

static bool run_events(struct replay *replay, struct json_cursor *cursor, struct buffer *out,
                       struct error *error)
{
    struct events events;
    events.count = 0;
    for (size_t index = 0; !json_accept(cursor, ']'); index++) {
        size_t slot = events.count;
        const cJSON *event = NULL;
        if (index == 0 || json_expect(cursor, ',', "a comma or ] was expected", error))
            event = json_next_value(cursor, &replay->arena, error);
        /* If an earlier event is out of order, that is the error to give. */
        if (!event ||
            !read_event(replay, event, &events.steps[slot], &events.stamps_us[slot], error))
            return decide(replay, &events, out, error) && FAIL_IN(error, "events[%zu]: ", index);
        events.hashes[slot] = events.steps[slot].key.hash;
        if (++events.count == EVENTS_AT_ONCE && !decide(replay, &events, out, error))
            return false;
    }
    return decide(replay, &events, out, error);
}

static bool read_head(struct replay *replay, bool may_assume, struct event_list *events,
                      struct error *error)
{
    cJSON object = {.type = cJSON_Object};
    struct json_cursor cursor = json_cursor_at(replay->request, MAX_VALUE_TOKENS);
    return read_members(cursor, &replay->arena, &object, may_assume, events, error) &&
           choose_limit(replay, &object, error);
}

/* The cause may lie behind the events, where only a reading of everything can name it. Is false. */
static bool name_the_cause(struct replay *replay, struct event_list *events, struct error *error)
{
    if (events->is_assumed_last)
        read_head(replay, false, events, error);
    return false;
}

static bool run(struct replay *replay, struct buffer *out, struct error *error)
{
    struct event_list events = {0};
    if (!read_head(replay, true, &events, error))
        return name_the_cause(replay, &events, error);
    buffer_put(out, "{\"results\":[");
    if (!run_events(replay, &events.cursor, out, error))
        return false;
    if (events.is_assumed_last && (!json_expect(&events.cursor, '}', "a } was expected", error) ||
                                   !json_expect_end(&events.cursor, error)))
        return name_the_cause(replay, &events, error);
    if (out->failed)
        return FAIL_NO_MEMORY(error);
    out->length -= replay->decided > 0; /* the last comma */
    buffer_put(out, "]}");
    return !out->failed || FAIL_NO_MEMORY(error);
}

bool replay_run(struct text request, const struct settings *settings, bool needs_op,
                struct buffer *out, struct error *error)
{
    struct replay replay = {
        .request = request,
        .needs_op = needs_op,
        .settings = settings,
        .table = rl_table_create(
            &(struct rl_table_options){.seed = settings->seed, .shard_count = 1, .unlocked = true}),
    };
    bool done = replay.table ? run(&replay, out, error) : FAIL_NO_MEMORY(error);
    rl_table_destroy(replay.table);
    arena_finish(&replay.arena);
    return done;
}
