/* What a body learns of its call, and how a later call is matched against the answers. */
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "core/ir/scalar.h"
#include "core/ir/text/syntax.h"
#include "core/trace/builder.h"

enum { MAX_TERMS = 256 };

/* An expression of sizes that can be worked out from a call's arguments, before they are bound. */
typedef struct term {
  td_scalar_op op;       /* CONST, SIZE or an elementwise op */
  td_bits bits;          /* of a CONST */
  td_size_source source; /* of a SIZE */
  const struct term *args[3];
} term;

typedef enum topic { PRESENCE, RANK, DTYPE, PARAM, VALUE } topic;

typedef struct td_question {
  topic topic;
  const char *name; /* of an argument; empty for a VALUE */
  int fallback;     /* of a PARAM */
  const term *term; /* of a VALUE */
  int64_t answer;
} td_question;

static const td_array *array_named(const td_arg *args, const char *name) {
  const td_arg *arg = td_arg_named(args, name);
  const td_array *array = arg && arg->kind == TD_ARG_ARRAY ? arg->value.array : NULL;
  return array && array->rank >= 0 && array->rank <= TD_MAX_RANK && array->dtype > TD_NO_DTYPE &&
                 array->dtype < TD_DTYPE_COUNT
             ? array
             : NULL;
}

static bool read_integer(const td_arg *arg, td_dtype dtype, int64_t *value) {
  if (arg && arg->kind == TD_ARG_INT && arg->value.i == (int32_t)arg->value.i) {
    *value = arg->value.i;
    return true;
  }
  td_val number = td_arg_number(arg);
  td_number_fault fault;
  td_bits bits;
  if (!number.kind || !td_number_as(number, dtype, &bits, &fault)) return false;
  *value = td_bits_to_int(dtype, bits);
  return true;
}

static bool read_size(const td_arg *args, td_size_source source, int64_t *value) {
  if (source.axis < 0) return read_integer(td_arg_named(args, source.name), TD_I64, value) && *value >= 0;
  const td_array *array = array_named(args, source.name);
  return array && source.axis < array->rank && (*value = array->shape[source.axis]) >= 0;
}

static bool evaluate(const term *t, const td_arg *args, td_bits *result) {
  if (t->op.op == TD_OP_SIZE) return read_size(args, t->source, (int64_t *)result);
  td_bits operands[3];
  for (int i = 0; i < 3 && t->args[i]; i++)
    if (!evaluate(t->args[i], args, &operands[i])) return false;
  *result = t->op.op == TD_OP_CONST ? t->bits : td_scalar_eval(t->op, operands);
  return true;
}

/* False if these arguments have no answer. */
static bool answer(const td_question *question, const td_arg *args, int64_t *result) {
  if (question->topic == VALUE) return evaluate(question->term, args, (td_bits *)result);
  if (question->topic == RANK || question->topic == DTYPE) {
    const td_array *array = array_named(args, question->name);
    if (array) *result = question->topic == RANK ? array->rank : (int)array->dtype;
    return array != NULL;
  }
  const td_arg *arg = td_arg_named(args, question->name);
  *result = question->topic == PRESENCE ? arg != NULL : question->fallback;
  return question->topic == PRESENCE || !arg || read_integer(arg, TD_I32, result);
}

bool td_trace_matches(const td_trace *trace, const td_arg *args) {
  for (int i = 0; i < trace->question_count; i++) {
    int64_t result;
    if (!answer(&trace->questions[i], args, &result) || result != trace->questions[i].answer) return false;
  }
  return true;
}

bool td_trace_asked(const td_trace *trace, const char *name) {
  for (int i = 0; i < trace->question_count; i++)
    if (td_same_name(trace->questions[i].name, name) && trace->questions[i].topic != VALUE) return true;
  return false;
}

static int64_t ask(td_builder *b, topic about, const char *name, int fallback) {
  for (int i = 0; name && i < b->question_count; i++) {
    const td_question *asked = &b->questions[i];
    if (asked->topic == about && asked->fallback == fallback && strcmp(asked->name, name) == 0) return asked->answer;
  }
  td_question question = {about, td_keep_name(b, name), fallback, NULL, 0};
  if (!answer(&question, b->args, &question.answer)) {
    if (about == PARAM) td_reject_argument(b, "the parameter \"%s\" must be a whole number that fits in an int", name);
    const td_arg *arg = td_arg_named(b->args, name);
    const char *what = about == RANK ? "rank" : "dtype";
    if (arg && arg->kind == TD_ARG_ARRAY)
      td_reject_argument(b, "\"%s\" is no valid array: it needs a dtype, and a rank from 0 to %d", name, TD_MAX_RANK);
    td_reject_argument(b, "the kernel needs the %s of \"%s\", but the call gives no array of that name", what, name);
  }
  TD_PUSH(b->arena, b->questions, b->question_count) = question;
  return question.answer;
}

