/* The kernel language as plain functions, for bindings to other languages. C and C++ use tandem/kernel.h, which
   documents what each of them means.

   Nothing here returns a status. The first error sticks to the builder, later calls do nothing, and the call that
   traces the body reports it. Strings are copied, those in a td_loc too. */
#ifndef TANDEM_TRACE_H
#define TANDEM_TRACE_H

#include "tandem/base.h"

typedef enum td_val_kind {
  TD_VAL_NONE = 0, /* an option that was left out */
  TD_VAL_TRACED,   /* a scalar or a tile that the kernel computes */
  TD_VAL_INT,      /* a number with no dtype yet, in `as.i`; likewise in `as.u` and `as.f` */
  TD_VAL_UINT,
  TD_VAL_FLOAT,
  TD_VAL_CONSTANT, /* a number with a dtype, whose bits are `as.u` */
  TD_VAL_SQUEEZED, /* TD_SQUEEZED */
  TD_VAL_WHOLE,    /* TD_WHOLE */
  TD_VAL_INVALID,  /* what an op gives after an error */
  TD_VAL_SIDE      /* a side of a template's block, good only in the shape of td_full or td_broadcast */
} td_val_kind;

/* A scalar, a tile, or a number that stands for one. */
typedef struct td_val {
  td_builder *builder; /* NULL for a number */
  td_val_kind kind;
  td_dtype dtype; /* of a TD_VAL_CONSTANT */
  union {
    uint64_t u;
    int64_t i;
    double f;
  } as;
} td_val;

/* Memory that a kernel loads and stores: a window on an operand, scratch, or a view of either. */
typedef struct td_ref {
  td_builder *builder;
  int64_t id;
} td_ref;

/* One value for each axis. As an option it counts as left out if `count` is 0 and `stated` is false. */
typedef struct td_dims {
  int count;
  bool stated;
  td_val at[TD_MAX_RANK];
} td_dims;

/* What a view takes along one axis: all of it if `start` is left out, else `start` alone if `size` is, else a slice. */
typedef struct td_index {
  td_val start, size;
  int64_t stride; /* of a slice; at least 1 */
} td_index;

/* The most transforms that a spec can state, and the most axes that they can give a block. */
#define TD_MAX_TRANSFORMS 8
#define TD_MAX_STORED_RANK 16

typedef enum td_transform_kind {
  TD_TRANSFORM_NONE = 0,
  TD_TRANSFORM_TILE,      /* `values` are the sides of a tile over the last `count` axes */
  TD_TRANSFORM_TRANSPOSE, /* new axis n is old axis `values[n]` */
  TD_TRANSFORM_SWIZZLE    /* `values[0]` is the width: 32, 64 or 128 bytes */
} td_transform_kind;

/* One step from a block's logical shape to the way it is stored. */
typedef struct td_transform {
  td_transform_kind kind;
  int count;
  int32_t values[TD_MAX_STORED_RANK];
} td_transform;

/* A set of axes, as td_axes makes it, has bit n for axis n and bit 32 - n for axis -n. It also has this bit, so that
   the number of an axis is not taken for one. */
#define TD_AXIS_SET 0x8000u
/* All axes, whatever the rank: as a set, and as the "axis" of a ready operator. */
#define TD_ALL_AXES 0x18000u

/* A block spec. Along each axis the window starts at index * block + offset - halo. */
typedef struct td_spec {
  size_t size;              /* sizeof this struct */
  td_dims shape TD_ZERO;    /* the array's; binds sizes. Default: its alias's, else each axis a size of its own */
  td_dims block TD_ZERO;    /* sides, TD_SQUEEZED or TD_WHOLE. Default: the whole array; for scratch, a scalar */
  td_dims index TD_ZERO;    /* which block, counted in blocks. Default: zeros */
  td_dims offset TD_ZERO;   /* counted in elements. Default: zeros */
  td_dims halo TD_ZERO;     /* constant padding imagined ahead of the array, in elements. Default: zeros */
  td_dims halo_end TD_ZERO; /* and after it. A window may lie wholly in the padding and be no finding */
  td_val fill TD_ZERO;      /* what loads give outside the array or the ref. Default: zero, which is checked */
  td_transform transforms[TD_MAX_TRANSFORMS] TD_ZERO; /* how the block is stored. Default: inferred */
  uint32_t move_inside TD_ZERO; /* td_axes of the array along which the last block moves back inside it */
  const char *alias TD_ZERO;    /* of an output: the input whose memory it shares */
  bool partial TD_ZERO;         /* of an output: the kernel need not write all of it */
  const char *combine TD_ZERO;  /* of scratch along a reduction axis: "add", "mul", "min" or "max" */
} td_spec;

