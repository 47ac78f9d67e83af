/* The epilogue's stores. A tile whose layout scatters each warp over many rows, as a tensor core's does, is stored
   through shared memory: one panel after another, by TMA copies where they are legal and otherwise by threads in a
   better layout. Where each warp holds whole rows, it stores them by itself, and waits for no other. */
#include "codegen/analysis/tma.h"

enum { LEAST_TILE_TO_STAGE = 2048, WHOLE_LINE_BYTES = 64, MOST_INDEX_OPS = 64 };
enum { PANEL_BYTES = 16 << 10, MATRIX_ROWS = 16 /* that one stmatrix takes */ };

typedef struct stager {
  const int *uses;
  bool has_tma_stores;
  td_node *kept[2][2]; /* the buffers of the last TMA store by the block, and of the last by warps */
  int band_bits;       /* log2 of the rows that each warp has in the latter */
} stager;

/* The bytes that one instruction of one warp writes side by side. */
static int64_t contiguous_bytes(const td_compiler *c, const td_node *write, int axis) {
  td_registers registers = td_registers_of(&write->type, write->layout);
  int bit = td_log2_up(td_register_run(&registers, axis));
  for (int lane = 0; lane < c->target->warp_bits && td_basis_is(write->layout->threads[lane], axis, bit); lane++) bit++;
  return (int64_t)td_dtype_size(write->type.dtype) << bit;
}

/* A tile can be cut along an axis at multiples of this, and no element moves to another thread. */
static int span_of(const td_layout *layout, int axis) {
  return 1 << td_log2_up((int64_t)td_index_bits_in_threads(layout, axis) + 1);
}

/* The last piece of a store may overlap the one before it, but a sum must be added once. */
static bool can_cut(const td_node *write, int axis, int piece) {
  int side = write->type.shape[axis], span = span_of(write->layout, axis);
  return piece < side && piece % span == 0 && side % (write->op == TD_OP_WRITE ? span : piece) == 0;
}

/* Rows are cut into panels of the widest swizzle that can be. */
static int panel_side(const td_node *write, int axis) {
  int side = write->type.shape[axis], size = td_dtype_size(write->type.dtype);
  for (int bytes = TD_MAX_SWIZZLE; bytes >= WHOLE_LINE_BYTES && side * size > TD_MAX_SWIZZLE; bytes /= 2)
    if (can_cut(write, axis, bytes / size)) return bytes / size;
  return side;
}

/* A large panel would take a stage's room, so it is cut along the other axis too. */
static td_type panel_of(const td_node *write, int axis) {
  td_type panel = write->type;
  panel.shape[axis] = panel_side(write, axis);
  if (panel.rank != 2) return panel;
  int64_t pieces = td_divide_up(td_type_bytes(&panel), PANEL_BYTES);
  int span = (int)td_larger(span_of(write->layout, 1 - axis), MATRIX_ROWS);
  int rows = (int)td_round_up(td_divide_up(panel.shape[1 - axis], pieces), span);
  if (can_cut(write, 1 - axis, rows)) panel.shape[1 - axis] = rows;
  return panel;
}

/* Gives the number of panels, and where panel number `n` starts. */
static int locate_panel(const td_type *tile, const td_type *panel, int n, int *starts) {
  int count = 1;
  for (int axis = 0; axis < tile->rank; axis++) {
    int side = panel->shape[axis], along = (int)td_divide_up(tile->shape[axis], side);
    starts[axis] = (int)td_smaller((int64_t)(n / count % along) * side, tile->shape[axis] - side);
    count *= along;
  }
  return count;
}

/* The indices and the mask of a scatter are computed again, in the layout that stores the rows. */
static bool is_cheap_to_remat(const td_compiler *c, const td_node *value, int *room) {
  if (!value || !value->type.rank) return true;
  bool is_cheap = --*room > 0 && td_is_stable(c, value);
  for (int i = 0; is_cheap && i < value->arg_count; i++) is_cheap = is_cheap_to_remat(c, value->args[i], room);
  return is_cheap;
}

