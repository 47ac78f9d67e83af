#include "codegen/memory.h"

#include "codegen/rewrite.h"

int64_t td_buffer_alignment(const td_buffer *buffer) {
  return td_larger((int64_t)buffer->storage.swizzle * TD_SWIZZLE_ROWS, TD_VECTOR_BYTES);
}

int64_t td_slot_bytes(const td_buffer *buffer) {
  return td_round_up(buffer->storage.bytes, td_buffer_alignment(buffer));
}

td_storage td_panel_storage(const td_type *type, int fast_axis, int swizzle) {
  int size = td_dtype_size(type->dtype);
  int64_t row_bytes = td_round_up((int64_t)type->shape[fast_axis] * size, (int64_t)2 * TD_VECTOR_BYTES);
  if (!swizzle || row_bytes % swizzle) swizzle = (int)td_smaller(row_bytes & -row_bytes, TD_MAX_SWIZZLE);

  td_storage storage = {.digit_count = type->rank + 1, .swizzle = swizzle};
  int next = type->rank;
  int64_t stride = swizzle;
  storage.digits[next--] = (td_digit){fast_axis, 1, swizzle / size, size};
  for (int axis = type->rank - 1; axis >= 0; axis--) {
    if (axis == fast_axis) continue;
    storage.digits[next--] = (td_digit){axis, 1, type->shape[axis], stride};
    stride *= type->shape[axis];
  }
  if (type->rank > 1) stride = td_round_up(stride, (int64_t)swizzle * TD_SWIZZLE_ROWS);
  storage.digits[0] = (td_digit){fast_axis, swizzle / size, row_bytes / swizzle, stride};
  storage.bytes = row_bytes / swizzle * stride;
  return storage;
}

td_buffer *td_buffer_new(td_compiler *c, td_storage storage, bool is_operand) {
  td_buffer *buffer = TD_NEW(c->arena, td_buffer, 1);
  *buffer = (td_buffer){.storage = storage, .slots = 1, .is_operand = is_operand};
  buffer->is_spilled = storage.bytes > (is_operand ? c->allowance.operand_bytes : c->allowance.scratch_bytes);
  return buffer;
}

td_node *td_make_buffer(td_compiler *c, const td_type *type, td_storage storage, bool is_operand) {
  td_node *buffer = td_make(c->ir, TD_OP_SCRATCH, *type, 0, NULL);
  buffer->attrs.buffer = td_buffer_new(c, storage, is_operand);
  return buffer;
}

td_node *td_make_plain_buffer(td_compiler *c, const td_type *type) {
  return td_make_buffer(c, type, td_storage_of(type, NULL), false);
}

td_node *td_make_view(td_ir *ir, td_node *buffer, const td_type *type, td_storage storage, int64_t skip) {
  td_node *view = td_make(ir, TD_OP_SLOT, *type, TD_NODES(buffer, i32(ir, 0)));
  view->attrs.view = td_arena_copy(ir->arena, &storage, sizeof storage);
  view->attrs.skip = skip;
  return view;
}

td_node *td_make_fixed_buffer(td_compiler *c, const td_type *type) {
  td_node *node = td_make_plain_buffer(c, type);
  td_buffer *buffer = td_buffer_of(node);
  *buffer = (td_buffer){.storage = buffer->storage, .slots = 1, .is_permanent = true, .is_fixed = true};
  return node;
}

