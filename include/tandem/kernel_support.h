/* The machinery under the macros of tandem/kernel.h. Nothing here is for direct use; the names end in an underscore. */
#ifndef TANDEM_KERNEL_SUPPORT_H
#define TANDEM_KERNEL_SUPPORT_H

#include "tandem/kernel_continue.h"
#include "tandem/trace.h"

#include <string.h>

#define TD_JOIN_(a, b) TD_PASTE_(a, b)
#define TD_PASTE_(a, b) a##b
#define TD_PICK_(a, b, c, d, e, f, g, h, i, j, k, l, m, n, o, p, count, ...) count
#define TD_ARG_COUNT_(...) TD_PICK_(__VA_ARGS__, 16, 15, 14, 13, 12, 11, 10, 9, 8, 7, 6, 5, 4, 3, 2, 1, 0)
/* Calls name1, name2 and so on, by the number of arguments. */
#define TD_BY_COUNT_(name, ...) TD_JOIN_(name, TD_ARG_COUNT_(__VA_ARGS__))(__VA_ARGS__)

/* f(x) for each of up to 8 arguments. */
#define TD_MAP_(f, ...) TD_JOIN_(TD_MAP_, TD_ARG_COUNT_(__VA_ARGS__))(f, __VA_ARGS__)
#define TD_MAP_1(f, x) f(x)
#define TD_MAP_2(f, x, ...) f(x), TD_MAP_1(f, __VA_ARGS__)
#define TD_MAP_3(f, x, ...) f(x), TD_MAP_2(f, __VA_ARGS__)
#define TD_MAP_4(f, x, ...) f(x), TD_MAP_3(f, __VA_ARGS__)
#define TD_MAP_5(f, x, ...) f(x), TD_MAP_4(f, __VA_ARGS__)
#define TD_MAP_6(f, x, ...) f(x), TD_MAP_5(f, __VA_ARGS__)
#define TD_MAP_7(f, x, ...) f(x), TD_MAP_6(f, __VA_ARGS__)
#define TD_MAP_8(f, x, ...) f(x), TD_MAP_7(f, __VA_ARGS__)

static inline td_loc td_loc_(const char *file, int line) {
  td_loc loc = {file, line};
  return loc;
}
#define TD_HERE_ (TD_REACH_(false), td_loc_(__FILE__, __LINE__))

static inline td_val td_marker_(td_val_kind kind, uint64_t bits) {
  td_val value = {NULL, kind, TD_NO_DTYPE, {bits}};
  return value;
}
static inline td_val td_from_val_(td_val x) { return x; }
static inline td_val td_from_int_(int64_t x) { return td_marker_(TD_VAL_INT, (uint64_t)x); }
static inline td_val td_from_uint_(uint64_t x) { return td_marker_(TD_VAL_UINT, x); }
static inline td_val td_from_float_(double x) {
  td_val value = td_marker_(TD_VAL_FLOAT, 0);
  value.as.f = x;
  return value;
}

static inline td_index td_slice_(td_val start, td_val size, int64_t stride) {
  td_index index = {start, size, stride};
  return index;
}
static inline td_index td_index_from_index_(td_index x) { return x; }
static inline td_index td_index_from_val_(td_val x) { return td_slice_(x, td_marker_(TD_VAL_NONE, 0), 1); }
static inline td_index td_index_from_int_(int64_t x) { return td_index_from_val_(td_from_int_(x)); }
static inline td_index td_index_from_float_(double x) { return td_index_from_val_(td_from_float_(x)); }

#ifdef __cplusplus
#include <initializer_list>
#include <type_traits>

inline td_val td_value_(td_val x) { return x; }
template <class T> td_val td_value_(T x) {
  static_assert(std::is_arithmetic_v<T> || std::is_enum_v<T>, "expected a td_val or a number");
  if constexpr (std::is_floating_point_v<T>) return td_from_float_(static_cast<double>(x));
  else if constexpr (std::is_unsigned_v<T>) return td_from_uint_(x);
  else return td_from_int_(x);
}
inline td_index td_index_(td_index x) { return x; }
template <class T> td_index td_index_(T x) { return td_index_from_val_(td_value_(x)); }
inline td_dtype td_dtype_(td_val x) { return td_trace_dtype(x); }
inline td_dtype td_dtype_(td_ref x) { return td_trace_ref_dtype(x); }
inline td_dims td_shape_(td_val x) { return td_trace_shape(x); }
inline td_dims td_shape_(td_ref x) { return td_trace_ref_shape(x); }

