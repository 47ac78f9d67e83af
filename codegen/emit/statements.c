/* Statements, each under the line of the kernel that it came from. */
#include <string.h>

#include "codegen/emit/emit.h"

enum { LONGEST_INLINE = 60, USE_HORIZON = 12 };

/* NVRTC copies the name into the PTX with no escapes, so only plain characters may stand in it. */
static const char *plain_path(td_writer *w, const char *path) {
  char *plain = td_arena_string(w->c->arena, path);
  for (char *at = plain; *at; at++)
    if (*at == '"' || *at == '\\' || (unsigned char)*at < ' ') *at = '_';
  return plain;
}

static void mark_line(td_writer *w, td_loc loc) {
  bool same_file = loc.file && w->next_line.file && strcmp(loc.file, w->next_line.file) == 0;
  if (loc.file && loc.line > 0 && (!same_file || loc.line != w->next_line.line)) {
    td_append(&w->body, "#line %d%s", loc.line, same_file ? "" : " ");
    if (!same_file) td_append_quoted(&w->body, plain_path(w, loc.file));
    td_append(&w->body, "\n");
    w->next_line = loc;
  }
  w->next_line.line++;
}

static void write_line(td_writer *w, const td_node *node, const char *text) {
  mark_line(w, node->loc);
  td_line(&w->body, "%s;", text);
}

static void write_block(td_writer *w, const td_node *node, const char *head, const td_region *region, const int *uses) {
  mark_line(w, node->loc);
  td_open(&w->body, "%s", head);
  td_write_region(w, region, uses);
  td_close(&w->body);
  w->next_line.line++;
}

/* What a compiler hoists out of the loop over tasks takes registers that a held row cannot spare. So where the launch
   is sure to have a cluster for each task, there is no loop. */
static bool runs_once(const td_compiler *c, const td_node *loop) {
  const td_program *program = c->program;
  bool may_share_tasks =
      program->persistent || program->workspace_bytes || program->has_phases || c->facts->has_large_size;
  return td_has_flag(loop, TD_FLAG_TASKS) && c->blocks_to_fit && !may_share_tasks;
}

static void write_for(td_writer *w, const td_node *loop, const int *uses) {
  const char *begin = td_use(w, loop->args[0]), *end = td_use(w, loop->args[1]), *step = td_use(w, loop->args[2]);
  const char *index = td_new_name(w, loop), *next = TD_FORMAT(w, "%s += %s", index, step);
  if (runs_once(w->c, loop)) {
    write_line(w, loop, TD_FORMAT(w, "%s %s = %s", td_type_name(w, &loop->type), index, begin));
    write_block(w, loop, TD_FORMAT(w, "if (%s < %s)", index, end), loop->body, uses);
    return;
  }
  if (td_range_of(w->c->ranges, loop).high > INT64_MAX - td_range_of(w->c->ranges, loop->args[2]).high)
    next = td_spell(w, "$0 = (td_u64)$1 - (td_u64)$0 > (td_u64)$2 ? $0 + $2 : $1", TD_TEXTS(index, end, step));
  if (loop->arg_count > TD_FOR_NEXT) next = TD_FORMAT(w, "%s = %s", index, td_use(w, loop->args[TD_FOR_NEXT]));
  const char *head =
      td_spell(w, "for ($0 $1 = $2; $1 < $3; $4)", TD_TEXTS(td_type_name(w, &loop->type), index, begin, end, next));
  write_block(w, loop, head, loop->body, uses);
}

static void write_var(td_writer *w, const td_node *var) {
  td_type element = td_scalar_type(var->type.dtype);
  const char *type = td_type_name(w, &element), *name = td_new_name(w, var);
  write_line(w, var,
             var->type.rank ? TD_FORMAT(w, "%s %s[%d]%s", type, name, var->type.shape[0],
                                        td_has_flag(var, TD_FLAG_OVERWRITE) ? "" : " = {0}")
                            : TD_FORMAT(w, "%s %s = 0", type, name));
}

static bool is_same_form(const td_matrix_form *x, const td_matrix_form *y) {
  return x->unit == y->unit && x->columns == y->columns && x->steps == y->steps &&
         memcmp(&x->a, &y->a, sizeof x->a) == 0 && memcmp(&x->b, &y->b, sizeof x->b) == 0;
}

