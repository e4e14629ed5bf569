/* Jobs whose shapes change: from their misses to ranges, and what those then serve. Stock, the
 * stand-in runs algorithm 6, and the winner is 71. The job checks every result itself. */
#include "tests/support/job.h"

#include "tests/support/program.h"

#define ATDB(status, ...) test_atdb(*state, NULL, status, TEST_LIST(__VA_ARGS__))
#define LINES(...) test_json_lines(ATDB(0, __VA_ARGS__, "--json"))
#define TOKENS(n) "--m", "16", "--k", "16", "--dtype", "bf16", "--n", n
#define QUICKLY "--budget", "150ms"

static int start_with(void **state, const char *setting)
{
    *state = test_daemon_new();
    test_standin_start(*state, TEST_LIST("AUTOTUNED_TUNE_MISSES=off", setting));
    return 0;
}

static int start(void **state)
{
    return start_with(state, "STANDIN_SUGGEST_FASTEST=1");
}

static int start_with_bad_splits(void **state)
{
    return start_with(state, "STANDIN_SPLITS_WIN=57");
}

static const char *text_of(const json_t *lines, const char *name)
{
    return json_string_value(json_object_get(json_array_get(lines, 0), name));
}

static unsigned long lookups_so_far(test_daemon *daemon)
{
    unsigned long sum = 0;
    for (const char *at = test_get(daemon, "/metrics").text;
         (at = strstr(at, "\natdb_lookups_total{")); at++)
        sum += strtoul(strchr(at, ' '), NULL, 10);
    return sum;
}

static void test_family_is_one_miss_and_serves_other_data(void **state)
{
    RUN_JOB(STEPS("gemm m=16 k=16 n=20 vary=n by=3 sizes=8"));
    const json_t *misses = LINES("misses");
    assert_int_equal(json_array_size(misses), 1);
    test_assert_line(misses, 0, "{'kind':'range','count':8,'sizes':8}");
    assert_contains(ATDB(0, "misses").out, "bf16 NN 16x[12:64]x16");
    ATDB(0, "tune", "--misses", QUICKLY);
    assert_contains(ATDB(0, "misses").out, "no misses");

    const unsigned long before = lookups_so_far(*state);
    test_ran ran = RUN_JOB(STEPS("gemm m=16 k=16 n=12 vary=n sizes=53"));
    test_assert_logged(&ran, 53, "matmul algo=71");
    test_assert_summary(&ran, "{'hits':1,'ranges':1,'misses':0,'calls_hit':53,'fallbacks':0}");
    assert_int_equal(lookups_so_far(*state) - before, 1);

    ran = RUN_JOB(STEPS("gemm m=16 k=16 n=11", "gemm m=16 k=16 n=65", "gemm m=24 k=16 n=20",
                        "gemm m=16 k=16 n=20 beta=1"));
    test_assert_summary(&ran, "{'hits':0,'misses':4}");
}

static void test_layers_of_a_fixed_model_are_no_family(void **state)
{
    RUN_JOB(
        STEPS("gemm m=8 k=8 n=8", "gemm m=24 k=8 n=8", "gemm m=32 k=8 n=8", "gemm m=96 k=8 n=8"));
    RUN_JOB(STEPS("gemm m=8 k=16 n=7", "gemm m=8 k=16 n=13", "gemm m=8 k=16 n=25",
                  "gemm m=8 k=16 n=50"));
    assert_int_equal(json_array_size(LINES("misses")), 8);
}

static void test_hot_size_is_also_tuned_by_itself_and_one_offs_are_not(void **state)
{
    RUN_JOB(STEPS("gemm m=16 k=16 n=20 vary=n sizes=8", "gemm m=16 k=16 n=24 repeat=40",
                  "gemm m=40 k=8 n=8 type=fp16"));
    assert_contains(ATDB(0, "tune", "--misses", QUICKLY).err, "left 1 problem that ran only once");
    assert_int_equal(json_array_size(LINES("list", "--kind", "range")), 1);
    assert_int_equal(json_array_size(LINES("list", "--kind", "gemm")), 1);
    test_assert_line(LINES("misses"), 0, "{'one_off':true,'count':1}");
    RUN_JOB(STEPS("gemm m=40 k=8 n=8 type=fp16"));
    test_assert_line(LINES("misses"), 0, "{'one_off':null,'count':2}");
}

