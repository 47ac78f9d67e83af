/* Attention's windows, caps, masks, packed sequences and parts, forward and backward, against sums in doubles. */
#include "tests/kernels/harness.h"

#include <math.h>
#include <stdlib.h>

enum { SEQUENCES = 3, MOST_KEYS = 3000 };

typedef struct scene {
  td_dtype dtype;
  int group, head, window;
  int queries[SEQUENCES], keys[SEQUENCES]; /* of each sequence; those that are not packed have as many queries */
  int batch, room;                         /* sequences, and the keys that a cache holds if `keys` are its lengths */
  bool causal, packs_queries, packs_keys;
  double scale, soft_cap;
  td_array *mask;
} scene;

typedef struct problem {
  scene s;
  td_array *q, *k, *v, *grad;
  double *out, *lse, *dq, *dk, *dv; /* what the ops should give */
  td_arg args[20];
  int count;
} problem;

static int sum_of(const int *counts, int end) { return end ? counts[end - 1] + sum_of(counts, end - 1) : 0; }

/* The row-major number of a sequence's row in a head. */
static int64_t row_of(const td_array *array, const int *packed, int sequence, int head, int row) {
  if (packed) return head * array->shape[2] + sum_of(packed, sequence) + row;
  return (sequence * array->shape[1] + head) * array->shape[2] + row;
}

static double dot(const double *x, const double *y, int count) {
  double sum = 0;
  for (int n = 0; n < count; n++) sum += x[n] * y[n];
  return sum;
}

static double bias_of(const scene *s, int sequence, int head, int query, int key) {
  int distance = query + s->keys[sequence] - s->queries[sequence] - key;
  if ((s->causal && distance < 0) || (s->window && abs(distance) >= s->window)) return -INFINITY;
  if (!s->mask) return 0;
  double entry = AT(s->mask, sequence, head, query, key);
  return s->mask->dtype != TD_BOOL ? entry : entry ? 0 : -INFINITY;
}

static void solve(problem *p) {
  const scene *s = &p->s;
  const double *q = harness_doubles(p->q), *k = harness_doubles(p->k), *v = harness_doubles(p->v),
               *grad = harness_doubles(p->grad);
  int d = s->head;
  double scale = s->scale ? s->scale : 1 / sqrt(d), weights[MOST_KEYS], slopes[MOST_KEYS];
  for (int n = 0; n < s->batch; n++)
    for (int h = 0; h < p->q->shape[1]; h++)
      for (int i = 0; i < s->queries[n]; i++) {
        int64_t row = row_of(p->q, s->packs_queries ? s->queries : NULL, n, h, i), at = row * d;
        int64_t first = row_of(p->k, s->packs_keys ? s->keys : NULL, n, h / s->group, 0) * d;
        double total = 0;
        for (int64_t j = 0; j < s->keys[n]; j++) {
          double x = dot(q + at, k + first + j * d, d) * scale, t = s->soft_cap ? tanh(x / s->soft_cap) : 0;
          total += weights[j] = exp((s->soft_cap ? s->soft_cap * t : x) + bias_of(s, n, h, i, (int)j));
          slopes[j] = (1 - t * t) * scale;
        }
        p->lse[row] = log(total);
        for (int64_t j = 0; total && j < s->keys[n]; j++)
          for (int e = 0; e < d; e++) p->out[at + e] += weights[j] / total * v[first + j * d + e];
        double delta = dot(p->out + at, grad + at, d);
        for (int64_t j = 0, key = first; total && j < s->keys[n]; j++, key += d) {
          double weight = weights[j] / total, change = weight * (dot(grad + at, v + key, d) - delta) * slopes[j];
          for (int e = 0; e < d; e++)
            p->dv[key + e] += weight * grad[at + e], p->dk[key + e] += change * q[at + e],
                p->dq[at + e] += change * k[key + e];
        }
      }
}

static td_array *integers(const int *counts, int count, bool accumulates) {
  td_array *array = ARRAY(TD_I32, count);
  for (int n = 0; n < count; n++) set_element(array, n, accumulates ? sum_of(counts, n + 1) : counts[n]);
  return array;
}

static double *zeros_like(const td_array *array) {
  return test_alloc((size_t)(td_array_elements(array) + 1) * sizeof(double));
}