static void write_multiply(td_writer *w, const td_node *node) {
  const td_matrix_form *form = &node->attrs.mma->form;
  int number = 0;
  while (number < w->form_count && !is_same_form(w->forms[number], form)) number++;
  if (number == w->form_count) TD_PUSH(w->c->arena, w->forms, w->form_count) = form;
  td_text call = {.arena = w->c->arena};
  td_append(&call, "multiply%d(%s + %d", number, td_use(w, node->args[0]), node->attrs.register_number);
  for (int i = 1; i < node->arg_count; i++) td_append(&call, ", %s", td_use(w, node->args[i]));
  td_append(&call, ")");
  write_line(w, node, call.data);
}

static const char *guarded(td_writer *w, td_node *condition, const char *text) {
  return is_number(condition, true) ? text : TD_FORMAT(w, "if (%s) %s", td_use(w, condition), text);
}

/* A value may be written inside its one use if that follows soon, and nothing that could change it comes between. */
static bool can_inline(const td_node *node, const int *uses) {
  /* Inside a select, an approximation would cost a branch, since the compiler will not speculate its assembly. */
  if (uses[node->id] != 1 || td_is_approximate(node->op)) return false;
  if (node->op == TD_OP_PART || node->op == TD_OP_JOIN) return true;
  if (td_ops[node->op].op_class != TD_PURE && node->op != TD_OP_GET) return false;
  const td_node *next = node->next;
  for (int distance = 0; next && distance < USE_HORIZON; distance++, next = next->next) {
    for (int i = 0; i < next->arg_count; i++)
      if (next->args[i] == node)
        return next->loc.line == node->loc.line && !next->body && next->op != TD_OP_POINTER &&
               (node->op != TD_OP_GET || next->op == TD_OP_SET);
    if (td_ops[next->op].op_class == TD_EFFECT) break;
  }
  return false;
}

static void write_value(td_writer *w, const td_node *node, const int *uses) {
  const char *inner = can_inline(node, uses) ? td_expression(w, node, true) : NULL;
  if (inner && strlen(inner) <= LONGEST_INLINE) {
    td_remember(w->c->arena, &w->texts, node, (char *)inner);
    return;
  }
  const char *value = td_expression(w, node, false);
  /* Not const: NVRTC would try each integer as a constant expression, back through all that it is made from. */
  if (uses[node->id]) value = TD_FORMAT(w, "%s %s = %s", td_type_name(w, &node->type), td_new_name(w, node), value);
  write_line(w, node, value);
}

static void write_node(td_writer *w, td_node *node, const int *uses) {
  switch (node->op) {
  case TD_OP_SCRATCH:
  case TD_OP_POINTER: break;
  case TD_OP_VAR: write_var(w, node); break;
  case TD_OP_SET:
    write_line(w, node, TD_FORMAT(w, "%s = %s", td_register_text(w, node), td_use(w, node->args[1])));
    break;
  case TD_OP_PUT: {
    const char *value = td_use(w, node->args[2]), *place = td_pointee(w, node->args[0], &node->args[2]->type);
    write_line(w, node, guarded(w, node->args[1], TD_FORMAT(w, "%s = %s", place, value)));
    break;
  }
  case TD_OP_IF:
    write_block(w, node, TD_FORMAT(w, "if (%s)", td_use(w, node->args[0])), node->body, uses);
    if (node->other && node->other->first) write_block(w, node, "else", node->other, uses);
    break;
  case TD_OP_FOR: write_for(w, node, uses); break;
  case TD_OP_LOOP: write_block(w, node, "for (;;)", node->body, uses); break;
  case TD_OP_LEAVE: write_line(w, node, guarded(w, node->args[0], "break")); break;
  case TD_OP_BARRIER:
    write_line(w, node, td_call_text(w, TD_DO_BARRIER, TD_NODES(i32(w->c->ir, td_thread_count(w->c)))));
    break;
  case TD_OP_MULTIPLY: write_multiply(w, node); break;
  default: write_value(w, node, uses);
  }
}

void td_write_region(td_writer *w, const td_region *region, const int *uses) {
  TD_EACH(node, region) {
    w->c->ir->at.loc = node->loc;
    write_node(w, node, uses);
  }
}
