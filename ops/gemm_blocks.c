#include "ops/gemm_blocks.h"

#include <math.h>

#include "core/base/integer.h"

/* Of a Hopper GPU. Clusters of four leave some multiprocessors idle. */
enum { MULTIPROCESSORS = 132, MULTIPROCESSORS_IN_FOURS = 120, HALF_OF_SHARED_BYTES = 100000, LINE_BYTES = 128 };
enum { SUMS_PER_CLOCK = 32, START_CLOCKS = 1500, MERGE_CLOCKS = 500 };
enum { STAGE_BYTES = 28 << 10, MOST_STAGES = 8, FEW_ROWS = 64 };

/* Each side grows by whole instructions. The last three are narrow enough to fill the GPU with no split-K. */
static const struct sides {
  int rows, columns;
} all_sides[] = {{128, 256}, {128, 224}, {128, 192}, {128, 160}, {128, 128}, {112, 128}, {96, 128}, {80, 128},
                 {64, 128},  {128, 64},  {112, 64},  {96, 64},   {80, 64},   {64, 64},   {48, 64},  {32, 64},
                 {16, 64},   {8, 64},    {64, 32},   {48, 32},   {64, 16},   {16, 32},   {16, 16}};

static bool is_for_unsplit_calls(struct sides s) { return s.columns < 32 || (s.columns == 32 && s.rows < 48); }

/* Wide blocks may share their columns in a cluster of two, and the others split K in two or four. */
static int variants_of(struct sides s) { return is_for_unsplit_calls(s) ? 1 : s.columns > 64 ? 2 : 3; }

static td_gemm_block variant(struct sides s, int number) {
  td_gemm_block block = {s.rows, s.columns, TD_GEMM_STEP_BYTES, .parts = 1, .cluster = 1};
  *(s.columns > 64 ? &block.cluster : &block.parts) = 1 << number;
  while (2 * (s.rows + s.columns) * block.step_bytes <= STAGE_BYTES) block.step_bytes *= 2;
  /* A block of few rows only streams weights. In half of shared memory, the next launch's can start beside it. */
  int in_half = HALF_OF_SHARED_BYTES / ((s.rows + s.columns) * block.step_bytes);
  bool streams = s.rows <= 32 && (block.parts == 1 || s.rows == 8);
  if (streams && in_half >= MOST_STAGES / 2 && in_half < MOST_STAGES) block.stages = in_half;
  return block;
}

bool td_gemm_block_at(int number, td_gemm_block *block) {
  for (int i = 0; i < TD_COUNT(all_sides) && number >= 0; number -= variants_of(all_sides[i++])) {
    if (number >= variants_of(all_sides[i])) continue;
    *block = variant(all_sides[i], number);
    return true;
  }
  return false;
}

/* Rows that straddle the cache's lines take twice the traffic. */
static bool has_straddling_rows(const td_array *matrix) {
  int rows = matrix->rank - 2;
  return matrix->shape[rows] > 1 && matrix->strides[rows + 1] == 1 &&
         matrix->strides[rows] % (LINE_BYTES / td_dtype_size(matrix->dtype));
}

/* A step pays the tensor core for its sums, shared memory a clock for each row, and the cache, which all the busy
   multiprocessors share, for each row that the block fetches itself. These overlap in part, so this ranks blocks but
   predicts no time. */
static double cost_of(const td_gemm_block *block, const td_array *out, int64_t row_bytes, double fetch_clocks) {
  double row_blocks = (double)td_divide_up(td_divide_up(out->shape[out->rank - 2], block->rows), block->cluster);
  double blocks = row_blocks * block->cluster * (double)td_divide_up(out->shape[out->rank - 1], block->columns);
  for (int d = 0; d < out->rank - 2; d++) blocks *= (double)out->shape[d];
  blocks = fmax(blocks * block->parts, 1);
  double waves = ceil(blocks / (block->parts > 2 ? MULTIPROCESSORS_IN_FOURS : MULTIPROCESSORS));
  double busy = blocks / waves / MULTIPROCESSORS, sums = (double)block->rows * block->columns / SUMS_PER_CLOCK;
  double fetched_rows = block->rows + (double)block->columns / block->cluster;
  double step = sums + block->rows + block->columns + fetch_clocks * fetched_rows * busy;
  int64_t own_steps = td_divide_up(td_divide_up(row_bytes, block->step_bytes), block->parts);
  double steps = (double)own_steps * block->step_bytes / TD_GEMM_STEP_BYTES;
  return waves * (steps * step + START_CLOCKS + sums) + MERGE_CLOCKS * (block->parts - 1);
}

int td_choose_gemm_block(const td_array *a, const td_array *b, const td_array *out, bool may_split, bool promotes) {
  int size = td_dtype_size(a->dtype), best = 0;
  int most_sums = size == 8 ? 64 * 64 : size == 4 || promotes ? 128 * 128 : 128 * 256;
  double least = INFINITY, fetch_clocks = has_straddling_rows(b) ? 3 : 1.5;
  int64_t rows = out->shape[out->rank - 2];
  td_gemm_block block;
  for (int number = 0; td_gemm_block_at(number, &block); number++) {
    bool suits_call = may_split ? !is_for_unsplit_calls((struct sides){block.rows, block.columns}) : block.parts == 1;
    /* A few rows go in one block, which fetches the weights once. Split-K then fills the GPU. */
    bool cuts_few_rows = may_split && rows <= FEW_ROWS && block.rows < rows;
    if (!suits_call || cuts_few_rows || block.rows * block.columns > most_sums) continue;
    double cost = cost_of(&block, out, a->shape[a->rank - 1] * size, fetch_clocks);
    if (cost < least) least = cost, best = number;
  }
  return best;
}
