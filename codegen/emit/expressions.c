/* Names, literals and expressions. */
#include <math.h>
#include <string.h>

#include "codegen/emit/emit.h"

const char *td_spell(td_writer *w, const char *spelling, int count, const char *const *args) {
  td_text out = {.arena = w->c->arena};
  int unnamed = 0;
  for (const char *at = spelling; *at; at++) {
    if (*at != '$') {
      td_append_bytes(&out, at, 1);
    } else if (*++at == '*') {
      for (int i = unnamed; i < count; i++) td_append(&out, "%s%s", i > unnamed ? ", " : "", args[i]);
    } else {
      td_append(&out, "%s", args[*at - '0']);
      unnamed = (int)td_larger(unnamed, *at - '0' + 1);
    }
  }
  return out.data;
}

static void note_dtype(td_program *program, td_dtype dtype) {
  if (dtype == TD_F64) program->uses_f64 = true;
  else if (td_dtype_in(dtype, TD_FLOAT)) program->uses_f32 = true;
}

const char *td_type_name(td_writer *w, const td_type *type) {
  note_dtype(w->c->program, type->dtype);
  return type->rank ? TD_FORMAT(w, "td_u32x%d", type->shape[0]) : TD_FORMAT(w, "td_%s", td_dtype_name(type->dtype));
}

char *td_identifier(td_writer *w, const char *name) {
  char *text = TD_FORMAT(w, "%.64s", name);
  for (char *at = text; *at; at++) {
    bool is_letter = (*at >= 'a' && *at <= 'z') || (*at >= 'A' && *at <= 'Z');
    if (!is_letter && (at == text || *at < '0' || *at > '9')) *at = at == text ? 'x' : '_';
  }
  return text;
}

static const char *stem_of(const td_writer *w, const td_node *node) {
  const td_signature *signature = w->c->ir->signature;
  if (node->op == TD_OP_CAST && !node->name && !node->region->owner) node = node->args[0];
  switch (node->op) {
  case TD_OP_ARRAY: return node->attrs.index < 0 ? node->name : signature->operands[node->attrs.index].name;
  case TD_OP_SIZE: return signature->sizes[node->attrs.index].name;
  case TD_OP_SCALAR: return signature->scalars[node->attrs.index].name;
  case TD_OP_GET: return node->args[0]->name ? node->args[0]->name : "var";
  default: return node->name ? node->name : node->op == TD_OP_FOR ? "i" : td_ops[node->op].name;
  }
}

/* The number at its end also keeps it from being a keyword. */
const char *td_new_name(td_writer *w, const td_node *node) {
  char *name = TD_FORMAT(w, "%s_%d", td_identifier(w, stem_of(w, node)), ++w->name_count);
  td_remember(w->c->arena, &w->texts, node, name);
  return name;
}

static const char *float_literal(td_writer *w, td_dtype dtype, td_bits bits) {
  double value = td_bits_to_double(dtype, bits);
  bool is_wide = dtype == TD_F64;
  if (!isfinite(value))
    return TD_FORMAT(w, "TD_FLOAT%d(0x%llxu%s)", is_wide ? 64 : 32, (unsigned long long)bits,
                     is_wide ? w->c->target->syntax->wide_suffix : "");
  char *digits = TD_FORMAT(w, "%.*e", is_wide ? 16 : 8, value), *exponent = strchr(digits, 'e'), *end = exponent;
  /* The decimal point may be the locale's. */
  char *fraction = digits + (*digits == '-') + 1;
  int whole = (int)(fraction - digits);
  fraction += strcspn(fraction, "0123456789");
  while (end > fraction + 1 && end[-1] == '0') end--;
  return TD_FORMAT(w, signbit(value) ? "(%.*s.%.*s%s%s)" : "%.*s.%.*s%s%s", whole, digits, (int)(end - fraction),
                   fraction, strcmp(exponent, "e+00") ? exponent : "", is_wide ? "" : "f");
}