static void test_exact_result_wins_over_a_range(void **state)
{
    ATDB(0, "tune", TOKENS("8:40"), QUICKLY);
    test_job_store(*state, "{'gemm':{'m':16,'n':20,'k':16,'aType':'BF16'}}",
                   "{'candidates':[{'recipe':{'lt':{'tile':15,'splitK':1}},'timeNs':9}]}");
    test_ran ran = RUN_JOB(STEPS("gemm m=16 k=16 n=19 vary=n sizes=3"));
    test_assert_logged(&ran, 1, "matmul algo=0 n=20");
    test_assert_logged(&ran, 2, "matmul algo=71");
    test_assert_line(LINES("lookup", TOKENS("20")), 0, "{'hit':true,'range':null}");
    require(text_of(LINES("lookup", TOKENS("21")), "range"));
    test_assert_line(LINES("lookup", TOKENS("41")), 0, "{'hit':false}");
}

static void test_split_sum_is_served_only_at_lengths_where_it_is_right(void **state)
{
    ATDB(0, "tune", "--m", "16", "--n", "8", "--transb", "T", "--k", "50:90", "--dtype", "bf16",
         "--budget", "600ms");
    test_ran ran =
        RUN_JOB(STEPS("gemm m=16 n=8 transb=1 k=50 vary=k sizes=41"), ENV("STANDIN_SPLITS_WIN=57"));
    test_assert_logged(&ran, 1, "matmul splits=1");
    test_assert_logged(&ran, 1, "matmul splits=1 k=57");
    test_assert_summary(&ran, "{'calls_hit':41,'fallbacks':0}");
    const char *hash = test_format(*state, "%s", text_of(LINES("list"), "hash"));
    assert_contains(ATDB(0, "explain", hash).out, "only at the 40 lengths verified");
}

static void test_range_without_a_gain_serves_the_librarys_pick(void **state)
{
    ATDB(0, "deny", "algorithm=71", "--whole");
    ATDB(0, "deny", "algorithm=66", "--whole");
    ATDB(0, "tune", "--m", "16", "--k", "1", "--n", "8:12", "--dtype", "bf16", QUICKLY);
    test_assert_line(LINES("lookup", "--m", "16", "--k", "1", "--n", "9", "--dtype", "bf16"), 0,
                     "{'hit':true}");
    test_ran ran = RUN_JOB(STEPS("gemm m=16 k=1 n=8 vary=n sizes=5"), FLAGS("--strict"));
    test_assert_summary(&ran, "{'calls_hit':5,'misses':0,'fallbacks':0}");
}

static void test_padding_follows_the_size(void **state)
{
    RUN_JOB(STEPS("linear m=509 k=64 n=40 transa=1 vary=n by=2 sizes=8"));
    ATDB(0, "tune", "--misses", "--budget", "400ms");
    test_ran ran = RUN_JOB(STEPS("linear m=509 k=64 n=41 transa=1 vary=n by=2 sizes=6"));
    test_assert_logged(&ran, 0, "matmul m=509");
    test_assert_summary(&ran, "{'calls_hit':6,'fallbacks':0}");
}

static void test_convolutions_are_spared_the_heuristics(void **state)
{
    RUN_JOB(STEPS("conv size=6 vary=size sizes=5", "conv way=filter size=6 vary=size sizes=5"));
    assert_contains(ATDB(0, "misses").out, "wgrad nhwc 2x8x[4:14]x[4:14]");
    ATDB(0, "tune", "--misses", QUICKLY);
    test_ran ran = RUN_JOB(
        STEPS("conv size=11 vary=size sizes=3", "conv way=filter size=11 vary=size sizes=3"));
    test_assert_logged(&ran, 6, "execute engine=5");
    test_assert_logged(&ran, 0, "heuristic");
    test_assert_summary(&ran, "{'ranges':2,'calls_hit':6,'misses':0,'fallbacks':0}");
}

