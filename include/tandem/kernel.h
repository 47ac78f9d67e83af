/* The kernel language, for C11 and C++20. A kernel's body is a function that takes a td_builder and calls these macros.
   docs/language.md is the manual.

   - A C number will do as an elementwise operand, a stored value, a size or an index. It takes the other operand's
     dtype, and alone it is i32 or f32. An op on numbers gives a number. In an option, wrap it:
     `.fill = td_number(-INFINITY)`.
   - Sizes and indices are i64. Dtypes meet only through td_cast, except that integers widen.
   - Shapes broadcast as in NumPy, and an axis may be negative to count from the end.
   - Options, in brackets below, may be left out. C++ wants them in the order shown.
   - Each argument is evaluated once. The first error sticks to the builder, so a body checks nothing. */
#ifndef TANDEM_KERNEL_H
#define TANDEM_KERNEL_H

#include "tandem/kernel_support.h"

/* ---- Questions about the call. The body is traced once for each set of answers. ---- */

/* Whether the call has an argument of that name, as a C bool: for optional operands and scalars. */
#define td_has(b, name) td_trace_has(b, TD_HERE_, name)
/* The rank of the array that the call gives for an operand, as an int. */
#define td_operand_rank(b, name) td_trace_operand_rank(b, TD_HERE_, name)
/* Its td_dtype. */
#define td_operand_dtype(b, name) td_trace_operand_dtype(b, TD_HERE_, name)
/* A compile-time parameter, as an int: the call's or the tuner's number of that name, else `fallback`. */
#define td_param(b, name, fallback) td_trace_param(b, TD_HERE_, name, fallback)
/* This call's value of an integer or bool made of sizes, as an int64_t. Only that value is the answer, so
   td_static(td_lt(m, 64)) leads to two traces at most. Its sizes must be known by now: made by td_extent, given as
   numbers, or in the `.shape` of an operand that is already declared. */
#define td_static(x) td_trace_static(TD_HERE_, TD_VAL_(x))
/* The `user` pointer that the kernel was created with. */
#define td_user(b) td_trace_user(b)
/* td_refuse(b, format, ...) fails the call with a message made as by printf, for answers that the body cannot take. */
#define td_refuse(b, ...) td_trace_refuse(b, TD_HERE_, __VA_ARGS__)

/* ---- Numbers that each call supplies. New values trace and compile nothing. ---- */

/* A size: an i64, never negative, bound where it stands alone in an operand's `.shape`, or by a number in the call. */
#define td_size(b, name) td_trace_size(b, TD_HERE_, name)
/* The size that is an operand's extent along an axis. The operand may be declared later. */
#define td_extent(b, operand, axis) td_trace_extent(b, TD_HERE_, operand, axis)
/* All of an operand's extents, as a td_dims. It asks the operand's rank. */
#define td_operand_shape(b, operand) td_trace_operand_shape(b, TD_HERE_, operand)
/* A scalar parameter: the call's number of that name, as a `dtype`. */
#define td_scalar(b, name, dtype) td_trace_scalar(b, TD_HERE_, name, dtype)
/* Refuses a call, before it starts, unless a condition on sizes and scalars holds. `text` says what is needed. */
#define td_require(b, condition, text) td_trace_require(b, TD_HERE_, TD_VAL_(condition), text)

/* ---- The grid. Each call adds an axis and gives the index along it. With none, the body runs once. ---- */

/* Gives the results of a sequential axis, and is parallel where tandem proves that no point uses what another left in
   scratch or in an output. td_explain says which. The extent is made of sizes and scalars. */
#define td_grid_axis(b, extent) td_trace_axis(b, TD_HERE_, TD_AXIS_UNMARKED, TD_VAL_(extent))
/* Points that differ on this axis are independent. The extent is made of sizes and scalars. */
#define td_parallel(b, extent) td_trace_axis(b, TD_HERE_, TD_AXIS_PARALLEL, TD_VAL_(extent))
/* Steps run in order, the last such axis fastest, and scratch lives through them. The extent may also use the indices
   of axes declared earlier and scalars loaded from inputs. */
#define td_sequential(b, extent) td_trace_axis(b, TD_HERE_, TD_AXIS_SEQUENTIAL, TD_VAL_(extent))
/* The kernel's only sequential axis, which may be cut into parts that run at once. Scratch states `.combine` and is
   only accumulated; every other effect stands under td_is_first or td_is_last. */
