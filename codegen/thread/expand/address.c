/* Where an access's elements lie, and which of them take part. An address is built as a part that a thread's registers
   share and a constant for each, so that most cost nothing. */
#include "codegen/thread/expand/expand.h"

td_touch *td_touch_new(td_compiler *c, td_node *memory, bool writes) {
  if (td_is_read_only(c, memory)) return NULL;
  td_touch *touch = TD_NEW(c->arena, td_touch, 1);
  *touch = (td_touch){.memory = memory, .writes = writes};
  return touch;
}

td_locator td_locate(td_expander *e, const td_node *access, td_layout layout, td_node *id) {
  td_compiler *c = e->c;
  td_locator l = {.e = e, .access = access, .layout = layout};
  l.touch = td_touch_new(c, td_memory_of(access), access->op == TD_OP_WRITE || access->op == TD_OP_UPDATE);
  for (int axis = 0; axis < access->type.rank; axis++)
    l.offsets[axis] = cast(c->ir, td_thread_offset(c, id, &layout, axis), TD_I64);
  return l;
}

/* An element's coordinate along one dimension is `varying + fixed`. */
typedef struct coordinate {
  td_node *varying;
  int64_t fixed;
} coordinate;

static coordinate coordinate_of(const td_locator *l, int dim, int number, const td_coord *coord) {
  td_ir *ir = l->e->c->ir;
  int axis = l->access->attrs.axes[dim], step = l->access->attrs.steps[dim];
  coordinate at = {td_element(l->e, td_access_dim(l->access, dim)[TD_DIM_START], number), 0};
  int64_t start;
  if (td_is_const_int(at.varying, &start) && start >= 0 && start < TD_LARGE_SIZE) at = (coordinate){i64(ir, 0), start};
  if (axis < 0) return at;
  return (coordinate){add(ir, at.varying, with(ir, TD_OP_MUL, l->offsets[axis], step)),
                      at.fixed + (int64_t)step * coord->at[axis]};
}

static td_node *stride_of(td_expander *e, const td_node *array, int dim) {
  td_compiler *c = e->c;
  int size = td_dtype_size(array->type.dtype);
  if (dim == td_facts_for(c, array).unit_axis) return i64(c->ir, size);
  td_node **stride = &e->strides[array->attrs.index][dim];
  if (*stride) return *stride;
  td_ir_cursor saved = c->ir->at;
  td_go_before(c->ir, c->kernel);
  td_node *elements = td_make(c->ir, TD_OP_STRIDE, td_scalar_type(TD_I64), 0, NULL);
  elements->attrs.index = array->attrs.index;
  elements->attrs.axis = dim;
  *stride = with(c->ir, TD_OP_MUL, elements, size);
  (*stride)->name = "stride";
  c->ir->at = saved;
  return *stride;
}

static td_node *array_pointer(const td_locator *l, td_node *array, const coordinate *at) {
  td_ir *ir = l->e->c->ir;
  td_node *shared = i64(ir, 0), *own = i64(ir, 0);
  int64_t skip = 0;
  for (int d = 0; d < td_access_rank(l->access); d++) {
    td_node *stride = stride_of(l->e, array, d);
    shared = add(ir, shared, mul(ir, at[d].varying, stride));
    if (stride->op == TD_OP_CONST) skip += at[d].fixed * (int64_t)stride->attrs.bits;
    else own = add(ir, own, with(ir, TD_OP_MUL, stride, at[d].fixed));
  }
  return td_make_pointer(ir, array, add(ir, shared, own), skip);
}

static bool is_top_digit(const td_storage *storage, const td_digit *digit) {
  for (int i = 0; i < storage->digit_count; i++) {
    const td_digit *other = &storage->digits[i];
    if (other->axis == digit->axis && other->count > 1 && other->divisor > digit->divisor) return false;
  }
  return true;
}

