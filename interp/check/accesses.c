/* Accesses: their ranges, what they read that nothing wrote, and the taints that they load and store. */
#include "core/base/integer.h"
#include "core/ir/ref.h"
#include "interp/check/checker.h"

enum { FATES = TD_SPARE_TILES - 1 };

typedef enum fate { TAKES_PART, PAST_EDGE, OUT_OF_RANGE, MASKED } fate;

/* One execution of an access. */
typedef struct event {
  td_checker *checker;
  td_worker *worker;
  const td_step *step;
  const td_node *node;
  td_memory numbered; /* row-major, with offsets that count elements */
  int64_t count;
  bool is_whole; /* every element takes part */
  bool has_tainted_start;
  bool is_choice_tainted; /* a start or the mask is */
  const uint8_t *fates;   /* NULL if it is whole */
  int origin, described;  /* the last origin that it made, and how many */
} event;

static fate fate_at(const event *e, int64_t n) { return e->fates ? e->fates[n] : TAKES_PART; }

static td_origin origin_here(const event *e, int64_t element) {
  const td_access *access = e->step->access;
  td_origin origin = {.node = e->node, .point = td_grid_point(e->worker), .element = access->is_gather ? element : -1};
  int64_t index[TD_MAX_RANK];
  td_unravel(&e->node->type, element, index);
  for (int d = 0; d < access->rank; d++) {
    origin.starts[d] = (int64_t)td_element_at(e->worker, td_access_dim(e->node, d)[TD_DIM_START], index);
    origin.window[d] = access->window ? td_window_first(e->worker, access->window, d) : 0;
  }
  return origin;
}

/* One origin serves a whole slice. The first few elements of a gather get one each. */
static inline td_taint new_taint(event *e, td_taint_kind kind, int64_t element) {
  if (e->described < (e->step->access->is_gather ? TD_DESCRIBED : 1)) {
    e->described++;
    e->origin = td_new_origin(e->checker, e->node, element);
    e->checker->origins[e->origin] = origin_here(e, element);
  }
  return td_taint_of(kind, e->origin, element);
}

static td_taint taint_of_arg(const event *e, const td_node *arg, int64_t n) {
  td_taint taint = td_is_tainted(e->checker, arg) ? e->checker->taints[arg->id].elements[arg->type.rank ? n : 0] : 0;
  return td_is_suspect(taint) ? taint : 0;
}

static td_taint taint_of_address(const event *e, int64_t n) {
  td_taint taint = 0;
  for (int d = 0; e->has_tainted_start && d < e->step->access->rank; d++)
    taint = td_worse(taint, taint_of_arg(e, td_access_dim(e->node, d)[TD_DIM_START], n));
  return taint;
}

/* An index is counted from the start of the ref, as the kernel wrote it. */
static void record_out_of_range(const event *e, int64_t element, int dim, int64_t low, int64_t high, int64_t count) {
  td_origin origin = origin_here(e, element);
  td_fault fault = td_fault_at(e->worker, TD_FINDING_INDEX_OUT_OF_RANGE, e->node);
  td_place_fault(&fault, &origin, element);
  fault.dim = dim;
  fault.count = count;
  fault.index = (int64_t)((uint64_t)fault.in_array.at[dim] - (uint64_t)low);
  fault.high = (int64_t)((uint64_t)high - (uint64_t)low);
  td_record_fault(&e->worker->arena, &e->worker->faults, &fault);
}

/* An index that is itself tainted is reported for that, or is padding and no fault. */
static void judge_dimension(const event *e, int d, uint8_t *fates, bool is_lost) {
  td_node **dim = td_access_dim(e->node, d);
  int64_t extent = e->numbered.shape[d];
  int64_t low = td_int_of(e->worker, dim[TD_DIM_LOW]->id),
          high = td_smaller(td_int_of(e->worker, dim[TD_DIM_HIGH]->id), extent);
  int64_t ref_low = dim[TD_DIM_REF_LOW] ? td_int_of(e->worker, dim[TD_DIM_REF_LOW]->id) : INT64_MIN;
  int64_t ref_high = dim[TD_DIM_REF_HIGH] ? td_int_of(e->worker, dim[TD_DIM_REF_HIGH]->id) : INT64_MAX;
  int64_t first = 0, count = 0;
  const int64_t *coordinates = td_find_coordinates(e->worker, e->step, d);
  for (int64_t n = 0; n < e->count; n++) {
    int64_t at = coordinates[n];
    if ((at >= low && at >= 0 && at < high) || fates[n] >= OUT_OF_RANGE) continue;
    fates[n] = at >= ref_low && at < ref_high ? PAST_EDGE : OUT_OF_RANGE;
    if (fates[n] == OUT_OF_RANGE && !is_lost && !taint_of_address(e, n) && !count++) first = n;
  }
  if (count) record_out_of_range(e, first, d, ref_low, ref_high, count);
}

