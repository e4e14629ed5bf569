/* Which misses become ranges, for the shapes of real kinds of job. */
#include "problem/normalise.h"
#include "problem/range.h"
#include "record/convert.h"
#include "server/queue/families.h"
#include "tests/support/check.h"
#include "tests/support/messages.h"
#include "tests/support/samples.h"

enum { MOST_MISSES = 4096, STEPS = 30, HEADS = 48 };

/* The outputs of the layers that read the hidden state, in three models that are 4,096 wide. */
static const int64_t widths[] = {1024, 4096, 11008, 12288, 14336, 32000, 128256, 151936};

static int start(void **state)
{
    Atdb__MissList *list = *state = test_message(&atdb__miss_list__descriptor, "{}");
    list->misses = atdb_arena_alloc(test_arena(), MOST_MISSES, sizeof(Atdb__MissedProblem *));
    return list->misses ? 0 : -1;
}

static void miss_batch(void **state, int64_t m, int64_t n, int64_t k, int64_t batch)
{
    Atdb__MissList *list = *state;
    const atdb_problem like = test_gemm(1, 1, 1);
    atdb_problem problem;
    atdb_key key;
    atdb_error err;
    assert_ok(atdb_problem_resize(&like, &(atdb_sizes){{m, n, k, batch}}, &problem, &err));
    assert_ok(atdb_key_make(test_arena(), TEST_VERSIONS, &problem, &key, &err));
    require(list->n_misses < MOST_MISSES);
    Atdb__MissedProblem *missed = list->misses[list->n_misses++] =
        test_message(&atdb__missed_problem__descriptor, "{'device':'" TEST_DEVICE "','count':8}");
    missed->versions = key.message->versions;
    missed->problem = key.message->problem;
}

static void miss(void **state, int64_t m, int64_t n, int64_t k)
{
    miss_batch(state, m, n, k, 1);
}

/* Each differs from the others, and all lie from 200 to 1,999. */
static int64_t length_at(int64_t step)
{
    return 200 + step * 613 % 1800;
}

static size_t fold(void **state)
{
    Atdb__MissList *list = *state;
    atdb_error err;
    assert_ok(atdb_misses_fold_families(test_arena(), list, &err));
    return list->n_misses;
}

/* How many of the folded misses vary in just those sizes, as "mk"; "" counts the single ones. */
static size_t varying_in(void **state, const char *sizes)
{
    const Atdb__MissList *list = *state;
    uint32_t axes = 0;
    for (unsigned axis = 0; axis < ATDB_AXES; axis++)
        axes |= (uint32_t)(strchr(sizes, "mnkb"[axis]) != NULL) << axis;
    size_t count = 0;
    for (size_t i = 0; i < list->n_misses; i++) {
        atdb_problem problem;
        atdb_error err;
        assert_ok(atdb_problem_decode(list->misses[i]->problem, &problem, &err));
        count += atdb_range_axes(&problem) == axes;
    }
    return count;
}

static void miss_three_models(void **state, int64_t tokens)
{
    for (size_t i = 0; i < ATDB_COUNT(widths); i++)
        miss(state, widths[i], tokens, 4096);
    for (size_t i = 2; i < 5; i++)
        miss(state, 4096, tokens, widths[i]);
}

static void test_fixed_shapes_of_several_models_stay_single(void **state)
{
    miss_three_models(state, 4096);
    assert_int_equal(fold(state), 11);
    assert_int_equal(varying_in(state, ""), 11);
}

static void test_each_layer_of_several_models_gets_its_own_range(void **state)
{
    for (int64_t step = 0; step < STEPS; step++)
        miss_three_models(state, 2 * length_at(step));
    assert_int_equal(fold(state), 11);
    assert_int_equal(varying_in(state, "n"), 11);
}

/* At any one number of tokens, these widths would pass for a size that varies. */
static void test_a_miss_joins_its_largest_family(void **state)
{
    static const int64_t odd_widths[] = {768, 1000, 2304, 3129, 10000};
    for (int64_t step = 0; step < STEPS; step++)
        for (size_t i = 0; i < ATDB_COUNT(odd_widths); i++)
            miss(state, odd_widths[i], length_at(step), 768);
    assert_int_equal(fold(state), 5);
    assert_int_equal(varying_in(state, "n"), 5);
}

static void test_the_gemms_of_eager_attention_keep_their_head_size(void **state)
{
    for (int64_t step = 0; step < STEPS; step++) {
        miss_batch(state, length_at(step), length_at(step), 64, HEADS);
        miss_batch(state, 64, length_at(step), length_at(step), HEADS);
    }
    assert_int_equal(fold(state), 2);
    assert_int_equal(varying_in(state, "mn"), 1);
    assert_int_equal(varying_in(state, "nk"), 1);
}

