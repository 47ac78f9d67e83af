/* The counters that uneven tasks are drawn from. They lie in the module, so they start at 0, and each launch leaves its
   own at 0 again. Launches that may run at once must have different ones: a stream has one, and so has each launch that
   a graph captures. When they have run out, a launch does without. */
#include "cuda/context.h"
#include "cuda/target.h"

static int of_stream(td_cuda_module *m, uint64_t id) {
  for (int n = 0; n < TD_STREAMS_WITH_COUNTERS; n++) {
    uint64_t owner = 0;
    if (m->counting_streams[n] == id + 1) return n;
    if (atomic_compare_exchange_strong(&m->counting_streams[n], &owner, id + 1) || owner == id + 1) return n;
  }
  return TD_CUDA_COUNTER_COUNT;
}

td_cu_pointer td_cuda_counter(td_cuda_module *m, td_cu_stream stream) {
  unsigned long long id;
  int64_t number = td_cuda_is_capturing(m->device, stream) ? TD_STREAMS_WITH_COUNTERS + m->captured_counters++
                   : td_cu.cuStreamGetId(stream, &id)      ? TD_CUDA_COUNTER_COUNT
                                                           : of_stream(m, id);
  return number < TD_CUDA_COUNTER_COUNT ? m->counters + (td_cu_pointer)number * sizeof(uint32_t) : 0;
}