static td_node *make_access(td_ir *ir, td_op op, td_node *memory, const td_type *shape, td_node *const *starts,
                            td_node *value) {
  const td_type *whole = &memory->type;
  int rank = memory->op == TD_OP_ARRAY ? memory->arg_count : whole->rank;
  td_node *access = td_make(ir, op, td_with_dtype(*shape, whole->dtype), TD_ACCESS_DIMS + rank * TD_DIM_ARGS, NULL);
  access->args[TD_ACCESS_MEMORY] = memory;
  access->args[TD_ACCESS_VALUE] = value;
  for (int d = 0; d < rank; d++) {
    td_node **dim = td_access_dim(access, d);
    dim[TD_DIM_START] = starts && starts[d] ? starts[d] : i64(ir, 0);
    dim[TD_DIM_LOW] = i64(ir, 0);
    dim[TD_DIM_HIGH] = memory->op == TD_OP_ARRAY ? memory->args[d] : i64(ir, whole->shape[d]);
    access->attrs.axes[d] = (int8_t)(dim[TD_DIM_START]->type.rank || d >= shape->rank ? -1 : d);
    access->attrs.steps[d] = 1;
  }
  access->attrs.flags = TD_FLAG_INSIDE;
  return access;
}

td_node *td_make_read(td_ir *ir, td_node *buffer, const td_type *shape, td_node *const *starts) {
  return make_access(ir, TD_OP_READ, buffer, shape, starts,
                     td_make_constant(ir, td_without_slot(buffer)->type.dtype, 0));
}

td_node *td_make_write(td_ir *ir, td_node *buffer, const td_type *shape, td_node *const *starts, td_node *value) {
  return make_access(ir, TD_OP_WRITE, buffer, shape, starts, value);
}

void td_advance_access(td_ir *ir, td_node *access, int axis, td_node *elements) {
  for (int d = 0; d < td_access_rank(access); d++) {
    if (access->attrs.axes[d] != axis) continue;
    td_node **start = &td_access_dim(access, d)[TD_DIM_START];
    *start = add(ir, *start, with(ir, TD_OP_MUL, elements, access->attrs.steps[d]));
  }
}

int td_elements_in_a_word(const td_compiler *c, const td_node *value) {
  int axis = value->op == TD_OP_READ ? td_fast_axis(c, value) : -1, size = td_dtype_size(value->type.dtype);
  if (axis < 0 || size >= TD_WORD_BYTES) return 1;
  td_registers registers = td_registers_of(&value->type, value->layout);
  int count = TD_WORD_BYTES / size;
  return td_register_run(&registers, axis) >= count && value->type.shape[axis] % count == 0 ? count : 1;
}

td_node *td_make_var_for(td_compiler *c, const td_node *value, const char *name) {
  td_node *var = td_make_var(c->ir, value->type, name);
  var->layout = value->layout;
  if (td_elements_in_a_word(c, value) == 1) return var;
  var->attrs.flags = TD_FLAG_PACKED;
  var->attrs.axis = td_fast_axis(c, value);
  return var;
}

td_node *td_make_own_array(td_compiler *c, int index, const char *name, td_dtype dtype, td_node *length) {
  td_node *array = td_node_new(c->ir, TD_OP_ARRAY, td_scalar_type(dtype), length != NULL, &length);
  array->attrs.index = index;
  array->name = name;
  return td_insert(&c->ir->top, c->kernel, array);
}

td_node *td_make_pointer(td_ir *ir, td_node *memory, td_node *bytes, int64_t skip) {
  int64_t fixed;
  if (td_is_const_int(bytes, &fixed)) bytes = i32(ir, 0), skip = (int64_t)((uint64_t)skip + (uint64_t)fixed);
  td_node *pointer = td_make(ir, TD_OP_POINTER, td_scalar_type(TD_U8), TD_NODES(memory, bytes));
  pointer->attrs.skip = skip;
  return pointer;
}

td_operand_facts td_facts_for(const td_compiler *c, const td_node *array) {
  if (array->attrs.index < 0) return (td_operand_facts){.alignment = 8, .row_multiple = 8};
  return c->facts->operands[array->attrs.index];
}

bool td_is_read_only(const td_compiler *c, const td_node *memory) {
  return memory->op == TD_OP_ARRAY && memory->attrs.index >= 0 && !c->is_written[memory->attrs.index];
}