static void test_a_full_grid_of_two_lengths_is_one_range(void **state)
{
    for (int64_t queries = 2; queries <= 40; queries++)
        for (int64_t keys = 20; keys <= 80; keys++)
            miss_batch(state, keys, queries, 64, HEADS);
    assert_int_equal(fold(state), 1);
    assert_int_equal(varying_in(state, "mn"), 1);
}

static void test_batches_of_generation_are_not_taken_for_layers(void **state)
{
    static const int64_t batches[] = {3, 5, 9, 14, 22, 31};
    for (size_t i = 0; i < ATDB_COUNT(batches); i++)
        for (int64_t cached = 100; cached < 124; cached++)
            miss_batch(state, cached, 1, 64, 12 * batches[i]);
    assert_int_equal(fold(state), 1);
    assert_int_equal(varying_in(state, "mb"), 1);
}

static void test_many_padded_lengths_are_a_range(void **state)
{
    for (int64_t tokens = 1024; tokens <= 8192; tokens += 1024)
        miss(state, 4096, tokens, 4096);
    assert_int_equal(fold(state), 1);
    assert_int_equal(varying_in(state, "n"), 1);
}

static void test_powers_of_two_stay_single(void **state)
{
    for (int64_t tokens = 1; tokens <= 512; tokens *= 2)
        miss(state, 4096, tokens, 4096);
    assert_int_equal(fold(state), 10);
    assert_int_equal(varying_in(state, ""), 10);
}

static void test_three_close_numbers_of_tokens_are_a_range_but_three_widths_are_not(void **state)
{
    static const int64_t close[] = {11008, 12288, 14336};
    for (size_t i = 0; i < ATDB_COUNT(close); i++) {
        miss(state, 768, close[i], 3072);
        miss(state, close[i], 2048, 4096);
    }
    assert_int_equal(fold(state), 4);
    assert_int_equal(varying_in(state, "n"), 1);
    assert_int_equal(varying_in(state, ""), 3);
}

static void test_a_length_that_follows_the_tokens_varies_with_them(void **state)
{
    for (int64_t length = 256; length <= 384; length += 64)
        miss_batch(state, length, length, 64, HEADS);
    assert_int_equal(fold(state), 1);
    assert_int_equal(varying_in(state, "mn"), 1);
}

static void test_small_batches_share_the_range_of_a_length(void **state)
{
    for (int64_t step = 0; step < STEPS; step++)
        miss_batch(state, length_at(step), 1, 64, HEADS * (1 + step % 3));
    assert_int_equal(fold(state), 1);
    assert_int_equal(varying_in(state, "mb"), 1);
}

static void test_a_last_small_batch_does_not_widen_a_range(void **state)
{
    for (int64_t step = 0; step < STEPS; step++)
        miss_batch(state, length_at(step), 1, 64, step ? HEADS : HEADS / 2);
    assert_int_equal(fold(state), 2);
    assert_int_equal(varying_in(state, "m"), 1);
}

/* The experts of a mixture get few tokens far more often than many. */
static void test_only_a_size_with_a_large_share_of_the_calls_stays_beside_its_range(void **state)
{
    const Atdb__MissList *list = *state;
    for (int64_t tokens = 1; tokens <= 200; tokens++) {
        miss(state, 1408, tokens, 2048);
        list->misses[tokens - 1]->count = tokens == 64 ? 2000 : tokens <= 30 ? 100 : 4;
    }
    assert_int_equal(fold(state), 2);
    assert_int_equal(list->misses[1]->count, 2000);
}

#define TEST(name) cmocka_unit_test_setup(name, start)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(test_fixed_shapes_of_several_models_stay_single),
        TEST(test_each_layer_of_several_models_gets_its_own_range),
        TEST(test_a_miss_joins_its_largest_family),
        TEST(test_the_gemms_of_eager_attention_keep_their_head_size),
        TEST(test_a_full_grid_of_two_lengths_is_one_range),
        TEST(test_batches_of_generation_are_not_taken_for_layers),
        TEST(test_many_padded_lengths_are_a_range),
        TEST(test_powers_of_two_stay_single),
        TEST(test_three_close_numbers_of_tokens_are_a_range_but_three_widths_are_not),
        TEST(test_a_length_that_follows_the_tokens_varies_with_them),
        TEST(test_small_batches_share_the_range_of_a_length),
        TEST(test_a_last_small_batch_does_not_widen_a_range),
        TEST(test_only_a_size_with_a_large_share_of_the_calls_stays_beside_its_range),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
