/* A problem set up to run: its backend and its buffers. */
#ifndef ATDB_TUNER_WORKLOAD_H
#define ATDB_TUNER_WORKLOAD_H

#include "tuner/backend.h"

const atdb_backend *atdb_backend_of(const atdb_problem *problem);

/* Buffers that are ready for timing, with the layout that the problem's backend gives. */
atdb_status atdb_problem_buffers_open(atdb_buffers *buffers, atdb_gpu_context *gpu,
                                      const atdb_problem *problem, atdb_error *err);

typedef struct atdb_workload {
    const atdb_backend *backend;
    void *self;
    atdb_problem problem;
    atdb_buffers buffers;
    bool back_to_back; /* its timed runs have no other work between them; see timing.h */
} atdb_workload;

/* Its buffers are not yet ready for timing. `workload` is released with atdb_workload_close(),
 * after a failure too. */
atdb_status atdb_workload_open(atdb_workload *workload, atdb_gpu_context *gpu,
                               const atdb_problem *problem, atdb_error *err);
void atdb_workload_close(atdb_workload *workload);

/* Makes room for the memory that a prepared trial takes. */
atdb_status atdb_workload_reserve(atdb_workload *workload, const atdb_trial *trial,
                                  atdb_error *err);

/* ATDB_ERR_UNSUPPORTED if the library refused the launch and the GPU is still usable. */
atdb_status atdb_workload_launch(atdb_workload *workload, const atdb_trial *trial,
                                 const atdb_launch_buffers *run, atdb_error *err);

#endif
