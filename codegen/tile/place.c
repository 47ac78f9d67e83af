/* Gives each load that a tensor core takes, and the other loads of its loop, the best asynchronous copy that is legal:
   TMA, or else cp.async. A buffer belongs to the elements that were loaded, so another use of them is a view of it. */
#include <stdlib.h>

#include "codegen/analysis/bounds.h"
#include "codegen/analysis/dependence.h"
#include "codegen/analysis/tma.h"

enum { LEAST_ASYNC_BYTES = 4 };

typedef struct load {
  td_node *read;
  td_node *write;  /* into an operand's buffer; NULL for a load that goes to registers */
  td_node *memory; /* that buffer or a view of it, or a new one */
  td_node *copy;
  bool is_patched;
} load;

/* Sharing */

/* How far `start` lies past `origin`; -1 if that is not known. */
static int64_t distance(td_node *start, td_node *origin) {
  td_offset_value from = td_as_sum(origin), to = td_as_sum(start);
  return from.base == to.base && to.fixed >= from.fixed ? to.fixed - from.fixed : -1;
}

static bool same_elements_take_part(const td_node *a, const td_node *b) {
  bool same = td_memory_of(a) == td_memory_of(b) && a->args[TD_ACCESS_VALUE] == b->args[TD_ACCESS_VALUE];
  for (int d = 0; same && d < td_access_rank(a); d++)
    for (int i = TD_DIM_LOW; i <= TD_DIM_HIGH; i++) same &= td_access_dim(a, d)[i] == td_access_dim(b, d)[i];
  return same && td_is_dense(a) && td_is_dense(b);
}

/* The elements along an axis that a storage has room for. */
static int64_t room_along(const td_storage *storage, int axis) {
  int64_t room = 1;
  for (int i = 0; i < storage->digit_count; i++)
    if (storage->digits[i].axis == axis) room *= storage->digits[i].count;
  return room;
}

/* The host's storage as the guest sees it, and how many bytes into it the guest starts; -1 if it does not lie there. */
static int64_t find_within(const load *host, const load *guest, td_storage *view) {
  const td_storage *own = td_storage_in(guest->memory), *storage = td_storage_in(host->memory);
  int64_t corner[TD_MAX_RANK] = {0};
  int8_t places[TD_MAX_RANK];
  if (own->swizzle != storage->swizzle || own->digit_count != storage->digit_count) return -1;
  for (int d = 0; d < td_access_rank(host->read); d++) {
    int axis = host->read->attrs.axes[d], guest_axis = guest->read->attrs.axes[d];
    int64_t skip = distance(td_access_dim(guest->read, d)[TD_DIM_START], td_access_dim(host->read, d)[TD_DIM_START]);
    if (skip < 0 || (axis < 0) != (guest_axis < 0) || (axis < 0 && skip)) return -1;
    if (axis < 0) continue;
    bool is_fast = axis == storage->digits[0].axis;
    bool starts_a_pattern = skip % (is_fast ? storage->digits[0].divisor : TD_SWIZZLE_ROWS) == 0;
    if (!starts_a_pattern || skip + guest->read->type.shape[guest_axis] > host->read->type.shape[axis]) return -1;
    if (skip + room_along(own, guest_axis) > room_along(storage, axis)) return -1;
    corner[axis] = skip, places[axis] = (int8_t)guest_axis;
  }
  *view = *storage;
  for (int i = 0; i < view->digit_count; i++) view->digits[i].axis = places[view->digits[i].axis];
  return td_storage_offset(storage, corner);
}

/* Whether the host's copy comes ahead of the guest's load, or can be moved there. */
static bool comes_in_time(td_compiler *c, const load *host, td_node *read) {
  td_node *copy = host->copy, *guest = td_ancestor_in(copy->region, read);
  return guest && (host->is_patched ? td_comes_before(copy, guest) : td_move_copy_ahead(c, copy, guest));
}

/* The copy */

/* A scalar that holds only if the elements that do not take part already have the fill, after a copy that knows no
   bounds but the array's. */
