/* Programmatic dependent launch: lets a launch start before the one ahead of it ends. */
#include "codegen/passes.h"

/* Nothing in global memory may be touched before this, but barriers can be set up. */
void td_overlap_launches(td_compiler *c) {
  c->program->overlap = c->config.overlap && td_target_has(c->target, TD_DO_DEPENDENT_LAUNCH);
  td_go_before(c->ir, c->grid);
  if (c->program->overlap) td_make_instruction(c, TD_DO_DEPENDENT_LAUNCH, 0, NULL);
}
