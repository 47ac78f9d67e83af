/* An export's .c file: the library's own declarations of the driver and scalar ops, the kernel's checks, formulas and
   cubins, and a launcher that is the same for every kernel. */
#include <inttypes.h>
#include <string.h>

#include "blockspec/proofs.h"
#include "codegen/codegen.h"
#include "core/base/integer.h"
#include "core/ir/ref.h"
#include "core/ir/text/print.h"
#include "cuda/target.h"
#include "runtime/launch.h"
#include "tools/export/export.h"
#include "tools/tune/sizes.h"

static const char driver_text[] = {
#include "embed/cuda/api.h.inc"
};
static const char function_text[] = {
#include "embed/cuda/function.h.inc"
};
static const char integer_text[] = {
#include "embed/core/base/integer.h.inc"
};
static const char strided_text[] = {
#include "embed/core/strided.h.inc"
};
static const char dialect_text[] = {
#include "embed/core/scalar/dialect.h.inc"
};
static const char tables_text[] = {
#include "embed/tools/export/tables.c.in.inc"
};
static const char launcher_text[] = {
#include "embed/tools/export/launcher.c.in.inc"
};

typedef struct writer {
  const td_exported *e;
  td_arena *arena;
  td_text *out;
  const char **functions; /* the scalar ops that the formulas call */
  int function_count;
} writer;

/* What it includes of ours has been written before it. */
static void append_file(td_text *out, const char *text) {
  for (const char *next; *text; text = next) {
    next = strchr(text, '\n') + 1;
    if (strncmp(text, "#include \"", 10) != 0) td_append_bytes(out, text, (size_t)(next - text));
  }
  td_append(out, "\n");
}

static const char *quoted(td_arena *arena, const char *string) {
  td_text text = {.arena = arena};
  td_append_quoted(&text, string);
  return text.data;
}

static const char *from_bits(td_arena *arena, td_dtype dtype, const char *bits) {
  if (dtype == TD_F32) return td_arena_format(arena, "TD_FLOAT32((uint32_t)%s)", bits);
  if (dtype == TD_F64) return td_arena_format(arena, "TD_FLOAT64(%s)", bits);
  return td_arena_format(arena, "(td_%s)%s", td_dtype_name(dtype), bits);
}

/* Bytes above the dtype's own are never read. */
static const char *to_bits(td_arena *arena, td_dtype dtype, const char *value) {
  return td_arena_format(arena, "%s(%s)",
                         dtype == TD_F32   ? "TD_BITS32"
                         : dtype == TD_F64 ? "TD_BITS64"
                                           : "(uint64_t)",
                         value);
}

static const char *step_text(writer *w, const td_formula_step *step) {
  td_text text = {.arena = w->arena};
  switch (step->op.op) {
  case TD_OP_CONST: td_append(&text, "0x%" PRIx64 "u", step->bits); break;
  case TD_OP_SIZE: td_append(&text, "call->sizes[%d]", step->index); break;
  case TD_OP_SCALAR: td_append(&text, "call->scalars[%d]", step->index); break;
  case TD_OP_PHASE: td_append(&text, "call->phase"); break;
  case TD_OP_STRIDE: td_append(&text, "call->arrays[%d]->strides[%d]", step->index, step->axis); break;
  default: {
    const char *function = td_scalar_name(w->arena, step->op);
    TD_PUSH(w->arena, w->functions, w->function_count) = function;
    for (int n = 0; n < td_ops[step->op.op].arity; n++) td_append(&text, "%sv%d", n ? ", " : "", step->args[n]);
    return td_arena_format(w->arena, "%s(%s)", function, text.data);
  }
  }
  return from_bits(w->arena, step->op.result, text.data);
}

static void write_formula(writer *w, const td_formula *formula) {
  for (int n = 0; n < formula->step_count; n++)
    td_line(w->out, "const td_%s v%d = %s;", td_dtype_name(formula->steps[n].op.result), n,
            step_text(w, &formula->steps[n]));
  for (int n = 0; n < formula->result_count; n++) {
    int step = formula->results[n];
    td_line(w->out, "results[%d] = %s;", n,
            to_bits(w->arena, formula->steps[step].op.result, td_arena_format(w->arena, "v%d", step)));
  }
}

