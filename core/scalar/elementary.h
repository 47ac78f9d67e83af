/* f32 exponentials, logarithms and their kin, from correctly rounded operations alone, so with the same bits
   everywhere. The polynomials are minimax fits, each coefficient rounded to f32 before the next was fitted. */

#define FMA td_fma_f32
/* Adding this rounds a small number to an integer n, and leaves n + 254 in the low bits of the sum. */
#define ROUNDER 12583166.0f
#define LOG2_E 1.44269502f
#define LOG2_E_REST 1.925963e-8f
#define LN_2 0.693147182f
#define LN_2_REST (-1.90465421e-9f)
#define INFINITE TD_FLOAT32(0x7f800000u)
#define NOT_A_NUMBER TD_FLOAT32(0x7fc00000u)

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

/* exp(a) * 2^power, for a power of 0 or -1. */
TD_FN td_f32 td_scaled_exp(td_f32 a, td_f32 power) {
  td_f32 x = td_at_most_f32(td_at_least_f32(a, -104.0f), 90.0f);
  td_f32 rounded = FMA(x, LOG2_E, ROUNDER), n = rounded - ROUNDER;
  td_f32 r = FMA(n, -LN_2_REST, FMA(n, -LN_2, x));
  td_f32 p = FMA(FMA(FMA(0.00138207444f, r, 0.0083686756f), r, 0.0416682661f), r, 0.166665211f);
  return td_scale_f32(FMA(FMA(FMA(p, r, 0.49999994f), r, 1.0f), r, 1.0f), power == 0 ? rounded : rounded + power);
}

TD_FN td_f32 td_exp_f32(td_f32 a) { return td_scaled_exp(a, 0.0f); }

/* It is 2^n expm1(r) + (2^n - 1), in halves so that n may be 128. A small argument keeps n = 0, or the two would
 * cancel. */
TD_FN td_f32 td_expm1_f32(td_f32 a) {
  td_f32 x = td_at_most_f32(td_at_least_f32(a, -20.0f), 89.0f);
  td_f32 rounded = td_abs_f32(x) < 0.42f ? ROUNDER : FMA(x, LOG2_E, ROUNDER), n = rounded - ROUNDER;
  td_f32 r = FMA(n, -LN_2_REST, FMA(n, -LN_2, x)), halved = TD_FLOAT32((TD_BITS32(rounded) - 128) << 23);
  td_f32 p = FMA(FMA(FMA(0.0001982292f, r, 0.0013953856f), r, 0.008333498f), r, 0.041666273f);
  p = FMA(FMA(p, r, 0.16666666f), r, 0.5f);
  td_f32 small = FMA(p, r * r, r), large = 2.0f * FMA(halved, small, halved - 0.5f);
  return TD_MATH32(copysign)(n == 0 ? small : large, a);
}

TD_FN td_f32 td_cosh_f32(td_f32 a) {
  td_f32 halved = td_scaled_exp(td_abs_f32(a), -1.0f);
  return halved + 0.25f / halved;
}

TD_FN td_f32 td_sinh_f32(td_f32 a) {
  td_f32 x = td_abs_f32(a), s = x * x, halved = td_scaled_exp(x, -1.0f);
  td_f32 p = FMA(FMA(FMA(2.7822132e-6f, s, 0.00019842896f), s, 0.0083333105f), s, 0.16666667f);
  td_f32 small = FMA(p * s, x, x), large = halved - 0.25f / halved;
  return TD_MATH32(copysign)(x < 1.0f ? small : large, a);
}

/* A positive a is (1 + f) * 2^e with |f| <= 1/3. */
TD_FN td_u32 td_log_bits(td_f32 a) { return TD_BITS32(a * (a < 0x1p-126f ? 0x1p23f : 1.0f)) - 0x3f2aaaabu; }
TD_FN td_f32 td_log_fraction(td_f32 a) { return TD_FLOAT32((td_log_bits(a) & 0x7fffffu) + 0x3f2aaaabu) - 1.0f; }
TD_FN td_f32 td_log_exponent(td_f32 a) {
  return (td_f32)((td_i32)td_log_bits(a) >> 23) - (a < 0x1p-126f ? 23.0f : 0.0f);
}

