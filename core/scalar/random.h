/* Counter-based random bits: Threefry-2x32 with 20 rounds. */

/* clang-format off */
#define MIX(turn) x += y; y = (y << turn | y >> (32 - turn)) ^ x;
#define ODD_ROUNDS MIX(13) MIX(15) MIX(26) MIX(6)
#define EVEN_ROUNDS MIX(17) MIX(29) MIX(16) MIX(24)

/* The first word of the key, of the counter and of the result is the high one. */
TD_FN td_u64 td_random_bits64_u64(td_u64 key, td_u64 counter) {
  td_u32 k0 = (td_u32)(key >> 32), k1 = (td_u32)key, k2 = k0 ^ k1 ^ 0x1bd11bdau;
  td_u32 x = (td_u32)(counter >> 32) + k0, y = (td_u32)counter + k1;
  ODD_ROUNDS
  x += k1; y += k2 + 1;
  EVEN_ROUNDS
  x += k2; y += k0 + 2;
  ODD_ROUNDS
  x += k0; y += k1 + 3;
  EVEN_ROUNDS
  x += k1; y += k2 + 4;
  ODD_ROUNDS
  return (td_u64)(x + k2) << 32 | (y + k0 + 5);
}
/* clang-format on */

TD_FN td_u32 td_random_bits_u64(td_u64 key, td_u64 counter) {
  td_u64 bits = td_random_bits64_u64(key, counter);
  return (td_u32)(bits >> 32) ^ (td_u32)bits;
}

#undef MIX
#undef ODD_ROUNDS
#undef EVEN_ROUNDS
