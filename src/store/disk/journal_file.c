#include "store/disk/journal_file.h"

#include "store/disk/frame.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <unistd.h>

#define LARGE_PAGE_BYTES ((size_t)2 << 20)

/* The mapping that this thread is writing to, until that faults. */
static _Thread_local char *volatile mapping_in_use;

/* A full or broken disk can tell a mapping's writer only by SIGBUS. Plain memory in the file's
 * place lets that write end. */
static void on_bus_error(int number, siginfo_t *fault, void *context)
{
    (void)context;
    char *mapping = mapping_in_use;
    mapping_in_use = NULL;
    if (!mapping || (uintptr_t)fault->si_addr - (uintptr_t)mapping >= JOURNAL_FILE_BYTES ||
        mmap(mapping, JOURNAL_FILE_BYTES, PROT_READ | PROT_WRITE,
             MAP_FIXED | MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0) == MAP_FAILED)
        signal(number, SIG_DFL);
}

struct journal_name journal_name_of(int64_t number)
{
    struct journal_name name;
    snprintf(name.text, sizeof(name.text), JOURNAL_PREFIX "%" PRId64, number);
    return name;
}

int64_t journal_number_of(const char *name)
{
    struct text digits = text_of(name);
    int64_t number =
        text_skip_prefix(&digits, JOURNAL_PREFIX) ? strtoll(digits.bytes, NULL, 10) : 0;
    bool is_ours =
        number > 0 && number < INT64_MAX / 16 && strcmp(name, journal_name_of(number).text) == 0;
    return is_ours ? number : 0;
}

static char *map(int descriptor)
{
    if (descriptor < 0 || write(descriptor, JOURNAL_MAGIC, strlen(JOURNAL_MAGIC)) < 0 ||
        ftruncate(descriptor, JOURNAL_FILE_BYTES) != 0)
        return MAP_FAILED;
    return mmap(NULL, JOURNAL_FILE_BYTES, PROT_READ | PROT_WRITE, MAP_SHARED, descriptor, 0);
}

struct journal_file *journal_file_create(int directory, int64_t number)
{
    struct journal_file *file = malloc(sizeof(*file));
    if (!file) {
        errno = ENOMEM;
        return NULL;
    }
    struct journal_name name = journal_name_of(number);
    int descriptor = openat(directory, name.text, O_RDWR | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    *file = (struct journal_file){NULL, number, descriptor, map(descriptor), strlen(JOURNAL_MAGIC)};
    if (file->bytes == MAP_FAILED) {
        int cause = errno;
        journal_file_close(file);
        unlinkat(directory, name.text, 0);
        errno = cause;
        return NULL;
    }
    /* Reading ahead would make large pages, which each sync would write whole. */
    madvise(file->bytes, JOURNAL_FILE_BYTES, MADV_RANDOM);
    sigaction(SIGBUS, &(struct sigaction){.sa_sigaction = on_bus_error, .sa_flags = SA_SIGINFO},
              NULL);
    return file;
}

void journal_file_close(struct journal_file *file)
{
    if (!file)
        return;
    if (file->bytes != MAP_FAILED)
        munmap(file->bytes, JOURNAL_FILE_BYTES);
    if (file->descriptor >= 0)
        close(file->descriptor);
    free(file);
}

bool journal_file_has_room(const struct journal_file *file, struct text content)
{
    return file->length + content.length + FRAME_OVERHEAD_BYTES <= JOURNAL_FILE_BYTES;
}

bool journal_file_append(struct journal_file *file, struct text content)
{
    size_t offset = file->length;
    mapping_in_use = file->bytes;
    atomic_signal_fence(memory_order_seq_cst);
    char *end = frame_write(file->bytes + offset, offset, content);
    atomic_signal_fence(memory_order_seq_cst);
    if (!mapping_in_use)
        return false;
    mapping_in_use = NULL;
    atomic_store_explicit(&file->length, (size_t)(end - file->bytes), memory_order_release);
    return true;
}

static size_t page_start(size_t offset)
{
    return offset & ~((size_t)getpagesize() - 1);
}

void journal_file_populate(struct journal_file *file, size_t bytes, bool in_large_pages)
{
    size_t start = page_start(MAX(file->length, file->populated_length));
    size_t end = MIN(file->length + bytes, JOURNAL_FILE_BYTES);
    end = in_large_pages ? (end + LARGE_PAGE_BYTES - 1) & ~(LARGE_PAGE_BYTES - 1) : page_start(end);
    if (start >= end)
        return;
    if (in_large_pages) {
        madvise(file->bytes + start, end - start, MADV_HUGEPAGE);
        file->large_pages_end = end;
    }
    if (madvise(file->bytes + start, end - start, MADV_POPULATE_WRITE) == 0)
        file->populated_length = end;
}

bool journal_file_sync(struct journal_file *file, int directory)
{
    size_t length = file->length;
    size_t start = page_start(file->synced_length);
    if (length == file->synced_length || length == strlen(JOURNAL_MAGIC))
        return true;
    /* Unmapped pages need no protecting, one by one, while they are written. */
    madvise(file->bytes + start, page_start(length) - start, MADV_DONTNEED);
    if (msync(file->bytes + start, length - start, MS_SYNC) != 0 ||
        (file->synced_length == 0 && fsync(directory) != 0))
        return false;
    file->synced_length = length;
    return true;
}

bool journal_file_is_removed(const struct journal_file *file)
{
    struct stat status;
    return fstat(file->descriptor, &status) != 0 || status.st_nlink == 0;
}
