/* f32 exp, exp2, log, log2, tanh and erf from correctly rounded operations alone, so with the same bits everywhere.
   The polynomials are minimax fits, each coefficient rounded to f32 before the next was fitted. */

#define FMA td_fma_f32
/* Adding this rounds a small number to an integer n, and leaves n + 254 in the low bits of the sum. */
#define ROUNDER 12583166.0f
#define LOG2_E 1.44269502f
#define LN_2 0.693147182f

/* A NaN passes through. */
TD_FN td_f32 td_at_least_f32(td_f32 x, td_f32 least) { return x < least ? least : x; }
TD_FN td_f32 td_at_most_f32(td_f32 x, td_f32 most) { return x > most ? most : x; }

/* x * 2^n, where `rounded` is n + ROUNDER. It takes two factors to reach the subnormals and infinity. */
TD_FN td_f32 td_scale_f32(td_f32 x, td_f32 rounded) {
  td_u32 first = (TD_BITS32(rounded) << 22) & 0x7f800000u, second = (TD_BITS32(rounded) << 23) - first;
  return x * TD_FLOAT32(first) * TD_FLOAT32(second);
}

/* 2^r for |r| <= 1/2. */
TD_FN td_f32 td_exp2_near_zero(td_f32 r) {
  td_f32 p = FMA(FMA(FMA(0.000153293091f, r, 0.00133909704f), r, 0.00961849932f), r, 0.0555035956f);
  return FMA(FMA(FMA(p, r, 0.240226477f), r, LN_2), r, 1.0f);
}

/* 2^(x * factor) where that is a normal number or NaN. */
TD_FN td_f32 td_exp2_of_product(td_f32 x, td_f32 factor) {
  td_f32 rounded = FMA(x, factor, ROUNDER - 127);
  return td_exp2_near_zero(FMA(x, factor, (ROUNDER - 127) - rounded)) * TD_FLOAT32(TD_BITS32(rounded) << 23);
}

TD_FN td_f32 td_exp2_f32(td_f32 a) {
  td_f32 x = td_at_most_f32(td_at_least_f32(a, -151.0f), 128.0f), rounded = x + ROUNDER;
  return td_scale_f32(td_exp2_near_zero(x - (rounded - ROUNDER)), rounded);
}

TD_FN td_f32 td_exp_f32(td_f32 a) {
  td_f32 x = td_at_most_f32(td_at_least_f32(a, -104.0f), 89.0f);
  td_f32 rounded = FMA(x, LOG2_E, ROUNDER), n = rounded - ROUNDER;
  td_f32 r = FMA(n, 1.90465421e-9f, FMA(n, -LN_2, x));
  td_f32 p = FMA(FMA(FMA(0.00138207444f, r, 0.0083686756f), r, 0.0416682661f), r, 0.166665211f);
  return td_scale_f32(FMA(FMA(FMA(p, r, 0.49999994f), r, 1.0f), r, 1.0f), rounded);
}

/* A positive a is (1 + f) * 2^e with |f| <= 1/3. */
TD_FN td_u32 td_log_bits(td_f32 a) { return TD_BITS32(a * (a < 0x1p-126f ? 0x1p23f : 1.0f)) - 0x3f2aaaabu; }
TD_FN td_f32 td_log_fraction(td_f32 a) { return TD_FLOAT32((td_log_bits(a) & 0x7fffffu) + 0x3f2aaaabu) - 1.0f; }
TD_FN td_f32 td_log_exponent(td_f32 a) {
  return (td_f32)((td_i32)td_log_bits(a) >> 23) - (a < 0x1p-126f ? 23.0f : 0.0f);
}

TD_FN td_f32 td_log_or_special(td_f32 a, td_f32 logarithm) {
  td_f32 if_positive = a < TD_FLOAT32(0x7f800000u) ? logarithm : a;
  td_f32 if_not = TD_FLOAT32(a == 0 ? 0xff800000u : 0x7fc00000u);
  return a <= 0 ? if_not : if_positive;
}

