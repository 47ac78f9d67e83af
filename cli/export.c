#include "tandem/export.h"

#include <stdio.h>

#include "cli/job.h"

static const cli_option options[] = {
    {"--out", "PATH", "write PATH.c and PATH.h"},
    {"--name", "NAME", "of the C function; default: the last part of PATH"},
    {"--targets", "LIST", "default: those of sm_80,sm_90a,sm_100,sm_120 that NVRTC has"},
    {"--tuning", "FILE", "let its fastest configs serve their buckets"},
    {0}};

static cli_exit export_kernel(const cli_line *line) {
  const char *path = cli_value(line, "--out");
  if (!path) cli_fail(CLI_BAD_USAGE, "export needs --out PATH, and writes PATH.c and PATH.h");
  const cli_job *job = cli_load_job(line, CLI_SHAPES_ONLY);
  td_error warning;
  cli_check(td_export(job->kernel, job->args, path, &cli_error, .name = cli_value(line, "--name"),
                      .targets = cli_value(line, "--targets"), .tuning = cli_value(line, "--tuning"),
                      .call = &job->options, .warning = &warning));
  if (warning.status) fprintf(stderr, "tandem: %s\n", warning.message);
  printf("wrote %s.c and %s.h\n", path, path);
  return CLI_SUCCESS;
}

const cli_command cli_export = {
    .name = "export",
    .words = CLI_JOB_WORDS,
    .summary = "Write a kernel as C files that need only the CUDA driver",
    .details = "It needs NVRTC, and no GPU. The values fix dtypes, ranks and block shapes, and the layout that runs "
               "fastest.\n",
    .options = {options, cli_config_options, cli_job_options},
    .main = export_kernel,
};
