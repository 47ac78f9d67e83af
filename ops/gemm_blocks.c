#include "ops/gemm_blocks.h"

#include <math.h>

#include "core/base/integer.h"
#include "ops/operator.h"

/* Of a Hopper GPU. Clusters of four leave some multiprocessors idle. */
enum { MULTIPROCESSORS_IN_FOURS = 120 };
enum { SHARED_BYTES = 226 << 10, HALF_OF_SHARED_BYTES = 100000, STAGING_BYTES = 32 << 10 };
enum { SUMS_PER_CLOCK = 32, ROWS_FROM_MEMORY_PER_CLOCK = 20 };
enum { START_CLOCKS = 4000, OVERLAP_CLOCKS = 500 };
enum { LATENCY_CLOCKS = 2100, TASK_CLOCKS = 3900, MERGE_CLOCKS = 100, MERGED_SUMS_PER_CLOCK = 5 };
enum { STAGE_BYTES = 28 << 10, SHARED_STAGE_BYTES = 32 << 10, MOST_STAGES = 8, FEW_ROWS = 64, LEAST_SUMS = 64 * 64 };

/* The clocks to fetch a row's TD_GEMM_STEP_BYTES from the cache, and what sharing and fetching twice add. */
static const double row_clocks = 1.6, straddling_row_clocks = 4.2, cluster_toll = 0.01, refetch_factor = 1.25;

/* The list */

typedef enum trait {
  IN_TWOS = 1,  /* a cluster of two may share the block's longer side by multicast */
  IN_FOURS = 2, /* or one of four */
  SPLIT = 4,    /* a cluster may split K */
  DEEP = 8,     /* the steps may be twice as long, which pays once the weights take several waves */
  UNSPLIT = 16  /* the block is for calls that must not split K, and narrow enough to fill the GPU without */
} trait;

/* Blocks from the first sides down to the last. With its operands swapped, wgmma takes any multiple of 8 rows. */
/* clang-format off */
static const struct run {
  int rows, columns, last_rows, last_columns, step;
  unsigned traits;
} runs[] = {
    {128, 256, 128, 208, 16, IN_TWOS | IN_FOURS},
    {128, 192, 128, 160, 16, IN_TWOS},
    {128, 144, 128,  96,  8, IN_TWOS},
    {128,  88, 128,  72,  8, 0},
    {112, 256,  96, 256, 16, IN_TWOS},
    {240, 128, 208, 128, 16, IN_TWOS | IN_FOURS},
    {176, 128, 160, 128, 16, IN_TWOS},
    {120, 128,  64, 128,  8, IN_TWOS},
    { 64, 192,  64, 160, 32, IN_TWOS},
    { 64,  96,  64,  96, 32, IN_TWOS},
    {128,  56, 128,  48,  8, SPLIT},
    {128,  64,  80,  64, 16, SPLIT},
    { 64,  64,  64,  64, 16, IN_TWOS | SPLIT},
    { 48,  64,  48,  64, 16, SPLIT},
    { 32,  64,  16,  64, 16, SPLIT | DEEP},
    {  8,  64,   8,  64,  8, SPLIT | DEEP},
    { 64,  40,  32,  40, 16, 0},
    { 64,  32,  48,  32, 16, SPLIT},
    { 64,  16,  64,  16, 16, UNSPLIT},
    { 16,  32,  16,  16, 16, UNSPLIT}};
/* clang-format on */

static const struct variant {
  int parts, cluster;
  unsigned needs;
} variants[] = {{1, 1, 0}, {1, 2, IN_TWOS}, {1, 4, IN_FOURS}, {2, 1, SPLIT}, {4, 1, SPLIT}, {1, 1, DEEP}};

static td_gemm_block block_of(int rows, int columns, const struct variant *v) {
  td_gemm_block block = {rows, columns, TD_GEMM_STEP_BYTES, v->parts, v->cluster, .stages = 0};
  /* The blocks of a cluster meet in every step, so their steps had better be few. */
  int most_bytes = v->needs == DEEP ? 2 * STAGE_BYTES : v->cluster > 1 ? SHARED_STAGE_BYTES : STAGE_BYTES;
  while (2 * (rows + columns) * block.step_bytes <= most_bytes) block.step_bytes *= 2;
  /* A block of few rows only streams weights. In half of shared memory, the next launch's can start beside it. */
  int in_half = HALF_OF_SHARED_BYTES / ((rows + columns) * block.step_bytes);
  bool streams = rows <= 32 && (block.parts == 1 || rows == 8);
  if (streams && in_half >= MOST_STAGES / 2 && in_half < MOST_STAGES) block.stages = in_half;
  return block;
}

/* A place in the list. */
typedef struct entry {
  const struct run *run;
  const struct variant *variant;
  int rows, columns;
} entry;

