/* libmicrohttpd calls back once with a request's headers, once for each piece of its body, and
 * once more at its end. A reply queued at the first call closes the connection, and none can be
 * queued in between, so a refusal usually waits for the end. */
#include "server/http.h"

#include "problem/clock.h"
#include "server/routes.h"
#include "server/site.h"

#include <microhttpd.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/socket.h>

#define MOST_THREADS 8
#define SPARE_CONNECTIONS 512 /* accepted past the limit, only to be told so */
#define TLS_PRIORITIES "NORMAL:-VERS-ALL:+VERS-TLS1.3:+VERS-TLS1.2"

/* A refused body is read and dropped, up to this much, so that its sender sees the reply. */
#define MOST_DISCARDED_BYTES (UINT64_C(64) << 20)

struct atdb_http {
    atdb_daemon *daemon;
    atdb_listener listener;
    struct MHD_Daemon *mhd;
    atomic_uint connections; /* not counting the spare ones */
};

typedef struct exchange {
    atdb_request request;
    struct MHD_Connection *connection;
    atdb_errand errand;
    atdb_error refusal; /* its status stays ATDB_OK until something is wrong */
    uint64_t discarded_bytes, began_ns;
} exchange;

static const char *header(const exchange *x, const char *name)
{
    return MHD_lookup_connection_value(x->connection, MHD_HEADER_KIND, name);
}

/* Escapes are undone only after the path is split, since a device's name may hold a slash. */
static size_t keep_escapes(void *context, struct MHD_Connection *connection, char *text)
{
    (void)context;
    (void)connection;
    return strlen(text);
}

static atdb_status unescape(char *text, atdb_error *err)
{
    if (text && MHD_http_unescape(text) != strlen(text))
        return atdb_fail(err, ATDB_ERR_INVALID, "the URL holds an escaped NUL");
    return ATDB_OK;
}

static enum MHD_Result take_parameter(void *context, enum MHD_ValueKind kind, const char *name,
                                      const char *value)
{
    (void)kind;
    exchange *x = context;
    char *copy = atdb_arena_strdup(&x->request.arena, value ? value : "");
    atdb_status status = copy ? unescape(copy, &x->refusal) : atdb_fail_nomem(&x->refusal);
    if (status == ATDB_OK && *name)
        status = atdb_request_set_parameter(&x->request, name, copy, &x->refusal);
    return status == ATDB_OK ? MHD_YES : MHD_NO;
}

/* This release lets any Transfer-Encoding override Content-Length, where a proxy might not. */
static atdb_status check_framing(const exchange *x, uint64_t *length, atdb_error *err)
{
    const char *encoding = header(x, MHD_HTTP_HEADER_TRANSFER_ENCODING);
    const char *stated = header(x, MHD_HTTP_HEADER_CONTENT_LENGTH);
    if (encoding && (stated || strcasecmp(encoding, "chunked") != 0)) {
        *length = UINT64_MAX;
        return atdb_fail(err, ATDB_ERR_INVALID,
                         "a body has either a Content-Length or Transfer-Encoding: chunked");
    }
    *length = stated ? strtoull(stated, NULL, 10) : 0;
    return ATDB_OK;
}

/* Under a stranger's name, loopback gives no more rights than the network does. */
static atdb_status check_site(exchange *x, atdb_error *err)
{
    atdb_request *request = &x->request;
    const char *host = header(x, MHD_HTTP_HEADER_HOST);
    ATDB_TRY(atdb_site_check_origin(header(x, MHD_HTTP_HEADER_ORIGIN), host, err));
    if (request->caller.reach != ATDB_REACH_LOOPBACK || request->route->right == ATDB_MAY_PING ||
        atdb_site_is_ours(request->daemon->options, host))
        return ATDB_OK;
    request->caller.reach = ATDB_REACH_NETWORK;
    if (request->daemon->access.tokens && request->caller.authorization)
        return ATDB_OK;
    return atdb_fail(err, ATDB_ERR_DENIED,
                     "the request's Host is '%.200s'; use localhost or an address, send a token, "
                     "or start the daemon with --allow-host",
                     host);
}

static atdb_status read_head(exchange *x, const char *method, const char *url, uint64_t *length,
                             atdb_error *err)
{
    atdb_request *request = &x->request;
    atdb_request_negotiate(request, header(x, MHD_HTTP_HEADER_CONTENT_TYPE),
                           header(x, MHD_HTTP_HEADER_ACCEPT));
    ATDB_TRY(check_framing(x, length, err));
    if (request->daemon->stopping)
        return atdb_fail(err, ATDB_ERR_UNAVAILABLE, "the daemon is stopping");
    ATDB_TRY(atdb_route_find(request, method, url, err));
    ATDB_TRY(check_site(x, err));
    ATDB_TRY(atdb_request_require(request, request->route->right, err));
    for (size_t i = 0; i < ATDB_COUNT(request->captures); i++)
        ATDB_TRY(unescape(request->captures[i], err));
    MHD_get_connection_values(x->connection, MHD_GET_ARGUMENT_KIND, take_parameter, x);
    ATDB_TRY(x->refusal.status);
    return atdb_request_expect(request, *length, err);
}

