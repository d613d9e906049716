/* Memory that is handed out in order and taken back all at once. */
#pragma once

#include "base/text.h"

struct arena_chunk;

struct arena {
    char *next;
    size_t room;
    struct arena_chunk *chunks;
    bool failed; /* an allocation returned NULL since the last reset */
};

void arena_finish(struct arena *arena);
/* Keeps the first chunk, so that ordinary use never reaches malloc. */
void arena_reset(struct arena *arena);
bool arena_grow(struct arena *arena, size_t size);

/* Not zeroed. */
static inline void *arena_allocate(struct arena *arena, size_t size)
{
    size = (size + 7) & ~(size_t)7;
    if (size >= arena->room && !arena_grow(arena, size))
        return NULL;
    void *memory = arena->next;
    arena->next += size;
    arena->room -= size;
    return memory;
}

void *arena_zeroed(struct arena *arena, size_t size);
/* Adds a NUL. */
char *arena_copy(struct arena *arena, struct text text);
bool arena_has_spilled(const struct arena *arena);
