/* A run's faults as its caller gets them: data, reports and JSON. */
#ifndef TD_INTERP_FINDINGS_H
#define TD_INTERP_FINDINGS_H

#include "core/base/text.h"
#include "interp/faults.h"

/* Sorts the faults and puts them in words. Returns NULL if memory runs out. */
td_findings *td_findings_new(td_faults *faults, const td_signature *signature);

/* A line of a kernel's source, trimmed and with no control character; "" if it cannot be read. */
const char *td_source_line(td_arena *arena, td_loc loc);
/* The name of the operand or scratch of a WINDOW or a SCRATCH. */
const char *td_ref_name(const td_signature *signature, const td_node *ref);
/* Sets `message` and `fix`, once the finding's other fields are set. */
void td_write_message(td_arena *arena, const td_signature *signature, const td_fault *fault, td_finding *finding);
/* "(1, 2)" or "[1, 2]", by the two `brackets`. */
const char *td_coords_text(td_arena *arena, const td_coords *coords, const char *brackets);

#endif
