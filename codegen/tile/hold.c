/* What a block holds of a long row while it waits for a reduction. Memory is busy meanwhile only if another block on
   the multiprocessor loads, so as many should fit as can. A row of narrow elements is therefore held as it was loaded,
   several to a register, and what was made of it is made again after each reduction. */
#include "codegen/analysis/rows.h"
#include "codegen/passes.h"

enum {
  LEAST_ROW = 2048,
  LEAST_ELEMENTS = 32, /* of a row, for each thread */
  LONGEST_CHAIN = 8,   /* of ops that are done again */
  MOST_EARLY_SCALARS = 4,
  SPARE_REGISTERS = 20,
  LOADING_REGISTERS = 12, /* more, for rows that are loaded after a reduction */
  SHIFTING_REGISTERS = 8  /* and for rows that are realigned */
};

typedef struct value_info {
  int phase;     /* how many reductions of a row come before it */
  int chain;     /* the ops from a row that must be held, counting that; 0 if it is made of none */
  td_node *copy; /* the latest */
  int copy_phase;
  bool is_late, must_wait; /* it follows the first row's load; and has to */
} value_info;

typedef struct holder {
  td_compiler *c;
  td_node **nodes;
  int count, phases;
  value_info *info; /* by id */
} holder;

static int elements_of(const td_node *value) {
  return (int)td_divide_up(td_type_elements(&value->type) * td_registers_of(&value->type, value->layout).count,
                           td_padded_elements(&value->type));
}

static bool is_row(const td_node *value) {
  return value->layout && value->op != TD_OP_VAR && td_type_elements(&value->type) >= LEAST_ROW &&
         elements_of(value) >= LEAST_ELEMENTS;
}

/* clang-format off */
static bool is_cheap(const td_node *node) {
  switch (node->op) {
  case TD_OP_BROADCAST: case TD_OP_RESHAPE: case TD_OP_IOTA: case TD_OP_CAST: case TD_OP_BITCAST: case TD_OP_SELECT:
  case TD_OP_ADD: case TD_OP_SUB: case TD_OP_MUL: case TD_OP_FMA: case TD_OP_NEG: case TD_OP_ABS: case TD_OP_MIN:
  case TD_OP_MAX: case TD_OP_EQ: case TD_OP_NE: case TD_OP_LT: case TD_OP_LE: case TD_OP_AND: case TD_OP_OR:
  case TD_OP_NOT: return true;
  default: return td_is_approximate(node->op);
  }
}
/* clang-format on */

static bool can_be_packed(const td_node *row) {
  td_registers registers = td_registers_of(&row->type, row->layout);
  int size = td_dtype_size(row->type.dtype), axis = row->layout->threads[0].axis;
  return size < TD_WORD_BYTES && row->type.dtype != TD_BOOL && axis != TD_REPLICATED &&
         td_register_run(&registers, axis) * size >= TD_WORD_BYTES;
}

static int registers_for(const td_node *row) {
  int size = td_dtype_size(row->type.dtype);
  return elements_of(row) * (can_be_packed(row) || size > TD_WORD_BYTES ? size : TD_WORD_BYTES) / TD_WORD_BYTES;
}

/* False if a row is reduced in a loop or a branch, or never. */
static bool find_phases(holder *h) {
  for (int n = 0; n < h->count; n++) {
    const td_node *node = h->nodes[n];
    value_info *info = &h->info[node->id];
    info->phase = info->copy_phase = h->phases;
    for (int i = 0; is_row(node) && is_cheap(node) && i < node->arg_count; i++)
      if (h->info[node->args[i]->id].chain)
        info->chain = (int)td_larger(info->chain, h->info[node->args[i]->id].chain + 1);
    if (is_row(node) && (!is_cheap(node) || info->chain > LONGEST_CHAIN)) info->chain = 1;
    if (node->op != TD_OP_REDUCE || !is_row(node->args[0])) continue;
    if (node->region != h->c->grid->body) return false;
    h->phases++;
  }
  return h->phases > 0;
}

/* The most registers that rows take across a reduction. */
static int registers_held(const holder *h, bool recomputes) {
  int *last_phase = TD_NEW(h->c->arena, int, h->c->ir->node_count), *held = TD_NEW(h->c->arena, int, h->phases),
      most = 0;
  for (int n = h->count; n--;) {
    const td_node *node = h->nodes[n];
    const value_info *info = &h->info[node->id];
    bool is_made_again = recomputes && info->chain > 1;
    int needs_operands = is_made_again ? (int)td_larger(last_phase[node->id], info->phase) : info->phase;
    for (int i = 0; i < node->arg_count; i++)
      if (node->args[i]) last_phase[node->args[i]->id] = (int)td_larger(last_phase[node->args[i]->id], needs_operands);
    for (int phase = info->phase; info->chain && !is_made_again && phase < last_phase[node->id]; phase++)
      most = (int)td_larger(most, held[phase] += registers_for(node));
  }
  return most;
}

