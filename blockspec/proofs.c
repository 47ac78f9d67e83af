#include "blockspec/proofs.h"

#include "blockspec/symbolic.h"
#include "core/base/guard.h"

/* Accesses are compared two by two only where that makes no more pairs than this. */
enum { MOST_PAIRS = 4096 };

typedef struct accesses {
  td_symbolic_element *items;
  int count;
} accesses;

/* -1 for scratch. */
static int operand_of(const td_node *access) {
  const td_node *memory = td_access_memory(access);
  return memory->op == TD_OP_ARRAY ? memory->attrs.index : -1;
}

/* In program order. `input`, unless it is -1, is an operand that lies in the same memory. */
static accesses accesses_to(td_prover *p, const td_node *memory, int input) {
  accesses all = {0};
  TD_WALK(node, p->grid->body) {
    if (!td_is_access(node) || (td_access_memory(node) != memory && (input < 0 || operand_of(node) != input))) continue;
    td_symbolic_element element = td_element_of(p, node);
    TD_PUSH(p->arena, all.items, all.count) = element;
  }
  return all;
}

static td_loops parallel_loops(const td_prover *p) { return ((td_loops)1 << p->grid->arg_count) - 1; }

/* Unmarked axes. They are analysed as sequential ones, since that is what they mean. */

typedef struct unmarked_axis {
  td_node *axis;
  td_loops bit;
  const td_node *write, *other; /* traced accesses that make it sequential, or NULL */
  const char *memory;           /* the name of what they touch */
  bool is_scratch;
} unmarked_axis;

typedef struct inference {
  const td_ir *traced;
  unmarked_axis axes[TD_MAX_RANK];
  int count;
  td_loops parallel; /* those axes for which no dependence has been found */
} inference;

/* Atomics may come in any order, but not on scratch, of which each parallel point has its own. */
static bool may_conflict(const td_node *write, const td_node *other) {
  return write->op == TD_OP_WRITE ||
         (write->op == TD_OP_UPDATE && (other->op != TD_OP_UPDATE || operand_of(write) < 0));
}

static void make_sequential(inference *f, td_loops loops, const td_node *write, const td_node *other) {
  int operand = operand_of(write);
  for (unmarked_axis *a = f->axes; a < f->axes + f->count; a++) {
    if (!(a->bit & loops & f->parallel)) continue;
    a->write = write->origin, a->other = other->origin, a->is_scratch = operand < 0;
    a->memory = operand < 0 ? td_access_memory(write)->name : f->traced->signature->operands[operand].name;
  }
  f->parallel &= ~loops;
}

static void find_dependences(inference *f, td_prover *p, const td_node *memory, int input, td_loops suspects) {
  if (!(suspects & f->parallel)) return;
  accesses all = accesses_to(p, memory, input);
  if (all.count) suspects &= ~td_loops_in_step(p, all.items, all.count, parallel_loops(p));
  bool are_few = (int64_t)all.count * all.count <= MOST_PAIRS;
  for (const td_symbolic_element *a = all.items; a && a < all.items + all.count; a++)
    for (const td_symbolic_element *b = all.items; b < all.items + all.count && suspects & f->parallel; b++) {
      if (!may_conflict(a->access, b->access)) continue;
      td_loops in_step = are_few ? td_pair_in_step(p, a, b, parallel_loops(p)) : 0;
      make_sequential(f, suspects & ~in_step, a->access, b->access);
    }
}

/* The body runs only where every extent is positive, and so is each factor of one. */
static void assume_some_steps(td_prover *p, const td_node *extent) {
  td_poly steps = td_symbolic_value(p, extent);
  if (steps.count != 1 || steps.terms[0].coefficient < 0) return;
  TD_EACH_UNKNOWN(u, steps) p->unknowns[u]->is_positive = p->unknowns[u]->is_natural;
}

static td_status analyse_axes(inference *f) {
  TD_TEMPORARY_ARENA(arena, NULL);
  td_prover *p = td_prover_new(arena, td_bind_blocks(arena, f->traced), NULL);
  for (int i = 0; i < p->grid->arg_count; i++) assume_some_steps(p, p->grid->args[i]);
  TD_WALK(loop, p->grid->body)
    for (unmarked_axis *a = f->axes; loop->op == TD_OP_FOR && a < f->axes + f->count; a++) {
      if (loop->origin != a->axis) continue;
      f->parallel |= a->bit = td_loop_bit(loop);
      assume_some_steps(p, loop->args[1]);
    }
  TD_WALK(node, &p->ir->top) {
    const td_operand *operand = node->op == TD_OP_ARRAY ? &p->ir->signature->operands[node->attrs.index] : NULL;
    if (operand && operand->is_output) find_dependences(f, p, node, operand->alias, TD_ALL_LOOPS);
    if (node->op == TD_OP_SCRATCH && !(node->attrs.flags & TD_FLAG_LOCAL))
      find_dependences(f, p, node, -1, td_loops_that_carry(p, node));
  }
  return TD_OK;
}

