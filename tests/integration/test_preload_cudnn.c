/* A job's cuDNN calls under `atdb run`. Stock, the stand-in runs engine 1, or compiles 4 for a
 * depthwise convolution and 8 for attention. Its fastest is 5; 3 is nondeterministic. */
#include "record/effort.h"
#include "tests/support/job.h"

#include <cudnn.h>

#define CONV "conv size=4"

static void test_each_convolution_is_recorded_then_tuned_then_hit(void **state)
{
    const char *const *steps =
        TEST_LIST("conv size=3 repeat=2", "conv size=3 way=data nchw=1 type=fp16",
                  "conv size=3 way=filter stride=2 groups=2", "conv size=2 dimensions=3 type=fp64",
                  "conv size=1 filter=1 pad=0 type=fp32");
    test_ran ran = test_job_assert_untouched(*state, (test_job){.steps = steps});
    test_assert_summary(&ran, "{'hits':0,'misses':5,'fallbacks':0}");
    test_job_tune_misses(*state);
    ran = RUN_JOB(.steps = steps);
    test_assert_logged(&ran, 6, "execute engine=5");
    test_assert_logged(&ran, 5, "build");
    test_assert_logged(&ran, 0, "heuristic");
    test_assert_summary(&ran, "{'hits':5,'misses':0,'fallbacks':0}");
}

static void test_benchmark_has_nothing_left_to_try(void **state)
{
    test_ran ran = RUN_JOB(STEPS(CONV " benchmark=1"), .stock = true);
    require(test_standin_count(ran.log, "build") > 3);
    ran = RUN_JOB(STEPS(CONV " benchmark=1", CONV " benchmark=1 mode=1 type=fp32"));
    test_assert_logged(&ran, 0, "heuristic");
    test_assert_logged(&ran, 0, "compile");
    test_assert_logged(&ran, test_standin_count(ran.log, "execute"), "execute engine=5");
}

#define FLOATS(n)                                                                                  \
    "{'conv':{'n':" #n ",'c':8,'k':8,'input':[4,4],'filter':[3],'pad':[1],'layout':'NHWC','dtype'" \
    ":'FP32','compute':'COMPUTE_TF32'}}"
#define ENGINE(index, time, notes)                                                                 \
    "{'recipe':{'engine':{'index':" #index "}},'timeNs':" #time ",'notes':[" notes "]}"
#define LAX_DEFAULT "'defaultPick':" ENGINE(3, 9, "'NONDETERMINISTIC','TENSOR_CORE'")

/* The job fails if it is left with nothing, or if it gets TF32's errors with that turned off. */
static void test_job_gets_the_best_configuration_that_it_accepts(void **state)
{
    static const struct {
        const char *options, *launch;
    } cases[] = {{"", "execute engine=3"},
                 {"tf32=0", "execute engine=3"},
                 {"deterministic=1", "execute engine=1"},
                 {"deterministic=1 tf32=0", "execute engine=6"}};
    test_job_store(*state, FLOATS(3),
                   "{'candidates':[" ENGINE(3, 1, "'NONDETERMINISTIC'") "," ENGINE(
                       1, 2, "'TENSOR_CORE'") "," ENGINE(6, 3, "") "]," LAX_DEFAULT "}");
    for (size_t i = 0; i < 2 * ATDB_COUNT(cases); i++) {
        test_ran ran = RUN_JOB(STEPS(test_format(*state, CONV " n=3 type=fp32 benchmark=%zu %s",
                                                 i % 2, cases[i / 2].options)));
        test_assert_logged(&ran, 1, "build");
        test_assert_logged(&ran, test_standin_count(ran.log, "execute"), cases[i / 2].launch);
        test_assert_summary(&ran, "{'hits':1,'fallbacks':0}");
    }
}

static void test_job_that_would_accept_no_candidate_gets_the_librarys_list(void **state)
{
    test_job_store(*state, FLOATS(4),
                   "{'candidates':[" ENGINE(1, 2, "'TENSOR_CORE'") "]," LAX_DEFAULT "}");
    test_ran ran =
        test_job_assert_untouched(*state, (test_job){STEPS(CONV " n=4 type=fp32 tf32=0")});
    test_assert_summary(&ran, "{'fallbacks_by_reason':{'outside_limits':1}}");
}

