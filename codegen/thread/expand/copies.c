/* Asynchronous copies, and the barriers of their rings. */
#include <string.h>

#include "codegen/thread/expand/expand.h"

static void expand_async(td_expander *e, const td_node *copy) {
  td_compiler *c = e->c;
  td_node *write = td_make_write(c->ir, copy->args[TD_COPY_BUFFER], &copy->type, NULL, NULL),
          *id = td_make_id(c, TD_DO_THREAD);
  td_locator from = td_locate(e, copy, *copy->layout, id), to = td_locate(e, write, *copy->layout, id);
  /* A producer is one warpgroup, so no other holds the same elements. */
  uint32_t replicas = td_thread_bits_on(copy->layout, TD_REPLICATED,
                                        copy->attrs.ring->has_producer ? TD_WARPGROUP_BITS : c->thread_bits);
  td_registers registers = td_registers_of(&copy->type, copy->layout);
  /* A step that runs ahead may start at a rounder place than the others, but its layout is made for their width. */
  int axis = td_fast_axis(c, copy), run = copy->attrs.vector;
  TD_EACH_REGISTER(r, coord, &registers) {
    if (coord.at[axis] % run) continue;
    td_node *bytes = i32(c->ir, (int64_t)run * td_dtype_size(copy->type.dtype)),
            *takes_part = td_takes_part(&from, r, &coord);
    td_node *target = td_pointer_at(&to, r, &coord), *source = td_pointer_at(&from, r, &coord);
    td_node *branch = td_open_if(c->ir, both(c->ir, td_is_first_in(c, replicas), td_holds(&to, &coord, false)));
    td_make_instruction(c, TD_DO_ASYNC_COPY, TD_NODES(bytes, target, source, takes_part));
    td_go_past(c->ir, branch);
  }
  td_remove(write);
}

static td_node *tensor_map_for(td_compiler *c, const td_tensor_map *map) {
  td_ir *ir = c->ir;
  TD_EACH(node, &ir->top)
    if (node->op == TD_OP_TENSOR_MAP && memcmp(node->attrs.tensor_map, map, sizeof *map) == 0) return node;
  td_ir_cursor saved = ir->at;
  td_go_before(ir, c->kernel);
  td_node *node = td_make(ir, TD_OP_TENSOR_MAP, td_scalar_type(TD_U8), 0, NULL);
  node->attrs.tensor_map = td_arena_copy(c->arena, map, sizeof *map);
  node->name = td_arena_format(c->arena, "%s_map", ir->signature->operands[map->operand].name);

  td_go_after(ir, td_make_id(c, TD_DO_THREAD));
  td_open_leader(c);
  td_make_instruction(c, TD_DO_TMA_PREFETCH, 1, &node);
  ir->at = saved;
  return node;
}

/* A box's dimensions come in the order of the buffer's digits: the fast axis, then the tile's others from the last. */
static td_tensor_map describe(td_compiler *c, const td_node *copy, int swizzle, int box_rows) {
  const td_node *array = td_memory_of(copy);
  td_tensor_map map = {.operand = array->attrs.index, .rank = 1, .swizzle = swizzle};
  map.adds_floats = copy->attrs.combine && td_dtype_in(array->type.dtype, TD_FLOAT) ? array->type.dtype : TD_NO_DTYPE;
  map.axes[0] = td_facts_for(c, array).unit_axis;
  map.box[0] = swizzle / td_dtype_size(array->type.dtype);
  for (int axis = copy->type.rank - 1; axis >= -1; axis--) {
    for (int d = td_access_rank(copy) - 1; d >= 0; d--) {
      if (d == map.axes[0] || copy->attrs.axes[d] != axis) continue;
      map.axes[map.rank] = d;
      map.box[map.rank++] = axis < 0 ? 1 : axis == td_box_row_axis(c, copy) ? box_rows : copy->type.shape[axis];
    }
  }
  return map;
}

/* A box that lies far outside its array may as well lie less far outside. */
static td_node *box_coordinate(td_ir *ir, td_node *start, td_node *offset) {
  td_node *near = with(ir, TD_OP_MAX, with(ir, TD_OP_MIN, start, TD_LARGE_SIZE), -TD_LARGE_SIZE);
  return add(ir, cast(ir, near, TD_I32), offset);
}

static void copy_box(td_compiler *c, const td_node *copy, td_node *map, td_node *row, int panel) {
  td_ir *ir = c->ir;
  const td_tensor_map *shape = map->attrs.tensor_map;
  td_node *memory = copy->args[TD_COPY_BUFFER], *offset = with(ir, TD_OP_MUL, row, td_row_bytes(c, copy));
  const td_buffer *buffer = td_buffer_of(td_without_slot(memory));
  int row_axis = td_box_row_axis(c, copy);
  if (memory->op == TD_OP_SLOT) offset = add(ir, offset, with(ir, TD_OP_MUL, memory->args[1], td_slot_bytes(buffer)));
  td_node *pointer =
      td_make_pointer(ir, td_without_slot(memory), offset, panel * td_storage_in(memory)->digits[0].stride);

  bool is_load = copy->op == TD_OP_COPY_IN, is_shared = td_has_flag(copy, TD_FLAG_MULTICAST);
  td_node *args[4 + TD_MAX_RANK] = {is_load ? pointer : map, is_load ? map : pointer};
  int count = 2;
  if (is_load) args[count++] = td_ring_mbarrier(ir, copy->attrs.ring, memory->args[1], false);
  if (is_shared) args[count++] = i32(ir, (1 << c->program->cluster) - 1);
  for (int i = 0; i < shape->rank; i++) {
    td_node *further = i == 0 ? i32(ir, (int64_t)panel * shape->box[0])
                       : row_axis < 0 || copy->attrs.axes[shape->axes[i]] != row_axis ? i32(ir, 0)
                                                                                      : row;
    args[count++] = box_coordinate(ir, td_access_dim(copy, shape->axes[i])[TD_DIM_START], further);
  }
  td_make_instruction(c,
                      is_shared             ? TD_DO_TMA_MULTICAST
                      : is_load             ? TD_DO_TMA_LOAD
                      : copy->attrs.combine ? TD_DO_TMA_ADD
                                            : TD_DO_TMA_STORE,
                      count, args);
}

