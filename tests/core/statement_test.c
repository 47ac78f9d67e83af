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
  TD_FOR(b, i, 0, 4) {
    td_store(td_at(out, i), place);
    place <<= 1;
  }
}

TEST(statements, that_c_would_mistrace_are_refused) {
  td_trace trace;
  CHECK_ERROR(try_tracing(continues_after_a_store, NULL, &trace), TD_ERR_KERNEL, "continue");
  CHECK_ERROR(try_tracing(continues_in_the_else, NULL, &trace), TD_ERR_KERNEL, "continue");
  CHECK_ERROR(try_tracing(carries_a_value, NULL, &trace), TD_ERR_KERNEL, "sum is assigned");
  CHECK_ERROR(try_tracing(carries_an_element, NULL, &trace), TD_ERR_KERNEL, "sums[1] is assigned");
  CHECK_ERROR(try_tracing(carries_a_number, NULL, &trace), TD_ERR_KERNEL, "place is assigned");
  CHECK_ERROR(try_tracing(counts_in_an_argument, NULL, &trace), TD_ERR_KERNEL, "place is assigned");
  CHECK_ERROR(try_tracing(counts_first, NULL, &trace), TD_ERR_KERNEL, "place is assigned");
  CHECK_ERROR(try_tracing(shifts_a_number, NULL, &trace), TD_ERR_KERNEL, "place is assigned");
  CHECK_ERROR(try_tracing(carries_the_condition, NULL, &trace), TD_ERR_KERNEL, "sum is assigned");
  CHECK_ERROR(try_tracing(chooses_a_number, NULL, &trace), TD_ERR_KERNEL, "sum is assigned");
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
