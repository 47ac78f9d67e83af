/* Inline PTX: the asm statement, and the instructions in its text. */
#include <stdio.h>
#include <stdlib.h>

#include "sim/compile/compiler.h"

#define WORD_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_.:%"

enum { MOST_SLOTS = 320 };

typedef struct named_slot {
  const char *name;
  int slot;
} named_slot;

typedef struct assembler {
  sim_compiler *c;
  const char *at;
  int *bound; /* %0, %1 and so on */
  named_slot *declared;
  int bound_count, declared_count;
  int slots[MOST_SLOTS], count; /* of the instruction being read */
} assembler;

static bool accept(assembler *a, char sign) {
  a->at += strspn(a->at, " \t\n");
  return *a->at == sign && ++a->at;
}

static void expect(assembler *a, char sign) {
  if (!accept(a, sign)) td_sim_refuse(a->c, "the PTX `%.30s` where it expects `%c`", a->at, sign);
}

static const char *word(assembler *a) {
  a->at += strspn(a->at, " \t\n");
  size_t length = strspn(a->at, WORD_CHARACTERS);
  if (!length) td_sim_refuse(a->c, "the PTX `%.30s`", a->at);
  a->at += length;
  return td_sim_name(a->c, a->at - length, length)->text;
}

static td_dtype type_named(const char *name) {
  static const struct {
    const char *name;
    td_dtype dtype;
  } types[] = {{"pred", TD_BOOL}, {"s8", TD_I8},    {"s16", TD_I16}, {"s32", TD_I32},   {"s64", TD_I64},
               {"u8", TD_U8},     {"u16", TD_U16},  {"u32", TD_U32}, {"u64", TD_U64},   {"b8", TD_U8},
               {"b16", TD_U16},   {"b32", TD_U32},  {"b64", TD_U64}, {"f16", TD_F16},   {"bf16", TD_BF16},
               {"f32", TD_F32},   {"tf32", TD_F32}, {"f64", TD_F64}, {"e4m3", TD_E4M3}, {"e5m2", TD_E5M2}};
  for (int i = 0; i < TD_COUNT(types); i++)
    if (!strcmp(types[i].name, name)) return types[i].dtype;
  return TD_NO_DTYPE;
}

/* Whether `row` covers the mnemonic. If so, this has filled in the types and the shape. */
static bool fits(const sim_opcode *row, sim_ptx *ptx) {
  size_t length = strlen(row->name);
  if (strncmp(ptx->mnemonic, row->name, length) != 0) return false;
  *ptx = (sim_ptx){row, ptx->mnemonic, .flags = row->flags};
  int types = 0;
  const char *at = ptx->mnemonic + length;
  for (char part[48]; *at == '.' && (length = strcspn(++at, ".")) < sizeof part; at += length) {
    memcpy(part, at, length), part[length] = 0;
    td_dtype dtype = type_named(part);
    if (dtype && types < SIM_MOST_TYPES) ptx->types[types++] = dtype;
    else if (sscanf(part, "m%3dn%3dk%3d", &ptx->m, &ptx->n, &ptx->k) < 2 && !td_lists_word(row->modifiers, part))
      return false;
  }
  if (strstr(ptx->mnemonic, ".aligned")) ptx->flags |= SIM_ALIGNED;
  return !*at && (!row->dtypes || td_dtype_in(ptx->types[0], row->dtypes));
}

static sim_ptx look_up(sim_compiler *c, const char *mnemonic) {
  static const sim_opcode *const tables[] = {td_sim_scalar_opcodes,  td_sim_matrix_opcodes,   td_sim_warp_opcodes,
                                             td_sim_barrier_opcodes, td_sim_mbarrier_opcodes, td_sim_copy_opcodes,
                                             td_sim_memory_opcodes};
  sim_ptx ptx = {.mnemonic = mnemonic};
  for (int i = 0; i < TD_COUNT(tables); i++)
    for (const sim_opcode *row = tables[i]; row->name; row++) {
      bool is_there =
          row->flags & SIM_ONE_GENERATION ? c->generation == row->generation : c->generation >= row->generation;
      if (is_there && row->name[0] == mnemonic[0] && fits(row, &ptx)) return ptx;
    }
  td_sim_refuse(c, "`%s` on sm_%d", mnemonic, c->generation);
}

static void emit_model(sim_compiler *c, sim_ptx ptx, int count, const int *slots) {
  int results = ptx.flags & SIM_RESULT ? ptx.starts[1] : 0;
  for (int i = 0; i < results; i++)
    if (slots[i] < 0) td_sim_refuse(c, "a constant as the result of `%s`", ptx.mnemonic);
  ptx.mnemonic = td_arena_string(c->kept, ptx.mnemonic);
  td_sim_emit(c, ptx.opcode->model, results, count, slots)->ptx = td_arena_copy(c->kept, &ptx, sizeof ptx);
}

static int special_register(sim_compiler *c, const char *name) {
  sim_ptx ptx = look_up(c, name);
  int slot = td_sim_slots(c, 1);
  ptx.starts[++ptx.operand_count] = 1;
  emit_model(c, ptx, 1, &slot);
  return slot;
}