int td_ask_rank(td_builder *b, const char *operand) { return (int)ask(b, RANK, operand, 0); }
td_dtype td_ask_dtype(td_builder *b, const char *operand) { return (td_dtype)ask(b, DTYPE, operand, 0); }

static void note_question(td_builder *b, td_loc loc, const char *entry, td_question question) {
  TD_ENTER(b, loc, entry, );
  ask(b, question.topic, question.name, question.fallback);
}

/* A body goes on after an error, and may divide by an answer or index with it. So it still gets the truth if there is
   one, and else something harmless. */
static int64_t ask_for_body(td_builder *b, td_loc loc, const char *entry, td_question question, int64_t harmless) {
  note_question(b, loc, entry, question);
  return b && answer(&question, b->args, &question.answer) ? question.answer : harmless;
}

bool td_trace_has(td_builder *b, td_loc loc, const char *name) {
  return ask_for_body(b, loc, "has", (td_question){.topic = PRESENCE, .name = name}, false);
}

int td_trace_operand_rank(td_builder *b, td_loc loc, const char *name) {
  return (int)ask_for_body(b, loc, "operand_rank", (td_question){.topic = RANK, .name = name}, 1);
}

td_dtype td_trace_operand_dtype(td_builder *b, td_loc loc, const char *name) {
  return (td_dtype)ask_for_body(b, loc, "operand_dtype", (td_question){.topic = DTYPE, .name = name}, TD_F32);
}

int td_trace_param(td_builder *b, td_loc loc, const char *name, int fallback) {
  return (int)ask_for_body(b, loc, "param", (td_question){.topic = PARAM, .name = name, .fallback = fallback},
                           fallback);
}

/* Sizes and scalars. */

static const char size_entry[] = "size";

static td_node *symbol_node(td_builder *b, td_op op, const char *name, td_dtype dtype) {
  bool is_size = op == TD_OP_SIZE;
  td_symbol **symbols = is_size ? &b->signature->sizes : &b->signature->scalars;
  int *count = is_size ? &b->signature->size_count : &b->signature->scalar_count;
  int most = is_size ? TD_MAX_SIZES : TD_MAX_SCALARS;
  td_symbol symbol = {td_keep_name(b, name), b->loc, dtype};
  int index = td_find_symbol(*symbols, *count, name);
  if (index < 0) {
    td_claim_name(b, name);
    if (*count == most) td_reject(b, "a kernel has at most %d %ss", most, td_ops[op].name);
    index = *count;
    TD_PUSH(b->arena, *symbols, *count) = symbol;
  }
  if ((*symbols)[index].dtype != dtype)
    td_reject(b, "\"%s\" is already %s", name, td_dtype_name((*symbols)[index].dtype));
  return td_record(b, (td_node){.op = op, .type = td_scalar_type(dtype), .attrs.index = index});
}

static td_node *size_node(td_builder *b, const char *name) {
  td_node *size = symbol_node(b, TD_OP_SIZE, name, TD_I64);
  char operand[TD_MAX_NAME + 1];
  int axis = td_extent_in_name(name, operand);
  if (axis >= 0) td_note_source(b, size, operand, axis);
  td_note_source(b, size, name, -1);
  return size;
}

void td_note_source(td_builder *b, const td_node *size, const char *operand, int axis) {
  if (size->op != TD_OP_SIZE || b->sources[size->attrs.index].name) return;
  const td_arg *arg = td_arg_named(b->args, operand);
  if (axis < 0 ? td_arg_number(arg).kind != TD_VAL_NONE : arg && arg->kind == TD_ARG_ARRAY)
    b->sources[size->attrs.index] = (td_size_source){td_arena_string(b->arena, operand), axis};
}

