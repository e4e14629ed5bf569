/* libatdb against a real daemon, and against servers that misbehave. */
#include "base/clock.h"
#include "client/cache.h"
#include "client/endpoint.h"
#include "gpu/device.h"
#include "gpu/library.h"
#include "tests/support/check.h"
#include "tests/support/http.h"
#include "tests/support/messages.h"
#include "tests/support/proc.h"
#include "tests/support/samples.h"

#include <arpa/inet.h>
#include <dlfcn.h>
#include <pthread.h>
#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

enum { TUNED = 600 }; /* the daemon begins with GEMMs of m from 1 to this */

static test_daemon *server;
static atdb_client *client;
static atdb_error err;
static atdb_answer answer;

static void reopen(atdb_client_options options)
{
    options.struct_size = sizeof options;
    options.endpoint = options.endpoint ? options.endpoint : server->socket;
    options.timeout_ms = options.timeout_ms ? options.timeout_ms : TEST_PATIENCE_MS;
    options.device = options.device ? options.device : TEST_DEVICE;
    options.cublaslt_version =
        options.cublaslt_version ? options.cublaslt_version : TEST_VERSIONS.cublaslt;
    options.cudnn_version = TEST_VERSIONS.cudnn;
    atdb_client_close(client);
    assert_ok(atdb_client_open(&options, &client, &err));
}

static int set_up(void **state)
{
    (void)state;
    server = test_daemon_new();
    test_daemon_start(server, NULL, NULL);
    test_import(server, test_map_of_gemms(1, TUNED));
    reopen((atdb_client_options){0});
    return 0;
}

static int tear_down(void **state)
{
    (void)state;
    atdb_client_close(client);
    client = NULL;
    test_daemon_free(server);
    return 0;
}

static atdb_gemm gemm_of(int64_t m)
{
    return (atdb_gemm){
        .struct_size = sizeof(atdb_gemm), .m = m, .n = 64, .k = 64, .a_type = ATDB_BF16};
}

static atdb_status look_up_into(int64_t m, const atdb_limits *limits, atdb_answer *out,
                                atdb_error *error)
{
    const atdb_gemm gemm = gemm_of(m);
    *out = (atdb_answer){.struct_size = sizeof *out};
    return atdb_client_lookup(client, &(atdb_query){sizeof(atdb_query), .gemm = &gemm}, limits, out,
                              error);
}

static atdb_status look_up(int64_t m)
{
    return look_up_into(m, NULL, &answer, &err);
}

static atdb_hash hash_of(atdb_problem problem)
{
    atdb_key key;
    require(atdb_key_make(test_arena(), TEST_VERSIONS, &problem, &key, NULL) == ATDB_OK);
    return key.hash;
}

static void test_a_hit_describes_the_winner_within_the_limits(void **state)
{
    (void)state;
    reopen((atdb_client_options){.endpoint = server->url});
    assert_ok(look_up(5));
    assert_true(answer.time_ns == 1000 && answer.default_time_ns == 2000 &&
                answer.workspace_bytes == 1 << 20);
    assert_string_equal(answer.recipe, "algorithm=1 tile=1");
    assert_memory_equal(answer.hash, hash_of(test_gemm(5, 64, 64)).bytes, ATDB_HASH_BYTES);

    const atdb_limits none = {0};
    const atdb_limits tight = {sizeof tight, .limit_workspace = 1};
    assert_ok(look_up_into(5, &tight, &answer, &err));
    assert_true(answer.time_ns == 2000 && answer.workspace_bytes == 0);
    assert_ok(look_up_into(5, &none, &answer, &err));
    assert_int_equal(answer.time_ns, 1000);
}

