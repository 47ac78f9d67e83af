/* Ops between threads. Reductions and scans take one bit of the index at a time: between registers, between lanes, or
   through shared memory. */
#include "codegen/thread/expand/expand.h"
#include "codegen/tile/slices.h"

/* A round of exchange reads each value from every peer, so more values take more rounds, of fewer peers. The order of
   the sum is the same either way. */
static int bits_per_round(int values) { return (int)td_larger(3, td_smaller(5, 6 - td_log2_up(values))); }

static td_node *shuffle_word(td_compiler *c, td_node *word, td_node *lanes) {
  return td_make_query(c, TD_DO_SHUFFLE, td_scalar_type(TD_U32), TD_NODES(cast(c->ir, word, TD_U32), lanes));
}

static td_node *shuffle(td_compiler *c, td_node *value, td_node *lanes) {
  td_ir *ir = c->ir;
  td_node *bits = td_as_unsigned(ir, value), *other = shuffle_word(c, bits, lanes);
  if (bits->type.dtype == TD_U64) {
    td_node *high = cast(ir, shuffle_word(c, with(ir, TD_OP_SHR, bits, 32), lanes), TD_U64);
    other = td_make_binary(ir, TD_OP_OR, cast(ir, other, TD_U64), with(ir, TD_OP_SHL, high, 32));
  }
  return td_from_unsigned(ir, other, value->type.dtype);
}

void td_expand_slice(td_expander *e, const td_node *slice) {
  td_compiler *c = e->c;
  td_expanded *tile = td_expanded_new(e, slice);
  td_slice_route route = td_route_of_slice(slice);
  td_node *lanes =
      with(c->ir, TD_OP_XOR, with(c->ir, TD_OP_AND, td_make_id(c, TD_DO_THREAD), route.cleared), route.flipped);
  TD_EACH_REGISTER(r, coord, &tile->registers) {
    for (int axis = 0; axis < slice->type.rank; axis++) {
      int32_t index = slice->attrs.starts[axis] + coord.at[axis] * slice->attrs.steps[axis];
      coord.at[axis] = index & ~(int32_t)td_index_bits_in_threads(slice->attrs.input_layout, axis);
    }
    td_node *value = td_element_by_coord(e, slice->args[0], &coord);
    tile->at[r] = (route.cleared || route.flipped) && value->op != TD_OP_CONST ? shuffle(c, value, lanes) : value;
  }
}

/* Values that threads have put in shared memory for their peers. */
typedef struct board {
  td_node *buffer, *group; /* and the bytes to where this thread's peers wrote */
  int writers;
  const td_touch *read;
} board;

/* A board that shares its bytes with no other needs no barrier ahead of its stores. */
static void keep_apart(td_compiler *c, td_buffer *buffer) {
  enum { MOST_BYTES = 512 };
  if (c->dot_count || c->board_bytes + buffer->storage.bytes > MOST_BYTES) return;
  c->board_bytes += buffer->storage.bytes;
  buffer->is_permanent = true;
}

/* Shows each of `values` to the threads that differ only in `bits`. Those that differ in `replicas` are known to hold
   the same. */
static board post(td_compiler *c, td_node *const *values, int count, uint32_t bits, uint32_t replicas) {
  td_ir *ir = c->ir;
  uint32_t others = td_all_thread_bits(c) & ~bits & ~replicas;
  int peers = 1 << __builtin_popcount(bits), writers = peers << __builtin_popcount(others);
  td_dtype dtype = values[0]->type.dtype;
  int64_t size = td_dtype_size(dtype);
  td_node *buffer = td_make_plain_buffer(c, &(td_type){dtype, 2, {count, writers}}), *id = td_make_id(c, TD_DO_THREAD);
  keep_apart(c, td_buffer_of(buffer));
  td_node *group = with(ir, TD_OP_MUL, td_gather_bits(ir, id, others), peers * size);
  td_node *own = add(ir, group, with(ir, TD_OP_MUL, td_gather_bits(ir, id, bits), size)),
          *writes = td_is_first_in(c, replicas);

  const td_touch *write = td_touch_new(c, buffer, true);
  for (int i = 0; i < count; i++) {
    td_node *pointer = td_make_pointer(ir, buffer, own, (int64_t)i * writers * size);
    pointer->attrs.touch = write;
    td_make_statement(ir, TD_OP_PUT, TD_NODES(pointer, writes, values[i]));
  }
  return (board){buffer, group, writers, td_touch_new(c, buffer, false)};
}

