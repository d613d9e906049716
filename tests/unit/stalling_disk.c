/* Preloaded: no sync returns while the file that STALL_WHILE names is there. */
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

static void stall(void)
{
    const char *path = getenv("STALL_WHILE");
    while (path && access(path, F_OK) == 0)
        usleep(10000);
}

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)
int fsync(int descriptor)
{
    stall();
    return (int)syscall(SYS_fsync, descriptor);
}

int msync(void *start, size_t length, int flags)
{
    stall();
    return (int)syscall(SYS_msync, start, length, flags);
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
