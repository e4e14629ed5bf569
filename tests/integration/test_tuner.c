/* The real search, timing and verifier, on the stand-in GPU. */
#include "record/record.h"
#include "tests/support/check.h"
#include "tests/support/standin.h"
#include "tests/support/tuning.h"
#include "tuner/measure/kernel_cache.h"
#include "tuner/measure/timing.h"
#include "tuner/trials.h"

#include <glob.h>
#include <unistd.h>

static atdb_path cache;

static int use_standin(void **state)
{
    (void)state;
    cache = test_temp_dir();
    setenv("ATDB_CACHE_DIR", cache.text, 1);
    return atdb_libraries_choose(test_built("standin").text, NULL);
}

static void test_no_correct_product_is_rejected(void **state)
{
    (void)state;
    assert_int_equal(test_tune_all(test_varied_products, 20), 0);
}

static void test_no_correct_convolution_is_rejected(void **state)
{
    (void)state;
    assert_int_equal(test_tune_all(test_varied_convolutions, 20), 0);
}

static void test_a_spoiled_output_is_rejected(void **state)
{
    (void)state;
    test_spoiled_outputs_are_rejected("m,n,k,dtype,ldc,beta\n"
                                      "160,128,8,bf16,,\n" /* more elements than samples */
                                      "9,5,300,fp16,16,1\n"
                                      "9,5,7,fp64,,\n");
    test_spoiled_outputs_are_rejected("direction,n,c,h,w,k,r,s,pad,dtype\n"
                                      "fwd,2,4,6,6,4,3,3,1,bf16\n"
                                      "wgrad,2,4,6,6,4,3,3,1,tf32\n");
}

static void test_every_padding_passes_verification(void **state)
{
    (void)state;
    test_paddings_pass();
}

static Atdb__Result *tune_one(const char *text, atdb_arena *arena)
{
    atdb_list list = test_parse_list(text);
    Atdb__Result *result = test_tune(&list.items[0].problem, 1500, arena);
    atdb_list_free(&list);
    return result;
}

static void test_the_search_goes_beyond_the_heuristics(void **state)
{
    (void)state;
    atdb_arena arena = ATDB_ARENA(ATDB_RECORD_ARENA_BYTES);
    const Atdb__Result *product = tune_one("m,n,k,dtype\n16,16,16,bf16\n", &arena);
    assert_int_equal(product->candidates[0]->recipe->lt->algorithm, STANDIN_FASTEST_ALGORITHM);
    assert_true(product->candidates[0]->time_ns < product->default_pick->time_ns);

    const Atdb__Result *conv =
        tune_one("n,c,h,w,k,r,s,dtype,layout\n1,8,4,4,8,1,1,bf16,nhwc\n", &arena);
    assert_int_equal(conv->candidates[0]->recipe->engine->index, STANDIN_FASTEST_ENGINE);
    assert_true(conv->candidates[0]->time_ns < conv->default_pick->time_ns);
    atdb_arena_free(&arena);
}

static void test_a_second_screen_undoes_a_throttled_one(void **state)
{
    (void)state;
    atdb_error err = {0};
    atdb_arena arena = ATDB_ARENA(ATDB_RECORD_ARENA_BYTES);
    atdb_list list = test_parse_list("n,c,h,w,k,r,s,dtype,layout\n1,8,4,4,8,1,1,bf16,nhwc\n");
    const Atdb__Task task = ATDB__TASK__INIT;
    const atdb_recipe recipe =
        atdb_recipe_of_engine(&(atdb_engine_config){.index = STANDIN_FASTEST_ENGINE});
    atdb_trials trials = {.watcher = test_unwatched, .arena = &arena};
    atdb_trial *trial = NULL;
    assert_ok(atdb_trials_open(&trials, test_gpu(), &list.items[0].problem, &task, &err));
    assert_ok(atdb_trials_prepare(&trials, &recipe, &trial, &err));
    setenv("STANDIN_THROTTLED", "1", 1);
    assert_ok(atdb_trials_screen(&trials, trial, &err));
    const uint64_t throttled_ns = trial->candidate.time_ns;

    unsetenv("STANDIN_THROTTLED");
    assert_ok(atdb_trials_screen_again(&trials, trials.count, &err));
    const uint64_t free_ns = trial->candidate.time_ns;
    assert_in_range(100 * throttled_ns / free_ns, 119, 120);

    setenv("STANDIN_THROTTLED", "1", 1);
    assert_ok(atdb_trials_screen_again(&trials, trials.count, &err));
    unsetenv("STANDIN_THROTTLED");
    assert_int_equal(trial->candidate.time_ns, free_ns);
    atdb_trials_close(&trials);
    atdb_list_free(&list);
    atdb_arena_free(&arena);
}

/* Whether timing the library's pick in rounds also moved memory, which must not count in its time.
 */
