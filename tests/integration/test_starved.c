/* The daemon's code in this process, where the linker sends its calls for memory, and for the kind
 * of filesystem, through the functions below. Jansson's allocations fail too; LMDB's, libc's and
 * libmicrohttpd's own do not. */
#include "server/daemon.h"
#include "server/lifecycle.h"
#include "server/limits.h"
#include "tests/support/managed.h"
#include "tests/support/messages.h"

#include <linux/magic.h>
#include <pthread.h>
#include <sys/eventfd.h>
#include <sys/statfs.h>
#include <unistd.h>

static atomic_long countdown; /* the allocation that takes it to 0 fails */
static _Thread_local bool is_tester;
static bool on_nfs;

static bool must_fail(void)
{
    return !is_tester && countdown > 0 && --countdown == 0;
}

// NOLINTBEGIN(bugprone-reserved-identifier,bugprone-macro-parentheses)
#define WRAP(name, parameters, arguments)                                                          \
    void *__real_##name parameters;                                                                \
    void *__wrap_##name parameters;                                                                \
    void *__wrap_##name parameters                                                                 \
    {                                                                                              \
        return must_fail() ? NULL : __real_##name arguments;                                       \
    }

WRAP(malloc, (size_t size), (size))
WRAP(calloc, (size_t count, size_t size), (count, size))
WRAP(realloc, (void *old, size_t size), (old, size))
WRAP(strdup, (const char *text), (text))

static int describe_filesystem(const char *path, struct statfs *out)
{
    (void)path;
    *out = (struct statfs){.f_type = on_nfs ? NFS_SUPER_MAGIC : EXT4_SUPER_MAGIC};
    return 0;
}

__typeof__(describe_filesystem) __wrap_statfs __attribute__((alias("describe_filesystem")));
__typeof__(describe_filesystem) __wrap_statfs64 __attribute__((alias("describe_filesystem")));
// NOLINTEND(bugprone-reserved-identifier,bugprone-macro-parentheses)

static int stop_fd;
static pthread_t daemon_thread;

static void *serve(void *unused)
{
    (void)unused;
    atdb_error err;
    const atdb_options options = {.db = test_managed->db.text,
                                  .listen = {{test_managed->socket}, 1},
                                  .client_timeout_ms = ATDB_CLIENT_TIMEOUT_MS};
    if (atdb_daemon_run(&options, stop_fd, &err) != ATDB_OK)
        print_error("%s\n", err.message);
    return NULL;
}

static int start(void **state)
{
    test_managed_prepare(state);
    require((stop_fd = eventfd(0, EFD_CLOEXEC)) >= 0);
    require(pthread_create(&daemon_thread, NULL, serve, NULL) == 0);
    for (unsigned long deadline_ms = 0; access(strchr(test_managed->socket, ':') + 1, F_OK) != 0;)
        test_keep_waiting(&deadline_ms, "the daemon's socket");
    test_get(test_managed, "/v1/devices"); /* waits until it has looked for GPUs */
    return 0;
}

static int stop(void **state)
{
    countdown = 0;
    require(eventfd_write(stop_fd, 1) == 0 && pthread_join(daemon_thread, NULL) == 0);
    close(stop_fd);
    return test_managed_teardown(state);
}

/* Fails each allocation of the request in turn. A reply is then a refusal that names memory, or
 * else what it would have been. `same` is false where repeating a request changes its reply. */
static void starve(test_request request, bool same)
{
    request.may_drop = true;
    const test_reply sound = same ? test_http(test_managed, request) : (test_reply){0};
    unsigned refused = 0;
    for (long nth = 1;; nth++) {
        countdown = nth;
        test_reply reply = test_http(test_managed, request);
        bool reached = atomic_exchange(&countdown, 0) <= 0;
        refused += reply.code != 200;
        if (reply.code && reply.code != 200 && (reply.code != 500 || !strstr(reply.text, "memory")))
            test_fail("%s, allocation %ld: %ld %s", request.path, nth, reply.code, reply.text);
        if (same && reply.code == 200 &&
            (reply.body.size != sound.body.size ||
             memcmp(reply.text, sound.text, sound.body.size) != 0))
            test_fail("%s, allocation %ld: a wrong reply: %s", request.path, nth, reply.text);
        if (!reached) {
            require(reply.code == 200 && refused);
            return;
        }
    }
}

static void test_any_allocation_may_fail(void **state)
{
    (void)state;
    const char *query =
        "{" TEST_TARGET_JSON ",\"problem\":{\"gemm\":{\"m\":64,\"n\":64,\"k\":64,\"aType\":2}}}";
    atdb_bytes map = test_map(SAMPLES(test_ban_of_tile(1, "it hangs"), test_plan_of_engine(1),
                                      {.problem = test_conv(1), .padding = 40000}, PLAIN_SAMPLE));
    starve((test_request){"/v1/import?trust_plans=1", .body = map}, false);
    free((void *)map.data);
    assert_int_equal(test_health(test_managed)->records, 4);
    starve((test_request){"/v1/lookup", .text = query}, true);
    const atdb_bytes packed =
        test_pack_with(test_message(&atdb__lookup_request__descriptor, query), "");
    starve((test_request){"/v1/lookup", .body = packed,
                          .headers = TEST_LIST("Content-Type: application/x-protobuf")},
           true);
    starve((test_request){"/v1/explain", .text = query}, true);
    starve((test_request){"/v1/verify", .text = ""}, true);
    starve((test_request){"/v1/misses",
                          .text =
                              "{\"misses\":[{" TEST_TARGET_JSON
                              ",\"problem\":{\"gemm\":{\"m\":1,\"n\":1,\"k\":1,\"aType\":2}}}]}"},
           false);
    const char *const reads[] = {"/v1/export",
                                 "/v1/export?format=json&kind=gemm",
                                 "/v1/devices",
                                 "/v1/misses",
                                 ("/v1/devices/" TEST_DEVICE_IN_URL "/results?kind=gemm"),
                                 "/v1/results?q=bf16&limit=1",
                                 "/v1/queue",
                                 "/healthz"};
    for (size_t i = 0; i < ATDB_COUNT(reads); i++)
        starve((test_request){.path = reads[i]}, true);
    starve((test_request){"/v1/delete?kind=conv", .text = ""}, false);
    assert_contains(ATDB(0, "verify").out, "3 sound records, no damage");
}

static void test_network_filesystem_is_refused_by_name(void **state)
{
    (void)state;
    atdb_error err;
    atdb_store *store = NULL;
    on_nfs = true;
    atdb_status status = atdb_store_open(test_managed->db.text, &store, &err);
    on_nfs = false;
    assert_int_equal(status, ATDB_ERR_UNSUPPORTED);
    assert_contains(err.message, "it is on NFS");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(test_any_allocation_may_fail, start, stop),
        UNSTARTED_TEST(test_network_filesystem_is_refused_by_name),
    };
    is_tester = true;
    return cmocka_run_group_tests(tests, NULL, NULL);
}
