#include "base/arena.h"

#include <stdlib.h>
#include <sys/param.h>

#define CHUNK_BYTES ((size_t)1 << 17)

struct arena_chunk {
    struct arena_chunk *older;
    size_t size;
    char bytes[];
};

static void free_newest(struct arena *arena)
{
    struct arena_chunk *newest = arena->chunks;
    arena->chunks = newest->older;
    free(newest);
}

void arena_finish(struct arena *arena)
{
    while (arena->chunks)
        free_newest(arena);
    *arena = (struct arena){0};
}

bool arena_has_spilled(const struct arena *arena)
{
    return arena->chunks && (arena->chunks->older || arena->chunks->size > CHUNK_BYTES);
}

void arena_reset(struct arena *arena)
{
    while (arena_has_spilled(arena))
        free_newest(arena);
    arena->next = arena->chunks ? arena->chunks->bytes : NULL;
    arena->room = arena->chunks ? arena->chunks->size : 0;
    arena->failed = false;
}

bool arena_grow(struct arena *arena, size_t size)
{
    size = MAX(size, CHUNK_BYTES);
    struct arena_chunk *chunk = malloc(sizeof(*chunk) + size);
    if (!chunk) {
        arena->failed = true;
        return false;
    }
    chunk->older = arena->chunks;
    chunk->size = size;
    arena->chunks = chunk;
    arena->next = chunk->bytes;
    arena->room = size;
    return true;
}

/* Inlined with a known size, memset becomes a string instruction that is slow to start. */
__attribute__((noinline)) void *arena_zeroed(struct arena *arena, size_t size)
{
    void *memory = arena_allocate(arena, size);
    return memory ? memset(memory, 0, size) : NULL;
}

char *arena_copy(struct arena *arena, struct text text)
{
    char *copy = arena_allocate(arena, text.length + 1);
    if (copy) {
        memcpy(copy, text.bytes, text.length);
        copy[text.length] = '\0';
    }
    return copy;
}
