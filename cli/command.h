/* What a subcommand is made of, and how it reads its options and ends. Each one is a file and a row of cli/main.c. */
#ifndef TD_CLI_COMMAND_H
#define TD_CLI_COMMAND_H

#include "core/base/text.h"
#include "tandem/base.h"

typedef enum cli_exit {
  CLI_SUCCESS = 0,
  CLI_FINDING = 1,   /* or a difference */
  CLI_BAD_USAGE = 2, /* or bad input */
  CLI_NO_DEVICE = 3,
  CLI_BROKEN = 4 /* memory ran out, or the device or tandem itself failed */
} cli_exit;

/* A list of options ends with a NULL name. */
typedef struct cli_option {
  const char *name;  /* "--on" */
  const char *value; /* "MODE", or NULL for a switch */
  const char *help;
} cli_option;

/* A command line, after the subcommand's name. Every option in it is one of the subcommand's. */
typedef struct cli_line {
  const struct cli_command *command;
  const char **words; /* all that is not an option */
  int word_count;
  struct cli_given *given;
  int given_count;
} cli_line;

typedef struct cli_command {
  const char *name;
  const char *words;            /* "KERNEL NAME=VALUE..."; NULL if it takes none */
  const char *summary;          /* one short line */
  const char *details;          /* for its --help: lines that end in newlines */
  const cli_option *options[4]; /* its own list, and shared ones from cli/job.h */
  cli_exit (*main)(const cli_line *line);
} cli_command;

cli_line cli_parse(const cli_command *command, int count, char **args);
bool cli_offers(const cli_command *command, const char *option);

bool cli_has(const cli_line *line, const char *option);
/* The last value given, or NULL. */
const char *cli_value(const cli_line *line, const char *option);
/* For an option that may repeat; NULL past the last. */
const char *cli_value_at(const cli_line *line, const char *option, int index);
int64_t cli_integer(const cli_line *line, const char *option, int64_t fallback, int64_t least, int64_t most);
double cli_real(const cli_line *line, const char *option, double fallback);
/* Reads up to TD_MAX_RANK indices with `separator` between them, and returns how many; -1 if `text` is not that. */
int cli_parse_indices(const char *text, char separator, int64_t indices[TD_MAX_RANK]);

/* Memory that lasts until the command ends. What it points at needs no freeing either. */
extern td_arena cli_arena;

/* Prints "tandem: " and the message, and exits. */
_Noreturn void cli_fail(cli_exit status, const char *format, ...) TD_PRINTF(2);
/* cli_check(td_call(kernel, args, &cli_error)) exits, with the message and the status that fits, if the call fails. */
extern td_error cli_error;
void cli_check(td_status status);

/* Shows "label 42% (21 of 50), 3 s left" on stderr if that is a terminal. A `total` of 0 wipes the line. */
void cli_progress(const char *label, int64_t done, int64_t total);
/* The same as an on_progress callback. A NULL label is "running". */
bool cli_on_progress(void *label, int64_t done, int64_t total);

#endif
