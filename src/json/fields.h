/* A request's fields, from a JSON object or a query. */
#pragma once

#include "json/read.h"

enum field {
    FIELD_USER,
    FIELD_TOKENS,
    FIELD_POLICY,
    FIELD_TIMESTAMP,
    FIELD_CAPACITY, /* a limit's members follow it */
    FIELD_REFILL,
    FIELD_PERIOD,
    FIELD_RESET_DAY,
    FIELD_PLAN,
    FIELD_MAX_WAIT,
    FIELD_ID,
    FIELD_TTL,
    FIELD_FOR,
    FIELD_ALL,
    FIELD_EVENTS,
    FIELD_TOKEN,
    FIELD_OP,
    FIELD_COUNT,
};

#define LIMIT_FIELD_COUNT (FIELD_PLAN - FIELD_CAPACITY)

#define TAKES(field) (1U << FIELD_##field)
#define TAKES_OWN_LIMIT (TAKES(CAPACITY) | TAKES(REFILL) | TAKES(PERIOD))
#define TAKES_TERMS (TAKES_OWN_LIMIT | TAKES(RESET_DAY))

/* Reading notes what is wrong with the names, and fields_check reports it: only then is the
 * operation known. */
struct fields {
    const cJSON *of[FIELD_COUNT]; /* NULL where one is left out, or null */
    uint32_t given;               /* a bit for each of those */
    uint32_t named;               /* the same, with those that are null */
    uint32_t repeated;
    struct text unknown;
    bool is_object;
    bool stopped_at_events; /* the cursor is just before their array */
    cJSON values[FIELD_COUNT];
};

bool fields_read(struct fields *fields, struct json_cursor *cursor, struct arena *arena,
                 struct error *error);
/* The same, but it stops before an array of events, which only a replay should spend time on. */
bool fields_read_up_to_events(struct fields *fields, struct json_cursor *cursor,
                              struct arena *arena, struct error *error);
/* Goes on from just after that array. */
bool fields_read_after_events(struct fields *fields, struct json_cursor *cursor,
                              struct arena *arena, struct error *error);

/* For a query: start, and add each parameter. */
void fields_init(struct fields *fields);
void fields_add_text(struct fields *fields, struct text name, struct text value);

/* An "op" is allowed beside the fields in `allowed`, if it names this operation. */
bool fields_check(const struct fields *fields, const char *operation, uint32_t allowed,
                  struct error *error);
bool fields_user(const struct fields *fields, struct arena *arena, struct text *user,
                 struct error *error);
/* The name of the first of them, of which there must be one. */
const char *fields_first_name(uint32_t fields);
