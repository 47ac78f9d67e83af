/* The fast paths that plain kernels must get. Losing one changes no result, so no other test would notice. */
#include <stdlib.h>
#include <string.h>

#include "examples/kernels/attention.h"
#include "examples/kernels/gemm.h"
#include "tests/codegen/generated.h"

static const td_program *gemm_for(const char *target, const td_call_options *options) {
  td_array a = td_array_of(NULL, TD_F16, 4096, 4096);
  return generated_program(td_kernel_of(gemm_plain), td_args(td_bind("a", &a), td_bind("b", &a)), target, options);
}

TEST(decisions, gemm_on_hopper) {
  const td_program *program = gemm_for("sm_90a", NULL);
  CHECK_INT(remarks(program, TD_REMARK_TMA_LOAD), 2);
  CHECK(remarks(program, TD_REMARK_PRODUCER_WARP) && remarks(program, TD_REMARK_TMA_STORE));
  CHECK_CONTAINS(program->source, "wgmma.mma_async.sync.aligned.m64n256k16");
  CHECK(!remarks(program, TD_REMARK_SERIALISED));
  CHECK(program->persistent);
  CHECK_INT(program->config.stages, 4);
  CHECK_INT(program->workspace_bytes, 0);
  CHECK_INT(program->order.ops[0].unit, TD_UNIT_HOPPER);
  for (int i = 0; i < program->remark_count; i++)
    CHECK_MSG(!program->remarks[i].advice, "%s", program->remarks[i].text);
}

TEST(decisions, gemm_in_a_cluster) {
  const td_program *program = gemm_for("sm_90a", TD_OPTIONS(td_call_options, .cluster = 2));
  CHECK_INT(program->cluster, 2);
  CHECK_CONTAINS(program->source, "multicast::cluster");
}

TEST(decisions, gemm_on_the_portable_path) {
  const td_program *programs[] = {gemm_for("sm_80", NULL),
                                  gemm_for("sm_90a", TD_OPTIONS(td_call_options, .portable = true))};
  for (int i = 0; i < 2; i++) {
    CHECK_CONTAINS(programs[i]->source, "async_copy<16>");
    CHECK_CONTAINS(programs[i]->source, "ldmatrix");
    CHECK_CONTAINS(programs[i]->source, "mma.sync.aligned.m16n8k16");
    CHECK(!strstr(programs[i]->source, "wgmma") && !strstr(programs[i]->source, "cp.async.bulk"));
    CHECK(programs[i]->config.stages >= 3);
  }
}

TEST(decisions, gemm_of_few_rows) {
  td_array a = td_array_of(NULL, TD_F16, 16, 4096), b = td_array_of(NULL, TD_F16, 2048, 4096);
  td_plan plan;
  CHECK_OK(td_operator_plan(td_operator_named("gemm"), td_args(td_bind("a", &a), td_bind("b", &b)), &plan, ERR));
  CHECK(generated_program(plan.kernel, plan.args, "sm_90a", NULL)->config.split > 1);
  const td_arg *args = td_args(td_bind("a", &a), td_bind("b", &b), td_bind("bm", 16), td_bind("bn", 64));
  CHECK(remarks(GENERATED(gemm_plain, args, "sm_90a"), TD_REMARK_SWAPPED));
}

TEST(decisions, gemm_keeps_tma_for_rows_that_end_inside_a_vector) {
  td_array a = td_array_of(NULL, TD_BF16, 50257, 4096), b = td_array_of(NULL, TD_BF16, 768, 4096);
  a.strides[0] = 1, a.strides[1] = 50304;
  td_plan plan;
  CHECK_OK(td_operator_plan(td_operator_named("gemm"), td_args(td_bind("a", &a), td_bind("b", &b)), &plan, ERR));
  CHECK_INT(remarks(generated_program(plan.kernel, plan.args, "sm_90a", NULL), TD_REMARK_TMA_LOAD), 2);
}

TEST(decisions, gemm_stages_rows_of_an_odd_length) {
  td_array a = td_array_of(NULL, TD_F16, 4096, 768), b = td_array_of(NULL, TD_F16, 50257, 768);
  const td_program *program = GENERATED(gemm_plain, td_args(td_bind("a", &a), td_bind("b", &b)), "sm_90a");
  CHECK(remarks(program, TD_REMARK_STAGED_STORE) && !remarks(program, TD_REMARK_TMA_STORE));
}

