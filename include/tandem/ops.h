/* Operators: kernels that take arrays of any layout, and choose views and block shapes for each call. Some are ready to
   use, and two templates make more from a few lines of the caller's. docs/ops.md is the manual. */
#ifndef TANDEM_OPS_H
#define TANDEM_OPS_H

#include "tandem/call.h"
#include "tandem/trace.h"

/* The most inputs and outputs that an operator can have. A kernel can have more. */
#define TD_MAX_INPUTS 12
#define TD_MAX_OUTPUTS 4

/* Threads may share one. */
typedef struct td_operator td_operator;

/* It lasts as long as its operator. */
typedef struct td_operator_info {
  const char *name;
  const char *usage; /* one line: the arguments, and what is computed */
  int input_count, operand_count;
  const char *operands[TD_MAX_INPUTS + TD_MAX_OUTPUTS]; /* the inputs' names, then the outputs' */
} td_operator_info;

/* The ready operator of that name, or NULL. It needs no freeing. */
TD_API td_operator *td_operator_named(const char *name);
/* Ready operator number `index`; NULL past the last. */
TD_API td_operator *td_operator_at(int index);
/* NULL for NULL. */
TD_API const td_operator_info *td_operator_describe(const td_operator *op);
/* Frees one that a template made. No call may be using it. NULL and ready operators are left alone. */
TD_API void td_operator_free(td_operator *op);

/* td_apply(op, args, &err, .on = gpu) is td_call for an operator. A number among the arguments that is no operand goes
   to the kernel, in place of the operator's own choice of that name. A warm call allocates nothing. */
TD_API td_status td_apply_with(td_operator *op, const td_arg *args, const td_call_options *options, td_error *err);
#define td_apply(op, args, ...) td_apply_with(op, TD_ARG_LIST_(args), TD_CALL_TAIL_(__VA_ARGS__))

/* A dense array with no data, of the dtype and shape that the output `name` has for the inputs in `args`. */
TD_API td_status td_operator_output(td_operator *op, const td_arg *args, const char *name, td_array *array,
                                    td_error *err);

/* The call that td_apply makes, for td_diff, td_tune, td_emit and every other function of a kernel and its arguments.
   It points into itself, so do not copy it; and at the arrays and names that it was made from. */
typedef struct td_plan {
  td_kernel *kernel;
  td_arg args[64];
  td_array views[TD_MAX_INPUTS + TD_MAX_OUTPUTS]; /* room for `args` to point at */
} td_plan;

/* An output that `args` leaves out is planned as a dense array with no data. */
TD_API td_status td_operator_plan(td_operator *op, const td_arg *args, td_plan *plan, td_error *err);

/* Ready operators in their plain forms. Each takes pointers to arrays, then `&err` and the options of td_call. */

/* x where x >= 0, else weight * x; f16, bf16, f32 or f64. The weight is one value, or one for each channel: axis 1, or
   axis 0 of a 1-D x. It is cast to x's dtype. */
#define td_prelu(x, weight, out, ...)                                                                            \
  td_apply(td_operator_named("prelu"), td_args(td_bind("x", x), td_bind("weight", weight), td_bind("out", out)), \
           __VA_ARGS__)
/* out[M, N] = a[M, K] b[N, K]^T. Leading axes are batches, and broadcast. */
#define td_gemm(a, b, out, ...) \
  td_apply(td_operator_named("gemm"), td_args(td_bind("a", a), td_bind("b", b), td_bind("out", out)), __VA_ARGS__)
/* Along the last axis; f16, bf16, f32 or f64. */
#define td_softmax(x, out, ...) \
  td_apply(td_operator_named("softmax"), td_args(td_bind("x", x), td_bind("out", out)), __VA_ARGS__)
/* Along the last axis, with an epsilon of 1e-5. The weight and the bias are as long as that axis. */
#define td_layer_norm(x, weight, bias, out, ...)                                                            \
  td_apply(td_operator_named("layer_norm"),                                                                 \
           td_args(td_bind("x", x), td_bind("weight", weight), td_bind("bias", bias), td_bind("out", out)), \
           __VA_ARGS__)
#define td_rms_norm(x, weight, out, ...)                                                                            \
  td_apply(td_operator_named("rms_norm"), td_args(td_bind("x", x), td_bind("weight", weight), td_bind("out", out)), \
           __VA_ARGS__)
/* q and out are [batch, heads, queries, head]. k and v are [batch, heads or a divisor of that, keys, head]. */
#define td_attention(q, k, v, causal, out, ...)                                                                        \
  td_apply(td_operator_named("attention"),                                                                             \
           td_args(td_bind("q", q), td_bind("k", k), td_bind("v", v), td_bind("causal", causal), td_bind("out", out)), \
           __VA_ARGS__)
/* The same, and for each query the f32 log of its softmax's sum, [batch, heads, queries]. */
#define td_attention_with_lse(q, k, v, causal, out, lse, ...)                                                         \
  td_apply(td_operator_named("attention_with_lse"),                                                                   \
           td_args(td_bind("q", q), td_bind("k", k), td_bind("v", v), td_bind("causal", causal), td_bind("out", out), \
                   td_bind("lse", lse)),                                                                              \
           __VA_ARGS__)
