/* What a run's summary counts. */
#ifndef ATDB_RUN_TALLY_H
#define ATDB_RUN_TALLY_H

#include "run/run.h"

#define ATDB_MISS_KINDS (ATDB_MISS_REFUSED + 1)

typedef struct atdb_run_tally {
    uint64_t hits, misses, by_miss[ATDB_MISS_KINDS];
    uint64_t ranges; /* among the hits */
    uint64_t hit_calls, missed_calls;
    uint64_t diverted; /* calls of attention */
    uint64_t tunable, unreported;
    uint64_t unreported_checks; /* problems that keep the library's pick */
    uint64_t restored, compiled, saved;
    uint64_t put_off; /* plans that were compiled too, and that later runs will not need */
    uint64_t fallbacks, left_stock;
    atdb_xla_tally xla;
    atdb_artifact_tally artifacts;
    atdb_hash_text digest;
    atdb_path libs; /* of all that is to be tuned or checked */
} atdb_run_tally;

void atdb_run_count(atdb_run *run, atdb_run_tally *zeroed);

#endif
