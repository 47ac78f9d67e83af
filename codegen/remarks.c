#include <string.h>

#include "codegen/memory.h"

enum { DEEPEST_SEARCH = 8 };

static const char *const advice[] = {
#define X(id, text) text,
    TD_REMARKS(X)
#undef X
};

/* The operand, scratch or named value that a node moves or was made from; NULL if none is near. */
static const char *name_behind(const td_compiler *c, const td_node *node, int depth) {
  if (node->op == TD_OP_ARRAY) return node->attrs.index < 0 ? NULL : c->ir->signature->operands[node->attrs.index].name;
  if (node->name && node->type.rank) return node->name;
  const char *name = NULL;
  for (int i = 0; depth && !name && i < node->arg_count; i++) {
    const td_node *arg = node->args[i];
    if (arg && (arg->type.rank || arg->op == TD_OP_ARRAY)) name = name_behind(c, arg, depth - 1);
  }
  return name;
}

static void write_subject(td_text *out, const td_compiler *c, const td_node *node) {
  bool is_dot = node->op == TD_OP_DOT;
  for (int i = 0; i < 1 + is_dot; i++) {
    const char *name = name_behind(c, is_dot ? node->args[i] : node, DEEPEST_SEARCH);
    if (name) td_append(out, "%s\"%s\"", out->length ? " by " : "", name);
  }
  td_append(out, "%s", out->length ? ": " : "");
}

void td_remark_on(td_compiler *c, td_remark_kind kind, const td_node *subject, const char *format, ...) {
  td_text text = {.arena = c->arena};
  if (subject) write_subject(&text, c, subject);
  va_list args;
  va_start(args, format);
  td_append_list(&text, format, args);
  va_end(args);
  td_program *program = c->program;
  td_loc loc = c->ir->at.loc;
  for (int i = 0; i < program->remark_count; i++)
    if (program->remarks[i].loc.line == loc.line && strcmp(program->remarks[i].text, text.data) == 0) return;
  TD_PUSH(c->arena, program->remarks, program->remark_count) = (td_remark){kind, loc, text.data, advice[kind]};
}
