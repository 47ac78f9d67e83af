/* Records a checked run's windows, and writes them into a page as JSON. The scripts in view/ draw them. */
#include "tandem/view.h"

#include <inttypes.h>
#include <string.h>

#include "core/base/error.h"
#include "core/base/guard.h"
#include "core/base/integer.h"
#include "core/ir/ref.h"
#include "core/ir/text/syntax.h"
#include "runtime/call.h"
#include "runtime/options.h"
#include "tandem/debug.h"

static const char style[] = {
#include "embed/tools/view/page.css.inc"
};
static const char common_script[] = {
#include "embed/tools/view/common.js.inc"
};
static const char operands_script[] = {
#include "embed/tools/view/operands.js.inc"
};
static const char banks_script[] = {
#include "embed/tools/view/banks.js.inc"
};
static const char page_script[] = {
#include "embed/tools/view/page.js.inc"
};

/* They keep a page to a few megabytes. */
enum { MOST_STEPS = 50000, LAYOUT_ROWS = 16, LAYOUT_ROW_BYTES = 256 };

typedef struct track {
  td_window first;
  td_text windows; /* [step, start...] for each */
} track;

typedef struct recording {
  td_arena arena;
  const td_debug *callers;
  const td_ir *traced;
  td_findings *findings;
  track tracks[TD_MAX_OPERANDS]; /* indexed like the signature's operands */
  td_text steps;
  int step_count;
  td_coords last_point;
  bool is_cut_short, is_out_of_memory;
} recording;

static void append_numbers(td_text *out, const int64_t *numbers, int count) {
  for (int i = 0; i < count; i++) td_append(out, "%s%" PRId64, i ? "," : "", numbers[i]);
}

static void append_field(td_text *out, const char *key, const int64_t *numbers, int count) {
  td_append(out, ",\"%s\":[", key);
  append_numbers(out, numbers, count);
  td_append(out, "]");
}

static td_status record_window(recording *self, const td_window *window) {
  TD_GUARD(&self->arena, NULL);
  const td_coords *point = &window->point;
  if (self->step_count == 0 || memcmp(point->at, self->last_point.at, (size_t)point->rank * sizeof(int64_t)) != 0) {
    if ((self->is_cut_short = self->step_count == MOST_STEPS)) return TD_OK;
    td_append(&self->steps, "%s[", self->step_count++ ? "," : "");
    append_numbers(&self->steps, point->at, point->rank);
    td_append(&self->steps, "]");
    self->last_point = *point;
  }
  track *operand = self->tracks;
  while (strcmp(self->traced->signature->operands[operand - self->tracks].name, window->operand) != 0) operand++;
  if (!operand->windows.arena) *operand = (track){*window, {.arena = &self->arena}};
  td_append(&operand->windows, "%s[%d%s", operand->windows.length ? "," : "", self->step_count - 1,
            window->start.rank ? "," : "");
  append_numbers(&operand->windows, window->start.at, window->start.rank);
  td_append(&operand->windows, "]");
  return TD_OK;
}

static bool on_window(void *user, const td_window *window) {
  recording *self = user;
  if (!self->is_cut_short) self->is_out_of_memory = record_window(self, window) != TD_OK;
  return !self->is_out_of_memory &&
         (!self->callers->on_window || self->callers->on_window(self->callers->user, window));
}

static bool on_op(void *user, td_pause *pause) {
  const td_debug *callers = ((recording *)user)->callers;
  return callers->on_op(callers->user, pause);
}

static bool on_progress(void *user, int64_t done, int64_t total) {
  const td_debug *callers = ((recording *)user)->callers;
  return callers->on_progress(callers->user, done, total);
}

static void append_axes(td_text *out, const td_ir *traced) {
  const char *comma = "";
  TD_EACH(node, &traced->top) {
    if (node->op != TD_OP_AXIS) continue;
    uint32_t flags = node->attrs.flags;
    td_append(out, "%s\"%s\"", comma,
              flags & TD_FLAG_REDUCTION   ? "reduction"
              : flags & TD_FLAG_GRID_AXIS ? "sequential"
                                          : "parallel");
    comma = ",";
  }
}

static void append_operands(td_text *out, const recording *self) {
  const td_signature *signature = self->traced->signature;
  const char *comma = "";
  for (int i = 0; i < signature->operand_count; i++) {
    const td_operand *operand = &signature->operands[i];
    const track *seen = &self->tracks[i];
    if (!seen->windows.data) continue;
    td_append(out, "%s{\"name\":", comma);
    td_append_json(out, operand->name);
    td_append(out, ",\"where\":");
    td_append_json(out,
                   operand->loc.file ? td_arena_format(out->arena, "%s:%d", operand->loc.file, operand->loc.line) : "");
    td_append(out, ",\"dtype\":\"%s\",\"output\":%s", td_dtype_name(operand->dtype),
              operand->is_output ? "true" : "false");
    append_field(out, "shape", seen->first.array_shape.at, seen->first.array_shape.rank);
    append_field(out, "block", seen->first.shape.at, seen->first.shape.rank);
    td_append(out, ",\"windows\":[%s]}", seen->windows.data);
    comma = ",";
  }
}

static void append_transforms(td_text *out, const td_stack *stack) {
  for (int i = 0; i < stack->count; i++) {
    const td_transform *transform = &stack->transforms[i];
    td_append(out, "%s\"%s(", i ? "," : "", td_transform_words[transform->kind]);
    for (int k = 0; k < transform->count; k++) td_append(out, "%s%d", k ? ", " : "", transform->values[k]);
    td_append(out, ")\"");
  }
}

