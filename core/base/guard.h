/* Running a step that allocates from an arena, so that a failed allocation becomes an error. */
#ifndef TD_CORE_BASE_GUARD_H
#define TD_CORE_BASE_GUARD_H

#include "core/base/arena.h"
#include "tandem/base.h"

/* It may hold nothing that needs releasing, besides the arena's memory, while it allocates. */
typedef td_status td_guarded_fn(td_arena *arena, void *user, td_error *err);

/* Leaves the arena's guard as it found it. */
td_status td_guarded(td_arena *arena, td_guarded_fn *step, void *user, td_error *err);
/* The same, in an arena of its own that is freed afterwards. */
td_status td_with_arena(td_guarded_fn *step, void *user, td_error *err);

#endif
