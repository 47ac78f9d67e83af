/* Views, gathers, masks and atomics, alone and through transforms. */
#include "tests/kernels/harness.h"

static void views(td_builder *b) {
  const td_transform stacks[][3] = {
      {{0}},
      {td_tile(8, 16), td_swizzle(64)},
      {td_transpose_axes(1, 0), td_tile(4, 3), td_transpose_axes(2, 0, 3, 1)},
  };
  const td_transform *stack = stacks[td_param(b, "stack", 0)];
  td_val i = td_parallel(b, 2);
  td_dims block = td_dims(TD_SQUEEZED, 24, 32), index = td_dims(i, 0, 0);
  td_ref x = td_input(b, "x", TD_I32, .block = block, .index = index, .transforms = {stack[0], stack[1], stack[2]});
  td_ref out =
      td_output(b, "out", TD_I32, .block = block, .index = index, .transforms = {stack[0], stack[1], stack[2]});
  td_ref spare = td_scratch(b, "spare", TD_I32, .block = td_dims(24, 32), .transforms = {stack[0], stack[1], stack[2]});
  td_val picks = td_load(td_input(b, "picks", TD_I32));

  td_store(spare, td_neg(td_load(x)));
  td_store(td_at(spare, td_ds(td_add(i, 1), 5, 3), td_ds(2, 7)), td_load(td_at(x, td_ds(9, 5), td_ds(i, 7, 4))));
  td_store(td_at(td_permute_ref(td_at(spare, td_ds(16, 8)), 1, 0), 30), td_load(td_at(x, 3, td_ds(20, 8))));
  td_store(td_at(spare, picks, 31), td_load(td_at(x, 23, picks)), .mask = td_ne(picks, 5));
  td_atomic_add(td_at(spare, 0, td_floor_div(picks, 8)), 10000);
  td_store(out, td_load(spare));
  td_store(td_at(out, 23, td_ds(4, 6)), td_load(td_at(out, picks, picks)));
}

static void check_views(int stack) {
  static const int chosen[] = {17, 5, 0, 22, 9, 2};
  td_array *x = COUNTING(ARRAY(TD_I32, 2, 24, 32)), *out = LIKE(x, TD_I32), *picks = ARRAY(TD_I32, 6);
  for (int n = 0; n < 6; n++) set_element(picks, n, chosen[n]);
  RUN(views, BIND(x), BIND(picks), BIND(out), BIND(stack));
  double wanted[2][24][32];
  for (int i = 0; i < 2; i++) {
    for (int n = 0; n < 24 * 32; n++) wanted[i][n / 32][n % 32] = -AT(x, i, n / 32, n % 32);
    for (int n = 0; n < 5 * 7; n++) wanted[i][i + 1 + n / 7 * 3][2 + n % 7] = AT(x, i, 9 + n / 7, i + n % 7 * 4);
    for (int n = 0; n < 8; n++) wanted[i][16 + n][30] = AT(x, i, 3, 20 + n);
    for (int n = 0; n < 6; n++) {
      if (chosen[n] != 5) wanted[i][chosen[n]][31] = AT(x, i, 23, chosen[n]);
      wanted[i][0][chosen[n] / 8] += 10000;
    }
    for (int n = 0; n < 6; n++) wanted[i][23][4 + n] = wanted[i][chosen[n]][chosen[n]];
  }
  EXPECT_EACH(out, wanted[k / 768][k / 32 % 24][k % 32]);
}

MODE_TEST(views, with_no_transforms) { check_views(0); }
MODE_TEST(views, through_a_tile_and_a_swizzle) { check_views(1); }
MODE_TEST(views, through_odd_tiles_and_transposes) { check_views(2); }

static void gathers(td_builder *b) {
  td_ref x = td_input(b, "x", TD_I32);
  td_val v = WHOLE_INPUT(b, "v");
  WHOLE_OUTPUT(b, "adjacent", td_load(td_at(x, TD_ALL, v, v)));
  WHOLE_OUTPUT(b, "apart", td_load(td_at(x, v, TD_ALL, v)));
  WHOLE_OUTPUT(b, "outer", td_load(td_at(x, 1, td_expand(v, 1), td_arange(b, 3))));
}

