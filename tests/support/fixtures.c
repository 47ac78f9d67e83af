/* Memory, files and random numbers that last for one case. */
#include <errno.h>
#include <ftw.h>
#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "tests/support/test.h"

void *test_alloc(size_t bytes) {
  void *memory = calloc(bytes ? bytes : 1, 1);
  CHECK_MSG(memory, "cannot allocate %zu bytes", bytes);
  test_defer(free, memory);
  return memory;
}

char *test_format_list(const char *format, va_list args) {
  char *text;
  int length = vasprintf(&text, format, args);
  CHECK(length >= 0);
  test_defer(free, text);
  return text;
}

char *test_format(const char *format, ...) {
  va_list args;
  va_start(args, format);
  char *text = test_format_list(format, args);
  va_end(args);
  return text;
}

static char *folder;

static int remove_entry(const char *path, const struct stat *info, int type, struct FTW *walk) {
  (void)info, (void)type, (void)walk;
  return remove(path);
}

static void remove_folder(void *path) {
  nftw(path, remove_entry, 16, FTW_DEPTH | FTW_PHYS);
  folder = NULL;
}

const char *test_path(const char *name) {
  if (!folder) {
    const char *parent = getenv("TMPDIR");
    folder = mkdtemp(test_format("%s/tandem-test-XXXXXX", parent ? parent : "/tmp"));
    CHECK_MSG(folder, "cannot make a temporary folder: %s", strerror(errno));
    test_defer(remove_folder, folder);
  }
  return test_format("%s/%s", folder, name);
}

const char *test_build_path(const char *name) {
  const char *build = getenv("TEST_BUILD");
  return test_format("%s/%s", build ? build : "build", name);
}

const char *test_program_path(void) {
  char *path = test_alloc(PATH_MAX);
  CHECK(readlink("/proc/self/exe", path, PATH_MAX - 1) > 0);
  return path;
}

char *test_read_file(const char *path, size_t *size) {
  FILE *file = fopen(path, "rb");
  CHECK_MSG(file, "cannot open %s: %s", path, strerror(errno));
  fseek(file, 0, SEEK_END);
  size_t length = (size_t)ftell(file);
  rewind(file);
  char *bytes = test_alloc(length + 1);
  CHECK_INT(fread(bytes, 1, length, file), length);
  fclose(file);
  if (size) *size = length;
  return bytes;
}

void test_write_file(const char *path, const void *bytes, size_t size) {
  FILE *file = fopen(path, "wb");
  CHECK_MSG(file, "cannot create %s: %s", path, strerror(errno));
  CHECK_INT(fwrite(bytes, 1, size, file), size);
  CHECK_INT(fclose(file), 0);
}

static _Thread_local uint64_t random_state;

void test_seed(uint64_t seed) { random_state = seed; }

/* SplitMix64. */
uint64_t test_random(void) {
  uint64_t z = random_state += 0x9e3779b97f4a7c15u;
  z = (z ^ z >> 30) * 0xbf58476d1ce4e5b9u;
  z = (z ^ z >> 27) * 0x94d049bb133111ebu;
  return z ^ z >> 31;
}

int64_t test_random_int(int64_t low, int64_t high) {
  uint64_t count = (uint64_t)high - (uint64_t)low + 1;
  return (int64_t)((uint64_t)low + (count ? test_random() % count : test_random()));
}

double test_random_uniform(double low, double high) {
  return low + (high - low) * (double)(test_random() >> 11) * 0x1p-53;
}

/* `make memcheck` and `make sanitize` set it. */
bool test_is_instrumented(void) { return getenv("TEST_INSTRUMENTED") != NULL; }
