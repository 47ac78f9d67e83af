/* Long chains of ops, generated on a small stack. */
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "tests/codegen/generated.h"

enum { LINKS = 4096, STACK_BYTES = 256 << 10 };

typedef struct job {
  td_body_fn *body;
  const char *target;
  td_status status;
  td_error error;
} job;

static void *emit(void *argument) {
  job *j = argument;
  char *source = NULL;
  td_array x = td_array_of(NULL, TD_F16, 1024, 1024);
  j->status =
      td_emit(td_kernel_shared(j->body, "chain", NULL), td_args(td_bind("x", &x)), j->target, &source, &j->error);
  free(source);
  return NULL;
}

static td_status emit_on_a_small_stack(td_body_fn *body, const char *target) {
  job j = {.body = body, .target = target};
  pthread_attr_t attributes;
  pthread_t thread;
  CHECK_INT(pthread_attr_init(&attributes), 0);
  CHECK_INT(pthread_attr_setstacksize(&attributes, test_is_instrumented() ? 16 * STACK_BYTES : STACK_BYTES), 0);
  CHECK_INT(pthread_create(&thread, &attributes, emit, &j), 0);
  CHECK_INT(pthread_join(thread, NULL), 0);
  pthread_attr_destroy(&attributes);
  test_error = j.error;
  return j.status;
}

static int link_count(void) { return test_is_instrumented() ? 64 : LINKS; }

static td_val scrambled(td_val x) {
  for (int i = 0; i < link_count(); i++) x = td_xor(td_add(x, 3), 5);
  return x;
}

static void chain_in_pieces(td_builder *b) { store_result(b, scrambled(td_cast(WHOLE_INPUT(b, "x"), TD_I32))); }

TEST(depth, of_a_chain_that_is_cut_into_pieces) { CHECK_OK(emit_on_a_small_stack(chain_in_pieces, "sm_80")); }

/* The index is followed by the passes that peel, distribute and pipeline. */
static void chain_in_an_index(td_builder *b) {
  td_val i = td_parallel(b, 4), step = td_sequential(b, 4), index = scrambled(td_add(i, step));
  td_val x = td_load(td_input(b, "x", TD_F16, .block = td_dims(64, 64), .index = td_dims(index, 0)));
  td_ref out = td_output(b, "out", TD_F32, .shape = td_dims(256, 64), .block = td_dims(64, 64), .index = td_dims(i, 0));
  td_ref sum = td_scratch(b, "sum", TD_F32, .block = td_dims(64, 64));
  TD_WHEN(td_is_first(step)) td_store(sum, td_cast(index, TD_F32));
  td_store(sum, td_dot(x, x, .acc = td_load(sum)));
  TD_WHEN(td_is_last(step)) td_store(out, td_load(sum));
}

TEST(depth, of_a_chain_that_is_computed_again) {
  CHECK_OK(emit_on_a_small_stack(chain_in_an_index, "sm_80"));
  CHECK_OK(emit_on_a_small_stack(chain_in_an_index, "sm_90a"));
}

static void add_transposes(td_builder *b, int count) {
  td_val x = WHOLE_INPUT(b, "x");
  for (int i = 0; i < count; i++) x = td_add(td_transpose(x), x);
  store_result(b, x);
}

static void some_transposes(td_builder *b) { add_transposes(b, 48); }
static void many_transposes(td_builder *b) { add_transposes(b, LINKS); }

/* Each value is wanted in two pieces by turns. Forgetting either takes exponential time. */
TEST(depth, of_a_chain_of_transposes) {
  CHECK_OK(emit_on_a_small_stack(some_transposes, "sm_80"));
  CHECK_ERROR(emit_on_a_small_stack(many_transposes, "sm_80"), TD_ERR_UNSUPPORTED, "store some value in scratch");
}

