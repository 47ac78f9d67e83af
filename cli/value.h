/* The VALUE of NAME=VALUE: a number, a file, or a recipe for an array. A failure ends the command. */
#ifndef TD_CLI_VALUE_H
#define TD_CLI_VALUE_H

#include "cli/job.h"

extern const char cli_value_help[];

/* If `text` is a number, true or false, sets `*arg` to it. */
bool cli_read_number(const char *name, const char *text, td_arg *arg);
/* Whether `text` is a recipe, such as random:f16:128x4096. */
bool cli_is_recipe(const char *text);
/* The array in a file or from a recipe. Random elements depend on `seed`, `name` and their index alone. */
td_array *cli_read_array(const char *name, const char *text, uint64_t seed, cli_job_needs needs);
/* Zeros of the dtype and shape of `like`. */
td_array *cli_zeros(const td_array *like, cli_job_needs needs);
/* A dense host array as NumPy would print it. */
const char *cli_array_text(const td_array *array);

#endif
