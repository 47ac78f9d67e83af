/* The walk, and the ops that stay within a thread. */
#include "codegen/thread/expand/expand.h"

td_layout td_layout_of(const td_node *node) { return node->layout ? *node->layout : td_uniform_layout(); }

td_expanded *td_expanded_new(td_expander *e, const td_node *node) {
  td_layout layout = td_layout_of(node);
  td_expanded *tile = TD_NEW(e->c->arena, td_expanded, 1);
  tile->registers = td_registers_of(&node->type, &layout);
  tile->at = TD_NEW(e->c->arena, td_node *, tile->registers.count);
  td_remember(e->c->arena, &e->tiles, node, tile);
  return tile;
}

td_node *td_element(const td_expander *e, td_node *value, int number) {
  return value->type.rank ? td_expanded_of(e, value)->at[number] : value;
}

td_node *td_element_by_coord(td_expander *e, td_node *value, const td_coord *coord) {
  if (value->type.rank == 0) return value;
  int number = td_register_at(&td_expanded_of(e, value)->registers, coord);
  return number < 0 ? td_make_constant(e->c->ir, value->type.dtype, 0) : td_element(e, value, number);
}

void td_run_of(const td_registers *registers, td_coord first, int axis, int count, int *numbers) {
  for (int i = 0; i < count; i++, first.at[axis]++) numbers[i] = td_register_at(registers, &first);
}

/* Moves `count` bits of `id` from one place to another. */
static td_node *move_bits(td_ir *ir, td_node *id, int from, int count, int to) {
  return with(ir, TD_OP_MUL, with(ir, TD_OP_AND, with(ir, TD_OP_SHR, id, from), (1 << count) - 1), 1 << to);
}

td_node *td_gather_bits(td_ir *ir, td_node *id, uint32_t mask) {
  td_node *packed = i32(ir, 0);
  for (int placed = 0; mask;) {
    int from = __builtin_ctz(mask), count = __builtin_ctz(~(mask >> from));
    packed = add(ir, packed, move_bits(ir, id, from, count, placed));
    placed += count;
    mask &= ~0u << (from + count);
  }
  return packed;
}

td_node *td_thread_offset(td_compiler *c, td_node *id, const td_layout *layout, int axis) {
  td_node *offset = i32(c->ir, 0);
  for (int from = 0, count; from < c->thread_bits; from += count) {
    td_basis first = layout->threads[from];
    count = 1;
    if (first.axis != axis) continue;
    while (from + count < c->thread_bits && td_basis_is(layout->threads[from + count], axis, first.bit + count))
      count++;
    offset = add(c->ir, offset, move_bits(c->ir, id, from, count, first.bit));
  }
  return offset;
}

td_node *td_is_first_in(td_compiler *c, uint32_t bits) {
  return with(c->ir, TD_OP_EQ, with(c->ir, TD_OP_AND, td_make_id(c, TD_DO_THREAD), bits), 0);
}

/* An earlier register with the same operands, as there are after a broadcast; or -1. */
static int twin_of(const td_expander *e, const td_node *node, int number) {
  for (int left = number; left; left &= left - 1) {
    int other = number ^ (left & -left);
    bool same = true;
    for (int i = 0; same && i < node->arg_count; i++)
      same = td_element(e, node->args[i], other) == td_element(e, node->args[i], number);
    if (same) return other;
  }
  return -1;
}

static void expand_elementwise(td_expander *e, const td_node *node) {
  if (td_pass_is_on(e->c, TD_PASS_SIMPLIFY) &&
      (td_expand_in_pairs(e, node) || td_expand_division(e, node) || td_expand_comparison(e, node)))
    return;
  td_expanded *tile = td_expanded_new(e, node);
  TD_EACH_REGISTER(r, coord, &tile->registers) {
    td_node *args[3];
    int twin = twin_of(e, node, r);
    for (int i = 0; i < node->arg_count; i++) args[i] = td_element(e, node->args[i], r);
    tile->at[r] = twin >= 0 ? tile->at[twin] : td_make_map(e->c->ir, node->op, node->type.dtype, node->arg_count, args);
  }
}

