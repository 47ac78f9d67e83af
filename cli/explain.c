#include <stdio.h>
#include <stdlib.h>

#include "cli/job.h"

static const cli_option options[] = {{"--target", "TARGET", "sm_80, sm_90a, sm_100, sm_120, opencl or opencl-intel"},
                                     {0}};

static cli_exit explain(const cli_line *line) {
  const cli_job *job = cli_load_job(line, CLI_SHAPES_ONLY);
  char *text;
  cli_check(td_explain_with(job->kernel, job->args, cli_value(line, "--target"), &text, &job->options, &cli_error));
  fputs(text, stdout);
  free(text);
  return CLI_SUCCESS;
}

const cli_command cli_explain = {
    .name = "explain",
    .words = CLI_JOB_WORDS,
    .summary = "Say what the compiler did and why, and how to avoid each slow path",
    .details = "The target is that of the device, or sm_90a where there is none. Registers and spills need NVRTC.\n",
    .options = {options, cli_mode_options, cli_config_options, cli_job_options},
    .main = explain,
};
