/* Timing on the GPU's own clock. Runs are replayed from CUDA graphs behind a busy stream, so that
 * the host's launch cost stays out, and each run uses the next copies of the operands. */
#ifndef ATDB_TUNER_MEASURE_TIMING_H
#define ATDB_TUNER_MEASURE_TIMING_H

#include "tuner/workload.h"

#define ATDB_MAX_ROUNDS 64

/* A trial within this many times the best is worth screening further. */
#define ATDB_CONTENDER 1.3

/* A quick estimate, into trial->screen_ns. One that is far slower than `best_ns` (0 if there is
 * none yet) runs only once or twice. ATDB_ERR_UNSUPPORTED if the library refuses to launch it. */
atdb_status atdb_time_screen(atdb_workload *workload, atdb_trial *trial, double best_ns,
                             atdb_error *err);

/* Times screened trials against each other, into their candidates' time and spread. In each round
 * every trial gets about `slice_ns`, in a new order, so that all see the same clocks.
 *
 * A compute-bound problem spends half of each slice on other work, which only moves memory. Run
 * back to back, it would pull the clock far below a job's, and other kernels win down there. */
atdb_status atdb_time_rounds(atdb_workload *workload, atdb_trial *const *trials, size_t count,
                             unsigned rounds, double slice_ns, atdb_observer observer,
                             atdb_error *err);

/* Sorts the values. */
double atdb_median(double *values, size_t count);

#endif
