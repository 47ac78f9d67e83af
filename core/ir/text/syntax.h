/* What the printer and the parser of the text form agree on. */
#ifndef TD_CORE_IR_TEXT_SYNTAX_H
#define TD_CORE_IR_TEXT_SYNTAX_H

#include "core/base/names.h"
#include "core/ir/verify.h"
#include "tandem/trace.h"

enum { TD_TEXT_VERSION = 1, TD_MAX_TEXT = 64 << 20 };

/* The attributes that an op of the traced form may have, beside its flags. */
enum {
  TD_HAS_AXIS = 1 << 0,
  TD_HAS_AXES = 1 << 1,
  TD_HAS_STARTS = 1 << 2,
  TD_HAS_STEPS = 1 << 3,
  TD_HAS_COMBINE = 1 << 4,
  TD_HAS_TEXT = 1 << 5,
  TD_HAS_STORAGE = 1 << 6 /* a fill and transforms */
};

typedef struct td_op_syntax {
  unsigned attributes;
  uint32_t flags;
  int optional_to; /* it has this many arguments, and those that are NULL at the end are not written */
} td_op_syntax;

extern const td_op_syntax td_op_syntaxes[TD_OP_COUNT];

/* The word for the flag 1 << bit, or NULL if it has none. */
const char *td_flag_word(int bit);
/* Indexed by td_transform_kind, and by td_block_arg. */
extern const char *const td_transform_words[4], *const td_block_words[3];

extern const char *const td_preference_words[TD_PREFERENCE_COUNT];
/* Sets the preference of that name; or gives words for what is wrong. */
const char *td_set_preference(td_arena *arena, td_signature *signature, const char *name, int64_t value);

/* A name starts with a letter or _, and goes on with those, digits and dots. */
bool td_is_name_char(int c, bool first);
bool td_is_name(const char *text);
/* Operands, sizes and scalars share one set of names. This gives "an operand", "a size", "a scalar" or NULL. */
const char *td_role_of_name(const td_signature *signature, const char *name);
/* A size named "x.1" is the extent of operand x along axis 1. Gives that axis and operand, or else -1. */
int td_extent_in_name(const char *name, char operand[TD_MAX_NAME + 1]);

#endif