/* Value i of a peer, or 0 unless `condition` holds. */
static td_node *read_board(td_ir *ir, const board *b, int i, td_node *peer, td_node *condition) {
  td_dtype dtype = b->buffer->type.dtype;
  int64_t size = td_dtype_size(dtype), skip = (int64_t)i * b->writers * size;
  td_node *bytes = with(ir, TD_OP_MUL, peer, size);
  td_node *pointer = bytes->op == TD_OP_CONST
                         ? td_make_pointer(ir, b->buffer, b->group, skip + (int64_t)bytes->attrs.bits)
                         : td_make_pointer(ir, b->buffer, add(ir, b->group, bytes), skip);
  pointer->attrs.touch = b->read;
  return td_make_fetch(ir, pointer, condition, td_make_constant(ir, dtype, 0));
}

/* Value i of the j-th peer is at i << popcount(bits) | j. */
static td_node **exchange(td_compiler *c, td_node *const *values, int count, uint32_t bits, uint32_t replicas) {
  board b = post(c, values, count, bits, replicas);
  int peers = 1 << __builtin_popcount(bits);
  td_node **seen = TD_NEW(c->arena, td_node *, count * peers);
  for (int i = 0; i < count * peers; i++)
    seen[i] = read_board(c->ir, &b, i / peers, i32(c->ir, i % peers), truth(c->ir, true));
  return seen;
}

static void report_digit(td_op_order *order, int64_t stride, int64_t count) {
  order->digits[order->digit_count++] = (td_order_digit){stride, count};
}

static void report_reduction(td_compiler *c, const td_node *reduce, const td_registers *registers,
                             const td_layout *layout) {
  int axis = reduce->attrs.axis;
  td_op_order *order = td_reported_order(c, reduce);
  order->digit_count = 0;
  if (reduce->attrs.piece_count > 1) report_digit(order, reduce->attrs.piece_side, reduce->attrs.piece_count);
  for (uint32_t left = registers->bits[axis]; left; left &= left - 1) report_digit(order, left & -left, 2);
  for (int i = 0; i < c->thread_bits; i++) {
    td_basis basis = layout->threads[i];
    if (basis.axis == axis && basis.bit < td_log2_up(registers->type.shape[axis]))
      report_digit(order, 1 << basis.bit, 2);
  }
}

static td_node *fold_registers(td_compiler *c, const td_node *reduce, const td_expanded *input, td_coord coord,
                               td_node *offset) {
  td_ir *ir = c->ir;
  int axis = reduce->attrs.axis, count = 0;
  uint32_t bits = input->registers.bits[axis], index = 0;
  td_node **values = TD_NEW(ir->arena, td_node *, 1 << __builtin_popcount(bits));
  td_node *identity = td_make_constant(ir, reduce->type.dtype, td_identity(reduce->attrs.combine, reduce->type.dtype));
  do {
    coord.at[axis] = (int32_t)index;
    int number = td_register_at(&input->registers, &coord), left = input->registers.type.shape[axis] - coord.at[axis];
    values[count++] = number < 0 ? NULL : choose(ir, with(ir, TD_OP_LT, offset, left), input->at[number], identity);
    index = (index - bits) & bits;
  } while (index);
  return td_fold_tree(c, reduce->attrs.combine, values, count);
}