/* With no mask and no index that can leave its ref, all that lies outside the box is past the edge. */
static bool judge_by_box(event *e, const td_box *box) {
  for (int d = 0; d < e->step->access->rank; d++)
    if (td_access_dim(e->node, d)[TD_DIM_REF_LOW]) return false;
  if (!box || e->node->args[TD_ACCESS_MASK]) return false;
  e->fates = memset(td_spare(e->worker, FATES), PAST_EDGE, (size_t)e->count);
  if (box->is_empty) return true;
  td_type whole = td_with_dtype(e->node->type, TD_U8), part = td_with_dtype(box->type, TD_U8);
  td_tile_view inside = td_part_in_box(td_dense_tile(td_spare(e->worker, FATES), &whole), box);
  td_copy_tile(&part, &inside, &(td_tile_view){.data = &(char){TAKES_PART}});
  return true;
}

static void judge(event *e) {
  const td_access *access = e->step->access;
  const td_node *mask = e->node->args[TD_ACCESS_MASK];
  uint8_t *fates = memset(td_spare(e->worker, FATES), TAKES_PART, (size_t)e->count);
  if (mask) {
    td_reader holds = td_reader_of(e->checker, mask, td_spare(e->worker, 0));
    for (int64_t n = 0; n < e->count; n++) fates[n] = holds.elements[n * holds.element_step] ? TAKES_PART : MASKED;
  }
  for (int d = 0; d < access->rank; d++)
    judge_dimension(e, d, fates, access->window && e->checker->taints[access->window->id].is_lost);
  e->fates = fates;
}

static const int64_t *numbers_of(const event *e) {
  int64_t *numbers = (int64_t *)(void *)td_spare(e->worker, 1);
  td_find_offsets(e->worker, e->step, &e->numbered, numbers);
  return numbers;
}

static bool is_past_an_edge(td_taint taint) { return td_is_from_padding(taint) || td_kind_of(taint) == TD_UNDEFINED; }

/* Padding may be an index or a mask: it passes to what is loaded, and is a finding only if something is stored by it.
 */
static void check_addresses(const event *e) {
  const td_node *mask = e->node->args[TD_ACCESS_MASK];
  td_sink addresses = {e->checker, e->node, .kind = TD_SINK_ADDRESS},
          masks = {e->checker, e->node, .kind = TD_SINK_CONTROL};
  for (int64_t n = 0; n < e->count; n++) {
    td_taint address = taint_of_address(e, n), steering = taint_of_arg(e, mask, n);
    if (fate_at(e, n) != MASKED && !is_past_an_edge(address)) td_add_to_sink(&addresses, address);
    if (e->node->op != TD_OP_READ && !is_past_an_edge(steering)) td_add_to_sink(&masks, steering);
  }
  td_flush_sink(&addresses);
  td_flush_sink(&masks);
}

/* What an element takes on from its index and its mask. */
static td_taint taint_of_choice(const event *e, int64_t n) {
  td_taint address = fate_at(e, n) == MASKED ? 0 : taint_of_address(e, n);
  td_taint steering = taint_of_arg(e, e->node->args[TD_ACCESS_MASK], n);
  if (!is_past_an_edge(steering) && (e->node->op != TD_OP_READ || td_kind_of(steering) == TD_WRAPPED)) steering = 0;
  return td_worse(is_past_an_edge(address) ? address : 0, steering);
}

