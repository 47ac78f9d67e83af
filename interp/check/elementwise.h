/* One execution of an elementwise op, as the rules for its taints see it. */
#ifndef TD_INTERP_CHECK_ELEMENTWISE_H
#define TD_INTERP_CHECK_ELEMENTWISE_H

#include "interp/check/checker.h"

typedef struct td_elementwise {
  td_checker *checker;
  const td_node *node;
  int64_t count;
  td_reader args[TD_MAX_ARITY], result;
  /* Whether each element of the result meets one of the operand's own. Padding that meets a repeated one, such as a
     row's mean, still stands for no real element; padding that is added to an accumulator has gone into a real one. */
  bool is_full[TD_MAX_ARITY];
  int made, last_origin; /* the taints that the op itself has made */
} td_elementwise;

static inline bool td_accumulates(td_op op) {
  return op == TD_OP_ADD || op == TD_OP_SUB || op == TD_OP_MUL || op == TD_OP_FMA || td_picks(op) || op == TD_OP_AND ||
         op == TD_OP_OR || op == TD_OP_XOR;
}

/* Each gives the taint of the result's element `n` from those of its operands, of which the worst is padding, */
td_taint td_flow_padding(const td_elementwise *e, int64_t n, const td_taint *taints, td_taint padding);
/* or is a TD_PADDED_SUM or TD_MASKED; */
td_taint td_flow_padded_sum(const td_elementwise *e, int64_t n, const td_taint *taints);
/* or the op is a SELECT. */
td_taint td_flow_select(const td_elementwise *e, int64_t n, const td_taint *taints);
/* Of a result that a clean operand has decided, where the other had this taint. */
td_taint td_masked(const td_elementwise *e, int64_t n, int arg, td_taint discarded);

#endif