TD_FN td_f32 td_log_or_special(td_f32 a, td_f32 logarithm) {
  td_f32 if_positive = a < INFINITE ? logarithm : a;
  td_f32 if_not = TD_FLOAT32(a == 0 ? 0xff800000u : 0x7fc00000u);
  return a <= 0 ? if_not : if_positive;
}

TD_FN td_f32 td_log_of_parts(td_f32 f, td_f32 e) {
  td_f32 p = FMA(FMA(FMA(FMA(-0.12885657f, f, 0.139868975f), f, -0.121857136f), f, 0.140053064f), f, -0.166803762f);
  p = FMA(FMA(FMA(FMA(p, f, 0.20010446f), f, -0.249998003f), f, 0.333332151f), f, -0.5f);
  return FMA(e, LN_2, FMA(p * f, f, f));
}

TD_FN td_f32 td_log_f32(td_f32 a) {
  return td_log_or_special(a, td_log_of_parts(td_log_fraction(a), td_log_exponent(a)));
}

/* The rounded 1 + a gives only e. Then f is a / 2^e + (1 / 2^e - 1). */
TD_FN td_f32 td_log1p_f32(td_f32 a) {
  td_f32 sum = 1.0f + a;
  td_u32 shift = (TD_BITS32(sum) - 0x3f2aaaabu) & 0xff800000u;
  td_f32 f = TD_FLOAT32(TD_BITS32(a) - shift) + FMA(TD_FLOAT32(TD_BITS32(4.0f) - shift), 0.25f, -1.0f);
  td_f32 logarithm = td_log_or_special(sum, td_log_of_parts(f, (td_f32)((td_i32)shift >> 23)));
  return a == 0 ? a : logarithm;
}

TD_FN td_f32 td_log2_f32(td_f32 a) {
  td_f32 f = td_log_fraction(a);
  td_f32 p = FMA(FMA(FMA(FMA(-0.188260376f, f, 0.202782974f), f, -0.175100029f), f, 0.201805592f), f, -0.240721524f);
  p = FMA(FMA(FMA(FMA(FMA(p, f, 0.288710415f), f, -0.360667586f), f, 0.480895996f), f, -0.72134757f), f, 2.494396e-8f);
  return td_log_or_special(a, FMA(f, LOG2_E, p * f) + td_log_exponent(a));
}

/* In the next two functions a number `x` has `x_rest`, which its rounding lost. */

/* 2^(b * (y + y_rest)). It errs by far less than a rounding before the last one, so what a float can hold is exact. */
TD_FN td_f32 td_exp2_of_long_product(td_f32 b, td_f32 y, td_f32 y_rest) {
  td_f32 product = b * y, x = td_at_most_f32(td_at_least_f32(product, -152.0f), 129.0f);
  td_f32 rounded = x + ROUNDER, r = x - (rounded - ROUNDER), lost = FMA(b, y_rest, FMA(b, y, -product));
  td_f32 r_rest = x == product ? lost : 0.0f, line = FMA(r, LN_2, 1.0f);
  td_f32 p = FMA(FMA(FMA(1.5322306e-5f, r, 0.00015455991f), r, 0.0013333407f), r, 0.009618078f);
  p = FMA(FMA(p, r, 0.05550411f), r, 0.2402265f);
  td_f32 rest = FMA(p, r * r, FMA(r, LN_2_REST, FMA(r, LN_2, 1.0f - line)));
  return td_scale_f32(line + FMA(r_rest * LN_2, line + rest, rest), rounded);
}