static void load_padding(event *e) {
  const td_access *access = e->step->access;
  bool is_unasked = access->window && !(e->node->attrs.flags & TD_FLAG_FILL_STATED) &&
                    !e->checker->taints[access->window->id].is_lost;
  int padded = td_masks_with_padding(e->worker->run, e->node) ? MASKED : PAST_EDGE;
  const uint8_t *first = is_unasked && e->fates ? memchr(e->fates, padded, (size_t)e->count) : NULL;
  if (!first) return;
  td_taint *taints = td_open_taints(e->checker, e->node),
           padding = new_taint(e, TD_PADDING, first - e->fates) - (td_taint)(first - e->fates);
  for (int64_t n = first - e->fates, count = e->count; n < count; n++)
    if (e->fates[n] == padded) taints[n] = access->is_gather ? new_taint(e, TD_PADDING, n) : padding + (td_taint)n;
}

/* No zero makes these harmless. The `other` of a masked load is a select, which drops them. */
static void load_undefined(event *e) {
  const td_node *window = e->step->access->window;
  if (!window || !e->fates || !td_is_undefined_fill(window->origin) || e->checker->taints[window->id].is_lost) return;
  for (int64_t n = 0; n < e->count; n++) {
    if (e->fates[n] != PAST_EDGE && e->fates[n] != MASKED) continue;
    td_open_taints(e->checker, e->node)[n] = new_taint(e, TD_UNDEFINED, n);
  }
}

static void load_choice(const event *e) {
  td_taint *taints = td_open_taints(e->checker, e->node);
  for (int64_t n = 0; n < e->count; n++) taints[n] = td_worse(taints[n], taint_of_choice(e, n));
}

/* In a scratch's own taints, an element that nothing has written. */
#define NEVER_WRITTEN UINT64_MAX

static bool covers_scratch(const event *e) {
  const td_access *access = e->step->access;
  unsigned axes = 0;
  for (int d = 0; d < access->rank; d++) {
    if (e->numbered.shape[d] == 1) continue;
    const td_reach *dim = &access->dims[d];
    if (dim->axis < 0 || dim->step != 1 || e->node->type.shape[dim->axis] != e->numbered.shape[d] || axes >> dim->axis)
      return false;
    axes |= 1u << dim->axis;
  }
  return e->is_whole && e->count == td_type_elements(&access->memory->type);
}

static void load_scratch(event *e) {
  const td_taints *scratch = &e->checker->taints[e->step->access->memory->id];
  if (!scratch->is_unwritten && !scratch->is_tainted) return;
  const int64_t *numbers = covers_scratch(e) ? NULL : numbers_of(e);
  if (!numbers && !scratch->is_unwritten && scratch->is_copy && !td_is_tainted(e->checker, e->node)) {
    td_copy_taints(e->checker, e->node, e->step->access->memory);
    return;
  }
  td_taint *taints = td_open_taints(e->checker, e->node);
  for (int64_t n = 0; n < e->count; n++) {
    if (numbers && numbers[n] == TD_NOWHERE) continue;
    td_taint taint = scratch->is_unwritten ? NEVER_WRITTEN : scratch->elements[numbers ? numbers[n] : n];
    taints[n] = td_worse(taints[n], taint == NEVER_WRITTEN ? new_taint(e, TD_UNWRITTEN, n) : taint);
  }
}

static bool exchanges(const td_node *access) {
  return access->op == TD_OP_UPDATE && !access->attrs.combine && !access->args[TD_ACCESS_EXPECTED];
}

/* Adding a zero of padding atomically changes nothing, wherever it goes. */
static inline td_taint taint_to_store(const event *e, const td_reader *value, int64_t n) {
  td_taint taint = td_worse(td_taint_at(value, n), e->is_choice_tainted ? taint_of_choice(e, n) : 0);
  taint = td_worse(taint, taint_of_arg(e, e->node->args[TD_ACCESS_EXPECTED], n));
  td_op combine = e->node->attrs.combine;
  bool adds = combine == TD_OP_ADD || combine == TD_OP_OR || combine == TD_OP_XOR;
  return adds && td_kind_of(taint) == TD_PADDING && td_is_zero_at(value, n) ? 0 : taint;
}

/* An element's taint after an atomic minimum or maximum. Padding corrupts it only while it is ahead of every real
 * value. */
