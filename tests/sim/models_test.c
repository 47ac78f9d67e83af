/* The models, on small programs in CUDA. Each has an array `x` of WORDS words, of which word i starts as i. */
#include <fenv.h>
#include <stdlib.h>
#include <string.h>

#include "codegen/codegen.h"
#include "device/driver.h"
#include "tests/support/test.h"

enum { WORDS = 1024, SHARED_BYTES = 8192 };

typedef struct shape {
  const char *mode;            /* default: sim:sm_90a */
  int threads, cluster, tasks; /* default: one warp, one block, one cluster */
  bool overlap;
  td_tensor_map map; /* of x as [8, 4, 32], or as [WORDS] at rank 1 */
} shape;

static _Alignas(256) uint32_t x[WORDS];

static const char prelude[] =
    "struct map { unsigned long opaque[16]; };\n"
    "extern \"C\" __global__ void k(unsigned *x, const __grid_constant__ map m) {\n"
    "extern __shared__ unsigned s[];\n"
    "const unsigned t = threadIdx.x, at = __cvta_generic_to_shared(s), bar = at + 4096; unsigned r, q;\n"
    "#define INIT(count) if (t == 0) asm(\"mbarrier.init.shared.b64 [%0], %1;\" :: \"r\"(bar), \"r\"(count)); "
    "__syncthreads()\n"
    "#define WAIT(parity) asm(\"mbarrier.try_wait.parity.shared.b64 %0, [%1], %2;\" : \"=r\"(r) : \"r\"(bar), "
    "\"r\"(parity))\n"
    "#define EXPECT(bytes) asm(\"mbarrier.arrive.expect_tx.shared.b64 _, [%0], %1;\" :: \"r\"(bar), \"r\"(bytes))\n"
    "#define FINISH(how) asm(\"cp.async.bulk.commit_group; cp.async.bulk.wait_group\" how \" 0;\")\n"
    "#line 7 \"user.c\"\n";

static td_status run(shape s, const char *body) {
  for (uint32_t i = 0; i < WORDS; i++) x[i] = i;
  td_array array = s.map.rank > 1 ? td_array_of(x, TD_U32, 8, 4, 32) : td_array_of(x, TD_U32, WORDS);
  td_parameter parameters[] = {{.kind = TD_PARAMETER_ARRAY},
                               {s.map.rank ? TD_PARAMETER_TENSOR_MAP : TD_PARAMETER_ARRAY, .map = s.map}};
  td_program program = {"k",
                        test_format("%s%s\n}\n", prelude, body),
                        .parameters = parameters,
                        .parameter_count = 2,
                        .threads = s.threads ? s.threads : 32,
                        .cluster = s.cluster,
                        .shared_bytes = SHARED_BYTES,
                        .overlap = s.overlap};
  td_device *device;
  td_module *module;
  CHECK_OK(td_device_open(s.mode ? s.mode : "sim:sm_90a", &device, ERR));
  td_status status = device->driver->load(device, &program, NULL, &module, ERR);
  if (status) return status;
  td_launch launch = {&program, &(td_binding){.arrays = {&array}}, .clusters = s.tasks ? s.tasks : 1};
  status = device->driver->launch(device, module, &launch, ERR);
  device->driver->unload(device, module);
  return status;
}

/* The body is written as code. */
#define RUN(settings, ...) run((shape){.mode = NULL, EXPAND settings}, #__VA_ARGS__)
#define EXPAND(...) __VA_ARGS__
#define CHECK_FAULT(call, kind) CHECK_ERROR(call, TD_ERR_DEVICE, "user.c:7: kernel \"k\": " kind ":")
#define CHECK_WORDS(count, value) \
  for (uint32_t i = 0; i < (count); i++) test_note("word %u", i), CHECK_INT(x[i], value)

static void forget_seed(void *unused) { (void)unused, unsetenv("TANDEM_SIM_SEED"); }
static void use_seed(int seed) { setenv("TANDEM_SIM_SEED", test_format("%d", seed), 1), test_defer(forget_seed, NULL); }

