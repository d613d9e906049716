#include "store/disk/state_file.h"

#include "base/buffer.h"

#include <errno.h>
#include <sodium.h>
#include <unistd.h>

#define FRAME_BYTES ((size_t)4 << 10) /* about a hundred buckets */
#define WRITE_BYTES ((size_t)256 << 10)

struct writer {
    int descriptor;
    crypto_generichash_state digest;
    size_t written_bytes;
    struct buffer out;
    size_t content_length;
    char content[FRAME_BYTES + MAX_ENTRY_BYTES]; /* of the next frame */
};

static void end_frame(struct writer *writer)
{
    struct text content = {writer->content, writer->content_length};
    char *to = buffer_begin(&writer->out, content.length + FRAME_OVERHEAD_BYTES);
    if (to && content.length > 0)
        buffer_end(&writer->out,
                   frame_write(to, writer->written_bytes + writer->out.length, content));
    writer->content_length = 0;
}

static bool put_record(void *context, const struct key *key, const struct record *record)
{
    struct writer *writer = context;
    char *end = entry_write(writer->content + writer->content_length, key, record);
    writer->content_length = (size_t)(end - writer->content);
    if (writer->content_length >= FRAME_BYTES)
        end_frame(writer);
    return false;
}

static void put_note(struct writer *writer, struct note note)
{
    end_frame(writer);
    writer->content_length = (size_t)(note_write(writer->content, note) - writer->content);
    end_frame(writer);
}

static bool write_all(int descriptor, struct text text)
{
    while (text.length > 0) {
        ssize_t count = write(descriptor, text.bytes, text.length);
        if (count < 0)
            return false;
        text = text_after(text, (size_t)count);
    }
    return true;
}

static bool flush(struct writer *writer)
{
    struct text text = buffer_text(&writer->out);
    writer->out.length = 0;
    writer->written_bytes += text.length;
    crypto_generichash_update(&writer->digest, (const unsigned char *)text.bytes, text.length);
    errno = ENOMEM;
    return !writer->out.failed && write_all(writer->descriptor, text);
}

bool state_file_write(int descriptor, struct table *table, struct note note)
{
    struct writer writer = {descriptor};
    crypto_generichash_init(&writer.digest, NULL, 0, STATE_DIGEST_BYTES);
    buffer_printf(&writer.out, STATE_MAGIC "%c", STATE_VERSION);
    put_note(&writer, note);

    bool is_written = true;
    for (size_t i = 0; is_written && i < table_shard_count(table); i++) {
        table_visit_shard(table, i, put_record, &writer);
        is_written = writer.out.length < WRITE_BYTES || flush(&writer);
    }
    note.is_last = true;
    put_note(&writer, note);
    is_written = is_written && flush(&writer);
    buffer_finish(&writer.out);

    char digest[STATE_DIGEST_BYTES];
    crypto_generichash_final(&writer.digest, (unsigned char *)digest, sizeof(digest));
    return is_written && write_all(descriptor, (struct text){digest, sizeof(digest)});
}

bool state_file_is_whole(struct text file)
{
    unsigned char digest[STATE_DIGEST_BYTES];
    if (file.length < sizeof(digest))
        return false;
    size_t length = file.length - sizeof(digest);
    crypto_generichash(digest, sizeof(digest), (const unsigned char *)file.bytes, length, NULL, 0);
    return memcmp(digest, file.bytes + length, sizeof(digest)) == 0;
}
