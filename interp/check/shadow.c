/* A record keeps the earliest writer, and the two earliest readers and atomics. So whichever thread comes first, the
   earliest pair of points that race is found. */
#include "interp/check/shadow.h"

#include <sched.h>
#include <string.h>
#include <sys/mman.h>

#include "core/base/integer.h"

/* A chunk is a head and one record. The head is a lock, with the address of CHUNK records once they differ. */
enum { CHUNK = 64, LOCKED = 1 };

/* Faulting in small pages would take a tenth of the run. It is only advice, so it cannot fail in a way that matters. */
static void ask_for_huge_pages(void *memory, size_t bytes) {
  enum { HUGE_PAGE = 2 << 20 };
  size_t skipped = -(uintptr_t)memory % HUGE_PAGE;
  if (bytes >= skipped + HUGE_PAGE)
    madvise((char *)memory + skipped, (bytes - skipped) / HUGE_PAGE * HUGE_PAGE, MADV_HUGEPAGE);
}

td_shadow td_shadow_new(td_arena *arena, int64_t elements, unsigned ops, int size) {
  td_shadow shadow = {.elements = elements, .words = 1, .size = size};
  if (ops & 1) shadow.readers = (shadow.words += 2) - 2;
  if (ops >> (TD_OP_UPDATE - TD_OP_READ) & 1) shadow.atomics = (shadow.words += 2) - 2;
  if (size) {
    shadow.values = td_arena_alloc(arena, (size_t)elements, (size_t)size);
    ask_for_huge_pages(shadow.values, (size_t)elements * (size_t)size);
  }
  size_t chunks = (size_t)td_divide_up(elements, CHUNK), chunk_bytes = (size_t)(1 + shadow.words) * sizeof(uint64_t);
  shadow.chunks = td_arena_alloc(arena, chunks, chunk_bytes);
  ask_for_huge_pages(shadow.chunks, chunks * chunk_bytes);
  return shadow;
}

static uint64_t *chunk_of(const td_shadow *shadow, int64_t element) {
  return shadow->chunks + element / CHUNK * (1 + shadow->words);
}

/* Returns the chunk's own records, or NULL. */
static uint64_t *lock(uint64_t *chunk) {
  uint64_t head;
  while ((head = __atomic_exchange_n(chunk, LOCKED, __ATOMIC_ACQUIRE)) == LOCKED) sched_yield();
  return (uint64_t *)(uintptr_t)head;
}

static void unlock(uint64_t *chunk, uint64_t *records) {
  __atomic_store_n(chunk, (uintptr_t)records, __ATOMIC_RELEASE);
}

static inline bool is_same_point(td_visit a, td_visit b) { return (a ^ b) >> TD_VISIT_NODE_BITS == 0; }

static inline td_visit earlier(td_visit a, td_visit b) { return a && (!b || a < b) ? a : b; }

static inline td_visit other_than(const td_visit pair[2], td_visit own) {
  return is_same_point(pair[0], own) ? pair[1] : pair[0];
}

static inline void join(td_visit pair[2], td_visit own) {
  if (is_same_point(pair[0], own) || is_same_point(pair[1], own)) return;
  td_visit first = earlier(pair[0], own);
  pair[1] = earlier(pair[1], first == own ? pair[0] : own);
  pair[0] = first;
}

/* Whether a store gives these elements the values that their writer did. */
static inline bool repeats(const td_shadow *shadow, const td_toucher *toucher, int64_t first, int64_t count) {
  return !memcmp(shadow->values + first * shadow->size, toucher->values, (size_t)(count * shadow->size));
}

static inline bool is_compared(const td_toucher *toucher, const uint64_t *record) {
  return toucher->values && record[0] && !is_same_point(record[0], toucher->visit);
}

/* Moves on past these elements, whose values it keeps if it has become their writer. */
static inline void pass_values(td_shadow *shadow, td_toucher *toucher, td_visit writer, int64_t first, int64_t count) {
  if (!toucher->values) return;
  if (is_same_point(writer, toucher->visit))
    memcpy(shadow->values + first * shadow->size, toucher->values, (size_t)(count * shadow->size));
  toucher->values += count * shadow->size;
}

