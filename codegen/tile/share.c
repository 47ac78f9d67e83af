/* A row that is too long for one block is shared by the blocks of a cluster, so that it is still read once. Each takes
   a slice. They exchange what their slices reduce to, and all of them compute whatever is not a row. */
#include "codegen/analysis/bounds.h"
#include "codegen/passes.h"

enum { LONGEST_ALONE = 32768, LEAST_SLICE = 1024, VECTOR = 8 };

typedef struct sharer {
  int32_t length, slice;
  td_node *offset; /* of this block's slice */
  bool *takes_row; /* by id, as it was before the cut */
} sharer;

/* The axis of a row, or -1 for any other tile. */
static int row_axis(const sharer *s, const td_node *node) {
  for (int axis = 0; td_type_elements(&node->type) == s->length && axis < node->type.rank; axis++)
    if (node->type.shape[axis] == s->length) return axis;
  return -1;
}

static bool takes_row(const sharer *s, const td_node *node) {
  for (int i = 0; i < node->arg_count; i++)
    if (node->args[i] && row_axis(s, node->args[i]) >= 0) return true;
  return false;
}

static bool keeps_slices_apart(const sharer *s, const td_node *node) {
  bool is_row = row_axis(s, node) >= 0;
  if (!is_row && !takes_row(s, node)) return true;
  if (td_is_access(node)) return td_memory_of(node)->op == TD_OP_ARRAY;
  switch (node->op) {
  case TD_OP_RESHAPE:
  case TD_OP_TRANSPOSE: return is_row && takes_row(s, node);
  case TD_OP_BROADCAST: return is_row;
  case TD_OP_IOTA:
  case TD_OP_REDUCE:
  case TD_OP_VAR:
  case TD_OP_GET:
  case TD_OP_SET: return true;
  default: return td_is_elementwise(node->op);
  }
}

static bool is_same_row(const sharer *s, const td_node *a, const td_node *b) {
  bool same = row_axis(s, a) >= 0 && row_axis(s, b) >= 0 && td_is_box(a) && td_is_box(b);
  for (int d = 0; same && d < td_access_rank(a); d++)
    same = td_access_dim(a, d)[TD_DIM_START] == td_access_dim(b, d)[TD_DIM_START] &&
           (a->attrs.axes[d] == row_axis(s, a)) == (b->attrs.axes[d] == row_axis(s, b));
  return same;
}

/* Nothing orders the blocks' accesses. So an output is either one row, of which each block has its slice, or is only
   stored to by the first block. */
static bool keeps_outputs_apart(td_compiler *c, const sharer *s) {
  const td_operand *operands = c->ir->signature->operands;
  const td_node *first[TD_MAX_OPERANDS] = {0};
  const int *uses = td_count_uses(c->ir);
  bool changes[TD_MAX_OPERANDS] = {0};
  for (int n = 0; n < c->ir->signature->operand_count; n++)
    if (operands[n].is_output) changes[operands[n].alias < 0 ? n : operands[n].alias] = true;
  TD_WALK(node, c->grid->body) {
    if (!td_is_access(node) || td_memory_of(node)->op != TD_OP_ARRAY) continue;
    int n = td_memory_of(node)->attrs.index;
    if (n == TD_LOG_OPERAND) return false;
    if (operands[n].is_output && operands[n].alias >= 0) n = operands[n].alias;
    if (!changes[n]) continue;
    bool is_small_store = row_axis(s, node) < 0 && !uses[node->id] && (!first[n] || row_axis(s, first[n]) < 0);
    bool is_own_slice =
        row_axis(s, node) >= 0 && !td_loop_depth(c, node) && (!first[n] || is_same_row(s, first[n], node));
    if (!is_small_store && !is_own_slice) return false;
    first[n] = node;
  }
  return true;
}

static bool can_share(td_compiler *c, const sharer *s) {
  bool reduces = false;
  TD_WALK(node, c->grid->body) {
    if (!keeps_slices_apart(s, node)) return false;
    reduces |= node->op == TD_OP_REDUCE && takes_row(s, node);
  }
  return reduces && keeps_outputs_apart(c, s);
}

/* The last block takes as long as the others, however little it has. So this weighs slices of about eight vectors for
   each thread. Just eight fill the registers best, and a large cluster leaves some multiprocessors out. */
static int64_t slice_of_vectors(int64_t length, int64_t threads) {
  enum { FEWEST = 7, BEST = 8, MOST = 10, EXCHANGES = 2, ODD_PERCENT = 5, LARGE_PERCENT = 12 };
  int64_t best = LONGEST_ALONE, least = INT64_MAX;
  for (int64_t count = FEWEST; count <= MOST; count++) {
    int64_t slice = count * threads * VECTOR, blocks = td_divide_up(length, slice);
    int64_t percent = 100 + (count != BEST) * ODD_PERCENT + (blocks > TD_MAX_CLUSTER) * LARGE_PERCENT;
    int64_t cost = blocks * (count + EXCHANGES) * percent;
    if (blocks <= TD_LARGEST_CLUSTER && cost < least) best = slice, least = cost;
  }
  return best;
}

/* Realigning a row of odd length takes several barriers, at which small blocks lose less. */
static int64_t usual_slice(int64_t length) {
  enum { SMALL_BLOCK = 128, LARGE_BLOCK = 256 };
  bool is_odd = length % VECTOR;
  if (length <= (is_odd ? LONGEST_ALONE / 2 : LONGEST_ALONE)) return length;
  int64_t small = slice_of_vectors(length, SMALL_BLOCK);
  return is_odd && small < LONGEST_ALONE ? small : slice_of_vectors(length, LARGE_BLOCK);
}

