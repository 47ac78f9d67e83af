/* The disk cache, mostly with a compiler of the test's own whose binary follows from its source. */
#include "runtime/cache.h"

#include <glob.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>
#include <utime.h>

#include "core/base/guard.h"
#include "tests/runtime/kernels.h"
#include "tests/support/process.h"

enum { BINARY_BYTES = 8 << 10 };

#define OWN_CACHE test_format("TANDEM_CACHE_DIR=%s", test_path("deep/cache"))

static int compiles;
static td_device_compiler compiler = {.identity = "test 1"};

static char byte_at(const char *source, size_t at) { return (char)(source[strlen(source) - 1] + at); }

static td_status pretend_to_compile(const td_device_compiler *self, td_arena *arena, const td_program *program,
                                    td_binary *binary, td_error *err) {
  (void)self, (void)err;
  char *bytes = TD_NEW(arena, char, BINARY_BYTES);
  for (size_t at = 0; at < BINARY_BYTES; at++) bytes[at] = byte_at(program->source, at);
  *binary = (td_binary){bytes, BINARY_BYTES, "the log"};
  compiles++;
  return TD_OK;
}

static td_status fetch(const char *source, td_error *err) {
  TD_TEMPORARY_ARENA(arena, err);
  td_binary binary;
  compiler.compile = pretend_to_compile;
  CHECK_OK(td_compile_cached(&compiler, arena, &(td_program){.entry = "k", .source = source}, &binary, err));
  CHECK_STR(binary.log, "the log");
  CHECK_INT(binary.size, BINARY_BYTES);
  for (size_t at = 0; at < BINARY_BYTES; at++) CHECK(((const char *)binary.data)[at] == byte_at(source, at));
  return TD_OK;
}

/* Whether getting the right binary took a compile. */
static bool misses(const char *source) {
  int before = compiles;
  CHECK_OK(fetch(source, ERR));
  return compiles > before;
}

/* How many files match, and in `first` the first one's path. */
static int find_files(const char *folder, const char *pattern, const char **first) {
  glob_t found = {0};
  glob(test_format("%s/%s", folder, pattern), 0, NULL, &found);
  int count = (int)found.gl_pathc;
  if (count && first) *first = test_format("%s", found.gl_pathv[0]);
  globfree(&found);
  return count;
}

static int entries(const char **first) { return find_files(getenv("TANDEM_CACHE_DIR"), "kernels/*.bin", first); }

TEST(cache, is_keyed_on_the_code_and_the_compiler_but_not_on_lines) {
  IN_OWN_PROCESS(OWN_CACHE);
  CHECK(misses("#line 3 \"a.c\"\nx"));
  CHECK(!misses("  #line 99 \"moved.c\"\nx"));
  CHECK(misses("#line 3 \"a.c\"\ny"));
  strcpy(compiler.identity, "test 2");
  CHECK(misses("#line 3 \"a.c\"\ny"));
  setenv("TANDEM_EXACT_LINES", "1", 1);
  CHECK(misses("#line 3 \"a.c\"\ny"));
}

TEST(cache, is_private_and_distrusts_what_others_can_write) {
  IN_OWN_PROCESS("TANDEM_CACHE_DIR=", test_format("XDG_CACHE_HOME=%s", test_path("xdg")));
  umask(0);
  const char *folder = test_format("%s/tandem/kernels", getenv("XDG_CACHE_HOME")), *path = "";
  struct stat file;
  CHECK(misses("x"));
  CHECK_INT(find_files(folder, "*.bin", &path), 1);
  CHECK(!stat(folder, &file) && (file.st_mode & 0777) == 0700);
  CHECK(!stat(path, &file) && (file.st_mode & 0777) == 0600);
  chmod(path, 0666);
  CHECK(misses("x"));
  CHECK(!misses("x"));
}

TEST(cache, rebuilds_a_damaged_entry) {
  IN_OWN_PROCESS(OWN_CACHE);
  const char *path = "";
  size_t size;
  CHECK(misses("x"));
  CHECK_INT(entries(&path), 1);
  char *whole = test_read_file(path, &size);
  size_t lengths[] = {0, 10, size / 2, size - 1, size + 1};
  for (size_t n = 0; n < sizeof lengths / sizeof *lengths; n++) {
    test_note("%zu bytes", lengths[n]);
    test_write_file(path, whole, lengths[n]);
    CHECK(misses("x"));
    CHECK(!misses("x"));
  }
  for (size_t at = 0; at < size; at += at < 80 ? 1 : 2003) {
    test_note("byte %zu", at);
    whole[at] ^= 0x40;
    test_write_file(path, whole, size);
    whole[at] ^= 0x40;
    CHECK(misses("x"));
  }
}

/* So that no order rests on how finely the file system keeps time. */
static void age_entries_by_a_minute(void) {
  glob_t found;
  CHECK_INT(glob(test_format("%s/kernels/*.bin", getenv("TANDEM_CACHE_DIR")), 0, NULL, &found), 0);
  for (size_t n = 0; n < found.gl_pathc; n++) {
    struct stat file;
    CHECK(!stat(found.gl_pathv[n], &file));
    CHECK(!utime(found.gl_pathv[n], &(struct utimbuf){file.st_atime - 60, file.st_mtime - 60}));
  }
  globfree(&found);
}

