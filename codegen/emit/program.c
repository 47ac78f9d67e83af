/* The whole source: definitions, the entry's parameters, and the body. */
#include "codegen/emit/emit.h"
#include "codegen/rewrite.h"

static void define_what_is_used(td_writer *w, td_text *out) {
  const td_target *target = w->c->target;
  static const td_scalar_override none[] = {{NULL, NULL}};
  td_append(out, "%s", target->syntax->dialect);
  td_scalar_source(out, w->functions, w->function_count,
                   target->overrides ? target->overrides(target->generation) : none);
  td_append(out, "%s", target->syntax->prelude);
  for (int i = 0; i < TD_INSTRUCTION_COUNT; i++)
    if (w->instructions[i] && target->instructions[i].definition)
      td_append(out, "%s", target->instructions[i].definition);
  for (int i = 0; target->atomics[i].use; i++)
    if (w->atomics >> i & 1 && target->atomics[i].definition) td_append(out, "%s", target->atomics[i].definition);
  for (int i = 0; i < w->form_count; i++) w->forms[i]->unit->define(out, TD_FORMAT(w, "multiply%d", i), w->forms[i]);
}

static void add_parameter(td_writer *w, td_text *out, td_parameter parameter, const char *spelling, const char *name) {
  td_program *program = w->c->program;
  td_append(out, "%s\n    %s", program->parameter_count ? "," : "", td_spell(w, spelling, 1, &name));
  TD_PUSH(w->c->arena, program->parameters, program->parameter_count) = parameter;
}

static td_node **write_parameters(td_writer *w, td_text *out, int *count) {
  td_compiler *c = w->c;
  const td_source_syntax *syntax = c->target->syntax;
  td_node **scalars = NULL;
  for (int i = 0; i < TD_RESULT_COUNT; i++)
    TD_PUSH(c->arena, scalars, *count) = c->kernel->args[i] ? c->kernel->args[i] : i64(c->ir, 0);
  for (int i = 0; i < w->parameter_count; i++) {
    td_node *node = w->parameters[i];
    td_parameter parameter = {.kind = TD_PARAMETER_ARRAY, .index = node->attrs.index, .dtype = node->type.dtype};
    const char *spelling = syntax->pointer_parameter;
    if (node->op == TD_OP_TENSOR_MAP) {
      parameter = (td_parameter){.kind = TD_PARAMETER_TENSOR_MAP, .map = *node->attrs.tensor_map};
      spelling = syntax->map_parameter;
    } else if (node->op != TD_OP_ARRAY) {
      parameter.kind = TD_PARAMETER_SCALAR, parameter.index = *count;
      TD_PUSH(c->arena, scalars, *count) = node;
      spelling = TD_FORMAT(w, "%s $0", td_type_name(w, &node->type));
    } else if (node->attrs.index < 0) {
      parameter.kind = node->attrs.index == TD_LOG_OPERAND     ? TD_PARAMETER_LOG
                       : node->attrs.index == TD_PARTS_OPERAND ? TD_PARAMETER_WORKSPACE
                                                               : TD_PARAMETER_COUNTER;
      spelling = syntax->plain_parameter;
    }
    add_parameter(w, out, parameter, spelling, td_use(w, node));
  }
  if (c->program->workspace_bytes)
    add_parameter(w, out, (td_parameter){.kind = TD_PARAMETER_WORKSPACE}, syntax->plain_parameter, "workspace");
  return scalars;
}

static void write_setup(td_writer *w, td_text *out, const char *part_bytes) {
  const td_target *target = w->c->target;
  td_program *program = w->c->program;
  if (program->shared_bytes) {
    const char *bytes = TD_FORMAT(w, "%lld", (long long)program->shared_bytes);
    td_line(out, "%s;", td_spell(w, target->syntax->shared_declaration, TD_TEXTS("shared", bytes)));
  }
  if (program->workspace_bytes)
    td_line(out, "workspace += %s + (td_i64)%s * %lld;", part_bytes, target->instructions[TD_DO_BLOCK].use,
            (long long)program->workspace_bytes);
  for (int i = 0; target->syntax->pointer_setup && i < w->parameter_count; i++)
    if (program->parameters[i].kind == TD_PARAMETER_ARRAY)
      td_line(out, "%s;", td_spell(w, target->syntax->pointer_setup, TD_TEXTS(td_use(w, w->parameters[i]))));
  if (target->declares_shared) program->shared_bytes = 0;
}

td_node **td_emit_program(td_compiler *c, int *count) {
  td_program *program = c->program;
  td_writer w = {.c = c, .body = {.arena = c->arena, .indent = 1}};
  td_write_region(&w, c->kernel->body, td_count_uses(c->ir));
  td_node *parts_end = c->kernel->args[TD_RESULT_PART_BYTES];
  const char *part_bytes = program->workspace_bytes && parts_end ? td_use(&w, parts_end) : "0";

  td_text out = {.arena = c->arena};
  program->entry = TD_FORMAT(&w, "%s_kernel", td_identifier(&w, c->ir->signature->name));
  program->threads = td_thread_count(c) + c->producer_threads;
  define_what_is_used(&w, &out);
  const char *threads = TD_FORMAT(&w, "%d", program->threads),
             *fit = TD_FORMAT(&w, "%d", c->dot_count ? 1 : c->blocks_to_fit);
  td_append(&out, "\n%s(", td_spell(&w, c->target->syntax->entry, TD_TEXTS(program->entry, threads, fit)));
  td_node **scalars = write_parameters(&w, &out, count);
  td_open(&out, ")");
  write_setup(&w, &out, part_bytes);
  if (w.body.length) td_append_bytes(&out, w.body.data, w.body.length);
  td_close(&out);
  program->source = out.data;
  return scalars;
}
