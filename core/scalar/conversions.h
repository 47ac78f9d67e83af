/* Bodies of casts, for the lists of core/scalar/dtypes.h to repeat. */
#ifndef TD_CORE_SCALAR_CONVERSIONS_H
#define TD_CORE_SCALAR_CONVERSIONS_H

#define TD_DEFINE_WRAPPING_CAST(to, from) \
  TD_FN TD_TYPE(to) TD_CAST_NAME(from, to)(TD_TYPE(from) a) { return (TD_TYPE(to))a; }

/* `to_f32` must be exact, or round to odd. */
#define TD_DEFINE_CAST_THROUGH_F32(to, from, to_f32) \
  TD_FN TD_TYPE(to) TD_CAST_NAME(from, to)(TD_TYPE(from) a) { return TD_CAST_NAME(F32, to)(to_f32(a)); }

#endif
