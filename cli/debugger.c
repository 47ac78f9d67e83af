#include "cli/debugger.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "core/base/integer.h"
#include "interp/findings.h"

typedef enum stop_when { AT_BREAK, AT_NEXT_LINE, AT_NEXT_OP, NEVER } stop_when;

typedef struct debugger {
  td_loc *breaks; /* a file may be the end of a path, or empty for any */
  int break_count;
  td_loc *lines_run; /* until the first stop, in case there is none */
  int line_count;
  stop_when when;
  int64_t to_skip; /* stops to pass before the next prompt */
  bool has_stopped;
  td_pause line_start; /* the first op of the present visit to a line */
  char last_command[256];
} debugger;

static bool same_line(td_loc a, td_loc b) { return a.line == b.line && a.file && b.file && !strcmp(a.file, b.file); }

static bool matches(td_loc wanted, td_loc loc) {
  if (wanted.line != loc.line || !loc.file) return false;
  size_t length = strlen(loc.file), tail = strlen(wanted.file);
  return tail == 0 || (tail <= length && !strcmp(loc.file + length - tail, wanted.file) &&
                       (tail == length || loc.file[length - tail - 1] == '/'));
}

static bool add_break(debugger *self, const char *text) {
  const char *colon = strrchr(text, ':');
  int64_t line[TD_MAX_RANK];
  if (cli_parse_indices(colon ? colon + 1 : text, ',', line) != 1 || line[0] < 1 || line[0] > INT_MAX) return false;
  const char *file = td_arena_format(&cli_arena, "%.*s", colon ? (int)(colon - text) : 0, text);
  TD_PUSH(&cli_arena, self->breaks, self->break_count) = (td_loc){file, (int)line[0]};
  return true;
}

static void print_item_type(const td_item *item) {
  printf("%s: %s%s", item->name, item->is_ref ? "ref " : "", td_dtype_name(item->dtype));
  if (item->shape.rank > 0) fputs(td_coords_text(&cli_arena, &item->shape, "[]"), stdout);
}

static void print_source(td_loc loc) {
  const char *text = td_source_line(&cli_arena, loc);
  if (*text) printf("%5d | %s\n", loc.line, text);
}

static void print_place(td_pause *pause, bool with_source) {
  printf("%s:%d: at grid point %s, after %s", pause->loc.file ? pause->loc.file : "?", pause->loc.line,
         td_coords_text(&cli_arena, &pause->point, "()"), pause->op);
  const td_item *result = td_pause_item(pause, pause->result);
  if (result) {
    printf(" -> ");
    print_item_type(result);
  }
  putchar('\n');
  if (with_source) print_source(pause->loc);
}

static void print_item(td_pause *pause, const char *name) {
  const char *text = td_pause_text(pause, *name ? td_pause_find(pause, name) : pause->result);
  if (text) puts(text);
  else if (*name) printf("nothing here is named \"%s\"; `list` shows what is\n", name);
  else puts("this op made nothing; name a value or a ref");
}

static void list_items(td_pause *pause, bool all) {
  for (int i = 0; i < pause->item_count; i++) {
    const td_item *item = td_pause_item(pause, i);
    if (!item->is_live || !(all || item->name[0] != '%' || item->shape.rank > 0)) continue;
    printf("  ");
    print_item_type(item);
    printf(", from %s at line %d\n", item->op, item->loc.line);
  }
}

static const char help[] = "  step [N]       run one op\n"
                           "  next [N]       run to the first op of another line\n"
                           "  continue [N]   run to a break\n"
                           "  print [NAME]   show a value or a ref; default: what this op made\n"
                           "  list [all]     name the live refs, tiles and named values; with `all`, every scalar too\n"
                           "  break LINE     stop at FILE:LINE too\n"
                           "  where          show this line again\n"
                           "  quit           stop, and write nothing\n"
                           "A first letter will do, and an empty line repeats the last command.\n";

typedef enum outcome { STAY, RESUME, QUIT } outcome;

static outcome resume(debugger *self, stop_when when, const char *count_text) {
  int64_t count[TD_MAX_RANK] = {1};
  if (*count_text && (cli_parse_indices(count_text, ',', count) != 1 || count[0] < 1)) {
    printf("\"%s\" is not a count\n", count_text);
    return STAY;
  }
  self->when = when;
  self->to_skip = count[0] - 1;
  return RESUME;
}

static bool abbreviates(const char *word, const char *command) { return !strncmp(word, command, strlen(word)); }

