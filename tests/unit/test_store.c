/* A real store: merging, growth, damage, and what it refuses to open. */
#include "problem/normalise.h"
#include "store/internal.h"
#include "store/record_counts.h"
#include "store/seeds.h"
#include "tests/support/check.h"
#include "tests/support/files.h"
#include "tests/support/samples.h"

#include <semaphore.h>
#include <stdatomic.h>
#include <unistd.h>

static atdb_path folder, data_file;
static atdb_store *store;
static atdb_arena arena = {.budget_bytes = (size_t)1 << 30};
static atdb_error err;

static int set_up(void **state)
{
    (void)state;
    atdb_path parent = test_temp_dir();
    folder = test_path(&parent, "not/yet/there");
    data_file = test_path(&folder, "data.mdb");
    assert_ok(atdb_store_open(folder.text, &store, &err));
    return 0;
}

static int close_store(void **state)
{
    (void)state;
    atdb_store_close(store);
    store = NULL;
    atdb_arena_free(&arena);
    return 0;
}

typedef struct merging {
    atdb_record record;
    atdb_merged outcome;
} merging;

static atdb_status merge_change(atdb_txn *txn, void *context, atdb_error *error)
{
    merging *m = context;
    atdb_arena scratch = ATDB_ARENA(ATDB_RECORD_ARENA_BYTES);
    atdb_status status = atdb_store_merge(txn, &scratch, &m->record, &m->outcome, error);
    atdb_arena_free(&scratch);
    return status;
}

static atdb_merged merge(test_sample sample)
{
    merging m = {.record = test_record(&arena, sample)};
    assert_ok(atdb_store_write(store, merge_change, &m, &err));
    return m.outcome;
}

static atdb_status get_key(const char *device, const atdb_key *key, atdb_record *out)
{
    atdb_txn txn;
    assert_ok(atdb_store_read_begin(store, &txn, &err));
    atdb_status status = atdb_store_get(&txn, &arena, device, key, out, &err);
    atdb_store_read_end(&txn);
    return status;
}

static atdb_status get(test_sample sample, atdb_record *out)
{
    atdb_record wanted = test_record(&arena, sample);
    return get_key(wanted.message->device, &wanted.key, out);
}

static uint64_t count(void)
{
    atdb_txn txn;
    uint64_t records = 0;
    assert_ok(atdb_store_read_begin(store, &txn, &err));
    assert_ok(atdb_store_count(&txn, &records, &err));
    atdb_store_read_end(&txn);
    return records;
}

static void test_merging_follows_the_rule_and_counts_live_records(void **state)
{
    atdb_record held;
    assert_int_equal(merge((test_sample){.unix_ms = 20}), ATDB_ADDED);
    assert_int_equal(merge((test_sample){.unix_ms = 20}), ATDB_KEPT);
    assert_int_equal(merge((test_sample){.unix_ms = 30}), ATDB_KEPT);
    assert_int_equal(merge((test_sample){.unix_ms = 10}), ATDB_REPLACED);
    assert_int_equal(count(), 1);
    assert_int_equal(merge((test_sample){.generation = 1, .deleted = true}), ATDB_REPLACED);
    assert_int_equal(merge((test_sample){.unix_ms = 5}), ATDB_KEPT);
    assert_int_equal(count(), 0);
    assert_int_equal(merge((test_sample){.generation = 2, .unix_ms = 40}), ATDB_REPLACED);

    close_store(state);
    assert_ok(atdb_store_open(folder.text, &store, &err));
    assert_ok(get((test_sample){0}, &held));
    assert_int_equal(held.message->origin->unix_ms, 40);
    assert_int_equal(count(), 1);
}

static void test_identifiers_of_every_length_stay_apart(void **state)
{
    (void)state;
    char device[ATDB_MAX_IDENTIFIER_BYTES + 1] = "";
    atdb_record held;
    for (size_t length = 1; length <= ATDB_MAX_IDENTIFIER_BYTES; length++) {
        device[length - 1] = 'x';
        assert_int_equal(get((test_sample){.device = device}, &held), ATDB_MISS);
        assert_int_equal(merge((test_sample){.device = device}), ATDB_ADDED);
        assert_ok(get((test_sample){.device = device}, &held));
    }
}

