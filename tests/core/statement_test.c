/* C's own jumps and assignments in a region: the wrong ones are refused, and the right ones that look like them pass.
 */
#include "tandem/kernel.h"
#include "tests/core/tracing.h"

#define PROLOGUE                                                                   \
  td_ref x = td_input(b, "x", TD_F32, .shape = td_dims(4));                        \
  td_ref out = td_output(b, "out", TD_F32, .shape = td_dims(4));                   \
  td_val sum = td_load(td_at(x, 0)), sums[2] = {sum, sum}, is_low = td_lt(sum, 0); \
  int place = 0;                                                                   \
  (void)out, (void)sums, (void)is_low, (void)place

static void continues_after_a_store(td_builder *b) {
  PROLOGUE;
  TD_FOR(b, i, 0, 4) {
    TD_WHEN(is_low) {
      td_store(td_at(out, i), 0);
      continue;
    }
    td_store(td_at(out, i), 1);
  }
}

static void continues_in_the_else(td_builder *b) {
  PROLOGUE;
  for (int i = 0; i < 4; i++) {
    TD_WHEN(is_low) td_store(td_at(out, i), 0);
    else continue;
    td_store(td_at(out, i), 1);
  }
}

static void carries_a_value(td_builder *b) {
  PROLOGUE;
  TD_FOR(b, i, 0, 4) {
    sum = td_add(sum, td_load(td_at(x, i)));
    td_store(td_at(out, i), sum);
  }
}

static void carries_an_element(td_builder *b) {
  PROLOGUE;
  TD_FOR(b, i, 0, 4) {
    td_store(td_at(out, i), sums[1]);
    sums[1] = td_load(td_at(x, i));
  }
}

static void carries_a_number(td_builder *b) {
  PROLOGUE;
  TD_FOR(b, i, 0, 4) {
    place++;
    td_store(td_at(out, i), place);
  }
}

static void carries_the_condition(td_builder *b) {
  PROLOGUE;
  TD_WHILE(b, td_gt(sum, 1)) sum = td_mul(sum, 0.5);
}

static void chooses_a_number(td_builder *b) {
  PROLOGUE;
  TD_WHEN(is_low) sum = td_number(-1);
  td_store(out, sum);
}

static void counts_in_an_argument(td_builder *b) {
  PROLOGUE;
  TD_FOR(b, i, 0, 4) td_store(td_at(out, place++), 1);
}

static void counts_first(td_builder *b) {
  PROLOGUE;
  TD_FOR(b, i, 0, 4) {
    ++place;
    td_store(td_at(out, i), place);
  }
}

static void shifts_a_number(td_builder *b) {
  PROLOGUE;
  place = 1;
  TD_FOR(b, i, 0, 2) {
    td_store(td_at(out, i), place);
    place <<= 1;
  }
}

#define SKIP_IF(condition) \
  TD_WHEN(condition) continue
#define UNDER(condition, statement) \
  TD_WHEN(condition) statement
#define ASSIGN(variable, value) (variable) = (value)

static void clear(td_ref out);

static void store_and_skip(td_builder *b, td_ref out, td_val is_low, int way) {
  TD_FOR(b, i, 0, 4) {
    /* clang-format off */
    if (way == 0) { SKIP_IF(is_low); }
    if (way == 1) { UNDER(is_low, continue); }
    if (way == 2) { TD_WHEN(is_low) if (way) continue; }
    if (way == 3) { TD_WHEN(is_low) switch (way) { default: continue; } }
    if (way == 4) { TD_WHEN(is_low) { TD_WHEN(td_eq(i, 1)) continue; } }
    if (way == 5) { TD_WHEN(td_lt(way, 9)) continue; }
    if (way == 6) { TD_WHEN(is_low) { clear(out); continue; } }
    if (way == 7) { TD_WHEN(is_low) { for (int k = 0; k < 4; k++) { if (k) continue; } continue; } }
    if (way == 8) { TD_WHEN(td_lt(way, 9)) break; }
    /* clang-format on */
    td_store(td_at(out, i), 1);
  }
}

static void clear(td_ref out) {
  TD_WHEN(td_number(1)) td_store(out, 0);
  td_store(out, 0);
}

static void jumps_in_disguise(td_builder *b) {
  PROLOGUE;
  store_and_skip(b, out, is_low, td_param(b, "way", 0));
}