td_node *td_extent_node(td_builder *b, const char *operand, int axis) {
  const char *name = td_keep_name(b, operand);
  axis = td_axis_in(b, axis, axis < 0 ? td_ask_rank(b, name) : TD_MAX_RANK);
  return size_node(b, td_arena_format(b->arena, "%s.%d", name, axis));
}

void td_need_operands_of_extents(td_builder *b) {
  TD_EACH(node, &b->ir->top) {
    char operand[TD_MAX_NAME + 1];
    int axis = node->op == TD_OP_SIZE ? td_extent_in_name(b->signature->sizes[node->attrs.index].name, operand) : -1;
    if (axis < 0 || b->nodes[node->id].entry == size_entry) continue;
    td_blame(b, node);
    int at = td_find_operand(b->signature, operand);
    if (at < 0) td_reject(b, "\"%s\" is never declared; declare it with td_input or td_output", operand);
    td_axis_in(b, axis, b->signature->operands[at].rank);
  }
}

td_val td_trace_size(td_builder *b, td_loc loc, const char *name) {
  TD_ENTER(b, loc, size_entry, td_invalid(b));
  return td_val_of(b, size_node(b, name));
}

td_val td_trace_extent(td_builder *b, td_loc loc, const char *operand, int axis) {
  TD_ENTER(b, loc, "extent", td_invalid(b));
  td_refuse_in_template(b);
  return td_val_of(b, td_extent_node(b, operand, axis));
}

td_dims td_trace_operand_shape(td_builder *b, td_loc loc, const char *operand) {
  td_dims shape = {.count = td_trace_operand_rank(b, loc, operand), .stated = true};
  for (int axis = 0; axis < shape.count; axis++) shape.at[axis] = td_trace_extent(b, loc, operand, axis);
  return shape;
}

td_val td_trace_scalar(td_builder *b, td_loc loc, const char *name, td_dtype dtype) {
  TD_ENTER(b, loc, "scalar", td_invalid(b));
  td_need_dtype(b, dtype);
  return td_val_of(b, symbol_node(b, TD_OP_SCALAR, name, dtype));
}

/* Taking sizes for constants. */

static td_size_source known_source(td_builder *b, const td_node *size) {
  const char *name = b->signature->sizes[size->attrs.index].name;
  td_size_source source = b->sources[size->attrs.index];
  char operand[TD_MAX_NAME + 1];
  int64_t value;
  if (!source.name && td_extent_in_name(name, operand) >= 0) td_ask_rank(b, operand);
  if (!source.name)
    td_reject_argument(b,
                       "size \"%s\" must be a constant here, but no array declared so far gives it; pass an array that "
                       "has it in its .shape and declare that first, or use td_extent",
                       name);
  if (read_size(b->args, source, &value)) return source;
  if (source.axis < 0) td_reject_argument(b, "size \"%s\" must be a whole number that is not negative", name);
  int rank = td_ask_rank(b, source.name);
  if (rank > source.axis) td_reject_argument(b, "\"%s\" has a negative extent", source.name);
  td_reject_argument(b, "\"%s\" has rank %d, but the kernel needs its axis %d", source.name, rank, source.axis);
}

static const term *term_of(td_builder *b, const td_node *node, int *budget) {
  if (--*budget < 0) td_reject(b, "an expression that must be a constant has more than %d terms", MAX_TERMS);
  if (node->type.rank || (node->op != TD_OP_CONST && node->op != TD_OP_SIZE && !td_is_elementwise(node->op)))
    td_reject(b, "a constant is needed here, made of numbers, td_param and sizes; this one uses the %s from line %d",
              td_ops[node->op].name, node->loc.line);
  term *t = TD_NEW(b->arena, term, 1);
  *t = (term){.op = {node->op, node->type.dtype, TD_NO_DTYPE}, .bits = node->attrs.bits};
  if (node->op == TD_OP_SIZE) t->source = known_source(b, node);
  for (int i = 0; i < node->arg_count; i++) {
    t->args[i] = term_of(b, node->args[i], budget);
    t->op.operand = node->args[i]->type.dtype;
  }
  return t;
}

static td_bits value_of(td_builder *b, const td_node *node, const term **made) {
  int budget = MAX_TERMS;
  td_bits bits = 0;
  evaluate(*made = term_of(b, node, &budget), b->args, &bits);
  return bits;
}