#define BEATING(time)                                                                              \
    "{'candidates':[" ENGINE(5, 50000, "") "," ENGINE(6, time, "") "],'defaultPick':" ENGINE(      \
        6, time, "") "}"

static void test_winner_that_gains_only_microseconds_leaves_the_librarys_pick(void **state)
{
    test_job_store(*state, FLOATS(8), BEATING(54000));
    test_job_store(*state, FLOATS(9), BEATING(56000));
    test_ran ran = RUN_JOB(STEPS(CONV " n=8 type=fp32"), FLAGS("--strict"));
    test_assert_logged(&ran, 1, "execute engine=6");
    ran = RUN_JOB(STEPS(CONV " n=9 type=fp32"), FLAGS("--strict"));
    test_assert_logged(&ran, 1, "execute engine=5");
}

static void test_the_digest_follows_a_time_that_changes_what_runs(void **state)
{
    const char *const results[] = {BEATING(53000), BEATING(54000), BEATING(56000)};
    const char *digests[ATDB_COUNT(results)];
    for (size_t i = 0; i < ATDB_COUNT(results); i++) {
        void *daemon = test_job_daemon(NULL);
        test_job_store(daemon, FLOATS(8), results[i]);
        const test_ran ran = test_job_run(daemon, (test_job){STEPS(CONV " n=8 type=fp32")});
        digests[i] = test_format(*state, "%s", test_job_digest(&ran));
        test_daemon_teardown(&daemon);
    }
    assert_string_equal(digests[0], digests[1]);
    assert_string_not_equal(digests[1], digests[2]);
}

/* Engine 5 has no note by which the job could drop it. */
static void test_engine_that_only_we_found_nondeterministic_is_not_offered(void **state)
{
    test_job_store(*state, FLOATS(5),
                   "{'candidates':[" ENGINE(5, 1, "'NONDETERMINISTIC'") "," ENGINE(
                       6, 3, "") "]," LAX_DEFAULT "}");
    test_ran ran = RUN_JOB(STEPS(CONV " n=5 type=fp32 deterministic=1"));
    test_assert_logged(&ran, 1, "execute engine=6");
}

static void test_engine_that_cudnn_will_not_build_gives_way_to_the_librarys_list(void **state)
{
    test_job_store(*state, FLOATS(6), "{'candidates':[" ENGINE(2, 1, "") "]}");
    test_ran ran = test_job_assert_untouched(*state, (test_job){STEPS(CONV " n=6 type=fp32")});
    test_assert_summary(&ran, "{'fallbacks_by_reason':{'refused':1}}");
}

static void test_engine_with_a_note_that_we_do_not_know_is_not_served(void **state)
{
    test_ran ran = RUN_JOB(STEPS(CONV), ENV("STANDIN_FAULT=unknown-note"));
    test_assert_logged(&ran, 1, "execute engine=1");
    test_assert_summary(&ran, "{'fallbacks_by_reason':{'refused':1}}");
}

#define LIBRARYS_PICK "{'recipe':{'engine':{'index':0}},'timeNs':90000,'libraryPick':true}"
#define TUNED_BY(method)                                                                           \
    "{'candidates':[" ENGINE(5, 1, "") "," LIBRARYS_PICK "],'method':{'timing':'" method "'}}"

static void test_engine_that_was_verified_only_as_tf32_is_not_served_as_fp32(void **state)
{
    test_job_store(*state, FLOATS(10), TUNED_BY("graphs-rotated-interleaved-1"));
    test_job_store(*state, FLOATS(11), TUNED_BY("graphs-rotated-interleaved-2"));
    test_ran ran = RUN_JOB(STEPS(CONV " n=10 type=fp32 tf32=0"), FLAGS("--strict"));
    test_assert_logged(&ran, 1, "execute engine=0");
    ran = RUN_JOB(STEPS(CONV " n=11 type=fp32 tf32=0"), FLAGS("--strict"));
    test_assert_logged(&ran, 1, "execute engine=5");
}

#define TWO_SECONDS_FASTER_BY(method)                                                              \
    "{'candidates':[{'recipe':{'engine':{'index':5}},'timeNs':1000000000}],'defaultPick':{'"       \
    "recipe':"                                                                                     \
    "{'engine':{'index':0}},'timeNs':3000000000},'method':{'timing':'" method "'}}"

