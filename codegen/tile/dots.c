/* Gives each dot a tensor core and a layout for its accumulator, and puts its operands where that reads them. A dot
   that no tensor core takes becomes a loop of multiply-adds. */
#include "codegen/analysis/dependence.h"
#include "codegen/passes.h"

enum { LEAST_COLUMNS_TO_SHARE = 64, DEEPEST_SOURCE = 4 };

typedef struct dot_group {
  int joined;      /* the id of the dot whose group it is now part of, or 0 */
  bool keeps_rows; /* rows should stay within a warp, since each step reads across a result */
} dot_group;

typedef struct lowering {
  const int *uses;
  int counted;       /* nodes in `uses` */
  dot_group *groups; /* by id */
  bool keeps_rows;   /* of the dot at hand */
  td_table in_place; /* the SETs that an MMA has already done */
} lowering;

static int group_of(const lowering *l, int id) {
  while (l->groups[id].joined) id = l->groups[id].joined;
  return id;
}

/* One dot on a tensor core. Axes 0 and 1 of a fragment are the last two of a tile. */
typedef struct plan {
  td_mma *mma;
  const td_matrix_unit *unit;
  td_layout layout;
  int rows, columns; /* of the result, with what the instructions pad them to */
  bool overwrites;
} plan;

/* A unit's rows are fixed and its columns are not, so a dot of few or ragged rows fits better the other way round. */
static bool should_swap(const td_compiler *c, const lowering *l, const td_matrix_unit *unit, const td_type *result) {
  if (!unit->reads_shared || l->keeps_rows || result->rank != 2) return false;
  int rows = result->shape[0], columns = result->shape[1];
  if (rows <= unit->m / 2) return columns >= unit->m;
  return rows % unit->m && columns % (unit->m << (c->thread_bits - unit->thread_bits)) == 0;
}

static const td_matrix_unit *choose_unit(td_compiler *c, const lowering *l, const td_node *dot) {
  td_dtype operand = dot->args[0]->type.dtype;
  if (operand != dot->args[1]->type.dtype || (operand == TD_F32 && !td_has_flag(dot, TD_FLAG_TF32))) return NULL;
  bool shared_is_sure = c->allowance.operand_bytes == c->target->shared_bytes;
  const td_matrix_unit *crowded_out = NULL;
  for (const td_matrix_unit *unit = c->target->units; unit && unit->name; unit++) {
    if (unit->operand != operand || unit->accumulator != dot->type.dtype || unit->thread_bits > c->thread_bits)
      continue;
    if (dot->type.shape[dot->type.rank - 2] < unit->min_rows && !should_swap(c, l, unit, &dot->type)) continue;
    if (unit->reads_shared && (dot->type.rank != 2 || c->config.portable)) continue;
    if (unit->reads_shared && !shared_is_sure) {
      crowded_out = unit;
      continue;
    }
    if (c->config.invariant && crowded_out && crowded_out->rounding != unit->rounding)
      td_give_up(c, TD_ERR_UNSUPPORTED,
                 "an invariant dot of %s needs %s, but its operands do not fit in shared memory; take smaller blocks",
                 td_dtype_name(operand), crowded_out->name);
    return unit;
  }
  return NULL;
}

static void report_unit(td_compiler *c, const td_node *dot, const td_matrix_unit *unit) {
  td_dot_unit rounding = unit ? unit->rounding : TD_UNIT_FMA;
  int known = c->program->order.op_count;
  td_op_order *order = td_reported_order(c, dot);
  order->unit = c->program->order.op_count > known || order->unit == rounding ? rounding : TD_UNIT_UNMEASURED;
  order->promotes = td_promotes_sums(c, dot);
  if (unit) td_remark_on(c, TD_REMARK_TENSOR_CORE, dot, "the dot runs on %s", unit->name);
  else
    td_remark_on(c, c->target->units ? TD_REMARK_NO_TENSOR_CORE : TD_REMARK_FMA_LOOP, dot,
                 "the dot is a loop of multiply-adds");
}

