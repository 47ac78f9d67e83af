/* f32 sin, cos, tan and their inverses, made as the functions of elementary.h are. */

#define FMA td_fma_f32
#define HALF_PI 1.5707964f
#define HALF_PI_REST (-4.371139e-8f)

/* An angle x >= 0 is n pi / 2 + r, with |r| about pi / 4 at most. Below NEAR, three parts of pi / 2 are enough for r
   (Cody and Waite). Only there is the cost low, so a device may branch on it. */
#define NEAR 0x1p17f
#define TO_INTEGER 0x1.8p23f

TD_FN td_f32 td_near_turns(td_f32 x) { return FMA(x, 0.63661975f, TO_INTEGER); }

TD_FN td_f32 td_near_remainder(td_f32 x) {
  td_f32 n = TO_INTEGER - td_near_turns(x);
  return FMA(n, -1.7151245e-15f, FMA(n, HALF_PI_REST, FMA(n, HALF_PI, x)));
}

/* Beyond NEAR, x's significand is multiplied by just those 96 bits of 2 / pi that give a quadrant and a fraction of one
   (Payne and Hanek). The words here start 8 bits above the point. */
TD_FN td_u32 td_word_of_2_over_pi(td_u32 first, td_u32 next) {
  td_u32 a = next == 0 ? 0x00a2f983u : next == 1 ? 0x6e4e4415u : next == 2 ? 0x29fc2757u : 0xd1f534ddu;
  td_u32 b = next == 0 ? 0x6e4e4415u : next == 1 ? 0x29fc2757u : next == 2 ? 0xd1f534ddu : 0xc0db6295u;
  td_u32 c = next == 0 ? 0x29fc2757u : next == 1 ? 0xd1f534ddu : next == 2 ? 0xc0db6295u : 0x993c4390u;
  td_u32 d = next == 0 ? 0xd1f534ddu : next == 1 ? 0xc0db6295u : next == 2 ? 0x993c4390u : 0x41fe5163u;
  td_u32 of_first_two = (first & 1) != 0 ? b : a, of_last_two = (first & 1) != 0 ? d : c;
  return (first & 2) != 0 ? of_last_two : of_first_two;
}

TD_FN td_u32 td_bits_of_2_over_pi(td_f32 x, td_u32 word) {
  td_u32 skipped = (TD_BITS32(x) >> 23) - 144, first = skipped >> 5, shift = skipped & 31;
  return (td_word_of_2_over_pi(first, word) << shift) | (td_word_of_2_over_pi(first, word + 1) >> 1 >> (31 - shift));
}

TD_FN td_u32 td_significand(td_f32 x) { return (TD_BITS32(x) & 0x7fffffu) | 0x800000u; }

/* Two words of x * 2 / pi + 1 / 2. The upper has the quadrant and 30 bits of the fraction. */
TD_FN td_u32 td_far_lower(td_f32 x) {
  td_u32 m = td_significand(x);
  return m * td_bits_of_2_over_pi(x, 1) + td_mul_high_u32(m, td_bits_of_2_over_pi(x, 2));
}

TD_FN td_u32 td_far_upper(td_f32 x) {
  td_u32 m = td_significand(x), middle = td_bits_of_2_over_pi(x, 1), carry = (td_u32)(td_far_lower(x) < m * middle);
  return m * td_bits_of_2_over_pi(x, 0) + td_mul_high_u32(m, middle) + carry + 0x20000000u;
}

/* The fraction goes to floats in three exact pieces. */
TD_FN td_f32 td_far_remainder(td_f32 x) {
  td_u32 upper = td_far_upper(x), lower = td_far_lower(x);
  td_f32 high = (td_f32)(td_i32)((upper >> 8) & 0x3fffffu) * 0x1p-22f - 0.5f;
  td_f32 middle = (td_f32)(td_i32)(((upper & 0xffu) << 16) | (lower >> 16)) * 0x1p-46f, sum = high + middle;
  td_f32 rest = FMA((td_f32)(td_i32)(lower & 0xffffu), 0x1p-62f, (high - sum) + middle);
  return FMA(sum, HALF_PI, FMA(rest, HALF_PI, sum * HALF_PI_REST)) + (x - x);
}

/* The low two bits of n, and r, which is NaN for an infinity. */
TD_FN td_u32 td_quadrant(td_f32 x) { return x < NEAR ? TD_BITS32(td_near_turns(x)) : td_far_upper(x) >> 30; }
TD_FN td_f32 td_remainder(td_f32 x) { return x < NEAR ? td_near_remainder(x) : td_far_remainder(x); }

TD_FN td_f32 td_flip_sign(td_f32 x, td_u32 sign) { return TD_FLOAT32(TD_BITS32(x) ^ (sign & 0x80000000u)); }

