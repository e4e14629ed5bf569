/* Misses from a job to their tuning: when idle, at once, or beside the job. And the private daemon.
 */
#include "cli/private_daemon.h"
#include "problem/cost.h"
#include "problem/normalise.h"
#include "record/miss.h"
#include "server/limits.h"
#include "tests/support/asker.h"
#include "tests/support/check.h"
#include "tests/support/messages.h"
#include "tests/support/samples.h"
#include "tests/support/scripted.h"
#include "tests/support/standin.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#define ATDB(status, ...) test_atdb(server, NULL, status, TEST_LIST(__VA_ARGS__))
#define LINES(...) test_json_lines(ATDB(0, "--json", __VA_ARGS__))
#define MISS_TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

#define OLD_MISS(more)                                                                             \
    "{\"device\":\"" TEST_DEVICE "\",\"versions\":{\"cublaslt\":120800},\"count\":1," more         \
    "\"problem\":{\"gemm\":{\"m\":1,\"n\":1,\"k\":1,\"aType\":\"BF16\"}}}"

static test_daemon *server;
static const char *worker_setting;

static int set_up(void **state)
{
    (void)state;
    test_script_begin();
    server = test_daemon_new();
    worker_setting = test_format(server, "AUTOTUNED_WORKER=%s", test_built(SCRIPTED_WORKER).text);
    return 0;
}

static int tear_down(void **state)
{
    (void)state;
    test_daemon_free(server);
    return 0;
}

static void start(const char *tune_misses)
{
    test_daemon_start(server, TEST_LIST("--tune-misses", tune_misses), TEST_LIST(worker_setting));
}

static const char *miss_json(int m, int k, int count, const char *libs)
{
    return test_format(server,
                       "{" TEST_TARGET_JSON ",\"count\":%d,\"libs\":\"%s\",\"problem\":{\"gemm\":"
                       "{\"m\":%d,\"n\":64,\"k\":%d,\"aType\":\"BF16\"}}}",
                       count, libs, m, k);
}

static void report(const char *endpoint, const char *misses, bool running)
{
    const char *text = test_format(server, "{\"run\":\"r\",\"running\":%s,\"misses\":[%s]}",
                                   running ? "true" : "false", misses);
    test_reply reply =
        test_http(server, (test_request){.path = "/v1/misses", .endpoint = endpoint, .text = text});
    assert_int_equal(reply.code, 200);
}

static Atdb__MissList *listed(const char *endpoint)
{
    return test_decode(
        server, test_http(server, (test_request){.path = "/v1/misses", .endpoint = endpoint}),
        &atdb__miss_list__descriptor);
}

static void await_misses(size_t count)
{
    for (unsigned long deadline_ms = 0; listed(NULL)->n_misses != count;)
        test_keep_waiting(&deadline_ms, "the misses");
}

static void assert_logged_in_order(const char *const *parts)
{
    for (const char *at = test_daemon_log(server); *parts; at = strstr(at, *parts++))
        assert_contains(at, *parts);
}

static void test_a_jobs_misses_arrive_as_it_runs_add_up_and_outlast_a_crash(void **state)
{
    (void)state;
    start("off");
    for (int run = 1; run <= 2; run++) {
        test_asker job = test_asker_start(server, NULL, NULL);
        job.rank.libs = server->folder.text;
        test_rank_look_up(&job.rank, test_gemm(4096, 4096, 4096), 1);
        atdb_ipc_reply small = test_rank_look_up(&job.rank, test_gemm(8, 64, 64), 3);
        await_misses(2);
        job.rank.counters->calls[small.slot] += 4;
        assert_contains(test_asker_kill(&job), "to tune the misses, run: atdb tune --misses\n");
    }
    test_daemon_kill(server);
    start("off");
    const json_t *lines = LINES("misses");
    test_assert_line(lines, 0, "{'count':2}");
    test_assert_line(lines, 1,
                     test_format(server, "{'count':14,'libs':'%s'}", server->folder.text));
}

