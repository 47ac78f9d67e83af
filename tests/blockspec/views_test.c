/* Every mode executes what blockspec/ yields, so comparing modes cannot find its faults. Here plain C is the judge. */
#include "blockspec/blockspec.h"
#include "core/base/integer.h"
#include "tandem/kernel.h"
#include "tests/core/tracing.h"

enum { VIEWS = 3, FILL = -1 };

/* A window of rank 2, then views that each slice both axes and may swap them. */
typedef struct chain {
  int64_t extents[2], sides[2], indices[2], offsets[2], halos[2];
  uint32_t moves;
  bool is_tiled;
  struct {
    int64_t starts[2], sizes[2], strides[2];
    bool swaps;
  } views[VIEWS];
  int count;
} chain;

static chain random_chain(void) {
  chain c = {
      .count = (int)test_random_int(0, VIEWS), .moves = (uint32_t)test_random_int(0, 3), .is_tiled = test_random() % 2};
  int64_t sides[2];
  for (int d = 0; d < 2; d++) {
    c.sides[d] = sides[d] = 3 * test_random_int(1, 4);
    c.extents[d] = test_random_int(0, 30);
    c.indices[d] = test_random_int(0, c.extents[d] / sides[d]);
    c.offsets[d] = test_random_int(-1, 2);
    c.halos[d] = test_random_int(0, 1);
  }
  for (int v = 0; v < c.count; v++) {
    for (int d = 0; d < 2; d++) {
      c.views[v].starts[d] = test_random_int(-1, sides[d] / 2);
      c.views[v].strides[d] = test_random_int(1, 2);
      c.views[v].sizes[d] = test_random_int(sides[d] / 2 + 1, sides[d] + 1);
    }
    c.views[v].swaps = test_random() % 2;
    for (int d = 0; d < 2; d++) sides[d] = c.views[v].sizes[d ^ c.views[v].swaps];
  }
  return c;
}

static int64_t side_after(const chain *c, int views, int d) {
  return views ? c->views[views - 1].sizes[d ^ c->views[views - 1].swaps] : c->sides[d];
}

/* The row-major position in the array of an element of the last view, or FILL if it lies outside anything under it. */
static int64_t position_of(const chain *c, int64_t row, int64_t column) {
  int64_t at[] = {row, column};
  for (int v = c->count - 1; v >= 0; v--) {
    int64_t picked[] = {at[c->views[v].swaps], at[!c->views[v].swaps]};
    for (int d = 0; d < 2; d++) {
      at[d] = c->views[v].starts[d] + c->views[v].strides[d] * picked[d];
      if (at[d] < 0 || at[d] >= side_after(c, v, d)) return FILL;
    }
  }
  for (int d = 0; d < 2; d++) {
    int64_t start = c->indices[d] * c->sides[d] + c->offsets[d] - c->halos[d];
    if (c->moves >> d & 1 && start < c->extents[d] && start + c->sides[d] > c->extents[d])
      start = td_smaller(start, td_larger(c->extents[d] - c->sides[d], 0));
    at[d] += start;
    if (at[d] < 0 || at[d] >= c->extents[d]) return FILL;
  }
  return at[0] * c->extents[1] + at[1];
}

static void through_chain(td_builder *b) {
  const chain *c = td_user(b);
  td_val zero = td_parallel(b, 1); /* keeps the starts from being constants */
  td_ref ref = td_output(b, "x", TD_I64, .block = td_dims(c->sides[0], c->sides[1]),
                         .index = td_dims(c->indices[0], c->indices[1]),
                         .offset = td_dims(c->offsets[0], c->offsets[1]), .halo = td_dims(c->halos[0], c->halos[1]),
                         .fill = td_number(FILL), .transforms = {c->is_tiled ? td_tile(3, 3) : (td_transform){0}},
                         .move_inside = (c->moves & 1 ? td_axes(0) : 0) | (c->moves & 2 ? td_axes(1) : 0));
  for (int v = 0; v < c->count; v++) {
    td_index slices[2];
    for (int d = 0; d < 2; d++)
      slices[d] = td_ds(td_add(zero, c->views[v].starts[d]), c->views[v].sizes[d], c->views[v].strides[d]);
    ref = td_at(ref, slices[0], slices[1]);
    if (c->views[v].swaps) ref = td_permute_ref(ref, 1, 0);
  }
  td_store(td_output(b, "seen", TD_I64, .shape = td_shape_of(ref)), td_load(ref));
  td_store(ref, -7);
}

TEST(views, reach_the_elements_that_plain_indexing_does) {
  td_device *interp;
  CHECK_OK(td_device_open("interp", &interp, ERR));
  int64_t reached = 0;
  for (int round = 0; round < (test_is_instrumented() ? 40 : 1500); round++) {
    chain c = random_chain();
    int64_t data[30 * 30], expected[30 * 30], seen[16 * 16], rows = side_after(&c, c.count, 0),
                                                             columns = side_after(&c, c.count, 1);
    for (int i = 0; i < TD_COUNT(data); i++) data[i] = expected[i] = i;
    td_array x = td_array_of(data, TD_I64, c.extents[0], c.extents[1]), out = td_array_of(seen, TD_I64, rows, columns);
    td_kernel *kernel;
    test_note("round %d", round);
    CHECK_OK(td_kernel_new(through_chain, &kernel, ERR, .user = &c));
    CHECK_OK(td_call(kernel, td_args(td_bind("x", &x), td_bind("seen", &out)), ERR, .on = interp));
    td_kernel_free(kernel);
    for (int64_t i = 0; i < rows * columns; i++) {
      int64_t position = position_of(&c, i / columns, i % columns);
      CHECK_INT(seen[i], position);
      if (position != FILL) expected[position] = -7, reached++;
    }
    CHECK_BYTES(data, expected, sizeof data);
  }
  CHECK(reached > 100);
}

static void slices(td_builder *b) {
  td_val n = td_size(b, "n"), i = td_parallel(b, n);
  td_ref x = td_input(b, "x", TD_F32, .shape = td_dims(n), .block = td_dims(64), .index = td_dims(i));
  td_print(b, "{}", td_load(td_at(x, td_ds(8, 16, 2))));
  TD_FOR(b, j, 0, 4) td_print(b, "{}", td_load(td_at(x, td_ds(td_mul(j, 16), 16))));
  TD_FOR(b, j, 0, 5) td_print(b, "{}", td_load(td_at(x, td_ds(td_mul(j, 16), 16))));
}

TEST(views, that_cannot_leave_their_ref_cost_no_test) {
  td_ir *bound = td_bind_blocks(test_arena(), trace_of(slices, NULL).ir);
  int count = 0;
  TD_WALK(node, &bound->top) {
    if (node->op != TD_OP_READ) continue;
    td_node **dim = td_access_dim(node, 0);
    bool is_plain = td_is_const_int(dim[TD_DIM_LOW], NULL) && dim[TD_DIM_HIGH] == td_access_memory(node)->args[0] &&
                    !dim[TD_DIM_REF_HIGH];
    CHECK_INT(is_plain, count++ < 2);
  }
  CHECK_INT(count, 3);
}
