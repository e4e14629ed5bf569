/* The shared folder's results, and its other records that are not code. They lie in maps, and the
 * private daemon is given them all and applies its own rules. */
#ifndef ATDB_RUN_SHARED_RESULTS_H
#define ATDB_RUN_SHARED_RESULTS_H

#include "client/http.h"
#include "run/shared/passed_over.h"

typedef struct atdb_shared_results {
    atdb_hash seen;               /* of the names of the maps that the daemon has been given */
    uint64_t taken, given;        /* records, so far */
    atdb_passed_over passed_over; /* among those maps */
} atdb_shared_results;

/* Tells the daemon which folder its next changes are for, or with NULL that they are for none. It
 * forgets the deletions that were not for that folder. Pulling and pushing begin with this. */
atdb_status atdb_shared_results_join(const char *path, atdb_http *daemon, atdb_error *err);

bool atdb_shared_has_results(const atdb_shared_options *shared);

/* Gives the daemon the records that it lacks, unless it has had the same files before. */
atdb_status atdb_shared_results_pull(const atdb_shared_options *shared, atdb_http *daemon,
                                     atdb_shared_results *state, atdb_error *err);

/* Adds a map of those that the folder lacks. */
atdb_status atdb_shared_results_push(const atdb_shared_options *shared, atdb_http *daemon,
                                     atdb_shared_results *state, atdb_error *err);

/* Merges this user's maps, if they are many. */
atdb_status atdb_shared_results_compact(const atdb_shared_options *shared, atdb_error *err);

/* The daemon's records of those kinds, as a map in a spool, which the caller closes. ATDB_MISS if
 * it has none. */
atdb_status atdb_export_kinds(atdb_http *daemon, uint32_t kinds, FILE **out, atdb_error *err);

#endif
