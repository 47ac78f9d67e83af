/* Split-K: cuts a reduction axis into parts that run at once, and merges their scratch in ascending order.

   A few parts are the blocks of a cluster, and merge through DSMEM. Any number can merge through the workspace, in
   launches that follow each other (td_phase), so no block waits for another and nothing outlives a call.

   With no `split` given, the whole program says which of the two its sizes call for, and the runtime asks again. */
#include "codegen/passes.h"

/* The model behind the default. Its numbers are fixed and not the device's, since they decide the order of sums.
   Time is counted in the bytes that one block loads meanwhile. */
enum {
  DOT_BLOCKS = 132,          /* a block with a dot has a multiprocessor to itself */
  CLUSTER_DOT_BLOCKS = 112,  /* and not all of those can be in a cluster */
  BYTES_IN_FLIGHT = 8 << 20, /* twice what memory needs, and few enough blocks to run all at once */
  LEAST_BLOCKS = 256,
  MOST_PARTS = 1024,
  LEAST_STEP = 4 << 10,
  LEAST_CLUSTER_PART = 32 << 10,
  LEAST_WORKSPACE_PART = 64 << 10,
  CLUSTER_COST = 64 << 10,
  LAUNCH_COST = 384 << 10,
  MOST_TO_MERGE_ALONE = 192 << 10,
  MANY_POINTS = 1 << 20
};

typedef struct reduction {
  td_node *loop;
  int64_t step_bytes;    /* that it loads */
  int64_t sum_bytes;     /* of its scratch */
  int64_t inbox_bytes;   /* that each part may take in a cluster's first block */
  int64_t most_elements; /* of one scratch */
} reduction;

static reduction find_reduction(const td_compiler *c) {
  reduction r = {.most_elements = 1};
  TD_EACH(node, c->grid->body) {
    if (node->op == TD_OP_FOR && td_has_flag(node, TD_FLAG_REDUCTION)) r.loop = node;
    if (node->op != TD_OP_VAR) continue;
    int64_t bytes = td_padded_elements(&node->type) * td_dtype_size(node->type.dtype);
    r.sum_bytes += bytes;
    r.inbox_bytes += td_larger(bytes, (int64_t)td_thread_count(c) * TD_VECTOR_BYTES);
    r.most_elements = td_larger(r.most_elements, td_padded_elements(&node->type));
  }
  TD_WITHIN(node, r.loop)
    if (node->op == TD_OP_READ) r.step_bytes += td_type_bytes(&node->type);
  r.step_bytes = td_larger(r.step_bytes, LEAST_STEP);
  return r;
}

static const char *obstacle(const td_compiler *c, td_node *loop) {
  if (!loop) return "the kernel has no reduction axis";
  TD_EACH(node, c->grid->body)
    if (node->op == TD_OP_SCRATCH) return "its scratch is not in registers";
  TD_WALK(node, loop->body)
    if (td_has_flag(node, TD_FLAG_FIRST | TD_FLAG_LAST) && node->args[0] == loop)
      return "its first or last step could not be moved out of the loop";
  return NULL;
}

/* The default, which the host computes */

td_node *td_count_points(td_compiler *c, int64_t most) {
  td_ir *ir = c->ir;
  td_node *points = i64(ir, 1);
  for (int axis = 0; axis < c->grid->arg_count; axis++)
    points = with(ir, TD_OP_MIN, mul(ir, points, with(ir, TD_OP_MIN, c->grid->args[axis], most)), most);
  return with(ir, TD_OP_MAX, points, 1);
}

/* As many as fill `blocks`, if each then loads `least_bytes`. */
static td_node *parts_to_fill(td_compiler *c, const reduction *r, int64_t dot_blocks, int64_t least_bytes) {
  td_ir *ir = c->ir;
  int64_t streaming_blocks = td_larger(td_smaller(BYTES_IN_FLIGHT / r->step_bytes, MOST_PARTS), LEAST_BLOCKS);
  td_node *blocks = i64(ir, c->dot_count ? dot_blocks : streaming_blocks);
  td_node *room = td_make_binary(ir, TD_OP_FLOOR_DIV, blocks, td_count_points(c, MANY_POINTS));
  td_node *work = with(ir, TD_OP_FLOOR_DIV, r->loop->args[1], td_divide_up(least_bytes, r->step_bytes));
  return with(ir, TD_OP_MAX, td_make_binary(ir, TD_OP_MIN, room, work), 1);
}

