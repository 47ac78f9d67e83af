/* The dtypes as the preprocessor sees them: F32 stands for TD_F32. */
#ifndef TD_CORE_SCALAR_DTYPES_H
#define TD_CORE_SCALAR_DTYPES_H

#define TD_PASTE(a, b) TD_PASTE_TOKENS(a, b)
#define TD_PASTE_TOKENS(a, b) a##b

/* The ending of names, the width in bits, whether it is a signed integer. */
#define TD_ROW_BOOL _bool, 8, 0
#define TD_ROW_I8 _i8, 8, 1
#define TD_ROW_I16 _i16, 16, 1
#define TD_ROW_I32 _i32, 32, 1
#define TD_ROW_I64 _i64, 64, 1
#define TD_ROW_U8 _u8, 8, 0
#define TD_ROW_U16 _u16, 16, 0
#define TD_ROW_U32 _u32, 32, 0
#define TD_ROW_U64 _u64, 64, 0
#define TD_ROW_E4M3 _e4m3, 8, 0
#define TD_ROW_E5M2 _e5m2, 8, 0
#define TD_ROW_F16 _f16, 16, 0
#define TD_ROW_BF16 _bf16, 16, 0
#define TD_ROW_F32 _f32, 32, 0
#define TD_ROW_F64 _f64, 64, 0

#define TD_COLUMN(column, row) column(row)
#define TD_SUFFIX_COLUMN(suffix, width, is_signed) suffix
#define TD_WIDTH_COLUMN(suffix, width, is_signed) width
#define TD_SIGNED_COLUMN(suffix, width, is_signed) is_signed
#define TD_SUFFIX(id) TD_COLUMN(TD_SUFFIX_COLUMN, TD_PASTE(TD_ROW_, id))
#define TD_WIDTH(id) TD_COLUMN(TD_WIDTH_COLUMN, TD_PASTE(TD_ROW_, id))
#define TD_IS_SIGNED(id) TD_COLUMN(TD_SIGNED_COLUMN, TD_PASTE(TD_ROW_, id))

#define TD_TYPE(id) TD_PASTE(td, TD_SUFFIX(id))
#define TD_UNSIGNED_TYPE(id) TD_PASTE(td_u, TD_WIDTH(id))
#define TD_CONVERSION_NAME(verb, from, to) TD_PASTE(TD_PASTE(verb, TD_SUFFIX(from)), TD_PASTE(_to, TD_SUFFIX(to)))
#define TD_CAST_NAME(from, to) TD_CONVERSION_NAME(td_cast, from, to)
#define TD_BITCAST_NAME(from, to) TD_CONVERSION_NAME(td_bitcast, from, to)

/* Each list calls X(id, ...) for its dtypes. */
/* clang-format off */
#define TD_EACH_INTEGER(X, ...) \
  X(I8, __VA_ARGS__) X(I16, __VA_ARGS__) X(I32, __VA_ARGS__) X(I64, __VA_ARGS__) \
  X(U8, __VA_ARGS__) X(U16, __VA_ARGS__) X(U32, __VA_ARGS__) X(U64, __VA_ARGS__)
#define TD_EACH_NARROW_FLOAT(X, ...) X(E4M3, __VA_ARGS__) X(E5M2, __VA_ARGS__) X(F16, __VA_ARGS__) X(BF16, __VA_ARGS__)
#define TD_EACH_FLOAT(X, ...) TD_EACH_NARROW_FLOAT(X, __VA_ARGS__) X(F32, __VA_ARGS__) X(F64, __VA_ARGS__)
#define TD_EACH_NUMERIC(X, ...) TD_EACH_INTEGER(X, __VA_ARGS__) TD_EACH_FLOAT(X, __VA_ARGS__)

/* The numeric dtypes of one width. */
#define TD_EACH_OF_8(X, ...) X(I8, __VA_ARGS__) X(U8, __VA_ARGS__) X(E4M3, __VA_ARGS__) X(E5M2, __VA_ARGS__)
#define TD_EACH_OF_16(X, ...) X(I16, __VA_ARGS__) X(U16, __VA_ARGS__) X(F16, __VA_ARGS__) X(BF16, __VA_ARGS__)
#define TD_EACH_OF_32(X, ...) X(I32, __VA_ARGS__) X(U32, __VA_ARGS__) X(F32, __VA_ARGS__)
#define TD_EACH_OF_64(X, ...) X(I64, __VA_ARGS__) X(U64, __VA_ARGS__) X(F64, __VA_ARGS__)
#define TD_EACH_AS_WIDE(id, X, ...) TD_PASTE(TD_EACH_OF_, TD_WIDTH(id))(X, __VA_ARGS__)
/* clang-format on */

#endif