static void test_range_is_recorded_frozen_exported_banned_and_explained(void **state)
{
    const test_daemon *daemon = *state;
    const char *recording = test_format(*state, "%s/job.atdb", daemon->folder.text);
    const char *map = test_format(*state, "%s/all.atdb", daemon->folder.text);
    ATDB(0, "tune", TOKENS("8:40"), QUICKLY);
    const char *hash = test_format(*state, "%s", text_of(LINES("list"), "hash"));
    assert_contains(ATDB(0, "explain", hash).out, "n from 8 to ");
    assert_contains(ATDB(0, "explain", TOKENS("9")).out,
                    test_format(*state, "answered by the range %s", hash));
    assert_contains(ATDB(1, "lookup", TOKENS("8:40")).err, "is a range");

    RUN_JOB(STEPS("gemm m=16 k=16 n=10"), FLAGS("--record", recording));
    ATDB(0, "export", map);
    ATDB(0, "delete", hash);
    test_assert_line(LINES("lookup", TOKENS("9")), 0, "{'hit':false}");
    test_ran ran = RUN_JOB(STEPS("gemm m=16 k=16 n=39"), FLAGS("--map", recording, "--strict"));
    test_assert_logged(&ran, 1, "matmul algo=71");

    ATDB(0, "import", "--restore", map);
    test_assert_line(LINES("lookup", TOKENS("9")), 0, "{'hit':true}");
    ATDB(0, "deny", "algorithm=71", "--whole");
    ran = RUN_JOB(STEPS("gemm m=16 k=16 n=8 vary=n sizes=33"));
    test_assert_logged(&ran, 0, "matmul algo=71");
    test_assert_line(LINES("list", "--kind", "range"), 0, "{'banned':true}");
}

static void test_range_over_http(void **state)
{
    const char *id =
        test_standin_submit(*state,
                            "{\"range\":{\"gemm\":{\"m\":16,\"n\":8,\"k\":16,\"aType\":"
                            "\"BF16\"},\"spans\":[{\"size\":\"n\",\"last\":24,\"step\":4}]}}",
                            "\"budgetMs\":150");
    assert_int_equal(test_await_job(*state, id)->state, ATDB__JOB_STATE__DONE);
    const Atdb__Answer *answer = test_standin_lookup(
        *state, "{\"gemm\":{\"m\":16,\"n\":12,\"k\":16,\"aType\":\"BF16\"}}", "");
    assert_int_equal(answer->candidates[0]->recipe->lt->algorithm, STANDIN_FASTEST_ALGORITHM);
    assert_int_equal(answer->candidates[answer->n_candidates - 1]->recipe->kind_case,
                     ATDB__RECIPE__KIND_LIBRARY);
    answer = test_standin_lookup(*state,
                                 "{\"gemm\":{\"m\":16,\"n\":13,\"k\":16,\"aType\":\"BF16\"}}", "");
    assert_int_equal(answer->miss, ATDB__MISS__NOT_TUNED);
}

static const char *sdpa(test_daemon *daemon, const char *options)
{
    return test_format(daemon, "sdpa path=%s %s", test_built("standin/libtorch_cuda.so").text,
                       options);
}

static void test_attention_leaves_cudnn_once_its_shapes_are_known_to_change(void **state)
{
    RUN_JOB(STEPS(sdpa(*state, "length=8 calls=5")));
    assert_int_equal(json_array_size(LINES("list", "--kind", "attention")), 0);
    test_ran ran = RUN_JOB(STEPS(sdpa(*state, "length=8 vary=length by=8 sizes=5")));
    test_assert_summary(&ran, "{'attention_diverted':0}");

    ran = RUN_JOB(STEPS(sdpa(*state, "length=16"), sdpa(*state, "length=24 masked=1")));
    test_assert_summary(&ran, "{'attention_diverted':2}");
    assert_contains(ran.out, "backend flash");
    assert_contains(ran.out, "backend efficient");

    ran = RUN_JOB(
        STEPS(sdpa(*state, "scale=1000"), sdpa(*state, "only_cudnn=1"), sdpa(*state, "heads=4")));
    test_assert_summary(&ran, "{'attention_diverted':0}");
    ran = RUN_JOB(STEPS(sdpa(*state, "")), ENV("CUBLAS_WORKSPACE_CONFIG=:4096:8"));
    assert_contains(ran.out, "backend cudnn");
    ran = RUN_JOB(STEPS(sdpa(*state, "")), ENV("TORCH_CUDNN_SDPA_DEPRIORITIZED=0"));
    assert_contains(ran.out, "backend cudnn");
}

static void test_plans_that_later_runs_will_not_use_are_not_saved(void **state)
{
    const char *changing = sdpa(*state, "length=8 vary=length sizes=12");
    test_ran ran = RUN_JOB(STEPS(changing), ENV("STANDIN_COMPILES_SLOWLY=1"));
    test_assert_summary(&ran, "{'plans_compiled':12,'plans_saved':8,'warnings':[]}");
    ran = RUN_JOB(STEPS(changing));
    test_assert_summary(&ran, "{'attention_diverted':12,'plans_compiled':0}");
}

