#include <string.h>

#include "cuda/dialect.h"
#include "tests/scalar/samples.h"
#include "tests/support/cleanups.h"

static const char *source_of(td_arena *arena, const char *name, const td_scalar_override *overrides) {
  td_text text = {.arena = arena};
  td_scalar_source(&text, (const char *[]){name, name}, 2, overrides);
  return text.data;
}

TEST(scalar_source, defines_every_function_and_mentions_f64_only_for_f64) {
  td_arena *arena = test_arena();
  for (td_dtype dtype = TD_BOOL; dtype < TD_DTYPE_COUNT; dtype += test_is_instrumented() ? 11 : 1) {
    td_scalar_op functions[MOST_FUNCTIONS_OF_A_DTYPE];
    for (int f = sample_functions(dtype, functions); f--; td_arena_free(arena)) {
      const char *name = td_scalar_name(arena, functions[f]), *source = source_of(arena, name, NULL);
      CHECK_CONTAINS(source, test_format("TD_FN td_%s %s(", td_dtype_name(functions[f].result), name));
      CHECK_MSG(!strstr(source, "f64") == !strstr(name, "f64"), "%s", source);
    }
  }
}

TEST(scalar_source, writes_callees_first_and_once_and_no_others) {
  const char *source = source_of(test_arena(), "td_exp_f16", NULL), *callee = strstr(source, "td_f32 td_exp_f32(");
  CHECK(callee && callee < strstr(source, "td_f16 td_exp_f16("));
  CHECK(!strstr(callee + 1, "td_f32 td_exp_f32("));
  CHECK(!strstr(source, "td_log_f32") && !strstr(source, "td_add_f16"));
}

TEST(scalar_source, an_override_replaces_a_callee_and_brings_its_own) {
  const td_scalar_override overrides[] = {{"td_exp_f32", "TD_FN td_f32 td_exp_f32(td_f32 a) { td_erf_f32(a); }"}, {0}};
  const char *source = source_of(test_arena(), "td_exp_f16", overrides);
  CHECK_CONTAINS(source, overrides[0].definition);
  CHECK_CONTAINS(source, "td_f32 td_erf_f32(");
  CHECK(!strstr(source, "td_scale_f32"));
}

TEST(scalar_source, every_cuda_override_has_the_signature_of_what_it_replaces) {
  td_arena *arena = test_arena();
  for (const td_scalar_override *row = td_cuda_overrides(90); row->name; row++)
    CHECK_CONTAINS(source_of(arena, row->name, NULL),
                   test_format("%.*s", (int)strcspn(row->definition, "{"), row->definition));
}