/* Options of a load, a store or an atomic. */
typedef struct td_access_options {
  size_t size;          /* sizeof this struct */
  td_val mask TD_ZERO;  /* bool, broadcast to the ref's shape: the elements that take part. Default: all */
  td_val other TD_ZERO; /* of a load: what the other elements give. Default: the ref's fill */
  td_val *old TD_ZERO;  /* of an atomic: receives what the elements held before */
} td_access_options;

typedef struct td_reduce_options {
  size_t size;            /* sizeof this struct */
  uint32_t axes TD_ZERO;  /* td_axes, or TD_ALL_AXES. Default: all */
  bool keep_dims TD_ZERO; /* the reduced axes stay, with sides of 1 */
} td_reduce_options;

typedef struct td_dot_options {
  size_t size;        /* sizeof this struct */
  td_val acc TD_ZERO; /* what the products are added to. Default: zeros */
  bool tf32 TD_ZERO;  /* f32 operands lose their low 13 bits, so that tensor cores can take them */
  /* Sums of 8-bit floats stay in the tensor core's 13 bits. Default: they are promoted to f32 every 128 of k. */
  bool fast_accum __attribute__((aligned(8))) TD_ZERO; /* aligned, to lie past the older struct's padding */
} td_dot_options;

#define TD_MAX_TUPLE 16

/* Several values. td_tuple(...) makes one of up to eight, and it can be filled in by hand. */
typedef struct td_tuple {
  int count;
  td_val at[TD_MAX_TUPLE];
} td_tuple;

/* Combines earlier elements with later ones. It is traced several times, on tiles that differ along the axis. */
typedef td_tuple td_combine_fn(td_tuple earlier, td_tuple later, const void *user);

typedef struct td_combine_options {
  size_t size;              /* sizeof this struct */
  bool reverse TD_ZERO;     /* of a scan: it runs from the last element to the first */
  bool keep_dims TD_ZERO;   /* of a reduction: the axis stays, with a side of 1 */
  const void *user TD_ZERO; /* goes to the function */
} td_combine_options;

typedef enum td_sort_order { TD_ASCENDING, TD_DESCENDING } td_sort_order;

typedef enum td_axis_kind { TD_AXIS_PARALLEL, TD_AXIS_SEQUENTIAL, TD_AXIS_REDUCTION, TD_AXIS_UNMARKED } td_axis_kind;

/* Questions about the call. Each answer is recorded, and another answer traces the body again. */
TD_API bool td_trace_has(td_builder *b, td_loc loc, const char *name);
TD_API int td_trace_operand_rank(td_builder *b, td_loc loc, const char *name);
TD_API td_dtype td_trace_operand_dtype(td_builder *b, td_loc loc, const char *name);
TD_API int td_trace_param(td_builder *b, td_loc loc, const char *name, int fallback);
TD_API int64_t td_trace_static(td_loc loc, td_val x);

/* The `user` pointer that the kernel was created with. */
TD_API const void *td_trace_user(const td_builder *b);
/* The message of the first error, or NULL if there has been none. */
TD_API const char *td_trace_error(const td_builder *b);
/* Makes tracing fail with TD_ERR_ARGUMENT and this message. */
TD_API void td_trace_refuse(td_builder *b, td_loc loc, const char *format, ...) __attribute__((format(printf, 3, 4)));

/* Numbers that each call supplies. */
TD_API td_val td_trace_size(td_builder *b, td_loc loc, const char *name);
TD_API td_val td_trace_extent(td_builder *b, td_loc loc, const char *operand, int axis);
TD_API td_dims td_trace_operand_shape(td_builder *b, td_loc loc, const char *operand);
TD_API td_val td_trace_scalar(td_builder *b, td_loc loc, const char *name, td_dtype dtype);
TD_API void td_trace_require(td_builder *b, td_loc loc, td_val condition, const char *text);

/* The grid. */
TD_API td_val td_trace_axis(td_builder *b, td_loc loc, td_axis_kind kind, td_val extent);
TD_API void td_trace_prefer(td_builder *b, td_loc loc, const char *option, int value);
TD_API td_val td_trace_is_first(td_loc loc, td_val index);
TD_API td_val td_trace_is_last(td_loc loc, td_val index);