static void test_gain_that_was_timed_at_the_power_limit_counts_half(void **state)
{
    test_job_store(*state, FLOATS(12), TWO_SECONDS_FASTER_BY(ATDB_TIMING_METHOD));
    test_job_store(*state, FLOATS(13), TWO_SECONDS_FASTER_BY("graphs-rotated-interleaved-2"));
    test_ran ran = RUN_JOB(STEPS(CONV " n=12 type=fp32"));
    test_assert_summary(&ran, "{'seconds_saved':2.0}");
    ran = RUN_JOB(STEPS(CONV " n=13 type=fp32"));
    test_assert_summary(&ran, "{'seconds_saved':1.0}");
}

static void test_engine_refused_at_launch_gives_way_to_the_default(void **state)
{
    test_ran ran = RUN_JOB(STEPS(CONV " repeat=2", CONV), ENV("STANDIN_FAULT=refused"));
    test_assert_logged(&ran, 1, "refuse engine=5");
    test_assert_logged(&ran, 3, "execute engine=1 steps=0,0");
    test_assert_summary(&ran, "{'fallbacks_by_reason':{'refused':3}}");
    ran = RUN_JOB(STEPS(CONV " type=fp32 tf32=0 deterministic=1 benchmark=1"),
                  ENV("STANDIN_FAULT=refused"));
    test_assert_logged(&ran, test_standin_count(ran.log, "execute"), "execute engine=0");
}

static void test_convolution_with_anything_else_set_is_not_steered(void **state)
{
    static const int extras[][4] = {
        {CUDNN_BACKEND_TENSOR_DESCRIPTOR, CUDNN_ATTR_TENSOR_VECTOR_COUNT, CUDNN_TYPE_INT64, 4},
        {CUDNN_BACKEND_CONVOLUTION_DESCRIPTOR, 199, CUDNN_TYPE_INT64, 1},
        {CUDNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR, 749, CUDNN_TYPE_INT64, 1},
        {CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR, 803, CUDNN_TYPE_BOOLEAN, 1},
        {CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR, CUDNN_ATTR_ENGINEHEUR_SM_COUNT_TARGET,
         CUDNN_TYPE_INT32, 2},
    };
    for (size_t i = 0; i < ATDB_COUNT(extras); i++) {
        const int *extra = extras[i];
        const char *step = test_format(*state, CONV " on=%d attribute=%d as=%d value=%d", extra[0],
                                       extra[1], extra[2], extra[3]);
        test_ran ran = test_job_assert_untouched(*state, (test_job){STEPS(step)});
        test_assert_summary(&ran, "{'hits':0,'fallbacks_by_reason':{'not_modelled':1}}");
    }
}

static void test_plans_are_saved_and_restored(void **state)
{
    const char *const *steps = TEST_LIST("attention repeat=2 ask_size=1", "conv groups=8 size=5");
    test_ran first = test_job_assert_untouched(*state, (test_job){.steps = steps});
    test_assert_logged(&first, 2, "compile");
    test_assert_summary(&first, "{'plans_restored':0,'plans_saved':2}");
    test_ran second = RUN_JOB(.steps = steps);
    test_assert_logged(&second, 0, "compile");
    test_assert_logged(&second, 2, "restore");
    test_assert_summary(&second, "{'plans_restored':2,'plans_saved':0,'fallbacks':0}");
    assert_string_equal(second.out, first.out);
}

static void test_winner_that_is_compiled_is_restored(void **state)
{
    test_job_store(*state, FLOATS(7), "{'candidates':[" ENGINE(4, 1, "'RUNTIME_COMPILED'") "]}");
    test_ran ran = RUN_JOB(STEPS(CONV " n=7 type=fp32 benchmark=1"));
    test_assert_logged(&ran, 1, "compile engine=4");
    ran = RUN_JOB(STEPS(CONV " n=7 type=fp32"), FLAGS("--strict"));
    test_assert_logged(&ran, 1, "restore engine=4");
    test_assert_logged(&ran, 0, "compile");
}

