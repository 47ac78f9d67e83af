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

typedef struct emission {
  td_resolved call;
  const char *target;
  char **text;
} emission;

static td_status hand_over(const char *made, char **text, td_error *err) {
  return (*text = strdup(made)) ? TD_OK : td_out_of_memory(err);
}

static td_status emit_trace(td_arena *arena, void *user, td_error *err) {
  emission *e = user;
  td_text out = {.arena = arena};
  td_trace_text(&out, e->call.instance->trace.ir, true);
  return hand_over(out.data, e->text, err);
}

static td_status emit_lowered(td_arena *arena, void *user, td_error *err) {
  emission *e = user;
  td_variant_key key;
  td_program program;
  int length = (int)strcspn(e->target, "@");
  const char *target = length ? td_arena_format(arena, "%.*s", length - 1, e->target + 1) : "sm_90a";
  const char *pass = e->target[length] ? e->target + length + 1 : "waits";
  td_status status = td_resolved_key(&e->call, target, &key, err);
  if (status) return status;
  status = td_generate_for(arena, e->call.instance, &key, pass, &program, err);
  return status ? status : hand_over(program.lowered, e->text, err);
}

static td_status emit(emission *e, td_error *err) {
  if (!strcmp(e->target, "ir")) return td_with_arena(emit_trace, e, err);
  if (!strncmp(e->target, "lowered", 7) && strchr(":@", e->target[7])) {
    e->target += 7;
    return td_with_arena(emit_lowered, e, err);
  }
  const td_variant *variant;
  td_status status = td_resolved_variant(&e->call, e->target, TD_GENERATED, &variant, err);
  return status ? status : hand_over(variant->program.source, e->text, err);
}

td_status td_emit_with(td_kernel *kernel, const td_arg *args, const char *target, char **text,
                       const td_call_options *options, td_error *err) {
  emission e = {.target = target ? target : "", .text = text};
  *text = NULL;
  td_status status = td_resolve(kernel, args, options, TD_TO_LOOK, &e.call, err);
  if (!status) status = emit(&e, err);
  td_release(&e.call);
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
