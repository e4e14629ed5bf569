/* One problem's device memory. Each operand has a slot between guard bands, for verification, and
 * enough further copies that timed runs never find it in the L2 cache. */
#ifndef ATDB_TUNER_MEASURE_BUFFERS_H
#define ATDB_TUNER_MEASURE_BUFFERS_H

#include "tuner/measure/kernels.h"
#include "tuner/verify/layout.h"

/* Where one run reads and writes. */
typedef struct atdb_launch_buffers {
    void *operands[ATDB_ROLES];
    void *workspace, *scratch;
    size_t workspace_room, scratch_room; /* in bytes */
    bool with_beta;                      /* false: beta is zero, whatever the problem allows */
} atdb_launch_buffers;

/* Device memory that starts with a guard band, which is followed by `bytes` and another. */
typedef struct atdb_guarded {
    char *base;
    size_t bytes;
} atdb_guarded;

typedef enum atdb_spare { ATDB_WORKSPACE, ATDB_SCRATCH, ATDB_SPARES } atdb_spare;

typedef struct atdb_buffers {
    atdb_gpu_context *gpu;
    atdb_problem_layout layout;
    size_t guard_bytes;
    size_t copies, turn;
    atdb_guarded slots[ATDB_ROLES], rotation[ATDB_ROLES], spares[ATDB_SPARES];
    atdb_guarded churned; /* by the other work between timed runs; empty if there is none */
    unsigned *random;
    size_t random_words;
} atdb_buffers;

/* ATDB_ERR_NOMEM if the GPU is short of memory now, and ATDB_ERR_LIMIT if it always will be.
 * `buffers` is released with atdb_buffers_close(), after a failure too. */
atdb_status atdb_buffers_open(atdb_buffers *buffers, atdb_gpu_context *gpu,
                              const atdb_problem_layout *layout, atdb_error *err);
void atdb_buffers_close(atdb_buffers *buffers);

/* Adds the copies that atdb_buffers_for_timing() needs. For `other_work`, see timing.h. */
atdb_status atdb_buffers_prepare_timing(atdb_buffers *buffers, bool other_work, atdb_error *err);

/* Growing a spare moves it, so no graph that was captured before may run afterwards. */
atdb_status atdb_buffers_reserve(atdb_buffers *buffers, atdb_spare spare, size_t bytes,
                                 atdb_error *err);

atdb_launch_buffers atdb_buffers_for_verifying(const atdb_buffers *buffers);

/* The next copies in turn. */
atdb_launch_buffers atdb_buffers_for_timing(atdb_buffers *buffers);

/* Sets every bit, which is a NaN in each floating-point type. */
atdb_status atdb_buffers_poison(const atdb_buffers *buffers, void *from, size_t bytes,
                                atdb_error *err);

/* Gives an operand's elements the values that `values` describes, the same ones each time. */
atdb_status atdb_buffers_fill(atdb_buffers *buffers, atdb_role role, void *data, atdb_region region,
                              fill_args values, atdb_error *err);

#endif
