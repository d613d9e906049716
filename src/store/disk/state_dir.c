#include "store/disk/state_dir.h"

#include "base/log.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/mman.h>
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
    directory->descriptor = -1;
}

static bool is_still_at_its_path(const struct state_dir *directory)
{
    struct stat held;
    struct stat named;
    return fstat(directory->descriptor, &held) == 0 && stat(directory->path, &named) == 0 &&
           held.st_dev == named.st_dev && held.st_ino == named.st_ino;
}

bool state_dir_has_file(const struct state_dir *directory)
{
    return is_still_at_its_path(directory) &&
           faccessat(directory->descriptor, STATE_FILE, F_OK, 0) == 0;
}

static bool reopen(struct state_dir *directory, struct error *error)
{
    state_dir_close(directory);
    bool opened = state_dir_open(directory, directory->path, error);
    if (!opened)
        state_dir_close(directory);
    return opened;
}

static bool set_aside(const struct state_dir *directory, struct error *error)
{
    char name[64];
    int at = directory->descriptor;
    unsigned number = 0;
    do {
        snprintf(name, sizeof(name), STATE_FILE ".damaged.%u", ++number);
    } while (faccessat(at, name, F_OK, AT_SYMLINK_NOFOLLOW) == 0);
    if (renameat(at, STATE_FILE, at, name) != 0)
        return FAIL(error, "%s/" STATE_FILE " is damaged, and cannot be set aside: %s",
                    directory->path, strerror(errno));
    log_line(LOG_ERR,
             "%s/" STATE_FILE " is DAMAGED and was set aside as %s: all buckets start full",
             directory->path, name);
    return true;
}

static bool map_file(int descriptor, struct text *file)
{
    struct stat status;
    if (descriptor < 0 || fstat(descriptor, &status) != 0)
        return false;
    file->length = (size_t)status.st_size;
    file->bytes =
        file->length ? mmap(NULL, file->length, PROT_READ, MAP_PRIVATE, descriptor, 0) : "";
    return file->bytes != MAP_FAILED;
}

bool state_dir_load(struct state_dir *directory, struct table *table, const struct seed *seed,
                    struct snapshot_time time, struct counters *counters, struct error *error)
{
    int descriptor = openat(directory->descriptor, STATE_FILE, O_RDONLY | O_CLOEXEC);
    struct text file;
    bool mapped = map_file(descriptor, &file);
    int cause = errno;
    if (descriptor >= 0)
        close(descriptor);
    if (!mapped)
        return cause == ENOENT ||
               FAIL(error, "cannot read %s/" STATE_FILE ": %s", directory->path, strerror(cause));

    enum snapshot_outcome outcome = snapshot_read(file, table, seed, time);
    if (file.length > 0)
        munmap((void *)file.bytes, file.length);
    switch (outcome) {
    case SNAPSHOT_READ:
        log_line(LOG_INFO, "loaded %zu buckets from %s/" STATE_FILE, table_usage(table).records,
                 directory->path);
        return true;
    case SNAPSHOT_DAMAGED:
        count_one(counters, COUNT_DAMAGED_STATE_FILES);
        table_visit(table, visit_to_forget, NULL);
        return set_aside(directory, error);
    case SNAPSHOT_NEWER:
        return FAIL(error,
                    "%s/" STATE_FILE " is from a newer version of ratelimitd: upgrade, or move the "
                    "file away to start with full buckets",
                    directory->path);
    default:
        return FAIL_NO_MEMORY(error);
    }
}

bool state_dir_save(struct state_dir *directory, struct table *table, struct snapshot_time time,
                    struct error *error)
{
    if (!is_still_at_its_path(directory) && !reopen(directory, error))
        return false;
    int at = directory->descriptor;
    unlinkat(at, UNFINISHED_FILE, 0);
    int descriptor = openat(at, UNFINISHED_FILE, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    bool saved = descriptor >= 0 && snapshot_write(descriptor, table, time) &&
                 fsync(descriptor) == 0 && renameat(at, UNFINISHED_FILE, at, STATE_FILE) == 0 &&
                 fsync(at) == 0;
    if (!saved) {
        error_set(error, ERROR_NOT_SAVED, "cannot save %s/" STATE_FILE ": %s", directory->path,
                  strerror(errno));
        unlinkat(at, UNFINISHED_FILE, 0);
    }
    if (descriptor >= 0)
        close(descriptor);
    return saved;
}
