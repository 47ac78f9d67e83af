#include "core/base/dtype.h"

#include <string.h>

/* clang-format off */
#define DTYPES(X) \
  X(BOOL, bool, 1) X(I8, i8, 1) X(I16, i16, 2) X(I32, i32, 4) X(I64, i64, 8) \
  X(U8, u8, 1) X(U16, u16, 2) X(U32, u32, 4) X(U64, u64, 8) \
  X(E4M3, e4m3, 1) X(E5M2, e5m2, 1) X(F16, f16, 2) X(BF16, bf16, 2) X(F32, f32, 4) X(F64, f64, 8)
/* clang-format on */

#define NAME(id, name, size) [TD_##id] = #name,
#define SIZE(id, name, size) [TD_##id] = (size),
static const char *const names[TD_DTYPE_COUNT] = {DTYPES(NAME)};
const uint8_t td_sizes[TD_DTYPE_COUNT] = {DTYPES(SIZE)};

const char *td_dtype_name(td_dtype dtype) { return (unsigned)dtype < TD_DTYPE_COUNT ? names[dtype] : NULL; }

int td_dtype_size(td_dtype dtype) { return (unsigned)dtype < TD_DTYPE_COUNT ? td_sizes[dtype] : 0; }

td_dtype td_dtype_named(const char *name) {
  for (int dtype = TD_BOOL; name && dtype < TD_DTYPE_COUNT; dtype++)
    if (strcmp(name, names[dtype]) == 0) return (td_dtype)dtype;
  return TD_NO_DTYPE;
}

int64_t td_bits_to_int(td_dtype dtype, td_bits bits) {
  if (!td_dtype_in(dtype, TD_SIGNED)) return (int64_t)bits;
  td_bits sign = (td_bits)1 << (8 * td_sizes[dtype] - 1);
  return (int64_t)((bits ^ sign) - sign);
}

td_bits td_bits_from_int(td_dtype dtype, int64_t value) {
  return td_sizes[dtype] == 8 ? (td_bits)value : (td_bits)value & (((td_bits)1 << 8 * td_sizes[dtype]) - 1);
}