/* clang-format off */
TEST(sim, names_what_it_does_not_know) {
  CHECK_ERROR(RUN((), if (t > 99) asm("tcgen05.fence::before_thread_sync;");), TD_ERR_INTERNAL, "`tcgen05.fence::before_thread_sync`");
  CHECK_CONTAINS(ERR->message, "user.c:7: ");
  CHECK_ERROR(RUN((), asm("add.rz.f32 %0, %0, %0;" : "+f"(r));), TD_ERR_INTERNAL, "`add.rz.f32`");
  CHECK_ERROR(RUN((), r = __brev(t);), TD_ERR_INTERNAL, "`__brev`");
  CHECK_ERROR(RUN((), goto end;), TD_ERR_INTERNAL, "`goto`");
  CHECK_ERROR(run((shape){.mode = "sim:sm_80"}, "asm(\"fence.proxy.async;\");"), TD_ERR_INTERNAL, "on sm_80");
  CHECK_ERROR(run((shape){.mode = "sim:sm_100"}, "asm(\"wgmma.fence.sync.aligned;\");"), TD_ERR_INTERNAL, "on sm_100");
}

TEST(sim, is_a_mode_for_each_cuda_target_and_never_a_default) {
  td_device *device, *again;
  CHECK_OK(td_device_open("sim:sm_90", &device, ERR));
  CHECK_OK(td_device_open("sim:sm_90a", &again, ERR));
  CHECK(device == again);
  CHECK_STR(td_device_describe(device)->mode, "sim:sm_90a");
  CHECK_ERROR(td_device_open("sim:opencl", &device, ERR), TD_ERR_ARGUMENT, "sim:sm_90a");
  CHECK_ERROR(td_device_open("sim:sm_70", &device, ERR), TD_ERR_ARGUMENT, "sm_70");
  for (int i = 0; !test_is_instrumented() && (device = td_device_at(i)); i++) CHECK(td_device_describe(device)->kind != TD_DEVICE_SIM);
}

TEST(sim, follows_c_in_lanes_that_part) {
  CHECK_OK(RUN((), r = 0; for (int i = 0; i < (int)t; i += 1) { if (i == 20) break; if (i & 1) r += 2; else r += 1; }
                   x[t] = t < 30 && x[t + 994] > 0 ? r : (unsigned)(-7 / 2 + (signed char)200 * (-1 < 0u));));
  CHECK_WORDS(32, i >= 30 ? (uint32_t)-3 : i < 20 ? i + i / 2 : 30);
}

TEST(sim, rounds_to_nearest_whatever_its_caller_does) {
  fesetround(FE_UPWARD);
  td_status status = RUN((), x[t] = (unsigned)(16777216.0f + 0.5f * (float)(t & 1)) + (unsigned)(16777216.0f + 0.5f););
  int kept = fegetround();
  fesetround(FE_TONEAREST);
  CHECK_OK(status);
  CHECK_INT(kept, FE_UPWARD);
  CHECK_WORDS(32, 1 << 25);
}

TEST(sim, checks_bounds_and_alignment) {
  CHECK_FAULT(RUN((), x[993 + t] = 0;), "out of bounds");
  CHECK_FAULT(RUN((), r = x[(int)t - 1];), "out of bounds");
  CHECK_FAULT(RUN((), s[2017 + t] = 0;), "out of bounds");
  CHECK_FAULT(RUN((), *(long *)(x + 1) = 0;), "misaligned");
  CHECK_FAULT(RUN((), *(long *)(s + 1 + 2 * t) = 0;), "misaligned");
  CHECK_FAULT(RUN((.overlap = true), x[t] = 0;), "race");
  CHECK_OK(RUN((.overlap = true), asm("griddepcontrol.wait;"); x[t] = 0;));
}

