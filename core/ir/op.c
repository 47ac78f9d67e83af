#include "core/ir/op.h"

#include <string.h>

const td_op_info td_ops[TD_OP_COUNT] = {[TD_OP_NONE] = {.name = "none"},
#define X(id, op_name, count, operands, rule, bound) [TD_OP_##id] = {#op_name, TD_PURE, count, operands, rule, bound},
                                        TD_ELEMENTWISE_OPS(X)
#undef X
#define X(id, op_name, kind) [TD_OP_##id] = {.name = #op_name, .op_class = (kind)},
                                            TD_STRUCTURED_OPS(X)
#undef X
};

td_op td_op_named(const char *name) {
  for (int op = TD_OP_NONE + 1; op < TD_OP_COUNT; op++)
    if (strcmp(name, td_ops[op].name) == 0) return (td_op)op;
  return TD_OP_NONE;
}
