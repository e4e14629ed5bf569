/* libatdb's choices, made from a real daemon's results and run on the stand-in GPU. */
#include "gpu/algo.h"
#include "gpu/conv.h"
#include "tests/support/check.h"
#include "tests/support/job.h"
#include "tests/support/standin.h"

#include <stdio.h>

enum { ELEMENTS = 4096, WORKSPACE_BYTES = 1 << 20, DEPTH = 40, CHANNELS = 8 };
enum { A, B, D, WORKSPACE, BUFFERS };

static const atdb_gemm tuned_gemm = {.m = 16, .n = 8, .k = DEPTH, .a_type = ATDB_FP32};
static const atdb_conv tuned_conv = {.struct_size = sizeof(atdb_conv),
                                     .n = 2,
                                     .c = CHANNELS,
                                     .k = 4,
                                     .input = {3, 3},
                                     .filter = {1, 1},
                                     .dtype = ATDB_FP32,
                                     .compute = ATDB_COMPUTE_TF32};
static const char problems[] =
    "{\"gemm\":{\"m\":16,\"n\":8,\"k\":40,\"aType\":\"FP32\"}},"
    "{\"gemm\":{\"m\":61,\"n\":64,\"k\":40,\"aType\":\"FP32\"}},"
    "{\"conv\":{\"n\":2,\"c\":8,\"k\":4,\"input\":[3,3],\"filter\":[1],\"dtype\":\"FP32\","
    "\"compute\":\"COMPUTE_TF32\"}}";

static atdb_error err;
static test_daemon *tuned;
static atdb_path log_path;

typedef struct fixture {
    atdb_client *client;
    atdb_choice *choice;
    float *buffers[BUFFERS];
    atdb_matmul_call matmul;
    atdb_conv_call conv;
} fixture;

static atdb_client *open_client(const char *endpoint)
{
    atdb_client *client = NULL;
    atdb_client_options options = {sizeof options, endpoint, .timeout_ms = TEST_PATIENCE_MS};
    assert_ok(atdb_client_open(&options, &client, &err));
    return client;
}

static void describe(fixture *fx, atdb_gemm gemm)
{
    atdb_lt_descriptors_release(&fx->matmul);
    assert_ok(atdb_gemm_normalise(&gemm, &err));
    assert_ok(atdb_lt_descriptors_create(&gemm, &fx->matmul, &err));
}

/* The inputs are all ones, so each output is the length of its sum. */
static int set_up(void **state)
{
    static const float alpha = 1, beta = 0;
    fixture *fx = *state = test_calloc(1, sizeof *fx);
    float **at = fx->buffers;
    for (int i = A; i < BUFFERS; i++) {
        assert_ok(ATDB_CUDA(&err, cudaMalloc((void **)&at[i], WORKSPACE_BYTES)));
        require(at[i]);
        for (int j = 0; j < ELEMENTS; j++)
            at[i][j] = 1;
    }
    fx->client = open_client(tuned->socket);
    fx->matmul = (atdb_matmul_call){sizeof fx->matmul,
                                    .alpha = &alpha,
                                    .beta = &beta,
                                    .a = at[A],
                                    .b = at[B],
                                    .c = at[D],
                                    .d = at[D],
                                    .workspace = at[WORKSPACE],
                                    .workspace_bytes = WORKSPACE_BYTES};
    fx->conv = (atdb_conv_call){sizeof fx->conv, NULL,          at[A],           at[B],
                                at[D],           at[WORKSPACE], WORKSPACE_BYTES, NULL};
    assert_ok(ATDB_LT(&err, cublasLtCreate(&fx->matmul.handle)));
    assert_ok(ATDB_CUDNN(&err, cudnnCreate(&fx->conv.handle)));
    describe(fx, tuned_gemm);
    return 0;
}