#define td_reduction(b, extent) td_trace_axis(b, TD_HERE_, TD_AXIS_REDUCTION, TD_VAL_(extent))
/* The kernel's own default for a call's option "warps", "stages", "cluster" or "split", or 1 for "overlap"; 0 is none.
   An option that the call or the tuner gives comes first. */
#define td_prefer(b, option, value) td_trace_prefer(b, TD_HERE_, option, value)
/* Whether the index of a grid axis or of a TD_FOR is at its first step, or at its last. */
#define td_is_first(index) td_trace_is_first(TD_HERE_, index)
#define td_is_last(index) td_trace_is_last(TD_HERE_, index)

/* ---- Refs ---- */

/* One to eight values or numbers, one for each axis. A td_dims can also be filled in by hand, for any rank. */
#define td_dims(...) td_dims_(TD_VALS_(__VA_ARGS__))
/* The shape of rank 0. */
#define TD_NO_DIMS td_dims_(NULL, 0)
/* A number as a td_val, for options and for entries of a td_dims. A td_val passes through. */
#define td_number(x) TD_VAL_(x)
/* As a side of a block: one element, and the ref lacks this axis. */
#define TD_SQUEEZED td_marker_(TD_VAL_SQUEEZED, 0)
/* As a side of a block: the array's whole extent, which stays a size for as long as the ref is sliced along it. */
#define TD_WHOLE td_marker_(TD_VAL_WHOLE, 0)

/* td_input(b, name, dtype, [.shape, .block, .index, .offset, .halo, .halo_end, .fill, .transforms, .move_inside])
   A window on the call's array of that name; td_spec describes the options. TD_NO_DTYPE asks for the array's own dtype.
   An index may use grid indices, sizes, scalars, and integers loaded from other inputs. A tile's shape is a constant,
   so a side that is made of sizes pins them: other values trace the body again. Declaring a name again gives that
   array another window. */
#define td_input(...) TD_DECLARE_(td_trace_input, __VA_ARGS__, )
/* td_output(b, name, dtype, [the same, .alias, .partial])
   A window that may be stored to. Loads give what was last written, and elements never stored keep their value. */
#define td_output(...) TD_DECLARE_(td_trace_output, __VA_ARGS__, )
/* td_scratch(b, name, dtype, [.block, .fill, .transforms, .combine])
   Memory of one parallel point, unwritten at first. It lives through the sequential axes; declared in a region, it is
   new each time that the region runs. */
#define td_scratch(...) TD_DECLARE_(td_trace_scratch, __VA_ARGS__, )
/* A small ref that holds `initial` each time the kernel passes here: the state of a loop or a TD_WHEN. */
#define td_var(b, name, initial) td_trace_var(b, TD_HERE_, name, TD_VAL_(initial))

/* Stores the last axes in tiles of these sides: [M, N] under td_tile(a, b) is stored as [M / a, N / b, a, b]. */
#define td_tile(...) td_transform_(TD_TRANSFORM_TILE, TD_INTS_(__VA_ARGS__))
/* Stores the axes in this order. */
#define td_transpose_axes(...) \
  td_transform_(TD_TRANSFORM_TRANSPOSE, TD_ARRAY_(int, __VA_ARGS__), TD_ARG_COUNT_(__VA_ARGS__))
/* Spreads rows of 32, 64 or 128 bytes over the memory banks. It comes last. */
#define td_swizzle(bytes) td_transform_(TD_TRANSFORM_SWIZZLE, TD_INTS_(bytes))

/* td_at(ref, index...) is a view. Each index is an integer, which drops its axis; a td_ds; TD_ALL, as are those left
   off the end; or a tile of integers, which gathers or scatters as in NumPy. Views nest, but for those that gather.
   An index out of range loads the fill and stores nothing. */
#define td_at(ref, ...) td_trace_view(TD_HERE_, ref, TD_INDICES_(__VA_ARGS__))
/* td_ds(start, size, [stride]) picks `size` elements. The start may be computed. */
#define td_ds(...) TD_BY_COUNT_(TD_DS_, __VA_ARGS__)
/* All of an axis. */
#define TD_ALL td_index_from_val_(td_marker_(TD_VAL_NONE, 0))
/* td_permute_ref(ref, axis...) is a view whose axis n is the nth one listed. */
#define td_permute_ref(ref, ...) td_trace_permute_ref(TD_HERE_, ref, TD_INTS_(__VA_ARGS__))
/* td_strided(flat, shape, strides, offset) sees a ref of rank 1 as an array with that td_dims of extents, and of
   strides in elements. All may be computed. One td_at indexes it; what lies outside its shape is masked off. */
