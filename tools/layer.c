/* Joins two tools to the calls of a program that never names them: tunings, and TANDEM_MODE=diff. */
#include "runtime/layer.h"

#include "tools/diff/diff.h"
#include "tools/tune/choice.h"

static bool is_diff_mode(const char *mode) { return td_shadow_period(mode) > 0; }

const td_layer td_layer_above = {.adjust = td_follow_tuning,
                                 .run = td_run_shadowed,
                                 .has_mode = is_diff_mode,
                                 .forget_kernel = td_free_winners,
                                 .shutdown = td_forget_tuning_files};