static int64_t slice_for_cluster(int64_t length, int blocks) {
  int64_t least = td_divide_up(length, blocks), power = (int64_t)1 << td_log2_up(least);
  return power < LEAST_SLICE ? length : td_round_up(least, td_larger(power / 16, LEAST_SLICE));
}

/* 0 if the row is left whole. */
static int32_t choose_slice(const td_compiler *c, int64_t length) {
  int64_t slice = c->config.cluster ? slice_for_cluster(length, c->config.cluster) : usual_slice(length);
  /* A pairwise sum is the same however the row is cut, if it is cut at a power of two. */
  if (c->config.invariant) slice = (int64_t)1 << td_log2_up(slice);
  bool fits = slice <= LONGEST_ALONE && td_divide_up(length, slice) <= TD_LARGEST_CLUSTER;
  return slice < length && fits ? (int32_t)slice : 0;
}

/* Only the last slice is short, so for most of a thread's registers this folds to a constant or to one scalar. */
static td_node *lies_in_row(td_ir *ir, const sharer *s, const td_type *type, int axis) {
  td_node *is_whole = with(ir, TD_OP_LE, s->offset, s->length - s->slice);
  td_node *in_tail = with(ir, TD_OP_LT, td_make_iota(ir, TD_I32, type, axis), s->length % s->slice);
  return td_make_binary(ir, TD_OP_OR, is_whole, in_tail);
}

static void slice_access(td_ir *ir, const sharer *s, td_node *access, int axis) {
  td_node **mask = &access->args[TD_ACCESS_MASK];
  if (s->length % s->slice && td_is_dense(access)) {
    int d = 0;
    while (access->attrs.axes[d] != axis) d++;
    td_node **dim = td_access_dim(access, d);
    dim[TD_DIM_HIGH] =
        td_make_binary(ir, TD_OP_MIN, dim[TD_DIM_HIGH], with(ir, TD_OP_ADD, dim[TD_DIM_START], s->length));
    access->attrs.ends_row = true;
  }
  if (s->length % s->slice) {
    td_node *inside = lies_in_row(ir, s, &access->type, axis);
    *mask = *mask ? both(ir, *mask, inside) : inside;
  }
  td_advance_access(ir, access, axis, s->offset);
}

static td_node *reduce_over_cluster(td_ir *ir, const sharer *s, const td_node *reduce) {
  td_node *row = reduce->args[0];
  td_dtype dtype = reduce->type.dtype;
  if (s->length % s->slice) {
    td_node *identity = td_make_constant(ir, dtype, td_identity(reduce->attrs.combine, dtype));
    row = td_make(ir, TD_OP_SELECT, row->type,
                  TD_NODES(lies_in_row(ir, s, &row->type, reduce->attrs.axis), row, identity));
    row->attrs.ends_row = true;
  }
  td_node *own = td_make_like(ir, reduce);
  own->args[0] = row;
  own = td_make(ir, TD_OP_RESHAPE, td_scalar_type(dtype), 1, &own);
  td_node *total = td_make(ir, TD_OP_ALL_REDUCE, own->type, TD_NODES(own, NULL));
  total->attrs.combine = reduce->attrs.combine;
  total->attrs.piece_side = s->slice;
  return td_make_full(ir, total, &reduce->type);
}

/* Its arguments have been sliced already. */
static td_node *slice(td_compiler *c, td_node *node, void *state) {
  td_ir *ir = c->ir;
  const sharer *s = state;
  int axis = row_axis(s, node);
  if (axis < 0 && node->op == TD_OP_REDUCE && s->takes_row[node->id]) return reduce_over_cluster(ir, s, node);
  if (axis < 0 && (node->op == TD_OP_WRITE || node->op == TD_OP_UPDATE) && td_memory_of(node)->op == TD_OP_ARRAY) {
    td_open_if(ir, with(ir, TD_OP_EQ, s->offset, 0));
    td_move_here(ir, node);
  }
  if (axis < 0) return node;
  if (td_is_access(node) && td_is_dense(node) && td_is_always_inside(c, node)) node->attrs.flags |= TD_FLAG_INSIDE;
  node->type.shape[axis] = s->slice;
  if (td_is_access(node)) slice_access(ir, s, node, axis);
  if (node->op != TD_OP_IOTA || node->attrs.axis != axis) return node;
  return cast(ir, add(ir, td_make_iota(ir, TD_I64, &node->type, axis), s->offset), node->type.dtype);
}

void td_share_rows(td_compiler *c) {
  td_ir *ir = c->ir;
  if (!td_target_has(c->target, TD_DO_DSMEM_STORE) || c->dot_count || c->kernel->args[TD_RESULT_PARTS]) return;
  sharer s = {.length = 1};
  TD_WALK(node, c->grid->body) s.length = (int32_t)td_larger(s.length, td_type_elements(&node->type));
  s.slice = choose_slice(c, s.length);
  if (!s.slice || !can_share(c, &s)) return;
  s.takes_row = TD_NEW(c->arena, bool, ir->node_count);
  TD_WALK(node, c->grid->body) s.takes_row[node->id] = takes_row(&s, node);

  int blocks = c->program->config.cluster = c->program->cluster = (int)td_divide_up(s.length, s.slice);
  td_go_before(ir, c->grid);
  s.offset = with(ir, TD_OP_MUL, with(ir, TD_OP_MOD, cast(ir, td_make_id(c, TD_DO_BLOCK), TD_I64), blocks), s.slice);
  td_rewrite(c, slice, &s);
  td_choose_threads(c);
  td_remark_on(c, TD_REMARK_SHARED_ROW, NULL, "a cluster of %d blocks shares each row of %d", blocks, s.length);
}
