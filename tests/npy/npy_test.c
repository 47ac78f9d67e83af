/* NumPy 2.4 wrote the files, which also seed the fuzzer. Most hold arange(24).reshape(2, 3, 4), and the 8-bit floats
 * arange(8). */
#include "tandem/npy.h"

#include <dirent.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include "core/base/integer.h"
#include "core/ir/scalar.h"
#include "tests/support/cleanups.h"
#include "tests/support/modes.h"

static const char *recorded(const char *name) { return test_format("tests/fuzz/npy/%s.npy", name); }

static td_array *load(const char *path) {
  td_array *array = test_alloc(sizeof *array);
  CHECK_OK(td_npy_load(path, array, ERR));
  test_defer(test_free_array, array);
  return array;
}

static double element(const td_array *array, int index) {
  td_bits bits = 0;
  size_t size = (size_t)td_dtype_size(array->dtype);
  memcpy(&bits, (char *)array->data + (size_t)index * size, size);
  return td_bits_to_double(array->dtype, bits);
}

static void check_counts_up(const char *name, td_dtype dtype) {
  test_note("%s", name);
  const td_array *array = load(recorded(name));
  CHECK_INT(array->dtype, dtype);
  bool is_fp8 = dtype == TD_E4M3 || dtype == TD_E5M2;
  td_array expected = is_fp8 ? td_array_of(NULL, dtype, 8) : td_array_of(NULL, dtype, 2, 3, 4);
  CHECK_INT(array->rank, expected.rank);
  CHECK_BYTES(array->shape, expected.shape, (size_t)expected.rank * sizeof(int64_t));
  CHECK_BYTES(array->strides, expected.strides, (size_t)expected.rank * sizeof(int64_t));
  for (int i = 0; i < td_array_elements(array); i++) CHECK_FLOAT(element(array, i), dtype == TD_BOOL ? i % 3 == 0 : i);
}

TEST(npy, reads_every_dtype) {
  for (td_dtype dtype = TD_BOOL; dtype <= TD_F64; dtype++) check_counts_up(td_dtype_name(dtype), dtype);
  check_counts_up("ml_bf16", TD_BF16);
  check_counts_up("ml_e5m2", TD_E5M2);
}

TEST(npy, reads_every_version_and_order) {
  check_counts_up("version2", TD_F32);
  check_counts_up("version3", TD_F32);
  check_counts_up("fortran", TD_I16);
  check_counts_up("big_endian", TD_F64);
  check_counts_up("big_endian_fortran", TD_I32);
}

TEST(npy, reads_0d_and_empty_arrays) {
  const td_array *scalar = load(recorded("scalar")), *empty = load(recorded("empty"));
  CHECK_INT(scalar->rank, 0);
  CHECK_FLOAT(element(scalar, 0), 2.5);
  CHECK_INT(empty->rank, 3);
  CHECK_BYTES(empty->shape, ((int64_t[]){3, 0, 2}), 3 * sizeof(int64_t));
}

static void check_saves_the_same_bytes(const char *name) {
  test_note("%s", name);
  CHECK_OK(td_npy_save(test_path("a.npy"), load(recorded(name)), ERR));
  size_t size, expected_size;
  const char *bytes = test_read_file(test_path("a.npy"), &size),
             *expected = test_read_file(recorded(name), &expected_size);
  CHECK_INT(size, expected_size);
  CHECK_BYTES(bytes, expected, size);
}

TEST(npy, writes_what_numpy_writes) {
  for (td_dtype dtype = TD_BOOL; dtype <= TD_F64; dtype++) check_saves_the_same_bytes(td_dtype_name(dtype));
  check_saves_the_same_bytes("scalar");
  check_saves_the_same_bytes("empty");
}

MODE_TEST_IN(npy, saves_a_strided_view, IN_INTERP | IN_OPENCL | IN_CUDA) {
  td_array *whole = test_alloc(sizeof *whole);
  CHECK_OK(td_array_clone(test_device(), load(recorded("i32")), whole, ERR));
  test_defer(test_free_array, whole);
  td_array view = {.data = whole->data,
                   .offset = 23 * sizeof(int32_t),
                   .device = whole->device,
                   .dtype = TD_I32,
                   .rank = 2,
                   .shape = {2, 3},
                   .strides = {-1, -8}};
  CHECK_OK(td_npy_save(test_path("view.npy"), &view, ERR));
  CHECK_BYTES(load(test_path("view.npy"))->data, ((int32_t[]){23, 15, 7, 22, 14, 6}), 6 * sizeof(int32_t));
}

TEST(npy, names_what_it_cannot_hold) {
  static const char *const cases[][2] = {{"objects", "Python objects"}, {"complex", "complex numbers"},
                                         {"strings", "strings"},        {"structured", "structured array"},
                                         {"rank9", "more than 8 axes"}, {"ml_e4m3", "array.view([('e4m3', 'u1')])"},
                                         {"absent", "No such file"}};
  for (int i = 0; i < TD_COUNT(cases); i++) {
    td_array array;
    CHECK_ERROR(td_npy_load(recorded(cases[i][0]), &array, ERR), TD_ERR_FILE, cases[i][1]);
    CHECK_CONTAINS(ERR->message, recorded(cases[i][0]));
    CHECK(!array.data);
  }
  CHECK_ERROR(td_npy_load("tests", &(td_array){0}, ERR), TD_ERR_FILE, "Is a directory");
}

