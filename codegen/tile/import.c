/* Copies the bound form into the generator's own IR, leaving out what only the interpreter's checks need. */
#include "blockspec/boxes.h"
#include "codegen/passes.h"

static void import_region(td_compiler *c, td_table *copies, const td_region *region);

static void import_while(td_compiler *c, td_table *copies, const td_node *node) {
  td_node *loop = td_open_node(c->ir, TD_OP_LOOP, TD_NO_DTYPE, 0, NULL);
  import_region(c, copies, node->other);
  td_make_statement(c->ir, TD_OP_LEAVE, TD_NODES(negation(c->ir, td_lookup(copies, node->args[0]))));
  import_region(c, copies, node->body);
  td_go_past(c->ir, loop);
}

static void import_access(td_compiler *c, td_node *copy, const td_node *access) {
  for (int d = 0; d < td_access_rank(copy); d++)
    td_access_dim(copy, d)[TD_DIM_REF_LOW] = td_access_dim(copy, d)[TD_DIM_REF_HIGH] = NULL;
  const td_node *window = access->args[TD_ACCESS_MEMORY];
  if (window->op != TD_OP_WINDOW) return;
  /* No kernel can see how a GPU stores its block, so of the stated transforms only the swizzle's width binds. */
  if (window->attrs.transforms)
    copy->attrs.stated_swizzle = (int16_t)td_storage_of(&window->type, window->attrs.transforms).swizzle;
  if (access->op != TD_OP_READ) c->is_written[window->args[0]->attrs.index] = true;
}

static td_node *import_node(td_compiler *c, td_table *copies, const td_node *node) {
  if (node->op == TD_OP_CONST) return td_make_constant(c->ir, node->type.dtype, node->attrs.bits);
  if (node->op == TD_OP_WINDOW) return td_lookup(copies, node->args[0]);
  /* A step below 1 is a finding in the interpreter. Here it counts as 1, so that every loop ends. */
  td_node *step = node->op == TD_OP_FOR ? with(c->ir, TD_OP_MAX, td_lookup(copies, node->args[2]), 1) : NULL;
  td_node *copy = node->op == TD_OP_POINT ? td_make(c->ir, TD_OP_POINT, node->type, 1, &c->grid->args[node->attrs.axis])
                                          : td_make_like(c->ir, node);
  copy->attrs = node->attrs;
  for (int i = 0; i < node->arg_count; i++) copy->args[i] = node->args[i] ? td_lookup(copies, node->args[i]) : NULL;
  if (step) copy->args[2] = step;
  if (node->op == TD_OP_GRID) c->grid = copy;
  if (node->op == TD_OP_SCRATCH)
    copy->attrs.buffer = td_buffer_new(c, td_storage_of(&node->type, node->attrs.transforms), false);
  if (td_is_access(node)) import_access(c, copy, node);
  return copy;
}

static void import_region(td_compiler *c, td_table *copies, const td_region *region) {
  TD_EACH(node, region) {
    c->ir->at.loc = node->loc;
    c->ir->at.origin = node->origin;
    if (node->op == TD_OP_REQUIRE) continue;
    if (node->op == TD_OP_WHILE) {
      import_while(c, copies, node);
      continue;
    }
    if (node->op == TD_OP_GRID) c->kernel = td_open_node(c->ir, TD_OP_KERNEL, TD_NO_DTYPE, TD_RESULT_COUNT, NULL);
    td_node *copy = import_node(c, copies, node);
    td_remember(c->arena, copies, node, copy);
    if (node->body) td_go_into(c->ir, copy->body), import_region(c, copies, node->body);
    if (node->other) td_go_into(c->ir, copy->other), import_region(c, copies, node->other);
    if (node->body) td_go_past(c->ir, copy);
  }
}

static void describe_sizes(td_compiler *c, const td_ir *bound) {
  c->ranges->least_size = !c->facts->has_zero_size;
  if (!c->facts->has_large_size) c->ranges->largest_size = TD_LARGE_SIZE;
  TD_EACH(array, &bound->top) {
    if (array->op != TD_OP_ARRAY) continue;
    td_operand_facts facts = td_facts_for(c, array);
    if (facts.unit_axis < 0 || array->args[facts.unit_axis]->op != TD_OP_SIZE) continue;
    int8_t *zeros = &c->ranges->size_zeros[array->args[facts.unit_axis]->attrs.index];
    *zeros = (int8_t)td_larger(*zeros, td_log2_up(facts.row_multiple / td_dtype_size(array->type.dtype)));
  }
}

static bool takes_locks(const td_compiler *c) {
  bool acquires = false, reads = false;
  TD_WALK(node, &c->ir->top) {
    for (int i = 0; i < node->arg_count; i++) acquires |= td_may_be_lock(node->args[i]);
    const td_node *memory = node->op == TD_OP_READ ? td_memory_of(node) : NULL;
    reads |= memory && memory->op == TD_OP_ARRAY && !td_is_read_only(c, memory);
  }
  return acquires && reads;
}

void td_import(td_compiler *c) {
  int64_t largest_size = c->facts->has_large_size ? INT64_MAX : TD_LARGE_SIZE;
  bool finds_boxes = td_pass_is_on(c, TD_PASS_BOXES) && !td_is_boxed(c->bound);
  const td_ir *bound = finds_boxes ? td_find_boxes(c->arena, c->bound, largest_size, NULL)->ir : c->bound;
  c->ir = td_ir_new(c->arena, bound->signature);
  c->ranges = c->ir->ranges = td_ranges_new(c->arena);
  describe_sizes(c, bound);
  import_region(c, &(td_table){0}, &bound->top);
  for (int i = 0; i < bound->signature->operand_count; i++) c->is_written[i] |= c->facts->operands[i].shares_memory;
  c->takes_locks = takes_locks(c);
}