static void write_sizes_and_scalars(writer *w, const td_binder *binder) {
  const td_signature *signature = binder->signature;
  td_line(w->out, "call->size_count = %d;", signature->size_count);
  for (int n = 0; n < signature->size_count; n++) {
    const td_size_origin *origin = td_origin_of_size(binder, n);
    const char *name = signature->sizes[n].name;
    if (origin)
      td_line(w->out, "call->sizes[%d] = call->arrays[%d]->shape[%d]; /* %s */", n, origin->operand, origin->axis,
              name);
    else if (!binder->is_used[n]) td_line(w->out, "call->sizes[%d] = 0;", n);
    else
      td_line(w->out,
              "if ((call->sizes[%d] = (int64_t)call->numbers[%d]) < 0) return tdx_fail(\"the size %s is negative\");",
              n, td_find_symbol(w->e->numbers, w->e->number_count, name), name);
  }
  for (int n = 0; n < signature->scalar_count; n++)
    td_line(w->out, "call->scalars[%d] = call->numbers[%d];", n,
            td_find_symbol(w->e->numbers, w->e->number_count, signature->scalars[n].name));
}

/* The binder's own checks, in its order. */
static void write_checks(writer *w, const td_binder *binder) {
  const td_signature *signature = binder->signature;
  for (int n = 0; n < signature->operand_count; n++)
    for (int axis = 0; axis < signature->operands[n].rank; axis++) {
      const char *rule =
          td_expression_text(w->arena, signature, td_block_args(binder->blocks[n], TD_BLOCK_EXTENTS)[axis]);
      const char *given = td_arena_format(w->arena, "call->arrays[%d]->shape[%d]", n, axis);
      int result = binder->first_extent[n] + axis;
      td_line(w->out, "if (%s != (int64_t)results[%d])", given, result);
      td_line(w->out, "  return tdx_wrong_extent(\"%s\", %d, %s, %s, results[%d]);", signature->operands[n].name, axis,
              given, quoted(w->arena, rule), result);
    }
  td_line(w->out, "call->points = 1;");
  for (int n = 0; n < binder->check_count; n++) {
    const td_node *check = binder->checks[n];
    if (check->op == TD_OP_REQUIRE)
      td_line(w->out, "if (!results[%d]) return tdx_fail(\"the call breaks a requirement: %%.250s\", %s);", n,
              quoted(w->arena, check->attrs.text));
    else
      td_line(w->out, "if (!tdx_add_axis(call, results[%d])) return tdx_fail(\"the grid is negative, or too large\");",
              n);
  }
}

static void write_start_check(writer *w, const td_ir *bound, const td_fixed_start *fixed) {
  td_node **values = NULL;
  int count = 0, operand = fixed->array->attrs.index;
  TD_PUSH(w->arena, values, count) = fixed->start;
  td_text runs = {.arena = w->arena};
  td_append(&runs, "call->points");
  for (int axis = 0; axis < bound->signature->operands[operand].rank; axis++) td_append(&runs, " && shape[%d]", axis);
  for (int n = 0; n < fixed->guard_count; n++) {
    const td_node *owner = fixed->guards[n]->owner;
    if (owner->op == TD_OP_IF) td_append(&runs, " && %sresults[%d]", fixed->guards[n] == owner->body ? "" : "!", count);
    else td_append(&runs, " && (int64_t)results[%d] < (int64_t)results[%d]", count, count + 1);
    TD_PUSH(w->arena, values, count) = owner->args[0];
    if (owner->op == TD_OP_FOR) TD_PUSH(w->arena, values, count) = owner->args[1];
  }
  td_open(w->out, "%s", "");
  td_line(w->out, "uint64_t results[%d];", count);
  write_formula(w, td_formula_new(w->arena, bound, values, count));
  td_line(w->out, "const int64_t start = (int64_t)results[0], *shape = call->arrays[%d]->shape;", operand);
  td_line(w->out, "if (%s && (start < %" PRId64 " || start >= shape[%d] - %" PRId64 "))", runs.data, fixed->least,
          fixed->dim, fixed->reach);
  td_line(w->out, "  return tdx_outside(%s, %d, \"%s\", %d, start, shape);",
          quoted(w->arena, fixed->loc.file ? fixed->loc.file : "kernel"), fixed->loc.line,
          bound->signature->operands[operand].name, fixed->dim);
  td_close(w->out);
}

