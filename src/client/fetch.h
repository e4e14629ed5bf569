/* One lookup request to the daemon, and the checks on its reply. */
#ifndef ATDB_CLIENT_FETCH_H
#define ATDB_CLIENT_FETCH_H

#include "client/client.h"
#include "client/http.h"

typedef struct atdb_fetch {
    const char *device;
    atdb_versions versions;
    const atdb_limits *limits;
    uint64_t timeout_ms;
    size_t count;
    const atdb_problem *problems[ATDB_LOOKUP_BATCH]; /* normalised */
} atdb_fetch;

/* The reply has one answer for each problem, and lives in the arena. Each is checked to be for the
 * key that was asked about, so a confused daemon or proxy cannot pass off another problem's answer.
 */
atdb_status atdb_fetch_answers(atdb_http *http, atdb_arena *arena, const atdb_fetch *fetch,
                               Atdb__LookupResponse **out, atdb_error *err);

/* Asks for one key's whole record, which the answer has unless it is a miss. The record itself is
 * not checked. A plan is taken only from a daemon that can be trusted with code. */
atdb_status atdb_fetch_record(atdb_http *http, atdb_arena *arena, const char *device,
                              const atdb_key *key, uint64_t timeout_ms, Atdb__Answer **out,
                              atdb_error *err);

/* Takes the best candidate that this release can run. */
atdb_found atdb_found_of(const Atdb__Answer *answer, atdb_kind kind, const atdb_limits *limits);

#endif