/* What lies past a length is NaN. */
static problem *pose(scene s) {
  problem *p = test_alloc(sizeof *p);
  s.batch += !s.batch, s.group += !s.group;
  for (int n = 1; n < s.batch; n++) {
    if (!s.packs_queries) s.queries[n] = s.queries[0];
    if (!s.packs_keys && !s.room) s.keys[n] = s.keys[0];
  }
  int cache_heads = s.batch == 1 && s.group < 3 && !test_mode_is(IN_SIM) ? 2 : 1;
  p->q = NORMAL(ARRAY(s.dtype, s.packs_queries ? 1 : s.batch, cache_heads * s.group,
                      sum_of(s.queries, s.packs_queries ? s.batch : 1), s.head));
  p->k = NORMAL(ARRAY(s.dtype, s.packs_keys ? 1 : s.batch, cache_heads,
                      s.room ? s.room : sum_of(s.keys, s.packs_keys ? s.batch : 1), s.head));
  p->v = NORMAL(LIKE(p->k, s.dtype)), p->grad = NORMAL(LIKE(p->q, s.dtype));
  for (int64_t n = 0; s.room && n < td_array_elements(p->k); n++)
    if (n / s.head % s.room >= s.keys[n / s.head / s.room / cache_heads])
      set_element(p->k, n, NAN), set_element(p->v, n, NAN);
  p->s = s, p->out = zeros_like(p->q), p->lse = zeros_like(p->q), p->dq = zeros_like(p->q);
  p->dk = zeros_like(p->k), p->dv = zeros_like(p->k);
  solve(p);

  td_arg *next = p->args;
  *next++ = td_bind("q", p->q), *next++ = td_bind("k", p->k), *next++ = td_bind("v", p->v);
  *next++ = td_bind("causal", s.causal);
  if (s.window) *next++ = td_bind("window", s.window);
  if (s.scale) *next++ = td_bind("scale", s.scale);
  if (s.soft_cap) *next++ = td_bind("soft_cap", s.soft_cap);
  if (s.mask) *next++ = td_bind("mask", s.mask);
  if (s.room) *next++ = td_bind("lengths", integers(s.keys, s.batch, false));
  if (s.packs_queries) *next++ = td_bind("query_ends", integers(s.queries, s.batch, true));
  if (s.packs_keys) *next++ = td_bind("key_ends", integers(s.keys, s.batch, true));
  p->count = (int)(next - p->args);
  return p;
}

static const td_arg *with(problem *p, const td_arg *more) {
  td_arg *next = p->args + p->count;
  while ((*next++ = *more++).name) continue;
  return p->args;
}

/* Weights and their gradients are rounded to the dtype, so a sum is off by a few of its steps at the terms' size. */
static void expect_close(const td_array *got, const double *wanted, td_dtype dtype) {
  double step = dtype == TD_F32 ? 1e-5 : 2 * harness_half_step(dtype, 1);
  EXPECT_NEAR(got, wanted[k], isinf(wanted[k]) ? 0 : 4 * step * (1 + fabs(wanted[k])));
}

static void check(scene s) {
  problem *p = pose(s);
  td_array *o = LIKE(p->q, s.dtype), *lse = harness_array(TD_F32, DENSE, 3, p->q->shape);
  harness_apply(TEST_HERE, td_operator_named("attention_with_lse"), with(p, td_args(td_bind("out", o), BIND(lse))),
                NULL);
  expect_close(o, p->out, s.dtype);
  expect_close(lse, p->lse, s.dtype);

  td_array *dq = LIKE(p->q, s.dtype), *dk = LIKE(p->k, s.dtype), *dv = LIKE(p->k, s.dtype), *grad = p->grad;
  td_array *delta = LIKE(lse, TD_F32);
  harness_apply(TEST_HERE, td_operator_named("attention_backward_q"),
                with(p, td_args(BIND(o), BIND(lse), BIND(grad), BIND(dq), BIND(delta))), NULL);
  harness_apply(TEST_HERE, td_operator_named("attention_backward_kv"),
                with(p, td_args(BIND(delta), BIND(lse), BIND(grad), BIND(dk), BIND(dv))), NULL);
  for (int both = 0; both < 1 + test_mode_is(IN_INTERP | IN_GPU); both++) {
    if (both) {
      dq = LIKE(dq, s.dtype), dk = LIKE(dk, s.dtype), dv = LIKE(dv, s.dtype);
      CHECK_OK(td_apply(td_operator_named("attention_backward"),
                        with(p, td_args(BIND(o), BIND(lse), BIND(grad), BIND(dq), BIND(dk), BIND(dv))), ERR));
    }
    expect_close(dq, p->dq, s.dtype);
    expect_close(dk, p->dk, s.dtype);
    expect_close(dv, p->dv, s.dtype);
  }
}