/* Refs. Here and below, a pointer to options may be NULL. */
TD_API td_ref td_trace_input(td_builder *b, td_loc loc, const char *name, td_dtype dtype, const td_spec *spec);
TD_API td_ref td_trace_output(td_builder *b, td_loc loc, const char *name, td_dtype dtype, const td_spec *spec);
TD_API td_ref td_trace_scratch(td_builder *b, td_loc loc, const char *name, td_dtype dtype, const td_spec *spec);
TD_API td_ref td_trace_var(td_builder *b, td_loc loc, const char *name, td_val initial);
TD_API td_ref td_trace_view(td_loc loc, td_ref ref, const td_index *indices, int count);
TD_API td_ref td_trace_permute_ref(td_loc loc, td_ref ref, const int *axes, int count);
TD_API td_ref td_trace_strided(td_loc loc, td_ref flat, td_dims shape, td_dims strides, td_val offset);
TD_API td_val td_trace_window_start(td_loc loc, td_ref window, int axis);
TD_API td_dtype td_trace_ref_dtype(td_ref ref);
TD_API td_dims td_trace_ref_shape(td_ref ref);
TD_API td_val td_trace_load(td_loc loc, td_ref ref, const td_access_options *options);
TD_API void td_trace_store(td_loc loc, td_ref ref, td_val value, const td_access_options *options);
/* `op` is "add", "min", "max", "and", "or", "xor" or "exchange". */
TD_API void td_trace_atomic(td_loc loc, const char *op, td_ref ref, td_val value, const td_access_options *options);
TD_API void td_trace_atomic_cas(td_loc loc, td_ref ref, td_val expected, td_val value,
                                const td_access_options *options);

/* Values. `op` is the name of an elementwise macro of tandem/kernel.h without its td_, such as "add" or "select". */
TD_API td_val td_trace_op(td_loc loc, const char *op, const td_val *args, int count);
TD_API td_val td_trace_cast(td_loc loc, td_val x, td_dtype dtype);
TD_API td_val td_trace_cast_saturating(td_loc loc, td_val x, td_dtype dtype);
/* A cast that the kernel's author did not write, such as a binding's at a store. An integer that does not fit, where
   the optional `mask` holds, fails the call; but arithmetic on indices, sizes and 32-bit data wraps to 32 bits, as it
   does in Pallas. To a float it rounds, and refuses a call whose sizes and scalars overflow it. With no file in `loc`,
   errors name the line that made x. */
TD_API td_val td_trace_convert(td_builder *b, td_loc loc, td_val x, td_dtype dtype, td_val mask);
/* Whether x is a scalar that the host computes from numbers, sizes and scalars, so that its dtype costs nothing. */
TD_API bool td_trace_is_on_host(td_val x);
TD_API td_val td_trace_bitcast(td_loc loc, td_val x, td_dtype dtype);
TD_API td_val td_trace_full(td_builder *b, td_loc loc, td_dtype dtype, td_dims shape, td_val value);
TD_API td_val td_trace_iota(td_builder *b, td_loc loc, td_dims shape, int axis);
TD_API td_val td_trace_broadcast(td_loc loc, td_val x, td_dims shape);
TD_API td_val td_trace_reshape(td_loc loc, td_val x, td_dims shape);
TD_API td_val td_trace_expand(td_loc loc, td_val x, int axis);
/* With no axes, swaps the last two. */
TD_API td_val td_trace_permute(td_loc loc, td_val x, const int *axes, int count);
TD_API td_val td_trace_slice(td_loc loc, td_val x, const td_index *indices, int count);
TD_API td_val td_trace_concat(td_loc loc, td_val x, td_val y, int axis);
TD_API td_tuple td_trace_split(td_loc loc, td_val x, int count, int axis);
TD_API td_val td_trace_flip(td_loc loc, td_val x, uint32_t axes);
TD_API td_val td_trace_roll(td_loc loc, td_val x, td_val shift, int axis);
TD_API td_val td_trace_take_along_axis(td_loc loc, td_val x, td_val indices, int axis);
TD_API td_val td_trace_triangle(td_loc loc, td_val x, td_val diagonal, bool is_upper);
/* `op` is "sum", "prod", "min", "max", "fmin", "fmax", "argmin", "argmax", "any" or "all". */
TD_API td_val td_trace_reduce(td_loc loc, const char *op, td_val x, const td_reduce_options *options);
/* `op` is "sum", "prod", "min" or "max". */
TD_API td_val td_trace_scan(td_loc loc, const char *op, td_val x, int axis);
TD_API td_val td_trace_dot(td_loc loc, td_val a, td_val b, const td_dot_options *options);
TD_API td_val td_trace_einsum(td_loc loc, const char *subscripts, td_val x, td_val y);
TD_API td_tuple td_trace_associative_scan(td_loc loc, td_combine_fn *function, td_tuple elements, int axis,
                                          const td_combine_options *options);