static td_taint after_pick(const event *e, const td_reader *value, int64_t n, td_taint held, td_taint stored) {
  td_dtype dtype = value->dtype;
  td_op combine = e->node->attrs.combine;
  td_reader olds = td_reader_of(e->checker, e->node, NULL);
  td_bits old = td_read_bits(&olds, n), own = td_read_bits(value, n);
  td_bits best = td_scalar_eval((td_scalar_op){combine, dtype, dtype}, (td_bits[]){old, own});
  if (td_is_padding(stored))
    return td_same_number(dtype, best, old) ? held : td_worse(held, td_corrupted(e->checker, stored, e->node));
  const td_node *by =
      td_kind_of(held) == TD_CORRUPTED ? e->checker->origins[td_origin_number(held)].corrupted_at : NULL;
  bool overtakes = by && by->op == TD_OP_UPDATE && by->attrs.combine == combine && td_same_number(dtype, best, own);
  return overtakes ? stored : td_worse(held, stored);
}

/* The taint of an element of scratch that held `held`, once this access has stored to it. */
static td_taint after_store(const event *e, const td_reader *value, int64_t n, td_taint held, td_taint stored) {
  if (e->node->op == TD_OP_WRITE || exchanges(e->node)) return stored;
  if (held == NEVER_WRITTEN) held = taint_of_arg(e, e->node, n);
  if (!td_is_suspect(held)) held = 0;
  if (td_picks(e->node->attrs.combine)) return after_pick(e, value, n, held, stored);
  return td_is_suspect(stored) ? td_worse(held, td_corrupted(e->checker, stored, e->node)) : held;
}

static void store_scratch(const event *e, bool is_tainted) {
  const td_node *memory = e->step->access->memory;
  td_taints *scratch = &e->checker->taints[memory->id];
  bool is_covered = covers_scratch(e), replaces = e->node->op == TD_OP_WRITE;
  if (is_covered && replaces) scratch->is_unwritten = scratch->is_tainted = false;
  if (!is_tainted && !scratch->is_unwritten && !scratch->is_tainted) return;
  if (is_covered && replaces && !e->is_choice_tainted) {
    td_copy_taints(e->checker, memory, e->node->args[TD_ACCESS_VALUE]);
    scratch->is_copy = true;
    return;
  }
  if (!scratch->is_tainted) scratch->tainted_count = 0;
  if (scratch->is_tainted && scratch->is_copy) {
    scratch->tainted_count = 0;
    for (int64_t n = td_type_elements(&memory->type); n--;) scratch->tainted_count += scratch->elements[n] != 0;
  }
  scratch->is_copy = false;
  td_taint *taints = td_open_taints(e->checker, memory);
  if (scratch->is_unwritten) {
    scratch->tainted_count = td_type_elements(&memory->type);
    memset(taints, 0xff, (size_t)scratch->tainted_count * sizeof *taints);
  }
  const int64_t *numbers = is_covered ? NULL : numbers_of(e);
  td_reader value = td_reader_of(e->checker, e->node->args[TD_ACCESS_VALUE], td_spare(e->worker, 2));
  for (int64_t n = 0; n < e->count; n++) {
    if (numbers && numbers[n] == TD_NOWHERE) continue;
    td_taint *taint = &taints[numbers ? numbers[n] : n], stored = is_tainted ? taint_to_store(e, &value, n) : 0;
    stored = after_store(e, &value, n, *taint, stored);
    scratch->tainted_count += (stored != 0) - (*taint != 0);
    *taint = stored;
  }
  scratch->is_unwritten = false;
  scratch->is_tainted = scratch->tainted_count > 0;
}

static void load_unwritten_output(event *e) {
  td_shadow *shadow = e->worker->run->shadows->of_operand[e->step->access->operand];
  const int64_t *numbers = numbers_of(e);
  td_taint *taints = td_open_taints(e->checker, e->node);
  td_sink sink = {e->checker, e->node, .kind = TD_SINK_STORE};
  for (int64_t n = 0; n < e->count; n++) {
    if (numbers[n] == TD_NOWHERE || td_shadow_is_written_by(shadow, numbers[n], e->worker->point)) continue;
    if (e->node->op == TD_OP_READ || exchanges(e->node)) taints[n] = new_taint(e, TD_UNWRITTEN, n);
    else td_add_to_sink(&sink, new_taint(e, TD_UNWRITTEN, n));
  }
  td_flush_sink(&sink);
}

