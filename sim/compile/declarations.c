/* Names, types, and what is declared at the top of the source or in a block. */
#include "sim/compile/compiler.h"

void td_sim_bind(sim_compiler *c, sim_name *name, sim_value value) {
  sim_symbol *symbol = TD_NEW(c->arena, sim_symbol, 1);
  *symbol = (sim_symbol){value, name, name->symbol, c->newest};
  c->newest = name->symbol = symbol;
}

void td_sim_unbind(sim_compiler *c, const sim_symbol *mark) {
  for (; c->newest != mark; c->newest = c->newest->older) c->newest->name->symbol = c->newest->shadowed;
}

sim_name *td_sim_identifier(sim_compiler *c) {
  if (!c->at->name) td_sim_refuse(c, "`%s` where it expects a name", c->at->text);
  return c->at++->name;
}

bool td_sim_starts_type(const sim_token *token) {
  const sim_symbol *symbol = token->name ? token->name->symbol : NULL;
  return symbol ? symbol->value.kind == SIM_TYPE : sim_is(token, "const");
}

sim_type td_sim_type(sim_compiler *c) {
  if (!td_sim_starts_type(c->at)) td_sim_refuse(c, "the type `%s`", c->at->text);
  sim_type type = {0};
  bool is_unsigned = false;
  for (; td_sim_starts_type(c->at); c->at++) {
    is_unsigned |= sim_is(c->at, "unsigned");
    if (c->at->name->symbol) type = c->at->name->symbol->value.type;
  }
  if (is_unsigned && td_dtype_in(type.dtype, TD_SIGNED)) type.dtype += TD_U8 - TD_I8;
  type.is_pointer |= sim_accept(c, "*");
  sim_accept(c, "const");
  return type;
}

void td_sim_skip_past(sim_compiler *c, const char *closer) {
  while (!sim_accept(c, closer)) {
    if (c->at->kind == SIM_END) sim_expect(c, closer);
    if (sim_accept(c, "(")) td_sim_skip_past(c, ")");
    else if (sim_accept(c, "{")) td_sim_skip_past(c, "}");
    else c->at++;
  }
}

/* 0 if no [length] follows. */
static int array_length(sim_compiler *c) {
  if (!sim_accept(c, "[")) return 0;
  int length = (int)td_sim_known(c, td_sim_expression(c));
  sim_expect(c, "]");
  return length;
}

static void declare_struct(sim_compiler *c) {
  sim_name *name = td_sim_identifier(c);
  sim_expect(c, "{");
  sim_type type = td_sim_type(c);
  for (int i = 0; sim_has_item(c, i, ";"); i++) {
    const char *member = td_sim_identifier(c)->text;
    for (int64_t left = td_larger(array_length(c), 1); left; left--)
      TD_PUSH(c->arena, type.members, type.member_count) = member;
  }
  if (type.member_count > SIM_MOST_ARGUMENTS) td_sim_refuse(c, "a struct as large as %s", name->text);
  sim_expect(c, "}"), sim_expect(c, ";");
  td_sim_bind(c, name, (sim_value){SIM_TYPE, .type = type});
}

/* Its body is only read when it is called. */
static void declare_function(sim_compiler *c) {
  sim_function *f = TD_NEW(c->arena, sim_function, 1);
  const sim_symbol *mark = c->newest;
  if (sim_accept(c, "template")) {
    sim_expect(c, "<");
    for (f->template_parameters = c->at; c->at->kind != SIM_END && !sim_accept(c, ">"); c->at++)
      if (sim_is(c->at, "class")) c->at++, td_sim_bind(c, td_sim_identifier(c), (sim_value){.kind = SIM_TYPE}), c->at--;
  }
  f->result = td_sim_type(c);
  sim_name *name = td_sim_identifier(c);
  sim_expect(c, "(");
  for (f->parameters = c->at; sim_has_item(c, f->arity, ")"); f->arity++) {
    sim_type type = td_sim_type(c);
    if (!f->arity) f->first_parameter = type;
    if (sim_accept(c, "(")) td_sim_skip_past(c, "]");
    else sim_accept(c, "&"), td_sim_identifier(c);
  }
  sim_expect(c, "{");
  f->body = c->at;
  td_sim_skip_past(c, "}");
  td_sim_unbind(c, mark);
  f->overload = name->function;
  name->function = f;
}

void td_sim_declare_all(sim_compiler *c, const char *source) {
  for (c->at = td_sim_tokens(c, source); c->at->kind != SIM_END;) {
    if (c->at->kind == SIM_STRING) c->at++; /* of extern "C" */
    if (sim_accept(c, "typedef")) {
      sim_type type = td_sim_type(c);
      td_sim_bind(c, td_sim_identifier(c), (sim_value){SIM_TYPE, .type = type});
      sim_expect(c, ";");
    } else if (sim_accept(c, "struct")) {
      declare_struct(c);
    } else if (sim_is(c->at + 2, "[")) {
      /* An array of the module. A kernel can reach it only through a parameter. */
      td_sim_skip_past(c, ";");
    } else {
      declare_function(c);
    }
  }
}

static sim_value declare_shared(sim_compiler *c, sim_type type) {
  sim_expect(c, "["), sim_expect(c, "]");
  type.is_pointer = true;
  int slot = td_sim_slots(c, 1);
  td_sim_emit(c, td_sim_shared_base, 1, 1, &slot);
  return (sim_value){SIM_VALUE, type, .slot = slot};
}

static sim_value declare_array(sim_compiler *c, sim_type type) {
  int length = array_length(c), width = sim_width(type);
  sim_value array = {SIM_ARRAY, type, td_sim_slots(c, length * width), .length = length};
  if (!sim_accept(c, "=")) return array;
  sim_expect(c, "{");
  bool has_more = true;
  for (int i = 0; i < length; i++) {
    has_more = has_more && sim_has_item(c, i, "}");
    td_sim_assign(c, (sim_value){SIM_VARIABLE, type, .slot = array.slot + i * width},
                  has_more ? td_sim_expression(c) : sim_value_of(TD_I32, td_sim_constant(c, 0)));
  }
  if (has_more) sim_expect(c, "}");
  return array;
}

/* A constant is another name for its value's slots, unless those can change. */
static sim_value declare_scalar(sim_compiler *c, sim_type type, bool is_const) {
  if (!sim_accept(c, "=")) return td_sim_variable(c, type);
  sim_value value = td_sim_convert(c, td_sim_expression(c), type);
  if (is_const && value.kind == SIM_VALUE) return value;
  sim_value variable = td_sim_variable(c, type);
  td_sim_assign(c, variable, value);
  variable.kind = is_const ? SIM_VALUE : SIM_VARIABLE;
  return variable;
}

void td_sim_local(sim_compiler *c) {
  bool is_shared = sim_accept(c, "__shared__"), is_const = sim_is(c->at, "const");
  sim_type type = td_sim_type(c);
  for (int i = 0; sim_has_item(c, i, ";"); i++) {
    sim_name *name = td_sim_identifier(c);
    td_sim_bind(c, name,
                is_shared            ? declare_shared(c, type)
                : sim_is(c->at, "[") ? declare_array(c, type)
                                     : declare_scalar(c, type, is_const && !type.is_pointer));
  }
}
