#include "examples/bugs/bugs.h"
#include "tests/interp/running.h"

static td_findings *findings_in(const bug *chosen, int threads) {
  td_findings *findings = NULL;
  test_note("%s on %d threads", chosen->name, threads);
  CHECK_ERROR(run_bug(chosen, device_named("checked"), threads, &findings, ERR), TD_ERR_FINDING, chosen->name);
  test_defer(free_findings, findings);
  return findings;
}

static const td_finding *finding_in(td_body_fn *body) {
  const bug *chosen = bugs;
  while (chosen->body != body) chosen++;
  return td_findings_at(findings_in(chosen, 2), 0);
}

TEST(bugs, each_is_reported_once_at_its_line) {
  CHECK(BUG_COUNT >= 12);
  for (const bug *chosen = bugs; chosen < bugs + BUG_COUNT; chosen++) {
    td_findings *findings = findings_in(chosen, 2);
    const td_finding *finding = td_findings_at(findings, 0);
    CHECK_MSG(td_findings_count(findings) == 1, "%s", td_findings_json(findings));
    CHECK_STR(td_finding_kind_name(finding->kind), td_finding_kind_name(chosen->kind));
    CHECK_CONTAINS(finding->loc.file, "examples/bugs/");
    CHECK_CONTAINS(finding->source, "/* BUG */");
    CHECK(*finding->fix);
    CHECK_STR(ERR->message, finding->report);
  }
}

TEST(bugs, findings_do_not_depend_on_the_threads) {
  for (const bug *chosen = bugs; chosen < bugs + BUG_COUNT; chosen++)
    for (int threads = 2; threads <= 7; threads += 5)
      CHECK_STR(td_findings_json(findings_in(chosen, threads)), td_findings_json(findings_in(chosen, 1)));
}

TEST(bugs, the_plain_mode_survives_each) {
  for (const bug *chosen = bugs; chosen < bugs + BUG_COUNT; chosen++) {
    td_findings *findings = NULL;
    test_note("%s", chosen->name);
    CHECK_OK(run_bug(chosen, device_named("interp"), 1, &findings, ERR));
    CHECK(!findings);
  }
}

TEST(bugs, a_block_index_comes_with_its_range) {
  const td_finding *finding = finding_in(offset_as_block_index);
  CHECK_STR(finding->ref, "x");
  CHECK_COORDS(finding->point, "1");
  CHECK_COORDS(finding->in_array, "64");
  CHECK_INT(finding->dim, 0);
  CHECK_INT(finding->count, 2);
  CHECK_CONTAINS(finding->message, "block index 8 along dimension 0, but the allowed range is 0..2");
  CHECK_CONTAINS(finding->fix, "counts blocks");
}

TEST(bugs, elements_are_given_in_the_block_and_in_the_array) {
  const td_finding *finding = finding_in(cleared_on_the_wrong_axis);
  CHECK_COORDS(finding->point, "1 0");
  CHECK_COORDS(finding->in_block, "0");
  CHECK_COORDS(finding->in_array, "8");
  CHECK_INT(finding->count, 16);

  finding = finding_in(grid_rounded_down);
  CHECK_COORDS(finding->point, "none");
  CHECK_COORDS(finding->in_array, "24");
  CHECK_INT(finding->count, 6);

  finding = finding_in(gather_past_the_table);
  CHECK_COORDS(finding->in_array, "6 0");
  CHECK_INT(finding->count, 4);

  finding = finding_in(padding_in_a_softmax);
  CHECK_COORDS(finding->in_array, "0 10");
  CHECK_INT(finding->other_loc.line, finding->loc.line + 2);
  CHECK_CONTAINS(finding->message, "changes the sum");
}

TEST(bugs, a_race_names_both_points_and_the_element) {
  const td_finding *finding = finding_in(stencil_in_place);
  CHECK_COORDS(finding->point, "1");
  CHECK_COORDS(finding->other_point, "0");
  CHECK_COORDS(finding->in_array, "8");
  CHECK_INT(finding->count, 3);
  CHECK_INT(finding->other_loc.line, finding->loc.line - 1);
}

TEST(bugs, arithmetic_comes_with_its_operands) {
  CHECK_CONTAINS(finding_in(position_in_32_bits)->message, "mul(4, 536870912) does not fit in i32");
  CHECK_CONTAINS(finding_in(average_of_nothing)->message, "floor_div(0, 0)");
  CHECK_CONTAINS(finding_in(exp_overflows)->message, "exp(12) gives an infinity in f16");
}
