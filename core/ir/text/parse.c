/* Reads the text form of a trace. This checks the syntax alone, and leaves the rest to the verifier. */
#include <string.h>

#include "core/base/error.h"
#include "core/ir/build.h"
#include "core/ir/canonical.h"
#include "core/ir/ref.h"
#include "core/ir/text/lexer.h"
#include "core/ir/text/syntax.h"
#include "core/ir/trace.h"

enum { NAME_BUCKETS = 4096, MAX_ARGS = TD_BLOCK_ARGS * TD_MAX_RANK };

typedef struct definition {
  const char *name;
  td_node *node;
  struct definition *next;
} definition;

typedef struct parser {
  td_lexer lexer;
  td_arena *arena;
  td_signature *signature;
  td_ir *ir;
  definition **definitions; /* by the hash of the name */
  td_position *positions;   /* by id */
  int position_count;
  const char *source; /* the file that the latest `source` line names */
} parser;

#define FAIL(p, at, ...) td_lexer_fail(&(p)->lexer, TD_ERR_FILE, at, __VA_ARGS__)

static bool accept(parser *p, const char *text) { return td_lexer_accept(&p->lexer, text); }
static void expect(parser *p, const char *text) { td_lexer_expect(&p->lexer, text); }

static void skip_blank_lines(parser *p) {
  while (p->lexer.kind == TD_TOKEN_NEWLINE) td_lexer_advance(&p->lexer);
}

static void end_line(parser *p) {
  if (p->lexer.kind != TD_TOKEN_NEWLINE && p->lexer.kind != TD_TOKEN_END)
    td_lexer_expected(&p->lexer, "the end of the line");
  skip_blank_lines(p);
}

static const char *read_name(parser *p) {
  if (p->lexer.kind != TD_TOKEN_WORD || !td_is_name(p->lexer.text))
    td_lexer_expected(&p->lexer, td_arena_format(p->arena, "a name of up to %d characters", TD_MAX_NAME));
  const char *name = td_arena_string(p->arena, p->lexer.text);
  td_lexer_advance(&p->lexer);
  return name;
}

static td_dtype current_dtype(const parser *p) {
  return p->lexer.kind == TD_TOKEN_WORD ? td_dtype_named(p->lexer.text) : TD_NO_DTYPE;
}

static td_dtype read_dtype(parser *p) {
  td_dtype dtype = current_dtype(p);
  if (!dtype) td_lexer_expected(&p->lexer, "a dtype, such as f32");
  td_lexer_advance(&p->lexer);
  return dtype;
}

/* Passes the comma ahead of each item but the first. False at the closing mark, which it passes too. */
static bool has_item(parser *p, const char *closing, int count, int most) {
  if (accept(p, closing)) return false;
  if (count && !accept(p, ",")) td_lexer_expected(&p->lexer, td_arena_format(p->arena, "`,` or `%s`", closing));
  if (count == most) FAIL(p, p->lexer.at, "this list can have at most %d entries", most);
  return true;
}

static int read_list(parser *p, int32_t *values, int most, int32_t low, int32_t high) {
  int count = 0;
  expect(p, "(");
  while (has_item(p, ")", count, most)) values[count++] = (int32_t)td_lexer_integer(&p->lexer, low, high);
  return count;
}

/* A list of axes, as one bit for each. */
static int read_set(parser *p, int rank) {
  int32_t members[TD_MAX_RANK], set = 0;
  for (int i = read_list(p, members, rank, 0, rank - 1); i--;) set |= 1 << members[i];
  return set;
}

static int read_one(parser *p, int high) {
  expect(p, "(");
  int value = (int)td_lexer_integer(&p->lexer, 0, high);
  expect(p, ")");
  return value;
}

static td_type read_type(parser *p) {
  td_type type = {.dtype = read_dtype(p)};
  if (!accept(p, "[")) return type;
  while (has_item(p, "]", type.rank, TD_MAX_RANK))
    type.shape[type.rank++] = accept(p, "*") ? 0 : (int32_t)td_lexer_integer(&p->lexer, 1, TD_MAX_TILE);
  return type;
}

/* With no line of a source file stated, a line of the text stands for itself. */
static td_loc read_loc(parser *p, td_position at) {
  if (!td_lexer_is(&p->lexer, "@")) return (td_loc){p->lexer.file, at.line};
  if (!p->source) FAIL(p, p->lexer.at, "a line number needs a `source \"file\"` line ahead of it");
  expect(p, "@");
  return (td_loc){p->source, (int)td_lexer_integer(&p->lexer, 1, INT32_MAX)};
}

