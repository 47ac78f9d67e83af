#include "core/dtype.h"

#include <string.h>

static const struct {
  const char *name;
  int size;
} dtypes[TD_DTYPE_COUNT] = {
    [TD_BOOL] = {"bool", 1}, [TD_I8] = {"i8", 1},     [TD_I16] = {"i16", 2},   [TD_I32] = {"i32", 4},
    [TD_I64] = {"i64", 8},   [TD_U8] = {"u8", 1},     [TD_U16] = {"u16", 2},   [TD_U32] = {"u32", 4},
    [TD_U64] = {"u64", 8},   [TD_E4M3] = {"e4m3", 1}, [TD_E5M2] = {"e5m2", 1}, [TD_F16] = {"f16", 2},
    [TD_BF16] = {"bf16", 2}, [TD_F32] = {"f32", 4},   [TD_F64] = {"f64", 8},
};

const char *td_dtype_name(td_dtype dtype) { return (unsigned)dtype < TD_DTYPE_COUNT ? dtypes[dtype].name : NULL; }

int td_dtype_size(td_dtype dtype) { return (unsigned)dtype < TD_DTYPE_COUNT ? dtypes[dtype].size : 0; }

td_dtype td_dtype_named(const char *name) {
  for (int dtype = TD_BOOL; name && dtype < TD_DTYPE_COUNT; dtype++)
    if (strcmp(name, dtypes[dtype].name) == 0) return (td_dtype)dtype;
  return TD_NO_DTYPE;
}

int64_t td_bits_to_int(td_dtype dtype, td_bits bits) {
  if (!td_dtype_in(dtype, TD_SIGNED)) return (int64_t)bits;
  td_bits sign = (td_bits)1 << (8 * dtypes[dtype].size - 1);
  return (int64_t)((bits ^ sign) - sign);
}

td_bits td_bits_from_int(td_dtype dtype, int64_t value) {
  return dtypes[dtype].size == 8 ? (td_bits)value : (td_bits)value & (((td_bits)1 << 8 * dtypes[dtype].size) - 1);
}
