#include "base/json.h"

/* cJSON's hooks are process-wide and take no argument. */
static _Thread_local struct arena *parsing_arena;

static void *allocate(size_t size)
{
    return arena_allocate(parsing_arena, size);
}

static void release(void *memory)
{
    (void)memory;
}

void json_setup(void)
{
    cJSON_InitHooks(&(cJSON_Hooks){.malloc_fn = allocate, .free_fn = release});
}

struct json_cursor json_cursor_at(struct text text, size_t max_tokens)
{
    text = text_without_bom(text);
    return (struct json_cursor){text.bytes, text.bytes, text.bytes + text.length, max_tokens};
}

/* cJSON would spend most of its time on literals: copying strings a byte at a time, and making
 * doubles that lose digits. So it is shown null for each, and attach_literals puts them back. */
static struct text without_literals(struct arena *arena, struct text text,
                                    const struct json_literal *literals)
{
    static const char null[4] = "null";
    size_t length = text.length;
    for (const struct json_literal *literal = literals; literal; literal = literal->next)
        length += sizeof(null) - literal->text.length;
    char *copy = literals ? arena_allocate(arena, length) : NULL;
    if (!copy)
        return text;

    char *to = copy;
    const char *from = text.bytes;
    for (const struct json_literal *literal = literals; literal; literal = literal->next) {
        to = mempcpy(to, from, (size_t)(literal->text.bytes - from));
        to = mempcpy(to, null, sizeof(null));
        from = literal->text.bytes + literal->text.length;
    }
    memcpy(to, from, (size_t)(text.bytes + text.length - from));
    return (struct text){copy, length};
}

static void set_literal(struct arena *arena, cJSON *value, struct text text)
{
    if (text.bytes[0] == '"') {
        value->type = cJSON_String;
        value->valuestring = arena_copy(arena, (struct text){text.bytes + 1, text.length - 2});
    } else if (text.bytes[0] != 'n') {
        value->type = cJSON_Number;
        value->valuestring = (char *)text.bytes;
        value->valueint = (int)text.length;
    }
}

// NOLINTNEXTLINE(misc-no-recursion): the scan has bounded the depth
static const struct json_literal *attach_literals(struct arena *arena, cJSON *value,
                                                  const struct json_literal *literal)
{
    for (; value && literal; value = value->next) {
        if (value->child) {
            literal = attach_literals(arena, value->child, literal);
        } else if (json_is(value, cJSON_NULL)) {
            set_literal(arena, value, literal->text);
            literal = literal->next;
        }
    }
    return literal;
}

/* NULL unless all the text is one value. `stop` is how far cJSON came. */
static cJSON *parse(struct arena *arena, struct text text, const char **stop)
{
    parsing_arena = arena;
    *stop = text.bytes;
    cJSON *value = cJSON_ParseWithLengthOpts(text.bytes, text.length, stop, false);
    return *stop == text.bytes + text.length ? value : NULL;
}

const cJSON *json_next_value(struct json_cursor *cursor, struct arena *arena, struct error *error)
{
    const char *start = cursor->at;
    struct json_literal *literals = NULL;
    if (!json_scan(cursor, arena, &literals, error))
        return NULL;

    const char *stop;
    struct text text = text_between(start, cursor->at);
    cJSON *value = parse(arena, without_literals(arena, text, literals), &stop);
    attach_literals(arena, value, literals);
    if (arena->failed) {
        *error = error_no_memory;
        return NULL;
    }
    if (!value) {
        parse(arena, text, &stop); /* for the position in the real text */
        json_syntax_error(cursor, stop, "a comma, colon or bracket is missing or extra", error);
    }
    return value;
}

bool json_skip_array(struct json_cursor *cursor, const char *name, struct error *error)
{
    for (size_t index = 0; !json_accept(cursor, ']'); index++) {
        if ((index > 0 && !json_expect(cursor, ',', "a comma or ] was expected", error)) ||
            !json_scan(cursor, NULL, NULL, error))
            return FAIL_IN(error, "%s[%zu]: ", name, index);
    }
    return true;
}

static bool at_end(struct json_cursor *cursor)
{
    while (cursor->at < cursor->end && is_space(*cursor->at))
        cursor->at++;
    return cursor->at == cursor->end;
}

bool json_accept(struct json_cursor *cursor, char mark)
{
    bool found = !at_end(cursor) && *cursor->at == mark;
    cursor->at += found;
    return found;
}

bool json_expect(struct json_cursor *cursor, char mark, const char *problem, struct error *error)
{
    if (json_accept(cursor, mark))
        return true;
    json_syntax_error(cursor, cursor->at, problem, error);
    return false;
}

bool json_expect_end(struct json_cursor *cursor, struct error *error)
{
    if (at_end(cursor))
        return true;
    json_syntax_error(cursor, cursor->at, "more text after the value", error);
    return false;
}

const cJSON *json_parse(struct arena *arena, struct text text, size_t max_tokens,
                        struct error *error)
{
    struct json_cursor cursor = json_cursor_at(text, max_tokens);
    const cJSON *value = json_next_value(&cursor, arena, error);
    return value && json_expect_end(&cursor, error) ? value : NULL;
}

void json_blank_comments(char *bytes, size_t length)
{
    bool in_string = false;
    for (size_t i = 0; i + 1 < length; i++) {
        if (in_string && bytes[i] == '\\') {
            i++;
        } else if (bytes[i] == '"') {
            in_string = !in_string;
        } else if (!in_string && bytes[i] == '/' && bytes[i + 1] == '/') {
            for (; i < length && bytes[i] != '\n' && bytes[i] != '\r'; i++)
                bytes[i] = ' ';
        }
    }
}

bool json_add_raw(struct arena *arena, cJSON *object, const char *name, const char *value)
{
    cJSON *member = arena_allocate(arena, sizeof(*member));
    if (!member || !name || !value)
        return false;
    *member = (cJSON){.type = cJSON_Raw, .string = (char *)name, .valuestring = (char *)value};
    return cJSON_AddItemToArray(object, member);
}

static bool refuse_unknown(const char *name, struct json_names names, struct error *error)
{
    const char *separator = "; expected ";
    error_set(error, ERROR_INVALID_REQUEST, "unknown field \"%.80s\"", name);
    for (size_t i = 0; i < names.count; i++) {
        if (names.allowed >> i & 1) {
            error_append(error, "%s%s", separator, names.names[i]);
            separator = ", ";
        }
    }
    return false;
}

bool json_members(const cJSON *object, struct json_names names, const cJSON **values,
                  struct error *error)
{
    if (!json_is(object, cJSON_Object))
        return FAIL(error, "expected a JSON object");
    uint32_t seen = 0;
    for (const cJSON *member = object->child; member; member = member->next) {
        const char *name = member->string;
        size_t i = 0;
        while (i < names.count && (names.names[i][0] != *name || strcmp(names.names[i], name) != 0))
            i++;
        if (i == names.count || !(names.allowed >> i & 1))
            return refuse_unknown(name, names, error);
        if (seen >> i & 1)
            return FAIL(error, "repeated field \"%s\"", name);
        seen |= 1U << i;
        values[i] = json_is(member, cJSON_NULL) ? NULL : member;
    }
    return true;
}
