/* Copies the plain form to the boxed one, and keeps the tests on which that depends. */
#include <string.h>

#include "blockspec/boxing.h"
#include "blockspec/symbolic.h"
#include "core/ir/numbering.h"

td_node *td_box_op(td_boxing *x, td_op op, td_type type, int count, td_node *const *args) {
  return td_make_hoisted(x->ir, x->grid, td_node_new(x->ir, op, type, count, args));
}

td_node *td_box_binary(td_boxing *x, td_op op, td_node *a, td_node *b) {
  td_type type = (a->type.rank ? a : b)->type;
  return td_box_op(x, op, td_ops[op].result == TD_GIVES_BOOL ? td_with_dtype(type, TD_BOOL) : type, TD_NODES(a, b));
}

td_node *td_box_cast(td_boxing *x, td_node *value, td_dtype dtype) {
  return value->type.dtype == dtype ? value : td_box_op(x, TD_OP_CAST, td_with_dtype(value->type, dtype), 1, &value);
}

td_node *td_box_broadcast(td_boxing *x, td_node *value, const td_type *shape) {
  if (td_same_shape(&value->type, shape)) return value;
  return td_box_op(x, TD_OP_BROADCAST, td_with_dtype(*shape, value->type.dtype), 1, &value);
}

static bool lies_within(td_range range, td_range wanted) {
  return !range.may_wrap && range.low >= wanted.low && range.high <= wanted.high && range.zeros >= wanted.zeros;
}

static bool passes(const td_host_test *test, td_ranges *ranges, int64_t *sizes) {
  if (test->view) return td_view_fits(test->view, ranges, test->kind == TD_VIEW_FITS_UNCUT, sizes);
  td_range range = td_range_of(ranges, test->node);
  return test->kind == TD_HAS_ONE_VALUE ? range.low == range.high : lies_within(range, test->wanted);
}

bool td_add_test(td_boxing *x, td_host_test test) {
  test.passed = passes(&test, x->call_ranges, NULL);
  x->boxed->rests_on_tests |= test.passed;
  TD_PUSH(x->ir->arena, x->boxed->tests, x->boxed->test_count) = test;
  return test.passed;
}

bool td_keeps_to(td_boxing *x, const td_node *node, td_range wanted) {
  if (lies_within(td_range_of(x->ir->ranges, node), wanted)) return true;
  return x->call_ranges && td_add_test(x, (td_host_test){TD_KEEPS_TO_RANGE, .node = node, .wanted = wanted});
}

bool td_is_surely(td_boxing *x, const td_node *condition, bool truth) {
  return td_keeps_to(x, condition, (td_range){truth, truth, 0, false});
}

static void assume_value(td_ranges *ranges, const td_node *symbol, const td_binding *binding) {
  td_dtype dtype = symbol->type.dtype;
  int index = symbol->attrs.index;
  int64_t value = symbol->op == TD_OP_SIZE ? binding->sizes[index] : td_bits_to_int(dtype, binding->scalars[index]);
  td_range range = {value, value, __builtin_ctzll((uint64_t)value | (uint64_t)1 << 63), false};
  if (td_range_fits(range, dtype)) td_assume_range(ranges, (td_node *)symbol, range);
}

bool td_boxes_suit(td_arena *arena, const td_boxed *boxed, td_binding *binding) {
  if (!boxed->test_count) return true;
  td_ranges ranges = {.arena = arena, .largest_size = INT64_MAX};
  for (int n = 0; n < boxed->symbol_count; n++) assume_value(&ranges, boxed->symbols[n], binding);
  for (const td_host_test *test = boxed->tests; test < boxed->tests + boxed->test_count; test++)
    if (passes(test, &ranges, binding->sizes) != test->passed) return false;
  return true;
}

typedef struct copier {
  td_boxing x;
  const td_ir *plain;
  int *uses;                            /* by plain id */
  const struct td_strided_view **views; /* of each plain access, or NULL */
  td_prover *prover;                    /* NULL until it is needed */
} copier;