static void test_a_miss_says_why(void **state)
{
    (void)state;
    assert_int_equal(look_up(TUNED + 1), ATDB_MISS);
    assert_true(answer.miss == ATDB_MISS_NOT_TUNED && !answer.time_ns && !*answer.recipe);
    reopen((atdb_client_options){.device = "Other GPU"});
    assert_int_equal(look_up(1), ATDB_MISS);
    assert_int_equal(answer.miss, ATDB_MISS_UNKNOWN_DEVICE);
    reopen((atdb_client_options){.cublaslt_version = 130101});
    assert_int_equal(look_up(1), ATDB_MISS);
    assert_string_equal(atdb_miss_name(answer.miss), "other_version");
}

static void test_a_long_mixed_batch_is_answered_in_order(void **state)
{
    (void)state;
    enum { COUNT = 5000 }; /* more than the daemon takes at once */
    static atdb_gemm gemms[COUNT];
    static atdb_query queries[COUNT] = {{.struct_size = sizeof(atdb_query)}};
    static atdb_answer answers[COUNT] = {{.struct_size = sizeof(atdb_answer)}};
    const atdb_problem conv = test_conv(1);
    test_import(server, test_map(&(test_sample){conv, .variant = 7}, 1));
    assert_ok(look_up(300)); /* so that one is remembered */
    queries[0].conv = &conv.conv;
    for (int i = 1; i < COUNT; i++) {
        gemms[i] = gemm_of(i);
        queries[i].gemm = &gemms[i];
    }
    assert_ok(atdb_client_lookup_batch(client, queries, COUNT, NULL, answers, &err));
    assert_string_equal(answers[0].recipe, "engine=7");
    for (int i = 1; i < COUNT; i++) {
        assert_int_equal(answers[i].miss, i <= TUNED ? ATDB_HIT : ATDB_MISS_NOT_TUNED);
        assert_memory_equal(answers[i].hash, hash_of(test_gemm(i, 64, 64)).bytes, ATDB_HASH_BYTES);
    }
    test_daemon_stop(server);
    assert_ok(look_up(TUNED));
    assert_int_equal(look_up(TUNED + 1), ATDB_MISS);
}

static void test_answers_are_remembered_until_they_are_forgotten(void **state)
{
    (void)state;
    assert_ok(look_up(1));
    assert_int_equal(look_up(TUNED + 1), ATDB_MISS);
    const test_sample later[] = {{test_gemm(1, 64, 64), .time_ns = 7, .generation = 1},
                                 {.problem = test_gemm(TUNED + 1, 64, 64)}};
    test_import(server, test_map(later, 2));
    assert_int_equal(look_up(TUNED + 1), ATDB_MISS);
    assert_ok(look_up(1));
    assert_int_equal(answer.time_ns, 1000);
    atdb_client_forget(client);
    assert_ok(look_up(TUNED + 1));
    assert_ok(look_up(1));
    assert_int_equal(answer.time_ns, 7);
}

static void test_a_miss_expires(void **state)
{
    (void)state;
    reopen((atdb_client_options){.miss_ttl_ms = 20});
    assert_int_equal(look_up(TUNED + 1), ATDB_MISS);
    test_import(server, test_map_of_gemms(TUNED + 1, 1));
    for (unsigned long deadline_ms = 0; look_up(TUNED + 1) != ATDB_OK;)
        test_keep_waiting(&deadline_ms, "the miss to expire");
}

static void test_memory_is_bounded_and_misses_do_not_push_out_hits(void **state)
{
    (void)state;
    enum { CAPACITY = 200, HITS = 150, ALL = 2000 };
    atdb_cache *cache = atdb_cache_new(CAPACITY, TEST_PATIENCE_MS);
    atdb_cache_key cache_key = {0};
    atdb_found found;
    for (cache_key.device = 0; cache_key.device < ALL; cache_key.device++) {
        found = (atdb_found){.miss = cache_key.device < HITS ? ATDB_HIT : ATDB_MISS_NOT_TUNED,
                             .default_time_ns = cache_key.device};
        atdb_cache_put(cache, &cache_key, &found);
    }
    for (cache_key.device = 0; cache_key.device < ALL; cache_key.device++) {
        bool kept = cache_key.device < HITS || cache_key.device >= ALL - (CAPACITY - HITS);
        assert_int_equal(atdb_cache_get(cache, &cache_key, &found), kept);
        assert_true(!kept || found.default_time_ns == cache_key.device);
    }
    cache_key.device = 3; /* a racing thread's answer gives way to the first */
    found = (atdb_found){.default_time_ns = 99};
    atdb_cache_put(cache, &cache_key, &found);
    assert_int_equal(found.default_time_ns, 3);
    atdb_cache_free(cache);
}

