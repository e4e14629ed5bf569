/* Several ways of running one problem, timed against each other on the tuner's rotating buffers. */
#ifndef ATDB_BENCH_CONTEST_H
#define ATDB_BENCH_CONTEST_H

#include "tuner/measure/timing.h"

#include <atdb/choice.h>

typedef enum entry {
    FIRST_PICK, /* the heuristic's own answer, not rebuilt from anything of ours */
    TUNED,      /* what libatdb gets from the daemon */
    BEST_LISTED,
    PEER,    /* CUBLAS_GEMM_AUTOTUNE, or the pick of PyTorch's cudnn.benchmark procedure */
    EARLIER, /* the winner of another tuning, if there is a daemon that holds it */
    ENTRIES
} entry;

/* The `prepared` of a contest's trials. */
typedef struct runner {
    atdb_status (*launch)(void *venue, const struct runner *runner, const atdb_launch_buffers *run,
                          atdb_error *err);
    const void *with;
} runner;

typedef struct contest {
    atdb_workload workload;        /* its `self` goes to the runners */
    atdb_client *client, *earlier; /* the second may be NULL */
    const atdb_problem *problem;
    unsigned rounds;
    double slice_ns;
    atdb_answer answer, earlier_answer;
    atdb_candidate results[ENTRIES]; /* no time for an entry that does not apply */
} contest;

/* Each fills in the answer and the results. */
atdb_status contest_gemm(contest *match, atdb_error *err);
atdb_status contest_conv(contest *match, atdb_error *err);

/* The fastest of the heuristic's first `count`, within a workspace of at most 32 MiB. It needs no
 * client, and is not verified. */
atdb_status contest_gemm_shortlist(contest *match, size_t workspace_bytes, size_t count,
                                   atdb_candidate *out, atdb_error *err);

/* Which of `count` runners is fastest in a few interleaved rounds. */
atdb_status contest_fastest(contest *match, runner *runners, size_t count, size_t *out,
                            atdb_error *err);

/* Times the entries that have a launch function. */
atdb_status contest_final(contest *match, runner entries[ENTRIES], atdb_error *err);

extern const atdb_backend contest_backend;

#endif
