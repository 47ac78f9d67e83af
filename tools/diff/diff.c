#include "tools/diff/diff.h"

#include <stdlib.h>
#include <string.h>

#include "core/base/error.h"
#include "core/base/guard.h"
#include "runtime/array.h"
#include "runtime/launch.h"
#include "runtime/options.h"
#include "tools/diff/comparison.h"
#include "tools/diff/elements.h"

typedef struct owned_report {
  td_diff_report report;
  td_arena arena;
} owned_report;

void td_diff_report_free(td_diff_report *report) {
  if (!report) return;
  td_arena_free(&((owned_report *)report)->arena);
  free(report);
}

/* `made` is in the comparison's arena, which also holds large arrays. */
static td_status keep_report(owned_report *kept, const td_diff_report *made, td_error *err) {
  td_arena *arena = &kept->arena;
  TD_GUARD(arena, err);
  td_diff_report *r = &kept->report;
  *r = *made;
  const char **strings[] = {&r->text, &r->inexact, &r->reproducer, &r->steering, &r->cause_loc.file};
  for (size_t i = 0; i < sizeof strings / sizeof *strings; i++)
    if (*strings[i]) *strings[i] = td_arena_string(arena, *strings[i]);
  const td_diff_output **outputs = TD_NEW(arena, const td_diff_output *, r->output_count);
  for (int i = 0; i < r->output_count; i++) {
    td_diff_output *output = td_arena_copy(arena, r->outputs[i], sizeof *output);
    output->name = td_arena_string(arena, output->name);
    output->pattern = td_arena_string(arena, output->pattern);
    outputs[i] = output;
  }
  r->outputs = outputs;
  return TD_OK;
}

static td_coords first_unchecked(const td_comparison *c, int operand) {
  int64_t position = 0;
  while (td_judge_element(c, operand, position, &(td_diff_element){0}) != TD_UNCHECKED) position++;
  return td_cursor_at(&c->actual.arrays[operand], position).index;
}

/* Of the worst element of the first output that is wrong, or else of an element that is unchecked. */
static td_status find_cause(const td_comparison *c, td_diff_report *report, td_text *text, td_error *err) {
  int unchecked = -1;
  for (int n = 0, i = 0; i < report->output_count; n++) {
    if (!c->call.signature->operands[n].is_output) continue;
    const td_diff_output *output = report->outputs[i++];
    if (output->failed) return td_find_cause(c, n, &output->worst[0].index, TD_WRONG, report, text, err);
    if (output->unchecked) unchecked = n;
  }
  if (unchecked < 0) return TD_OK;
  td_coords element = first_unchecked(c, unchecked);
  return td_find_cause(c, unchecked, &element, TD_UNCHECKED, report, text, err);
}

/* The difference stands whatever happens here, so a failure only adds a line. */
static void explain_difference(td_comparison *c, td_diff_report *report, td_text *text) {
  td_error failure;
  if (!c->options.skip_cause && find_cause(c, report, text, &failure))
    td_append(text, "  the search for the cause failed: %s\n", failure.message);
  if (!c->options.reproducer) return;
  if (td_write_reproducer(c, text->data, &report->reproducer, &failure)) {
    td_append(text, "  no reproducer was written: %s\n", failure.message);
    return;
  }
  td_append(text, "  to repeat this: tandem diff ");
  td_append_shell_path(text, report->reproducer);
  td_append(text, "\n");
}