static const char *literal(td_writer *w, const td_node *node) {
  td_dtype dtype = node->type.dtype;
  const char *type = td_type_name(w, &node->type),
             *wide = td_dtype_size(dtype) == 8 ? w->c->target->syntax->wide_suffix : "";
  unsigned long long bits = node->attrs.bits;
  long long value = td_bits_to_int(dtype, bits);
  if (dtype == TD_F32 || dtype == TD_F64) return float_literal(w, dtype, bits);
  if (dtype == TD_BOOL) return bits ? "1" : "0";
  if (dtype == TD_U32 || dtype == TD_U64) return TD_FORMAT(w, bits > UINT16_MAX ? "0x%llxu%s" : "%lluu%s", bits, wide);
  if ((dtype == TD_I32 && value != INT32_MIN) || (dtype == TD_I64 && value != INT64_MIN))
    return TD_FORMAT(w, value < 0 ? "(%lld%s)" : "%lld%s", value, wide);
  return TD_FORMAT(w, "(%s)0x%llxu%s", type, bits, wide);
}

static const char *base_of(td_writer *w, td_node *memory) {
  const td_buffer *buffer = td_buffer_of(memory);
  if (buffer) return buffer->is_spilled ? "workspace" : "shared";
  return td_use(w, memory);
}

static const char *pointer_text(td_writer *w, const td_node *pointer) {
  const td_buffer *buffer = td_buffer_of(pointer->args[0]);
  td_bits wrapped = (td_bits)pointer->attrs.skip + (td_bits)(buffer ? buffer->offset : 0);
  long long skip = (long long)wrapped;
  td_text out = {.arena = w->c->arena};
  td_append(&out, "(%s", base_of(w, pointer->args[0]));
  if (!is_number(pointer->args[1], 0)) td_append(&out, " + %s", td_use(w, pointer->args[1]));
  if (skip)
    td_append(&out, " + %s",
              literal(w, &(td_node){.type.dtype = skip == (int32_t)skip ? TD_I32 : TD_I64,
                                    .attrs.bits = skip == (int32_t)skip ? (uint32_t)skip : (td_bits)skip}));
  td_append(&out, ")");
  return out.data;
}

const char *td_use(td_writer *w, td_node *node) {
  const char *text = td_lookup(&w->texts, node);
  if (text) return text;
  if (node->op == TD_OP_CONST) return literal(w, node);
  if (node->op == TD_OP_POINTER) return pointer_text(w, node);
  TD_PUSH(w->c->arena, w->parameters, w->parameter_count) = node;
  return td_new_name(w, node);
}

static const char *space_of(const td_writer *w, const td_node *pointer) {
  const td_source_syntax *syntax = w->c->target->syntax;
  const td_buffer *buffer = td_buffer_of(pointer->args[0]);
  return buffer && !buffer->is_spilled ? syntax->shared_space : syntax->global_space;
}

const char *td_pointee(td_writer *w, td_node *pointer, const td_type *type) {
  return TD_FORMAT(w, "*(%s%s *)%s", space_of(w, pointer), td_type_name(w, type), td_use(w, pointer));
}

const char *td_register_text(td_writer *w, const td_node *get_or_set) {
  td_node *var = get_or_set->args[0];
  return var->type.rank ? TD_FORMAT(w, "%s[%d]", td_use(w, var), get_or_set->attrs.register_number) : td_use(w, var);
}

static const char **use_all(td_writer *w, int count, td_node *const *args) {
  const char **texts = TD_NEW(w->c->arena, const char *, count);
  for (int i = 0; i < count; i++) texts[i] = args[i] ? td_use(w, args[i]) : "";
  return texts;
}

const char *td_call_text(td_writer *w, td_instruction instruction, int count, td_node *const *args) {
  w->instructions[instruction] = true;
  return td_spell(w, w->c->target->instructions[instruction].use, count, use_all(w, count, args));
}