static td_layout fragment_layout(const td_matrix_unit *unit, const td_fragment *fragment, int rank) {
  td_layout layout = td_uniform_layout();
  for (int i = 0; i < unit->thread_bits; i++)
    layout.threads[i] = td_basis_of(rank - 2 + fragment->threads[i].axis, fragment->threads[i].bit);
  return layout;
}

/* Deals the remaining thread bits out over the result, so that each group of threads has instructions of its own. */
static plan plan_dot(td_compiler *c, const lowering *l, const td_type *result, const td_matrix_unit *unit) {
  int rank = result->rank, row = rank - 2, column = rank - 1;
  plan p = {.mma = TD_NEW(c->arena, td_mma, 1), .unit = unit, .layout = fragment_layout(unit, unit->c, rank)};
  int next[TD_MAX_RANK] = {0}, left[TD_MAX_RANK] = {0}, columns = result->shape[column];
  next[row] = td_log2_up(unit->m), next[column] = td_log2_up(unit->n);
  for (int i = unit->thread_bits; i < c->thread_bits; i++) {
    for (int axis = 0; axis < rank; axis++) left[axis] = td_log2_up(result->shape[axis]) - next[axis];
    int axis = 0;
    while (axis < column && left[axis] <= 0) axis++;
    /* A square patch of the result needs the fewest operands, but ragged rows are padded to all that share them. */
    int64_t rows = td_round_up(result->shape[row], 1 << next[row]);
    bool pads_much = 8 * td_round_up(rows, 2 << next[row]) > 9 * rows && left[column] > 1;
    if (axis == row && !unit->reads_shared && !l->keeps_rows && (left[column] > left[row] + 1 || pads_much))
      axis = column;
    if (axis < column || (!unit->reads_shared && left[column] > 0)) {
      p.layout.threads[i] = td_basis_of(axis, next[axis]++);
    } else if (unit->reads_shared && td_is_power_of_two(columns) && columns > LEAST_COLUMNS_TO_SHARE) {
      columns /= 2;
      p.layout.threads[i] = td_basis_of(column, td_log2_up(columns));
    }
  }
  /* The sums of one instruction cannot spill. */
  int per_instruction = unit->n, most = unit->max_columns;
  while (most * unit->m >> unit->thread_bits > c->tile_limit >> c->thread_bits) most /= 2;
  if (unit->reads_shared) per_instruction = (int)td_smaller(td_round_up(columns, unit->column_multiple), most);
  p.mma->form = (td_matrix_form){.unit = unit, .columns = per_instruction, .steps = 1};
  p.rows = (int)td_round_up(result->shape[row], 1 << next[row]);
  p.columns = (int)td_round_up(result->shape[column], td_larger(per_instruction, 1 << next[column]));

  for (int side = 0; side < 2; side++) {
    td_layout layout = td_layout_without_axis(&p.layout, side ? row : column);
    td_layout fragment = fragment_layout(unit, side ? unit->b : unit->a, rank);
    for (int i = 0; i < unit->thread_bits; i++) layout.threads[i] = fragment.threads[i];
    p.mma->operands[side] = td_intern_layout(c, layout);
  }
  return p;
}

/* A load, or one whose leading axes a reshape merges. */
static td_node *load_behind(td_node *value) {
  if (td_merges_rows(value)) value = value->args[0];
  return value->op == TD_OP_READ ? value : NULL;
}

/* The contiguous axis of a load that `value` is made from element for element, or -1. */
static int source_axis(const td_compiler *c, const td_node *value, int depth) {
  if (value->op == TD_OP_READ) return td_fast_axis(c, value);
  int axis = -1;
  for (int i = 0; depth && td_is_elementwise(value->op) && axis < 0 && i < value->arg_count; i++)
    if (value->args[i]->type.rank) axis = source_axis(c, value->args[i], depth - 1);
  return axis;
}