TEST(npy, refuses_every_truncation) {
  size_t size;
  const char *bytes = test_read_file(recorded("version2"), &size);
  for (size_t length = 0; length < size; length++) {
    test_note("%zu bytes", length);
    CHECK_ERROR(td_npy_parse(bytes, length, &(td_array){0}, ERR), TD_ERR_FILE, length < 6 ? "not a .npy" : "cut short");
  }
}

/* Parses a file with that header and 8 bytes of data. */
static td_status parse_with_header(const char *header, td_array *array) {
  char bytes[256];
  int length = sprintf(bytes, "\x93NUMPY\1%c%c%c%s\1\2\3\4\5\6\7\10", 0, (int)strlen(header), 0, header);
  return td_npy_parse(bytes, (size_t)length, array, ERR);
}

TEST(npy, refuses_absurd_headers) {
  static const char *const shapes[][2] = {{"(-1,)", "negative extent"},
                                          {"(99999999999999999999,)", "2^63 or more"},
                                          {"(4294967296, 4294967296)", "2^63 bytes or more"},
                                          {"(0, 4294967296, 4294967296)", "2^63 bytes or more"},
                                          {"(1000000000000,)", "should take 4000000000000 bytes, but only 8 are left"},
                                          {"(1 1)", "expected ',' or ')'"},
                                          {"(1.5,)", "expected ',' or ')'"},
                                          {"2", "a shape in parentheses"},
                                          {"(1,), 'shape': (1,)", "expected '}'"}};
  td_array array;
  for (int i = 0; i < TD_COUNT(shapes); i++) {
    const char *header = test_format("{'descr': '<f4', 'fortran_order': False, 'shape': %s}", shapes[i][0]);
    CHECK_ERROR(parse_with_header(header, &array), TD_ERR_FILE, shapes[i][1]);
  }
  CHECK_ERROR(parse_with_header("{'descr': '<f4', 'shape': ()}", &array), TD_ERR_FILE, "'fortran_order'");
  CHECK_ERROR(parse_with_header("{'descr': '\033[2J'", &array), TD_ERR_FILE, "'?[2J'");
  CHECK_ERROR(td_npy_parse("\x93NUMPY\2\0\xff\xff\xff\xff", 12, &array, ERR), TD_ERR_FILE,
              "header of 4294967295 bytes");
  CHECK_ERROR(td_npy_parse("\x93NUMPY\4\0\0\0", 10, &array, ERR), TD_ERR_FILE, "version 4.0");
  CHECK_ERROR(td_npy_parse("PK\3\4....", 8, &array, ERR), TD_ERR_FILE, ".npz");
}

TEST(npy, reads_other_writers_headers) {
  td_array array;
  CHECK_OK(parse_with_header("{\"shape\":(2L,4L),\"fortran_order\":False,\"descr\":\"b1\"}\n", &array));
  CHECK_INT(array.shape[1], 4);
  CHECK_BYTES(array.data, "\1\1\1\1\1\1\1\1", 8);
  td_array_free(&array);
}

TEST(npy, passes_through_a_pipe) {
  int ends[2];
  CHECK_INT(pipe(ends), 0);
  CHECK_OK(td_npy_save(test_format("/dev/fd/%d", ends[1]), load(recorded("f32")), ERR));
  close(ends[1]);
  CHECK_FLOAT(element(load(test_format("/dev/fd/%d", ends[0])), 23), 23);
  close(ends[0]);
}

static int files_in(const char *path) {
  DIR *folder = opendir(path);
  CHECK(folder);
  int count = -2;
  while (readdir(folder)) count++;
  closedir(folder);
  return count;
}

TEST(npy, keeps_the_old_file_when_a_write_fails) {
  const char *path = test_path("out.npy");
  const td_array *array = load(recorded("f64"));
  test_write_file(path, "old", 3);
  struct rlimit usual;
  getrlimit(RLIMIT_FSIZE, &usual);
  signal(SIGXFSZ, SIG_IGN);
  setrlimit(RLIMIT_FSIZE, &(struct rlimit){200, usual.rlim_max});
  td_error err;
  td_status status = td_npy_save(path, array, &err);
  setrlimit(RLIMIT_FSIZE, &usual);
  CHECK_INT(status, TD_ERR_FILE);
  CHECK_CONTAINS(err.message, "File too large");
  CHECK_STR(test_read_file(path, NULL), "old");
  CHECK_INT(files_in(test_path("")), 1);
  CHECK_ERROR(td_npy_save(test_path("no/folder.npy"), array, ERR), TD_ERR_FILE, "No such file");
}

TEST(npy, writes_through_a_link_and_keeps_permissions) {
  test_write_file(test_path("real.npy"), "old", 3);
  CHECK_INT(chmod(test_path("real.npy"), 0640), 0);
  CHECK_INT(symlink("real.npy", test_path("link.npy")), 0);
  CHECK_OK(td_npy_save(test_path("link.npy"), load(recorded("scalar")), ERR));
  CHECK_FLOAT(element(load(test_path("real.npy")), 0), 2.5);
  struct stat info;
  CHECK_INT(stat(test_path("real.npy"), &info), 0);
  CHECK_INT(info.st_mode & 0777, 0640);
}
