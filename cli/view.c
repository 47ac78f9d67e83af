#include "tandem/view.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "cli/files.h"
#include "cli/job.h"
#include "core/base/file.h"
#include "tandem/debug.h"

static const cli_option options[] = {
    {"--out", "FILE", "where the page goes; default: the kernel's name, with .html"},
    {"--non-finite", NULL, "also find the op that first made a NaN or an infinity in an output"},
    {0}};

static const char *default_path(const char *kernel) {
  const char *slash = strrchr(kernel, '/'), *name = slash ? slash + 1 : kernel, *dot = strrchr(name, '.');
  return td_arena_format(&cli_arena, "%.*s.html", (int)(dot ? (size_t)(dot - name) : strlen(name)), name);
}

static cli_exit view(const cli_line *line) {
  cli_job *job = cli_load_job(line, CLI_ELEMENTS);
  const char *path = cli_has(line, "--out") ? cli_value(line, "--out") : default_path(job->name);
  cli_claim_output(path, CLI_PAGE_FILE, "the page");
  cli_check(td_file_check_writable(path, &cli_error));
  td_findings *findings = NULL;
  td_debug debug = {.size = sizeof debug,
                    .findings = &findings,
                    .find_non_finite = cli_has(line, "--non-finite"),
                    .on_progress = cli_on_progress};
  td_call_options how = job->options;
  how.debug = &debug;

  char *html = NULL;
  td_status status = td_view_with(job->kernel, job->args, &html, &how, &cli_error);
  cli_progress("", 0, 0);
  int count = td_findings_count(findings);
  td_findings_free(findings);
  if (status == TD_OK) status = td_file_write(path, 0666, html, strlen(html), &cli_error);
  free(html);
  cli_check(status);
  fprintf(stderr, "wrote %s, with %d finding%s\n", path, count, count == 1 ? "" : "s");
  return count ? CLI_FINDING : CLI_SUCCESS;
}

const cli_command cli_view = {
    .name = "view",
    .words = CLI_JOB_WORDS,
    .summary = "Draw a kernel's blocks, padding, findings and memory banks on one HTML page",
    .details = "It runs the kernel in the checked mode, and writes no array. The page needs no other file.\n",
    .options = {options, cli_job_options},
    .main = view,
};