TEST(sim, holds_lanes_to_be_threads) {
  CHECK_FAULT(RUN((), s[t] = t; x[t] = s[t ^ 1];), "race");
  CHECK_FAULT(RUN((), ((char *)s)[t / 2] = 0;), "race");
  CHECK_OK(RUN((), ((char *)s)[t] = t; __syncwarp(); x[t] = ((char *)s)[t ^ 1];));
  CHECK_WORDS(32, i ^ 1);
  /* One lane cannot arrive for the others unless it has met them. */
  CHECK_FAULT(RUN((.threads = 64), INIT(1); if (t < 32) { s[t] = t; if (t == 0) EXPECT(0); } else { WAIT(0); x[t] = s[t - 32]; }), "race");
  CHECK_OK(RUN((.threads = 64), INIT(1); if (t < 32) { s[t] = t; __syncwarp(); if (t == 0) EXPECT(0); } else { WAIT(0); x[t] = s[t - 32]; }));
}

TEST(sim, finds_lanes_that_left_a_loop_one_by_one) {
  CHECK_FAULT(RUN((), for (r = 0; r < t; r += 1) x[t] = r; __syncthreads();), "lanes apart");
  CHECK_OK(RUN((), for (r = 0; r < t; r += 1) x[t] = r; __syncwarp(); __syncthreads();));
  CHECK_OK(RUN((), if (t == 0) { for (r = 0; r < 9; r += 1) x[t] = r; } __syncthreads();));
}

TEST(sim, orders_only_the_warps_that_wait_at_a_named_barrier) {
  CHECK_OK(RUN((.threads = 96), if (t < 32) { s[t] = 5; asm("bar.arrive 3, 64;"); } else if (t < 64) { asm("bar.sync 3, 64;"); x[t - 32] = s[t - 32]; }));
  CHECK_WORDS(32, 5);
  CHECK_FAULT(RUN((.threads = 64), if (t < 32) { asm("bar.arrive 3, 64;"); x[t] = s[t]; } else { s[t - 32] = 5; asm("bar.sync 3, 64;"); }), "race");
  CHECK_FAULT(RUN((.threads = 64), asm("bar.sync 3, 96;");), "deadlock");
  CHECK_OK(RUN((.threads = 64), if (t >= 32) return; __syncthreads();));
}

TEST(sim, shares_registers_from_a_pool) {
  CHECK_OK(RUN((.threads = 512), if (t < 128) asm("setmaxnreg.dec.sync.aligned.u32 32;"); else asm("setmaxnreg.inc.sync.aligned.u32 160;");));
  CHECK_FAULT(RUN((.threads = 512), if (t < 128) asm("setmaxnreg.dec.sync.aligned.u32 40;"); else asm("setmaxnreg.inc.sync.aligned.u32 160;");), "deadlock");
}

TEST(sim, lets_cp_async_arrive_on_an_mbarrier) {
  CHECK_OK(RUN((.threads = 64), INIT(32);
    if (t < 32) asm("cp.async.ca.shared.global [%0], [%1], 4, %3; cp.async.mbarrier.arrive.noinc.shared.b64 [%2];"
                    :: "r"(at + 4 * t), "l"(x + 100 + t), "r"(bar), "r"(t < 20 ? 4 : 0));
    else { WAIT(0); x[t - 32] = s[t - 32]; }));
  CHECK_WORDS(32, i < 20 ? 100 + i : 0);
}

