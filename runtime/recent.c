#include "runtime/recent.h"

#include <stdlib.h>
#include <string.h>

#include "core/array.h"
#include "tools/tune/choice.h"

enum { SLOT_BITS = 5, MOST_NUMBERS = 48, MOST_ARRAYS = 32 };

typedef struct slot {
  atomic_bool is_busy;
  td_call_key key;
  td_instance *instance;
  const td_variant *variant;
  td_config config;
  int64_t points;
  uint8_t arg_of_operand[TD_MAX_OPERANDS];
  uint64_t numbers[MOST_NUMBERS]; /* the sizes, then the scalars */
} slot;

struct td_recent_calls {
  slot slots[1 << SLOT_BITS];
};

static uint64_t mixed(uint64_t hash, uint64_t word) { return (hash + word) * 0x9e3779b97f4a7c15u; }
static bool try_to_take(atomic_bool *is_busy) { return !atomic_exchange_explicit(is_busy, true, memory_order_acquire); }
static void leave(atomic_bool *is_busy) { atomic_store_explicit(is_busy, false, memory_order_release); }

td_recent_calls *td_recent_calls_new(void) { return calloc(1, sizeof(td_recent_calls)); }

/* Its bytes with their terminator, in whole words. NULL if they would pass `end`. */
static uint64_t *put_name(uint64_t *word, const uint64_t *end, const char *name) {
  for (; word < end; word++) {
    uint64_t packed = 0;
#pragma GCC unroll 8
    for (int n = 0; n < 8; n++, name++) {
      if (!*name) return *word = packed, word + 1;
      packed = packed << 8 | (unsigned char)*name;
    }
    *word = packed;
  }
  return NULL;
}

typedef struct footprints {
  td_footprint of[MOST_ARRAYS];
  int count;
} footprints;

/* All that the facts about an array follow from: its layout, its alignment, and which earlier arrays it meets. */
static uint64_t *put_array(uint64_t *word, const td_array *array, bool data_is_handle, footprints *earlier) {
  td_footprint own = td_footprint_of(array, data_is_handle);
  uint64_t meets = 0, low_bits = td_array_origin(array, data_is_handle) & 0xf;
  for (int n = 0; n < earlier->count; n++) meets = meets << 1 | td_footprints_meet(&own, &earlier->of[n]);
  earlier->of[earlier->count++] = own;
  *word++ = meets << 32 | low_bits << 24 | (uint64_t)array->rank << 16 | (uint64_t)array->dtype << 8 | TD_ARG_ARRAY;
  for (int axis = 0; axis < array->rank; axis++) {
    *word++ = (uint64_t)array->shape[axis];
    *word++ = (uint64_t)array->strides[axis];
  }
  return word;
}

void td_call_key_of(const td_resolved *call, const td_arg *args, td_call_key *key) {
  _Static_assert(sizeof call->config == 3 * sizeof(uint64_t), "the config is three words of the key");
  uint64_t *word = key->words, *last_name = key->words + TD_CALL_KEY_WORDS - (1 + 2 * TD_MAX_RANK);
  bool data_is_handle = td_memory_is_handle(call->memory);
  footprints earlier;
  key->count = earlier.count = 0;
  memcpy(word, &call->config, sizeof call->config);
  word += 3;
  *word++ = (uintptr_t)call->device | !call->memory;
  *word++ = td_tuning_epoch();
  for (const td_arg *arg = args; arg && arg->name; arg++) {
    if (arg->kind == TD_ARG_NEW_ARRAY || !(word = put_name(word, last_name, arg->name))) return;
    if (arg->kind != TD_ARG_ARRAY) *word++ = arg->kind, *word++ = arg->value.u;
    else if (earlier.count < MOST_ARRAYS) word = put_array(word, arg->value.array, data_is_handle, &earlier);
    else return;
  }
  key->count = (int)(word - key->words);
  uint64_t hash = 0;
  while (word > key->words) hash = mixed(hash, *--word);
  key->hash = hash;
}

static slot *take_slot(td_recent_calls *recent, const td_call_key *key) {
  slot *s = recent && key->count ? &recent->slots[key->hash >> (64 - SLOT_BITS)] : NULL;
  return s && try_to_take(&s->is_busy) ? s : NULL;
}

