/* atdb run: how it starts a job, and what its helper answers, saves and reports. */
#include "tests/support/asker.h"
#include "tests/support/check.h"
#include "tests/support/http.h"
#include "tests/support/proc.h"
#include "tests/support/samples.h"

#include <signal.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#define ATDB(status, ...) test_atdb(*state, NULL, status, TEST_LIST(__VA_ARGS__))
#define START(...) test_asker_start(*state, NULL, TEST_LIST(__VA_ARGS__))
#define RUN_TEST(name)                                                                             \
    cmocka_unit_test_setup_teardown(name, test_daemon_setup, test_daemon_teardown)
#define SHOW_STEERING "sh", "-c", "echo \"$LD_PRELOAD;${ATDB_RUN_SOCKET:+steered}\""

static const char *file_named(void **state, const char *name)
{
    test_daemon *daemon = *state;
    return test_format(daemon, "%s/%s", daemon->folder.text, name);
}

static const char *digest_in(const char *summary)
{
    assert_contains(summary, "digest ");
    char *digest = strstr(summary, "digest ");
    digest[strcspn(digest, "\n")] = '\0';
    return digest;
}

/* Copies the program, and with `library` that too, under a prefix of this name. */
static const char *install(void **state, const char *prefix, const char *library)
{
    const char *root = file_named(state, prefix);
    const char *script = "mkdir -p \"$0/bin\" \"$0/lib\" && cp \"$1\" \"$0/bin\" && "
                         "cp \"$2\" \"$0/lib/libatdb_preload.so\"";
    test_output output = test_run((test_command){
        .argv = TEST_LIST("sh", "-c", script, root, test_built("bin/atdb").text, library)});
    assert_int_equal(output.status, 0);
    test_output_free(&output);
    return test_format(*state, "%s/bin/atdb", root);
}

static test_output run_installed(void **state, int status, const char *const *argv)
{
    test_daemon *daemon = *state;
    test_process process = test_start((test_command){
        .argv = argv,
        .env = TEST_LIST(test_format(daemon, "ATDB_SERVER=%s", daemon->socket),
                         test_format(daemon, "XDG_RUNTIME_DIR=%s", daemon->folder.text))});
    return test_atdb_finish(daemon, &process, status);
}

static void test_the_status_and_arguments_are_the_jobs_own(void **state)
{
    assert_string_equal(ATDB(7, "run", "sh", "-c", "echo $0 $1; exit 7", "--help", "--").out,
                        "--help --\n");
    ATDB(128 + SIGTERM, "run", "--", "sh", "-c", "kill $$");
    assert_string_equal(ATDB(127, "run", "--", "no-such-command").err,
                        "atdb: no-such-command: command not found\n");
    ATDB(126, "run", "--", "/dev/null");
    assert_contains(ATDB(2, "run", "--").err, "needs a COMMAND");
}

static void test_the_job_inherits_no_child_descriptor_or_ignored_signal(void **state)
{
    const char *look = "exec 2>&-; read -r all </proc/$$/task/$$/children; echo children: $all; "
                       "grep '^Sig[IB]' /proc/self/status; ls /proc/self/fd";
    const char *stock =
        test_atdb(*state, "ATDB_DISABLE=1", 0, TEST_LIST("run", "sh", "-c", look)).out;
    assert_string_equal(ATDB(0, "run", "sh", "-c", look).out, stock);
    test_asker job = START("--quiet");
    char *children = test_read_file(
        test_format(*state, "/proc/%d/task/%d/children", job.process.pid, job.process.pid), NULL);
    assert_string_equal(children, "");
    free(children);
    assert_string_equal(test_asker_kill(&job), "");
}

static void test_it_runs_stock_when_disabled_or_the_library_does_not_load(void **state)
{
    assert_string_equal(
        test_atdb(*state, "ATDB_DISABLE=1", 0, TEST_LIST("run", "--map=absent", SHOW_STEERING)).out,
        ";\n");
    const char *broken = install(state, "broken", "Makefile");
    test_output output = run_installed(state, 0, TEST_LIST(broken, "run", SHOW_STEERING));
    assert_string_equal(output.out, ";\n");
    assert_contains(output.err, "atdb: the job runs without tuning: ");
    assert_string_equal(strchr(output.err, '\n'), "\n");
    assert_string_equal(
        run_installed(state, 1, TEST_LIST(broken, "run", "--strict", SHOW_STEERING)).out, "");
}