static void explain_axis(td_text *out, const unmarked_axis *a) {
  td_append(out, "  ");
  if (a->axis->loc.file) td_append(out, "%s:%d: ", a->axis->loc.file, a->axis->loc.line);
  td_append(out, "axis %d is %s: ", a->axis->attrs.axis, a->write ? "sequential" : "parallel");
  if (!a->write) {
    td_append(out, "no point along it uses what another left\n");
    return;
  }
  if (a->is_scratch) td_append(out, "the scratch \"%s\" may carry values from one step to the next", a->memory);
  else
    td_append(out, "an element of \"%s\" that one step writes at line %d, another may %s at line %d", a->memory,
              a->write->loc.line, a->other->op == TD_OP_LOAD ? "read" : "write", a->other->loc.line);
  td_append(out, "\n    if its points are independent, mark it: td_parallel, or \"parallel\" in dimension_semantics\n");
}

const char *td_infer_axes(td_arena *arena, td_trace *trace) {
  inference f = {.traced = trace->ir};
  TD_EACH(node, &trace->ir->top) {
    if (node->op != TD_OP_AXIS || !(node->attrs.flags & TD_FLAG_UNMARKED)) continue;
    node->attrs.flags = TD_FLAG_GRID_AXIS;
    f.axes[f.count++].axis = node;
  }
  if (!f.count) return NULL;
  if (analyse_axes(&f)) longjmp(*arena->guard, TD_ERR_MEMORY);

  td_text text = {.arena = arena};
  bool some_are_sequential = false;
  for (const unmarked_axis *a = f.axes; a < f.axes + f.count; a++) {
    if (a->write) some_are_sequential = true;
    else a->axis->attrs.flags = 0;
    explain_axis(&text, a);
  }
  /* A reduction axis can be split only if it is the one sequential axis. */
  TD_EACH(node, &trace->ir->top)
    if (node->op == TD_OP_AXIS && some_are_sequential) node->attrs.flags &= ~(uint32_t)TD_FLAG_REDUCTION;
  return text.data;
}

/* Proofs about one call. */

td_status td_outputs_to_clear(const td_ir *bound, const td_binding *binding, uint64_t *outputs, td_error *err) {
  *outputs = 0;
  TD_TEMPORARY_ARENA(arena, err);
  td_prover *p = td_prover_new(arena, bound, binding);
  TD_EACH(node, &bound->top) {
    const td_operand *operand = node->op == TD_OP_ARRAY ? &bound->signature->operands[node->attrs.index] : NULL;
    if (operand && operand->is_output && operand->alias < 0 && !td_is_written_in_full(p, node))
      *outputs |= (uint64_t)1 << node->attrs.index;
  }
  return TD_OK;
}

/* Whether no run of `read` touches an element that a run of `write` has touched, or is touching. */
static bool reads_first(td_prover *p, const td_symbolic_element *read, const td_symbolic_element *write) {
  td_loops in_step = td_pair_in_step(p, read, write, 0);
  if (in_step == TD_ALL_LOOPS) return true;
  if (parallel_loops(p) & ~in_step) return false;
  for (const td_node *loop = write->access->region->owner; loop != p->grid; loop = loop->region->owner) {
    if (loop->op == TD_OP_IF || !td_is_inside(read->access, loop) || td_loop_bit(loop) & in_step) continue;
    int counter = loop->op == TD_OP_FOR ? td_counter_of(p, loop) : 0;
    if (!counter || !(td_proves_natural(p, td_at_last_step(p, counter), &write->known) ||
                      td_proves_natural(p, td_at_first_step(counter), &read->known)))
      return false;
  }
  return read < write;
}

td_status td_may_run_in_place(const td_ir *bound, const td_binding *binding, int input, int output, bool *may,
                              td_error *err) {
  *may = false;
  if (bound->signature->operands[input].rank != bound->signature->operands[output].rank) return TD_OK;
  TD_TEMPORARY_ARENA(arena, err);
  td_prover *p = td_prover_new(arena, bound, binding);
  const td_node *array = bound->top.first;
  while (array->op != TD_OP_ARRAY || array->attrs.index != output) array = array->next;
  accesses all = accesses_to(p, array, input);
  int pairs = 0;
  for (const td_symbolic_element *read = all.items; read && read < all.items + all.count; read++)
    for (int n = 0; operand_of(read->access) == input && n < all.count; n++)
      if (all.items[n].access->op != TD_OP_READ && (++pairs > MOST_PAIRS || !reads_first(p, read, &all.items[n])))
        return TD_OK;
  *may = true;
  return TD_OK;
}
