/* Building the plan of an encoded graph. cuDNN is told only the GPU's properties, so this makes no
 * context and takes none of the GPU's memory or time. */
#ifndef ATDB_TUNER_SINGLE_PLAN_H
#define ATDB_TUNER_SINGLE_PLAN_H

#include "record/record.h"

/* The plan lives in the arena. */
atdb_status atdb_build_single_plan(int ordinal, const atdb_key *key, atdb_arena *arena,
                                   Atdb__Plan **out, atdb_error *err);

#endif