static void test_the_users_preload_is_kept_and_an_awkward_path_works(void **state)
{
    const char *atdb = install(state, "a b:c", test_built("lib/libatdb_preload.so").text);
    const char *script =
        "LD_PRELOAD=libm.so.6 ASAN_OPTIONS=verify_asan_link_order=0 exec \"$0\" run "
        "--quiet grep -o 'libm.so\\|a b:c/lib/libatdb_preload' /proc/self/maps";
    test_output output = run_installed(state, 0, TEST_LIST("sh", "-c", script, atdb));
    assert_contains(output.out, "libm.so");
    assert_contains(output.out, "a b:c/lib/libatdb_preload");
    assert_string_equal(output.err, "");
}

static void test_a_run_that_steered_nothing_says_why_that_may_be(void **state)
{
    assert_contains(ATDB(0, "run", "true").err,
                    "no cuBLAS or cuDNN call of the job's reached atdb");
    /* Such a job does not wait for its summary either. */
    test_process job = test_atdb_start(*state, "ATDB_WAIT_MS=00", TEST_LIST("run", "true"));
    test_await_remark(&job, "ATDB_WAIT_MS is 0, so the job asked nothing");
    test_atdb_finish(*state, &job, 0);
}

static void test_a_wait_that_is_no_number_is_named_and_the_job_runs_with_the_default(void **state)
{
    const char *cases[][2] = {
        {"2000", "2000\n"}, {" 2000\r", "2000\n"},         {"", "\n"}, {"2s", NULL}, {"-1", NULL},
        {"0.5", NULL},      {"99999999999999999999", NULL}};
    const char *const *show = TEST_LIST("run", "--quiet", "sh", "-c", "echo $ATDB_WAIT_MS");
    for (size_t i = 0; i < ATDB_COUNT(cases); i++) {
        const char *given = cases[i][0];
        const char *passed_on = cases[i][1];
        const char *complaint = test_format(
            *state, "atdb: ATDB_WAIT_MS is '%s', not a count of milliseconds, so 10000 applies\n",
            given);
        test_output output =
            test_atdb(*state, test_format(*state, "ATDB_WAIT_MS=%s", given), 0, show);
        assert_string_equal(output.out, passed_on ? passed_on : "\n");
        assert_string_equal(output.err, passed_on ? "" : complaint);
    }
    const char *nested =
        "ASAN_OPTIONS=verify_asan_link_order=0 ATDB_WAIT_MS=2s exec \"$0\" run true";
    assert_contains(ATDB(0, "run", "sh", "-c", nested, test_built("bin/atdb").text).err,
                    "ATDB_WAIT_MS is '2s'");
}

static void test_a_nested_run_joins_the_outer_unless_it_has_its_own_source(void **state)
{
    const char *script =
        "export ASAN_OPTIONS=verify_asan_link_order=0 outer=\"$ATDB_RUN_SOCKET\" "
        "preload=\"$LD_PRELOAD\";"
        "exec \"$0\" run --quiet \"$@\" sh -c '[ \"$preload\" = \"$LD_PRELOAD\" ] && "
        "[ \"$outer\" = \"$ATDB_RUN_SOCKET\" ]; echo $? $ATDB_SCRATCH_BYTES'";
    const atdb_path atdb = test_built("bin/atdb");
    assert_string_equal(ATDB(0, "run", "sh", "-c", script, atdb.text, "--scratch=1K").out,
                        "0 1024\n");
    assert_string_equal(
        ATDB(0, "run", "sh", "-c", script, atdb.text, "--record", file_named(state, "inner")).out,
        "1\n");
}