static void test_plan_that_the_tuner_compiled_serves_the_first_run(void **state)
{
    static const char depthwise[] =
        "{\"conv\":{\"n\":2,\"c\":8,\"k\":8,\"groups\":8,\"input\":[4,4],\"filter\":[3],"
        "\"pad\":[1],\"layout\":\"NHWC\",\"dtype\":\"BF16\"}}";
    test_await_job(*state, test_standin_submit(*state, depthwise, "\"effort\":\"EXHAUSTIVE\""));
    test_ran ran = RUN_JOB(STEPS(CONV " groups=8"), FLAGS("--strict"));
    test_assert_logged(&ran, 1, "restore engine=4");
    test_assert_logged(&ran, 0, "compile");

    /* A fault in the tuner's plan alone is met once: the job's own then takes its place. */
    const char *const *spoil = TEST_LIST("STANDIN_SPOIL_RESTORED=tuners-launch");
    ran = RUN_JOB(STEPS(CONV " groups=8"), .env = spoil);
    test_assert_logged(&ran, 1, "compile engine=4");
    test_assert_summary(&ran, "{'fallbacks_by_reason':{'bad_plan':1}}");
    ran = RUN_JOB(STEPS(CONV " groups=8"), .env = spoil, FLAGS("--strict"));
    test_assert_logged(&ran, 0, "compile");
}

/* A plan holds its own graph, so the job would find that one restored for another is wrong. */
static void test_plan_is_keyed_by_every_attribute_and_its_knobs(void **state)
{
#define BASE "attention heads=3"
    const char *const *steps = TEST_LIST(
        BASE " uid=1", BASE " divide=1", BASE " alpha=2", BASE " transposed=1", BASE " type=fp16",
        BASE " offset=2", BASE " width=8", BASE " skip=1", BASE " on=17 attribute=999 value=1",
        BASE " on=17 attribute=999 value=2", BASE " on=18 attribute=1599 value=1",
        BASE " on=19 attribute=1529 value=1", BASE " on=0 attribute=9 value=1",
        BASE " on=13 attribute=759 value=1", BASE " on=15 attribute=899 value=1",
        BASE " on=13 attribute=758 as=31 value=1", BASE " on=13 attribute=758 as=33 value=1");
    RUN_JOB(STEPS(BASE));
    test_ran ran = RUN_JOB(.steps = steps);
    test_assert_logged(&ran, 17, "compile");
    test_assert_summary(&ran, "{'plans_saved':17}");
    ran = RUN_JOB(.steps = steps);
    test_assert_logged(&ran, 17, "restore");
    test_assert_logged(&ran, 1, "execute steps=1,0");
}

/* A pointer, a type from the future, an attribute set twice, and settings beside the graph. */
static void test_graph_that_is_not_understood_passes_through(void **state)
{
    const char *const *steps = TEST_LIST("attention heads=4 on=17 attribute=999 as=6 value=4096",
                                         "attention heads=4 on=0 attribute=99 as=999",
                                         "attention heads=4 on=0 attribute=1 as=1 value=2",
                                         "attention heads=4 on=4 attribute=203 as=30 value=2",
                                         "attention heads=4 on=5 attribute=499 value=1");
    RUN_JOB(STEPS("attention heads=4"));
    test_ran ran = test_job_assert_untouched(*state, (test_job){.steps = steps});
    test_assert_summary(
        &ran, "{'plans_restored':0,'plans_saved':0,'fallbacks_by_reason':{'not_modelled':5}}");
}

static void test_plan_that_never_ran_is_not_saved(void **state)
{
    test_ran ran = RUN_JOB(STEPS("attention heads=5"), ENV("STANDIN_FAULT=first:refused"));
    test_assert_summary(&ran, "{'plans_saved':1}");
    ran = RUN_JOB(STEPS("attention heads=5", "attention heads=5 skip=1"));
    test_assert_logged(&ran, 1, "compile");
    test_assert_logged(&ran, 1, "restore");
}

static void test_plan_that_cudnn_refuses_is_compiled_and_replaced(void **state)
{
    RUN_JOB(STEPS("attention heads=6"));
    for (const char *const *when = TEST_LIST("finalise", "launch"); *when; when++) {
        test_ran ran = RUN_JOB(STEPS("attention heads=6 repeat=2"),
                               ENV(test_format(*state, "STANDIN_SPOIL_RESTORED=%s", *when)));
        test_assert_logged(&ran, 1, "refuse");
        test_assert_logged(&ran, 1, "compile");
        test_assert_logged(&ran, 2, "execute");
        test_assert_summary(
            &ran, "{'plans_restored':0,'plans_saved':1,'fallbacks_by_reason':{'bad_plan':1}}");
    }
}