static bool is_atomic_sum(const td_node *node) {
  td_dtype dtype = node->type.dtype;
  return node->op == TD_OP_UPDATE && node->attrs.combine == TD_OP_ADD && td_has_flag(node, TD_FLAG_NO_RESULT) &&
         (dtype == TD_F32 || dtype == TD_F16 || dtype == TD_BF16 || dtype == TD_I32 || dtype == TD_U32);
}

/* Sums may land in any order, so nothing need wait for them if the kernel does nothing else with their array. An alias
   that it never reads does no harm. */
static bool is_only_added_to(const td_compiler *c, const td_node *array) {
  TD_WALK(node, c->kernel->body) {
    bool is_other = td_is_access(node)
                        ? !is_atomic_sum(node)
                        : node->op == TD_OP_COPY_IN || (node->op == TD_OP_COPY_OUT && !node->attrs.combine);
    if (is_other && td_may_overlap(c, td_memory_of(node), array)) return false;
  }
  return true;
}

/* Nothing waits for a TMA store to land, so it must be the block's one access to its array. */
static bool is_only_touch(const td_compiler *c, const stager *s, const td_node *write) {
  const td_node *array = td_memory_of(write);
  return s->uses[array->id] == 1 && !td_facts_for(c, array).shares_memory && !td_loop_depth(c, write);
}

static bool is_worth_staging(td_compiler *c, const td_node *write) {
  if ((write->op != TD_OP_WRITE && !is_atomic_sum(write)) || td_memory_of(write)->op != TD_OP_ARRAY ||
      write->type.rank < 2)
    return false;
  if (!td_has_contiguous_rows(c, write) || td_type_elements(&write->type) < LEAST_TILE_TO_STAGE) return false;
  for (int i = TD_ACCESS_MASK, room = MOST_INDEX_OPS; i < write->arg_count; i++)
    if (!is_cheap_to_remat(c, write->args[i], &room)) return false;
  int size = td_dtype_size(write->type.dtype), axis = td_fast_axis(c, write);
  int width = td_mask_run(c, write->args[TD_ACCESS_MASK], axis, td_vector_width(c, write));
  bool warp_fills_lines = (width * size) << c->target->warp_bits >= WHOLE_LINE_BYTES;
  return size <= TD_WORD_BYTES && warp_fills_lines && panel_side(write, axis) * size % WHOLE_LINE_BYTES == 0 &&
         contiguous_bytes(c, write, axis) < WHOLE_LINE_BYTES;
}

static bool can_store_by_tma(td_compiler *c, const stager *s, const td_node *write, const td_storage *storage) {
  if (!td_has_tma(c) || !td_is_dense(write) || td_tma_obstacle(c, write, storage)) return false;
  bool may_end_inside_a_vector = td_vector_width(c, write) * td_dtype_size(write->type.dtype) < TD_VECTOR_BYTES;
  if (may_end_inside_a_vector) return false;
  if (write->op == TD_OP_UPDATE ? !is_only_added_to(c, td_memory_of(write)) : !is_only_touch(c, s, write)) return false;
  for (int d = 0; d < td_access_rank(write); d++)
    if (td_range_of(c->ranges, td_access_dim(write, d)[TD_DIM_START]).low < 0) return false;
  return true;
}

static td_node *piece_of(td_ir *ir, td_node *tile, const td_type *panel, const int *starts) {
  if (!tile || !tile->type.rank) return tile;
  td_node *piece = td_make(ir, TD_OP_PIECE, td_with_dtype(*panel, tile->type.dtype), 1, &tile);
  for (int axis = 0; axis < panel->rank; axis++) piece->attrs.starts[axis] = starts[axis];
  piece->layout = tile->layout;
  return piece;
}

/* The layout that writes whole rows of a panel. */
static const td_layout *row_layout(td_compiler *c, const td_node *write, const td_type *panel) {
  int width = write->op == TD_OP_UPDATE ? td_atomic_width(c, write) : td_vector_width(c, write);
  return td_intern_layout(c, td_blocked_layout(panel, td_fast_axis(c, write), width, td_whole_thread_bits(c)));
}