static void write_start_checks(writer *w, int trace) {
  const td_ir *bound = w->e->traces[trace]->bound;
  int count;
  const td_fixed_start *starts = td_fixed_starts(w->arena, bound, &count);
  td_open(w->out, "\nstatic const char *tdx_check_starts_%d(const tdx_call *call)", trace);
  td_line(w->out, "(void)call;");
  for (int n = 0; n < count; n++) write_start_check(w, bound, &starts[n]);
  td_line(w->out, "return NULL;");
  td_close(w->out);
}

static void write_binder(writer *w, int trace) {
  const td_binder *binder = w->e->traces[trace]->binder;
  write_start_checks(w, trace);
  td_open(w->out, "\nstatic const char *tdx_bind_%d(tdx_call *call)", trace);
  write_sizes_and_scalars(w, binder);
  if (binder->result_count) td_line(w->out, "uint64_t results[%d];", binder->result_count);
  write_formula(w, binder->formula);
  write_checks(w, binder);
  td_line(w->out, "return tdx_check_starts_%d(call);", trace);
  td_close(w->out);
}

static void write_parameter(writer *w, const td_parameter *p) {
  const td_tensor_map *m = &p->map;
  if (p->kind == TD_PARAMETER_TENSOR_MAP)
    td_line(w->out, "{TDX_MAP, %d, %d, %d, {%d, %d, %d, %d, %d}, {%d, %d, %d, %d, %d}, %d},", m->operand, m->rank,
            m->swizzle, m->axes[0], m->axes[1], m->axes[2], m->axes[3], m->axes[4], m->box[0], m->box[1], m->box[2],
            m->box[3], m->box[4], td_cuda_float_type(m));
  else
    td_line(w->out, "{.kind = %s, .index = %d},",
            p->kind == TD_PARAMETER_ARRAY       ? "TDX_ARRAY"
            : p->kind == TD_PARAMETER_SCALAR    ? "TDX_SCALAR"
            : p->kind == TD_PARAMETER_WORKSPACE ? "TDX_WORKSPACE"
                                                : "TDX_NULL",
            p->index);
}

static void close_table(writer *w) {
  w->out->indent--;
  td_line(w->out, "};");
}

/* C has no empty tables, so each ends with a row that is not used. */
static void write_program_parts(writer *w, int index) {
  const td_variant *variant = w->e->programs[index].variant;
  td_open(w->out, "\nstatic void tdx_formula_%d(const tdx_call *call, uint64_t *results)", index);
  td_line(w->out, "(void)call;");
  write_formula(w, variant->program.formula);
  td_close(w->out);
  td_open(w->out, "static const tdx_facts tdx_facts_%d[] =", index);
  for (int n = 0; n < td_exported_signature(w->e, 0)->operand_count; n++) {
    const td_operand_facts *f = &variant->key.facts.operands[n];
    td_line(w->out, "{%d, %d, %d, %d, %d},", f->unit_axis, f->alignment, f->row_multiple, f->forward, f->shares_memory);
  }
  td_line(w->out, "{0},");
  close_table(w);
  td_open(w->out, "static const tdx_parameter tdx_parameters_%d[] =", index);
  for (int n = 0; n < variant->program.parameter_count; n++) write_parameter(w, &variant->program.parameters[n]);
  td_line(w->out, "{0},");
  close_table(w);
  td_line(w->out, "static _Alignas(16) const unsigned char tdx_cubin_%d[%zu];", index,
          w->e->programs[index].binary.size);
}

static void write_programs(writer *w) {
  td_open(w->out, "\nstatic const tdx_program tdx_programs[] =");
  for (int n = 0; n < w->e->program_count; n++) {
    const td_variant *variant = w->e->programs[n].variant;
    const td_program *p = &variant->program;
    int cluster = (int)td_larger(p->cluster, 1);
    td_line(w->out, "{%d, tdx_cubin_%d, %s, {%d, %d, %" PRId64 ", %d}, %d, %d, %d, %" PRId64 ", %d,",
            variant->key.target.capability, n, quoted(w->arena, p->entry), p->threads, cluster, p->shared_bytes,
            p->overlap, p->persistent && !p->draws_tasks, variant->key.facts.has_zero_size,
            variant->key.facts.has_large_size, p->workspace_bytes * cluster, p->has_phases ? TD_PHASE_COUNT : 1);
    td_line(w->out, " tdx_bind_%d, tdx_formula_%d, tdx_facts_%d, tdx_parameters_%d, %d},", w->e->programs[n].trace, n,
            n, n, p->parameter_count);
  }
  close_table(w);
}

