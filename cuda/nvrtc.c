#include "cuda/nvrtc.h"

#include <dlfcn.h>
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

static struct {
#define X(name, version, parameters) int(*name) parameters;
  TD_NVRTC_FUNCTIONS(X)
#undef X
} nvrtc;
static int major, minor; /* 0 until a library is open */
static pthread_mutex_t opening = PTHREAD_MUTEX_INITIALIZER;

/* The library opens its built-ins by their bare name, which misses the copy beside it unless that is open already. */
static void open_builtins_beside(const char *path) {
  const char *slash = strrchr(path, '/');
  if (!slash) return;
  char builtins[PATH_MAX];
  snprintf(builtins, sizeof builtins, "%.*s/libnvrtc-builtins.so.%d.%d", (int)(slash - path), path, major, minor);
  dlopen(builtins, RTLD_LAZY);
}

static bool open_library(const char *path) {
  static const char *const names[] = {
#define X(name, version, parameters) #name #version,
      TD_NVRTC_FUNCTIONS(X)
#undef X
  };
  void *library = dlopen(path, RTLD_LAZY);
  if (!library) return false;
  if (td_find_functions(library, names, TD_COUNT(names), &nvrtc) || nvrtc.nvrtcVersion(&major, &minor) || major < 12) {
    major = 0;
    dlclose(library);
    return false;
  }
  open_builtins_beside(path);
  return true;
}

static bool open_version(int version) {
  char path[PATH_MAX];
  snprintf(path, sizeof path, "libnvrtc.so.%d", version);
  if (open_library(path)) return true;
  const char *homes[] = {td_environment("CUDA_HOME"), td_environment("CUDA_PATH"), "/usr/local/cuda", "/opt/cuda"};
  for (int n = 0; n < TD_COUNT(homes); n++) {
    if (!homes[n]) continue;
    snprintf(path, sizeof path, "%s/lib64/libnvrtc.so.%d", homes[n], version);
    if (open_library(path)) return true;
  }
  return false;
}

static td_status open_nvrtc(int driver_major, td_error *err) {
  const char *path = td_environment("TANDEM_NVRTC");
  pthread_mutex_lock(&opening);
  bool is_open = major || (path ? open_library(path) : (driver_major != 12 && open_version(13)) || open_version(12));
  pthread_mutex_unlock(&opening);
  if (is_open) return TD_OK;
  if (path) return td_fail(err, TD_ERR_NO_DEVICE, "TANDEM_NVRTC is \"%s\", which is not NVRTC 12 or later", path);
  return td_fail(err, TD_ERR_NO_DEVICE,
                 "CUDA kernels are compiled by NVRTC, and %s was not found; install the CUDA toolkit, or its "
                 "cuda-nvrtc package alone, or set TANDEM_NVRTC to the library's path",
                 driver_major == 12 ? "libnvrtc.so.12, the newest that this driver can use,"
                                    : "libnvrtc.so.13 (or .12)");
}

void td_cuda_target_name(int capability, char name[16]) {
  snprintf(name, 16, "sm_%d%s", capability, capability == 90 ? "a" : "");
}

static const char *const shared_options[] = {"--fmad=false", "--std=c++17", "-w", "-lineinfo", "--ptxas-options=-v"};

static int run_compiler(td_nvrtc_program unit, int capability) {
  char architecture[32] = "-arch=";
  td_cuda_target_name(capability, architecture + strlen(architecture));
  const char *options[TD_COUNT(shared_options) + 3] = {architecture};
  int count = 1, version = 100 * major + minor;
  for (int n = 0; n < TD_COUNT(shared_options); n++) options[count++] = shared_options[n];
  /* Fewer built-in declarations to parse. */
  if (version >= 1204) options[count++] = "--minimal";
  /* Its own cache would start the driver, and would lose the log. */
  if (version >= 1209) options[count++] = "--no-cache";
  return nvrtc.nvrtcCompileProgram(unit, count, options);
}

typedef struct compilation {
  td_nvrtc_program unit;
  int result;
  td_binary *binary;
} compilation;

static td_status keep_log_and_cubin(td_arena *arena, void *user, td_error *err) {
  const compilation *c = user;
  if (c->result == TD_NVRTC_ERROR_OUT_OF_MEMORY) return td_out_of_memory(err);
  size_t log_size = 0, size = 0;
  nvrtc.nvrtcGetProgramLogSize(c->unit, &log_size);
  if (!c->result) nvrtc.nvrtcGetCUBINSize(c->unit, &size);
  char *log = TD_NEW(arena, char, log_size + 1), *cubin = TD_NEW(arena, char, size);
  if (log_size) nvrtc.nvrtcGetProgramLog(c->unit, log);
  if (size) nvrtc.nvrtcGetCUBIN(c->unit, cubin);
  *c->binary = (td_binary){cubin, size, log};
  return TD_OK;
}

static td_status compile(const td_device_compiler *compiler, td_arena *arena, const td_program *program,
                         td_binary *binary, td_error *err) {
  td_nvrtc_program unit;
  if (nvrtc.nvrtcCreateProgram(&unit, program->source, "tandem.cu", 0, NULL, NULL)) return td_out_of_memory(err);
  int result = run_compiler(unit, compiler->architecture);
  td_status status = td_guarded(arena, keep_log_and_cubin, &(compilation){unit, result, binary}, err);
  nvrtc.nvrtcDestroyProgram(&unit);
  if (status) return status;
  if (result == TD_NVRTC_ERROR_INVALID_OPTION)
    return td_fail(err, TD_ERR_NO_DEVICE, "NVRTC %d.%d cannot compile for sm_%d; install a newer CUDA toolkit: %s",
                   major, minor, compiler->architecture, binary->log);
  if (result == TD_NVRTC_ERROR_BUILTIN_OPERATION_FAILURE)
    return td_fail(err, TD_ERR_NO_DEVICE, "NVRTC lacks libnvrtc-builtins.so.%d.%d; install it beside libnvrtc", major,
                   minor);
  if (result || !binary->size)
    return td_fail(err, TD_ERR_INTERNAL, "NVRTC refused the code generated for \"%s\" (TANDEM_DUMP=DIR keeps it): %s",
                   program->entry, binary->log);
  return TD_OK;
}

td_status td_nvrtc_compiler(int capability, int driver_major, td_device_compiler *compiler, td_error *err) {
  td_status status = open_nvrtc(driver_major, err);
  if (status) return status;
  *compiler = (td_device_compiler){.architecture = capability, .compile = compile};
  char *text = compiler->identity;
  size_t room = sizeof compiler->identity;
  size_t used = (size_t)snprintf(text, room, "nvrtc %d.%d sm_%d", major, minor, capability);
  for (int n = 0; n < TD_COUNT(shared_options); n++)
    used += (size_t)snprintf(text + used, room - used, " %s", shared_options[n]);
  return TD_OK;
}
