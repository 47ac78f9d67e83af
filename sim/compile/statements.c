/* C's statements. Code keeps the order of the source, so lanes that part meet again where a statement ends. */
#include "sim/compile/compiler.h"

enum { LONGEST_UNROLLING = 4096 };

static void statement(sim_compiler *c);

static void jump(sim_compiler *c, int label) { td_sim_jump_unless(c, td_sim_constant(c, 0), label); }

static void inner_statement(sim_compiler *c) {
  const sim_site *site = c->site;
  c->frame->depth++;
  statement(c);
  c->frame->depth--;
  c->site = site;
}

static int condition(sim_compiler *c) {
  sim_expect(c, "(");
  int truth = td_sim_truth(c, td_sim_expression(c));
  sim_expect(c, ")");
  return truth;
}

static void if_statement(sim_compiler *c) {
  int otherwise = td_sim_label(c), end = td_sim_label(c);
  td_sim_jump_unless(c, condition(c), otherwise);
  inner_statement(c);
  bool has_else = sim_accept(c, "else");
  if (has_else) jump(c, end);
  td_sim_place(c, otherwise);
  if (has_else) inner_statement(c);
  td_sim_place(c, end);
}

typedef struct loop {
  int top, end, outer_end;
} loop;

static loop open_loop(sim_compiler *c) {
  if (c->guard) td_sim_refuse(c, "a loop within ?:, && or ||");
  loop l = {td_sim_label(c), td_sim_label(c), c->frame->loop_end};
  c->frame->loop_end = l.end;
  td_sim_place(c, l.top);
  return l;
}

static void close_loop(sim_compiler *c, loop l) {
  jump(c, l.top);
  td_sim_place(c, l.end);
  /* Here wait only the lanes that have left the loop, and none that skip a branch around it. */
  td_sim_emit(c, td_sim_no_op, 0, 0, NULL);
  c->frame->loop_end = l.outer_end;
}

/* `for (int i = 0; i < N; i++)` may index registers, so each step is compiled with its own i. Gives whether it was. */
static bool unroll(sim_compiler *c) {
  const sim_token *start = c->at;
  sim_name *index = start[1].name;
  static const char *const pattern[] = {"int", NULL, "=", "0", ";", NULL, "<", NULL, ";", NULL, "++", ")"};
  for (int i = 0; i < TD_COUNT(pattern); i++)
    if (start[i].kind == SIM_END || (pattern[i] && !sim_is(start + i, pattern[i]))) return false;
  c->at += 7;
  sim_value limit = td_sim_unary(c);
  int64_t steps = limit.slot < 0 ? td_sim_known(c, limit) : 0;
  c->at = start;
  if (!index || steps < 1 || steps > LONGEST_UNROLLING) return false;
  int outer_end = c->frame->loop_end;
  c->frame->loop_end = td_sim_label(c);
  for (int64_t i = 0; i < steps; i++) {
    td_sim_bind(c, index, sim_value_of(TD_I32, td_sim_constant(c, (td_bits)i)));
    c->at = start + TD_COUNT(pattern);
    inner_statement(c);
  }
  td_sim_place(c, c->frame->loop_end);
  c->frame->loop_end = outer_end;
  return true;
}

static void for_statement(sim_compiler *c) {
  sim_expect(c, "(");
  if (unroll(c)) return;
  inner_statement(c);
  loop l = open_loop(c);
  if (!sim_is(c->at, ";")) td_sim_jump_unless(c, td_sim_truth(c, td_sim_expression(c)), l.end);
  sim_expect(c, ";");
  const sim_token *step = c->at;
  td_sim_skip_past(c, ")");
  inner_statement(c);
  const sim_token *after = c->at;
  c->at = step;
  for (int i = 0; sim_has_item(c, i, ")"); i++) td_sim_expression(c);
  c->at = after;
  close_loop(c, l);
}

static void while_statement(sim_compiler *c) {
  loop l = open_loop(c);
  td_sim_jump_unless(c, condition(c), l.end);
  inner_statement(c);
  close_loop(c, l);
}

static void do_statement(sim_compiler *c) {
  loop l = open_loop(c);
  inner_statement(c);
  sim_expect(c, "while");
  td_sim_jump_unless(c, condition(c), l.end);
  close_loop(c, l);
}

static void break_statement(sim_compiler *c) {
  if (!c->frame->loop_end) td_sim_refuse(c, "a break outside a loop");
  jump(c, c->frame->loop_end);
}

static void return_statement(sim_compiler *c) {
  sim_frame *frame = c->frame;
  bool has_value = !sim_is(c->at, ";");
  if (has_value && frame->depth) td_sim_refuse(c, "a return of a value from within a branch or a loop");
  if (has_value) frame->result = td_sim_read(c, td_sim_expression(c));
  if (!has_value || !sim_is(c->at + 1, "}")) jump(c, frame->end);
}

static void simple_statement(sim_compiler *c) {
  if (sim_accept(c, "do")) do_statement(c);
  else if (sim_accept(c, "break")) break_statement(c);
  else if (sim_accept(c, "return")) return_statement(c);
  else if (sim_accept(c, "asm")) td_sim_asm(c);
  else if (!sim_is(c->at, ";")) {
    sim_value unused = td_sim_expression(c);
    if (unused.kind == SIM_MEMORY) td_sim_read(c, unused);
  }
  sim_expect(c, ";");
}

static void statement(sim_compiler *c) {
  const sim_symbol *mark = c->newest;
  /* What comes from no line of the kernel, such as setting up, keeps the one that it was given. */
  bool is_kernel = !c->frame->function;
  if (is_kernel && c->at->site->loc.file) c->site = c->at->site;
  else if (is_kernel) c->site = td_arena_copy(c->kept, &(sim_site){c->site->loc, c->at->site->line}, sizeof *c->site);

  if (sim_accept(c, "{")) td_sim_block(c);
  else if (sim_accept(c, "if")) if_statement(c);
  else if (sim_accept(c, "for")) for_statement(c), td_sim_unbind(c, mark);
  else if (sim_accept(c, "while")) while_statement(c);
  else if (td_sim_starts_type(c->at) || sim_is(c->at, "__shared__")) td_sim_local(c);
  else simple_statement(c);
}

void td_sim_block(sim_compiler *c) {
  const sim_symbol *mark = c->newest;
  while (!sim_accept(c, "}")) statement(c);
  td_sim_unbind(c, mark);
}
