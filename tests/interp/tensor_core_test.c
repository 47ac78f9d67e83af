#include "interp/tensor_core.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "core/ir/scalar.h"
#include "tests/support/test.h"

static const td_dtype operand_types[] = {TD_F16, TD_BF16, TD_F32, TD_E4M3, TD_E5M2};

/* Every instruction set must give the same bits. */
static void dot(td_dot_unit unit, td_dtype dtype, const float *a, const float *b, float *acc, int m, int n, int k) {
  size_t bytes = (size_t)(m * n) * sizeof *acc;
  float *start = memcpy(test_alloc(bytes), acc, bytes), *again = test_alloc(bytes);
  void *workspace = test_alloc(td_tensor_core_workspace(m, k));
  td_tensor_core_dot(td_isa_available(0), unit, dtype, a, b, acc, m, n, k, workspace);
  for (int set = 1; td_isa_available(set); set++) {
    td_tensor_core_dot(td_isa_available(set), unit, dtype, a, b, memcpy(again, start, bytes), m, n, k, workspace);
    for (int at = 0; at < m * n; at++) CHECK_FLOAT(again[at], acc[at]);
  }
}

static float read_float(td_dtype dtype, char **text) {
  return (float)td_bits_to_double(dtype, strtoull(*text, text, 16));
}

/* A line is the type, 32 values of a, 32 of b, the accumulator, and what an H200 gave, each as hexadecimal bits. */
TEST(tensor_core, gives_the_results_recorded_from_a_card) {
  int line = 0;
  for (char *text = test_read_file("tests/interp/tensor_core_vectors.txt", NULL); *text; text += strspn(text, "\n")) {
    const char *name = test_format("%.*s", (int)strcspn(text, " "), text);
    td_dtype dtype = strcmp(name, "tf32") == 0 ? TD_F32 : td_dtype_named(name);
    text += strlen(name);
    float operands[64];
    for (int i = 0; i < 64; i++) operands[i] = read_float(dtype, &text);
    float acc = read_float(TD_F32, &text);
    dot(TD_UNIT_HOPPER, dtype, operands, operands + 32, &acc, 1, 1, 32);
    test_note("line %d", ++line);
    CHECK_FLOAT(acc, read_float(TD_F32, &text));
  }
  CHECK_INT(line, 560);
}

static float *random_floats(td_dtype dtype, int count, int spread) {
  float *values = test_alloc((size_t)count * sizeof *values);
  for (int i = 0; i < count; i++) {
    double value = ldexp(test_random_uniform(-2, 2), (int)test_random_int(-spread, spread / 4));
    values[i] = test_random() % 8 ? (float)td_bits_to_double(dtype, td_bits_from_double(dtype, value)) : 0;
  }
  return values;
}

/* A NaN in one column's accumulator sends its neighbours down the general path. */
TEST(tensor_core, fast_and_general_paths_agree_at_any_shape) {
  for (int round = 0; round < 160; round++) {
    td_dtype dtype = operand_types[round % 5];
    td_dot_unit unit = (td_dot_unit)(TD_UNIT_AMPERE + round % (td_dtype_size(dtype) == 1 ? 4 : 3));
    int m = (int)test_random_int(1, 3), n = (int)test_random_int(1, 70), k = (int)test_random_int(1, 70);
    int spread = (int)test_random_int(0, 24);
    float *a = random_floats(dtype, m * k, spread), *b = random_floats(dtype, k * n, spread);
    float *acc = random_floats(TD_F32, m * n, 3 * spread), *alone = test_alloc((size_t)(m * n) * sizeof *alone);
    float *column = test_alloc(2 * (size_t)k * sizeof *column);
    for (int at = 0; at < m * n; at++) {
      float pair[2] = {acc[at], NAN};
      for (int i = 0; i < k; i++) column[2 * i] = b[i * n + at % n];
      dot(unit, dtype, a + at / n * k, column, pair, 1, 2, k);
      alone[at] = pair[0];
    }
    dot(unit, dtype, a, b, acc, m, n, k);
    test_note("%s, %d by %d by %d", td_dtype_name(dtype), m, n, k);
    CHECK_BYTES(acc, alone, (size_t)(m * n) * sizeof *acc);
  }
}

TEST(tensor_core, the_largest_terms_of_a_step_do_not_overflow_its_sum) {
  float most = 2 - 0x1p-10f, operands[16], acc = 1.5f;
  for (int i = 0; i < 16; i++) operands[i] = most;
  dot(TD_UNIT_HOPPER, TD_F16, operands, operands, &acc, 1, 1, 16);
  CHECK_FLOAT(acc, 16.0 * most * most + 1.5);
}

TEST(tensor_core, tf32_ignores_the_low_bits) {
  float a = 1 + 0x1p-10f + 0x1p-11f, b = 1, acc = 0;
  dot(TD_UNIT_HOPPER, TD_F32, &a, &b, &acc, 1, 1, 1);
  CHECK_FLOAT(acc, 1 + 0x1p-10);
}
