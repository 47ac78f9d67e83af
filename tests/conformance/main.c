/* conformance DIR MODE runs every case in DIR and DIR/kernels, and ends with "N passed, N failed". */
#include "tests/conformance/cases.h"

#include <glob.h>
#include <stdarg.h>
#include <stdlib.h>

typedef struct tally {
  int passed, failed;
} tally;

bool trial_fail(trial *t, const char *format, ...) {
  if (t->failure[0]) return false;
  va_list values;
  va_start(values, format);
  vsnprintf(t->failure, sizeof t->failure, format, values);
  va_end(values);
  return false;
}

bool trial_ok(trial *t, td_status status) { return status == TD_OK || trial_fail(t, "%s", t->err.message); }

td_array trial_array(trial *t, td_dtype dtype, int rank, const int64_t *shape) {
  size_t count = (size_t)count_elements(t->in, rank, shape);
  td_array array = {0};
  if (t->in->fault[0]) return array;
  if (td_array_alloc(NULL, dtype, rank, shape, &array, &t->err)) reader_fail(t->in, "%s", t->err.message);
  else if (count) memset(array.data, 0, count * (size_t)td_dtype_size(dtype));
  return array;
}

td_status trial_call(trial *t, td_body_fn *body, const void *user, const td_arg *args, const td_debug *debug) {
  td_kernel *kernel;
  td_status status = td_kernel_new(body, &kernel, &t->err, .name = t->name.text, .user = user);
  if (!status) status = td_call(kernel, args, &t->err, .on = t->device, .debug = debug);
  td_kernel_free(kernel);
  return status;
}

static void run_file(const char *path, td_device *device, tally *count) {
  static void (*const kinds[])(trial *) = {run_window_case, run_layout_case, run_kernel_case};
  reader in;
  if (!reader_open(&in, path)) {
    perror(path);
    count->failed++;
    return;
  }
  while (!reader_at_end(&in)) {
    expect_word(&in, "case");
    trial t = {.in = &in, .name = read_token(&in), .device = device};
    kinds[read_choice(&in, (const char *[]){"tags", "itemsize", "tolerance", NULL})](&t);
    expect_word(&in, "end");
    const char *failure = in.fault[0] ? in.fault : t.failure;
    if (failure[0]) printf("FAILED %s: case %s: %s\n", path, t.name.text, failure), count->failed++;
    else count->passed++;
  }
  reader_close(&in);
}

static void run_folder(const char *folder, const char *pattern, td_device *device, tally *count) {
  char *full;
  glob_t files;
  if (asprintf(&full, "%s/%s", folder, pattern) < 0) abort();
  if (glob(full, 0, NULL, &files) == 0)
    for (size_t i = 0; i < files.gl_pathc; i++) run_file(files.gl_pathv[i], device, count);
  globfree(&files);
  free(full);
}

int main(int argc, char **argv) {
  if (argc != 3) {
    fprintf(stderr, "usage: conformance DIR MODE\n");
    return 2;
  }
  td_device *device;
  td_error err;
  if (td_device_open(argv[2], &device, &err)) {
    fprintf(stderr, "%s\n", err.message);
    return err.status == TD_ERR_NO_DEVICE ? 3 : 2;
  }
  setvbuf(stdout, NULL, _IOLBF, 0);
  tally count = {0};
  run_folder(argv[1], "*.txt", device, &count);
  run_folder(argv[1], "kernels/*.txt", device, &count);
  td_shutdown();
  if (!count.passed && !count.failed) {
    fprintf(stderr, "%s holds no cases: they are in .txt files, there and under kernels/\n", argv[1]);
    return 2;
  }
  printf("%d passed, %d failed\n", count.passed, count.failed);
  return count.failed ? 1 : 0;
}
