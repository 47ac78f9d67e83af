/* Faults that a generator could make, each planted in the source of a kernel that is right without it. */
#include <regex.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "codegen/codegen.h"
#include "device/driver.h"
#include "tests/codegen/generated.h"
#include "tests/kernels/references.h"

enum { SIDE = 64, FIRST_LINE = __LINE__ + 2 };

static void tiled_gemm(td_builder *b) {
  td_val m = td_size(b, "m"), n = td_size(b, "n"), k = td_size(b, "k");
  td_val i = td_parallel(b, td_cdiv(m, SIDE)), j = td_parallel(b, td_cdiv(n, SIDE));
  td_val step = td_sequential(b, td_cdiv(k, SIDE));
  td_dims block = td_dims(SIDE, SIDE);
  td_ref x =
      td_input(b, "x", TD_F16, .shape = td_dims(m, k), .block = block, .index = td_dims(i, step), .fill = td_number(0));
  td_ref w =
      td_input(b, "w", TD_F16, .shape = td_dims(n, k), .block = block, .index = td_dims(j, step), .fill = td_number(0));
  td_ref out = td_output(b, "out", TD_F16, .shape = td_dims(m, n), .block = block, .index = td_dims(i, j));
  td_ref acc = td_scratch(b, "acc", TD_F32, .block = block);
  TD_WHEN(td_is_first(step)) td_store(acc, 0);
  td_val left = td_load(x), right = td_transpose(td_load(w));
  td_store(acc, td_dot(left, right, .acc = td_load(acc)));
  TD_WHEN(td_is_last(step)) td_store(out, td_cast(td_load(acc), TD_F16));
}
enum { LOAD_LINE = __LINE__ - 4, DOT_LINE, STORE_LINE };

typedef struct plant {
  const char *mode; /* default: sim:sm_90a */
  const char *pattern,
      *with;          /* an extended regular expression, and what takes the place of each match, with \1 to \3 */
  int steps, cluster; /* with up to 4 steps, no slot is used twice */
} plant;

static const char *planted(const plant *p, const char *source) {
  regex_t pattern;
  regmatch_t found[4];
  const char *out = "";
  CHECK(!regcomp(&pattern, p->pattern, REG_EXTENDED));
  for (; !regexec(&pattern, source, 4, found, 0); source += found[0].rm_eo) {
    out = test_format("%s%.*s", out, (int)found[0].rm_so, source);
    for (const char *at = p->with; *at;) {
      const regmatch_t *part = *at == '\\' ? &found[at[1] - '0'] : NULL;
      int length = part ? (int)(part->rm_eo - part->rm_so) : (int)strcspn(at, "\\");
      out = test_format("%s%.*s", out, length, part ? source + part->rm_so : at);
      at += part ? 2 : length;
    }
  }
  regfree(&pattern);
  CHECK_MSG(*out, "the generated source has no %s", p->pattern);
  return test_format("%s%s", out, source);
}

/* The simulator, but for what it does to a program on loading it. */
typedef struct saboteur {
  td_device device, *honest;
  td_driver driver;
  const plant *plant;
} saboteur;

static td_status load_planted(td_device *device, const td_program *program, const td_binary *binary, td_module **module,
                              td_error *err) {
  const saboteur *s = (const saboteur *)device;
  td_program *changed = test_alloc(sizeof *changed);
  *changed = *program;
  changed->source = planted(s->plant, program->source);
  return s->honest->driver->load(device, changed, binary, module, err);
}

static void free_kernel(void *kernel) { td_kernel_free(kernel); }
static void forget_seed(void *unused) { (void)unused, unsetenv("TANDEM_SIM_SEED"); }

/* Under every seed the report is of one of `kinds`, starts with a line of the kernel, and names `line` unless that is
 * 0. */
static void check_reported(plant p, const char *kinds, int line) {
  saboteur *s = test_alloc(sizeof *s);
  CHECK_OK(td_device_open(p.mode ? p.mode : "sim:sm_90a", &s->honest, ERR));
  s->driver = *s->honest->driver, s->driver.load = load_planted, s->plant = &p;
  s->device.info = s->honest->info, s->device.target = s->honest->target, s->device.driver = &s->driver;
  td_kernel *kernel;
  CHECK_OK(td_kernel_create(&(td_kernel_desc){.size = sizeof(td_kernel_desc), .body = tiled_gemm, .name = "gemm"},
                            &kernel, ERR));
  test_defer(free_kernel, kernel), test_defer(forget_seed, NULL);

  td_array *x = small_integers(ARRAY(TD_F16, 2 * SIDE, p.steps * SIDE)),
           *w = small_integers(ARRAY(TD_F16, SIDE, p.steps * SIDE));
  td_array *out = ARRAY(TD_F16, 2 * SIDE, SIDE);
  const td_arg *args = td_args(BIND(x), BIND(w), BIND(out));
  CHECK_OK(td_call(kernel, args, ERR, .on = s->honest, .warps = 4, .stages = 4, .cluster = p.cluster));
  EXPECT_GEMM(x, w, out);
  for (int seed = 0; seed < (test_is_instrumented() ? 1 : 8); seed++) {
    setenv("TANDEM_SIM_SEED", test_format("%d", seed), 1);
    CHECK_ERROR(td_call(kernel, args, ERR, .on = &s->device, .warps = 4, .stages = 4, .cluster = p.cluster),
                TD_ERR_DEVICE, __FILE__);
    test_note("seed %d: %s", seed, ERR->message);
    int reported;
    char kind[32];
    CHECK_INT(sscanf(ERR->message, __FILE__ ":%9d: kernel %*s %31[^:]", &reported, kind), 2);
    CHECK_CONTAINS(kinds, kind);
    CHECK(reported >= FIRST_LINE && reported <= STORE_LINE);
    if (line) CHECK_CONTAINS(ERR->message, test_format(__FILE__ ":%d", line));
  }
}

