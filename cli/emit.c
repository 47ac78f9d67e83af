#include <stdio.h>
#include <stdlib.h>

#include "cli/job.h"

static const cli_option options[] = {
    {"--target", "TARGET",
     "ir, lowered[:TARGET][@PASS], sm_80, sm_90a (the default), sm_100, sm_120, opencl or opencl-intel"},
    {0}};

static cli_exit emit(const cli_line *line) {
  const cli_job *job = cli_load_job(line, CLI_SHAPES_ONLY);
  const char *target = cli_value(line, "--target");
  char *text;
  cli_check(td_emit_with(job->kernel, job->args, target ? target : "sm_90a", &text, &job->options, &cli_error));
  fputs(text, stdout);
  free(text);
  return CLI_SUCCESS;
}

const cli_command cli_emit = {
    .name = "emit",
    .words = CLI_JOB_WORDS,
    .summary = "Print a kernel's IR, or its source for a target",
    .details = "It needs no device. `--target ir` prints a .td file, which every command takes as its KERNEL.\n",
    .options = {options, cli_config_options, cli_job_options},
    .main = emit,
};
