#include "cli/command.h"

#include <errno.h>
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "core/base/integer.h"
#include "core/base/system.h"

td_arena cli_arena;
td_error cli_error;

struct cli_given {
  const char *name, *value;
};

static const cli_option *find_option(const cli_command *command, const char *name, size_t length) {
  for (int list = 0; list < TD_COUNT(command->options); list++)
    for (const cli_option *option = command->options[list]; option && option->name; option++)
      if (strlen(option->name) == length && !strncmp(option->name, name, length)) return option;
  return NULL;
}

bool cli_offers(const cli_command *command, const char *option) {
  return find_option(command, option, strlen(option)) != NULL;
}

cli_line cli_parse(const cli_command *command, int count, char **args) {
  cli_line line = {.command = command};
  for (int i = 0; i < count; i++) {
    const char *arg = args[i];
    if (arg[0] != '-') {
      if (!command->words) cli_fail(CLI_BAD_USAGE, "%s takes only options, but got \"%s\"", command->name, arg);
      TD_PUSH(&cli_arena, line.words, line.word_count) = arg;
      continue;
    }
    size_t length = strcspn(arg, "=");
    const cli_option *option = find_option(command, arg, length);
    if (!option)
      cli_fail(CLI_BAD_USAGE, "%s has no option %.*s; see tandem %s --help", command->name, (int)length, arg,
               command->name);
    const char *value = arg[length] ? arg + length + 1 : NULL;
    if (value && !option->value) cli_fail(CLI_BAD_USAGE, "%s takes no value", option->name);
    if (!value && option->value) {
      if (++i == count) cli_fail(CLI_BAD_USAGE, "%s needs a value: %s %s", arg, arg, option->value);
      value = args[i];
    }
    TD_PUSH(&cli_arena, line.given, line.given_count) = (struct cli_given){option->name, value ? value : ""};
  }
  return line;
}

const char *cli_value_at(const cli_line *line, const char *option, int index) {
  for (int i = 0; i < line->given_count; i++)
    if (!strcmp(line->given[i].name, option) && index-- == 0) return line->given[i].value;
  return NULL;
}

const char *cli_value(const cli_line *line, const char *option) {
  for (int i = line->given_count - 1; i >= 0; i--)
    if (!strcmp(line->given[i].name, option)) return line->given[i].value;
  return NULL;
}

bool cli_has(const cli_line *line, const char *option) { return cli_value(line, option) != NULL; }

int64_t cli_integer(const cli_line *line, const char *option, int64_t fallback, int64_t least, int64_t most) {
  const char *text = cli_value(line, option);
  if (!text) return fallback;
  char *end;
  errno = 0;
  int64_t value = strtoll(text, &end, 10);
  if (errno || end == text || *end || value < least || value > most)
    cli_fail(CLI_BAD_USAGE, "%s takes a whole number from %" PRId64 " to %" PRId64 ", not \"%s\"", option, least, most,
             text);
  return value;
}

double cli_real(const cli_line *line, const char *option, double fallback) {
  const char *text = cli_value(line, option);
  if (!text) return fallback;
  char *end;
  double value = strtod(text, &end);
  if (end == text || *end || !isfinite(value) || value < 0)
    cli_fail(CLI_BAD_USAGE, "%s takes a number that is 0 or more, not \"%s\"", option, text);
  return value;
}

int cli_parse_indices(const char *text, char separator, int64_t indices[TD_MAX_RANK]) {
  int count = 0;
  while (*text) {
    if (count == TD_MAX_RANK || (count > 0 && *text++ != separator) || *text < '0' || *text > '9') return -1;
    char *end;
    errno = 0;
    indices[count++] = strtoll(text, &end, 10);
    if (errno) return -1;
    text = end;
  }
  return count;
}

void cli_fail(cli_exit status, const char *format, ...) {
  cli_progress("", 0, 0);
  fflush(stdout);
  va_list args;
  va_start(args, format);
  fputs("tandem: ", stderr);
  vfprintf(stderr, format, args);
  fputc('\n', stderr);
  va_end(args);
  exit((int)status);
}

static cli_exit exit_status(td_status status) {
  switch (status) {
  case TD_ERR_FINDING:
  case TD_ERR_DIFFERENT: return CLI_FINDING;
  case TD_ERR_KERNEL:
  case TD_ERR_ARGUMENT:
  case TD_ERR_FILE:
  case TD_ERR_UNSUPPORTED: return CLI_BAD_USAGE;
  case TD_ERR_NO_DEVICE: return CLI_NO_DEVICE;
  default: return CLI_BROKEN;
  }
}

void cli_check(td_status status) {
  if (status != TD_OK) cli_fail(exit_status(status), "%s", cli_error.message);
}

void cli_progress(const char *label, int64_t done, int64_t total) {
  static bool is_shown;
  static double first_time;
  static int64_t first_done;
  if (!isatty(STDERR_FILENO) || (total == 0 && !is_shown)) return;
  if (!is_shown) {
    first_time = td_now();
    first_done = done;
  }
  fputs("\r\033[K", stderr);
  is_shown = total > 0;
  if (!is_shown) return;
  fprintf(stderr, "%s %.0f%% (%" PRId64 " of %" PRId64 ")", label, 100.0 * (double)done / (double)total, done, total);
  if (done > first_done)
    fprintf(stderr, ", %.0f s left", (td_now() - first_time) * (double)(total - done) / (double)(done - first_done));
}

bool cli_on_progress(void *label, int64_t done, int64_t total) {
  cli_progress(label ? label : "running", done, total);
  return true;
}