static struct MHD_Response *make_response(atdb_reply *reply)
{
    if (reply->fd < 0)
        return MHD_create_response_from_buffer(reply->body.size, (void *)reply->body.data,
                                               MHD_RESPMEM_PERSISTENT);
    struct MHD_Response *response = MHD_create_response_from_fd64(reply->body.size, reply->fd);
    if (response)
        reply->fd = -1;
    return response;
}

static enum MHD_Result send_reply(exchange *x)
{
    atdb_reply *reply = &x->request.reply;
    if (x->refusal.status != ATDB_OK)
        atdb_reply_error(&x->request, &x->refusal);
    struct MHD_Response *response = make_response(reply);
    if (!response)
        return MHD_NO;
    MHD_add_response_header(response, MHD_HTTP_HEADER_CONTENT_TYPE, reply->type);
    if (reply->summary)
        MHD_add_response_header(response, "Atdb-Summary", reply->summary);
    if (reply->header_name)
        MHD_add_response_header(response, reply->header_name, reply->header_value);
    atdb_count(&x->request.daemon->metrics,
               reply->code < 400   ? ATDB_REPLIES_2XX
               : reply->code < 500 ? ATDB_REPLIES_4XX
                                   : ATDB_REPLIES_5XX,
               1);
    if (x->request.route && x->request.route->handle == atdb_handle_lookup)
        atdb_count_latency(&x->request.daemon->metrics.lookup_latencies,
                           atdb_clock_ns(CLOCK_MONOTONIC) - x->began_ns);
    enum MHD_Result result = MHD_queue_response(x->connection, reply->code, response);
    MHD_destroy_response(response);
    return result;
}

static void run_handler(exchange *x)
{
    x->refusal.status = x->request.route->handle(&x->request, &x->refusal);
}

static void suspend(void *context)
{
    MHD_suspend_connection(((exchange *)context)->connection);
}

static void run_errand(void *context, bool abandoned)
{
    exchange *x = context;
    if (abandoned)
        atdb_error_set(&x->refusal, ATDB_ERR_UNAVAILABLE, "the daemon is stopping");
    else
        run_handler(x);
    atdb_spool_close(&x->request.upload); /* freeing a large file takes time */
    MHD_resume_connection(x->connection);
}

/* Called at the end of the body, and again when a lane has done the work. */
static enum MHD_Result answer(exchange *x)
{
    atdb_request *request = &x->request;
    if (x->refusal.status != ATDB_OK || x->errand.run)
        return send_reply(x);
    request->lane = request->route->lane;
    if (request->lane == ATDB_INLINE)
        run_handler(x);
    if (request->lane == ATDB_INLINE)
        return send_reply(x);
    x->errand = (atdb_errand){.accepted = suspend, .run = run_errand, .context = x};
    if (atdb_lane_submit(request->daemon->lanes[request->lane], &x->errand, &x->refusal) != ATDB_OK)
        return send_reply(x);
    return MHD_YES;
}

/* A connection within the limit has the server as its context. */
static void on_connection(void *context, struct MHD_Connection *connection, void **counted_by,
                          enum MHD_ConnectionNotificationCode code)
{
    (void)connection;
    atdb_http *server = context;
    if (code == MHD_CONNECTION_NOTIFY_STARTED && server->connections++ < ATDB_MAX_CONNECTIONS)
        *counted_by = server;
    else if (code == MHD_CONNECTION_NOTIFY_STARTED || *counted_by)
        server->connections--;
}

static enum MHD_Result refuse_connection(exchange *x)
{
    atdb_request_negotiate(&x->request, header(x, MHD_HTTP_HEADER_CONTENT_TYPE),
                           header(x, MHD_HTTP_HEADER_ACCEPT));
    atdb_error_set(&x->refusal, ATDB_ERR_BUSY,
                   "%d connections are open, which is the limit; try again later",
                   ATDB_MAX_CONNECTIONS);
    return send_reply(x);
}

static enum MHD_Result begin(const atdb_http *server, struct MHD_Connection *connection,
                             const char *method, const char *url, void **state)
{
    exchange *x = malloc(sizeof *x);
    if (!x)
        return MHD_NO;
    *x = (exchange){.connection = connection, .began_ns = atdb_clock_ns(CLOCK_MONOTONIC)};
    *state = x;
    server->daemon->requests_in_flight++;
    server->daemon->requests_begun++;
    atdb_caller caller = {
        server->listener.reach,
        MHD_get_connection_info(connection, MHD_CONNECTION_INFO_CONNECTION_FD)->connect_fd,
        header(x, MHD_HTTP_HEADER_AUTHORIZATION)};
    atdb_request_init(&x->request, server->daemon, caller);
    if (!MHD_get_connection_info(connection, MHD_CONNECTION_INFO_SOCKET_CONTEXT)->socket_context)
        return refuse_connection(x);
    uint64_t length = 0;
    if (read_head(x, method, url, &length, &x->refusal) != ATDB_OK &&
        (length > MOST_DISCARDED_BYTES || header(x, MHD_HTTP_HEADER_EXPECT)))
        return send_reply(x);
    return MHD_YES;
}

