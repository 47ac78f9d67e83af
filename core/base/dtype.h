/* Classes of element types, and one element's bits. */
#ifndef TD_CORE_BASE_DTYPE_H
#define TD_CORE_BASE_DTYPE_H

#include "tandem/base.h"

#define TD_DTYPE_COUNT (TD_F64 + 1)

/* In bytes. td_dtype_size is the same for a dtype that may not be valid. */
extern const uint8_t td_sizes[TD_DTYPE_COUNT];

/* One element of any dtype: its bytes are the low ones, and the rest are zero. */
typedef uint64_t td_bits;

/* Sets of dtypes, one bit for each. */
#define TD_DTYPE_RANGE(first, last) ((2u << (last)) - (1u << (first)))
enum {
  TD_BOOLEAN = 1u << TD_BOOL,
  TD_SIGNED = TD_DTYPE_RANGE(TD_I8, TD_I64),
  TD_UNSIGNED = TD_DTYPE_RANGE(TD_U8, TD_U64),
  TD_FLOAT = TD_DTYPE_RANGE(TD_E4M3, TD_F64),
  TD_INTEGER = TD_SIGNED | TD_UNSIGNED,
  TD_NUMERIC = TD_INTEGER | TD_FLOAT,
  TD_LOGICAL = TD_INTEGER | TD_BOOLEAN,
  TD_ANY = TD_NUMERIC | TD_BOOLEAN
};

static inline bool td_dtype_in(td_dtype dtype, unsigned set) { return set >> dtype & 1; }

/* The value of an integer or a bool. A u64 past INT64_MAX comes back negative. */
int64_t td_bits_to_int(td_dtype dtype, td_bits bits);
/* The low bytes of `value`, as an integer of `dtype`. */
td_bits td_bits_from_int(td_dtype dtype, int64_t value);

#endif