TEST(statements, that_a_jump_leaves_are_refused) {
  td_trace trace;
  CHECK_ERROR(try_tracing(continues_after_a_store, NULL, &trace), TD_ERR_KERNEL, "statement_test.c:18: ");
  CHECK_ERROR(try_tracing(continues_in_the_else, NULL, &trace), TD_ERR_KERNEL, "continue");
  for (int way = 0; way < 9; way++) {
    test_note("way %d", way);
    CHECK_ERROR(try_tracing(jumps_in_disguise, td_args(td_bind("way", way)), &trace), TD_ERR_KERNEL,
                way < 8 ? "continue" : "break");
  }
}

static void chooses_under_an_if(td_builder *b) {
  PROLOGUE;
  TD_WHEN(is_low)
    if (b) ASSIGN(place, 1);
  TD_WHEN(td_not(is_low)) td_store(td_at(out, place), 0);
}

static void chooses_in_the_else(td_builder *b) {
  PROLOGUE;
  td_val chosen, other = td_neg(sum);
  TD_WHEN(is_low) chosen = sum;
  else chosen = other;
  td_store(out, chosen); // NOLINT(clang-analyzer-core.CallAndMessage): one of the two parts always runs
}

static void tells_the_else(td_builder *b) {
  PROLOGUE;
  TD_WHEN(is_low) place = 1;
  else td_store(td_at(out, place), 0);
}

static void flags_in_each_of_many(td_builder *b) {
  PROLOGUE;
  for (int k = 0; k < 50; k++)
    TD_WHEN(td_lt(sum, k)) place = 1;
  if (place) td_store(out, 0);
}

static void delays_a_value(td_builder *b) {
  PROLOGUE;
  TD_FOR(b, i, 0, 4) {
    td_store(td_at(out, i), sum);
    sum = sums[0], sums[0] = sums[1], sums[1] = td_load(td_at(x, i));
  }
}

static void counts_slowly(td_builder *b) {
  PROLOGUE;
  TD_FOR(b, i, 0, 256) td_store(td_at(out, place++ / 64), 1);
}

static void swaps_buffers(td_builder *b) {
  PROLOGUE;
  td_ref from = td_var(b, "even", sum), to = td_var(b, "odd", sum);
  TD_FOR(b, i, 0, 4) {
    TD_FOR(b, j, 0, 4) td_store(to, td_add(td_load(from), 1));
    td_ref spare = from;
    from = to, to = spare;
  }
}

static void keeps_the_last_step(td_builder *b) {
  PROLOGUE;
  TD_FOR(b, i, 0, 4) {
    td_val own = td_load(td_at(x, i));
    td_store(td_at(out, i), place ? sum : own);
    sum = own, place = 1;
  }
}

TEST(statements, that_carry_state_in_c_variables_are_refused) {
  td_body_fn *const bodies[] = {carries_a_value,     carries_an_element,  carries_a_number,      counts_in_an_argument,
                                counts_first,        shifts_a_number,     carries_the_condition, chooses_a_number,
                                chooses_under_an_if, chooses_in_the_else, tells_the_else,        flags_in_each_of_many,
                                delays_a_value,      swaps_buffers,       keeps_the_last_step,   counts_slowly};
  td_trace trace;
  for (size_t n = 0; n < sizeof bodies / sizeof *bodies; n++) {
    test_note("body %zu", n);
    CHECK_ERROR(try_tracing(bodies[n], NULL, &trace), TD_ERR_KERNEL, "assigns to a C variable");
  }
  CHECK_ERROR(try_tracing(carries_a_value, NULL, &trace), TD_ERR_KERNEL, "statement_test.c:35: ");
  CHECK_CONTAINS(test_error.message, "line 36 depends");
}

static void one_of_many_tells_another(td_builder *b) {
  PROLOGUE;
  TD_FOR(b, i, 0, 4) {
    place = 0;
    for (int k = 0; k < 24; k++)
      TD_WHEN(td_lt(sum, k)) {
        if (k == td_param(b, "reader", 0)) td_store(td_at(out, place), 0);
        if (k == td_param(b, "writer", 0)) place = 1;
      }
  }
}

