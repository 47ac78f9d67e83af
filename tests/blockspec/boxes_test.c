/* The boxed form: what it recognises, and that random kernels give the bits of their plain form. */
#include <inttypes.h>
#include <string.h>

#include "core/base/random.h"
#include "runtime/call.h"
#include "tandem.h"
#include "tests/support/test.h"

enum { LENGTH = 1200, ROWS = 24, COLUMNS = 50, MOST_IN_TILE = 8 * 16, POINTS = 2, STEPS = 3 };

typedef struct maker {
  td_builder *b;
  uint64_t state;
  td_dtype dtype; /* of the indices */
  bool stores;
  td_val point, step;
} maker;

static int pick(maker *m, int count) { return (int)(td_next_random(&m->state) % (unsigned)count); }

static td_val scalar(maker *m, const char *name) { return td_cast(td_scalar(m->b, name, TD_I64), m->dtype); }

static td_val run_of(maker *m, int side, td_val block) {
  td_val run = td_cast(td_arange(m->b, side), m->dtype);
  if (!pick(m, 6)) run = td_mul(run, 2);
  if (!pick(m, 10)) run = td_sub(side, run);
  run = td_add(run, td_mul(td_cast(block, m->dtype), side));
  return pick(m, 4) ? run : td_add(run, scalar(m, "shift"));
}

static td_val bound_on(maker *m, td_val run, td_val limit) {
  if (!pick(m, 4)) run = td_add(run, pick(m, 5) - 2);
  if (!pick(m, 6)) run = td_cast(run, TD_I64), limit = td_cast(limit, TD_I64);
  switch (pick(m, 10)) {
  case 0: return td_le(run, limit);
  case 1: return td_gt(limit, run);
  case 2: return td_not(td_ge(run, limit));
  case 3: return td_and(td_ge(run, 1), td_lt(run, limit));
  case 4: return td_gt(td_sub(limit, run), 0);
  case 5: return td_and(td_lt(0, run), td_ne(run, limit));
  default: return td_lt(run, limit);
  }
}

/* Only a load's rows may repeat. */
static td_val bent(maker *m, td_val rows, td_ref table) {
  td_val limit = scalar(m, "rows");
  switch (pick(m, m->stores ? 1 : 11)) {
  case 1: return td_mod(rows, td_max(limit, 1));
  case 2: return td_min(rows, td_sub(limit, 1));
  case 3: return td_select(td_lt(rows, limit), rows, 0);
  case 4: return td_cast(td_load(td_at(table, td_and(rows, 31))), m->dtype);
  case 5: return td_add(rows, td_cast(td_load(td_at(table, m->point)), m->dtype));
  case 6: return td_trunc_div(rows, td_max(limit, 1));
  default: return rows;
  }
}

/* Some loops take one step, and some run from where the block is or up to there, as in causal attention. */
static td_val loop_end(maker *m) {
  td_val steps = td_min(td_scalar(m->b, "rows", TD_I64), STEPS);
  switch (pick(m, 6)) {
  case 0: return steps;
  case 1: return td_add(m->point, 1);
  case 2: return td_trunc_div(td_sub(td_mul(td_max(steps, -1), 16), td_mul(m->point, 16)), 16);
  case 3: return td_cdiv(td_add(td_mul(m->point, 8), td_max(steps, -9)), 4);
  case 4: return td_number(1);
  default: return td_number(STEPS);
  }
}