static td_node *needs_no_patch(td_ir *ir, const td_node *read) {
  bool varies;
  if (!td_is_zero(read->args[TD_ACCESS_VALUE])) return td_make_is_inside(ir, read, &varies);
  td_node *mask = read->args[TD_ACCESS_MASK], *holds = mask ? td_make_is_everywhere(ir, mask, true) : truth(ir, true);
  for (int d = 0; d < td_access_rank(read); d++) {
    td_node **dim = td_access_dim(read, d), *extent = td_memory_of(read)->args[d];
    int axis = read->attrs.axes[d];
    td_node *end = with(ir, TD_OP_ADD, dim[TD_DIM_START], axis < 0 ? 1 : read->type.shape[axis]);
    if (!is_number(dim[TD_DIM_LOW], 0))
      holds = both(ir, holds, at_most(ir, dim[TD_DIM_LOW], with(ir, TD_OP_MAX, dim[TD_DIM_START], 0)));
    if (dim[TD_DIM_HIGH] != extent)
      holds = both(ir, holds, at_most(ir, td_make_binary(ir, TD_OP_MIN, end, extent), dim[TD_DIM_HIGH]));
  }
  return holds;
}

/* Edge steps get their fill in shared memory, so that a mask or a length costs the interior steps nothing. */
static void patch(td_compiler *c, load *l) {
  td_ir *ir = c->ir;
  const td_node *read = l->read;
  td_node *is_whole = needs_no_patch(ir, read);
  if (is_number(is_whole, true)) return;
  td_node *branch = td_open_if(ir, negation(ir, is_whole));
  l->is_patched = true;
  td_node *takes_part = read->args[TD_ACCESS_MASK] ? read->args[TD_ACCESS_MASK] : truth(ir, true);
  for (int d = 0; d < td_access_rank(read); d++) {
    td_node **dim = td_access_dim(read, d), *at = dim[TD_DIM_START];
    if (td_is_zero(read->args[TD_ACCESS_VALUE]) && td_has_own_bounds(read, d)) continue;
    if (read->attrs.axes[d] >= 0) at = add(ir, at, td_make_iota(ir, TD_I64, &read->type, read->attrs.axes[d]));
    takes_part = both(ir, takes_part, both(ir, at_most(ir, dim[TD_DIM_LOW], at), less(ir, at, dim[TD_DIM_HIGH])));
  }
  td_node *mask = negation(ir, takes_part);
  td_make_write(ir, l->memory, &read->type, NULL, read->args[TD_ACCESS_VALUE])->args[TD_ACCESS_MASK] = mask;
  td_make_statement(ir, TD_OP_BARRIER, 0, NULL);
  td_go_past(ir, branch);
  td_buffer_of(td_without_slot(l->memory))->needs_proxy_fence |= td_has_tma(c);
  td_remark_on(c, TD_REMARK_PATCHED, read, "steps at its edge get their fill in shared memory");
}

/* The same load with no mask, and no bounds but the array's. */
static td_node *unbounded(td_ir *ir, const td_node *read) {
  td_node *whole = td_node_copy(ir, read);
  whole->args[TD_ACCESS_MASK] = NULL;
  for (int d = 0; d < td_access_rank(read); d++)
    td_access_dim(whole, d)[TD_DIM_LOW] = i64(ir, 0),
                         td_access_dim(whole, d)[TD_DIM_HIGH] = td_memory_of(read)->args[d];
  return whole;
}

static const char *async_obstacle(td_compiler *c, const load *l) {
  const td_node *array = td_memory_of(l->read);
  if (!td_is_read_only(c, array)) return "the kernel also writes the array";
  if (td_is_misaligned(c, array)) return "its elements are not aligned";
  if (td_fast_axis(c, l->read) != td_storage_in(l->memory)->digits[0].axis) return "its stride along k is not 1";
  if (td_is_box(l->read)) return NULL;
  if (!td_has_contiguous_rows(c, l->read)) return "its rows are not contiguous";
  return td_is_zero(l->read->args[TD_ACCESS_VALUE]) ? NULL : "it is gathered, and its fill is not zero";
}

