/* The trials of one problem: trying a recipe once, verifying it, and noting why it was rejected. */
#ifndef ATDB_TUNER_TRIALS_H
#define ATDB_TUNER_TRIALS_H

#include "record/ban.h"
#include "tuner/verify/verify.h"

#define ATDB_MAX_TRIALS 60000

/* Told before each piece of work: the recipe to blame if it ends badly (or NULL), and how long it
 * may take. Any status but ATDB_OK ends the tuning with that status. */
typedef struct atdb_watcher {
    atdb_status (*step)(void *context, const atdb_recipe *recipe, uint32_t deadline_ms,
                        atdb_error *err);
    void *context;
} atdb_watcher;

typedef struct atdb_trials {
    atdb_workload workload;
    atdb_verifier *verifier;
    atdb_watcher watcher;
    uint32_t deadline_ms; /* for running one candidate */
    bool only_verifies;   /* nothing will be timed */
    size_t workspace_limit_bytes;
    atdb_trial *items; /* never moved */
    size_t count, timed;
    size_t fatal_count; /* the first so many ended earlier workers */
    double best_ns;     /* of those that passed a first check; 0 if none has */
    atdb_arena *arena;
    Atdb__Rejection **rejected;
    size_t rejected_count;
    atdb_bans bans;
} atdb_trials;

uint32_t atdb_trials_deadline_ms(const atdb_problem *problem, uint64_t budget_ms);

/* The caller has set `watcher`, `deadline_ms`, `only_verifies` and `arena` in a zeroed struct, and
 * releases it with atdb_trials_close(), after a failure too. What the task lists as rejected or
 * banned is never run.
 */
atdb_status atdb_trials_open(atdb_trials *trials, atdb_gpu_context *gpu,
                             const atdb_problem *problem, const Atdb__Task *task, atdb_error *err);
void atdb_trials_close(atdb_trials *trials);

/* Finds the recipe's trial, or adds and prepares it. ATDB_MISS if there is no room for more. */
atdb_status atdb_trials_prepare(atdb_trials *trials, const atdb_recipe *recipe, atdb_trial **out,
                                atdb_error *err);

/* Prepares what the library runs untuned within the limits. ATDB_MISS if it has nothing. */
atdb_status atdb_trials_find_pick(atdb_trials *trials, const atdb_limits *limits, atdb_trial **out,
                                  atdb_error *err);

/* Screens a prepared trial, unless that has been done. One that leads is checked at once, so that a
 * fast wrong answer cannot steer the search. */
atdb_status atdb_trials_screen(atdb_trials *trials, atdb_trial *trial, atdb_error *err);

/* Screens those of the first `count` trials that are near the best once more. Each keeps its better
 * time. */
atdb_status atdb_trials_screen_again(atdb_trials *trials, size_t count, atdb_error *err);

/* Leaves the trial either rejected or past that many patterns. */
atdb_status atdb_trials_verify(atdb_trials *trials, atdb_trial *trial, unsigned patterns,
                               atdb_error *err);

/* For an atdb_observer, whose context is the atdb_trials. With a NULL trial, no candidate is to
 * blame for what follows. */
atdb_status atdb_trials_step(void *trials, const atdb_trial *trial, atdb_error *err);

/* Classic cuBLAS does not say what it runs, so ATDB_RECIPE_LIBRARY takes the blame for it. */
atdb_status atdb_trials_step_classic(atdb_trials *trials, atdb_error *err);

#endif