/* From that `o` and `lse`, and the gradient of `o`, those of q, k and v. */
#define td_attention_backward(q, k, v, causal, o, lse, grad, dq, dk, dv, ...)                                     \
  td_apply(td_operator_named("attention_backward"),                                                               \
           td_args(td_bind("q", q), td_bind("k", k), td_bind("v", v), td_bind("causal", causal), td_bind("o", o), \
                   td_bind("lse", lse), td_bind("grad", grad), td_bind("dq", dq), td_bind("dk", dk),              \
                   td_bind("dv", dv)),                                                                            \
           __VA_ARGS__)
/* bf16 from 8-bit floats a[M, K] and b[N, K], with f32 scales a_scale[M, K / 128] and b_scale[N / 128, K / 128]. */
#define td_scaled_gemm(a, b, a_scale, b_scale, out, ...)                                                       \
  td_apply(td_operator_named("scaled_gemm"),                                                                   \
           td_args(td_bind("a", a), td_bind("b", b), td_bind("a_scale", a_scale), td_bind("b_scale", b_scale), \
                   td_bind("out", out)),                                                                       \
           __VA_ARGS__)
/* The rows of a[M, K] from group_ends[g - 1] up to group_ends[g] meet b[g], of b[G, N, K]. */
#define td_grouped_gemm(a, b, group_ends, out, ...)                                                           \
  td_apply(td_operator_named("grouped_gemm"),                                                                 \
           td_args(td_bind("a", a), td_bind("b", b), td_bind("group_ends", group_ends), td_bind("out", out)), \
           __VA_ARGS__)

/* The pointwise template */

/* Sets each output from the inputs, as if they were scalars: an op that is not elementwise is refused. */
typedef void td_pointwise_fn(td_builder *b, const td_val *inputs, td_val *outputs, const void *user);

/* Inputs are arrays that broadcast together, or numbers. They are promoted to a common dtype as PyTorch does it, and
   the body sees floats narrower than f32 as f32. What it gives is cast to the outputs' dtypes; where one is not
   stated, losing a fraction or an integer's high bits is an error. Strings are copied. */
typedef struct td_pointwise_desc {
  size_t size TD_ZERO;                            /* of this struct; td_pointwise_new sets it */
  td_pointwise_fn *body TD_ZERO;                  /* required */
  const char *name TD_ZERO;                       /* default "pointwise" */
  const char *inputs[TD_MAX_INPUTS] TD_ZERO;      /* their names; one at least */
  const char *outputs[TD_MAX_OUTPUTS] TD_ZERO;    /* default: one, named "out" */
  td_dtype output_dtypes[TD_MAX_OUTPUTS] TD_ZERO; /* default: the common dtype, or with none the first input's */
  uint32_t unpromoted TD_ZERO;                    /* bit n: input n keeps its dtype, as a condition or an index does */
  bool to_float TD_ZERO;                          /* a common dtype that is no float becomes f32, as for a division */
  const void *user TD_ZERO;                       /* for the body; it must outlive the operator */
} td_pointwise_desc;

/* On failure *op is NULL. */
TD_API td_status td_pointwise_create(const td_pointwise_desc *desc, td_operator **op, td_error *err);
/* td_pointwise_new(body, &op, &err, .inputs = {"x", "y"}) */
#define td_pointwise_new(function, op, ...)                                                         \
  td_pointwise_create(TD_OPTIONS(td_pointwise_desc, .body = (function), TD_REST_(__VA_ARGS__)), op, \
                      TD_FIRST_(__VA_ARGS__))

/* The GEMM template */

/* Gives a block of the result from that block of the product, which is f32 (f64 for f64, i32 for integers), and of each
   further input, in its own dtype. It is elementwise, and its result is cast, as a pointwise body's. */
typedef td_val td_epilogue_fn(td_builder *b, td_val product, const td_val *inputs, const void *user);

/* The operator takes what the ready gemm does, and the further inputs. Strings are copied. */
typedef struct td_gemm_desc {
  size_t size TD_ZERO;                       /* of this struct; td_gemm_new sets it */
  td_epilogue_fn *epilogue TD_ZERO;          /* default: the product itself */
  const char *name TD_ZERO;                  /* default "gemm" */
  const char *inputs[TD_MAX_INPUTS] TD_ZERO; /* names of up to 6 arrays that broadcast to the output's shape */
  td_dtype output_dtype TD_ZERO;             /* default: that of a and b; bf16 for 8-bit floats; i32 for integers */
  const void *user TD_ZERO;                  /* for the epilogue; it must outlive the operator */
} td_gemm_desc;

/* On failure *op is NULL. */
TD_API td_status td_gemm_create(const td_gemm_desc *desc, td_operator **op, td_error *err);
/* td_gemm_new(epilogue, &op, &err, .inputs = {"residual"}) */
#define td_gemm_new(function, op, ...) \
  td_gemm_create(TD_OPTIONS(td_gemm_desc, .epilogue = (function), TD_REST_(__VA_ARGS__)), op, TD_FIRST_(__VA_ARGS__))

#endif
