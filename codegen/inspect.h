/* Looking at the IR between two passes. */
#ifndef TD_CODEGEN_INSPECT_H
#define TD_CODEGEN_INSPECT_H

#include "codegen/memory.h"
#include "core/ir/verify.h"

/* The IR's structure, and the rules of the ops that the generator adds. */
td_violation td_verify_lowered(td_compiler *c);
/* The text form, with layouts and the generator's flags and attributes. */
void td_print_lowered(td_text *out, const td_compiler *c);

#endif
