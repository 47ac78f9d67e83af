#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cli/command.h"
#include "core/base/file.h"
#include "core/base/interrupt.h"
#include "core/base/system.h"
#include "tools/fuzz/trial.h"

static const cli_option options[] = {
    {"--on", "MODE", "interp, checked, cuda[:N], opencl[:N] or sim:TARGET"},
    {"--target", "TARGET", "use no device: only generate the code for sm_90a, opencl or the like"},
    {"--compile", NULL, "and pass it through NVRTC"},
    {"--seed", "S", "which series of kernels; default 1"},
    {"--count", "N", "how many; default 100"},
    {"--first", "N", "the number of the first; default 0"},
    {"--largest", "KB", "drop steps from a kernel with more generated source than this, which compiles slowly"},
    {"--budget", "SECONDS", "start no further kernel after this long"},
    {"--jobs", "N", "kernels in progress at once; default: one for each core"},
    {"--timeout", "SECONDS", "a kernel that takes longer has failed; default 120"},
    {"--shrink", "SECONDS", "the most to spend on making each failure smaller; default 60"},
    {"--keep", "N", "how many failures to shrink; default 5"},
    {"--out", "FOLDER", "where to save failures; default fuzz-failures"},
    {0}};

enum { MOST_SAVED = 1000 };

typedef struct failure {
  const char *name;
  fuzz_result result;
  bool is_shrunk;
} failure;

typedef struct campaign {
  const cli_line *line;
  const char *folder;
  uint64_t seed;
  int64_t first, count;
  fuzz_recipe *replays; /* one for each word, or NULL */
  fuzz_workers *workers;
  fuzz_coverage coverage;
  failure *failures;
  int64_t kept, failed, shortened, outcomes[FUZZ_OUTCOME_COUNT];
} campaign;

static fuzz_recipe read_recipe(const char *path) {
  char *text;
  size_t size;
  fuzz_recipe recipe;
  cli_check(td_file_read(path, 1 << 24, &text, &size, &cli_error));
  bool is_found = fuzz_find_recipe(text, &recipe);
  free(text);
  if (!is_found)
    cli_fail(CLI_BAD_USAGE, "%s was not saved by this version of `tandem fuzz`; run it with `tandem diff`", path);
  return recipe;
}

static const char *save(const campaign *c, const char *name, const fuzz_result *result) {
  td_text text = {.arena = &cli_arena};
  td_append(&text, "%s", result->text);
  if (!result->text[0]) fuzz_append_recipe(&text, &result->taken);
  for (const char *line = result->error.message; *line; line += *line == '\n') {
    int length = (int)strcspn(line, "\n");
    td_line(&text, "# %.*s", length, line);
    line += length;
  }
  const char *path = td_arena_format(&cli_arena, "%s/%s.td", c->folder, name);
  if (mkdir(c->folder, 0777) != 0 && errno != EEXIST) cli_check(td_file_error(&cli_error, "create", c->folder));
  cli_check(td_file_write(path, 0666, text.data, text.length, &cli_error));
  return path;
}

static void tally(campaign *c, int64_t index, const fuzz_result *result) {
  td_status status = result->error.status;
  /* A wrong mode or target is no kernel's fault. */
  if (status == TD_ERR_NO_DEVICE || (status == TD_ERR_ARGUMENT && !strstr(result->error.message, "kernel \""))) {
    fuzz_stop_workers(c->workers);
    cli_error = result->error;
    cli_check(status);
  }
  if (status == TD_OK) {
    c->outcomes[result->outcome]++;
    if (result->outcome > FUZZ_TOLERATED) return;
    c->shortened += result->was_shortened;
    fuzz_add_coverage(&c->coverage, &result->coverage);
    return;
  }
  const char *name = c->replays ? c->line->words[index]
                                : td_arena_format(&cli_arena, "%" PRIu64 "-%" PRId64, c->seed, c->first + index);
  if (++c->failed <= MOST_SAVED) TD_PUSH(&cli_arena, c->failures, c->kept) = (failure){name, *result, false};
  if (!c->replays && c->failed <= MOST_SAVED) save(c, name, result);
  const char *message = result->error.message;
  cli_progress("", 0, 0);
  printf("kernel %s failed: %.*s\n", name, (int)(c->replays ? strlen(message) : strcspn(message, "\n")), message);
  fflush(stdout);
}

static void try_all(campaign *c, double deadline) {
  fuzz_result result;
  for (int64_t next = 0, done = 0, index; done < c->count; done++) {
    for (; next < c->count && fuzz_has_idle_worker(c->workers); next++) {
      fuzz_trial trial = {.recipe =
                              c->replays ? c->replays[next] : fuzz_recipe_of(c->seed, (uint64_t)(c->first + next))};
      fuzz_submit(c->workers, next, &trial);
    }
    if (!fuzz_collect(c->workers, &index, &result)) break;
    tally(c, index, &result);
    if (td_now() > deadline) c->count = next;
    cli_progress("kernels", done + 1, c->count);
    if ((done + 1) % 500 == 0 && !isatty(STDERR_FILENO))
      fprintf(stderr, "%" PRId64 " of %" PRId64 " kernels\n", done + 1, c->count);
  }
  cli_progress("", 0, 0);
}