static bool read_source(parser *p) {
  if (!accept(p, "source")) return false;
  p->source = td_lexer_string(&p->lexer);
  end_line(p);
  return true;
}

/* The signature. */

static const char *read_new_name(parser *p, int count, int most) {
  td_position at = p->lexer.at;
  const char *name = read_name(p), *role = td_role_of_name(p->signature, name);
  if (role) FAIL(p, at, "\"%s\" is already the name of %s", name, role);
  if (count == most) FAIL(p, at, "a kernel has at most %d of these", most);
  return name;
}

static int read_operand_name(parser *p) {
  td_position at = p->lexer.at;
  const char *name = read_name(p);
  int index = td_find_operand(p->signature, name);
  if (index < 0) FAIL(p, at, "no operand \"%s\" has been declared", name);
  return index;
}

static void read_operand(parser *p, bool is_output, td_position at) {
  td_operand operand = {
      .name = read_new_name(p, p->signature->operand_count, TD_MAX_OPERANDS), .is_output = is_output, .alias = -1};
  expect(p, ":");
  operand.dtype = read_dtype(p);
  expect(p, "rank");
  operand.rank = read_one(p, TD_MAX_RANK);
  if (is_output && accept(p, "alias")) {
    expect(p, "(");
    operand.alias = read_operand_name(p);
    expect(p, ")");
  }
  operand.is_partial = is_output && accept(p, "partial");
  operand.loc = read_loc(p, at);
  TD_PUSH(p->arena, p->signature->operands, p->signature->operand_count) = operand;
}

static void read_symbol(parser *p, bool is_size, td_position at) {
  td_signature *s = p->signature;
  td_symbol symbol = {.dtype = TD_I64};
  symbol.name =
      is_size ? read_new_name(p, s->size_count, TD_MAX_SIZES) : read_new_name(p, s->scalar_count, TD_MAX_SCALARS);
  if (!is_size) expect(p, ":");
  if (!is_size) symbol.dtype = read_dtype(p);
  symbol.loc = read_loc(p, at);
  if (is_size) TD_PUSH(p->arena, s->sizes, s->size_count) = symbol;
  else TD_PUSH(p->arena, s->scalars, s->scalar_count) = symbol;
}

static void read_preference(parser *p, td_position at) {
  const char *name = read_name(p);
  const char *fault = td_set_preference(p->arena, p->signature, name, td_lexer_integer(&p->lexer, 0, INT32_MAX));
  if (fault) FAIL(p, at, "%s", fault);
}

static void read_signature(parser *p) {
  skip_blank_lines(p);
  if (!accept(p, "tandem")) td_lexer_expected(&p->lexer, "`tandem 1`, with which a .td file starts");
  td_position at = p->lexer.at;
  int version = (int)td_lexer_integer(&p->lexer, 1, INT32_MAX);
  if (version > TD_TEXT_VERSION)
    FAIL(p, at, "the text has version %d, and this library reads up to %d; use a newer tandem", version,
         TD_TEXT_VERSION);
  end_line(p);
  expect(p, "kernel");
  p->signature->name = td_lexer_string(&p->lexer);
  for (end_line(p);; end_line(p)) {
    while (read_source(p)) continue;
    at = p->lexer.at;
    if (accept(p, "input")) read_operand(p, false, at);
    else if (accept(p, "output")) read_operand(p, true, at);
    else if (accept(p, "size")) read_symbol(p, true, at);
    else if (accept(p, "scalar")) read_symbol(p, false, at);
    else if (accept(p, "prefer")) read_preference(p, at);
    else return;
  }
}

/* Arguments. */

static definition **definition_of(const parser *p, const char *name) {
  uint32_t hash = 0;
  for (const char *c = name; *c; c++) hash = hash * 31 + (unsigned char)*c;
  definition **link = &p->definitions[hash % NAME_BUCKETS];
  while (*link && strcmp((*link)->name, name) != 0) link = &(*link)->next;
  return link;
}

static td_node *noted(parser *p, td_node *node, td_position at) {
  if (node->id >= TD_MAX_NODES) FAIL(p, at, "the kernel has more than %d ops", TD_MAX_NODES);
  if (node->id == p->position_count) TD_PUSH(p->arena, p->positions, p->position_count) = at;
  return node;
}

