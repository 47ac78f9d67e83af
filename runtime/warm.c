#include "runtime/warm.h"

#include <string.h>
#include <sys/mman.h>

#include "core/array.h"
#include "runtime/options.h"

enum { SET_BITS = 4, WAYS = 4, SLOT_WORDS = 960, MOST_ARRAYS = 32, LAYOUT_WORDS = 2 * TD_MAX_RANK };
/* A slot's state is a sum of these. */
enum { WRITER = 1, READER = 2 };

/* Where an operand's array comes from. */
typedef struct operand_source {
  uint8_t arg, rank, dtype;
  bool has_layout; /* it is a new array, or a planned view of the argument, and the slot holds its shape and strides */
} operand_source;

typedef struct slot {
  atomic_int state;
  int key_count;
  td_instance *instance; /* pinned */
  td_boxed_form *form;
  const td_variant *variant;
  td_config config;
  int64_t points;
  td_operand_sets operands;
  operand_source sources[TD_MAX_OPERANDS];
  uint64_t words[SLOT_WORDS]; /* the key, the sizes, the scalars, the launch's scalars, and the layouts */
} slot;

/* It is set-associative, so that a few calls whose hashes collide can all stay. */
struct td_warm_calls {
  struct set {
    _Atomic uint64_t hashes[WAYS]; /* a hint: only the slot's key counts */
    atomic_uint written;
  } sets[1 << SET_BITS];
  slot slots[1 << SET_BITS][WAYS];
};

static _Atomic uint64_t epoch;

void td_forget_warm_calls(void) { epoch++; }

