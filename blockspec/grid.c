/* Turns a trace's axes into a GRID and nested loops, and puts each node at the level that needs it. */
#include <string.h>

#include "blockspec/lowering.h"
#include "core/ir/numbering.h"
#include "core/ir/ref.h"
#include "core/ir/verify.h"

/* The GRID stays last in the top region. */
static void go_to_end(td_lowering *l) {
  l->ir->at = (td_ir_cursor){l->region, l->region->owner ? NULL : l->grid, l->traced->loc, l->traced};
}

td_node *td_lower_append(td_lowering *l, td_node model) {
  go_to_end(l);
  model.origin = l->traced, model.loc = l->traced->loc;
  return td_make_like(l->ir, &model);
}

td_node *td_make_hoisted(td_ir *ir, td_node *grid, const td_node *model) {
  bool is_uniform = model->type.rank == 0 && !td_may_divide_by_zero(model);
  for (int i = 0; i < model->arg_count; i++) is_uniform &= td_is_on_host(model->args[i]);
  td_ir_cursor at = ir->at;
  if (is_uniform) ir->at.region = &ir->top, ir->at.before = grid;
  td_node *node = td_make_shared(ir, model);
  ir->at = at;
  return node;
}

td_node *td_lower_pure(td_lowering *l, td_node model) {
  go_to_end(l);
  return td_make_hoisted(l->ir, l->grid, &model);
}

td_node *td_lower_int(td_lowering *l, int64_t value) {
  return td_lower_pure(l, (td_node){.op = TD_OP_CONST, .type = td_scalar_type(TD_I64), .attrs.bits = (td_bits)value});
}

static td_node binary_model(td_op op, td_node **args) {
  td_type type = args[args[0]->type.rank ? 0 : 1]->type;
  if (td_ops[op].result == TD_GIVES_BOOL) type.dtype = TD_BOOL;
  return (td_node){.op = op, .type = type, .arg_count = 2, .args = args};
}

td_node *td_lower_binary(td_lowering *l, td_op op, td_node *x, td_node *y) {
  return td_lower_pure(l, binary_model(op, (td_node *[]){x, y}));
}

static td_node *lower_end_test(td_lowering *l, const td_node *test) {
  const td_node *axis = test->args[0];
  td_node *args[] = {l->values[axis->id], td_lower_int(l, 0)};
  if (test->op == TD_OP_LAST) args[1] = td_lower_binary(l, TD_OP_SUB, l->values[axis->args[0]->id], td_lower_int(l, 1));
  td_node model = binary_model(TD_OP_EQ, args);
  if (axis->attrs.flags & TD_FLAG_GRID_AXIS) model.attrs.flags = test->op == TD_OP_LAST ? TD_FLAG_LAST : TD_FLAG_FIRST;
  return td_lower_pure(l, model);
}

static void lower_node(td_lowering *l, const td_node *node);

static td_region *lower_region(td_lowering *l, const td_region *region, td_node *owner) {
  if (!region) return NULL;
  td_region *outer = l->region, *lowered = l->region = td_region_new(l->ir, owner);
  TD_EACH(node, region) lower_node(l, node);
  l->region = outer;
  return lowered;
}

static td_node *lower_common_op(td_lowering *l, const td_node *node) {
  td_node *args[TD_MAX_PRINTED];
  td_node model = {.op = node->op,
                   .type = node->type,
                   .arg_count = node->arg_count,
                   .args = args,
                   .attrs = node->attrs,
                   .name = node->name};
  for (int i = 0; i < node->arg_count; i++) args[i] = l->values[node->args[i]->id];
  if (td_is_leaf(node) || (td_is_elementwise(node->op) && node->type.rank == 0)) return td_lower_pure(l, model);
  td_node *lowered = l->values[node->id] = td_lower_append(l, model);
  bool tests_first = node->op == TD_OP_WHILE;
  if (tests_first) lowered->other = lower_region(l, node->other, lowered);
  if (tests_first) lowered->args[0] = l->values[node->args[0]->id];
  lowered->body = lower_region(l, node->body, lowered);
  if (!tests_first) lowered->other = lower_region(l, node->other, lowered);
  return lowered;
}

static void lower_node(td_lowering *l, const td_node *node) {
  l->traced = node;
  switch (node->op) {
  case TD_OP_FIRST:
  case TD_OP_LAST: l->values[node->id] = lower_end_test(l, node); break;
  case TD_OP_BLOCK:
  case TD_OP_SCRATCH:
  case TD_OP_VIEW:
  case TD_OP_START:
  case TD_OP_LOAD:
  case TD_OP_STORE:
  case TD_OP_ATOMIC: l->values[node->id] = td_lower_memory_op(l, node); break;
  default: l->values[node->id] = lower_common_op(l, node);
  }
}

/* The levels of the bound form, from the outside in. The nodes at level POINT + n come ahead of sequential axis n. */
enum { REQUIRED, HOST, POINT, BODY = POINT + TD_MAX_RANK + 1, PLACED_APART };

static void need(uint8_t *levels, td_node *const *nodes, int count, int level) {
  for (int i = 0; i < count; i++)
    if (nodes[i] && level < levels[nodes[i]->id]) levels[nodes[i]->id] = (uint8_t)level;
}

