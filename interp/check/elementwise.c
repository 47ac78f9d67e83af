/* Taints through views and elementwise ops, and those that such ops make. */
#include "interp/check/elementwise.h"

#include <math.h>

#include "core/ir/numbering.h"

static td_tile_view taint_tile(td_checker *checker, const td_node *node) {
  td_type type = td_with_dtype(node->type, TD_U64);
  return td_dense_tile(td_open_taints(checker, node), &type);
}

void td_check_view(td_checker *checker, const td_node *node) {
  td_tile_view to = taint_tile(checker, node);
  td_type type = td_with_dtype(node->type, TD_U64);
  for (int n = 0; n < node->arg_count; n++) {
    const td_node *x = node->args[n];
    if (node->op == TD_OP_CONCAT) type = td_with_dtype(x->type, TD_U64);
    if (td_is_tainted(checker, x)) {
      td_tile_view from = taint_tile(checker, x);
      if (node->op == TD_OP_RESHAPE) from = td_dense_tile(from.data, &type);
      else if (node->op != TD_OP_CONCAT) from = td_view_of(node, &from);
      td_copy_tile(&type, &to, &from);
    }
    if (node->op == TD_OP_CONCAT) to = td_tile_from(&to, node->attrs.axis, type.shape[node->attrs.axis]);
  }
  td_settle_taints(checker, node);
}

static td_elementwise look_at(td_checker *checker, const td_node *node) {
  td_elementwise e = {checker, node, td_type_elements(&node->type),
                      .result = td_reader_of(checker, node, td_spare(checker->worker, 0))};
  for (int n = 0; n < node->arg_count; n++)
    e.args[n] = td_reader_of(checker, node->args[n], td_spare(checker->worker, n + 1));
  return e;
}

/* An element that is already suspect keeps its first cause. */
static void make_taint(td_elementwise *e, td_taint_kind kind, int64_t n) {
  td_taint *taints = td_open_taints(e->checker, e->node);
  if (td_is_suspect(taints[n])) return;
  if (e->made++ < TD_DESCRIBED) {
    e->last_origin = td_new_origin(e->checker, e->node, n);
    td_origin *origin = &e->checker->origins[e->last_origin];
    origin->is_nan = isnan(td_number_at(&e->result, n));
    for (int arg = 0; arg < 2 && arg < e->node->arg_count && td_is_elementwise(e->node->op); arg++)
      origin->operands[arg] = td_number_at(&e->args[arg], n);
  }
  taints[n] = td_taint_of(kind, e->last_origin, n);
}

static bool is_full(const td_elementwise *e, int arg) {
  const td_node *x = e->node->args[arg];
  const td_tile_view *tile = td_tile_of(e->checker->worker, x);
  for (int axis = 0; axis < e->node->type.rank; axis++)
    if (e->node->type.shape[axis] > 1 && !tile->strides[axis]) return false;
  return true;
}

/* Whether this operand decides the result, whatever the other one is. */
static bool absorbs(const td_elementwise *e, int arg, int64_t n, td_taint_kind other) {
  td_op op = e->node->op;
  if (op == TD_OP_OR) return e->result.dtype == TD_BOOL && !td_is_zero_at(&e->args[arg], n);
  if ((op != TD_OP_AND && op != TD_OP_MUL) || !td_is_zero_at(&e->args[arg], n)) return false;
  /* On a GPU an unwritten float may be a NaN, which no zero removes. */
  return !td_dtype_in(e->result.dtype, TD_FLOAT) || (other <= TD_CORRUPTED && td_is_zero_at(&e->result, n));
}

/* Whether the op shows that its operand was meant to wrap. Triton's integers have a sign only where it matters. */
static bool ends_hash(const td_elementwise *e) {
  td_op op = e->node->op;
  bool is_signless = op == TD_OP_REM || (op == TD_OP_CAST && td_dtype_in(e->result.dtype, TD_INTEGER & ~TD_SIGNED));
  return op == TD_OP_AND || op == TD_OP_XOR || op == TD_OP_SHR ||
         (is_signless && e->checker->worker->run->debug.triton_rules);
}