static int trace_of(const writer *w, int form) { return w->e->programs[w->e->forms[form].program].trace; }

static bool has_bucket(const writer *w, int form) {
  const td_choice *choice = w->e->forms[form].choice;
  return choice && (choice->size_count || trace_of(w, form));
}

/* A config with a trace of its own serves the sizes at which it was checked, but for those that only count blocks. */
static void write_checked_sizes(writer *w, int trace, const td_choice *choice) {
  const td_size_uses *uses = td_find_size_uses(w->arena, w->e->traces[trace]->bound);
  const td_signature *given = td_exported_signature(w->e, 0), *own = td_exported_signature(w->e, trace);
  int64_t checked[TD_MAX_SIZES];
  bool is_indexed_alike = own->size_count == given->size_count;
  for (int n = 0; n < given->size_count; n++) {
    checked[n] = td_checked_size(choice, given->sizes[n].name);
    is_indexed_alike = is_indexed_alike && !strcmp(own->sizes[n].name, given->sizes[n].name);
  }
  for (int n = 0; n < given->size_count; n++) {
    if (is_indexed_alike && uses->is_free[n]) continue;
    td_text differs = {.arena = w->arena};
    td_append(&differs, "sizes[%d] != %" PRId64, n, checked[n]);
    for (int twin = 0; is_indexed_alike && !uses->is_stepped[n] && twin < given->size_count; twin++)
      if (uses->is_free[twin] && checked[twin] == checked[n])
        td_append(&differs, " && sizes[%d] != sizes[%d]", n, twin);
    td_line(w->out, "if (%s) return false;", differs.data);
  }
}

static void write_bucket(writer *w, int form, const td_choice *choice) {
  td_open(w->out, "\nstatic bool tdx_bucket_%d(const int64_t *sizes)", form);
  for (int n = 0; n < choice->size_count; n++) {
    uint64_t most = (uint64_t)1 << choice->sizes[n].power;
    int index = choice->sizes[n].index;
    td_line(w->out, "if (sizes[%d] < %" PRIu64 " || sizes[%d] > %" PRIu64 ") return false;", index,
            most > 1 ? most / 2 + 1 : 0, index, most > INT64_MAX ? (uint64_t)INT64_MAX : most);
  }
  if (trace_of(w, form)) write_checked_sizes(w, trace_of(w, form), choice);
  td_line(w->out, "(void)sizes;");
  td_line(w->out, "return true;");
  td_close(w->out);
}

static void write_forms(writer *w) {
  const td_exported_form *forms = w->e->forms;
  for (int n = 0; n < w->e->form_count; n++)
    if (has_bucket(w, n)) write_bucket(w, n, forms[n].choice);
  td_open(w->out, "\nstatic const tdx_form tdx_forms[] =");
  for (int n = 0; n < w->e->form_count; n++) {
    const td_choice *choice = forms[n].choice;
    td_line(w->out, "{%d, %s, %s},", forms[n].program, choice ? quoted(w->arena, choice->device) : "NULL",
            has_bucket(w, n) ? td_arena_format(w->arena, "tdx_bucket_%d", n) : "NULL");
  }
  close_table(w);
}

static void write_operands(writer *w) {
  const td_signature *signature = td_exported_signature(w->e, 0);
  td_open(w->out, "static const tdx_operand tdx_operands[] =");
  for (const td_operand *o = signature->operands; o < signature->operands + signature->operand_count; o++)
    td_line(w->out, "{\"%s\", %d, %d, %d, %d},", o->name, o->rank, td_dtype_size(o->dtype), o->is_output, o->alias);
  td_line(w->out, "{0},");
  close_table(w);
}

static void write_entries(writer *w) {
  const td_exported *e = w->e;
  const td_signature *signature = td_exported_signature(e, 0);
  td_append_prototype(w->out, e);
  td_open(w->out, "%s", "");
  td_line(w->out, "tdx_call call = {.stream = stream};");
  for (int n = 0; n < signature->operand_count; n++) {
    const td_operand *given = &signature->operands[signature->operands[n].alias < 0 ? n : signature->operands[n].alias];
    td_line(w->out, "call.arrays[%d] = %s;", n, td_parameter_name(w->arena, given->name));
  }
  for (int n = 0; n < e->number_count; n++)
    td_line(w->out, "call.numbers[%d] = %s;", n,
            to_bits(w->arena, e->numbers[n].dtype, td_parameter_name(w->arena, e->numbers[n].name)));
  td_line(w->out, "return tdx_run(&call);");
  td_close(w->out);
  td_append(w->out, "\nconst char *%s_load(void) { return tdx_load(&(tdx_loaded *){NULL}); }\n", e->name);
  td_append(w->out, "\nvoid %s_unload(void) { tdx_unload(); }\n", e->name);
}

