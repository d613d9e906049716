#include "store/disk/state_dir.h"

#include "base/log.h"
#include "store/disk/journal_file.h"
#include "store/disk/state_file.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <unistd.h>

#define STATE_FILE "state"
#define UNFINISHED_FILE "state.new"

bool state_dir_open(struct state_dir *directory, const char *path, struct error *error)
{
    *directory = (struct state_dir){.path = path, .descriptor = -1};
    if (mkdir(path, 0700) == 0 || errno == EEXIST)
        directory->descriptor = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (directory->descriptor < 0 || access(path, W_OK) != 0)
        return FAIL(error, "cannot use the state directory %s: %s", path, strerror(errno));
    if (flock(directory->descriptor, LOCK_EX | LOCK_NB) != 0)
        return FAIL(error, "cannot lock the state directory %s: %s", path,
                    errno == EWOULDBLOCK ? "another ratelimitd is using it" : strerror(errno));
    return true;
}

void state_dir_close(struct state_dir *directory)
{
    if (directory->descriptor >= 0)
        close(directory->descriptor);
}

bool state_dir_is_at_its_path(const struct state_dir *directory)
{
    struct stat held;
    struct stat named;
    return fstat(directory->descriptor, &held) == 0 && stat(directory->path, &named) == 0 &&
           held.st_dev == named.st_dev && held.st_ino == named.st_ino;
}

bool state_dir_reopen(struct state_dir *directory, struct error *error)
{
    if (state_dir_is_at_its_path(directory))
        return true;
    struct state_dir new;
    bool is_open = state_dir_open(&new, directory->path, error);
    if (is_open) {
        state_dir_remove_journals(&new, INT64_MAX);
        dup3(new.descriptor, directory->descriptor, O_CLOEXEC);
    }
    state_dir_close(&new);
    return is_open;
}

bool state_dir_has_all_files(const struct state_dir *directory, int64_t current_journal)
{
    for (int64_t number = directory->first_journal; number < current_journal; number++) {
        if (faccessat(directory->descriptor, journal_name_of(number).text, F_OK, 0) != 0)
            return false;
    }
    return faccessat(directory->descriptor, STATE_FILE, F_OK, 0) == 0;
}

static int is_journal(const struct dirent *file)
{
    return journal_number_of(file->d_name) > 0;
}

/* In order. The caller frees each, and the list. */
static int list_journals(const struct state_dir *directory, struct dirent ***files)
{
    *files = NULL;
    return scandirat(directory->descriptor, ".", files, is_journal, versionsort);
}

/* Loading. */

/* As far as it has been written: reading a hole would take room, on some file systems. */
static bool map_file(int descriptor, struct text *file)
{
    off_t end = 0;
    for (off_t data; (data = lseek(descriptor, end, SEEK_DATA)) >= 0;)
        end = MAX(lseek(descriptor, data, SEEK_HOLE), data + 1);
    if (errno != ENXIO)
        return false;
    file->length = (size_t)end;
    file->bytes = end ? mmap(NULL, file->length, PROT_READ, MAP_PRIVATE, descriptor, 0) : "";
    return file->bytes != MAP_FAILED;
}

static void keep_damaged(const struct state_dir *directory, const char *name, size_t skipped_bytes)
{
    char copy[64];
    int at = directory->descriptor;
    int failure;
    unsigned number = 0;
    do {
        snprintf(copy, sizeof(copy), STATE_FILE ".damaged.%u", ++number);
        failure = linkat(at, name, at, copy, 0);
    } while (failure && errno == EEXIST);
    log_line(
        LOG_ERR,
        "%s/%s is DAMAGED or cut short: %zu bytes were skipped, and the rest was loaded; %s %s",
        directory->path, name, skipped_bytes, failure ? "it cannot be kept:" : "it is kept as",
        failure ? strerror(errno) : copy);
}