static bool has_other_work_between_runs(const char *problem, bool back_to_back)
{
    atdb_error err = {0};
    atdb_arena arena = ATDB_ARENA(ATDB_RECORD_ARENA_BYTES);
    atdb_list list = test_parse_list(problem);
    const Atdb__Task task = ATDB__TASK__INIT;
    atdb_trials trials = {.watcher = test_unwatched, .arena = &arena};
    atdb_trial *pick = NULL;
    assert_ok(atdb_trials_open(&trials, test_gpu(), &list.items[0].problem, &task, &err));
    assert_ok(atdb_trials_find_pick(&trials, &(atdb_limits){0}, &pick, &err));
    assert_ok(atdb_trials_screen(&trials, pick, &err));
    trials.workload.back_to_back = back_to_back;

    const atdb_buffers *buffers = &trials.workload.buffers;
    uint64_t first_word = UINT64_MAX;
    if (buffers->churned.base)
        assert_ok(
            atdb_buffers_poison(buffers, buffers->churned.base, buffers->churned.bytes, &err));
    assert_ok(atdb_time_rounds(&trials.workload, &pick, 1, 3, 1e6,
                               (atdb_observer){atdb_trials_step, &trials}, &err));
    assert_float_equal(pick->candidate.time_ns, pick->screen_ns, 1);
    if (buffers->churned.base)
        assert_ok(atdb_gpu_context_copy(test_gpu(), &first_word, buffers->churned.base,
                                        sizeof first_word, &err));
    atdb_trials_close(&trials);
    atdb_list_free(&list);
    atdb_arena_free(&arena);
    return first_word != UINT64_MAX;
}

static void test_compute_bound_problem_is_timed_between_other_work(void **state)
{
    (void)state;
    const char *const compute_bound = "m,n,k,dtype\n160,160,160,fp32\n";
    assert_true(has_other_work_between_runs(compute_bound, false));
    assert_false(has_other_work_between_runs(compute_bound, true));
    assert_false(has_other_work_between_runs("m,n,k,dtype\n160,2,160,fp32\n", false));
}

/* Loads the FP32 kernels into a station that has none yet. */
static void load_kernels(void)
{
    atdb_error err = {0};
    atdb_gpu_context gpu = {.device = test_gpu()->device, .stream = test_gpu()->stream};
    spin_args args = {0};
    assert_ok(atdb_kernel_launch(&gpu, ATDB_KERNEL_SPIN, ATDB_FP32, 1, &args, &err));
}

static void test_a_bad_cached_kernel_is_rebuilt(void **state)
{
    (void)state;
    atdb_path folder = test_temp_dir();
    glob_t found;
    atdb_hash name;
    char text[sizeof(atdb_hash_text)] = "";
    setenv("ATDB_CACHE_DIR", folder.text, 1);
    load_kernels();
    require(glob(test_path(&folder, "*.cubin").text, 0, NULL, &found) == 0 && found.gl_pathc == 1);
    memcpy(text, strrchr(found.gl_pathv[0], '/') + 1, sizeof text - 1);
    require(atdb_hash_parse(text, &name, NULL) == ATDB_OK);

    /* Cut short, which the checksum sees, and then whole but not a kernel, which only loading does.
     */
    char junk[64] = "junk";
    for (int whole = 0; whole < 2; whole++) {
        if (whole)
            atdb_kernel_cache_write(&name, &(atdb_image){junk, sizeof junk});
        else
            require(truncate(found.gl_pathv[0], 100) == 0);
        load_kernels();
        atdb_image image = atdb_kernel_cache_read(&name);
        assert_true(image.size > 1000);
        free(image.data);
    }
    globfree(&found);
    setenv("ATDB_CACHE_DIR", cache.text, 1);
}

static void test_ranges_are_right_at_every_size(void **state)
{
    (void)state;
    assert_int_equal(
        test_verify_every_size(
            "transa,transb,m,n,k,dtype\nT,N,16,1:20,16,bf16\nN,T,16,8,9:40,bf16\n", 100),
        20 + 32);
    assert_int_equal(test_verify_every_size("direction,n,c,h,w,k,r,s,pad,stride,layout,dtype\n"
                                            "wgrad,2,8,4:7,4:7,8,3,3,1,2,nhwc,bf16\n"
                                            "wgrad,1:5,8,9,9,8,3,3,1,1,nchw,fp16\n",
                                            100),
                     16 + 5);
    require(test_verify_every_size("transa,m,n,k,dtype\nT,250:270,64,64,bf16\n", 100) > 0);
}

static void test_every_interleaving_passes_verification(void **state)
{
    (void)state;
    test_interleavings_pass();
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_no_correct_product_is_rejected),
        cmocka_unit_test(test_no_correct_convolution_is_rejected),
        cmocka_unit_test(test_a_spoiled_output_is_rejected),
        cmocka_unit_test(test_every_padding_passes_verification),
        cmocka_unit_test(test_the_search_goes_beyond_the_heuristics),
        cmocka_unit_test(test_a_second_screen_undoes_a_throttled_one),
        cmocka_unit_test(test_compute_bound_problem_is_timed_between_other_work),
        cmocka_unit_test(test_a_bad_cached_kernel_is_rebuilt),
        cmocka_unit_test(test_ranges_are_right_at_every_size),
        cmocka_unit_test(test_every_interleaving_passes_verification),
    };
    return cmocka_run_group_tests(tests, use_standin, NULL);
}
