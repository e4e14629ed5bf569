/* What libatdb's own files share: lookups in terms of normalised problems and whole candidates. */
#ifndef ATDB_CLIENT_CLIENT_H
#define ATDB_CLIENT_CLIENT_H

#include "client/avoid_list.h"
#include "record/key.h"

#include <atdb/atdb.h>

/* The size of a public struct in the release that ended it with `field`. */
#define ATDB_SIZE_THROUGH(type, field)                                                             \
    (offsetof(type, field) + sizeof(__typeof__(((type *)0)->field)))

/* All but `miss`, `hash` and `avoid` is zero on a miss. */
typedef struct atdb_found {
    atdb_miss miss;
    atdb_hash hash;         /* zero if the daemon was not reached */
    atdb_avoid_list *avoid; /* the client's; may be NULL */
    uint64_t default_time_ns;
    atdb_candidate winner;
    char recipe[sizeof((atdb_answer){0}.recipe)]; /* in words, which take too long to make anew */
} atdb_found;

/* Answers from memory, and asks the daemon for the rest within one timeout. `limits` is NULL, or
 * comes from atdb_limits_import(). ATDB_OK means that each of `out` is a hit or a miss, never
 * ATDB_MISS. After a failure too each is filled in: what was found stands, and the rest miss. */
atdb_status atdb_client_find(atdb_client *client, const atdb_problem *normalised, size_t count,
                             const atdb_limits *limits, atdb_found *out, atdb_error *err);

/* What `named` leaves at 0 comes from `others`; CUDA's major version only along with cuBLASLt's. */
atdb_versions atdb_versions_completed(atdb_versions named, atdb_versions others);

/* A caller's limits, or NULL, in this release's layout and with unused fields zero. */
atdb_status atdb_limits_import(const atdb_limits *theirs, atdb_limits *out, atdb_error *err);

/* A caller's problem, normalised. */
atdb_status atdb_gemm_import(const atdb_gemm *theirs, atdb_problem *out, atdb_error *err);
atdb_status atdb_conv_import(const atdb_conv *theirs, atdb_problem *out, atdb_error *err);

/* Fills in a caller's answer as far as its struct_size. Fails only if that is implausible. */
atdb_status atdb_answer_export(const atdb_found *found, atdb_answer *theirs, atdb_error *err);

#endif