bool td_is_stable(const td_compiler *c, const td_node *node) {
  if (node->op == TD_OP_READ) return td_is_read_only(c, td_memory_of(node));
  bool reports_order = node->op == TD_OP_REDUCE || node->op == TD_OP_SCAN || node->op == TD_OP_DOT;
  return td_ops[node->op].op_class == TD_PURE && !reports_order && !td_has_flag(node, TD_FLAG_ANCHORS);
}

bool td_is_misaligned(const td_compiler *c, const td_node *memory) {
  return memory->op == TD_OP_ARRAY && td_facts_for(c, memory).alignment < td_dtype_size(memory->type.dtype);
}

bool td_may_overlap(const td_compiler *c, const td_node *a, const td_node *b) {
  if (a->op != TD_OP_ARRAY || b->op != TD_OP_ARRAY) return a == b;
  if (c->takes_locks && !td_is_read_only(c, a) && !td_is_read_only(c, b)) return true; /* so that none passes a lock */
  return a->attrs.index == b->attrs.index || (td_facts_for(c, a).shares_memory && td_facts_for(c, b).shares_memory);
}

bool td_may_be_lock(const td_node *node) {
  return node && node->op == TD_OP_UPDATE && td_memory_of(node)->op == TD_OP_ARRAY &&
         td_dtype_in(node->type.dtype, TD_INTEGER);
}

bool td_may_write(const td_compiler *c, td_node *root, const td_node *memory) {
  TD_WITHIN(node, root)
    if ((node->op == TD_OP_WRITE || node->op == TD_OP_UPDATE) && td_may_overlap(c, td_memory_of(node), memory))
      return true;
  return false;
}

static bool is_small_constant(const td_node *node, int64_t *value) {
  return td_is_const_int(node, value) && *value > -TD_LARGE_SIZE && *value < TD_LARGE_SIZE;
}

td_offset_value td_as_sum(td_node *value) {
  int64_t fixed = 0, term;
  for (; value->op == TD_OP_ADD || value->op == TD_OP_SUB; fixed += term) {
    if (is_small_constant(value->args[1], &term)) term *= value->op == TD_OP_ADD ? 1 : -1, value = value->args[0];
    else if (value->op == TD_OP_ADD && is_small_constant(value->args[0], &term)) value = value->args[1];
    else break;
  }
  return is_small_constant(value, &term) ? (td_offset_value){NULL, fixed + term} : (td_offset_value){value, fixed};
}

td_node *td_make_sum(td_ir *ir, td_offset_value sum) {
  return sum.base ? with(ir, TD_OP_ADD, sum.base, sum.fixed) : i64(ir, sum.fixed);
}

bool td_walks_alike(const td_node *a, const td_node *b) {
  bool alike = td_memory_of(a) == td_memory_of(b);
  for (int d = 0; alike && d < td_access_rank(a); d++)
    alike = a->attrs.axes[d] == b->attrs.axes[d] && a->attrs.steps[d] == b->attrs.steps[d];
  return alike;
}

bool td_is_gather(const td_node *access) {
  for (int d = 0; d < td_access_rank(access); d++)
    if (td_access_dim(access, d)[TD_DIM_START]->type.rank) return true;
  return false;
}

/* How many axes have no dimension; -1 if the access is no box. */
static int loose_axes(const td_node *access) {
  int dims[TD_MAX_RANK] = {0}, loose = 0;
  for (int d = 0; d < td_access_rank(access); d++) {
    if (access->attrs.axes[d] < 0) continue;
    if (access->attrs.steps[d] != 1 || dims[access->attrs.axes[d]]++) return -1;
  }
  for (int axis = 0; axis < access->type.rank; axis++) {
    if (!dims[axis] && access->type.shape[axis] > 1) return -1;
    loose += !dims[axis];
  }
  return td_is_gather(access) ? -1 : loose;
}

bool td_is_box(const td_node *access) { return loose_axes(access) >= 0; }

