#include "core/ir/text/print.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "core/ir/numbering.h"
#include "core/ir/ref.h"
#include "core/ir/scalar.h"
#include "core/ir/text/syntax.h"
#include "core/ir/trace.h"

const char *td_shape_text(td_arena *arena, const td_type *type) {
  td_text text = {.arena = arena};
  td_append(&text, "[");
  for (int axis = 0; axis < type->rank; axis++) {
    if (axis) td_append(&text, ", ");
    if (type->shape[axis]) td_append(&text, "%d", type->shape[axis]);
    else td_append(&text, "*");
  }
  td_append(&text, "]");
  return text.data;
}

const char *td_type_text(td_arena *arena, const td_type *type) {
  const char *dtype = type->dtype ? td_dtype_name(type->dtype) : "void";
  return type->rank ? td_arena_format(arena, "%s%s", dtype, td_shape_text(arena, type)) : dtype;
}

static const char *float_text(td_arena *arena, td_dtype dtype, td_bits bits) {
  double value = td_bits_to_double(dtype, bits);
  if (isinf(value)) return value < 0 ? "-inf" : "inf";
  if (isnan(value)) return bits == td_bits_from_double(dtype, NAN) ? "nan" : td_arena_format(arena, "0x%" PRIx64, bits);
  if (fabs(value) < 1e7 && value == trunc(value)) return td_arena_format(arena, "%.0f", value);
  char digits[48];
  for (int count = 1; count <= 17; count++) {
    snprintf(digits, sizeof digits, "%.*g", count, value);
    if (td_bits_from_double(dtype, strtod(digits, NULL)) == bits) break;
  }
  /* The program's locale may spell the decimal point in its own way. */
  size_t whole = strspn(digits, "-0123456789");
  if (!digits[whole] || digits[whole] == 'e') return td_arena_string(arena, digits);
  return td_arena_format(arena, "%.*s.%s", (int)whole, digits, strpbrk(digits + whole, "0123456789"));
}

const char *td_number_text(td_arena *arena, td_dtype dtype, td_bits bits) {
  if (td_dtype_in(dtype, TD_FLOAT)) return float_text(arena, dtype, bits);
  if (dtype == TD_BOOL) return bits ? "true" : "false";
  if (td_dtype_in(dtype, TD_SIGNED)) return td_arena_format(arena, "%" PRId64, td_bits_to_int(dtype, bits));
  return td_arena_format(arena, "%" PRIu64, bits);
}

static const char *symbol_name(const td_signature *signature, const td_node *leaf) {
  return (leaf->op == TD_OP_SIZE ? signature->sizes : signature->scalars)[leaf->attrs.index].name;
}

static void append_expression(td_text *out, const td_signature *signature, const td_node *node) {
  enum { ENOUGH = 200 };
  if (node->op == TD_OP_CONST) td_append(out, "%s", td_number_text(out->arena, node->type.dtype, node->attrs.bits));
  else if (td_is_leaf(node)) td_append(out, "%s", symbol_name(signature, node));
  else if (out->length > ENOUGH) td_append(out, "...");
  else {
    td_append(out, "%s(", td_ops[node->op].name);
    for (int i = 0; i < node->arg_count; i++) {
      if (i) td_append(out, ", ");
      append_expression(out, signature, node->args[i]);
    }
    td_append(out, ")");
  }
}

const char *td_expression_text(td_arena *arena, const td_signature *signature, const td_node *node) {
  td_text text = {.arena = arena};
  append_expression(&text, signature, node);
  return text.data;
}

typedef struct printer {
  td_text *out;
  td_arena *arena;
  const td_ir *ir;
  td_annotate_fn *annotate;
  void *user;
  bool with_names, with_lines;
  const char *file;   /* of the latest `source` line */
  const char **names; /* by id; NULL for a value that goes by its id */
} printer;

static int by_name_then_id(const void *first, const void *second) {
  const td_node *a = *(const td_node *const *)first, *b = *(const td_node *const *)second;
  int order = strcmp(a->name, b->name);
  return order ? order : a->id - b->id;
}

/* The first value of each name keeps it, and the others add their id. */
static void choose_names(printer *p) {
  const td_node **named = NULL;
  int count = 0;
  p->names = TD_NEW(p->arena, const char *, p->ir->node_count);
  TD_WALK(node, &p->ir->top)
    if (p->with_names && td_is_name(node->name) && !td_is_leaf(node)) TD_PUSH(p->arena, named, count) = node;
  if (count) qsort(named, (size_t)count, sizeof(const td_node *), by_name_then_id);
  for (int i = 0; i < count; i++) {
    bool taken = i > 0 && strcmp(named[i - 1]->name, named[i]->name) == 0;
    p->names[named[i]->id] = taken ? td_arena_format(p->arena, "%s~%d", named[i]->name, named[i]->id) : named[i]->name;
  }
}

