/* The headers sort C's numbers by type, and a float that is taken for an integer loses its fraction unseen. */
#include "tandem.h"
#include "tests/support/test.h"

#ifdef __FLT16_MAX__
__extension__ typedef _Float16 narrowest;
#else
typedef float narrowest;
#endif

static void halve_twice(td_builder *b) {
  td_val half = td_mul(td_scalar(b, "x", TD_F32), (narrowest)0.5f);
  td_store(td_output(b, "out", TD_F32, .shape = TD_NO_DIMS), td_mul(half, 0.5L));
}

TEST(numbers, of_every_floating_type_keep_their_fraction) {
  float result = 0;
  td_array out = td_array_view(&result, TD_F32, 0, NULL);
  const td_arg given[] = {td_bind("x", (narrowest)2.5f), td_bind("x", 2.5f), td_bind("x", 2.5), td_bind("x", 2.5L)};
  for (size_t i = 0; i < sizeof given / sizeof *given; i++) {
    CHECK_OK(td_call(td_kernel_of(halve_twice), td_args(given[i], td_bind("out", &out)), ERR, .on = td_device_at(0)));
    CHECK_FLOAT(result, 0.625);
  }
}

static void store_between_elements(td_builder *b) {
  td_store(td_at(td_output(b, "out", TD_F32, .shape = td_dims(4)), 1.5), 0);
}

TEST(numbers, with_a_fraction_are_no_index) {
  int count;
  CHECK_ERROR(td_kernel_operands(td_kernel_of(store_between_elements), NULL, NULL, 0, &count, ERR), TD_ERR_KERNEL,
              "1.5");
}
