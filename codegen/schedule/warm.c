/* While a block waits for the reductions of a long row it loads nothing, and registers hold too few rows to keep memory
   busy. So each task has the row of a later one brought into the second-level cache. */
#include "codegen/analysis/bounds.h"
#include "codegen/analysis/rows.h"
#include "codegen/schedule/schedule.h"

enum { BYTES_AHEAD = 6 << 20 }; /* what memory delivers in its latency, with some to spare */

static bool can_prefetch(td_compiler *c, const td_node *read) {
  if (read->op != TD_OP_READ || !td_is_long_row(c, read) || td_is_misaligned(c, td_memory_of(read))) return false;
  bool starts_a_vector = td_aligned_width(c, read) * td_dtype_size(read->type.dtype) == TD_VECTOR_BYTES;
  return starts_a_vector && td_may_depend(c, read, c->grid) && td_can_remat(c, c->grid, read);
}

static void prefetch_row(td_compiler *c, td_remat *remat, const td_node *read) {
  td_ir *ir = c->ir;
  td_node *first = td_node_copy(ir, read);
  first->args[TD_ACCESS_MASK] = NULL;
  for (int i = TD_ACCESS_DIMS; i < first->arg_count; i++) first->args[i] = td_remat_value(remat, first->args[i]);
  td_node **dim = td_access_dim(first, td_facts_for(c, td_memory_of(read)).unit_axis);
  td_node *length = with(ir, TD_OP_MIN, sub(ir, dim[TD_DIM_HIGH], dim[TD_DIM_START]), td_type_elements(&read->type));
  td_node *bytes = with(ir, TD_OP_AND, with(ir, TD_OP_MUL, length, td_dtype_size(read->type.dtype)), -TD_VECTOR_BYTES);
  td_node *address = td_make_address(c, first);
  bool varies;
  td_node *branch = td_open_if(ir, both(ir, td_make_is_inside(ir, address, &varies), less(ir, i64(ir, 0), bytes)));
  td_make_instruction(c, TD_DO_PREFETCH_RUN, TD_NODES(address, cast(ir, bytes, TD_I32)));
  td_go_past(ir, branch);
}

void td_warm_cache(td_compiler *c) {
  td_ir *ir = c->ir;
  if (!c->blocks_to_fit || !td_has_tma(c)) return;
  td_node **rows = NULL;
  int count = 0;
  int64_t bytes = 0;
  TD_EACH(node, c->grid->body) {
    if (!can_prefetch(c, node)) continue;
    TD_PUSH(c->arena, rows, count) = node;
    bytes += td_type_bytes(&node->type) * c->program->cluster;
  }
  if (!count) return;
  td_go_after(ir, rows[0]);
  td_node *later = with(ir, TD_OP_ADD, c->grid, td_divide_up(BYTES_AHEAD, bytes));
  td_open_leader(c);
  td_open_if(ir, less(ir, later, c->grid->args[1]));
  td_remat remat = td_step_at(ir, c->grid, later);
  remat.overruns = true;
  for (int i = 0; i < count; i++) prefetch_row(c, &remat, rows[i]);
}