static void random_access(td_builder *b) {
  td_trace_once(b);
  maker m = {.b = b, .state = *(const uint64_t *)td_user(b)};
  m.dtype = pick(&m, 3) ? TD_I32 : TD_I64;
  /* A call may then give those that this kernel does not use. */
  static const char *const names[] = {"rows", "columns", "stride", "shift", "batch"};
  for (int n = 0; n < 5; n++) td_has(b, names[n]);
  m.stores = !pick(&m, 3);
  int height = 1 << pick(&m, 4), width = pick(&m, 4) ? 16 : 5;
  bool is_flat = *(const uint64_t *)td_user(b) % 3, advances = pick(&m, 2), is_transposed = !pick(&m, 4);
  m.point = td_parallel(b, m.stores ? 1 : POINTS);
  td_dims whole = is_flat ? td_dims(TD_WHOLE) : td_dims(TD_WHOLE, TD_WHOLE);
  td_ref table = td_input(b, "table", TD_I32, .block = td_dims(TD_WHOLE));
  td_ref x = td_input(b, "x", TD_I32, .block = whole);
  td_ref y = td_output(b, "y", TD_I32, .block = whole, .shape = td_shape_of(x), .alias = "x");
  td_ref out =
      td_output(b, "out", TD_I32, .shape = td_dims(POINTS * MOST_IN_TILE), .block = td_dims(TD_WHOLE), .partial = true);
  td_val rows = td_reshape(run_of(&m, height, m.point), td_dims(height, 1)), picked = bent(&m, rows, table);
  td_val columns = td_reshape(run_of(&m, width, td_number(0)), td_dims(1, width));
  td_val stride = pick(&m, 3) ? scalar(&m, "stride") : td_number(COLUMNS), first = columns;
  if (is_flat) first = td_add(td_mul(picked, stride), columns);
  if (is_flat && !pick(&m, 4)) first = td_add(first, td_mul(td_cast(m.point, m.dtype), scalar(&m, "batch")));
  if (is_flat && !pick(&m, 4)) first = td_add(first, scalar(&m, "batch"));
  if (is_flat && !pick(&m, 4)) first = td_add(first, pick(&m, 4 * COLUMNS) - 2 * COLUMNS);
  td_ref offsets = td_var(b, "offsets", first),
         total = td_var(b, "total", td_full(b, TD_I32, td_dims(height, width), 1));
  td_val begin = td_mul(m.point, !pick(&m, 4)), end = loop_end(&m);
  td_ref counter = td_var(b, "counter", td_cast(td_sub(begin, 1), m.dtype));
  TD_FOR(b, step, begin, end) {
    td_store(counter, td_add(td_load(counter), 1));
    td_val turn = pick(&m, 4) ? td_cast(step, m.dtype) : td_rem(td_load(counter), td_max(scalar(&m, "rows"), 1));
    td_val moved = td_mul(turn, width), at = advances ? td_load(offsets) : td_add(first, moved);
    td_val mask = td_full(b, TD_BOOL, td_dims(height, width), 1);
    if (pick(&m, 4)) mask = td_and(mask, bound_on(&m, pick(&m, 2) ? rows : picked, scalar(&m, "rows")));
    if (pick(&m, 4)) mask = td_and(bound_on(&m, columns, td_sub(scalar(&m, "columns"), moved)), mask);
    if (!pick(&m, 6)) mask = td_and(mask, td_lt(step, 2));
    if (!pick(&m, 8)) mask = td_and(mask, td_le(columns, rows));
    td_val row = picked, value = td_load(total), other = td_cast(pick(&m, 2) * -7, TD_I32);
    if (is_transposed)
      at = td_transpose(at), row = td_transpose(row), mask = td_transpose(mask), value = td_transpose(value);
    td_ref memory = m.stores ? y : x, place = is_flat ? td_at(memory, at) : td_at(memory, row, at);
    value = td_add(td_mul(value, 3), td_load(place, .mask = mask, .other = other));
    if (m.stores) td_store(place, value, .mask = mask);
    td_store(total, is_transposed ? td_transpose(value) : value);
    td_store(offsets, td_add(td_load(offsets), width));
  }
  td_store(td_at(out, td_ds(td_mul(m.point, MOST_IN_TILE), height * width)),
           td_reshape(td_load(total), td_dims(height * width)));
}

typedef struct numbers {
  int64_t rows, columns, stride, shift, batch, length;
  bool is_flat;
} numbers;