TEST(statements, are_told_apart_however_many) {
  td_trace trace;
  for (int writer = 0; writer < 24; writer++)
    for (int reader = writer + 1; reader < 24; reader++)
      CHECK_ERROR(
          try_tracing(one_of_many_tells_another, td_args(td_bind("writer", writer), td_bind("reader", reader)), &trace),
          TD_ERR_KERNEL, "assigns to a C variable");
  CHECK(trace_of(one_of_many_tells_another, td_args(td_bind("writer", 9), td_bind("reader", 2))).ir);
}

static void counts_in_a_static(td_builder *b) {
  static int count;
  PROLOGUE;
  if (td_has(b, "once")) td_trace_once(b);
  TD_FOR(b, i, 0, 4) td_store(td_at(out, i), count++);
}

TEST(statements, of_a_generator_are_traced_once) {
  td_trace trace;
  CHECK_ERROR(try_tracing(counts_in_a_static, NULL, &trace), TD_ERR_KERNEL, "td_trace_once");
  CHECK(trace_of(counts_in_a_static, td_args(td_bind("once", 1))).ir);
}

static void right_jumps(td_builder *b) {
  PROLOGUE;
  TD_FOR(b, i, 0, 4) {
    TD_WHEN(is_low) {
      for (int k = 0; k < 4; k++) {
        if (k == 3) continue;
        td_print(b, "continue; {}", k); /* continue; */
      }
    }
    TD_WHEN(is_low)
      for (int k = 0; k < 4; k++) {
        if (k % 2) continue;
        clear(out);
      }
    TD_WHEN(is_low)
      TD_FOR(b, j, 0, 4)
        if (!place) continue;
    if (place) continue;
    TD_WHEN(is_low) {
      td_store(td_at(out, i), 0);
      continue;
    }
  }
}

static void right_assignments(td_builder *b) {
  PROLOGUE;
  TD_FOR(b, i, 0, 4) {
    sum = td_load(td_at(x, i));
    sum = td_mul(sum, 2);
    td_val own = sum, other;
    other = td_add(own, 1);
    own = td_add(own, other);
    sums[1] = td_add(sums[0], own);
    for (place = 0; place < 2; place++) td_store(td_at(out, place), sums[1]);
  }
  TD_FOR(b, i, 0, 4) {
    for (int k = 0; k < 2; k++) sum = k ? td_add(sum, 1) : td_cast(i, TD_F32);
    td_store(td_at(out, i), sum);
  }
  TD_WHEN(is_low) td_store(out, td_cast(td_size(b, "asked_first_here"), TD_F32));
  td_store(out, td_cast(td_add(td_size(b, "later"), td_size(b, "asked_first_here")), TD_F32));
  TD_WHEN(is_low) place = 1; // NOLINT(clang-analyzer-deadcode.DeadStores): never read, so it may be rebound
  place = 2;
  td_store(td_at(out, place), 0);
}

TEST(statements, that_only_look_alike_pass) {
  CHECK(trace_of(right_jumps, NULL).ir);
  CHECK(trace_of(right_assignments, NULL).ir);
}

static void axis_zero(td_builder *b) { td_sum(td_iota(b, td_dims(2, 2), 0), .axes = 0); }

TEST(axes, zero_is_no_set) {
  td_trace trace;
  CHECK_ERROR(try_tracing(axis_zero, NULL, &trace), TD_ERR_KERNEL, "td_axes(0)");
}

static void totals(td_builder *b) {
  td_val bytes = td_full(b, TD_U8, td_dims(2, 2), 200);
  CHECK(td_rank_of(td_sum(bytes, .axes = TD_ALL_AXES)) == 0);
  CHECK(td_dtype_of(td_sum(bytes)) == TD_I64 && td_dtype_of(td_cumprod(bytes, 0)) == TD_I64);
  CHECK(td_dtype_of(td_reduce_max(bytes)) == TD_U8 && td_dtype_of(td_sum(td_cast(bytes, TD_I32))) == TD_I32);
}

TEST(numbers, small_integers_sum_in_64_bits) { trace_of(totals, NULL); }

TEST(numbers, keep_their_precision_among_themselves) {
  td_val third = td_div(1.0, 3);
  CHECK(third.kind == TD_VAL_FLOAT && third.as.f == 1.0 / 3);
  CHECK(td_static(td_mul(100000, 100000)) == 10000000000);
}
