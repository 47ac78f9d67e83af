/* The few facts about a call's arguments that generated code may rely on. */
#include "codegen/memory.h"
#include "core/array.h"

static const int64_t TMA_STRIDE_LIMIT = (int64_t)1 << 40;

static uint8_t multiple_up_to_a_vector(uint64_t bits) {
  bits |= TD_VECTOR_BYTES;
  return (uint8_t)(bits & -bits);
}

/* The stride of an axis of extent 1 never matters. It must not change the facts either, or one row would compile apart
   from many. */
static int unit_axis_of(const td_array *array) {
  for (int axis = array->rank - 1; axis >= 0; axis--)
    if (array->strides[axis] == 1 && array->shape[axis] != 1) return axis;
  for (int axis = array->rank - 1; axis >= 0; axis--)
    if (array->shape[axis] == 1) return axis;
  return -1;
}

static td_operand_facts facts_of(const td_array *array, bool data_is_handle) {
  uint64_t size = (uint64_t)td_dtype_size(array->dtype);
  uint64_t address_bits = td_array_origin(array, data_is_handle);
  int unit_axis = unit_axis_of(array);
  bool forward = true;
  for (int axis = 0; axis < array->rank; axis++) {
    forward &= array->shape[axis] > 0;
    if (axis == unit_axis || array->shape[axis] == 1) continue;
    address_bits |= (uint64_t)array->strides[axis] * size;
    forward &= array->strides[axis] > 0 && array->strides[axis] < TMA_STRIDE_LIMIT >> __builtin_ctzll(size);
  }
  return (td_operand_facts){
      .unit_axis = (int8_t)unit_axis,
      .alignment = multiple_up_to_a_vector(address_bits),
      .row_multiple = multiple_up_to_a_vector(unit_axis < 0 ? size : (uint64_t)array->shape[unit_axis] * size),
      .forward = forward};
}

void td_facts_of(const td_signature *signature, const td_binding *binding, int64_t points, bool data_is_handle,
                 td_facts *facts) {
  *facts = (td_facts){.has_large_size = points >= TD_LARGE_GRID};
  for (int i = 0; i < signature->size_count; i++) {
    facts->has_zero_size |= binding->sizes[i] == 0;
    facts->has_large_size |= binding->sizes[i] >= TD_LARGE_SIZE;
  }
  td_footprint footprints[TD_MAX_OPERANDS];
  for (int i = 0; i < signature->operand_count; i++) {
    const td_array *array = binding->arrays[i];
    for (int axis = 0; axis < array->rank; axis++) facts->has_large_size |= array->shape[axis] >= TD_LARGE_SIZE;
    facts->operands[i] = facts_of(array, data_is_handle);
    footprints[i] = td_footprint_of(array, data_is_handle);
    for (int j = 0; j < i; j++) {
      bool overlap = td_footprints_meet(&footprints[i], &footprints[j]);
      if (overlap && (signature->operands[i].is_output || signature->operands[j].is_output))
        facts->operands[i].shares_memory = facts->operands[j].shares_memory = true;
    }
  }
}
