/* Attention, backward. One kernel owns blocks of queries and another blocks of keys, and each computes the weights
   again. That is seven dots for five, but no sum crosses blocks, so none needs an atomic and every run is the same. */
#include "ops/scores.h"

#include <float.h>
#include <math.h>

enum { Q, K, V, O, LSE, GRAD, FIRST_OPTIONAL };
enum { PER_ROW = TD_HEAD_SIZE, PER_ELEMENT = TD_ATTENTION_RANK };

/* The kernels */

static bool is_roomy(const td_scores *s) { return s->dtype != TD_F32 && s->head_size <= 128; }

static bool holds_more(const td_scores *s) {
  return s->k.is_ragged || s->q.is_ragged || td_has(s->builder, "mask") || td_has(s->builder, "soft_cap");
}

/* The widest steps that registers and two stages of shared memory hold. A wgmma of 64 columns on two operands in shared
   memory takes all of its bandwidth, and wider ones leave some for the copies. */
static int keys_in_a_step(const td_scores *s) {
  return !is_roomy(s) ? 32 : s->head_size > 64 && holds_more(s) ? 64 : 128;
}

static int queries_in_a_step(const td_scores *s) {
  return !is_roomy(s) ? 32 : s->head_size <= 64 ? 96 : holds_more(s) ? 64 : 80;
}

/* The weights, and the gradient of the products but for the softmax's scale. */
typedef struct gradients {
  td_val weights, products;
} gradients;

static gradients differentiate(const td_scores *s, td_val products, td_val grad_of_weights, td_val lse, td_val delta) {
  td_logits logits = td_logits_of(s, products);
  /* The lse of a query that sees no key is -inf. Its weights are hidden below, unless a bias hides the keys. */
  td_val shift = logits.scale.kind ? td_mul(lse, M_LOG2E) : td_max(lse, -FLT_MAX);
  td_val weights = td_hide(s, &logits, td_weights_of(s, &logits, shift), 0);
  td_val grad = td_mul(weights, td_sub(grad_of_weights, delta));
  if (logits.slope.kind) grad = td_mul(grad, logits.slope);
  return (gradients){td_cast(weights, s->dtype), td_cast(grad, s->dtype)};
}

static void backward_q(td_builder *b) {
  td_scores s = td_read_attention(b);
  s.q.rows = td_param(b, "bq", is_roomy(&s) ? 128 : 64);
  s.k.rows = td_order_param(b, "bk", keys_in_a_step(&s));
  td_parallel_queries(&s);
  td_blocks blocks = td_blocks_to_visit(&s);
  td_val step = td_sequential(b, blocks.count);
  s.k.block = td_add(blocks.first, step);

  td_ref q = td_side_input(&s, &s.q, "q", PER_ELEMENT), k = td_side_input(&s, &s.k, "k", PER_ELEMENT);
  td_ref v = td_side_input(&s, &s.k, "v", PER_ELEMENT), o = td_side_input(&s, &s.q, "o", PER_ELEMENT);
  td_ref lse = td_side_input(&s, &s.q, "lse", PER_ROW), grad = td_side_input(&s, &s.q, "grad", PER_ELEMENT);
  td_ref dq = td_side_output(&s, &s.q, "dq", PER_ELEMENT), delta_out = td_side_output(&s, &s.q, "delta", PER_ROW);
  td_ref delta = td_scratch(b, "row_dots", TD_F32, .block = td_dims(s.q.rows, 1));
  td_ref acc = td_scratch(b, "acc", TD_F32, .block = td_dims(s.q.rows, s.head_size));

  TD_WHEN(td_is_first(step)) {
    td_val dots = td_sum(td_mul(td_cast(td_load(o), TD_F32), td_cast(td_load(grad), TD_F32)), .axes = td_axes(1));
    td_side_store(&s.q, delta_out, dots);
    td_store(delta, td_expand(dots, 1));
    td_store(acc, 0);
  }
  td_val keys = td_side_load(&s.k, k), products = td_dot(td_load(q), td_transpose(keys));
  td_val grad_of_weights = td_dot(td_load(grad), td_transpose(td_side_load(&s.k, v)));
  gradients g = differentiate(&s, products, grad_of_weights, td_expand(td_load(lse), 1), td_load(delta));
  td_store(acc, td_dot(g.products, keys, .acc = td_load(acc)));
  TD_WHEN(td_is_last(step)) td_side_store(&s.q, dq, td_mul(td_load(acc), s.scale));
}

