/* What `atdb run` makes of XLA_FLAGS, for a job that stands for JAX. */
#include "tests/support/exchange.h"

#include <glob.h>

#define LOADS "loads 657\n"

static test_output run_job(test_daemon *daemon, const char *flags, const char *jaxlib,
                           const char *action)
{
    const char *folder = daemon->folder.text;
    const char *dump = TEST_H100 "jax_0.11.2.pb";
    test_process process = test_start(
        (test_command){.argv = TEST_LIST(test_built("bin/atdb").text, "--server", daemon->socket,
                                         "run", "--", "env", "-u", "LD_PRELOAD", "python3",
                                         "tests/data/jax_job.py", jaxlib, dump, action),
                       .env = TEST_LIST(test_format(daemon, "XLA_FLAGS=%s", flags),
                                        test_format(daemon, "XDG_RUNTIME_DIR=%s", folder),
                                        test_format(daemon, "TMPDIR=%s", folder),
                                        test_format(daemon, "LD_LIBRARY_PATH=%s/cublas", folder))});
    return test_atdb_finish(daemon, &process, strcmp(action, "die") == 0 ? 128 + 9 : 0);
}

/* The stand-in's is sanitized, and so cannot be loaded into Python. */
static void install_cublas(test_daemon *daemon, int version)
{
    test_process process = test_start((test_command){
        .argv =
            TEST_LIST("sh", "-c", "mkdir -p $0 && cc -shared -fPIC -xc - -o $0/libcublasLt.so.13",
                      test_format(daemon, "%s/cublas", daemon->folder.text)),
        .input = test_format(daemon, "long cublasLtGetVersion(void) { return %d; }", version)});
    test_atdb_finish(daemon, &process, 0);
}

static void await_no_files(test_daemon *daemon)
{
    const char *pattern = test_format(daemon, "%s/*-jax-*", daemon->folder.text);
    glob_t found;
    for (unsigned long deadline_ms = 0; glob(pattern, 0, NULL, &found) == 0; globfree(&found))
        test_keep_waiting(&deadline_ms, "the helper to tidy up");
}

static void test_a_second_process_loads_what_the_first_dumped_if_all_else_is_equal(void **state)
{
    install_cublas(*state, 130100);
    test_output first = run_job(*state, "", "0.11.2", "end");
    assert_string_equal(first.out, "dumps\n");
    assert_contains(first.err, "JAX: 0 autotuning results loaded, 6 saved");
    assert_null(strstr(first.err, "no cuBLAS or cuDNN call"));
    assert_string_equal(run_job(*state, "--xla_dump_x=1", "0.11.2", "child").out,
                        "--xla_dump_x=1\n" LOADS "dumps\n--xla_dump_x=1\n" LOADS "dumps\n");
    assert_string_equal(run_job(*state, "", "0.11.3", "end").out, "dumps\n");
    assert_string_equal(run_job(*state, "--xla_gpu_deterministic_ops=true", "0.11.2", "end").out,
                        "--xla_gpu_deterministic_ops=true\ndumps\n");
    install_cublas(*state, 130200);
    assert_string_equal(run_job(*state, "", "0.11.2", "end").out, "dumps\n");
    assert_int_equal(test_health(*state)->records, 4 * 6);
    await_no_files(*state);
}

static void test_a_killed_process_has_its_dump_collected_and_the_users_choices_stand(void **state)
{
#define THEIR_LOAD "--xla_gpu_load_autotune_results_from=theirs"
#define THEIR_DUMP "--xla_gpu_dump_autotune_results_to=theirs"
    install_cublas(*state, 130100);
    run_job(*state, "", "0.11.2", "die");
    await_no_files(*state);
    assert_string_equal(run_job(*state, THEIR_DUMP, "0.11.2", "end").out, THEIR_DUMP "\n" LOADS);
    assert_string_equal(run_job(*state, THEIR_LOAD, "0.11.2", "end").out, THEIR_LOAD "\n");
    assert_string_equal(run_job(*state, "", "0.11.2", "cache").out, "");
    await_no_files(*state);
}

static void test_without_a_daemon_nothing_is_loaded_and_the_job_runs(void **state)
{
    install_cublas(*state, 130100);
    test_daemon_stop(*state);
    test_output output = run_job(*state, "", "0.11.2", "end");
    assert_string_equal(output.out, "dumps\n");
    assert_contains(output.err, "results were not saved");
    await_no_files(*state);
}

static void test_xla_is_not_told_to_dump_on_a_disk_that_is_nearly_full(void **state)
{
    install_cublas(*state, 130100);
    run_job(*state, "", "0.11.2", "end");
    test_output output = run_job(*state, "", "0.11.2", "full");
    assert_string_equal(output.out, LOADS);
    assert_contains(output.err, "is nearly full");
    await_no_files(*state);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        EXCHANGE_TEST(test_a_second_process_loads_what_the_first_dumped_if_all_else_is_equal),
        EXCHANGE_TEST(test_a_killed_process_has_its_dump_collected_and_the_users_choices_stand),
        EXCHANGE_TEST(test_xla_is_not_told_to_dump_on_a_disk_that_is_nearly_full),
        EXCHANGE_TEST(test_without_a_daemon_nothing_is_loaded_and_the_job_runs),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