static void test_every_rank_gets_the_first_answer_whatever_is_tuned_meanwhile(void **state)
{
    test_import(*state, test_map_of_gemms(1, 1));
    test_asker job = test_asker_start(*state, NULL, NULL);
    atdb_ipc_reply hit = test_rank_look_up(&job.rank, test_gemm(1, 64, 64), 1);
    assert_int_equal(hit.miss, ATDB_HIT);
    assert_int_equal(hit.count, 2);
    assert_true(hit.has_default);
    assert_int_equal(test_rank_look_up(&job.rank, test_gemm(2, 64, 64), 1).miss,
                     ATDB_MISS_NOT_TUNED);

    const test_sample newer[] = {{.problem = test_gemm(1, 64, 64), .variant = 9, .generation = 1},
                                 {.problem = test_gemm(2, 64, 64)}};
    test_import(*state, test_map(newer, 2));
    test_rank other = test_rank_connect(&job);
    atdb_ipc_reply again = test_rank_look_up(&other, test_gemm(1, 64, 64), 1);
    assert_int_equal(again.slot, hit.slot);
    assert_true(atdb_recipe_equal(&again.candidates[0].recipe, &hit.candidates[0].recipe));
    assert_int_equal(test_rank_look_up(&other, test_gemm(2, 64, 64), 1).miss, ATDB_MISS_NOT_TUNED);
    other.counters->fallbacks[ATDB_FALLBACK_NOT_MODELLED] += 3;
    test_rank_close(&other);
    const char *summary = test_asker_finish(&job);
    assert_contains(summary, "1 hit, 1 miss (1 not tuned), 3 fallbacks;");
    assert_contains(summary, "3 calls not modelled");
}

static void test_a_rank_that_outlives_the_leader_is_still_answered(void **state)
{
    test_import(*state, test_map_of_gemms(1, 1));
    test_asker job = START("--record", file_named(state, "map"));
    require(kill(job.process.pid, SIGKILL) == 0);
    for (unsigned long deadline_ms = 0; access(file_named(state, "map"), F_OK) != 0;)
        test_keep_waiting(&deadline_ms, "the recording");
    assert_int_equal(test_rank_look_up(&job.rank, test_gemm(1, 64, 64), 1).miss, ATDB_HIT);
    test_asker_kill(&job);
}

static void test_a_stopped_daemon_costs_one_wait_and_its_misses_stay_misses(void **state)
{
    test_daemon *daemon = *state;
    test_import(daemon, test_map_of_gemms(1, 50));
    test_asker job = test_asker_start(daemon, NULL, NULL);
    test_suspend(daemon->process.pid);
    require(waitpid(daemon->process.pid, NULL, WUNTRACED) > 0);
    for (int64_t m = 1; m <= 50; m++) /* a wait for each would outlast the test's patience */
        assert_int_equal(test_rank_look_up(&job.rank, test_gemm(m, 64, 64), 1).miss,
                         ATDB_MISS_UNREACHABLE);
    require(kill(daemon->process.pid, SIGCONT) == 0);
    assert_int_equal(test_rank_look_up(&job.rank, test_gemm(1, 64, 64), 1).miss,
                     ATDB_MISS_UNREACHABLE);
    assert_contains(test_asker_finish(&job), "did not answer in time");
    assert_contains(ATDB(0, "misses").out, "no misses");
}

static void test_a_plan_is_saved_restored_and_replaced_if_it_did_not_work(void **state)
{
    const char *steps[][3] = {{"", "first", "0 plans restored, 1 saved"},
                              {"first", NULL, "1 plan restored, 0 saved"},
                              {"first", "second", "0 plans restored, 1 saved"},
                              {"second", NULL, "1 plan restored, 0 saved"}};
    for (size_t i = 0; i < ATDB_COUNT(steps); i++) {
        test_asker job = test_asker_start(*state, NULL, NULL);
        assert_string_equal(test_rank_get_plan(&job.rank, "graph"), steps[i][0]);
        if (steps[i][1])
            test_rank_put_plan(&job.rank, "graph", steps[i][1]);
        assert_string_equal(test_rank_get_plan(&job.rank, "graph"), steps[i][0]);
        assert_string_equal(test_rank_get_plan(&job.rank, "another graph"), "");
        assert_contains(test_asker_finish(&job), steps[i][2]);
    }
}

