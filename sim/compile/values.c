/* Slots, labels and instructions, and C's rules for values. */
#include "interp/special_unit.h"
#include "sim/compile/compiler.h"

int td_sim_slots(sim_compiler *c, int count) {
  for (int i = 0; i < count; i++) TD_PUSH(c->arena, c->births, c->slot_count) = c->count;
  return c->slot_count - count;
}

int td_sim_constant(sim_compiler *c, td_bits bits) {
  int *recent = &c->recent_constants[(bits * 0x9e3779b97f4a7c15u >> 40) % SIM_CONSTANT_BUCKETS];
  if (*recent && c->constants[-1 - *recent] == bits) return *recent;
  TD_PUSH(c->arena, c->constants, c->constant_count) = bits;
  return *recent = -c->constant_count;
}

int64_t td_sim_known(sim_compiler *c, sim_value value) {
  if (value.kind != SIM_VALUE || value.slot >= 0) td_sim_refuse(c, "an index or a length that is no constant");
  return td_bits_to_int(value.type.dtype, c->constants[-1 - value.slot]);
}

static sim_instruction *append(sim_compiler *c, sim_model *model, int results, int count, const int *slots, int guard) {
  int *kept = TD_NEW(c->kept, int, count + 1);
  for (int i = 0; i < count; i++) kept[i] = slots[i];
  kept[count] = guard;
  TD_PUSH(c->arena, c->instructions, c->count) = (sim_instruction){
      model, kept, (int16_t)(count + (guard != 0)), (int16_t)results, .is_guarded = guard != 0, .site = c->site};
  return &c->instructions[c->count - 1];
}

sim_instruction *td_sim_emit(sim_compiler *c, sim_model *model, int results, int count, const int *slots) {
  return append(c, model, results, count, slots, c->guard);
}

int td_sim_compute(sim_compiler *c, td_scalar_op op, const int *args) {
  td_scalar_fn *function = td_scalar_function(op);
  if (function && td_special_unit_function(op.op)) function = td_special_unit_function(op.op);
  if (!function) td_sim_refuse(c, "the %s of %s", td_ops[op.op].name, op.operand ? td_dtype_name(op.operand) : "void");
  int arity = td_ops[op.op].arity, slots[1 + TD_MAX_ARITY], known = 0;
  td_bits bits[TD_MAX_ARITY];
  for (int i = 0; i < arity; i++)
    if ((slots[1 + i] = args[i]) < 0) bits[known++] = c->constants[-1 - args[i]];
  if (known == arity) return td_sim_constant(c, function(bits));
  slots[0] = td_sim_slots(c, 1);
  append(c, td_sim_arithmetic(op), 1, 1 + arity, slots, 0)->function = function;
  return slots[0];
}

int td_sim_label(sim_compiler *c) {
  TD_PUSH(c->arena, c->labels, c->label_count) = 0;
  return c->label_count;
}

void td_sim_place(sim_compiler *c, int label) { c->labels[label - 1] = c->count; }

void td_sim_jump_unless(sim_compiler *c, int condition, int label) {
  if (condition >= 0 || !c->constants[-1 - condition]) append(c, td_sim_branch, 0, 1, &condition, 0)->number = label;
}

static void move_memory(sim_compiler *c, sim_model *model, sim_value place, int first) {
  int slots[SIM_MOST_ARGUMENTS + 1], width = sim_width(place.type);
  for (int i = 0; i < width; i++) slots[i] = first + i;
  slots[width] = place.slot;
  td_sim_emit(c, model, model == td_sim_load ? width : 0, width + 1, slots)->number =
      td_dtype_size(sim_dtype(place.type));
}

sim_value td_sim_read(sim_compiler *c, sim_value value) {
  if (value.kind == SIM_ARRAY || !sim_dtype(value.type)) td_sim_refuse(c, "an array or void as a value");
  if (value.kind != SIM_MEMORY) return value;
  int first = td_sim_slots(c, sim_width(value.type));
  move_memory(c, td_sim_load, value, first);
  return (sim_value){SIM_VALUE, value.type, .slot = first};
}

sim_value td_sim_convert(sim_compiler *c, sim_value value, sim_type type) {
  value = td_sim_read(c, value);
  if (sim_width(value.type) != sim_width(type)) td_sim_refuse(c, "a conversion to or from a struct");
  td_dtype from = sim_dtype(value.type), to = sim_dtype(type);
  int growth = td_dtype_size(to) - td_dtype_size(from);
  bool keeps_bits = from == to || (td_dtype_in(from, TD_LOGICAL) && td_dtype_in(to, TD_INTEGER) &&
                                   (!growth || (growth > 0 && !td_dtype_in(from, TD_SIGNED))));
  if (!keeps_bits) value = sim_value_of(to, td_sim_compute(c, (td_scalar_op){TD_OP_CAST, to, from}, &value.slot));
  value.type = type;
  return value;
}