/* Folds that give the same in any order can take one instruction for a whole warp. That works on i32 keys. */
static bool suits_redux(const td_compiler *c, td_op combine, td_dtype dtype, uint32_t left) {
  uint32_t lanes = (1u << c->target->warp_bits) - 1;
  bool is_extreme = combine == TD_OP_MIN || combine == TD_OP_MAX;
  bool has_key =
      dtype == TD_I32 || dtype == TD_U32 ? is_extreme || combine == TD_OP_ADD : dtype == TD_F32 && is_extreme;
  return has_key && (left & lanes) == lanes && td_target_has(c->target, TD_DO_WARP_MAX) &&
         td_pass_is_on(c, TD_PASS_SIMPLIFY);
}

/* Between the bits of a value and an i32 of the same rank, either way. */
static td_node *reorder_bits(td_ir *ir, td_op combine, td_dtype dtype, td_node *bits) {
  if (dtype != TD_F32) return with(ir, TD_OP_XOR, bits, dtype == TD_U32 && combine != TD_OP_ADD ? INT32_MIN : 0);
  return td_make_binary(ir, TD_OP_XOR, bits, with(ir, TD_OP_AND, with(ir, TD_OP_SHR, bits, 31), INT32_MAX));
}

static td_node *key_of(td_ir *ir, td_op combine, td_node *value) {
  td_node *key = reorder_bits(ir, combine, value->type.dtype, td_make_map(ir, TD_OP_BITCAST, TD_I32, 1, &value));
  if (value->type.dtype != TD_F32) return key;
  td_node *winner = i32(ir, combine == TD_OP_MAX ? INT32_MAX : INT32_MIN);
  return choose(ir, td_make_binary(ir, TD_OP_NE, value, value), winner, key);
}

static td_node *redux(td_compiler *c, td_op combine, td_node *key) {
  td_instruction how = combine == TD_OP_MAX ? TD_DO_WARP_MAX : combine == TD_OP_MIN ? TD_DO_WARP_MIN : TD_DO_WARP_ADD;
  return td_make_query(c, how, key->type, 1, &key);
}

/* Over the lanes, and then over the warps, of whose results each lane reads one. */
static void fold_by_redux(td_compiler *c, td_op combine, td_node **values, int count, uint32_t left,
                          uint32_t replicas) {
  td_ir *ir = c->ir;
  td_dtype dtype = values[0]->type.dtype;
  uint32_t lanes = (1u << c->target->warp_bits) - 1;
  for (int i = 0; i < count; i++) values[i] = redux(c, combine, key_of(ir, combine, values[i]));
  if (left & ~lanes) {
    board b = post(c, values, count, left & ~lanes, replicas | lanes);
    uint32_t last_peer = (1u << __builtin_popcount(left & ~lanes)) - 1;
    td_node *peer = with(ir, TD_OP_AND, td_make_id(c, TD_DO_THREAD), last_peer);
    td_node *reads = td_is_first_in(c, combine == TD_OP_ADD ? lanes & ~last_peer : 0);
    for (int i = 0; i < count; i++) values[i] = read_board(ir, &b, i, peer, reads);
    for (int i = 0; i < count; i++) values[i] = redux(c, combine, values[i]);
  }
  for (int i = 0; i < count; i++)
    values[i] = td_make_map(ir, TD_OP_BITCAST, dtype, TD_NODES(reorder_bits(ir, combine, dtype, values[i])));
}

/* Folds each value over the threads that differ in the bits of `left`, the lowest first. */
static void fold_threads(td_compiler *c, td_op combine, td_node **values, int count, uint32_t left, uint32_t replicas) {
  if (count && suits_redux(c, combine, values[0]->type.dtype, left)) {
    fold_by_redux(c, combine, values, count, left, replicas);
    return;
  }
  while (left) {
    uint32_t bits = left & -left;
    if (bits < 1u << c->target->lane_bits) {
      for (int i = 0; i < count; i++)
        values[i] = td_make_binary(c->ir, combine, values[i], shuffle(c, values[i], i32(c->ir, bits)));
    } else {
      for (bits = left; __builtin_popcount(bits) > bits_per_round(count);) bits &= ~(1u << (31 - __builtin_clz(bits)));
      int peers = 1 << __builtin_popcount(bits);
      td_node **seen = exchange(c, values, count, bits, replicas);
      for (int i = 0; i < count; i++) values[i] = td_fold_tree(c, combine, seen + (ptrdiff_t)i * peers, peers);
    }
    left &= ~bits;
    replicas |= bits;
  }
}

