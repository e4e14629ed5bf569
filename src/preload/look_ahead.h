/* Compiling the plan that a job will want next, beside the one that it wants now.
 *
 * A training job compiles attention's forward plan for each new length, and then its backward plan.
 * Having seen one such pair, we compile the next backward plan on a second thread while the job
 * compiles the forward one. The thread ends before the job's call returns. The job gets that plan
 * only for exactly its graph and engine, so a wrong guess is merely unused. */
#ifndef ATDB_PRELOAD_LOOK_AHEAD_H
#define ATDB_PRELOAD_LOOK_AHEAD_H

#include "preload/shadow.h"

typedef struct atdb_plan_ahead {
    atdb_descriptor graph;
    atdb_plan plan;
} atdb_plan_ahead;

void atdb_plan_ahead_release(atdb_plan_ahead *made);

/* Finalises `plan`, a job's descriptor for that graph and engine, or else fills in `out` with one
 * that is ready. Either way `*compile_ns` is what compiling it took. */
cudnnStatus_t atdb_compile_looking_ahead(atdb_descriptor plan, const atdb_shadow *graph,
                                         const atdb_engine_config *engine, atdb_plan_ahead *out,
                                         uint64_t *compile_ns);

#endif
