/* Reads the finished schedule, for `explain`: what a step of each loop costs, what overlaps, and what bounds it. */
#include "codegen/analysis/dependence.h"
#include "codegen/schedule/schedule.h"

/* Rough rates of one multiprocessor in a clock. Copies are taken to come from the second-level cache. */
enum { COPIED_BYTES = 64, LANES = 128, FUNCTION_COST = 8, LATENCY_CLOCKS = 600 };

typedef struct step {
  int64_t async_bytes, sync_bytes, multiply_adds, tensor_clocks, ops;
  int waits_for_memory, mmas, lone_mmas;
} step;

static bool was_remarked(const td_compiler *c, td_remark_kind kind, td_loc loc) {
  for (int i = 0; i < c->program->remark_count; i++)
    if (c->program->remarks[i].kind == kind && c->program->remarks[i].loc.line == loc.line) return true;
  return false;
}

static void count_load(td_compiler *c, step *s, const td_node *loop, const td_node *read) {
  bool is_early = td_has_flag(read, TD_FLAG_EARLY);
  *(is_early ? &s->async_bytes : &s->sync_bytes) += td_type_bytes(&read->type);
  if (is_early || td_has_flag(loop, TD_FLAG_INDEPENDENT)) return;
  s->waits_for_memory = true;
  if (read->type.rank && td_target_has(c->target, TD_DO_ASYNC_COPY) &&
      !was_remarked(c, TD_REMARK_SYNCHRONOUS_LOAD, read->loc))
    td_remark_on(c, TD_REMARK_SYNCHRONOUS_LOAD, read, "each step of the loop waits for this load");
}

/* Whether the tensor core has nothing else from these warps while they wait for this MMA. */
static bool runs_alone(const td_node *mma) {
  for (const td_node *node = mma->prev; node && node->op != TD_OP_MMA_WAIT; node = node->prev)
    if (node->op == TD_OP_MMA) return false;
  const td_node *next = mma->next;
  while (next && next->op != TD_OP_MMA && next->op != TD_OP_MMA_WAIT) next = next->next;
  return next && next->op == TD_OP_MMA_WAIT && !next->attrs.in_flight && !td_has_flag(next, TD_FLAG_LATE);
}

static int64_t multiply_adds(const td_node *mma) {
  const td_type *a = &mma->args[1]->type;
  return td_type_elements(&mma->args[0]->type) * a->shape[a->rank - 1];
}

int64_t td_tensor_clocks(const td_node *mma) {
  const td_matrix_unit *unit = mma->attrs.mma->form.unit;
  return multiply_adds(mma) * td_dtype_size(unit->operand) / td_larger(unit->operand_bytes_per_clock, 1);
}

static void count_mma(td_compiler *c, step *s, const td_node *mma) {
  s->multiply_adds += multiply_adds(mma);
  s->tensor_clocks += td_tensor_clocks(mma);
  s->mmas++;
  if (!td_is_async_mma(mma) || !runs_alone(mma)) return;
  s->lone_mmas++;
  td_remark_on(c, TD_REMARK_SERIALISED, mma->args[0], "the dot is serialised: each warpgroup waits for it at once");
}

static void count_region(td_compiler *c, step *s, const td_node *loop, const td_region *region) {
  TD_EACH(node, region) {
    c->ir->at.loc = node->loc;
    bool is_global = td_is_access(node) && td_memory_of(node)->op == TD_OP_ARRAY;
    if (node->op == TD_OP_AWAIT)
      for (int i = 0; i < node->attrs.ring->copy_count; i++)
        s->async_bytes += td_type_bytes(&node->attrs.ring->copies[i]->type);
    else if (node->op == TD_OP_MMA) count_mma(c, s, node);
    else if (is_global && node->op == TD_OP_READ) count_load(c, s, loop, node);
    else if (is_global || node->op == TD_OP_COPY_OUT) s->sync_bytes += td_type_bytes(&node->type);
    else if (node->op == TD_OP_REDUCE || node->op == TD_OP_SCAN) s->ops += td_type_elements(&node->args[0]->type);
    else if (td_is_elementwise(node->op) && node->type.rank)
      s->ops += td_type_elements(&node->type) * (td_ops[node->op].ulps || node->op == TD_OP_DIV ? FUNCTION_COST : 1);
    /* Of a branch, the side that interior steps take. */
    bool is_for_edges = node->op == TD_OP_IF && node->args[0]->op == TD_OP_NOT;
    if (node->op == TD_OP_IF && !is_for_edges) count_region(c, s, loop, node->body);
  }
}

/* A skewed loop takes two steps at a time, and so holds two slots as it releases one. */
static bool takes_pairs(const td_node *loop) {
  TD_EACH(node, loop->body)
    if (node->op == TD_OP_RELEASE && node->attrs.held == 2 && !td_has_flag(node, TD_FLAG_LATE)) return true;
  return false;
}

static void report_loop(td_compiler *c, const td_node *loop) {
  step s = {0};
  count_region(c, &s, loop, loop->body);
  if (!s.async_bytes && !s.sync_bytes && !s.mmas) return;
  int64_t bytes = s.async_bytes + s.sync_bytes, copies = bytes / COPIED_BYTES, rest = s.ops / LANES;
  int64_t most = td_larger(copies, td_larger(s.tensor_clocks, rest));
  const char *bound = s.waits_for_memory && (s.mmas || most < LATENCY_CLOCKS) ? "the latency of its synchronous loads"
                      : most == s.tensor_clocks                               ? "the tensor cores"
                      : most == copies                                        ? "its copies"
                                                                              : "its other arithmetic";
  const char *overlap = !s.async_bytes                     ? "Nothing is loaded ahead"
                        : !s.mmas || s.lone_mmas == s.mmas ? "Copies overlap the rest"
                                                           : "Copies and dots overlap the rest";
  c->ir->at.loc = loop->loc;
  td_remark_on(c, TD_REMARK_LOOP, NULL,
               "%s moves %lld bytes (about %lld clocks), and has %lld multiply-adds on tensor cores (%lld) and %lld "
               "other operations (%lld). %s. It is bound by %s",
               takes_pairs(loop) ? "a pair of steps" : "a step", (long long)bytes, (long long)copies,
               (long long)s.multiply_adds, (long long)s.tensor_clocks, (long long)s.ops, (long long)rest, overlap,
               bound);
}

void td_report_schedule(td_compiler *c) {
  TD_WALK(node, c->grid->body)
    if (td_is_loop(node)) report_loop(c, node);
}
