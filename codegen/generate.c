/* Runs the passes, again with less to spend if shared memory overflows. */
#include <string.h>

#include "codegen/emit/emit.h"
#include "codegen/inspect.h"
#include "codegen/passes.h"
#include "core/base/error.h"

typedef struct pass {
  const char *name;
  void (*run)(td_compiler *c);
  int option; /* the td_optional_pass that switches it off */
} pass;

static const pass passes[] = {
#define X(name, run, option) {name, run, option},
    TD_PASSES(X)
#undef X
};

static bool is_listed(const char *list, const char *name) {
  size_t length = strlen(name);
  for (const char *at = list; (at = strstr(at, name)); at++)
    if ((at == list || at[-1] == ',') && (!at[length] || at[length] == ',')) return true;
  return false;
}

static bool is_on(const td_compiler *c, const td_generate_request *request, const pass *p) {
  if (request->only) return p == passes || is_listed(request->only, p->name);
  return p->option == TD_ALWAYS || td_pass_is_on(c, (td_optional_pass)p->option);
}

static void run_pass(td_compiler *c, const pass *p) {
  p->run(c);
  td_sweep(c->ir);
  td_violation fault = td_verify_lowered(c);
  if (!fault.message) return;
  c->ir->at.loc = fault.node->loc;
  td_give_up(c, TD_ERR_INTERNAL, "after the pass \"%s\", a %s is wrong: %s", p->name, td_ops[fault.node->op].name,
             fault.message);
}

/* False if shared memory overflowed. */
static bool attempt(td_compiler *c, const td_generate_request *request) {
  *c->program = (td_program){.config = request->config};
  const char *wanted = request->print_after;
  td_text text = {.arena = c->arena}, names = {.arena = c->arena};
  for (const pass *p = passes; p < passes + TD_COUNT(passes); p++) {
    if (is_on(c, request, p)) run_pass(c, p);
    if (c->overflows) return false;
    if (!wanted) continue;
    td_append(&names, ", %s", p->name);
    if (strcmp(wanted, "all") != 0 && strcmp(wanted, p->name) != 0) continue;
    td_line(&text, "# after %s", p->name);
    td_print_lowered(&text, c);
  }
  if (wanted && !text.data)
    td_give_up(c, TD_ERR_ARGUMENT, "\"%.40s\" is no pass; there are: all%s", wanted, names.data);
  c->program->lowered = text.data;
  return true;
}

/* The IR is large and the program lasts, so these two move what the program points at out of the compiler's arena. */
static void write_source(td_compiler *c, td_arena *arena) {
  td_program *program = c->program;
  td_node **scalars = td_emit_program(c, &program->formula_count);
  program->formula = td_formula_new(arena, c->ir, scalars, program->formula_count);
  program->entry = td_arena_string(arena, program->entry);
  program->source = td_arena_string(arena, program->source);
  program->parameters =
      td_arena_copy(arena, program->parameters, (size_t)program->parameter_count * sizeof(td_parameter));
}

static void keep_reports(td_program *program, td_arena *arena) {
  if (program->lowered) program->lowered = td_arena_string(arena, program->lowered);
  program->order.ops = td_arena_copy(arena, program->order.ops, (size_t)program->order.op_count * sizeof(td_op_order));
  program->remarks = td_arena_copy(arena, program->remarks, (size_t)program->remark_count * sizeof(td_remark));
  for (int i = 0; i < program->remark_count; i++)
    program->remarks[i].text = td_arena_string(arena, program->remarks[i].text);
}

static void generate(td_arena *arena, td_arena *scratch, const td_generate_request *request, td_program *program,
                     td_error *err) {
  td_allowance allowance = td_full_allowance(request->target, true);
  for (;;) {
    td_compiler c = {.arena = scratch,
                     .bound = request->bound,
                     .target = request->target,
                     .facts = request->facts,
                     .config = request->config,
                     .allowance = allowance,
                     .program = program,
                     .err = err};
    if (attempt(&c, request)) {
      if (!request->only) write_source(&c, arena);
      program->order.approximator = request->target->approximator;
      keep_reports(program, arena);
      return;
    }
    allowance = c.allowance;
    td_arena_free(scratch);
    scratch->guard = arena->guard;
  }
}

static td_status generate_guarded(td_arena *arena, td_arena *scratch, const td_generate_request *request,
                                  td_program *program, td_error *err) {
  jmp_buf guard;
  arena->guard = scratch->guard = &guard;
  switch (setjmp(guard)) {
  case TD_OK: generate(arena, scratch, request, program, err); return TD_OK;
  case TD_ERR_MEMORY: return td_out_of_memory(err);
  default: return err->status;
  }
}

td_status td_generate(td_arena *arena, const td_generate_request *request, td_program *program, td_error *err) {
  td_arena scratch = {0};
  td_error unasked;
  td_status status = generate_guarded(arena, &scratch, request, program, err ? err : &unasked);
  arena->guard = NULL;
  td_arena_free(&scratch);
  return status;
}
