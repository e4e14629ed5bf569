/* Encoded graphs at other lengths, and the plans of a block. */
#include "problem/encoded_graph.h"
#include "record/plan_block.h"
#include "tests/support/check.h"

#include <cudnn.h>
#include <stdlib.h>

static atdb_arena arena;

static int open_arena(void **state)
{
    (void)state;
    arena = ATDB_ARENA(ATDB_RECORD_ARENA_BYTES);
    return 0;
}

static int close_arena(void **state)
{
    (void)state;
    atdb_arena_free(&arena);
    return 0;
}

/* A graph of one tensor: attention's scores, with 16 heads. */
typedef struct __attribute__((packed)) graph {
    uint32_t root[2], children[3], tensor[2];
    uint32_t sizes_head[3];
    int64_t sizes[3];
    uint32_t strides_head[3];
    int64_t strides[3];
    uint32_t uid_head[3];
    int64_t uid;
} graph;

static graph scores(int64_t length)
{
    return (graph){{CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR, 1},
                   {CUDNN_ATTR_OPERATIONGRAPH_OPS, CUDNN_TYPE_BACKEND_DESCRIPTOR, 1},
                   {CUDNN_BACKEND_TENSOR_DESCRIPTOR, 3},
                   {CUDNN_ATTR_TENSOR_DIMENSIONS, CUDNN_TYPE_INT64, 3},
                   {16, length, length},
                   {CUDNN_ATTR_TENSOR_STRIDES, CUDNN_TYPE_INT64, 3},
                   {length * length, length, 1},
                   {CUDNN_ATTR_TENSOR_UNIQUE_ID, CUDNN_TYPE_INT64, 1},
                   10002};
}

static int64_t length_of(const graph *g, size_t size)
{
    return atdb_graph_length((atdb_bytes){(const uint8_t *)g, size});
}

static void test_resizing_changes_only_sizes_and_strides(void **state)
{
    (void)state;
    graph resized = scores(5001); /* which divides the uid */
    const graph wanted = scores(8192);
    assert_int_equal(length_of(&resized, sizeof resized), 5001);
    assert_true(atdb_graph_resize((uint8_t *)&resized, sizeof resized, 5001, 8192));
    assert_memory_equal(&resized, &wanted, sizeof wanted);
    assert_false(atdb_graph_resize((uint8_t *)&resized, sizeof resized, 1 << 7, INT32_MAX));
}

static void test_only_a_whole_graph_of_numbers_has_a_length(void **state)
{
    (void)state;
    const graph whole[2] = {scores(5001)};
    for (size_t size = 0; size < sizeof whole; size++)
        assert_int_equal(length_of(whole, size), size == sizeof *whole ? 5001 : 0);

    graph changed[] = {*whole, *whole, *whole, *whole, *whole};
    changed[0].root[0] = CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR;
    changed[1].tensor[0] = CUDNN_BACKEND_CONVOLUTION_DESCRIPTOR;
    changed[2].uid_head[1] = CUDNN_TYPE_VOID_PTR;
    changed[3].uid_head[1] = CUDNN_TYPE_CHAR;
    changed[3].uid_head[2] = sizeof whole->uid;
    changed[4].sizes_head[2] = UINT32_MAX;
    for (size_t i = 0; i < ATDB_COUNT(changed); i++)
        assert_int_equal(length_of(&changed[i], sizeof *changed), 0);
}

enum { JSON_BYTES = 100000 };

/* Bytes that do not compress, and that differ only at the start among plans of one kernel. */
static atdb_bytes plan_with(unsigned kernel, uint32_t length)
{
    static uint8_t json[JSON_BYTES];
    for (size_t i = 0; i < sizeof json; i++)
        json[i] = (uint8_t)(rand_r(&kernel) >> 8);
    memcpy(json, &length, sizeof length);
    return (atdb_bytes){json, sizeof json};
}

static atdb_hash hash_for(uint32_t length)
{
    return atdb_hash_of((atdb_bytes){(const uint8_t *)&length, sizeof length});
}

static atdb_status add(Atdb__Plan *block, unsigned kernel, uint32_t length)
{
    const atdb_hash hash = hash_for(length);
    return atdb_block_add(&arena, block, &hash, plan_with(kernel, length), NULL);
}

static atdb_status extract(const Atdb__Plan *block, uint32_t length, atdb_bytes *out)
{
    const atdb_hash hash = hash_for(length);
    return atdb_block_extract(&arena, block, &hash, out, NULL);
}

static void test_each_kernel_is_stored_once(void **state)
{
    (void)state;
    Atdb__Plan block = ATDB__PLAN__INIT;
    atdb_bytes json = {0};
    for (uint32_t length = 0; length < 100; length++)
        assert_int_equal(add(&block, length % 3, length), ATDB_OK);
    assert_true(protobuf_c_message_get_packed_size(&block.base) < 3.2 * JSON_BYTES);
    for (uint32_t length = 0; length < 100; length++) {
        assert_int_equal(extract(&block, length, &json), ATDB_OK);
        assert_int_equal(atdb_bytes_compare(json, plan_with(length % 3, length)), 0);
    }
    assert_int_equal(extract(&block, 100, &json), ATDB_MISS);
}

