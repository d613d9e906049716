#include "store/disk/frame.h"

#include <assert.h>
#include <endian.h>
#include <stdatomic.h>
#include <sys/param.h>
#include <xxhash.h>

#define FRAME_MARK '\xF5' /* which no text in UTF-8 has */
#define NOTE_MARK '\0'    /* in place of a policy's length */
#define ERASED_MARK '\0'  /* in place of a record */

static bool skip_mark(struct text *text, char mark)
{
    bool is_there = text->length > 0 && text->bytes[0] == mark;
    *text = text_after(*text, is_there);
    return is_there;
}

/* Entries. */

static char *write_name(char *to, const char *name, size_t length)
{
    return mempcpy(to + varint_encode(length, to), name, length);
}

char *entry_write(char *to, const struct key *key, const struct record *record)
{
    to = write_name(to, key->policy->text, key->policy->length);
    to = write_name(to, key->user, key->user_length);
    if (record)
        return to + codec_encode(record, to);
    *to = ERASED_MARK;
    return to + 1;
}

char *note_write(char *to, struct note note)
{
    const int64_t numbers[] = {note.now_us, note.wall_us, note.first_journal, note.is_last};
    *to++ = NOTE_MARK;
    for (size_t i = 0; i < LENGTH_OF(numbers); i++)
        to += varint_encode((uint64_t)numbers[i], to);
    return to;
}

static bool read_name(struct text *rest, size_t max_bytes, struct text *name)
{
    uint64_t length;
    if (!varint_decode(rest, &length) || length < 1 || length > MIN(max_bytes, rest->length))
        return false;
    *name = (struct text){rest->bytes, length};
    *rest = text_after(*rest, length);
    return true;
}

static bool read_note(struct text *rest, struct note *note)
{
    int64_t *numbers[] = {&note->now_us, &note->wall_us, &note->first_journal, &note->is_last};
    for (size_t i = 0; i < LENGTH_OF(numbers); i++) {
        if (!varint_decode(rest, (uint64_t *)numbers[i]) || (uint64_t)*numbers[i] > INT64_MAX / 8)
            return false;
    }
    return true;
}

bool entry_read(struct text *content, struct disk_entry *entry)
{
    struct text policy;
    entry->is_note = skip_mark(content, NOTE_MARK);
    if (entry->is_note)
        return read_note(content, &entry->note);
    if (!read_name(content, MAX_POLICY_NAME_BYTES, &policy) ||
        !read_name(content, MAX_KEY_USER_BYTES, &entry->user))
        return false;
    if (!text_equal(policy, (struct text){entry->policy.text, entry->policy.length}))
        policy_name_init(&entry->policy, policy.bytes, policy.length);
    entry->is_erased = skip_mark(content, ERASED_MARK);
    return entry->is_erased || codec_decode(content, &entry->record, entry->record.limit);
}

/* Frames. */

/* The offset is part of it, so that a user's name that looks like a frame is not taken for one. */
static uint32_t checksum_of(struct text content, size_t offset)
{
    return htole32((uint32_t)XXH3_64bits_withSeed(content.bytes, content.length, offset));
}

char *frame_write(char *to, size_t offset, struct text content)
{
    assert(content.length <= MAX_FRAME_CONTENT_BYTES);
    uint32_t checksum = checksum_of(content, offset);
    char *end = write_name(to + 1, content.bytes, content.length);
    end = mempcpy(end, &checksum, sizeof(checksum));
    atomic_signal_fence(memory_order_release);
    *to = FRAME_MARK;
    return end;
}

size_t frame_find(struct text file, size_t *offset, struct text *content)
{
    for (; *offset < file.length; ++*offset) {
        struct text rest = text_after(file, *offset);
        uint32_t checksum;
        if (!skip_mark(&rest, FRAME_MARK) || !read_name(&rest, MAX_FRAME_CONTENT_BYTES, content) ||
            rest.length < sizeof(checksum))
            continue;
        memcpy(&checksum, rest.bytes, sizeof(checksum));
        if (checksum == checksum_of(*content, *offset))
            return file.length - rest.length + sizeof(checksum);
    }
    return 0;
}
