#include "cuda/nvrtc.h"

#include <dlfcn.h>
#include <glob.h>
#include <limits.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>

#include "codegen/codegen.h"
#include "core/base/error.h"
#include "core/base/guard.h"
#include "core/base/integer.h"
#include "core/base/system.h"
#include "cuda/api.h"

/* Older ones lack st.async, or sm_89's fp8. */
enum { OLDEST_VERSION = 1204, OLDEST_MAJOR = OLDEST_VERSION / 100, NEWEST_MAJOR = 13 };

typedef struct nvrtc_library {
  struct {
#define X(name, version, parameters) int(*name) parameters;
    TD_NVRTC_FUNCTIONS(X)
#undef X
  } api;
  void *handle; /* NULL for none */
  int major, minor;
} nvrtc_library;

/* By the newest major version that each may have. */
static nvrtc_library chosen[NEWEST_MAJOR - OLDEST_MAJOR + 1];
static pthread_mutex_t opening = PTHREAD_MUTEX_INITIALIZER;

static int version_of(const nvrtc_library *nvrtc) { return 100 * nvrtc->major + nvrtc->minor; }

/* The library opens its built-ins by their bare name, which misses the copy beside it unless that is open already. */
static void open_builtins_beside(const nvrtc_library *nvrtc) {
  char folder[PATH_MAX], path[PATH_MAX + 64];
  if (dlinfo(nvrtc->handle, RTLD_DI_ORIGIN, folder)) return;
  snprintf(path, sizeof path, "%s/libnvrtc-builtins.so.%d.%d", folder, nvrtc->major, nvrtc->minor);
  dlopen(path, RTLD_LAZY);
}

/* Makes the library at `path` the best, if it is newer. */
static void consider(const char *path, nvrtc_library *best) {
  static const char *const names[] = {
#define X(name, version, parameters) #name #version,
      TD_NVRTC_FUNCTIONS(X)
#undef X
  };
  nvrtc_library found = {.handle = dlopen(path, RTLD_LAZY)};
  if (!found.handle) return;
  bool is_newer = !td_find_functions(found.handle, names, TD_COUNT(names), &found.api) &&
                  !found.api.nvrtcVersion(&found.major, &found.minor) && version_of(&found) > version_of(best);
  void *loser = is_newer ? best->handle : found.handle;
  if (is_newer) *best = found;
  if (loser) dlclose(loser);
}

static void consider_installed(int major, nvrtc_library *best) {
  char path[PATH_MAX];
  snprintf(path, sizeof path, "libnvrtc.so.%d", major);
  consider(path, best);
  const char *homes[] = {td_environment("CUDA_HOME"), td_environment("CUDA_PATH"), "/usr/local/cuda*", "/opt/cuda*"};
  for (int n = 0; n < TD_COUNT(homes); n++) {
    if (!homes[n]) continue;
    snprintf(path, sizeof path, "%s/lib{64,}/libnvrtc.so.%d", homes[n], major);
    glob_t paths = {0};
    glob(path, GLOB_BRACE, NULL, &paths);
    for (size_t at = 0; at < paths.gl_pathc; at++) consider(paths.gl_pathv[at], best);
    globfree(&paths);
  }
}

static td_status choose(int newest_major, nvrtc_library *nvrtc, td_error *err) {
  const char *path = td_environment("TANDEM_NVRTC");
  nvrtc_library best = {0};
  if (path) consider(path, &best);
  for (int major = newest_major; !path && major >= OLDEST_MAJOR && !best.handle; major--)
    consider_installed(major, &best);
  if (version_of(&best) >= OLDEST_VERSION) {
    open_builtins_beside(&best);
    *nvrtc = best;
    return TD_OK;
  }
  char found[64] = "none was found";
  if (best.handle) {
    snprintf(found, sizeof found, "only %d.%d was found", best.major, best.minor);
    dlclose(best.handle);
  }
  if (path)
    return td_fail(err, TD_ERR_NO_DEVICE, "TANDEM_NVRTC is \"%s\"; NVRTC 12.4 or later is needed, and %s there", path,
                   found);
  return td_fail(err, TD_ERR_NO_DEVICE,
                 "CUDA kernels are compiled by NVRTC 12.4 or later (%s), and %s; install the CUDA toolkit, or its "
                 "cuda-nvrtc package alone, or set TANDEM_NVRTC to the library's path",
                 newest_major == NEWEST_MAJOR ? "libnvrtc.so.13 or .12"
                                              : "libnvrtc.so.12, as this driver cannot load the output of 13",
                 found);
}