static void shrink(campaign *c, failure *f, double seconds) {
  fuzz_result smallest = f->result, explained;
  f->is_shrunk = true;
  fuzz_shrink(c->workers, &smallest, seconds);
  const char *path = save(c, f->name, &smallest);
  fuzz_trial trial = {.recipe = smallest.taken};
  snprintf(trial.save_as, sizeof trial.save_as, "%s/%s", c->folder, f->name);
  int64_t tag;
  if (smallest.error.status == TD_ERR_DIFFERENT && !fuzz_is_interrupted()) fuzz_submit(c->workers, 0, &trial);
  if (fuzz_collect(c->workers, &tag, &explained) && explained.error.status) smallest = explained;
  td_text word = {.arena = &cli_arena};
  td_append_shell_path(&word, path);
  printf("\nkernel %s, shrunk: %s\nto try it again: tandem fuzz %s\n", f->name, smallest.error.message, word.data);
  fflush(stdout);
}

/* One failure of each kind comes before a second of any. */
static void shrink_failures(campaign *c, int64_t most, double seconds) {
  for (int repeats = 0; repeats < 2; repeats++) {
    for (failure *f = c->failures; most && f && !fuzz_is_interrupted() && f < c->failures + c->kept; f++) {
      bool is_known = f->is_shrunk;
      for (const failure *other = c->failures; other < f && !repeats && !is_known; other++)
        is_known = fuzz_fail_alike(&other->result, &f->result);
      if (is_known) continue;
      shrink(c, f, seconds);
      most--;
    }
  }
}

static void print_count(int64_t count, const char *what) {
  if (count) printf("%" PRId64 " %s\n", count, what);
}

static void print_summary(const campaign *c, bool used_device) {
  int64_t passed = c->outcomes[FUZZ_EXACT] + c->outcomes[FUZZ_TOLERATED];
  if (!c->replays && passed) fuzz_print_coverage(&c->coverage);
  if (used_device)
    printf("%" PRId64 " had equal bits, and %" PRId64 " with ops that cannot be exact kept their tolerance\n",
           c->outcomes[FUZZ_EXACT], c->outcomes[FUZZ_TOLERATED]);
  print_count(c->shortened, "were shortened to fit --largest");
  print_count(c->outcomes[FUZZ_TOO_LARGE], "were passed over as too large");
  print_count(c->outcomes[FUZZ_UNSUPPORTED], "were skipped, since they need what the device lacks");
  print_count(c->outcomes[FUZZ_UNDECIDED],
              "could not be judged, since they differ where no error bound can be derived");
  if (c->failed && !c->replays) printf("the failures are in %s\n", c->folder);
  if (fuzz_is_interrupted()) puts("it was interrupted");
  printf("%" PRId64 " passed, %" PRId64 " failed\n", passed, c->failed);
}

static cli_exit fuzz(const cli_line *line) {
  campaign c = {.line = line,
                .seed = (uint64_t)cli_integer(line, "--seed", 1, 0, INT64_MAX),
                .first = cli_integer(line, "--first", 0, 0, INT32_MAX),
                .count = line->word_count ? line->word_count : cli_integer(line, "--count", 100, 1, INT32_MAX)};
  int jobs = (int)cli_integer(line, "--jobs", td_larger(sysconf(_SC_NPROCESSORS_ONLN), 1), 1, 256);
  int timeout = (int)cli_integer(line, "--timeout", 120, 1, INT32_MAX);
  int64_t seconds = cli_integer(line, "--shrink", 60, 0, INT32_MAX),
          keep = cli_integer(line, "--keep", 5, 0, INT32_MAX);
  c.folder = cli_has(line, "--out") ? cli_value(line, "--out") : "fuzz-failures";
  if (strlen(c.folder) > sizeof((fuzz_trial *)0)->save_as - 64)
    cli_fail(CLI_BAD_USAGE, "the name of --out is too long");
  /* The folder is made at the first failure, which is too late to learn that it cannot be. */
  td_hold_interrupts();
  if (mkdir(c.folder, 0777) == 0) rmdir(c.folder);
  else if (errno != EEXIST && cli_has(line, "--out")) cli_check(td_file_error(&cli_error, "create", c.folder));
  td_release_interrupts();
  if (line->word_count) c.replays = TD_NEW(&cli_arena, fuzz_recipe, line->word_count);
  for (int i = 0; i < line->word_count; i++) c.replays[i] = read_recipe(line->words[i]);

  fuzz_subject subject = {cli_value(line, "--on"), cli_value(line, "--target"), cli_has(line, "--compile"),
                          1024 * cli_integer(line, "--largest", 0, 1, INT32_MAX)};
  if (subject.target ? subject.mode != NULL : subject.compiles)
    cli_fail(CLI_BAD_USAGE, "give either --on, or --target and perhaps --compile");

  c.workers = fuzz_start_workers(jobs, subject, timeout);
  try_all(&c, td_now() + (double)cli_integer(line, "--budget", INT32_MAX, 0, INT32_MAX));
  if (!c.replays && seconds) shrink_failures(&c, keep, (double)seconds);
  fuzz_stop_workers(c.workers);
  print_summary(&c, subject.target == NULL);
  return c.failed ? CLI_FINDING : CLI_SUCCESS;
}

const cli_command cli_fuzz = {
    .name = "fuzz",
    .words = "[SAVED.td...]",
    .summary = "Compare a device with the interpreter on random kernels",
    .details = "Draws valid kernels over the whole language, with their arrays and configs, and demands equal bits. A\n"
               "failure is shrunk and saved as a .td file; name such files to try them again.\n",
    .options = {options},
    .main = fuzz,
};
