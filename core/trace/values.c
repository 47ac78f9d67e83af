/* Elementwise ops: how numbers get dtypes, how integers widen, and the ops that are made of others. */
#include <math.h>
#include <string.h>

#include "core/ir/scalar.h"
#include "core/trace/builder.h"

void td_need_dtype(td_builder *b, td_dtype dtype) {
  if (!td_dtype_name(dtype)) td_reject(b, "%d is no dtype", (int)dtype);
}

td_node *td_constant(td_builder *b, td_dtype dtype, td_bits bits) {
  return td_record(b, (td_node){.op = TD_OP_CONST, .type = td_scalar_type(dtype), .attrs.bits = bits});
}

td_node *td_convert(td_builder *b, td_node *x, td_dtype dtype) {
  td_type type = td_with_dtype(x->type, dtype);
  if (x->op == TD_OP_IOTA && td_dtype_in(dtype, TD_INTEGER) && td_dtype_size(dtype) >= 4)
    return td_record(b, (td_node){.op = TD_OP_IOTA, .type = type, .attrs = x->attrs});
  return td_record(b, (td_node){.op = TD_OP_CAST, .type = type, TD_ARGS(x)});
}

td_node *td_elementwise_op(td_builder *b, td_op op, td_node *x, td_node *y, td_node *z) {
  td_node *args[] = {x, y, z};
  const td_op_info *info = &td_ops[op];
  td_type type = {0};
  for (int i = 0; i < info->arity; i++) td_join_shapes(b, &type, &args[i]->type);
  for (int i = 0; i < info->arity; i++) args[i] = td_beside(b, args[i], &type);
  type.dtype = info->result == TD_GIVES_BOOL  ? TD_BOOL
               : info->result == TD_GIVES_U32 ? TD_U32
                                              : args[info->arity - 1]->type.dtype;
  return td_record(b, (td_node){.op = op, .type = type, .arg_count = info->arity, .args = args});
}

static bool widens_to(td_dtype narrow, td_dtype wide) {
  return td_dtype_in(narrow, TD_INTEGER) && td_dtype_in(wide, TD_INTEGER) &&
         td_dtype_size(narrow) < td_dtype_size(wide) &&
         (td_dtype_in(narrow, TD_UNSIGNED) || td_dtype_in(wide, TD_SIGNED));
}

static td_dtype common_dtype(td_builder *b, td_dtype x, td_dtype y) {
  if (!x || x == y || widens_to(x, y)) return y;
  if (widens_to(y, x)) return x;
  td_reject(b, "%s and %s meet only through td_cast", td_dtype_name(x), td_dtype_name(y));
}

/* Gives the values one dtype. Numbers take that of the others. */
static void unify(td_builder *b, const td_val *values, int count, td_node **nodes) {
  td_dtype dtype = TD_NO_DTYPE;
  for (int i = 0; i < count; i++)
    if (!td_is_number(values[i])) dtype = common_dtype(b, dtype, td_node_of(b, values[i], TD_NO_DTYPE)->type.dtype);
  for (int i = 0; !dtype && i < count; i++)
    if (values[i].kind == TD_VAL_FLOAT) dtype = b->is_exact ? TD_F64 : TD_F32;
  bool are_all_integers = !dtype;
  if (are_all_integers && b->is_exact) dtype = TD_I64;
  for (int i = 0; are_all_integers && i < count; i++) {
    td_dtype alone = td_node_of(b, values[i], TD_NO_DTYPE)->type.dtype;
    if (alone > dtype) dtype = alone;
  }
  for (int i = 0; i < count; i++) nodes[i] = td_convert(b, td_node_of(b, values[i], dtype), dtype);
}

/* Ops that are made of others. */

static td_node *like(td_builder *b, const td_node *x, double value) {
  return td_constant(b, x->type.dtype, td_bits_from_double(x->type.dtype, value));
}

static td_node *at_least_f32(td_builder *b, td_node *x) {
  return x->type.dtype == TD_F64 ? x : td_convert(b, x, TD_F32);
}