static void test_recipes_from_a_later_release_are_skipped(void **state)
{
    (void)state;
    for (size_t unknown = 1; unknown <= 2; unknown++) {
        const test_sample sample = {.problem = test_gemm(TUNED + (int64_t)unknown, 64, 64)};
        Atdb__Record *message = test_record(test_arena(), sample).message;
        for (size_t i = 0; i < unknown; i++) {
            Atdb__Recipe **recipe = &message->result->candidates[i]->recipe;
            assert_ok(atdb_message_unpack(test_arena(), &atdb__recipe__descriptor,
                                          test_pack_with(*recipe, "\x98\x06\x07"), recipe, &err));
        }
        test_import(server, test_map(&(test_sample){.message = message}, 1));
    }
    assert_ok(look_up(TUNED + 1));
    assert_int_equal(answer.time_ns, 2000);
    assert_int_equal(look_up(TUNED + 2), ATDB_MISS);
    assert_int_equal(answer.miss, ATDB_MISS_UNKNOWN_RECIPE);
}

static void test_bad_arguments_fail_and_never_look_like_a_hit(void **state)
{
    (void)state;
    assert_int_equal(look_up(0), ATDB_ERR_INVALID);
    assert_contains(err.message, "m is 0");
    assert_int_equal(answer.miss, ATDB_MISS_NOT_MODELLED);
    assert_int_equal(look_up_into(1, &(atdb_limits){.limit_workspace = 1}, &answer, &err),
                     ATDB_ERR_INVALID);
    assert_contains(err.message, "atdb_limits.struct_size");
    assert_int_equal(look_up_into(0, NULL, &answer, NULL), ATDB_ERR_INVALID);

    const atdb_gemm gemm = gemm_of(1);
    atdb_query queries[2] = {{sizeof(atdb_query), .gemm = &gemm}};
    atdb_answer answers[2] = {{.struct_size = sizeof(atdb_answer)}};
    assert_int_equal(atdb_client_lookup_batch(client, queries, 2, NULL, answers, &err),
                     ATDB_ERR_INVALID);
    assert_contains(err.message, "queries[1]: a query must have exactly one");
    assert_true(answers[0].miss != ATDB_HIT && answers[1].miss != ATDB_HIT);
    assert_int_equal(atdb_client_lookup(client, queries, NULL, &(atdb_answer){0}, &err),
                     ATDB_ERR_INVALID);
    assert_int_equal(atdb_client_lookup(NULL, queries, NULL, answers, &err), ATDB_ERR_INVALID);
    assert_ok(atdb_client_lookup_batch(client, NULL, 0, NULL, NULL, &err));

    atdb_client *other = NULL;
    const atdb_client_options split = {sizeof split, server->socket, .token = "a\r\nX-Other: b"};
    assert_int_equal(atdb_client_open(&split, &other, &err), ATDB_ERR_INVALID);
}

