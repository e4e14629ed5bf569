/* tests/job under `atdb run`, on a real GPU. The job checks each of its results on the CPU. */
#include "base/names.h"
#include "gpu/library.h"
#include "tests/support/job.h"

/* Five problems, of which the first is misaligned, so that its winner may be a padded one. */
#define ALL_WITH(options)                                                                          \
    MISALIGNED options, "linear m=256 n=128 k=256" options, CONV "way=forward" options,            \
        CONV "way=data" options, CONV "way=filter" options
#define MISALIGNED "gemm m=1021 n=256 k=256"
#define CONV "conv n=4 c=32 k=32 size=14 "

static char loader_path[4 * sizeof(atdb_path)] = "LD_LIBRARY_PATH=";

#define RUN_REAL_JOB(...) RUN_JOB(__VA_ARGS__, .real = true, ENV(loader_path))

static void add_folder_of(atdb_library_id id)
{
    atdb_error err;
    void *library = NULL;
    assert_ok(atdb_library_open(id, &library, &err));
    const char *path = atdb_library_path(library);
    require(strrchr(path, '/'));
    atdb_append(loader_path, sizeof loader_path, "%.*s:", (int)(strrchr(path, '/') - path), path);
}

static void find_libraries(void)
{
    atdb_error err;
    assert_ok(atdb_libraries_choose(getenv("ATDB_TEST_LIBS"), &err));
    add_folder_of(ATDB_LIB_CUBLASLT);
    add_folder_of(ATDB_LIB_CUDNN);
    add_folder_of(ATDB_LIB_CUDART);
    loader_path[strlen(loader_path) - 1] = '\0';
}

static int record_and_tune(void **state)
{
    find_libraries();
    *state = test_daemon_new();
    test_daemon_start(*state, TEST_LIST("--tune-misses", "off"), TEST_LIST(loader_path));
    test_ran ran = RUN_REAL_JOB(STEPS(ALL_WITH("")));
    test_assert_summary(&ran, "{'hits':0,'misses':5,'fallbacks':0}");
    test_atdb(*state, NULL, 0, TEST_LIST("tune", "--misses", "--effort", "quick", "--share-gpu"));
    return 0;
}

static void test_threads_with_their_own_streams_are_steered(void **state)
{
    test_ran ran = RUN_REAL_JOB(STEPS(ALL_WITH(" threads=4 stream=1 repeat=5")));
    test_assert_summary(&ran, "{'hits':5,'misses':0}");
}

/* A call that is illegal during a capture would end it, and the job would fail. The stock run shows
 * that the job and the libraries make none of their own. */
static void test_first_calls_may_come_during_a_capture(void **state)
{
    RUN_REAL_JOB(STEPS(ALL_WITH(" capture=1")), .stock = true);
    test_ran ran = RUN_REAL_JOB(STEPS(ALL_WITH(" capture=1")));
    test_assert_summary(&ran, "{'hits':5,'misses':0,'fallbacks':0}");
}

static void test_another_threads_capture_stays_whole(void **state)
{
    const char *const *steps = TEST_LIST(MISALIGNED " stream=1 bystander=1");
    RUN_REAL_JOB(.steps = steps, .stock = true);
    test_ran ran = RUN_REAL_JOB(.steps = steps);
    test_assert_summary(&ran, "{'hits':1,'misses':0,'fallbacks':0}");
}

/* These errata have all engines from 32 up, among which are an H100's winners. */
static void test_job_that_discards_our_plans_finds_another(void **state)
{
    const char *const *troubles = TEST_LIST("errata=-0x100000000", "room=0");
    for (int way = 0; way < 3 * 2 * 2; way++) {
        const char *step = test_format(*state, CONV "way=%s benchmark=%d %s",
                                       TEST_LIST("forward", "data", "filter")[way % 3], way / 3 % 2,
                                       troubles[way / 6]);
        test_ran ran = RUN_REAL_JOB(STEPS(step));
        test_assert_summary(&ran, "{'hits':1,'misses':0}");
    }
}

static void test_steering_outlives_a_device_reset(void **state)
{
    test_ran ran = RUN_REAL_JOB(
        STEPS(MISALIGNED " capture=1", MISALIGNED, "reset", MISALIGNED, MISALIGNED " capture=1"));
    test_assert_summary(&ran, "{'hits':1,'misses':0,'fallbacks':0}");
}

static void test_fp8_is_steered_as_pytorch_and_transformer_engine_call_it(void **state)
{
#define SCALED "scaled m=528 n=132 k=1408 repeat=3 "
    const char *const *steps = TEST_LIST(
        SCALED "a_by=row b_by=row bias=1 fast_accum=1", SCALED "a_by=128x128 b_by=1x128 c=d",
        SCALED "fp8_out=1 type=fp16", SCALED "fp8_out=1 bias=1 c=null");
    test_ran ran = RUN_REAL_JOB(.steps = steps);
    test_assert_summary(&ran, "{'hits':0,'misses':4,'fallbacks':0}");
    test_atdb(*state, NULL, 0, TEST_LIST("tune", "--misses", "--effort", "quick", "--share-gpu"));
    ran = RUN_REAL_JOB(.steps = steps);
    test_assert_summary(&ran, "{'hits':4,'misses':0,'fallbacks':0,'wrong_defaults':0}");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_threads_with_their_own_streams_are_steered),
        cmocka_unit_test(test_first_calls_may_come_during_a_capture),
        cmocka_unit_test(test_another_threads_capture_stays_whole),
        cmocka_unit_test(test_job_that_discards_our_plans_finds_another),
        cmocka_unit_test(test_steering_outlives_a_device_reset),
        cmocka_unit_test(test_fp8_is_steered_as_pytorch_and_transformer_engine_call_it),
    };
    return cmocka_run_group_tests(tests, record_and_tune, test_daemon_teardown);
}
