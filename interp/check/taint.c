/* Keeping taints, and turning one that reaches a sink into a fault. */
#include <math.h>

#include "interp/check/checker.h"

/* Past this many in one parallel point, an op reuses its last origin, so that a long loop takes no more memory. */
enum { MOST_ORIGINS = 1 << 13 };

td_reader td_reader_of(const td_checker *checker, const td_node *node, void *spare) {
  static const td_taint clean;
  const td_tile_view *tile = td_tile_of(checker->worker, node);
  bool is_tainted = td_is_tainted(checker, node), is_uniform = tile->form == TD_UNIFORM;
  return (td_reader){.dtype = node->type.dtype,
                     .taints = is_tainted ? checker->taints[node->id].elements : &clean,
                     .taint_step = is_tainted && node->type.rank,
                     .elements = is_uniform || !spare ? tile->data : td_elements(&node->type, tile, spare),
                     .element_step = is_uniform ? 0 : td_sizes[node->type.dtype]};
}

bool td_same_number(td_dtype dtype, td_bits a, td_bits b) {
  if (!td_dtype_in(dtype, TD_FLOAT)) return a == b;
  double x = td_bits_to_double(dtype, a), y = td_bits_to_double(dtype, b);
  return x == y || (isnan(x) && isnan(y));
}

td_taint *td_open_taints(td_checker *checker, const td_node *node) {
  td_taints *taints = &checker->taints[node->id];
  int64_t count = td_type_elements(&node->type);
  if (!taints->elements) taints->elements = TD_NEW(&checker->worker->arena, td_taint, count);
  else if (!taints->is_tainted) memset(taints->elements, 0, (size_t)count * sizeof(td_taint));
  taints->is_tainted = checker->has_taints = true;
  return taints->elements;
}

void td_copy_taints(td_checker *checker, const td_node *to, const td_node *from) {
  checker->taints[to->id].is_tainted = true; /* so that they are not cleared first */
  td_taint *taints = td_open_taints(checker, to);
  const td_taint *source = checker->taints[from->id].elements;
  int64_t count = td_type_elements(&to->type);
  if (from->type.rank) memcpy(taints, source, (size_t)count * sizeof *taints);
  else
    for (int64_t n = 0; n < count; n++) taints[n] = *source;
}

void td_settle_taints(td_checker *checker, const td_node *node) {
  td_taints *taints = &checker->taints[node->id];
  int64_t n = taints->is_tainted ? td_type_elements(&node->type) : 0;
  while (n && !taints->elements[n - 1]) n--;
  taints->is_tainted = n > 0;
}

int td_new_origin(td_checker *checker, const td_node *node, int64_t element) {
  int *last = &checker->taints[node->id].last_origin;
  bool has_own = *last >= checker->lasting_origins && *last < checker->origin_count &&
                 (checker->origins[*last].node == node || checker->origins[*last].corrupted_at == node);
  if (checker->origin_count < MOST_ORIGINS || !has_own) {
    if (checker->origin_count == checker->origin_room)
      TD_PUSH(&checker->worker->arena, checker->origins, checker->origin_room) = (td_origin){0};
    *last = checker->origin_count++;
  }
  checker->origins[*last] = (td_origin){.node = node, .point = td_grid_point(checker->worker), .element = element};
  return *last;
}

td_taint td_corrupted(td_checker *checker, td_taint padding, const td_node *by) {
  if (!padding || td_kind_of(padding) > TD_PADDING) return padding;
  td_origin source = checker->origins[td_origin_number(padding)];
  source.corrupted_at = by;
  source.is_mean = td_kind_of(padding) == TD_PADDED_SUM;
  int number = checker->taints[by->id].last_origin;
  const td_origin *last = number < checker->origin_count ? &checker->origins[number] : NULL;
  if (!last || last->corrupted_at != by || last->node != source.node || last->element != source.element ||
      memcmp(last->point.at, source.point.at, sizeof source.point.at) ||
      memcmp(last->starts, source.starts, sizeof source.starts)) {
    number = td_new_origin(checker, by, -1);
    checker->origins[number] = source;
  }
  return td_taint_of(TD_CORRUPTED, number, (uint32_t)padding);
}

void td_place_fault(td_fault *fault, const td_origin *origin, int64_t element) {
  const td_node *node = origin->node;
  int64_t index[TD_MAX_RANK];
  td_unravel(&node->type, origin->element < 0 ? element : origin->element, index);
  if (!td_is_access(node)) {
    if (node->type.rank) fault->in_block.rank = node->type.rank;
    memcpy(fault->in_block.at, index, (size_t)node->type.rank * sizeof *index);
    return;
  }
  fault->ref = node->args[TD_ACCESS_MEMORY];
  fault->in_block.rank = td_access_rank(node);
  if (fault->ref->op == TD_OP_WINDOW) fault->in_array.rank = fault->in_block.rank;
  for (int d = 0; d < fault->in_block.rank; d++) {
    int axis = node->attrs.axes[d];
    uint64_t at = (uint64_t)origin->starts[d] + (uint64_t)(axis < 0 ? 0 : node->attrs.steps[d] * index[axis]);
    fault->in_array.at[d] = (int64_t)at;
    fault->in_block.at[d] = (int64_t)(at - (uint64_t)origin->window[d]);
  }
}

void td_flush_sink(td_sink *sink) {
  static const td_finding_kind kinds[] = {[TD_PADDING] = TD_FINDING_PADDING,
                                          [TD_WRAPPED] = TD_FINDING_INDEX_OVERFLOW,
                                          [TD_NOT_FINITE] = TD_FINDING_NOT_FINITE,
                                          [TD_CORRUPTED] = TD_FINDING_PADDING,
                                          [TD_DIVIDED_BY_ZERO] = TD_FINDING_DIVISION_BY_ZERO,
                                          [TD_UNDEFINED] = TD_FINDING_PADDING,
                                          [TD_UNWRITTEN] = TD_FINDING_UNINITIALIZED};
  if (!sink->count) return;
  td_worker *worker = sink->checker->worker;
  const td_origin *origin = &sink->checker->origins[td_origin_number(sink->first)];
  td_fault fault = td_fault_at(worker, kinds[td_kind_of(sink->first)], origin->node);
  fault.point = origin->point;
  fault.other = sink->at;
  fault.sink = sink->kind;
  fault.corrupted_at = origin->corrupted_at;
  fault.count = sink->count;
  fault.is_nan = origin->is_nan;
  fault.is_mean = origin->is_mean;
  memcpy(fault.operands, origin->operands, sizeof fault.operands);
  td_place_fault(&fault, origin, (uint32_t)sink->first);
  td_record_fault(&worker->arena, &worker->faults, &fault);
  sink->count = 0;
}

void td_add_to_sink(td_sink *sink, td_taint taint) {
  td_taint_kind kind = td_kind_of(taint);
  if (!td_is_suspect(taint) || (kind == TD_WRAPPED && sink->kind != TD_SINK_ADDRESS) ||
      (kind == TD_NOT_FINITE && sink->kind != TD_SINK_STORE))
    return;
  const td_origin *origins = sink->checker->origins;
  if (sink->count && (kind != td_kind_of(sink->first) ||
                      origins[td_origin_number(taint)].node != origins[td_origin_number(sink->first)].node))
    td_flush_sink(sink);
  if (!sink->count++) sink->first = taint;
}