bool td_recall_call(td_recent_calls *recent, const td_call_key *key, const td_arg *args, td_resolved *call) {
  slot *s = take_slot(recent, key);
  if (!s) return false;
  bool found = s->key.count == key->count && !memcmp(s->key.words, key->words, (size_t)key->count * sizeof(uint64_t));
  if (found) {
    const td_signature *signature = call->signature = s->instance->trace.ir->signature;
    call->instance = s->instance;
    call->variant = s->variant;
    call->config = s->config;
    call->points = s->points;
    for (int n = 0; n < signature->operand_count; n++) call->binding.arrays[n] = args[s->arg_of_operand[n]].value.array;
    memcpy(call->binding.sizes, s->numbers, (size_t)signature->size_count * sizeof(uint64_t));
    memcpy(call->binding.scalars, s->numbers + signature->size_count,
           (size_t)signature->scalar_count * sizeof(uint64_t));
  }
  leave(&s->is_busy);
  return found;
}

void td_remember_call(td_recent_calls *recent, const td_call_key *key, const td_arg *args, const td_resolved *call) {
  const td_signature *signature = call->signature;
  if (signature->size_count + signature->scalar_count > MOST_NUMBERS) return;
  for (int n = 0; n < signature->operand_count; n++)
    if (!td_arg_named(args, signature->operands[n].name)) return;
  slot *s = take_slot(recent, key);
  if (!s) return;
  s->key.count = key->count;
  memcpy(s->key.words, key->words, (size_t)key->count * sizeof(uint64_t));
  s->instance = call->instance;
  s->variant = call->variant;
  s->config = call->config;
  s->points = call->points;
  for (int n = 0; n < signature->operand_count; n++)
    s->arg_of_operand[n] = (uint8_t)(td_arg_named(args, signature->operands[n].name) - args);
  memcpy(s->numbers, call->binding.sizes, (size_t)signature->size_count * sizeof(uint64_t));
  memcpy(s->numbers + signature->size_count, call->binding.scalars, (size_t)signature->scalar_count * sizeof(uint64_t));
  leave(&s->is_busy);
}

enum { FORMULA_SLOT_BITS = 3 };

typedef struct formula_slot {
  atomic_bool is_busy;
  bool is_filled;
  td_bits *inputs, *results;
} formula_slot;

struct td_recent_formula {
  const td_formula *formula;
  td_formula_step *inputs; /* its steps that read the binding */
  int input_count;
  formula_slot slots[1 << FORMULA_SLOT_BITS];
};

td_recent_formula *td_recent_formula_new(td_arena *arena, const td_formula *formula) {
  td_recent_formula *recent = TD_NEW(arena, td_recent_formula, 1);
  recent->formula = formula;
  for (const td_formula_step *step = formula->steps; step < formula->steps + formula->step_count; step++)
    if (step->op.op != TD_OP_CONST && !td_is_elementwise(step->op.op))
      TD_PUSH(arena, recent->inputs, recent->input_count) = *step;
  for (int n = 0; n < 1 << FORMULA_SLOT_BITS; n++) {
    recent->slots[n].inputs = TD_NEW(arena, td_bits, recent->input_count);
    recent->slots[n].results = TD_NEW(arena, td_bits, formula->result_count);
  }
  return recent;
}

void td_recent_formula_eval(td_recent_formula *recent, const td_binding *binding, td_bits *results) {
  td_bits inputs[recent->input_count + 1];
  uint64_t hash = 0;
  for (int n = 0; n < recent->input_count; n++) {
    const td_formula_step *step = &recent->inputs[n];
    inputs[n] = step->op.op == TD_OP_SIZE     ? (td_bits)binding->sizes[step->index]
                : step->op.op == TD_OP_SCALAR ? binding->scalars[step->index]
                                              : (td_bits)binding->arrays[step->index]->strides[step->axis];
    hash = mixed(hash, inputs[n]);
  }
  formula_slot *s = &recent->slots[hash >> (64 - FORMULA_SLOT_BITS)];
  if (!try_to_take(&s->is_busy)) {
    td_formula_eval(recent->formula, binding, results);
    return;
  }
  size_t input_bytes = (size_t)recent->input_count * sizeof *inputs;
  if (!s->is_filled || memcmp(s->inputs, inputs, input_bytes) != 0) {
    td_formula_eval(recent->formula, binding, s->results);
    memcpy(s->inputs, inputs, input_bytes);
    s->is_filled = true;
  }
  memcpy(results, s->results, (size_t)recent->formula->result_count * sizeof *results);
  leave(&s->is_busy);
}
