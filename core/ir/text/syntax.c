#include "core/ir/text/syntax.h"

#include <inttypes.h>
#include <string.h>

#include "core/base/integer.h"
#include "core/ir/rules.h"

const td_op_syntax td_op_syntaxes[TD_OP_COUNT] = {
    [TD_OP_IOTA] = {.attributes = TD_HAS_AXIS},
    [TD_OP_TRANSPOSE] = {.attributes = TD_HAS_AXES},
    [TD_OP_SLICE] = {.attributes = TD_HAS_STARTS | TD_HAS_STEPS},
    [TD_OP_CONCAT] = {.attributes = TD_HAS_AXIS},
    [TD_OP_REDUCE] = {.attributes = TD_HAS_AXIS | TD_HAS_COMBINE},
    [TD_OP_SCAN] = {.attributes = TD_HAS_AXIS | TD_HAS_COMBINE},
    [TD_OP_DOT] = {.flags = TD_FLAG_TF32 | TD_FLAG_FAST_ACCUM},
    [TD_OP_SCRATCH] = {.attributes = TD_HAS_STORAGE | TD_HAS_COMBINE, .flags = TD_FLAG_LOCAL},
    [TD_OP_REQUIRE] = {.attributes = TD_HAS_TEXT},
    [TD_OP_PRINT] = {.attributes = TD_HAS_TEXT},
    [TD_OP_ASSERT] = {.attributes = TD_HAS_TEXT},
    [TD_OP_AXIS] = {.flags = TD_FLAG_GRID_AXIS | TD_FLAG_REDUCTION},
    [TD_OP_BLOCK] = {.attributes = TD_HAS_STORAGE},
    [TD_OP_START] = {.attributes = TD_HAS_AXIS},
    [TD_OP_VIEW] = {.attributes = TD_HAS_AXES | TD_HAS_STEPS},
    [TD_OP_LOAD] = {.optional_to = 2},
    [TD_OP_STORE] = {.optional_to = 3},
    [TD_OP_ATOMIC] = {.attributes = TD_HAS_COMBINE, .optional_to = 4},
};

const char *const td_transform_words[] = {NULL, "tile", "transpose", "swizzle"};
const char *const td_block_words[] = {"shape", "index", "offset"};

#define X(id, name, most) #name,
const char *const td_preference_words[] = {TD_PREFERENCES(X)};
#undef X

const char *td_set_preference(td_arena *arena, td_signature *signature, const char *name, int64_t value) {
#define X(id, name, most) most,
  static const int largest[] = {TD_PREFERENCES(X)};
#undef X
  int which = 0;
  while (which < TD_PREFERENCE_COUNT && strcmp(name, td_preference_words[which]) != 0) which++;
  TD_RULE(which < TD_PREFERENCE_COUNT, "\"%.40s\" is none of warps, stages, cluster, split and overlap", name);
  TD_RULE(value >= 0 && value <= largest[which], "%s must be from 0 to %d, not %" PRId64, name, largest[which], value);
  TD_RULE(which != TD_PREFER_WARPS || value == 0 || td_is_power_of_two(value), "warps must be a power of two");
  signature->preferences[which] = (int32_t)value;
  return NULL;
}

const char *td_flag_word(int bit) {
  switch (1u << bit) {
  case TD_FLAG_TF32: return "tf32";
  case TD_FLAG_FAST_ACCUM: return "fast_accum";
  case TD_FLAG_GRID_AXIS: return "sequential";
  case TD_FLAG_REDUCTION: return "reduction";
  case TD_FLAG_FILL_STATED: return "filled";
  case TD_FLAG_LOCAL: return "local";
  case TD_FLAG_FIRST: return "first";
  case TD_FLAG_LAST: return "last";
  default: return NULL;
  }
}

bool td_is_name_char(int c, bool first) {
  if ((c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || c == '_') return true;
  return !first && ((c >= '0' && c <= '9') || c == '.');
}

bool td_is_name(const char *text) {
  int length = 0;
  while (text && length <= TD_MAX_NAME && td_is_name_char(text[length], length == 0)) length++;
  return length > 0 && length <= TD_MAX_NAME && !text[length];
}

const char *td_role_of_name(const td_signature *signature, const char *name) {
  if (td_find_operand(signature, name) >= 0) return "an operand";
  if (td_find_symbol(signature->sizes, signature->size_count, name) >= 0) return "a size";
  return td_find_symbol(signature->scalars, signature->scalar_count, name) >= 0 ? "a scalar" : NULL;
}

int td_extent_in_name(const char *name, char operand[TD_MAX_NAME + 1]) {
  size_t length = strlen(name);
  int axis = length > 2 && name[length - 2] == '.' ? name[length - 1] - '0' : -1;
  if (axis < 0 || axis >= TD_MAX_RANK) return -1;
  memcpy(operand, name, length - 2);
  operand[length - 2] = '\0';
  return axis;
}
