#include <stdio.h>

#include "cli/debugger.h"
#include "cli/job.h"
#include "cli/value.h"
#include "core/array.h"
#include "core/base/system.h"

static const cli_option options[] = {
    {"--like", "TARGET", "in the interpreter, compute the bits that a target such as sm_90a would"},
    {"--json", NULL, "print the findings as JSON, and nothing else on stdout"},
    {"--non-finite", NULL, "also find the op that first made a NaN or an infinity in an output"},
    {"--at", "I,J", "run only this point of the parallel axes; may repeat"},
    {"--break", "FILE:LINE", "stop there, to step, print and continue; may repeat"},
    {0}};

static bool has_any(const cli_line *line, const char *const *names) {
  while (*names && !cli_has(line, *names)) names++;
  return *names != NULL;
}

/* Some options imply a mode, where --on names none. */
static void choose_mode(const cli_line *line, td_call_options *how) {
  static const char *const need_checks[] = {"--json", "--non-finite", NULL};
  static const char *const need_interpreter[] = {"--like", "--at", "--break", NULL};
  td_device_kind kind = td_device_describe(how->on)->kind;
  bool is_interpreter = kind == TD_DEVICE_INTERP || kind == TD_DEVICE_CHECKED;
  if (!cli_has(line, "--on")) {
    if (has_any(line, need_checks)) cli_check(td_device_open("checked", &how->on, &cli_error));
    else if (has_any(line, need_interpreter)) how->on = cli_default_device(true);
  } else if (cli_has(line, "--non-finite") && kind != TD_DEVICE_CHECKED) {
    cli_fail(CLI_BAD_USAGE, "--non-finite needs --on checked");
  } else if (!is_interpreter && (has_any(line, need_interpreter) || has_any(line, need_checks))) {
    cli_fail(CLI_BAD_USAGE, "--like, --at, --break and --json need --on interp or --on checked");
  }
}

static void choose_points(const cli_line *line, td_debug *debug) {
  int64_t *points = NULL;
  int count = 0;
  for (const char *text; (text = cli_value_at(line, "--at", debug->point_count)); debug->point_count++) {
    int64_t point[TD_MAX_RANK];
    int rank = cli_parse_indices(text, ',', point);
    if (rank < 1 || (debug->point_count > 0 && rank != debug->point_rank))
      cli_fail(CLI_BAD_USAGE, "--at takes one index for each parallel axis, as in 2,0; not \"%s\"", text);
    debug->point_rank = rank;
    for (int axis = 0; axis < rank; axis++) TD_PUSH(&cli_arena, points, count) = point[axis];
  }
  debug->points = points;
}

static void print_line(void *to, const char *text) {
  cli_progress("", 0, 0);
  fprintf(to, "%s\n", text);
}

static void print_findings(const td_findings *findings) {
  for (int i = 0; i < td_findings_count(findings); i++) print_line(stderr, td_findings_at(findings, i)->report);
}

static void print_outputs(const cli_job *job, FILE *to) {
  for (const cli_output *output = job->outputs; output < job->outputs + job->output_count; output++) {
    const char *type = td_arena_format(&cli_arena, "%s%s", td_dtype_name(output->array->dtype),
                                       td_array_shape_text(output->array).text);
    if (output->path) fprintf(stderr, "%s: %s -> %s\n", output->name, type, output->path);
    else fprintf(to, "%s: %s\n%s\n", output->name, type, cli_array_text(output->array));
  }
}

static cli_exit run(const cli_line *line) {
  td_findings *findings = NULL;
  td_debug debug = {.size = sizeof debug, .findings = &findings, .find_non_finite = cli_has(line, "--non-finite")};
  choose_points(line, &debug);
  if (cli_has(line, "--break")) cli_attach_debugger(line, &debug);
  else debug.on_progress = cli_on_progress;

  const cli_job *job = cli_load_job(line, CLI_ELEMENTS);
  FILE *for_people = cli_has(line, "--json") ? stderr : stdout;
  td_call_options how = job->options;
  choose_mode(line, &how);
  how.print = print_line;
  how.print_user = for_people;
  const td_device_info *device = td_device_describe(how.on);
  if (!device->target) how.debug = &debug;

  double started = td_now();
  td_status status = td_call_with(job->kernel, job->args, &how, &cli_error);
  double seconds = td_now() - started;
  cli_progress("", 0, 0);
  if (status == TD_ERR_CANCELLED) return CLI_SUCCESS;

  int count = td_findings_count(findings);
  if (!cli_has(line, "--json")) print_findings(findings);
  else if (status == TD_OK || count > 0) puts(td_findings_json(findings));
  td_findings_free(findings);
  if (count > 0) cli_fail(CLI_FINDING, "%d finding%s; no output was written", count, count == 1 ? "" : "s");
  cli_check(status);
  if (debug.on_op) cli_check_debugger_stopped(&debug);

  cli_save_outputs(job);
  print_outputs(job, for_people);
  fflush(stdout);
  fprintf(stderr, "ran %s%s on %s", debug.point_count ? "part of " : "", job->name, device->mode);
  if (!debug.on_op) fprintf(stderr, " in %.3f s%s", seconds, device->target ? ", compiling and copying included" : "");
  fprintf(stderr, "%s\n", device->kind == TD_DEVICE_CHECKED ? ", with no findings" : "");
  return CLI_SUCCESS;
}

const cli_command cli_run = {
    .name = "run",
    .words = CLI_JOB_WORDS,
    .summary = "Run a kernel, and write each output to the file named for it",
    .details = "An output that is given no file is printed. After a finding, no file is written.\n",
    .options = {cli_mode_options, options, cli_job_options, cli_config_options},
    .main = run,
};
