/* What a call's numbers settle in a kernel on pointers, whose author has only numbers to state a shape with. */
#include "blockspec/boxing.h"
#include "core/base/integer.h"

enum { SHORTEST_RUN = 4 };

bool td_works_on_pointers(const td_ir *plain) {
  bool gathers = false;
  TD_WALK(node, &plain->top) {
    if (!td_is_access(node) || td_access_memory(node)->op != TD_OP_ARRAY) continue;
    if (!td_is_on_flat_array(node)) return false;
    gathers |= td_access_dim(node, 0)[TD_DIM_START]->type.rank > 0;
  }
  return gathers;
}

bool td_runs_once(td_boxing *x, const td_node *plain) {
  if (!x->follows_call || plain->op != TD_OP_FOR || plain->origin->op == TD_OP_AXIS) return false;
  td_node *ends[3];
  for (int i = 0; i < 3; i++)
    if (!td_is_on_host(ends[i] = td_boxed_copy(x, plain->args[i]))) return false;
  td_node *length = td_box_binary(x, TD_OP_SUB, ends[1], ends[0]);
  return td_is_surely(x, td_box_binary(x, TD_OP_LE, length, ends[2]), true) &&
         td_keeps_to(x, length, (td_range){1, INT64_MAX, 0, false});
}

const td_node *td_settled_choice(td_boxing *x, const td_node *plain) {
  plain = td_unbroadcast(plain);
  if (!x->follows_call || plain->op != TD_OP_SELECT) return plain;
  td_node *copy = td_boxed_copy(x, td_unbroadcast(plain->args[0]));
  if (!td_is_on_host(copy)) return plain;
  int arm = td_is_surely(x, copy, false) ? 2 : td_is_surely(x, copy, true) ? 1 : 0;
  return arm ? td_settled_choice(x, plain->args[arm]) : plain;
}

static td_node *quotient_by_runs(td_boxing *x, td_node *node) {
  td_begin_access(x, &node->type);
  td_run run;
  if (!td_find_run(x, node, td_own_lanes(&node->type), &run)) return node;
  int side = 1 << td_log2_up(node->type.shape[run.axis]);
  int length = td_run_stays_whole(x, &run, side) ? side : SHORTEST_RUN;
  if (!td_run_stays_whole(x, &run, length)) return node;
  td_node *dividend = run.first;
  if (length < side) {
    td_node *lane = td_poly_node(x, td_poly_unknown(1 + run.axis));
    dividend = td_box_binary(x, TD_OP_ADD, dividend, td_box_binary(x, TD_OP_AND, lane, i64(x->ir, -length)));
  }
  td_dtype dtype = node->type.dtype;
  td_node *quotient = td_box_binary(x, node->op, td_box_cast(x, dividend, dtype), td_box_cast(x, run.divisor, dtype));
  return td_box_broadcast(x, quotient, &node->type);
}

/* A counter that keeps pace with a loop's index has terms that cancel, and until they do its sign is not known. */
static td_node *with_plainer_dividend(td_boxing *x, td_node *node) {
  td_node *dividend = node->args[0];
  if (td_keeps_to(x, dividend, TD_NATURAL)) return node;
  td_begin_access(x, &node->type);
  td_poly value = td_index_poly(x, dividend, (td_lane_map){.all = 0});
  if (value.overflowed || !td_keeps_to(x, td_poly_node(x, value), TD_NATURAL)) return node;
  dividend = td_box_cast(x, td_poly_node(x, value), node->type.dtype);
  return td_box_binary(x, node->op, dividend, node->args[1]);
}

/* A GPU divides 64 bits in a subroutine, and a program's id is often widened before it is taken apart. */
static td_node *narrowed(td_boxing *x, td_node *node) {
  td_node *dividend = node->args[0], *divisor = node->args[1];
  bool fits = node->type.dtype == TD_I64 && divisor->op != TD_OP_CONST && td_is_on_host(divisor) &&
              td_keeps_to(x, dividend, (td_range){0, INT32_MAX, 0, false}) &&
              td_keeps_to(x, divisor, (td_range){1, INT32_MAX, 0, false});
  if (!fits) return node;
  dividend = td_box_binary(x, TD_OP_MAX, td_box_cast(x, dividend, TD_I32), i32(x->ir, 0));
  divisor = td_box_binary(x, TD_OP_MAX, td_box_cast(x, divisor, TD_I32), i32(x->ir, 1));
  return td_box_cast(x, td_box_binary(x, node->op, dividend, divisor), TD_I64);
}

td_node *td_settled_division(td_boxing *x, td_node *node) {
  bool gives_quotient = node->op == TD_OP_TRUNC_DIV || node->op == TD_OP_FLOOR_DIV;
  if (!x->follows_call || (!gives_quotient && node->op != TD_OP_REM && node->op != TD_OP_MOD)) return node;
  if (node->type.rank) return gives_quotient && node->args[0]->type.rank ? quotient_by_runs(x, node) : node;
  if (td_is_on_host(node) || !td_dtype_in(node->type.dtype, TD_SIGNED)) return node;
  td_node *plainer = with_plainer_dividend(x, node);
  return plainer->op == node->op ? narrowed(x, plainer) : plainer;
}
