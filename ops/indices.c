#include "ops/indices.h"

#include <inttypes.h>

#include "core/base/guard.h"

td_status td_expect_indices(td_request *request, const char *name, int rank, int64_t count, const char *wanted) {
  const td_array *array = td_operand_array(request, name);
  if (!array) return TD_OK;
  bool has_kind = (array->dtype == TD_I32 || array->dtype == TD_I64) && array->rank == rank;
  if (!has_kind)
    return td_reject_call(request, "\"%s\" is %s%s, but must be i32 or i64 %s", name, td_dtype_name(array->dtype),
                          td_array_shape_text(array).text, wanted);
  if (count < 0 || array->shape[0] == count) return TD_OK;
  return td_reject_call(request, "\"%s\" is %s%s, but must be %s, and there are %" PRId64, name,
                        td_dtype_name(array->dtype), td_array_shape_text(array).text, wanted, count);
}

static const td_array *readable(const td_request *request, const char *name) {
  const td_array *array = td_operand_array(request, name);
  return request->reads_indices && array && array->data && !array->device ? array : NULL;
}

static int64_t entry_at(const td_array *list, int64_t row, int64_t column) {
  int64_t place = row * list->strides[0] + (column ? column * list->strides[1] : 0);
  const char *address = (const char *)list->data + list->offset + place * td_dtype_size(list->dtype);
  int64_t wide;
  int32_t narrow;
  if (list->dtype == TD_I64) return memcpy(&wide, address, sizeof wide), wide;
  return memcpy(&narrow, address, sizeof narrow), narrow;
}

static int64_t index_at(const td_array *list, int64_t n) { return entry_at(list, n, 0); }

static td_status reject_index(td_request *request, const char *name, int64_t n, const char *rule, int64_t bound) {
  return td_reject_call(request, "%s[%" PRId64 "] is %" PRId64 ", but %s %" PRId64, name, n,
                        index_at(td_operand_array(request, name), n), rule, bound);
}

td_status td_expect_counts(td_request *request, const char *name, int64_t most) {
  const td_array *counts = readable(request, name);
  for (int64_t n = 0; counts && n < counts->shape[0]; n++)
    if (index_at(counts, n) < 0 || index_at(counts, n) > most)
      return reject_index(request, name, n, "must be from 0 to", most);
  return TD_OK;
}

td_status td_expect_ends(td_request *request, const char *name, int64_t rows) {
  const td_array *ends = readable(request, name);
  for (int64_t n = 1; ends && n < ends->shape[0]; n++)
    if (index_at(ends, n) < index_at(ends, n - 1))
      return reject_index(request, name, n, "ends are running sums of counts, and the one before it is",
                          index_at(ends, n - 1));
  return td_expect_counts(request, name, rows);
}

td_status td_expect_rows(td_request *request, const char *name, int64_t rows, bool are_distinct) {
  TD_TEMPORARY_ARENA(arena, request->err);
  const td_array *listed = readable(request, name), *ends = readable(request, "group_ends");
  if (!listed || !ends || !ends->shape[0]) return TD_OK;
  int64_t *users = are_distinct ? TD_NEW(arena, int64_t, rows) : NULL; /* 1 + the entry that has each row */
  for (int64_t n = 0, used = index_at(ends, ends->shape[0] - 1); n < used; n++) {
    int64_t row = index_at(listed, n);
    if (row < 0 || row >= rows) return reject_index(request, name, n, "must be from 0 to", rows - 1);
    if (!users) continue;
    if (users[row]) return reject_index(request, name, n, "rows must all differ, and it repeats entry", users[row] - 1);
    users[row] = n + 1;
  }
  return TD_OK;
}

td_status td_expect_pages(td_request *request, int64_t pages, int64_t page_size, int64_t window, int64_t queries) {
  const td_array *table = readable(request, "table"), *lengths = readable(request, "lengths");
  const td_array *ends = readable(request, "query_ends");
  if (!table || !page_size || (!lengths && td_operand_array(request, "lengths"))) return TD_OK;
  for (int64_t n = 0; n < table->shape[0]; n++) {
    int64_t keys = lengths ? index_at(lengths, n) : table->shape[1] * page_size;
    if (ends) queries = index_at(ends, n) - (n ? index_at(ends, n - 1) : 0);
    int64_t first_seen = window > 0 && window <= keys - queries ? keys - queries + 1 - window : 0;
    for (int64_t at = first_seen / page_size; at * page_size < keys; at++)
      if (entry_at(table, n, at) < 0 || entry_at(table, n, at) >= pages)
        return td_reject_call(request,
                              "table[%" PRId64 ", %" PRId64 "] is %" PRId64 ", but \"k\" has %" PRId64 " pages", n, at,
                              entry_at(table, n, at), pages);
  }
  return TD_OK;
}
