/* Gives each dot a tensor core and a layout for its accumulator, and puts its operands where that unit reads them, by
   the best copy that is legal. A dot that no unit takes becomes a loop of multiply-adds. */
#include "codegen/analysis/tma.h"

enum { LEAST_ASYNC_BYTES = 4, LEAST_COLUMNS_TO_SHARE = 64, MOST_JOINED_STEPS = 4 };

typedef struct lowering {
  const int *uses;
  int counted;       /* nodes in `uses` */
  bool keeps_rows;   /* rows should stay within a warp, since something reads across a dot's result */
  td_table in_place; /* the SETs that an MMA has already done */
} lowering;

/* One dot on a tensor core. Axes 0 and 1 of a fragment are the last two of a tile. */
typedef struct plan {
  td_mma *mma;
  const td_matrix_unit *unit;
  td_layout layout;
  int rows, columns; /* of the result, with what the instructions pad them to */
} plan;

/* A unit's rows are fixed and its columns are not, so a dot of few or ragged rows fits better the other way round. */
static bool should_swap(const td_compiler *c, const lowering *l, const td_matrix_unit *unit, const td_type *result) {
  if (!unit->reads_shared || l->keeps_rows || result->rank != 2) return false;
  int rows = result->shape[0], columns = result->shape[1];
  if (rows <= unit->m / 2) return columns >= unit->m;
  return rows % unit->m && columns % (unit->m << (c->thread_bits - unit->thread_bits)) == 0;
}

