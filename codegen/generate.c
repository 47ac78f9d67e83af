/* Runs the passes, again with less to spend if shared memory overflows. */
#include "codegen/emit/emit.h"
#include "codegen/thread/expand/expand.h"
#include "core/base/error.h"
#include "core/ir/text/print.h"
#include "core/ir/verify.h"

enum { ALWAYS = -1 };

typedef struct pass {
  const char *name;
  void (*run)(td_compiler *c);
  int option; /* the td_optional_pass that switches it off */
} pass;

/* Nothing in global memory may be touched before this, but barriers can be set up. */
static void follow_launch(td_compiler *c) {
  c->program->overlap = c->config.overlap && td_target_has(c->target, TD_DO_FOLLOW_LAUNCH);
  td_go_before(c->ir, c->grid);
  if (c->program->overlap) td_make_instruction(c, TD_DO_FOLLOW_LAUNCH, 0, NULL);
}

static const pass tile_passes[] = {
    {"messages", td_lower_messages, ALWAYS},
    {"threads", td_choose_threads, ALWAYS},
    {"peel", td_peel, TD_PASS_PEEL},
    {"promote", td_promote, TD_PASS_PROMOTE},
    {"split", td_split, ALWAYS},
    {"simplify", td_simplify, TD_PASS_SIMPLIFY},
    {"outputs", td_promote_outputs, TD_PASS_PROMOTE},
    {"legalize", td_legalize, ALWAYS},
    {"chunk", td_chunk, ALWAYS},
    {"dots", td_lower_dots, ALWAYS},
    {"layouts", td_assign_layouts, ALWAYS},
    {"owners", td_choose_owners, ALWAYS},
    {"stores", td_stage_stores, ALWAYS},
    {"rows", td_choose_streams, TD_PASS_PIPELINE},
    {"realign", td_realign_stores, TD_PASS_VERSION},
    {"version", td_version, TD_PASS_VERSION},
    {"distribute", td_distribute, ALWAYS},
    {"simplify", td_simplify_scalars, TD_PASS_SIMPLIFY},
    {"rings", td_form_rings, ALWAYS},
    {"overlap", follow_launch, ALWAYS},
    {"streams", td_stream_rows, TD_PASS_PIPELINE},
    {"roles", td_assign_roles, TD_PASS_ROLES},
    {"pipeline", td_pipeline, ALWAYS},
};

static const pass thread_passes[] = {
    {"expand", td_expand, ALWAYS},
    {"share", td_share_values, ALWAYS},
    {"narrow", td_narrow, TD_PASS_SIMPLIFY},
    {"share", td_share_values, TD_PASS_SIMPLIFY},
    {"divide", td_multiply_to_divide, TD_PASS_SIMPLIFY},
    {"share", td_share_values, TD_PASS_SIMPLIFY},
    {"parameters", td_limit_parameters, ALWAYS},
};

static void run_passes(td_compiler *c, const pass *passes, int count) {
  for (const pass *p = passes; p < passes + count; p++) {
    if (p->option != ALWAYS && !td_pass_is_on(c, (td_optional_pass)p->option)) continue;
    p->run(c);
    td_sweep(c->ir);
    td_violation fault = td_verify_structure(c->arena, c->ir);
    if (!fault.message) continue;
    c->ir->at.loc = fault.node->loc;
    td_give_up(c, TD_ERR_INTERNAL, "after the pass \"%s\", a %s is wrong: %s", p->name, td_ops[fault.node->op].name,
               fault.message);
  }
}

static void annotate(td_text *out, const td_node *node, void *user) {
  static const char *const instructions[] = {
#define X(id) #id,
      TD_INSTRUCTIONS(X)
#undef X
  };
  const td_compiler *c = user;
  if (node->op == TD_OP_INSTRUCTION) td_append(out, " %s", instructions[node->attrs.index]);
  if (td_buffer_of(node))
    td_append(out, " slots=%d swizzle=%d", td_buffer_of(node)->slots, td_buffer_of(node)->storage.swizzle);
  if (!node->layout) return;
  td_append(out, " ");
  td_print_layout(out, node->layout, c->thread_bits);
}

/* The IR is large and the program lasts, so what the program points at moves out of the compiler's arena. */
static void hand_over(td_compiler *c, td_arena *arena) {
  td_program *program = c->program;
  td_node **scalars = td_emit_program(c, &program->formula_count);
  program->formula = td_formula_new(arena, c->ir, scalars, program->formula_count);
  program->entry = td_arena_string(arena, program->entry);
  program->source = td_arena_string(arena, program->source);
  if (program->lowered) program->lowered = td_arena_string(arena, program->lowered);
  program->parameters =
      td_arena_copy(arena, program->parameters, (size_t)program->parameter_count * sizeof(td_parameter));
  program->order.ops = td_arena_copy(arena, program->order.ops, (size_t)program->order.op_count * sizeof(td_op_order));
  program->remarks = td_arena_copy(arena, program->remarks, (size_t)program->remark_count * sizeof(td_remark));
  for (int i = 0; i < program->remark_count; i++)
    program->remarks[i].text = td_arena_string(arena, program->remarks[i].text);
}

static bool attempt(td_compiler *c, const td_generate_request *request) {
  *c->program = (td_program){.config = request->config};
  td_import(c, request->bound);
  run_passes(c, tile_passes, TD_COUNT(tile_passes));
  if (request->keep_lowered) {
    td_text text = {.arena = c->arena};
    td_print_ir(&text, c->ir, annotate, c);
    c->program->lowered = text.data;
  }
  run_passes(c, thread_passes, TD_COUNT(thread_passes));
  if (!td_allocate(c)) return false;
  td_place_barriers(c);
  if (c->target->loops_over_threads) td_lift_barriers(c);
  return true;
}

static void generate(td_arena *arena, td_arena *scratch, const td_generate_request *request, td_program *program,
                     td_error *err) {
  td_allowance allowance = td_full_allowance(request->target, true);
  for (;;) {
    td_compiler c = {.arena = scratch,
                     .target = request->target,
                     .facts = request->facts,
                     .config = request->config,
                     .allowance = allowance,
                     .program = program,
                     .err = err};
    if (attempt(&c, request)) {
      hand_over(&c, arena);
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
