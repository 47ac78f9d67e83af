/* What no kernel can do, a faulty device might: these tests change the memory that it gave back. */
#include "tests/diff/fixtures.h"
#include "tools/diff/comparison.h"

enum { ROWS = 64, X = 0, OUT = 1 };

static void end_comparison(void *comparison) {
  td_comparison_end(comparison);
  td_arena_free(((td_comparison *)comparison)->arena);
}

/* The output has a gap after each element. */
static td_comparison *both_runs(td_diff_options options) {
  td_comparison *c = test_alloc(sizeof *c);
  c->arena = test_alloc(sizeof *c->arena);
  c->options = options;
  CHECK_OK(td_check_diff_options(&c->options, ERR));
  test_defer(end_comparison, c);
  td_array *out = NORMAL(TD_F32, 2 * ROWS);
  out->shape[0] = ROWS;
  out->strides[0] = 2;
  td_resolved *call = test_alloc(sizeof *call);
  td_call_options on = {.size = sizeof on, .on = td_device_at(0)};
  const td_arg *args = td_args(td_bind("x", NORMAL(TD_F32, ROWS, ROW)), td_bind("out", out), td_bind("scale", 1.0));
  CHECK_OK(td_resolve(td_kernel_of(sum_of_squares), args, &on, TD_TO_RUN, call, ERR));
  CHECK_OK(td_comparison_begin(c, call, ERR));
  CHECK_OK(td_comparison_expect(c, td_private_form(c), NULL, ERR));
  CHECK_OK(td_comparison_run(c, &c->call, ERR));
  return c;
}

static float *actual(td_comparison *c, int operand) { return (void *)td_array_address(&c->actual.arrays[operand]); }

static td_diff_report judged(td_comparison *c) {
  td_diff_report report;
  td_text text = {.arena = c->arena};
  td_judge_all(c, &report, &text);
  report.text = text.data;
  return report;
}

TEST(judge, finds_bytes_that_changed_outside_the_outputs) {
  static const struct {
    int operand, element;
    const char *where;
  } strays[] = {{OUT, -2, "8 bytes before the output \"out\""},
                {OUT, 2 * ROWS - 1, "0 bytes past the end of the output \"out\""},
                {OUT, 3, "at byte 12, between the elements of the output \"out\""},
                {X, 5, "at byte 20 of the input \"x\""}};
  for (size_t i = 0; i < sizeof strays / sizeof *strays; i++) {
    td_comparison *c = both_runs((td_diff_options){0});
    CHECK(judged(c).passed);
    *(uint32_t *)(void *)&actual(c, strays[i].operand)[strays[i].element] ^= ~0u;
    td_diff_report report = judged(c);
    CHECK(!report.passed);
    CHECK_INT(report.stray_bytes, 4);
    CHECK_CONTAINS(report.text, strays[i].where);
  }
}

TEST(judge, counts_ulps_ranks_the_worst_and_sees_a_pattern) {
  td_comparison *c = both_runs((td_diff_options){.exact = true});
  for (int row = 1; row < ROWS; row += 4) *(uint32_t *)(void *)&actual(c, OUT)[2 * row] += (uint32_t)row;
  const td_diff_output *out = judged(c).outputs[0];
  CHECK_INT(out->compared, ROWS);
  CHECK_INT(out->failed, ROWS / 4);
  CHECK_FLOAT(out->most_ulps, 61);
  CHECK_INT(out->worst_count, TD_DIFF_WORST);
  for (int i = 1; i < TD_DIFF_WORST; i++)
    CHECK(out->worst[i].actual - out->worst[i].expected <= out->worst[i - 1].actual - out->worst[i - 1].expected);
  CHECK_STR(out->pattern, "only at 1 to 1 of each block of 4 along axis 0");
}

TEST(judge, a_stated_tolerance_replaces_the_derived_one_but_never_excuses_nan) {
  const td_diff_options stated[] = {{.absolute = 1.5}, {.relative = 0.01}, {.ulps = 1e5}};
  for (size_t i = 0; i < sizeof stated / sizeof *stated; i++) {
    td_comparison *c = both_runs(stated[i]);
    actual(c, OUT)[0] += 1;
    actual(c, OUT)[2] += 10;
    actual(c, OUT)[4] = NAN;
    const td_diff_output *out = judged(c).outputs[0];
    CHECK_INT(out->unequal, 3);
    CHECK_INT(out->failed, 2);
    CHECK_INT(out->worst[0].index.at[0], 2);
  }
}

TEST(judge, a_sample_compares_what_its_points_wrote) {
  td_comparison *c = both_runs((td_diff_options){.sample = 2});
  actual(c, OUT)[2 * 30] = 0;
  CHECK(judged(c).passed);
  CHECK_INT(judged(c).outputs[0]->compared, 8);
  actual(c, OUT)[2 * (ROWS - 1)] = 0;
  CHECK(!judged(c).passed);
}
