/* Keeps a wgmma's first operand in registers, if it is the same in every step and there is room. A narrow wgmma reads
   shared memory about as fast as that can serve, and the buffer is free for the next task at once. */
#include "codegen/analysis/dependence.h"
#include "codegen/schedule/schedule.h"

enum { WIDEST = 128, FOR_THE_REST = 32 }; /* columns of a wgmma, and registers */

static int operand_registers(const td_node *mma) {
  const td_type *type = &mma->args[1]->type;
  return td_registers_of(type, mma->attrs.mma->operands[0]).count * td_dtype_size(type->dtype) / TD_WORD_BYTES;
}

static int spare_registers(const td_compiler *c, td_node *loop) {
  int spare = td_consumer_registers(c, false) - FOR_THE_REST;
  TD_WALK(node, c->grid->body) {
    if (node->op == TD_OP_VAR && node->layout && td_mentions(loop, node) &&
        (node->attrs.mma || !td_is_inside(node, loop)))
      spare -= td_register_count(node);
    if (node->op == TD_OP_MMA && node->args[1]->layout && td_is_inside(node, loop)) spare -= operand_registers(node);
  }
  return spare;
}

static bool can_stay(td_compiler *c, td_node *loop, const td_node *mma) {
  if (!td_is_async_mma(mma) || mma->attrs.mma->form.columns > WIDEST) return false;
  td_node *operand = mma->args[1], *buffer = td_without_slot(operand);
  return td_buffer_of(buffer) && !td_is_inside(operand, loop) && !td_touches(c, loop, buffer, true);
}

static void keep_in_loop(td_compiler *c, td_node *loop) {
  TD_EACH(mma, loop->body) {
    if (!can_stay(c, loop, mma) || operand_registers(mma) > spare_registers(c, loop)) continue;
    td_go_before(c->ir, loop);
    td_node *read = td_make_read(c->ir, mma->args[1], &mma->args[1]->type, NULL);
    read->layout = mma->attrs.mma->operands[0];
    mma->args[1] = read;
  }
}

void td_keep_operands_resident(td_compiler *c) {
  TD_WALK(node, c->grid->body)
    if (td_is_counted_loop(node)) keep_in_loop(c, node);
}
