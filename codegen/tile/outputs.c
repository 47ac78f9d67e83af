/* An output block that a loop updates in one place at every step stays in registers for as long as the loop runs. */
#include "codegen/analysis/conflicts.h"
#include "codegen/passes.h"

static bool visits(const td_node *node, const td_node *array) {
  return td_is_access(node) && td_memory_of(node) == array;
}

static bool stays_put(const td_compiler *c, td_node *loop, const td_node *write) {
  const td_node *array = td_memory_of(write);
  if (array->op != TD_OP_ARRAY || td_facts_for(c, array).shares_memory) return false;
  if (write->type.rank == 0 || td_is_too_big(c, &write->type)) return false;
  for (int i = TD_ACCESS_DIMS; i < write->arg_count; i++)
    if (write->args[i] && (write->args[i] == loop || td_is_inside(write->args[i], loop))) return false;
  bool is_read = false;
  TD_WALK(node, loop->body) {
    if (visits(node, array) && !td_is_same_place(node, write)) return false;
    is_read |= visits(node, array) && node->op == TD_OP_READ;
  }
  return is_read;
}

/* Past the array's edge memory forgets what was stored, and registers do not. That cannot show if each element that is
   read goes only into the same element's next value. */
static bool elements_keep_apart(td_compiler *c, td_node *loop, const td_node *array) {
  td_table from_array = {0};
  TD_WALK(node, loop->body) {
    if (node->op == TD_OP_READ && visits(node, array)) td_remember(c->arena, &from_array, node, node);
    for (int i = 0; i < node->arg_count; i++) {
      if (!node->args[i] || !td_lookup(&from_array, node->args[i])) continue;
      if (td_is_elementwise(node->op) || (node->op == TD_OP_DOT && i == 2))
        td_remember(c->arena, &from_array, node, node);
      else if (node->op != TD_OP_WRITE || !visits(node, array)) return false;
    }
  }
  return true;
}

static void keep_in_registers(td_compiler *c, td_node *loop, const td_node *write) {
  td_ir *ir = c->ir;
  td_node *array = td_memory_of(write), *load = td_node_copy(ir, write), *store = td_node_copy(ir, write);
  td_go_before(ir, loop);
  td_node *var = td_make_var(ir, write->type, ir->signature->operands[array->attrs.index].name);
  load->op = TD_OP_READ;
  load->args[TD_ACCESS_VALUE] = td_make_constant(ir, write->type.dtype, 0);
  td_make_set(ir, var, td_place(ir, load));
  td_go_after(ir, loop);
  td_open_if(ir, less(ir, loop->args[0], loop->args[1]));
  store->args[TD_ACCESS_VALUE] = td_make_get(ir, var);
  td_place(ir, store);

  TD_WALK(node, loop->body) {
    if (!visits(node, array)) continue;
    node->args[0] = var;
    node->arg_count = node->op == TD_OP_READ ? 1 : 2;
    if (node->op == TD_OP_WRITE) node->type = td_scalar_type(TD_NO_DTYPE);
    node->op = node->op == TD_OP_READ ? TD_OP_GET : TD_OP_SET;
    node->attrs = (td_attrs){0};
  }
  ir->at.loc = store->loc;
  td_remark_on(c, TD_REMARK_OUTPUT_IN_REGISTERS, store, "the output stays in registers through the loop");
}

static td_node *promote_outputs(td_compiler *c, td_node *loop, void *state) {
  (void)state;
  if (loop->op != TD_OP_FOR) return loop;
  TD_EACH(write, loop->body)
    if (write->op == TD_OP_WRITE && stays_put(c, loop, write) && elements_keep_apart(c, loop, td_memory_of(write)))
      keep_in_registers(c, loop, write);
  return loop;
}

void td_promote_outputs(td_compiler *c) { td_rewrite(c, promote_outputs, NULL); }
