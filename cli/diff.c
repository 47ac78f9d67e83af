#include <stdio.h>
#include <sys/stat.h>

#include "cli/job.h"
#include "core/base/file.h"
#include "tandem/diff.h"
#include "tandem/ops.h"

static const cli_option options[] = {
    {"--exact", NULL, "demand equal bits; the interpreter follows the order of the device's sums"},
    {"--absolute", "X", "allow this difference, in place of the derived tolerance"},
    {"--relative", "X", "and this share of the expected value"},
    {"--ulps", "N", "or this many units in the last place"},
    {"--sample", "N", "compare only what N grid points write"},
    {"--reproducer", "FOLDER", "write this folder if the modes differ"},
    {"--like", "TARGET", "compare the results of a target such as sm_90a, with no device"},
    {"--no-cause", NULL, "do not look for the first op that differs"},
    {0}};

/* A ready op with its values is meant even if a folder has its name. */
static bool names_a_reproducer(const cli_line *line) {
  if (!line->word_count) return false;
  const char *folder = line->words[0];
  bool is_alone = line->word_count == 1, is_op = td_operator_named(folder) != NULL;
  struct stat file;
  if (stat(folder, &file) != 0) {
    if (is_alone && !is_op) cli_check(td_file_error(&cli_error, "read", folder));
    return false;
  }
  if (!S_ISDIR(file.st_mode) || (is_op && !is_alone)) return false;
  if (stat(td_arena_format(&cli_arena, "%s/options.txt", folder), &file) != 0)
    cli_fail(CLI_BAD_USAGE, "the folder %s is no reproducer: it has no options.txt", folder);
  if (!is_alone || cli_has(line, "--seed") || cli_has(line, "--start"))
    cli_fail(CLI_BAD_USAGE, "a reproducer has its own values; to give others, name %s/kernel.td", folder);
  return true;
}

static cli_exit diff(const cli_line *line) {
  td_diff_report *report;
  td_diff_options how = {.size = sizeof how,
                         .exact = cli_has(line, "--exact"),
                         .absolute = cli_real(line, "--absolute", 0),
                         .relative = cli_real(line, "--relative", 0),
                         .ulps = cli_real(line, "--ulps", 0),
                         .sample = cli_integer(line, "--sample", 0, 1, INT64_MAX),
                         .skip_cause = cli_has(line, "--no-cause"),
                         .reproducer = cli_value(line, "--reproducer"),
                         .report = &report,
                         .has_tolerance =
                             cli_has(line, "--absolute") || cli_has(line, "--relative") || cli_has(line, "--ulps")};
  const cli_job *job = names_a_reproducer(line) ? NULL : cli_load_job(line, CLI_ELEMENTS);
  td_call_options call = job ? job->options : cli_call_options(line);
  how.call = &call;
  td_status status = job ? td_diff_with(job->kernel, job->args, &how, &cli_error)
                         : td_diff_replay_with(line->words[0], &how, &cli_error);
  if (status != TD_ERR_DIFFERENT) cli_check(status);
  fputs(report->text, stdout);
  td_diff_report_free(report);
  if (job) cli_save_outputs(job);
  return status ? CLI_FINDING : CLI_SUCCESS;
}

const cli_command cli_diff = {
    .name = "diff",
    .words = CLI_JOB_WORDS,
    .summary = "Run a kernel in the interpreter and on a device, and compare",
    .details =
        "Each element's tolerance is derived from the kernel and its data. On a difference, one grid point runs\n"
        "again to find the first op that differs. `tandem diff FOLDER` replays a reproducer.\n",
    .options = {options, cli_mode_options, cli_config_options, cli_job_options},
    .main = diff,
};