static int64_t or_extreme(int64_t usual) {
  static const int64_t extremes[] = {INT32_MAX, INT32_MAX - 3,    INT32_MIN, INT64_MAX,
                                     INT64_MIN, (int64_t)1 << 32, -1,        0};
  return test_random_int(0, 11) ? usual : extremes[test_random_int(0, 7)];
}

/* A store's rows stay apart, since the order of two stores to one element is not defined. */
static numbers random_numbers(void) {
  numbers n = {.stride = test_random_int(0, 2) ? COLUMNS : test_random_int(36, 70)};
  n.rows = or_extreme(test_random_int(0, 1) ? 16 : test_random_int(1, ROWS));
  n.columns = or_extreme(test_random_int(1, COLUMNS));
  n.shift = or_extreme(test_random_int(-1, 3));
  n.batch = or_extreme(test_random_int(0, 300));
  n.length = test_random_int(0, 2) ? LENGTH : test_random_int(1, LENGTH);
  return n;
}

typedef struct outcome {
  td_status status;
  int view_count;
  int32_t memory[LENGTH], out[POINTS * MOST_IN_TILE];
} outcome;

static void run(td_kernel *kernel, numbers n, const char *mode, const char *passes_off, outcome *o) {
  int32_t table[32];
  for (int i = 0; i < 32; i++) table[i] = i * 7 % 29 - 2;
  for (int i = 0; i < LENGTH; i++) o->memory[i] = i + 1;
  memset(o->out, 0, sizeof o->out);
  td_array x = n.is_flat ? td_array_of(o->memory, TD_I32, n.length) : td_array_of(o->memory, TD_I32, ROWS, COLUMNS);
  td_array indices = td_array_of(table, TD_I32, 32), out = td_array_of(o->out, TD_I32, POINTS * MOST_IN_TILE);
  const td_arg *args = td_args(td_bind("table", &indices), td_bind("x", &x), td_bind("out", &out),
                               td_bind("rows", n.rows), td_bind("columns", n.columns), td_bind("stride", n.stride),
                               td_bind("shift", n.shift), td_bind("batch", n.batch));
  td_call_options options = {.size = sizeof options, .passes_off = passes_off, .threads = 1};
  CHECK_OK(td_device_open(mode, &options.on, ERR));
  o->status = td_call_with(kernel, args, &options, ERR);
  td_resolved call;
  CHECK_OK(td_resolve(kernel, args, NULL, TD_TO_LOOK, &call, ERR));
  o->view_count = call.form->boxed->view_count;
  td_release(&call);
}

/* Returns how many calls had a view. */
static int compare_with_plain_form(const char *mode, int kernels, int calls) {
  int with_views = 0;
  outcome *plain = test_alloc(sizeof *plain), *boxed = test_alloc(sizeof *boxed);
  for (uint64_t seed = 0; seed < (uint64_t)kernels; seed++) {
    td_kernel *kernel;
    CHECK_OK(td_kernel_create(&(td_kernel_desc){sizeof(td_kernel_desc), .body = random_access, .user = &seed}, &kernel,
                              ERR));
    for (int call = 0; call < calls; call++) {
      numbers n = random_numbers();
      n.is_flat = seed % 3;
      test_note("kernel %d, rows %" PRId64 ", columns %" PRId64 ", stride %" PRId64 ", shift %" PRId64
                ", batch %" PRId64 ", length %" PRId64,
                (int)seed, n.rows, n.columns, n.stride, n.shift, n.batch, n.length);
      run(kernel, n, "interp", "boxes", plain);
      CHECK_OK(plain->status);
      run(kernel, n, mode, NULL, boxed);
      if (boxed->status == TD_ERR_FINDING && !strcmp(mode, "checked")) continue;
      CHECK_OK(boxed->status);
      CHECK_BYTES(boxed->out, plain->out, sizeof plain->out);
      CHECK_BYTES(boxed->memory, plain->memory, sizeof plain->memory);
      with_views += boxed->view_count > 0;
    }
    td_kernel_free(kernel);
  }
  return with_views;
}

