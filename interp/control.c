/* Branches and loops, the parts of a split reduction axis, prints and assertions. */
#include <stdio.h>

#include "core/base/integer.h"
#include "core/ir/text/tile_text.h"
#include "interp/worker.h"

const td_step *td_step_jump(td_worker *worker, const td_step *step) {
  (void)worker;
  return step->jump;
}

/* A combined scratch has a second buffer, for the total of the parts so far. Elements combine wherever they are stored.
   After the last part the scratch holds the total, and after any other the identity. */
static void end_part(td_worker *worker, bool is_last) {
  const td_interp_plan *plan = worker->run->plan;
  for (int n = 0; n < plan->combined_count; n++) {
    const td_node *scratch = plan->combined[n];
    td_dtype dtype = scratch->type.dtype;
    int64_t count = td_type_elements(&scratch->type), bytes = count * td_sizes[dtype];
    char *part = td_tile_of(worker, scratch)->data, *total = part + bytes;
    td_mapping combine = td_mapping_of(plan->isa, scratch->attrs.combine, dtype, dtype);
    if (worker->has_total)
      td_map_run(&combine, is_last ? part : total, (const char *[]){total, part}, (bool[2]){0}, count, NULL);
    else memcpy(total, part, (size_t)bytes);
    td_bits identity = td_identity(scratch->attrs.combine, dtype);
    if (!is_last) td_fill(part, (const char *)&identity, td_sizes[dtype], count);
  }
  worker->has_total = true;
  if (is_last) worker->part_steps = 0;
}

/* Whether a condition that holds says that the reduction axis is at its last step. */
static bool means_last_step(const td_node *condition) {
  if (condition->op == TD_OP_AND) return means_last_step(condition->args[0]) || means_last_step(condition->args[1]);
  return condition->op == TD_OP_EQ && condition->attrs.flags & TD_FLAG_LAST &&
         condition->args[0]->attrs.flags & TD_FLAG_REDUCTION;
}

const td_step *td_step_if(td_worker *worker, const td_step *step) {
  if (!worker->values[step->args[0]].bits) return step->jump;
  if (worker->part_steps && means_last_step(step->node->args[0])) end_part(worker, true);
  return step + 1;
}

static const td_step *fail(td_worker *worker, const td_fault *fault) {
  td_record_fault(&worker->arena, &worker->faults, fault);
  td_stop(worker, TD_ERR_FINDING);
  return NULL;
}

static __attribute__((cold, noinline)) const td_step *fail_on_step(td_worker *worker, const td_step *step) {
  td_fault fault = td_fault_at(worker, TD_FINDING_LOOP_STEP, step->node);
  fault.index = td_int_of(worker, step->args[2]);
  return fail(worker, &fault);
}

/* A loop from n to n is empty whatever its step, which is often a share of a length of 0. */
const td_step *td_step_for_loop(td_worker *worker, const td_step *step) {
  int64_t begin = td_int_of(worker, step->args[0]), end = td_int_of(worker, step->args[1]);
  worker->values[step->id].bits = (td_bits)begin;
  if (td_int_of(worker, step->args[2]) < 1 && begin != end) return fail_on_step(worker, step);
  if (begin >= end) return step->jump;
  const td_order *order = worker->run->options.order;
  if (step->node->attrs.flags & TD_FLAG_REDUCTION && order && order->parts > 1) {
    worker->part_steps = td_divide_up(end - begin, order->parts);
    worker->has_total = false;
  }
  return step + 1;
}

static inline bool carries_on(td_worker *worker) { return ++worker->polls % 64 || td_poll(worker); }

const td_step *td_step_advance(td_worker *worker, const td_step *step) {
  int64_t index;
  if (__builtin_add_overflow(td_int_of(worker, step->id), td_int_of(worker, step->args[2]), &index) ||
      index >= td_int_of(worker, step->args[1])) {
    if (step->node->attrs.flags & TD_FLAG_REDUCTION) worker->part_steps = 0;
    return step + 1;
  }
  worker->values[step->id].bits = (td_bits)index;
  if (worker->part_steps && step->node->attrs.flags & TD_FLAG_REDUCTION && index % worker->part_steps == 0)
    end_part(worker, false);
  return carries_on(worker) ? step->jump : NULL;
}

const td_step *td_step_while(td_worker *worker, const td_step *step) {
  return worker->values[step->args[0]].bits ? step + 1 : step->jump;
}

const td_step *td_step_repeat(td_worker *worker, const td_step *step) { return carries_on(worker) ? step->jump : NULL; }

const td_step *td_step_print(td_worker *worker, const td_step *step) {
  const td_node *node = step->node;
  const td_interp_options *options = &worker->run->options;
  td_arena *arena = &worker->passing;
  arena->guard = worker->arena.guard;
  const void **values = TD_NEW(arena, const void *, node->arg_count);
  for (int n = 0; n < node->arg_count; n++) {
    const td_type *type = &node->args[n]->type;
    values[n] = td_elements(type, td_tile_of(worker, node->args[n]), TD_NEW(arena, td_bits, td_type_elements(type)));
  }
  td_text text = {.arena = arena};
  td_append_print(&text, node, values);
  if (options->print) options->print(options->print_user, text.data);
  else puts(text.data);
  td_arena_free(arena);
  return step + 1;
}

const td_step *td_step_assert(td_worker *worker, const td_step *step) {
  const td_type *type = &step->node->args[0]->type;
  int64_t count = td_type_elements(type);
  const char *holds = td_elements(type, td_tile_of(worker, step->node->args[0]), worker->spare);
  const char *first = memchr(holds, 0, (size_t)count);
  if (!first) return step + 1;

  td_fault fault = td_fault_at(worker, TD_FINDING_ASSERTION, step->node);
  fault.count = 0;
  for (int64_t n = 0; n < count; n++) fault.count += !holds[n];
  if (type->rank) fault.in_block.rank = type->rank;
  td_unravel(type, first - holds, fault.in_block.at);
  return fail(worker, &fault);
}
