/* Picks how many threads compute, and with that the largest tile that their registers hold. */
#include "codegen/analysis/rows.h"
#include "codegen/tile/slices.h"

enum {
  USUAL_THREADS = 256,
  USUAL_ELEMENTS = 16, /* for each thread: enough loads in flight, and few enough registers for many blocks */
  SCAN_ELEMENTS = 32,  /* likewise, where each halving of the threads saves a step of a scan */
  ROW_ELEMENTS = 64,   /* and of a long row that is reduced, so that few registers go to anything else */
  DOT_THREADS = 128,   /* for every DOT_ROWS rows of a result, up to USUAL_THREADS */
  DOT_ROWS = 64,
  USUAL_VECTOR = 8,
  SPARE_REGISTERS = 28, /* for addresses and the op at hand */
  LARGE_THREADS = 512   /* for the largest tiles, since fewer threads leave fewer registers spare */
};

static int64_t capacity(const td_target *target, int64_t threads) {
  return threads * td_smaller(target->tile_registers, target->register_file / threads - SPARE_REGISTERS);
}

/* A tile that is taken apart row by row has work only for as many threads as a row has. Gives those, or 0. */
static int64_t threads_for_rows(const td_compiler *c, int64_t largest) {
  enum { MANY_ROWS = 16, MOST_ELEMENTS = 64 };
  int64_t rows = 0, longest = 0;
  TD_WALK(node, c->kernel->body) {
    if (node->op != TD_OP_SLICE || node->type.shape[0] > 1 || node->args[0]->type.shape[0] < MANY_ROWS) continue;
    rows++;
    longest = td_larger(longest, td_type_elements(&node->type));
  }
  return rows < MANY_ROWS ? 0 : (int64_t)1 << td_log2_up(td_larger(longest / 2, td_divide_up(largest, MOST_ELEMENTS)));
}

/* Whether the largest tile is a row that is reduced, and is long or must be realigned. */
static bool has_long_row(const td_compiler *c, int64_t largest) {
  enum { LONGEST_SHORT_ROW = 8192 };
  bool is_reduced = false, is_long = largest > LONGEST_SHORT_ROW || c->program->cluster;
  TD_WALK(node, c->kernel->body) {
    is_reduced |= node->op == TD_OP_REDUCE && node->args[0]->type.shape[node->attrs.axis] == largest;
    is_long |= node->op == TD_OP_READ && td_type_elements(&node->type) == largest && largest % USUAL_VECTOR &&
               td_is_realigned_on_loading(c, node);
  }
  return is_reduced && is_long && largest <= (int64_t)LARGE_THREADS * ROW_ELEMENTS && !td_moves_elements(c);
}

static int64_t usual_threads(td_compiler *c) {
  int64_t largest = 1, threads = 0, each = USUAL_VECTOR;
  TD_WALK(node, c->kernel->body) {
    if (node->op == TD_OP_SCRATCH) continue;
    largest = td_larger(largest, td_type_elements(&node->type));
    /* Threads that must exchange their results had better be few. */
    if (node->op == TD_OP_REDUCE || node->op == TD_OP_SCAN || td_is_reversal(node))
      each = td_larger(each, USUAL_ELEMENTS);
    if (td_halved_axis(node) >= 0) each = SCAN_ELEMENTS;
    if (node->op != TD_OP_DOT) continue;
    int rows = node->type.shape[node->type.rank - 2], columns = node->type.shape[node->type.rank - 1];
    bool fits_swapped = rows % DOT_ROWS && columns == DOT_ROWS;
    bool is_large = (rows > DOT_ROWS && !fits_swapped) || td_is_too_big(c, &node->type);
    threads = td_larger(threads, is_large ? USUAL_THREADS : DOT_THREADS);
  }
  if (threads) return threads;
  if (has_long_row(c, largest)) return (int64_t)1 << td_log2_up(td_divide_up(largest * 3 / 4, ROW_ELEMENTS));
  if (largest > (int64_t)LARGE_THREADS * 2 * USUAL_ELEMENTS)
    return largest > (int64_t)LARGE_THREADS * 4 * USUAL_ELEMENTS ? LARGE_THREADS : 2 * LARGE_THREADS;
  int64_t nearest = (int64_t)1 << td_log2_up(td_divide_up(largest * 3, 4));
  threads = td_larger(td_smaller(nearest / each, USUAL_THREADS), nearest / 2 / USUAL_ELEMENTS);
  if (threads_for_rows(c, largest)) return td_smaller(threads, threads_for_rows(c, largest));
  /* Half as many are better if they share the tile out evenly. */
  return (largest & -largest) == threads / 2 * USUAL_VECTOR && !td_is_power_of_two(largest) ? threads / 2 : threads;
}

