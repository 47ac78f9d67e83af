/* Random kernels with random index maps. Whatever is proved of one must show when it runs. */
#include "blockspec/proofs.h"
#include "runtime/call.h"
#include "tandem.h"
#include "tests/core/tracing.h"

enum { AXES = 3, SIDE = 6, ELEMENTS = SIDE * SIDE };

typedef struct recipe {
  uint64_t seed;
  td_axis_kind kinds[AXES];
  bool is_reversed[AXES];
  bool has_scratch, is_aliased;
} recipe;

typedef struct maker {
  td_builder *b;
  uint64_t state;
  int rank;
  td_val index[AXES], extent[AXES];
  td_ref x, out, scratch;
} maker;

static int pick(maker *m, int count) {
  m->state = m->state * 6364136223846793005u + 1442695040888963407u;
  return (int)((m->state >> 33) % (unsigned)count);
}

static td_val expression(maker *m, int depth) {
  int a = pick(m, m->rank), kind = depth ? pick(m, 14) : 0, number = 1 + pick(m, 3);
  if (kind < 4) return m->index[a];
  if (kind == 4) return td_full(m->b, TD_I64, TD_NO_DIMS, number - 1);
  td_val x = expression(m, depth - 1), by = pick(m, 2) ? m->extent[a] : td_number(number);
  switch (kind) {
  case 5: return td_add(td_mul(x, m->extent[a]), m->index[a]);
  case 6: return td_add(x, expression(m, depth - 1));
  case 7: return td_sub(td_sub(by, 1), x);
  case 8: return td_mul(x, by);
  case 9: return td_floor_div(x, by);
  case 10: return td_mod(x, by);
  case 11: return td_min(x, by);
  case 12: return td_max(td_sub(x, 1), 0);
  default: return td_add(x, number - 2);
  }
}

static td_val condition(maker *m) {
  int a = pick(m, m->rank), kind = pick(m, 7);
  if (kind < 2) return td_eq(m->index[a], 0);
  if (kind == 2) return td_eq(m->index[a], td_sub(m->extent[a], 1));
  td_val x = kind < 5 ? condition(m) : expression(m, 1);
  if (kind == 3) return td_not(x);
  if (kind == 4) return td_and(x, condition(m));
  return kind == 5 ? td_lt(x, 1 + pick(m, 4)) : td_ne(x, expression(m, 1));
}

static td_ref part_of(maker *m, td_ref ref) {
  int kind = pick(m, 8);
  if (kind < 5) return ref;
  td_val start = expression(m, 1);
  return kind == 5 ? td_at(ref, TD_ALL, td_ds(start, 1)) : td_at(ref, td_ds(start, kind - 5));
}

static void statement(maker *m, int depth) {
  int kind = pick(m, depth ? 9 : 5);
  if (kind >= 8) {
    td_val outer = m->index[0];
    int end = pick(m, 4), stride = 1 + pick(m, 2);
    TD_FOR(m->b, step, 0, end, stride) {
      m->index[0] = step;
      statement(m, depth - 1);
    }
    m->index[0] = outer;
  } else if (kind >= 5) {
    td_val test = condition(m);
    TD_WHEN(test) statement(m, depth - 1);
    else if (kind == 5) statement(m, depth - 1);
  } else {
    td_ref refs[] = {m->x, m->x, m->scratch, m->scratch, m->out};
    td_val value = td_mul(td_sum(td_load(part_of(m, refs[pick(m, 5)]))), 3), mask = {0};
    if (!pick(m, 4)) value = td_select(condition(m), 7, value);
    for (int a = 0; a < m->rank; a++) value = td_add(td_mul(value, 5), td_cast(m->index[a], TD_I32));
    td_ref to = part_of(m, kind < 2 ? m->scratch : m->out);
    if (!pick(m, 6)) mask = td_lt(td_iota(m->b, td_shape_of(to), 0), expression(m, 1));
    td_store(to, value, .mask = mask);
  }
}

static void random_kernel(td_builder *b) {
  td_trace_once(b);
  const recipe *r = td_user(b);
  maker m = {.b = b, .state = r->seed};
  m.rank = 1 + pick(&m, AXES);
  for (int a = 0; a < m.rank; a++) {
    m.extent[a] = pick(&m, 2) ? td_extent(b, "sizes", a) : td_number(1 + pick(&m, 4));
    m.index[a] = td_trace_axis(b, TEST_HERE, r->kinds[a], m.extent[a]);
    if (r->is_reversed[a]) m.index[a] = td_sub(td_sub(m.extent[a], 1), m.index[a]);
  }
  td_input(b, "sizes", TD_I32);
  td_dims block = td_dims(2, 2), index = block, shape = td_dims(SIDE, SIDE);
  uint32_t moves = pick(&m, 5) ? 0 : td_axes(0);
  for (int d = 0; d < 2; d++) {
    block.at[d] = td_number(2 + pick(&m, 5));
    index.at[d] = expression(&m, 2);
  }
  td_dims read_index = index;
  if (!pick(&m, 4)) read_index.at[0] = expression(&m, 1);
  m.x = td_input(b, "x", TD_I32, .shape = shape, .block = block, .index = read_index, .fill = td_number(0));
  m.out = td_output(b, "out", TD_I32, .shape = shape, .block = block, .index = index, .move_inside = moves,
                    .alias = r->is_aliased ? "x" : NULL, .partial = true);
  m.scratch = r->has_scratch ? td_scratch(b, "s", TD_I32, .block = td_dims(4, 2)) : m.out;
  if (r->has_scratch) {
    td_val is_start = td_eq(m.index[m.rank - 1], 0);
    for (int a = pick(&m, m.rank); a < m.rank - 1; a++) is_start = td_and(is_start, td_eq(m.index[a], 0));
    TD_WHEN(is_start) td_store(m.scratch, 1);
  }
  for (int count = 1 + pick(&m, 3); count; count--) statement(&m, 2);
}

