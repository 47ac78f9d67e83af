#include "tools/fuzz/recipe.h"

#include <stdlib.h>
#include <string.h>

#define HEADING "# choices 1:"

fuzz_recipe fuzz_recipe_of(uint64_t seed, uint64_t index) {
  uint64_t state = td_next_random(&seed) ^ index << 20;
  int steps = 1 + (int)(td_next_random(&state) % FUZZ_STEPS);
  fuzz_recipe recipe = {0};
  for (int list = 0; list < FUZZ_LISTS; list++) {
    if (list >= FUZZ_FIRST_STEP + steps && list < FUZZ_FIRST_RESULT) continue;
    for (int i = 0; i < FUZZ_CHOICES; i++) recipe.choices[list][i] = (uint16_t)td_next_random(&state);
  }
  return recipe;
}

static int length_of(const uint16_t *list) {
  int count = FUZZ_CHOICES;
  while (count && !list[count - 1]) count--;
  return count;
}

bool fuzz_clear_list(fuzz_recipe *recipe, int list) {
  bool changes = length_of(recipe->choices[list]) > 0;
  memset(recipe->choices[list], 0, sizeof recipe->choices[list]);
  return changes;
}

void fuzz_append_recipe(td_text *out, const fuzz_recipe *recipe) {
  td_append(out, HEADING);
  for (int list = 0; list < FUZZ_LISTS; list++) {
    for (int i = 0, count = length_of(recipe->choices[list]); i < count; i++)
      td_append(out, " %d", recipe->choices[list][i]);
    td_append(out, ";");
  }
  for (int id = 0; id < FUZZ_CUTS; id++)
    if (recipe->cuts[id]) td_append(out, " %d", 4 * id + recipe->cuts[id]);
  td_append(out, "\n");
}

bool fuzz_find_recipe(const char *text, fuzz_recipe *recipe) {
  char *at = strstr(text, HEADING);
  if (!at) return false;
  at += strlen(HEADING);
  *recipe = (fuzz_recipe){0};
  for (int list = 0; list < FUZZ_LISTS; list++, at++) {
    for (int i = 0; i < FUZZ_CHOICES && *at == ' '; i++) recipe->choices[list][i] = (uint16_t)strtoul(at, &at, 10);
    if (*at != ';') return false;
  }
  for (unsigned long cut; *at == ' ' && (cut = strtoul(at, &at, 10)) && cut / 4 < FUZZ_CUTS;)
    recipe->cuts[cut / 4] = cut % 4;
  return true;
}

int fuzz_draw(fuzz_chooser *chooser, int count) {
  int list = chooser->list, at = chooser->used[list]++;
  if (at >= FUZZ_CHOICES) return 0;
  return chooser->taken.choices[list][at] = (uint16_t)(chooser->given->choices[list][at] % count);
}

bool fuzz_chance(fuzz_chooser *chooser, int count) {
  int at = chooser->used[chooser->list];
  if (fuzz_draw(chooser, count) == count - 1) return true;
  if (at < FUZZ_CHOICES) chooser->taken.choices[chooser->list][at] = 0;
  return false;
}
