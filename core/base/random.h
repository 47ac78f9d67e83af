/* SplitMix64: random bits that are the same on every machine. */
#ifndef TD_CORE_BASE_RANDOM_H
#define TD_CORE_BASE_RANDOM_H

#include <stdint.h>

/* Its output function, which also serves to turn a counter into a seed. */
static inline uint64_t td_mix_bits(uint64_t z) {
  z = (z ^ z >> 30) * 0xbf58476d1ce4e5b9u;
  z = (z ^ z >> 27) * 0x94d049bb133111ebu;
  return z ^ z >> 31;
}

static inline uint64_t td_next_random(uint64_t *state) { return td_mix_bits(*state += 0x9e3779b97f4a7c15u); }

#endif
