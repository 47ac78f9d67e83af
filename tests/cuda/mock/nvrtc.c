/* A stand-in for NVRTC, in the mock driver's library. Its cubin is a header that follows from the source. */
#include <dlfcn.h>
#include <elf.h>
#include <stdlib.h>
#include <string.h>

#include "tests/cuda/mock/mock.h"

#define X(name, version, parameters) __attribute__((visibility("default"))) int name##version parameters;
TD_NVRTC_FUNCTIONS(X)
#undef X

/* No real one has the default version, so the disk cache never takes these cubins for its. A copy of the library
   under a folder "nvrtc-1204" is 12.4. */
int nvrtcVersion(int *major, int *minor) {
  static const char inside = 0;
  Dl_info library;
  const char *folder = dladdr(&inside, &library) ? strstr(library.dli_fname, "/nvrtc-") : NULL;
  const char *text = folder ? folder + strlen("/nvrtc-") : getenv("MOCK_NVRTC_VERSION");
  int version = text ? (int)strtol(text, NULL, 10) : 9900;
  *major = version / 100, *minor = version % 100;
  return 0;
}

/* Those from 100 up came with NVRTC 12.8. */
static const int architectures[] = {80, 86, 89, 90, 100, 120};

int nvrtcGetNumSupportedArchs(int *count) {
  int major, minor;
  nvrtcVersion(&major, &minor);
  *count = 100 * major + minor >= 1208 ? 6 : 4;
  return 0;
}

int nvrtcGetSupportedArchs(int *supported) {
  int count;
  nvrtcGetNumSupportedArchs(&count);
  for (int n = 0; n < count; n++) supported[n] = architectures[n];
  return 0;
}

int nvrtcCreateProgram(td_nvrtc_program *program, const char *source, const char *name, int header_count,
                       const char *const *headers, const char *const *header_names) {
  (void)name, (void)header_count, (void)headers, (void)header_names;
  Elf64_Ehdr *cubin = *program = calloc(1, sizeof *cubin);
  if (!cubin) return TD_NVRTC_ERROR_OUT_OF_MEMORY;
  memcpy(cubin->e_ident, ELFMAG, sizeof ELFMAG);
  for (; *source; source++) cubin->e_entry = cubin->e_entry * 31 + (unsigned char)*source;
  return 0;
}

int nvrtcDestroyProgram(td_nvrtc_program *program) {
  free(*program);
  return 0;
}

int nvrtcCompileProgram(td_nvrtc_program program, int option_count, const char *const *options) {
  (void)program;
  return option_count && !strncmp(options[0], "-arch=sm_", 9) ? 0 : TD_NVRTC_ERROR_INVALID_OPTION;
}

int nvrtcGetProgramLogSize(td_nvrtc_program program, size_t *size) {
  (void)program;
  *size = 1;
  return 0;
}

int nvrtcGetProgramLog(td_nvrtc_program program, char *log) {
  (void)program;
  *log = 0;
  return 0;
}

int nvrtcGetCUBINSize(td_nvrtc_program program, size_t *size) {
  (void)program;
  *size = sizeof(Elf64_Ehdr);
  return 0;
}

int nvrtcGetCUBIN(td_nvrtc_program program, char *cubin) {
  memcpy(cubin, program, sizeof(Elf64_Ehdr));
  return 0;
}