static entry first_of(const struct run *run) { return (entry){run, variants, run->rows, run->columns}; }

/* Moves on, or gives false at the list's end. */
static bool advance(entry *e) {
  while (++e->variant < variants + TD_COUNT(variants))
    if (!(e->variant->needs & ~e->run->traits)) return true;
  e->variant = variants;
  if ((e->columns -= e->run->step) >= e->run->last_columns) return true;
  e->columns = e->run->columns;
  if ((e->rows -= e->run->step) >= e->run->last_rows) return true;
  if (e->run + 1 == runs + TD_COUNT(runs)) return false;
  *e = first_of(e->run + 1);
  return true;
}

bool td_gemm_block_at(int number, td_gemm_block *block) {
  entry e = first_of(runs);
  while (number > 0 && advance(&e)) number--;
  if (number == 0) *block = block_of(e.rows, e.columns, e.variant);
  return number == 0;
}

/* The model */

/* How a or b lies in memory. */
typedef struct layout {
  bool is_transposed; /* contiguous along M or N */
  bool straddles;     /* its runs cross the cache's lines, and so take more than twice the time */
} layout;

typedef struct problem {
  int64_t rows, columns, row_bytes;
  double batches;
  int element_bytes, most_sums;
  bool may_split;
  layout a, b;
} problem;

static layout layout_of(const td_array *matrix) {
  int rows = matrix->rank - 2;
  bool is_transposed = matrix->strides[rows + 1] != 1 && matrix->strides[rows] == 1 && matrix->shape[rows] > 1;
  int across = is_transposed ? rows + 1 : rows, per_line = TD_GPU_LINE_BYTES / td_dtype_size(matrix->dtype);
  bool has_runs = is_transposed || matrix->strides[rows + 1] == 1;
  return (layout){is_transposed, has_runs && matrix->shape[across] > 1 && matrix->strides[across] % per_line};
}

/* A transposed block comes in panels as wide as the largest swizzle that divides its side. A panel's row takes as long
   as a whole line, however narrow. */
static double clocks_to_fetch(int side, layout l, int element_bytes) {
  int panel_bytes = TD_GPU_LINE_BYTES;
  while (l.is_transposed && side * element_bytes % panel_bytes) panel_bytes /= 2;
  return (l.straddles ? straddling_row_clocks : row_clocks) * side * TD_GPU_LINE_BYTES / panel_bytes;
}

/* Limits that are near each other overlap only in part. */
static double soft_maximum(const double *clocks, int count) {
  double sum = 0;
  for (int i = 0; i < count; i++) {
    double square = clocks[i] * clocks[i];
    sum += square * square * square * square;
  }
  return sqrt(sqrt(sqrt(sum)));
}

static int stages_of(const td_gemm_block *block) {
  if (block->stages) return block->stages;
  int sums = block->rows * block->columns;
  int64_t room = SHARED_BYTES - (block->parts > 1 ? 4 * sums : td_smaller(2 * sums, STAGING_BYTES));
  return (int)td_smaller(room / ((block->rows + block->columns) * block->step_bytes), MOST_STAGES);
}

/* A row that several clusters fetch goes to both halves of the cache. */
static double rows_from_memory(int64_t rows, int64_t fetchers) {
  return (double)rows * (fetchers > 1 ? refetch_factor : 1);
}

/* About the clocks of a launch. TD_GEMM_STEP_BYTES of K take as long as the slowest of four things: the tensor cores,
   fetching the block's rows from the cache, reading all rows from memory once, and the latency that the stages hide. */
static double cost_of(const td_gemm_block *block, const problem *p) {
  int sums = block->rows * block->columns;
  bool shares_b = block->columns >= block->rows;
  int64_t down = td_divide_up(p->rows, (int64_t)block->rows * (shares_b ? block->cluster : 1));
  int64_t across = td_divide_up(p->columns, (int64_t)block->columns * (shares_b ? 1 : block->cluster));
  double blocks = fmax(p->batches * (double)down * (double)across * block->cluster * block->parts, 1);
  double waves = ceil(blocks / (block->parts * block->cluster > 2 ? MULTIPROCESSORS_IN_FOURS : TD_MULTIPROCESSORS));
  double a_clocks = clocks_to_fetch(block->rows, p->a, p->element_bytes);
  double b_clocks = clocks_to_fetch(block->columns, p->b, p->element_bytes);
  double read = p->batches * (rows_from_memory(p->rows, across) + rows_from_memory(p->columns, down));
  double units = (double)block->step_bytes / TD_GEMM_STEP_BYTES;
  double limits[] = {(double)sums / SUMS_PER_CLOCK * (1 + cluster_toll * (block->cluster - 1)),
                     shares_b ? a_clocks + b_clocks / block->cluster : a_clocks / block->cluster + b_clocks,
                     read / ROWS_FROM_MEMORY_PER_CLOCK * block->parts / waves,
                     LATENCY_CLOCKS / (stages_of(block) * units)};
  double steps = units * (double)td_divide_up(td_divide_up(p->row_bytes, block->step_bytes), block->parts);
  double merge = block->parts > 1 ? block->parts * (MERGE_CLOCKS + (double)sums / MERGED_SUMS_PER_CLOCK) : 0;
  double overlap = block->stages && waves == 1 ? OVERLAP_CLOCKS : 0;
  return START_CLOCKS - overlap +
         waves * (steps * soft_maximum(limits, TD_COUNT(limits)) + fmin(TASK_CLOCKS, sums / 2.0)) + merge;
}