static void test_a_caller_built_against_a_later_release_is_understood(void **state)
{
    (void)state;
    struct {
        atdb_gemm known;
        uint64_t later;
    } gemm = {gemm_of(1), 0};
    struct {
        atdb_answer known;
        uint64_t later;
    } answers[2] = {{{.struct_size = sizeof answers[0]}, 9}, {{0}, 9}};
    gemm.known.struct_size = sizeof gemm;
    const atdb_query queries[] = {{sizeof(atdb_query), .gemm = &gemm.known}, {.gemm = &gemm.known}};
    assert_ok(atdb_client_lookup_batch(client, queries, 2, NULL, &answers[0].known, &err));
    assert_true(answers[1].known.time_ns == 1000 && !answers[0].later && !answers[1].later);
    gemm.later = 1;
    assert_int_equal(atdb_client_lookup(client, queries, NULL, &answers[0].known, &err),
                     ATDB_ERR_UNSUPPORTED);
}

static void test_a_dead_daemon_is_left_alone_and_found_again_when_it_returns(void **state)
{
    (void)state;
    assert_ok(look_up(1));
    test_daemon_kill(server);
    assert_int_equal(look_up(2), ATDB_ERR_UNAVAILABLE);
    assert_int_equal(answer.miss, ATDB_MISS_UNREACHABLE);
    assert_contains(err.message, server->socket);
    assert_ok(look_up(1));
    test_daemon_start(server, NULL, NULL);
    for (unsigned long deadline_ms = 0; look_up(2) != ATDB_OK;)
        test_keep_waiting(&deadline_ms, "the client to ask again");
}

static void test_a_hung_daemon_costs_one_timeout(void **state)
{
    (void)state;
    reopen((atdb_client_options){.timeout_ms = 500});
    test_suspend(server->process.pid);
    require(waitpid(server->process.pid, NULL, WUNTRACED) == server->process.pid);
    atdb_status first = look_up(1);
    atdb_status second = look_up(2);
    require(kill(server->process.pid, SIGCONT) == 0);
    assert_true(first == ATDB_ERR_TIMEOUT && second == ATDB_ERR_TIMEOUT);
    assert_contains(err.message, "not asking again yet");
    assert_int_equal(answer.miss, ATDB_MISS_UNREACHABLE);
}