static int tear_down(void **state)
{
    fixture *fx = *state;
    unsetenv("STANDIN_FAULT");
    atdb_choice_free(fx->choice);
    atdb_client_close(fx->client);
    atdb_lt_descriptors_release(&fx->matmul);
    atdb_cublaslt.cublasLtDestroy(fx->matmul.handle);
    atdb_cudnn.cudnnDestroy(fx->conv.handle);
    for (int i = A; i < BUFFERS; i++)
        atdb_cudart.cudaFree(fx->buffers[i]);
    test_free(fx);
    return 0;
}

static uint32_t miss_of(const fixture *fx)
{
    atdb_answer answer = {.struct_size = sizeof answer};
    atdb_choice_answer(fx->choice, &answer);
    return answer.miss;
}

static uint32_t choose_matmul(fixture *fx, const atdb_limits *limits)
{
    atdb_choice_free(fx->choice);
    fx->choice = NULL;
    assert_ok(atdb_matmul_choose(fx->client, &fx->matmul, limits, &fx->choice, &err));
    return miss_of(fx);
}

static uint32_t choose_conv(fixture *fx, const atdb_conv *conv, const atdb_limits *limits)
{
    atdb_choice_free(fx->choice);
    fx->choice = NULL;
    assert_ok(atdb_conv_choose(fx->client, fx->conv.handle, conv, limits, &fx->choice, &err));
    return miss_of(fx);
}

/* Runs the choice, which must give the right sum, and log `launch` once. */
static void assert_runs(fixture *fx, const char *launch)
{
    bool is_matmul = strstr(launch, "matmul");
    test_write_text(log_path.text, "");
    fx->buffers[D][0] = 0;
    assert_ok(is_matmul ? atdb_matmul_run(fx->choice, &fx->matmul, &err)
                        : atdb_conv_run(fx->choice, &fx->conv, &err));
    assert_float_equal(fx->buffers[D][0], is_matmul ? DEPTH : CHANNELS, 0);
    char *log = test_read_file(log_path.text, NULL);
    if (test_standin_count(log, launch) != 1)
        test_fail("not one \"%s\" in: %s", launch, log);
    free(log);
}

static void test_tuned_choices_run_the_winners_and_outlive_their_client(void **state)
{
    fixture *fx = *state;
    assert_int_equal(choose_conv(fx, &tuned_conv, NULL), ATDB_HIT);
    assert_runs(fx, "execute engine=5");
    assert_int_equal(choose_matmul(fx, NULL), ATDB_HIT);
    assert_int_equal(atdb_choice_workspace_bytes(fx->choice), 4096);
    atdb_client_close(fx->client);
    fx->client = NULL;
    assert_runs(fx, "matmul algo=71");
}

static void test_miss_or_absent_daemon_gives_the_default(void **state)
{
    fixture *fx = *state;
    atdb_gemm gemm = tuned_gemm;
    atdb_conv conv = tuned_conv;
    gemm.n = conv.n = 1;
    describe(fx, gemm);
    for (int absent = 0; absent <= 1; absent++) {
        uint32_t miss = absent ? ATDB_MISS_UNREACHABLE : ATDB_MISS_NOT_TUNED;
        assert_int_equal(choose_matmul(fx, NULL), miss);
        assert_runs(fx, "matmul algo=6");
        assert_int_equal(choose_conv(fx, &conv, NULL), miss);
        assert_runs(fx, "execute engine=1 steps=0,0");
        atdb_client_close(fx->client);
        fx->client = open_client(test_format(tuned, "%s-absent", tuned->socket));
    }
}

static void test_choice_keeps_within_the_workspace(void **state)
{
    fixture *fx = *state;
    const atdb_limits none = {sizeof none, .limit_workspace = 1};
    assert_int_equal(choose_conv(fx, &tuned_conv, &none), ATDB_HIT);
    assert_int_equal(atdb_choice_workspace_bytes(fx->choice), 0);
    assert_int_equal(choose_matmul(fx, &none), ATDB_HIT);
    assert_int_equal(atdb_choice_workspace_bytes(fx->choice), 0);
    fx->matmul.workspace = NULL;
    assert_int_equal(choose_matmul(fx, NULL), ATDB_HIT);
    assert_runs(fx, "matmul workspace=0");
}

