/* KERNEL NAME=VALUE..., for every subcommand that takes them. A failure ends the command. */
#ifndef TD_CLI_JOB_H
#define TD_CLI_JOB_H

#include "cli/command.h"
#include "tandem/call.h"

#define CLI_JOB_WORDS "KERNEL NAME=VALUE..."

/* Lists for a cli_command's options. */
extern const cli_option cli_job_options[];    /* --seed, --start */
extern const cli_option cli_mode_options[];   /* --on, --threads */
extern const cli_option cli_config_options[]; /* --warps, --stages, --cluster, --split, --off, --portable ... */

typedef struct cli_output {
  const char *name;
  const char *path; /* NULL if no file was named */
  const td_array *array;
} cli_output;

/* A ready op and a .td file look alike here. */
typedef struct cli_job {
  const char *name; /* as typed */
  td_kernel *kernel;
  const td_arg *args;      /* host arrays, outputs included; those start as zeros */
  td_call_options options; /* from the lists above; `on` is opened only if the subcommand has --on */
  cli_output *outputs;
  int output_count;
} cli_job;

typedef enum cli_job_needs { CLI_SHAPES_ONLY, CLI_ELEMENTS } cli_job_needs;

/* With CLI_SHAPES_ONLY the arrays may have no data. The job lasts until the command ends. */
cli_job *cli_load_job(const cli_line *line, cli_job_needs needs);
/* What cli_mode_options, cli_config_options and --like say. Without --on, `on` is NULL. */
td_call_options cli_call_options(const cli_line *line);
/* The mode without --on. Where that is a GPU and the line needs an interpreter, it is `interp`. */
td_device *cli_default_device(bool needs_interpreter);
/* Writes each output that was given a file. */
void cli_save_outputs(const cli_job *job);

#endif
