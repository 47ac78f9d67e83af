/* Turns ops on tiles that are too big for registers into loops over pieces.

   A store, an atomic, a reduction, a scan and a dot each get a loop. Inside it, what they take is computed again piece
   by piece, back to loads or to a buffer where some value had to be kept whole. */
#include <string.h>

#include "codegen/analysis/tma.h"

enum {
  PIECE_ELEMENTS = 16, /* for each thread */
  MOST_FORKS = 8,      /* see find_long_chains */
  DEEPEST_CUT = 256,   /* rearrangements one inside another, each of which takes stack */
  LEAST_DOT_ROWS = 64, /* a tensor core may pad a dot's operands to this */
  LEAST_DOT_DEPTH = 32 /* and pieces of a dot must not cut one of its steps */
};

typedef struct piece {
  td_type shape;
  td_node *offsets[TD_MAX_RANK];
} piece;

typedef struct chunker {
  td_compiler *c;
  td_table kept;  /* the buffer that holds a value whole */
  td_table users; /* the one loop that will compute a value, or the chunker itself if there are several */
  td_table forks; /* the values at which the work of several loops parts */
  td_table ends;  /* the forks that are kept whole, to end a chain */
  const int *uses;
  int counted; /* nodes in `uses` */
  int depth;
} chunker;

/* One op being turned into a loop. */
typedef struct job {
  chunker *k;
  td_node *root;
  td_type sides;        /* of a full piece */
  int32_t depth;        /* and for a dot, its side along k */
  td_node *result;      /* the buffer for the root's value */
  td_node *accumulator; /* a var */
  piece outer;          /* of a dot's result */
  td_table cuts;
} job;

typedef struct known_cut {
  piece piece;
  td_node *value;
  const struct known_cut *next; /* another piece of the same value */
} known_cut;

typedef void piece_fn(job *j, const piece *p);

static void chunk_access(chunker *k, td_node *access, td_node *result);

static piece whole_of(td_ir *ir, const td_type *type) {
  piece p = {.shape = *type};
  for (int axis = 0; axis < type->rank; axis++) p.offsets[axis] = i64(ir, 0);
  return p;
}

/* Cuts `p` along the axes from `axis` on: a loop over full pieces, and then the shorter one that is left. */
static void each_piece(job *j, piece p, const td_type *sides, int axis, piece_fn *body) {
  td_ir *ir = j->k->c->ir;
  while (axis < p.shape.rank && sides->shape[axis] >= p.shape.shape[axis]) axis++;
  if (axis == p.shape.rank) {
    j->cuts = (td_table){0};
    body(j, &p);
    return;
  }
  int32_t side = sides->shape[axis], left = p.shape.shape[axis] % side, end = p.shape.shape[axis] - left;
  td_node *loop = td_open_for(ir, i64(ir, 0), i64(ir, end), i64(ir, side));
  /* A scan reads what its last step wrote. */
  if (j->root->op != TD_OP_SCAN) loop->attrs.flags = TD_FLAG_INDEPENDENT;
  p.offsets[axis] = loop, p.shape.shape[axis] = side;
  each_piece(j, p, sides, axis + 1, body);
  td_go_past(ir, loop);
  p.offsets[axis] = i64(ir, end), p.shape.shape[axis] = left;
  if (left) each_piece(j, p, sides, axis + 1, body);
}

static void halve(td_type *type, int axis) { type->shape[axis] = 1 << (td_log2_up(type->shape[axis]) - 1); }

static td_type piece_sides(const td_compiler *c, td_type type) {
  for (int axis = 0; axis < type.rank; axis++)
    while (type.shape[axis] > 1 && td_padded_elements(&type) > (int64_t)td_thread_count(c) * PIECE_ELEMENTS)
      halve(&type, axis);
  return type;
}

static td_node *keep(chunker *k, td_node *value) {
  td_compiler *c = k->c;
  td_node *buffer = td_lookup(&k->kept, value);
  if (buffer) return buffer;
  td_ir_cursor saved = c->ir->at;
  td_go_after(c->ir, value);
  buffer = td_make_plain_buffer(c, &value->type);
  td_node *write = td_make_write(c->ir, buffer, &value->type, NULL, value);
  if (td_is_too_big(c, &value->type)) {
    td_go_before(c->ir, write);
    chunk_access(k, write, NULL);
    td_remove(write);
  }
  td_remember(c->arena, &k->kept, value, buffer);
  c->ir->at = saved;
  return buffer;
}

