/* A record keeps the earliest writer, and the two earliest readers and atomics. So whichever thread comes first, the
   earliest pair of points that race is reader. */
#include "interp/check/shadow.h"

#include <sched.h>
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

td_shadow td_shadow_new(td_arena *arena, int64_t elements, unsigned ops, bool keeps_values) {
  td_shadow shadow = {.elements = elements, .words = 1};
  if (ops & 1) shadow.readers = (shadow.words += 2) - 2;
  if (ops >> (TD_OP_UPDATE - TD_OP_READ) & 1) shadow.atomics = (shadow.words += 2) - 2;
  if (keeps_values) shadow.value = shadow.words++;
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

/* Returns the earliest visit that races with this one, or 0. */
static inline td_visit visit_record(const td_shadow *shadow, td_toucher *toucher, uint64_t *record) {
  td_visit own = toucher->visit;
  bool is_own = is_same_point(record[0], own);
  td_visit rival = is_own || (toucher->value && *toucher->value == record[shadow->value]) ? 0 : record[0];
  if (shadow->readers && toucher->op != TD_OP_READ) rival = earlier(rival, other_than(record + shadow->readers, own));
  if (shadow->atomics && toucher->op != TD_OP_UPDATE) rival = earlier(rival, other_than(record + shadow->atomics, own));
  toucher->saw_unwritten |= !is_own;
  if (toucher->op != TD_OP_WRITE) {
    join(record + (toucher->op == TD_OP_READ ? shadow->readers : shadow->atomics), own);
    return rival;
  }
  if (!is_own) record[0] = earlier(record[0], own);
  if (toucher->value && is_same_point(record[0], own)) record[shadow->value] = *toucher->value;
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
  for (int64_t n = 0; n < count; n++)
    rivals[n] = visit_record(shadow, toucher, records + (first % CHUNK + n) * shadow->words);
  unlock(chunk, records);
  for (int64_t n = 0; n < count; n++)
    if (rivals[n]) toucher->race(toucher, rivals[n], first + n, 1);
}

/* Returns false, with nothing done, if the chunk's elements already differ. */
static inline bool touch_whole(td_shadow *shadow, td_toucher *toucher, int64_t first, int64_t count) {
  uint64_t *chunk = chunk_of(shadow, first), *records = lock(chunk);
  td_visit rival = records ? 0 : visit_record(shadow, toucher, chunk + 1);
  unlock(chunk, records);
  if (rival) toucher->race(toucher, rival, first, count);
  return !records;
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
