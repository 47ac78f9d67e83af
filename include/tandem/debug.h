/* Looking inside a kernel as the interpreter runs it: findings, chosen grid points, windows, and a pause after each op.

     td_findings *findings = NULL;
     td_call(kernel, args, &err, .on = checked, .debug = TD_OPTIONS(td_debug, .findings = &findings));
     for (int n = 0; n < td_findings_count(findings); n++) puts(td_findings_at(findings, n)->report);
     td_findings_free(findings); */
#ifndef TANDEM_DEBUG_H
#define TANDEM_DEBUG_H

#include "tandem/base.h"

/* A list of indices: a grid point, an element or a shape. */
typedef struct td_coords {
  int rank; /* -1 where the list does not apply */
  int64_t at[TD_MAX_RANK];
} td_coords;

typedef enum td_finding_kind {
  TD_FINDING_WINDOW_OUT_OF_RANGE, /* an index map puts a whole window outside its array, with no `fill` */
  TD_FINDING_INDEX_OUT_OF_RANGE,  /* a slice, gather or scatter leaves its ref and is not masked */
  TD_FINDING_UNINITIALIZED,       /* scratch or output was read before it was written, and the value mattered */
  TD_FINDING_UNWRITTEN,           /* elements of an output were never written */
  TD_FINDING_RACE,                /* two parallel points touch one element, one writing, not both atomically */
  TD_FINDING_OVERLAP,             /* an output shares memory with another operand and is not its alias */
  TD_FINDING_PADDING,             /* zeros from past an array's edge, which no `fill` asked for, changed a result */
  TD_FINDING_DIVISION_BY_ZERO,    /* of integers, and the value mattered */
  TD_FINDING_INDEX_OVERFLOW,      /* integer arithmetic wrapped around on its way to an address */
  TD_FINDING_NOT_FINITE,          /* with `find_non_finite`: the op that made a NaN or infinity in an output */
  TD_FINDING_ASSERTION,           /* the kernel's own */
  TD_FINDING_LOOP_STEP            /* a loop's computed step is below 1; the plain interpreter reports it too */
} td_finding_kind;

/* "race", "window-out-of-range" and so on; NULL for a value that is no kind. */
TD_API const char *td_finding_kind_name(td_finding_kind kind);

/* One fault, as it showed at the earliest grid point. No string is NULL; one that does not apply is empty. */
typedef struct td_finding {
  td_finding_kind kind;
  td_loc loc;
  const char *source;    /* the text of that line, if its file can be read */
  td_loc other_loc;      /* the other access of a race, or where a bad value took effect; else its file is NULL */
  const char *ref;       /* the name of the operand or scratch */
  int dim;               /* the array's dimension along which a window or an index is out of range; else -1 */
  td_coords point;       /* along all the grid's axes, in the order of their declaration */
  td_coords other_point; /* of a race, in which both points have -1 for each sequential axis */
  td_coords in_block;    /* the element, counted from the start of the window or of the scratch */
  td_coords in_array;    /* the element in the array; for a window out of range, its start */
  int64_t count;         /* how many elements (or windows) showed this fault at this line */
  const char *message;   /* what is wrong, with the values */
  const char *fix;       /* what would put it right */
  const char *report;    /* all of the above, as a few lines for people */
} td_finding;

/* The findings of one call, those of earlier grid points first. Each function takes NULL as the empty list. */
typedef struct td_findings td_findings;

TD_API int td_findings_count(const td_findings *findings);
/* NULL if `index` is out of range. The finding lives as long as its list. */
TD_API const td_finding *td_findings_at(const td_findings *findings, int index);
/* The list as one JSON object: {"version": 1, "findings": [...]}. It lives as long as the list. */
TD_API const char *td_findings_json(const td_findings *findings);
TD_API void td_findings_free(td_findings *findings);

/* The part of an operand that one grid point sees. It may hang over the array's edge. */
typedef struct td_window {
  const char *operand;
  bool is_output;
  td_loc loc;
  td_coords point;        /* along all the grid's axes */
  td_coords start, shape; /* one entry for each of the array's dimensions; a squeezed one has a side of 1 */
  td_coords array_shape;
} td_window;

