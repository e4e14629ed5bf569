#include "server/lifecycle.h"

#include "base/clock.h"
#include "protobuf/json.h"
#include "server/fleet/fleet.h"
#include "server/http/server.h"
#include "server/idle_tuning.h"
#include "server/log.h"
#include "server/transfer/journal.h"
#include "server/transfer/transfer.h"
#include "store/cap.h"

#include <malloc.h>
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <unistd.h>

#define CONFIGURATION_BYTES (16U << 20)

/* How long requests that are under way get to arrive, and then replies to reach their clients. */
#define DRAIN_MS 3000

#define TICK_MS 250

/* The most requests that wait for one commit together. */
#define GROUPED_WRITES 16

static const unsigned pool_threads[ATDB_POOLS] = {
    [ATDB_POOL_BROWSE] = 1, [ATDB_POOL_SEARCH] = 1, [ATDB_POOL_WAIT] = GROUPED_WRITES,
    [ATDB_POOL_LOOKUP] = 2, [ATDB_POOL_DISK] = 2,   [ATDB_POOL_TRANSFER] = 1};

/* Adds a hint to ATDB_ERR_BUSY: after a first `atdb run`, the private daemon is the likeliest
 * holder of the store or the socket. */
static atdb_status suspect_private_daemon(atdb_status status, atdb_error *err)
{
    if (status != ATDB_ERR_BUSY)
        return status;
    return atdb_fail(err, status, "%s. If it is your private daemon, `atdb stop` stops it",
                     err->message);
}

static atdb_status open_state(atdb_daemon *daemon, const atdb_options *options, int stop_fd,
                              atdb_error *err)
{
    ATDB_TRY(atdb_access_load(options, &daemon->arena, &daemon->access, err));
    ATDB_TRY(atdb_tls_load(options, &daemon->arena, &daemon->tls, err));
    ATDB_TRY(suspect_private_daemon(atdb_store_open(options->db, &daemon->store, err), err));
    atdb_store_set_cap(daemon->store, options->max_store_bytes);
    ATDB_TRY(atdb_fleet_open(daemon, &daemon->fleet, err));
    ATDB_TRY(atdb_journal_prepare(options->db, &daemon->spool, err));
    if (atdb_import_resume(daemon->store, &daemon->spool, err) != ATDB_OK)
        atdb_log(ATDB_ERROR, "import_failed", "%s", err->message);
    ATDB_TRY(atdb_inventory_new(options, stop_fd, &daemon->inventory, err));
    ATDB_TRY(atdb_queue_open(daemon->store, &daemon->queue, err));
    ATDB_TRY(
        atdb_runners_new(daemon->store, daemon->queue, &daemon->metrics, &daemon->runners, err));
    ATDB_TRY(atdb_idle_tuning_new(daemon->store, daemon->inventory, daemon->queue, daemon->fleet,
                                  &daemon->idle_tuning, err));
    if (!options->tune_misses) /* not even those that an earlier start queued */
        atdb_queue_hold(daemon->queue, UINT64_MAX);
    ATDB_TRY(atdb_fleet_start(daemon->fleet, err));
    for (int pool = 0; pool < ATDB_POOLS; pool++)
        ATDB_TRY(atdb_pool_start(pool_threads[pool], &daemon->pools[pool], err));
    return ATDB_OK;
}

static atdb_status bind_address(atdb_daemon *daemon, const char *address, atdb_error *err)
{
    atdb_http_server **server = &daemon->servers[daemon->server_count];
    atdb_status status = atdb_http_bind(daemon, address, server, err);
    ATDB_TRY(strncmp(address, "unix:", 5) == 0 ? suspect_private_daemon(status, err) : status);
    daemon->server_count++;
    const atdb_listener *listener = atdb_http_listener(*server);
    if (listener->reach == ATDB_REACH_UNIX && !daemon->access.socket)
        daemon->access.socket = listener->endpoint;
    return ATDB_OK;
}

static atdb_status bind_defaults(atdb_daemon *daemon, atdb_error *err)
{
    atdb_path socket;
    atdb_path address;
    ATDB_TRY(bind_address(daemon, ATDB_DEFAULT_ADDRESS, err));
    ATDB_TRY(atdb_default_socket(true, &socket, err));
    ATDB_TRY(atdb_path_format(&address, err, "unix:%s", socket.text));
    return bind_address(daemon, address.text, err);
}