static void test_library_folders_are_only_for_the_daemons_own_user(void **state)
{
    (void)state;
    start("off");
    report(server->url, miss_json(1, 64, 300, "/tmp"), false);
    report(NULL, miss_json(2, 64, 200, "/no/such/folder"), false);
    report(NULL, miss_json(3, 64, 100, "/tmp"), false);
    report(server->url, miss_json(3, 64, 1, "/usr"), false);
    assert_string_equal(listed(NULL)->misses[0]->libs, "");
    assert_string_equal(listed(NULL)->misses[1]->libs, "");
    assert_string_equal(listed(NULL)->misses[2]->libs, "/tmp");
    assert_string_equal(listed(server->url)->misses[2]->libs, "");
}

/* Misses that differ only in a size would be listed as one range. */
static const char *unrelated_miss_json(int number, int count)
{
    return test_format(server,
                       "{" TEST_TARGET_JSON ",\"count\":%d,\"problem\":{\"gemm\":"
                       "{\"m\":64,\"n\":64,\"k\":64,\"aType\":\"BF16\",\"smTarget\":%d}}}",
                       count, number);
}

static void test_the_cheapest_misses_are_forgotten_past_the_limit(void **state)
{
    (void)state;
    start("off");
    for (int first = 1; first <= ATDB_MAX_MISSES; first += ATDB_MAX_REQUEST_PROBLEMS) {
        char *text = NULL;
        size_t size = 0;
        FILE *to = open_memstream(&text, &size);
        for (int m = first; m < first + ATDB_MAX_REQUEST_PROBLEMS; m++)
            fprintf(to, "%s%s", m == first ? "" : ",", unrelated_miss_json(m, m == 7 ? 1 : 9));
        fclose(to);
        report(NULL, text, false);
        free(text);
    }
    report(NULL, miss_json(1, 128, 1000, ""), false);
    const Atdb__MissList *list = listed(NULL);
    assert_int_equal(list->n_misses, ATDB_MAX_MISSES);
    assert_int_equal(list->misses[0]->count, 1000);
    assert_int_equal(list->misses[ATDB_MAX_MISSES - 1]->count, 9);
    report(NULL, OLD_MISS(""), false); /* the cheapest of all, but alone with its versions */
    assert_int_equal(listed(NULL)->misses[ATDB_MAX_MISSES - 1]->versions->cublaslt, 120800);
}

static void test_idle_tuning_waits_for_the_job_and_goes_costliest_first(void **state)
{
    (void)state;
    start("on");
    report(NULL, miss_json(1, SCRIPT_PLAIN, 1, ""), true);
    report(NULL, miss_json(2, SCRIPT_FAIL, 1000, ""), true);
    report(NULL, miss_json(3, SCRIPT_PLAIN, 50, ""), true);
    sleep(3); /* longer than it would wait if the job had gone */
    assert_int_equal(test_health(server)->queued + test_health(server)->records, 0);
    report(NULL, "", false);
    await_misses(1);
    for (unsigned long deadline_ms = 0; !*listed(NULL)->misses[0]->failure;)
        test_keep_waiting(&deadline_ms, "the failure to be noted");
    assert_logged_in_order(TEST_LIST("failed to tune", "tuned bf16 NN 3x", "tuned bf16 NN 1x"));
    usleep(600000);
    assert_null(strstr(strstr(test_daemon_log(server), "failed to tune") + 1, "failed to tune"));
}

static void test_requests_go_before_misses_and_share_their_work(void **state)
{
    (void)state;
    test_script_set("hold", true);
    start("on");
    report(NULL,
           test_format(server, "%s,%s", miss_json(1, SCRIPT_HOLD, 9, ""), miss_json(2, 64, 1, "")),
           false);
    test_journal_await("task", 1);
    ATDB(0, "tune", "--no-wait", "--m=5", "--n=64", "--k=64", "--dtype=bf16");
    ATDB(0, "tune", "--misses", "--no-wait");
    test_script_set("hold", false);
    await_misses(0);
    assert_logged_in_order(TEST_LIST("tuned bf16 NN 1x", "tuned bf16 NN 5x", "tuned bf16 NN 2x"));
    assert_int_equal(test_journal_count("task"), 3);
}