static bool is_sequential(const td_node *node) {
  return node->op == TD_OP_AXIS && node->attrs.flags & TD_FLAG_GRID_AXIS;
}

/* The outermost level that needs each node of the top region. */
static uint8_t *find_levels(td_arena *arena, const td_ir *traced) {
  uint8_t *levels = memset(TD_NEW(arena, uint8_t, traced->node_count), BODY, (size_t)traced->node_count);
  int sequential = 0;
  TD_EACH(node, &traced->top) sequential += is_sequential(node);
  for (const td_node *node = traced->top.last; node; node = node->prev) {
    if (node->op == TD_OP_AXIS) {
      need(levels, node->args, 1, is_sequential(node) ? POINT + --sequential : HOST);
      levels[node->id] = PLACED_APART;
    }
    if (node->op == TD_OP_BLOCK) need(levels, node->args, td_block_rank(node), HOST);
    if (node->op == TD_OP_SCRATCH && !(node->attrs.flags & TD_FLAG_LOCAL)) levels[node->id] = POINT;
    if (node->op == TD_OP_REQUIRE) levels[node->id] = REQUIRED;
    if (levels[node->id] < BODY) need(levels, node->args, node->arg_count, levels[node->id]);
  }
  return levels;
}

static void lower_level(td_lowering *l, const td_ir *traced, const uint8_t *levels, int level) {
  TD_EACH(node, &traced->top)
    if (levels[node->id] == level) lower_node(l, node);
}

/* The requires see each size as it is. To the rest of the kernel, one that they fix is a constant. */
static void lower_host(td_lowering *l, const td_ir *traced, const uint8_t *levels) {
  lower_level(l, traced, levels, REQUIRED);
  TD_EACH(node, &traced->top) {
    const td_node *test = node->op == TD_OP_REQUIRE ? node->args[0] : NULL;
    if (test && test->op == TD_OP_EQ && test->args[0]->op == TD_OP_SIZE && test->args[1]->op == TD_OP_CONST)
      l->values[test->args[0]->id] = l->values[test->args[1]->id];
  }
  TD_EACH(node, &traced->top)
    if (levels[node->id] == HOST || (levels[node->id] == REQUIRED && td_is_elementwise(node->op))) lower_node(l, node);

  TD_EACH(node, &traced->top) {
    if (node->op != TD_OP_BLOCK || l->arrays[node->attrs.index]) continue;
    td_node *extents[TD_MAX_RANK];
    td_node array = {.op = TD_OP_ARRAY,
                     .type = td_scalar_type(node->type.dtype),
                     .arg_count = td_block_rank(node),
                     .args = extents,
                     .attrs.index = node->attrs.index};
    for (int d = 0; d < array.arg_count; d++) extents[d] = l->values[td_block_args(node, TD_BLOCK_EXTENTS)[d]->id];
    l->traced = node;
    l->arrays[node->attrs.index] = td_lower_append(l, array);
  }
}

static void open_grid(td_lowering *l, const td_ir *traced) {
  td_node *grid = l->grid;
  l->region = grid->body = td_region_new(l->ir, grid);
  grid->arg_count = 0;
  TD_EACH(node, &traced->top) {
    if (node->op != TD_OP_AXIS || is_sequential(node)) continue;
    l->traced = node;
    l->values[node->id] = td_lower_append(
        l, (td_node){.op = TD_OP_POINT, .type = node->type, .attrs.axis = grid->arg_count, .name = node->name});
    grid->args[grid->arg_count++] = l->values[node->args[0]->id];
  }
}

static void open_loop(td_lowering *l, const td_node *axis) {
  l->traced = axis;
  td_node *args[] = {td_lower_int(l, 0), l->values[axis->args[0]->id], td_lower_int(l, 1)};
  td_node *loop = td_lower_append(
      l,
      (td_node){
          .op = TD_OP_FOR, .type = axis->type, .arg_count = 3, .args = args, .attrs = axis->attrs, .name = axis->name});
  l->values[axis->id] = loop;
  l->region = loop->body = td_region_new(l->ir, loop);
}

td_ir *td_bind_blocks(td_arena *arena, const td_ir *traced) {
  td_ir *ir = td_ir_new(arena, traced->signature);
  td_lowering l = {.ir = ir, .region = &ir->top};
  l.values = TD_NEW(arena, td_node *, traced->node_count);
  l.refs = TD_NEW(arena, struct td_placed_ref *, traced->node_count);
  l.ranges = td_ranges_new(arena);
  l.grid = td_insert(&ir->top, NULL, td_node_new(ir, TD_OP_GRID, (td_type){0}, TD_MAX_RANK, NULL));
  if (traced->top.first) l.grid->origin = traced->top.first;

  uint8_t *levels = find_levels(arena, traced);
  lower_host(&l, traced, levels);
  open_grid(&l, traced);
  int level = POINT;
  lower_level(&l, traced, levels, level);
  TD_EACH(node, &traced->top) {
    if (!is_sequential(node)) continue;
    open_loop(&l, node);
    lower_level(&l, traced, levels, ++level);
  }
  lower_level(&l, traced, levels, BODY);
  return ir;
}