/* The bit of the thread's number that stands for a bit of the index, or 0. */
static uint32_t thread_bit_for(const td_compiler *c, const td_layout *layout, int axis, int bit) {
  for (int i = 0; i < c->thread_bits; i++)
    if (td_basis_is(layout->threads[i], axis, bit)) return 1u << i;
  return 0;
}

/* Folds the bits of the index in ascending order, wherever the layout puts them. That takes more shuffles. */
static void reduce_pairwise(td_expander *e, const td_node *reduce) {
  td_compiler *c = e->c;
  const td_layout *layout = reduce->args[0]->layout;
  td_expanded *input = td_expanded_of(e, reduce->args[0]), *tile = td_expanded_new(e, reduce);
  const td_registers *registers = &input->registers;
  int axis = reduce->attrs.axis, side = registers->type.shape[axis];
  td_op combine = reduce->attrs.combine;
  td_node **values = TD_NEW(c->arena, td_node *, registers->count),
          **live = TD_NEW(c->arena, td_node *, registers->count);
  td_node *offset = td_thread_offset(c, td_make_id(c, TD_DO_THREAD), layout, axis);
  td_node *identity = td_make_constant(c->ir, reduce->type.dtype, td_identity(combine, reduce->type.dtype));
  TD_EACH_REGISTER(r, coord, registers)
    values[r] = choose(c->ir, with(c->ir, TD_OP_LT, offset, side - coord.at[axis]), input->at[r], identity);

  uint32_t left = td_thread_bits_on(layout, axis, c->thread_bits);
  uint32_t replicas = td_thread_bits_on(layout, TD_REPLICATED, c->thread_bits);
  for (int bit = 0; left || 1 << bit < side; bit++) {
    uint32_t bits = thread_bit_for(c, layout, axis, bit);
    while (bits && thread_bit_for(c, layout, axis, bit + 1) > bits) bits |= thread_bit_for(c, layout, axis, ++bit);
    int count = 0;
    TD_EACH_REGISTER(r, coord, registers) {
      if (coord.at[axis] % (2 << bit)) continue;
      td_coord other = coord;
      other.at[axis] += 1 << bit;
      if (!bits && other.at[axis] < side)
        values[r] = td_make_binary(c->ir, combine, values[r], values[td_register_at(registers, &other)]);
      live[count++] = values[r];
    }
    fold_threads(c, combine, live, count, bits, replicas);
    count = 0;
    TD_EACH_REGISTER(r, coord, registers)
      if (coord.at[axis] % (2 << bit) == 0) values[r] = live[count++];
    left &= ~bits, replicas |= bits;
  }
  TD_EACH_REGISTER(r, coord, &tile->registers) tile->at[r] = values[td_register_at(registers, &coord)];

  td_op_order *order = td_reported_order(c, reduce);
  order->digit_count = 0;
  for (int64_t run = 1; run < td_larger(side, reduce->attrs.piece_side); run *= 2) report_digit(order, run, 2);
}

void td_expand_reduce(td_expander *e, const td_node *reduce) {
  td_compiler *c = e->c;
  if (td_folds_pairwise(c, reduce)) {
    reduce_pairwise(e, reduce);
    return;
  }
  const td_layout *layout = reduce->args[0]->layout;
  td_expanded *input = td_expanded_of(e, reduce->args[0]), *tile = td_expanded_new(e, reduce);
  td_op combine = reduce->attrs.combine;
  report_reduction(c, reduce, &input->registers, layout);

  td_node **values = TD_NEW(c->arena, td_node *, tile->registers.count);
  td_node *offset = td_thread_offset(c, td_make_id(c, TD_DO_THREAD), layout, reduce->attrs.axis);
  int count = 0;
  TD_EACH_REGISTER(r, coord, &tile->registers) values[count++] = fold_registers(c, reduce, input, coord, offset);

  fold_threads(c, combine, values, count, td_thread_bits_on(layout, reduce->attrs.axis, c->thread_bits),
               td_thread_bits_on(layout, TD_REPLICATED, c->thread_bits));
  count = 0;
  TD_EACH_REGISTER(r, coord, &tile->registers) tile->at[r] = values[count++];
}