TD_FN td_f32 td_log_f32(td_f32 a) {
  td_f32 f = td_log_fraction(a);
  td_f32 p = FMA(FMA(FMA(FMA(-0.12885657f, f, 0.139868975f), f, -0.121857136f), f, 0.140053064f), f, -0.166803762f);
  p = FMA(FMA(FMA(FMA(p, f, 0.20010446f), f, -0.249998003f), f, 0.333332151f), f, -0.5f);
  return td_log_or_special(a, FMA(td_log_exponent(a), LN_2, FMA(p * f, f, f)));
}

TD_FN td_f32 td_log2_f32(td_f32 a) {
  td_f32 f = td_log_fraction(a);
  td_f32 p = FMA(FMA(FMA(FMA(-0.188260376f, f, 0.202782974f), f, -0.175100029f), f, 0.201805592f), f, -0.240721524f);
  p = FMA(FMA(FMA(FMA(FMA(p, f, 0.288710415f), f, -0.360667586f), f, 0.480895996f), f, -0.72134757f), f, 2.494396e-8f);
  return td_log_or_special(a, FMA(f, LOG2_E, p * f) + td_log_exponent(a));
}

/* Away from zero it is 1 - 2e / (1 + e) with e = exp(-2x), and a polynomial in e saves the division. */
TD_FN td_f32 td_tanh_f32(td_f32 a) {
  td_f32 x = td_at_most_f32(td_abs_f32(a), 10.0f), s = x * x, e = td_exp2_of_product(x, -2 * LOG2_E);
  td_f32 p =
      FMA(FMA(FMA(FMA(-0.00571620278f, s, 0.0206497088f), s, -0.0537431724f), s, 0.133314863f), s, -0.333332837f);
  td_f32 q = FMA(FMA(FMA(FMA(0.82094866f, e, -1.62705684f), e, 1.93607831f), e, -1.99423718f), e, 1.99975657f);
  td_f32 small = FMA(p * s, x, x), large = FMA(FMA(q, e, -1.99999654f), e, 1.0f);
  return TD_MATH32(copysign)(x < 0.625f ? small : large, a);
}

/* Away from zero, q is the base-2 logarithm of 1 - erf(x). */
TD_FN td_f32 td_erf_f32(td_f32 a) {
  td_f32 x = td_at_most_f32(td_abs_f32(a), 4.0f), s = x * x, t = x - 1.0f;
  td_f32 p = FMA(FMA(FMA(7.92036808e-5f, s, -0.000803076138f), s, 0.00519073382f), s, -0.026855126f);
  p = FMA(FMA(FMA(p, s, 0.112836182f), s, -0.376126289f), s, 0.128379166f);
  td_f32 q = FMA(FMA(FMA(0.000195465444f, t, -0.00237668445f), t, 0.0139460126f), t, -0.059698768f);
  q = FMA(FMA(FMA(q, t, -1.2164017f), t, -3.80722141f), t, -2.66841674f);
  td_f32 small = FMA(p, x, x), large = 1.0f - td_exp2_of_product(q, 1.0f);
  return TD_MATH32(copysign)(x < 1.0f ? small : large, a);
}

/* A target that has a faster instruction for one of these replaces it. */
TD_FN td_f32 td_div_approx_f32(td_f32 a, td_f32 b) { return a / b; }
TD_FN td_f32 td_rsqrt_approx_f32(td_f32 a) { return td_rsqrt_f32(a); }
TD_FN td_f32 td_exp2_approx_f32(td_f32 a) { return a < -126.0f ? 0.0f : td_exp2_f32(a); }
TD_FN td_f32 td_log2_approx_f32(td_f32 a) { return td_log2_f32(a); }
TD_FN td_f32 td_tanh_approx_f32(td_f32 a) { return td_tanh_f32(a); }

#undef FMA
#undef ROUNDER
#undef LOG2_E
#undef LN_2
