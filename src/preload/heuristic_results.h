/* The configurations that we return as the heuristic's results for a tuned convolution (the offer).
 *
 * A framework drops configurations by their notes, without telling cuDNN which. So the list starts
 * with the winner and the best for each such filter. After those come any that need less workspace.
 */
#ifndef ATDB_PRELOAD_HEURISTIC_RESULTS_H
#define ATDB_PRELOAD_HEURISTIC_RESULTS_H

#include "preload/memo.h"
#include "preload/recognise.h"

#define ATDB_MAX_HEURISTIC_RESULTS 7

typedef struct atdb_heuristic_results {
    atdb_memo memo;
    atdb_call_outcome
        asked;           /* of the lookup, which the memo's is not if the job keeps cuDNN's picks */
    atomic_bool refused; /* cuDNN would not build or run one, so its own heuristic answers again */
    atomic_int withheld_mode; /* whose list the offer last took the place of; -1 if none */
    atdb_avoided avoided;     /* among cuDNN's own picks */
    size_t count;             /* 0: a miss or a fallback */
    size_t leading;           /* how many of them lead */
    size_t safest;            /* the index of one that no framework drops for its notes */
    atdb_candidate candidates[];
} atdb_heuristic_results;

/* NULL unless the graph is a convolution that we model. Asks the helper the first time only. */
atdb_heuristic_results *atdb_heuristic_results_for(atdb_shadow *graph, atdb_recognised *recognised);

/* Which of cuDNN's own picks must not run a graph on the current GPU. `results` is NULL for one
 * that we do not model, such as attention, to which only bans apply. */
atdb_avoided atdb_avoided_engines(const atdb_heuristic_results *results);

/* The notes for which a job may drop a configuration of this convolution. */
atdb_notes atdb_droppable_notes(const atdb_heuristic_results *results);

#endif