bool td_is_dense(const td_node *access) { return !access->args[TD_ACCESS_MASK] && loose_axes(access) == 0; }

bool td_has_own_bounds(const td_node *access, int dim) {
  td_node **args = td_access_dim(access, dim);
  return is_number(args[TD_DIM_LOW], 0) && args[TD_DIM_HIGH] == td_memory_of(access)->args[dim];
}

bool td_has_contiguous_rows(td_compiler *c, const td_node *access) {
  int axis = td_fast_axis(c, access), dims = 0;
  for (int d = 0; axis >= 0 && d < td_access_rank(access); d++) {
    if (!td_is_constant_along(td_access_dim(access, d)[TD_DIM_START], axis)) return false;
    dims += access->attrs.axes[d] == axis;
  }
  return dims == 1;
}

static const td_digit *fastest_digit(const td_storage *storage) {
  for (int i = storage->digit_count - 1; i >= 0; i--)
    if (storage->digits[i].count > 1) return storage->digits[i].divisor == 1 ? &storage->digits[i] : NULL;
  return NULL;
}

static int fast_dim(const td_compiler *c, const td_node *memory) {
  if (memory->op == TD_OP_ARRAY) return td_facts_for(c, memory).unit_axis;
  const td_digit *digit = fastest_digit(td_storage_in(memory));
  return digit ? digit->axis : -1;
}

int td_fast_axis(const td_compiler *c, const td_node *access) {
  int dim = fast_dim(c, access->args[TD_ACCESS_MEMORY]);
  return dim >= 0 && access->attrs.steps[dim] == 1 ? access->attrs.axes[dim] : -1;
}

int td_aligned_width(td_compiler *c, const td_node *access) {
  const td_node *memory = access->args[TD_ACCESS_MEMORY];
  int axis = td_fast_axis(c, access), size = td_dtype_size(memory->type.dtype);
  if (axis < 0 || size > 4) return 1;
  if (td_has_flag(access, TD_FLAG_ALIGNED)) return TD_VECTOR_BYTES / size;
  int64_t run = memory->op == TD_OP_ARRAY ? td_larger(td_facts_for(c, memory).alignment / size, 1)
                                          : fastest_digit(td_storage_in(memory))->count;
  run |= TD_VECTOR_BYTES / size;
  td_node **dim = td_access_dim(access, fast_dim(c, memory));
  int width = td_known_multiple(c->ranges, dim[TD_DIM_START], (int)(run & -run));
  if (td_has_flag(access, TD_FLAG_INSIDE)) return width;
  return td_known_multiple(c->ranges, dim[TD_DIM_HIGH], td_known_multiple(c->ranges, dim[TD_DIM_LOW], width));
}

int td_vector_width(td_compiler *c, const td_node *access) {
  int width = td_aligned_width(c, access);
  if (width > 1) width |= access->type.shape[td_fast_axis(c, access)];
  return width & -width;
}

const td_atomic_spelling *td_atomic_for(const td_compiler *c, const td_node *update, int width) {
  td_op combine = update->args[TD_ACCESS_EXPECTED] ? TD_OP_EQ : update->attrs.combine;
  bool may_reduce = td_has_flag(update, TD_FLAG_NO_RESULT) && td_memory_of(update)->op == TD_OP_ARRAY;
  for (const td_atomic_spelling *row = c->target->atomics; row->use; row++) {
    bool is_allowed = !row->width || (may_reduce && row->width <= width && row->generation <= c->target->generation);
    if (is_allowed && row->combine == combine && td_dtype_in(update->type.dtype, row->dtypes)) return row;
  }
  return NULL;
}

int td_atomic_width(const td_compiler *c, const td_node *update) {
  const td_atomic_spelling *widest = td_atomic_for(c, update, TD_VECTOR_BYTES);
  return widest && widest->width ? widest->width : 1;
}
