#include "tandem/tune.h"

#include <float.h>
#include <math.h>
#include <stdio.h>

#include "cli/files.h"
#include "cli/job.h"
#include "core/base/system.h"

static const cli_option options[] = {
    {"--space", "CONFIGS", "a product such as 'bm=64,128 stages=3,4'; repeat it, or use ';', for a list"},
    {"--key", "SIZES", "the sizes that make a bucket, such as m,n; default: all"},
    {"--file", "FILE", "the tuning file; default: TANDEM_TUNING, else one in the cache"},
    {"--budget", "SECONDS", "start no further config after this long; default 60"},
    {"--jobs", "N", "compiles at once; default: one for each core"},
    {0}};

static cli_exit tune(const cli_line *line) {
  td_text space = {.arena = &cli_arena};
  for (int n = 0; cli_value_at(line, "--space", n); n++) td_append(&space, "%s;", cli_value_at(line, "--space", n));
  if (!space.data) cli_fail(CLI_BAD_USAGE, "tune needs configs to try, as in --space 'bm=64,128 stages=3,4'");
  const cli_job *job = cli_load_job(line, CLI_ELEMENTS);
  const char *file = cli_has(line, "--file") ? cli_value(line, "--file") : td_environment("TANDEM_TUNING");
  if (file) cli_claim_output(file, CLI_TUNING_FILE, "the timings");
  double budget = cli_has(line, "--budget") ? fmax(cli_real(line, "--budget", 0), DBL_MIN) : 0; /* 0 is the default */
  td_tune_report *tuning;
  td_status status =
      td_tune(job->kernel, job->args, &cli_error, .space = space.data, .key = cli_value(line, "--key"), .file = file,
              .budget = budget, .jobs = (int)cli_integer(line, "--jobs", 0, 1, 1024), .report = &tuning,
              .call = &job->options, .on_progress = cli_on_progress, .user = "tuning");
  cli_progress("", 0, 0);
  cli_check(status);
  fputs(tuning->text, stdout);
  cli_exit result = CLI_SUCCESS;
  for (int n = 0; n < tuning->trial_count; n++)
    if (tuning->trials[n]->outcome == TD_TRIAL_WRONG) result = CLI_FINDING;
  td_tune_report_free(tuning);
  return result;
}

const cli_command cli_tune = {
    .name = "tune",
    .words = CLI_JOB_WORDS,
    .summary = "Check and time configs, and keep the timings in a file",
    .details =
        "A name in a config is a parameter of the kernel, or warps, stages, cluster, split, portable or overlap.\n"
        "Configs that the file knows are not timed again. TANDEM_TUNING=FILE makes a program use the fastest.\n"
        "The exit status is 1 if a config gave wrong results.\n",
    .options = {options, cli_mode_options, cli_config_options, cli_job_options},
    .main = tune,
};
