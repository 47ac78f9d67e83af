#include <stdio.h>

#include "core/base/error.h"
#include "sim/compile/compiler.h"

static const char builtins[] = {
#include "embed/sim/compile/builtins.cu.inc"
};

void td_sim_refuse(sim_compiler *c, const char *format, ...) {
  char what[400];
  va_list args;
  va_start(args, format);
  vsnprintf(what, sizeof what, format, args);
  va_end(args);
  sim_site site = c->site ? *c->site : c->at ? *c->at->site : (sim_site){0};
  td_fail_at(c->err, TD_ERR_INTERNAL, site.loc, c->program->entry,
             "not modelled: the simulator does not know %s (line %d of the generated source)", what, site.line);
  longjmp(*c->arena->guard, TD_ERR_INTERNAL);
}

static void compile(sim_compiler *c, sim_code *code) {
  static const struct {
    const char *name;
    td_dtype dtype;
  } types[] = {{"void", TD_NO_DTYPE}, {"bool", TD_BOOL},    {"char", TD_I8},   {"short", TD_I16},  {"int", TD_I32},
               {"long", TD_I64},      {"unsigned", TD_U32}, {"float", TD_F32}, {"double", TD_F64}, {"signed", TD_I32}};
  for (int i = 0; i < TD_COUNT(types); i++)
    td_sim_bind(c, td_sim_name(c, types[i].name, strlen(types[i].name)),
                (sim_value){SIM_TYPE, .type = {.dtype = types[i].dtype}});
  td_sim_slots(c, 1); /* so that 0 can stand for no slot */
  td_sim_declare_all(c, builtins);
  td_sim_declare_all(c, c->program->source);
  td_sim_kernel(c);

  td_sim_allocate_registers(c, code);
  code->count = c->count;
  code->instructions = td_arena_copy(c->kept, c->instructions, (size_t)c->count * sizeof *c->instructions);
  code->constants = TD_NEW(c->kept, sim_register, c->constant_count);
  for (int i = 0; i < c->constant_count; i++)
    for (int lane = 0; lane < SIM_LANES; lane++) code->constants[i][lane] = c->constants[i];
}

static td_status try_to_compile(sim_compiler *c, sim_code *code) {
  jmp_buf guard;
  c->arena->guard = c->kept->guard = &guard;
  switch (setjmp(guard)) {
  case 0: compile(c, code); return TD_OK;
  case TD_ERR_MEMORY: return td_out_of_memory(c->err);
  default: return TD_ERR_INTERNAL;
  }
}

td_status td_sim_compile(td_arena *arena, const td_program *program, int generation, sim_code *code, td_error *err) {
  td_arena work = {0};
  jmp_buf *outer = arena->guard;
  sim_compiler c = {.arena = &work, .kept = arena, .program = program, .generation = generation, .err = err};
  td_status status = try_to_compile(&c, code);
  code->generation = generation;
  arena->guard = outer;
  td_arena_free(&work);
  return status;
}
