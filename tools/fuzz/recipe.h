/* A random kernel, its arrays and its config, as the list of choices that draws them. Every choice is simplest at 0,
   and any numbers are valid choices, so a failure shrinks by making numbers smaller. Each step has a list of its own,
   which keeps a change to one step from redrawing the others. */
#ifndef TD_TOOLS_FUZZ_RECIPE_H
#define TD_TOOLS_FUZZ_RECIPE_H

#include "core/base/random.h"
#include "core/base/text.h"
#include "tandem/base.h"

enum { FUZZ_STEPS = 10, FUZZ_RESULTS = 4, FUZZ_CHOICES = 192, FUZZ_CUTS = 1024 };
enum { FUZZ_CONFIG, FUZZ_GRID, FUZZ_FIRST_STEP, FUZZ_FIRST_RESULT = FUZZ_FIRST_STEP + FUZZ_STEPS };
enum { FUZZ_OUTLINE = FUZZ_FIRST_RESULT + FUZZ_RESULTS, FUZZ_LISTS };

typedef struct fuzz_recipe {
  uint16_t choices[FUZZ_LISTS][FUZZ_CHOICES];
  uint8_t cuts[FUZZ_CUTS]; /* made afterwards, by the id of a node; see tools/fuzz/prune.h */
} fuzz_recipe;

/* Kernel number `index` of a seed, the same on every machine. */
fuzz_recipe fuzz_recipe_of(uint64_t seed, uint64_t index);
/* Makes each choice of one list the simplest. False if all were. */
bool fuzz_clear_list(fuzz_recipe *recipe, int list);

/* One comment line, which a .td file can carry. fuzz_find_recipe looks for it anywhere in `text`. */
void fuzz_append_recipe(td_text *out, const fuzz_recipe *recipe);
bool fuzz_find_recipe(const char *text, fuzz_recipe *recipe);

/* Reads choices from a recipe, and records them as they were taken: in range, and 0 where they made no difference. */
typedef struct fuzz_chooser {
  const fuzz_recipe *given;
  fuzz_recipe taken;
  int list, used[FUZZ_LISTS];
} fuzz_chooser;

/* From 0 to count - 1. */
int fuzz_draw(fuzz_chooser *chooser, int count);
/* True once in `count` times. */
bool fuzz_chance(fuzz_chooser *chooser, int count);

#endif