static void test_tune_misses_does_not_wait_for_the_job_and_uses_its_libraries(void **state)
{
    (void)state;
    start("on");
    report(NULL, miss_json(1, 64, 1, server->folder.text), true);
    test_assert_line(LINES("tune", "--misses"), 0, "{'outcome':'tuned','already_tuned':false}");
    assert_contains(test_daemon_log(server), test_format(server, "from %s", server->folder.text));
    assert_contains(ATDB(0, "tune", "--misses").out, "no misses");
    assert_contains(ATDB(2, "tune", "--misses", "list.csv").err, "not both");
    assert_contains(ATDB(2, "tune", "--misses", "--local", "--no-wait").err, "--no-wait");
}

static void test_the_summary_says_how_to_tune_where_the_daemon_cannot(void **state)
{
    (void)state;
    test_daemon_start(server, NULL, NULL);
    test_asker job = test_asker_start(server, NULL, TEST_LIST("--server", server->url));
    job.rank.libs = "/it's here:/b";
    test_rank_look_up(&job.rank, test_gemm(8, 64, 64), 1);
    job.rank.libs = "/b:/c";
    test_rank_look_up(&job.rank, test_conv(1), 1);
    assert_contains(
        test_asker_finish(&job),
        test_format(server,
                    "atdb tune --local --misses --libs '/it'\\''s here:/b:/c' --server %s\n",
                    server->url));
    assert_contains(ATDB(1, "tune", "--misses").err, "atdb tune --local --misses");
}

static void test_local_tuning_uploads_what_the_daemon_could_not_measure(void **state)
{
    (void)state;
    test_daemon_start(server, NULL, NULL);
    const char *libs = test_format(server, "%s", test_built("standin").text);
    const char *gpu = test_format(server, "LD_LIBRARY_PATH=%s", libs);
    require(putenv((char *)test_standin_cache()) == 0);
#define LOCAL(status, ...)                                                                         \
    test_atdb(server, gpu, status,                                                                 \
              TEST_LIST("tune", "--json", "--local", "--effort=quick", __VA_ARGS__))
#define PROBLEM "--libs", libs, "--m=64", "--n=64", "--k=64", "--dtype=bf16"
    const json_t *lines = test_json_lines(LOCAL(0, PROBLEM));
    test_assert_line(lines, 0, "{'outcome':'tuned','already_tuned':false}");
    const json_t *line = json_array_get(lines, 0);
    const char *target = test_format(server, "\"device\":\"%s\",\"versions\":{\"cublaslt\":130100}",
                                     json_string_value(json_object_get(line, "device")));
    test_assert_line(test_json_lines(LOCAL(0, PROBLEM)), 0, "{'already_tuned':true}");
    assert_contains(LOCAL(1, PROBLEM, "--again", "--server", server->url).err,
                    "uploading a result");

    report(NULL, miss_json(1, 64, 1, libs), false); /* of another GPU */
    assert_contains(LOCAL(1, "--misses").err, "none of the misses can be tuned here");
    report(NULL,
           test_format(server,
                       "{%s,\"libs\":\"%s\",\"problem\":{\"gemm\":{\"m\":32,\"n\":64,\"k\":64,"
                       "\"aType\":\"BF16\"}}}",
                       target, libs),
           false);
    test_assert_line(test_json_lines(LOCAL(0, "--misses")), 0, "{'outcome':'tuned'}");
    assert_int_equal(listed(NULL)->n_misses, 1);
    assert_int_equal(test_health(server)->records, 2);
}

