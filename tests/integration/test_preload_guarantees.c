/* Jobs that ask for determinism or batch invariance, under `atdb run`. */
#include "tests/support/job.h"

#define GEMM "gemm m=16 n=8 k=16"
#define LINEAR "linear m=16 n=8 k=16"
#define CONV "conv size=4"
#define PADDED "gemm m=61 n=64 k=256"
#define DETERMINISTIC "CUBLAS_WORKSPACE_CONFIG=:4096:8"

static const char *map;

static const char *torch_with(void **state, const char *flags)
{
    return test_format(*state, "torch path=%s %s", test_built("standin/libtorch_cpu.so").text,
                       flags);
}

static void test_deterministic_job_runs_as_stock_whatever_is_tuned(void **state)
{
    const test_job jobs[] = {{STEPS(GEMM, LINEAR, CONV), ENV(DETERMINISTIC), FLAGS("--strict")},
                             {STEPS(torch_with(state, "algorithms=1"), GEMM, LINEAR, CONV)},
                             {STEPS(torch_with(state, "cudnn=1"), CONV, GEMM, LINEAR)}};
    for (size_t i = 0; i < ATDB_COUNT(jobs); i++) {
        test_ran ran = test_job_assert_untouched(*state, jobs[i]);
        test_assert_summary(&ran, "{'hits':0,'fallbacks':0,'left_stock':{'determinism':3}}");
    }
    test_ran ran =
        RUN_JOB(STEPS(torch_with(state, ""), GEMM, LINEAR, CONV), ENV("CUBLAS_WORKSPACE_CONFIG="));
    test_assert_summary(&ran, "{'hits':3,'left_stock':{}}");
}

static void test_flag_counts_from_when_it_is_set_and_for_good(void **state)
{
    test_ran ran =
        RUN_JOB(STEPS(torch_with(state, ""), GEMM, LINEAR, CONV, torch_with(state, "algorithms=1"),
                      GEMM, torch_with(state, ""), GEMM, LINEAR, CONV));
    test_assert_logged(&ran, 2, "matmul algo=71");
    test_assert_logged(&ran, 3, "matmul algo=6");
    test_assert_logged(&ran, 1, "execute engine=1");
}

static void test_flag_of_a_pytorch_that_is_loaded_late_counts(void **state)
{
    test_ran ran =
        RUN_JOB(STEPS(GEMM, torch_with(state, "algorithms=1"), "gemm m=16 n=9 k=16", GEMM));
    test_assert_summary(&ran, "{'hits':1,'left_stock':{'determinism':2}}");
}

/* How often the loader went through its folders for PyTorch, in a job that does not have it. */
static size_t searches_for_torch(void **state, const char *step)
{
    test_ran ran = RUN_JOB(STEPS(step), ENV("LD_DEBUG=libs"));
    return test_standin_count(ran.err, "library=libtorch_cpu.so searching");
}

static void test_new_size_does_not_search_for_pytorch_again(void **state)
{
    const size_t for_one_size = searches_for_torch(state, "gemm m=24 k=24 n=8");
    assert_true(for_one_size > 0);
    assert_int_equal(searches_for_torch(state, "gemm m=24 k=24 n=8 vary=n sizes=20"), for_one_size);
}

static void test_deterministic_job_still_gets_restored_plans(void **state)
{
    const test_job job = {STEPS("attention heads=3", "conv groups=8 size=5"), ENV(DETERMINISTIC)};
    test_ran first = test_job_run(*state, job);
    test_ran second = test_job_run(*state, job);
    test_assert_logged(&second, 2, "restore");
    test_assert_logged(&second, 0, "compile");
    assert_string_equal(second.out, first.out);
}

static void test_deterministic_job_gets_a_frozen_maps_kernels(void **state)
{
    test_ran ran =
        RUN_JOB(STEPS(GEMM, LINEAR, CONV), ENV(DETERMINISTIC), FLAGS("--map", map, "--strict"));
    test_assert_logged(&ran, 2, "matmul algo=71");
    test_assert_logged(&ran, 1, "execute engine=5");
}

/* 64 MiB is less than the headroom that other jobs are left; 32 MiB only holds the job's own. */
static void test_padded_kernel_runs_for_a_deterministic_job_whatever_memory_is_free(void **state)
{
    const char *captured = PADDED " capture=1";
    test_ran ran = RUN_JOB(STEPS("fill leave=0x4000000", PADDED, captured, "drain",
                                 "fill leave=0x2014000", PADDED, "drain", PADDED),
                           ENV(DETERMINISTIC), FLAGS("--map", map));
    test_assert_logged(&ran, 4, "matmul algo=71");
    test_assert_logged(&ran, 2, "scratch place=host");
    test_assert_summary(&ran, "{'fallbacks_by_reason':{'no_scratch':2}}");
}

static void test_batch_invariant_job_runs_as_stock_even_from_a_map(void **state)
{
    const test_job jobs[] = {
        {STEPS(LINEAR " mask=0", PADDED, CONV)},
        {STEPS(LINEAR, PADDED, CONV), ENV("CUBLAS_BATCH_INVARIANCE_FLAGS=1")},
        {STEPS(LINEAR, PADDED, CONV), ENV("VLLM_BATCH_INVARIANT=1"), FLAGS("--map", map)}};
    for (size_t i = 0; i < ATDB_COUNT(jobs); i++) {
        test_ran ran = test_job_assert_untouched(*state, jobs[i]);
        test_assert_summary(&ran, "{'fallbacks':0,'left_stock':{'batch_invariance':3}}");
    }
    test_ran ran = RUN_JOB(STEPS(LINEAR), ENV("VLLM_BATCH_INVARIANT=0"));
    test_assert_logged(&ran, 1, "matmul algo=71");
}

/* The documented way to a frozen map works for a deterministic job too. */
static int tune_and_record(void **state)
{
    test_daemon *daemon = *state = test_job_daemon(NULL);
    map = test_format(daemon, "%s/job.atdb", daemon->folder.text);
    const test_job job = {STEPS(GEMM, LINEAR, CONV, PADDED), ENV(DETERMINISTIC),
                          FLAGS("--record", map)};
    test_job_run(daemon, job);
    test_job_tune_misses(daemon);
    test_job_run(daemon, job);
    return 0;
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_deterministic_job_runs_as_stock_whatever_is_tuned),
        cmocka_unit_test(test_flag_counts_from_when_it_is_set_and_for_good),
        cmocka_unit_test(test_flag_of_a_pytorch_that_is_loaded_late_counts),
        cmocka_unit_test(test_new_size_does_not_search_for_pytorch_again),
        cmocka_unit_test(test_deterministic_job_still_gets_restored_plans),
        cmocka_unit_test(test_deterministic_job_gets_a_frozen_maps_kernels),
        cmocka_unit_test(test_padded_kernel_runs_for_a_deterministic_job_whatever_memory_is_free),
        cmocka_unit_test(test_batch_invariant_job_runs_as_stock_even_from_a_map),
    };
    return cmocka_run_group_tests(tests, tune_and_record, test_daemon_teardown);
}