/* Whether the aligned word around an element is poison too, as far as it lies in the array. */
static bool is_amid_poison(const td_memory *array, int64_t offset) {
  uintptr_t word = (uintptr_t)(array->data + offset) / sizeof(td_bits) * sizeof(td_bits);
  return word >= array->low && word + sizeof(td_bits) <= array->high &&
         td_load_bits((const char *)word, sizeof(td_bits)) == TD_POISON;
}

static void load_poison(event *e) {
  const td_access *access = e->step->access;
  const td_memory *array = &e->worker->run->arrays[access->operand];
  td_reader loaded = td_reader_of(e->checker, e->node, td_spare(e->worker, 2));
  bool may_be_chance = access->size < (td_dtype_in(loaded.dtype, TD_FLOAT) ? 2 : 4);
  int64_t *offsets = (int64_t *)(void *)td_spare(e->worker, 1);
  if (may_be_chance) td_find_offsets(e->worker, e->step, array, offsets);
  td_bits poison = TD_POISON >> (64 - 8 * access->size);
  td_sink sink = {e->checker, e->node, .kind = TD_SINK_STORE};
  for (int64_t n = 0; n < e->count; n++) {
    if (may_be_chance ? offsets[n] == TD_NOWHERE || !is_amid_poison(array, offsets[n])
                      : td_read_bits(&loaded, n) != poison)
      continue;
    td_taint taint = new_taint(e, TD_UNWRITTEN, n);
    if (e->node->op == TD_OP_READ || exchanges(e->node)) td_open_taints(e->checker, e->node)[n] = taint;
    else td_add_to_sink(&sink, taint);
  }
  td_flush_sink(&sink);
}

static void load_leading_padding(const event *e) {
  const td_taint *leading = e->checker->leading[e->step->access->operand];
  const int64_t *numbers = numbers_of(e);
  td_taint *taints = td_open_taints(e->checker, e->node);
  for (int64_t n = 0; n < e->count; n++)
    if (numbers[n] != TD_NOWHERE) taints[n] = td_worse(taints[n], leading[numbers[n]]);
}

/* A later grid point may overtake the padding, so its origin must outlast this one. */
static void set_leading(const event *e, int64_t element, td_taint taint) {
  td_checker *checker = e->checker;
  int operand = e->step->access->operand;
  if (taint && !checker->leading[operand])
    checker->leading[operand] =
        TD_NEW(&e->worker->arena, td_taint, e->worker->run->shadows->of_operand[operand]->elements);
  if (taint && td_origin_number(taint) >= checker->lasting_origins) checker->lasting_origins = checker->origin_count;
  if (checker->leading[operand]) checker->leading[operand][element] = taint;
}

/* An output may be the accumulator of a mean. One taint stands for its whole window. */
static void follow_padded_sum(const event *e) {
  td_taint *kept = &e->checker->taints[e->step->access->memory->id].padded_sum;
  if (e->node->op == TD_OP_READ) {
    td_taint *taints = *kept ? td_open_taints(e->checker, e->node) : NULL;
    for (int64_t n = 0; taints && n < e->count; n++) taints[n] = td_worse(taints[n], *kept);
    return;
  }
  td_reader value = td_reader_of(e->checker, e->node->args[TD_ACCESS_VALUE], NULL);
  *kept = 0;
  for (int64_t n = 0, count = value.taint_step ? e->count : 1; n < count && !*kept; n++)
    if (td_kind_of(td_taint_at(&value, n)) == TD_PADDED_SUM && fate_at(e, n) == TAKES_PART)
      *kept = td_taint_at(&value, n);
}