#define TRY_WAIT "(mbarrier\\.try_wait[^ ]*) ([^,]*), ([^,]*), "
#define EXPECT_TX "(mbarrier\\.arrive\\.expect_tx[^;]*), ([^,;]*);"

TEST(planted, a_missing_wait_for_tma) {
  check_reported((plant){.pattern = TRY_WAIT "[^;]*;", "setp.eq.b32 \\2, 0, 0;", .steps = 2}, "race, early exit", 0);
}

TEST(planted, a_missing_wait_for_cp_async) {
  check_reported((plant){"sim:sm_80", "cp\\.async\\.wait_group[^;]*;", "", .steps = 2}, "race", LOAD_LINE);
}

TEST(planted, a_wait_for_too_few_groups) {
  check_reported((plant){"sim:sm_80", "(cp\\.async\\.wait_group) %0", "\\1 3", .steps = 8}, "race", LOAD_LINE);
}

TEST(planted, a_slot_released_while_wgmma_reads_it) {
  check_reported((plant){.pattern = "(wgmma\\.wait_group[^ ]*) %0", "\\1 2", .steps = 8}, "race", DOT_LINE);
}

TEST(planted, a_slot_released_by_its_first_reader) {
  check_reported((plant){.pattern = "mbarrier\\.init([^,]*), ([^;]*);", "mbarrier.init\\1, 1;", .steps = 8},
                 "race, arrival count, deadlock", 0);
}

TEST(planted, a_wrong_parity) {
  check_reported((plant){.pattern = "(mbarrier\\.try_wait[^;]*), ([^,;]*);",
                         "{.reg .b32 odd; xor.b32 odd, \\2, 1; \\1, odd;}",
                         .steps = 8},
                 "race, deadlock, early exit", 0);
}

TEST(planted, a_wrong_byte_count) {
  check_reported((plant){.pattern = EXPECT_TX, "{.reg .b32 n; add.u32 n, \\2, 16; \\1, n;}", .steps = 2}, "byte count",
                 0);
  check_reported((plant){.pattern = EXPECT_TX, "{.reg .b32 n; sub.u32 n, \\2, 16; \\1, n;}", .steps = 2}, "byte count",
                 LOAD_LINE);
}

TEST(planted, an_accumulator_read_before_its_wait) {
  check_reported((plant){.pattern = "wgmma\\.wait_group[^;]*;", "", .steps = 2}, "register in flight", DOT_LINE);
}

TEST(planted, a_missing_wgmma_fence) {
  check_reported((plant){.pattern = "wgmma\\.fence[^;]*;", "", .steps = 2}, "wgmma fence", DOT_LINE);
}

TEST(planted, a_missing_proxy_fence) {
  check_reported((plant){.pattern = "fence\\.proxy\\.async[^;]*;", "", .steps = 2}, "proxy fence", STORE_LINE);
}

/* The top two bits of a descriptor go from 1, for 128 bytes, to 2, for 64. */
TEST(planted, a_wrong_swizzle_in_a_descriptor) {
  check_reported((plant){.pattern = "0x4([0-9a-f]{7}ull << 32)", "0x8\\1", .steps = 2}, "swizzle", DOT_LINE);
}

/* On its first lap the producer needs no wait, so all that it loses is the one for the last releases. */
TEST(planted, an_exit_while_the_cluster_still_writes) {
  check_reported(
      (plant){.pattern = TRY_WAIT, "setp.le.u32 \\2, 128, %%tid.x; @!\\2 \\1 \\2, \\3, ", .steps = 2, .cluster = 2},
      "early exit", 0);
}

TEST(planted, an_exit_while_a_store_still_reads) {
  check_reported((plant){.pattern = "cp\\.async\\.bulk\\.wait_group[^;]*;", "", .steps = 2}, "early exit", STORE_LINE);
}

TEST(planted, lanes_that_reach_a_barrier_apart) {
  check_reported((plant){"sim:sm_80", "(barrier\\.sync[^;]*;)",
                         "{.reg .pred low; setp.lt.u32 low, %%laneid, 16; @low \\1 @!low \\1}", .steps = 2},
                 "lanes apart", 0);
}

TEST(planted, a_missing_barrier) {
  check_reported((plant){"sim:sm_80", "barrier\\.sync[^;]*;", "", .steps = 8}, "race", 0);
}

TEST(planted, a_deadlock) {
  check_reported((plant){.pattern = "@p mbarrier\\.arrive\\.shared[^;]*;", "", .steps = 8}, "deadlock", LOAD_LINE);
}