static void damage_plans(const test_daemon *daemon)
{
    static const char sign[] = "\"config\":\"";
    size_t size = 0;
    atdb_path path = test_path(&daemon->db, "data.mdb");
    char *data = test_read_file(path.text, &size);
    require(memmem(data, size, sign, strlen(sign)));
    for (char *at = data; (at = memmem(at, size - (size_t)(at - data), sign, strlen(sign)));)
        *(at += strlen(sign)) ^= 1;
    test_write_file(path.text, data, size);
    free(data);
}

static void test_damaged_plan_never_reaches_cudnn(void **state)
{
    RUN_JOB(STEPS("attention heads=7"));
    test_daemon_stop(*state);
    damage_plans(*state);
    test_daemon_start(*state, NULL, NULL);
    test_job_assert_untouched(*state, (test_job){STEPS("attention heads=7")});
    test_ran ran = RUN_JOB(STEPS("attention heads=7"));
    test_assert_logged(&ran, 1, "restore");
}

static void test_plan_is_restored_on_each_gpu(void **state)
{
    RUN_JOB(STEPS("attention heads=8"));
    test_ran ran = RUN_JOB(STEPS("attention heads=8 threads=2 devices=2"), ENV("STANDIN_GPUS=2"),
                           FLAGS("--strict"));
    test_assert_logged(&ran, 1, "restore gpu=0");
    test_assert_logged(&ran, 1, "restore gpu=1");
    test_assert_logged(&ran, 0, "compile");
}

static void test_restored_plan_goes_into_a_cuda_graph_or_is_compiled_if_refused(void **state)
{
    const char *const *steps = TEST_LIST("attention heads=9 populate=1 stream=1");
    test_ran ran = RUN_JOB(.steps = steps);
    test_assert_summary(&ran, "{'plans_saved':1}");
    ran = RUN_JOB(.steps = steps);
    test_assert_logged(&ran, 1, "restore");
    test_assert_logged(&ran, 0, "compile");
    ran = RUN_JOB(.steps = steps, ENV("STANDIN_SPOIL_RESTORED=launch"));
    test_assert_logged(&ran, 1, "compile");
    test_assert_summary(&ran, "{'fallbacks_by_reason':{'bad_plan':1}}");
}

static int tune(void **state)
{
    *state = test_job_daemon(TEST_LIST(CONV, CONV " type=fp32"));
    return 0;
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_each_convolution_is_recorded_then_tuned_then_hit),
        cmocka_unit_test(test_benchmark_has_nothing_left_to_try),
        cmocka_unit_test(test_job_gets_the_best_configuration_that_it_accepts),
        cmocka_unit_test(test_job_that_would_accept_no_candidate_gets_the_librarys_list),
        cmocka_unit_test(test_winner_that_gains_only_microseconds_leaves_the_librarys_pick),
        cmocka_unit_test(test_the_digest_follows_a_time_that_changes_what_runs),
        cmocka_unit_test(test_engine_that_only_we_found_nondeterministic_is_not_offered),
        cmocka_unit_test(test_engine_that_cudnn_will_not_build_gives_way_to_the_librarys_list),
        cmocka_unit_test(test_engine_with_a_note_that_we_do_not_know_is_not_served),
        cmocka_unit_test(test_engine_that_was_verified_only_as_tf32_is_not_served_as_fp32),
        cmocka_unit_test(test_gain_that_was_timed_at_the_power_limit_counts_half),
        cmocka_unit_test(test_engine_refused_at_launch_gives_way_to_the_default),
        cmocka_unit_test(test_convolution_with_anything_else_set_is_not_steered),
        cmocka_unit_test(test_plans_are_saved_and_restored),
        cmocka_unit_test(test_winner_that_is_compiled_is_restored),
        cmocka_unit_test(test_plan_that_the_tuner_compiled_serves_the_first_run),
        cmocka_unit_test(test_plan_is_keyed_by_every_attribute_and_its_knobs),
        cmocka_unit_test(test_graph_that_is_not_understood_passes_through),
        cmocka_unit_test(test_plan_that_never_ran_is_not_saved),
        cmocka_unit_test(test_plan_that_cudnn_refuses_is_compiled_and_replaced),
        cmocka_unit_test(test_damaged_plan_never_reaches_cudnn),
        cmocka_unit_test(test_plan_is_restored_on_each_gpu),
        cmocka_unit_test(test_restored_plan_goes_into_a_cuda_graph_or_is_compiled_if_refused),
    };
    return cmocka_run_group_tests(tests, tune, test_daemon_teardown);
}
