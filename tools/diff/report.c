/* A comparison in words. */
#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "core/base/error.h"
#include "core/ir/scalar.h"
#include "core/ir/text/print.h"
#include "interp/findings.h"
#include "tools/diff/bounds/bounds.h"
#include "tools/diff/comparison.h"
#include "tools/diff/elements.h"

const char *td_op_text(td_arena *arena, const td_node *node) {
  td_text out = {.arena = arena};
  td_append(&out, "%s", td_ops[node->op].name);
  const char *name = node->name;
  if (td_is_access(node)) {
    const td_node *memory = td_access_memory(node);
    name = memory->name ? memory->name : name;
  }
  if (name) td_append(&out, " \"%s\"", name);
  if (node->loc.file) td_append(&out, " at %s:%d", node->loc.file, node->loc.line);
  return out.data;
}

static const char *why_op_is_inexact(const td_comparison *c, const td_node *node) {
  const td_op_order *order = td_order_of(c->order, node);
  if (td_is_elementwise(node->op) && td_adds_error(node, (td_known_order){c->order, true}))
    return td_is_approximate(node->op) ? "is an approximation that no model matches on this device"
                                       : "comes from each vendor's math library";
  if (node->op == TD_OP_UPDATE && td_rounds(node->attrs.combine, node->type.dtype))
    return "is an atomic sum of floats, whose order is not fixed";
  if (node->op == TD_OP_DOT && order && order->unit == TD_UNIT_UNMEASURED)
    return "runs on tensor cores whose rounding no model matches";
  return NULL;
}

const char *td_why_inexact(const td_comparison *c) {
  if (!c->order) return NULL;
  TD_WALK(node, &c->call.instance->bound->top) {
    const char *reason = why_op_is_inexact(c, node);
    if (reason) return td_arena_format(c->arena, "the %s %s", td_op_text(c->arena, node), reason);
  }
  return NULL;
}

/* From the array, since a double cannot hold every integer of 64 bits. */
static const char *value_text(td_arena *arena, const td_array *array, const td_coords *index) {
  return td_number_text(arena, array->dtype, td_bits_at(array, td_offset_of(array, index)));
}

void td_append_element(td_text *out, const td_comparison *c, int operand, const td_diff_element *e) {
  td_append(out, " is %s, not %s (%.10g ULPs", value_text(out->arena, &c->actual.arrays[operand], &e->index),
            value_text(out->arena, &c->expected.arrays[operand], &e->index), e->ulps);
  if (e->allowed > 0 && isfinite(e->allowed)) td_append(out, "; it may be off by %.3g", e->allowed);
  td_append(out, ")\n");
}

static void append_output(const td_comparison *c, int operand, const td_diff_output *o, td_text *out) {
  td_append(out, "  %s %s%s: ", o->name, td_dtype_name(o->dtype), td_array_shape_text(&c->before.arrays[operand]).text);
  if (o->failed) td_append(out, "%" PRId64 " of %" PRId64 " elements are wrong", o->failed, o->compared);
  else if (o->unchecked)
    td_append(out, "%" PRId64 " of %" PRId64 " elements differ and have no error bound", o->unchecked, o->compared);
  else if (o->unequal)
    td_append(out, "%" PRId64 " of %" PRId64 " elements differ, none too much", o->unequal, o->compared);
  else td_append(out, "all %" PRId64 " elements have the same bits", o->compared);
  if (o->unequal)
    td_append(out, "; the largest difference is %.3g, and %.10g ULPs", o->largest_difference, o->most_ulps);
  if (o->largest_allowed > 0) td_append(out, "; the largest tolerance is %.3g", o->largest_allowed);
  if (o->failed && o->unchecked) td_append(out, "; %" PRId64 " more differ and have no error bound", o->unchecked);
  td_append(out, "\n");
  if (o->failed) td_append(out, "    where: %s\n", o->pattern);
  for (int i = 0; i < o->worst_count; i++) {
    td_append(out, "    %s", td_coords_text(c->arena, &o->worst[i].index, "[]"));
    td_append_element(out, c, operand, &o->worst[i]);
  }
}