static void expand_iota(td_expander *e, const td_node *iota) {
  td_compiler *c = e->c;
  td_expanded *tile = td_expanded_new(e, iota);
  int axis = iota->attrs.axis;
  td_node *offset = cast(c->ir, td_thread_offset(c, td_make_id(c, TD_DO_THREAD), iota->layout, axis), iota->type.dtype);
  TD_EACH_REGISTER(r, coord, &tile->registers) {
    td_coord first = {{0}};
    first.at[axis] = coord.at[axis];
    int twin = td_register_at(&tile->registers, &first);
    tile->at[r] = twin < r ? tile->at[twin] : with(c->ir, TD_OP_ADD, offset, coord.at[axis]);
  }
}

/* The layouts were chosen so that these ops only rename registers. */
static void expand_rearrangement(td_expander *e, const td_node *node) {
  td_node *from = node->args[0];
  td_expanded *tile = td_expanded_new(e, node);
  TD_EACH_REGISTER(r, coord, &tile->registers) {
    td_coord source = {{0}};
    for (int axis = 0; node->op != TD_OP_RESHAPE && axis < from->type.rank; axis++) {
      if (node->op == TD_OP_TRANSPOSE) source.at[node->attrs.axes[axis]] = coord.at[axis];
      else if (node->op == TD_OP_PIECE) source.at[axis] = coord.at[axis] + node->attrs.starts[axis];
      else if (from->type.shape[axis] > 1) source.at[axis] = coord.at[axis];
    }
    tile->at[r] = node->op == TD_OP_RESHAPE ? td_element(e, from, r) : td_element_by_coord(e, from, &source);
  }
}

static void expand_concat(td_expander *e, const td_node *concat) {
  td_expanded *tile = td_expanded_new(e, concat);
  int axis = concat->attrs.axis, head = concat->args[0]->type.shape[axis];
  TD_EACH_REGISTER(r, coord, &tile->registers) {
    bool is_tail = coord.at[axis] >= head;
    coord.at[axis] -= is_tail * head;
    tile->at[r] = td_element_by_coord(e, concat->args[is_tail], &coord);
  }
}

static void expand_funnel(td_expander *e, const td_node *node) {
  td_expanded *tile = td_expanded_new(e, node);
  int axis = node->attrs.axis, run = node->attrs.steps[axis];
  TD_EACH_REGISTER(r, coord, &tile->registers) {
    int place = coord.at[axis] % run + node->attrs.starts[axis];
    coord.at[axis] += place % run - coord.at[axis] % run;
    tile->at[r] = td_element_by_coord(e, node->args[place / run], &coord);
  }
}

static void expand_opaque(td_expander *e, const td_node *node) {
  td_expanded *tile = td_expanded_new(e, node);
  int together = TD_WORD_BYTES / td_dtype_size(node->type.dtype), axis = node->attrs.axis;
  TD_EACH_REGISTER(r, coord, &tile->registers) {
    if (coord.at[axis] % together) continue;
    int numbers[TD_WORD_BYTES];
    td_node *elements[TD_WORD_BYTES];
    td_run_of(&tile->registers, coord, axis, together, numbers);
    for (int i = 0; i < together; i++) elements[i] = td_element(e, node->args[0], numbers[i] < 0 ? r : numbers[i]);
    td_node *word = td_compute(e->c->ir, TD_DO_OPAQUE_WORD, TD_U32, TD_NODES(td_pack(e->c, elements, together)));
    td_unpack(e->c->ir, word, node->type.dtype, together, elements);
    for (int i = 0; i < together && numbers[i] >= 0; i++) tile->at[numbers[i]] = elements[i];
  }
}

static int elements_in_a_register(const td_node *var) {
  return td_has_flag(var, TD_FLAG_PACKED) ? TD_WORD_BYTES / td_dtype_size(var->type.dtype) : 1;
}

static void expand_var(td_expander *e, const td_node *var) {
  td_expanded *tile = td_expanded_new(e, var);
  tile->places = TD_NEW(e->c->arena, int, tile->registers.count);
  int count = 0, together = elements_in_a_register(var);
  if (var->attrs.mma) count = td_place_accumulator(var, tile);
  else
    TD_EACH_REGISTER(r, coord, &tile->registers) tile->places[r] = coord.at[var->attrs.axis] % together ? -1 : count++;
  tile->array =
      td_make_var(e->c->ir, (td_type){td_packed_type(var->type.dtype, together).dtype, 1, {count}}, var->name);
  tile->array->attrs.flags = var->attrs.flags;
}

/* A var starts as zeros. */
static bool changes_nothing(const td_node *set, const td_node *array) {
  if (set->args[1]->op != TD_OP_CONST || set->args[1]->attrs.bits) return false;
  td_node *node = set->prev;
  while (node && node != array && !td_mentions(node, array)) node = node->prev;
  return node == array;
}

