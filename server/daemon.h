/* The parts of a running daemon, which routes work on. */
#ifndef ATDB_SERVER_DAEMON_H
#define ATDB_SERVER_DAEMON_H

#include "base/paths.h"
#include "server/http/access.h"
#include "server/http/tls.h"
#include "server/queue/queue.h"
#include "server/queue/runners.h"
#include "server/search/index.h"
#include "server/thread_pool.h"

/* Where a request runs. Each kind of slow work has its own thread pool, so that none holds up
 * another. */
typedef enum atdb_pool_name {
    ATDB_INLINE,        /* on the HTTP thread: never waits, and is brief */
    ATDB_POOL_BROWSE,   /* long reads */
    ATDB_POOL_WAIT,     /* may wait for a probe or a commit */
    ATDB_POOL_TRANSFER, /* imports and exports, one at a time */
    ATDB_POOL_SEARCH,   /* one at a time, since they share the search index */
    ATDB_POOL_LOOKUP,   /* large batches, which must not wait behind a commit */
    ATDB_POOL_DISK,     /* a piece of a file on its way in or out */
    ATDB_POOLS
} atdb_pool_name;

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
    struct atdb_idle_tuning *idle_tuning;
    struct atdb_fleet *fleet; /* NULL without --fleet */
    atdb_thread_pool *pools[ATDB_POOLS];
    atdb_search_index search_index;
    atdb_metrics metrics;
    struct atdb_http_server *servers[ATDB_MAX_REPEATS];
    atomic_size_t server_count;
    struct atdb_http_server *dashboard; /* the one that POST /v1/dashboard opened, or NULL */
    atomic_uint requests_in_flight, requests_begun;
    atomic_bool stopping; /* no request may begin */
} atdb_daemon;

#endif
