/* C's expressions, by precedence climbing. */
#include <locale.h>
#include <stdlib.h>

#include "core/scalar/dialect.h"
#include "sim/compile/compiler.h"

typedef struct binary_operator {
  const char *sign;
  int precedence;
  td_op op;
  bool is_swapped;
} binary_operator;

enum { OR_ELSE = 1, AND_THEN };
static const binary_operator operators[] = {
    {"||", OR_ELSE, TD_OP_OR, false}, {"&&", AND_THEN, TD_OP_AND, false}, {"|", 3, TD_OP_OR, false},
    {"^", 4, TD_OP_XOR, false},       {"&", 5, TD_OP_AND, false},         {"==", 6, TD_OP_EQ, false},
    {"!=", 6, TD_OP_NE, false},       {"<", 7, TD_OP_LT, false},          {"<=", 7, TD_OP_LE, false},
    {">", 7, TD_OP_LT, true},         {">=", 7, TD_OP_LE, true},          {"<<", 8, TD_OP_SHL, false},
    {">>", 8, TD_OP_SHR, false},      {"+", 9, TD_OP_ADD, false},         {"-", 9, TD_OP_SUB, false},
    {"*", 10, TD_OP_MUL, false},      {"/", 10, TD_OP_DIV, false},        {"%", 10, TD_OP_REM, false}};

/* The operator whose sign, with `ending` after it, is the next token. */
static const binary_operator *next_operator(const sim_compiler *c, const char *ending) {
  for (int i = 0; c->at->kind == SIM_SIGN && i < TD_COUNT(operators); i++) {
    const char *sign = operators[i].sign, *text = c->at->text;
    size_t length = sign[1] ? 2 : 1;
    if (text[0] == sign[0] && !strncmp(text, sign, length) && !strcmp(text + length, ending)) return &operators[i];
  }
  return NULL;
}

static sim_value float_literal(sim_compiler *c, const char *text) {
  locale_t plain = newlocale(LC_NUMERIC_MASK, "C", (locale_t)0);
  if (!plain) longjmp(*c->arena->guard, TD_ERR_MEMORY);
  bool is_narrow = text[strlen(text) - 1] == 'f';
  td_bits bits = is_narrow ? TD_BITS32(strtof_l(text, NULL, plain)) : TD_BITS64(strtod_l(text, NULL, plain));
  freelocale(plain);
  return sim_value_of(is_narrow ? TD_F32 : TD_F64, td_sim_constant(c, bits));
}

static sim_value literal(sim_compiler *c, const char *text) {
  bool is_hex = text[1] == 'x';
  if (strpbrk(text, is_hex ? ".p" : ".e")) return float_literal(c, text);
  char *suffix;
  td_bits bits = strtoull(text, &suffix, 0);
  bool is_unsigned = strpbrk(suffix, "uU");
  bool is_wide = strpbrk(suffix, "lL") || bits > (is_hex || is_unsigned ? UINT32_MAX : INT32_MAX);
  is_unsigned |= bits > (is_wide ? INT64_MAX : INT32_MAX);
  return sim_value_of(is_wide       ? is_unsigned ? TD_U64 : TD_I64
                      : is_unsigned ? TD_U32
                                    : TD_I32,
                      td_sim_constant(c, bits));
}

static sim_value struct_literal(sim_compiler *c) {
  sim_value whole = td_sim_variable(c, td_sim_type(c));
  sim_expect(c, "{");
  for (int i = 0; i < whole.type.member_count; i++) {
    if (i) sim_expect(c, ",");
    td_sim_assign(c, (sim_value){SIM_VARIABLE, {.dtype = whole.type.dtype}, .slot = whole.slot + i},
                  td_sim_expression(c));
  }
  sim_expect(c, "}");
  whole.kind = SIM_VALUE;
  return whole;
}

static sim_value primary(sim_compiler *c) {
  if (c->at->kind == SIM_NUMBER) return literal(c, c->at++->text);
  if (td_sim_starts_type(c->at)) return struct_literal(c);
  if (sim_accept(c, "(")) {
    sim_value inner = td_sim_expression(c);
    sim_expect(c, ")");
    return inner;
  }
  const sim_name *name = td_sim_identifier(c);
  if (sim_is(c->at, "(") || (name->function && !name->symbol)) return td_sim_call(c, name);
  if (!name->symbol) td_sim_refuse(c, "`%s`", name->text);
  return name->symbol->value;
}

static sim_value pointee(sim_compiler *c, sim_value pointer) {
  if (pointer.kind == SIM_ARRAY) return (sim_value){SIM_VARIABLE, pointer.type, .slot = pointer.slot};
  if (!pointer.type.is_pointer) td_sim_refuse(c, "what a number points at");
  sim_value place = {SIM_MEMORY, pointer.type, .slot = td_sim_read(c, pointer).slot};
  place.type.is_pointer = false;
  return place;
}

static sim_value member(sim_compiler *c, sim_value whole) {
  const char *name = td_sim_identifier(c)->text;
  int i = 0;
  while (i < whole.type.member_count && whole.type.members[i] != name) i++;
  if (i == whole.type.member_count || whole.kind == SIM_MEMORY) td_sim_refuse(c, "the member `%s`", name);
  whole.type = (sim_type){.dtype = whole.type.dtype};
  whole.slot += i;
  return whole;
}

