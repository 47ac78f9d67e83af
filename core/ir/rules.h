/* The rules of the language, for the tracer and the verifier. Each function gives NULL, or words for what is wrong. */
#ifndef TD_CORE_IR_RULES_H
#define TD_CORE_IR_RULES_H

#include "core/ir/ref.h"
#include "core/ir/verify.h"

/* The arguments, attributes and type of one traced node, whose arguments have already passed. */
const char *td_node_fault(td_arena *arena, const td_signature *signature, const td_node *node);
/* The part of that which holds in every form. */
const char *td_elementwise_fault(td_arena *arena, const td_node *node);
/* Whether a DOT's stated transforms suit the tensor cores, among its other rules. */
const char *td_dot_fault(td_arena *arena, const td_node *dot);
/* What a kernel with the reduction axis `axis` may do at each step. */
td_violation td_reduction_fault(td_arena *arena, const td_ir *traced, const td_node *axis);

/* The dtype in which a dot of this one sums, or TD_NO_DTYPE if a dot cannot take it. */
td_dtype td_dot_dtype(td_dtype operands);

static inline bool td_is_value(const td_node *node) { return node && node->type.dtype && !td_is_ref(node); }

/* In a function that has an `arena` and returns such words. */
#define TD_RULE(condition, ...)                                   \
  do {                                                            \
    if (!(condition)) return td_arena_format(arena, __VA_ARGS__); \
  } while (0)

#endif