static void test_routes_refuse_records_of_the_wrong_kind(void **state)
{
    (void)state;
    start("off");
    const char *problem = "\"problem\":{\"plan\":{\"graph\":\"Zw==\",\"engine\":{}}}";
    const char *asked = test_format(server, "{" TEST_TARGET_JSON ",%s}", problem);
    test_assert_error(server, test_post(server, "/v1/tune", asked), 400,
                      "only a gemm, a conv or a range");
    test_assert_error(
        server, test_post(server, "/v1/misses", test_format(server, "{\"misses\":[%s]}", asked)),
        400, "misses[0]");
    const char *bodies[][2] = {{"\"tombstone\":{}", "only a result, a plan or an artifact"},
                               {"\"plan\":{\"json\":\"Zw==\",\"sha256\":\"Zw==\"}", "checksum"}};
    for (size_t i = 0; i < ATDB_COUNT(bodies); i++) {
        const char *upload = test_format(server,
                                         "{\"records\":[{\"device\":\"d\",\"key\":{\"versions\":{"
                                         "\"cublaslt\":130100,\"cudnn\":91900},%s},%s}]}",
                                         problem, bodies[i][0]);
        test_assert_error(server, test_post(server, "/v1/records", upload), 400, bodies[i][1]);
    }
    assert_int_equal(test_health(server)->records, 0);
}

/* The daemon holds the lock on its store until it exits. */
static void await_private_exit(const char *folder)
{
    int fd = open(test_format(server, "%s/store", folder), O_RDONLY | O_CLOEXEC);
    require(fd >= 0);
    for (unsigned long deadline_ms = 0; flock(fd, LOCK_EX | LOCK_NB) != 0;)
        test_keep_waiting(&deadline_ms, "the private daemon to exit");
    close(fd);
}

static test_process start_unnamed(const char *folder, const char *idle_s, const char *const *words)
{
    const char *argv[8] = {test_format(server, "%s", test_built("bin/atdb").text)};
    for (size_t i = 1; *words; i++)
        argv[i] = *words++;
    return test_start(
        (test_command){.argv = argv,
                       .env = TEST_LIST("ATDB_SERVER", worker_setting, "AUTOTUNED_TUNE_MISSES=off",
                                        test_format(server, "AUTOTUNED_IDLE_EXIT=%s", idle_s),
                                        test_format(server, ATDB_ENV_PRIVATE_DIR "=%s", folder))});
}

static void test_jobs_share_one_private_daemon_which_comes_and_goes(void **state)
{
    (void)state;
    const char *folder = test_format(server, "%s/new/private", server->folder.text);
    test_process process = start_unnamed(folder, "600", TEST_LIST("misses"));
    assert_contains(test_atdb_finish(server, &process, 1).err, "no store");

    test_process jobs[8];
    for (size_t i = 0; i < ATDB_COUNT(jobs); i++)
        jobs[i] = start_unnamed(folder, "600", TEST_LIST("run", TEST_ASKER_JOB));
    for (size_t i = 0; i < ATDB_COUNT(jobs); i++) {
        test_asker job = test_asker_adopt(server, jobs[i]);
        test_rank_look_up(&job.rank, test_gemm(8, 64, 64), 1);
        test_asker_finish(&job);
    }
    for (unsigned long deadline_ms = 0;; test_keep_waiting(&deadline_ms, "all of the misses")) {
        process = start_unnamed(folder, "600", TEST_LIST("misses", "--json"));
        if (strstr(test_atdb_finish(server, &process, 0).out, "\"count\":8,"))
            break;
    }
    char *log = test_read_file(test_format(server, "%s/log", folder), NULL);
    assert_contains(log, "is ready");
    assert_null(strstr(log, "another autotuned"));
    assert_null(strstr(log, "http://"));
    free(log);
    require(unlink(test_format(server, "%s/socket", folder)) == 0);
    await_private_exit(folder);

    process = start_unnamed(folder, "2", TEST_LIST("tune", "--misses", "--json"));
    test_assert_line(test_json_lines(test_atdb_finish(server, &process, 0)), 0,
                     "{'outcome':'tuned'}");
    await_private_exit(folder);
}