/* Puts an operand in a buffer right where it is made, which may be outside the dot's loop. */
static td_node *stage(td_compiler *c, const plan *p, td_node *value, int side) {
  int rank = value->type.rank, k_axis = side ? rank - 2 : rank - 1, outer_axis = side ? rank - 1 : rank - 2;
  td_node *read = load_behind(value);
  bool transposes_freely = td_dtype_size(value->type.dtype) == 2;
  int loaded_axis = source_axis(c, read ? read : value, transposes_freely ? DEEPEST_SOURCE : 0);
  if (read && loaded_axis >= 0) loaded_axis += rank - read->type.rank;
  bool any_way = !p->unit->reads_shared || p->unit->reads_transposed;
  int fast_axis = any_way && loaded_axis == outer_axis ? outer_axis : k_axis;
  td_type padded = value->type;
  padded.shape[outer_axis] = side ? p->columns : p->rows;
  if (read != value && fast_axis != rank - 1) read = NULL;

  td_ir_cursor saved = c->ir->at;
  td_go_after(c->ir, read ? read : value);
  td_storage storage = td_panel_storage(&padded, fast_axis, read ? read->attrs.stated_swizzle : 0);
  td_node *buffer = td_make_buffer(c, &value->type, storage, true), *memory = buffer;
  td_buffer_of(buffer)->needs_proxy_fence = p->unit->reads_shared;
  if (read && read != value) {
    td_storage unmerged = td_panel_storage(&read->type, read->type.rank - 1, storage.swizzle);
    unmerged.digits[0].stride = storage.digits[0].stride;
    memory = td_make_view(c->ir, buffer, &read->type, unmerged, 0);
  }
  td_make_write(c->ir, memory, &memory->type, NULL, read ? read : value);
  c->ir->at = saved;
  return buffer;
}

/* The operand from k to k + depth, in registers. */
static td_node *operand_step(td_ir *ir, td_node *operand, int k_axis, int k, int depth) {
  td_type step = operand->type;
  td_node *starts[TD_MAX_RANK] = {0};
  step.shape[k_axis] = depth;
  starts[k_axis] = i64(ir, k);
  if (operand->op == TD_OP_SCRATCH) return td_make_read(ir, operand, &step, starts);
  td_node *piece = td_make(ir, TD_OP_PIECE, step, 1, &operand);
  piece->attrs.starts[k_axis] = k;
  return piece;
}

static td_node *make_mma(td_ir *ir, const plan *p, td_node *var, td_node *a, td_node *b) {
  td_node *mma = td_make_statement(ir, TD_OP_MMA, TD_NODES(var, a, b));
  mma->attrs.mma = p->mma;
  return mma;
}

static void multiply_on_unit(td_compiler *c, const plan *p, const td_node *dot, td_node *var) {
  td_ir *ir = c->ir;
  int rank = dot->type.rank, depth = (int)td_round_up(dot->args[0]->type.shape[rank - 1], p->unit->k);
  td_node *operands[2];
  for (int side = 0; side < 2; side++) {
    td_node *value = dot->args[side];
    value = td_make_padded(ir, value, rank - 1 - side, depth, td_make_constant(ir, value->type.dtype, 0));
    /* What was just computed is best left in registers. */
    bool is_fresh = !load_behind(value) && value->region == ir->at.region;
    operands[side] = is_fresh && !(side && p->unit->reads_shared) ? value : stage(c, p, value, side);
  }
  if (p->unit->reads_shared) {
    make_mma(ir, p, var, operands[0], operands[1])->attrs.flags = p->overwrites ? TD_FLAG_OVERWRITE : 0;
    return;
  }
  for (int k = 0; k < depth; k += p->unit->k) {
    td_node *a = operand_step(ir, operands[0], rank - 1, k, p->unit->k);
    make_mma(ir, p, var, a, operand_step(ir, operands[1], rank - 2, k, p->unit->k));
  }
}