/* Returns the earliest visit that races with this one, or 0. */
static inline td_visit visit_record(const td_shadow *shadow, td_toucher *toucher, uint64_t *record, bool is_repeat) {
  td_visit own = toucher->visit;
  bool is_own = is_same_point(record[0], own);
  td_visit rival = is_own || is_repeat ? 0 : record[0];
  if (shadow->readers && toucher->op != TD_OP_READ) rival = earlier(rival, other_than(record + shadow->readers, own));
  if (shadow->atomics && toucher->op != TD_OP_UPDATE) rival = earlier(rival, other_than(record + shadow->atomics, own));
  toucher->saw_unwritten |= !is_own;
  if (toucher->op != TD_OP_WRITE) {
    join(record + (toucher->op == TD_OP_READ ? shadow->readers : shadow->atomics), own);
    return rival;
  }
  if (!is_own) record[0] = earlier(record[0], own);
  return rival;
}

static void touch_part(td_shadow *shadow, td_toucher *toucher, int64_t first, int64_t count) {
  uint64_t *chunk = chunk_of(shadow, first);
  size_t record_bytes = (size_t)shadow->words * sizeof(uint64_t);
  if (!toucher->spare) toucher->spare = td_arena_alloc(toucher->arena, CHUNK, record_bytes);
  uint64_t *records = lock(chunk);
  if (!records) {
    records = toucher->spare;
    toucher->spare = NULL;
    for (int n = 0; n < CHUNK; n++)
      for (int word = 0; word < shadow->words; word++) records[n * shadow->words + word] = chunk[1 + word];
  }
  td_visit rivals[CHUNK];
  for (int64_t n = 0; n < count; n++) {
    uint64_t *record = records + (first % CHUNK + n) * shadow->words;
    bool is_repeat = is_compared(toucher, record) && repeats(shadow, toucher, first + n, 1);
    rivals[n] = visit_record(shadow, toucher, record, is_repeat);
    pass_values(shadow, toucher, record[0], first + n, 1);
  }
  unlock(chunk, records);
  for (int64_t n = 0; n < count; n++)
    if (rivals[n]) toucher->race(toucher, rivals[n], first + n, 1);
}

/* Returns false, with nothing done, if the chunk's elements differ, or are going to. */
static inline bool touch_whole(td_shadow *shadow, td_toucher *toucher, int64_t first, int64_t count) {
  uint64_t *chunk = chunk_of(shadow, first), *records = lock(chunk);
  bool compares = is_compared(toucher, chunk + 1);
  bool is_alike = !records && (!compares || repeats(shadow, toucher, first, count));
  td_visit rival = is_alike ? visit_record(shadow, toucher, chunk + 1, compares) : 0;
  if (is_alike) pass_values(shadow, toucher, chunk[1], first, count);
  unlock(chunk, records);
  if (rival) toucher->race(toucher, rival, first, count);
  return is_alike;
}

void td_shadow_touch(td_shadow *shadow, td_toucher *toucher, int64_t first, int64_t count) {
  for (int64_t end = first + count, taken; first < end; first += taken) {
    taken = td_smaller(end - first, CHUNK - first % CHUNK);
    bool is_whole = taken == CHUNK || (first % CHUNK == 0 && first + taken == shadow->elements);
    if (!is_whole || !touch_whole(shadow, toucher, first, taken)) touch_part(shadow, toucher, first, taken);
  }
}

static const uint64_t *record_in(const td_shadow *shadow, const uint64_t *chunk, const uint64_t *records,
                                 int64_t element) {
  return records ? records + element % CHUNK * shadow->words : chunk + 1;
}

bool td_shadow_is_written_by(td_shadow *shadow, int64_t element, int64_t point) {
  uint64_t *chunk = chunk_of(shadow, element), *records = lock(chunk);
  bool is_written = td_visit_point(*record_in(shadow, chunk, records, element)) == point;
  unlock(chunk, records);
  return is_written;
}

int64_t td_shadow_count_unwritten(const td_shadow *shadow, int64_t *first) {
  int64_t count = 0;
  for (int64_t element = 0, alike; element < shadow->elements; element += alike) {
    const uint64_t *chunk = chunk_of(shadow, element),
                   *record = record_in(shadow, chunk, (uint64_t *)(uintptr_t)*chunk, element);
    alike = *chunk ? 1 : td_smaller(CHUNK, shadow->elements - element);
    if (record[0] || (shadow->atomics && record[shadow->atomics])) continue;
    if (!count) *first = element;
    count += alike;
  }
  return count;
}