/* Mapped, so that a kernel pays only for the pages of the slots that it fills. */
td_warm_calls *td_warm_calls_new(void) {
  void *pages = mmap(NULL, sizeof(td_warm_calls), PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  return pages == MAP_FAILED ? NULL : pages;
}

void td_warm_calls_free(td_warm_calls *warm) {
  if (warm) munmap(warm, sizeof *warm);
}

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

/* An array's layout, its alignment, and how far it lies from each earlier array that it meets. */
static uint64_t *put_array(uint64_t *word, const td_array *array, bool data_is_handle, footprints *earlier) {
  td_footprint own = td_footprint_of(array, data_is_handle);
  uint64_t *header = word++, meets = 0, low_bits = td_array_origin(array, data_is_handle) & 0xf;
  for (int n = 0; n < earlier->count; n++) {
    if (!td_footprints_meet(&own, &earlier->of[n])) continue;
    meets |= (uint64_t)1 << n;
    *word++ = own.begin - earlier->of[n].begin;
  }
  earlier->of[earlier->count++] = own;
  *header = meets << 32 | low_bits << 24 | (uint64_t)array->rank << 16 | (uint64_t)array->dtype << 8 | TD_ARG_ARRAY;
  for (int axis = 0; axis < array->rank; axis++) {
    *word++ = (uint64_t)array->shape[axis];
    *word++ = (uint64_t)array->strides[axis];
  }
  return word;
}

void td_call_key_of(const td_resolved *call, const td_arg *args, bool is_planned, td_call_key *key) {
  _Static_assert(sizeof call->config == 3 * sizeof(uint64_t), "the config is three words of the key");
  uint64_t *word = key->words, *last_name = key->words + TD_CALL_KEY_WORDS - (2 + MOST_ARRAYS + LAYOUT_WORDS);
  bool data_is_handle = td_memory_is_handle(call->memory);
  footprints earlier;
  key->count = earlier.count = 0;
  memcpy(word, &call->config, sizeof call->config);
  word += 3;
  *word++ = (uintptr_t)call->device | (uintptr_t)is_planned << 1 | !call->memory;
  *word++ = epoch;
  for (const td_arg *arg = args; arg && arg->name; arg++) {
    if (!(word = put_name(word, last_name, arg->name))) return;
    if (arg->kind == TD_ARG_NEW_ARRAY) *word++ = arg->kind;
    else if (arg->kind != TD_ARG_ARRAY) *word++ = (uint64_t)td_is_default(arg) << 8 | arg->kind, *word++ = arg->value.u;
    else if (earlier.count < MOST_ARRAYS) word = put_array(word, arg->value.array, data_is_handle, &earlier);
    else return;
  }
  *word++ = 1 << 8; /* no name packs to this */
  for (const char *const *name = call->options.new_outputs; name && *name; name++)
    if (!(word = put_name(word, last_name, *name))) return;
  key->count = (int)(word - key->words);
  uint64_t hash = 0;
  while (word > key->words) hash = (hash + *--word) * 0x9e3779b97f4a7c15u;
  key->hash = hash;
}

static const uint64_t *take(const uint64_t *word, void *to, int count) {
  memcpy(to, word, (size_t)count * sizeof *word);
  return word + count;
}

static uint64_t *put(uint64_t *word, const void *from, int count) {
  return (uint64_t *)memcpy(word, from, (size_t)count * sizeof *word) + count;
}

static int launch_scalar_count(const td_resolved *call) {
  return call->variant ? call->variant->program.formula->result_count : 0;
}

static int size_count(const td_resolved *call) { return call->form->boxed->ir->signature->size_count; }

static void read_slot(const slot *s, const td_arg *args, td_resolved *call) {
  const td_signature *signature = call->signature = s->instance->trace.ir->signature;
  td_instance_pin(call->instance = s->instance);
  call->form = s->form;
  call->variant = s->variant;
  call->config = s->config;
  call->points = s->points;
  call->operands = s->operands;
  const uint64_t *word = take(s->words + s->key_count, call->binding.sizes, size_count(call));
  word = take(word, call->binding.scalars, signature->scalar_count);
  word = take(word, call->launch_scalars, launch_scalar_count(call));
  for (int n = 0; n < signature->operand_count; n++) {
    operand_source source = s->sources[n];
    const td_arg *arg = &args[source.arg];
    td_array *own = &call->own[n];
    call->binding.arrays[n] = source.has_layout ? own : arg->value.array;
    if (!source.has_layout) continue;
    *own = arg->kind == TD_ARG_ARRAY ? *arg->value.array : (td_array){.device = call->memory};
    own->dtype = (td_dtype)source.dtype;
    own->rank = source.rank;
    word = take(take(word, own->shape, own->rank), own->strides, own->rank);
  }
}

bool td_recall_call(td_warm_calls *warm, const td_call_key *key, const td_arg *args, td_resolved *call) {
  if (!warm || !key->count) return false;
  uint64_t set = key->hash >> (64 - SET_BITS);
  bool found = false;
  for (int way = 0; way < WAYS && !found; way++) {
    if (atomic_load_explicit(&warm->sets[set].hashes[way], memory_order_relaxed) != key->hash) continue;
    slot *s = &warm->slots[set][way];
    found = !(atomic_fetch_add(&s->state, READER) & WRITER) && s->key_count == key->count &&
            !memcmp(s->words, key->words, (size_t)key->count * sizeof *key->words);
    if (found) read_slot(s, args, call);
    s->state -= READER;
  }
  return found;
}

/* Returns the words that their layouts take. */
static int find_sources(const td_arg *args, const td_resolved *call, operand_source *sources) {
  const td_operand *operands = call->signature->operands;
  int words = 0;
  for (int n = 0; n < call->signature->operand_count; n++) {
    const td_array *array = call->binding.arrays[n];
    const td_arg *arg = td_arg_named(args, operands[n].name);
    if (!arg) arg = td_arg_named(args, operands[operands[n].alias].name);
    bool has_layout = arg->kind != TD_ARG_ARRAY || arg->value.array != array;
    sources[n] = (operand_source){(uint8_t)(arg - args), (uint8_t)array->rank, (uint8_t)array->dtype, has_layout};
    words += has_layout * 2 * array->rank;
  }
  return words;
}

static void write_slot(slot *s, const td_call_key *key, const operand_source *sources, const td_resolved *call) {
  const td_signature *signature = call->signature;
  td_instance_release(s->instance);
  td_instance_pin(s->instance = call->instance);
  s->key_count = key->count;
  s->form = call->form;
  s->variant = call->variant;
  s->config = call->config;
  s->points = call->points;
  s->operands = call->operands;
  uint64_t *word = put(s->words, key->words, key->count);
  word = put(word, call->binding.sizes, size_count(call));
  word = put(word, call->binding.scalars, signature->scalar_count);
  word = put(word, call->launch_scalars, launch_scalar_count(call));
  for (int n = 0; n < signature->operand_count; n++) {
    const td_array *array = call->binding.arrays[n];
    s->sources[n] = sources[n];
    if (sources[n].has_layout) word = put(put(word, array->shape, array->rank), array->strides, array->rank);
  }
}

void td_remember_call(td_warm_calls *warm, const td_call_key *key, const td_arg *args, const td_resolved *call) {
  if (!key->count) return;
  operand_source sources[TD_MAX_OPERANDS];
  int numbers = size_count(call) + call->signature->scalar_count + launch_scalar_count(call);
  if (key->count + numbers + find_sources(args, call, sources) > SLOT_WORDS) return;
  uint64_t set = key->hash >> (64 - SET_BITS), way = warm->sets[set].written++ % WAYS;
  slot *s = &warm->slots[set][way];
  if (!atomic_compare_exchange_strong(&s->state, &(int){0}, WRITER)) return;
  write_slot(s, key, sources, call);
  warm->sets[set].hashes[way] = key->hash;
  s->state -= WRITER;
}
