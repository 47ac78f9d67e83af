/* Arrays in poisoned buffers, and calls that prove that only the outputs' elements changed.

   RUN and APPLY move whole buffers to the mode's device and back, so a stray store on a device shows too. */
#ifndef TESTS_KERNELS_HARNESS_H
#define TESTS_KERNELS_HARNESS_H

#include "examples/elements.h"
#include "tandem.h"
#include "tests/support/modes.h"

typedef enum array_layout {
  DENSE,
  TRANSPOSED, /* the first axis is the fastest */
  INSET,      /* the first columns of an array whose rows are longer, and aligned */
  UNALIGNED,  /* starts one element in, and every stride but the last is odd */
  GAPPED,     /* every other element */
  REVERSED,   /* every stride is negative */
  LAYOUT_COUNT
} array_layout;

/* Every byte in and around it is 0xff, which is a NaN in each float dtype. It lives until the case ends. */
td_array *harness_array(td_dtype dtype, array_layout layout, int rank, const int64_t *shape);
#define ARRAY(dtype, ...) harness_array(dtype, DENSE, TD_SHAPE(__VA_ARGS__))
#define LAID_OUT(layout, dtype, ...) harness_array(dtype, layout, TD_SHAPE(__VA_ARGS__))
#define SCALAR(dtype) harness_array(dtype, DENSE, 0, NULL)
#define LIKE(array, dtype) harness_array(dtype, DENSE, (array)->rank, (array)->shape)

/* Another view of an array's buffer, from `start` elements past its first: VIEW(a, 3, LIST(2, 3), LIST(3, -1)). */
td_array *harness_view(const td_array *parent, int64_t start, int rank, const int64_t *shape, int stride_count,
                       const int64_t *strides);
#define VIEW harness_view
#define LIST TD_SHAPE

/* Each fills an array and returns it. Integers and bools are drawn from `low` to `high`, both included. */
td_array *harness_uniform(td_array *array, double low, double high);
td_array *harness_normal(td_array *array);
td_array *harness_ramp(td_array *array, double first, double step);
td_array *harness_values(td_array *array, size_t count, const double *values);
#define UNIFORM harness_uniform
#define NORMAL harness_normal
#define COUNTING(array) harness_ramp(array, 0, 1)
#define CONSTANT(array, value) harness_ramp(array, value, 0)
#define DOUBLES(...) sizeof((double[]){__VA_ARGS__}) / sizeof(double), ((const double[]){__VA_ARGS__})
#define VALUES(array, ...) harness_values(array, DOUBLES(__VA_ARGS__))

/* The elements in row-major order. */
double *harness_doubles(const td_array *array);
/* AT(array, i, j) is an element. An extent of 1 takes any index, and extra leading indices are ignored. */
double harness_at(const td_array *array, int count, const int64_t *index);
#define AT(array, ...) harness_at(array, TD_SHAPE(__VA_ARGS__))
/* The element that broadcasts to element `k` of `result`. */
double harness_broadcast_at(const td_array *array, const td_array *result, int64_t k);
/* The value as the dtype holds it, and the most that rounding to the dtype can move a value of that size. */
double harness_rounded(td_dtype dtype, double value);
double harness_half_step(td_dtype dtype, double value);

void harness_run(td_loc at, td_kernel *kernel, const td_arg *args, const td_call_options *options);
void harness_apply(td_loc at, td_operator *op, const td_arg *args, const td_call_options *options);
/* RUN(body, BIND(x), BIND(out), td_bind("bm", 64)), where BIND uses the variable's own name. */
#define BIND(variable) td_bind(#variable, variable)
#define RUN(body, ...) harness_run(TEST_HERE, td_kernel_of(body), td_args(__VA_ARGS__), NULL)
#define APPLY(name, ...) harness_apply(TEST_HERE, td_operator_named(name), td_args(__VA_ARGS__), NULL)

void harness_expect(td_loc at, const char *name, const td_array *array, int64_t k, double wanted, double tolerance);
void harness_expect_values(td_loc at, const char *name, const td_array *array, size_t count, const double *values);
/* Element k of the array is within `tolerance` of `wanted`, for each row-major k. Both may use `k`. */
#define EXPECT_NEAR(array, wanted, tolerance)                           \
  for (int64_t k = 0, k_end = td_array_elements(array); k < k_end; k++) \
  harness_expect(TEST_HERE, #array, array, k, wanted, tolerance)
#define EXPECT_EACH(array, wanted) EXPECT_NEAR(array, wanted, 0)
#define EXPECT_VALUES(array, ...) harness_expect_values(TEST_HERE, #array, array, DOUBLES(__VA_ARGS__))

/* In a kernel: all of an input, and storing all of an output. */
#define WHOLE_INPUT(b, name) td_load(td_input(b, name, TD_NO_DTYPE))
#define WHOLE_OUTPUT(b, name, value) td_store(td_output(b, name, TD_NO_DTYPE), value)

#endif