/* Where a producer can issue it, a copy of whole vectors is laid out for that warpgroup alone. */
static void copy_by_threads(td_compiler *c, load *l, const td_node *read, int width) {
  bool suits_producer = td_has_tma(c) && c->allowance.has_tma_loads && td_pass_is_on(c, TD_PASS_ROLES) &&
                        width * td_dtype_size(read->type.dtype) == TD_VECTOR_BYTES;
  int bits = suits_producer ? (int)td_smaller(c->thread_bits, TD_WARPGROUP_BITS) : td_whole_thread_bits(c);
  /* A small tile leaves threads idle rather than take narrower copies. */
  bits = (int)td_smaller(bits, td_log2_up(td_padded_elements(&read->type) / width));
  td_node *copy = l->copy = td_make_copy(c->ir, TD_OP_COPY_IN, read, l->memory);
  copy->layout = td_intern_layout(c, td_blocked_layout(&read->type, td_fast_axis(c, read), width, bits));
  copy->attrs.vector = (int16_t)width;
  copy->attrs.flags |= suits_producer ? TD_FLAG_PRODUCER : 0;
}

/* The elements that cp.async can move at once while it fills in zeros by itself; 0 if it cannot. */
static int masked_width(td_compiler *c, const td_node *read) {
  if (!td_is_zero(read->args[TD_ACCESS_VALUE])) return 0;
  return td_mask_run(c, read->args[TD_ACCESS_MASK], td_fast_axis(c, read), td_vector_width(c, read));
}

static void make_copy(td_compiler *c, load *l) {
  td_ir *ir = c->ir;
  td_node *read = l->read, *mask = read->args[TD_ACCESS_MASK];
  const char *obstacle = async_obstacle(c, l);
  td_node *whole = obstacle || !td_is_box(read) ? read : unbounded(ir, read);
  int width = obstacle ? 0 : whole == read ? masked_width(c, read) : td_vector_width(c, whole);
  bool fills_itself = !obstacle && masked_width(c, read) == width;
  td_remark_kind kind = TD_REMARK_NO_TMA;
  if (obstacle || !td_has_tma(c)) {
    kind = TD_REMARK_CP_ASYNC;
  } else if (!c->allowance.has_tma_loads) {
    obstacle = "shared memory cannot keep a buffer for each load", kind = TD_REMARK_NO_ROOM_FOR_TMA;
  } else if (whole == read || (mask && fills_itself && is_number(td_make_is_everywhere(ir, mask, true), false))) {
    kind = TD_REMARK_CP_ASYNC;
  } else if (!(obstacle = td_tma_obstacle(c, whole, td_storage_in(l->memory)))) {
    l->copy = td_make_copy(ir, TD_OP_COPY_IN, whole, l->memory);
    l->copy->attrs.flags |= TD_FLAG_TMA | TD_FLAG_PRODUCER;
    td_remark_on(c, TD_REMARK_TMA_LOAD, read, "TMA loads it, with a swizzle of %d bytes",
                 td_storage_in(l->memory)->swizzle);
    patch(c, l);
    return;
  }
  int bytes = width * td_dtype_size(read->type.dtype);
  if (bytes < LEAST_ASYNC_BYTES) {
    if (l->write)
      td_remark_on(c, TD_REMARK_SYNCHRONOUS_LOAD, read, "the load is synchronous, because %s",
                   obstacle ? obstacle : "its rows or its mask are not aligned to 4 bytes");
    return;
  }
  td_remark_on(c, kind, read, "cp.async loads it, %d bytes at a time%s%s", bytes,
               obstacle ? ", and not TMA, because " : "", obstacle ? obstacle : "");
  copy_by_threads(c, l, fills_itself ? read : whole, width);
  if (!fills_itself) patch(c, l);
}

/* The pass */

/* What else takes the load's value now reads it from `memory`. */
static void redirect(td_compiler *c, const load *l, td_node *memory) {
  if (l->write) td_remove(l->write);
  if (td_lookup(&c->replacements, l->read)) return;
  td_remember(c->arena, &c->replacements, l->read, td_make_read(c->ir, memory, &l->read->type, NULL));
}