MODE_TEST(views, gather_as_numpy_does) {
  td_array *x = COUNTING(ARRAY(TD_I32, 3, 4, 5)), *v = VALUES(ARRAY(TD_U8, 2), 2, 0);
  td_array *adjacent = ARRAY(TD_I32, 3, 2), *apart = ARRAY(TD_I32, 2, 4), *outer = ARRAY(TD_I32, 2, 3);
  RUN(gathers, BIND(x), BIND(v), BIND(adjacent), BIND(apart), BIND(outer));
  EXPECT_VALUES(adjacent, 12, 0, 32, 20, 52, 40);
  EXPECT_VALUES(apart, 42, 47, 52, 57, 0, 5, 10, 15);
  EXPECT_VALUES(outer, 30, 31, 32, 20, 21, 22);
}

static void wild_indices(td_builder *b) {
  td_val places = WHOLE_INPUT(b, "places"), far = td_scalar(b, "far", TD_I64);
  td_ref x = td_input(b, "x", TD_I32, .fill = td_number(-1)), out = td_output(b, "out", TD_I32, .partial = true);
  WHOLE_OUTPUT(b, "gathered", td_load(td_at(x, places)));
  WHOLE_OUTPUT(b, "in_a_view", td_load(td_at(td_at(x, td_ds(2, 4)), td_ds(td_min(far, 2), 4))));
  td_val block = td_add(far, td_parallel(b, 1)); /* a call is refused if `far` alone misplaces a window */
  WHOLE_OUTPUT(b, "in_a_window", td_load(td_input(b, "same", TD_I32, .block = td_dims(4), .index = td_dims(block))));
  td_store(td_at(out, places), 7);
  td_store(td_at(out, td_ds(far, 4)), 8);
  td_atomic_add(td_at(out, places), 1);
}

/* The checked mode would report these. Every other mode stays inside the arrays. */
MODE_TEST_IN(views, out_of_range_loads_the_fill_and_stores_nothing, IN_ALL & ~IN_CHECKED) {
  td_array *x = COUNTING(ARRAY(TD_I32, 8)), *out = CONSTANT(LIKE(x, TD_I32), 0);
  td_array *places = VALUES(ARRAY(TD_I64, 6), -1, 3, 8, 0x1p32 + 1, -0x1p63, 0x1p62), *gathered = LIKE(places, TD_I32);
  td_array *in_a_view = ARRAY(TD_I32, 4), *in_a_window = ARRAY(TD_I32, 4);
  RUN(wild_indices, BIND(x), td_bind("same", x), BIND(places), td_bind("far", INT64_C(1) << 32), BIND(out),
      BIND(gathered), BIND(in_a_view), BIND(in_a_window));
  EXPECT_VALUES(gathered, -1, 3, -1, -1, -1, -1);
  EXPECT_VALUES(in_a_view, 4, 5, -1, -1);
  EXPECT_EACH(in_a_window, 0);
  EXPECT_VALUES(out, 0, 0, 0, 8, 0, 0, 0, 0);
}

/* Each step reads what other threads of a device stored in the step before. */
static void shift_through_memory(td_builder *b) {
  td_val x = WHOLE_INPUT(b, "x");
  td_ref out = td_output(b, "out", TD_I32, .alias = "x"),
         spare = td_scratch(b, "spare", TD_I32, .block = td_dims(1000));
  TD_FOR(b, step, 0, td_scalar(b, "steps", TD_I64)) {
    td_store(td_at(spare, td_ds(0, 963)), td_load(td_at(out, td_ds(37, 963))));
    td_store(td_at(spare, td_ds(963, 37)), td_load(td_at(out, td_ds(0, 37))));
    td_store(out, td_load(spare));
  }
  WHOLE_OUTPUT(b, "before", x);
}

MODE_TEST(views, loads_and_stores_keep_program_order) {
  td_array *x = COUNTING(ARRAY(TD_I32, 1000)), *before = LIKE(x, TD_I32);
  RUN(shift_through_memory, BIND(x), td_bind("out", x), BIND(before), td_bind("steps", 5));
  EXPECT_EACH(x, (double)((k + 5 * 37) % 1000));
  EXPECT_EACH(before, (double)k);
}

enum { ADD, MIN, MAX, EXCHANGE, AND, OR, XOR, ROWS, BINS = 5, UPDATES = 200 };