/* The offset before the swizzle, for coordinates that are in range. */
static td_node *unswizzled(td_ir *ir, const td_storage *storage, td_node *const *coordinates) {
  td_node *offset = i64(ir, 0);
  for (int i = 0; i < storage->digit_count; i++) {
    const td_digit *digit = &storage->digits[i];
    if (digit->count == 1) continue;
    td_node *value = with(ir, TD_OP_FLOOR_DIV, coordinates[digit->axis], digit->divisor);
    if (!is_top_digit(storage, digit)) value = with(ir, TD_OP_MOD, value, digit->count);
    offset = add(ir, offset, with(ir, TD_OP_MUL, value, digit->stride));
  }
  return offset;
}

/* Whether the digits of a sum are the sums of the digits: there is one digit, or no carry between them. */
static bool splits(const td_locator *l, const td_storage *storage, int dim, int64_t fixed) {
  int axis = l->access->attrs.axes[dim];
  bool is_linear = true, is_binary = true;
  for (int i = 0; i < storage->digit_count; i++) {
    const td_digit *digit = &storage->digits[i];
    if (digit->axis != dim || digit->count == 1) continue;
    is_linear &= digit->divisor == 1;
    is_binary &= td_is_power_of_two(digit->divisor);
  }
  const td_node *start = td_access_dim(l->access, dim)[TD_DIM_START];
  if (is_linear) return true;
  if (!is_binary || start->op != TD_OP_CONST || start->attrs.bits >= (td_bits)TD_LARGE_SIZE) return false;
  return axis < 0 || (l->access->attrs.steps[dim] == 1 && !(fixed & td_index_bits_in_threads(&l->layout, axis)));
}

static td_node *buffer_pointer(const td_locator *l, td_node *memory, const coordinate *at) {
  td_ir *ir = l->e->c->ir;
  const td_buffer *buffer = td_buffer_of(td_without_slot(memory));
  const td_storage *storage = td_storage_in(memory);
  td_node *varying[TD_MAX_RANK], *fixed[TD_MAX_RANK];
  for (int d = 0; d < td_access_rank(l->access); d++) {
    int64_t apart = splits(l, storage, d, at[d].fixed) ? at[d].fixed : 0;
    varying[d] = with(ir, TD_OP_ADD, at[d].varying, at[d].fixed - apart);
    fixed[d] = i64(ir, apart);
  }
  td_node *offset = unswizzled(ir, storage, varying);
  int64_t skip = (int64_t)unswizzled(ir, storage, fixed)->attrs.bits;
  if (memory->op == TD_OP_SLOT) skip += memory->attrs.skip;
  if (storage->swizzle) {
    int64_t within = skip & (td_buffer_alignment(buffer) - 1);
    skip -= within;
    offset = with(ir, TD_OP_ADD, offset, within);
    td_node *row =
        with(ir, TD_OP_AND, with(ir, TD_OP_SHR, offset, TD_SWIZZLE_SHIFT), td_swizzle_mask(storage->swizzle));
    offset = td_make_binary(ir, TD_OP_XOR, offset, row);
  }
  if (memory->op == TD_OP_SLOT)
    offset = add(ir, offset, with(ir, TD_OP_MUL, cast(ir, memory->args[1], TD_I64), td_slot_bytes(buffer)));
  return td_make_pointer(ir, td_without_slot(memory), offset, skip);
}

td_node *td_pointer_at(const td_locator *l, int number, const td_coord *coord) {
  coordinate at[TD_MAX_RANK];
  for (int d = 0; d < td_access_rank(l->access); d++) at[d] = coordinate_of(l, d, number, coord);
  td_node *memory = l->access->args[TD_ACCESS_MEMORY];
  td_node *pointer = memory->op == TD_OP_ARRAY ? array_pointer(l, memory, at) : buffer_pointer(l, memory, at);
  pointer->attrs.touch = l->touch;
  return pointer;
}

