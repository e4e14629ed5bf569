/* The best candidates of a piece's search, verified and timed against the library's own pick at
 * each of the piece's sample sizes. */
#ifndef ATDB_TUNER_RANGE_CONTEST_H
#define ATDB_TUNER_RANGE_CONTEST_H

#include "tuner/range/samples.h"
#include "tuner/trials.h"

typedef struct atdb_contender {
    /* Written for the first sample, with the notes that any showed and the most memory that any
     * took. Its time is a geometric mean. */
    atdb_candidate candidate;
    double log_times;
    double worst_ratio; /* of its time to the library's */
    bool out;           /* it was wrong, refused or banned at some size */
} atdb_contender;

#define ATDB_MAX_CONTEST_REJECTIONS 8

typedef struct atdb_contest {
    /* The caller sets these. */
    atdb_gpu_context *gpu;
    const Atdb__Task *task;
    atdb_watcher watcher;
    atdb_arena *arena;
    uint64_t budget_ms;
    bool needs_unsplit; /* enter one that leaves the sum whole and takes no workspace, if there is
                           none */
    atdb_contender contenders[ATDB_MAX_PIECE_CANDIDATES];
    size_t count;

    /* The library's pick at the first sample, with the notes that it had at all of them. */
    atdb_contender library;
    bool library_compiles; /* at some size */
    Atdb__Rejection *rejected[ATDB_MAX_CONTEST_REJECTIONS];
    size_t rejected_count;
    Atdb__WrongDefault *wrong_default; /* at the first size where the library's pick was wrong */
    const atdb_problem *wrong_sample;  /* at which that was found */
} atdb_contest;

/* Why something failed at one size of a range, in the arena. NULL if that is exhausted. */
char *atdb_detail_at_size(atdb_arena *arena, const atdb_problem *size, const char *detail);

/* Passes over one that has entered already. */
void atdb_contest_enter(atdb_contest *contest, const atdb_candidate *candidate);

/* Leaves the contenders that are not out, fastest first. */
atdb_status atdb_contest_run(atdb_contest *contest, const atdb_samples *samples, atdb_error *err);

#endif
