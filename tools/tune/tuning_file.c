#include "tools/tune/tuning_file.h"

#include <errno.h>
#include <fcntl.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <unistd.h>

#include "core/base/error.h"
#include "core/base/file.h"
#include "core/base/guard.h"

#define FORMAT "tandem tuning "
#define VERSION "1"
#define HEADINGS "# kernel\ttrace\ttarget\tdevice\tbucket\tconfig\tmeasured at\tresult"

enum { LARGEST_FILE = 256 << 20 };

const char *td_result_text(td_arena *arena, const td_trial *trial) {
  if (trial->outcome == TD_TRIAL_TIMED) return td_arena_format(arena, "%.0f ns", fmax(trial->seconds * 1e9, 1));
  return td_arena_format(arena, "%s: %s", trial->outcome == TD_TRIAL_WRONG ? "wrong" : "unfit", trial->reason);
}

bool td_read_result(const char *text, td_trial *trial) {
  bool is_wrong = !strncmp(text, "wrong: ", 7);
  if (is_wrong || !strncmp(text, "unfit: ", 7)) {
    trial->outcome = is_wrong ? TD_TRIAL_WRONG : TD_TRIAL_UNFIT;
    trial->reason = text + 7;
    return true;
  }
  char *unit;
  trial->outcome = TD_TRIAL_TIMED;
  trial->seconds = (double)strtoll(text, &unit, 10) * 1e-9;
  return trial->seconds > 0 && !strcmp(unit, " ns");
}

static int compare_up_to(const td_tuning_record *a, const td_tuning_record *b, td_tuning_column last) {
  int order = 0;
  for (int column = 0; column <= (int)last && !order; column++) order = strcmp(a->columns[column], b->columns[column]);
  return order;
}

bool td_same_bucket(const td_tuning_record *a, const td_tuning_record *b) {
  return !compare_up_to(a, b, TD_COLUMN_BUCKET);
}

static int in_file_order(const void *a, const void *b) { return compare_up_to(a, b, TD_COLUMN_RESULT); }

static void sort(td_tuning_records *records) {
  if (records->count) qsort(records->items, (size_t)records->count, sizeof *records->items, in_file_order);
}

static bool split_line(char *line, td_tuning_record *record) {
  for (int column = 0; column < TD_TUNING_COLUMNS; column++)
    if (!(record->columns[column] = strsep(&line, "\t"))) return false;
  return !line && td_read_result(record->columns[TD_COLUMN_RESULT], &(td_trial){0});
}

/* An editor may have changed the ends of lines, or left blanks there. */
static char *take_line(char **rest) {
  char *line = *rest, *end = line + strcspn(line, "\r\n");
  *rest = end + (*end != 0) + (*end == '\r' && end[1] == '\n');
  while (end > line && (end[-1] == ' ' || end[-1] == '\t')) end--;
  *end = 0;
  return line;
}

static td_status parse(td_arena *arena, const char *path, const char *bytes, td_tuning_records *records,
                       td_error *err) {
  TD_GUARD(arena, err);
  char *rest = td_arena_string(arena, bytes + td_mark_length(bytes, strlen(bytes)));
  td_text comments = {.arena = arena};
  for (int number = 1; *rest; number++) {
    char *line = take_line(&rest);
    if (number == 1 && strncmp(line, FORMAT, strlen(FORMAT)) != 0)
      return td_fail(err, TD_ERR_FILE, "%s is no tuning file: it does not start with \"" FORMAT VERSION "\"", path);
    if (number == 1 && strcmp(line, FORMAT VERSION) != 0)
      return td_fail(err, TD_ERR_FILE, "%s is a tuning file of version %.20s, and this tandem reads version " VERSION,
                     path, line + strlen(FORMAT));
    if (*line == '#' && strcmp(line, HEADINGS) != 0) td_append(&comments, "%s\n", line);
    if (number == 1 || !*line || *line == '#') continue;
    if (!split_line(line, &TD_PUSH(arena, records->items, records->count)))
      return td_fail(err, TD_ERR_FILE,
                     "%s:%d: a line has %d columns with tabs between them, and ends with \"N ns\", \"unfit: ...\" or "
                     "\"wrong: ...\"; delete this one to time its config again",
                     path, number, TD_TUNING_COLUMNS);
  }
  records->comments = comments.data;
  sort(records);
  return TD_OK;
}

td_status td_read_records(td_arena *arena, const char *path, bool must_exist, td_tuning_records *records,
                          td_error *err) {
  *records = (td_tuning_records){0};
  if (!must_exist && access(path, F_OK) && errno == ENOENT) return TD_OK;
  char *bytes;
  size_t size;
  td_status status = td_file_read(path, LARGEST_FILE, &bytes, &size, err);
  if (!status && strlen(bytes) != size)
    status = td_fail(err, TD_ERR_FILE, "%s is no tuning file: it is not text", path);
  if (!status) status = parse(arena, path, bytes, records, err);
  free(bytes);
  if (status) *records = (td_tuning_records){0};
  return status;
}

static void write_record(td_text *out, const td_tuning_record *record) {
  for (int column = 0; column < TD_TUNING_COLUMNS; column++) {
    size_t start = out->length;
    td_append(out, "%s%c", record->columns[column], column + 1 < TD_TUNING_COLUMNS ? '\t' : '\n');
    for (size_t at = start; at + 1 < out->length; at++)
      if ((unsigned char)out->data[at] < ' ') out->data[at] = ' ';
  }
}

static td_status merge(const char *path, bool is_expendable, const td_tuning_records *added, td_error *err) {
  TD_TEMPORARY_ARENA(arena, err);
  td_tuning_records all;
  td_status status = td_read_records(arena, path, false, &all, err);
  if (status && !(status == TD_ERR_FILE && is_expendable)) return status;
  for (int n = 0; n < added->count; n++) {
    int at = 0;
    while (at < all.count && compare_up_to(&all.items[at], &added->items[n], TD_COLUMN_CONFIG)) at++;
    if (at == all.count) TD_PUSH(arena, all.items, all.count) = added->items[n];
  }
  sort(&all);
  td_text out = {.arena = arena};
  td_append(&out, FORMAT VERSION "\n%s" HEADINGS "\n", all.comments ? all.comments : "");
  for (int n = 0; n < all.count; n++) write_record(&out, &all.items[n]);
  return td_file_write(path, is_expendable ? 0600 : 0666, out.data, out.length, err);
}

td_status td_add_records(const char *path, bool is_expendable, const td_tuning_records *added, td_error *err) {
  /* The file is replaced and not rewritten, so the lock is on its folder. */
  const char *slash = strrchr(path, '/');
  char *folder = slash ? strndup(path, (size_t)(slash + 1 - path)) : strdup(".");
  if (!folder) return td_out_of_memory(err);
  int lock = open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
  free(folder);
  while (lock >= 0 && flock(lock, LOCK_EX) && errno == EINTR) continue;
  td_status status = merge(path, is_expendable, added, err);
  if (lock >= 0) close(lock);
  return status;
}
