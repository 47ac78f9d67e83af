/* Issues independent dots together. An MMA moves up past the work on an earlier one's sums, as far as registers allow,
   so that the tensor core has it to do in the meantime. */
#include "codegen/analysis/dependence.h"
#include "codegen/schedule/schedule.h"

enum { FARTHEST = 3 }; /* MMAs that one may pass */

static int spare_registers(const td_compiler *c, const td_region *region) {
  enum { FOR_THE_REST = 48 };
  int spare = td_consumer_registers(c, false) - FOR_THE_REST;
  for (const td_node *owner = region->owner; owner != c->grid; owner = owner->region->owner)
    for (td_node *node = owner->prev; node; node = node->prev)
      if (node->op == TD_OP_VAR && node->attrs.mma && td_mentions((td_node *)owner, node))
        spare -= td_register_count(node);
  return spare;
}

static int own_registers(const td_node *mma) {
  return mma->args[0]->region == mma->region ? td_register_count(mma->args[0]) : 0;
}

static void hoist(td_compiler *c, td_node *mma, int spare) {
  td_backward_slice slice = td_slice_of(c, mma);
  td_node *target = NULL;
  int count = 0, passed = 0;
  spare -= own_registers(mma);
  for (td_node *node = mma->prev; node && passed < FARTHEST; node = node->prev) {
    if (td_is_async_mma(node)) {
      if ((spare -= own_registers(node)) < 0) break;
      target = node, count = slice.count, passed++;
    } else if (td_is_loop(node)) {
      break;
    }
    if (td_grow_slice(c, &slice, node) && (td_contains(node, TD_OP_MMA) || td_reads_sums(node))) break;
  }
  if (!target) return;
  td_go_after(c->ir, target);
  td_move_slice(c->ir, &slice, count);
}

void td_order_dots(td_compiler *c) {
  if (!c->allowance.has_tma_loads) return; /* shared memory is too short for two dots' operands */
  int spare = 0;
  const td_region *region = NULL;
  TD_WALK_SAFE(node, c->ir) {
    if (!td_is_async_mma(node)) continue;
    if (node->region != region) spare = spare_registers(c, region = node->region);
    hoist(c, node, spare);
  }
}
