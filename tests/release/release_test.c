/* What a release promises to keep. interface.txt only grows, and the files in version1/ never change. */
#include <stdlib.h>
#include <string.h>

#include "tests/release/sum_of_squares.h"
#include "tests/support/cleanups.h"

#define STORED "tests/release/version1/"
#define RECORDED "tests/release/interface.txt"

static const char *lines_only_in(const char *path, const char *other) {
  CHECK_INT(system(test_format("LC_ALL=C comm -23 '%s' '%s' >'%s'", path, other, test_path("lines"))), 0);
  return test_read_file(test_path("lines"), NULL);
}

TEST(release, keeps_every_function_field_and_macro) {
  if (sizeof(void *) != 8) SKIP("the interface is recorded for 64-bit machines");
  CHECK_INT(system(test_format("sh tests/release/interface.sh '%s' '%s' >'%s'", test_build_path("libtandem.so"),
                               test_path("types.o"), test_path("today"))),
            0);
  const char *gone = lines_only_in(RECORDED, test_path("today")), *added = lines_only_in(test_path("today"), RECORDED);
  CHECK_MSG(!*gone, "programs rely on these, which are gone or changed (if that is meant: make interface)\n%s", gone);
  CHECK_MSG(!*added, "these are public, but not recorded (if they are to be kept for good: make interface)\n%s", added);
}

static td_array *stored_array(const char *name) {
  td_array *array = test_alloc(sizeof *array);
  CHECK_OK(td_npy_load(test_format(STORED "reproducer/%s.npy", name), array, ERR));
  test_defer(test_free_array, array);
  return array;
}

static td_kernel *stored_kernel(const char *path) {
  td_kernel *kernel;
  CHECK_OK(td_kernel_load(path, &kernel, ERR));
  test_defer(test_free_kernel, kernel);
  return kernel;
}

static td_device *interpreter(void) {
  td_device *device;
  CHECK_OK(td_device_open("interp", &device, ERR));
  return device;
}

TEST(release, runs_a_version_1_kernel_to_the_same_bits) {
  stored_kernel(STORED "everything.td");
  td_array *x = stored_array("before/x"), *out = stored_array("before/out");
  CHECK_OK(td_call(stored_kernel(STORED "reproducer/kernel.td"),
                   td_args(td_bind("x", x), td_bind("out", out), td_bind("scale", 0.1)), ERR, .on = interpreter()));
  CHECK_BYTES(out->data, stored_array("expected/out")->data, 5 * sizeof(float));
}

TEST(release, replays_a_version_1_reproducer) { CHECK_OK(td_diff_replay(STORED "reproducer", ERR, .exact = true)); }

/* A copy of the stored file, as if it had been measured on this machine's processor. */
static const char *local_tuning_file(void) {
  static const char recorded_on[] = "CPU interpreter (avx2)";
  const char *rest = test_read_file(STORED "tuning.txt", NULL), *text = "";
  for (const char *at; (at = strstr(rest, recorded_on)); rest = at + strlen(recorded_on))
    text = test_format("%s%.*s%s", text, (int)(at - rest), rest, td_device_describe(interpreter())->name);
  text = test_format("%s%s", text, rest);
  test_write_file(test_path("tuning.txt"), text, strlen(text));
  return test_path("tuning.txt");
}

TEST(release, recalls_a_version_1_tuning) {
  td_kernel *kernel;
  CHECK_OK(td_kernel_new(sum_of_squares, &kernel, ERR, .name = "sum_of_squares"));
  test_defer(test_free_kernel, kernel);
  td_tune_report *tuning;
  CHECK_OK(td_tune(kernel, td_args(td_bind("x", stored_array("before/x")), td_bind("scale", 0.1)), ERR,
                   .on = interpreter(), .space = "rows=0,4", .key = "m", .file = local_tuning_file(),
                   .report = &tuning));
  CHECK_INT(tuning->new_count, 0);
  CHECK_STR(tuning->best->config, "rows=4");
  CHECK_NEAR(tuning->best->seconds, 5287e-9, 1e-12);
  td_tune_report_free(tuning);
}

/* The wording of a finding is free to change, and later versions may add keys after these. */
TEST(release, gives_findings_as_version_1_json) {
  td_device *checked;
  td_findings *findings = NULL;
  td_array out = td_array_of(test_alloc(4 * sizeof(float)), TD_F32, 4);
  CHECK_OK(td_device_open("checked", &checked, ERR));
  CHECK_ERROR(td_call(stored_kernel(STORED "racing.td"), td_args(td_bind("out", &out)), ERR, .on = checked,
                      .debug = TD_OPTIONS(td_debug, .findings = &findings)),
              TD_ERR_FINDING, "race");
  const char *today = test_format("%s", td_findings_json(findings)),
             *stored = test_read_file(STORED "findings.json", NULL);
  td_findings_free(findings);
  CHECK_CONTAINS(today, test_format("%.*s\"message\": \"", (int)(strstr(stored, "\"message\"") - stored), stored));
  CHECK_CONTAINS(today, "\"fix\": \"");
  CHECK_CONTAINS(today, "\"report\": \"");
}
