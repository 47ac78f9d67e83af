/* A block whose tiles fill the registers has its core to itself, so memory would idle while it computes. Such a block
   stays for many tasks, and asks for the next one's rows to be brought into the cache. */
#include "codegen/passes/passes.h"

enum { LEAST_ROW_BYTES = 2048, MOST_BYTES_AT_ONCE = 16384 };

static bool is_worth_prefetching(td_compiler *c, td_node *read) {
  if (read->op != TD_OP_READ || !td_is_read_only(c, td_memory_of(read)) || !td_is_dense(read)) return false;
  int axis = td_fast_axis(c, read);
  if (axis < 0 || (int64_t)read->type.shape[axis] * td_dtype_size(read->type.dtype) < LEAST_ROW_BYTES) return false;
  return td_type_elements(&read->type) * 4 > c->target->register_file && td_loop_depth(c, read) == 0 &&
         td_may_depend(c, read, c->grid) && td_can_replay(c, c->grid, read);
}

/* An access with one element for each run of a row, which takes part only if the whole run lies inside. */
static void prefetch_next(td_compiler *c, td_node *read) {
  td_go_after(c, td_ancestor_in(c->grid->body, read));
  td_node *next = add(c, c->grid, c->grid->args[2]);
  td_open_if(c, less(c, next, c->grid->args[1]));
  td_replay replay = {.scope = c->grid};
  td_remember(c, &replay.copies, c->grid, next);
  td_node *prefetch = td_replay_value(c, &replay, read);
  td_go_before(c, prefetch);

  int axis = td_fast_axis(c, read), size = td_dtype_size(read->type.dtype),
      dim = td_facts_for(c, td_memory_of(read)).unit_axis;
  int runs = (int)td_divide_up((int64_t)read->type.shape[axis] * size, MOST_BYTES_AT_ONCE),
      run = read->type.shape[axis] / runs;
  td_node **high = &td_access_dim(prefetch, dim)[TD_DIM_HIGH];
  *high = with(c, TD_OP_SUB, *high, run - 1);
  prefetch->op = TD_OP_PREFETCH;
  prefetch->type.shape[axis] = runs;
  prefetch->attrs.steps[dim] = run;
  prefetch->attrs.flags = 0;
  prefetch->attrs.bits = (td_bits)run * (td_bits)size;
  prefetch->layout = td_intern_layout(c, td_blocked_layout(&prefetch->type, axis, 1, c->thread_bits));
  td_remark_here(c, NULL, "the next task's block is prefetched into the cache");
}

void td_prefetch(td_compiler *c) {
  if (c->has_dots || !td_target_has(c->target, TD_DO_PREFETCH) || c->config.portable) return;
  int count;
  td_node **nodes = td_nodes_in_order(c, &count);
  const td_node *last = NULL;
  for (int i = 0; i < count; i++) {
    /* The versions of one load stand side by side. */
    if (!is_worth_prefetching(c, nodes[i]) || nodes[i]->origin == last) continue;
    last = nodes[i]->origin;
    prefetch_next(c, nodes[i]);
    c->program->persistent = true;
  }
}