static void store_output(const event *e) {
  td_taint *const *leading = &e->checker->leading[e->step->access->operand];
  bool picks = td_picks(e->node->attrs.combine), replaces = e->node->op == TD_OP_WRITE || exchanges(e->node);
  const int64_t *numbers = picks || *leading ? numbers_of(e) : NULL;
  td_reader value = td_reader_of(e->checker, e->node->args[TD_ACCESS_VALUE], td_spare(e->worker, 2));
  td_sink sink = {e->checker, e->node, .kind = TD_SINK_STORE};
  for (int64_t n = 0; n < e->count; n++) {
    if (fate_at(e, n) != TAKES_PART) continue;
    td_taint stored = taint_to_store(e, &value, n), padding = picks && td_is_padding(stored) ? stored : 0;
    if (!padding) td_add_to_sink(&sink, stored);
    if (picks) set_leading(e, numbers[n], after_pick(e, &value, n, *leading ? (*leading)[numbers[n]] : 0, padding));
    else if (replaces && numbers) set_leading(e, numbers[n], 0);
  }
  td_flush_sink(&sink);
}

void td_check_leading_padding(td_checker *checker, int operand) {
  const td_taint *leading = checker->leading[operand];
  for (int64_t n = 0; leading && n < checker->worker->run->shadows->of_operand[operand]->elements; n++) {
    if (!leading[n]) continue;
    td_sink sink = {checker, checker->origins[td_origin_number(leading[n])].corrupted_at, .kind = TD_SINK_STORE};
    td_add_to_sink(&sink, leading[n]);
    td_flush_sink(&sink);
  }
}

static void number_elements(event *e) {
  const td_memory *memory = td_accessed_memory(e->worker, e->step->access, &e->numbered);
  uint64_t stride = 1; /* it can wrap only for an input with strides of zero, whose numbers are never used */
  for (int d = e->step->access->rank - 1; d >= 0; d--) {
    e->numbered.shape[d] = memory->shape[d];
    e->numbered.strides[d] = (int64_t)stride;
    stride *= (uint64_t)memory->shape[d];
  }
}

void td_check_access(td_checker *checker, const td_step *step) {
  const td_node *node = step->node;
  const td_access *access = step->access;
  td_worker *worker = checker->worker;
  event e = {checker, worker, step, node, .count = access->count};
  number_elements(&e);
  td_box box;
  bool has_shadow = access->window && worker->run->shadows->of_operand[access->operand];
  bool is_known_whole = node->op == TD_OP_READ && !has_shadow && worker->read_whole_box;
  bool is_box = !is_known_whole && td_find_box(worker, step, &e.numbered, &box);
  e.is_whole = is_known_whole || (is_box && box.is_whole);
  for (int d = 0; checker->has_taints && d < access->rank; d++)
    e.has_tainted_start |= checker->taints[access->dims[d].start].is_tainted;
  e.is_choice_tainted = e.has_tainted_start || td_is_tainted(checker, node->args[TD_ACCESS_MASK]);
  bool is_tainted = e.is_choice_tainted || td_is_tainted(checker, node->args[TD_ACCESS_VALUE]) ||
                    td_is_tainted(checker, node->args[TD_ACCESS_EXPECTED]);

  if (!e.is_whole && !judge_by_box(&e, is_box ? &box : NULL)) judge(&e);
  if (e.is_choice_tainted) check_addresses(&e);
  if (node->op == TD_OP_READ) load_padding(&e);
  if (node->op == TD_OP_READ) load_undefined(&e);
  if (node->op == TD_OP_READ && e.is_choice_tainted) load_choice(&e);
  if (node->op != TD_OP_WRITE && access->window && worker->run->debug.poisoned >> access->operand & 1) load_poison(&e);
  if (!access->window) {
    if (node->op != TD_OP_WRITE) load_scratch(&e);
    if (node->op != TD_OP_READ) store_scratch(&e, is_tainted);
  } else if (has_shadow) {
    const td_operand *operand = &worker->run->plan->ir->signature->operands[access->operand];
    bool is_unwritten = td_check_races(checker, step, &e.numbered, is_box ? &box : NULL);
    if (is_unwritten && node->op != TD_OP_WRITE && td_starts_unwritten(operand)) load_unwritten_output(&e);
    if (checker->has_taints) follow_padded_sum(&e);
    bool has_leading = checker->leading[access->operand] != NULL;
    if (has_leading && node->op != TD_OP_WRITE) load_leading_padding(&e);
    if ((is_tainted || has_leading) && node->op != TD_OP_READ) store_output(&e);
  }
  td_settle_taints(checker, node);
}
