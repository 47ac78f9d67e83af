/* The binding by itself, on the mock, with programs made by hand. */
#include <stdlib.h>
#include <sys/stat.h>

#include "codegen/codegen.h"
#include "core/base/guard.h"
#include "cuda/nvrtc.h"
#include "tests/cuda/fixture.h"

static const char elf_header[64] = "\177ELF";
static const td_binary any_cubin = {elf_header, sizeof elf_header, ""};

TEST(cuda_driver, absent_says_what_to_install) {
  IN_OWN_PROCESS("TANDEM_CUDA_DRIVER=/nonexistent/libcuda.so.1", "TANDEM_MODE=");
  td_device *device;
  CHECK_ERROR(td_device_open("cuda", &device, ERR), TD_ERR_NO_DEVICE, "install NVIDIA's driver");
  CHECK(!device);
  CHECK_OK(td_device_open(NULL, &device, ERR));
  CHECK_STR(td_device_describe(device)->mode, "interp");
}

TEST(cuda_driver, too_old_says_what_to_install) {
  ON_THE_MOCK("MOCK_CUDA_VERSION=11080");
  td_device *device;
  CHECK_ERROR(td_device_open("cuda", &device, ERR), TD_ERR_NO_DEVICE, "is for CUDA 11.8; install");
}

TEST(cuda_driver, old_gpu_is_refused_and_passed_over) {
  ON_THE_MOCK("MOCK_CUDA_MAJOR=7", "TANDEM_MODE=");
  td_device *device;
  CHECK_ERROR(td_device_open("cuda", &device, ERR), TD_ERR_NO_DEVICE, "is sm_70, and kernels need sm_80");
  CHECK_OK(td_device_open(NULL, &device, ERR));
  CHECK_STR(td_device_describe(device)->mode, "interp");
}

TEST(cuda_driver, lists_gpus_without_making_contexts) {
  ON_THE_MOCK("TANDEM_MODE=");
  td_device *device;
  CHECK_OK(td_device_open(NULL, &device, ERR));
  CHECK(device == td_device_at(2));
  const td_device_info *second = td_device_describe(td_device_at(3));
  CHECK_STR(second->mode, "cuda:1");
  CHECK_STR(second->target, "sm_90a");
  CHECK_INT(second->units, MOCK_UNITS);
  CHECK_ERROR(td_device_open("cuda:2", &device, ERR), TD_ERR_NO_DEVICE, "the last GPU is cuda:1");
  CHECK_INT(test_mock()->contexts, 0);
}

TEST(cuda_driver, recovers_from_running_out_of_memory) {
  ON_THE_MOCK(NULL);
  td_device *gpu = test_open_gpu("cuda"), *other = test_open_gpu("cuda:1");
  td_array first, second;
  CHECK_ERROR(td_array_alloc(gpu, TD_F32, TD_SHAPE(MOCK_MEMORY), &first, ERR), TD_ERR_MEMORY, "4294967296 bytes");
  float values[] = {1, 2, 3}, back[3];
  td_array host = td_array_of(values, TD_F32, 3), returned = td_array_of(back, TD_F32, 3);
  CHECK_OK(td_array_clone(gpu, &host, &first, ERR));
  CHECK_OK(td_array_clone(other, &first, &second, ERR));
  CHECK_OK(td_array_copy(&returned, &second, ERR));
  CHECK_BYTES(back, values, sizeof values);
  td_array_free(&first);
  td_array_free(&second);
  td_shutdown();
  CHECK_INT(test_mock()->bytes, 0);
  CHECK_INT(test_mock()->contexts, 0);
}

