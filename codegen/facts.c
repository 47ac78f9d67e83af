/* The few facts about a call's arguments that generated code may rely on. */
#include "codegen/memory.h"

static const int64_t BULK_STRIDE_LIMIT = (int64_t)1 << 40;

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
  uint64_t address_bits = (data_is_handle ? 0 : (uintptr_t)array->data) + (uint64_t)array->offset;
  int unit_axis = unit_axis_of(array);
  bool forward = true;
  for (int axis = 0; axis < array->rank; axis++) {
    forward &= array->shape[axis] > 0;
    if (axis == unit_axis || array->shape[axis] == 1) continue;
    address_bits |= (uint64_t)array->strides[axis] * size;
    forward &= array->strides[axis] > 0 && array->strides[axis] < BULK_STRIDE_LIMIT >> __builtin_ctzll(size);
  }
  return (td_operand_facts){
      .unit_axis = (int8_t)unit_axis,
      .alignment = multiple_up_to_a_vector(address_bits),
      .row_multiple = multiple_up_to_a_vector(unit_axis < 0 ? size : (uint64_t)array->shape[unit_axis] * size),
      .forward = forward};
}

typedef struct span {
  const void *handle;
  uint64_t begin, end;
} span;

static span span_of(const td_array *array, bool data_is_handle) {
  if (!array->data) return (span){0};
  int64_t size = td_dtype_size(array->dtype);
  uint64_t origin = (data_is_handle ? 0 : (uintptr_t)array->data) + (uint64_t)array->offset;
  span bytes = {data_is_handle ? array->data : NULL, origin, origin + (uint64_t)size};
  for (int axis = 0; axis < array->rank; axis++) {
    if (array->shape[axis] == 0) return (span){0};
    uint64_t reach = (uint64_t)(array->shape[axis] - 1) * (uint64_t)array->strides[axis] * (uint64_t)size;
    *(array->strides[axis] < 0 ? &bytes.begin : &bytes.end) += reach;
  }
  return bytes;
}

void td_facts_of(const td_signature *signature, const td_binding *binding, int64_t points, bool data_is_handle,
                 td_facts *facts) {
  *facts = (td_facts){.has_large_size = points >= TD_LARGE_SIZE};
  for (int i = 0; i < signature->size_count; i++) {
    facts->has_zero_size |= binding->sizes[i] == 0;
    facts->has_large_size |= binding->sizes[i] >= TD_LARGE_SIZE;
  }
  span spans[TD_MAX_OPERANDS];
  for (int i = 0; i < signature->operand_count; i++) {
    const td_array *array = binding->arrays[i];
    for (int axis = 0; axis < array->rank; axis++) facts->has_large_size |= array->shape[axis] >= TD_LARGE_SIZE;
    facts->operands[i] = facts_of(array, data_is_handle);
    spans[i] = span_of(array, data_is_handle);
    for (int j = 0; j < i; j++) {
      bool overlap =
          spans[i].handle == spans[j].handle && spans[i].begin < spans[j].end && spans[j].begin < spans[i].end;
      if (overlap && (signature->operands[i].is_output || signature->operands[j].is_output))
        facts->operands[i].shares_memory = facts->operands[j].shares_memory = true;
    }
  }
}