td_node *td_first_pointer(td_expander *e, const td_node *access) {
  td_locator l = td_locate(e, access, td_uniform_layout(), NULL);
  l.touch = NULL;
  return td_pointer_at(&l, 0, &(td_coord){{0}});
}

td_node *td_holds(const td_locator *l, const td_coord *coord, bool alone) {
  td_compiler *c = l->e->c;
  td_node *holds = td_is_first_in(c, alone ? td_thread_bits_on(&l->layout, TD_REPLICATED, c->thread_bits) : 0);
  for (int axis = 0; axis < l->access->type.rank; axis++)
    holds = both(c->ir, holds, with(c->ir, TD_OP_LT, l->offsets[axis], l->access->type.shape[axis] - coord->at[axis]));
  return holds;
}

td_node *td_takes_part(const td_locator *l, int number, const td_coord *coord) {
  td_ir *ir = l->e->c->ir;
  td_node *mask = l->access->args[TD_ACCESS_MASK], *takes_part = truth(ir, true);
  for (int d = 0; !td_has_flag(l->access, TD_FLAG_INSIDE) && d < td_access_rank(l->access); d++) {
    coordinate at = coordinate_of(l, d, number, coord);
    td_node **dim = td_access_dim(l->access, d), *sum = with(ir, TD_OP_ADD, at.varying, at.fixed);
    takes_part = both(ir, takes_part, both(ir, at_most(ir, dim[TD_DIM_LOW], sum), less(ir, sum, dim[TD_DIM_HIGH])));
  }
  return mask ? both(ir, takes_part, td_element(l->e, mask, number)) : takes_part;
}

/* The longest run along `axis`, up to `length`, over which the registers of `value` are one and the same. */
static int constant_run(td_expander *e, td_node *value, int axis, int length) {
  if (!value || value->type.rank == 0) return length;
  TD_EACH_REGISTER(r, coord, &td_expanded_of(e, value)->registers) {
    for (td_coord first = coord; length > 1; length /= 2) {
      first.at[axis] = coord.at[axis] & -length;
      if (td_element_by_coord(e, value, &first) == td_element(e, value, r)) break;
    }
  }
  return length;
}

int td_longest_run(td_expander *e, const td_node *access) {
  int length = td_aligned_width(e->c, access), axis = td_fast_axis(e->c, access);
  if (length == 1) return 1;
  td_registers registers = td_registers_of(&access->type, access->layout);
  length = (int)td_smaller(length, td_register_run(&registers, axis));
  int dims_on_axis = 0;
  for (int d = 0; d < td_access_rank(access); d++) {
    length = constant_run(e, td_access_dim(access, d)[TD_DIM_START], axis, length);
    dims_on_axis += access->attrs.axes[d] == axis;
  }
  return dims_on_axis == 1 ? length : 1;
}

int td_run_length(td_expander *e, const td_node *access) {
  int length = (int)td_smaller(td_longest_run(e, access), td_vector_width(e->c, access));
  int axis = td_fast_axis(e->c, access);
  td_node *mask = access->args[TD_ACCESS_MASK];
  return (int)td_larger(td_mask_run(e->c, mask, axis, length), constant_run(e, mask, axis, length));
}

bool td_is_whole_run(const td_locator *l, td_coord first, int length) {
  td_compiler *c = l->e->c;
  td_node *mask = l->access->args[TD_ACCESS_MASK];
  int axis = td_fast_axis(c, l->access), side = l->access->type.shape[axis];
  if (side % length && (int64_t)td_index_bits_in_threads(&l->layout, axis) + first.at[axis] + length > side)
    return false;
  if (td_mask_run(c, mask, axis, length) == length) return true;
  for (td_coord other = first; other.at[axis] < first.at[axis] + length; other.at[axis]++)
    if (td_element_by_coord(l->e, mask, &other) != td_element_by_coord(l->e, mask, &first)) return false;
  return true;
}