TEST(boxes, agree_with_gathers_in_the_interpreter) { CHECK(compare_with_plain_form("interp", 400, 8) > 400); }
TEST(boxes, agree_with_gathers_in_the_checked_mode) { CHECK(compare_with_plain_form("checked", 100, 4) > 30); }
TEST(boxes, agree_with_gathers_on_the_simulator) { CHECK(compare_with_plain_form("sim:sm_90a", 50, 2) > 10); }
LARGE_TEST(boxes, agree_with_gathers_at_length) {
  CHECK(compare_with_plain_form("interp", 6000, 12));
  CHECK(compare_with_plain_form("sim:sm_90a", 400, 3));
}

static void first_rows(td_builder *b) {
  td_ref x = td_input(b, "x", TD_I32);
  td_val rows = td_expand(td_arange(b, 2), 1), at = td_add(td_mul(rows, 4), td_arange(b, 4));
  td_store(td_output(b, "y", TD_I32, .shape = td_dims(2, 4)),
           td_load(td_at(x, at), .mask = td_lt(rows, td_add(td_scalar(b, "rows", TD_I64), 2))));
}

static void sum_of_strips(td_builder *b) {
  td_ref x = td_input(b, "x", TD_I32, .block = td_dims(TD_WHOLE)),
         sum = td_var(b, "sum", td_full(b, TD_I32, td_dims(2, 8), 0));
  td_val n = td_scalar(b, "n", TD_I64), first = td_add(td_mul(td_expand(td_arange(b, 2), 1), n), td_arange(b, 8));
  TD_FOR(b, start, 0, n, 8) td_store(sum, td_add(td_load(sum), td_load(td_at(x, td_add(first, start)))));
  td_store(td_output(b, "y", TD_I32, .shape = td_dims(2, 8)), td_load(sum));
}

TEST(boxes, a_loop_in_whole_steps_needs_no_mask) {
  td_array x = td_array_of(NULL, TD_I32, 64);
  td_resolved call;
  td_variant_key key;
  CHECK_OK(td_resolve(td_kernel_of(sum_of_strips), td_args(td_bind("x", &x), td_bind("n", 32)), NULL, TD_TO_LOOK, &call,
                      ERR));
  CHECK_OK(td_resolved_key(&call, "sm_90a", &key, ERR));
  CHECK(key.boxed && key.boxed->view_count == 1 && !key.facts.has_zero_size);
  td_release(&call);
}

/* Point p sums the strips of four rows from its own on, under a mask on the rows of the whole batch. */
static void sum_to_the_end(td_builder *b) {
  td_val n = td_scalar(b, "n", TD_I32), pitch = td_scalar(b, "pitch", TD_I32), point = td_parallel(b, td_cdiv(n, 4));
  td_ref x = td_input(b, "x", TD_I32, .block = td_dims(TD_WHOLE)),
         sum = td_var(b, "sum", td_full(b, TD_I32, td_dims(4, 8), 0));
  td_ref y = td_output(b, "y", TD_I32, .shape = td_dims(td_mul(n, 8)), .block = td_dims(TD_WHOLE));
  td_val first = td_mul(td_cast(point, TD_I32), 4), batch = td_mul(td_scalar(b, "batch", TD_I32), n);
  TD_FOR(b, step, 0, td_trunc_div(td_sub(n, first), 4)) {
    td_val rows = td_add(td_add(first, td_mul(step, 4)), td_expand(td_arange(b, 4), 1));
    td_val at = td_add(td_mul(td_add(batch, rows), pitch), td_arange(b, 8));
    td_store(sum, td_add(td_load(sum), td_load(td_at(x, at), .mask = td_lt(td_sub(rows, first), td_sub(n, first)))));
  }
  TD_FOR(b, start, 0, n, 16)
    td_store(td_at(y, td_ds(td_mul(point, 32), 32)),
             td_add(td_reshape(td_load(sum), td_dims(32)), td_cast(start, TD_I32)));
}