static bool can_read_late(const job *j, td_node *read) {
  const td_compiler *c = j->k->c;
  if (j->root->prev == read) return !td_may_write(c, j->root, td_memory_of(read));
  td_node *last = td_ancestor_in(read->region, j->root);
  for (td_node *node = read; node != last->next; node = node->next)
    if (td_may_write(c, node, td_memory_of(read))) return false;
  return true;
}

/* A load that several loops want is worth shared memory, if it leaves room for a second block. */
static bool is_worth_keeping(const job *j, const td_node *read) {
  const td_compiler *c = j->k->c;
  bool is_being_kept = j->root->op == TD_OP_WRITE && j->root->id >= j->k->counted;
  return td_lookup(&j->k->users, read) == j->k && !is_being_kept && td_memory_of(read)->op == TD_OP_ARRAY &&
         td_type_bytes(&read->type) <= td_smaller(c->target->shared_bytes / 2, c->allowance.scratch_bytes);
}

static td_node *cut(job *j, td_node *value, const piece *p);

static td_node *cut_whole(job *j, td_node *value, const piece *p) {
  return td_make_full(j->k->c->ir, cut(j, value, p), &p->shape);
}

static td_node *cut_access(job *j, const td_node *access, const piece *p) {
  td_ir *ir = j->k->c->ir;
  td_node *copy = td_node_copy(ir, access);
  copy->type = td_with_dtype(p->shape, access->type.dtype);
  for (int i = TD_ACCESS_VALUE; i < copy->arg_count; i++)
    if (copy->args[i]) copy->args[i] = cut(j, copy->args[i], p);
  for (int axis = 0; axis < p->shape.rank; axis++) td_advance_access(ir, copy, axis, p->offsets[axis]);
  return td_place(ir, copy);
}

/* For an op whose operand's axis a is the result's axis places[a], or has a side of 1 where that is -1. */
static td_node *cut_rearrangement(job *j, const td_node *node, const piece *p, const int8_t *places) {
  td_ir *ir = j->k->c->ir;
  piece inner = whole_of(ir, &node->args[0]->type);
  for (int axis = 0; axis < inner.shape.rank; axis++)
    if (places[axis] >= 0)
      inner.offsets[axis] = p->offsets[places[axis]], inner.shape.shape[axis] = p->shape.shape[places[axis]];
  td_node *operand = cut_whole(j, node->args[0], &inner), *copy = td_make_like(ir, node);
  copy->type = td_with_dtype(p->shape, node->type.dtype);
  copy->args[0] = operand;
  return copy;
}

static bool is_computed_again(const job *j, const td_node *value) {
  return td_is_elementwise(value->op) && !td_lookup(&j->k->kept, value);
}

static td_node *cut_anew(job *j, td_node *value, const piece *p) {
  td_ir *ir = j->k->c->ir;
  td_node *args[3];
  int8_t places[TD_MAX_RANK];
  if (is_computed_again(j, value)) {
    for (int i = 0; i < value->arg_count; i++) args[i] = cut(j, value->args[i], p);
    ir->at.loc = value->loc;
    return td_make_map(ir, value->op, value->type.dtype, value->arg_count, args);
  }
  switch (value->op) {
  case TD_OP_IOTA: {
    td_node *index = add(ir, td_make_iota(ir, TD_I64, &p->shape, value->attrs.axis), p->offsets[value->attrs.axis]);
    return cast(ir, index, value->type.dtype);
  }
  case TD_OP_BROADCAST:
    for (int axis = 0; axis < value->args[0]->type.rank; axis++)
      places[axis] = (int8_t)(value->args[0]->type.shape[axis] == 1 ? -1 : axis);
    return cut_rearrangement(j, value, p, places);
  case TD_OP_TRANSPOSE:
    for (int axis = 0; axis < value->type.rank; axis++) places[value->attrs.axes[axis]] = (int8_t)axis;
    return cut_rearrangement(j, value, p, places);
  case TD_OP_RESHAPE:
    if (td_reshape_keeps_axes(&value->args[0]->type, &value->type, places))
      return cut_rearrangement(j, value, p, places);
    break;
  case TD_OP_READ:
    if (!td_lookup(&j->k->kept, value) && !is_worth_keeping(j, value) && can_read_late(j, value))
      return cut_access(j, value, p);
    break;
  default: break;
  }
  return td_make_read(ir, keep(j->k, value), &p->shape, p->offsets);
}

