/* Stands in for the generator, so that the runtime links. */
#include <string.h>

#include "core/error.h"
#include "cuda/target.h"
#include "opencl/target.h"

static const max_align_t no_tables;

__attribute__((weak)) const td_target *td_cuda_target(int capability) {
  return capability >= 80 ? (const td_target *)&no_tables : NULL;
}

__attribute__((weak)) const td_target *td_opencl_target(int matrix_lanes) {
  (void)matrix_lanes;
  return (const td_target *)&no_tables;
}

__attribute__((weak)) void td_facts_of(const td_signature *signature, const td_binding *binding, int64_t points,
                                       bool data_is_handle, td_facts *facts) {
  (void)signature, (void)binding, (void)points, (void)data_is_handle;
  memset(facts, 0, sizeof *facts);
}

td_status td_generate(td_arena *arena, const td_generate_request *request, td_program *program, td_error *err) {
  (void)arena, (void)request, (void)program;
  return td_fail(err, TD_ERR_UNSUPPORTED, "the generator is not built yet");
}