static bool load_file(struct state_dir *directory, const char *name, struct recovery *recovery,
                      struct counters *counters, struct error *error)
{
    int descriptor = openat(directory->descriptor, name, O_RDONLY | O_CLOEXEC);
    struct text file = {0};
    bool is_mapped = descriptor >= 0 && map_file(descriptor, &file);
    int cause = errno;
    if (descriptor >= 0)
        close(descriptor);
    if (!is_mapped)
        return cause == ENOENT ||
               FAIL(error, "cannot read %s/%s: %s", directory->path, name, strerror(cause));

    if (journal_number_of(name)) {
        recover_journal(recovery, file);
    } else {
        recover_state_file(recovery, file);
        directory->state_bytes = file.length;
    }
    if (file.length > 0)
        munmap((void *)file.bytes, file.length);
    if (recovery->is_newer)
        return FAIL(error,
                    "%s/%s is from a newer version of ratelimitd: upgrade, or empty the directory "
                    "to start with full buckets",
                    directory->path, name);
    if (recovery->lacks_memory)
        return FAIL_NO_MEMORY(error);
    if (recovery->is_damaged) {
        count_one(counters, COUNT_DAMAGED_STATE_FILES);
        keep_damaged(directory, name, recovery->skipped_bytes);
        directory->is_untidy = true;
    }
    return true;
}

bool state_dir_load(struct state_dir *directory, struct recovery *recovery,
                    struct counters *counters, struct error *error)
{
    if (!load_file(directory, STATE_FILE, recovery, counters, error))
        return false;
    struct dirent **files;
    int count = list_journals(directory, &files);
    bool is_loaded =
        count >= 0 || FAIL(error, "cannot list %s: %s", directory->path, strerror(errno));
    directory->next_journal = directory->first_journal = MAX(recovery->first_journal, 1);
    for (int i = 0; i < count; i++) {
        int64_t number = journal_number_of(files[i]->d_name);
        if (is_loaded && number > directory->next_journal && recovery->first_journal > 0) {
            count_one(counters, COUNT_DAMAGED_STATE_FILES);
            log_line(LOG_ERR, "%s/%s is MISSING: the changes in it are lost", directory->path,
                     journal_name_of(directory->next_journal).text);
        }
        /* Version 1 was written after them, by a daemon that was put back. */
        if (is_loaded && number >= recovery->first_journal && !recovery->is_version_1)
            is_loaded = load_file(directory, files[i]->d_name, recovery, counters, error);
        directory->next_journal = MAX(directory->next_journal, number + 1);
        directory->is_untidy = true;
        free(files[i]);
    }
    free(files);
    return is_loaded;
}

/* Saving. */

static bool fail_to_save(const struct state_dir *directory, struct error *error)
{
    error_set(error, ERROR_NOT_SAVED, "cannot save %s/" STATE_FILE ": %s", directory->path,
              strerror(errno));
    unlinkat(directory->descriptor, UNFINISHED_FILE, 0);
    return false;
}

bool state_dir_write(struct state_dir *directory, struct table *table, struct note note,
                     struct error *error)
{
    int at = directory->descriptor;
    unlinkat(at, UNFINISHED_FILE, 0);
    int descriptor = openat(at, UNFINISHED_FILE, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (descriptor < 0)
        return fail_to_save(directory, error);
    bool is_written = (state_file_write(descriptor, table, note) && fsync(descriptor) == 0) ||
                      fail_to_save(directory, error);
    if (is_written)
        directory->state_bytes = (size_t)lseek(descriptor, 0, SEEK_CUR);
    close(descriptor);
    return is_written;
}

bool state_dir_commit(struct state_dir *directory, int64_t first_journal, struct error *error)
{
    int at = directory->descriptor;
    if (renameat(at, UNFINISHED_FILE, at, STATE_FILE) != 0 || fsync(at) != 0)
        return fail_to_save(directory, error);
    directory->first_journal = first_journal;
    state_dir_remove_journals(directory, first_journal);
    return true;
}

void state_dir_remove_journals(const struct state_dir *directory, int64_t before)
{
    struct dirent **files;
    int count = list_journals(directory, &files);
    for (int i = 0; i < count; i++) {
        if (journal_number_of(files[i]->d_name) < before)
            unlinkat(directory->descriptor, files[i]->d_name, 0);
        free(files[i]);
    }
    free(files);
}
