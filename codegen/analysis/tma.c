#include "codegen/analysis/tma.h"

enum { MAX_TMA_RANK = 5, MAX_BOX_SIDE = 256, BOX_ALIGNMENT = 128, MOST_PANELS_OF_A_ROW = 8 };

bool td_has_tma(const td_compiler *c) { return td_target_has(c->target, TD_DO_TMA_LOAD) && !c->config.portable; }

static int swizzle_of(const td_node *copy) { return td_storage_in(copy->args[TD_COPY_BUFFER])->swizzle; }

int td_box_row_axis(const td_compiler *c, const td_node *copy) {
  for (int axis = 0; axis < copy->type.rank; axis++)
    if (axis != td_fast_axis(c, copy) && copy->type.shape[axis] > 1) return axis;
  return -1;
}

int td_copy_rows(const td_compiler *c, const td_node *copy) {
  return td_box_row_axis(c, copy) < 0 ? 1 : copy->type.shape[td_box_row_axis(c, copy)];
}

int64_t td_row_bytes(const td_compiler *c, const td_node *copy) {
  return td_type_elements(&copy->type) / copy->type.shape[td_fast_axis(c, copy)] / td_copy_rows(c, copy) *
         swizzle_of(copy);
}

int td_box_rows(int rows) {
  if (rows <= MAX_BOX_SIDE) return rows;
  int box = MAX_BOX_SIDE;
  while (box && rows % box) box -= TD_SWIZZLE_ROWS;
  return box;
}

/* A swizzle follows the address, so a box may start anywhere in its pattern. */
bool td_can_share_copy(const td_compiler *c, const td_node *copy, int blocks) {
  if (td_copy_rows(c, copy) % blocks) return false;
  int rows = td_copy_rows(c, copy) / blocks;
  return td_box_rows(rows) && rows * td_row_bytes(c, copy) % BOX_ALIGNMENT == 0;
}

static const char *box_obstacle(const td_compiler *c, const td_node *access, const td_storage *storage) {
  const td_digit *panels = storage->digits;
  if (!td_box_rows(td_copy_rows(c, access))) return "the block has over 256 rows, and not a multiple of 8";
  if (td_box_row_axis(c, access) < 0 && panels->count > MOST_PANELS_OF_A_ROW) return "it is one long row";
  if (panels->count > 1 && panels->stride % BOX_ALIGNMENT) return "its length is not a multiple of 128 bytes";
  for (int i = 1; i < storage->digit_count - 1; i++) {
    const td_digit *digit = &storage->digits[i];
    if (td_box_row_axis(c, access) < 0 || digit->axis <= td_box_row_axis(c, access)) continue;
    if (digit->count != access->type.shape[digit->axis]) return "the tensor core pads each matrix of its batch";
    if (digit->count > MAX_BOX_SIDE) return "an inner side of the block is over 256";
  }
  return NULL;
}

const char *td_tma_obstacle(td_compiler *c, const td_node *access, const td_storage *storage) {
  const td_node *array = td_memory_of(access);
  td_operand_facts facts = td_facts_for(c, array);
  if (td_access_rank(access) > MAX_TMA_RANK) return "it has too many axes";
  if (td_fast_axis(c, access) < 0) return "no axis of the block has a stride of 1";
  if (!facts.forward) return "the array is empty, or has a stride that is not positive";
  if (facts.alignment < TD_VECTOR_BYTES) return "the array's address or a stride is not a multiple of 16 bytes";
  if (c->facts->has_large_size) return "a size is 2^30 or more, or the grid has 2^27 points";
  int per_vector = TD_VECTOR_BYTES / td_dtype_size(array->type.dtype);
  if (td_known_multiple(c->ranges, td_access_dim(access, facts.unit_axis)[TD_DIM_START], per_vector) < per_vector)
    return "its rows may not start at a multiple of 16 bytes";
  for (int d = 0; d < td_access_rank(access); d++)
    if (!td_has_own_bounds(access, d)) return "the slice may leave its ref";
  return box_obstacle(c, access, storage);
}

td_node *td_make_copy(td_ir *ir, td_op op, const td_node *access, td_node *buffer) {
  td_node *copy = td_make_like(ir, access);
  copy->op = op;
  copy->args[TD_COPY_BUFFER] = buffer;
  return copy;
}

int64_t td_tma_bytes(const td_compiler *c, const td_node *copy) {
  int64_t row_bytes = (int64_t)copy->type.shape[td_fast_axis(c, copy)] * td_dtype_size(copy->type.dtype);
  return td_copy_rows(c, copy) * td_row_bytes(c, copy) * td_divide_up(row_bytes, swizzle_of(copy));
}