/* Each of these compiles three kernels, so only the large tests take every scene to every mode. */
#define SCENE(name, modes, ...)                                                                                       \
  MODE_TEST_IN(attention_features, name, IN_INTERP | IN_CHECKED | IN_CUDA | (modes)) { check((scene){__VA_ARGS__}); } \
  LARGE_MODE_TEST_IN(attention_features_compiled, name, IN_OPENCL | IN_PORTABLE | IN_COMPILE) {                       \
    check((scene){__VA_ARGS__});                                                                                      \
  }

SCENE(causal, 0, TD_F16, .head = 128, .queries = {150}, .keys = {200}, .causal = true)
SCENE(grouped_heads, 0, TD_BF16, .group = 3, .head = 64, .queries = {70}, .keys = {140}, .batch = 2)
SCENE(more_queries_than_keys, 0, TD_F32, .head = 20, .queries = {100}, .keys = {30}, .causal = true)
SCENE(no_keys, 0, TD_F32, .head = 16, .queries = {5}, .keys = {0})
SCENE(no_queries, 0, TD_F32, .head = 16, .queries = {0}, .keys = {5})
SCENE(wide_heads, 0, TD_F16, .head = 256, .queries = {70}, .keys = {70}, .causal = true)
SCENE(window, 0, TD_F16, .head = 64, .queries = {300}, .keys = {420}, .window = 70, .causal = true)
SCENE(window_on_both_sides, 0, TD_F32, .head = 16, .queries = {200}, .keys = {170}, .window = 33, .scale = 0.4)
SCENE(soft_cap, IN_OPENCL, TD_F32, .group = 2, .head = 16, .queries = {40}, .keys = {70}, .soft_cap = 1.5,
      .causal = true)
SCENE(soft_cap_in_f16, 0, TD_F16, .head = 64, .queries = {40}, .keys = {70}, .soft_cap = 2)
SCENE(lengths, 0, TD_F16, .head = 64, .queries = {20}, .keys = {150, 0, 33}, .batch = 3, .room = 300)
SCENE(mask, 0, TD_F16, .head = 64, .queries = {140}, .keys = {130}, .batch = 2,
      .mask = UNIFORM(ARRAY(TD_BOOL, 2, 1, 140, 130), 0, 1))
SCENE(mask_of_whole_rows, 0, TD_F32, .head = 16, .queries = {70}, .keys = {70},
      .mask = UNIFORM(ARRAY(TD_BOOL, 70, 1), 0, 1))
SCENE(bias, 0, TD_F32, .group = 3, .head = 16, .queries = {70}, .keys = {90}, .scale = 0.3, .soft_cap = 3,
      .mask = NORMAL(ARRAY(TD_F32, 3, 1, 90)))
SCENE(a_large_bias_for_each_key, 0, TD_F16, .head = 64, .queries = {5}, .keys = {40}, .causal = true,
      .mask = COUNTING(ARRAY(TD_F32, 40)))
SCENE(decoding_with_a_bias, 0, TD_F16, .group = 2, .head = 64, .queries = {1}, .keys = {300}, .window = 150,
      .causal = true, .mask = NORMAL(ARRAY(TD_F16, test_mode_is(IN_SIM) ? 2 : 4, 1, 300)))
SCENE(packed, 0, TD_F16, .group = 2, .head = 64, .queries = {5, 0, 140}, .keys = {9, 3, 140}, .batch = 3,
      .causal = true, .packs_queries = true, .packs_keys = true)
SCENE(packed_queries_and_a_cache, 0, TD_F32, .head = 16, .queries = {1, 70, 1}, .keys = {90, 70, 2}, .batch = 3,
      .room = 100, .causal = true, .packs_queries = true)

static void check_parts(scene s, int parts) {
  problem *p = pose(s);
  td_array *out = LIKE(p->q, s.dtype);
  CHECK_OK(td_apply(td_operator_named("attention"), with(p, td_args(BIND(out), BIND(parts))), ERR));
  expect_close(out, p->out, s.dtype);
}

MODE_TEST(attention_features, keys_in_parts) {
  check_parts((scene){TD_F16, .group = 4, .head = 64, .queries = {1}, .keys = {400, 0, 33}, .batch = 3, .room = 500},
              3);
}