#define td_strided(flat, shape, strides, offset) td_trace_strided(TD_HERE_, flat, shape, strides, TD_VAL_(offset))
/* Where the window of a td_input or td_output starts along an axis of its array. */
#define td_window_start(window, axis) td_trace_window_start(TD_HERE_, window, axis)

/* td_load(ref, [.mask, .other]) gives the ref's elements as a tile. */
#define td_load(...) TD_LOAD_(__VA_ARGS__, )
/* td_store(ref, x, [.mask]) broadcasts x to the ref's shape, and never converts it. */
#define td_store(...) TD_STORE_(__VA_ARGS__, )
/* td_atomic_add(ref, x, [.mask, .old]) and its like are statements that update an output or scratch element by element.
   They take integers of 32 and 64 bits; add, min, max and exchange take f16, bf16, f32 and f64 too. */
#define td_atomic_add(...) TD_ATOMIC_("add", __VA_ARGS__, )
#define td_atomic_min(...) TD_ATOMIC_("min", __VA_ARGS__, )
#define td_atomic_max(...) TD_ATOMIC_("max", __VA_ARGS__, )
#define td_atomic_and(...) TD_ATOMIC_("and", __VA_ARGS__, )
#define td_atomic_or(...) TD_ATOMIC_("or", __VA_ARGS__, )
#define td_atomic_xor(...) TD_ATOMIC_("xor", __VA_ARGS__, )
#define td_atomic_exchange(...) TD_ATOMIC_("exchange", __VA_ARGS__, )
/* td_atomic_cas(ref, expected, x, [.mask, .old]) stores x where the ref holds the bits of `expected`. */
#define td_atomic_cas(...) TD_CAS_(__VA_ARGS__, )

/* ---- Control. State crosses a region's edge only in refs, not in variables of C. No jump may leave one. ---- */

/* TD_WHEN(condition) statement [else statement], on a bool of rank 0. Both statements are traced. */
#define TD_WHEN(condition) TD_WHEN_(TD_SCOPE_, condition)
/* TD_FOR(b, index, begin, end, [step]) statement declares `index`, an i64 that counts up to below `end`. */
#define TD_FOR(...) TD_BY_COUNT_(TD_FOR_, __VA_ARGS__)
/* TD_WHILE(b, condition) statement computes its condition, loads included, before each pass. */
#define TD_WHILE(b, condition) TD_WHILE_(TD_SCOPE_, b, condition)

/* ---- Making and reshaping tiles ---- */

/* The td_dtype, the shape as a td_dims, and the rank as an int, of a value or a ref. */
#define td_dtype_of(x) TD_DTYPE_(x)
#define td_shape_of(x) TD_SHAPE_OF_(x)
#define td_rank_of(x) (TD_SHAPE_OF_(x).count)
/* Gives x a name, which the IR's text and the debugger show. */
#define td_named(x, name) td_trace_named(x, name)

/* A tile whose elements are all x. */
#define td_full(b, dtype, shape, x) td_trace_full(b, TD_HERE_, dtype, shape, TD_VAL_(x))
/* A tile of i64 in which each element is its own index along `axis`. */
#define td_iota(b, shape, axis) td_trace_iota(b, TD_HERE_, shape, axis)
/* 0 to count - 1, as a tile of rank 1. */
#define td_arange(b, count) td_iota(b, td_dims(count), 0)
/* Repeats x to fill a shape. */
#define td_broadcast(x, shape) td_trace_broadcast(TD_HERE_, x, shape)
/* The same elements in row-major order. One side may be -1, for whatever is left. */
#define td_reshape(x, shape) td_trace_reshape(TD_HERE_, x, shape)
/* Adds a side of 1, which becomes axis number `axis`. */
#define td_expand(x, axis) td_trace_expand(TD_HERE_, x, axis)
/* Swaps the last two axes. */
#define td_transpose(x) td_trace_permute(TD_HERE_, x, NULL, 0)
/* td_permute(x, axis...): axis n of the result is the nth one listed. */
#define td_permute(x, ...) td_trace_permute(TD_HERE_, x, TD_INTS_(__VA_ARGS__))
/* td_slice(x, index...) is td_at for a tile. Its indices are constants, and a stride may be negative. */
#define td_slice(x, ...) td_trace_slice(TD_HERE_, x, TD_INDICES_(__VA_ARGS__))
/* x, then y, along an axis. */
#define td_concat(x, y, axis) td_trace_concat(TD_HERE_, x, y, axis)
/* A td_tuple of `count` equal parts of x. */
#define td_split(x, count, axis) td_trace_split(TD_HERE_, x, count, axis)
/* Reverses x along td_axes(...), or TD_ALL_AXES. */
#define td_flip(x, axes) td_trace_flip(TD_HERE_, x, axes)
/* Moves each element `shift` places on, round the end. The shift may be negative, or computed. */
#define td_roll(x, shift, axis) td_trace_roll(TD_HERE_, x, TD_VAL_(shift), axis)
/* Picks along an axis by a tile of integers of x's rank; the other axes broadcast. A negative index counts from the
   end. One out of range gives 0, and the checked mode reports it. */