static const td_program *gemm_in_blocks(int bm, int bn, int cluster) {
  td_array a = td_array_of(NULL, TD_F16, 4096, 4096);
  return GENERATED(gemm_plain, td_args(td_bind("a", &a), td_bind("b", &a), td_bind("bm", bm), td_bind("bn", bn)),
                   "sm_90a", .cluster = cluster);
}

static const char *thread_ir(const td_arg *args, const char *target) {
  char *text;
  CHECK_OK(td_emit(td_kernel_of(gemm_plain), args, test_format("lowered:%s@expand", target), &text, ERR));
  test_defer(free, text);
  return text;
}

TEST(decisions, gemm_with_odd_sides) {
  CHECK_CONTAINS(gemm_in_blocks(88, 128, 1)->source, "m64n88k16");
  const td_program *program = gemm_in_blocks(128, 200, 4);
  CHECK_INT(program->cluster, 4);
  /* Four panels of 64 columns leave, and the four steps of a block of K are one call. */
  td_array a = td_array_of(NULL, TD_F16, 4096, 4096);
  const char *text = thread_ir(td_args(td_bind("a", &a), td_bind("b", &a), td_bind("bn", 200)), "sm_90a");
  CHECK_INT(occurrences(text, " TMA_STORE"), 4);
  CHECK_INT(occurrences(text, "multiply %"), 1);
  CHECK_INT(occurrences(program->source, "wgmma.mma_async"), 4);
}

TEST(decisions, a_step_waits_ahead_of_its_last_multiply) {
  td_array a = td_array_of(NULL, TD_F16, 4096, 4096);
  const char *wait = strstr(thread_ir(td_args(td_bind("a", &a), td_bind("b", &a)), "sm_80"), "multiply %");
  CHECK(wait && (wait = strstr(wait, " ASYNC_WAIT")));
  CHECK_CONTAINS(wait, "multiply %");
  /* The next step's first fragments come between the two. */
  CHECK(strstr(wait, " LOAD_MATRICES") && !strstr(strstr(wait, "multiply %"), " LOAD_MATRICES"));
}

TEST(decisions, attention) {
  td_array q = td_array_of(NULL, TD_F16, 8, 4096, 128);
  const td_program *program = GENERATED(
      attention, td_args(td_bind("q", &q), td_bind("k", &q), td_bind("v", &q), td_bind("causal", 1)), "sm_90a");
  CHECK(!remarks(program, TD_REMARK_LAYOUT_CONVERSION));
  CHECK(remarks(program, TD_REMARK_PRODUCER_WARP));
  /* Its tasks are uneven. */
  CHECK(program->persistent && remarks(program, TD_REMARK_DRAWN_TASKS));
}

TEST(decisions, attention_masks_only_its_diagonal) {
  td_array q = td_array_of(NULL, TD_F16, 8, 4096, 128);
  char *text;
  CHECK_OK(td_emit(td_kernel_of(attention),
                   td_args(td_bind("q", &q), td_bind("k", &q), td_bind("v", &q), td_bind("causal", 1)), "lowered",
                   &text, ERR));
  test_defer(free, text);
  /* There is one for the first step and one for the others, and each is the first line of a branch. */
  const char *select = "f32[128, 128] = select";
  CHECK_INT(occurrences(text, select), 2);
  for (const char *at = text; (at = strstr(at + 1, select));) {
    const char *line = at;
    while (*line != '\n') line--;
    CHECK_INT(line[-1], '{');
  }
}

/* The other tests compile for the other CUDA targets. */
TEST(decisions, gemm_compiles_for_sm_86_and_sm_89) {
  if (test_is_instrumented()) SKIP("NVRTC is not run under Valgrind or a sanitizer");
  for (int i = 0; i < 2; i++) {
    td_array a = td_array_of(NULL, i ? TD_E4M3 : TD_F16, 64, 256);
    td_plan plan;
    CHECK_OK(td_operator_plan(td_operator_named("gemm"), td_args(td_bind("a", &a), td_bind("b", &a)), &plan, ERR));
    CHECK_CONTAINS(generated_program(plan.kernel, plan.args, i ? "sm_89" : "sm_86", NULL)->source, "mma.sync");
    td_status status = td_compile(plan.kernel, plan.args, i ? "sm_89" : "sm_86", ERR);
    if (status == TD_ERR_NO_DEVICE) SKIP("there is no NVRTC");
    CHECK_MSG(status == TD_OK, "%s", test_error.message);
  }
}