TD_FN td_f32 td_sin_in_quadrant(td_f32 r, td_u32 n) {
  td_f32 s = r * r;
  td_f32 p = FMA(FMA(FMA(2.8264276e-6f, s, -0.00019852567f), s, 0.0083333785f), s, -0.16666667f);
  td_f32 q = FMA(FMA(FMA(2.4430079e-5f, s, -0.0013887298f), s, 0.041666646f), s, -0.5f);
  td_f32 sine = FMA(p * s, r, r), cosine = FMA(q, s, 1.0f);
  return td_flip_sign((n & 1) != 0 ? cosine : sine, n << 30);
}

TD_FN td_f32 td_sin_f32(td_f32 a) {
  td_f32 x = td_abs_f32(a);
  return td_flip_sign(td_sin_in_quadrant(td_remainder(x), td_quadrant(x)), TD_BITS32(a));
}

TD_FN td_f32 td_cos_f32(td_f32 a) {
  td_f32 x = td_abs_f32(a);
  return td_sin_in_quadrant(td_remainder(x), td_quadrant(x) + 1);
}

TD_FN td_f32 td_tan_f32(td_f32 a) {
  td_f32 x = td_abs_f32(a), r = td_remainder(x), s = r * r;
  td_f32 p = FMA(FMA(FMA(0.004484498f, s, -0.00012448353f), s, 0.010999799f), s, 0.021221112f);
  p = FMA(FMA(FMA(p, s, 0.054071225f), s, 0.1333257f), s, 0.33333352f);
  td_f32 tangent = FMA(p * s, r, r), inverse = -1.0f / tangent;
  return td_flip_sign((td_quadrant(x) & 1) != 0 ? inverse : tangent, TD_BITS32(a));
}

/* asin(x) for x up to FOLD. Beyond, it is acos(x) / 2, which is asin(sqrt((1 - x) / 2)). */
#define FOLD 0.5625f
TD_FN td_f32 td_folded_asin(td_f32 x) {
  td_f32 half_rest = FMA(x, -0.5f, 0.5f), root = td_sqrt_f32(half_rest);
  td_f32 r = x <= FOLD ? x : root, s = x <= FOLD ? x * x : half_rest;
  td_f32 p = FMA(FMA(FMA(0.047479425f, s, 0.0067464816f), s, 0.034009535f), s, 0.044232357f);
  p = FMA(FMA(p, s, 0.07502097f), s, 0.16666631f);
  return FMA(p * s, r, r);
}

/* quarters * pi / 2 - x */
TD_FN td_f32 td_complement(td_f32 quarters, td_f32 x) {
  return FMA(quarters, HALF_PI, FMA(quarters, HALF_PI_REST, -x));
}

TD_FN td_f32 td_asin_f32(td_f32 a) {
  td_f32 x = td_abs_f32(a), angle = td_folded_asin(x), unfolded = FMA(angle, -2.0f, HALF_PI) + HALF_PI_REST;
  return td_flip_sign(x <= FOLD ? angle : unfolded, TD_BITS32(a));
}

TD_FN td_f32 td_acos_f32(td_f32 a) {
  td_f32 x = td_abs_f32(a), angle = td_flip_sign(td_folded_asin(x), TD_BITS32(a));
  return td_complement(x <= FOLD ? 1.0f : a < 0 ? 2.0f : 0.0f, x <= FOLD ? angle : -2.0f * angle);
}

TD_FN td_f32 td_atan2_f32(td_f32 a, td_f32 b) {
  td_f32 y = td_abs_f32(a), x = td_abs_f32(b), ratio = (y > x ? x : y) / (y > x ? y : x);
  td_f32 of_equals = y == 0 ? 0.0f : 1.0f, t = x == y ? of_equals : ratio, s = t * t;
  td_f32 p = FMA(FMA(FMA(FMA(-0.0017904058f, s, 0.0108996965f), s, -0.031148937f), s, 0.05792723f), s, -0.08401582f);
  p = FMA(FMA(FMA(FMA(p, s, 0.10951506f), s, -0.14264102f), s, 0.19998534f), s, -0.333333f);
  td_f32 angle = td_flip_sign(FMA(p * s, t, t), TD_BITS32(b)), is_left = (td_f32)(td_i32)(TD_BITS32(b) >> 31);
  return td_flip_sign(td_complement(y > x ? 1.0f : 2.0f * is_left, y > x ? angle : -angle), TD_BITS32(a));
}

#undef FMA
#undef HALF_PI
#undef HALF_PI_REST
#undef NEAR
#undef TO_INTEGER
#undef FOLD