TEST(cuda_driver, launch_carries_every_parameter_and_attribute) {
  ON_THE_MOCK(NULL);
  td_device *gpu = test_open_gpu("cuda:1");
  td_parameter parameters[] = {
      {TD_PARAMETER_SCALAR, .index = 1, .dtype = TD_I32},
      {TD_PARAMETER_TENSOR_MAP, .map = {.operand = 0, .rank = 3, .axes = {2, 0, 1}, .box = {64, 8, 1}, .swizzle = 128}},
      {TD_PARAMETER_ARRAY, .index = 0},
      {.kind = TD_PARAMETER_WORKSPACE}};
  td_program program = {.entry = "k",
                        .parameters = parameters,
                        .parameter_count = 4,
                        .threads = 384,
                        .cluster = 2,
                        .shared_bytes = 200 << 10,
                        .overlap = true};
  td_module *module;
  CHECK_OK(gpu->driver->load(gpu, &program, &any_cubin, &module, ERR));
  CHECK_INT(module->resident_clusters, MOCK_UNITS / 2);

  /* The axis of extent 1 has a stride that a tensor map would refuse. */
  td_array array = {(void *)0x10000, 32, gpu, TD_F16, 3, {5, 1, 100}, {104, -3, 1}};
  td_binding binding = {.arrays = {&array}};
  mock_state *mock = test_mock();
  mock->keeps_launches = true;
  for (int n = 0; n < 4; n++) mock->parameter_sizes[n] = n == 0 ? 4 : n == 1 ? sizeof(mock_tensor_map) : 8;
  td_launch launch = {&program, &binding, (const td_bits[]){7, 42}, 7, .workspace = {(void *)0x20000, 16}};
  CHECK_OK(gpu->driver->launch(gpu, module, &launch, ERR));
  const mock_launch *seen = &mock->latest;
  CHECK(seen->gpu == 1 && seen->blocks == 14 && seen->cluster == 2 && seen->threads == 384 && seen->overlaps);
  CHECK_INT(seen->shared_bytes, 200 << 10);
  CHECK_INT(seen->parameters[0].word, 42);
  CHECK_BITS(seen->parameters[2].word, 0x10020);
  CHECK_BITS(seen->parameters[3].word, 0x20010);
  const mock_tensor_map *map = &seen->parameters[1].map;
  CHECK(map->address == (void *)0x10020 && map->rank == 3);
  CHECK(map->type == TD_CU_TENSOR_MAP_DATA_TYPE_UINT16 && map->swizzle == TD_CU_TENSOR_MAP_SWIZZLE_128B);
  CHECK_BYTES(map->extents, ((uint64_t[]){100, 5, 1}), 3 * sizeof(uint64_t));
  CHECK_BYTES(map->strides, ((uint64_t[]){208, 5 * 208}), 2 * sizeof(uint64_t));
  CHECK_BYTES(map->box, ((uint32_t[]){64, 8, 1}), 3 * sizeof(uint32_t));

  launch.clusters = (int64_t)1 << 40;
  CHECK_OK(gpu->driver->launch(gpu, module, &launch, ERR));
  CHECK_INT(seen->blocks, INT32_MAX - 1);
  td_cu_context current;
  td_cu.cuCtxGetCurrent(&current);
  CHECK(!current);
  gpu->driver->unload(gpu, module);
  CHECK_INT(mock->modules, 0);
}

TEST(cuda_driver, failed_loads_leave_nothing) {
  ON_THE_MOCK(NULL);
  td_device *gpu = test_open_gpu("cuda");
  td_program program = {.entry = "k", .threads = 2048, .cluster = 1};
  td_module *module;
  CHECK_ERROR(gpu->driver->load(gpu, &program, &any_cubin, &module, ERR), TD_ERR_UNSUPPORTED, "use fewer warps");
  CHECK_ERROR(gpu->driver->load(gpu, &program, &(td_binary){"text", 4, ""}, &module, ERR), TD_ERR_DEVICE,
              "update the driver");
  CHECK_INT(test_mock()->modules, 0);
  test_mock()->kernel_fault = TD_CUDA_ERROR_ILLEGAL_ADDRESS;
  CHECK_ERROR(td_synchronize(gpu, NULL, ERR), TD_ERR_DEVICE, "until the process restarts");
}