static void test_padded_winner_runs_within_the_scratch_limit(void **state)
{
    fixture *fx = *state;
    describe(fx, (atdb_gemm){.m = 61, .n = 64, .k = DEPTH, .a_type = ATDB_FP32});
    assert_int_equal(choose_matmul(fx, NULL), ATDB_HIT);
    assert_runs(fx, "matmul algo=71");
    const atdb_limits none = {.struct_size = sizeof none, .limit_scratch = 1};
    assert_int_equal(choose_matmul(fx, &none), ATDB_HIT);
    assert_runs(fx, "matmul algo=0");
}

static void test_default_obeys_forbidden_notes(void **state)
{
    fixture *fx = *state;
    const atdb_limits limits = {sizeof limits, .limit_workspace = 1,
                                .forbid = ATDB_NOTE_TENSOR_CORE};
    atdb_conv conv = tuned_conv;
    conv.n = 1;
    assert_int_equal(choose_conv(fx, &conv, &limits), ATDB_MISS_NOT_TUNED);
    assert_runs(fx, "execute engine=0");
}

static void test_winner_refused_at_launch_gives_way_to_the_default(void **state)
{
    fixture *fx = *state;
    setenv("STANDIN_FAULT", "refused", 1);
    assert_int_equal(choose_matmul(fx, NULL), ATDB_HIT);
    assert_runs(fx, "matmul algo=6");
    assert_int_equal(choose_conv(fx, &tuned_conv, NULL), ATDB_HIT);
    assert_runs(fx, "execute engine=1");
    assert_runs(fx, "execute engine=1");
}

static void test_call_that_has_changed_runs_the_default(void **state)
{
    fixture *fx = *state;
    atdb_gemm other = tuned_gemm;
    other.m = 8;
    assert_int_equal(choose_matmul(fx, NULL), ATDB_HIT);
    fx->matmul.a = fx->buffers[A] + 1;
    assert_runs(fx, "matmul algo=0");
    fx->matmul.a = fx->buffers[A] + 64;
    assert_runs(fx, "matmul algo=71");
    fx->matmul.workspace_bytes = 256;
    assert_runs(fx, "matmul algo=6");
    fx->matmul.workspace_bytes = WORKSPACE_BYTES;
    describe(fx, other);
    assert_runs(fx, "matmul algo=6");
}

static void test_call_that_is_not_modelled_runs_the_default(void **state)
{
    fixture *fx = *state;
    const int32_t by_rows = CUBLASLT_ORDER_ROW;
    atdb_gemm posed = {.struct_size = sizeof posed};
    assert_ok(atdb_matmul_problem(&fx->matmul, &posed, &err));
    assert_int_equal(posed.lda, tuned_gemm.m);
    assert_ok(ATDB_LT(&err, cublasLtMatrixLayoutSetAttribute(fx->matmul.b_layout,
                                                             CUBLASLT_MATRIX_LAYOUT_ORDER, &by_rows,
                                                             sizeof by_rows)));
    assert_int_equal(atdb_matmul_problem(&fx->matmul, &posed, &err), ATDB_ERR_UNSUPPORTED);
    assert_int_equal(choose_matmul(fx, NULL), ATDB_MISS_NOT_MODELLED);
    assert_runs(fx, "matmul algo=6");
}