static void test_plans_do_not_travel_over_plain_tcp(void **state)
{
    test_daemon *daemon = *state;
    test_asker job = test_asker_start(daemon, NULL, NULL);
    test_rank_put_plan(&job.rank, "graph", "code");
    test_asker_finish(&job);
    test_import(daemon, test_map_of_gemms(1, 1));

    job = START("--server", daemon->url);
    assert_string_equal(test_rank_get_plan(&job.rank, "graph"), "");
    assert_int_equal(test_rank_look_up(&job.rank, test_gemm(1, 64, 64), 1).miss, ATDB_HIT);
    test_rank_put_plan(&job.rank, "another graph", "code");
    const char *summary = test_asker_finish(&job);
    assert_contains(summary, "is not trusted with code");
    assert_contains(summary, "1 plan went unsaved");
    assert_int_equal(test_health(daemon)->records, 2);
}

static void test_a_killed_jobs_recording_replays_without_a_daemon(void **state)
{
    const char *map = file_named(state, "job.atdb");
    test_import(*state, test_map_of_gemms(1, 3));
    test_asker job = START("--record", map);
    for (int64_t m = 2; m <= 4; m++)
        test_rank_look_up(&job.rank, test_gemm(m, 64, 64), 1);
    test_rank_put_plan(&job.rank, "graph", "code");
    const char *recorded = digest_in(test_asker_kill(&job));
    test_daemon_stop(*state);

    job = START("--map", map);
    for (int64_t m = 4; m >= 2; m--)
        assert_int_equal(test_rank_look_up(&job.rank, test_gemm(m, 64, 64), 1).miss,
                         m == 4 ? ATDB_MISS_NOT_TUNED : ATDB_HIT);
    assert_string_equal(test_rank_get_plan(&job.rank, "graph"), "code");
    assert_string_equal(digest_in(test_asker_finish(&job)), recorded);

    job = START("--map", map, "--json");
    assert_int_equal(test_rank_look_up(&job.rank, test_gemm(1, 64, 64), 1).miss,
                     ATDB_MISS_NOT_TUNED);
    test_assert_line(test_json_lines((test_output){.out = (char *)test_asker_finish(&job)}), 0,
                     "{'hits':0,'misses_by_reason':{'not_tuned':1},'next':null}");
}

static void test_a_process_that_exits_under_a_script_leaves_all_saved(void **state)
{
    const char *map = file_named(state, "job.atdb");
    test_asker job = START("--record", map);
    test_rank_look_up(&job.rank, test_gemm(1, 64, 64), 5);
    test_rank_put_plan(&job.rank, "graph", "code");
    test_rank_flush(&job.rank);
    test_assert_line(
        test_json_lines(ATDB(0, "--json", "import", "--trust-plans", "--dry-run", map)), 0,
        "{'records':1,'kept':1}");
    test_assert_line(test_json_lines(ATDB(0, "--json", "misses")), 0, "{'count':5}");
    test_asker_kill(&job);
}

static void test_bans_and_aliases_hold_alike_in_a_daemon_and_in_its_map(void **state)
{
    const char *tuned = "Other GPU sm_9.0 80GiB 132SM";
    const char *map = file_named(state, "all.atdb");
    const test_sample samples[] = {
        {.problem = test_gemm(1, 64, 64), .device = tuned},
        {.problem = test_gemm(2, 64, 64), .device = tuned, .variant = 2}};
    test_import(*state, test_map(samples, 2));
    ATDB(0, "alias", TEST_DEVICE, tuned);
    test_asker job = test_asker_start(*state, NULL, NULL);
    test_rank_put_plan(&job.rank, "graph", "code");
    test_asker_finish(&job);
    ATDB(0, "deny", "algorithm=1", "tile=1", "--device", tuned, "--cublaslt=13.1.0");
    ATDB(0, "deny", "engine=7", "--device", TEST_DEVICE, "--cublaslt=13.1.0", "--cudnn=9.19.0");
    ATDB(0, "export", map);
    for (int frozen = 0; frozen <= 1; frozen++) {
        job = test_asker_start(*state, NULL, frozen ? TEST_LIST("--map", map) : NULL);
        assert_int_equal(test_rank_look_up(&job.rank, test_gemm(1, 64, 64), 1).count, 1);
        assert_int_equal(test_rank_look_up(&job.rank, test_gemm(2, 64, 64), 1).count, 2);
        assert_string_equal(test_rank_get_plan(&job.rank, "graph"), "");
        test_asker_finish(&job);
    }
}

