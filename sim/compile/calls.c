/* Calls, which are all inlined, and the kernel's own entry. */
#include "sim/compile/compiler.h"

typedef struct arguments {
  sim_value items[SIM_MOST_ARGUMENTS];
  int count;
} arguments;

static void read_arguments(sim_compiler *c, arguments *args, sim_value (*read)(sim_compiler *), const char *closer) {
  for (; sim_has_item(c, args->count, closer); args->count++) {
    if (args->count == SIM_MOST_ARGUMENTS) td_sim_refuse(c, "a call with so many arguments");
    args->items[args->count] = read(c);
  }
}

/* A function of the math library is the host's. */
static sim_value call_library(sim_compiler *c, const char *name, const arguments *args) {
  static const char *const others[TD_OP_COUNT] = {[TD_OP_ABS] = "fabs", [TD_OP_ROUND] = "rint", [TD_OP_REM] = "fmod"};
  for (td_op op = TD_OP_NONE + 1; td_is_elementwise(op); op++) {
    const char *stem = others[op] ? others[op] : td_ops[op].name;
    size_t length = strlen(stem);
    if (td_ops[op].arity != args->count || strncmp(name, stem, length) != 0) continue;
    if (name[length] && strcmp(name + length, "f") != 0) continue;
    sim_type type = {.dtype = name[length] ? TD_F32 : TD_F64};
    int slots[TD_MAX_ARITY];
    for (int i = 0; i < args->count; i++) slots[i] = td_sim_convert(c, args->items[i], type).slot;
    return sim_value_of(type.dtype, td_sim_compute(c, (td_scalar_op){op, type.dtype, type.dtype}, slots));
  }
  td_sim_refuse(c, "the function `%s` of %d arguments", name, args->count);
}

/* Overloads differ in their number of parameters, or in the type of the first. */
static const sim_function *choose_overload(const sim_function *f, const arguments *args) {
  const sim_function *chosen = NULL;
  int candidates = 0;
  for (; f; f = f->overload) {
    if (f->arity != args->count) continue;
    if (!f->arity || f->first_parameter.dtype == args->items[0].type.dtype) return f;
    chosen = f, candidates++;
  }
  return candidates == 1 ? chosen : NULL;
}

/* A class stays void until a parameter gives it its type. */
static void bind_template(sim_compiler *c, const arguments *stated) {
  for (int i = 0; sim_has_item(c, i, ">"); i++) {
    bool is_class = sim_accept(c, "class");
    if (!is_class) td_sim_type(c);
    sim_name *name = td_sim_identifier(c);
    if (is_class) td_sim_bind(c, name, (sim_value){.kind = SIM_TYPE});
    else if (i < stated->count) td_sim_bind(c, name, stated->items[i]);
  }
}

static void bind_parameter(sim_compiler *c, sim_value argument) {
  sim_accept(c, "const");
  sim_value *stated = c->at->name->symbol ? &c->at->name->symbol->value : NULL;
  bool is_deduced = stated && !stated->type.dtype && !sim_is(c->at, "void");
  if (is_deduced) stated->type = argument.type, stated->type.is_pointer &= !sim_is(c->at + 1, "*");
  sim_type type = td_sim_type(c);
  bool is_array = sim_accept(c, "("), is_reference = sim_accept(c, "&");
  if (!is_reference && argument.kind != SIM_ARRAY)
    argument = td_sim_convert(c, argument, type), argument.is_const = true;
  td_sim_bind(c, td_sim_identifier(c), argument);
  if (!is_array) return;
  sim_expect(c, ")"), sim_expect(c, "[");
  if (c->at->name) td_sim_bind(c, c->at->name, sim_value_of(TD_I32, td_sim_constant(c, (td_bits)argument.length)));
  td_sim_skip_past(c, "]");
}

static sim_value compile_body(sim_compiler *c, const sim_function *f, bool is_kernel) {
  sim_frame frame = {is_kernel ? NULL : f, .end = td_sim_label(c)}, *outer = c->frame;
  c->frame = &frame;
  c->at = f->body;
  td_sim_block(c);
  td_sim_place(c, frame.end);
  c->frame = outer;
  return frame.result;
}

sim_value td_sim_call(sim_compiler *c, const sim_name *name) {
  arguments stated, args;
  stated.count = args.count = 0;
  if (sim_accept(c, "<")) read_arguments(c, &stated, td_sim_unary, ">");
  sim_expect(c, "(");
  read_arguments(c, &args, td_sim_expression, ")");
  const sim_function *f = choose_overload(name->function, &args);
  if (!f) return call_library(c, name->text, &args);

  const sim_token *after = c->at;
  const sim_symbol *mark = c->newest;
  int first_own_slot = c->slot_count;
  if ((c->at = f->template_parameters)) bind_template(c, &stated);
  c->at = f->parameters;
  for (int i = 0; sim_has_item(c, i, ")"); i++) bind_parameter(c, args.items[i]);
  sim_value result = compile_body(c, f, false);
  td_sim_unbind(c, mark);
  c->at = after;
  if (result.slot >= first_own_slot)
    result.kind = SIM_VALUE; /* a local of the function, which nothing can change now */
  return f->result.dtype ? td_sim_convert(c, result, f->result) : result;
}

/* A struct, which is a tensor map, stays in memory. */
static void bind_kernel_parameter(sim_compiler *c, int index) {
  sim_type type = td_sim_type(c);
  int slot = td_sim_slots(c, 1);
  td_sim_emit(c, td_sim_parameter, 1, 1, &slot)->number = index;
  td_sim_bind(c, td_sim_identifier(c),
              (sim_value){sim_width(type) > 1 ? SIM_MEMORY : SIM_VARIABLE, type, .slot = slot});
}

void td_sim_kernel(sim_compiler *c) {
  const sim_function *f = td_sim_name(c, c->program->entry, strlen(c->program->entry))->function;
  if (!f || f->arity != c->program->parameter_count) td_sim_refuse(c, "an entry that differs from its launch");
  const sim_token *first_placed = f->body;
  while (first_placed->kind != SIM_END && !first_placed->site->loc.file) first_placed++;
  c->site = first_placed->site;
  c->at = f->parameters;
  for (int i = 0; sim_has_item(c, i, ")"); i++) bind_kernel_parameter(c, i);
  compile_body(c, f, true);
  td_sim_emit(c, td_sim_exit, 0, 0, NULL);
}