typedef struct run {
  td_status status;
  int32_t out[ELEMENTS];
  bool is_parallel[AXES], needs_zeros, may_run_in_place;
} run;

static void note_proofs(run *result, td_kernel *kernel, const td_arg *args) {
  td_resolved call;
  uint64_t outputs;
  if ((result->status = td_resolve(kernel, args, NULL, TD_TO_LOOK, &call, ERR))) return;
  TD_EACH(node, &call.instance->trace.ir->top)
    if (node->op == TD_OP_AXIS) result->is_parallel[node->attrs.axis] = !(node->attrs.flags & TD_FLAG_GRID_AXIS);
  CHECK_OK(td_outputs_to_clear(call.instance->bound, &call.binding, &outputs, ERR));
  CHECK_OK(td_may_run_in_place(call.instance->bound, &call.binding, 1, 2, &result->may_run_in_place, ERR));
  result->needs_zeros = outputs != 0;
}

/* The output starts as x does, plus `shift`. */
static run run_recipe(recipe r, const char *mode, int32_t shift) {
  run result = {0};
  int32_t x[ELEMENTS], zeros[64] = {0};
  for (int i = 0; i < ELEMENTS; i++) x[i] = i * i + 1, result.out[i] = x[i] + shift;
  td_array sizes = td_array_of(zeros, TD_I32, 1 + r.seed % 3, 1 + r.seed / 3 % 4, 1 + r.seed / 12 % 3);
  td_array out = td_array_of(result.out, TD_I32, SIDE, SIDE),
           in = r.is_aliased ? out : td_array_of(x, TD_I32, SIDE, SIDE);
  const td_arg *args = td_args(td_bind("sizes", &sizes), td_bind("x", &in), td_bind("out", &out));
  td_kernel *kernel;
  td_device *device;
  CHECK_OK(td_device_open(mode, &device, ERR));
  CHECK_OK(td_kernel_create(&(td_kernel_desc){sizeof(td_kernel_desc), random_kernel, "random", &r}, &kernel, ERR));
  note_proofs(&result, kernel, args);
  if (!result.status) result.status = td_call(kernel, args, ERR, .on = device, .threads = 1);
  td_kernel_free(kernel);
  return result;
}

static recipe with_axes(recipe r, td_axis_kind kind) {
  for (int a = 0; a < AXES; a++) r.kinds[a] = kind;
  return r;
}

#define CHECK_SAME(a, b) CHECK_BYTES((a).out, (b).out, sizeof(a).out)

typedef struct tally {
  int ran, parallel, written, in_place;
} tally;

static void check_recipe(recipe r, tally *t) {
  recipe sequential = with_axes(r, TD_AXIS_SEQUENTIAL), unmarked = with_axes(r, TD_AXIS_UNMARKED);
  run expected = run_recipe(sequential, "interp", 0);
  if (expected.status) return; /* a constant index outside its ref */
  run inferred = run_recipe(unmarked, "interp", 0);
  CHECK_OK(inferred.status);
  CHECK_SAME(inferred, expected);
  if (!run_recipe(sequential, "checked", 0).status) CHECK_OK(run_recipe(unmarked, "checked", 0).status);

  recipe reversed = sequential;
  for (int a = 0; a < AXES; a++)
    if ((reversed.is_reversed[a] = inferred.is_parallel[a])) reversed.kinds[a] = TD_AXIS_PARALLEL, t->parallel++;
  run backwards = run_recipe(reversed, "interp", 0);
  CHECK_SAME(backwards, expected);
  t->ran++;
  if (r.is_aliased) return;

  if (!inferred.needs_zeros) {
    run from_other_contents = run_recipe(unmarked, "interp", 12345);
    CHECK_SAME(from_other_contents, expected);
    t->written++;
  }
  if (inferred.may_run_in_place) {
    reversed.is_aliased = sequential.is_aliased = true;
    run in_order = run_recipe(sequential, "interp", 0), in_reverse = run_recipe(reversed, "interp", 0);
    CHECK_SAME(in_order, expected);
    CHECK_SAME(in_reverse, expected);
    t->in_place++;
  }
}

static void check_recipes(int count) {
  tally t = {0};
  for (int i = 0; i < count; i++) {
    recipe r = {.seed = test_random(), .has_scratch = i % 2, .is_aliased = i % 5 == 0};
    test_note("kernel %d", i);
    check_recipe(r, &t);
  }
  CHECK_MSG(t.ran > count / 2 && t.parallel > count / 5 && t.written > count / 100 && t.in_place > count / 10,
            "%d ran, with %d parallel axes, %d written in full and %d in place", t.ran, t.parallel, t.written,
            t.in_place);
}

TEST(proofs, hold_for_random_kernels) { check_recipes(1000); }

LARGE_TEST(proofs, hold_for_many_random_kernels) { check_recipes(20000); }