/* Of an f32's 23 bits of fraction, tf32 has the first 10. */
static td_node *without_low_bits(td_ir *ir, td_node *value) {
  td_node *bits = with(ir, TD_OP_AND, td_make_map(ir, TD_OP_BITCAST, TD_U32, 1, &value), ~0x1fff);
  return td_make_map(ir, TD_OP_BITCAST, TD_F32, 1, &bits);
}

static void multiply_in_loop(td_compiler *c, const td_node *dot, td_node *var) {
  td_ir *ir = c->ir;
  int rank = dot->type.rank;
  td_node *buffers[2], *factors[2];
  for (int side = 0; side < 2; side++) {
    const td_type *type = &dot->args[side]->type;
    buffers[side] = td_make_buffer(c, type, td_storage_of(type, NULL), true);
    td_make_write(ir, buffers[side], type, NULL, dot->args[side]);
  }
  td_node *loop = td_open_for(ir, i64(ir, 0), i64(ir, buffers[0]->type.shape[rank - 1]), i64(ir, 1));
  for (int side = 0; side < 2; side++) {
    td_type line = buffers[side]->type;
    td_node *starts[TD_MAX_RANK] = {0};
    line.shape[rank - 1 - side] = 1;
    starts[rank - 1 - side] = loop;
    td_node *factor = cast(ir, td_make_read(ir, buffers[side], &line, starts), dot->type.dtype);
    if (td_has_flag(dot, TD_FLAG_TF32)) factor = without_low_bits(ir, factor);
    factors[side] = td_make(ir, TD_OP_BROADCAST, dot->type, 1, &factor);
  }
  td_node *sum = td_make_get(ir, var);
  td_make_set(ir, var,
              td_dtype_in(dot->type.dtype, TD_FLOAT)
                  ? td_make_map(ir, TD_OP_FMA, dot->type.dtype, TD_NODES(factors[0], factors[1], sum))
                  : add(ir, sum, mul(ir, factors[0], factors[1])));
  td_go_past(ir, loop);
}

/* The next node that has `value` as an argument, if that is in the same region. */
static td_node *next_user(const td_node *value) {
  td_node *node = value->next;
  while (node && !td_mentions(node, value)) node = node->next;
  return node;
}

/* The SET that takes a dot's result, perhaps after further dots have added to it, if nothing sees the var meanwhile. */
static td_node *set_of(const lowering *l, td_node *dot) {
  td_node *result = dot, *set = next_user(dot);
  while (set && set->op == TD_OP_DOT && set->args[2] == result && l->uses[result->id] == 1)
    set = next_user(result = set);
  if (!set || set->op != TD_OP_SET || set->args[1] != result) return NULL;
  for (td_node *node = dot; node != set; node = node->next)
    if (node->op == TD_OP_LEAVE || node == set->args[0] || td_mentions(node, set->args[0])) return NULL;
  return set;
}

/* Whether `value` is what `var` holds at the cursor. */
static bool is_current(const td_compiler *c, td_node *value, const td_node *var) {
  if (value->op != TD_OP_GET || value->args[0] != var || value->region != c->ir->at.region) return false;
  for (td_node *node = value; node != c->ir->at.before; node = node->next)
    if (td_touches(c, node, var, true)) return false;
  return true;
}

static bool can_add_to(const td_node *var, const td_mma *mma, const td_layout *layout) {
  const td_mma *earlier = var->attrs.mma;
  if (!earlier || !mma) return !earlier;
  return earlier->form.unit == mma->form.unit && earlier->is_swapped == mma->is_swapped && var->layout == layout;
}

/* A dot adds in place wherever it can: to the var that its result is stored in, or to the product that it continues. */
static td_node *choose_accumulator(td_compiler *c, lowering *l, td_node *dot, const td_mma *mma,
                                   const td_layout *layout) {
  td_node *set = set_of(l, dot), *start = dot->args[2];
  if (set && can_add_to(set->args[0], mma, layout)) {
    if (set->args[1] == dot) td_remember(c->arena, &l->in_place, set, set);
    return set->args[0];
  }
  td_node *product = start->op == TD_OP_GET && start->args[0]->id >= l->counted ? start->args[0] : NULL;
  if (product && product->region == dot->region && is_current(c, start, product) && can_add_to(product, mma, layout))
    return product;
  return td_make_var(c->ir, dot->type, "product");
}