static sim_value postfix(sim_compiler *c) {
  for (sim_value value = primary(c);;) {
    if (sim_accept(c, ".")) {
      value = member(c, value);
    } else if (sim_accept(c, "[")) {
      value = pointee(c, td_sim_binary(c, TD_OP_ADD, value, td_sim_expression(c)));
      sim_expect(c, "]");
    } else {
      return value;
    }
  }
}

static sim_value negated(sim_compiler *c, td_op op, sim_value value) {
  td_dtype dtype = td_sim_common_dtype(value.type, value.type);
  value = td_sim_convert(c, value, (sim_type){.dtype = dtype});
  return sim_value_of(dtype, td_sim_compute(c, (td_scalar_op){op, dtype, dtype}, &value.slot));
}

static sim_value address_of(sim_compiler *c, sim_value place) {
  if (place.kind != SIM_MEMORY) td_sim_refuse(c, "the address of a register");
  place.kind = SIM_VALUE, place.type.is_pointer = true;
  return place;
}

static bool starts_cast(const sim_token *at) {
  return sim_is(at, "(") && td_sim_starts_type(at + 1) && !sim_is(at + 2, "{");
}

sim_value td_sim_unary(sim_compiler *c) {
  if (c->at->kind != SIM_SIGN) return postfix(c);
  if (sim_accept(c, "-")) return negated(c, TD_OP_NEG, td_sim_unary(c));
  if (sim_accept(c, "~")) return negated(c, TD_OP_NOT, td_sim_unary(c));
  if (sim_accept(c, "*")) return pointee(c, td_sim_unary(c));
  if (sim_accept(c, "&")) return address_of(c, td_sim_unary(c));
  if (sim_accept(c, "!"))
    return td_sim_binary(c, TD_OP_EQ, td_sim_unary(c), sim_value_of(TD_I32, td_sim_constant(c, 0)));
  if (!starts_cast(c->at)) return postfix(c);
  c->at++;
  sim_type type = td_sim_type(c);
  sim_expect(c, ")");
  return td_sim_convert(c, td_sim_unary(c), type);
}

static sim_value binary(sim_compiler *c, int least);

static sim_value short_circuit(sim_compiler *c, const binary_operator *o, sim_value left) {
  const sim_type truth = {.dtype = TD_BOOL};
  int outer = c->guard;
  left = td_sim_convert(c, left, truth);
  td_sim_guard(c, left.slot, o->precedence == AND_THEN);
  sim_value right = td_sim_convert(c, binary(c, o->precedence + 1), truth);
  c->guard = outer;
  return td_sim_binary(c, o->op, left, right);
}

static sim_value binary(sim_compiler *c, int least) {
  sim_value left = td_sim_unary(c);
  for (const binary_operator *o; (o = next_operator(c, "")) && o->precedence >= least;) {
    c->at++;
    if (o->precedence <= AND_THEN) {
      left = short_circuit(c, o, left);
      continue;
    }
    sim_value right = binary(c, o->precedence + 1);
    left = o->is_swapped ? td_sim_binary(c, o->op, right, left) : td_sim_binary(c, o->op, left, right);
  }
  return left;
}

/* Every lane computes both sides, but only those that take a side have its effects. */
static sim_value side(sim_compiler *c, int condition, bool holds) {
  int outer = c->guard;
  td_sim_guard(c, condition, holds);
  sim_value value = td_sim_read(c, td_sim_expression(c));
  c->guard = outer;
  return value;
}

static sim_value conditional(sim_compiler *c, int condition) {
  sim_value a = side(c, condition, true);
  sim_expect(c, ":");
  sim_value b = side(c, condition, false);
  bool is_number = !a.type.is_pointer && !a.type.member_count;
  sim_type type = is_number ? (sim_type){.dtype = td_sim_common_dtype(a.type, b.type)} : a.type;
  a = td_sim_convert(c, a, type), b = td_sim_convert(c, b, type);
  if (condition < 0) return c->constants[-1 - condition] ? a : b;
  int first = td_sim_slots(c, sim_width(type));
  for (int i = 0; i < sim_width(type); i++)
    td_sim_emit(c, td_sim_select, 1, 4, (int[]){first + i, a.slot + i, b.slot + i, condition});
  return (sim_value){SIM_VALUE, type, .slot = first};
}

/* An assignment has no value. */
sim_value td_sim_expression(sim_compiler *c) {
  sim_value left = binary(c, OR_ELSE);
  if (sim_accept(c, "?")) return conditional(c, td_sim_truth(c, left));
  const binary_operator *compound = next_operator(c, "=");
  if (sim_accept(c, "++"))
    td_sim_assign(c, left, td_sim_binary(c, TD_OP_ADD, left, sim_value_of(TD_I32, td_sim_constant(c, 1))));
  else if (compound) c->at++, td_sim_assign(c, left, td_sim_binary(c, compound->op, left, td_sim_expression(c)));
  else if (sim_accept(c, "=")) td_sim_assign(c, left, td_sim_expression(c));
  else return left;
  return (sim_value){0};
}
