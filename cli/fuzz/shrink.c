/* Makes a failing recipe simpler, one edit at a time, for as long as it fails alike. */
#include <string.h>

#include "cli/command.h"
#include "cli/fuzz/trial.h"

/* The letters at the head of a message, past its source line: a fault's numbers change as its kernel shrinks. */
static void gist_of(const fuzz_result *result, char *gist, size_t size) {
  const char *message = result->error.message, *kernel = strstr(message, "kernel \"");
  size_t length = 0;
  for (const char *c = kernel ? kernel : message; *c && *c != '\n' && *c != '%' && length + 1 < size; c++)
    if (*c >= 'a' && *c <= 'z') gist[length++] = *c;
  gist[length] = '\0';
}

bool fuzz_fail_alike(const fuzz_result *a, const fuzz_result *b) {
  char first[64], second[64];
  gist_of(a, first, sizeof first);
  gist_of(b, second, sizeof second);
  return a->error.status == b->error.status && (a->error.status == TD_ERR_DIFFERENT || strcmp(first, second) == 0);
}

typedef enum edit_kind { CLEAR_LIST, CLEAR_TAIL, CLEAR_CHOICE, HALVE_CHOICE, EDIT_KINDS } edit_kind;

enum { PLACES = FUZZ_LISTS * FUZZ_CHOICES, EDITS = EDIT_KINDS * PLACES };

/* The boldest edits come first, and those to later steps before those to earlier ones. False if nothing changes. */
static bool apply_edit(fuzz_recipe *recipe, int edit) {
  uint16_t *list = recipe->choices[FUZZ_LISTS - 1 - edit % PLACES / FUZZ_CHOICES];
  int at = edit % FUZZ_CHOICES, left = 0;
  for (int i = at; i < FUZZ_CHOICES; i++) left += list[i] != 0;
  edit_kind kind = (edit_kind)(edit / PLACES);
  if (kind == CLEAR_LIST ? at > 0 || !left : !list[at]) return false;
  /* A tail is cleared only where that halves what is left, or thereabouts. */
  if ((kind == CLEAR_TAIL && (at == 0 || left < 2 || (at > 1 && !td_is_power_of_two(left)))) ||
      (kind == HALVE_CHOICE && list[at] < 2))
    return false;
  if (kind <= CLEAR_TAIL) memset(list + at, 0, (size_t)(FUZZ_CHOICES - at) * sizeof *list);
  else list[at] = kind == CLEAR_CHOICE ? 0 : list[at] / 2;
  return true;
}

/* Tries as many edits from `*next` on as there are workers, and keeps the first that still fails. */
static bool try_edits(fuzz_workers *workers, fuzz_result *failure, int *next) {
  for (; *next < EDITS && fuzz_has_idle_worker(workers); ++*next) {
    fuzz_trial trial = {.recipe = failure->taken};
    if (apply_edit(&trial.recipe, *next)) fuzz_submit(workers, *next, &trial);
  }
  int64_t edit, best = EDITS;
  for (fuzz_result result; fuzz_collect(workers, &edit, &result);) {
    if (edit > best || !fuzz_fail_alike(&result, failure)) continue;
    best = edit;
    *failure = result;
  }
  if (best < EDITS) *next = (int)best + 1;
  return best < EDITS;
}

void fuzz_shrink(fuzz_workers *workers, fuzz_result *failure, double seconds) {
  double deadline = cli_now() + seconds;
  for (bool has_shrunk = true; has_shrunk;) {
    has_shrunk = false;
    for (int next = 0; next < EDITS && cli_now() < deadline;) has_shrunk |= try_edits(workers, failure, &next);
  }
}
