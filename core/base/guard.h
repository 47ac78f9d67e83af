/* Allocating from an arena in a function that returns a status, so that a failed allocation becomes an error. */
#ifndef TD_CORE_BASE_GUARD_H
#define TD_CORE_BASE_GUARD_H

#include "core/base/arena.h"
#include "core/base/error.h"

/* From here on, a failed allocation from the arena returns TD_ERR_MEMORY from the function. So the function may hold
   nothing else that needs releasing while it allocates. On its return the arena gets back the guard that it had. */
#define TD_GUARD(guarded, err)                            \
  __attribute__((cleanup(td_end_guard))) td_guard guard_; \
  td_begin_guard(&guard_, guarded);                       \
  if (setjmp(guard_.jump)) return td_out_of_memory(err)

/* Declares a pointer to a new arena that is guarded in that way, and freed on the function's return. */
#define TD_TEMPORARY_ARENA(name, err) \
  TD_GUARD(NULL, err);                \
  td_arena *const name = guard_.arena

typedef struct td_guard {
  td_arena *arena, temporary;
  jmp_buf jump, *outer;
} td_guard;

void td_begin_guard(td_guard *guard, td_arena *arena);
void td_end_guard(td_guard *guard);

#endif
