/* An export's .h file. */
#include <inttypes.h>

#include "core/array.h"
#include "core/base/integer.h"
#include "core/ir/ref.h"
#include "core/ir/text/print.h"
#include "tools/export/export.h"

static const char *c_type(td_arena *arena, td_dtype dtype) {
  if (dtype == TD_BOOL) return "bool";
  if (dtype == TD_F32 || dtype == TD_F64) return dtype == TD_F32 ? "float" : "double";
  return td_arena_format(arena, "%sint%d_t", td_dtype_in(dtype, TD_SIGNED) ? "" : "u", 8 * td_dtype_size(dtype));
}

const char *td_parameter_name(td_arena *arena, const char *name) {
  td_text text = {.arena = arena};
  for (; *name; name++)
    if (*name == '.') td_append(&text, "_dot_");
    else td_append_bytes(&text, name, 1);
  td_append(&text, "_");
  return text.data;
}

void td_append_prototype(td_text *out, const td_exported *e) {
  const td_signature *signature = td_exported_signature(e, 0);
  td_append(out, "const char *%s(", e->name);
  for (int outputs = 0; outputs < 2; outputs++)
    for (int n = 0; n < signature->operand_count; n++)
      if (signature->operands[n].is_output == outputs && signature->operands[n].alias < 0)
        td_append(out, "const %s_array *%s, ", e->name, td_parameter_name(out->arena, signature->operands[n].name));
  for (int n = 0; n < e->number_count; n++)
    td_append(out, "%s %s, ", c_type(out->arena, e->numbers[n].dtype),
              td_parameter_name(out->arena, e->numbers[n].name));
  td_append(out, "void *stream)");
}

static void describe_operand(td_text *out, const td_exported *e, int index) {
  const td_signature *signature = td_exported_signature(e, 0);
  const td_operand *operand = &signature->operands[index];
  td_node *const *extents = td_block_args(e->traces[0]->binder->blocks[index], TD_BLOCK_EXTENTS);
  td_append(out, "     %s: %s, %s[", operand->name, operand->is_output ? "output" : "input",
            td_dtype_name(operand->dtype));
  for (int axis = 0; axis < operand->rank; axis++)
    td_append(out, "%s%s", axis ? ", " : "", td_expression_text(out->arena, signature, extents[axis]));
  td_append(out, "]");
  if (operand->alias >= 0) td_append(out, ", written in place of %s", signature->operands[operand->alias].name);
  const td_array *example = e->example->arrays[index];
  if (operand->alias < 0 && operand->rank) {
    td_append(out, "; made for shape %s and strides [", td_array_shape_text(example).text);
    for (int axis = 0; axis < operand->rank; axis++)
      td_append(out, "%s%" PRId64, axis ? ", " : "", example->strides[axis]);
    td_append(out, "]");
  }
  td_append(out, "\n");
}

static void describe_number(td_text *out, const td_exported *e, const td_symbol *number) {
  const td_signature *signature = td_exported_signature(e, 0);
  td_append(out, "     %s: %s", number->name, td_dtype_name(number->dtype));
  if (td_dtype_in(number->dtype, TD_FLOAT) && td_dtype_size(number->dtype) < 4) td_append(out, ", as its bits");
  int size = td_find_symbol(signature->sizes, signature->size_count, number->name);
  if (size >= 0) td_append(out, "; made for %" PRId64, e->example->sizes[size]);
  td_append(out, "\n");
}

void td_write_export_header(td_text *out, const td_exported *e) {
  const td_signature *signature = td_exported_signature(e, 0);
  const char *name = e->name;
  int rank = 1;
  for (int n = 0; n < signature->operand_count; n++) rank = (int)td_larger(rank, signature->operands[n].rank);
  td_append(out, TD_EXPORT_MARK " (format 1) for %s. It needs NVIDIA's driver and nothing else.\n", e->targets);
  if (e->left_out) td_append(out, "   Left out, since the NVRTC that made it lacks them: %s.\n", e->left_out);
  td_append(out, "   Build its .c file as C11 with gcc or clang, and link with -pthread -ldl -lm. */\n");
  td_append(out, "#ifndef TANDEM_EXPORTED_%s\n#define TANDEM_EXPORTED_%s\n\n", name, name);
  td_append(out, "#include <stdbool.h>\n#include <stdint.h>\n\n#ifdef __cplusplus\nextern \"C\" {\n#endif\n\n");
  td_append(out,
            "/* A view of device memory. Strides count elements; entries past an operand's rank are not read. */\n");
  td_append(out, "typedef struct %s_array {\n  void *data;\n  int64_t shape[%d], strides[%d];\n} %s_array;\n\n", name,
            rank, rank, name);
  td_append(
      out,
      "/* Checks the arguments, and queues the kernel on a CUstream or cudaStream_t of the thread's current context.\n"
      "   Returns NULL, or a message that lasts until the thread's next failure. Any thread may call it.\n");
  for (int n = 0; n < signature->operand_count; n++) describe_operand(out, e, n);
  for (int n = 0; n < e->number_count; n++) describe_number(out, e, &e->numbers[n]);
  const td_binder *binder = e->traces[0]->binder;
  for (int n = 0; n < binder->check_count; n++)
    if (binder->checks[n]->op == TD_OP_REQUIRE)
      td_append(out, "     It needs %s\n", td_expression_text(out->arena, signature, binder->checks[n]->args[0]));
  td_append(out, " */\n");
  td_append_prototype(out, e);
  td_append(out, ";\n\n/* Loads the kernel into the current context, which its first call there does otherwise. */\n");
  td_append(out, "const char *%s_load(void);\n", name);
  td_append(
      out,
      "/* Unloads it from the current context, where no call may be running. Do so before destroying a context. */\n");
  td_append(out, "void %s_unload(void);\n\n#ifdef __cplusplus\n}\n#endif\n\n#endif\n", name);
}