static void test_plans_with_a_kernel_each_make_no_block(void **state)
{
    (void)state;
    Atdb__Plan block = ATDB__PLAN__INIT;
    for (uint32_t length = 0; length < 6; length++)
        assert_int_equal(add(&block, length, length), ATDB_OK);
    assert_int_equal(add(&block, 6, 6), ATDB_ERR_UNSUPPORTED);
}

static void test_damage_is_found(void **state)
{
    (void)state;
    Atdb__Plan block = ATDB__PLAN__INIT;
    assert_int_equal(add(&block, 0, 1), ATDB_OK);
    assert_int_equal(add(&block, 1, 2), ATDB_OK);
    assert_int_equal(atdb_block_finish(&arena, &block, NULL), ATDB_OK);
    uint8_t *const places[] = {block.bases[1].data, block.entries[0]->hash.data,
                               block.entries[1]->zstd.data,
                               (uint8_t *)&block.entries[0]->base_index};
    for (size_t i = 0; i < ATDB_COUNT(places); i++) {
        assert_int_equal(atdb_block_check(&block, NULL), ATDB_OK);
        *places[i] ^= 1;
        assert_int_equal(atdb_block_check(&block, NULL), ATDB_ERR_DAMAGED);
        *places[i] ^= 1;
    }
    block.bases[0].data[JSON_BYTES / 2] ^= 1;
    assert_int_equal(extract(&block, 1, &(atdb_bytes){0}), ATDB_ERR_DAMAGED);
}

static void test_key_of_a_block_is_checked(void **state)
{
    (void)state;
    graph placeholder = scores(ATDB_PLACEHOLDER_LENGTH);
    Atdb__PlanKey key = ATDB__PLAN_KEY__INIT;
    key.graph = (ProtobufCBinaryData){sizeof placeholder, (uint8_t *)&placeholder};
    const struct {
        uint32_t step, first;
        atdb_status status;
    } cases[] = {{1, 4096, ATDB_OK},
                 {64, 0, ATDB_OK},
                 {1, 3072, ATDB_ERR_INVALID},
                 {2, 4096, ATDB_ERR_INVALID},
                 {8, 4096, ATDB_ERR_INVALID},
                 {0, 4096, ATDB_ERR_INVALID},
                 {1, 1 << 19, ATDB_ERR_INVALID}};
    for (size_t i = 0; i < ATDB_COUNT(cases); i++) {
        key.length_step = cases[i].step;
        key.first_length = cases[i].first;
        assert_int_equal(atdb_block_check_key(&key, NULL), cases[i].status);
    }
    key.first_length = 4096;
    placeholder = scores(5001);
    assert_int_equal(atdb_block_check_key(&key, NULL), ATDB_ERR_INVALID);
}

static atdb_key key_of_plan(int64_t length)
{
    static Atdb__EngineConfig engine = ATDB__ENGINE_CONFIG__INIT;
    const graph g = scores(length);
    Atdb__Problem problem = ATDB__PROBLEM__INIT;
    problem.kind_case = ATDB__PROBLEM__KIND_PLAN;
    problem.plan = atdb_message_new(&arena, &atdb__plan_key__descriptor);
    require(problem.plan);
    problem.plan->graph = (ProtobufCBinaryData){sizeof g, atdb_arena_copy(&arena, &g, sizeof g)};
    problem.plan->engine = &engine;
    atdb_error err;
    atdb_key key;
    assert_ok(
        atdb_key_of_problem(&arena, (atdb_versions){13, 130100, 91900}, &problem, &key, &err));
    return key;
}

static atdb_key key_of_block(uint32_t length, uint32_t step)
{
    const atdb_key plan = key_of_plan(length);
    atdb_error err;
    atdb_key key;
    assert_ok(atdb_block_key(&arena, &plan, length, step, &key, &err));
    return key;
}

static bool are_equal(atdb_key a, atdb_key b)
{
    return memcmp(&a.hash, &b.hash, sizeof a.hash) == 0;
}

static void test_lengths_of_one_block_share_its_key(void **state)
{
    (void)state;
    const atdb_key block = key_of_block(8192, 1);
    assert_true(are_equal(block, key_of_block(9215, 1)));
    assert_false(are_equal(block, key_of_block(9216, 1)));
    assert_false(are_equal(block, key_of_block(8192, 8)));

    atdb_error err;
    atdb_key member;
    assert_ok(atdb_block_member_key(&arena, &block, 9000, &member, &err));
    assert_true(are_equal(member, key_of_plan(9000)));
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, open_arena, close_arena)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(test_resizing_changes_only_sizes_and_strides),
        TEST(test_only_a_whole_graph_of_numbers_has_a_length),
        TEST(test_each_kernel_is_stored_once),
        TEST(test_plans_with_a_kernel_each_make_no_block),
        TEST(test_damage_is_found),
        TEST(test_key_of_a_block_is_checked),
        TEST(test_lengths_of_one_block_share_its_key),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
