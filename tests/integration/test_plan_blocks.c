/* Long attention whose length changes: from the plans that a job compiles, to blocks of plans for
 * lengths that no job has had. The job checks every result itself, and the stand-in's plan computes
 * the graph that it was built for. */
#include "tests/support/http.h"
#include "tests/support/job.h"

#include <stdio.h>
#include <unistd.h>

#define ATDB(status, ...) test_atdb(*state, NULL, status, TEST_LIST(__VA_ARGS__))
#define LINES(...) test_json_lines(ATDB(0, __VA_ARGS__, "--json"))

#define KEYS(count) "attention heads=2 length=2 width=4 keys=" #count
#define RECORDED KEYS(5121) " vary=keys by=7 sizes=4"
#define OTHER_DATA KEYS(5120), KEYS(5555), KEYS(6143)

static const char *path_in(test_daemon *daemon, const char *name)
{
    return test_format(daemon, "%s/%s", daemon->folder.text, name);
}

static int start_with(void **state, const char *setting)
{
    *state = test_daemon_new();
    test_standin_start(*state, TEST_LIST(setting, test_format(*state, "STANDIN_BUSY_WHILE=%s",
                                                              path_in(*state, "busy"))));
    return 0;
}

static int start(void **state)
{
    return start_with(state, "AUTOTUNED_TUNE_MISSES=off");
}

static int start_tuning_when_idle(void **state)
{
    return start_with(state, "AUTOTUNED_TUNE_MISSES=on");
}

static void assert_all_restored(const test_ran *ran)
{
    test_assert_logged(ran, 0, "compile");
    test_assert_summary(ran, "{'plans_restored':3,'plans_compiled':0,'fallbacks':0}");
}

static void test_block_serves_lengths_that_no_job_has_had(void **state)
{
    test_ran ran = RUN_JOB(STEPS(RECORDED));
    test_assert_summary(&ran, "{'misses':0,'plans_saved':4}");
    assert_contains(ran.err, "atdb tune --misses");
    assert_contains(ATDB(0, "misses").out, "at lengths [5120:6143]");
    assert_int_equal(json_array_size(LINES("misses")), 0);
    assert_contains(ATDB(0, "tune", "--misses").out, "Built 1 block of cuDNN's plans");
    assert_contains(ATDB(0, "misses").out, "no misses");

    ran = RUN_JOB(STEPS(OTHER_DATA), FLAGS("--strict"));
    assert_all_restored(&ran);
    assert_string_equal(ran.out, RUN_JOB(STEPS(OTHER_DATA), .stock = true).out);

    ran = RUN_JOB(STEPS(KEYS(5119), KEYS(6144), KEYS(5555) " divide=1", KEYS(5555) " alpha=2"));
    test_assert_summary(&ran, "{'plans_restored':0,'plans_compiled':4}");
}

static void test_few_or_short_lengths_miss_no_block(void **state)
{
    RUN_JOB(STEPS(KEYS(5121) " vary=keys sizes=3 repeat=2", KEYS(5200) " divide=1",
                  KEYS(4089) " vary=keys sizes=8"));
    assert_contains(ATDB(0, "misses").out, "no misses");
}

static void test_padded_lengths_get_a_block_with_their_step(void **state)
{
    RUN_JOB(STEPS(KEYS(4104) " vary=keys by=8 sizes=4", KEYS(8200)));
    const char *misses = ATDB(0, "misses").out;
    assert_contains(misses, "[4104:8184:8]");
    assert_contains(misses, "[8192:16376:8]");
    const json_t *built = LINES("tune", "--misses");
    assert_int_equal(json_array_size(built), 2);
    test_assert_line(built, 0, "{'kind':'plan','outcome':'built'}");

    test_ran ran = RUN_JOB(STEPS(KEYS(4160), KEYS(8184), KEYS(16376)));
    assert_all_restored(&ran);
    ran = RUN_JOB(STEPS(KEYS(4161)));
    test_assert_summary(&ran, "{'plans_restored':0,'plans_compiled':1}");
}

static void test_block_is_recorded_exported_and_banned(void **state)
{
    const char *recording = path_in(*state, "recording.atdb");
    const char *map = path_in(*state, "map.jsonl");
    RUN_JOB(STEPS(RECORDED));
    ATDB(0, "tune", "--misses");
    RUN_JOB(STEPS(KEYS(6000)), FLAGS("--record", recording));
    ATDB(0, "export", map, "--format", "json");
    ATDB(0, "delete", "--kind", "plan", "--yes");

    test_ran ran = RUN_JOB(STEPS(OTHER_DATA), FLAGS("--map", recording, "--strict"));
    assert_all_restored(&ran);
    ATDB(0, "import", "--restore", "--trust-plans", map);
    ran = RUN_JOB(STEPS(OTHER_DATA));
    assert_all_restored(&ran);

    ATDB(0, "deny", "engine=8", "--whole");
    ran = RUN_JOB(STEPS(OTHER_DATA));
    test_assert_logged(&ran, 0, "restore");
}

static void test_banned_engine_is_not_built(void **state)
{
    RUN_JOB(STEPS(RECORDED));
    ATDB(0, "deny", "engine=8", "--whole");
    for (int tries = 0; tries < 2; tries++)
        assert_contains(ATDB(0, "tune", "--misses").err, "their engine is banned");
}

static void test_plan_that_cudnn_refuses_is_compiled(void **state)
{
    RUN_JOB(STEPS(RECORDED));
    ATDB(0, "tune", "--misses");
    test_ran ran = RUN_JOB(STEPS(KEYS(6000)), ENV("STANDIN_SPOIL_RESTORED=tuners-launch"));
    test_assert_summary(&ran, "{'plans_restored':0,'plans_saved':1}");
    ran = RUN_JOB(STEPS(KEYS(6000)), ENV("STANDIN_SPOIL_RESTORED=tuners-launch"));
    test_assert_summary(&ran, "{'plans_restored':1,'fallbacks':0}");
}