/* A kernel that has just executed one op. It is valid until the callback returns. */
typedef struct td_pause {
  const char *op;  /* "add", "dot", "read", "write" and so on */
  td_loc loc;      /* the line of the kernel that the op came from */
  td_coords point; /* along all the grid's axes; an axis whose loop has not begun is at 0 */
  int result;      /* the item that the op made, or the ref that it wrote; -1 if neither */
  int item_count;  /* values and refs are items, numbered from 0; a number means the same at every pause of a call */
} td_pause;

/* A value or a ref of a paused kernel. */
typedef struct td_item {
  const char *name; /* an operand's, scratch's or named value's name, else "%" and a number */
  const char *op;   /* that made it */
  td_loc loc;
  bool is_ref;
  bool is_live; /* false if the kernel has not reached it yet, or has left its region */
  int traced;   /* the number of the traced op that it came from */
  td_dtype dtype;
  td_coords shape;
} td_item;

/* NULL if `item` is out of range. It is valid until the callback returns. */
TD_API const td_item *td_pause_item(td_pause *pause, int item);
/* The latest live item of that name, or -1. */
TD_API int td_pause_find(td_pause *pause, const char *name);
/* Copies a live item's elements to `to`, in row-major order. A ref gives zeros past its array's edge. */
TD_API td_status td_pause_read(td_pause *pause, int item, void *to, size_t bytes, td_error *err);
/* A live item as NumPy would print it, valid until the callback returns; NULL if it is not live or memory ran out. */
TD_API const char *td_pause_text(td_pause *pause, int item);

/* A NaN in each float of 16 bits or more. An integer narrower than 32 bits counts as poison only if all 8 bytes do.
   As the fill of a block of such floats it says that padding is undefined: the checked mode reports any use. */
#define TD_POISON UINT64_C(0xfff5fff5fff5fff5)

/* What to watch in a call that runs in the interpreter. Zero asks for nothing. A callback that returns false stops the
   call with TD_ERR_CANCELLED. Callbacks are made on the calling thread. */
typedef struct td_debug {
  size_t size TD_ZERO; /* of this struct; TD_OPTIONS sets it */
  void *user TD_ZERO;  /* passed to each callback */

  /* Receives the findings, for the caller to free, or NULL. A call that is refused before it runs leaves it alone. */
  td_findings **findings TD_ZERO;
  /* In the checked mode, also report the op that first made a NaN or an infinity which reaches an output. */
  bool find_non_finite TD_ZERO;

  /* Run only these points, each with all its sequential steps: `point_count` rows of `point_rank` indices, one for each
     parallel axis. Unwritten output is then no finding, nor is padding in an atomic minimum or maximum. */
  const int64_t *points TD_ZERO;
  int point_count TD_ZERO, point_rank TD_ZERO;
  /* Or run only so many points, spread over the grid, the first and the last among them. */
  int64_t sample TD_ZERO;

  /* After each op. With this or `on_window` the grid runs on one thread, in row-major order. */
  bool (*on_op)(void *user, td_pause *pause) TD_ZERO;
  /* For each operand's window at each step of the grid. */
  bool (*on_window)(void *user, const td_window *window) TD_ZERO;
  /* About ten times a second once the call has run that long, with the parallel points that are done. */
  bool (*on_progress)(void *user, int64_t done, int64_t total) TD_ZERO;

  /* In the checked mode, hold a kernel to Triton's rules. The masked lanes of a load with no `other` are padding.
     Stores of one value to an element do not race. A signed integer may wrap on its way to a remainder or an unsigned
     type. */
  bool triton_rules TD_ZERO;
  /* A bit for each operand, in the order of their declaration, that was filled with TD_POISON when it was allocated. In
     the checked mode an element that still holds it is unwritten. */
  uint64_t poisoned TD_ZERO;
} td_debug;

#endif