static td_taint flow(const td_elementwise *e, int64_t n, const td_taint *taints) {
  td_op op = e->node->op;
  if (op == TD_OP_SELECT) return td_flow_select(e, n, taints);
  td_taint worst = td_worse(taints[0], td_worse(taints[1], taints[2]));
  td_taint_kind kind = td_kind_of(worst);
  if (kind == TD_WRAPPED && ends_hash(e)) return 0;
  if (kind == TD_NOT_FINITE && isfinite(td_number_at(&e->result, n))) return 0;
  if (kind <= TD_PADDED_SUM) return td_flow_padded_sum(e, n, taints);
  for (int arg = 0; arg < e->node->arg_count && td_accumulates(op); arg++)
    if (td_kind_of(taints[arg]) < kind && td_kind_of(taints[arg]) <= TD_PADDING && absorbs(e, arg, n, kind))
      return taints[arg] ? taints[arg] : td_masked(e, n, arg, worst);
  return td_is_padding(worst) ? td_flow_padding(e, n, taints, worst) : worst;
}

static void pass_on(td_elementwise *e) {
  int arity = e->node->arg_count;
  for (int arg = 0; arg < arity; arg++) e->is_full[arg] = is_full(e, arg);
  bool adds_divided_terms =
      (e->node->op == TD_OP_ADD || e->node->op == TD_OP_FMA) && td_lineage_of(e->checker, e->node)->divisor;
  td_taint *result = td_open_taints(e->checker, e->node);
  for (int64_t n = 0; n < e->count; n++) {
    td_taint taints[TD_MAX_ARITY] = {td_taint_at(&e->args[0], n), arity > 1 ? td_taint_at(&e->args[1], n) : 0,
                                     arity > 2 ? td_taint_at(&e->args[2], n) : 0};
    if (taints[0] | taints[1] | taints[2]) result[n] = flow(e, n, taints);
    if (adds_divided_terms) result[n] = td_judge_divided_terms(e->checker, e->node, result[n]);
  }
  td_settle_taints(e->checker, e->node);
}

static void find_zero_divisors(td_elementwise *e) {
  if (!e->args[1].element_step && td_read_bits(&e->args[1], 0)) return;
  for (int64_t n = 0; n < e->count; n++)
    if (!td_read_bits(&e->args[1], n)) make_taint(e, TD_DIVIDED_BY_ZERO, n);
}

static bool may_wrap(const td_checker *checker, const td_node *node) {
  td_op op = node->op;
  bool is_pointer_sum = op == TD_OP_ADD && node->type.dtype == TD_I64 && checker->worker->run->debug.triton_rules;
  if (is_pointer_sum || !td_must_not_wrap(checker, node)) return false;
  if (op == TD_OP_CAST)
    return td_dtype_in(node->args[0]->type.dtype, TD_SIGNED) && node->args[0]->type.dtype > node->type.dtype;
  return op == TD_OP_ADD || op == TD_OP_SUB || op == TD_OP_MUL || op == TD_OP_NEG || op == TD_OP_SHL;
}

static inline bool wraps(const td_elementwise *e, int64_t n) {
  int64_t a = td_signed_at(&e->args[0], n), b = td_signed_at(&e->args[e->node->arg_count - 1], n),
          result = td_signed_at(&e->result, n);
  switch (e->node->op) {
  case TD_OP_ADD: return __builtin_add_overflow(a, b, &a) || a != result;
  case TD_OP_SUB: return __builtin_sub_overflow(a, b, &a) || a != result;
  case TD_OP_MUL: return __builtin_mul_overflow(a, b, &a) || a != result;
  case TD_OP_NEG: return a && a == result;
  case TD_OP_SHL: return b < 0 || b > 63 ? a != 0 : result >> b != a;
  default: return a != result;
  }
}