/* Whether each dot gives each of three warpgroups one wgmma's rows, and those have registers for its sums. */
static bool suits_three_warpgroups(const td_compiler *c) {
  /* Beside a producer, a thread starts with 128 registers, and ptxas wants each wgmma to fit in those. */
  enum { MOST_COLUMNS = 256, WIDEST_DOT = 192 };
  if (!td_target_has(c->target, TD_DO_MMA_WAIT) || c->config.portable) return false;
  int columns = 0;
  TD_WALK(node, c->kernel->body) {
    if (node->op != TD_OP_DOT) continue;
    if (node->type.rank != 2 || node->type.shape[0] != 3 * DOT_ROWS || node->type.shape[1] > WIDEST_DOT) return false;
    columns += node->type.shape[1];
  }
  return columns && columns <= MOST_COLUMNS;
}

/* Whether the fourth warpgroup would hold only padding or replicas of a tile, and tell no other of them. */
static bool needs_no_fourth(const td_node *node) {
  bool folds = node->op == TD_OP_REDUCE || node->op == TD_OP_SCAN;
  if (folds && node->args[0]->layout->threads[TD_WARPGROUP_BITS + 1].axis == node->attrs.axis) return false;
  if (!node->layout) return true;
  td_basis low = node->layout->threads[TD_WARPGROUP_BITS], high = node->layout->threads[TD_WARPGROUP_BITS + 1];
  if (low.axis == TD_REPLICATED || high.axis == TD_REPLICATED) return true;
  return td_basis_is(high, low.axis, low.bit + 1) && node->type.shape[low.axis] <= 3 << low.bit;
}

void td_confirm_threads(td_compiler *c) {
  if (!c->has_three_warpgroups) return;
  bool holds = !c->merged && !c->share && !c->program->cluster;
  TD_WALK(node, c->kernel->body) holds = holds && needs_no_fourth(node);
  if (!holds) c->allowance.has_three_warpgroups = false, c->overflows = true;
}

/* Hopper's mma.sync rounds fp8 in another way than wgmma. Gives the threads that the first choice of such dots needs.
 */
static int64_t threads_to_round_alike(const td_compiler *c) {
  int bits = 0;
  TD_WALK(node, c->kernel->body) {
    const td_matrix_unit *first = NULL;
    for (const td_matrix_unit *unit = c->target->units; node->op == TD_OP_DOT && unit && unit->name; unit++) {
      if (unit->operand != node->args[0]->type.dtype) continue;
      if (!first) first = unit;
      if (unit->rounding != first->rounding) bits = (int)td_larger(bits, first->thread_bits);
    }
  }
  return (int64_t)1 << bits;
}

void td_choose_threads(td_compiler *c) {
  const td_target *target = c->target;
  TD_WALK(node, c->kernel->body) c->dot_count += node->op == TD_OP_DOT;
  c->tile_limit = capacity(target, DOT_THREADS);

  int64_t threads = (int64_t)c->config.warps * (1 << target->warp_bits);
  if (threads && c->config.invariant && !c->config.portable) threads = td_larger(threads, threads_to_round_alike(c));
  c->has_three_warpgroups =
      (!threads || threads == 3 * DOT_THREADS) && c->allowance.has_three_warpgroups && suits_three_warpgroups(c);
  if (c->has_three_warpgroups) threads = 3 * DOT_THREADS;
  if (!threads) threads = td_larger(td_smaller(usual_threads(c), target->max_threads), 1 << target->warp_bits);
  if (!(td_is_power_of_two(threads) || c->has_three_warpgroups) || threads > target->max_threads)
    td_give_up(c, TD_ERR_UNSUPPORTED, "warps is %d, but on %s it must be a power of two, at most %d", c->config.warps,
               target->name, target->max_threads >> target->warp_bits);
  c->thread_bits = td_log2_up(threads);
  c->tile_limit = capacity(target, threads) / threads << c->thread_bits;
  c->program->config.warps = (int32_t)(threads >> target->warp_bits);
}
