/* One run of the interpreter that many runs of a device are held against. */
#include <stdlib.h>

#include "core/base/error.h"
#include "core/base/guard.h"
#include "tools/diff/comparison.h"
#include "tools/diff/diff.h"

struct td_reference {
  td_arena arena;
  td_comparison comparison;
  td_comparison settled; /* a copy for one candidate, which owns only its `expected` */
  bool was_inconclusive;
};

static td_status expect(td_reference *r, const td_resolved *call, td_error *err) {
  TD_GUARD(&r->arena, err);
  td_comparison *c = &r->comparison;
  c->arena = &r->arena;
  TD_TRY(td_comparison_begin(c, call, err));
  if (c->options.sample && !td_comparison_expect(c, td_private_form(c), NULL, NULL)) {
    td_comparison_find_stores(c, NULL); /* if the call cannot run as it is given, its check will say why */
    return TD_OK;
  }
  c->options.sample = 0;
  return td_comparison_expect(c, td_private_form(c), NULL, err);
}

td_status td_reference_new(const td_resolved *call, int64_t sample, td_reference **reference, td_error *err) {
  td_reference *r = *reference = calloc(1, sizeof *r);
  if (!r) return td_out_of_memory(err);
  r->comparison.options.sample = sample;
  td_status status = expect(r, call, err);
  if (!status) return TD_OK;
  td_reference_free(r);
  *reference = NULL;
  return status;
}

/* Holds the candidate's results against a run of the interpreter in the candidate's order of sums. */
static td_status judge_in_own_order(td_reference *r, const td_resolved *candidate, td_diff_report *report,
                                    td_text *text, td_error *err) {
  td_comparison *c = &r->settled;
  *c = r->comparison;
  c->expected = (td_stage){0};
  td_resolved_copy(&c->call, &r->comparison.call);
  c->call.config = candidate->config;
  TD_TRY(td_comparison_find_order(c, err));
  TD_TRY(td_comparison_settle(c, err));
  td_judge_all(c, report, text);
  return TD_OK;
}

static td_status check(td_reference *r, const td_resolved *candidate, td_error *err) {
  TD_TEMPORARY_ARENA(arena, err);
  r->comparison.arena = arena;
  TD_TRY(td_comparison_run(&r->comparison, candidate, err));
  td_diff_report report;
  td_text text = {.arena = arena};
  td_judge_all(&r->comparison, &report, &text);
  /* Another trace could agree with itself and still compute something else. */
  if (report.inconclusive && candidate->instance == r->comparison.call.instance && candidate->device->driver)
    TD_TRY(judge_in_own_order(r, candidate, &report, &text, err));
  r->was_inconclusive = report.inconclusive;
  if (report.passed) return TD_OK;
  return td_fail_with_report(err, report.inconclusive ? TD_ERR_UNSUPPORTED : TD_ERR_DIFFERENT, &text);
}

td_status td_reference_check(td_reference *reference, const td_resolved *candidate, td_error *err) {
  reference->was_inconclusive = false;
  td_status status = check(reference, candidate, err);
  td_stage_free(&reference->settled.expected);
  return status;
}

bool td_reference_was_inconclusive(const td_reference *reference) { return reference->was_inconclusive; }

void td_reference_free(td_reference *reference) {
  if (!reference) return;
  td_comparison_end(&reference->comparison);
  td_arena_free(&reference->arena);
  free(reference);
}