/* NULL if the piece has not been made yet. */
static td_node *known_piece(const job *j, td_node *value, const piece *p) {
  if (value->type.rank == 0 || td_same_shape(&value->type, &p->shape)) return value;
  for (const known_cut *known = td_lookup(&j->cuts, value); known; known = known->next)
    if (td_same_shape(&known->piece.shape, &p->shape) &&
        memcmp(known->piece.offsets, p->offsets, sizeof p->offsets) == 0)
      return known->value;
  return NULL;
}

typedef struct wanted_cut {
  job *j;
  const piece *p;
} wanted_cut;

static td_node *cut_after_operands(td_node *value, void *state) {
  const wanted_cut *w = state;
  td_compiler *c = w->j->k->c;
  for (int i = 0; is_computed_again(w->j, value) && i < value->arg_count; i++)
    if (!known_piece(w->j, value->args[i], w->p)) return value->args[i];
  td_node *made = cut_anew(w->j, value, w->p);
  known_cut known = {*w->p, made, td_lookup(&w->j->cuts, value)};
  td_remember(c->arena, &w->j->cuts, value, td_arena_copy(c->arena, &known, sizeof known));
  return NULL;
}

/* The piece's value, which may have folded to rank 0. */
static td_node *cut(job *j, td_node *value, const piece *p) {
  td_node *known = known_piece(j, value, p);
  if (known) return known;
  if (++j->k->depth > DEEPEST_CUT)
    td_give_up(
        j->k->c, TD_ERR_UNSUPPORTED,
        "a tile too big for registers is rearranged over %d times in a row; store some value in scratch on the way",
        DEEPEST_CUT);
  td_work_back(j->k->c->arena, value, cut_after_operands, &(wanted_cut){j, p});
  j->k->depth--;
  return known_piece(j, value, p);
}

static void access_piece(job *j, const piece *p) {
  td_node *access = cut_access(j, j->root, p);
  if (j->result) td_make_write(j->k->c->ir, j->result, &p->shape, p->offsets, access);
}

static void chunk_access(chunker *k, td_node *access, td_node *result) {
  job j = {.k = k, .root = access, .sides = piece_sides(k->c, access->type), .result = result};
  each_piece(&j, whole_of(k->c->ir, &access->type), &j.sides, 0, access_piece);
}

static td_node *identity_of(td_ir *ir, const td_node *fold) {
  return td_make_constant(ir, fold->type.dtype, td_identity(fold->attrs.combine, fold->type.dtype));
}

/* Short pieces are padded to full ones, so that all have one layout, and so one order. */
static void accumulate_piece(job *j, const piece *p) {
  td_ir *ir = j->k->c->ir;
  td_node *value = cut_whole(j, j->root->args[0], p);
  ir->at.loc = j->root->loc;
  for (int axis = 0; axis < p->shape.rank; axis++)
    value = td_make_padded(ir, value, axis, j->sides.shape[axis], identity_of(ir, j->root));
  td_make_set(ir, j->accumulator, td_make_binary(ir, j->root->attrs.combine, td_make_get(ir, j->accumulator), value));
}

/* A copy of the root for one piece, which remembers how the axis was cut for the sake of its order. */
static td_node *fold_piece(job *j, td_node *value) {
  int axis = j->root->attrs.axis;
  td_node *fold = td_make_like(j->k->c->ir, j->root);
  fold->args[0] = value;
  fold->type = value->type;
  fold->attrs.piece_side = j->sides.shape[axis];
  fold->attrs.piece_count = (int32_t)td_divide_up(j->root->args[0]->type.shape[axis], j->sides.shape[axis]);
  return fold;
}