static void update_bins(td_builder *b) {
  td_val i = td_parallel(b, td_cdiv(UPDATES, 48)), n = td_add(td_mul(i, 48), td_arange(b, 48)), bin = td_mod(n, BINS);
  td_val x = td_load(td_input(b, "x", TD_NO_DTYPE, .block = td_dims(48), .index = td_dims(i))),
         mask = td_lt(n, UPDATES);
  td_input(b, "before", TD_NO_DTYPE);
  td_ref out = td_output(b, "out", TD_NO_DTYPE, .alias = "before");
  td_atomic_add(td_at(out, ADD, bin), x, .mask = mask);
  td_atomic_min(td_at(out, MIN, bin), x, .mask = mask);
  td_atomic_max(td_at(out, MAX, bin), x, .mask = mask);
  td_atomic_exchange(td_at(out, EXCHANGE, bin), x, .mask = td_ge(td_select(mask, n, 0), UPDATES - BINS));
  if (td_dtype_of(x) > TD_U64) return;
  td_atomic_and(td_at(out, AND, bin), td_or(x, 8), .mask = mask);
  td_atomic_or(td_at(out, OR, bin), x, .mask = mask);
  td_atomic_xor(td_at(out, XOR, bin), x, .mask = mask);
}

static void check_atomics(td_dtype dtype) {
  td_array *x = ARRAY(dtype, UPDATES), *out = CONSTANT(ARRAY(dtype, ROWS, BINS), 10);
  int64_t wanted[ROWS][BINS], low = dtype == TD_U32 || dtype == TD_U64 ? 0 : -4;
  for (int n = 0; n < ROWS * BINS; n++) wanted[n / BINS][n % BINS] = 10;
  for (int n = 0; n < UPDATES; n++) {
    int64_t value = n == 77 ? 12 : test_random_int(low, 4), bin = n % BINS;
    set_element(x, n, (double)value);
    wanted[ADD][bin] += value;
    if (value < wanted[MIN][bin]) wanted[MIN][bin] = value;
    if (value > wanted[MAX][bin]) wanted[MAX][bin] = value;
    wanted[EXCHANGE][bin] = value;
    if (dtype <= TD_U64) wanted[AND][bin] &= value | 8, wanted[OR][bin] |= value, wanted[XOR][bin] ^= value;
  }
  RUN(update_bins, BIND(x), td_bind("before", out), BIND(out));
  EXPECT_EACH(out, (double)wanted[k / BINS][k % BINS]);
}

MODE_TEST(atomics, i32) { check_atomics(TD_I32); }
MODE_TEST(atomics, u32) { check_atomics(TD_U32); }
MODE_TEST(atomics, i64) { check_atomics(TD_I64); }
MODE_TEST(atomics, u64) { check_atomics(TD_U64); }
MODE_TEST(atomics, f16) { check_atomics(TD_F16); }
MODE_TEST(atomics, bf16) { check_atomics(TD_BF16); }
MODE_TEST(atomics, f32) { check_atomics(TD_F32); }
MODE_TEST(atomics, f64) { check_atomics(TD_F64); }

/* A scalar update happens once for a grid point, however many threads run it, and all of them see its result. */
static void take_tickets(td_builder *b) {
  td_val i = td_parallel(b, td_extent(b, "tickets", 0)), ticket, owner;
  td_input(b, "before", TD_I32);
  td_ref state = td_output(b, "state", TD_I32, .alias = "before");
  td_atomic_add(td_at(state, 0), 1, .old = &ticket);
  td_atomic_cas(td_at(state, 1), -1, td_cast(i, TD_I32), .old = &owner);
  td_store(td_output(b, "tickets", TD_I32, .block = td_dims(TD_SQUEEZED, 300), .index = td_dims(i, 0)), ticket);
  td_store(td_output(b, "owners", TD_I32, .block = td_dims(TD_SQUEEZED), .index = td_dims(i)), owner);
}

MODE_TEST(atomics, give_the_old_value) {
  td_array *state = VALUES(ARRAY(TD_I32, 2), 0, -1), *tickets = ARRAY(TD_I32, 40, 300), *owners = ARRAY(TD_I32, 40);
  RUN(take_tickets, td_bind("before", state), BIND(state), BIND(tickets), BIND(owners));
  CHECK_INT(AT(state, 0), 40);
  uint64_t seen = 0;
  for (int i = 0; i < 40; i++) seen |= UINT64_C(1) << ((int)AT(tickets, i, 0) & 63);
  CHECK_BITS(seen, (UINT64_C(1) << 40) - 1);
  EXPECT_EACH(tickets, AT(tickets, k / 300, 0));
  EXPECT_EACH(owners, (double)k == AT(state, 1) ? -1 : AT(state, 1));
}