static enum MHD_Result on_request(void *server, struct MHD_Connection *connection, const char *url,
                                  const char *method, const char *version, const char *data,
                                  size_t *size, void **state)
{
    (void)version;
    exchange *x = *state;
    if (!x)
        return begin(server, connection, method, url, state);
    if (!*size)
        return answer(x);
    if (x->refusal.status != ATDB_OK ||
        atdb_request_receive(&x->request, data, *size, &x->refusal) != ATDB_OK)
        x->discarded_bytes += *size;
    *size = 0;
    return x->discarded_bytes > MOST_DISCARDED_BYTES ? MHD_NO : MHD_YES;
}

static void on_completed(void *context, struct MHD_Connection *connection, void **state,
                         enum MHD_RequestTerminationCode code)
{
    (void)context;
    (void)connection;
    (void)code;
    exchange *x = *state;
    if (!x)
        return;
    x->request.daemon->requests_in_flight--;
    atdb_request_release(&x->request);
    free(x);
    *state = NULL;
}

atdb_status atdb_http_bind(atdb_daemon *daemon, const char *address, atdb_http **out,
                           atdb_error *err)
{
    atdb_http *server = calloc(1, sizeof *server);
    if (!server)
        return atdb_fail_nomem(err);
    server->daemon = daemon;
    atdb_status status = atdb_listener_open(address, daemon->access.tokens != NULL,
                                            daemon->tls.key != NULL, &server->listener, err);
    if (status != ATDB_OK) {
        free(server);
        return status;
    }
    *out = server;
    return ATDB_OK;
}

static unsigned thread_count(void)
{
    cpu_set_t cpus;
    int count = sched_getaffinity(0, sizeof cpus, &cpus) == 0 ? CPU_COUNT(&cpus) : MOST_THREADS;
    return count < 2 ? 2 : count > MOST_THREADS ? MOST_THREADS : (unsigned)count;
}

atdb_status atdb_http_start(atdb_http *server, atdb_error *err)
{
    const atdb_tls *tls = &server->daemon->tls;
    struct MHD_OptionItem secure[] = {{MHD_OPTION_HTTPS_MEM_CERT, 0, (void *)tls->certificate},
                                      {MHD_OPTION_HTTPS_MEM_KEY, 0, (void *)tls->key},
                                      {MHD_OPTION_HTTPS_PRIORITIES, 0, TLS_PRIORITIES},
                                      {MHD_OPTION_END, 0, NULL}};
    unsigned flags = MHD_USE_EPOLL_INTERNAL_THREAD | MHD_ALLOW_SUSPEND_RESUME;
    if (server->listener.tls)
        flags |= MHD_USE_TLS;
    else
        secure[0].option = MHD_OPTION_END;
    // clang-format off
    server->mhd = MHD_start_daemon(
        flags, 0, NULL, NULL, on_request, server,
        MHD_OPTION_ARRAY, secure,
        MHD_OPTION_LISTEN_SOCKET, server->listener.fd,
        MHD_OPTION_THREAD_POOL_SIZE, thread_count(),
        MHD_OPTION_CONNECTION_LIMIT, (unsigned)(ATDB_MAX_CONNECTIONS + SPARE_CONNECTIONS),
        MHD_OPTION_NOTIFY_CONNECTION, on_connection, server,
        MHD_OPTION_CONNECTION_TIMEOUT, (unsigned)ATDB_IDLE_TIMEOUT_S,
        MHD_OPTION_CONNECTION_MEMORY_LIMIT, (size_t)32768,
        MHD_OPTION_NOTIFY_COMPLETED, on_completed, NULL,
        MHD_OPTION_UNESCAPE_CALLBACK, keep_escapes, NULL,
        MHD_OPTION_END);
    // clang-format on
    if (!server->mhd && server->listener.tls)
        return atdb_fail(err, ATDB_ERR_INVALID, "cannot serve %s: %s", server->listener.endpoint,
                         MHD_is_feature_supported(MHD_FEATURE_TLS) == MHD_YES
                             ? "--tls-key must be the key of the first certificate in --tls-cert, "
                               "and have no password"
                             : "this libmicrohttpd was built without TLS");
    if (!server->mhd)
        return atdb_fail(err, ATDB_ERR_IO, "libmicrohttpd would not start on %s",
                         server->listener.endpoint);
    server->listener.fd = -1;
    return ATDB_OK;
}

const atdb_listener *atdb_http_listener(const atdb_http *server)
{
    return &server->listener;
}

void atdb_http_stop(atdb_http *server)
{
    if (server->mhd)
        MHD_stop_daemon(server->mhd);
    server->mhd = NULL;
}

void atdb_http_free(atdb_http *server)
{
    atdb_listener_close(&server->listener);
    free(server);
}
