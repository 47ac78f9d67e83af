/* One trial: the arrays and the config of a recipe, and the comparison. */
#include "tools/fuzz/trial.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "codegen/codegen.h"
#include "core/base/error.h"
#include "core/base/guard.h"
#include "core/ir/scalar.h"
#include "core/ir/text/syntax.h"
#include "core/ir/trace.h"
#include "tools/diff/diff.h"
#include "tools/fuzz/prune.h"

#define SCALAR 1.5

typedef struct attempt {
  const fuzz_trial *trial;
  const fuzz_subject *subject;
  void (*report)(const fuzz_result *result, bool is_final);
  fuzz_author author;
  fuzz_result result;
  td_kernel *kernel;
  td_arg args[FUZZ_MAX_ARRAYS + FUZZ_MAX_AXES + 2];
  td_call_options call;
  char *text;
} attempt;

static td_bits random_element(const fuzz_array *array, uint64_t *state) {
  td_dtype dtype = array->array.dtype;
  uint64_t bits = td_next_random(state);
  if (array->contents == FUZZ_INDICES) return bits % (uint64_t)array->limit;
  if (dtype == TD_BOOL) return bits & 1;
  if (!td_dtype_in(dtype, TD_FLOAT)) {
    int64_t any = (int64_t)bits >> (bits % 4 ? 0 : td_next_random(state) % 64),
            moderate = (int64_t)(bits % 41) - (td_dtype_in(dtype, TD_SIGNED) ? 20 : 0);
    return td_bits_from_int(dtype, array->contents == FUZZ_ANY_BITS ? any : moderate);
  }
  static const double specials[] = {0, -0.0, INFINITY, -INFINITY, NAN, 1, -1, 0.5};
  if (array->contents == FUZZ_MODERATE) return td_bits_from_double(dtype, (double)(int64_t)bits * 0x1p-61);
  return bits % 8 ? td_bits_from_int(dtype, (int64_t)td_next_random(state))
                  : td_bits_from_double(dtype, specials[bits / 8 % 8]);
}

/* Sets the strides and the offset, and gives the number of elements in the buffer. */
static int64_t lay_out(td_array *array, fuzz_layout layout) {
  int size = td_dtype_size(array->dtype), last = array->rank - 1;
  int64_t stride = layout == FUZZ_GAPPED ? 2 : 1, first = layout == FUZZ_UNALIGNED;
  for (int i = last; i >= 0; i--) {
    int axis = layout == FUZZ_TRANSPOSED && i >= last - 1 && last > 0 ? 2 * last - 1 - i : i;
    array->strides[axis] = stride;
    stride *= td_larger(array->shape[axis], 1);
    if (i == last && layout == FUZZ_ALIGNED_ROWS) stride = td_round_up(stride + 1, 16 / size);
    if (i == last && layout == FUZZ_ODD_ROWS) stride = (stride + 1) | 1;
  }
  int odd = array->rank ? (int)(stride % 5) % array->rank : -1;
  if (odd >= 0 && layout == FUZZ_REPEATED) array->strides[odd] = 0;
  if (odd >= 0 && layout == FUZZ_REVERSED) {
    first = td_larger(array->shape[odd] - 1, 0) * array->strides[odd];
    array->strides[odd] *= -1;
  }
  array->offset = first * size;
  return stride + 1;
}

static void make_arguments(td_arena *arena, attempt *t) {
  fuzz_author *a = &t->author;
  td_arg *arg = t->args;
  for (fuzz_array *plan = a->arrays; plan < a->arrays + a->array_count; plan++) {
    td_array *array = td_arena_copy(arena, &plan->array, sizeof *array);
    size_t size = (size_t)td_dtype_size(array->dtype), count = (size_t)lay_out(array, plan->layout);
    char *data = array->data = td_arena_alloc(arena, count, size);
    uint64_t state = (uint64_t)(plan - a->arrays);
    for (size_t i = 0; i < count; i++) memcpy(data + i * size, &(td_bits){random_element(plan, &state)}, size);
    *arg++ = td_bind(td_arena_string(arena, plan->name), array);
  }
  for (int i = 0; i < a->axis_count; i++) *arg++ = td_bind(td_arena_format(arena, "g%d", i), a->axes[i].extent);
  if (a->has_scalar) *arg++ = td_bind("scalar", SCALAR);
  *arg = (td_arg){0};
}

