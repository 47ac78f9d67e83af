/* Looking at a kernel with no device: its operands, its text, its generated source and its binary. */
#include <stdlib.h>
#include <string.h>

#include "core/base/error.h"
#include "core/base/file.h"
#include "core/base/guard.h"
#include "runtime/call.h"

td_status td_kernel_operands(td_kernel *kernel, const td_arg *args, td_operand_info *operands, int capacity, int *count,
                             td_error *err) {
  td_resolved call;
  td_status status = td_resolve(kernel, args, NULL, TD_TO_LOOK, &call, err);
  for (int n = 0; !status && n < call.signature->operand_count && n < capacity; n++) {
    const td_operand *operand = &call.signature->operands[n];
    const char *name = td_kernel_keep_name(kernel, operand->name);
    operands[n] = (td_operand_info){name, operand->is_output, operand->alias, *call.binding.arrays[n]};
    if (!name) status = td_out_of_memory(err);
  }
  *count = status ? 0 : call.signature->operand_count;
  td_release(&call);
  return status;
}

static td_status hand_over(const char *made, char **text, td_error *err) {
  return (*text = strdup(made)) ? TD_OK : td_out_of_memory(err);
}

static td_status emit_trace(const td_resolved *call, char **text, td_error *err) {
  TD_TEMPORARY_ARENA(arena, err);
  td_text out = {.arena = arena};
  td_trace_text(&out, call->instance->trace.ir, true);
  return hand_over(out.data, text, err);
}

/* `which` is "[:TARGET][@PASS]". */
static td_status emit_lowered(const td_resolved *call, const char *which, char **text, td_error *err) {
  TD_TEMPORARY_ARENA(arena, err);
  td_variant_key key;
  td_program program;
  int length = (int)strcspn(which, "@");
  const char *target = length ? td_arena_format(arena, "%.*s", length - 1, which + 1) : "sm_90a";
  TD_TRY(td_resolved_key(call, target, &key, err));
  TD_TRY(td_generate_for(arena, call->instance, &key, which[length] ? which + length + 1 : "waits", &program, err));
  return hand_over(program.lowered, text, err);
}

static td_status emit(const td_resolved *call, const char *target, char **text, td_error *err) {
  if (!strcmp(target, "ir")) return emit_trace(call, text, err);
  if (!strncmp(target, "lowered", 7) && strchr(":@", target[7])) return emit_lowered(call, target + 7, text, err);
  const td_variant *variant;
  TD_TRY(td_resolved_variant(call, target, TD_GENERATED, &variant, err));
  return hand_over(variant->program.source, text, err);
}

td_status td_emit_with(td_kernel *kernel, const td_arg *args, const char *target, char **text,
                       const td_call_options *options, td_error *err) {
  td_resolved call;
  *text = NULL;
  td_status status = td_resolve(kernel, args, options, TD_TO_LOOK, &call, err);
  if (!status) status = emit(&call, target ? target : "", text, err);
  td_release(&call);
  return status;
}

td_status td_kernel_save(td_kernel *kernel, const td_arg *args, const char *path, td_error *err) {
  char *text;
  td_status status = td_emit_with(kernel, args, "ir", &text, NULL, err);
  if (!status) status = td_file_write(path, 0666, text, strlen(text), err);
  free(text);
  return status;
}

td_status td_compile_with(td_kernel *kernel, const td_arg *args, const char *target, const td_call_options *options,
                          td_error *err) {
  td_resolved call;
  td_variant_key key;
  const td_variant *variant;
  td_status status = td_resolve(kernel, args, options, TD_TO_LOOK, &call, err);
  if (!status) status = td_resolved_key(&call, target, &key, err);
  if (!status && !key.target.capability)
    status = td_fail(err, TD_ERR_ARGUMENT, "only a device can compile for %s; use td_prepare on one", target);
  if (!status) status = td_variant_for(call.instance, &key, TD_COMPILED, &variant, err);
  td_release(&call);
  return status;
}