TEST(sim, swizzles_a_box_and_fills_what_lies_outside) {
  CHECK_OK(RUN((.map = {0, 3, {2, 1, 0}, {32, 1, 8}, 128, TD_NO_DTYPE}), INIT(1);
    asm("elect.sync _|%0, 0xffffffff;" : "=r"(q));
    if (q) { EXPECT(1024); asm("cp.async.bulk.tensor.3d.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1, {4, 1, -1}], [%2];"
                               :: "r"(at), "l"(&m), "r"(bar)); }
    WAIT(0); for (int i = 0; i < 8; i++) x[32 * i + t] = s[32 * i + (t ^ 4 * i)];));
  CHECK_WORDS(256, i < 32 || i % 32 >= 28 ? 0 : (i / 32 - 1) * 128 + 32 + 4 + i % 32);
  CHECK_ERROR(RUN((.map = {0, 3, {2, 1, 0}, {32, 1, 8}, 64, TD_NO_DTYPE}), ), TD_ERR_DEVICE, "tensor map");
  CHECK_ERROR(RUN((.map = {0, 1, {0}, {260}, 0, TD_NO_DTYPE}), ), TD_ERR_DEVICE, "tensor map");
}

TEST(sim, reduces_into_a_tensor_up_to_its_edge) {
  CHECK_OK(RUN((.map = {0, 1, {0}, {32}, 0, TD_NO_DTYPE}, .tasks = 5), s[t] = 1000; asm("fence.proxy.async;"); __syncwarp();
    if (t == 0) { asm("cp.reduce.async.bulk.tensor.1d.global.shared::cta.add.bulk_group [%0, {1000}], [%1];" :: "l"(&m), "r"(at)); FINISH(".read"); }));
  CHECK_WORDS(WORDS, i < 1000 ? i : i + 5000);
}

TEST(sim, writes_a_bulk_store_as_early_or_as_late_as_it_may) {
  bool was_seen[2] = {false};
  for (int seed = 0; seed < 16; seed++) {
    use_seed(seed);
    CHECK_OK(RUN((), s[t] = 1; asm("fence.proxy.async;"); __syncwarp();
      if (t == 0) { asm("cp.async.bulk.global.shared::cta.bulk_group [%0], [%1], 16;" :: "l"(x), "r"(at));
                    FINISH(".read"); x[8] = x[0]; FINISH(""); x[9] = x[0]; }));
    was_seen[x[8]] = true;
    CHECK_INT(x[9], 1);
  }
  CHECK(was_seen[0] && was_seen[1]);
}

TEST(sim, deals_tasks_from_a_counter_as_its_seed_says) {
  uint32_t first[WORDS];
  for (int round = 0; round < 3; round++) {
    use_seed(round / 2);
    CHECK_OK(RUN((.tasks = 3), for (;;) { if (t == 0) r = atomicAdd(x, 1u); r = __shfl_sync(~0u, r, 0);
                                          if (r >= 1000) break; if (t == 0) x[1 + r] = blockIdx.x; }));
    CHECK_INT(x[0], 1003);
    if (round) CHECK_INT(!memcmp(first, x, sizeof x), round == 1);
    else memcpy(first, x, sizeof x);
  }
}

TEST(sim, keeps_each_group_of_wgmmas_in_flight_until_its_wait) {
#define TWO_GROUPS(read) \
  "float a[4] = {0}, b[4] = {0}; for (int i = 0; i < 4; i++) s[4 * t + i] = 0x3c003c00; asm(\"fence.proxy.async;\"); __syncthreads();\n" \
  "#define MULTIPLY(d) asm(\"wgmma.mma_async.sync.aligned.m64n8k16.f32.f16.f16 {%0, %1, %2, %3}, %4, %4, 1, 1, 1, 0, 0; " \
  "wgmma.commit_group.sync.aligned;\" : \"+f\"(d[0]), \"+f\"(d[1]), \"+f\"(d[2]), \"+f\"(d[3]) : \"l\"(16ull << 32 | 8 << 16 | at >> 4))\n" \
  "#line 7\nasm(\"wgmma.fence.sync.aligned;\"); MULTIPLY(a); MULTIPLY(b); asm(\"wgmma.wait_group.sync.aligned 1;\"); x[t] = " read "[3];"
  CHECK_OK(run((shape){.threads = 128}, TWO_GROUPS("a")));
  CHECK_WORDS(128, 16);
  CHECK_FAULT(run((shape){.threads = 128}, TWO_GROUPS("b")), "register in flight");
}
/* clang-format on */
