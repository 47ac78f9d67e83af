/* Cuts that make a drawn kernel smaller and leave the rest of it as it was, which no change to its recipe can do. */
#ifndef TD_TOOLS_FUZZ_PRUNE_H
#define TD_TOOLS_FUZZ_PRUNE_H

#include "core/ir/ir.h"
#include "tools/fuzz/recipe.h"

/* A cut is 0 for none. It drops an effect, or puts something simpler in a tile's place. */
typedef enum fuzz_cut { FUZZ_CUT_OFF = 1, FUZZ_CUT_TO_FIRST, FUZZ_CUT_TO_LAST } fuzz_cut;

/* Makes the recipe's cuts in the canonical trace that it drew, and drops what then has no use, operands too. No cut can
   add a race or a read of unwritten memory. `possible` gets a bit for each further cut, by the same ids. */
void fuzz_prune(td_ir *traced, const fuzz_recipe *recipe, uint8_t possible[FUZZ_CUTS]);

#endif
