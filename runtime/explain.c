/* What the generator and the device's compiler made of a kernel, in words. */
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "core/array.h"
#include "core/base/error.h"
#include "core/base/guard.h"
#include "core/base/integer.h"
#include "runtime/call.h"

typedef struct explanation {
  td_resolved call;
  const char *target;
  const td_variant *variant;
  td_error no_compiler;
  char **text;
} explanation;

/* The number that stands just before `words` in the compiler's report, or -1. */
static long number_before(const char *report, const char *words) {
  const char *end = report ? strstr(report, words) : NULL, *start = end;
  while (start && start > report && start[-1] >= '0' && start[-1] <= '9') start--;
  return start != end ? strtol(start, NULL, 10) : -1;
}

static void explain_operands(td_text *out, const explanation *e) {
  td_append(out, "\nOperands\n");
  const td_signature *signature = e->variant->key.boxed ? e->variant->key.boxed->ir->signature : e->call.signature;
  td_boxed_binding room;
  const td_binding *binding = td_program_binding(&e->call, &room);
  for (int n = 0; n < signature->operand_count; n++) {
    const td_array *array = binding->arrays[n];
    const td_operand_facts *facts = &e->variant->key.facts.operands[n];
    td_append(out, "  %s%s: %s%s", signature->operands[n].name,
              n < e->call.signature->operand_count ? "" : ", viewed by its strides", td_dtype_name(array->dtype),
              td_array_shape_text(array).text);
    if (facts->unit_axis >= 0) td_append(out, ", contiguous along axis %d", facts->unit_axis);
    else if (array->rank) td_append(out, ", contiguous along no axis");
    td_append(out, ", aligned to %d bytes%s\n", facts->alignment, facts->shares_memory ? ", shares memory" : "");
  }
}

static void explain_launch(td_text *out, const explanation *e, const char *report) {
  const td_program *program = &e->variant->program;
  const td_config *config = &program->config;
  td_append(out, "\nLaunch\n  tasks      %" PRId64 ", %s\n", td_program_result(&e->call, program, TD_RESULT_TASKS),
            program->persistent    ? "shared among as many blocks as the device holds"
            : program->cluster > 1 ? "one for each cluster"
                                   : "one for each block");
  td_append(out, "  threads    %d a block\n", program->threads);
  td_append(out, "  config     warps=%d stages=%d cluster=%d split=%d%s%s%s%s\n", config->warps, config->stages,
            config->cluster, (int)td_larger(td_program_result(&e->call, program, TD_RESULT_PARTS), 1),
            config->portable ? " portable" : "", program->overlap ? " overlap" : "",
            config->watchdog ? " watchdog" : "", config->invariant ? " invariant" : "");
  long fixed_shared = number_before(report, " bytes smem"), registers = number_before(report, " registers");
  int64_t shared = program->shared_bytes + (fixed_shared > 0 ? fixed_shared : 0);
  if (shared) td_append(out, "  shared     %" PRId64 " bytes a block\n", shared);
  if (program->workspace_bytes) td_append(out, "  workspace  %" PRId64 " bytes a block\n", program->workspace_bytes);
  if (program->has_phases)
    td_append(out, "  workspace  %" PRId64 " bytes for the parts\n",
              td_program_result(&e->call, program, TD_RESULT_PART_BYTES));
  if (registers >= 0) {
    td_append(out, "  registers  %ld a thread\n", registers);
    td_append(out, "  spills     %ld bytes stored, %ld loaded; %ld bytes of stack\n",
              number_before(report, " bytes spill stores"), number_before(report, " bytes spill loads"),
              number_before(report, " bytes stack frame"));
  } else if (e->no_compiler.status) {
    td_append(out, "  registers  not known: %s\n", e->no_compiler.message);
  }
}

/* The decisions, or else the slow paths. Returns how many. */
static int explain_remarks(td_text *out, const td_program *program, bool slow) {
  int count = 0;
  for (int n = 0; n < program->remark_count; n++) {
    const td_remark *remark = &program->remarks[n];
    if ((remark->advice != NULL) != slow) continue;
    count++;
    td_append(out, "  ");
    if (remark->loc.file) td_append(out, "%s:%d: ", remark->loc.file, remark->loc.line);
    td_append(out, "%s\n", remark->text);
    if (slow) td_append(out, "    to avoid it: %s\n", remark->advice);
  }
  return count;
}