/* The bits that the largest element of an i32 or an i64 needs besides its sign. */
static int magnitude_of(td_worker *worker, const td_node *x) {
  const td_tile_view *tile = td_tile_of(worker, x);
  td_type type = td_distinct_part(x->type, tile);
  const char *elements = td_elements(&type, tile, td_spare(worker, 0));
  int64_t count = td_type_elements(&type);
  uint64_t changes = 0; /* a bit for each pair of neighbouring bits that differ */
  uint32_t narrow_changes = 0;
  if (type.dtype == TD_I32) {
#pragma omp simd reduction(| : narrow_changes)
    for (int64_t n = 0; n < count; n++) {
      uint32_t bits = (uint32_t)td_load_bits(elements + 4 * n, 4);
      narrow_changes |= bits ^ bits << 1;
    }
  } else {
#pragma omp simd reduction(| : changes)
    for (int64_t n = 0; n < count; n++) {
      uint64_t bits = td_load_bits(elements + 8 * n, 8);
      changes |= bits ^ bits << 1;
    }
  }
  return 63 - __builtin_clzll(changes | narrow_changes | 1);
}

/* Nearly all tiles of offsets are far from wrapping, which is quicker to see than that no element does. */
static bool is_far_from_wrapping(td_worker *worker, const td_node *node) {
  td_dtype dtype = node->type.dtype;
  bool is_sum_or_product = node->op == TD_OP_ADD || node->op == TD_OP_SUB || node->op == TD_OP_MUL;
  if (!node->type.rank || !is_sum_or_product || (dtype != TD_I32 && dtype != TD_I64)) return false;
  int a = magnitude_of(worker, node->args[0]), b = magnitude_of(worker, node->args[1]);
  return (node->op == TD_OP_MUL ? a + b : a > b ? a : b) < 8 * td_sizes[dtype] - 2;
}

void td_check_elementwise(td_checker *checker, const td_node *node, bool has_tainted_argument) {
  bool divides = td_may_divide_by_zero(node),
       is_index = may_wrap(checker, node) && !is_far_from_wrapping(checker->worker, node);
  if (!has_tainted_argument && !divides && !is_index) return;
  td_elementwise e = look_at(checker, node);
  if (has_tainted_argument) pass_on(&e);
  if (divides) find_zero_divisors(&e);
  for (int64_t n = 0; is_index && n < e.count; n++)
    if (wraps(&e, n)) make_taint(&e, TD_WRAPPED, n);
}

/* 0 for a finite number, 1 for an infinity and 2 for a NaN. */
static inline int wildness(const td_reader *reader, int64_t n) {
  static const td_bits infinity[TD_DTYPE_COUNT] = {
      [TD_E4M3] = 0x7f,   [TD_E5M2] = 0x7c,      [TD_F16] = 0x7c00,
      [TD_BF16] = 0x7f80, [TD_F32] = 0x7f800000, [TD_F64] = 0x7ff0000000000000};
  td_bits magnitude = td_magnitude(reader->dtype, td_read_bits(reader, n)), least = infinity[reader->dtype];
  return !least || magnitude < least ? 0 : magnitude > least || reader->dtype == TD_E4M3 ? 2 : 1;
}

void td_check_non_finite(td_checker *checker, const td_node *node) {
  if (!td_dtype_in(node->type.dtype, TD_FLOAT)) return;
  td_elementwise e = look_at(checker, node);
  int anywhere = -1; /* the wildest operand of a sum or a dot */
  for (int64_t n = 0; n < e.count; n++) {
    int result = wildness(&e.result, n), given = 0;
    if (!result) continue;
    for (int arg = 0; arg < node->arg_count && anywhere < 0; arg++) {
      bool is_elementwise = td_is_elementwise(node->op);
      for (int64_t at = is_elementwise ? n : 0, end = is_elementwise ? n + 1 : td_type_elements(&node->args[arg]->type);
           at < end; at++)
        if (wildness(&e.args[arg], at) > given) given = wildness(&e.args[arg], at);
    }
    if (!td_is_elementwise(node->op) && anywhere < 0) anywhere = given;
    if (result > given && result > anywhere) make_taint(&e, TD_NOT_FINITE, n);
  }
}