static td_node *greater(td_builder *b, td_node **x) { return td_binary_op(b, TD_OP_LT, x[1], x[0]); }
static td_node *greater_or_equal(td_builder *b, td_node **x) { return td_binary_op(b, TD_OP_LE, x[1], x[0]); }
static td_node *clamp(td_builder *b, td_node **x) {
  return td_binary_op(b, TD_OP_MIN, td_binary_op(b, TD_OP_MAX, x[0], x[1]), x[2]);
}
static td_node *is_nan(td_builder *b, td_node **x) { return td_binary_op(b, TD_OP_NE, x[0], x[0]); }

static td_node *against_infinity(td_builder *b, td_op comparison, td_node *x) {
  td_node *magnitude = td_unary_op(b, TD_OP_ABS, at_least_f32(b, x));
  return td_binary_op(b, comparison, magnitude, like(b, magnitude, INFINITY));
}
static td_node *is_inf(td_builder *b, td_node **x) { return against_infinity(b, TD_OP_EQ, x[0]); }
static td_node *is_finite(td_builder *b, td_node **x) { return against_infinity(b, TD_OP_LT, x[0]); }

static td_node *sigmoid(td_builder *b, td_node **x) {
  td_node *wide = td_dtype_in(x[0]->type.dtype, TD_FLOAT) ? at_least_f32(b, x[0]) : x[0];
  td_node *decay = td_unary_op(b, TD_OP_EXP, td_unary_op(b, TD_OP_NEG, wide)), *one = like(b, wide, 1);
  return td_convert(b, td_binary_op(b, TD_OP_DIV, one, td_binary_op(b, TD_OP_ADD, one, decay)), x[0]->type.dtype);
}

static td_node *scaled(td_builder *b, td_node *x, double factor) {
  return td_binary_op(b, TD_OP_MUL, x, like(b, x, factor));
}
static td_node *exp_approx(td_builder *b, td_node **x) {
  return td_unary_op(b, TD_OP_EXP2_APPROX, scaled(b, x[0], M_LOG2E));
}
static td_node *log_approx(td_builder *b, td_node **x) {
  return scaled(b, td_unary_op(b, TD_OP_LOG2_APPROX, x[0]), M_LN2);
}

static td_node *random_uniform(td_builder *b, td_node **x) {
  td_node *bits = td_binary_op(b, TD_OP_RANDOM_BITS, x[0], x[1]);
  return scaled(b, td_convert(b, td_binary_op(b, TD_OP_SHR, bits, td_constant(b, TD_U32, 8)), TD_F32), 0x1p-24);
}

td_node *td_normal_radius(td_builder *b, td_node *uniform) {
  td_node *complement = td_binary_op(b, TD_OP_SUB, like(b, uniform, 1), uniform);
  return td_unary_op(b, TD_OP_SQRT, scaled(b, td_unary_op(b, TD_OP_LOG, complement), -2));
}

/* Box and Muller's method. The angle comes from the complement of the seed. */
static td_node *random_normal(td_builder *b, td_node **x) {
  td_node *first = random_uniform(b, x);
  td_node *second = random_uniform(b, (td_node *[]){td_unary_op(b, TD_OP_NOT, x[0]), x[1]});
  td_node *radius = td_normal_radius(b, first);
  return td_binary_op(b, TD_OP_MUL, radius, td_unary_op(b, TD_OP_COS, scaled(b, second, 2 * M_PI)));
}

static const struct composite {
  const char *name;
  int arity;
  td_node *(*trace)(td_builder *b, td_node **x);
} composites[] = {
    {"gt", 2, greater},
    {"ge", 2, greater_or_equal},
    {"clamp", 3, clamp},
    {"is_nan", 1, is_nan},
    {"is_inf", 1, is_inf},
    {"is_finite", 1, is_finite},
    {"sigmoid", 1, sigmoid},
    {"exp_approx", 1, exp_approx},
    {"log_approx", 1, log_approx},
    {"random_uniform", 2, random_uniform},
    {"random_normal", 2, random_normal},
};

/* One call of td_trace_op, td_trace_cast or td_trace_bitcast. */
typedef struct request {
  const char *name;
  const td_val *args;
  int count;
  td_dtype dtype;
} request;