/* Of a finite x > 0, which is m * 2^e with m near 1. log(m) / 2 is atanh(s) for s = (m - 1) / (m + 1). */
TD_FN td_f32 td_pow_of_positive(td_f32 x, td_f32 b) {
  td_u32 bits = TD_BITS32(x * (x < 0x1p-126f ? 0x1p23f : 1.0f)) - 0x3f3504f3u;
  td_f32 f = TD_FLOAT32((bits & 0x7fffffu) + 0x3f3504f3u) - 1.0f;
  td_f32 e = (td_f32)((td_i32)bits >> 23) - (x < 0x1p-126f ? 23.0f : 0.0f);
  td_f32 inverse = 1.0f / (f + 2.0f), s = f * inverse, s_rest = FMA(-s, f, FMA(s, -2.0f, f)) * inverse;
  td_f32 square = s * s, cube = square * s, cube_rest = FMA(FMA(s, s, -square), s, FMA(square, s, -cube));
  td_f32 p = FMA(FMA(0.11709948f, square, 0.14273542f), square, 0.20000076f);
  td_f32 head = FMA(cube, 0.33333334f, s), tail = FMA(cube_rest, 0.33333334f, FMA(cube, 0.33333334f, s - head));
  tail = FMA(cube, FMA(p, square, -9.934108e-9f), tail + FMA(s_rest, square, s_rest));
  td_f32 halved = head + tail, halved_rest = (head - halved) + tail, y = FMA(halved, 2 * LOG2_E, e);
  td_f32 y_rest = FMA(halved, 2 * LOG2_E_REST, FMA(halved_rest, 2 * LOG2_E, FMA(halved, 2 * LOG2_E, e - y)));
  return td_exp2_of_long_product(b, y, y_rest);
}

TD_FN td_f32 td_pow_f32(td_f32 a, td_f32 b) {
  td_f32 x = td_abs_f32(a), of_ordinary = td_pow_of_positive(x, b), of_extreme = (x == 0) == (b < 0) ? INFINITE : 0.0f;
  td_f32 size = ((x == 0) | (x == INFINITE)) ? of_extreme : of_ordinary;
  td_f32 whole = td_trunc_f32(b), parity = FMA(td_trunc_f32(0.5f * b), -2.0f, b);
  td_f32 result = TD_MATH32(copysign)(x == 1 ? 1.0f : size, td_abs_f32(parity) == 1 ? a : 1.0f);
  result = ((x != x) | (b != b) | ((whole != b) & (a < 0) & (x != INFINITE))) ? NOT_A_NUMBER : result;
  return ((a == 1) | (b == 0)) ? 1.0f : result;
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

/* (1 + 2x) exp(x^2) erfc(x) is nearly 1, and smooth in t (Shepherd and Laframboise). */
TD_FN td_f32 td_erfc_f32(td_f32 a) {
  td_f32 x = td_at_most_f32(td_abs_f32(a), 10.1f), s = x * x, t = x / (x + 2.0f);
  td_f32 p = FMA(FMA(FMA(0.025393862f, t, -0.314951f), t, 0.8109439f), t, -0.6268137f);
  p = FMA(FMA(FMA(p, t, 0.04380801f), t, -0.49444982f), t, 0.5557858f);
  p = FMA(FMA(FMA(p, t, 1.6690286f), t, -3.28368f), t, 1.7432396f);
  td_f32 scaled = FMA(p, t, 1.0f) / FMA(x, 2.0f, 1.0f), tail = td_exp_f32(-s) * FMA(scaled, FMA(-x, x, s), scaled);
  return a < 0 ? 2.0f - tail : tail;
}

/* Keeps a compiler from folding an approximation of a constant, which would give other bits than the hardware's. */
TD_FN td_f32 td_opaque_f32(td_f32 a) { return a; }

/* A target that has a faster instruction for one of these replaces it. */
TD_FN td_f32 td_div_approx_f32(td_f32 a, td_f32 b) { return a / b; }
TD_FN td_f32 td_rsqrt_approx_f32(td_f32 a) { return td_rsqrt_f32(a); }
TD_FN td_f32 td_exp2_approx_f32(td_f32 a) { return a < -126.0f ? 0.0f : td_exp2_f32(a); }
TD_FN td_f32 td_log2_approx_f32(td_f32 a) { return td_log2_f32(a); }
TD_FN td_f32 td_tanh_approx_f32(td_f32 a) { return td_tanh_f32(a); }

#undef FMA
#undef ROUNDER
#undef LOG2_E
#undef LOG2_E_REST
#undef LN_2
#undef LN_2_REST
#undef INFINITE
#undef NOT_A_NUMBER