static double seconds_saved(const test_ran *ran)
{
    const json_t *summary = json_array_get(test_job_summary(ran), 0);
    return json_number_value(json_object_get(summary, "seconds_saved"));
}

static void test_saving_is_what_the_recorded_job_spent_on_a_plan(void **state)
{
    RUN_JOB(STEPS(RECORDED), ENV("STANDIN_COMPILES_SLOWLY=1", "STANDIN_NEW_KERNEL_AT=4"));
    ATDB(0, "tune", "--misses");
    const test_ran ran = RUN_JOB(STEPS(OTHER_DATA));
    assert_float_equal(seconds_saved(&ran), 3 * 0.3, 0.4);
}

static const char *sdpa(test_daemon *daemon, int keys)
{
    return test_format(daemon, "sdpa path=%s heads=2 length=2 width=4 scale=%d keys=%d",
                       test_built("standin/libtorch_cuda.so").text, keys, keys);
}

static void test_saving_counts_the_kernel_once(void **state)
{
    const char *fill_jit_cache =
        "mkdir -p $CUDA_CACHE_PATH/a/b && echo kernel >$CUDA_CACHE_PATH/a/b/cafe && exec \"$@\"";
    RUN_JOB(STEPS(sdpa(*state, 5121), sdpa(*state, 5122), sdpa(*state, 5123), sdpa(*state, 5124)),
            ENV("STANDIN_NEW_KERNEL_AT=1",
                test_format(*state, "CUDA_CACHE_PATH=%s", path_in(*state, "first"))),
            .launcher = TEST_LIST("sh", "-c", fill_jit_cache, "sh"));
    ATDB(0, "tune", "--misses");

    const test_ran ran =
        RUN_JOB(STEPS(sdpa(*state, 5555), sdpa(*state, 5556), sdpa(*state, 5557)),
                ENV(test_format(*state, "CUDA_CACHE_PATH=%s", path_in(*state, "second"))));
    assert_all_restored(&ran);
    assert_float_equal(seconds_saved(&ran), 2, 0.7);
}

static void test_blocks_come_after_tuning_and_need_no_check(void **state)
{
    RUN_JOB(STEPS(RECORDED, "gemm m=8 k=8 n=8 repeat=2"));
    assert_null(strstr(test_get(*state, "/v1/misses?singly=1").text, "plans of"));
    assert_contains(test_get(*state, "/v1/misses").text, "plans of");
    const json_t *lines = LINES("tune", "--misses", "--budget", "100ms");
    test_assert_line(lines, 0, "{'kind':'gemm','outcome':'tuned'}");
    test_assert_line(lines, 1, "{'kind':'plan','outcome':'built'}");
}

static void test_idle_daemon_builds_once_the_gpu_is_free(void **state)
{
    const test_daemon *daemon = *state;
    FILE *busy = fopen(path_in(*state, "busy"), "w");
    require(busy && fclose(busy) == 0);
    RUN_JOB(STEPS(RECORDED));
    test_await_remark(&daemon->process, "[5120:6143] waits: GPU 0 is busy");
    require(unlink(path_in(*state, "busy")) == 0);
    test_await_remark(&daemon->process, "tuned plans of");
    assert_contains(ATDB(0, "misses").out, "no misses");
    const test_ran ran = RUN_JOB(STEPS(OTHER_DATA));
    assert_all_restored(&ran);
}

static void test_blocks_leave_a_second_gpu_free(void **state)
{
    test_daemon_stop(*state);
    test_standin_start(*state, TEST_LIST("AUTOTUNED_TUNE_MISSES=off", "STANDIN_GPUS=2",
                                         "STANDIN_COMPILES_SLOWLY=1"));
    RUN_JOB(STEPS(RECORDED, KEYS(7000)));
    ATDB(0, "tune", "--misses", "--no-wait");
    ATDB(0, "tune", "--m", "8", "--n", "8", "--k", "8", "--dtype", "bf16", "--budget", "100ms");
    assert_null(strstr(test_daemon_log(*state), "tuned plans of"));
}

static void test_only_those_who_may_store_plans_may_have_them_built(void **state)
{
    const test_daemon *daemon = *state;
    RUN_JOB(STEPS(RECORDED), FLAGS("--server", daemon->url));
    assert_contains(ATDB(0, "misses").out, "no misses");
    RUN_JOB(STEPS(RECORDED));
    assert_contains(ATDB(0, "tune", "--misses", "--server", daemon->url).err,
                    "left 1 block of plans");
    assert_contains(ATDB(0, "misses", "--clear").out, "Forgot 1 miss");
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, start, test_daemon_teardown)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(test_block_serves_lengths_that_no_job_has_had),
        TEST(test_few_or_short_lengths_miss_no_block),
        TEST(test_padded_lengths_get_a_block_with_their_step),
        TEST(test_block_is_recorded_exported_and_banned),
        TEST(test_banned_engine_is_not_built),
        TEST(test_plan_that_cudnn_refuses_is_compiled),
        TEST(test_saving_is_what_the_recorded_job_spent_on_a_plan),
        TEST(test_saving_counts_the_kernel_once),
        TEST(test_blocks_come_after_tuning_and_need_no_check),
        cmocka_unit_test_setup_teardown(test_idle_daemon_builds_once_the_gpu_is_free,
                                        start_tuning_when_idle, test_daemon_teardown),
        TEST(test_blocks_leave_a_second_gpu_free),
        TEST(test_only_those_who_may_store_plans_may_have_them_built),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