static void test_longest_key_is_found_and_an_equal_hash_is_not_enough(void **state)
{
    (void)state;
    const int64_t big = 1 << 19;
    test_sample sample = {.problem = test_gemm(big, big, big)};
    atdb_gemm *gemm = &sample.problem.gemm;
    gemm->batch = 2;
    gemm->stride_a = gemm->stride_b = gemm->stride_c = ATDB_STRIDE_SHARED;
    gemm->out_of_place = gemm->beta_nonzero = gemm->trans_a = gemm->trans_b = 1;
    gemm->epilogue = gemm->device_scalars = gemm->sm_target = 1;
    gemm->stride_d = 0;
    assert_ok(atdb_problem_normalise(&sample.problem, &err));
    atdb_record held;
    merge(sample);
    assert_ok(get(sample, &held));
    require(held.key.bytes.size > 127); /* so its length takes two bytes */

    atdb_key other = test_record(&arena, (test_sample){.problem = test_gemm(1, 1, 1)}).key;
    other.hash = test_record(&arena, (test_sample){.problem = test_gemm(2, 1, 1)}).key.hash;
    merge((test_sample){.problem = test_gemm(2, 1, 1)});
    assert_int_equal(get_key(TEST_DEVICE, &other, &held), ATDB_MISS);
}

typedef struct reader {
    pthread_t thread;
    atdb_key key;
    atomic_bool stop;
    unsigned failures;
} reader;

static void *keep_reading(void *context)
{
    reader *r = context;
    atdb_arena scratch = ATDB_ARENA(ATDB_RECORD_ARENA_BYTES);
    for (unsigned turn = 0; !r->stop && !r->failures; turn++) {
        atdb_txn txn;
        atdb_record held;
        r->failures +=
            (turn % 2 ? atdb_store_scan_begin : atdb_store_read_begin)(store, &txn, NULL);
        if (r->failures)
            break;
        r->failures += atdb_store_get(&txn, &scratch, TEST_DEVICE, &r->key, &held, NULL) != ATDB_OK;
        atdb_store_read_end(&txn);
        atdb_arena_free(&scratch);
    }
    return NULL;
}

static void test_store_grows_under_a_reader(void **state)
{
    (void)state;
    atdb_key key = test_record(&arena, (test_sample){0}).key;
    reader r = {.key = key};
    size_t first_map_bytes = store->map_bytes;
    merge((test_sample){0});
    require(pthread_create(&r.thread, NULL, keep_reading, &r) == 0);
    for (int m = 1; m <= 200; m++)
        merge((test_sample){.problem = test_gemm(m, 1, 1), .padding = 100000});
    r.stop = true;
    pthread_join(r.thread, NULL);
    assert_int_equal(r.failures, 0);
    assert_int_equal(count(), 201);
    assert_true(store->map_bytes >= 4 * first_map_bytes);
}

static sem_t gate, done;
static size_t commit_of[3];

static atdb_status wait_at_gate(atdb_txn *txn, void *context, atdb_error *error)
{
    (void)txn, (void)context, (void)error;
    sem_post(&done);
    sem_wait(&gate);
    return ATDB_OK;
}

static atdb_status merge_unless_deleted(atdb_txn *txn, void *context, atdb_error *error)
{
    const Atdb__Record *record = ((merging *)context)->record.message;
    commit_of[record->generation] = mdb_txn_id(txn->handle);
    ATDB_TRY(merge_change(txn, context, error));
    return atdb_record_is_live(record) ? ATDB_OK : atdb_fail(error, ATDB_ERR_INVALID, "refused");
}

static void note_done(atdb_write *write)
{
    (void)write;
    sem_post(&done);
}

/* Three writes that wait together; the second may be one that fails after writing. */
static void write_three(bool spoil, atdb_write *writes)
{
    merging merges[3];
    atdb_write blocker = {.change = wait_at_gate, .done = note_done};
    atdb_store_submit(store, &blocker);
    sem_wait(&done);
    for (int i = 0; i < 3; i++) {
        merges[i].record =
            test_record(&arena, (test_sample){.problem = test_gemm(1 + i, 1 + spoil, 1),
                                              .generation = (uint64_t)i,
                                              .deleted = spoil && i == 1});
        writes[i] = (atdb_write){merge_unless_deleted, &merges[i], .done = note_done};
        atdb_store_submit(store, &writes[i]);
    }
    sem_post(&gate);
    for (int i = 0; i < 4; i++)
        sem_wait(&done);
}

static void test_waiting_writes_share_a_commit_and_fail_alone(void **state)
{
    (void)state;
    atdb_write writes[3];
    atdb_record held;
    sem_init(&gate, 0, 0);
    sem_init(&done, 0, 0);
    write_three(false, writes);
    assert_int_equal(commit_of[0], commit_of[2]);
    write_three(true, writes);
    assert_int_equal(writes[0].status | writes[2].status, ATDB_OK);
    assert_string_equal(writes[1].error.message, "refused");
    assert_int_equal(count(), 5);
    assert_int_equal(get((test_sample){.problem = test_gemm(2, 2, 1)}, &held), ATDB_MISS);
}