static void reduce_rows(job *j, const piece *p) {
  td_ir *ir = j->k->c->ir;
  j->accumulator = td_make_var(ir, j->sides, "partial");
  td_make_set(ir, j->accumulator, identity_of(ir, j->root));
  each_piece(j, *p, &j->sides, 0, accumulate_piece);
  td_node *reduced = fold_piece(j, td_make_get(ir, j->accumulator));
  td_type rows = p->shape;
  rows.shape[j->root->attrs.axis] = reduced->type.shape[j->root->attrs.axis] = 1;
  if (!td_same_shape(&rows, &reduced->type)) reduced = td_make(ir, TD_OP_PIECE, rows, 1, &reduced);
  if (j->result) td_make_write(ir, j->result, &rows, p->offsets, reduced);
  j->accumulator = reduced;
}

static void reduce_piece_alone(job *j, const piece *p) {
  td_ir *ir = j->k->c->ir;
  int axis = j->root->attrs.axis;
  td_node *value = cut_whole(j, j->root->args[0], p), *fold = td_make_like(ir, j->root);
  piece place = *p;
  place.shape.shape[axis] = 1;
  place.offsets[axis] = with(ir, TD_OP_FLOOR_DIV, p->offsets[axis], j->sides.shape[axis]);
  fold->args[0] = value, fold->type = place.shape;
  td_make_write(ir, j->result, &place.shape, place.offsets, fold);
}

/* Each piece is a subtree of the pairwise order, and their results fold in the same way. Every such fold has the whole
   axis as its `piece_side`, to report the order by. */
static td_node *chunk_pairwise(chunker *k, td_node *reduce) {
  td_compiler *c = k->c;
  int axis = reduce->attrs.axis;
  td_node *value = reduce->args[0];
  td_type results = value->type;
  job j = {.k = k, .root = reduce, .sides = piece_sides(c, results)};
  /* Each round must shorten the axis well, so a piece trades other sides for it. */
  while (j.sides.shape[axis] < td_smaller(results.shape[axis], PIECE_ELEMENTS)) {
    int other = 0;
    while (other < results.rank && (other == axis || j.sides.shape[other] == 1)) other++;
    if (other < results.rank) halve(&j.sides, other);
    j.sides.shape[axis] *= 2;
  }
  reduce->attrs.piece_side = (int32_t)td_larger(reduce->attrs.piece_side, results.shape[axis]);
  results.shape[axis] = (int32_t)td_divide_up(results.shape[axis], j.sides.shape[axis]);
  j.result = td_make_plain_buffer(c, &results);
  each_piece(&j, whole_of(c->ir, &value->type), &j.sides, 0, reduce_piece_alone);
  value = td_make_read(c->ir, j.result, &results, NULL);
  if (results.shape[axis] == 1) return value;
  td_node *rest = td_make_like(c->ir, reduce);
  rest->args[0] = value;
  if (!td_is_too_big(c, &results)) return rest;
  td_ir_cursor saved = c->ir->at;
  td_go_before(c->ir, rest);
  value = chunk_pairwise(k, rest);
  c->ir->at = saved;
  td_remove(rest);
  return value;
}

static td_node *chunk_reduce(chunker *k, td_node *reduce) {
  td_compiler *c = k->c;
  if (td_folds_pairwise(c, reduce)) return chunk_pairwise(k, reduce);
  const td_type *whole = &reduce->args[0]->type;
  job j = {.k = k, .root = reduce, .sides = piece_sides(c, *whole)};
  td_type rows = j.sides;
  rows.shape[reduce->attrs.axis] = whole->shape[reduce->attrs.axis];
  if (!td_same_shape(&rows, whole)) j.result = td_make_plain_buffer(c, &reduce->type);
  each_piece(&j, whole_of(c->ir, whole), &rows, 0, reduce_rows);
  return j.result ? td_make_read(c->ir, j.result, &reduce->type, NULL) : j.accumulator;
}

static void scan_piece(job *j, const piece *p) {
  td_ir *ir = j->k->c->ir;
  int axis = j->root->attrs.axis;
  td_node *value = fold_piece(j, cut_whole(j, j->root->args[0], p));
  if (j->sides.shape[axis] < j->root->type.shape[axis]) {
    piece edge = *p;
    edge.shape.shape[axis] = 1;
    edge.offsets[axis] = with(ir, TD_OP_SUB, p->offsets[axis], 1);
    td_node *carry = td_make_read(ir, j->result, &edge.shape, edge.offsets);
    carry->args[TD_ACCESS_VALUE] = identity_of(ir, j->root);
    carry->attrs.flags &= ~(uint32_t)TD_FLAG_INSIDE;
    value = td_make_binary(ir, j->root->attrs.combine, td_make(ir, TD_OP_BROADCAST, value->type, 1, &carry), value);
  }
  td_make_write(ir, j->result, &p->shape, p->offsets, value);
}