/* The byte offsets of a corner of the block: its first rows and columns, at 0 along its other axes. */
static void append_layout(td_text *out, const char *name, const td_type *type, const td_stack *stack) {
  td_storage storage = td_storage_of(type, stack);
  int64_t shape[TD_MAX_RANK], stored[TD_MAX_DIGITS], index[TD_MAX_RANK] = {0};
  for (int axis = 0; axis < type->rank; axis++) shape[axis] = type->shape[axis];
  for (int digit = 0; digit < storage.digit_count; digit++) stored[digit] = storage.digits[digit].count;
  int last = type->rank - 1, bytes = td_dtype_size(type->dtype);
  int rows = last > 0 ? (int)td_smaller(shape[last - 1], LAYOUT_ROWS) : 1;
  int columns = (int)td_smaller(shape[last], LAYOUT_ROW_BYTES / bytes);

  td_append(out, "{\"name\":");
  td_append_json(out, name);
  td_append(out, ",\"dtype\":\"%s\",\"bytes\":%d,\"rows\":%d,\"columns\":%d", td_dtype_name(type->dtype), bytes, rows,
            columns);
  append_field(out, "shape", shape, type->rank);
  append_field(out, "stored", stored, storage.digit_count);
  td_append(out, ",\"transforms\":[");
  append_transforms(out, stack);
  td_append(out, "],\"offsets\":[");
  for (int cell = 0; cell < rows * columns; cell++) {
    if (last > 0) index[last - 1] = cell / columns;
    index[last] = cell % columns;
    td_append(out, "%s%" PRId64, cell ? "," : "", td_storage_offset(&storage, index));
  }
  td_append(out, "]}");
}

static void append_layouts(td_text *out, const td_ir *traced) {
  const char *comma = "";
  TD_WALK(node, &traced->top) {
    if (!td_is_ref(node) || !node->attrs.transforms || node->type.rank == 0 || td_type_elements(&node->type) == 0)
      continue;
    const char *name = node->op == TD_OP_BLOCK ? traced->signature->operands[node->attrs.index].name : node->name;
    td_append(out, "%s", comma);
    append_layout(out, name ? name : "scratch", &node->type, node->attrs.transforms);
    comma = ",";
  }
}

static const char *call_as_json(td_arena *arena, const recording *self) {
  td_text out = {.arena = arena};
  bool is_complete = !self->is_cut_short && !self->callers->point_count && !self->callers->sample;
  td_append(&out, "{\"kernel\":");
  td_append_json(&out, self->traced->signature->name);
  td_append(&out, ",\"complete\":%s,\"axes\":[", is_complete ? "true" : "false");
  append_axes(&out, self->traced);
  td_append(&out, "],\n\"steps\":[%s],\n\"operands\":[", self->steps.data ? self->steps.data : "");
  append_operands(&out, self);
  td_append(&out, "],\n\"layouts\":[");
  append_layouts(&out, self->traced);
  td_append(&out, "],\n\"report\":%s}", td_findings_json(self->findings));
  return out.data;
}

static td_status write_page(recording *self, char **html, td_error *err) {
  td_arena *arena = &self->arena;
  TD_GUARD(arena, err);
  td_text page = {.arena = arena};
  td_append(&page,
            "<!DOCTYPE html>\n<html lang=\"en\">\n<meta charset=\"utf-8\">\n"
            "<meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\n"
            "<meta http-equiv=\"Content-Security-Policy\" "
            "content=\"default-src 'none'; style-src 'unsafe-inline'; script-src 'unsafe-inline'\">\n"
            "<title>tandem view</title>\n<style>\n%s</style>\n<body>\n"
            "<noscript>This page draws with JavaScript.</noscript>\n<div id=\"tip\"></div>\n"
            "<script type=\"application/json\" id=\"call\">%s",
            style, call_as_json(arena, self));
  td_append(&page, "</script>\n<script>\n%s\n%s\n%s\n%s</script>\n</body>\n</html>\n", common_script, operands_script,
            banks_script, page_script);
  return (*html = strdup(page.data)) ? TD_OK : td_out_of_memory(err);
}

static td_status run_checked(recording *self, td_kernel *kernel, const td_arg *args, td_call_options *options,
                             td_error *err) {
  td_debug debug = *self->callers;
  debug.size = sizeof debug;
  debug.user = self;
  debug.findings = &self->findings;
  debug.on_window = on_window;
  if (debug.on_op) debug.on_op = on_op;
  if (debug.on_progress) debug.on_progress = on_progress;
  options->debug = &debug;

  td_error why;
  td_status status = td_call_with(kernel, args, options, &why);
  options->debug = NULL;
  if (self->is_out_of_memory) return td_out_of_memory(err);
  if (status == TD_OK || (status == TD_ERR_FINDING && self->findings)) return TD_OK;
  if (err) *err = why;
  return status;
}

td_status td_view_with(td_kernel *kernel, const td_arg *args, char **html, const td_call_options *given,
                       td_error *err) {
  if (!html) return td_fail(err, TD_ERR_ARGUMENT, "td_view needs a place to put the page");
  *html = NULL;
  td_call_options options;
  td_debug callers;
  td_resolved call;
  TD_TRY(td_read_options(&options, sizeof options, given, "td_call_options", err));
  TD_TRY(td_read_options(&callers, sizeof callers, options.debug, "td_debug", err));
  TD_TRY(td_device_open("checked", &options.on, err));
  TD_TRY(td_resolve(kernel, args, &options, TD_TO_RUN, &call, err));

  recording self = {.callers = &callers, .traced = call.instance->trace.ir};
  self.steps.arena = &self.arena;
  td_status status = run_checked(&self, kernel, args, &options, err);
  if (status == TD_OK) status = write_page(&self, html, err);
  td_arena_free(&self.arena);
  td_release(&call);
  if (callers.findings && status == TD_OK) *callers.findings = self.findings;
  else td_findings_free(self.findings);
  return status;
}