static td_node *workspace_parts(td_compiler *c, const reduction *r) {
  return parts_to_fill(c, r, DOT_BLOCKS, td_larger(LEAST_WORKSPACE_PART, 4 * r->sum_bytes));
}

static td_node *cluster_parts(td_compiler *c, const reduction *r) {
  td_ir *ir = c->ir;
  td_node *parts = i64(ir, 1), *wanted = parts_to_fill(c, r, CLUSTER_DOT_BLOCKS, LEAST_CLUSTER_PART);
  /* Stages that were asked for may leave no room for an inbox. */
  int64_t room = td_target_has(c->target, TD_DO_DSMEM_STORE) && !c->config.stages ? c->target->shared_bytes / 3 : 0;
  for (int count = 2; count <= TD_MAX_CLUSTER && count * r->inbox_bytes <= room; count *= 2)
    parts = choose(ir, at_most(ir, i64(ir, count), wanted), i64(ir, count), parts);
  return parts;
}

static td_node *is_worth(td_ir *ir, const reduction *r, td_node *more, td_node *fewer, int64_t cost) {
  td_node *steps = r->loop->args[1];
  td_node *saved = sub(ir, td_make_binary(ir, TD_OP_CDIV, steps, fewer), td_make_binary(ir, TD_OP_CDIV, steps, more));
  return at_most(ir, i64(ir, td_divide_up(cost, r->step_bytes)), saved);
}

static td_node *best_split(td_compiler *c, const reduction *r) {
  td_ir *ir = c->ir;
  td_node *few = cluster_parts(c, r), *one = i64(ir, 1);
  td_node *best = choose(ir, is_worth(ir, r, few, one, CLUSTER_COST), few, i64(ir, 0));
  return choose(ir, is_worth(ir, r, workspace_parts(c, r), few, LAUNCH_COST), i64(ir, TD_SPLIT_BY_SIZES), best);
}

/* The cut */

/* Gives the branch that takes all that follows the loop. A MERGE of each var, with `merge_args`, goes ahead of it. */
static td_node *cut(td_compiler *c, td_node *loop, td_node *parts, td_node *part, td_node *finishes, int count,
                    td_node **merge_args) {
  td_ir *ir = c->ir;
  td_node *merged = td_open_if(ir, finishes);
  while (merged->next) td_move_here(ir, merged->next);

  /* Ahead of the loop stand only the scratch and the first step. */
  for (td_node *node = c->grid->body->first; node != loop; node = node->next) {
    td_go_before(ir, node);
    if (node->op == TD_OP_IF) node->args[0] = both(ir, node->args[0], with(ir, TD_OP_EQ, part, 0));
    if (node->op != TD_OP_VAR) continue;
    td_go_after(ir, node);
    td_make_set(ir, node, td_make_constant(ir, node->type.dtype, td_identity(node->attrs.combine, node->type.dtype)));
    td_go_before(ir, merged);
    merge_args[0] = node;
    td_make_statement(ir, TD_OP_MERGE, count, merge_args);
  }
  td_go_before(ir, loop);
  td_node *steps = td_make_binary(ir, TD_OP_CDIV, loop->args[1], parts);
  loop->args[0] = td_make_binary(ir, TD_OP_MIN, mul(ir, part, steps), loop->args[1]);
  loop->args[1] = td_make_binary(ir, TD_OP_MIN, add(ir, loop->args[0], steps), loop->args[1]);
  return merged;
}