static td_status compare(td_comparison *c, const td_resolved *call, owned_report *kept, td_error *err) {
  TD_TEMPORARY_ARENA(arena, err);
  c->arena = arena;
  const td_signature *signature = call->signature;
  TD_TRY(td_comparison_begin(c, call, err));
  TD_TRY(td_comparison_find_order(c, err));
  const char *inexact = td_why_inexact(c);
  if (inexact && c->options.exact)
    return td_fail(err, TD_ERR_UNSUPPORTED, "kernel \"%s\" cannot be exact: %s; compare it with a tolerance",
                   signature->name, inexact);
  TD_TRY(td_comparison_expect(c, td_private_form(c), NULL, err));
  TD_TRY(td_comparison_run(c, &c->call, err));

  td_text text = {.arena = arena};
  td_diff_report report;
  td_judge_all(c, &report, &text);
  if (report.inconclusive && td_can_settle(c)) {
    TD_TRY(td_comparison_settle(c, err));
    td_judge_all(c, &report, &text);
  }
  if (inexact) td_append(&text, "  it cannot be exact: %s\n", report.inexact = inexact);
  if (!report.passed) explain_difference(c, &report, &text);
  report.text = text.data;
  if (kept) TD_TRY(keep_report(kept, &report, err));
  for (int n = 0; n < signature->operand_count; n++)
    if (signature->operands[n].is_output)
      TD_TRY(td_array_move(call->binding.arrays[n], &c->actual.arrays[n], call->options.stream, err));
  return report.passed ? TD_OK : td_fail_with_report(err, TD_ERR_DIFFERENT, &text);
}

td_status td_diff_resolved(const td_resolved *call, const td_diff_options *options, td_error *err) {
  if (call->device->driver && td_is_capturing(call))
    return td_fail(err, TD_ERR_ARGUMENT, "kernel \"%s\": a comparison waits for its stream, which is capturing a graph",
                   call->signature->name);
  td_comparison *c = calloc(1, sizeof *c);
  owned_report *kept = options->report ? calloc(1, sizeof *kept) : NULL;
  td_status status = !c || (options->report && !kept) ? td_out_of_memory(err) : TD_OK;
  if (c && !status) {
    c->options = *options;
    status = compare(c, call, kept, err);
    td_comparison_end(c);
  }
  if (options->report && (!status || status == TD_ERR_DIFFERENT)) *options->report = &kept->report;
  else td_diff_report_free((td_diff_report *)kept);
  free(c);
  return status;
}

/* Whether a macro's options, such as ".on = gpu, .ulps = 0,", set this field. */
static bool sets_field(const char *written, const char *field) {
  for (const char *at = written; at && (at = strstr(at, field));) {
    at += strlen(field);
    at += strspn(at, " ");
    if (at[0] == '=' && at[1] != '=') return true;
  }
  return false;
}

td_status td_check_diff_options(td_diff_options *o, td_error *err) {
  if (!(o->absolute >= 0 && o->relative >= 0 && o->ulps >= 0 && o->sample >= 0))
    return td_fail(err, TD_ERR_ARGUMENT, "a tolerance or the size of a sample is negative or NaN; give 0 or more");
  bool allows_any = o->absolute || o->relative || o->ulps;
  if (o->exact && allows_any)
    return td_fail(err, TD_ERR_ARGUMENT, "an exact comparison takes no tolerance; leave out one or the other");
  o->has_tolerance |= allows_any || sets_field(o->as_written_, ".absolute") ||
                      sets_field(o->as_written_, ".relative") || sets_field(o->as_written_, ".ulps");
  o->has_tolerance &= !o->exact;
  return TD_OK;
}

td_status td_require_second_mode(const td_resolved *call, td_error *err) {
  if (call->device->driver || call->options.like) return TD_OK;
  return td_fail(err, TD_ERR_NO_DEVICE,
                 "kernel \"%s\": the mode is %s, so this would compare the interpreter with itself; name a device, as "
                 "in `on` cuda or opencl, or a target whose results to compute, as in `like` sm_90a",
                 call->signature->name, call->device->info.mode);
}

td_status td_read_diff_options(td_diff_options *to, const td_diff_options *from, td_error *err) {
  TD_TRY(td_read_options(to, sizeof *to, from, "td_diff_options", err));
  if (to->report) *to->report = NULL;
  return td_check_diff_options(to, err);
}

static td_status run_compared(const td_resolved *call, const void *options, td_error *err) {
  TD_TRY(td_require_second_mode(call, err));
  return td_diff_resolved(call, options, err);
}

td_status td_diff_with(td_kernel *kernel, const td_arg *args, const td_diff_options *given, td_error *err) {
  td_diff_options options;
  td_call_options call;
  TD_TRY(td_read_diff_options(&options, given, err));
  TD_TRY(td_read_options(&call, sizeof call, options.call, "td_call_options", err));
  if (options.on) call.on = options.on;
  return td_call_by(kernel, args, &call, run_compared, &options, err);
}
