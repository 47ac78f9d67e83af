/* The grid, regions, and the statements that look at a kernel. */
#include "core/ir/text/syntax.h"
#include "core/trace/builder.h"

static const struct axis_kind {
  const char *entry;
  uint32_t flags;
} axis_kinds[] = {
    [TD_AXIS_PARALLEL] = {"parallel", 0},
    [TD_AXIS_SEQUENTIAL] = {"sequential", TD_FLAG_GRID_AXIS},
    [TD_AXIS_REDUCTION] = {"reduction", TD_FLAG_GRID_AXIS | TD_FLAG_REDUCTION},
    [TD_AXIS_UNMARKED] = {"grid_axis", TD_FLAG_UNMARKED},
};

td_val td_trace_axis(td_builder *b, td_loc loc, td_axis_kind kind, td_val extent) {
  TD_ENTER(b, loc, "trace_axis", td_invalid(b));
  if ((unsigned)kind >= TD_COUNT(axis_kinds)) td_reject(b, "%d is no kind of axis", (int)kind);
  b->entry = axis_kinds[kind].entry;
  td_refuse_in_template(b);
  return td_val_of(b, td_record(b, (td_node){.op = TD_OP_AXIS,
                                             .type = td_scalar_type(TD_I64),
                                             TD_ARGS(td_index_node(b, extent)),
                                             .attrs.flags = axis_kinds[kind].flags}));
}

void td_trace_prefer(td_builder *b, td_loc loc, const char *option, int value) {
  TD_ENTER(b, loc, "prefer", );
  const char *fault = td_set_preference(b->arena, b->signature, option ? option : "", value);
  if (fault) td_reject(b, "%s", fault);
}

static td_node *at_end(td_builder *b, td_op end, td_val value) {
  td_node *index = td_node_of(b, value, TD_I64);
  if (index->op == TD_OP_AXIS)
    return td_record(b, (td_node){.op = end, .type = td_scalar_type(TD_BOOL), TD_ARGS(index)});
  if (index->op != TD_OP_FOR)
    td_reject(b, "takes the index of a grid axis or of a TD_FOR; compare other values with td_eq");
  if (end == TD_OP_FIRST) return td_binary_op(b, TD_OP_EQ, index, index->args[0]);
  td_node *step = td_binary_op(b, TD_OP_MAX, index->args[2], td_constant(b, TD_I64, 1));
  return td_binary_op(b, TD_OP_LE, td_elementwise_op(b, TD_OP_SUB, index->args[1], index, NULL), step);
}

td_val td_trace_is_first(td_loc loc, td_val index) {
  TD_ENTER(index.builder, loc, "is_first", td_invalid(index.builder));
  return td_val_of(index.builder, at_end(index.builder, TD_OP_FIRST, index));
}

td_val td_trace_is_last(td_loc loc, td_val index) {
  TD_ENTER(index.builder, loc, "is_last", td_invalid(index.builder));
  return td_val_of(index.builder, at_end(index.builder, TD_OP_LAST, index));
}

void td_switch_to(td_builder *b, td_region *region) {
  struct td_open_region *open = &b->open[b->depth];
  open->region = region, open->serial = ++b->last_serial, open->first_op = b->op_count, open->jump = (td_loc){0};
  b->epoch++;
}

static td_val open_region(td_builder *b, td_node model) {
  if (b->depth == TD_MAX_NESTING) td_reject(b, "regions nest more than %d deep", TD_MAX_NESTING);
  td_node *node = td_record(b, model);
  node->body = td_region_new(b->ir, node);
  if (node->op != TD_OP_FOR) node->other = td_region_new(b->ir, node);
  b->open[++b->depth] = (struct td_open_region){.opener = b->op_count - 1};
  td_switch_to(b, node->op == TD_OP_WHILE ? node->other : node->body);
  return td_val_of(b, node);
}

void td_need_closed(td_builder *b, const td_node *owner) {
  const td_node *open = b->open[b->depth].region->owner;
  if (open == owner) return;
  if (!open) td_reject(b, "no region is open");
  td_blame(b, open);
  td_reject(b,
            "its statement was left by break, return or goto; a jump is not traced, so put the rest under a TD_WHEN");
}

