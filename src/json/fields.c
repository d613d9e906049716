#include "json/fields.h"

#include "json/values.h"

static const char *const field_names[FIELD_COUNT] = {
    [FIELD_USER] = "user",
    [FIELD_TOKENS] = "tokens",
    [FIELD_POLICY] = "policy",
    [FIELD_TIMESTAMP] = "timestamp",
    [FIELD_CAPACITY] = "capacity",
    [FIELD_REFILL] = "refill",
    [FIELD_PERIOD] = "period",
    [FIELD_MAX_WAIT] = "max_wait",
    [FIELD_ALL] = "all",
    [FIELD_EVENTS] = "events",
    [FIELD_TOKEN] = "token",
    [FIELD_OP] = "op",
    [FIELD_RESET_DAY] = "reset_day",
    [FIELD_PLAN] = "plan",
    [FIELD_ID] = "id",
    [FIELD_TTL] = "ttl",
    [FIELD_FOR] = "for",
};

const char *fields_first_name(uint32_t fields)
{
    return field_names[__builtin_ctz(fields)];
}

/* Returns FIELD_COUNT for an unknown name. Unrolled, each comparison is with a constant. */
static enum field field_named(struct text name)
{
#pragma GCC unroll 32
    for (enum field field = 0; field < FIELD_COUNT; field++) {
        if (text_is(name, field_names[field]))
            return field;
    }
    return FIELD_COUNT;
}

void fields_init(struct fields *fields)
{
#pragma GCC unroll 32
    for (enum field field = 0; field < FIELD_COUNT; field++)
        fields->of[field] = NULL;
    fields->given = fields->named = fields->repeated = 0;
    fields->unknown.bytes = NULL;
    fields->is_object = true;
    fields->stopped_at_events = false;
}

static void note(struct fields *fields, enum field field, struct text name)
{
    if (field == FIELD_COUNT) {
        if (!fields->unknown.bytes)
            fields->unknown = name;
        return;
    }
    uint32_t bit = 1U << field;
    fields->repeated |= fields->named & bit;
    fields->named |= bit;
    if (!json_is(&fields->values[field], cJSON_NULL)) {
        fields->values[field].string = (char *)field_names[field];
        fields->of[field] = &fields->values[field];
        fields->given |= bit;
    }
}

void fields_add_text(struct fields *fields, struct text name, struct text value)
{
    enum field field = field_named(name);
    if (field < FIELD_COUNT)
        fields->values[field] = (cJSON){
            .type = cJSON_Raw, .valuestring = (char *)value.bytes, .valueint = (int)value.length};
    note(fields, field, name);
}

__attribute__((flatten)) static bool read_members(struct fields *fields, struct json_cursor *cursor,
                                                  size_t index, bool stops_at_events,
                                                  struct arena *arena, struct error *error)
{
    for (; json_has_item(cursor, index, '}', error); index++) {
        struct text name;
        if (!json_read_name(cursor, arena, &name, error))
            return false;
        enum field field = field_named(name);
        if (field == FIELD_EVENTS && stops_at_events && json_peek(cursor) == '[') {
            fields->values[field].type = JSON_UNREAD_ARRAY;
            fields->stopped_at_events = true;
            note(fields, field, name);
            return true;
        }
        cJSON unwanted;
        if (!json_read_value(cursor, arena,
                             field < FIELD_COUNT ? &fields->values[field] : &unwanted, error))
            return false;
        note(fields, field, name);
    }
    return !cursor->failed;
}

static bool read_object(struct fields *fields, struct json_cursor *cursor, bool stops_at_events,
                        struct arena *arena, struct error *error)
{
    fields_init(fields);
    if (json_enter(cursor, '{'))
        return read_members(fields, cursor, 0, stops_at_events, arena, error);
    struct json_token token;
    fields->is_object = false;
    return json_scan_value(cursor, &token, error);
}

bool fields_read(struct fields *fields, struct json_cursor *cursor, struct arena *arena,
                 struct error *error)
{
    return read_object(fields, cursor, false, arena, error);
}

bool fields_read_up_to_events(struct fields *fields, struct json_cursor *cursor,
                              struct arena *arena, struct error *error)
{
    return read_object(fields, cursor, true, arena, error);
}

bool fields_read_after_events(struct fields *fields, struct json_cursor *cursor,
                              struct arena *arena, struct error *error)
{
    return read_members(fields, cursor, 1, false, arena, error);
}

bool fields_check(const struct fields *fields, const char *operation, uint32_t allowed,
                  struct error *error)
{
    allowed |= TAKES(OP);
    if (!fields->is_object)
        return FAIL(error, "expected a JSON object");
    const cJSON *op = fields->of[FIELD_OP];
    if (op && !(json_is(op, cJSON_String | cJSON_Raw) && text_is(json_text(op), operation)))
        return FAIL(error, "op must be \"%s\" here, or left out", operation);
    if (fields->unknown.bytes || (fields->named & ~allowed)) {
        struct text name = fields->unknown.bytes
                               ? fields->unknown
                               : text_of(fields_first_name(fields->named & ~allowed));
        return json_refuse_name(name, (struct json_names){field_names, FIELD_COUNT, allowed},
                                error);
    }
    return !fields->repeated ||
           FAIL(error, "repeated field \"%s\"", fields_first_name(fields->repeated));
}

bool fields_user(const struct fields *fields, struct arena *arena, struct text *user,
                 struct error *error)
{
    if (!fields->of[FIELD_USER])
        return FAIL(error, "user is missing: it is a string, or an integer");
    return read_user(fields->of[FIELD_USER], 1, arena, user, error);
}
