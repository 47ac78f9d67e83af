#include "runtime/stage.h"

#include "core/base/error.h"
#include "runtime/array.h"
#include "runtime/launch.h"

/* The bytes that some operands span. */
typedef struct region {
  td_footprint bytes;
  uint64_t operands; /* one bit for each */
  bool has_data, is_apart;
} region;

static region region_of(const td_resolved *call, int operand) {
  const td_array *array = call->binding.arrays[operand];
  if (array->data)
    return (region){td_footprint_of(array, td_memory_is_handle(call->memory)), (uint64_t)1 << operand, true,
                    call->operands.snapshots >> operand & 1};
  td_span span = td_array_span(array);
  return (region){{NULL, (uint64_t)span.low, (uint64_t)span.high}, (uint64_t)1 << operand, false, true};
}

/* A new region swallows all those that it meets. */
static int find_regions(const td_resolved *call, region *regions) {
  int count = 0;
  for (int n = 0; n < call->signature->operand_count; n++) {
    if (!td_array_elements(call->binding.arrays[n])) continue;
    region added = region_of(call, n);
    for (int r = count - 1; r >= 0; r--) {
      const td_footprint *other = &regions[r].bytes;
      if (added.is_apart || regions[r].is_apart || !td_footprints_meet(other, &added.bytes)) continue;
      if (other->begin < added.bytes.begin) added.bytes.begin = other->begin;
      if (other->end > added.bytes.end) added.bytes.end = other->end;
      added.operands |= regions[r].operands;
      regions[r] = regions[--count];
    }
    regions[count++] = added;
  }
  return count;
}

static td_status stage_region(const td_resolved *call, const region *from, int64_t margin, td_stage *stage,
                              td_error *err) {
  uint64_t begin = from->bytes.begin;
  int64_t lead = margin + (int64_t)(begin % TD_MEMORY_ALIGNMENT), bytes = (int64_t)(from->bytes.end - begin);
  bool is_handle = td_memory_is_handle(call->memory);
  void **buffer = &stage->buffers[stage->buffer_count];
  TD_TRY(td_memory_alloc(stage->memory, lead + bytes + margin, buffer, err));
  stage->sizes[stage->buffer_count++] = lead + bytes + margin;
  stage->bytes += bytes;
  for (int n = 0; n < call->signature->operand_count; n++) {
    if (!(from->operands >> n & 1)) continue;
    stage->arrays[n].data = *buffer;
    stage->arrays[n].offset = lead + (int64_t)(td_array_origin(call->binding.arrays[n], is_handle) - begin);
  }
  if (!from->has_data) return TD_OK;
  td_array source = td_array_of(is_handle ? (void *)from->bytes.handle : (void *)(uintptr_t)begin, TD_U8, bytes);
  td_array target = td_array_of(*buffer, TD_U8, bytes);
  source.offset = is_handle ? (int64_t)begin : 0;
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
  for (int r = 0, count = find_regions(call, regions); r < count; r++) {
    regions[r].has_data &= copies;
    TD_TRY(stage_region(call, &regions[r], margin, stage, err));
  }
  return TD_OK;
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
  call->operands.snapshots = 0;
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