MODE_TEST_IN(attention_features, a_long_cache_is_split, IN_INTERP | IN_CHECKED | IN_CUDA) {
  check_parts((scene){TD_BF16, .group = 4, .head = 128, .queries = {1}, .keys = {MOST_KEYS}}, 0);
  check_parts((scene){TD_F32, .head = 16, .queries = {3}, .keys = {MOST_KEYS}, .window = 700, .causal = true}, 0);
  check_parts((scene){TD_F32, .head = 16, .queries = {100}, .keys = {130}, .causal = true}, 9);
}

/* As in PyTorch, a row that the least float hides from every key is their mean. */
MODE_TEST_IN(attention_features, the_least_bias, IN_INTERP | IN_CUDA) {
  td_array *q = NORMAL(ARRAY(TD_F32, 1, 1, 1, 1)), *k = NORMAL(ARRAY(TD_F32, 1, 1, 3, 1)),
           *v = COUNTING(LIKE(k, TD_F32));
  td_array *mask = CONSTANT(ARRAY(TD_F32, 3), -0x1.fffffep127), *out = LIKE(q, TD_F32);
  APPLY("attention", BIND(q), BIND(k), BIND(v), BIND(mask), BIND(out));
  CHECK_NEAR(get_element(out, 0), 1, 1e-6);
}

TEST(attention_features, errors) {
  td_array *q = ARRAY(TD_F16, 1, 4, 5, 8), *k = ARRAY(TD_F16, 1, 2, 7, 8), *v = k, *out = LIKE(q, TD_F16);
  td_array *ends = VALUES(ARRAY(TD_I32, 2), 2, 5), *lse = ARRAY(TD_F32, 1, 4, 5), *dk = LIKE(k, TD_F16),
           *dv = LIKE(k, TD_F16);
#define REFUSES(name, part, ...)                                                                       \
  CHECK_ERROR(td_apply(td_operator_named(name), td_args(BIND(q), BIND(k), BIND(v), __VA_ARGS__), ERR), \
              TD_ERR_ARGUMENT, part)
  REFUSES("attention", "window", BIND(out), td_bind("window", 0));
  REFUSES("attention", "soft cap", BIND(out), td_bind("soft_cap", -1));
  REFUSES("attention", "\"parts\"", BIND(out), td_bind("parts", -1));
  REFUSES("attention", "\"mask\" is f32[5, 6]", BIND(out), td_bind("mask", ARRAY(TD_F32, 5, 6)));
  REFUSES("attention", "\"key_ends\"", BIND(out), td_bind("query_ends", ends));
  REFUSES("attention", "\"query_ends\"", BIND(out), td_bind("key_ends", ends));
  REFUSES("attention", "key_ends[1] is 3", BIND(out), td_bind("query_ends", ends),
          td_bind("key_ends", VALUES(ARRAY(TD_I32, 2), 4, 3)));
  REFUSES("attention", "query_ends[0] is 6", BIND(out), td_bind("query_ends", VALUES(ARRAY(TD_I64, 1), 6)));
  REFUSES("attention", "lengths[0] is 8", BIND(out), td_bind("lengths", VALUES(ARRAY(TD_I32, 1), 8)));
  REFUSES("attention", "table[0, 1] is 1", BIND(out), td_bind("table", VALUES(ARRAY(TD_I32, 1, 2), 0, 1)));
  td_array *table = VALUES(ARRAY(TD_I32, 1, 2), -1, 0);
  REFUSES("attention", "table[0, 0] is -1", BIND(out), BIND(table), td_bind("window", 4));
  REFUSES("attention", "table[0, 0] is -1", BIND(out), BIND(table), td_bind("window", 7),
          td_bind("query_ends", VALUES(ARRAY(TD_I32, 1), 2)));
  APPLY("attention", BIND(q), BIND(k), BIND(v), BIND(out), BIND(table), td_bind("window", 3));
  REFUSES("attention_backward", "\"lse\"", td_bind("o", q), td_bind("grad", q), td_bind("lse", q), td_bind("dq", out),
          BIND(dk), BIND(dv));
  REFUSES("attention_backward", "shares memory", td_bind("o", q), td_bind("grad", out), BIND(lse), td_bind("dq", out),
          BIND(dk), BIND(dv));
  td_plan plan;
  CHECK_ERROR(td_operator_plan(td_operator_named("attention_backward"),
                               td_args(BIND(q), BIND(k), BIND(v), td_bind("o", q), td_bind("grad", q), BIND(lse)),
                               &plan, ERR),
              TD_ERR_ARGUMENT, "attention_backward_kv");
}