static int loops_in_form(int n) {
  td_array x = td_array_of(NULL, TD_I32, 2 * n * 8);
  td_resolved call;
  CHECK_OK(td_resolve(td_kernel_of(sum_to_the_end),
                      td_args(td_bind("x", &x), td_bind("n", n), td_bind("pitch", 8), td_bind("batch", 1)), NULL,
                      TD_TO_LOOK, &call, ERR));
  int loops = 0;
  TD_WALK(node, &call.form->boxed->ir->top) loops += node->op == TD_OP_FOR;
  CHECK_INT(call.form->boxed->view_count, 1);
  td_release(&call);
  return loops;
}

TEST(boxes, a_view_fits_a_loop_that_starts_at_its_block) { CHECK_INT(loops_in_form(32), 2); }

TEST(boxes, a_loop_of_one_step_becomes_its_body) { CHECK_INT(loops_in_form(16), 1); }

TEST(boxes, a_bound_that_wraps_on_the_host_takes_another_form) {
  int32_t from[8] = {1, 2, 3, 4, 5, 6, 7, 8}, to[8], zeros[8] = {0};
  td_array x = td_array_of(from, TD_I32, 8), y = td_array_of(to, TD_I32, 2, 4);
  td_kernel *kernel = td_kernel_of(first_rows);
  CHECK_OK(td_call(kernel, td_args(td_bind("x", &x), td_bind("y", &y), td_bind("rows", 0)), ERR));
  CHECK_BYTES(to, from, sizeof to);
  CHECK_OK(td_call(kernel, td_args(td_bind("x", &x), td_bind("y", &y), td_bind("rows", INT64_MAX)), ERR));
  CHECK_BYTES(to, zeros, sizeof to);
}

/* C = A B^T as Triton's tutorial has it, on flat arrays. */
static void pointer_gemm(td_builder *b) {
  enum { SIDE = 64 };
  td_val m = td_scalar(b, "m", TD_I32), n = td_scalar(b, "n", TD_I32), k = td_scalar(b, "k", TD_I32);
  td_val i = td_cast(td_parallel(b, td_cdiv(m, SIDE)), TD_I32), j = td_cast(td_parallel(b, td_cdiv(n, SIDE)), TD_I32);
  td_ref x = td_input(b, "a", TD_F16, .block = td_dims(TD_WHOLE)),
         y = td_input(b, "b", TD_F16, .block = td_dims(TD_WHOLE));
  td_ref out = td_output(b, "c", TD_F32, .block = td_dims(TD_WHOLE), .shape = td_dims(td_mul(m, n)));
  td_val down = td_cast(td_iota(b, td_dims(SIDE, 1), 0), TD_I32),
         across = td_cast(td_iota(b, td_dims(1, SIDE), 1), TD_I32);
  td_val rows = td_add(td_mul(i, SIDE), down), columns = td_add(td_mul(j, SIDE), across),
         pitch = td_scalar(b, "pitch", TD_I32);
  td_ref x_at = td_var(b, "x_at", td_add(td_mul(td_mod(rows, m), pitch), across));
  td_ref y_at = td_var(b, "y_at", td_add(td_mul(columns, pitch), down));
  td_ref sum = td_var(b, "sum", td_full(b, TD_F32, td_dims(SIDE, SIDE), 0));
  TD_FOR(b, step, 0, td_cdiv(k, SIDE)) {
    td_val left = td_sub(k, td_mul(td_cast(step, TD_I32), SIDE)), zero = td_number(0);
    td_val lhs = td_load(td_at(x, td_load(x_at)), .mask = td_lt(across, left), .other = zero);
    td_val rhs = td_load(td_at(y, td_load(y_at)), .mask = td_and(td_lt(down, left), td_lt(columns, n)), .other = zero);
    td_store(sum, td_dot(lhs, rhs, .acc = td_load(sum)));
    td_store(x_at, td_add(td_load(x_at), SIDE));
    td_store(y_at, td_add(td_load(y_at), SIDE));
  }
  td_store(td_at(out, td_add(td_mul(rows, n), columns)), td_load(sum),
           .mask = td_and(td_lt(rows, m), td_lt(columns, n)));
}

