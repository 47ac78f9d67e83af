/* A space of configs as text: reading it, and turning one config into parameters and the generator's choices. */
#ifndef TD_TOOLS_TUNE_SPACE_H
#define TD_TOOLS_TUNE_SPACE_H

#include "codegen/codegen.h"
#include "core/ir/trace.h"

enum { TD_MOST_SETTINGS = 32, TD_MOST_CONFIGS = 2048 };

#define TD_DEFAULT_CONFIG "default"

typedef struct td_space {
  const char **configs; /* the default first; each has its names in order, so that equal configs are equal texts */
  int count;
} td_space;

/* Each arena's guard must be set. */

/* Every name must be one that the trace asked for, or one of the generator's. */
td_status td_read_space(td_arena *arena, const char *text, const td_trace *trace, td_space *space, td_error *err);
/* Sets the generator's names in `config`, and lists the others. NULL if `text` is no config. */
const td_arg *td_apply_config(td_arena *arena, const char *text, const td_trace *trace, td_config *config);

#endif