TEST(cache, drops_what_was_used_longest_ago) {
  IN_OWN_PROCESS(OWN_CACHE, "TANDEM_CACHE_MIB=0.02");
  const char *stranger = test_format("%s/kernels/notes.txt", getenv("TANDEM_CACHE_DIR"));
  CHECK(misses("a"));
  test_write_file(stranger, "mine", 4);
  for (char source[] = "b"; source[0] < 'f'; source[0]++) {
    age_entries_by_a_minute();
    CHECK(misses(source));
    age_entries_by_a_minute();
    CHECK(!misses("a"));
  }
  CHECK_INT(entries(NULL), 2);
  CHECK(misses("b"));
  CHECK_STR(test_read_file(stranger, NULL), "mine");
  setenv("TANDEM_CACHE_MIB", "0", 1);
  CHECK(misses("b"));
}

static void limit_files_to(rlim_t bytes) {
  struct rlimit limit;
  getrlimit(RLIMIT_FSIZE, &limit);
  limit.rlim_cur = bytes ? bytes : limit.rlim_max;
  CHECK(!setrlimit(RLIMIT_FSIZE, &limit));
}

TEST(cache, a_full_or_unusable_disk_costs_only_the_compile) {
  IN_OWN_PROCESS(OWN_CACHE);
  signal(SIGXFSZ, SIG_IGN);
  limit_files_to(BINARY_BYTES / 2);
  CHECK(misses("x"));
  CHECK(misses("x"));
  CHECK_INT(entries(NULL) + find_files(getenv("TANDEM_CACHE_DIR"), "kernels/.tandem-*", NULL), 0);
  limit_files_to(0);
  test_write_file(test_path("file"), "", 0);
  setenv("TANDEM_CACHE_DIR", test_path("file/cache"), 1);
  CHECK(misses("x"));
}

static void die(int signal_number) {
  (void)signal_number;
  raise(SIGKILL);
}

TEST(cache, survives_a_writer_that_is_killed) {
  IN_OWN_PROCESS(OWN_CACHE);
  pid_t writer = fork();
  if (!writer) {
    signal(SIGXFSZ, die);
    limit_files_to(BINARY_BYTES / 2);
    misses("x");
    _exit(0);
  }
  int status;
  CHECK(waitpid(writer, &status, 0) == writer);
  if (!WIFSIGNALED(status) && test_is_instrumented()) SKIP("the sanitizer holds signals back");
  CHECK(WIFSIGNALED(status));
  CHECK_INT(entries(NULL), 0);
  /* What it leaves on a file system that has no files without a name. */
  const char *draft = test_format("%s/kernels/.tandem-1-0.tmp", getenv("TANDEM_CACHE_DIR"));
  test_write_file(draft, "x", 1);
  utime(draft, &(struct utimbuf){1, 1});
  CHECK(misses("x"));
  CHECK(!misses("x"));
  CHECK(access(draft, F_OK) != 0);
}

/* Each child races the others for some entries of its compiler, then for a real kernel where there is a way to. */
TEST(cache, sixteen_processes_share_an_empty_one) {
  if (!test_is_child()) {
    test_child children[16];
    for (int n = 0; n < 16; n++) children[n] = TEST_SPAWN(OWN_CACHE, "TANDEM_MODE=");
    for (int n = 0; n < 16; n++) test_await(children[n]);
    CHECK(find_files(test_path("deep/cache"), "kernels/*.bin", NULL) >= 20);
    CHECK_INT(find_files(test_path("deep/cache"), "kernels/.tandem-*", NULL), 0);
    return;
  }
  for (int n = 0; n < 40; n++) misses(test_format("%c", 'a' + n % 20));
  if (test_is_instrumented()) return;
  td_array *x = counting(NULL, 2), *out = counting(NULL, 2);
  const td_arg *args = td_args(td_bind("x", x), td_bind("out", out));
  CHECK_OK(td_call(td_kernel_of(add_one), args, ERR));
  check_counts_from(out, 2);
  td_status status = td_compile(td_kernel_of(add_one), args, "sm_80", ERR);
  CHECK_MSG(status == TD_OK || status == TD_ERR_NO_DEVICE, "%s", ERR->message);
}

TEST(cache, a_real_kernel_is_stored_dumped_and_rebuilt) {
  if (test_is_instrumented()) SKIP("NVRTC is not run under Valgrind or a sanitizer");
  IN_OWN_PROCESS(OWN_CACHE, "TANDEM_MODE=", test_format("TANDEM_DUMP=%s", test_path("dump")));
  td_array *x = counting(NULL, 2), *out = counting(NULL, 2);
  const td_arg *args = td_args(td_bind("x", x), td_bind("out", out));
  td_device *device;
  CHECK_OK(td_device_open(NULL, &device, ERR));
  const char *target = td_device_describe(device)->target ? td_device_describe(device)->target : "sm_90a", *path = "";
  if (td_compile(fresh_kernel(add_one, "add_one"), args, target, ERR) == TD_ERR_NO_DEVICE) SKIP("%s", ERR->message);
  CHECK_INT(entries(&path), 1);
  CHECK_INT(find_files(getenv("TANDEM_DUMP"), "*add_one*.cu*", NULL), 2);
  size_t size, new_size;
  char *whole = test_read_file(path, &size);
  test_write_file(path, whole, size / 2);
  td_kernel *again = fresh_kernel(add_one, "add_one");
  CHECK_OK(td_call(again, args, ERR));
  check_counts_from(out, 2);
  CHECK_OK(td_compile(again, args, target, ERR));
  test_read_file(path, &new_size);
  CHECK_INT(entries(NULL), 1);
  CHECK(new_size > size * 9 / 10);
}