static void test_the_digest_follows_the_kernel_and_not_its_time(void **state)
{
    const test_sample samples[] = {
        {.time_ns = 100}, {.time_ns = 200, .generation = 1}, {.variant = 2, .generation = 2}};
    const char *digests[3];
    for (size_t i = 0; i < ATDB_COUNT(samples); i++) {
        test_import(*state, test_map(&samples[i], 1));
        test_asker job = test_asker_start(*state, NULL, NULL);
        test_rank_look_up(&job.rank, test_gemm(64, 64, 64), 1);
        digests[i] = digest_in(test_asker_finish(&job));
    }
    assert_string_equal(digests[0], digests[1]);
    assert_string_not_equal(digests[1], digests[2]);
}

static void test_a_map_for_another_gpu_or_version_says_so(void **state)
{
    const struct {
        test_sample sample;
        atdb_miss miss;
    } cases[] = {{{.device = "Other GPU sm_9.0 80GiB 132SM"}, ATDB_MISS_UNKNOWN_DEVICE},
                 {{.versions = {.cublaslt = 130000}}, ATDB_MISS_OTHER_VERSION},
                 {{.time_ns = 100}, ATDB_MISS_NOT_TUNED}};
    const char *path = file_named(state, "other.atdb");
    for (size_t i = 0; i < ATDB_COUNT(cases); i++) {
        atdb_bytes map = test_map(&cases[i].sample, 1);
        test_write_file(path, map.data, map.size);
        free((void *)map.data);
        test_asker job = START("--map", path);
        assert_int_equal(test_rank_look_up(&job.rank, test_gemm(7, 64, 64), 1).miss, cases[i].miss);
        test_asker_finish(&job);
    }
}

static void test_a_bad_map_or_destination_is_an_error_before_the_job(void **state)
{
    const char *cut = file_named(state, "cut.atdb");
    atdb_bytes map = test_map_of_gemms(1, 3);
    test_write_file(cut, map.data, map.size - 1);
    free((void *)map.data);
    const char *script = file_named(state, "train.py");
    test_write_text(script, "print(1)\n");
    const char *cases[][2] = {{"--map", cut},        {"--map", "absent.atdb"},
                              {"--map", "Makefile"}, {"--record", "absent/job.atdb"},
                              {"--record", "tests"}, {"--record", script}};
    for (size_t i = 0; i < ATDB_COUNT(cases); i++) {
        test_output output = ATDB(1, "run", cases[i][0], cases[i][1], "echo", "ran");
        assert_contains(output.err, cases[i][1]);
        assert_string_equal(output.out, "");
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        RUN_TEST(test_the_status_and_arguments_are_the_jobs_own),
        RUN_TEST(test_the_job_inherits_no_child_descriptor_or_ignored_signal),
        RUN_TEST(test_it_runs_stock_when_disabled_or_the_library_does_not_load),
        RUN_TEST(test_the_users_preload_is_kept_and_an_awkward_path_works),
        RUN_TEST(test_a_run_that_steered_nothing_says_why_that_may_be),
        RUN_TEST(test_a_wait_that_is_no_number_is_named_and_the_job_runs_with_the_default),
        RUN_TEST(test_a_nested_run_joins_the_outer_unless_it_has_its_own_source),
        RUN_TEST(test_every_rank_gets_the_first_answer_whatever_is_tuned_meanwhile),
        RUN_TEST(test_a_rank_that_outlives_the_leader_is_still_answered),
        RUN_TEST(test_a_stopped_daemon_costs_one_wait_and_its_misses_stay_misses),
        RUN_TEST(test_a_plan_is_saved_restored_and_replaced_if_it_did_not_work),
        RUN_TEST(test_plans_do_not_travel_over_plain_tcp),
        RUN_TEST(test_a_killed_jobs_recording_replays_without_a_daemon),
        RUN_TEST(test_a_process_that_exits_under_a_script_leaves_all_saved),
        RUN_TEST(test_bans_and_aliases_hold_alike_in_a_daemon_and_in_its_map),
        RUN_TEST(test_the_digest_follows_the_kernel_and_not_its_time),
        RUN_TEST(test_a_map_for_another_gpu_or_version_says_so),
        RUN_TEST(test_a_bad_map_or_destination_is_an_error_before_the_job),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
