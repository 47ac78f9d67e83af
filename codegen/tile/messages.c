/* Print and assert become stores into the log, which is an array like any other. */
#include "codegen/log.h"
#include "codegen/passes.h"

static td_node *write_words(td_ir *ir, td_node *log, td_node *start, td_node *value) {
  td_node *places = td_make_full(ir, add(ir, start, td_make_position(ir, &value->type)), &value->type);
  td_node *write = td_make_write(ir, log, &value->type, &places, cast(ir, td_as_unsigned(ir, value), TD_U64));
  write->attrs.flags = 0;
  return write;
}

static void write_record(td_ir *ir, td_node *log, const td_node *message, int count, td_node *const *values) {
  int64_t length = 1;
  for (int i = 0; i < count; i++) length += td_type_elements(&values[i]->type);
  td_node *used = write_words(ir, log, i64(ir, TD_LOG_USED), i64(ir, length));
  used->op = TD_OP_UPDATE;
  used->attrs.combine = TD_OP_ADD;
  td_node *start = with(ir, TD_OP_ADD, cast(ir, used, TD_I64), TD_LOG_RECORDS);
  write_words(ir, log, start, i64(ir, message->origin->id));
  length = 1;
  for (int i = 0; i < count; length += td_type_elements(&values[i++]->type))
    write_words(ir, log, with(ir, TD_OP_ADD, start, length), values[i]);
}

static td_node *holds_everywhere(td_ir *ir, td_node *condition) {
  for (int axis = 0; axis < condition->type.rank; axis++) {
    condition = td_make(ir, TD_OP_REDUCE, condition->type, 1, &condition);
    condition->type.shape[axis] = 1;
    condition->attrs.axis = axis;
    condition->attrs.combine = TD_OP_MIN;
  }
  return condition->type.rank ? td_make(ir, TD_OP_RESHAPE, td_scalar_type(TD_BOOL), 1, &condition) : condition;
}

/* The sweep has taken the index of a parallel axis if nothing else uses it. */
static td_node *parallel_index(td_compiler *c, int axis) {
  TD_EACH(point, c->grid->body)
    if (point->op == TD_OP_POINT && point->attrs.axis == axis) return point;
  td_ir_cursor saved = c->ir->at;
  td_go_before(c->ir, c->grid->body->first);
  td_node *point = td_make(c->ir, TD_OP_POINT, td_scalar_type(TD_I64), 1, &c->grid->args[axis]);
  point->attrs.axis = axis;
  c->ir->at = saved;
  return point;
}

static int grid_point(td_compiler *c, const td_node *node, td_node **indices) {
  int count = 0, next = 0;
  for (td_node *owner = node->region->owner; owner != c->grid; owner = owner->region->owner)
    if (td_has_flag(owner, TD_FLAG_GRID_AXIS)) indices[owner->attrs.axis] = owner, count++;
  for (int axis = 0; axis < c->grid->arg_count; axis++) {
    while (indices[next]) next++;
    indices[next] = parallel_index(c, axis), count++;
  }
  return count;
}

static td_node *lower_message(td_compiler *c, td_node *node, void *state) {
  td_ir *ir = c->ir;
  td_node **log = state, *indices[TD_MAX_RANK] = {0};
  if (node->op != TD_OP_PRINT && node->op != TD_OP_ASSERT) return node;
  if (!*log) *log = td_make_own_array(c, TD_LOG_OPERAND, "messages", TD_U64, i64(ir, TD_LOG_WORDS));
  if (node->op == TD_OP_PRINT) {
    write_record(ir, *log, node, node->arg_count, node->args);
    return NULL;
  }
  td_open_if(ir, negation(ir, holds_everywhere(ir, node->args[0])));
  write_words(ir, *log, i64(ir, TD_LOG_FAILURE), i64(ir, node->origin->id + 1));
  write_record(ir, *log, node, grid_point(c, node, indices), indices);
  return NULL;
}

void td_lower_messages(td_compiler *c) {
  td_node *log = NULL;
  td_rewrite(c, lower_message, (void *)&log);
  /* Its shape served to make the accesses. With one, later passes would take it for a tile. */
  if (log) log->type = td_scalar_type(TD_U64);
}