static void print_value(printer *p, const td_node *node) {
  if (!node) td_append(p->out, "_");
  else if (td_is_leaf(node) && node->op == TD_OP_CONST) {
    td_dtype dtype = node->type.dtype;
    const char *number = td_number_text(p->arena, dtype, node->attrs.bits);
    if (dtype == TD_I64 || dtype == TD_BOOL) td_append(p->out, "%s", number);
    else td_append(p->out, "%s(%s)", td_dtype_name(dtype), number);
  } else if (td_is_leaf(node)) td_append(p->out, "$%s", symbol_name(p->ir->signature, node));
  else if (node->id < p->ir->node_count && p->names[node->id]) td_append(p->out, "%%%s", p->names[node->id]);
  else td_append(p->out, "%%%d", node->id);
}

static void print_values(printer *p, td_node *const *nodes, int count) {
  for (int i = 0; i < count; i++) {
    if (i) td_append(p->out, ", ");
    print_value(p, nodes[i]);
  }
}

static void print_arguments(printer *p, const td_node *node) {
  int count = node->arg_count;
  while (td_op_syntaxes[node->op].optional_to && count && !node->args[count - 1]) count--;
  if (count) td_append(p->out, " ");
  print_values(p, node->args, count);
}

static void print_list(printer *p, const char *word, const int32_t *values, int count) {
  td_append(p->out, " %s(", word);
  for (int i = 0; i < count; i++) td_append(p->out, i ? ", %d" : "%d", values[i]);
  td_append(p->out, ")");
}

static void print_set(printer *p, const char *word, unsigned axes) {
  int32_t members[TD_MAX_RANK], count = 0;
  for (int axis = 0; axis < TD_MAX_RANK; axis++)
    if (axes >> axis & 1) members[count++] = axis;
  print_list(p, word, members, count);
}

/* Writes at least `count` entries, and nothing if that is 0 and so are they all. */
static void print_per_axis(printer *p, const char *word, const int32_t *values, int count) {
  for (int axis = count; axis < TD_MAX_RANK; axis++)
    if (values[axis]) count = axis + 1;
  if (count) print_list(p, word, values, count);
}

static void print_block(printer *p, const td_node *block) {
  int rank = td_block_rank(block);
  for (int which = 0; which < TD_BLOCK_ARGS; which++) {
    td_node **args = td_block_args(block, (td_block_arg)which);
    bool needed = false;
    for (int d = 0; d < rank; d++)
      needed |= which == TD_BLOCK_EXTENTS || !td_is_const_int(args[d], NULL) || args[d]->attrs.bits;
    if (!needed) continue;
    td_append(p->out, " %s(", td_block_words[which]);
    print_values(p, args, rank);
    td_append(p->out, ")");
  }
  unsigned squeezed = 0;
  for (int d = 0; d < rank; d++) squeezed |= (unsigned)(block->attrs.axes[d] < 0) << d;
  if (squeezed) print_set(p, "squeezed", squeezed);
}

static void print_placement(printer *p, const td_attrs *attrs) {
  print_per_axis(p, "halo", attrs->halo, 0);
  print_per_axis(p, "halo_end", attrs->halo_end, 0);
  if (attrs->move_inside) print_set(p, "move_inside", attrs->move_inside);
  if (attrs->at_offset) print_set(p, "at_offset", attrs->at_offset);
}

static void print_axis_lists(printer *p, const td_node *node) {
  unsigned has = td_op_syntaxes[node->op].attributes;
  int count = node->op == TD_OP_VIEW ? node->arg_count - 1 : node->type.rank;
  int32_t axes[TD_MAX_RANK];
  for (int axis = 0; axis < TD_MAX_RANK; axis++) axes[axis] = (int32_t)node->attrs.axes[axis];
  print_per_axis(p, "axes", axes, has & TD_HAS_AXES ? count : 0);
  print_per_axis(p, "starts", node->attrs.starts, has & TD_HAS_STARTS ? count : 0);
  print_per_axis(p, "steps", node->attrs.steps, has & TD_HAS_STEPS ? count : 0);
}

static void print_attributes(printer *p, const td_node *node) {
  const td_attrs *attrs = &node->attrs;
  unsigned has = td_op_syntaxes[node->op].attributes;
  uint32_t flags = attrs->flags;
  if (attrs->combine) td_append(p->out, " combine(%s)", td_ops[attrs->combine].name);
  if (has & TD_HAS_AXIS || node->op == TD_OP_POINT || (attrs->axis && node->op != TD_OP_AXIS))
    td_append(p->out, " axis(%d)", attrs->axis);
  if (has & TD_HAS_STORAGE && flags & TD_FLAG_FILL_STATED) {
    td_append(p->out, " fill(%s)", td_number_text(p->arena, node->type.dtype, attrs->bits));
    flags &= ~(uint32_t)TD_FLAG_FILL_STATED;
  } else if (attrs->bits) td_append(p->out, " bits(0x%" PRIx64 ")", attrs->bits);
  for (int i = 0; attrs->transforms && i < attrs->transforms->count; i++) {
    const td_transform *transform = &attrs->transforms->transforms[i];
    print_list(p, td_transform_words[transform->kind], transform->values, transform->count);
  }
  for (int bit = 0; bit < 32; bit++)
    if (flags >> bit & 1 && td_flag_word(bit)) td_append(p->out, " %s", td_flag_word(bit));
  if (attrs->text) {
    td_append(p->out, " ");
    td_append_quoted(p->out, attrs->text);
  }
}