/* The mask and the indices are cut into panels too, in that layout. Along an axis where they vary, each panel must
   start at a multiple of its span. */
static bool can_cut_indices(td_compiler *c, const td_node *write, const td_type *panel) {
  for (int axis = 0; axis < panel->rank; axis++) {
    int side = panel->shape[axis], whole = write->type.shape[axis], span = span_of(row_layout(c, write, panel), axis);
    bool moves_elements = side < whole && (side % span || whole % span);
    for (int i = TD_ACCESS_MASK; moves_elements && i < write->arg_count; i++)
      if (write->args[i] && !td_is_constant_along(write->args[i], axis)) return false;
  }
  return true;
}

/* The same store, in that layout. */
static td_node *in_rows(td_compiler *c, const td_node *write, const td_type *panel) {
  td_node *store = td_node_copy(c->ir, write);
  store->layout = row_layout(c, write, panel);
  for (int i = TD_ACCESS_MASK; i < store->arg_count; i++)
    store->args[i] = td_remat_in_layout(c, store->args[i], store->layout);
  return store;
}

/* Whether the warps hold bands of rows in turn, each of which fills whole patterns of the swizzle. */
static bool warps_hold_bands(const td_compiler *c, const td_node *write, int axis) {
  const td_basis *warps = write->layout->threads + c->target->warp_bits;
  int warp_bits = c->thread_bits - c->target->warp_bits, low = warps[0].bit;
  if (write->type.rank != 2 || !warp_bits || 1 << low < TD_SWIZZLE_ROWS || !td_box_rows(1 << low)) return false;
  for (int i = 0; i < warp_bits; i++)
    if (!td_basis_is(warps[i], 1 - axis, low + i)) return false;
  bool lanes_stay_in_band = td_index_bits_in_threads(write->layout, 1 - axis) >> (low + warp_bits) == 0;
  return lanes_stay_in_band && write->type.shape[1 - axis] % (c->program->config.warps << low) == 0;
}

typedef enum mover { BY_THREADS, BY_BLOCK, BY_WARPS } mover; /* the last two by TMA */

static void meet(td_compiler *c, mover by) {
  if (by == BY_WARPS) td_make_instruction(c, TD_DO_WARP_SYNC, 0, NULL);
  else td_make_statement(c->ir, TD_OP_BARRIER, 0, NULL);
}

/* Stores of one shape share their buffers. Each ends with the second, so the next may start on the first. */
static td_node *kept_buffer(td_compiler *c, td_node **kept, const td_type *panel, td_storage storage) {
  if (*kept && (*kept)->type.dtype == panel->dtype && td_same_shape(&(*kept)->type, panel) &&
      td_storage_in(*kept)->digits[0].axis == storage.digits[0].axis)
    return *kept;
  td_ir_cursor saved = c->ir->at;
  td_go_before(c->ir, c->grid);
  td_buffer *buffer = td_buffer_of(*kept = td_make_buffer(c, panel, storage, false));
  buffer->is_permanent = buffer->is_sequenced = buffer->needs_proxy_fence = true;
  c->ir->at = saved;
  return *kept;
}

/* Warps do not wait for each other, so they can keep a buffer only if each has the same rows of it again. */
static void note_bands(const td_compiler *c, stager *s, const td_node *write) {
  int band_bits = (int)write->layout->threads[c->target->warp_bits].bit;
  if (band_bits != s->band_bits) s->kept[1][0] = s->kept[1][1] = NULL;
  s->band_bits = band_bits;
}

