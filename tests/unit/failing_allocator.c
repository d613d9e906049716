/* Fails the allocation whose number is in $FAIL_ALLOCATION, and says so on standard error. */
#include <errno.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>

static bool must_fail(void)
{
    static atomic_long count;
    const char *number = getenv("FAIL_ALLOCATION");
    if (!number || ++count != strtol(number, NULL, 10))
        return false;
    fputs("failing an allocation\n", stderr);
    errno = ENOMEM;
    return true;
}

#define WRAP(name, failure, parameters, arguments)                                                 \
    void *__real_##name parameters;                                                                \
    __attribute__((used)) void *__wrap_##name parameters                                           \
    {                                                                                              \
        return must_fail() ? (failure) : __real_##name arguments;                                  \
    }

WRAP(malloc, NULL, (size_t size), (size))
WRAP(calloc, NULL, (size_t count, size_t size), (count, size))
WRAP(realloc, NULL, (void *memory, size_t size), (memory, size))
WRAP(aligned_alloc, NULL, (size_t alignment, size_t size), (alignment, size))
WRAP(mmap64, MAP_FAILED, (void *at, size_t size, int access, int flags, int file, off_t offset),
     (at, size, access, flags, file, offset))
WRAP(mremap, MAP_FAILED, (void *at, size_t old_size, size_t size, int flags),
     (at, old_size, size, flags))