typedef struct census {
  int boxes, row_gathers, others, variables;
} census;

/* A box here has no mask, and its array's own extents for bounds. */
static census gemm_census(int m, int n, int k, int pitch) {
  td_array a = td_array_of(NULL, TD_F16, (int64_t)m * pitch), b = td_array_of(NULL, TD_F16, (int64_t)n * pitch);
  td_resolved call;
  CHECK_OK(td_resolve(td_kernel_of(pointer_gemm),
                      td_args(td_bind("a", &a), td_bind("b", &b), td_bind("m", m), td_bind("n", n), td_bind("k", k),
                              td_bind("pitch", pitch)),
                      NULL, TD_TO_LOOK, &call, ERR));
  census found = {0};
  TD_WALK(node, &call.form->boxed->ir->top) {
    found.variables += node->op == TD_OP_SCRATCH;
    if (!td_is_access(node) || td_access_memory(node)->op != TD_OP_ARRAY) continue;
    bool is_plain = !node->args[TD_ACCESS_MASK] && td_access_rank(node) == 2;
    int tiles = 0;
    for (int d = 0; d < td_access_rank(node); d++) {
      tiles += td_access_dim(node, d)[TD_DIM_START]->type.rank > 0;
      is_plain &= td_access_dim(node, d)[TD_DIM_HIGH] == td_access_memory(node)->args[d];
    }
    ++*(!is_plain || tiles > 1 ? &found.others : tiles ? &found.row_gathers : &found.boxes);
  }
  td_release(&call);
  return found;
}

TEST(boxes, pointers_become_boxes_on_views) {
  census found = gemm_census(128, 100, 72, 80);
  CHECK_INT(found.boxes, 3);
  CHECK_INT(found.variables, 1);
}

TEST(boxes, rows_that_wrap_are_gathered) {
  census found = gemm_census(100, 100, 72, 80);
  CHECK_INT(found.boxes, 2);
  CHECK_INT(found.row_gathers, 1);
}

TEST(boxes, a_view_that_would_leave_its_array_is_not_made) { CHECK_INT(gemm_census(128, 100, 72, 64).others, 2); }

TEST(boxes, offsets_that_wrap_stay_gathers) { CHECK_INT(gemm_census(128, 100, 72, 1 << 26).others, 2); }

TEST(boxes, a_pointer_gemm_runs_on_the_simulator) {
  enum { N = 100, K = 72, PITCH = 80 };
  for (int m = 100; m <= 128; m += 28) {
    uint16_t *data = test_alloc((m + N) * PITCH * sizeof *data);
    for (int i = 0; i < (m + N) * PITCH; i++)
      data[i] = (uint16_t)td_bits_from_double(TD_F16, (double)test_random_int(-3, 3));
    td_array a = td_array_of(data, TD_F16, m * PITCH), b = td_array_of(data + m * PITCH, TD_F16, N * PITCH);
    float *sums = test_alloc(m * N * sizeof *sums);
    td_array c = td_array_of(sums, TD_F32, m * N);
    td_device *device;
    CHECK_OK(td_device_open("sim:sm_90a", &device, ERR));
    CHECK_OK(td_call(td_kernel_of(pointer_gemm),
                     td_args(td_bind("a", &a), td_bind("b", &b), td_bind("c", &c), td_bind("m", m), td_bind("n", N),
                             td_bind("k", K), td_bind("pitch", PITCH)),
                     ERR, .on = device));
    for (int at = 0; at < m * N; at++) {
      double sum = 0;
      for (int i = 0; i < K; i++)
        sum += td_bits_to_double(TD_F16, data[at / N * PITCH + i]) *
               td_bits_to_double(TD_F16, data[(m + at % N) * PITCH + i]);
      CHECK_FLOAT(sums[at], sum);
    }
  }
}