static td_node *leaf(parser *p, td_op op, td_dtype dtype, td_attrs attrs) {
  td_node model = {.op = op, .type = td_scalar_type(dtype), .attrs = attrs};
  return noted(p, td_make_shared(p->ir, &model), p->lexer.at);
}

static td_node *read_constant(parser *p, td_dtype dtype) {
  return leaf(p, TD_OP_CONST, dtype, (td_attrs){.bits = td_lexer_number(&p->lexer, dtype)});
}

static bool is_truth(const parser *p) { return td_lexer_is(&p->lexer, "true") || td_lexer_is(&p->lexer, "false"); }

static bool starts_argument(const parser *p) {
  td_token_kind kind = p->lexer.kind;
  return kind == TD_TOKEN_VALUE || kind == TD_TOKEN_SYMBOL || kind == TD_TOKEN_NUMBER || is_truth(p) ||
         current_dtype(p) || td_lexer_is(&p->lexer, "_");
}

static td_node *named_argument(parser *p) {
  const char *name = p->lexer.text;
  if (p->lexer.kind == TD_TOKEN_VALUE) {
    const definition *found = *definition_of(p, name);
    if (!found) FAIL(p, p->lexer.at, "%%%s has not been defined", name);
    return found->node;
  }
  int index = td_find_symbol(p->signature->sizes, p->signature->size_count, name);
  if (index >= 0) return leaf(p, TD_OP_SIZE, TD_I64, (td_attrs){.index = index});
  index = td_find_symbol(p->signature->scalars, p->signature->scalar_count, name);
  if (index < 0) FAIL(p, p->lexer.at, "no size or scalar \"%s\" has been declared", name);
  return leaf(p, TD_OP_SCALAR, p->signature->scalars[index].dtype, (td_attrs){.index = index});
}

static td_node *read_argument(parser *p) {
  if (!starts_argument(p)) td_lexer_expected(&p->lexer, "a %value, a $size or a constant");
  if (accept(p, "_")) return NULL;
  if (p->lexer.kind == TD_TOKEN_NUMBER) return read_constant(p, TD_I64);
  if (is_truth(p)) return read_constant(p, TD_BOOL);
  td_node *node;
  if (current_dtype(p)) {
    td_dtype dtype = read_dtype(p);
    expect(p, "(");
    node = read_constant(p, dtype);
    expect(p, ")");
  } else {
    node = named_argument(p);
    td_lexer_advance(&p->lexer);
  }
  return node;
}

static void read_arguments(parser *p, td_node *node) {
  td_node *args[MAX_ARGS] = {NULL};
  int count = 0;
  for (bool more = starts_argument(p); more; more = accept(p, ",")) {
    if (count == MAX_ARGS) FAIL(p, p->lexer.at, "no op takes more than %d arguments", MAX_ARGS);
    args[count++] = read_argument(p);
  }
  node->arg_count = count > td_op_syntaxes[node->op].optional_to ? count : td_op_syntaxes[node->op].optional_to;
  node->args = td_arena_copy(p->arena, args, (size_t)node->arg_count * sizeof(td_node *));
}

/* Attributes. */

static void read_block_arguments(parser *p, td_node *block) {
  const td_operand *operand = &p->signature->operands[block->attrs.index = read_operand_name(p)];
  int rank = operand->rank;
  block->name = operand->name;
  block->arg_count = TD_BLOCK_ARGS * rank;
  block->args = TD_NEW(p->arena, td_node *, block->arg_count);
  for (int which = 0; which < TD_BLOCK_ARGS; which++) {
    td_node **args = td_block_args(block, (td_block_arg)which);
    td_position at = p->lexer.at;
    int count = 0;
    if (accept(p, td_block_words[which])) {
      for (expect(p, "("); has_item(p, ")", count, rank); count++) args[count] = read_argument(p);
    } else if (which != TD_BLOCK_EXTENTS) {
      while (count < rank) args[count++] = leaf(p, TD_OP_CONST, TD_I64, (td_attrs){0});
    }
    if (count < rank)
      FAIL(p, at, "\"%s\" has rank %d, so it needs %s(...) with that many entries", operand->name, rank,
           td_block_words[which]);
  }
  int squeezed = accept(p, "squeezed") ? read_set(p, rank) : 0;
  for (int d = 0, kept = 0; d < rank; d++) block->attrs.axes[d] = (int8_t)(squeezed >> d & 1 ? -1 : kept++);
  if (accept(p, "halo")) read_list(p, block->attrs.halo, rank, 0, INT32_MAX);
  if (accept(p, "halo_end")) read_list(p, block->attrs.halo_end, rank, 0, INT32_MAX);
  if (accept(p, "move_inside")) block->attrs.move_inside = (uint32_t)read_set(p, rank);
}

