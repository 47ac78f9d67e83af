/* The IR as text, in any of its forms. docs/format.md describes the syntax. */
#ifndef TD_CORE_IR_TEXT_PRINT_H
#define TD_CORE_IR_TEXT_PRINT_H

#include "core/base/text.h"
#include "core/ir/ir.h"

/* Appends to a node's line what the printer cannot know, such as its layout. It starts what it writes with a space. */
typedef void td_annotate_fn(td_text *out, const td_node *node, void *user);

/* `annotate` may be NULL. CONST, SIZE and SCALAR nodes are written where they are used. */
void td_print_ir(td_text *out, const td_ir *ir, td_annotate_fn *annotate, void *user);

/* "[128, 64]", with * for a side of 0; and "f16[128, 64]", or "f16" for rank 0. */
const char *td_shape_text(td_arena *arena, const td_type *type);
const char *td_type_text(td_arena *arena, const td_type *type);
/* The shortest decimal that reads back as these bits; hexadecimal bits for an unusual NaN. */
const char *td_number_text(td_arena *arena, td_dtype dtype, td_bits bits);
/* A scalar made of sizes and scalars, for messages: "cdiv(m, 128)". */
const char *td_expression_text(td_arena *arena, const td_signature *signature, const td_node *node);

#endif