static td_node *exactly(td_builder *b, td_val x) {
  return td_node_of(b, x, td_is_number(x) ? td_exact_dtype(x) : TD_NO_DTYPE);
}

td_node *td_random_key(td_builder *b, td_val x) {
  td_node *node = exactly(b, x);
  if (!td_dtype_in(node->type.dtype, TD_INTEGER))
    td_reject(b, "the seed and the counter must be integers, not %s", td_dtype_name(node->type.dtype));
  return td_convert(b, node, TD_U64);
}

static td_node *trace_conversion(td_builder *b, td_op op, const request *r) {
  td_need_dtype(b, r->dtype);
  td_node *x = op == TD_OP_CAST ? exactly(b, r->args[0]) : td_node_of(b, r->args[0], TD_NO_DTYPE);
  td_node *result = op == TD_OP_CAST
                        ? td_convert(b, x, r->dtype)
                        : td_record(b, (td_node){.op = op, .type = td_with_dtype(x->type, r->dtype), TD_ARGS(x)});
  bool widens_data = result != x && !td_is_leaf(result) && x->type.dtype != TD_BOOL && td_dtype_size(r->dtype) == 8;
  b->nodes[result->id].is_wide_data |= widens_data;
  return result;
}

static td_node *trace_request(td_builder *b, const request *r) {
  const struct composite *composite = NULL;
  for (int i = 0; i < TD_COUNT(composites); i++)
    if (strcmp(r->name, composites[i].name) == 0) composite = &composites[i];
  td_op op = td_op_named(r->name);
  int arity = composite ? composite->arity : td_ops[op].arity;
  if (!arity) td_reject(b, "there is no such elementwise op");
  b->entry = composite ? composite->name : td_ops[op].name;
  if (r->count != arity) td_reject(b, "takes %d operands, not %d", arity, r->count);
  if (td_ops[op].result == TD_GIVES_STATED) return trace_conversion(b, op, r);

  td_node *x[3] = {NULL};
  if (strncmp(r->name, "random_", strlen("random_")) == 0) {
    for (int i = 0; i < arity; i++) x[i] = td_random_key(b, r->args[i]);
  } else if (op == TD_OP_SELECT) {
    x[0] = td_node_of(b, r->args[0], TD_BOOL);
    unify(b, r->args + 1, 2, x + 1);
  } else {
    unify(b, r->args, arity, x);
  }
  return composite ? composite->trace(b, x) : td_elementwise_op(b, op, x[0], x[1], x[2]);
}

static td_val trace_in(td_builder *b, td_loc loc, const request *r) {
  TD_ENTER(b, loc, r->name, td_invalid(b));
  return td_val_of(b, trace_request(b, r));
}

static const td_node *trace_alone(td_builder *b, const request *r) {
  TD_ENTER(b, (td_loc){0}, r->name, NULL);
  td_start_kernel(b, NULL);
  return trace_request(b, r);
}

/* Whether the op is on numbers that have no dtype, and means the same at every width. */
static bool gives_number(const request *r) {
  static const char *const of_one_width[] = {"cast", "clz", "popcount", "mul_high", "approx", "random"};
  for (int i = 0; i < TD_COUNT(of_one_width); i++)
    if (strstr(r->name, of_one_width[i])) return false;
  for (int i = strcmp(r->name, "select") == 0; i < r->count; i++)
    if (!td_is_number(r->args[i])) return false;
  return true;
}

/* Numbers carry no builder, so an op on them alone is folded in one of its own. */
static td_val fold_numbers(const request *r) {
  td_arena arena = {0};
  td_builder b = {.arena = &arena, .is_exact = gives_number(r)};
  arena.guard = &b.guard;
  const td_node *node = trace_alone(&b, r);
  td_val result = {.kind = TD_VAL_INVALID, .as.u = b.error.status};
  if (node && node->op == TD_OP_CONST) result = (td_val){NULL, TD_VAL_CONSTANT, node->type.dtype, {node->attrs.bits}};
  if (b.is_exact && td_dtype_size(result.dtype) == 8)
    result = (td_val){.kind = result.dtype == TD_F64   ? TD_VAL_FLOAT
                              : result.dtype == TD_I64 ? TD_VAL_INT
                                                       : TD_VAL_UINT,
                      .as = result.as};
  td_arena_free(&arena);
  return result;
}

