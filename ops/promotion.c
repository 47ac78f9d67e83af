/* PyTorch's type promotion. */
#include "ops/pointwise.h"

typedef enum category { NOTHING, BOOLS, INTEGERS, FLOATS } category;

static category category_of(td_dtype dtype) {
  return dtype == TD_NO_DTYPE ? NOTHING : dtype == TD_BOOL ? BOOLS : td_holds_floats(dtype) ? FLOATS : INTEGERS;
}

static bool is_unsigned(td_dtype dtype) { return td_dtype_in(dtype, TD_UNSIGNED); }

/* The narrowest dtype that holds both. There is none for u64 with a signed integer. */
static bool promote(td_dtype a, td_dtype b, td_dtype *result) {
  if (td_dtype_size(a) < td_dtype_size(b)) return promote(b, a, result);
  int size = td_dtype_size(a);
  *result = category_of(a) >= category_of(b) ? a : b;
  if (a == b || category_of(a) != category_of(b)) return true;
  if (category_of(a) == FLOATS) {
    if (size == td_dtype_size(b)) *result = size == 1 ? TD_F16 : TD_F32;
    return true;
  }
  if (is_unsigned(a) == is_unsigned(b) || (is_unsigned(b) && size > td_dtype_size(b))) return true;
  *result = size == 1 ? TD_I16 : size == 2 ? TD_I32 : TD_I64;
  return size < 8;
}

td_status td_common_dtype(td_request *request, uint32_t unpromoted, td_dtype *common) {
  /* Arrays with axes come first, then 0-d arrays, then numbers. A later kind counts only if its category is higher. */
  td_dtype of_kind[3] = {TD_NO_DTYPE, TD_NO_DTYPE, TD_NO_DTYPE};
  for (int i = 0; i < request->op->info.input_count; i++) {
    if (unpromoted >> i & 1) continue;
    const td_array *array = request->arrays[i];
    td_dtype dtype = array ? array->dtype : request->given[i]->kind == TD_ARG_FLOAT ? TD_F32 : TD_I64;
    td_dtype *so_far = &of_kind[!array ? 2 : array->rank == 0], before = *so_far;
    if (!promote(before, dtype, so_far))
      return td_reject_call(request,
                            "\"%s\" is %s and another input is %s, and no integer holds both; cast one of them",
                            request->op->info.operands[i], td_dtype_name(dtype), td_dtype_name(before));
  }
  *common = of_kind[0];
  for (int kind = 1; kind < 3; kind++)
    if (category_of(of_kind[kind]) > category_of(*common)) *common = of_kind[kind];
  return TD_OK;
}
