/* Each wrong body is refused at its own line, with a message that names the cause. */
#include <math.h>
#include <stdio.h>

#include "core/ir/verify.h"
#include "tandem/kernel.h"
#include "tests/core/tracing.h"

static td_val tile(td_builder *b, td_dtype dtype, int rows, int columns) {
  return td_full(b, dtype, td_dims(rows, columns), 1);
}
static td_ref row(td_builder *b, td_dtype dtype) { return td_scratch(b, "row", dtype, .block = td_dims(8)); }
static td_val truth(td_builder *b) { return td_lt(td_size(b, "n"), 3); }

static void check_refusal(td_body_fn *body, const char *part, int first_line, int last_line) {
  td_trace trace;
  CHECK_ERROR(try_tracing(body, td_args(td_bind("n", 5)), &trace), TD_ERR_KERNEL, part);
  int line = 0;
  CHECK_MSG(sscanf(test_error.message, __FILE__ ":%d: kernel \"test\": ", &line) == 1 && line >= first_line &&
                line <= last_line,
            "the message is not from lines %d to %d: %s", first_line, last_line, test_error.message);
}

/* Compilers disagree on which line of a macro's call is its __LINE__. */
#define REFUSED(name, part, ...)                            \
  static void name##_kernel(td_builder *b) { __VA_ARGS__; } \
  TEST(refused, name) { check_refusal(name##_kernel, part, __LINE__ - 1, __LINE__ + 1); }

/* clang-format off */
REFUSED(mixed_dtypes, "td_add: f32 and f16 meet only through td_cast", td_add(tile(b, TD_F32, 2, 2), tile(b, TD_F16, 2, 2)))
REFUSED(mixed_signs, "i32 and u32 meet only", td_add(tile(b, TD_I32, 2, 2), tile(b, TD_U32, 2, 2)))
REFUSED(fraction_beside_an_integer, "0.5 cannot be i32: it is not a whole", td_mul(tile(b, TD_I32, 2, 2), 0.5))
REFUSED(number_out_of_range, "128 cannot be i8: it is out of range", td_add(tile(b, TD_I8, 2, 2), 128))
REFUSED(negative_unsigned, "-1 cannot be u64", td_add(tile(b, TD_U64, 2, 2), -1))
REFUSED(float_out_of_range, "70000 cannot be f16", td_add(tile(b, TD_F16, 2, 2), 70000))
REFUSED(infinite_fill, "that type has no infinity; cast to a wider one",
        td_input(b, "x", TD_E4M3, .block = td_dims(4), .fill = td_number(-INFINITY)))
REFUSED(division_of_integers, "td_div: takes floats, not i32; use td_floor_div", td_div(tile(b, TD_I32, 2, 2), 2))
REFUSED(bitcast_of_another_size, "f32 cannot be read as i16", td_bitcast(tile(b, TD_F32, 2, 2), TD_I16))
REFUSED(no_dtype, "99 is no dtype", td_cast(td_size(b, "n"), (td_dtype)99))
REFUSED(unknown_op, "td_cube: there is no such", td_trace_op((td_loc){__FILE__, __LINE__}, "cube", (td_val[]){truth(b)}, 1))
REFUSED(failed_numbers, "an op on numbers alone that has no result", td_store(row(b, TD_I32), td_div(1, 2)))
REFUSED(unset_value, "a value was never set", td_store(row(b, TD_I32), (td_val){0}))
REFUSED(unset_ref, "a ref was never set", td_store((td_ref){0}, truth(b)))

REFUSED(shapes, "shapes [2, 3] and [3, 2] do not broadcast", td_add(tile(b, TD_F32, 2, 3), tile(b, TD_F32, 3, 2)))
REFUSED(reshape, "[2, 3] has 6 elements, but [4] has 4", td_reshape(tile(b, TD_F32, 2, 3), td_dims(4)))
REFUSED(open_side, "6 elements are no multiple of 4", td_reshape(tile(b, TD_F32, 2, 3), td_dims(4, -1)))
REFUSED(axis, "td_sum: there is no axis -3 in a rank of 2", td_sum(tile(b, TD_F32, 2, 3), .axes = td_axes(-3)))
REFUSED(axis_by_number, "not the number 1; write td_axes(1)", td_sum(tile(b, TD_F32, 2, 3), .axes = 1))
REFUSED(last_axis_by_number, "not the number -1; write td_axes(-1)", td_sum(tile(b, TD_F32, 2, 3), .axes = -1))
REFUSED(permutation, "must list each of the 2 axes", td_permute(tile(b, TD_F32, 2, 3), 1, 1))
REFUSED(slice, "elements 1 to 3 along axis 1 lie outside [2, 3]", td_slice(tile(b, TD_F32, 2, 3), 0, td_ds(1, 2, 2)))
REFUSED(concat, "[2, 3] and [3, 3] may differ along axis 1 alone", td_concat(tile(b, TD_F32, 2, 3), tile(b, TD_F32, 3, 3), 1))
REFUSED(empty_side, "a side of a tile must be from 1", td_arange(b, 0))
REFUSED(huge_tile, "at most 67108864 elements", td_iota(b, td_dims(1 << 20, 1 << 20, 1 << 20, 1 << 20), 0))
REFUSED(computed_side, "a constant is needed here", td_arange(b, td_parallel(b, 4)))
REFUSED(dot_of_rows, "a is [4, 8] and b is [6, 8], but a's columns must equal b's rows; did you mean td_transpose(b)?",
        td_dot(tile(b, TD_F16, 4, 8), tile(b, TD_F16, 6, 8)))
REFUSED(dot_of_vectors, "they need one rank, of 2 or more", td_dot(td_arange(b, 4), td_arange(b, 4)))
REFUSED(narrow_accumulator, "so acc must be f32[4, 4], not f16[4, 4]",
        td_dot(tile(b, TD_F16, 4, 4), tile(b, TD_F16, 4, 4), .acc = tile(b, TD_F16, 4, 4)))
REFUSED(tf32_of_halves, "tf32 is for operands of f32", td_dot(tile(b, TD_F16, 4, 4), tile(b, TD_F16, 4, 4), .tf32 = true))

REFUSED(converting_store, "the value is i64 and the ref holds i32", td_store(row(b, TD_I32), td_arange(b, 8)))
REFUSED(store_of_more, "cannot broadcast [2, 8] to [8]", td_store(row(b, TD_I32), tile(b, TD_I32, 2, 8)))
REFUSED(store_to_an_input, "\"x\" is an input; to change it in place", td_store(td_input(b, "x", TD_I32, .block = td_dims(4)), 0))
REFUSED(constant_slice_outside, "4 elements from 6 on along axis 0 do not fit", td_at(row(b, TD_I32), td_ds(6, 4)))
REFUSED(negative_index, "indices do not count from the end", td_at(row(b, TD_I32), -1))
REFUSED(too_many_indices, "2 indices are given, but there can be at most 1", td_at(row(b, TD_I32), 0, 0))
REFUSED(stride_of_zero, "a stride must be from 1", td_at(row(b, TD_I32), td_ds(0, 2, 0)))
REFUSED(float_index, "must be an integer, not f32[2, 2]", td_at(row(b, TD_I32), tile(b, TD_F32, 2, 2)))
REFUSED(view_of_a_gather, "a view that gathers can only be", td_at(td_at(row(b, TD_I32), td_arange(b, 4)), 0))
REFUSED(integer_mask, "the mask must be bool", td_load(row(b, TD_I32), .mask = td_arange(b, 8)))
REFUSED(other_alone, ".other goes with a .mask", td_load(row(b, TD_I32), .other = td_number(1)))
REFUSED(atomic_bytes, "td_atomic_add: takes a ref of i32", td_atomic_add(row(b, TD_I8), 1))
REFUSED(atomic_logic_on_floats, "not of f32", td_atomic_or(row(b, TD_F32), 1))

REFUSED(ranks_of_a_spec, "2 axes in its .block but 1 in its .index",
        td_input(b, "x", TD_F32, .block = td_dims(4, 4), .index = td_dims(0)))
REFUSED(index_with_no_block, "give it a .block", td_input(b, "x", TD_F32, .index = td_dims(td_parallel(b, 2))))
REFUSED(name_in_use, "\"n\" is already the name of a size", td_size(b, "n"); td_output(b, "n", TD_F32, .shape = TD_NO_DIMS))
REFUSED(bad_name, "\"a b\" is no name", td_size(b, "a b"))
REFUSED(unknown_alias, "no input of that name", td_output(b, "y", TD_F32, .shape = TD_NO_DIMS, .alias = "x"))
REFUSED(unlike_alias, "so it cannot alias \"x\", which is f16",
        td_input(b, "x", TD_F16, .shape = TD_NO_DIMS); td_output(b, "y", TD_F32, .alias = "x"))
REFUSED(extent_of_nothing, "\"x\" is never declared", td_parallel(b, td_extent(b, "x", 0)))
REFUSED(computed_shape, "must be made of sizes and scalars", td_input(b, "x", TD_F32, .shape = td_dims(td_parallel(b, 2))))
REFUSED(index_from_scratch, "cannot read scratch",
        td_input(b, "x", TD_F32, .block = td_dims(4), .index = td_dims(td_load(td_var(b, "v", 0)))))
REFUSED(parallel_extent_from_an_index, "use td_sequential", td_parallel(b, td_parallel(b, 2)))
REFUSED(unknown_preference, "\"speed\" is none of warps", td_prefer(b, "speed", 1))
REFUSED(odd_warps, "warps must be a power of two", td_prefer(b, "warps", 3))
REFUSED(nine_axes, "at most 8 axes", for (int i = 0; i < 9; i++) td_parallel(b, 2))
REFUSED(require_of_an_index, "use td_assert", td_require(b, td_lt(td_parallel(b, 2), 1), "small"))
REFUSED(print_without_values, "has 2 of {}, but there are 1 values", td_print(b, "{} {}", 1))

REFUSED(tile_as_condition, "TD_WHEN: the condition is bool[4]", TD_WHEN(td_lt(td_arange(b, 4), 2)) td_print(b, "some"))
REFUSED(integer_as_condition, "TD_WHILE: the condition is i64", TD_WHILE(b, td_size(b, "n")) td_print(b, "again"))
REFUSED(loop_downward, "the step must be positive", TD_FOR(b, i, 4, 0, -1) td_print(b, "{}", i))
REFUSED(input_in_a_region, "td_input: must stand outside", TD_WHEN(truth(b)) td_input(b, "x", TD_F32, .shape = TD_NO_DIMS))
REFUSED(value_out_of_its_region, "is used outside the TD_WHEN or loop",
        td_val x = td_size(b, "n"); TD_WHEN(truth(b)) x = td_add(x, 1); td_print(b, "{}", x))
REFUSED(shared_value_out_of_its_region, "is used outside",
        td_val x = truth(b); TD_WHEN(x) x = truth(b); td_print(b, "{}", x))
REFUSED(value_of_the_other_branch, "is used outside",
        td_val x = {0}; TD_WHEN(truth(b)) x = td_arange(b, 2); else td_print(b, "{}", x))
REFUSED(break_, "TD_FOR: its statement was left by break", TD_FOR(b, i, 0, 4) break)
REFUSED(inner_break, "TD_WHEN: its statement was left by break", TD_FOR(b, i, 0, 4) TD_WHEN(td_eq(i, 2)) break)
REFUSED(return_, "left by break, return or goto", TD_WHEN(truth(b)) return)
REFUSED(first_of_a_number, "takes the index of a grid axis", td_is_first(td_size(b, "n")))

static td_ref total(td_builder *b) { td_reduction(b, 4); return td_scratch(b, "total", TD_F32, .combine = "add"); }
REFUSED(scratch_with_no_combine, "must state how its parts merge", td_reduction(b, 4); td_scratch(b, "s", TD_F32))
REFUSED(second_sequential_axis, "must be the only sequential one", total(b); td_sequential(b, 2))
REFUSED(scaled_accumulator, "may only be accumulated", td_ref t = total(b); td_store(t, td_add(td_mul(td_load(t), 2), 1)))
REFUSED(accumulator_seen_early, "may only be accumulated", td_ref t = total(b); td_print(b, "{}", td_load(t)))
REFUSED(output_at_every_step, "\"y\" may be touched only under", total(b); td_store(td_output(b, "y", TD_F32, .shape = TD_NO_DIMS), 1))

static void nest(td_builder *b, int depth) { if (depth) TD_FOR(b, i, 0, 2) nest(b, depth - 1); }
REFUSED(deep_regions, "nest more than 32 deep", nest(b, 1000))
REFUSED(deep_views, "views nest more than 32 deep", td_ref r = row(b, TD_F32); for (int i = 0; i < 99; i++) r = td_at(r, TD_ALL))
REFUSED(endless_unrolling, "more than 65536 ops; a C loop repeats its ops",
        td_val x = td_size(b, "n"); for (int i = 0; i < TD_MAX_NODES; i++) x = td_mul(x, x))
REFUSED(first_error_sticks, "td_exp: takes floats",
        td_val x = td_exp(td_size(b, "n")); TD_FOR(b, i, 0, x) td_store(row(b, TD_F32), td_dot(x, td_shape_of(x).at[0])))
/* clang-format on */