#define td_take_along_axis(x, indices, axis) td_trace_take_along_axis(TD_HERE_, x, indices, axis)
/* Zeroes what lies above, or below, diagonal k of the last two axes, where column - row is k. It may be computed. */
#define td_tril(x, k) td_trace_triangle(TD_HERE_, x, TD_VAL_(k), false)
#define td_triu(x, k) td_trace_triangle(TD_HERE_, x, TD_VAL_(k), true)

/* ---- Reductions, scans and dots ---- */

/* A set of axes, for `.axes` and `.move_inside`. `|` joins two sets. */
#define td_axes(...) td_axes_(TD_INTS_(__VA_ARGS__))
/* td_sum(x, [.axes, .keep_dims]) and its like give x's dtype, with these exceptions for sums and products: integers of
   8 and 16 bits give i64, and bools i32. Floats narrower than f32 are summed and multiplied in f32 and rounded once.
   A minimum or a maximum is NaN if any element is. With no `.axes`, or with TD_ALL_AXES, all axes are reduced. */
#define td_sum(...) TD_REDUCE_("sum", __VA_ARGS__, )
#define td_prod(...) TD_REDUCE_("prod", __VA_ARGS__, )
#define td_reduce_min(...) TD_REDUCE_("min", __VA_ARGS__, )
#define td_reduce_max(...) TD_REDUCE_("max", __VA_ARGS__, )
/* The index of the first NaN, else of the first best element, as an i64 counted row-major over the reduced axes. */
#define td_argmin(...) TD_REDUCE_("argmin", __VA_ARGS__, )
#define td_argmax(...) TD_REDUCE_("argmax", __VA_ARGS__, )
/* Whether any element, or every one, is other than zero. */
#define td_any(...) TD_REDUCE_("any", __VA_ARGS__, )
#define td_all(...) TD_REDUCE_("all", __VA_ARGS__, )
/* Running results along an axis, each including its own element. */
#define td_cumsum(x, axis) td_trace_scan(TD_HERE_, "sum", x, axis)
#define td_cumprod(x, axis) td_trace_scan(TD_HERE_, "prod", x, axis)
#define td_cummin(x, axis) td_trace_scan(TD_HERE_, "min", x, axis)
#define td_cummax(x, axis) td_trace_scan(TD_HERE_, "max", x, axis)
/* One to eight values, as a td_tuple. */
#define td_tuple(...) td_tuple_(TD_VALS_(__VA_ARGS__))
/* td_associative_scan(function, tuple, axis, [.reverse, .user]) gives running results by a td_combine_fn, which must be
   associative and need not commute. The tiles have one length along the axis. Every mode combines in the same order. */