static td_bits pin(td_builder *b, const td_node *node) {
  if (node->op == TD_OP_CONST) return node->attrs.bits;
  for (int i = 0; i < b->pin_count; i++)
    if (b->pins[i].node == node) return b->pins[i].bits;
  td_question question = {.topic = VALUE, .name = ""};
  td_bits bits = value_of(b, node, &question.term);
  question.answer = (int64_t)bits;
  const char *text =
      td_arena_format(b->arena, "%.300s is %s, as when it was traced", td_expression_text(b->arena, b->signature, node),
                      td_number_text(b->arena, node->type.dtype, bits));
  TD_PUSH(b->arena, b->questions, b->question_count) = question;
  TD_PUSH(b->arena, b->pins, b->pin_count) = (td_pin){node, bits, text, b->loc};
  return bits;
}

static void pin_sizes(td_builder *b, const td_node *node) {
  if (node->op == TD_OP_SIZE) pin(b, node);
  for (int i = 0; i < node->arg_count; i++) pin_sizes(b, node->args[i]);
}

int64_t td_pinned_value(td_builder *b, const td_node *node) {
  const term *unused;
  td_bits bits = value_of(b, node, &unused);
  pin_sizes(b, node);
  return (int64_t)bits;
}

int32_t td_pinned_side(td_builder *b, const td_node *node) {
  int64_t side = td_pinned_value(b, node);
  if (side == 0 && node->op != TD_OP_CONST) return 1;
  if (side < 1 || side > TD_MAX_TILE)
    td_reject(b, "a side of a tile must be from 1 to %d, not %" PRId64 "%s", TD_MAX_TILE, side,
              side > 1 ? "; work through it in smaller blocks" : "");
  return (int32_t)side;
}

static int64_t static_value(td_builder *b, td_val x) {
  const td_node *node = td_node_of(b, x, TD_I64);
  if (!td_dtype_in(node->type.dtype, TD_LOGICAL))
    td_reject(b, "takes an integer or a bool, not %s", td_type_text(b->arena, &node->type));
  return td_bits_to_int(node->type.dtype, pin(b, node));
}

int64_t td_trace_static(td_loc loc, td_val x) {
  if (x.kind == TD_VAL_CONSTANT && td_dtype_name(x.dtype)) return td_bits_to_int(x.dtype, x.as.u);
  if (x.kind == TD_VAL_INT || x.kind == TD_VAL_UINT) return x.as.i;
  TD_ENTER(x.builder, loc, "static", 1);
  return static_value(x.builder, x);
}

/* The same expression in the top region; a pin may have been made inside another. */
static td_node *retraced(td_builder *b, const td_node *node) {
  if (!node->region->owner) return b->nodes[node->id].node;
  td_node *args[3], model = {.op = node->op, .type = node->type, .arg_count = node->arg_count, .attrs = node->attrs};
  for (int i = 0; i < node->arg_count; i++) args[i] = retraced(b, node->args[i]);
  model.args = args;
  return td_record(b, model);
}

static int by_text(const void *a, const void *b) {
  return strcmp(((const td_pin *)a)->text, ((const td_pin *)b)->text);
}

void td_require_at_launch(td_builder *b, const td_node *condition, const char *text) {
  if (condition->op == TD_OP_CONST && !condition->attrs.bits) td_reject(b, "it is required that %s", text);
  for (int i = 0; i < b->requirement_count; i++)
    if (b->requirements[i].condition == condition) return;
  if (condition->op != TD_OP_CONST)
    TD_PUSH(b->arena, b->requirements, b->requirement_count) = (td_requirement){condition, text, b->loc};
}

void td_record_requirements(td_builder *b) {
  if (b->pin_count) qsort(b->pins, (size_t)b->pin_count, sizeof *b->pins, by_text);
  for (int i = 0; i < b->pin_count; i++) {
    const td_pin *pinned = &b->pins[i];
    b->loc = pinned->loc;
    td_node *value = td_constant(b, pinned->node->type.dtype, pinned->bits);
    td_node *holds = td_binary_op(b, TD_OP_EQ, retraced(b, pinned->node), value);
    td_record(b, (td_node){.op = TD_OP_REQUIRE, TD_ARGS(holds), .attrs.text = pinned->text});
  }
  for (int i = 0; i < b->requirement_count; i++) {
    const td_requirement *needed = &b->requirements[i];
    b->loc = needed->loc;
    td_record(b, (td_node){.op = TD_OP_REQUIRE, TD_ARGS(retraced(b, needed->condition)), .attrs.text = needed->text});
  }
}
