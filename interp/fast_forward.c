#include "interp/fast_forward.h"

#include "core/base/integer.h"
#include "interp/access.h"

/* It covers few enough points for progress and cancellation to go on. */
enum { MOST_STEPS = 32, FEWEST_POINTS = 8, MOST_POINTS = 1024 };

/* One call of a loop. */
typedef struct pass {
  td_loop *loop;
  char *out;
  td_loop_operand in[TD_MAX_LOOP_OPERANDS];
  int64_t groups;
  td_fetch fetch;
} pass;

/* What one point did. */
typedef struct td_recording {
  pass passes[MOST_STEPS];
  int pass_count;
  int steps_left;                          /* that were neither a pass, nor a scalar, nor a read in place */
  int64_t starts[MOST_STEPS][TD_MAX_RANK]; /* of each access, by its place in the point */
} recording;

static const td_node *last_axis(const td_interp_plan *plan) { return plan->axes[plan->grid_rank - 1]; }

static bool is_scalar_op(const td_node *node) { return td_is_elementwise(node->op) && !node->type.rank; }

/* Scalars that depend on the last axis must move evenly along it, and may only be where an access starts. */
static bool keeps_even(const td_interp_plan *plan, const td_step *step, bool *moves) {
  const td_node *node = step->node;
  int moving = 0;
  for (int n = 0; n < node->arg_count; n++) moving += node->args[n] && moves[node->args[n]->id];
  if (is_scalar_op(node)) {
    moves[node->id] = moving;
    return !moving || node->op == TD_OP_ADD || node->op == TD_OP_SUB || (node->op == TD_OP_MUL && moving == 1);
  }
  if (node->op != TD_OP_READ && node->op != TD_OP_WRITE)
    return !moving && (step->run == td_step_map_groups || step->run == td_step_compare_and_select);
  const td_access *access = step->access;
  for (int d = 0; d < access->rank; d++) moving -= moves[access->dims[d].start];
  return !moving && access->window && access->may_be_in_place && access->mask < 0 &&
         (node->op == TD_OP_WRITE || !td_is_mutable(plan->ir->signature, access->operand));
}

bool td_suits_fast_forward(td_arena *arena, const td_interp_plan *plan, const td_listing *listing) {
  if (!plan->grid_rank || listing->steps + listing->step_count - listing->point > MOST_STEPS) return false;
  bool *moves = TD_NEW(arena, bool, plan->ir->node_count);
  moves[last_axis(plan)->id] = true;
  for (const td_step *step = listing->point; !step->is_jump; step++)
    if (!keeps_even(plan, step, moves)) return false;
  return true;
}

/* Where an output shares memory, a step's choices depend on its addresses. */
bool td_allows_fast_forward(const td_grid_run *run) {
  const td_signature *signature = run->plan->ir->signature;
  for (int n = 0; n < signature->operand_count; n++)
    if (signature->operands[n].is_output && run->arrays[n].shares & ~((uint64_t)1 << n)) return false;
  return run->listing->suits_fast_forward && !run->chosen;
}

void td_record_pass(td_worker *worker, int steps, td_loop *loop, char *out, const td_loop_operand *in, int in_count,
                    int64_t groups) {
  pass *p = &worker->recording->passes[worker->recording->pass_count++];
  *p = (pass){loop, out, .groups = groups, .fetch = *td_next_fetch(&worker->upcoming, in)};
  for (int n = 0; n < TD_MAX_LOOP_OPERANDS; n++) p->in[n] = in[n < in_count ? n : 0];
  worker->recording->steps_left -= steps;
}

/* Runs the next point. Returns whether its passes were all that it did to tiles. */
static bool record_point(td_worker *worker, recording *to) {
  const td_step *first = worker->run->listing->point;
  worker->point++;
  worker->values[last_axis(worker->run->plan)->id].bits++;
  worker->recording = to;
  to->pass_count = to->steps_left = 0;
  for (const td_step *step = first; step;) step = step->run(worker, step);
  worker->recording = NULL;
  for (const td_step *step = first; !step->is_jump; step++) {
    bool is_in_place = step->node->op == TD_OP_READ && worker->values[step->id].tile.memory;
    to->steps_left += !is_in_place && !is_scalar_op(step->node);
    for (int d = 0; td_is_access(step->node) && d < step->access->rank; d++)
      to->starts[step - first][d] = td_int_of(worker, step->access->dims[d].start);
  }
  return !to->steps_left;
}

/* How many more points, up to `most`, keep every access inside its array. */
static int64_t points_inside(const td_worker *worker, const recording *before, int64_t most) {
  const td_step *first = worker->run->listing->point;
  for (const td_step *step = first; !step->is_jump; step++)
    for (int d = 0; td_is_access(step->node) && d < step->access->rank; d++)
      most = td_smaller(most, td_moves_inside(worker, step->access, d, before->starts[step - first][d]));
  return most;
}

/* How far each address of a pass moves from one point to the next. */
typedef struct motion {
  intptr_t out, in[TD_MAX_LOOP_OPERANDS];
  uintptr_t fetch[2];
} motion;

static motion motion_between(const pass *before, const pass *after) {
  motion m = {.out = after->out - before->out};
  for (int n = 0; n < TD_MAX_LOOP_OPERANDS; n++) m.in[n] = (intptr_t)after->in[n].data - (intptr_t)before->in[n].data;
  for (int n = 0; n < 2; n++)
    if (before->fetch.advance[n] && after->fetch.advance[n]) m.fetch[n] = after->fetch.at[n] - before->fetch.at[n];
  return m;
}

static inline void run_next(pass *p, const motion *m) {
  p->out += m->out;
  for (int n = 0; n < TD_MAX_LOOP_OPERANDS; n++) p->in[n].data += m->in[n];
  for (int n = 0; n < 2; n++) p->fetch.at[n] += m->fetch[n];
  p->loop(p->out, p->in, p->groups, &p->fetch);
}

void td_fast_forward(td_worker *worker, int64_t end) {
  const td_node *axis = last_axis(worker->run->plan);
  int64_t in_row = worker->run->extents[axis->attrs.axis] - td_int_of(worker, axis->id);
  int64_t left = td_smaller(td_smaller(in_row, end - worker->point) - 1, MOST_POINTS);
  recording before, last;
  if (left < FEWEST_POINTS || !record_point(worker, &before) || !record_point(worker, &last)) return;
  motion motions[MOST_STEPS];
  for (int n = 0; n < last.pass_count; n++) motions[n] = motion_between(&before.passes[n], &last.passes[n]);
  int64_t count = points_inside(worker, &before, left - 2);
  for (int64_t point = 0; point < count; point++)
    for (int n = 0; n < last.pass_count; n++) run_next(&last.passes[n], &motions[n]);
  worker->point += count;
}