#define td_associative_scan(...) TD_COMBINE_(td_trace_associative_scan, __VA_ARGS__, )
/* td_reduce(function, tuple, axis, [.keep_dims, .user]) combines all the elements along the axis, likewise. */
#define td_reduce(...) TD_COMBINE_(td_trace_reduce_with, __VA_ARGS__, )
/* The elements in TD_ASCENDING or TD_DESCENDING order. NaN is above everything, and -0 is below +0. */
#define td_sort(x, axis, order) td_trace_sort(TD_HERE_, x, axis, order)
/* Their indices, as i64. It is stable: equal elements, such as two zeros or two NaNs, keep their order. */
#define td_argsort(x, axis, order) td_trace_argsort(TD_HERE_, x, axis, order)
/* A td_tuple of the k greatest elements and their indices, in the order of a descending td_argsort. */
#define td_top_k(x, k, axis) td_trace_top_k(TD_HERE_, x, k, axis)
/* td_dot(a, b, [.acc, .tf32, .fast_accum]) is acc + a[.., m, k] b[.., k, n], of any size; leading axes broadcast. The
   result is f32 for f16, bf16, e4m3, e5m2 and f32; f64 for f64; and i32 for i8 and u8. */
#define td_dot(...) TD_DOT_(__VA_ARGS__, )
/* A td_dot in NumPy's notation, such as "bqd,bkd->bqk". */
#define td_einsum(subscripts, x, y) td_trace_einsum(TD_HERE_, subscripts, x, y)

/* ---- Elementwise ops. docs/numbers.md defines each result. ---- */

/* Converts by value: to nearest even among floats; toward zero and saturating to integers. Integers wrap. */
#define td_cast(x, dtype) td_trace_cast(TD_HERE_, TD_VAL_(x), dtype)
/* The same, but what lies past the dtype's finite range, an infinity too, gives its end. NaN stays NaN in a float. */
#define td_cast_saturating(x, dtype) td_trace_cast_saturating(TD_HERE_, x, dtype)
/* The same bits as another dtype of the same size. */
#define td_bitcast(x, dtype) td_trace_bitcast(TD_HERE_, TD_VAL_(x), dtype)
/* x where the condition holds, else y. */
#define td_select(condition, x, y) TD_OP_("select", condition, x, y)

/* Arithmetic. Integers wrap, and nothing is fused but td_fma, which is x * y + z rounded once. */
#define td_add(x, y) TD_OP_("add", x, y)
#define td_sub(x, y) TD_OP_("sub", x, y)
#define td_mul(x, y) TD_OP_("mul", x, y)
#define td_fma(x, y, z) TD_OP_("fma", x, y, z)
#define td_neg(x) TD_OP_("neg", x)
#define td_abs(x) TD_OP_("abs", x)
#define td_sign(x) TD_OP_("sign", x)
#define td_copysign(x, y) TD_OP_("copysign", x, y)
/* Of floats: like td_min and td_max, but a NaN loses to a number. */
#define td_fmin(x, y) TD_OP_("fmin", x, y)
#define td_fmax(x, y) TD_OP_("fmax", x, y)
/* The upper half of the full product of two integers. */
#define td_mul_high(x, y) TD_OP_("mul_high", x, y)
/* Division of floats. */
#define td_div(x, y) TD_OP_("div", x, y)
/* The quotient rounded down, and what is left: Python's // and %. */
#define td_floor_div(x, y) TD_OP_("floor_div", x, y)
#define td_mod(x, y) TD_OP_("mod", x, y)
/* The quotient rounded toward zero, and what is left: C's / and %. */
#define td_trunc_div(x, y) TD_OP_("trunc_div", x, y)
#define td_rem(x, y) TD_OP_("rem", x, y)
/* The quotient of integers rounded up. */
#define td_cdiv(x, y) TD_OP_("cdiv", x, y)
/* NaN if either is, and -0 is below +0. td_clamp is min(max(x, low), high). */
#define td_min(x, y) TD_OP_("min", x, y)
#define td_max(x, y) TD_OP_("max", x, y)
#define td_clamp(x, low, high) TD_OP_("clamp", x, low, high)

/* Comparisons and tests, which give bool. */
#define td_eq(x, y) TD_OP_("eq", x, y)
#define td_ne(x, y) TD_OP_("ne", x, y)
#define td_lt(x, y) TD_OP_("lt", x, y)
#define td_le(x, y) TD_OP_("le", x, y)
#define td_gt(x, y) TD_OP_("gt", x, y)
#define td_ge(x, y) TD_OP_("ge", x, y)
#define td_is_nan(x) TD_OP_("is_nan", x)
#define td_is_inf(x) TD_OP_("is_inf", x)
#define td_is_finite(x) TD_OP_("is_finite", x)

