/* Loads from a ring's slot, and the release that lets TMA refill it. */
#include "tests/codegen/generated.h"

enum { SIDE = 64, STEPS = 2, TASKS = 2048 };

/* "a" stays in registers through each of two loops, and is released just after the second has loaded it. */
static void two_loops(td_builder *b) {
  td_val task = td_parallel(b, td_cdiv(td_extent(b, "a", 0), SIDE));
  td_val left = td_load(td_input(b, "a", TD_F16, .block = td_dims(SIDE, SIDE), .index = td_dims(task, 0)));
  td_ref w = td_input(b, "w", TD_F16);
  td_ref out = td_output(b, "out", TD_F32, .shape = td_dims(td_extent(b, "a", 0), 2 * STEPS * SIDE),
                         .block = td_dims(SIDE, 2 * STEPS * SIDE), .index = td_dims(task, 0));
  for (int half = 0; half < 2; half++) {
    TD_FOR(b, step, half * STEPS, (half + 1) * STEPS) {
      td_index columns = td_ds(td_mul(step, SIDE), SIDE);
      td_store(td_at(out, TD_ALL, columns), td_dot(left, td_load(td_at(w, TD_ALL, columns))));
    }
  }
}

MODE_TEST_IN(fences, keep_a_slot_until_it_has_been_loaded, IN_GPU) {
  td_array *a = small_integers(ARRAY(TD_F16, TASKS * SIDE, SIDE)),
           *w = CONSTANT(ARRAY(TD_F16, SIDE, 2 * STEPS * SIDE), 1);
  td_array *out = ARRAY(TD_F32, TASKS * SIDE, 2 * STEPS * SIDE);
  RUN(two_loops, BIND(a), BIND(w), BIND(out));
  for (int64_t row = 0; row < TASKS * SIDE; row++) {
    double sum = 0;
    for (int k = 0; k < SIDE; k++) sum += AT(a, row, k);
    CHECK_FLOAT(AT(out, row, 2 * STEPS * SIDE - 1), sum);
  }
}

TEST(fences, stand_only_where_threads_load_from_a_slot) {
  td_array a = td_array_of(NULL, TD_F16, TASKS * SIDE, SIDE), w = td_array_of(NULL, TD_F16, SIDE, 2 * STEPS * SIDE);
  const char *source = GENERATED(two_loops, td_args(td_bind("a", &a), td_bind("w", &w)), "sm_90a")->source;
  CHECK_INT(occurrences(source, "fence.proxy.async.shared::cta"), 1);
}