static outcome obey(debugger *self, td_pause *pause) {
  char word[sizeof self->last_command] = "", argument[sizeof self->last_command] = "";
  if (sscanf(self->last_command, "%255s %255[^\r\n]", word, argument) < 1) return STAY;
  if (abbreviates(word, "step")) return resume(self, AT_NEXT_OP, argument);
  if (abbreviates(word, "next")) return resume(self, AT_NEXT_LINE, argument);
  if (abbreviates(word, "continue")) return resume(self, AT_BREAK, argument);
  if (abbreviates(word, "quit")) return QUIT;
  if (abbreviates(word, "print")) print_item(pause, argument);
  else if (abbreviates(word, "list")) list_items(pause, !strcmp(argument, "all"));
  else if (abbreviates(word, "where")) print_place(pause, true);
  else if (!abbreviates(word, "break")) fputs(help, stdout);
  else if (!add_break(self, argument)) puts("a break is FILE:LINE, or LINE");
  return STAY;
}

static bool prompt(debugger *self, td_pause *pause) {
  outcome next = STAY;
  while (next == STAY) {
    char typed[sizeof self->last_command];
    printf("(tandem) ");
    fflush(stdout);
    if (!fgets(typed, sizeof typed, stdin)) {
      putchar('\n');
      self->when = NEVER;
      return true;
    }
    if (!isatty(STDIN_FILENO)) printf("%.*s\n", (int)strcspn(typed, "\r\n"), typed);
    if (typed[strspn(typed, " \t\r\n")]) memcpy(self->last_command, typed, sizeof typed);
    next = obey(self, pause);
  }
  return next == RESUME;
}

/* A visit to a line ends at another line, at another grid point, or where a loop comes back to its first op. */
static bool starts_a_visit(const td_pause *start, const td_pause *pause) {
  return !same_line(start->loc, pause->loc) || (start->result == pause->result && start->op == pause->op) ||
         memcmp(start->point.at, pause->point.at, sizeof(int64_t) * (size_t)td_larger(pause->point.rank, 0)) != 0;
}

static void note_line(debugger *self, td_loc loc) {
  for (int i = 0; i < self->line_count; i++)
    if (same_line(self->lines_run[i], loc)) return;
  if (loc.file) TD_PUSH(&cli_arena, self->lines_run, self->line_count) = loc;
}

static bool on_op(void *user, td_pause *pause) {
  debugger *self = user;
  if (self->when == NEVER) return true;
  bool is_new_line = starts_a_visit(&self->line_start, pause);
  if (is_new_line) self->line_start = *pause;
  if (is_new_line && !self->has_stopped) note_line(self, pause->loc);

  bool stops = self->when == AT_NEXT_OP || (is_new_line && self->when == AT_NEXT_LINE);
  for (int i = 0; is_new_line && i < self->break_count; i++) stops |= matches(self->breaks[i], pause->loc);
  if (!stops || self->to_skip-- > 0) return true;
  print_place(pause, is_new_line);
  if (!self->has_stopped && isatty(STDIN_FILENO)) puts("step, next, continue, print NAME, list, quit or help");
  self->has_stopped = true;
  return prompt(self, pause);
}

void cli_attach_debugger(const cli_line *line, td_debug *debug) {
  debugger *self = TD_NEW(&cli_arena, debugger, 1);
  for (int i = 0; cli_value_at(line, "--break", i); i++)
    if (!add_break(self, cli_value_at(line, "--break", i)))
      cli_fail(CLI_BAD_USAGE, "--break takes FILE:LINE or LINE, not \"%s\"", cli_value_at(line, "--break", i));
  debug->user = self;
  debug->on_op = on_op;
}

static int compare_lines(const void *left, const void *right) {
  const td_loc *a = left, *b = right;
  int order = strcmp(a->file, b->file);
  return order ? order : (a->line > b->line) - (a->line < b->line);
}

void cli_check_debugger_stopped(const td_debug *debug) {
  debugger *self = debug->user;
  if (self->has_stopped) return;
  if (self->line_count == 0) cli_fail(CLI_BAD_USAGE, "--break was never reached: no op ran");
  qsort(self->lines_run, (size_t)self->line_count, sizeof(td_loc), compare_lines);
  td_text lines = {.arena = &cli_arena};
  for (const td_loc *loc = self->lines_run; loc < self->lines_run + self->line_count; loc++) {
    if (loc > self->lines_run && !strcmp(loc[-1].file, loc->file)) td_append(&lines, ", %d", loc->line);
    else td_append(&lines, "\n  %s:%d", loc->file, loc->line);
  }
  cli_fail(CLI_BAD_USAGE, "--break was never reached; the ops that ran are at%s", lines.data);
}
