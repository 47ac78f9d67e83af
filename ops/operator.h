/* What every operator is made of. Its kernel uses the public language alone, as any user's would. */
#ifndef TD_OPS_OPERATOR_H
#define TD_OPS_OPERATOR_H

#include "tandem/kernel.h"
#include "tandem/ops.h"

#include <string.h>

#include "core/array.h"
#include "core/base/dtype.h"
#include "core/base/error.h"
#include "core/base/integer.h"
#include "core/base/names.h"

enum { TD_MAX_OP_OPERANDS = TD_MAX_INPUTS + TD_MAX_OUTPUTS, TD_MAX_SETTINGS = 4, TD_MAX_CHOICES = 16 };
/* Of a Hopper GPU. Plans are the same on every device. */
enum { TD_MULTIPROCESSORS = 132, TD_GPU_VECTOR_BYTES = 16, TD_GPU_LINE_BYTES = 128 };
/* A plan keeps room for the operands and for what an operator adds. */
enum { TD_MAX_OTHER_ARGS = 24, TD_MAX_OP_ARGS = TD_MAX_OP_OPERANDS + TD_MAX_SETTINGS + TD_MAX_OTHER_ARGS };

/* One call, with its arguments sorted out. Lists are indexed like the operator's operands. */
typedef struct td_request {
  const td_operator *op;
  const td_arg *args;
  const td_arg *given[TD_MAX_OP_OPERANDS];    /* NULL where the call leaves one out */
  const td_array *arrays[TD_MAX_OP_OPERANDS]; /* NULL for an input that is absent or a number */
  td_array outputs[TD_MAX_OUTPUTS];           /* as the inputs make them: dense, with no data */
  int64_t settings[TD_MAX_SETTINGS];
  td_plan *plan;
  td_arg choices[TD_MAX_CHOICES]; /* the numbers that the operator gives its kernel */
  int choice_count, other_count;  /* of those, and of the call's own numbers for the kernel */
  bool reads_indices;             /* `infer` may look at the values of host arrays */
  td_error *err;
} td_request;

/* An integer that the operator reads and its kernel does not. */
typedef struct td_setting {
  const char *name;
  int64_t fallback;
} td_setting;

struct td_operator {
  td_operator_info info;
  uint32_t optional, numbers; /* one bit for each input that may be left out, and for each that may be a number */
  td_setting settings[TD_MAX_SETTINGS];
  /* Checks the inputs, and sets the dtype, rank and shape of the request's outputs. */
  td_status (*infer)(td_request *request);
  /* Adds views and numbers to the plan. Operands that it does not add go in as they are. Both functions depend on
     layouts, settings and td_same_start alone, and a view keeps its array's start, so that a warm call needs no plan.
   */
  td_status (*plan)(td_request *request);
  td_body_fn *body; /* its td_user is the operator */
  /* For the calls that take several launches: those that `takes_steps` picks, or with no body all. Plans are of the
     body, and with none the error gives `step_names`. */
  bool (*takes_steps)(const td_request *request, bool is_invariant);
  td_status (*apply_steps)(td_request *request, const td_call_options *options);
  const char *step_names;
  td_kernel *kernel; /* of an operator made from a template; a ready one uses a shared kernel */
  union {
    td_pointwise_desc pointwise;
    td_gemm_desc gemm;
    int variant; /* of operators that share a body */
  } desc;        /* but for the strings, which `info` holds */
};

/* clang-format off */
#define TD_READY_OPERATORS(X) \
  X(argmax) X(argmin) X(attention) X(attention_backward) X(attention_backward_kv) X(attention_backward_q) \
  X(attention_merge) X(attention_parts) X(attention_with_lse) X(gemm) X(grouped_gemm) X(layer_norm) X(max) X(mean) \
  X(min) X(prelu) X(rms_norm) X(scaled_gemm) X(softmax) X(sum)
/* clang-format on */
#define X(name) extern td_operator td_##name##_operator;
TD_READY_OPERATORS(X)
#undef X

/* A copy of `model` that owns its names and a kernel. */
td_status td_operator_clone(const td_operator *model, td_operator **op, td_error *err);
/* td_read_options for a descriptor that the function `what` requires. */
td_status td_read_desc(void *to, size_t size, const void *desc, const char *what, td_error *err);

/* Each returns TD_ERR_ARGUMENT, with a message that starts with the name. */
__attribute__((format(printf, 3, 4))) td_status td_reject_for(td_error *err, const char *name, const char *format, ...);
#define td_reject_call(request, ...) td_reject_for((request)->err, (request)->op->info.name, __VA_ARGS__)
/* Unless the operand is f16, bf16, f32 or f64. */
td_status td_expect_float(td_request *request, int operand);
/* Unless the operand has the dtype of `like`. */
td_status td_expect_dtype_of(td_request *request, int operand, int like);
/* Unless the operand has the dtype and the shape of `wanted`. */
td_status td_expect_like(td_request *request, const char *name, const td_array *given, const td_array *wanted);

/* -1, or NULL, if the operator has no such operand; NULL too if the call leaves it out. */
int td_operand_index(const td_operator *op, const char *name);
const td_array *td_operand_array(const td_request *request, const char *name);

/* A step gets its own `args`, and those of the call's arrays that it has a name for. */
typedef struct td_launch_step {
  td_operator *op; /* NULL ends a list */
  const td_arg *args;
  bool takes_numbers; /* of the call */
} td_launch_step;
/* Lends memory, on the call's stream, to the `count` dense arrays that pass `between` the steps. */
td_status td_apply_in_steps(td_request *request, const td_launch_step *steps, td_array *between, int count,
                            const td_call_options *options);

/* Whether the spans of two arrays meet. */
bool td_spans_meet(const td_array *a, const td_array *b);

/* Puts a copy of an operand's array in the plan, and returns it to be changed. */
td_array *td_plan_view(td_request *request, int operand);
/* Puts a number in the plan, unless the call has one of that name. `name` must outlive the plan. */
void td_plan_number(td_request *request, const char *name, int64_t value);
/* Tells the kernel of each output that is the very same view as an input; td_alias_of gives that input's name. */
void td_plan_aliases(td_request *request);
const char *td_alias_of(td_builder *b, int output);

/* Whether the call has that option. Plans do not know, and so every tool can take them as they are. */
#define td_is_invariant(b) td_param(b, "invariant", 0)
/* A parameter that would change the order of sums: an invariant call gets `fallback`, whatever it asks for. */
int td_order_param(td_builder *b, const char *name, int fallback);

static inline bool td_same_start(const td_array *a, const td_array *b) {
  return a->data && a->data == b->data && a->offset == b->offset;
}

static inline bool td_holds_floats(td_dtype dtype) { return td_dtype_in(dtype, TD_FLOAT); }
/* Narrow floats are computed in f32. */
static inline td_dtype td_working_dtype(td_dtype dtype) {
  return td_holds_floats(dtype) && dtype != TD_F64 ? TD_F32 : dtype;
}

#endif
