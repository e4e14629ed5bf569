/* Through the real daemon, worker and verifier: whatever is wrong with the stand-in GPU's fastest
 * candidate, or with its libraries' first pick, it is recorded and never served. */
#include "record/convert.h"
#include "tests/support/check.h"
#include "tests/support/samples.h"
#include "tests/support/standin.h"

/* The GEMM's output has a gap after each column. */
static const char *const problems[] = {
    "{\"gemm\":{\"m\":24,\"n\":10,\"k\":256,\"ldc\":32,\"aType\":\"BF16\"}}",
    "{\"conv\":{\"n\":2,\"c\":16,\"k\":8,\"input\":[5,6],\"filter\":[3,3],\"pad\":[1,1],"
    "\"dtype\":\"BF16\"}}"};

typedef struct fault {
    const char *name;
    Atdb__Rejection__Reason reason;
    test_daemon *daemon;
} fault;

#define FAULT(name, reason)                                                                        \
    {                                                                                              \
        name, ATDB__REJECTION__REASON__##reason, NULL                                              \
    }

static fault faults[] = {
    FAULT("wrong", WRONG_RESULT),
    FAULT("last-row", WRONG_RESULT),
    FAULT("last-column", WRONG_RESULT),
    FAULT("drops-tail", WRONG_RESULT),
    FAULT("writes-nothing", OUTPUT_UNWRITTEN),
    FAULT("skips-one", OUTPUT_UNWRITTEN),
    FAULT("before-output", OUT_OF_BOUNDS),
    FAULT("past-output", OUT_OF_BOUNDS),
    FAULT("in-gap", OUT_OF_BOUNDS),
    FAULT("past-workspace", OUT_OF_BOUNDS),
    FAULT("modifies-input", OUT_OF_BOUNDS),
    FAULT("illegal-address", CRASHED),
    FAULT("crash", CRASHED),
    FAULT("hang", HUNG),
    FAULT("refused", LAUNCH_FAILED),
    FAULT("first:wrong", WRONG_RESULT),
    FAULT("first:skips-one", OUTPUT_UNWRITTEN),
    FAULT("first:past-output", OUT_OF_BOUNDS),
    FAULT("first:illegal-address", CRASHED),
    FAULT("first:crash", CRASHED),
    FAULT("first:hang", HUNG),
    FAULT("first:refused", LAUNCH_FAILED),
};

static bool is_fastest(const Atdb__Recipe *recipe)
{
    return recipe->kind_case == ATDB__RECIPE__KIND_LT
               ? recipe->lt->algorithm == STANDIN_FASTEST_ALGORITHM
               : recipe->engine->index == STANDIN_FASTEST_ENGINE;
}

static bool same_recipe(const Atdb__Recipe *a, const Atdb__Recipe *b)
{
    atdb_recipe first = atdb_recipe_decode(a);
    atdb_recipe second = atdb_recipe_decode(b);
    return atdb_recipe_equal(&first, &second);
}

/* Tunes both problems, and looks up a stored third all the while. Two GPUs halve the wait.
 * What the heuristics list is tried whatever the budget, and the least one shortens a hang. */
static Atdb__Job *tune_while_serving(test_daemon *daemon, const char *fault_name)
{
    static const char stored[] =
        "{" TEST_TARGET_JSON
        ",\"problem\":{\"gemm\":{\"m\":64,\"n\":64,\"k\":64,\"aType\":\"BF16\"}}}";
    test_standin_start(daemon, TEST_LIST("STANDIN_GPUS=2", "STANDIN_SUGGEST_FASTEST=1",
                                         test_format(daemon, "STANDIN_FAULT=%s", fault_name)));
    test_import(daemon, test_map_of_gemms(64, 1));
    const char *id = test_standin_submit(
        daemon, test_format(daemon, "%s,%s", problems[0], problems[1]), "\"budgetMs\":1");
    for (unsigned long deadline_ms = 0; test_health(daemon)->queued;) {
        Atdb__LookupResponse *response = test_decode(
            daemon, test_post(daemon, "/v1/lookup", stored), &atdb__lookup_response__descriptor);
        assert_int_equal(response->answers[0]->miss, ATDB__MISS__HIT);
        test_keep_waiting(&deadline_ms, "the tuning");
    }
    Atdb__Job *job = test_await_job(daemon, id);
    if (job->state != ATDB__JOB_STATE__DONE)
        test_fail("the job failed: %s", test_daemon_log(daemon));
    return job;
}

static void test_sound_fastest_candidate_wins(void **state)
{
    test_daemon *daemon = *state;
    Atdb__Job *job = tune_while_serving(daemon, "");
    for (size_t i = 0; i < ATDB_COUNT(problems); i++) {
        Atdb__Answer *answer = test_standin_lookup(daemon, problems[i], "");
        require(answer->n_candidates && is_fastest(answer->candidates[0]->recipe));
        require(answer->candidates[0]->time_ns < answer->default_time_ns);
        assert_int_equal(test_standin_result(daemon, job->items[i]->hash)->n_rejected, 0);
    }
}