static td_val trace(td_loc loc, request r) {
  for (int i = 0; i < r.count; i++)
    if (r.args[i].builder) return trace_in(r.args[i].builder, loc, &r);
  for (int i = 0; i < r.count; i++)
    if (r.args[i].kind == TD_VAL_INVALID) return r.args[i];
  return fold_numbers(&r);
}

td_val td_trace_op(td_loc loc, const char *op, const td_val *args, int count) {
  return trace(loc, (request){op ? op : "", args, count, TD_NO_DTYPE});
}

td_val td_trace_cast(td_loc loc, td_val x, td_dtype dtype) { return trace(loc, (request){"cast", &x, 1, dtype}); }

/* To the finite range of `dtype`, whose ends x's own dtype can hold. */
static td_node *clamp_float(td_builder *b, td_node *x, td_dtype dtype) {
  td_bits largest = td_identity(TD_OP_MIN, dtype) - (dtype != TD_E4M3);
  double end = td_bits_to_double(dtype, largest);
  return clamp(b, (td_node *[]){x, like(b, x, -end), like(b, x, end)});
}

static td_node *clamp_integer(td_builder *b, td_node *x, td_dtype dtype) {
  td_dtype from = x->type.dtype;
  int64_t low = td_bits_to_int(dtype, td_identity(TD_OP_MAX, dtype));
  td_bits high = td_identity(TD_OP_MIN, dtype);
  if (low > td_bits_to_int(from, td_identity(TD_OP_MAX, from)))
    x = td_binary_op(b, TD_OP_MAX, x, td_constant(b, from, td_bits_from_int(from, low)));
  return high < td_identity(TD_OP_MIN, from) ? td_binary_op(b, TD_OP_MIN, x, td_constant(b, from, high)) : x;
}

static td_node *saturated(td_builder *b, td_node *x, td_dtype dtype) {
  td_need_dtype(b, dtype);
  if (td_dtype_in(dtype, TD_INTEGER) && td_dtype_in(x->type.dtype, TD_INTEGER)) return clamp_integer(b, x, dtype);
  if (!td_dtype_in(dtype, TD_FLOAT)) return x;
  if (dtype == TD_F64) return clamp_float(b, td_convert(b, x, TD_F64), dtype);
  /* An integer that f32 would round is far outside the range of the floats that can overflow. */
  bool always_fits = td_dtype_in(x->type.dtype, TD_LOGICAL) && dtype >= TD_BF16;
  return always_fits ? x : clamp_float(b, at_least_f32(b, x), dtype);
}

td_val td_trace_cast_saturating(td_loc loc, td_val x, td_dtype dtype) {
  td_builder *b = x.builder;
  TD_ENTER(b, loc, "cast_saturating", td_invalid(b));
  return td_val_of(b, td_convert(b, saturated(b, exactly(b, x), dtype), dtype));
}

td_val td_trace_bitcast(td_loc loc, td_val x, td_dtype dtype) { return trace(loc, (request){"bitcast", &x, 1, dtype}); }

td_val td_trace_named(td_val x, const char *name) {
  if (!x.builder) return x;
  TD_ENTER(x.builder, x.builder->loc, "named", td_invalid(x.builder));
  td_node_of(x.builder, x, TD_NO_DTYPE)->name = td_keep_name(x.builder, name);
  return x;
}

td_dtype td_trace_dtype(td_val x) {
  if (x.kind == TD_VAL_SIDE) return TD_I64;
  if (!x.builder)
    return x.kind == TD_VAL_CONSTANT ? x.dtype : x.kind == TD_VAL_INT || x.kind == TD_VAL_UINT ? TD_I32 : TD_F32;
  TD_ENTER(x.builder, x.builder->loc, "dtype_of", TD_F32);
  return td_node_of(x.builder, x, TD_NO_DTYPE)->type.dtype;
}