/* Its tiles are [keys, queries], so that the weights and their gradient are left operands, which stay in registers. */
static void backward_kv(td_builder *b) {
  td_scores s = td_read_attention(b);
  s.k.rows = td_param(b, "bk", is_roomy(&s) ? 128 : 64);
  s.q.rows = td_order_param(b, "bq", queries_in_a_step(&s));
  if (s.head_size > 128) td_prefer(b, "warps", 8);
  td_parallel_keys(&s);
  /* One loop takes every query head of the group in turn. */
  td_blocks blocks = td_blocks_to_visit(&s);
  bool has_groups = td_static(td_ne(s.group, 1));
  td_val step = td_sequential(b, has_groups ? td_mul(blocks.count, td_max(s.group, 1)) : blocks.count),
         each = td_max(blocks.count, 1);
  s.q.head = has_groups ? td_add(td_mul(s.k.head, s.group), td_floor_div(step, each)) : s.k.head;
  s.q.block = td_add(blocks.first, has_groups ? td_mod(step, each) : step);

  td_ref q = td_side_input(&s, &s.q, "q", PER_ELEMENT), k = td_side_input(&s, &s.k, "k", PER_ELEMENT);
  td_ref v = td_side_input(&s, &s.k, "v", PER_ELEMENT), delta = td_side_input(&s, &s.q, "delta", PER_ROW);
  td_ref lse = td_side_input(&s, &s.q, "lse", PER_ROW), grad = td_side_input(&s, &s.q, "grad", PER_ELEMENT);
  td_ref dk = td_side_output(&s, &s.k, "dk", PER_ELEMENT), dv = td_side_output(&s, &s.k, "dv", PER_ELEMENT);
  td_ref k_acc = td_scratch(b, "k_acc", TD_F32, .block = td_dims(s.k.rows, s.head_size));
  td_ref v_acc = td_scratch(b, "v_acc", TD_F32, .block = td_dims(s.k.rows, s.head_size));

  TD_WHEN(td_is_first(step)) {
    td_store(k_acc, 0);
    td_store(v_acc, 0);
  }
  td_val queries = td_side_load(&s.q, q), grads = td_side_load(&s.q, grad);
  td_val products = td_dot(td_side_load(&s.k, k), td_transpose(queries));
  td_val grad_of_weights = td_dot(td_side_load(&s.k, v), td_transpose(grads));
  gradients g = differentiate(&s, products, grad_of_weights, td_expand(td_side_load(&s.q, lse), 0),
                              td_expand(td_side_load(&s.q, delta), 0));
  td_store(v_acc, td_dot(g.weights, grads, .acc = td_load(v_acc)));
  td_store(k_acc, td_dot(g.products, queries, .acc = td_load(k_acc)));
  TD_WHEN(td_is_last(step)) {
    td_side_store(&s.k, dk, td_mul(td_load(k_acc), s.scale));
    td_side_store(&s.k, dv, td_load(v_acc));
  }
}

/* The operators */

static td_array one_for_each_query(const td_request *request) {
  return td_array_view(NULL, TD_F32, PER_ROW, request->arrays[Q]->shape);
}

/* Each operand is known by its name, since the three operators list them in different ways. */
static td_status infer(td_request *request) {
  if (td_check_attention(request)) return TD_ERR_ARGUMENT;
  const td_operator_info *info = &request->op->info;
  td_array rows = one_for_each_query(request);
  for (int i = O; i < info->operand_count; i++) {
    const char *name = info->operands[i];
    const td_array *like = request->arrays[td_same_name(name, "dk") || td_same_name(name, "dv") ? K : Q];
    if (td_same_name(name, "lse") || td_same_name(name, "delta")) like = &rows;
    if (i >= info->input_count) request->outputs[i - info->input_count] = *like;
    else if (i < FIRST_OPTIONAL && td_expect_like(request, name, request->arrays[i], like)) return TD_ERR_ARGUMENT;
  }
  return TD_OK;
}

static td_status apply_both(td_request *request, const td_call_options *options) {
  const td_operator_info *info = &request->op->info;
  for (int i = 0; i < info->input_count; i++)
    if (i != O && request->arrays[i] && td_spans_meet(request->arrays[i], td_operand_array(request, "dq")))
      return td_reject_call(request, "\"dq\" shares memory with \"%s\", which is read after it is written",
                            info->operands[i]);
  td_array delta = one_for_each_query(request);
  const td_arg *own = td_args(td_bind("delta", &delta));
  const td_launch_step steps[] = {
      {&td_attention_backward_q_operator, own, true}, {&td_attention_backward_kv_operator, own, true}, {0}};
  return td_apply_in_steps(request, steps, &delta, 1, options);
}

#define OPTIONS "[lengths=] [mask=] [query_ends=] [key_ends=] [causal=1] [window=] [scale=] [soft_cap=] [exact=1] "
#define INPUTS(fourth) "q", "k", "v", fourth, "lse", "grad", "lengths", "mask", "query_ends", "key_ends"
#define BACKWARD \
  .optional = 0xf << FIRST_OPTIONAL, .settings = {{"causal", 0}}, .infer = infer, .plan = td_plan_attention

td_operator td_attention_backward_operator = {
    .info = {"attention_backward",
             "q= k= v= o= lse= grad= " OPTIONS "dq= dk= dv=: the gradients of attention",
             10,
             13,
             {INPUTS("o"), "dq", "dk", "dv"}},
    .apply_steps = apply_both,
    .step_names = "attention_backward_q and attention_backward_kv",
    BACKWARD,
};

td_operator td_attention_backward_q_operator = {
    .info = {"attention_backward_q",
             "q= k= v= o= lse= grad= " OPTIONS "dq= delta=: the first step of attention_backward",
             10,
             12,
             {INPUTS("o"), "dq", "delta"}},
    .body = backward_q,
    BACKWARD,
};

td_operator td_attention_backward_kv_operator = {
    .info = {"attention_backward_kv",
             "q= k= v= delta= lse= grad= " OPTIONS "dk= dv=: the second step of attention_backward",
             10,
             12,
             {INPUTS("delta"), "dk", "dv"}},
    .body = backward_kv,
    BACKWARD,
};
