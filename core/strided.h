/* Whether strided views share a byte, in terms of plain numbers, so that exported kernels share this text.

   Two elements meet where a sum of strides times bounded indices falls in a small range. The search for such indices
   takes the longest stride first, and prunes by what the other strides can reach and by their common divisor. The
   question is NP-complete, so a long search gives up and says yes. Slices and transposes take a few steps. */
#ifndef TD_CORE_STRIDED_H
#define TD_CORE_STRIDED_H

#include "core/base/integer.h"

/* A view's elements lie from the address `begin` to `end`, which are equal if it has none. */
typedef struct td_strided_bytes {
  uint64_t begin, end;
  int size, rank;
  const int64_t *shape, *strides;
} td_strided_bytes;

enum { TD_MOST_OVERLAP_STEPS = 1 << 20 };

/* Any multiple of `stride` from 0 to `most` times it. */
typedef struct td_stride_term {
  int64_t stride, most;
} td_stride_term;

typedef struct td_stride_sum {
  td_stride_term terms[16]; /* for the axes of two views, the longest stride first */
  int count, steps;
} td_stride_sum;

static inline int64_t td_common_divisor(int64_t a, int64_t b) { return b ? td_common_divisor(b, a % b) : a; }

static inline void td_add_stride(td_stride_sum *s, int64_t stride, int64_t most) {
  if (!stride || !most) return;
  int at = 0;
  while (at < s->count && s->terms[at].stride > stride) at++;
  if (at < s->count && s->terms[at].stride == stride) {
    s->terms[at].most += most;
    return;
  }
  for (int n = s->count++; n > at; n--) s->terms[n] = s->terms[n - 1];
  s->terms[at] = (td_stride_term){stride, most};
}

/* Whether the terms from `first` on can add up to something from `low` to `high`. */
static inline bool td_can_reach(td_stride_sum *s, int first, int64_t low, int64_t high) {
  if (high < 0) return false;
  if (low <= 0 || ++s->steps > TD_MOST_OVERLAP_STEPS) return true;
  if (first == s->count) return false;
  td_stride_term own = s->terms[first];
  int64_t divisor = own.stride, rest = 0;
  for (int n = first + 1; n < s->count; n++) {
    divisor = td_common_divisor(divisor, s->terms[n].stride);
    rest += s->terms[n].stride * s->terms[n].most;
  }
  if (high / divisor * divisor < low) return false;
  int64_t least = low > rest ? td_divide_up(low - rest, own.stride) : 0;
  for (int64_t index = td_smaller(own.most, high / own.stride); index >= least; index--)
    if (td_can_reach(s, first + 1, low - index * own.stride, high - index * own.stride)) return true;
  return false;
}

static inline int64_t td_bytes_along(const td_strided_bytes *view, int axis) {
  return view->shape[axis] > 1 ? td_larger(view->strides[axis], -view->strides[axis]) * view->size : 0;
}

static inline bool td_strided_meet(const td_strided_bytes *a, const td_strided_bytes *b) {
  if (a->begin >= b->end || b->begin >= a->end) return false;
  td_stride_sum s = {0};
  for (int axis = 0; axis < a->rank; axis++) td_add_stride(&s, td_bytes_along(a, axis), a->shape[axis] - 1);
  for (int axis = 0; axis < b->rank; axis++) td_add_stride(&s, td_bytes_along(b, axis), b->shape[axis] - 1);
  /* Walk up from a's first byte and down from b's last. The bytes within two elements make up the rest of the way. */
  int64_t distance = (int64_t)(b->end - 1 - a->begin);
  return td_can_reach(&s, 0, distance - (a->size - 1) - (b->size - 1), distance);
}

static inline bool td_strided_meets_itself(const td_strided_bytes *view) {
  /* Two indices first differ along `axis`, by 1 or more, and along each later axis by any amount of either sign. */
  for (int axis = 0; axis < view->rank && view->begin != view->end; axis++) {
    if (view->shape[axis] == 1) continue;
    td_stride_sum s = {0};
    int64_t distance = -td_bytes_along(view, axis);
    td_add_stride(&s, td_bytes_along(view, axis), view->shape[axis] - 2);
    for (int later = axis + 1; later < view->rank; later++) {
      td_add_stride(&s, td_bytes_along(view, later), 2 * (view->shape[later] - 1));
      distance += td_bytes_along(view, later) * (view->shape[later] - 1);
    }
    if (td_can_reach(&s, 0, distance, distance)) return true;
  }
  return false;
}

#endif