static void test_damaged_value_is_noticed_and_can_be_replaced(void **state)
{
    size_t size = 0;
    atdb_record held;
    merge((test_sample){.padding = 32});
    close_store(state);
    char *data = test_read_file(data_file.text, &size);
    char *padding = memmem(data, size, "hhhhhhhh", 8);
    require(padding);
    *padding = 'i';
    test_write_file(data_file.text, data, size);
    free(data);

    assert_ok(atdb_store_open(folder.text, &store, &err));
    assert_int_equal(get((test_sample){0}, &held), ATDB_ERR_DAMAGED);
    assert_int_equal(merge((test_sample){.unix_ms = UINT64_MAX}), ATDB_REPLACED);
    assert_ok(get((test_sample){0}, &held));
    assert_int_equal(count(), 1);
}

static void assert_refused(atdb_status status, const char *cause)
{
    atdb_store *other = NULL;
    assert_int_equal(atdb_store_open(folder.text, &other, &err), status);
    assert_contains(err.message, cause);
    assert_contains(err.message, folder.text);
}

static void test_file_cut_short_is_refused(void **state)
{
    merge((test_sample){.padding = 100000});
    close_store(state);
    const off_t sizes[] = {100000, 8192, 5000, 100};
    for (size_t i = 0; i < ATDB_COUNT(sizes); i++) {
        require(truncate(data_file.text, sizes[i]) == 0);
        assert_refused(ATDB_ERR_DAMAGED, "data.mdb");
    }
}

static atdb_status claim_format_two(atdb_txn *txn, void *context, atdb_error *error)
{
    (void)context;
    MDB_val name = {strlen("format"), "format"};
    MDB_val value = {1, "2"};
    return atdb_store_check(mdb_put(txn->handle, store->tables[ATDB_TABLE_META], &name, &value, 0),
                            "writing", error);
}

static void test_open_folder_and_newer_format_are_refused_by_name(void **state)
{
    assert_refused(ATDB_ERR_BUSY, "another autotuned");
    assert_ok(atdb_store_write(store, claim_format_two, NULL, &err));
    close_store(state);
    assert_refused(ATDB_ERR_UNSUPPORTED, "it has format 2");
}

static void test_seeds_are_the_distinct_winners_of_the_nearest_like_problems(void **state)
{
    (void)state;
    atdb_problem transposed = test_gemm(100, 64, 64);
    transposed.gemm.trans_b = 1;
    merge((test_sample){.problem = transposed, .variant = 50});
    merge((test_sample){test_gemm(100, 64, 64), .device = "Another GPU", .variant = 51});
    merge((test_sample){test_gemm(100, 64, 64), .versions = {13, 130200, 0}, .variant = 52});
    merge((test_sample){test_gemm(100, 65, 64), .unsupported = true});
    merge((test_sample){test_conv(1), .variant = 53});
    for (uint32_t i = 0; i < 24; i++)
        merge((test_sample){test_gemm(101 + i, 64, 64), .variant = 1 + i / 2});

    Atdb__Task task = ATDB__TASK__INIT;
    atdb_key key = test_record(&arena, (test_sample){.problem = test_gemm(100, 64, 64)}).key;
    assert_ok(atdb_store_seed(store, &arena, TEST_DEVICE, &key, &task, &err));
    assert_int_equal(task.n_seeds, ATDB_MAX_SEEDS);
    for (size_t i = 0; i < task.n_seeds; i++)
        assert_int_equal(task.seeds[i]->lt->tile, 1 + i);

    key = test_record(&arena, (test_sample){.problem = test_conv(2)}).key;
    assert_ok(atdb_store_seed(store, &arena, TEST_DEVICE, &key, &task, &err));
    assert_int_equal(task.n_seeds, 1);
    assert_int_equal(task.seeds[0]->engine->index, 53);
}

int main(void)
{
#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, close_store)
    const struct CMUnitTest tests[] = {
        TEST(test_merging_follows_the_rule_and_counts_live_records),
        TEST(test_identifiers_of_every_length_stay_apart),
        TEST(test_longest_key_is_found_and_an_equal_hash_is_not_enough),
        TEST(test_store_grows_under_a_reader),
        TEST(test_waiting_writes_share_a_commit_and_fail_alone),
        TEST(test_damaged_value_is_noticed_and_can_be_replaced),
        TEST(test_file_cut_short_is_refused),
        TEST(test_open_folder_and_newer_format_are_refused_by_name),
        TEST(test_seeds_are_the_distinct_winners_of_the_nearest_like_problems),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