static const td_matrix_unit *choose_unit(const td_compiler *c, const lowering *l, const td_node *dot) {
  td_dtype operand = dot->args[0]->type.dtype;
  if (operand != dot->args[1]->type.dtype || (operand == TD_F32 && !td_has_flag(dot, TD_FLAG_TF32))) return NULL;
  bool shared_is_sure = c->allowance.operand_bytes == c->target->shared_bytes;
  for (const td_matrix_unit *unit = c->target->units; unit && unit->name; unit++) {
    if (unit->operand != operand || unit->accumulator != dot->type.dtype || unit->thread_bits > c->thread_bits)
      continue;
    if (dot->type.shape[dot->type.rank - 2] < unit->min_rows && !should_swap(c, l, unit, &dot->type)) continue;
    if (!unit->reads_shared || (dot->type.rank == 2 && shared_is_sure && !c->config.portable)) return unit;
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
  plan p = {TD_NEW(c->arena, td_mma, 1), unit, fragment_layout(unit, unit->c, rank), 0, 0};
  int next[TD_MAX_RANK] = {0}, left[TD_MAX_RANK] = {0}, columns = result->shape[column];
  next[row] = td_log2_up(unit->m), next[column] = td_log2_up(unit->n);
  for (int i = unit->thread_bits; i < c->thread_bits; i++) {
    for (int axis = 0; axis < rank; axis++) left[axis] = td_log2_up(result->shape[axis]) - next[axis];
    int axis = 0;
    while (axis < column && left[axis] <= 0) axis++;
    /* A square patch of the result needs the fewest operands. */
    if (axis == row && !unit->reads_shared && !l->keeps_rows && left[column] > left[row] + 1) axis = column;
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

static bool copy_in(td_compiler *c, const td_node *read, td_node *buffer, int fast_axis) {
  if (read->op != TD_OP_READ || td_memory_of(read)->op != TD_OP_ARRAY || td_buffer_of(buffer)->is_spilled) return false;
  const td_node *fill = read->args[TD_ACCESS_VALUE];
  const char *obstacle = !td_is_read_only(c, td_memory_of(read))       ? "the kernel also writes the array"
                         : td_is_misaligned(c, td_memory_of(read))     ? "its elements are not aligned"
                         : !td_is_dense(read)                          ? "it is masked, strided or gathered"
                         : fill->op != TD_OP_CONST || fill->attrs.bits ? "its fill is not zero"
                         : td_fast_axis(c, read) != fast_axis          ? "its stride along k is not 1"
                                                                       : NULL;
  bool can_copy = !obstacle;
  td_remark_kind kind = TD_REMARK_NO_TMA;
  if (can_copy && !c->allowance.has_tma_loads) {
    obstacle = "shared memory cannot keep a buffer for each load", kind = TD_REMARK_NO_ROOM_FOR_TMA;
  } else if (can_copy && td_has_tma(c) && !(obstacle = td_tma_obstacle(c, read))) {
    td_make_copy(c->ir, TD_OP_COPY_IN, read, buffer)->attrs.flags |= TD_FLAG_TMA;
    td_remark_on(c, TD_REMARK_TMA_LOAD, read, "TMA loads it, with a swizzle of %d bytes",
                 td_buffer_of(buffer)->storage.swizzle);
    return true;
  }
  int width = td_vector_width(c, read);
  can_copy &=
      td_target_has(c->target, TD_DO_ASYNC_COPY) && width * td_dtype_size(read->type.dtype) >= LEAST_ASYNC_BYTES;
  if (obstacle && td_target_has(c->target, TD_DO_ASYNC_COPY))
    td_remark_on(c, can_copy ? kind : TD_REMARK_SYNCHRONOUS_LOAD, read, "the load %s, because %s",
                 can_copy ? "takes cp.async and not TMA" : "is synchronous", obstacle);
  if (!can_copy) return false;
  /* A small tile leaves threads idle rather than take narrower copies. */
  int busy_bits = (int)td_smaller(c->thread_bits, td_log2_up(td_padded_elements(&read->type) / width));
  td_node *copy = td_make_copy(c->ir, TD_OP_COPY_IN, read, buffer);
  copy->layout = td_intern_layout(c, td_blocked_layout(&read->type, fast_axis, width, busy_bits));
  copy->attrs.vector = (int16_t)width;
  return true;
}

/* Puts an operand in a buffer right where it is made, which may be outside the dot's loop. */
static td_node *stage(td_compiler *c, const plan *p, td_node *value, int side) {
  int rank = value->type.rank, k_axis = side ? rank - 2 : rank - 1, outer_axis = side ? rank - 1 : rank - 2;
  bool is_read = value->op == TD_OP_READ, any_way = !p->unit->reads_shared || p->unit->reads_transposed;
  int fast_axis = is_read && any_way && td_fast_axis(c, value) == outer_axis ? outer_axis : k_axis;
  td_type padded = value->type;
  padded.shape[outer_axis] = side ? p->columns : p->rows;

  td_ir_cursor saved = c->ir->at;
  td_go_after(c->ir, value);
  td_storage storage = td_panel_storage(&padded, fast_axis, is_read ? value->attrs.stated_swizzle : 0);
  td_node *buffer = td_make_buffer(c, &value->type, storage, true);
  td_buffer_of(buffer)->needs_proxy_fence = p->unit->reads_shared;
  if (!copy_in(c, value, buffer, fast_axis)) td_make_write(c->ir, buffer, &value->type, NULL, value);
  c->ir->at = saved;
  int step_bytes = p->unit->k * (fast_axis == k_axis ? td_dtype_size(value->type.dtype) : storage.swizzle);
  if (p->unit->reads_shared)
    *(side ? &p->mma->form.b : &p->mma->form.a) =
        (td_shared_operand){storage.swizzle, (int)storage.digits[0].stride, fast_axis != k_axis, step_bytes};
  return buffer;
}

/* The steps within one panel become one function. Each call names every sum, so fewer calls compile faster. */
static void join_steps(td_matrix_form *form, int depth) {
  if (!form->a.swizzle) return;
  /* The lowest bit that is set in any of these is the largest power of two that divides them all. */
  int steps = depth / form->unit->k | MOST_JOINED_STEPS;
  if (!form->a.transposed) steps |= form->a.swizzle / form->a.step_bytes;
  if (!form->b.transposed) steps |= form->b.swizzle / form->b.step_bytes;
  form->steps = steps & -steps;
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
    bool is_fresh = value->op != TD_OP_READ && value->region == ir->at.region;
    operands[side] = is_fresh && !(side && p->unit->reads_shared) ? value : stage(c, p, value, side);
  }
  if (p->unit->reads_shared) {
    join_steps(&p->mma->form, depth);
    make_mma(ir, p, var, operands[0], operands[1])->attrs.flags = var->attrs.flags & TD_FLAG_OVERWRITE;
    td_make_statement(ir, TD_OP_MMA_WAIT, 1, &var);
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

/* The SET in `var = dot(a, b, var)`, if nothing else sees the var meanwhile. */
static td_node *set_in_place(const lowering *l, td_node *dot, const td_matrix_unit *unit) {
  td_node *get = dot->args[2];
  if (get->op != TD_OP_GET || get->id >= l->counted || get->region != dot->region) return NULL;
  if (l->uses[get->id] != 1 || l->uses[dot->id] != 1) return NULL;
  td_node *var = get->args[0], *next = get->next;
  const td_mma *earlier = var->attrs.mma;
  if (earlier && earlier->form.unit != unit) return NULL;
  while (next && !td_mentions(next, var)) next = next->next;
  return next && next->op == TD_OP_SET && next->args[1] == dot ? next : NULL;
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
  const td_matrix_unit *unit = choose_unit(c, l, dot);
  report_unit(c, dot, unit);

  td_node *set = set_in_place(l, dot, unit),
          *var = set ? dot->args[2]->args[0] : td_make_var(c->ir, dot->type, "product");
  if (set) td_remember(c->arena, &l->in_place, set, set);
  else if (unit && unit->reads_shared && td_is_zero(dot->args[2])) var->attrs.flags |= TD_FLAG_OVERWRITE;
  else td_make_set(c->ir, var, dot->args[2]);

  if (unit) {
    bool swaps = should_swap(c, l, unit, &dot->type);
    if (swaps) dot = swapped(c, dot);
    plan p = plan_dot(c, l, &dot->type, unit);
    p.mma->is_swapped = swaps;
    var->layout = td_intern_layout(c, swaps ? td_renamed_layout(&p.layout, other_way_round) : p.layout);
    var->attrs.mma = p.mma;
    multiply_on_unit(c, &p, dot, var);
  } else {
    multiply_in_loop(c, dot, var);
  }
  return td_make_get(c->ir, var);
}

/* The other loads of a dot's loop would stall it just as its operands would, so they come ahead by copies too. */
static td_node *copy_ahead(td_compiler *c, td_node *read, void *state) {
  (void)state;
  td_node *loop = read->region->owner;
  if (read->op != TD_OP_READ || read->type.rank != 2 || loop->op != TD_OP_FOR) return read;
  int axis = td_fast_axis(c, read);
  if (axis < 0 || read->type.shape[axis] * td_dtype_size(read->type.dtype) < TD_VECTOR_BYTES) return read;
  bool has_mma = false;
  TD_EACH(node, loop->body) has_mma |= node->op == TD_OP_MMA;
  if (!has_mma || !td_pass_is_on(c, TD_PASS_PIPELINE)) return read;
  td_node *buffer = td_make_buffer(c, &read->type, td_panel_storage(&read->type, axis, 0), false);
  return copy_in(c, read, buffer, axis) ? td_make_read(c->ir, buffer, &read->type, NULL) : read;
}

void td_lower_dots(td_compiler *c) {
  lowering l = {.uses = td_count_uses(c->ir), .counted = c->ir->node_count};
  TD_WALK(node, c->kernel->body) l.keeps_rows |= node->op == TD_OP_REDUCE;
  td_rewrite(c, lower_dot, &l);
  td_sweep(c->ir);
  td_rewrite(c, copy_ahead, NULL);
}