static int term(assembler *a) {
  bool is_negative = accept(a, '-');
  const char *text = word(a);
  if (text[0] >= '0' && text[0] <= '9') {
    bool is_float = text[1] == 'f' || text[1] == 'd';
    td_bits bits = strtoull(text + 2 * is_float, NULL, is_float ? 16 : 0);
    return td_sim_constant(a->c, is_negative ? -bits : bits);
  }
  if (text[0] == '%' && text[1] == '%') return special_register(a->c, text + 1);
  char *end;
  unsigned long number = strtoul(text + 1, &end, 10);
  if (text[0] == '%' && !*end && number < (unsigned)a->bound_count) return a->bound[number];
  for (int i = a->declared_count - 1; i >= 0; i--)
    if (a->declared[i].name == text) return a->declared[i].slot;
  if (!strcmp(text, "_")) return td_sim_slots(a->c, 1);
  td_sim_refuse(a->c, "the PTX operand `%s`", text);
}

static void operand(assembler *a) {
  char closer = accept(a, '{') ? '}' : accept(a, '[') ? ']' : 0;
  if (closer) {
    do operand(a);
    while (accept(a, ','));
    expect(a, closer);
    return;
  }
  int slot = term(a);
  if (accept(a, '+')) slot = td_sim_compute(a->c, (td_scalar_op){TD_OP_ADD, TD_U64, TD_U64}, (int[]){slot, term(a)});
  if (a->count == MOST_SLOTS) td_sim_refuse(a->c, "an instruction with so many operands");
  a->slots[a->count++] = slot;
  if (accept(a, '|')) operand(a);
}

/* It computes an op of core/scalar, or with no op it only moves. */
static void emit_scalar(assembler *a, const sim_ptx *ptx) {
  td_op op = ptx->opcode->op;
  if (a->count != 1 + (op ? td_ops[op].arity : 1) || a->slots[0] < 0)
    td_sim_refuse(a->c, "`%s` with these operands", ptx->mnemonic);
  if (strstr(ptx->mnemonic, ".tf32")) td_sim_refuse(a->c, "`%s`", ptx->mnemonic);
  td_scalar_op scalar = {op, ptx->types[0], ptx->types[op == TD_OP_CAST]};
  int value = a->slots[1];
  if (op) value = td_sim_compute(a->c, scalar, a->slots + 1);
  else if (value < 0)
    value = td_sim_constant(a->c, td_bits_from_int(scalar.result, (int64_t)a->c->constants[-1 - value]));
  td_sim_emit(a->c, td_sim_move, 1, 2, (int[]){a->slots[0], value});
}

static void instruction(assembler *a, const char *mnemonic) {
  sim_ptx ptx = look_up(a->c, mnemonic);
  for (a->count = 0; !accept(a, ';'); ptx.starts[++ptx.operand_count] = a->count) {
    if (ptx.operand_count == SIM_MOST_OPERANDS) expect(a, ';');
    if (ptx.operand_count) expect(a, ',');
    operand(a);
  }
  if (ptx.operand_count < ptx.opcode->operands) td_sim_refuse(a->c, "`%s` with so few operands", mnemonic);
  if (ptx.opcode->model) emit_model(a->c, ptx, a->count, a->slots);
  else emit_scalar(a, &ptx);
}

static void declare_registers(assembler *a) {
  word(a); /* their type */
  do TD_PUSH(a->c->arena, a->declared, a->declared_count) = (named_slot){word(a), td_sim_slots(a->c, 1)};
  while (accept(a, ','));
  expect(a, ';');
}

static void assemble(assembler *a) {
  for (int outer = a->c->guard;; a->c->guard = outer) {
    while (accept(a, '{') || accept(a, '}')) continue;
    if (!*a->at) return;
    if (accept(a, '@')) {
      bool holds = !accept(a, '!');
      td_sim_guard(a->c, term(a), holds);
    }
    const char *first = word(a);
    if (!strcmp(first, ".reg")) declare_registers(a);
    else instruction(a, first);
  }
}

static void bind_operands(assembler *a, bool are_results) {
  sim_compiler *c = a->c;
  while (c->at->kind == SIM_STRING) {
    const char *constraint = c->at++->text;
    sim_expect(c, "(");
    sim_value value = td_sim_read(c, td_sim_expression(c));
    sim_expect(c, ")"), sim_accept(c, ",");
    if (are_results && (value.kind != SIM_VARIABLE || value.is_const))
      td_sim_refuse(c, "an asm result that is no variable");
    if (constraint[0] == 'n') td_sim_known(c, value);
    TD_PUSH(c->arena, a->bound, a->bound_count) = value.slot;
  }
}

void td_sim_asm(sim_compiler *c) {
  td_text text = {.arena = c->arena};
  assembler a = {.c = c};
  sim_expect(c, "(");
  for (; c->at->kind == SIM_STRING; c->at++) td_append_bytes(&text, c->at->text, strlen(c->at->text));
  if (sim_accept(c, ":")) bind_operands(&a, true);
  if (sim_accept(c, ":")) bind_operands(&a, false);
  td_sim_skip_past(c, ")");
  a.at = text.length ? text.data : "";
  assemble(&a);
}