#define TD_VAL_(x) td_value_(x)
#define TD_INDEX_(x) td_index_(x)
#define TD_DTYPE_(x) td_dtype_(x)
#define TD_SHAPE_OF_(x) td_shape_(x)
#define TD_INT_(x) static_cast<int>(x)
#define TD_ARRAY_(type, ...) (std::initializer_list<type>{__VA_ARGS__}.begin())
#else
/* Applies the function that `cases` picks for the type of x. A plain _Generic would repeat the text of x, which grows
   exponentially as macros nest. */
#define TD_BY_TYPE_(x, ...) TD_BY_TYPE_AS_(TD_ARGUMENT_, x, __VA_ARGS__)
#define TD_ARGUMENT_ TD_JOIN_(td_argument_, __COUNTER__)
#define TD_BY_TYPE_AS_(name, x, ...)   \
  (__extension__({                     \
    __auto_type name = (x);            \
    _Generic(name, __VA_ARGS__)(name); \
  }))

/* clang-format off */
#define TD_VAL_(x) TD_VAL_AS_(TD_ARGUMENT_, x)
#define TD_VAL_AS_(name, x) \
  TD_BY_TYPE_AS_(name, x, td_val: td_from_val_, unsigned long: td_from_uint_, unsigned long long: td_from_uint_, \
                 default: TD_IF_FLOAT_(name, td_from_float_, td_from_int_))
#define TD_INDEX_(x) TD_INDEX_AS_(TD_ARGUMENT_, x)
#define TD_INDEX_AS_(name, x) \
  TD_BY_TYPE_AS_(name, x, td_index: td_index_from_index_, td_val: td_index_from_val_, \
                 default: TD_IF_FLOAT_(name, td_index_from_float_, td_index_from_int_))
#define TD_DTYPE_(x) TD_BY_TYPE_(x, td_val: td_trace_dtype, td_ref: td_trace_ref_dtype)
#define TD_SHAPE_OF_(x) TD_BY_TYPE_(x, td_val: td_trace_shape, td_ref: td_trace_ref_shape)
/* clang-format on */
#define TD_INT_(x) (int)(x)
#define TD_ARRAY_(type, ...) ((const type[]){__VA_ARGS__})
#endif

/* Each is a pointer and a count. */
#define TD_VALS_(...) TD_ARRAY_(td_val, TD_MAP_(TD_VAL_, __VA_ARGS__)), TD_ARG_COUNT_(__VA_ARGS__)
#define TD_INDICES_(...) TD_ARRAY_(td_index, TD_MAP_(TD_INDEX_, __VA_ARGS__)), TD_ARG_COUNT_(__VA_ARGS__)
#define TD_INTS_(...) TD_ARRAY_(int, TD_MAP_(TD_INT_, __VA_ARGS__)), TD_ARG_COUNT_(__VA_ARGS__)

static inline td_dims td_dims_(const td_val *values, int count) {
  td_val none = td_marker_(TD_VAL_NONE, 0);
  td_dims dims = {count, true, {none, none, none, none, none, none, none, none}};
  for (int axis = 0; axis < count; axis++) dims.at[axis] = values[axis];
  return dims;
}

static inline td_tuple td_tuple_(const td_val *values, int count) {
  td_tuple tuple;
  tuple.count = count;
  for (int i = 0; i < TD_MAX_TUPLE; i++) tuple.at[i] = i < count ? values[i] : td_marker_(TD_VAL_NONE, 0);
  return tuple;
}

static inline td_transform td_transform_(td_transform_kind kind, const int *values, int count) {
  td_transform transform = {kind, count, {0}};
  for (int i = 0; i < count; i++) transform.values[i] = values[i];
  return transform;
}

/* An axis far out of range sets a bit that no rank has, so that it is reported. */
static inline uint32_t td_axes_(const int *axes, int count) {
  uint32_t set = TD_AXIS_SET;
  for (int i = 0; i < count; i++) set |= 1u << (axes[i] > -16 && axes[i] < 14 ? (axes[i] + 32) % 32 : 14);
  return set;
}

/* In the struct, `.axes = 0` looks like `.axes` left out, which means all of them. Only the options' text can tell. */
static inline td_val td_reduce_(td_loc loc, const char *op, td_val x, const td_reduce_options *given,
                                const char *text) {
  td_reduce_options options = *given;
  if (!options.axes && strstr(text, ".axes")) options.axes = TD_ALL_AXES & ~TD_AXIS_SET;
  return td_trace_reduce(loc, op, x, &options);
}