static bool read_storage(parser *p, td_node *node, td_stack *stack) {
  if (node->type.dtype && accept(p, "fill")) {
    expect(p, "(");
    node->attrs.bits = td_lexer_number(&p->lexer, node->type.dtype);
    node->attrs.flags |= TD_FLAG_FILL_STATED;
    expect(p, ")");
    return true;
  }
  for (td_transform_kind kind = TD_TRANSFORM_TILE; kind <= TD_TRANSFORM_SWIZZLE; kind++) {
    td_position at = p->lexer.at;
    if (!accept(p, td_transform_words[kind])) continue;
    if (stack->count == TD_MAX_TRANSFORMS) FAIL(p, at, "a block has at most %d transforms", TD_MAX_TRANSFORMS);
    td_transform *transform = &stack->transforms[stack->count++];
    transform->kind = kind;
    transform->count = read_list(p, transform->values, TD_MAX_STORED_RANK, 0, INT32_MAX);
    return true;
  }
  return false;
}

static td_op read_op(parser *p) {
  td_op op = p->lexer.kind == TD_TOKEN_WORD ? td_op_named(p->lexer.text) : TD_OP_NONE;
  if (!op || op > TD_OP_ATOMIC || op == TD_OP_CONST || op == TD_OP_SIZE || op == TD_OP_SCALAR)
    td_lexer_expected(&p->lexer, "an op of the kernel language");
  td_lexer_advance(&p->lexer);
  return op;
}

static bool read_flag(parser *p, td_node *node) {
  for (int bit = 0; bit < 32; bit++) {
    if (!(td_op_syntaxes[node->op].flags >> bit & 1) || !accept(p, td_flag_word(bit))) continue;
    node->attrs.flags |= 1u << bit;
    return true;
  }
  return false;
}

static bool read_attribute(parser *p, td_node *node, td_stack *stack) {
  unsigned has = td_op_syntaxes[node->op].attributes;
  td_attrs *attrs = &node->attrs;
  int32_t axes[TD_MAX_RANK];
  if (has & TD_HAS_AXIS && accept(p, "axis")) attrs->axis = read_one(p, TD_MAX_RANK - 1);
  else if (has & TD_HAS_STARTS && accept(p, "starts")) read_list(p, attrs->starts, TD_MAX_RANK, 0, INT32_MAX);
  else if (has & TD_HAS_STEPS && accept(p, "steps"))
    read_list(p, attrs->steps, TD_MAX_RANK, has & TD_HAS_STARTS ? -INT32_MAX : 1, INT32_MAX);
  else if (has & TD_HAS_TEXT && p->lexer.kind == TD_TOKEN_STRING) attrs->text = td_lexer_string(&p->lexer);
  else if (has & TD_HAS_AXES && accept(p, "axes")) {
    for (int i = read_list(p, axes, TD_MAX_RANK, -1, TD_MAX_RANK - 1); i--;) attrs->axes[i] = (int8_t)axes[i];
  } else if (has & TD_HAS_COMBINE && accept(p, "combine")) {
    expect(p, "(");
    attrs->combine = read_op(p);
    expect(p, ")");
  } else return (has & TD_HAS_STORAGE && read_storage(p, node, stack)) || read_flag(p, node);
  return true;
}

static void read_attributes(parser *p, td_node *node) {
  td_stack stack = {0};
  while (read_attribute(p, node, &stack)) continue;
  if (stack.count) node->attrs.transforms = td_arena_copy(p->arena, &stack, sizeof stack);
  if (p->lexer.kind == TD_TOKEN_WORD)
    FAIL(p, p->lexer.at, "%s takes no `%s` here", td_ops[node->op].name, p->lexer.text);
}

/* Statements. */

static void read_statement(parser *p, td_region *region, int depth);

