#include "runtime/stage.h"

#include <stdlib.h>
#include <string.h>

#include "core/base/error.h"
#include "core/base/integer.h"
#include "runtime/array.h"
#include "runtime/launch.h"

/* The bytes that some operands span. `base` is their cl_mem, or NULL where `span` holds addresses. */
typedef struct region {
  void *base;
  td_span span;
  uint64_t operands; /* one bit for each */
  bool has_data;
} region;

static int64_t origin_of(const td_array *array) {
  return td_memory_is_handle(array->device) ? 0 : (int64_t)(intptr_t)array->data;
}

static region region_of(const td_array *array, int operand) {
  td_span span = td_array_span(array);
  return (region){td_memory_is_handle(array->device) ? array->data : NULL,
                  {origin_of(array) + span.low, origin_of(array) + span.high},
                  (uint64_t)1 << operand,
                  array->data != NULL};
}

static bool overlap(const region *a, const region *b) {
  return a->has_data && b->has_data && a->base == b->base && a->span.low < b->span.high && b->span.low < a->span.high;
}

/* The regions stay disjoint: a new one swallows all those that it overlaps. */
static int find_regions(const td_resolved *call, region *regions) {
  int count = 0;
  for (int n = 0; n < call->signature->operand_count; n++) {
    if (!td_array_elements(call->binding.arrays[n])) continue;
    region added = region_of(call->binding.arrays[n], n);
    for (int r = count - 1; r >= 0; r--) {
      if (!overlap(&regions[r], &added)) continue;
      added.span =
          (td_span){td_smaller(added.span.low, regions[r].span.low), td_larger(added.span.high, regions[r].span.high)};
      added.operands |= regions[r].operands;
      regions[r] = regions[--count];
    }
    regions[count++] = added;
  }
  return count;
}

static td_status stage_region(const td_resolved *call, const region *from, int64_t margin, td_stage *stage,
                              td_error *err) {
  int64_t lead = margin + (from->span.low & (TD_MEMORY_ALIGNMENT - 1)), bytes = from->span.high - from->span.low;
  void **buffer = &stage->buffers[stage->buffer_count];
  td_status status = td_memory_alloc(stage->memory, lead + bytes + margin, buffer, err);
  if (status) return status;
  stage->sizes[stage->buffer_count++] = lead + bytes + margin;
  stage->bytes += bytes;
  for (int n = 0; n < call->signature->operand_count; n++) {
    if (!(from->operands >> n & 1)) continue;
    const td_array *array = call->binding.arrays[n];
    stage->arrays[n].data = *buffer;
    stage->arrays[n].offset = lead + origin_of(array) + array->offset - from->span.low;
  }
  if (!from->has_data) return TD_OK;
  td_array source = td_array_of(from->base ? from->base : (void *)(intptr_t)from->span.low, TD_U8, bytes);
  td_array target = td_array_of(*buffer, TD_U8, bytes);
  source.offset = from->base ? from->span.low : 0;
  source.device = call->memory;
  target.offset = lead;
  target.device = stage->memory;
  return td_array_move(&target, &source, call->options.stream, err);
}

static td_status stage_regions(const td_resolved *call, td_device *memory, int64_t margin, bool copies, td_stage *stage,
                               td_error *err) {
  stage->memory = memory;
  stage->buffer_count = 0;
  stage->bytes = 0;
  for (int n = 0; n < call->signature->operand_count; n++) {
    td_array *array = &stage->arrays[n];
    *array = *call->binding.arrays[n];
    array->device = memory;
    array->data = NULL;
    array->offset = 0;
  }
  region regions[TD_MAX_OPERANDS];
  td_status status = TD_OK;
  for (int r = 0, count = find_regions(call, regions); r < count && !status; r++) {
    regions[r].has_data &= copies;
    status = stage_region(call, &regions[r], margin, stage, err);
  }
  return status;
}

td_status td_stage_arrays(const td_resolved *call, td_device *memory, td_stage *stage, td_error *err) {
  return stage_regions(call, memory, 0, true, stage, err);
}

td_status td_stage_room(const td_resolved *call, td_device *memory, int64_t margin, td_stage *stage, td_error *err) {
  return stage_regions(call, memory, margin, false, stage, err);
}

void td_stage_bind(const td_stage *stage, td_resolved *call) {
  call->memory = stage->memory;
  call->variant = NULL;
  for (int n = 0; n < call->signature->operand_count; n++) call->binding.arrays[n] = &stage->arrays[n];
}

void td_stage_free(td_stage *stage) {
  while (stage->buffer_count) td_memory_free(stage->memory, stage->buffers[--stage->buffer_count]);
}

td_status td_launch_from_host(const td_resolved *call, td_error *err) {
  if (!call->points) return TD_OK;
  if (td_is_capturing(call))
    return td_fail(err, TD_ERR_ARGUMENT,
                   "kernel \"%s\": a stream that is capturing a graph cannot take host arrays; put them on %s first",
                   call->signature->name, call->device->info.mode);
  td_stage stage;
  td_resolved staged;
  td_resolved_copy(&staged, call);
  td_status status = td_stage_arrays(call, call->device, &stage, err);
  td_stage_bind(&stage, &staged);
  if (!status) status = td_launch_call(&staged, err);
  /* A fault in the kernel must show before any output is touched. */
  if (!status) status = td_synchronize(call->device, call->options.stream, err);
  for (int n = 0; n < call->signature->operand_count && !status; n++)
    if (call->signature->operands[n].is_output)
      status = td_array_move(call->binding.arrays[n], &stage.arrays[n], call->options.stream, err);
  td_stage_free(&stage);
  return status;
}
