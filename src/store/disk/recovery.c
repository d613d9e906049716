#include "store/disk/recovery.h"

#include "store/disk/journal_file.h"
#include "store/disk/state_file.h"

#include <sys/param.h>

static void take_note(struct recovery *recovery, struct note note)
{
    if (note.now_us >= recovery->latest.now_us)
        recovery->latest = note;
    recovery->first_journal = MAX(recovery->first_journal, note.first_journal);
    recovery->has_ended |= note.is_last != 0;
}

/* Returns false if there is one that makes no sense. */
static bool take_entries(struct recovery *recovery, struct text content, struct disk_entry *entry)
{
    while (content.length > 0 && !recovery->lacks_memory) {
        if (!entry_read(&content, entry)) {
            entry->record.limit = NULL;
            return false;
        }
        if (entry->is_note) {
            take_note(recovery, entry->note);
            continue;
        }
        struct key key =
            key_make(&recovery->seed, &entry->policy, entry->user.bytes, entry->user.length);
        if (entry->is_erased)
            table_erase(recovery->table, &key);
        else
            recovery->lacks_memory = !table_put(recovery->table, &key, &entry->record);
    }
    return true;
}

/* Returns what is left after the last one. */
static struct text take_frames(struct recovery *recovery, struct text file, size_t offset)
{
    struct disk_entry entry = {0};
    struct text content;
    for (size_t start = offset, end; (end = frame_find(file, &start, &content));
         start = offset = end)
        recovery->skipped_bytes += (take_entries(recovery, content, &entry) ? start : end) - offset;
    return text_after(file, MIN(offset, file.length));
}

static void start_file(struct recovery *recovery)
{
    recovery->skipped_bytes = 0;
    recovery->has_ended = false;
}

/* Two times, and then records with no frames around them. */
static bool take_version_1(struct recovery *recovery, struct text rest)
{
    uint64_t now_us;
    uint64_t wall_us;
    if (!varint_decode(&rest, &now_us) || !varint_decode(&rest, &wall_us) ||
        MAX(now_us, wall_us) > INT64_MAX / 8)
        return false;
    take_note(recovery, (struct note){(int64_t)now_us, (int64_t)wall_us});
    recovery->is_version_1 = true;
    return take_entries(recovery, rest, &(struct disk_entry){0});
}

void recover_state_file(struct recovery *recovery, struct text file)
{
    struct text rest = {file.bytes, file.length - MIN(file.length, STATE_DIGEST_BYTES)};
    uint64_t version = 0;
    bool is_whole = state_file_is_whole(file) && text_skip_prefix(&rest, STATE_MAGIC) &&
                    varint_decode(&rest, &version);
    start_file(recovery);
    recovery->is_newer = is_whole && version > STATE_VERSION;
    if (is_whole && version != STATE_VERSION) {
        recovery->is_damaged = !recovery->is_newer && !take_version_1(recovery, rest);
        return;
    }
    rest = take_frames(recovery, file, strlen(STATE_MAGIC) + 1);
    recovery->skipped_bytes += recovery->has_ended ? 0 : rest.length;
    recovery->is_damaged = !is_whole || recovery->skipped_bytes > 0;
}

void recover_journal(struct recovery *recovery, struct text file)
{
    start_file(recovery);
    struct text rest = take_frames(recovery, file, strlen(JOURNAL_MAGIC));
    while (rest.length > 0 && rest.bytes[rest.length - 1] == 0)
        rest.length--;
    /* A frame that was being written when the daemon died has no mark yet, and had no answer. */
    if (rest.length > 0 && (rest.bytes[0] != 0 || rest.length > MAX_FRAME_CONTENT_BYTES))
        recovery->skipped_bytes += rest.length;
    recovery->is_damaged = recovery->skipped_bytes > 0;
}

int64_t recovery_now_us(const struct recovery *recovery, int64_t wall_us)
{
    return recovery->latest.now_us + MAX(wall_us - recovery->latest.wall_us, 0);
}
