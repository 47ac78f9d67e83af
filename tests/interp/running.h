/* What the interpreter's tests share: arrays that last for the case, and calls in the two modes. */
#ifndef TESTS_INTERP_RUNNING_H
#define TESTS_INTERP_RUNNING_H

#include "examples/elements.h"
#include "tandem/debug.h"
#include "tandem/kernel.h"
#include "tests/support/test.h"

/* zeros(TD_F32, rows, columns); noise is uniform from -4 to 4, and counting holds 0, 1, 2 and so on. */
#define zeros(dtype, ...) array_of_zeros(dtype, TD_SHAPE(__VA_ARGS__))
#define noise(dtype, ...) fill_with_noise(zeros(dtype, __VA_ARGS__))
#define counting(dtype, ...) fill_by_counting(zeros(dtype, __VA_ARGS__))

static inline size_t bytes_of(const td_array *array) {
  return (size_t)(td_array_elements(array) * td_dtype_size(array->dtype));
}

static inline td_array *array_of_zeros(td_dtype dtype, int rank, const int64_t *shape) {
  td_array *array = test_alloc(sizeof *array);
  *array = td_array_view(NULL, dtype, rank, shape);
  array->data = test_alloc(bytes_of(array) ? bytes_of(array) : 1);
  return array;
}

static inline td_array *fill_with_noise(td_array *array) {
  double least = array->dtype >= TD_U8 && array->dtype <= TD_U64 ? 0 : -4;
  for (int64_t n = 0; n < td_array_elements(array); n++) set_element(array, n, test_random_uniform(least, 4));
  return array;
}

static inline td_array *fill_by_counting(td_array *array) {
  for (int64_t n = 0; n < td_array_elements(array); n++) set_element(array, n, (double)n);
  return array;
}

static inline td_device *device_named(const char *mode) {
  td_device *device;
  CHECK_OK(td_device_open(mode, &device, ERR));
  return device;
}

static inline void free_findings(void *findings) { td_findings_free(findings); }

static inline td_findings *findings_of(td_kernel *kernel, const td_arg *args, int threads) {
  td_findings *findings = NULL;
  td_debug debug = {sizeof debug, .findings = &findings};
  td_status status = td_call(kernel, args, ERR, .on = device_named("checked"), .threads = threads, .debug = &debug);
  test_defer(free_findings, findings);
  CHECK_MSG(status == (findings ? TD_ERR_FINDING : TD_OK), "%s", ERR->message);
  return findings;
}

static inline const td_finding *only_finding(td_kernel *kernel, const td_arg *args, td_finding_kind kind) {
  td_findings *findings = findings_of(kernel, args, 2);
  CHECK_MSG(td_findings_count(findings) == 1, "%s", td_findings_json(findings));
  CHECK_STR(td_finding_kind_name(td_findings_at(findings, 0)->kind), td_finding_kind_name(kind));
  return td_findings_at(findings, 0);
}

#define CHECK_CLEAN(body, ...) \
  CHECK_STR(td_findings_json(findings_of(td_kernel_of(body), td_args(__VA_ARGS__), 2)), td_findings_json(NULL))
#define ONLY_FINDING(kind, body, ...) only_finding(td_kernel_of(body), td_args(__VA_ARGS__), TD_FINDING_##kind)
#define RUN(body, ...) CHECK_OK(td_call(td_kernel_of(body), td_args(__VA_ARGS__), ERR, .on = device_named("interp")))

/* CHECK_COORDS(finding->point, "1 0"); a list that does not apply is "none". */
#define CHECK_COORDS(coords, expected) CHECK_STR(coords_text(coords), expected)

static inline const char *coords_text(td_coords coords) {
  const char *text = coords.rank < 0 ? "none" : "";
  for (int n = 0; n < coords.rank; n++) text = test_format("%s%s%lld", text, n ? " " : "", (long long)coords.at[n]);
  return text;
}

#endif