/* A loopback port whose one connection gets `reply`, whatever it asks. */
static pid_t start_impostor(const char *reply, const char **url)
{
    struct sockaddr_in address = {AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    socklen_t size = sizeof address;
    int listener = socket(AF_INET, SOCK_STREAM, 0);
    require(bind(listener, (struct sockaddr *)&address, size) == 0 && listen(listener, 1) == 0 &&
            getsockname(listener, (struct sockaddr *)&address, &size) == 0);
    *url = test_format(server, "http://127.0.0.1:%d", ntohs(address.sin_port));
    pid_t child = fork();
    if (child == 0) {
        char request[4096];
        alarm(TEST_PATIENCE_MS / 1000);
        int peer = accept(listener, NULL, NULL);
        if (read(peer, request, sizeof request) > 0 && write(peer, reply, strlen(reply)) >= 0)
            shutdown(peer, SHUT_WR);
        while (read(peer, request, sizeof request) > 0)
            continue;
        _exit(0);
    }
    close(listener);
    return child;
}

static void stop_impostor(pid_t child)
{
    require(child > 0 && kill(child, SIGKILL) == 0 && waitpid(child, NULL, 0) == child);
}

static void test_a_reply_that_is_not_ours_is_never_an_answer(void **state)
{
    (void)state;
#define REPLY(code, type, rest) "HTTP/1.1 " code " -\r\nContent-Type: " type "\r\n" rest
    const struct {
        const char *reply, *cause;
    } cases[] = {
        {REPLY("200", "text/html", "\r\n<p>Welcome"), "not as autotuned does"},
        {REPLY("200", "application/x-protobuf", "\r\n"), "0 answers to 1"},
        {REPLY("200", "application/x-protobuf", "\r\n\n\4\n\2ab"), "another key"},
        {REPLY("200", "application/x-protobuf", "\r\n\n\77"), "cut or malformed"},
        {REPLY("200", "application/x-protobuf", "Content-Length: 99\r\n\r\n\n"), "talking to"},
        {REPLY("404", "application/x-protobuf", "\r\n\n\11not_found"), "no lookup route"},
        {REPLY("500", "application/x-protobuf", "\r\n\n\2ok\22\4oops"), "oops"},
    };
    for (size_t i = 0; i < ATDB_COUNT(cases); i++) {
        const char *url = NULL;
        pid_t impostor = start_impostor(cases[i].reply, &url);
        reopen((atdb_client_options){.endpoint = url});
        assert_true(look_up(1) > ATDB_MISS);
        assert_contains(err.message, cases[i].cause);
        assert_int_equal(answer.miss, ATDB_MISS_UNREACHABLE);
        stop_impostor(impostor);
    }
}

static void test_no_proxy_is_used_for_a_daemon_on_this_host(void **state)
{
    (void)state;
    const char *proxy = NULL;
    pid_t impostor = start_impostor(REPLY("502", "text/html", "\r\n"), &proxy);
    require(unsetenv("no_proxy") == 0 && unsetenv("NO_PROXY") == 0 &&
            setenv("http_proxy", proxy, 1) == 0);
    assert_ok(look_up(1));
    reopen((atdb_client_options){.endpoint = server->url});
    assert_ok(look_up(1));
    require(unsetenv("http_proxy") == 0);
    stop_impostor(impostor);
}

/* NULL if every answer was the right one. The client is small, so most go to the daemon. */
static void *look_up_many(void *seed)
{
    for (int i = 0; i < 400; i++) {
        atdb_answer own;
        int64_t m = 1 + (int64_t)test_random(seed, 2 * (uint64_t)TUNED);
        if (look_up_into(m, NULL, &own, NULL) != (m <= TUNED ? ATDB_OK : ATDB_MISS))
            return seed;
    }
    return NULL;
}

static void test_threads_share_a_client(void **state)
{
    (void)state;
    pthread_t threads[8];
    uint64_t seeds[ATDB_COUNT(threads)];
    reopen((atdb_client_options){.max_remembered = 100});
    for (size_t i = 0; i < ATDB_COUNT(threads); i++) {
        seeds[i] = 1 + i / 2; /* pairs race for the same problems */
        require(pthread_create(&threads[i], NULL, look_up_many, &seeds[i]) == 0);
    }
    for (size_t i = 0; i < ATDB_COUNT(threads); i++) {
        void *wrong = NULL;
        require(pthread_join(threads[i], &wrong) == 0);
        assert_null(wrong);
    }
}

static void test_a_forked_child_and_its_parent_do_not_share_a_connection(void **state)
{
    (void)state;
    reopen((atdb_client_options){.max_remembered = 1});
    assert_ok(look_up(1));
    pid_t child = fork();
    uint64_t seed = child ? 1 : 2;
    bool wrong = look_up_many(&seed);
    if (child == 0) {
        atdb_client_close(client);
        _exit(wrong);
    }
    int status = -1;
    require(waitpid(child, &status, 0) == child);
    assert_true(status == 0 && !wrong);
    assert_ok(look_up(2));
}

static void test_by_default_it_asks_for_the_local_gpu_and_libraries(void **state)
{
    (void)state;
    atdb_device device;
    assert_ok(atdb_libraries_choose(test_built("standin").text, &err));
    assert_ok(atdb_gpu_current(&device, &err));
    atdb_identifier identifier = atdb_device_identify(&device);
    test_import(server, test_map(&(test_sample){.device = identifier.text, .time_ns = 42}, 1));
    atdb_client_close(client);
    const atdb_client_options options = {sizeof options, server->socket,
                                         .timeout_ms = TEST_PATIENCE_MS};
    assert_ok(atdb_client_open(&options, &client, &err));
    assert_ok(look_up(64));
    assert_int_equal(answer.time_ns, 42);
}

/* These are only resolved: nothing is connected to. */
static void test_endpoints_are_understood_or_refused(void **state)
{
    (void)state;
    atdb_endpoint endpoint;
    const struct {
        const char *text, *name; /* NULL: refused */
        bool local;
    } cases[] = {{"localhost:1", "http://localhost:1", true},
                 {"http://[::1]:1/", "http://[::1]:1", true},
                 {"https://127.0.0.1.example/atdb/", "https://127.0.0.1.example/atdb", false},
                 {"unix:/a b", "unix:/a b", true},
                 {.text = ""},
                 {.text = "unix:"},
                 {.text = "/run/socket"},
                 {.text = "ftp://a.example"},
                 {.text = "http://a.example:port"},
                 {.text = "http://me:pw@a.example"},
                 {.text = test_format(server, "unix:%0200d", 0)}};
    for (size_t i = 0; i < ATDB_COUNT(cases); i++) {
        assert_int_equal(atdb_endpoint_resolve(cases[i].text, &endpoint, &err) == ATDB_OK,
                         cases[i].name != NULL);
        assert_true(!cases[i].name || (strcmp(endpoint.name, cases[i].name) == 0 &&
                                       endpoint.local == cases[i].local));
    }

    atdb_path socket;
    require(unsetenv("ATDB_SERVER") == 0 &&
            setenv("XDG_RUNTIME_DIR", test_temp_dir().text, 1) == 0);
    assert_ok(atdb_default_socket(true, &socket, &err));
    assert_ok(atdb_endpoint_resolve(NULL, &endpoint, &err));
    assert_string_equal(endpoint.name, ATDB_DEFAULT_ENDPOINT);
    test_write_text(socket.text, "");
    assert_ok(atdb_endpoint_resolve(NULL, &endpoint, &err));
    assert_string_equal(endpoint.socket, socket.text);
    require(setenv("ATDB_SERVER", server->url, 1) == 0);
    assert_ok(atdb_endpoint_resolve(NULL, &endpoint, &err));
    assert_string_equal(endpoint.name, server->url);
}

static void test_the_library_exports_its_api_with_a_version_and_nothing_else(void **state)
{
    (void)state;
    void *library = dlopen(test_built("lib/libatdb.so").text, RTLD_NOW | RTLD_NODELETE);
    require(library);
    assert_non_null(dlvsym(library, "atdb_client_lookup", "ATDB_0.1"));
    assert_non_null(dlvsym(library, "atdb_status_name", "ATDB_0.1"));
    assert_null(dlsym(library, "atdb_client_find"));
    assert_null(dlsym(library, "atdb__key__descriptor"));
    dlclose(library);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(test_a_hit_describes_the_winner_within_the_limits),
        TEST(test_a_miss_says_why),
        TEST(test_a_long_mixed_batch_is_answered_in_order),
        TEST(test_answers_are_remembered_until_they_are_forgotten),
        TEST(test_a_miss_expires),
        TEST(test_memory_is_bounded_and_misses_do_not_push_out_hits),
        TEST(test_recipes_from_a_later_release_are_skipped),
        TEST(test_bad_arguments_fail_and_never_look_like_a_hit),
        TEST(test_a_caller_built_against_a_later_release_is_understood),
        TEST(test_a_dead_daemon_is_left_alone_and_found_again_when_it_returns),
        TEST(test_a_hung_daemon_costs_one_timeout),
        TEST(test_a_reply_that_is_not_ours_is_never_an_answer),
        TEST(test_no_proxy_is_used_for_a_daemon_on_this_host),
        TEST(test_threads_share_a_client),
        TEST(test_a_forked_child_and_its_parent_do_not_share_a_connection),
        TEST(test_by_default_it_asks_for_the_local_gpu_and_libraries),
        TEST(test_endpoints_are_understood_or_refused),
        TEST(test_the_library_exports_its_api_with_a_version_and_nothing_else),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
