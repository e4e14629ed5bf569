/* The parts of a running daemon, which routes work on. */
#ifndef ATDB_SERVER_DAEMON_H
#define ATDB_SERVER_DAEMON_H

#include "problem/paths.h"
#include "server/access.h"
#include "server/catalogue.h"
#include "server/idle_tuning.h"
#include "server/lane.h"
#include "server/runners.h"
#include "server/tls.h"

/* Where a request's work is done. The lanes are apart so that none holds up another. */
typedef enum atdb_lane_name {
    ATDB_INLINE,        /* on the HTTP thread: never waits, and is brief */
    ATDB_LANE_BROWSE,   /* long reads */
    ATDB_LANE_WAIT,     /* may wait for a probe or a commit */
    ATDB_LANE_TRANSFER, /* imports and exports, one at a time */
    ATDB_LANE_SEARCH,   /* one at a time, since they share the catalogue */
    ATDB_LANE_LOOKUP,   /* large batches, which must not wait behind a commit */
    ATDB_LANE_DISK,     /* a piece of a file on its way in or out */
    ATDB_LANES
} atdb_lane_name;

typedef struct atdb_daemon {
    const atdb_options *options;
    atdb_arena arena;
    atdb_access access;
    atdb_tls tls;
    atdb_store *store;
    atdb_path spool;
    atdb_inventory *inventory;
    atdb_queue *queue;
    atdb_runners *runners;
    atdb_idle_tuning *idle_tuning;
    struct atdb_fleet *fleet; /* NULL without --fleet */
    atdb_lane *lanes[ATDB_LANES];
    atdb_catalogue catalogue;
    atdb_metrics metrics;
    struct atdb_http *servers[ATDB_MAX_REPEATS];
    size_t server_count;
    atomic_uint requests_in_flight, requests_begun;
    atomic_bool stopping; /* no request may begin */
} atdb_daemon;

/* Serves until `stop_fd` is readable or --idle-exit applies, then finishes what it has begun. */
atdb_status atdb_daemon_run(const atdb_options *options, int stop_fd, atdb_error *err);

#endif