/* A scan doubles its runs at each bit, in one order whatever the layout. Padding only reaches what lies after it. */
typedef struct scanner {
  td_compiler *c;
  td_op combine;
  int axis;
  td_expanded *tile; /* each element, scanned within its run */
  td_node **totals;  /* of each run, at the run's first register */
} scanner;

static int first_of_run(const scanner *s, td_coord coord, int run) {
  coord.at[s->axis] &= -run;
  return td_register_at(&s->tile->registers, &coord);
}

static void join_runs_in_registers(scanner *s, int run) {
  td_expanded *tile = s->tile;
  TD_EACH_REGISTER(r, coord, &tile->registers)
    if (coord.at[s->axis] & run)
      tile->at[r] = td_make_binary(s->c->ir, s->combine, s->totals[first_of_run(s, coord, 2 * run)], tile->at[r]);
  TD_EACH_REGISTER(r, coord, &tile->registers) {
    if (coord.at[s->axis] % (2 * run) != run) continue;
    td_node **total = &s->totals[first_of_run(s, coord, 2 * run)];
    *total = td_make_binary(s->c->ir, s->combine, *total, s->totals[r]);
  }
}

static void join_runs_in_threads(scanner *s, int run, uint32_t bit, uint32_t replicas) {
  td_compiler *c = s->c;
  td_expanded *tile = s->tile;
  td_node **own = TD_NEW(c->arena, td_node *, tile->registers.count),
          **other = TD_NEW(c->arena, td_node *, tile->registers.count);
  td_node *is_earlier = td_is_first_in(c, bit);
  int count = 0;
  TD_EACH_REGISTER(r, coord, &tile->registers)
    if (coord.at[s->axis] % run == 0) own[count++] = s->totals[r];
  td_node **seen = bit < 1u << c->target->lane_bits ? NULL : exchange(c, own, count, bit, replicas);
  TD_EACH_REGISTER(r, coord, &tile->registers) {
    if (coord.at[s->axis] % run == 0) {
      other[r] = seen ? choose(c->ir, is_earlier, seen[1], seen[0]) : shuffle(c, s->totals[r], i32(c->ir, bit));
      s->totals[r] = td_make_binary(c->ir, s->combine, s->totals[r], other[r]);
      if (seen) seen += 2;
    }
    td_node *carried = td_make_binary(c->ir, s->combine, other[first_of_run(s, coord, run)], tile->at[r]);
    tile->at[r] = choose(c->ir, is_earlier, tile->at[r], carried);
  }
}

void td_expand_scan(td_expander *e, const td_node *scan) {
  td_compiler *c = e->c;
  int axis = scan->attrs.axis, side = scan->type.shape[axis];
  scanner s = {c, scan->attrs.combine, axis, td_expanded_new(e, scan), NULL};
  s.totals = TD_NEW(c->arena, td_node *, s.tile->registers.count);
  TD_EACH_REGISTER(r, coord, &s.tile->registers) s.totals[r] = s.tile->at[r] = td_element(e, scan->args[0], r);

  uint32_t replicas = td_thread_bits_on(scan->layout, TD_REPLICATED, c->thread_bits);
  for (int bit = 0; bit < td_log2_up(side); bit++) {
    uint32_t thread_bit = thread_bit_for(c, scan->layout, axis, bit);
    if (thread_bit) join_runs_in_threads(&s, 1 << bit, thread_bit, replicas);
    else join_runs_in_registers(&s, 1 << bit);
  }

  td_op_order *order = td_reported_order(c, scan);
  order->digit_count = 0;
  for (int64_t run = 1; run < td_larger(side, scan->attrs.piece_side); run *= 2) report_digit(order, run, 2);
  if (scan->attrs.piece_count > 1) report_digit(order, scan->attrs.piece_side, scan->attrs.piece_count);
}