static bool share(td_compiler *c, const load *host, const load *guest) {
  bool are_plain = host->memory->op == TD_OP_SCRATCH && guest->memory->op == TD_OP_SCRATCH;
  if (!host->copy || !are_plain || !same_elements_take_part(host->read, guest->read)) return false;
  td_storage storage;
  int64_t skip = find_within(host, guest, &storage);
  if (skip < 0 || !comes_in_time(c, host, guest->read)) return false;
  td_go_before(c->ir, guest->read);
  td_node *view = td_make_view(c->ir, host->memory, &guest->read->type, storage, skip);
  host->memory->attrs.buffer->needs_proxy_fence |= guest->memory->attrs.buffer->needs_proxy_fence;
  td_remember(c->arena, &c->replacements, guest->memory, view);
  redirect(c, guest, view);
  return true;
}

static bool start_alike(const td_node *a, const td_node *b) {
  bool same = td_memory_of(a) == td_memory_of(b);
  for (int d = 0; same && d < td_access_rank(a); d++)
    same = td_access_dim(a, d)[TD_DIM_START] == td_access_dim(b, d)[TD_DIM_START];
  return same;
}

static void place(td_compiler *c, load *loads, load *l) {
  for (const load *host = loads; host < l; host++)
    if (share(c, host, l)) return;
  td_go_before(c->ir, l->read);
  td_move_here(c->ir, td_without_slot(l->memory));
  if (l->memory->op == TD_OP_SLOT) td_move_here(c->ir, l->memory);
  make_copy(c, l);
  if (!l->copy) return;
  redirect(c, l, l->memory);
  for (const load *host = loads; host < l; host++)
    if (host->copy && start_alike(host->read, l->read))
      td_remark_on(c, TD_REMARK_DUPLICATE_COPY, l->read, "it is copied twice, since its uses need two storages");
}

static bool loads_tile(const td_node *node) {
  return node->op == TD_OP_READ && node->type.rank && td_memory_of(node)->op == TD_OP_ARRAY;
}

/* The other loads of a dot's loop would stall it just as its operands would. */
static bool would_stall_a_dot(td_compiler *c, const td_node *read) {
  int axis = td_fast_axis(c, read);
  if (axis < 0 || read->type.shape[axis] * td_dtype_size(read->type.dtype) < TD_VECTOR_BYTES) return false;
  TD_EACH(node, read->region)
    if (node->op == TD_OP_MMA) return td_is_counted_loop(read->region->owner) && td_pass_is_on(c, TD_PASS_PIPELINE);
  return false;
}

/* The largest come first, since others may lie within them; and operands, whose storage the tensor core decides. */
static int compare_loads(const void *first, const void *second) {
  const load *a = first, *b = second;
  int64_t order = !a->write - !b->write;
  if (!order) order = td_type_elements(&b->read->type) - td_type_elements(&a->read->type);
  return td_compare(order ? order : a->memory->id - b->memory->id, 0);
}

void td_place_loads(td_compiler *c) {
  if (!td_target_has(c->target, TD_DO_ASYNC_COPY)) return;
  load *loads = NULL;
  int count = 0, *uses = td_count_uses(c->ir);
  TD_WALK(node, c->kernel->body) {
    const td_buffer *buffer = node->op == TD_OP_WRITE ? td_buffer_of(td_memory_of(node)) : NULL;
    if (!buffer || !(buffer->is_operand || buffer->is_batch) || buffer->is_spilled || !buffer->storage.swizzle)
      continue;
    td_node *value = node->args[TD_ACCESS_VALUE];
    if (!loads_tile(value)) continue;
    TD_PUSH(c->arena, loads, count) = (load){.read = value, .write = node, .memory = node->args[TD_ACCESS_MEMORY]};
    uses[value->id] = 0;
  }
  const bool *is_index = td_find_indices(c);
  TD_WALK(node, c->kernel->body) {
    if (!loads_tile(node) || !uses[node->id] || is_index[node->id] || !would_stall_a_dot(c, node)) continue;
    td_go_before(c->ir, node);
    td_node *buffer = td_make_buffer(c, &node->type, td_panel_storage(&node->type, td_fast_axis(c, node), 0), false);
    if (!buffer->attrs.buffer->is_spilled) TD_PUSH(c->arena, loads, count) = (load){.read = node, .memory = buffer};
  }
  if (count) qsort(loads, (size_t)count, sizeof *loads, compare_loads);
  for (int i = 0; i < count; i++) place(c, loads, &loads[i]);
  td_apply_replacements(c);
}
