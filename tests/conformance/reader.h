/* Reads the files of recorded cases. tests/pallas-cases/README.md gives their grammar. */
#ifndef TESTS_CONFORMANCE_READER_H
#define TESTS_CONFORMANCE_READER_H

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

typedef struct token {
  char text[32];
} token;

/* The first fault sticks, and later reads give zeros, so a grammar checks `fault` once, at its end. */
typedef struct reader {
  FILE *file;
  token next; /* empty at the end of the file and after a fault */
  char fault[160];
} reader;

/* False if the file cannot be opened. */
bool reader_open(reader *in, const char *path);
void reader_close(reader *in);
__attribute__((format(printf, 2, 3))) void reader_fail(reader *in, const char *format, ...);

static inline bool reader_at_end(const reader *in) { return !in->next.text[0]; }
token read_token(reader *in);
/* Takes the next token if it is `word`. */
bool accept_word(reader *in, const char *word);
void expect_word(reader *in, const char *word);
/* The place of the next token in `words`, which ends with NULL. */
int read_choice(reader *in, const char *const *words);
/* An integer from `low` to `high`; `low` after a fault. */
int32_t read_between(reader *in, int32_t low, int32_t high);
static inline int32_t read_int(reader *in) { return read_between(in, INT32_MIN, INT32_MAX); }
float read_float(reader *in);
/* A count up to `capacity`, then that many integers, none below `low`. Returns the count. */
int read_list(reader *in, int capacity, int32_t low, int64_t *values);
/* The product of the extents, which a case must keep small. */
int64_t count_elements(reader *in, int rank, const int64_t *shape);

#endif