/* Without the OPAQUE the device's compiler would see that the ops are the same, and keep their results. */
static td_node *in_phase(const holder *h, td_node *value, int phase) {
  value_info *info = value ? &h->info[value->id] : NULL;
  if (!info || !info->chain || info->phase == phase) return value;
  if (info->copy_phase == phase) return info->copy;
  if (info->chain == 1 && !can_be_packed(value)) return value;
  td_node *copy;
  if (info->chain == 1) {
    copy = td_make(h->c->ir, TD_OP_OPAQUE, value->type, TD_NODES(info->copy ? info->copy : value));
    copy->layout = value->layout;
    copy->attrs.axis = value->layout->threads[0].axis;
  } else {
    copy = td_node_copy(h->c->ir, value);
    for (int i = 0; i < copy->arg_count; i++) copy->args[i] = in_phase(h, copy->args[i], phase);
    td_place(h->c->ir, copy);
  }
  info->copy_phase = phase;
  return info->copy = copy;
}

static void recompute(const holder *h) {
  td_node ***args = TD_NEW(h->c->arena, td_node **, h->count);
  for (int n = 0; n < h->count; n++) {
    td_node *node = h->nodes[n], *statement = td_ancestor_in(h->c->grid->body, node);
    args[n] = td_arena_copy(h->c->arena, node->args, (size_t)node->arg_count * sizeof(td_node *));
    if (statement) td_go_before(h->c->ir, statement);
    for (int i = 0; statement && i < node->arg_count; i++)
      args[n][i] = in_phase(h, node->args[i], h->info[node->id].phase);
  }
  /* Only now, since each copy is made from the ops as they were. */
  for (int n = 0; n < h->count; n++) h->nodes[n]->args = args[n];
}

/* Says whether a row is among them. */
static bool let_late_loads_sink(const holder *h) {
  bool has_row = false;
  for (int n = 0; n < h->count; n++) {
    td_node *node = h->nodes[n];
    if (node->op != TD_OP_READ || !is_row(node) || !h->info[node->id].phase || !td_is_stable(h->c, node)) continue;
    node->attrs.sinks = true;
    has_row = true;
  }
  return has_row;
}

static td_node *move_after_arguments(td_node *node, void *state) {
  const holder *h = state;
  for (int i = 0; i < node->arg_count; i++)
    if (node->args[i] && h->info[node->args[i]->id].is_late) return node->args[i];
  td_move_here(h->c->ir, node);
  h->info[node->id].is_late = false;
  return NULL;
}

/* A load of one element, such as a row's label, costs a register to hold and a trip to memory to wait for. So it joins
   the row's own. */
static void load_scalars_early(holder *h) {
  td_compiler *c = h->c;
  td_node *row = c->grid->body->first;
  while (row->next && (row->op != TD_OP_READ || !is_row(row))) row = row->next;
  td_go_after(c->ir, row);
  int moved = 0;
  for (td_node *node = row->next, *next; node && moved < MOST_EARLY_SCALARS; node = next) {
    value_info *info = &h->info[node->id];
    next = node->next;
    info->is_late = true;
    info->must_wait = node->type.rank || !td_is_stable(c, node);
    for (int i = 0; i < node->arg_count; i++) info->must_wait |= node->args[i] && h->info[node->args[i]->id].must_wait;
    if (node->op != TD_OP_READ || info->must_wait) continue;
    td_work_back(c->arena, node, move_after_arguments, h);
    moved++;
  }
}

static bool shifts_a_row(const holder *h) {
  for (int n = 0; n < h->count; n++)
    if (h->nodes[n]->op == TD_OP_READ && h->nodes[n]->attrs.is_shifted) return true;
  return false;
}

void td_hold_rows(td_compiler *c) {
  if (c->dot_count || td_moves_elements(c) || !td_target_has(c->target, TD_DO_OPAQUE_WORD)) return;
  holder h = {.c = c, .info = TD_NEW(c->arena, value_info, c->ir->node_count)};
  h.nodes = td_nodes_in_order(c->ir, &h.count);
  if (!find_phases(&h)) return;
  load_scalars_early(&h);
  int as_written = registers_held(&h, false), packed = registers_held(&h, true);
  if (packed < as_written) {
    recompute(&h);
    td_remark_on(c, TD_REMARK_HELD_PACKED, NULL,
                 "rows wait for a reduction as they were loaded, in %d registers and not %d", packed, as_written);
  }
  int threads = td_thread_count(c), each = (int)td_smaller(as_written, packed) + SPARE_REGISTERS;
  if (let_late_loads_sink(&h)) each += LOADING_REGISTERS;
  if (shifts_a_row(&h)) each += SHIFTING_REGISTERS;
  if (as_written) c->blocks_to_fit = (int)td_smaller(c->target->register_file / each, c->target->max_threads) / threads;
}
