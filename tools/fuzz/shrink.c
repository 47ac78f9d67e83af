/* Makes a failing recipe simpler, one edit at a time, for as long as it fails alike. */
#include <string.h>

#include "core/base/system.h"
#include "tools/fuzz/prune.h"
#include "tools/fuzz/trial.h"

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

/* Changes `*recipe`, which starts as the failure's; or gives false. */
typedef bool edit_fn(fuzz_recipe *recipe, const fuzz_result *failure, int edit);

enum { PLACES = FUZZ_LISTS * FUZZ_CHOICES };

/* The config, then each step from the last. */
static bool drop_list(fuzz_recipe *recipe, const fuzz_result *failure, int edit) {
  (void)failure;
  return fuzz_clear_list(recipe, edit ? FUZZ_LISTS - edit : FUZZ_CONFIG);
}

static bool clear_choice(fuzz_recipe *recipe, const fuzz_result *failure, int edit) {
  int list = edit / FUZZ_CHOICES, at = edit % FUZZ_CHOICES;
  recipe->choices[list][at] = 0;
  return failure->taken.choices[list][at] != 0;
}

/* From the results backward, since a cut near them takes most with it. */
static bool add_cut(fuzz_recipe *recipe, const fuzz_result *failure, int edit) {
  int id = FUZZ_CUTS - 1 - edit / FUZZ_CUT_TO_LAST;
  return failure->possible_cuts[id] >> (recipe->cuts[id] = (uint8_t)(FUZZ_CUT_OFF + edit % FUZZ_CUT_TO_LAST)) & 1;
}

/* Tries as many edits at once as there are workers, and goes on from the first of them that still fails. */
static bool try_edits(fuzz_workers *pool, fuzz_result *failure, edit_fn *apply, int count, double deadline) {
  bool has_shrunk = false;
  for (int next = 0; next < count && td_now() < deadline && !fuzz_is_interrupted();) {
    for (; next < count && fuzz_has_idle_worker(pool); next++) {
      fuzz_trial trial = {.recipe = failure->taken};
      if (apply(&trial.recipe, failure, next)) fuzz_submit(pool, next, &trial);
    }
    int64_t edit;
    for (fuzz_result result; fuzz_collect(pool, &edit, &result);) {
      if (edit >= next || !fuzz_fail_alike(&result, failure)) continue;
      next = (int)edit + 1;
      *failure = result;
      has_shrunk = true;
    }
  }
  return has_shrunk;
}

/* Cuts go by the ids of the nodes that the choices draw, so they come last, and half of the time is kept for them. */
void fuzz_shrink(fuzz_workers *pool, fuzz_result *failure, double seconds) {
  double deadline = td_now() + seconds, halfway = deadline - seconds / 2;
  do try_edits(pool, failure, drop_list, FUZZ_LISTS, halfway);
  while (try_edits(pool, failure, clear_choice, PLACES, halfway));
  while (try_edits(pool, failure, add_cut, FUZZ_CUTS * FUZZ_CUT_TO_LAST, deadline)) continue;
}