/* C's own operator, where it is sure to mean what the op does; else NULL. */
static const char *operator_of(td_writer *w, const td_node *node) {
  static const char *const symbols[TD_OP_COUNT] = {
      [TD_OP_ADD] = "+", [TD_OP_SUB] = "-", [TD_OP_MUL] = "*",  [TD_OP_EQ] = "==",
      [TD_OP_NE] = "!=", [TD_OP_LT] = "<",  [TD_OP_LE] = "<=",  [TD_OP_AND] = "&",
      [TD_OP_OR] = "|",  [TD_OP_XOR] = "^", [TD_OP_SHL] = "<<", [TD_OP_SHR] = ">>"};
  td_dtype dtype = node->args[0]->type.dtype;
  if (dtype != TD_BOOL && td_dtype_size(dtype) < 4) return NULL;
  if (node->op == TD_OP_SHL || node->op == TD_OP_SHR) {
    td_range count = td_range_of(w->c->ranges, node->args[1]);
    if (count.low < 0 || count.high >= 8 * td_dtype_size(dtype)) return NULL;
    if (node->op == TD_OP_SHL && td_dtype_in(dtype, TD_SIGNED)) return NULL;
  }
  return symbols[node->op];
}

/* Signed arithmetic that may wrap is done unsigned. A function would do too, but NVRTC inlines in quadratic time. */
static const char *operation_text(td_writer *w, const td_node *node, const char *symbol, const char **args) {
  bool is_arithmetic = node->op == TD_OP_ADD || node->op == TD_OP_SUB || node->op == TD_OP_MUL;
  if (!is_arithmetic || !td_dtype_in(node->type.dtype, TD_SIGNED) || !td_range_of(w->c->ranges, node).may_wrap)
    return TD_FORMAT(w, "%s %s %s", args[0], symbol, args[1]);
  int bits = 8 * td_dtype_size(node->type.dtype);
  return TD_FORMAT(w, "(td_i%d)((td_u%d)%s %s (td_u%d)%s)", bits, bits, args[0], symbol, bits, args[1]);
}

static const char *call_text(td_writer *w, const char *name, int count, const char **args) {
  int known = 0;
  while (known < w->function_count && strcmp(w->functions[known], name) != 0) known++;
  if (known == w->function_count) TD_PUSH(w->c->arena, w->functions, w->function_count) = name;
  return td_spell(w, TD_FORMAT(w, "%s($*)", name), count, args);
}

/* What lies between a traced value and the one that it is made from. */
typedef enum reduced { NOT_REDUCED, REDUCED, REDUCED_ACROSS_THREADS } reduced;

/* Whether float arithmetic, at most `depth` ops of it, makes each element of a traced value from what no compiler can
   know: a dot's results, or loads that many threads have reduced. A select may put constants among them, unless a
   reduction follows. */
static bool is_unknowable(const td_node *traced, int depth, reduced so_far) {
  enum { MORE_THAN_A_THREAD = 512 };
  td_op op = traced->op;
  if (op == TD_OP_DOT || (op == TD_OP_LOAD && so_far == REDUCED_ACROSS_THREADS)) return true;
  bool passes_on = op == TD_OP_SELECT ? so_far != NOT_REDUCED
                                      : td_is_elementwise(op) || op == TD_OP_REDUCE || op == TD_OP_BROADCAST ||
                                            op == TD_OP_RESHAPE || op == TD_OP_TRANSPOSE;
  if (!depth || !passes_on || !td_dtype_in(traced->type.dtype, TD_FLOAT)) return false;
  if (op == TD_OP_REDUCE && so_far != REDUCED_ACROSS_THREADS)
    so_far = traced->args[0]->type.shape[traced->attrs.axis] >= MORE_THAN_A_THREAD ? REDUCED_ACROSS_THREADS : REDUCED;
  for (int i = 0; i < traced->arg_count; i++)
    if (is_unknowable(traced->args[i], depth - 1, so_far)) return true;
  return false;
}

/* Hiding an operand costs an instruction, which the exponentials of a softmax cannot spare. */
static bool hides_operand(const td_node *node) {
  enum { DEPTH = 12 };
  const td_node *traced = node->origin;
  return td_is_approximate(node->op) &&
         !(traced && traced->op == node->op && is_unknowable(traced->args[node->arg_count - 1], DEPTH, NOT_REDUCED));
}

static const char *function_call(td_writer *w, const td_node *node, const char **args) {
  int last = node->arg_count - 1;
  if (hides_operand(node)) args[last] = call_text(w, "td_opaque_f32", 1, &args[last]);
  td_scalar_op op = {node->op, node->type.dtype, node->args[last]->type.dtype};
  return call_text(w, td_scalar_name(w->c->arena, op), node->arg_count, args);
}