static void dot_step(job *j, const piece *along) {
  td_ir *ir = j->k->c->ir;
  int rank = j->root->type.rank;
  piece a = j->outer, b = j->outer;
  a.offsets[rank - 1] = b.offsets[rank - 2] = along->offsets[0];
  a.shape.shape[rank - 1] = b.shape.shape[rank - 2] = along->shape.shape[0];
  td_node *left = cut_whole(j, j->root->args[0], &a), *right = cut_whole(j, j->root->args[1], &b);
  td_node *sum = td_make_get(ir, j->accumulator), *dot = td_make_like(ir, j->root);
  dot->type = sum->type;
  dot->args[0] = left, dot->args[1] = right, dot->args[2] = sum;
  td_make_set(ir, j->accumulator, dot);
}

static void dot_piece(job *j, const piece *p) {
  td_ir *ir = j->k->c->ir;
  const td_type *a = &j->root->args[0]->type;
  j->outer = *p;
  j->accumulator = td_make_var(ir, p->shape, "partial");
  td_make_set(ir, j->accumulator, cut(j, j->root->args[2], p));
  td_type depth = {a->dtype, 1, {a->shape[a->rank - 1]}}, step = {a->dtype, 1, {j->depth}};
  each_piece(j, whole_of(ir, &depth), &step, 0, dot_step);
  j->accumulator = td_make_get(ir, j->accumulator);
  if (j->result) td_make_write(ir, j->result, &p->shape, p->offsets, j->accumulator);
}

static int64_t operand_bytes(td_type type, int outer_axis) {
  type.shape[outer_axis] = (int32_t)td_larger(type.shape[outer_axis], LEAST_DOT_ROWS);
  return td_padded_elements(&type) * td_dtype_size(type.dtype);
}

/* Loads that TMA can bring never pass through registers, and one that a loop keeps needs no second stage. */
static bool loads_fit(const td_compiler *c, const td_node *dot) {
  int64_t bytes = 0;
  for (int side = 0; side < 2; side++) {
    const td_node *load = dot->args[side];
    if (load->op != TD_OP_READ || !td_is_read_only(c, td_memory_of(load)) || !td_is_box(load)) return false;
    td_type type = load->type;
    type.shape[type.rank - 2 + side] = (int32_t)td_round_up(type.shape[type.rank - 2 + side], LEAST_DOT_ROWS);
    bytes += td_type_bytes(&type) * (load->region == dot->region ? 2 : 1);
  }
  bool suits_wgmma =
      dot->type.rank == 2 && td_dtype_size(dot->args[0]->type.dtype) <= 2 && dot->type.shape[0] >= LEAST_DOT_ROWS;
  return td_has_tma(c) && suits_wgmma && dot->args[0]->type.shape[1] % LEAST_DOT_DEPTH == 0 &&
         !td_is_too_big(c, &dot->type) && bytes < c->target->shared_bytes;
}

static bool dot_is_too_big(const td_compiler *c, const td_node *dot, const td_type *result, int32_t depth) {
  int rank = result->rank;
  td_type a = td_with_dtype(*result, dot->args[0]->type.dtype), b = td_with_dtype(*result, dot->args[1]->type.dtype);
  a.shape[rank - 1] = b.shape[rank - 2] = depth;
  return td_is_too_big(c, result) || td_is_too_big(c, &a) || td_is_too_big(c, &b) ||
         operand_bytes(a, rank - 2) + operand_bytes(b, rank - 1) > c->target->shared_bytes / 2;
}