static void write_cubin(td_text *out, int index, const td_binary *binary) {
  td_append(out, "\nstatic _Alignas(16) const unsigned char tdx_cubin_%d[%zu] = {", index, binary->size);
  for (size_t n = 0; n < binary->size; n++)
    td_append(out, "%s%d,", n % 40 ? "" : "\n", ((const unsigned char *)binary->data)[n]);
  td_append(out, "\n};\n");
}

static void write_limits(td_text *out, const td_exported *e) {
  int64_t sizes = 0, scalars = 0, parameters = 0, results = 1, maps = 0;
  for (int n = 0; n < e->trace_count; n++) {
    sizes = td_larger(sizes, td_exported_signature(e, n)->size_count);
    scalars = td_larger(scalars, td_exported_signature(e, n)->scalar_count);
  }
  for (int n = 0; n < e->program_count; n++) {
    const td_program *program = &e->programs[n].variant->program;
    int count = 0;
    for (int p = 0; p < program->parameter_count; p++) count += program->parameters[p].kind == TD_PARAMETER_TENSOR_MAP;
    maps = td_larger(maps, count);
    parameters = td_larger(parameters, program->parameter_count);
    results = td_larger(results, program->formula->result_count);
  }
  const struct {
    const char *name;
    int64_t value;
  } limits[] = {{"OPERANDS", td_exported_signature(e, 0)->operand_count},
                {"NUMBERS", e->number_count},
                {"SIZES", sizes},
                {"SCALARS", scalars},
                {"PROGRAMS", e->program_count},
                {"PARAMETERS", parameters},
                {"RESULTS", results},
                {"MAPS", maps},
                {"TASKS", TD_RESULT_TASKS},
                {"PART_BYTES", TD_RESULT_PART_BYTES},
                {"LARGE_SIZE", TD_LARGE_SIZE},
                {"LARGE_GRID", TD_LARGE_GRID},
                {"WORKSPACE_LIMIT", TD_WORKSPACE_LIMIT}};
  td_append(out, "\n#define TDX_NAME \"%s\"\n#define TDX_TARGETS %s\n", e->name, quoted(out->arena, e->targets));
  for (int n = 0; n < TD_COUNT(limits); n++)
    td_append(out, "#define TDX_%s %" PRId64 "\n", limits[n].name, limits[n].value);
  td_append(out, "typedef %s_array tdx_array;\n\n", e->name);
}

void td_write_export_source(td_text *out, const td_exported *e) {
  td_text kernel = {.arena = out->arena};
  writer w = {.e = e, .arena = out->arena, .out = &kernel};
  write_operands(&w);
  for (int n = 0; n < e->trace_count; n++) write_binder(&w, n);
  for (int n = 0; n < e->program_count; n++) write_program_parts(&w, n);
  write_programs(&w);
  write_forms(&w);
  td_append(&kernel, "\n%s\n", launcher_text);
  write_entries(&w);

  td_append(out, TD_EXPORT_MARK ". Its header says how to use it; the compiled kernels are at the end. */\n");
  td_append(out, "#if defined(__GNUC__) && !defined(__clang__)\n#pragma GCC optimize(\"fp-contract=off\")\n#endif\n\n");
  td_append(out, "#include \"%s\"\n\n", e->header);
  td_append(out, "#include <dlfcn.h>\n#include <pthread.h>\n#include <stdarg.h>\n#include <stdio.h>\n\n");
  append_file(out, driver_text);
  td_append(out, "static td_cuda_functions td_cu;\n\n");
  append_file(out, function_text);
  append_file(out, integer_text);
  append_file(out, strided_text);
  append_file(out, dialect_text);
  td_scalar_source(out, w.functions, w.function_count, NULL);
  write_limits(out, e);
  td_append(out, "%s\n%s", tables_text, kernel.data);
  for (int n = 0; n < e->program_count; n++) write_cubin(out, n, &e->programs[n].binary);
}