/* The macros that take options pass one more, empty, argument to these, since ISO C wants something for `...`. */
#define TD_DECLARE_(function, b, name, dtype, ...) function(b, TD_HERE_, name, dtype, TD_OPTIONS(td_spec, __VA_ARGS__))
#define TD_ACCESS_(...) TD_OPTIONS(td_access_options, __VA_ARGS__)
#define TD_LOAD_(ref, ...) td_trace_load(TD_HERE_, ref, TD_ACCESS_(__VA_ARGS__))
#define TD_STORE_(ref, x, ...) td_trace_store(TD_HERE_, ref, TD_VAL_(x), TD_ACCESS_(__VA_ARGS__))
#define TD_ATOMIC_(op, ref, x, ...) td_trace_atomic(TD_HERE_, op, ref, TD_VAL_(x), TD_ACCESS_(__VA_ARGS__))
#define TD_CAS_(ref, expected, x, ...) \
  td_trace_atomic_cas(TD_HERE_, ref, TD_VAL_(expected), TD_VAL_(x), TD_ACCESS_(__VA_ARGS__))
#define TD_REDUCE_(op, x, ...) td_reduce_(TD_HERE_, op, x, TD_OPTIONS(td_reduce_options, __VA_ARGS__), #__VA_ARGS__)
#define TD_COMBINE_(trace, function, elements, axis, ...) \
  trace(TD_HERE_, function, elements, axis, TD_OPTIONS(td_combine_options, __VA_ARGS__))
#define TD_DOT_(a, b, ...) td_trace_dot(TD_HERE_, a, b, TD_OPTIONS(td_dot_options, __VA_ARGS__))
#define TD_OP_(op, ...) td_trace_op(TD_HERE_, op, TD_VALS_(__VA_ARGS__))

#define TD_DS_2(start, size) TD_DS_3(start, size, 1)
#define TD_DS_3(start, size, stride) td_slice_(TD_VAL_(start), TD_VAL_(size), stride)

/* The format is the first of the arguments, so that there need be no values. */
#define TD_PRINT_(b, ...)                                                                                             \
  TD_PICK_(__VA_ARGS__, , , , , , , , TD_PRINT_SOME_, TD_PRINT_SOME_, TD_PRINT_SOME_, TD_PRINT_SOME_, TD_PRINT_SOME_, \
           TD_PRINT_SOME_, TD_PRINT_SOME_, TD_PRINT_SOME_, TD_PRINT_NONE_, )                                          \
  (b, __VA_ARGS__)
#define TD_PRINT_NONE_(b, format) td_trace_print(b, TD_HERE_, format, NULL, 0)
#define TD_PRINT_SOME_(b, format, ...) td_trace_print(b, TD_HERE_, format, TD_VALS_(__VA_ARGS__))

/* A statement is a C loop over its parts. The inner loop runs once, and tells whether that was cut short. */
static inline td_statement td_statement_(td_loc loc, td_val region, bool is_branch) {
  td_statement statement = {region, loc, {0, 0}, 0, is_branch, false};
  return statement;
}
static inline td_statement td_when_(td_loc loc, td_val condition) {
  return td_statement_(loc, condition.builder ? td_trace_when(condition.builder, loc, condition) : condition, true);
}

#define TD_SCOPE_ TD_JOIN_(td_scope_, __COUNTER__)
#define TD_WHEN_(scope, condition)                                                    \
  for (td_statement scope = td_when_(TD_HERE_, condition); td_trace_advance(&scope);) \
    for (TD_DECLARE_IN_WHEN_; !scope.has_ended; scope.has_ended = true)               \
      if (scope.part == 1)
#define TD_LOOP_(scope, region) \
  for (td_statement scope = td_statement_(TD_HERE_, region, false); td_trace_advance(&scope);)
#define TD_FOR_4(b, index, begin, end) TD_FOR_5(b, index, begin, end, 1)
#define TD_FOR_5(b, index, begin, end, step) TD_FOR_(TD_SCOPE_, b, index, begin, end, step)
#define TD_FOR_(scope, b, index, begin, end, step)                                                \
  TD_LOOP_(scope, td_trace_for(b, TD_HERE_, #index, TD_VAL_(begin), TD_VAL_(end), TD_VAL_(step))) \
  for (td_val index = scope.region; !scope.has_ended; (void)index, scope.has_ended = true)
#define TD_WHILE_(scope, b, condition)         \
  TD_LOOP_(scope, td_trace_while(b, TD_HERE_)) \
  for (td_trace_do(scope.region, TD_VAL_(condition)); !scope.has_ended; scope.has_ended = true)

#endif