static void split_over_cluster(td_compiler *c, const reduction *r, int count) {
  td_ir *ir = c->ir;
  td_node *parts = c->kernel->args[TD_RESULT_PARTS] = i64(ir, count);
  c->program->config.split = c->program->cluster = count;
  td_go_before(ir, c->grid);
  td_node *part = with(ir, TD_OP_MOD, cast(ir, td_make_id(c, TD_DO_BLOCK), TD_I64), count);
  td_go_after(ir, r->loop);
  td_node *owns = td_make(ir, TD_OP_OWNS, td_scalar_type(TD_BOOL), 0, NULL);
  c->merged = cut(c, r->loop, parts, part, owns, TD_NODES(NULL, NULL));
}

/* The parts are one more axis of the grid, whose extent changes with the phase. */
static void split_through_workspace(td_compiler *c, const reduction *r, td_node *parts) {
  td_ir *ir = c->ir;
  c->kernel->args[TD_RESULT_PARTS] = parts;
  c->program->config.split = c->config.split;
  c->program->has_phases = true;
  td_node *phase = td_make(ir, TD_OP_PHASE, td_scalar_type(TD_I64), 0, NULL);
  td_assume_range(c->ranges, phase, (td_range){.high = TD_PHASE_COUNT - 1});
  td_node *sums = with(ir, TD_OP_EQ, phase, TD_PHASE_SUM), *finishes = with(ir, TD_OP_EQ, phase, TD_PHASE_FINISH);
  td_node *folds = less(ir, i64(ir, MOST_TO_MERGE_ALONE), with(ir, TD_OP_MUL, parts, r->sum_bytes));
  int64_t most_folders = td_divide_up(r->most_elements, (int64_t)td_thread_count(c) * TD_VECTOR_BYTES / TD_WORD_BYTES);
  td_node *folders = choose(ir, folds, i64(ir, most_folders), i64(ir, 0));
  td_node *shares = choose(ir, sums, parts, choose(ir, finishes, i64(ir, 1), folders));
  td_node *to_merge = choose(ir, both(ir, finishes, folds), i64(ir, 1), parts), *points = td_count_points(c, INT32_MAX);

  c->kernel->args[TD_RESULT_TASKS] = shares;
  td_go_before(ir, c->grid->body->first);
  c->share = td_make(ir, TD_OP_POINT, phase->type, 1, &shares);
  c->share->attrs.axis = c->grid->arg_count;
  /* A part past the last has no steps. */
  td_node *part = choose(ir, sums, c->share, parts);
  td_go_after(ir, r->loop);
  cut(c, r->loop, parts, part, finishes, TD_NODES(NULL, phase, points, shares, to_merge));
  td_remark_on(c, TD_REMARK_WORKSPACE_MERGE, NULL, "split-K: the parts merge through the workspace, in a later launch");
}

void td_split_reduction(td_compiler *c) {
  td_ir *ir = c->ir;
  int parts = c->config.split ? c->config.split : c->facts->best_split;
  reduction r = find_reduction(c);
  c->program->config.split = 1;
  if (parts == 1 || (!parts && !r.loop)) return;
  td_go_before(ir, r.loop ? r.loop : c->grid);
  if (parts > MOST_PARTS) td_give_up(c, TD_ERR_UNSUPPORTED, "split is %d, but it can be %d at most", parts, MOST_PARTS);
  if (obstacle(c, r.loop)) {
    td_remark_on(c, TD_REMARK_NOT_SPLIT, NULL, "there is no split-K, because %s", obstacle(c, r.loop));
    return;
  }
  td_go_before(ir, c->kernel);
  bool host_knows_steps = !r.loop->args[1]->region->owner;
  if (!parts) c->kernel->args[TD_RESULT_BEST_SPLIT] = host_knows_steps ? best_split(c, &r) : NULL;
  else if (parts == TD_SPLIT_BY_SIZES) split_through_workspace(c, &r, workspace_parts(c, &r));
  else if (parts <= TD_MAX_CLUSTER && td_is_power_of_two(parts) && td_target_has(c->target, TD_DO_DSMEM_STORE))
    split_over_cluster(c, &r, parts);
  else split_through_workspace(c, &r, i64(ir, parts));
}