static void test_import_and_tune_start_the_private_daemon_unless_a_server_is_named(void **state)
{
    (void)state;
    const char *folder = test_format(server, "%s/private", server->folder.text);
    const char *map = "tests/data/format-1/map.atdb";
    test_process process = start_unnamed(folder, "600", TEST_LIST("import", "no/such.atdb"));
    assert_contains(test_atdb_finish(server, &process, 1).err, "No such file");
    process = start_unnamed(folder, "600", TEST_LIST("import", map, "--server", server->socket));
    assert_contains(test_atdb_finish(server, &process, 1).err, "no daemon answers");
    assert_int_not_equal(access(folder, F_OK), 0);

    const char *const *commands[] = {
        TEST_LIST("import", map), TEST_LIST("tune", "--m=8", "--n=64", "--k=64", "--dtype=bf16")};
    const char *reports[] = {"Imported ", "geometric mean of 1 problem"};
    for (size_t i = 0; i < ATDB_COUNT(commands); i++) {
        folder = test_format(server, "%s/private%zu", server->folder.text, i);
        process = start_unnamed(folder, "60", commands[i]);
        assert_contains(test_atdb_finish(server, &process, 0).out, reports[i]);
        require(unlink(test_format(server, "%s/socket", folder)) == 0);
        await_private_exit(folder);
    }
}

static void test_the_private_folder_is_one_that_others_cannot_write(void **state)
{
    (void)state;
    atdb_error err;
    atdb_path folder;
    require(unsetenv(ATDB_ENV_PRIVATE_DIR) == 0 &&
            setenv("XDG_STATE_HOME", server->folder.text, 1) == 0);
    assert_ok(atdb_private_folder(true, &folder, &err));
    assert_string_equal(folder.text, test_path(&server->folder, "atdb").text);
    require(chmod(folder.text, 0777) == 0);
    test_process process = start_unnamed(folder.text, "1", TEST_LIST("list"));
    assert_contains(test_atdb_finish(server, &process, 1).err, "only this user can write");
    process = start_unnamed(folder.text, "1", TEST_LIST("run", "echo", "ran"));
    assert_string_equal(test_atdb_finish(server, &process, 0).out, "ran\n");
}

static void test_misses_that_cannot_be_tuned_fail_once_and_can_be_cleared(void **state)
{
    (void)state;
    start("off");
    report(NULL, OLD_MISS(""), false);
    assert_contains(ATDB(1, "tune", "--misses").err, "none of the misses can be tuned");
    assert_contains(ATDB(0, "tune", "--misses").err, "left 1 problem");
    report(NULL, miss_json(2, SCRIPT_FAIL, 1, ""), false);
    ATDB(1, "tune", "--misses");
    assert_contains(ATDB(0, "tune", "--misses").out, "the script says to fail");
    assert_contains(ATDB(0, "prune", "--cublaslt=12.8.0").out, "1 of the misses");
    assert_contains(ATDB(0, "misses", "--clear", "--kind=conv").out, "Forgot 0 misses");
    assert_contains(ATDB(0, "misses", "--clear", "--device=test").out, "Forgot 1 miss.");
    assert_int_equal(listed(NULL)->n_misses, 0);
}