/* Binds every address before serving any, so that a reply on one shows that all are up. */
static atdb_status start_serving(atdb_daemon *daemon, const atdb_repeated *addresses,
                                 atdb_error *err)
{
    if (!addresses->count)
        ATDB_TRY(bind_defaults(daemon, err));
    for (size_t i = 0; i < addresses->count; i++)
        ATDB_TRY(bind_address(daemon, addresses->values[i], err));
    for (size_t i = 0; i < daemon->server_count; i++) {
        atdb_log(ATDB_INFO, "listening", "listening on %s",
                 atdb_http_listener(daemon->servers[i])->endpoint);
        ATDB_TRY(atdb_http_start(daemon->servers[i], err));
    }
    return ATDB_OK;
}

/* False once every Unix socket has been removed, as at logout. The daemon then exits, so as not to
 * keep the store locked. */
static bool can_be_reached(const atdb_daemon *daemon)
{
    for (size_t i = 0; i < daemon->server_count; i++) {
        const atdb_listener *listener = atdb_http_listener(daemon->servers[i]);
        if (listener->reach != ATDB_REACH_UNIX ||
            access(strchr(listener->endpoint, ':') + 1, F_OK) == 0)
            return true;
    }
    return false;
}

static void tick_until_stopped(atdb_daemon *daemon, int stop_fd)
{
    const uint64_t idle_exit_ms = daemon->options->idle_exit_ms;
    uint64_t active_ms = atdb_monotonic_ms();
    uint64_t trimmed_ms = 0;
    for (unsigned seen = 0; poll(&(struct pollfd){stop_fd, POLLIN, 0}, 1, TICK_MS) <= 0;) {
        bool tuning = daemon->options->tune_misses && atdb_idle_tuning_tick(daemon->idle_tuning);
        if (tuning)
            atdb_runners_cover(daemon->runners);
        for (size_t i = 0; i < daemon->server_count; i++)
            atdb_http_tick(daemon->servers[i]);
        atdb_load load = atdb_queue_load(daemon->queue);
        unsigned begun = daemon->requests_begun;
        if (tuning || load.queued || load.running || daemon->requests_in_flight || begun != seen)
            active_ms = atdb_monotonic_ms();
        seen = begun;
        if (trimmed_ms < active_ms && atdb_monotonic_ms() - active_ms >= TICK_MS) {
            malloc_trim(0); /* returns what a burst of clients or an import freed */
            trimmed_ms = active_ms;
        }
        /* A signal, since that is what makes `stop_fd` readable for the threads that poll it. */
        if (idle_exit_ms &&
            (atdb_monotonic_ms() - active_ms >= idle_exit_ms || !can_be_reached(daemon)))
            kill(getpid(), SIGTERM);
    }
}

static void drain(const atdb_daemon *daemon)
{
    for (uint64_t until_ms = atdb_monotonic_ms() + DRAIN_MS;
         daemon->requests_in_flight && atdb_monotonic_ms() < until_ms;)
        usleep(1000);
}

static void stop(atdb_daemon *daemon)
{
    daemon->stopping = true;
    drain(daemon);
    for (int pool = 0; pool < ATDB_POOLS; pool++)
        atdb_pool_stop(daemon->pools[pool]);
    drain(daemon);
    for (size_t i = 0; i < daemon->server_count; i++)
        atdb_http_stop(daemon->servers[i]);
    for (size_t i = 0; i < daemon->server_count; i++)
        atdb_http_free(daemon->servers[i]);
    for (int pool = 0; pool < ATDB_POOLS; pool++)
        atdb_pool_free(daemon->pools[pool]);
    atdb_search_index_clear(&daemon->search_index);
    atdb_runners_stop(daemon->runners);
    atdb_fleet_close(daemon->fleet);
    atdb_idle_tuning_free(daemon->idle_tuning); /* which the fleet's threads call */
    atdb_runners_free(daemon->runners);
    atdb_queue_close(daemon->queue);
    atdb_inventory_free(daemon->inventory);
    atdb_store_close(daemon->store);
    atdb_arena_free(&daemon->arena);
}

atdb_status atdb_daemon_run(const atdb_options *options, int stop_fd, atdb_error *err)
{
    atdb_daemon daemon = {.options = options, .arena = ATDB_ARENA(CONFIGURATION_BYTES)};
    atdb_json_watch_memory();
    atdb_status status = open_state(&daemon, options, stop_fd, err);
    if (status == ATDB_OK)
        status = start_serving(&daemon, &options->listen, err);
    if (status == ATDB_OK) {
        atdb_log(ATDB_INFO, "ready", "autotuned " ATDB_VERSION " is ready, with its store in %s",
                 options->db);
        atdb_inventory_probe(daemon.inventory);
        atdb_queue_place_saved(daemon.queue, daemon.inventory);
        atdb_runners_cover(daemon.runners);
        tick_until_stopped(&daemon, stop_fd);
        atdb_log(ATDB_INFO, "stopping", "stopping");
    }
    stop(&daemon);
    return status;
}