static void test_fault_is_recorded_and_never_served(void **state)
{
    fault *given = *state;
    test_daemon *daemon = given->daemon = test_daemon_new();
    bool of_first = strchr(given->name, ':');
    Atdb__Job *job = tune_while_serving(daemon, given->name);
    for (size_t i = 0; i < ATDB_COUNT(problems); i++) {
        const Atdb__Result *result = test_standin_result(daemon, job->items[i]->hash);
        if (result->n_rejected != 1 || result->rejected[0]->reason != given->reason)
            test_fail("%s: %zu rejected; %s", problems[i], result->n_rejected,
                      result->n_rejected ? result->rejected[0]->detail : "it passed");
        const Atdb__Recipe *faulty = result->rejected[0]->recipe;
        require(of_first ? same_recipe(faulty, result->default_pick->recipe) : is_fastest(faulty));
        require(*result->rejected[0]->detail);
        for (size_t c = 0; c < result->n_candidates; c++)
            require(!same_recipe(result->candidates[c]->recipe, faulty));

        Atdb__Answer *answer = test_standin_lookup(daemon, problems[i], "");
        require(answer->n_candidates && !same_recipe(answer->candidates[0]->recipe, faulty));
        assert_int_equal(answer->default_time_ns == 0, of_first);
    }
}

static int free_daemon(void **state)
{
    test_daemon_free(((fault *)*state)->daemon);
    return 0;
}

static void check_not_served_by_default(test_daemon *daemon, const char *fault_name)
{
    tune_while_serving(daemon, fault_name);
    for (size_t i = 0; i < ATDB_COUNT(problems); i++) {
        Atdb__Answer *answer = test_standin_lookup(daemon, problems[i], "");
        require(answer->n_candidates);
        for (size_t c = 0; c < answer->n_candidates; c++)
            require(!is_fastest(answer->candidates[c]->recipe));
    }
}

/* The library says nothing of the fault, so the note can come only from the verifier. */
static void check_served_only_on_request(test_daemon *daemon, const char *fault_name,
                                         const char *note)
{
    check_not_served_by_default(daemon, fault_name);
    const char *limits = test_format(daemon, "\"allow\":[\"%s\"]", note);
    for (size_t i = 0; i < ATDB_COUNT(problems); i++) {
        Atdb__Answer *answer = test_standin_lookup(daemon, problems[i], limits);
        require(answer->n_candidates && is_fastest(answer->candidates[0]->recipe));
    }
}

/* In bf16, so small an error in so few elements can pass for a reduced-precision reduction. */
static void test_slight_error_in_one_row_is_not_served_by_default(void **state)
{
    check_not_served_by_default(*state, "last-row-slightly");
}

static void test_hidden_nondeterminism_is_served_only_on_request(void **state)
{
    check_served_only_on_request(*state, "nondeterministic", "NONDETERMINISTIC");
}

static void test_hidden_narrow_sum_is_served_only_on_request(void **state)
{
    check_served_only_on_request(*state, "narrow-sum", "REDUCED_PRECISION_REDUCTION");
}

/* For a convolution that may use TF32, which is what every FP32 one of a job's is tuned as. */
static void check_fastest_engine_is_left_out(test_daemon *daemon, const char *fault_name)
{
    static const char floats[] =
        "{\"conv\":{\"n\":2,\"c\":16,\"k\":8,\"input\":[5,6],\"filter\":[3,3],"
        "\"dtype\":\"FP32\",\"compute\":\"COMPUTE_TF32\"}}";
    test_standin_start(daemon, TEST_LIST(test_format(daemon, "STANDIN_FAULT=%s", fault_name)));
    const Atdb__Job *job =
        test_await_job(daemon, test_standin_submit(daemon, floats, "\"effort\":\"EXHAUSTIVE\""));
    const Atdb__Result *result = test_standin_result(daemon, job->items[0]->hash);
    require(result->n_candidates);
    for (size_t i = 0; i < result->n_candidates; i++)
        require(!is_fastest(result->candidates[i]->recipe));
}

static void test_engine_that_uses_tf32_without_saying_so_is_left_out(void **state)
{
    check_fastest_engine_is_left_out(*state, "hidden-tf32");
}

static void test_engine_with_an_unknown_note_is_left_out(void **state)
{
    check_fastest_engine_is_left_out(*state, "unknown-note");
}

static void test_illegal_address_while_other_threads_compile_is_recorded(void **state)
{
    test_daemon *daemon = *state;
    test_standin_start(daemon,
                       TEST_LIST("STANDIN_FAULT=illegal-address", "STANDIN_COMPILES_SLOWLY=1"));
    const Atdb__Job *job =
        test_await_job(daemon, test_standin_submit(daemon, problems[1], "\"budgetMs\":1"));
    if (job->state != ATDB__JOB_STATE__DONE)
        test_fail("the job failed: %s", test_daemon_log(daemon));
    const Atdb__Result *result = test_standin_result(daemon, job->items[0]->hash);
    assert_int_equal(result->n_rejected, 1);
    assert_int_equal(result->rejected[0]->reason, ATDB__REJECTION__REASON__CRASHED);
    require(is_fastest(result->rejected[0]->recipe));
}

int main(void)
{
    enum { OTHERS = 7 };
    struct CMUnitTest tests[OTHERS + ATDB_COUNT(faults)] = {
        STANDIN_TEST(test_sound_fastest_candidate_wins),
        STANDIN_TEST(test_illegal_address_while_other_threads_compile_is_recorded),
        STANDIN_TEST(test_hidden_nondeterminism_is_served_only_on_request),
        STANDIN_TEST(test_hidden_narrow_sum_is_served_only_on_request),
        STANDIN_TEST(test_engine_that_uses_tf32_without_saying_so_is_left_out),
        STANDIN_TEST(test_engine_with_an_unknown_note_is_left_out),
        STANDIN_TEST(test_slight_error_in_one_row_is_not_served_by_default),
    };
    for (size_t i = 0; i < ATDB_COUNT(faults); i++)
        tests[OTHERS + i] = (struct CMUnitTest){
            faults[i].name, test_fault_is_recorded_and_never_served, NULL, free_daemon, &faults[i]};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
