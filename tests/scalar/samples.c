#include "tests/scalar/samples.h"

#include <inttypes.h>
#include <math.h>

#include "core/base/integer.h"
#include "tests/scalar/reference.h"
#include "tests/support/test.h"

static bool can_give(td_op op, td_dtype operand, td_dtype result) {
  switch (td_ops[op].result) {
  case TD_LIKE_OPERANDS: return result == operand;
  case TD_GIVES_BOOL: return result == TD_BOOL;
  case TD_GIVES_U32: return result == TD_U32;
  default: return op == TD_OP_CAST || (result != TD_BOOL && td_dtype_size(result) == td_dtype_size(operand));
  }
}

int sample_functions(td_dtype operand, td_scalar_op *functions) {
  int count = 0;
  for (td_op op = TD_OP_NONE; op < TD_OP_COUNT; op++)
    for (td_dtype result = TD_BOOL; result < TD_DTYPE_COUNT; result++)
      if (td_is_elementwise(op) && td_dtype_in(operand, td_ops[op].dtypes) && can_give(op, operand, result)) {
        CHECK(count < MOST_FUNCTIONS_OF_A_DTYPE);
        functions[count++] = (td_scalar_op){op, result, operand};
      }
  return count;
}

static td_bits truncated(td_dtype dtype, td_bits bits) {
  return dtype == TD_BOOL ? bits & 1 : td_bits_from_int(dtype, (int64_t)bits);
}

enum { EDGE_COUNT = 64 };

static td_bits edge(td_dtype dtype, int index) {
  /* clang-format off */
  static const double floats[EDGE_COUNT / 2] = {
      0, 1, 2, 3, 0.5, 1.5, 2.5, 0.1, 0.625, INFINITY, NAN, 0x1p-1074, 0x1p-149, 0x1p-133, 0x1p-126, 0x1p-24,
      88.72283, 103.97, 126, 128, 149.5, 256, 464, 61440, 65504, 65520, 0x1p31, 0x1p32, 0x1p63, 0x1p64,
      0x1.fffffep127, 0x1.fffffffffffffp1023};
  static const uint64_t integers[EDGE_COUNT / 2] = {
      0, 1, 2, 3, 7, 8, 15, 16, 31, 32, 33, 63, 64, 65, 127, 128, 255, 256, 464, 465, 0x7fff, 0x8000, 65519, 65520,
      0x1000001, 0x1010001, 0x7fffffff, 0x80000000, 0x100000000, 0x4040000000000001, INT64_MAX, (uint64_t)1 << 63};
  /* clang-format on */
  bool negative = index % 2;
  if (td_dtype_in(dtype, TD_FLOAT)) return reference_round(dtype, negative ? -floats[index / 2] : floats[index / 2]);
  return truncated(dtype, negative ? -integers[index / 2] : integers[index / 2]);
}

static td_bits random_element(td_dtype dtype) {
  td_bits bits = test_random();
  int width = 8 * td_dtype_size(dtype), kind = (int)test_random_int(0, 7);
  if (kind == 0) return edge(dtype, (int)(bits % EDGE_COUNT));
  if (kind > 2 && td_dtype_in(dtype, TD_FLOAT))
    bits = reference_round(dtype, ldexp(test_random_uniform(-1, 1), (int)test_random_int(-8, 8)));
  else if (kind > 2) bits = (td_bits)((int64_t)bits >> test_random_int(64 - width, 63));
  if (kind % 2) { /* on a tie of some narrower type, or one place from it */
    int zeros = (int)test_random_int(0, width - 1);
    bits = (bits >> zeros << zeros) + (td_bits)test_random_int(-1, 1);
  }
  return truncated(dtype, bits);
}

sample *sample_arguments(td_dtype dtype, int count) {
  sample *rows = test_alloc((size_t)count * sizeof *rows);
  int size = td_dtype_size(dtype);
  for (int i = 0; i < count; i++) {
    td_bits *args = rows[i].args;
    for (int n = 0; n < 3; n++) args[n] = random_element(dtype);
    if (size <= 2 && count >= ALL_SAMPLES && i < 1 << 16) {
      args[0] = truncated(dtype, (td_bits)i);
      if (size == 1) args[1] = truncated(dtype, (td_bits)i >> 8);
    } else if (count - 1 - i < EDGE_COUNT * EDGE_COUNT) {
      args[0] = edge(dtype, i % EDGE_COUNT);
      args[1] = edge(dtype, (i + i / EDGE_COUNT) % EDGE_COUNT);
    }
  }
  return rows;
}

sample sample_for(td_scalar_op op, sample row) {
  if (op.op == TD_OP_SELECT) row.args[0] = reference_exact((td_scalar_op){TD_OP_CAST, TD_BOOL, op.operand}, row.args);
  return row;
}

const char *sample_text(td_scalar_op op, sample row) {
  return test_format("%s of %s to %s at %#" PRIx64 " %#" PRIx64 " %#" PRIx64, td_ops[op.op].name,
                     td_dtype_name(op.operand), td_dtype_name(op.result), row.args[0], row.args[1], row.args[2]);
}
