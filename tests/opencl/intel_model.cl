/* cl_intel_subgroup_matrix_multiply_accumulate 1.1.0 for 8 rows, and the sub-group shuffle, for a device that has
   neither. LANES is the size of a sub-group. Lanes meet in `model`, local memory of 32 bytes for each work-item.

   The specification: each lane gives an equal run of each row of a, in the order of the lanes; the whole of its own
   column of b; and its own column of the sums. Values that share a word are packed from its low end. */
#define intel_reqd_sub_group_size(lanes) unused
/* The functions that take `model` must be inlined, or PoCL gives all work-groups one copy of it. */
#define minsize unused

#if LANES == 16
#define ROWS(sign) sign##short8
#else
#define ROWS(sign) sign##int8
#endif

static float model_f16(const ushort *bits) { return vload_half(0, (const half *)bits); }
static float model_bf16(const ushort *bits) { return as_float((uint)*bits << 16); }
static int model_i8(const char *bits) { return *bits; }
static int model_u8(const uchar *bits) { return *bits; }

#define DEFINE_MAD(type, Element, Rows, Column, Sum)                                                  \
  static Sum##8 model_mad_##type(__local uint8 *model, Rows a, Column b, Sum##8 acc) {                \
    const int depth = 32 / sizeof(Element), run = depth / LANES, first = get_local_id(0) / LANES * LANES; \
    barrier(CLK_LOCAL_MEM_FENCE);                                                                     \
    *(__local Rows *)(model + get_local_id(0)) = a;                                                   \
    barrier(CLK_LOCAL_MEM_FENCE);                                                                     \
    union { Column vector; Element at[32 / sizeof(Element)]; } column = {b};                          \
    union { Sum##8 vector; Sum at[8]; } sums = {acc};                                                 \
    _Pragma("nounroll") for (int i = 0; i < 8 * depth; i++) {                                         \
      const int row = i / depth, k = i % depth;                                                       \
      const Element lhs = ((__local const Element *)(model + first + k / run))[row * run + k % run];  \
      sums.at[row] += model_##type(&lhs) * model_##type(&column.at[k]);                               \
    }                                                                                                 \
    return sums.vector;                                                                               \
  }

DEFINE_MAD(f16, ushort, ROWS(), int8, float)
DEFINE_MAD(bf16, ushort, ROWS(), int8, float)
DEFINE_MAD(i8, char, ROWS(), int8, int)
DEFINE_MAD(u8, uchar, ROWS(u), uint8, int)

#define intel_sub_group_f16_f16_matrix_mad_k16(a, b, acc) model_mad_f16(model, a, b, acc)
#define intel_sub_group_bf16_bf16_matrix_mad_k16(a, b, acc) model_mad_bf16(model, a, b, acc)
#define intel_sub_group_i8_i8_matrix_mad_k32(a, b, acc) model_mad_i8(model, a, b, acc)
#define intel_sub_group_u8_u8_matrix_mad_k32(a, b, acc) model_mad_u8(model, a, b, acc)

#define DEFINE_SHUFFLE(Type)                                                                    \
  static __attribute__((overloadable)) Type model_shuffle(__local uint8 *model, Type x, uint lanes) { \
    barrier(CLK_LOCAL_MEM_FENCE);                                                               \
    *(__local Type *)(model + get_local_id(0)) = x;                                             \
    barrier(CLK_LOCAL_MEM_FENCE);                                                               \
    return *(__local Type *)(model + (get_local_id(0) ^ lanes % LANES));                        \
  }

DEFINE_SHUFFLE(int)
DEFINE_SHUFFLE(uint)
DEFINE_SHUFFLE(float)

#define intel_sub_group_shuffle_xor(x, lanes) model_shuffle(model, x, lanes)