static td_node *copy_leaf(td_boxing *x, const td_node *plain) {
  td_node *copy = td_make_shared(x->ir, plain);
  if (plain->op == TD_OP_CONST || !x->binding || !td_dtype_in(plain->type.dtype, TD_LOGICAL)) return copy;
  assume_value(x->call_ranges, copy, x->binding);
  TD_PUSH(x->ir->arena, x->boxed->symbols, x->boxed->symbol_count) = copy;
  return copy;
}

td_node *td_boxed_copy(td_boxing *x, const td_node *plain) {
  if (!plain || x->copies[plain->id]) return plain ? x->copies[plain->id] : NULL;
  if (td_is_leaf(plain)) return x->copies[plain->id] = copy_leaf(x, plain);
  td_node *copy = td_node_copy(x->ir, plain);
  for (int i = 0; i < plain->arg_count && plain->op != TD_OP_WHILE; i++)
    copy->args[i] = td_boxed_copy(x, plain->args[i]);
  return x->copies[plain->id] = td_place(x->ir, copy);
}

static void step_through_starts(td_boxing *x, td_node *access) {
  td_access_args args;
  td_node model = *access;
  model.args = memcpy(args, access->args, sizeof args);
  for (int d = 0; d < td_access_rank(access); d++) {
    if (!td_access_dim(access, d)[TD_DIM_START]->type.rank || access->attrs.axes[d] >= 0) continue;
    td_poly coordinate = td_coordinate_poly(x, access, d);
    if (!coordinate.overflowed) td_set_coordinate(x, &model, d, coordinate);
  }
  if (!td_spans_its_tile(&model)) return;
  memcpy(access->args, args, sizeof args);
  access->attrs = model.attrs;
}

/* A scratch keeps its masks, under which it can still stay in registers. */
static td_node *copy_access(copier *c, const td_node *plain) {
  td_boxing *x = &c->x;
  td_node *known = td_follow_variable(x, plain);
  if (known) return known;
  td_access_args args = {0};
  td_node access = *plain;
  access.args = args;
  for (int i = 0; i < plain->arg_count; i++) args[i] = td_boxed_copy(x, plain->args[i]);
  for (int d = 0; d < td_access_rank(plain); d++)
    td_access_dim(&access, d)[TD_DIM_REF_LOW] = td_access_dim(&access, d)[TD_DIM_REF_HIGH] = NULL;
  td_begin_access(x, &access.type);
  if ((c->views[plain->id] = td_try_view(x, &access))) return td_make_like(x->ir, &access);
  step_through_starts(x, &access);
  if (args[TD_ACCESS_MEMORY]->op == TD_OP_WINDOW) {
    td_bound_by_mask(x, &access);
    x->boxed->accessed |= (uint64_t)1 << td_access_memory(&access)->attrs.index;
  }
  return td_make_like(x->ir, &access);
}

/* Whether the mask alone keeps a plain access inside its ref and its memory. */
static bool is_guarded_by_mask(copier *c, const td_node *read) {
  if (c->views[read->id]) return td_add_test(&c->x, (td_host_test){TD_VIEW_FITS_UNCUT, .view = c->views[read->id]});
  if (!c->prover) c->prover = td_prover_new(c->x.ir->arena, c->plain, NULL);
  td_symbolic_element e = td_element_of(c->prover, read);
  td_inequalities bounds = {e.known.items + e.conditions.count, e.known.count - e.conditions.count};
  return td_proves_all(c->prover, &bounds, &e.conditions);
}

/* A load's `other`. An element that its mask lets through may yet lie outside, and that one keeps the old fill. */
static td_node *select_as_fill(copier *c, const td_node *select) {
  const td_node *read = select->args[1];
  if (read->op != TD_OP_READ || !td_same_shape(&read->type, &select->type) ||
      td_unbroadcast(read->args[TD_ACCESS_MASK]) != td_unbroadcast(select->args[0]))
    return NULL;
  const td_node *other = td_settled_choice(&c->x, select->args[2]);
  if (other->op != TD_OP_CONST) return NULL;
  td_node *copy = c->x.copies[read->id];
  if (other == read->args[TD_ACCESS_VALUE]) return copy;
  if (c->uses[read->id] > 1 || !is_guarded_by_mask(c, read)) return NULL;
  copy->args[TD_ACCESS_VALUE] = td_boxed_copy(&c->x, other);
  return copy;
}