static const char *join_text(td_writer *w, const td_node *join, const char **parts) {
  const char *type = td_type_name(w, &join->type);
  if (join->type.rank) {
    const char *args[1 + TD_VECTOR_BYTES] = {type};
    for (int i = 0; i < join->arg_count; i++) args[1 + i] = parts[i];
    return td_spell(w, w->c->target->syntax->vector, 1 + join->arg_count, args);
  }
  td_text out = {.arena = w->c->arena};
  int bits = 8 * td_dtype_size(join->args[0]->type.dtype);
  td_append(&out, "(%s)((td_u%d)%s", type, bits, parts[0]);
  for (int i = 1; i < join->arg_count; i++) td_append(&out, " | (td_u32)(td_u%d)%s << %d", bits, parts[i], i * bits);
  td_append(&out, ")");
  return out.data;
}

static const char *part_text(td_writer *w, const td_node *part, const char *whole) {
  int number = part->attrs.part;
  if (part->args[0]->type.rank) return TD_FORMAT(w, "%s.%c", whole, "xyzw"[number]);
  const char *type = td_type_name(w, &part->type);
  if (number == 0) return TD_FORMAT(w, "(%s)%s", type, whole);
  return TD_FORMAT(w, "(%s)(%s >> %d)", type, whole, 8 * number * td_dtype_size(part->type.dtype));
}

/* NULL for an expression that binds as tightly as a name. */
static const char *loose_expression(td_writer *w, const td_node *node, const char **args) {
  if (node->op == TD_OP_SELECT) return TD_FORMAT(w, "%s ? %s : %s", args[0], args[1], args[2]);
  if (node->op == TD_OP_FETCH && !is_number(node->args[1], true))
    return TD_FORMAT(w, "%s ? %s : %s", args[1], td_pointee(w, node->args[0], &node->type), args[2]);
  const char *symbol = td_is_elementwise(node->op) ? operator_of(w, node) : NULL;
  return symbol ? operation_text(w, node, symbol, args) : NULL;
}

const char *td_expression(td_writer *w, const td_node *node, bool enclosed) {
  if (node->op == TD_OP_ID || node->op == TD_OP_INSTRUCTION || node->op == TD_OP_COMPUTE)
    return td_call_text(w, (td_instruction)node->attrs.instruction, node->arg_count, node->args);
  const char **args = use_all(w, node->arg_count, node->args), *loose = loose_expression(w, node, args);
  note_dtype(w->c->program, node->type.dtype);
  if (loose) return enclosed ? TD_FORMAT(w, "(%s)", loose) : loose;
  switch (node->op) {
  case TD_OP_GET: return td_register_text(w, node);
  case TD_OP_FETCH: return td_pointee(w, node->args[0], &node->type);
  case TD_OP_MODIFY:
    w->atomics |= (uint64_t)1 << (node->attrs.atomic - w->c->target->atomics);
    return td_spell(w, node->attrs.atomic->use, TD_TEXTS(args[0], args[1], args[2], space_of(w, node->args[0])));
  case TD_OP_ADDRESS: return TD_FORMAT(w, "(td_i64)(size_t)%s", args[0]);
  case TD_OP_JOIN: return join_text(w, node, args);
  case TD_OP_PART: return part_text(w, node, args[0]);
  case TD_OP_NOT:
    if (node->type.dtype == TD_BOOL) return TD_FORMAT(w, "!%s", args[0]);
    break;
  case TD_OP_CAST:
    if (td_dtype_in(node->type.dtype, TD_INTEGER) && td_dtype_in(node->args[0]->type.dtype, TD_LOGICAL))
      return TD_FORMAT(w, "(%s)%s", td_type_name(w, &node->type), args[0]);
    break;
  default: break;
  }
  if (!td_is_elementwise(node->op))
    td_give_up(w->c, TD_ERR_INTERNAL, "the generator left a %s, which it cannot write", td_ops[node->op].name);
  return function_call(w, node, args);
}