static td_call_options draw_config(td_arena *arena, fuzz_author *a) {
  td_call_options call = {.size = sizeof call, .watchdog = true, .threads = 1, .print = td_print_nothing};
  td_text off = {.arena = arena};
  a->chooser.list = FUZZ_CONFIG;
  bool switches_passes = chance(a, 3);
#define X(id, name) \
  if (chance(a, 3) && switches_passes) td_append(&off, "%s" #name, off.length ? "," : "");
  TD_OPTIONAL_PASSES(X)
#undef X
  call.passes_off = off.data;
  call.portable = chance(a, 4);
  call.warps = PICK(a, 0, 0, 0, 0, 0, 1, 2, 4, 8);
  call.stages = PICK(a, 0, 0, 0, 0, 0, 1, 2, 3, 4);
  call.cluster = chance(a, 10) ? 2 : 0;
  call.split = a->has_reduction ? PICK(a, 0, 2, 4, 8, 3, 16, 37) : 0;
  call.overlap = chance(a, 5) ? TD_ON : TD_DEFAULT;
  if (a->outline == FUZZ_GEMM && !call.split) call.cluster = PICK(a, 0, 2, 4);
  if (a->outline == FUZZ_LONG_ROWS) call.cluster = PICK(a, 0, 0, 2, 4, 8);
  if (a->outline == FUZZ_DOT_LOOP && chance(a, 4)) call.cluster = 2;
  /* Few warps cut a long row into pieces, which hides the paths for whole rows. */
  if (a->outline == FUZZ_LONG_ROWS && !chance(a, 4)) call.warps = 0, call.portable = false;
  return call;
}

/* The body finds out which arrays it needs as it goes. So it is traced once with none. */
static td_status find_arrays(attempt *t, td_error *err) {
  fuzz_author *a = &t->author;
  td_kernel_desc desc = {.size = sizeof desc, .body = fuzz_body, .name = "fuzzed", .user = a};
  td_arena arena = {0};
  td_trace trace;
  a->chooser.given = &t->trial->recipe;
  td_trace_body(&arena, &desc, td_args(td_bind("g0", 1), td_bind("g1", 1), td_bind("g2", 1), td_bind("g3", 1)), &trace,
                NULL);
  td_arena_free(&arena);
  return td_kernel_create(&desc, &t->kernel, err);
}

static td_status check_text(td_arena *arena, attempt *t, td_error *err) {
  td_trace trace;
  td_text again = {.arena = arena};
  TD_TRY(td_trace_parse(arena, t->text, strlen(t->text), NULL, &trace, err));
  td_trace_text(&again, trace.ir, true);
  t->result.coverage = fuzz_coverage_of(trace.ir, &t->author, &t->call);
  return strcmp(again.data, t->text) ? td_fail(err, TD_ERR_INTERNAL, "the kernel's text changes when it is read back")
                                     : TD_OK;
}

static void describe_call(td_text *out, const attempt *t) {
  td_append(out, "# on %s with", t->subject->target ? t->subject->target : td_device_describe(t->call.on)->mode);
  for (const td_arg *arg = t->args; arg->name; arg++) {
    if (arg->kind == TD_ARG_INT) td_append(out, " %s=%" PRId64, arg->name, arg->value.i);
    if (arg->kind == TD_ARG_FLOAT) td_append(out, " %s=%g", arg->name, arg->value.f);
  }
  td_append(out, " warps=%d stages=%d cluster=%d split=%d portable=%d overlap=%d off=%s\n", t->call.warps,
            t->call.stages, t->call.cluster, t->call.split, t->call.portable, t->call.overlap,
            t->call.passes_off ? t->call.passes_off : "");
  for (const td_arg *arg = t->args; arg->name && arg->kind == TD_ARG_ARRAY; arg++) {
    const td_array *array = arg->value.array;
    td_append(out, "# %s: offset of %" PRId64 " bytes; extents and strides", arg->name, array->offset);
    for (int axis = 0; axis < array->rank; axis++)
      td_append(out, " %" PRId64 ":%" PRId64, array->shape[axis], array->strides[axis]);
    td_append(out, "\n");
  }
}

static void drop_unused_arguments(attempt *t, const td_signature *signature) {
  td_arg *kept = t->args;
  for (const td_arg *arg = t->args; arg->name; arg++)
    if (td_role_of_name(signature, arg->name)) *kept++ = *arg;
  *kept = (td_arg){0};
}

/* What runs is the kernel's text, so that reports point at the lines of a saved file and not at the fuzzer's. */
static td_status prune(td_arena *arena, attempt *t, td_error *err) {
  td_trace trace;
  td_text out = {.arena = arena};
  TD_TRY(td_trace_parse(arena, t->text, strlen(t->text), NULL, &trace, err));
  fuzz_prune((td_ir *)trace.ir, &t->trial->recipe, t->result.possible_cuts);
  drop_unused_arguments(t, trace.ir->signature);
  td_trace_text(&out, trace.ir, false);
  td_append(&out, "\n");
  describe_call(&out, t);
  fuzz_append_recipe(&out, &t->result.taken);
  const char *path = t->trial->save_as[0] ? td_arena_format(arena, "%s.td", t->trial->save_as) : NULL;
  if (out.length < sizeof t->result.text) memcpy(t->result.text, out.data, out.length + 1);
  td_kernel_free(t->kernel);
  return td_kernel_parse(out.data, out.length, path, &t->kernel, err);
}

/* `call` gives the device, or the target whose order the interpreter takes. */
static td_status diff(attempt *t, const td_call_options *call, bool exact, td_error *err) {
  const char *folder = t->trial->save_as[0] ? t->trial->save_as : NULL;
  td_diff_report *report = NULL;
  td_diff_options options = {.exact = exact, .skip_cause = !folder, .reproducer = folder, .report = &report};
  /* Not td_diff, which would refuse the interpreter as a subject. */
  td_resolved resolved;
  TD_TRY(td_resolve(t->kernel, t->args, call, TD_TO_RUN, &resolved, err));
  td_status status = td_diff_resolved(&resolved, &options, err);
  td_release(&resolved);
  bool is_undecided = report && report->inconclusive;
  t->result.outcome = is_undecided ? FUZZ_UNDECIDED : exact ? FUZZ_EXACT : FUZZ_TOLERATED;
  td_diff_report_free(report);
  return is_undecided ? TD_OK : status;
}

static td_status generate(attempt *t, td_error *err) {
  char *source = NULL;
  td_call_options like = t->call;
  like.like = t->subject->target;
  td_status status = t->subject->compiles ? td_compile_with(t->kernel, t->args, like.like, &t->call, err)
                                          : td_emit_with(t->kernel, t->args, like.like, &source, &t->call, err);
  free(source);
  /* The target's order is an honest reordering, which the derived tolerance must pass. */
  return status ? status : diff(t, &like, false, err);
}

static td_status compare(attempt *t, td_error *err) {
  if (t->subject->target) return generate(t, err);
  td_status status = diff(t, &t->call, true, err);
  return status == TD_ERR_UNSUPPORTED ? diff(t, &t->call, false, err) : status;
}

/* A compiler's time grows faster than its input, so a few kernels would take most of a run. */
static bool is_too_large(const attempt *t, const td_device_info *device) {
  const char *target = t->subject->target ? t->subject->target : device->target;
  char *source = NULL;
  if (!t->subject->largest || !target || td_emit_with(t->kernel, t->args, target, &source, &t->call, NULL))
    return false;
  size_t length = strlen(source);
  free(source);
  return (int64_t)length > t->subject->largest;
}

static td_status run(attempt *t, td_error *err) {
  TD_TEMPORARY_ARENA(arena, err);
  td_device *device;
  TD_TRY(td_device_open(t->subject->target ? "interp" : t->subject->mode, &device, err));
  TD_TRY(find_arrays(t, err));
  make_arguments(arena, t);
  td_status status = td_emit(t->kernel, t->args, "ir", &t->text, err);
  t->call = draw_config(arena, &t->author);
  t->call.on = device;
  memcpy(t->result.taken.choices, t->author.chooser.taken.choices, sizeof t->result.taken.choices);
  if (status) return status;
  TD_TRY(check_text(arena, t, err));
  TD_TRY(prune(arena, t, err));
  t->report(&t->result, false);
  const td_device_info *info = td_device_describe(device);
  if (is_too_large(t, info)) {
    t->result.outcome = FUZZ_TOO_LARGE;
    return TD_OK;
  }

  status = compare(t, err);
  if (status == TD_ERR_UNSUPPORTED && (t->call.warps || t->call.stages || t->call.cluster || t->call.split)) {
    /* A target may refuse a config, but never a kernel. */
    t->call.warps = t->call.stages = t->call.cluster = t->call.split = 0;
    TD_TRY(check_text(arena, t, err));
    status = compare(t, err);
  }
  if (status == TD_ERR_UNSUPPORTED && info->limits) {
    t->result.outcome = FUZZ_UNSUPPORTED;
    return TD_OK;
  }
  /* These kernels index out of range and compute with padding on purpose. */
  return status == TD_ERR_FINDING && info->kind == TD_DEVICE_CHECKED ? TD_OK : status;
}

/* The last step goes first, and the config when no step is left. False if there is nothing to drop. */
static bool shorten(fuzz_recipe *recipe) {
  for (int step = FUZZ_STEPS - 1; step >= 0; step--)
    if (fuzz_clear_list(recipe, FUZZ_FIRST_STEP + step)) return true;
  return fuzz_clear_list(recipe, FUZZ_CONFIG);
}

void fuzz_try(const fuzz_trial *trial, const fuzz_subject *subject,
              void (*report)(const fuzz_result *result, bool is_final)) {
  fuzz_trial fitted = *trial;
  attempt t;
  int dropped = 0;
  do {
    t = (attempt){.trial = &fitted, .subject = subject, .report = report, .result.taken = fitted.recipe};
    t.result.was_shortened = dropped++ > 0;
    td_error error;
    if (run(&t, &error)) t.result.error = error;
    td_kernel_free(t.kernel);
    free(t.text);
  } while (t.result.outcome == FUZZ_TOO_LARGE && shorten(&fitted.recipe));
  report(&t.result, true);
}
