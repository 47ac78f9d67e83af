/* What attention's kernels share: where a sequence lies, which keys a query sees, and how scores become weights. */
#ifndef TD_OPS_SCORES_H
#define TD_OPS_SCORES_H

#include "ops/attention_call.h"
#include "ops/segments.h"

/* One side of the scores: a sequence's queries, or its keys. */
typedef struct td_side {
  td_dims shape;
  td_val batch, head;
  td_val first, count; /* of its positions in the arrays */
  td_val block;        /* counted from `first` */
  int rows;            /* in a block */
  bool is_packed;      /* other sequences' rows follow its own */
  bool is_ragged;      /* what follows its rows may be anything */
} td_side;

typedef struct td_scores {
  td_builder *builder;
  td_dtype dtype;
  int64_t head_size;
  td_val sequence, group; /* the query heads for each head of the cache */
  td_side q, k;
  td_val scale;
  td_val window; /* absent if there is none */
  bool causal, is_exact;
  bool rows_are_heads; /* of one query */
  bool is_transposed;  /* tiles of scores are [keys, queries] */
} td_scores;

/* Reads the call. The kernel then sets each side's `rows`, and takes one of the two grids below. */
td_scores td_read_attention(td_builder *b);
/* Parallel axes over sequences, heads and blocks of queries; or of keys, and then the scores are transposed. */
void td_parallel_queries(td_scores *s);
void td_parallel_keys(td_scores *s);

/* The blocks of the other side that the task's own block can meet: one at least, if it has results to write. */
typedef struct td_blocks {
  td_val first, count;
} td_blocks;
td_blocks td_blocks_to_visit(const td_scores *s);

/* Windows on the side's block: of rows as long as a head, or with `rank` 3 of one number for each row. */
td_ref td_side_input(const td_scores *s, const td_side *side, const char *name, int rank);
td_ref td_side_output(const td_scores *s, const td_side *side, const char *name, int rank);
/* A load gives zeros past the sequence's end, since a weight of zero would not remove a NaN. A store casts. */
td_val td_side_load(const td_side *side, td_ref ref);
void td_side_store(const td_side *side, td_ref ref, td_val value);

/* A tile's logits are `values` times `scale` in base 2; or, with a bias and so no `scale`, `values` in base e. `slope`
   is the soft cap's derivative, and `mask` the call's bools, if there are any. */
typedef struct td_logits {
  td_val values, scale, slope, mask;
} td_logits;
td_logits td_logits_of(const td_scores *s, td_val products);
/* A tile of the scores' shape, with a number in place of what the queries do not see. */
td_val td_hide(const td_scores *s, const td_logits *logits, td_val tile, double instead);
/* exp(logits - shift), with the shift in their base. */
td_val td_weights_of(const td_scores *s, const td_logits *logits, td_val shift);
td_val td_power_of_two(const td_scores *s, td_val x);

#endif