static void test_choice_gives_a_plain_algorithm_or_plan_of_its_own_kind(void **state)
{
    fixture *fx = *state;
    cublasLtMatmulAlgo_t algo;
    cudnnBackendDescriptor_t plan = NULL;
    int32_t id = 0;
    int64_t bytes = 0;
    choose_matmul(fx, NULL);
    assert_ok(atdb_choice_algo(fx->choice, &algo, &err));
    assert_ok(ATDB_LT(&err, cublasLtMatmulAlgoConfigGetAttribute(&algo, CUBLASLT_ALGO_CONFIG_ID,
                                                                 &id, sizeof id, NULL)));
    assert_int_equal(id, STANDIN_FASTEST_ALGORITHM);
    assert_int_equal(atdb_choice_plan(fx->choice, &plan, &err), ATDB_ERR_INVALID);
    assert_int_equal(atdb_conv_run(fx->choice, &fx->conv, &err), ATDB_ERR_INVALID);

    choose_conv(fx, &tuned_conv, NULL);
    assert_ok(atdb_choice_plan(fx->choice, &plan, &err));
    assert_ok(
        ATDB_CUDNN(&err, cudnnBackendGetAttribute(plan, CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE,
                                                  CUDNN_TYPE_INT64, 1, NULL, &bytes)));
    assert_int_equal(bytes, 4096);
    assert_int_equal(atdb_choice_algo(fx->choice, &algo, &err), ATDB_ERR_INVALID);
    assert_int_equal(atdb_matmul_run(fx->choice, &fx->matmul, &err), ATDB_ERR_INVALID);
}

static void test_bad_convolution_call_is_named_and_not_launched(void **state)
{
    fixture *fx = *state;
    choose_conv(fx, &tuned_conv, NULL);
    fx->conv.w = fx->buffers[B] + 1;
    assert_int_equal(atdb_conv_run(fx->choice, &fx->conv, &err), ATDB_ERR_INVALID);
    assert_contains(err.message, "must be aligned to 16 bytes");
    fx->conv.w = fx->buffers[B];
    fx->conv.workspace_bytes = 256;
    assert_int_equal(atdb_conv_run(fx->choice, &fx->conv, &err), ATDB_ERR_INVALID);
    assert_contains(err.message, "workspace");
    assert_float_equal(fx->buffers[D][0], 1, 0);
}

static int tune(void **state)
{
    (void)state;
    tuned = test_daemon_new();
    test_standin_start(tuned, TEST_LIST("STANDIN_SUGGEST_FASTEST=1"));
    test_await_job(tuned, test_standin_submit(tuned, problems, "\"effort\":\"EXHAUSTIVE\""));
    log_path = test_path(&tuned->folder, "standin.log");
    setenv("STANDIN_LOG", log_path.text, 1);
    unsetenv("CUDA_VISIBLE_DEVICES");
    return atdb_libraries_choose(test_built("standin").text, &err) != ATDB_OK;
}