/* A driver loads the cubins of any toolkit up to the end of its own major version. */
static td_status open_nvrtc(int driver_major, const nvrtc_library **nvrtc, td_error *err) {
  int newest_major = driver_major ? (int)td_smaller(driver_major, NEWEST_MAJOR) : NEWEST_MAJOR;
  nvrtc_library *library = &chosen[newest_major - OLDEST_MAJOR];
  pthread_mutex_lock(&opening);
  td_status status = library->handle ? TD_OK : choose(newest_major, library, err);
  pthread_mutex_unlock(&opening);
  *nvrtc = library;
  return status;
}

static bool knows(const nvrtc_library *nvrtc, int capability) {
  int known[256], count = 0;
  if (nvrtc->api.nvrtcGetNumSupportedArchs(&count) || count > TD_COUNT(known) ||
      nvrtc->api.nvrtcGetSupportedArchs(known))
    return false;
  while (count && known[count - 1] != capability) count--;
  return count > 0;
}

void td_cuda_target_name(int capability, char name[16]) {
  snprintf(name, 16, "sm_%d%s", capability, capability == 90 ? "a" : "");
}

/* --minimal leaves fewer built-in declarations to parse. */
static const char *const shared_options[] = {"--fmad=false", "--std=c++17",        "-w",
                                             "-lineinfo",    "--ptxas-options=-v", "--minimal"};

static int run_compiler(const nvrtc_library *nvrtc, td_nvrtc_program unit, int capability) {
  char architecture[32] = "-arch=";
  td_cuda_target_name(capability, architecture + strlen(architecture));
  const char *options[TD_COUNT(shared_options) + 2] = {architecture};
  int count = 1;
  for (int n = 0; n < TD_COUNT(shared_options); n++) options[count++] = shared_options[n];
  /* Its own cache would start the driver, and would lose the log. */
  if (version_of(nvrtc) >= 1209) options[count++] = "--no-cache";
  return nvrtc->api.nvrtcCompileProgram(unit, count, options);
}

static td_status keep_log_and_cubin(td_arena *arena, const nvrtc_library *nvrtc, td_nvrtc_program unit, int result,
                                    td_binary *binary, td_error *err) {
  TD_GUARD(arena, err);
  if (result == TD_NVRTC_ERROR_OUT_OF_MEMORY) return td_out_of_memory(err);
  size_t log_size = 0, size = 0;
  nvrtc->api.nvrtcGetProgramLogSize(unit, &log_size);
  if (!result) nvrtc->api.nvrtcGetCUBINSize(unit, &size);
  char *log = TD_NEW(arena, char, log_size + 1), *cubin = TD_NEW(arena, char, size);
  if (log_size) nvrtc->api.nvrtcGetProgramLog(unit, log);
  if (size) nvrtc->api.nvrtcGetCUBIN(unit, cubin);
  *binary = (td_binary){cubin, size, log};
  return TD_OK;
}

static td_status compile(const td_device_compiler *compiler, td_arena *arena, const td_program *program,
                         td_binary *binary, td_error *err) {
  const nvrtc_library *nvrtc = compiler->state;
  td_nvrtc_program unit;
  if (nvrtc->api.nvrtcCreateProgram(&unit, program->source, "tandem.cu", 0, NULL, NULL)) return td_out_of_memory(err);
  int result = run_compiler(nvrtc, unit, compiler->architecture);
  td_status status = keep_log_and_cubin(arena, nvrtc, unit, result, binary, err);
  nvrtc->api.nvrtcDestroyProgram(&unit);
  if (status) return status;
  if (result == TD_NVRTC_ERROR_BUILTIN_OPERATION_FAILURE)
    return td_fail(err, TD_ERR_NO_DEVICE, "NVRTC lacks libnvrtc-builtins.so.%d.%d; install it beside libnvrtc",
                   nvrtc->major, nvrtc->minor);
  if (result || !binary->size)
    return td_fail(err, TD_ERR_INTERNAL, "NVRTC refused the code generated for \"%s\" (TANDEM_DUMP=DIR keeps it): %s",
                   program->entry, binary->log);
  return TD_OK;
}

td_status td_nvrtc_compiler(int capability, int driver_major, td_device_compiler *compiler, td_error *err) {
  const nvrtc_library *nvrtc;
  TD_TRY(open_nvrtc(driver_major, &nvrtc, err));
  if (!knows(nvrtc, capability))
    return td_fail(err, TD_ERR_NO_DEVICE, "NVRTC %d.%d cannot compile for sm_%d; install a newer CUDA toolkit",
                   nvrtc->major, nvrtc->minor, capability);
  *compiler = (td_device_compiler){.architecture = capability, .state = nvrtc, .compile = compile};
  char *text = compiler->identity;
  size_t room = sizeof compiler->identity;
  size_t used = (size_t)snprintf(text, room, "nvrtc %d.%d sm_%d", nvrtc->major, nvrtc->minor, capability);
  for (int n = 0; n < TD_COUNT(shared_options); n++)
    used += (size_t)snprintf(text + used, room - used, " %s", shared_options[n]);
  return TD_OK;
}