static td_region *read_region(parser *p, td_node *owner, int depth) {
  td_region *region = td_region_new(p->ir, owner);
  td_position opening = p->lexer.at;
  expect(p, "{");
  if (depth > TD_MAX_NESTING) FAIL(p, opening, "regions nest more than %d deep", TD_MAX_NESTING);
  skip_blank_lines(p);
  while (!accept(p, "}")) {
    if (p->lexer.kind == TD_TOKEN_END) FAIL(p, opening, "this `{` is never closed; the text may have been cut short");
    read_statement(p, region, depth);
  }
  return region;
}

static void read_regions(parser *p, td_node *node, int depth) {
  if (node->op == TD_OP_WHILE) {
    node->other = read_region(p, node, depth);
    expect(p, "do");
    read_arguments(p, node);
  }
  node->body = read_region(p, node, depth);
  if (node->op == TD_OP_IF) node->other = accept(p, "else") ? read_region(p, node, depth) : td_region_new(p->ir, node);
}

/* Reads "%name: type =" if it is there. What follows a ~ only tells two values of one name apart. */
static definition *read_result(parser *p, td_node *node) {
  if (p->lexer.kind != TD_TOKEN_VALUE) return NULL;
  if (*definition_of(p, p->lexer.text)) FAIL(p, p->lexer.at, "%%%s is defined twice", p->lexer.text);
  definition *result = TD_NEW(p->arena, definition, 1);
  *result = (definition){td_arena_string(p->arena, p->lexer.text), node, NULL};
  const char *name = td_arena_format(p->arena, "%.*s", (int)strcspn(result->name, "~"), result->name);
  node->name = td_is_name(name) ? name : NULL;
  td_lexer_advance(&p->lexer);
  expect(p, ":");
  node->type = read_type(p);
  expect(p, "=");
  return result;
}

static void read_statement(parser *p, td_region *region, int depth) {
  if (read_source(p)) return;
  td_position at = p->lexer.at;
  td_node *node = td_insert(region, NULL, noted(p, td_node_new(p->ir, TD_OP_NONE, (td_type){0}, 0, NULL), at));
  definition *result = read_result(p, node);
  node->op = read_op(p);
  if (node->op == TD_OP_SCRATCH && !node->name) node->name = "scratch";
  if (node->op == TD_OP_BLOCK) read_block_arguments(p, node);
  else if (node->op != TD_OP_WHILE) read_arguments(p, node);
  read_attributes(p, node);
  node->loc = read_loc(p, at);
  if (result) *definition_of(p, result->name) = result;
  if (node->op == TD_OP_IF || node->op == TD_OP_FOR || node->op == TD_OP_WHILE) read_regions(p, node, depth + 1);
  end_line(p);
}

static const td_ir *read_kernel(td_arena *arena, const char *text, size_t length, const char *file, td_error *err) {
  parser p = {.lexer = {.arena = arena, .err = err, .next = text, .end = text + length}, .arena = arena};
  p.lexer.file = td_arena_string(arena, file);
  p.signature = TD_NEW(arena, td_signature, 1);
  p.ir = td_ir_new(arena, p.signature);
  p.definitions = TD_NEW(arena, definition *, NAME_BUCKETS);
  td_lexer_start(&p.lexer);
  read_signature(&p);
  while (p.lexer.kind != TD_TOKEN_END) read_statement(&p, &p.ir->top, 0);

  td_violation fault = td_verify_trace(arena, p.ir);
  if (fault.message)
    td_lexer_fail(&p.lexer, TD_ERR_KERNEL, fault.node ? p.positions[fault.node->id] : p.lexer.at,
                  "kernel \"%.100s\": %s%s%s", p.signature->name, fault.node ? td_ops[fault.node->op].name : "",
                  fault.node ? ": " : "", fault.message);
  td_make_canonical(p.ir, p.signature);
  return p.ir;
}

td_status td_trace_parse(td_arena *arena, const char *text, size_t length, const char *file, td_trace *trace,
                         td_error *err) {
  jmp_buf guard, *outer = arena->guard;
  arena->guard = &guard;
  switch (setjmp(guard)) {
  case TD_OK:
    *trace = (td_trace){.ir = read_kernel(arena, text ? text : "", text ? length : 0, file ? file : "<text>", err)};
    arena->guard = outer;
    return TD_OK;
  case TD_ERR_MEMORY: arena->guard = outer; return td_out_of_memory(err);
  case TD_ERR_KERNEL: arena->guard = outer; return TD_ERR_KERNEL;
  default: arena->guard = outer; return TD_ERR_FILE;
  }
}
