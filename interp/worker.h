/* The state of one run, and of each thread in it. */
#ifndef TD_INTERP_WORKER_H
#define TD_INTERP_WORKER_H

#include <stdatomic.h>

#include "interp/faults.h"
#include "interp/plan.h"

/* An array or a scratch, as accesses see it. */
typedef struct td_memory {
  char *data;
  int64_t shape[TD_MAX_RANK], strides[TD_MAX_RANK]; /* strides in bytes */
  uintptr_t low, high; /* of an array: its lowest byte, and one past its highest; both 0 if it is empty */
  uint64_t shares;     /* the operands whose bytes may be among its own, itself too */
} td_memory;

/* The points that one thread starts on. */
typedef struct td_share {
  _Atomic int64_t next;
  int64_t end;
  char apart[TD_CACHE_LINE];
} td_share;

typedef struct td_grid_run {
  const td_interp_plan *plan;
  const td_listing *listing;
  const td_binding *binding;
  td_interp_options options;
  td_debug debug;
  td_memory *arrays;          /* by operand */
  struct td_shadows *shadows; /* of the checked mode, else NULL */
  int64_t extents[TD_MAX_RANK];
  const int64_t *chosen; /* the points to run, in ascending order; NULL for all */
  int64_t point_count;
  td_share *shares;
  _Atomic int64_t done;
  _Atomic int64_t last_point; /* no later one is started: a failure lowers it, and a cancellation makes it -1 */
  double next_progress;       /* in seconds */
} td_grid_run;

/* What a node last gave. The tile of a scalar looks at `bits`; that of a SCRATCH or a WINDOW at its buffer. */
typedef struct td_value {
  td_bits bits;
  td_tile_view tile;
} td_value;

struct td_worker {
  td_grid_run *run;
  int number;
  char *workspace;  /* it holds the next five */
  td_value *values; /* by node id */
  char *groups;     /* of repeated operands; each holds one element throughout */
  char *buffers;
  char *spare; /* TD_SPARE_TILES tiles, each of the largest shape with 8 bytes an element; any op may overwrite them */
  char *work;  /* a dot's or a sum's */
  td_upcoming upcoming;
  struct td_recording *recording; /* while td_fast_forward records this point; else NULL */
  int64_t point;                  /* its place among the points that the run takes */
  int64_t part_steps;             /* in each part of a split reduction axis; 0 if nothing is split now */
  bool has_total;                 /* earlier parts have been merged */
  bool read_whole_box;            /* the last READ took every element of its tile, as one box */
  bool reports_progress;
  unsigned polls;
  td_status status;
  td_arena arena;   /* for findings and checks; its guard is set while the worker runs */
  td_arena passing; /* for text that a callback is given */
  td_faults faults;
  struct td_checker *checker;    /* NULL in the plain mode */
  struct td_watcher *watcher;    /* NULL with no on_op or on_window */
  char apart[2 * TD_CACHE_LINE]; /* keeps the next worker off this one's cache lines */
};

enum { TD_SPARE_TILES = TD_MAX_ARITY + 1 };

static inline char *td_spare(const td_worker *worker, int number) {
  return worker->spare + number * worker->run->plan->largest_tile * (int64_t)sizeof(td_bits);
}
static inline const td_tile_view *td_tile_of(const td_worker *worker, const td_node *node) {
  return &worker->values[node->id].tile;
}
static inline int64_t td_int_of(const td_worker *worker, int id) { return (int64_t)worker->values[id].bits; }

/* Makes the step's value a dense tile in its own buffer. */
td_tile_view *td_own_tile(td_worker *worker, const td_step *step);
/* The memory that the next step would write this one's value to, if the value can be computed there; else NULL. */
const td_tile_view *td_find_place(td_worker *worker, const td_step *step);
/* That, and then `*next` moves past the next step; or else the step's own tile. */
static inline const td_tile_view *td_result_tile(td_worker *worker, const td_step *step, const td_step **next) {
  const td_tile_view *place = step->feeds_next ? td_find_place(worker, step) : NULL;
  *next = step + (place ? 2 : 1);
  return place ? place : td_own_tile(worker, step);
}
/* What a view other than a RESHAPE makes of a tile. Its form is not set. */
td_tile_view td_view_of(const td_node *view, const td_tile_view *from);
/* Once `first` has run the steps ahead of the grid: sets the run's extents and points. */
td_status td_choose_points(td_worker *first, td_arena *arena, td_error *err);
/* Where the kernel is along all the grid's axes. */
td_coords td_grid_point(const td_worker *worker);
/* Where the point at that place in the run begins, along all the grid's axes. */
void td_locate_point(const td_grid_run *run, int64_t point, int64_t *indices);
/* The element of a node's value at an index; a scalar has one for every index. */
td_bits td_element_at(const td_worker *worker, const td_node *node, const int64_t *index);
/* Ends the run: at once, or for TD_ERR_FINDING once the earlier points are done. */
void td_stop(td_worker *worker, td_status status);
/* Reports progress if it is due. Returns false if this point should be given up. */
bool td_poll(td_worker *worker);

td_step_fn *td_step_for(const td_node *node);
td_step_fn td_step_jump, td_step_if, td_step_for_loop, td_step_advance, td_step_while, td_step_repeat;
td_step_fn td_step_print, td_step_assert;
td_step_fn td_step_scratch, td_step_window, td_step_read, td_step_write, td_step_update;
td_step_fn td_step_map_groups, td_step_compare_and_select, td_step_reduce, td_step_scan, td_step_dot;

/* The bytes of `work` that a node needs. */
int64_t td_work_bytes(const td_node *node, const td_order *order);
int64_t td_reduce_work_bytes(const td_node *node, const td_op_order *order);
int64_t td_dot_work_bytes(const td_node *node, const td_op_order *order);

#endif