static int stop(void **state)
{
    (void)state;
    test_daemon_free(tuned);
    return 0;
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

/* The end of a result whose default pick, the stand-in's own, failed verification. */
#define WRONG(pick)                                                                                \
    "'defaultPick':{'recipe':" pick "},'rejected':[{'recipe':" pick ",'reason':'WRONG_RESULT'}]}"
#define WRONG_GEMM_PICK WRONG("{'lt':{'algorithm':6,'tile':20,'stages':15,'splitK':1}}")
#define WRONG_CONV_PICK WRONG("{'engine':{'index':1,'knobs':[{'type':2},{'type':14,'value':2}]}}")

static const atdb_limits our_workspace = {sizeof our_workspace, .limit_workspace = 1,
                                          .workspace_bytes = WORKSPACE_BYTES};

static void assert_runs_other_than(fixture *fx, const char *kind, const char *avoided)
{
    assert_runs(fx, kind);
    char *log = test_read_file(log_path.text, NULL);
    if (test_standin_count(log, avoided))
        test_fail("\"%s\" ran: %s", avoided, log);
    free(log);
}

static void test_refused_winner_does_not_give_way_to_a_wrong_default(void **state)
{
    fixture *fx = *state;
    atdb_gemm gemm = tuned_gemm;
    gemm.m = 24;
    describe(fx, gemm);
    test_job_store(tuned, "{'gemm':{'m':24,'n':8,'k':40,'aType':'FP32'}}",
                   "{'candidates':[{'recipe':{'lt':{'algorithm':71,'tile':20,'splitK':1}},'timeNs':"
                   "1,'workspaceBytes':4096}]," WRONG_GEMM_PICK);
    assert_int_equal(choose_matmul(fx, NULL), ATDB_HIT);
    assert_runs(fx, "matmul algo=71");
    setenv("STANDIN_FAULT", "refused", 1);
    assert_runs_other_than(fx, "matmul", "matmul algo=6 tile=20");
    assert_int_equal(choose_matmul(fx, &(atdb_limits){sizeof(atdb_limits), .limit_workspace = 1}),
                     ATDB_MISS_OUTSIDE_LIMITS);
    assert_runs_other_than(fx, "matmul", "matmul algo=6 tile=20");
}

static void test_convolution_without_a_plan_passes_over_a_wrong_default(void **state)
{
    fixture *fx = *state;
    atdb_conv conv = tuned_conv;
    conv.n = 3;
    test_job_store(
        tuned,
        "{'conv':{'n':3,'c':8,'k':4,'input':[3,3],'filter':[1],'dtype':'FP32',"
        "'compute':'COMPUTE_TF32'}}",
        "{'candidates':[{'recipe':{'engine':{'index':99}},'timeNs':1}]," WRONG_CONV_PICK);
    assert_int_equal(choose_conv(fx, &conv, &our_workspace), ATDB_MISS_REFUSED);
    assert_runs_other_than(fx, "execute", "execute engine=1 steps=0,0");
}

static void test_miss_passes_over_a_banned_default(void **state)
{
    fixture *fx = *state;
    atdb_gemm gemm = tuned_gemm;
    atdb_conv conv = tuned_conv;
    gemm.n = conv.n = 1;
    describe(fx, gemm);
    test_atdb(tuned, NULL, 0, TEST_LIST("deny", "algorithm=6", "--whole"));
    test_atdb(tuned, NULL, 0, TEST_LIST("deny", "engine=1", "--whole"));
    assert_int_equal(choose_conv(fx, &conv, &our_workspace), ATDB_MISS_NOT_TUNED);
    assert_runs_other_than(fx, "execute", "execute engine=1");
    assert_int_equal(choose_matmul(fx, NULL), ATDB_MISS_NOT_TUNED);
    test_atdb(tuned, NULL, 0, TEST_LIST("deny", "--lift", "algorithm=6", "--whole"));
    test_atdb(tuned, NULL, 0, TEST_LIST("deny", "--lift", "engine=1", "--whole"));

    /* The choice keeps the bans, for a call that changes after its client has gone. */
    atdb_client_close(fx->client);
    fx->client = NULL;
    assert_runs_other_than(fx, "matmul", "matmul algo=6");
    describe(fx, tuned_gemm);
    assert_runs_other_than(fx, "matmul", "matmul algo=6");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(test_tuned_choices_run_the_winners_and_outlive_their_client),
        TEST(test_miss_or_absent_daemon_gives_the_default),
        TEST(test_choice_keeps_within_the_workspace),
        TEST(test_padded_winner_runs_within_the_scratch_limit),
        TEST(test_default_obeys_forbidden_notes),
        TEST(test_winner_refused_at_launch_gives_way_to_the_default),
        TEST(test_call_that_has_changed_runs_the_default),
        TEST(test_call_that_is_not_modelled_runs_the_default),
        TEST(test_choice_gives_a_plain_algorithm_or_plan_of_its_own_kind),
        TEST(test_bad_convolution_call_is_named_and_not_launched),
        TEST(test_refused_winner_does_not_give_way_to_a_wrong_default),
        TEST(test_convolution_without_a_plan_passes_over_a_wrong_default),
        TEST(test_miss_passes_over_a_banned_default),
    };
    return cmocka_run_group_tests(tests, tune, stop);
}
