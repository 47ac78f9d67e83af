#include "tests/conformance/reader.h"

#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_ELEMENTS = 1 << 24 };

static void advance(reader *in) {
  if (in->fault[0] || fscanf(in->file, "%31s", in->next.text) != 1) in->next.text[0] = '\0';
}

bool reader_open(reader *in, const char *path) {
  *in = (reader){.file = fopen(path, "r")};
  if (in->file) advance(in);
  return in->file != NULL;
}

void reader_close(reader *in) { fclose(in->file); }

void reader_fail(reader *in, const char *format, ...) {
  if (in->fault[0]) return;
  va_list values;
  va_start(values, format);
  vsnprintf(in->fault, sizeof in->fault, format, values);
  va_end(values);
  in->next.text[0] = '\0';
}

token read_token(reader *in) {
  token taken = in->next;
  if (reader_at_end(in)) reader_fail(in, "the file ends inside a case");
  advance(in);
  return taken;
}

bool accept_word(reader *in, const char *word) {
  if (strcmp(in->next.text, word) != 0) return false;
  advance(in);
  return true;
}

void expect_word(reader *in, const char *word) {
  if (!accept_word(in, word)) reader_fail(in, "expected \"%s\", found \"%s\"", word, in->next.text);
}

int read_choice(reader *in, const char *const *words) {
  for (int i = 0; words[i]; i++)
    if (accept_word(in, words[i])) return i;
  reader_fail(in, "expected a word such as \"%s\", found \"%s\"", words[0], in->next.text);
  return 0;
}

int32_t read_between(reader *in, int32_t low, int32_t high) {
  token taken = read_token(in);
  char *end;
  long long value = strtoll(taken.text, &end, 10);
  if (*end || value < low || value > high)
    reader_fail(in, "expected an integer from %d to %d, found \"%s\"", low, high, taken.text);
  return in->fault[0] ? low : (int32_t)value;
}

float read_float(reader *in) {
  token taken = read_token(in);
  char *end;
  float value = strtof(taken.text, &end);
  if (*end) reader_fail(in, "expected a number, found \"%s\"", taken.text);
  return value;
}

int read_list(reader *in, int capacity, int32_t low, int64_t *values) {
  int count = read_between(in, 0, capacity);
  for (int i = 0; i < count; i++) values[i] = read_between(in, low, INT32_MAX);
  return count;
}

int64_t count_elements(reader *in, int rank, const int64_t *shape) {
  int64_t count = 1;
  for (int d = 0; d < rank && !in->fault[0]; d++) {
    count *= shape[d];
    if (count > MAX_ELEMENTS) reader_fail(in, "an array has more than %d elements", MAX_ELEMENTS);
  }
  return in->fault[0] ? 0 : count;
}