static void indent(printer *p) { td_append(p->out, "%*s", 2 * p->out->indent, ""); }

static void begin_line(printer *p, td_loc loc) {
  if (p->with_lines && loc.file && (!p->file || strcmp(p->file, loc.file) != 0)) {
    indent(p);
    td_append(p->out, "source ");
    td_append_quoted(p->out, p->file = loc.file);
    td_append(p->out, "\n");
  }
  indent(p);
}

static void print_line_number(printer *p, td_loc loc) {
  if (p->with_lines && loc.file && loc.line > 0) td_append(p->out, " @%d", loc.line);
}

static void print_node(printer *p, const td_node *node);

static void print_region(printer *p, const td_region *region) {
  td_append(p->out, " {\n");
  p->out->indent++;
  if (region)
    TD_EACH(node, region) print_node(p, node);
  p->out->indent--;
  indent(p);
  td_append(p->out, "}");
}

static void print_node(printer *p, const td_node *node) {
  if (td_is_leaf(node)) return;
  begin_line(p, node->loc);
  if (node->type.dtype) {
    print_value(p, node);
    td_append(p->out, ": %s = ", td_type_text(p->arena, &node->type));
  }
  td_append(p->out, "%s", td_ops[node->op].name);
  bool has_operand = node->op == TD_OP_BLOCK || node->op == TD_OP_ARRAY || node->op == TD_OP_STRIDE;
  if (has_operand && node->attrs.index >= 0)
    td_append(p->out, " %s", p->ir->signature->operands[node->attrs.index].name);
  if (node->op == TD_OP_BLOCK) print_block(p, node);
  else if (node->op != TD_OP_WHILE) print_arguments(p, node);
  if (node->op == TD_OP_BLOCK || node->op == TD_OP_WINDOW) print_placement(p, &node->attrs);
  else print_axis_lists(p, node);
  print_attributes(p, node);
  if (p->annotate) p->annotate(p->out, node, p->user);
  print_line_number(p, node->loc);

  if (node->op == TD_OP_WHILE) {
    print_region(p, node->other);
    td_append(p->out, " do");
    print_arguments(p, node);
  }
  if (node->body || node->other) print_region(p, node->body);
  if (node->op != TD_OP_WHILE && node->other && node->other->first) {
    td_append(p->out, " else");
    print_region(p, node->other);
  }
  td_append(p->out, "\n");
}

static void print_symbols(printer *p, const char *word, const td_symbol *symbols, int count, bool with_dtype) {
  for (const td_symbol *symbol = symbols; count--; symbol++) {
    begin_line(p, symbol->loc);
    td_append(p->out, "%s %s", word, symbol->name);
    if (with_dtype) td_append(p->out, ": %s", td_dtype_name(symbol->dtype));
    print_line_number(p, symbol->loc);
    td_append(p->out, "\n");
  }
}

static void print_kernel(printer *p) {
  const td_signature *signature = p->ir->signature;
  choose_names(p);
  td_append(p->out, "kernel ");
  td_append_quoted(p->out, signature->name ? signature->name : "kernel");
  td_append(p->out, "\n");
  for (int i = 0; i < signature->operand_count; i++) {
    const td_operand *operand = &signature->operands[i];
    begin_line(p, operand->loc);
    td_append(p->out, "%s %s: %s rank(%d)", operand->is_output ? "output" : "input", operand->name,
              td_dtype_name(operand->dtype), operand->rank);
    if (operand->alias >= 0) td_append(p->out, " alias(%s)", signature->operands[operand->alias].name);
    if (operand->is_partial) td_append(p->out, " partial");
    print_line_number(p, operand->loc);
    td_append(p->out, "\n");
  }
  print_symbols(p, "size", signature->sizes, signature->size_count, false);
  print_symbols(p, "scalar", signature->scalars, signature->scalar_count, true);
  for (int i = 0; i < TD_PREFERENCE_COUNT; i++)
    if (signature->preferences[i]) td_line(p->out, "prefer %s %d", td_preference_words[i], signature->preferences[i]);
  td_append(p->out, "\n");
  TD_EACH(node, &p->ir->top) print_node(p, node);
}

void td_print_ir(td_text *out, const td_ir *ir, td_annotate_fn *annotate, void *user) {
  print_kernel(&(printer){out, out->arena, ir, annotate, user, .with_names = true});
}

void td_trace_text(td_text *out, const td_ir *traced, bool with_source) {
  td_append(out, "tandem %d\n", TD_TEXT_VERSION);
  print_kernel(&(printer){out, out->arena, traced, .with_names = with_source, .with_lines = with_source});
}