static void copy_region(copier *c, const td_region *region, td_region *to);
static void copy_nodes(copier *c, const td_region *region, td_region *to);

static void copy_node(copier *c, const td_node *node) {
  td_boxing *x = &c->x;
  if (td_runs_once(x, node)) {
    x->copies[node->id] = td_boxed_copy(x, node->args[0]);
    copy_nodes(c, node->body, x->ir->at.region);
    return;
  }
  if (node->op == TD_OP_SELECT && !x->copies[node->id]) x->copies[node->id] = select_as_fill(c, node);
  if (td_is_access(node)) x->copies[node->id] = copy_access(c, node);
  td_node *copy = x->copies[node->id] = td_settled_division(x, td_boxed_copy(x, node));
  if (node->op == TD_OP_GRID) x->grid = copy;
  if (node->op == TD_OP_WHILE) {
    copy_region(c, node->other, copy->other);
    copy->args[0] = x->copies[node->args[0]->id];
  }
  if (node->body) copy_region(c, node->body, copy->body);
  if (node->other && node->op != TD_OP_WHILE) copy_region(c, node->other, copy->other);
}

static void copy_nodes(copier *c, const td_region *region, td_region *to) {
  TD_EACH(node, region) {
    c->x.ir->at = (td_ir_cursor){to, NULL, node->loc, node->origin};
    copy_node(c, node);
  }
}

static void copy_region(copier *c, const td_region *region, td_region *to) {
  const td_node *owner = region->owner;
  td_go_into(c->x.ir, to);
  if (owner) td_cross_region(&c->x, owner, true);
  copy_nodes(c, region, to);
  if (owner) td_cross_region(&c->x, owner, false);
}

/* With room for the views' operands and sizes. */
static td_signature *extensible_copy(td_arena *arena, const td_signature *plain) {
  td_signature *signature = td_arena_copy(arena, plain, sizeof *plain);
  signature->operands = TD_NEW(arena, td_operand, TD_MAX_OPERANDS);
  signature->sizes = TD_NEW(arena, td_symbol, TD_MAX_SIZES);
  for (int n = 0; n < plain->operand_count; n++) signature->operands[n] = plain->operands[n];
  for (int n = 0; n < plain->size_count; n++) signature->sizes[n] = plain->sizes[n];
  return signature;
}

const td_boxed *td_find_boxes(td_arena *arena, const td_ir *bound, int64_t largest_size, const td_binding *binding) {
  td_signature *signature = binding ? extensible_copy(arena, bound->signature) : NULL;
  td_ir *ir = td_ir_new(arena, signature ? signature : bound->signature);
  ir->ranges = td_ranges_new(arena);
  ir->ranges->largest_size = largest_size;
  td_boxed *boxed = TD_NEW(arena, td_boxed, 1);
  *boxed = (td_boxed){.ir = ir, .plain = bound->signature, .largest_size = largest_size};
  copier c = {.x = {.ir = ir,
                    .boxed = boxed,
                    .signature = signature,
                    .copies = TD_NEW(arena, td_node *, bound->node_count),
                    .call_ranges = binding ? td_ranges_new(arena) : NULL,
                    .binding = binding,
                    .follows_call = binding && td_works_on_pointers(bound)},
              .plain = bound,
              .uses = TD_NEW(arena, int, bound->node_count),
              .views = TD_NEW(arena, const struct td_strided_view *, bound->node_count)};
  TD_WALK(node, &bound->top)
    for (int i = 0; i < node->arg_count; i++)
      if (node->args[i]) c.uses[node->args[i]->id]++;
  td_find_variables(&c.x, bound);
  copy_region(&c, &bound->top, &ir->top);
  td_drop_unread_variables(&c.x);
  td_drop_reloads(&c.x);
  return boxed;
}
