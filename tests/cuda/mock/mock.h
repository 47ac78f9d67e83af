/* A stand-in for libcuda: two Hopper GPUs whose memory is the host's. It runs no kernel, but keeps the driver's rules
   and records what it is asked. Each stream that captures does so in the global mode. The same library stands in for
   NVRTC. */
#ifndef TESTS_CUDA_MOCK_MOCK_H
#define TESTS_CUDA_MOCK_MOCK_H

#include <stdatomic.h>
#include <stdbool.h>

#include "cuda/api.h"

enum { MOCK_GPUS = 2, MOCK_UNITS = 132, MOCK_MEMORY = 1 << 30, MOCK_SHARED_BYTES = 227 << 10, MOCK_PARAMETERS = 64 };

/* What an encoded tensor map holds here. */
typedef struct mock_tensor_map {
  void *address;
  uint64_t extents[5], strides[4];
  uint32_t box[5];
  int type, rank, swizzle;
} mock_tensor_map;

typedef struct mock_launch {
  int gpu;
  unsigned blocks, threads, shared_bytes, cluster;
  bool overlaps;
  td_cu_stream stream;
  uint64_t code; /* a hash of its cubin's header, which changes with the size of the code */
  /* The first bytes of each parameter, as many as `parameter_sizes` says. */
  union {
    uint64_t word;
    mock_tensor_map map;
  } parameters[MOCK_PARAMETERS];
} mock_launch;

typedef struct mock_state {
  atomic_long contexts, modules, objects, bytes; /* that are alive */
  atomic_long loads, launches, allocations, captured_allocations, fills, captured_fills;
  atomic_long broken_captures, early_unloads; /* the second, of modules with queued work */
  /* The test sets these. With the first, the latest launch is kept. */
  bool keeps_launches;
  size_t parameter_sizes[MOCK_PARAMETERS];
  int kernel_fault; /* what waiting for a stream gives */
  mock_launch latest;
} mock_state;

/* The library exports one of those under this name. It reads MOCK_CUDA_VERSION, MOCK_CUDA_MAJOR and
   MOCK_NVRTC_VERSION, where 1204 is 12.4. */
#define MOCK_STATE_SYMBOL "mock_cuda"

#endif