static void test_the_costliest_go_first_whatever_their_kind(void **state)
{
    (void)state;
    test_script_set("hold", true);
    start("off");
    ATDB(0, "tune", "--no-wait", "--m=9", "--n=64", "--k=65", "--dtype=bf16");
    const char *conv = "{" TEST_TARGET_JSON ",\"count\":50,\"problem\":{\"conv\":{\"n\":1,\"c\":8,"
                       "\"k\":8,\"input\":[16,16],\"filter\":[3],\"dtype\":2}}}";
    report(NULL,
           test_format(server, "%s,%s,%s", miss_json(1, 64, 1, ""), miss_json(2, 64, 99, ""), conv),
           false);
    assert_contains(ATDB(0, "tune", "--misses", "--no-wait").err, "tuning 3 problems takes about");
    test_script_set("hold", false);
    await_misses(0);
    test_journal_await("exit gpu=0", 1);
    assert_logged_in_order(TEST_LIST("tuned bf16 NN 2x", "tuned bf16 fwd", "tuned bf16 NN 1x"));

    atdb_problem wide = test_gemm(8192, 8192, 8192);
    atdb_problem narrow = {ATDB_KIND_GEMM,
                           .gemm = {.m = 8192, .n = 8192, .k = 8192, .a_type = ATDB_INT8}};
    require(atdb_problem_normalise(&narrow, NULL) == ATDB_OK);
    require(atdb_problem_cost_ns(&narrow) < 0.6 * atdb_problem_cost_ns(&wide));
}

static void test_local_tuning_leaves_other_users_misses(void **state)
{
    (void)state;
    start("off");
    report(NULL, OLD_MISS("\"users\":[54321],"), false);
    const test_output output = ATDB(0, "tune", "--local", "--misses");
    assert_contains(output.err, "left 1 problem of other users' jobs");
    assert_contains(output.out, "no misses");
    ATDB(1, "tune", "--local", "--misses", "--all");
}

static void test_libraries_upgraded_in_place_are_noticed(void **state)
{
    (void)state;
    const char *libs = test_format(server, "%s/libs", server->folder.text);
    test_output copied =
        test_run((test_command){.argv = TEST_LIST("cp", "-r", test_built("standin").text, libs)});
    test_output_free(&copied);
    test_daemon_start(server, TEST_LIST("--libs", libs), TEST_LIST(test_standin_cache()));
#define SMALL "tune", "--effort=quick", "--m=8", "--n=8", "--k=8", "--dtype=bf16"
    test_assert_line(LINES(SMALL, "--libs", libs), 0, "{'cublaslt_version':130100}");
    size_t size = 0;
    const char *path = test_format(server, "%s/libcublasLt.so.13", libs);
    char *code = test_read_file(path, &size);
    for (char *at = code; (at = memmem(at, size - (size_t)(at - code), &(uint32_t){130100}, 4));)
        memcpy(at, &(uint32_t){130200}, 4);
    require(unlink(path) == 0);
    test_write_file(path, code, size);
    free(code);
    test_assert_line(LINES(SMALL, "--libs", libs), 0, "{'cublaslt_version':130200}");
    test_assert_line(LINES(SMALL), 0, "{'cublaslt_version':130200}");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        MISS_TEST(test_a_jobs_misses_arrive_as_it_runs_add_up_and_outlast_a_crash),
        MISS_TEST(test_library_folders_are_only_for_the_daemons_own_user),
        MISS_TEST(test_the_cheapest_misses_are_forgotten_past_the_limit),
        MISS_TEST(test_idle_tuning_waits_for_the_job_and_goes_costliest_first),
        MISS_TEST(test_requests_go_before_misses_and_share_their_work),
        MISS_TEST(test_tune_misses_does_not_wait_for_the_job_and_uses_its_libraries),
        MISS_TEST(test_the_summary_says_how_to_tune_where_the_daemon_cannot),
        MISS_TEST(test_local_tuning_uploads_what_the_daemon_could_not_measure),
        MISS_TEST(test_routes_refuse_records_of_the_wrong_kind),
        MISS_TEST(test_jobs_share_one_private_daemon_which_comes_and_goes),
        MISS_TEST(test_import_and_tune_start_the_private_daemon_unless_a_server_is_named),
        MISS_TEST(test_the_private_folder_is_one_that_others_cannot_write),
        MISS_TEST(test_misses_that_cannot_be_tuned_fail_once_and_can_be_cleared),
        MISS_TEST(test_the_costliest_go_first_whatever_their_kind),
        MISS_TEST(test_local_tuning_leaves_other_users_misses),
        MISS_TEST(test_libraries_upgraded_in_place_are_noticed),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
