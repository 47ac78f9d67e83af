/* Takes several steps of a GEMM's loop at once, where a step's rows along k are shorter than a cache line. TMA moves
   such rows more slowly. The tensor core adds the same products in the same order, and then perhaps zeros.
 */
#include "codegen/analysis/steps.h"
#include "codegen/analysis/tma.h"
#include "codegen/passes.h"

enum { SHORTEST_ROW = 32, LEAST_STAGES = 4 }; /* bytes, as one instruction takes; and stages that must still fit */

typedef struct survey {
  td_node *loop;
  const int *uses;
  int64_t step;
  int *dot_uses;    /* by id: how many dots take a load as an operand */
  int row_bytes;    /* of the longest step along k */
  int64_t bytes;    /* of a step's loads */
  int64_t elements; /* of the largest of them */
  bool has_short_rows;
} survey;

static bool note_operand(td_compiler *c, survey *s, const td_node *read, int k_axis) {
  int dim = read->region == s->loop->body ? td_advancing_dim(c, read, s->loop, s->step) : -1;
  if (dim < 0 || read->attrs.axes[dim] != k_axis || !td_is_zero(read->args[TD_ACCESS_VALUE])) return false;
  int row_bytes = read->type.shape[k_axis] * td_dtype_size(read->type.dtype), fast_axis = td_fast_axis(c, read);
  if (row_bytes % SHORTEST_ROW || fast_axis < 0 || read->attrs.stated_swizzle) return false;
  td_storage storage = td_panel_storage(&read->type, fast_axis, 0);
  if (!s->dot_uses[read->id]++) s->bytes += storage.bytes;
  s->row_bytes = (int)td_larger(s->row_bytes, row_bytes);
  s->elements = td_larger(s->elements, td_type_elements(&read->type));
  s->has_short_rows |= fast_axis == k_axis;
  return !td_tma_obstacle(c, read, &storage);
}

/* Whether a SET adds a product of two loads to its var, and nothing else sees the sums. */
static bool note_sum(td_compiler *c, survey *s, const td_node *set) {
  const td_node *dot = set->args[1];
  if (dot->op != TD_OP_DOT || dot->type.rank != 2 || s->uses[dot->id] != 1 || td_promotes_sums(c, dot)) return false;
  const td_node *sums = dot->args[2];
  if (sums->op != TD_OP_GET || sums->args[0] != set->args[0] || s->uses[sums->id] != 1) return false;
  int mentions = 0;
  TD_EACH(node, s->loop->body) mentions += td_mentions(node, set->args[0]);
  bool has_unit = td_dtype_size(dot->args[0]->type.dtype) <= 2 || td_has_flag(dot, TD_FLAG_TF32);
  return mentions == 2 && td_is_inside(sums, s->loop) && has_unit &&
         dot->args[0]->type.dtype == dot->args[1]->type.dtype && note_operand(c, s, dot->args[0], 1) &&
         note_operand(c, s, dot->args[1], 0);
}

/* How many steps to take at once; 1 for a loop that does anything but add up products. */
static int steps_at_once(td_compiler *c, survey *s) {
  TD_EACH(node, s->loop->body)
    if (node->op == TD_OP_SET ? !note_sum(c, s, node) : node->body || td_ops[node->op].op_class == TD_EFFECT) return 1;
  TD_EACH(node, s->loop->body)
    if (node->op == TD_OP_READ && s->dot_uses[node->id] != s->uses[node->id]) return 1;
  if (!s->has_short_rows) return 1;
  int count = TD_MAX_SWIZZLE / s->row_bytes;
  int64_t stages = td_larger(c->config.stages, LEAST_STAGES), longest = td_range_of(c->ranges, s->loop->args[1]).high;
  bool is_long = longest - td_range_of(c->ranges, s->loop->args[0]).low >= count * s->step;
  bool fits = count * s->bytes * stages <= c->target->shared_bytes && count * s->elements <= c->tile_limit;
  return count && is_long && fits ? count : 1;
}

/* The steps that the loop never took must load zeros. */
static void stop_at(td_compiler *c, td_node *loop, td_node **dim, td_node *past_end) {
  td_remat remat = td_step_at(c->ir, loop, past_end);
  dim[TD_DIM_HIGH] = td_make_binary(c->ir, TD_OP_MIN, dim[TD_DIM_HIGH], td_remat_value(&remat, dim[TD_DIM_START]));
}

static void deepen_loop(td_compiler *c, const survey *s, int count) {
  td_ir *ir = c->ir;
  td_node *loop = s->loop;
  td_go_before(ir, loop);
  td_node *length = sub(ir, loop->args[1], loop->args[0]);
  td_node *past_end = add(ir, loop->args[0], with(ir, TD_OP_MUL, with(ir, TD_OP_CDIV, length, s->step), s->step));
  int span = count * (int)s->step;
  bool is_even = td_is_power_of_two(span) && td_known_multiple(c->ranges, length, span) == span;
  TD_EACH(read, loop->body) {
    if (read->op != TD_OP_READ) continue;
    int dim = td_advancing_dim(c, read, loop, s->step);
    if (!is_even) stop_at(c, loop, td_access_dim(read, dim), past_end);
    read->type.shape[read->attrs.axes[dim]] *= count;
  }
  loop->args[2] = i64(ir, span);
  td_remark_on(c, TD_REMARK_DEEPENED, NULL, "the loop takes %d steps at once, so that its rows fill cache lines",
               count);
}

void td_deepen(td_compiler *c) {
  if (!c->dot_count || !td_has_tma(c) || !c->allowance.has_tma_loads) return;
  const int *uses = td_count_uses(c->ir);
  int *dot_uses = TD_NEW(c->arena, int, c->ir->node_count);
  TD_WALK(node, c->kernel->body) {
    if (node->op != TD_OP_FOR || td_range_of(c->ranges, node->args[0]).low < -TD_LARGE_SIZE) continue;
    survey s = {.loop = node, .uses = uses, .step = td_fixed_step(c, node), .dot_uses = dot_uses};
    int count = s.step ? steps_at_once(c, &s) : 1;
    if (count > 1) deepen_loop(c, &s, count);
  }
}