static int explain_compiler_losses(td_text *out, const char *report) {
  static const char loss[] = "Potential Performance Loss";
  const char *advice = "    to avoid it: use smaller blocks or more warps, so that each thread holds less\n";
  int count = 0;
  long spilled = number_before(report, " bytes spill stores");
  if (spilled > 0) {
    td_append(out, "  each thread spills %ld bytes of registers to memory\n%s", spilled, advice);
    count++;
  }
  for (const char *at = report; at && (at = strstr(at, loss)); at += strlen(loss), count++)
    td_append(out, "  NVRTC: %.*s\n%s", (int)strcspn(at, "\n"), at, advice);
  return count;
}

/* Only where a block has enough to do that sharing it out would show. */
static int explain_idle_units(td_text *out, const explanation *e) {
  enum { FEW_BLOCKS = 64, LEAST_BYTES = 1 << 20 };
  const td_program *program = &e->variant->program;
  int64_t blocks = td_program_result(&e->call, program, TD_RESULT_TASKS) * program->cluster;
  double bytes = 0;
  for (int n = 0; n < e->call.signature->operand_count; n++) {
    const td_array *array = e->call.binding.arrays[n];
    bytes += (double)td_array_elements(array) * td_dtype_size(array->dtype);
  }
  if (!blocks || blocks > FEW_BLOCKS || bytes < (double)blocks * LEAST_BYTES) return 0;
  td_append(out, "  the grid cannot fill a GPU: it runs as %" PRId64 " block%s\n", blocks, blocks > 1 ? "s" : "");
  td_append(out,
            "    to avoid it: use smaller blocks, or make the long axis a reduction axis and leave `split` open\n");
  return 1;
}

static td_status write_explanation(const explanation *e, td_error *err) {
  TD_TEMPORARY_ARENA(arena, err);
  const td_program *program = &e->variant->program;
  const char *report = e->variant->stage >= TD_COMPILED ? e->variant->report : NULL;
  td_text out = {.arena = arena};
  td_append(&out, "Kernel \"%s\" for %s\n", e->call.signature->name,
            e->target ? e->target : e->call.device->info.target);
  explain_operands(&out, e);
  if (e->call.instance->inferred_axes) td_append(&out, "\nUnmarked axes\n%s", e->call.instance->inferred_axes);
  explain_launch(&out, e, report);
  td_append(&out, "\nDecisions\n");
  if (!explain_remarks(&out, program, false)) td_append(&out, "  none\n");
  td_append(&out, "\nSlow paths\n");
  int slow = explain_idle_units(&out, e);
  slow += explain_remarks(&out, program, true);
  if (!(slow + explain_compiler_losses(&out, report))) td_append(&out, "  none\n");
  return (*e->text = strdup(out.data)) ? TD_OK : td_out_of_memory(err);
}

static td_status explain(explanation *e, td_error *err) {
  if (!e->target && !e->call.device->driver) e->target = e->call.options.like ? e->call.options.like : "sm_90a";
  TD_TRY(td_resolved_variant(&e->call, e->target, TD_GENERATED, &e->variant, err));
  if (e->target ? e->variant->key.target.capability != 0 : e->call.device->info.kind == TD_DEVICE_CUDA) {
    td_status status = td_variant_for(e->call.instance, &e->variant->key, TD_COMPILED, &e->variant, &e->no_compiler);
    if (status && status != TD_ERR_NO_DEVICE) return td_fail(err, status, "%s", e->no_compiler.message);
  }
  return write_explanation(e, err);
}

td_status td_explain_with(td_kernel *kernel, const td_arg *args, const char *target, char **text,
                          const td_call_options *options, td_error *err) {
  explanation e = {.target = target, .text = text};
  *text = NULL;
  TD_TRY(td_resolve(kernel, args, options, target ? TD_TO_LOOK : TD_TO_PREPARE, &e.call, err));
  td_status status = explain(&e, err);
  td_release(&e.call);
  return status;
}
