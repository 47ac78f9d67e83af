#include "cli/files.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "cli/command.h"

typedef struct use {
  const char *path, *role;
  cli_format format;
  bool is_output;
} use;

static use *uses;
static int use_count;

void cli_note_input(const char *path, cli_format format, const char *role) {
  if (path) TD_PUSH(&cli_arena, uses, use_count) = (use){path, role, format, false};
}

static const char *base_name(const char *path) { return strrchr(path, '/') ? strrchr(path, '/') + 1 : path; }

/* One spelling for a name in a folder. The name need not exist, and is not followed if it is a link. */
static const char *entry_of(const char *path) {
  char folder[PATH_MAX];
  const char *name = base_name(path);
  if (!realpath(td_arena_format(&cli_arena, "%.*s.", (int)(name - path), path), folder)) return path;
  return td_arena_format(&cli_arena, "%s/%s", folder, name);
}

static bool is_same_file(const char *a, const char *b) {
  struct stat x, y;
  return !stat(a, &x) && !stat(b, &y) && S_ISREG(x.st_mode) && x.st_dev == y.st_dev && x.st_ino == y.st_ino;
}

static void check_against(const use *output, const use *other) {
  bool is_same_entry = !strcmp(entry_of(output->path), entry_of(other->path));
  if (!is_same_entry && !is_same_file(output->path, other->path)) return;
  if (other->is_output)
    cli_fail(CLI_BAD_USAGE, "%s and %s would both be written to %s", other->role, output->role, output->path);
  /* An array is replaced only under its own name. Timings are added to. */
  bool is_in_place = other->format == output->format && (is_same_entry || output->format == CLI_TUNING_FILE);
  if (!is_in_place)
    cli_fail(CLI_BAD_USAGE, "%s would be written to %s, and so replace the file that holds %s; name another",
             output->role, output->path, other->role);
}

/* A name with no ending, or one that is a number, claims no format. */
static void check_ending(const use *output, const char *path) {
  static const char *const endings[] = {
      [CLI_ARRAY_FILE] = " .npy ", [CLI_PAGE_FILE] = " .html .htm ", [CLI_TUNING_FILE] = " .tuning .tsv .txt "};
  const char *name = base_name(path), *ending = strrchr(name, '.'), *allowed = endings[output->format];
  if (!ending || ending == name || !ending[1 + strspn(ending + 1, "0123456789")]) return;
  if (!strcasestr(allowed, td_arena_format(&cli_arena, " %s ", ending)))
    cli_fail(CLI_BAD_USAGE, "%s cannot be written as a %s file, as %s asks; let the name end in %.*s", output->role,
             ending, path, (int)strcspn(allowed + 1, " "), allowed + 1);
}

static void check_name(const use *output) {
  struct stat old;
  char target[PATH_MAX];
  bool exists = !stat(output->path, &old);
  bool is_descriptor = !strncmp(output->path, "/dev/std", 8) || !strncmp(entry_of(output->path), "/proc/", 6);
  bool is_stream = exists && (is_descriptor || !S_ISREG(old.st_mode));
  bool is_read_first = exists && old.st_size > 0 && output->format == CLI_TUNING_FILE; /* which checks its format */
  if (is_stream || is_read_first) return;
  check_ending(output, output->path);
  if (realpath(output->path, target)) check_ending(output, target);
}

void cli_claim_output(const char *path, cli_format format, const char *role) {
  use output = {path, role, format, true};
  for (int n = 0; n < use_count; n++) check_against(&output, &uses[n]);
  check_name(&output);
  TD_PUSH(&cli_arena, uses, use_count) = output;
}