static const int8_t other_way_round[] = {1, 0};

static td_node *swapped(td_compiler *c, const td_node *dot) {
  td_node *copy = td_node_copy(c->ir, dot);
  copy->type.shape[0] = dot->type.shape[1], copy->type.shape[1] = dot->type.shape[0];
  for (int side = 0; side < 2; side++)
    copy->args[side] = td_make_transposed(c->ir, dot->args[1 - side], other_way_round);
  td_remark_on(c, TD_REMARK_SWAPPED, dot, "the dot's rows do not fill the tensor core's, so its operands are swapped");
  return copy;
}

static td_node *lower_dot(td_compiler *c, td_node *dot, void *state) {
  lowering *l = state;
  if (td_lookup(&l->in_place, dot)) return NULL;
  if (dot->op != TD_OP_DOT) return dot;
  l->keeps_rows = l->groups[group_of(l, dot->id)].keeps_rows;
  const td_matrix_unit *unit = choose_unit(c, l, dot);
  report_unit(c, dot, unit);
  bool swaps = unit && should_swap(c, l, unit, &dot->type);
  td_node *turned = swaps ? swapped(c, dot) : dot, *start = dot->args[2];
  plan p = unit ? plan_dot(c, l, &turned->type, unit) : (plan){0};
  const td_layout *layout =
      unit ? td_intern_layout(c, swaps ? td_renamed_layout(&p.layout, other_way_round) : p.layout) : NULL;
  if (unit) p.mma->is_swapped = swaps;

  td_node *var = choose_accumulator(c, l, dot, p.mma, layout);
  p.overwrites = unit && unit->reads_shared && td_is_zero(start);
  if (p.overwrites && var->id >= l->counted) var->attrs.flags |= TD_FLAG_OVERWRITE;
  if (!p.overwrites && !is_current(c, start, var)) td_make_set(c->ir, var, start);
  if (unit) {
    var->layout = layout;
    var->attrs.mma = p.mma;
    multiply_on_unit(c, &p, turned, var);
  } else {
    multiply_in_loop(c, dot, var);
  }
  return td_make_get(c->ir, var);
}

/* Dots of one loop whose results meet form a group, and take one kind of layout. Twice, for what vars carry round. */
static void group_dots(td_compiler *c, lowering *l) {
  td_table sources = {0};
  for (int round = 0; round < 2; round++) {
    TD_WALK(node, c->kernel->body) {
      td_node *own = node->op == TD_OP_DOT ? node : NULL;
      for (int i = 0; i < node->arg_count; i++) {
        td_node *source = node->args[i] ? td_lookup(&sources, node->args[i]) : NULL;
        if (!source || td_loop_around(source) != td_loop_around(node)) continue;
        dot_group *from = &l->groups[group_of(l, source->id)];
        int into = group_of(l, (own = own ? own : source)->id);
        bool reads_across = node->op == TD_OP_REDUCE || node->op == TD_OP_SCAN || (node->op == TD_OP_DOT && i < 2);
        l->groups[into].keeps_rows |= from->keeps_rows || reads_across;
        if (from != &l->groups[into]) from->joined = into;
      }
      if (own) td_remember(c->arena, &sources, node->op == TD_OP_SET ? node->args[0] : node, own);
    }
  }
}

void td_lower_dots(td_compiler *c) {
  if (!c->dot_count) return;
  lowering l = {.uses = td_count_uses(c->ir), .counted = c->ir->node_count};
  l.groups = TD_NEW(c->arena, dot_group, l.counted);
  group_dots(c, &l);
  td_rewrite(c, lower_dot, &l);
}