/* Logic on bools, and bit by bit on integers. */
#define td_and(x, y) TD_OP_("and", x, y)
#define td_or(x, y) TD_OP_("or", x, y)
#define td_xor(x, y) TD_OP_("xor", x, y)
#define td_not(x) TD_OP_("not", x)
/* Shifts; td_shr keeps the sign of a signed x. A count that is negative or too wide shifts every bit out. */
#define td_shl(x, count) TD_OP_("shl", x, count)
#define td_shr(x, count) TD_OP_("shr", x, count)
/* The number of leading zeros, and of ones. */
#define td_clz(x) TD_OP_("clz", x)
#define td_popcount(x) TD_OP_("popcount", x)

/* Rounding of floats to whole numbers; td_round ties to even. */
#define td_floor(x) TD_OP_("floor", x)
#define td_ceil(x) TD_OP_("ceil", x)
#define td_trunc(x) TD_OP_("trunc", x)
#define td_round(x) TD_OP_("round", x)

/* Functions of floats that, up to f32, give the same bits in every mode. td_sigmoid is 1 / (1 + exp(-x)). */
#define td_sqrt(x) TD_OP_("sqrt", x)
#define td_rsqrt(x) TD_OP_("rsqrt", x)
#define td_exp(x) TD_OP_("exp", x)
#define td_exp2(x) TD_OP_("exp2", x)
#define td_log(x) TD_OP_("log", x)
#define td_log2(x) TD_OP_("log2", x)
#define td_tanh(x) TD_OP_("tanh", x)
#define td_erf(x) TD_OP_("erf", x)
#define td_sigmoid(x) TD_OP_("sigmoid", x)
/* Functions on which modes may differ, within a stated bound. */
#define td_expm1(x) TD_OP_("expm1", x)
#define td_log1p(x) TD_OP_("log1p", x)
#define td_sin(x) TD_OP_("sin", x)
#define td_cos(x) TD_OP_("cos", x)
#define td_tan(x) TD_OP_("tan", x)
#define td_asin(x) TD_OP_("asin", x)
#define td_acos(x) TD_OP_("acos", x)
#define td_sinh(x) TD_OP_("sinh", x)
#define td_cosh(x) TD_OP_("cosh", x)
#define td_erfc(x) TD_OP_("erfc", x)
#define td_atan2(y, x) TD_OP_("atan2", y, x)
#define td_pow(x, y) TD_OP_("pow", x, y)
/* The hardware's quick forms, for f32, within a stated bound. Exp and log scale their base-2 forms. */
#define td_div_approx(x, y) TD_OP_("div_approx", x, y)
#define td_rsqrt_approx(x) TD_OP_("rsqrt_approx", x)
#define td_exp_approx(x) TD_OP_("exp_approx", x)
#define td_exp2_approx(x) TD_OP_("exp2_approx", x)
#define td_log_approx(x) TD_OP_("log_approx", x)
#define td_log2_approx(x) TD_OP_("log2_approx", x)
#define td_tanh_approx(x) TD_OP_("tanh_approx", x)

/* Random numbers that depend on two integers alone: u32 bits, an f32 in [0, 1), and a standard normal f32. */
#define td_random_bits(seed, counter) TD_OP_("random_bits", seed, counter)
#define td_random_uniform(seed, counter) TD_OP_("random_uniform", seed, counter)
#define td_random_normal(seed, counter) TD_OP_("random_normal", seed, counter)
/* All 64 bits that a counter gives, as a u64. */
#define td_random_bits64(seed, counter) TD_OP_("random_bits64", seed, counter)
/* Those bits cut into 8 / size numbers of a dtype, so that the last axis grows that many times: any integers, or floats
   in [0, 1). A counter costs the same whatever is taken of it. */
#define td_random_draws(seed, counter, dtype) td_trace_random_draws(TD_HERE_, TD_VAL_(seed), TD_VAL_(counter), dtype)
/* Likewise two standard normal f32 for each counter. */
#define td_random_normal_draws(seed, counter) td_trace_random_normal_draws(TD_HERE_, TD_VAL_(seed), TD_VAL_(counter))

/* ---- Looking inside ---- */

/* td_print(b, format, [value...]) prints a line in every mode, with one of up to eight values for each {}. */
#define td_print(b, ...) TD_PRINT_(b, __VA_ARGS__)
/* Fails the call with TD_ERR_FINDING and `text` unless every element of the condition holds. */
#define td_assert(b, condition, text) td_trace_assert(b, TD_HERE_, TD_VAL_(condition), text)

#endif