TD_API td_tuple td_trace_reduce_with(td_loc loc, td_combine_fn *function, td_tuple elements, int axis,
                                     const td_combine_options *options);
TD_API td_val td_trace_sort(td_loc loc, td_val x, int axis, td_sort_order order);
TD_API td_val td_trace_argsort(td_loc loc, td_val x, int axis, td_sort_order order);
TD_API td_tuple td_trace_top_k(td_loc loc, td_val x, int k, int axis);
TD_API td_val td_trace_random_draws(td_loc loc, td_val seed, td_val counter, td_dtype dtype);
TD_API td_val td_trace_random_normal_draws(td_loc loc, td_val seed, td_val counter);
TD_API td_val td_trace_named(td_val x, const char *name);
TD_API td_dtype td_trace_dtype(td_val x);
/* The sides are numbers, of kind TD_VAL_INT; under td_trace_elementwise, TD_VAL_SIDE. */
TD_API td_dims td_trace_shape(td_val x);

/* Control. td_trace_when, td_trace_for and td_trace_while open a region and return its handle, which for a counted loop
   is its index too. Each handle goes to td_trace_end, the innermost first. A while loop's condition is traced between
   td_trace_while and td_trace_do, and its body after that. */
TD_API td_val td_trace_when(td_builder *b, td_loc loc, td_val condition);
TD_API void td_trace_else(td_val region);
TD_API td_val td_trace_for(td_builder *b, td_loc loc, const char *name, td_val begin, td_val end, td_val step);
TD_API td_val td_trace_while(td_builder *b, td_loc loc);
TD_API void td_trace_do(td_val region, td_val condition);
TD_API void td_trace_end(td_val region);
/* In place of td_trace_end: takes the region and all that it holds out of the kernel again. */
TD_API void td_trace_discard(td_val region);
/* A body that uses TD_WHEN, TD_FOR or TD_WHILE is run again with statements skipped and repeated, to see that no C
   variable carries state across them. This turns that off, for a generator whose own state does, as a random one's. */
TD_API void td_trace_once(td_builder *b);

/* For those macros alone. */
typedef struct td_text_place {
  int line, count; /* __LINE__ and __COUNTER__ */
} td_text_place;
typedef struct td_statement {
  td_val region; /* or a condition that is a number */
  td_loc loc;
  td_text_place outer; /* how far C had come in the TD_WHEN around this one */
  int part;            /* that C is to run: 1 for the body, 2 for the else */
  bool is_branch, has_ended;
} td_statement;
/* Ends the part that C has run, if any, and opens the next. False if there is none. */
TD_API bool td_trace_advance(td_statement *statement);
/* C has come to an op or a `continue` in a TD_WHEN's statement. */
TD_API void td_trace_reach(td_loc loc, int place, bool is_continue);

/* For templates. While it is on, ops that combine a block's elements, move them or tell their places are refused. */
TD_API void td_trace_elementwise(td_builder *b, bool is_on);

/* Looking inside. */
TD_API void td_trace_print(td_builder *b, td_loc loc, const char *format, const td_val *values, int count);
TD_API void td_trace_assert(td_builder *b, td_loc loc, td_val condition, const char *text);

/* A block as its transforms store it. */
typedef struct td_stored_block {
  size_t size;                               /* sizeof this struct, set by the caller */
  int rank TD_ZERO;                          /* of the physical shape */
  int64_t shape[TD_MAX_STORED_RANK] TD_ZERO; /* the physical shape */
  int refused TD_ZERO;                       /* which transform broke a rule, or -1 */
} td_stored_block;

/* Applies `count` transforms to a block, outside any kernel. If `offsets` is given it receives each element's offset in
   bytes, in the row-major order of the logical block. A stack that breaks a rule gives TD_ERR_KERNEL. */
TD_API td_status td_transform_block(td_dtype dtype, int rank, const int64_t *shape, const td_transform *transforms,
                                    int count, td_stored_block *stored, int64_t *offsets, td_error *err);

#endif