static void test_plans_are_saved_where_attention_will_stay_on_cudnn(void **state)
{
    const char *const staying[] = {"heads=1 scale=1000", "heads=2 scale=64 calls=100000",
                                   "heads=3 only_cudnn=1", "heads=4 contiguous=1 masked=1"};
    for (size_t i = 0; i < ATDB_COUNT(staying); i++) {
        const char *options = test_format(*state, "length=8 vary=length sizes=12 %s", staying[i]);
        test_ran ran = RUN_JOB(STEPS(sdpa(*state, options)));
        test_assert_summary(&ran, "{'plans_compiled':12,'plans_saved':12}");
    }
    test_ran ran = RUN_JOB(
        STEPS(sdpa(*state, "length=8 vary=length sizes=12 heads=5")),
        FLAGS("--record", test_format(*state, "%s/a.atdb", ((test_daemon *)*state)->folder.text)));
    test_assert_summary(&ran, "{'plans_compiled':12,'plans_saved':12}");
}

static void test_attention_keeps_the_layout_of_its_output(void **state)
{
    RUN_JOB(STEPS(sdpa(*state, "length=8 vary=length by=8 sizes=5")));
    assert_contains(RUN_JOB(STEPS(sdpa(*state, "contiguous=1"))).out, "backend flash");
    assert_contains(RUN_JOB(STEPS(sdpa(*state, "contiguous=1 masked=1"))).out, "backend cudnn");
}

static const char *torch_flags(test_daemon *daemon, const char *flags)
{
    return test_format(daemon, "torch path=%s %s", test_built("standin/libtorch_cpu.so").text,
                       flags);
}

/* As when checkpointing recomputes a call, after the job has changed a setting for a moment. */
static void test_attention_runs_a_shape_as_it_first_did(void **state)
{
    RUN_JOB(STEPS(sdpa(*state, "length=8 vary=length by=8 sizes=5")));
    const char *usual = sdpa(*state, "");
    test_ran ran = RUN_JOB(STEPS(usual, torch_flags(*state, "cudnn=1"), usual,
                                 torch_flags(*state, "cudnn=0"), usual, sdpa(*state, "length=16")));
    test_assert_summary(&ran, "{'attention_diverted':2}");
    ran = RUN_JOB(STEPS(sdpa(*state, "only_cudnn=1"), usual));
    test_assert_summary(&ran, "{'attention_diverted':0}");
}

static void test_attention_returns_to_cudnn_once_its_shapes_settle(void **state)
{
    RUN_JOB(STEPS(sdpa(*state, "length=8 vary=length by=8 sizes=5")));
    assert_contains(RUN_JOB(STEPS(sdpa(*state, "scale=64 calls=1000000"))).out, "backend flash");
    assert_contains(RUN_JOB(STEPS(sdpa(*state, "scale=64"))).out, "backend cudnn");
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, start, test_daemon_teardown)

static void test_four_prompts_are_a_family(void **state)
{
    RUN_JOB(STEPS("gemm m=8 k=8 n=88", "gemm m=8 k=8 n=311", "gemm m=8 k=8 n=430",
                  "gemm m=8 k=8 n=453"));
    test_assert_line(LINES("misses"), 0, "{'kind':'range','sizes':4}");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(test_family_is_one_miss_and_serves_other_data),
        TEST(test_layers_of_a_fixed_model_are_no_family),
        TEST(test_hot_size_is_also_tuned_by_itself_and_one_offs_are_not),
        TEST(test_exact_result_wins_over_a_range),
        cmocka_unit_test_setup_teardown(test_split_sum_is_served_only_at_lengths_where_it_is_right,
                                        start_with_bad_splits, test_daemon_teardown),
        TEST(test_range_without_a_gain_serves_the_librarys_pick),
        TEST(test_padding_follows_the_size),
        TEST(test_convolutions_are_spared_the_heuristics),
        TEST(test_range_is_recorded_frozen_exported_banned_and_explained),
        TEST(test_range_over_http),
        TEST(test_attention_leaves_cudnn_once_its_shapes_are_known_to_change),
        TEST(test_attention_returns_to_cudnn_once_its_shapes_settle),
        TEST(test_plans_that_later_runs_will_not_use_are_not_saved),
        TEST(test_plans_are_saved_where_attention_will_stay_on_cudnn),
        TEST(test_attention_keeps_the_layout_of_its_output),
        TEST(test_attention_runs_a_shape_as_it_first_did),
        TEST(test_four_prompts_are_a_family),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
