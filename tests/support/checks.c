#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "tests/support/test.h"

_Thread_local td_error test_error;

void test_check_int(td_loc at, const char *what, int64_t actual, int64_t expected) {
  if (actual != expected) test_fail(at, "%s is %" PRId64 ", expected %" PRId64, what, actual, expected);
}

void test_check_bits(td_loc at, const char *what, uint64_t actual, uint64_t expected) {
  if (actual != expected) test_fail(at, "%s is 0x%" PRIx64 ", expected 0x%" PRIx64, what, actual, expected);
}

void test_check_float(td_loc at, const char *what, double actual, double expected) {
  if (isnan(expected) ? !isnan(actual) : actual != expected || !signbit(actual) != !signbit(expected))
    test_fail(at, "%s is %.17g, expected %.17g", what, actual, expected);
}

void test_check_near(td_loc at, const char *what, double actual, double expected, double tolerance) {
  if (actual == expected || (isnan(actual) && isnan(expected))) return;
  if (!isfinite(actual - expected) || !(fabs(actual - expected) <= tolerance))
    test_fail(at, "%s is %.9g, expected %.9g within %.3g", what, actual, expected, tolerance);
}

void test_check_string(td_loc at, const char *what, const char *actual, const char *expected) {
  if (actual && expected ? strcmp(actual, expected) != 0 : actual != expected)
    test_fail(at, "%s is\n\"%s\", expected\n\"%s\"", what, actual ? actual : "(null)", expected ? expected : "(null)");
}

void test_check_contains(td_loc at, const char *what, const char *text, const char *part) {
  if (!text || !strstr(text, part)) test_fail(at, "%s lacks \"%s\":\n%s", what, part, text ? text : "(null)");
}

void test_check_bytes(td_loc at, const char *what, const void *actual, const void *expected, size_t count) {
  if (count == 0 || !memcmp(actual, expected, count)) return;
  const unsigned char *a = actual, *e = expected;
  size_t first = 0, different = 0;
  for (size_t i = 0; i < count; i++)
    if (a[i] != e[i] && different++ == 0) first = i;
  test_fail(at, "%s differs in %zu of %zu bytes; byte %zu is 0x%02x, expected 0x%02x", what, different, count, first,
            a[first], e[first]);
}

void test_check_status(td_loc at, const char *what, td_status actual, td_status expected, const char *part) {
  if (actual != expected)
    test_fail(at, "%s\ngave status %d, expected %d: %s", what, actual, expected, test_error.message);
  else test_check_contains(at, "the message", test_error.message, part);
}