/* With no split-K, a few rows by a few columns take as long as one block's chain of steps. The shortest chain is that
   of wgmma's narrowest form in deep steps, as long as those blocks make one wave. */
static bool is_bound_by_its_chain(const problem *p) {
  double across = p->batches * (double)td_divide_up(p->columns, 64), down = (double)td_divide_up(p->rows, 8);
  return !p->may_split && p->element_bytes == 2 && p->rows <= FEW_ROWS && across * fmax(down, 2) <= TD_MULTIPROCESSORS;
}

static bool suits_call(const td_gemm_block *block, const entry *e, const problem *p) {
  if (block->rows * block->columns > p->most_sums) return false;
  bool is_deep = e->variant->needs == DEEP;
  if (is_bound_by_its_chain(p)) return is_deep && block->rows == 8;
  if (is_deep && (p->rows > block->rows || p->columns <= (int64_t)block->columns * TD_MULTIPROCESSORS)) return false;
  /* Rows past the array's end are slow to fill. */
  if (!p->may_split) return block->parts == 1 && (p->rows > FEW_ROWS || block->rows <= td_round_up(p->rows, 16));
  if (e->run->traits & UNSPLIT || (block->parts > 1 && p->row_bytes < (int64_t)2 * block->parts * block->step_bytes))
    return false;
  /* A few rows go in one block, which fetches the weights once. Split-K then fills the GPU. */
  if (p->rows <= FEW_ROWS) return block->rows == (p->rows <= 8 ? 8 : td_round_up(p->rows, 16));
  return block->rows * block->columns >= LEAST_SUMS;
}

/* Each block that a process uses is one more program to compile, so an odd one must gain something. */
static double handicap_of(const td_gemm_block *block) {
  return td_is_power_of_two(block->rows) && td_is_power_of_two(block->columns) ? 1 : 1.02;
}

static int cheapest_for(const problem *p) {
  double least = INFINITY;
  int best = 0;
  entry e = first_of(runs);
  for (int number = 0; number == 0 || advance(&e); number++) {
    td_gemm_block block = block_of(e.rows, e.columns, e.variant);
    double cost = suits_call(&block, &e, p) ? cost_of(&block, p) * handicap_of(&block) : INFINITY;
    if (cost < least) least = cost, best = number;
  }
  return best;
}

static bool lie_alike(layout x, layout y) { return x.is_transposed == y.is_transposed && x.straddles == y.straddles; }

static bool are_alike(const problem *p, const problem *q) {
  return p->rows == q->rows && p->columns == q->columns && p->row_bytes == q->row_bytes && p->batches == q->batches &&
         p->element_bytes == q->element_bytes && p->most_sums == q->most_sums && p->may_split == q->may_split &&
         lie_alike(p->a, q->a) && lie_alike(p->b, q->b);
}

/* The search takes longer than a launch, and a model asks about a few shapes again and again. */
static int remembered_for(const problem *p) {
  enum { REMEMBERED = 32 };
  static _Thread_local struct answer {
    problem problem;
    int number;
  } answers[REMEMBERED];
  static _Thread_local unsigned asked;
  for (int i = 0; i < REMEMBERED; i++)
    if (are_alike(&answers[i].problem, p)) return answers[i].number;
  int number = cheapest_for(p);
  answers[asked++ % REMEMBERED] = (struct answer){*p, number};
  return number;
}

int td_choose_gemm_block(const td_array *a, const td_array *b, const td_array *out, bool may_split, bool promotes) {
  int size = td_dtype_size(a->dtype);
  problem p = {.rows = out->shape[out->rank - 2],
               .columns = out->shape[out->rank - 1],
               .row_bytes = a->shape[a->rank - 1] * size,
               .batches = 1,
               .element_bytes = size,
               .may_split = may_split,
               .a = layout_of(a),
               .b = layout_of(b)};
  for (int d = 0; d < out->rank - 2; d++) p.batches *= (double)out->shape[d];
  p.most_sums = size == 8 ? 64 * 64 : size == 4 || promotes ? 128 * 128 : 128 * 256;
  return remembered_for(&p);
}
