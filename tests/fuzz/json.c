/* What is taken from the scan's tokens must be what cJSON makes of the same text. */
#include "json/read.h"

#include <stdlib.h>

#define LONGEST_NUMBER 63 /* that cJSON reads */

static void require(bool condition)
{
    if (!condition)
        abort();
}

// NOLINTNEXTLINE(misc-no-recursion): the scan has bounded the depth
static void compare(const cJSON *flat, const cJSON *parsed, struct arena *arena)
{
    if (!json_is(flat, JSON_UNREAD)) {
        require(!json_is(flat, JSON_SMALL) || flat->valuedouble == parsed->valuedouble);
        require((flat->type & ~JSON_SMALL) == parsed->type &&
                text_equal(json_text(flat), json_text(parsed)));
        if (json_is(flat, cJSON_Number))
            require(strtod(arena_copy(arena, json_text(flat)), NULL) == parsed->valuedouble);
        return;
    }

    bool is_object = json_is(flat, JSON_UNREAD_OBJECT);
    require(json_is(parsed, is_object ? cJSON_Object : cJSON_Array));
    struct json_cursor cursor = json_cursor_at(json_text(flat));
    struct error error;
    const cJSON *item = parsed->child;
    require(json_enter(&cursor, is_object ? '{' : '['));
    for (size_t i = 0; json_has_item(&cursor, i, is_object ? '}' : ']', &error); i++) {
        struct text name;
        cJSON value;
        require(item);
        if (is_object)
            require(json_read_name(&cursor, arena, &name, &error) && text_is(name, item->string));
        require(json_read_value(&cursor, arena, &value, &error));
        compare(&value, item, arena);
        item = item->next;
    }
    require(!item && !cursor.failed);
}

static bool has_long_number(struct text text)
{
    size_t run = 0;
    for (size_t i = 0; i < text.length && run <= LONGEST_NUMBER; i++)
        run = strchr("0123456789+-.eE", text.bytes[i]) ? run + 1 : 0;
    return run > LONGEST_NUMBER;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct text text = {(const char *)data, size};
    struct arena arena = {0};
    struct error error;
    cJSON flat;
    json_setup();
    if (json_read_document(text, &arena, &flat, &error) && json_is(&flat, JSON_UNREAD) &&
        !has_long_number(text)) {
        const cJSON *parsed = json_tree(&arena, &flat, &error);
        require(parsed);
        compare(&flat, parsed, &arena);
    }
    arena_finish(&arena);
    return 0;
}