static td_node *chunk_dot(chunker *k, td_node *dot) {
  td_compiler *c = k->c;
  int rank = dot->type.rank;
  job j = {.k = k, .root = dot, .sides = dot->type, .depth = dot->args[0]->type.shape[rank - 1]};
  if (!dot_is_too_big(c, dot, &j.sides, j.depth) || loads_fit(c, dot)) return dot;
  for (int axis = 0; axis < rank - 2; axis++)
    while (j.sides.shape[axis] > 1 && dot_is_too_big(c, dot, &j.sides, j.depth)) halve(&j.sides, axis);
  while (dot_is_too_big(c, dot, &j.sides, j.depth)) {
    int longer = j.sides.shape[rank - 2] > j.sides.shape[rank - 1] ? rank - 2 : rank - 1;
    bool cuts_depth = j.depth > LEAST_DOT_DEPTH && !td_is_too_big(c, &j.sides);
    if (cuts_depth) j.depth = 1 << (td_log2_up(j.depth) - 1);
    else if (j.sides.shape[longer] > (td_is_too_big(c, &j.sides) ? 1 : LEAST_DOT_DEPTH)) halve(&j.sides, longer);
    else break;
  }
  if (!td_same_shape(&j.sides, &dot->type)) j.result = td_make_plain_buffer(c, &dot->type);
  each_piece(&j, whole_of(c->ir, &dot->type), &j.sides, 0, dot_piece);
  return j.result ? td_make_read(c->ir, j.result, &dot->type, NULL) : j.accumulator;
}

static td_node *chunk_node(chunker *k, td_node *node) {
  td_compiler *c = k->c;
  if (node->op == TD_OP_DOT) return chunk_dot(k, node);
  if (node->op == TD_OP_REDUCE) return td_is_too_big(c, &node->args[0]->type) ? chunk_reduce(k, node) : node;
  if (!td_is_too_big(c, &node->type)) return node;
  if (td_lookup(&k->ends, node)) keep(k, node);
  if (node->op != TD_OP_WRITE && node->op != TD_OP_UPDATE && node->op != TD_OP_SCAN) return node;
  td_node *result = k->uses[node->id] ? td_make_plain_buffer(c, &node->type) : NULL;
  if (node->op == TD_OP_SCAN) {
    job j = {.k = k, .root = node, .sides = piece_sides(c, node->type), .result = result};
    each_piece(&j, whole_of(c->ir, &node->type), &j.sides, 0, scan_piece);
  } else {
    chunk_access(k, node, result);
  }
  return result ? td_make_read(c->ir, result, &node->type, NULL) : NULL;
}

static td_node *chunk(td_compiler *c, td_node *node, void *state) {
  td_node *replacement = chunk_node(state, node);
  c->ir->at.loc = node->loc;
  if (replacement != node)
    td_remark_on(c, TD_REMARK_CHUNKED, node, "the %s is too big for registers, and loops over pieces",
                 td_ops[node->op].name);
  return replacement;
}

static void find_users(chunker *k) {
  int count;
  td_node **nodes = td_nodes_in_order(k->c->ir, &count);
  while (count--) {
    td_node *node = nodes[count];
    bool gets_loop = td_ops[node->op].op_class == TD_EFFECT || node->op == TD_OP_REDUCE || node->op == TD_OP_SCAN ||
                     node->op == TD_OP_DOT;
    void *user = gets_loop ? node : td_lookup(&k->users, node);
    for (int i = 0; i < node->arg_count; i++) {
      if (!node->args[i] || !td_is_too_big(k->c, &node->args[i]->type)) continue;
      void *other = td_lookup(&k->users, node->args[i]);
      if (other && other != user) td_remember(k->c->arena, &k->forks, node->args[i], node);
      td_remember(k->c->arena, &k->users, node->args[i], other && other != user ? k : user);
    }
  }
}

/* Each loop computes all the chain behind it, so a chain that many loops branch off would take quadratic time. */
static void find_long_chains(chunker *k) {
  int *forks = TD_NEW(k->c->arena, int, k->counted);
  TD_WALK(node, k->c->kernel->body) {
    if (!td_is_too_big(k->c, &node->type) || !td_is_elementwise(node->op)) continue;
    int behind = 0;
    for (int i = 0; i < node->arg_count; i++) behind = (int)td_larger(behind, forks[node->args[i]->id]);
    behind += td_lookup(&k->forks, node) != NULL;
    if (behind < MOST_FORKS) forks[node->id] = behind;
    else td_remember(k->c->arena, &k->ends, node, node);
  }
}

void td_chunk(td_compiler *c) {
  chunker k = {.c = c, .uses = td_count_uses(c->ir), .counted = c->ir->node_count};
  find_users(&k);
  find_long_chains(&k);
  td_rewrite(c, chunk, &k);
}
