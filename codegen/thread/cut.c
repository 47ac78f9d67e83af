/* ptxas takes quadratic time over a basic block. So those are cut, at a length that only unrolled code reaches. */
#include "codegen/passes.h"

enum { LONGEST_BLOCK = 4096 };

static void cut_blocks(td_compiler *c, td_region *region) {
  int length = 0;
  if (!region) return;
  TD_EACH(node, region) {
    cut_blocks(c, node->body);
    cut_blocks(c, node->other);
    /* A short branch becomes predicates, and so ends no block. */
    if (td_is_loop(node)) length = 0;
    if (++length < LONGEST_BLOCK) continue;
    td_go_before(c->ir, node);
    td_make_instruction(c, TD_DO_END_BASIC_BLOCK, 0, NULL);
    length = 0;
  }
}

void td_cut_long_blocks(td_compiler *c) {
  /* ptxas serialises the wgmmas that are in flight across a branch. */
  if (td_target_has(c->target, TD_DO_END_BASIC_BLOCK) && !c->dot_count) cut_blocks(c, c->kernel->body);
}
