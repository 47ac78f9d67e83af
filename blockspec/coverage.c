#include "blockspec/proofs.h"

const char *td_infer_axes(td_arena *arena, td_trace *trace) { return (void)arena, (void)trace, NULL; }
td_status td_outputs_to_clear(const td_ir *bound, const td_binding *binding, uint64_t *outputs, td_error *err) {
  (void)binding, (void)err, *outputs = 0;
  for (int n = 0; n < bound->signature->operand_count; n++)
    *outputs |= (uint64_t)(bound->signature->operands[n].is_output && bound->signature->operands[n].alias < 0) << n;
  return TD_OK;
}
td_status td_may_run_in_place(const td_ir *bound, const td_binding *binding, int input, int output, bool *may,
                              td_error *err) {
  return (void)bound, (void)binding, (void)input, (void)output, (void)err, *may = false, TD_OK;
}
td_status td_check_windows(const td_ir *bound, const td_binding *binding, td_error *err) {
  return (void)bound, (void)binding, (void)err, TD_OK;
}
