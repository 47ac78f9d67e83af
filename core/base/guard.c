#include "core/base/guard.h"

void td_begin_guard(td_guard *guard, td_arena *arena) {
  guard->temporary = (td_arena){0};
  guard->arena = arena ? arena : &guard->temporary;
  guard->outer = guard->arena->guard;
  guard->arena->guard = &guard->jump;
}

void td_end_guard(td_guard *guard) {
  guard->arena->guard = guard->outer;
  td_arena_free(&guard->temporary);
}