/* The node of a region's handle, which must be the innermost open one. */
static td_node *innermost(td_builder *b, td_val handle) {
  uint32_t id = (uint32_t)handle.as.u;
  if (handle.kind != TD_VAL_TRACED || id >= (uint32_t)b->node_count) td_reject(b, "takes the handle of a region");
  td_node *owner = b->nodes[id].node;
  td_need_closed(b, owner);
  td_blame(b, owner);
  return owner;
}

td_val td_trace_when(td_builder *b, td_loc loc, td_val condition) {
  TD_ENTER(b, loc, "TD_WHEN", td_invalid(b));
  return open_region(b, (td_node){.op = TD_OP_IF, TD_ARGS(td_node_of(b, condition, TD_BOOL))});
}

void td_trace_else(td_val region) {
  td_builder *b = region.builder;
  TD_ENTER(b, (td_loc){0}, "trace_else", );
  td_node *node = innermost(b, region);
  if (node->op != TD_OP_IF || b->open[b->depth].region != node->body)
    td_reject(b, "an else follows the body of a when, once");
  td_switch_to(b, node->other);
}

td_val td_trace_for(td_builder *b, td_loc loc, const char *name, td_val begin, td_val end, td_val step) {
  TD_ENTER(b, loc, "TD_FOR", td_invalid(b));
  return open_region(b, (td_node){.op = TD_OP_FOR,
                                  .type = td_scalar_type(TD_I64),
                                  .name = name ? td_arena_string(b->arena, name) : NULL,
                                  TD_ARGS(td_index_node(b, begin), td_index_node(b, end), td_index_node(b, step))});
}

/* The condition is a constant until td_trace_do gives the real one. */
td_val td_trace_while(td_builder *b, td_loc loc) {
  TD_ENTER(b, loc, "TD_WHILE", td_invalid(b));
  return open_region(b, (td_node){.op = TD_OP_WHILE, TD_ARGS(td_constant(b, TD_BOOL, 0))});
}

void td_trace_do(td_val region, td_val condition) {
  td_builder *b = region.builder;
  TD_ENTER(b, (td_loc){0}, "trace_do", );
  td_node *node = innermost(b, region);
  if (node->op != TD_OP_WHILE || b->open[b->depth].region != node->other)
    td_reject(b, "a do follows the condition of a while, once");
  node->args[0] = td_node_of(b, condition, TD_BOOL);
  td_count_op(b, node);
  td_switch_to(b, node->body);
}

void td_trace_end(td_val region) {
  td_builder *b = region.builder;
  TD_ENTER(b, (td_loc){0}, "trace_end", );
  td_node *node = innermost(b, region);
  if (node->op == TD_OP_WHILE && b->open[b->depth].region != node->body) td_reject(b, "it ends with no td_trace_do");
  b->depth--;
  b->epoch++;
}

void td_trace_discard(td_val region) {
  td_builder *b = region.builder;
  TD_ENTER(b, (td_loc){0}, "trace_discard", );
  td_node *node = innermost(b, region);
  td_region *outer = node->region;
  td_remove(node);
  node->region = outer; /* so that what it holds is still known to be out of sight */
  b->depth--;
  b->epoch++;
}

static void statement(td_builder *b, td_op op, const char *text, const td_val *values, int count) {
  td_node *args[TD_MAX_PRINTED];
  td_need_count(b, "values", count, TD_MAX_PRINTED);
  for (int i = 0; i < count; i++) args[i] = td_node_of(b, values[i], op == TD_OP_PRINT ? TD_NO_DTYPE : TD_BOOL);
  td_record(
      b, (td_node){
             .op = op, .arg_count = count, .args = args, .attrs.text = text ? td_arena_string(b->arena, text) : NULL});
}

void td_trace_require(td_builder *b, td_loc loc, td_val condition, const char *text) {
  TD_ENTER(b, loc, "require", );
  statement(b, TD_OP_REQUIRE, text, &condition, 1);
}

void td_trace_assert(td_builder *b, td_loc loc, td_val condition, const char *text) {
  TD_ENTER(b, loc, "assert", );
  statement(b, TD_OP_ASSERT, text, &condition, 1);
}

void td_trace_print(td_builder *b, td_loc loc, const char *format, const td_val *values, int count) {
  TD_ENTER(b, loc, "print", );
  statement(b, TD_OP_PRINT, format, values, count);
}
