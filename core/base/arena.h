/* Memory that is freed all at once. An allocation never returns NULL: it jumps to the arena's guard. */
#ifndef TD_CORE_BASE_ARENA_H
#define TD_CORE_BASE_ARENA_H

#include <setjmp.h>
#include <stddef.h>

/* Zero is an empty arena. Point `guard` at a live setjmp before allocating; failure jumps there with TD_ERR_MEMORY. */
typedef struct td_arena {
  struct td_arena_chunk *chunks;
  char *next, *end;
  jmp_buf *guard;
} td_arena;

/* Zeroed, and aligned for any type. */
void *td_arena_alloc(td_arena *arena, size_t count, size_t size);
void *td_arena_copy(td_arena *arena, const void *from, size_t bytes);
char *td_arena_string(td_arena *arena, const char *text);
char *td_arena_format(td_arena *arena, const char *format, ...) __attribute__((format(printf, 2, 3)));
/* Returns `items`, moved if need be so that it has room for one more than `count`. Only TD_PUSH may have made it. */
void *td_arena_grow(td_arena *arena, void *items, size_t count, size_t size);
void td_arena_free(td_arena *arena);

#define TD_NEW(arena, type, count) ((type *)td_arena_alloc(arena, (size_t)(count), sizeof(type)))
/* Appends to a list that is a pointer and a count, both zero at first: `TD_PUSH(arena, items, count) = item`. */
#define TD_PUSH(arena, items, count) \
  (*((items) = td_arena_grow(arena, (void *)(items), (size_t)(count), sizeof *(items)), &(items)[(count)++]))

#endif
