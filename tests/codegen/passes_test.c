/* Passes alone, each on a few lines of IR. */
#include <string.h>

#include "tests/codegen/generated.h"

#define VECTORS                                             \
  "input x: f32 rank(1)\n output y: f32 rank(1)\n size n\n" \
  "%x: f32[64] = block x shape(64)\n %y: f32[64] = block y shape(64)\n %v: f32[64] = load %x\n"

static bool comes_before(const char *text, const char *first, const char *second) {
  return strstr(text, first) && strstr(text, second) && strstr(text, first) < strstr(text, second);
}

TEST(pass, peel_moves_a_first_step_ahead_of_its_loop) {
  const char *kernel =
      VECTORS "%i: i64 = for 0, $n, 1 {\n %first: bool = eq %i, 0\n if %first {\n store %y, f32(0)\n }\n"
              "%old: f32[64] = atomic %y, %v combine(add)\n }\n";
  CHECK(comes_before(ir_after("import", "sm_80", kernel), "= for ", "= write "));
  CHECK(comes_before(ir_after("peel", "sm_80", kernel), "= write ", "= for "));
}

TEST(pass, peel_moves_the_first_step_of_two_loops_ahead_of_both) {
  const char *kernel = VECTORS "%i: i64 = for 0, $n, 1 {\n %j: i64 = for 0, $n, 1 {\n %a: bool = eq %i, 0\n"
                               "%b: bool = eq %j, 0\n %first: bool = and %a, %b\n if %first {\n store %y, f32(0)\n }\n"
                               "%old: f32[64] = atomic %y, %v combine(add)\n }\n }\n";
  CHECK(comes_before(ir_after("peel", "sm_80", kernel), "= write ", "= for "));
}

TEST(pass, promote_keeps_whole_scratch_in_registers) {
  const char *text = ir_after("threads,promote", "sm_80",
                              VECTORS "%s: f32[64] = scratch\n store %s, %v\n %w: f32[64] = load %s\n store %y, %w\n");
  CHECK_CONTAINS(text, "%s: f32[64] = var");
  CHECK(!strstr(text, "= scratch"));
}

TEST(pass, simplify_computes_a_scalar_on_the_host) {
  const char *text = ir_after("simplify", "sm_80",
                              VECTORS "%i: i64 = for 0, 4, 1 {\n %small: bool = lt %i, 8\n %f: f32 = cast $n\n"
                                      "%w: f32[64] = mul %v, %f\n store %y, %w, %small\n }\n");
  CHECK(comes_before(text, "%f: f32 = cast", "kernel _"));
  CHECK(!strstr(text, "= lt "));
}

TEST(pass, barriers_part_a_write_from_a_read_of_scratch) {
  const char *kernel = VECTORS "%s: f32[64] = scratch\n store %s, %v\n %one: f32 = view %s, 5 axes(-1) steps(1)\n"
                               "%w: f32 = load %one\n store %y, %w\n";
  CHECK_INT(occurrences(ir_after("threads,layouts,expand", "sm_80", kernel), "barrier"), 0);
  CHECK_INT(occurrences(ir_after("threads,layouts,expand,barriers", "sm_80", kernel), "  barrier\n"), 1);
}

TEST(pass, barriers_spare_a_thread_that_reads_its_own_elements) {
  const char *kernel = VECTORS "%s: f32[64] = scratch\n store %s, %v\n %w: f32[64] = load %s\n store %y, %w\n";
  CHECK_INT(occurrences(ir_after("threads,layouts,expand,barriers", "sm_80", kernel), "  barrier\n"), 0);
}

TEST(pass, flags_print_by_name) {
  CHECK_CONTAINS(ir_after("threads,layouts,version", "sm_80", VECTORS "store %y, %v\n"), " inside ");
}
