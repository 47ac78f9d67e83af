/* Conversions between f32 and the narrow floats, which are held as their bits. */

/* The f32 bits of a finite magnitude in a format with that many fraction bits and that exponent bias. */
TD_FN td_u32 td_widen_bits(td_u32 magnitude, td_u32 fraction_bits, td_u32 bias) {
  td_u32 normal = (magnitude << (23 - fraction_bits)) + ((127 - bias) << 23);
  td_u32 subnormal = TD_BITS32(TD_FLOAT32(normal + (1u << 23)) - TD_FLOAT32((128 - bias) << 23));
  return magnitude < (1u << fraction_bits) ? subnormal : normal;
}

/* The reverse, to nearest even. What overflows comes back too large for the format. */
TD_FN td_u32 td_narrow_bits(td_u32 magnitude, td_u32 fraction_bits, td_u32 bias) {
  td_u32 dropped = 23 - fraction_bits;
  td_u32 rounded = magnitude + (1u << (dropped - 1)) - 1 + ((magnitude >> dropped) & 1);
  td_u32 normal = (rounded - ((127 - bias) << 23)) >> dropped;
  /* The last place of this number is the format's least subnormal, so adding it rounds. */
  td_u32 anchor = (128 - bias + dropped) << 23;
  td_u32 subnormal = TD_BITS32(TD_FLOAT32(magnitude) + TD_FLOAT32(anchor)) - anchor;
  return magnitude < ((128 - bias) << 23) ? subnormal : normal;
}

/* Of the two f32 around an exact value, the odd one. A narrow float then rounds from it as from the exact value.
   `beyond` says that `nearest` is the one further from zero. */
TD_FN td_f32 td_round_to_odd(td_f32 nearest, td_u32 inexact, td_u32 beyond) {
  return TD_FLOAT32((TD_BITS32(nearest) - (inexact & beyond)) | inexact);
}

TD_FN td_f32 td_cast_f16_to_f32(td_f16 a) {
  td_u32 magnitude = a & 0x7fffu;
  td_u32 bits = td_widen_bits(magnitude, 10, 15) | (magnitude >= 0x7c00u ? 0x7f800000u : 0);
  return TD_FLOAT32(bits | (a & 0x8000u) << 16);
}

TD_FN td_f16 td_cast_f32_to_f16(td_f32 a) {
  td_u32 magnitude = TD_BITS32(a) & 0x7fffffffu, bits = td_narrow_bits(magnitude, 10, 15);
  bits = bits < 0x7c00u ? bits : 0x7c00u;
  return (td_f16)(bits | (magnitude > 0x7f800000u ? 0x200u : 0) | (TD_BITS32(a) >> 16 & 0x8000u));
}

TD_FN td_f32 td_cast_bf16_to_f32(td_bf16 a) { return TD_FLOAT32((td_u32)a << 16); }

TD_FN td_bf16 td_cast_f32_to_bf16(td_f32 a) {
  td_u32 bits = TD_BITS32(a);
  return (td_bf16)((a != a ? bits | 0x400000u : bits + 0x7fffu + (bits >> 16 & 1)) >> 16);
}

TD_FN td_f32 td_cast_e5m2_to_f32(td_e5m2 a) { return td_cast_f16_to_f32((td_f16)(a << 8)); }

TD_FN td_e5m2 td_cast_f32_to_e5m2(td_f32 a) {
  td_u32 magnitude = TD_BITS32(a) & 0x7fffffffu, bits = td_narrow_bits(magnitude, 2, 15);
  bits = bits < 0x7cu ? bits : 0x7cu;
  return (td_e5m2)(bits | (magnitude > 0x7f800000u ? 2u : 0) | (TD_BITS32(a) >> 24 & 0x80u));
}

TD_FN td_f32 td_cast_e4m3_to_f32(td_e4m3 a) {
  td_u32 magnitude = a & 0x7fu;
  td_u32 bits = td_widen_bits(magnitude, 3, 7) | (magnitude == 0x7fu ? 0x7fc00000u : 0);
  return TD_FLOAT32(bits | (a & 0x80u) << 24);
}

/* With no infinity to overflow to, e4m3 overflows to NaN. */
TD_FN td_e4m3 td_cast_f32_to_e4m3(td_f32 a) {
  td_u32 bits = td_narrow_bits(TD_BITS32(a) & 0x7fffffffu, 3, 7);
  return (td_e4m3)((bits < 0x7fu ? bits : 0x7fu) | (TD_BITS32(a) >> 24 & 0x80u));
}