int td_sim_truth(sim_compiler *c, sim_value value) {
  value = td_sim_read(c, value);
  return td_dtype_in(sim_dtype(value.type), TD_FLOAT) ? td_sim_convert(c, value, (sim_type){.dtype = TD_BOOL}).slot
                                                      : value.slot;
}

sim_value td_sim_variable(sim_compiler *c, sim_type type) {
  return (sim_value){SIM_VARIABLE, type, .slot = td_sim_slots(c, sim_width(type))};
}

void td_sim_assign(sim_compiler *c, sim_value place, sim_value value) {
  if (place.kind != SIM_MEMORY && (place.kind != SIM_VARIABLE || place.is_const))
    td_sim_refuse(c, "an assignment to a constant or a parameter");
  value = td_sim_convert(c, value, place.type);
  if (place.kind == SIM_MEMORY) move_memory(c, td_sim_store, place, value.slot);
  for (int i = 0; place.kind == SIM_VARIABLE && i < sim_width(place.type); i++)
    td_sim_emit(c, td_sim_move, 1, 2, (int[]){place.slot + i, value.slot + i});
}

td_dtype td_sim_common_dtype(sim_type a, sim_type b) {
  static const td_dtype ranks[] = {TD_F64, TD_F32, TD_U64, TD_I64, TD_U32};
  for (int i = 0; i < TD_COUNT(ranks); i++)
    if (sim_dtype(a) == ranks[i] || sim_dtype(b) == ranks[i]) return ranks[i];
  return TD_I32;
}

static sim_value advance(sim_compiler *c, td_op op, sim_value pointer, sim_value steps) {
  sim_type element = pointer.type;
  element.is_pointer = false;
  if (pointer.kind == SIM_ARRAY) {
    int64_t skip = td_sim_known(c, steps);
    if (op != TD_OP_ADD || skip < 0 || skip >= pointer.length) td_sim_refuse(c, "an index outside its array");
    pointer.slot += (int)skip * sim_width(element), pointer.length -= (int)skip;
    return pointer;
  }
  int size = td_dtype_size(element.dtype) * sim_width(element);
  int bytes = td_sim_convert(c, steps, (sim_type){.dtype = TD_I64}).slot;
  if (size != 1)
    bytes =
        td_sim_compute(c, (td_scalar_op){TD_OP_MUL, TD_U64, TD_U64}, (int[]){bytes, td_sim_constant(c, (td_bits)size)});
  int moved = td_sim_compute(c, (td_scalar_op){op, TD_U64, TD_U64}, (int[]){td_sim_read(c, pointer).slot, bytes});
  return (sim_value){SIM_VALUE, pointer.type, .slot = moved};
}

sim_value td_sim_binary(sim_compiler *c, td_op op, sim_value a, sim_value b) {
  bool is_step = (op == TD_OP_ADD || op == TD_OP_SUB) && (a.type.is_pointer || a.kind == SIM_ARRAY);
  if (is_step && !b.type.is_pointer) return advance(c, op, a, b);
  if (a.type.is_pointer || b.type.is_pointer) td_sim_refuse(c, "the %s of pointers", td_ops[op].name);
  bool is_shift = op == TD_OP_SHL || op == TD_OP_SHR;
  sim_type type = {.dtype = td_sim_common_dtype(a.type, is_shift ? a.type : b.type)};
  if (op == TD_OP_DIV && td_dtype_in(type.dtype, TD_INTEGER)) op = TD_OP_TRUNC_DIV;
  td_dtype result = td_ops[op].result == TD_GIVES_BOOL ? TD_BOOL : type.dtype;
  int args[] = {td_sim_convert(c, a, type).slot, td_sim_convert(c, b, type).slot};
  return sim_value_of(result, td_sim_compute(c, (td_scalar_op){op, result, type.dtype}, args));
}

void td_sim_guard(sim_compiler *c, int condition, bool holds) {
  int zero = td_sim_constant(c, 0);
  int guard = td_sim_compute(c, (td_scalar_op){holds ? TD_OP_NE : TD_OP_EQ, TD_BOOL, TD_U64}, (int[]){condition, zero});
  c->guard = c->guard ? td_sim_compute(c, (td_scalar_op){TD_OP_AND, TD_U32, TD_U32}, (int[]){c->guard, guard}) : guard;
}
