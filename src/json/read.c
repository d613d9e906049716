#include "json/read.h"

#include <limits.h>
#include <sys/param.h>

/* A tree can be 40 times its text, so these keep one to about 20 MB. */
#define MAX_TREE_TOKENS 300000
#define MAX_OUTLINE_MEMBERS 100000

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

static void set_text(cJSON *value, int type, struct text text)
{
    value->type = type;
    value->valuestring = (char *)text.bytes;
    value->valueint = (int)MIN(text.length, INT_MAX);
}

/* Of text that the scan has passed, so that only memory or cJSON's own bounds can be at fault. */
static cJSON *parse(struct arena *arena, struct text text, struct error *error)
{
    parsing_arena = arena;
    cJSON *value = cJSON_ParseWithLength(text.bytes, text.length);
    if (arena->failed)
        *error = error_no_memory;
    else if (!value)
        error_set(error, ERROR_INVALID_REQUEST, "a number has more than 63 characters");
    return arena->failed ? NULL : value;
}

/* Trees. */

/* Walks the tree and its text side by side. cJSON keeps a number only as a double. */
// NOLINTNEXTLINE(misc-no-recursion): the scan has bounded the depth
static void keep_texts(cJSON *value, struct json_cursor *cursor, struct error *unused)
{
    struct json_token token;
    if (!json_is(value, cJSON_Object | cJSON_Array)) {
        json_scan_value(cursor, &token, unused);
        set_text(value, value->type,
                 json_is(value, cJSON_String) ? text_of(value->valuestring) : token.text);
        return;
    }
    bool is_object = json_is(value, cJSON_Object);
    json_enter(cursor, is_object ? '{' : '[');
    cJSON *item = value->child;
    for (size_t i = 0; json_has_item(cursor, i, is_object ? '}' : ']', unused) && item; i++) {
        if (is_object)
            json_scan_name(cursor, &token, unused);
        keep_texts(item, cursor, unused);
        item = item->next;
    }
}

const cJSON *json_tree(struct arena *arena, const cJSON *value, struct error *error)
{
    if (!json_is(value, JSON_UNREAD))
        return value;
    struct json_cursor cursor = json_cursor_at(json_text(value));
    struct json_token token;
    json_scan_value(&cursor, &token, error);
    if (cursor.tokens > MAX_TREE_TOKENS) {
        error_set(error, ERROR_TOO_LARGE, "it has more than 300,000 names and values");
        return NULL;
    }
    cJSON *tree = parse(arena, token.text, error);
    if (tree) {
        cursor = json_cursor_at(token.text);
        keep_texts(tree, &cursor, error);
        tree->string = value->string;
    }
    return tree;
}

/* Flat input. */

static bool read_string_token(struct arena *arena, struct json_token token, struct text *string,
                              struct error *error)
{
    if (!token.has_escapes) {
        *string = (struct text){token.text.bytes + 1, token.text.length - 2};
        return true;
    }
    const cJSON *unescaped = parse(arena, token.text, error);
    if (unescaped)
        *string = text_of(unescaped->valuestring);
    return unescaped != NULL;
}

bool json_read_name(struct json_cursor *cursor, struct arena *arena, struct text *name,
                    struct error *error)
{
    struct json_token token;
    return json_scan_name(cursor, &token, error) && read_string_token(arena, token, name, error);
}

bool json_read_value(struct json_cursor *cursor, struct arena *arena, cJSON *value,
                     struct error *error)
{
    static const short types[128] = {
        ['"'] = cJSON_String, ['{'] = JSON_UNREAD_OBJECT, ['['] = JSON_UNREAD_ARRAY,
        ['t'] = cJSON_True,   ['f'] = cJSON_False,        ['n'] = cJSON_NULL,
    };
    struct json_token token;
    if (!json_scan_value(cursor, &token, error))
        return false;
    if (token.small >= 0) {
        set_text(value, cJSON_Number | JSON_SMALL, token.text);
        value->valuedouble = (double)token.small;
        return true;
    }
    int type = types[token.text.bytes[0] & 127];
    if (type == cJSON_String && !read_string_token(arena, token, &token.text, error))
        return false;
    set_text(value, type ? type : cJSON_Number, token.text);
    return true;
}

bool json_read_document(struct text text, struct arena *arena, cJSON *value, struct error *error)
{
    struct json_cursor cursor = json_cursor_at(text);
    *value = (cJSON){0};
    return json_read_value(&cursor, arena, value, error) && json_scan_end(&cursor, error);
}

const cJSON *json_outline(struct arena *arena, const cJSON *value, struct error *error)
{
    if (!json_is(value, JSON_UNREAD_OBJECT))
        return value;
    struct json_cursor cursor = json_cursor_at(json_text(value));
    cJSON *object = arena_zeroed(arena, sizeof(*object));
    json_enter(&cursor, '{');
    for (size_t i = 0; object && json_has_item(&cursor, i, '}', error); i++) {
        struct text name;
        cJSON *member = arena_zeroed(arena, sizeof(*member));
        if (i == MAX_OUTLINE_MEMBERS) {
            error_set(error, ERROR_TOO_LARGE, "it has more than 100,000 members");
            return NULL;
        }
        if (!member || !json_read_name(&cursor, arena, &name, error) ||
            !json_read_value(&cursor, arena, member, error))
            break;
        member->string = arena_copy(arena, name);
        cJSON_AddItemToArray(object, member);
    }
    if (!object || arena->failed) {
        *error = error_no_memory;
        return NULL;
    }
    object->type = cJSON_Object;
    object->string = value->string;
    return object;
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
    *member = (cJSON){.string = (char *)name};
    set_text(member, cJSON_Raw, text_of(value));
    return cJSON_AddItemToArray(object, member);
}

bool json_refuse_name(struct text name, struct json_names names, struct error *error)
{
    const char *separator = "; expected ";
    error_set(error, ERROR_INVALID_REQUEST, "unknown field \"%.*s\"", TEXT_EXCERPT(name));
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
        while (i < names.count && strcmp(names.names[i], name) != 0)
            i++;
        if (i == names.count || !(names.allowed >> i & 1))
            return json_refuse_name(text_of(name), names, error);
        if (seen >> i & 1)
            return FAIL(error, "repeated field \"%s\"", name);
        seen |= 1U << i;
        values[i] = json_is(member, cJSON_NULL) ? NULL : member;
    }
    return true;
}