static size_t source_bytes(td_body_fn *body, int count, int length) {
  td_array x = td_array_of(NULL, TD_I32, length);
  return strlen(GENERATED(body, td_args(td_bind("x", &x), BIND(count)), "sm_80", .warps = 1)->source);
}

static void subtract_tops(td_builder *b) {
  td_val x = WHOLE_INPUT(b, "x");
  for (int i = 0; i < td_param(b, "count", 0); i++) x = td_sub(x, td_shr(td_reduce_max(x), 1));
  store_result(b, x);
}

MODE_TEST_IN(depth, of_a_chain_in_pieces_that_many_loops_take, IN_INTERP | IN_CUDA) {
  enum { LENGTH = 5000 };
  td_array *x = COUNTING(ARRAY(TD_I32, LENGTH)), *out = LIKE(x, TD_I32);
  RUN_WITH(subtract_tops, td_args(BIND(x), BIND(out), td_bind("count", 20)), .warps = 1);
  EXPECT_EACH(out, k - (LENGTH - 2));
  CHECK(source_bytes(subtract_tops, 64, LENGTH) < 5 * source_bytes(subtract_tops, 16, LENGTH));
}

static void sort_again(td_builder *b) {
  td_val x = WHOLE_INPUT(b, "x");
  for (int i = 0; i < td_param(b, "count", 1); i++) x = td_not(td_sort(x, 0, TD_ASCENDING));
  store_result(b, x);
}

TEST(depth, of_a_sort_that_is_too_big_for_registers) {
  CHECK(source_bytes(sort_again, 2, 8192) < 2.2 * (double)source_bytes(sort_again, 1, 8192));
}

MODE_TEST_IN(depth, of_a_sort_in_one_warp, IN_INTERP | IN_SIM) {
  enum { LENGTH = 4100 };
  td_array *x = harness_ramp(ARRAY(TD_I32, LENGTH), LENGTH - 1, -1), *out = LIKE(x, TD_I32);
  RUN_WITH(sort_again, td_args(BIND(x), BIND(out)), .warps = 1);
  EXPECT_EACH(out, -1 - k);
}

static void long_scramble(td_builder *b) { store_result(b, scrambled(WHOLE_INPUT(b, "x"))); }

MODE_TEST_IN(depth, of_a_basic_block, IN_INTERP | IN_CUDA) {
  td_array *x = COUNTING(ARRAY(TD_I32, 32)), *out = LIKE(x, TD_I32);
  RUN(long_scramble, BIND(x), BIND(out));
  int wanted[32];
  for (int k = 0; k < 32; k++) {
    wanted[k] = k;
    for (int link = 0; link < link_count(); link++) wanted[k] = (wanted[k] + 3) ^ 5;
  }
  EXPECT_EACH(out, wanted[k]);
  bool is_cut = strstr(GENERATED(long_scramble, td_args(BIND(x)), "sm_90a")->source, "end_basic_block");
  CHECK(is_cut == (link_count() == LINKS));
}

enum { TERMS = 1100 };

static void many_host_scalars(td_builder *b) {
  td_val x = WHOLE_INPUT(b, "x"), n = td_size(b, "n");
  for (int i = 0; i < TERMS; i++) x = td_add(x, td_xor(n, i));
  store_result(b, x);
}

/* Each term depends on a size alone, and a launch cannot take so many. */
MODE_TEST_IN(depth, of_the_list_of_parameters, IN_INTERP | IN_CUDA) {
  td_array *x = COUNTING(ARRAY(TD_I64, 3)), *out = LIKE(x, TD_I64);
  RUN(many_host_scalars, BIND(x), BIND(out), td_bind("n", 77));
  int sum = 0;
  for (int i = 0; i < TERMS; i++) sum += 77 ^ i;
  EXPECT_EACH(out, k + sum);
  CHECK_INT(GENERATED(many_host_scalars, td_args(BIND(x), td_bind("n", 77)), "opencl")->parameter_count, 3);
}