static void expand_get_or_set(td_expander *e, const td_node *node) {
  td_ir *ir = e->c->ir;
  td_expanded *var = td_expanded_of(e, node->args[0]), *tile = node->op == TD_OP_GET ? td_expanded_new(e, node) : NULL;
  if (!tile && changes_nothing(node, var->array)) return;
  int together = elements_in_a_register(node->args[0]), axis = node->args[0]->attrs.axis;
  TD_EACH_REGISTER(r, coord, &var->registers) {
    if (coord.at[axis] % together) continue;
    int numbers[TD_WORD_BYTES];
    td_node *elements[TD_WORD_BYTES], *word;
    td_run_of(&var->registers, coord, axis, together, numbers);
    if (tile) {
      word = td_make(ir, TD_OP_GET, td_scalar_type(var->array->type.dtype), 1, &var->array);
      td_unpack(ir, word, node->type.dtype, together, elements);
      for (int i = 0; i < together; i++) tile->at[numbers[i]] = elements[i];
    } else {
      for (int i = 0; i < together; i++) elements[i] = td_element(e, node->args[1], numbers[i]);
      word = td_make_set(ir, var->array, td_pack(e->c, elements, together));
    }
    word->attrs.register_number = var->places[r];
  }
}

static bool is_scalar_op(const td_node *node) {
  if (node->op == TD_OP_SET) return node->args[0]->type.rank == 0;
  return node->type.rank == 0 && (td_is_elementwise(node->op) || node->op == TD_OP_VAR || node->op == TD_OP_GET);
}

static td_node *expand(td_compiler *c, td_node *node, void *state) {
  td_expander *e = state;
  if (is_scalar_op(node)) return node;
  switch (node->op) {
  case TD_OP_IOTA: expand_iota(e, node); break;
  case TD_OP_BROADCAST:
  case TD_OP_RESHAPE:
  case TD_OP_TRANSPOSE:
  case TD_OP_PIECE: expand_rearrangement(e, node); break;
  case TD_OP_SLICE: td_expand_slice(e, node); break;
  case TD_OP_CONCAT: expand_concat(e, node); break;
  case TD_OP_FUNNEL: expand_funnel(e, node); break;
  case TD_OP_OPAQUE: expand_opaque(e, node); break;
  case TD_OP_VAR: expand_var(e, node); break;
  case TD_OP_GET:
  case TD_OP_SET: expand_get_or_set(e, node); break;
  case TD_OP_READ: td_expand_read(e, node); break;
  case TD_OP_WRITE: td_expand_write(e, node); return NULL;
  case TD_OP_UPDATE: td_expand_update(e, node); break;
  case TD_OP_REDUCE: td_expand_reduce(e, node); break;
  case TD_OP_SCAN: td_expand_scan(e, node); break;
  case TD_OP_MMA: td_expand_mma(e, node); break;
  case TD_OP_MMA_READY: td_make_instruction(c, TD_DO_PIN, 1, &td_expanded_of(e, node->args[0])->array); break;
  case TD_OP_MMA_WAIT: td_expand_mma_wait(e, node); break;
  case TD_OP_COPY_IN:
  case TD_OP_COPY_OUT: td_expand_copy(e, node); break;
  case TD_OP_LOCATE: return td_make(c->ir, TD_OP_ADDRESS, node->type, TD_NODES(td_first_pointer(e, node)));
  case TD_OP_MERGE: (c->merged ? td_expand_cluster_merge : td_expand_workspace_merge)(e, node); break;
  case TD_OP_ALL_REDUCE: return td_expand_all_reduce(c, node);
  case TD_OP_OWNS: return td_owns_its_warp(c);
  case TD_OP_PRODUCE:
  case TD_OP_ACQUIRE:
  case TD_OP_AWAIT:
  case TD_OP_RELEASE: return td_expand_ring_op(c, node);
  default:
    if (!td_is_elementwise(node->op)) return node;
    expand_elementwise(e, node);
  }
  return node->type.dtype && node->type.rank == 0 ? td_expanded_of(e, node)->at[0] : NULL;
}

void td_expand_to_threads(td_compiler *c) {
  td_expander *e = TD_NEW(c->arena, td_expander, 1);
  e->c = c;
  td_rewrite(c, expand, e);
}
