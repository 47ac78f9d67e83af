#include "core/base/guard.h"

#include "core/base/error.h"

td_status td_guarded(td_arena *arena, td_guarded_fn *step, void *user, td_error *err) {
  jmp_buf guard, *outer = arena->guard;
  arena->guard = &guard;
  if (setjmp(guard)) {
    arena->guard = outer;
    return td_out_of_memory(err);
  }
  td_status status = step(arena, user, err);
  arena->guard = outer;
  return status;
}

td_status td_with_arena(td_guarded_fn *step, void *user, td_error *err) {
  td_arena arena = {0};
  td_status status = td_guarded(&arena, step, user, err);
  td_arena_free(&arena);
  return status;
}