static const char *criterion_text(const td_comparison *c) {
  if (c->options.exact) return "bit for bit";
  if (c->options.has_tolerance) return "stated tolerance";
  return c->follows_order ? "derived tolerance, in the device's order" : "derived tolerance";
}

/* The first atomic whose outcome depends on which update comes first, or NULL. */
static const td_node *order_shown_by(const td_ir *ir) {
  TD_WALK(node, &ir->top) {
    if (node->op == TD_OP_UPDATE && !node->attrs.combine) return node;
    for (int i = 0; i < node->arg_count; i++)
      if (node->args[i] && node->args[i]->op == TD_OP_UPDATE) return node->args[i];
  }
  return NULL;
}

static void append_caveats(const td_comparison *c, const td_diff_report *report, td_text *out) {
  if (!c->call.device->driver && c->follows_order)
    td_append(out, "  both runs were the interpreter's, in that order; name a device to test generated code\n");
  if (report->passed) return;
  const td_node *atomic = c->options.exact ? order_shown_by(c->call.instance->bound) : NULL;
  if (atomic)
    td_append(out, "  where two updates meet, what the %s gives depends on their order\n",
              td_op_text(c->arena, atomic));
  if (*report->steering)
    td_append(out, "  the %s depends on rounding or on the order of atomics, which the tolerance does not cover\n",
              report->steering);
  if (report->inconclusive)
    td_append(out, "  this may be no fault; state a tolerance of your own, %s\n",
              c->call.device->driver ? "or choose data that is not so sensitive" : "or compare on a device");
}

td_status td_fail_with_report(td_error *err, td_status status, const td_text *report) {
  td_text brief = {.arena = report->arena};
  bool follows_element = false;
  for (const char *line = report->data; *line;) {
    size_t length = strcspn(line, "\n");
    bool is_element = strncmp(line, "    [", 5) == 0;
    if (!is_element || !follows_element) td_append(&brief, "%s%.*s", brief.length ? "\n" : "", (int)length, line);
    follows_element = is_element;
    line += length + (line[length] != 0);
  }
  return td_fail(err, status, "%s", brief.data);
}

void td_judge_all(const td_comparison *c, td_diff_report *report, td_text *out) {
  const td_signature *signature = c->call.signature;
  const td_diff_output **outputs = TD_NEW(c->arena, const td_diff_output *, signature->operand_count);
  *report = (td_diff_report){.outputs = outputs, .point.rank = -1};
  report->text = report->inexact = report->cause = report->reproducer = "";
  report->steering = c->steering ? td_op_text(c->arena, c->steering) : "";
  td_text details = {.arena = c->arena};
  int64_t failed = 0, unchecked = 0;
  for (int n = 0; n < signature->operand_count; n++) {
    if (!signature->operands[n].is_output) continue;
    const td_diff_output *output = outputs[report->output_count++] = td_judge_output(c, n);
    append_output(c, n, output, &details);
    failed += output->failed;
    unchecked += output->unchecked;
  }
  report->stray_bytes = td_judge_strays(c, &details);
  report->passed = !failed && !unchecked && !report->stray_bytes;
  report->inconclusive = !report->passed && !report->stray_bytes && (!failed || c->steering);

  *out = (td_text){.arena = out->arena};
  td_append(out, "kernel \"%s\": %s", signature->name, c->call.device->info.mode);
  if (c->call.options.like && !c->call.device->driver) td_append(out, " like %s", c->call.options.like);
  const char *outcome = report->passed         ? "agrees with"
                        : report->inconclusive ? "could not be checked against"
                                               : "differs from";
  td_append(out, " %s the interpreter (%s", outcome, criterion_text(c));
  if (c->options.sample) td_append(out, ", %" PRId64 " of %" PRId64 " grid points", c->options.sample, c->call.points);
  td_append(out, ")\n%s", details.length ? details.data : "");
  append_caveats(c, report, out);
}
