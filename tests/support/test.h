/* Tests in C. Each TEST is a GoogleTest case named suite.name; modes.h has tests that run in every mode.

       TEST(arena, zeroes_its_memory) { CHECK_INT(*TD_NEW(&arena, int, 1), 0); }

   A check that fails prints its values and ends the case, from a helper too. On another thread it fails the case and
   returns. Tests run in the repository's root, in any order and in several processes at once. */
#ifndef TESTS_SUPPORT_TEST_H
#define TESTS_SUPPORT_TEST_H

#include <stdarg.h>

#include "tandem/base.h"
#include "tests/support/case.h"

#define TEST(suite, name) TEST_DEFINE(suite, name, false)
/* Runs only under `make test-large`. */
#define LARGE_TEST(suite, name) TEST_DEFINE(suite, name, true)

#define FAIL(...) test_fail(TEST_HERE, __VA_ARGS__)
/* Ends the case as skipped, with a printf-style reason. */
#define SKIP(...) test_skip(__VA_ARGS__)

#define CHECK(condition) ((condition) ? (void)0 : FAIL("%s is false", #condition))
/* With a printf-style message. */
#define CHECK_MSG(condition, ...) ((condition) ? (void)0 : FAIL(__VA_ARGS__))
#define CHECK_INT(actual, expected) test_check_int(TEST_HERE, #actual, (int64_t)(actual), (int64_t)(expected))
/* As CHECK_INT, printed in hexadecimal. */
#define CHECK_BITS(actual, expected) test_check_bits(TEST_HERE, #actual, (uint64_t)(actual), (uint64_t)(expected))
/* The same value: -0 differs from 0, and any NaN equals any NaN. */
#define CHECK_FLOAT(actual, expected) test_check_float(TEST_HERE, #actual, actual, expected)
/* Within an absolute tolerance; or the same infinity, or both NaN. */
#define CHECK_NEAR(actual, expected, tolerance) test_check_near(TEST_HERE, #actual, actual, expected, tolerance)
#define CHECK_STR(actual, expected) test_check_string(TEST_HERE, #actual, actual, expected)
#define CHECK_CONTAINS(text, part) test_check_contains(TEST_HERE, #text, text, part)
#define CHECK_BYTES(actual, expected, count) test_check_bytes(TEST_HERE, #actual, actual, expected, count)

/* Pass this as a call's `td_error *`, and the two checks below read its message. */
extern _Thread_local td_error test_error;
#define ERR (&test_error)
#define CHECK_OK(call) TEST_STATUS(#call, call, TD_OK, "")
/* The call gives that status, and its message holds `part`. */
#define CHECK_ERROR(call, status, part) TEST_STATUS(#call, call, status, part)

/* Says where a loop is. The latest note is printed with a failure. */
void test_note(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* Zeroed memory, text, and cleanups (the last first), which all last until the case ends. */
void *test_alloc(size_t bytes);
char *test_format(const char *format, ...) __attribute__((format(printf, 1, 2)));
char *test_format_list(const char *format, va_list args) __attribute__((format(printf, 1, 0)));
void test_defer(void (*cleanup)(void *), void *argument);

/* The path of `name` in an empty folder, which is removed when the case ends. */
const char *test_path(const char *name);
/* The path of something that make built, such as "libtandem.a", and of the running program. */
const char *test_build_path(const char *name);
const char *test_program_path(void);
/* The contents, with a NUL after them; `size` may be NULL. */
char *test_read_file(const char *path, size_t *size);
void test_write_file(const char *path, const void *bytes, size_t size);

/* Random numbers. They start from the same seed in each case. */
void test_seed(uint64_t seed);
uint64_t test_random(void);
/* From `low` to `high`, both included. */
int64_t test_random_int(int64_t low, int64_t high);
double test_random_uniform(double low, double high);

/* Whether this is Valgrind or a sanitizer build: keep sizes small there. */
bool test_is_instrumented(void);

/* What the macros stand on. */

/* At -O0, gcc fears for a compound literal in a function that calls setjmp. */
static inline td_loc test_loc(const char *file, int line) { return (td_loc){file, line}; }
#define TEST_HERE test_loc(__FILE__, __LINE__)
#define TEST_STATUS(text, ...) (test_error.message[0] = 0, test_check_status(TEST_HERE, text, __VA_ARGS__))
#define TEST_DEFINE(suite_, name_, large)                                      \
  static void suite_##_##name_##_body(const test_case *test_self);             \
  __attribute__((constructor)) static void suite_##_##name_##_register(void) { \
    static test_case test = {.suite = #suite_,                                 \
                             .name = #name_,                                   \
                             .file = __FILE__,                                 \
                             .line = __LINE__,                                 \
                             .body = suite_##_##name_##_body,                  \
                             .is_large = large};                               \
    test_register(&test);                                                      \
  }                                                                            \
  static void suite_##_##name_##_body(const test_case *test_self __attribute__((unused)))

#ifdef __clang_analyzer__
__attribute__((analyzer_noreturn))
#endif
void test_fail(td_loc at, const char *format, ...) __attribute__((format(printf, 2, 3)));
_Noreturn void test_skip(const char *format, ...) __attribute__((format(printf, 1, 2)));
void test_check_int(td_loc at, const char *what, int64_t actual, int64_t expected);
void test_check_bits(td_loc at, const char *what, uint64_t actual, uint64_t expected);
void test_check_float(td_loc at, const char *what, double actual, double expected);
void test_check_near(td_loc at, const char *what, double actual, double expected, double tolerance);
void test_check_string(td_loc at, const char *what, const char *actual, const char *expected);
void test_check_contains(td_loc at, const char *what, const char *text, const char *part);
void test_check_bytes(td_loc at, const char *what, const void *actual, const void *expected, size_t count);
void test_check_status(td_loc at, const char *what, td_status actual, td_status expected, const char *part);

#endif