/* The blocks of a cluster each load a share of the rows for all, and warps each store their own bands. */
static void copy_boxes(td_compiler *c, const td_node *copy) {
  bool by_warps = td_has_flag(copy, TD_FLAG_BY_WARPS);
  int shares = by_warps ? c->program->config.warps : td_has_flag(copy, TD_FLAG_MULTICAST) ? c->program->cluster : 1;
  int rows = td_copy_rows(c, copy),
      band = by_warps ? 1 << copy->layout->threads[c->target->warp_bits].bit : rows / shares;
  td_tensor_map shape = describe(c, copy, td_storage_in(copy->args[TD_COPY_BUFFER])->swizzle, td_box_rows(band));
  td_node *map = tensor_map_for(c, &shape), *share = td_make_id(c, by_warps ? TD_DO_WARP : TD_DO_BLOCK);
  td_node *first_row = with(c->ir, TD_OP_MUL, with(c->ir, TD_OP_MOD, share, shares), band);
  for (int panel = 0; panel * shape.box[0] < copy->type.shape[td_fast_axis(c, copy)]; panel++)
    for (int turn = 0; turn < rows; turn += shares * band)
      for (int row = 0; row < band; row += td_box_rows(band))
        copy_box(c, copy, map, with(c->ir, TD_OP_ADD, first_row, turn + row), panel);
}

void td_expand_copy(td_expander *e, const td_node *copy) {
  if (!td_has_flag(copy, TD_FLAG_TMA)) expand_async(e, copy);
  else copy_boxes(e->c, copy);
  if (copy->op == TD_OP_COPY_OUT) td_make_instruction(e->c, TD_DO_TMA_COMMIT, 0, NULL);
}

/* With no producer, thread 0 issues TMA copies for all. */
static void expand_produce(td_compiler *c, td_node *produce, const td_ring *ring) {
  td_node *leader = ring->is_tma && !ring->has_producer ? td_open_leader(c) : NULL;
  td_splice_here(c->ir, produce->body);
  if (!leader) return;
  td_go_past(c->ir, leader);
  td_make_instruction(c, TD_DO_WARP_SYNC, 0, NULL);
}

/* One lane speaks for its warp, to each block that writes into the slot. */
static void expand_release(td_compiler *c, const td_node *release) {
  td_ir *ir = c->ir;
  const td_ring *ring = release->attrs.ring;
  td_node *oldest = td_slot_before(ir, ring, td_make_get(ir, release->args[0]), release->attrs.held);
  td_node *barrier = td_ring_mbarrier(ir, ring, oldest, true);
  /* An arrival can overtake a load that is still queued, which would then see TMA's next block. */
  if (ring->is_tma && ring->is_accessed) td_make_instruction(c, TD_DO_PROXY_FENCE, 0, NULL);
  td_make_instruction(c, TD_DO_WARP_SYNC, 0, NULL);
  td_node *lane = with(c->ir, TD_OP_AND, td_make_id(c, TD_DO_THREAD), (1 << c->target->warp_bits) - 1);
  td_node *speaks = with(ir, TD_OP_LT, lane, ring->is_multicast ? c->program->cluster : 1);
  if (ring->is_multicast) td_make_instruction(c, TD_DO_MBARRIER_ARRIVE_AT, TD_NODES(barrier, speaks, lane));
  else td_make_instruction(c, TD_DO_MBARRIER_ARRIVE, TD_NODES(barrier, speaks));
}

/* Gives the position in `var`, and moves that on. */
static td_node *take_position(td_ir *ir, const td_ring *ring, td_node *var) {
  td_node *position = td_make_get(ir, var);
  td_make_set(ir, var, td_next_position(ir, ring, position));
  return position;
}

td_node *td_expand_ring_op(td_compiler *c, td_node *node) {
  td_ir *ir = c->ir;
  const td_ring *ring = node->attrs.ring;
  if (node->op == TD_OP_PRODUCE) {
    expand_produce(c, node, ring);
    return NULL;
  }
  if (node->op == TD_OP_RELEASE) {
    expand_release(c, node);
    return NULL;
  }
  td_node *position = take_position(ir, ring, node->args[0]), *slot = td_ring_slot(ir, ring, position);
  if (!ring->barriers) return slot;
  td_wait_for_slot(c, ring, position, node->op == TD_OP_ACQUIRE);
  if (td_has_flag(node, TD_FLAG_FENCES)) td_make_instruction(c, TD_DO_PROXY_FENCE, 0, NULL);
  if (node->attrs.expected_bytes)
    td_make_instruction(c, TD_DO_MBARRIER_EXPECT,
                        TD_NODES(td_ring_mbarrier(ir, ring, slot, false), i32(ir, node->attrs.expected_bytes)));
  return slot;
}
