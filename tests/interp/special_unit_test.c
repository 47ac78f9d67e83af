#include "interp/special_unit.h"

#include "core/scalar/dialect.h"
#include "tandem/npy.h"
#include "tests/support/cleanups.h"
#include "tests/support/test.h"

/* A row is a and b, then what an H100 gave for a / b and for each other op of a, in the order of the op table. */
TEST(special_unit, gives_the_results_recorded_from_a_card) {
  enum { ROWS = 2048, COLUMNS = 7 };
  td_array *file = test_alloc(sizeof *file);
  test_defer(test_free_array, file);
  CHECK_OK(td_npy_load("tests/interp/special_unit.npy", file, ERR));
  CHECK_INT(td_array_elements(file), ROWS * COLUMNS);
  const float *recorded = file->data;
  float *a = test_alloc(3 * ROWS * sizeof *a), *b = a + ROWS, *out = b + ROWS;
  for (int i = 0; i < ROWS; i++) a[i] = recorded[i * COLUMNS], b[i] = recorded[i * COLUMNS + 1];
  td_loop_operand in[] = {{(char *)a, TD_GROUP * sizeof *a}, {(char *)b, TD_GROUP * sizeof *b}};

  for (td_op op = TD_OP_DIV_APPROX; td_is_approximate(op); op++)
    for (int set = 0; td_isa_available(set); set++) {
      test_note("%s in %s", td_ops[op].name, td_isa_available(set)->name);
      td_special_unit_loop(td_isa_available(set), op)(out, in, ROWS / TD_GROUP, &(td_fetch){0});
      for (int i = 0; i < ROWS; i++) {
        float expected = recorded[i * COLUMNS + 2 + (int)(op - TD_OP_DIV_APPROX)];
        td_bits alone = td_special_unit_function(op)((td_bits[]){TD_BITS32(a[i]), TD_BITS32(b[i])});
        CHECK_FLOAT(out[i], expected);
        CHECK_FLOAT(TD_FLOAT32((uint32_t)alone), expected);
      }
    }
}
