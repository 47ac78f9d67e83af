#include "core/base/arena.h"

#include <stdalign.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "tandem/base.h"

enum { CHUNK_BYTES = 32 << 10, FIRST_LIST_CAPACITY = 8 };

struct td_arena_chunk {
  struct td_arena_chunk *older;
  max_align_t bytes[];
};

void *td_arena_alloc(td_arena *arena, size_t count, size_t size) {
  if (size && count > SIZE_MAX / 2 / size) longjmp(*arena->guard, TD_ERR_MEMORY);
  size_t bytes = (count * size + alignof(max_align_t) - 1) / alignof(max_align_t) * alignof(max_align_t);
  if (!arena->next || bytes > (size_t)(arena->end - arena->next)) {
    size_t room = bytes > CHUNK_BYTES ? bytes : CHUNK_BYTES;
    struct td_arena_chunk *chunk = calloc(1, sizeof *chunk + room);
    if (!chunk) longjmp(*arena->guard, TD_ERR_MEMORY);
    chunk->older = arena->chunks;
    arena->chunks = chunk;
    if (bytes > CHUNK_BYTES) return chunk->bytes;
    arena->next = (char *)chunk->bytes;
    arena->end = arena->next + room;
  }
  arena->next += bytes;
  return arena->next - bytes;
}

void *td_arena_copy(td_arena *arena, const void *from, size_t bytes) {
  void *copy = td_arena_alloc(arena, bytes, 1);
  return bytes ? memcpy(copy, from, bytes) : copy;
}

char *td_arena_string(td_arena *arena, const char *text) { return td_arena_copy(arena, text, strlen(text) + 1); }

char *td_arena_format(td_arena *arena, const char *format, ...) {
  va_list args;
  va_start(args, format);
  size_t bytes = (size_t)vsnprintf(NULL, 0, format, args) + 1;
  va_end(args);
  char *text = td_arena_alloc(arena, bytes, 1);
  va_start(args, format);
  vsnprintf(text, bytes, format, args);
  va_end(args);
  return text;
}

/* The capacity is not stored: a list is full exactly when its count is a power of two. */
void *td_arena_grow(td_arena *arena, void *items, size_t count, size_t size) {
  if (!items) return td_arena_alloc(arena, FIRST_LIST_CAPACITY, size);
  if (count < FIRST_LIST_CAPACITY || (count & (count - 1))) return items;
  return memcpy(td_arena_alloc(arena, 2 * count, size), items, count * size);
}

void td_arena_free(td_arena *arena) {
  for (struct td_arena_chunk *chunk = arena->chunks, *older; chunk; chunk = older) {
    older = chunk->older;
    free(chunk);
  }
  *arena = (td_arena){0};
}