static td_status compile_source(const char *source, td_error *err) {
  TD_TEMPORARY_ARENA(arena, err);
  td_device_compiler compiler;
  td_binary binary;
  td_status status = td_nvrtc_compiler(90, 0, &compiler, err);
  if (!status) status = compiler.compile(&compiler, arena, &(td_program){.entry = "k", .source = source}, &binary, err);
  if (status) return status;
  CHECK_BYTES(binary.data, "\177ELF", 4);
  CHECK_CONTAINS(binary.log, "sm_90a");
  CHECK_CONTAINS(binary.log, " registers");
  return TD_OK;
}

TEST(nvrtc, gives_a_cubin_and_a_report_or_the_reason) {
  if (test_is_instrumented()) SKIP("NVRTC is not run under Valgrind or a sanitizer");
  td_status status = compile_source("extern \"C\" __global__ void k(int *p) { *p = 1; }", ERR);
  if (status == TD_ERR_NO_DEVICE) SKIP("%s", ERR->message);
  CHECK_INT(status, TD_OK);
  CHECK_ERROR(compile_source("__global__ void k() { oops; }", ERR), TD_ERR_INTERNAL, "\"oops\"");
}

TEST(nvrtc, absent_says_so) {
  IN_OWN_PROCESS("TANDEM_NVRTC=/nonexistent/libnvrtc.so");
  CHECK_ERROR(compile_source("", ERR), TD_ERR_NO_DEVICE, "TANDEM_NVRTC is \"/nonexistent/libnvrtc.so\"");
}

TEST(nvrtc, one_before_12_4_is_refused) {
  IN_OWN_PROCESS(test_mock_compiler_setting(), "MOCK_NVRTC_VERSION=1203");
  td_device_compiler compiler;
  CHECK_ERROR(td_nvrtc_compiler(90, 0, &compiler, ERR), TD_ERR_NO_DEVICE, "12.3");
}

TEST(nvrtc, says_which_target_it_lacks) {
  IN_OWN_PROCESS(test_mock_compiler_setting(), "MOCK_NVRTC_VERSION=1204");
  td_device_compiler compiler;
  CHECK_OK(td_nvrtc_compiler(90, 0, &compiler, ERR));
  CHECK_ERROR(td_nvrtc_compiler(120, 0, &compiler, ERR), TD_ERR_NO_DEVICE, "sm_120");
}

static void install_mock_nvrtc(const char *variable, int version) {
  const char *home = test_path(test_format("nvrtc-%d", version));
  size_t size;
  const char *library = test_read_file(test_build_path("tests/mock-cuda.so"), &size);
  CHECK(!mkdir(home, 0700) && !mkdir(test_format("%s/lib64", home), 0700));
  test_write_file(test_format("%s/lib64/libnvrtc.so.%d", home, version / 100), library, size);
  setenv(variable, home, 1);
}

TEST(nvrtc, is_the_newest_that_the_driver_can_use) {
  if (test_is_instrumented()) SKIP("the search opens any real NVRTC too");
  IN_OWN_PROCESS("TANDEM_NVRTC=");
  td_device_compiler compiler;
  install_mock_nvrtc("CUDA_HOME", 1290);
  install_mock_nvrtc("CUDA_PATH", 1291);
  CHECK_OK(td_nvrtc_compiler(90, 12, &compiler, ERR));
  CHECK_CONTAINS(compiler.identity, "nvrtc 12.91 ");
  install_mock_nvrtc("CUDA_HOME", 1390);
  CHECK_OK(td_nvrtc_compiler(90, 13, &compiler, ERR));
  CHECK_CONTAINS(compiler.identity, "nvrtc 13.90 ");
  CHECK_OK(td_nvrtc_compiler(90, 12, &compiler, ERR));
  CHECK_CONTAINS(compiler.identity, "nvrtc 12.91 ");
}