static void store_panel(td_compiler *c, td_node *write, td_node *buffer, const int *starts, mover by) {
  td_ir *ir = c->ir;
  const td_type *panel = &buffer->type;
  td_node *value = piece_of(ir, write->args[TD_ACCESS_VALUE], panel, starts);
  td_make_write(ir, buffer, panel, NULL, value)->layout = value->layout;

  td_node *store = td_node_copy(ir, write);
  store->type = *panel;
  for (int i = TD_ACCESS_MASK; i < store->arg_count; i++) store->args[i] = piece_of(ir, store->args[i], panel, starts);
  for (int axis = 0; axis < panel->rank; axis++)
    if (starts[axis]) td_advance_access(ir, store, axis, i64(ir, starts[axis]));
  if (by != BY_THREADS) {
    meet(c, by);
    td_node *first_warp = by == BY_BLOCK ? td_open_if(ir, with(ir, TD_OP_EQ, td_make_id(c, TD_DO_WARP), 0)) : NULL;
    td_node *elected = td_open_elected(c);
    td_node *copy = td_make_copy(ir, TD_OP_COPY_OUT, store, buffer);
    copy->attrs.flags |= TD_FLAG_TMA | (by == BY_WARPS ? TD_FLAG_BY_WARPS : 0);
    copy->layout = value->layout;
    td_go_past(ir, first_warp ? first_warp : elected);
    if (by == BY_WARPS) meet(c, by);
    return;
  }
  td_node *rows = store->args[TD_ACCESS_VALUE] = td_make_read(ir, buffer, panel, NULL);
  rows->layout = store->layout;
  td_place(ir, store);
}

static td_node *stage_store(td_compiler *c, td_node *write, void *state) {
  stager *s = state;
  if (!is_worth_staging(c, write) || write->args[TD_ACCESS_VALUE]->type.rank == 0) return write;
  int axis = td_fast_axis(c, write), starts[TD_MAX_RANK];
  /* Warps that have parted cannot meet at a barrier. */
  if (c->owners > 1 && td_is_inside(write, c->merged)) return write;
  td_type panel = panel_of(write, axis);
  if (!can_cut_indices(c, write, &panel)) return write;
  td_storage storage = td_panel_storage(&panel, axis, 0);
  if (!c->allowance.has_staged_stores || storage.bytes > c->allowance.scratch_bytes) return write;

  /* With two buffers in turn, one panel is written while the last one leaves. */
  bool by_tma = can_store_by_tma(c, s, write, &storage);
  mover by = !by_tma ? BY_THREADS : warps_hold_bands(c, write, axis) ? BY_WARPS : BY_BLOCK;
  int panels = locate_panel(&write->type, &panel, 0, starts), buffer_count = panels % 2 ? 1 : 2;
  td_node *buffers[2];
  if (by == BY_WARPS) note_bands(c, s, write);
  c->staging_bytes = td_larger(c->staging_bytes, buffer_count * storage.bytes);
  for (int i = 0; i < buffer_count; i++)
    buffers[i] = by_tma ? kept_buffer(c, &s->kept[by == BY_WARPS][2 - buffer_count + i], &panel, storage)
                        : td_make_buffer(c, &panel, storage, false);
  td_node *store = in_rows(c, write, &panel);
  for (int i = 0; i < panels; i++) {
    if (by_tma) {
      td_make_instruction(c, TD_DO_TMA_WAIT, TD_NODES(i32(c->ir, buffer_count - 1)));
      meet(c, by);
    }
    locate_panel(&write->type, &panel, i, starts);
    store_panel(c, store, buffers[i % buffer_count], starts, by);
  }
  s->has_tma_stores |= by_tma;
  td_remark_on(c, by_tma ? TD_REMARK_TMA_STORE : TD_REMARK_STAGED_STORE, write, "the %s goes through shared memory%s",
               write->op == TD_OP_WRITE ? "store" : "atomic sum", by_tma ? " and TMA" : "");
  return NULL;
}

void td_stage_stores(td_compiler *c) {
  stager s = {.uses = td_count_uses(c->ir)};
  td_rewrite(c, stage_store, &s);
  td_go_after(c->ir, c->grid);
  if (s.has_tma_stores) td_make_instruction(c, TD_DO_TMA_WAIT, TD_NODES(i32(c->ir, 0)));
}
