/* What keeps a store from filling its disk: the cap on records, and the limit on misses. */
#include "record/miss.h"
#include "server/limits.h"
#include "server/routes/routes.h"
#include "store/cap.h"
#include "store/internal.h"
#include "tests/support/managed.h"
#include "tests/support/messages.h"

#include <semaphore.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

enum { LARGE_BYTES = 100000, MISSES = 100000, REPORT_MISSES = 4000 };

static void start_capped(void)
{
    test_daemon_start(
        test_managed,
        TEST_LIST("--gpus", "none", "--tune-misses", "off", "--max-store-size", "1MiB"), NULL);
}

static uint64_t disk_bytes(void)
{
    struct stat info;
    require(stat(test_path(&test_managed->db, "data.mdb").text, &info) == 0);
    return (uint64_t)info.st_blocks * 512;
}

/* Ten of either fit. */
static test_sample large_result(int index)
{
    return (test_sample){test_gemm(1 + index, 1, 1), .padding = LARGE_BYTES};
}

static test_sample large_plan(int index)
{
    test_sample plan = test_plan_of_engine(index);
    plan.message->origin = test_record(test_arena(), large_result(0)).message->origin;
    return plan;
}

static bool is_held(test_sample sample)
{
    return test_answer_for(sample)->miss == ATDB__MISS__HIT;
}

static void test_plans_go_by_last_use_which_outlasts_a_restart(void **state)
{
    (void)state;
    start_capped();
    STORE(PLAIN_SAMPLE);
    for (int i = 0; i < 10; i++)
        assert_int_equal(test_upload(large_plan(i)).code, 200);
    require(is_held(large_plan(0)));
    test_daemon_stop(test_managed);
    start_capped();
    assert_int_equal(test_upload(large_plan(10)).code, 200);
    for (int i = 0; i <= 10; i++)
        assert_int_equal(is_held(large_plan(i)), i != 1 && i != 2);

    for (int i = 11; i < 100; i++)
        assert_int_equal(test_upload(large_plan(i)).code, 200);
    assert_in_range(disk_bytes(), 1, 3 << 20);
    require(is_held(PLAIN_SAMPLE) && is_held(large_plan(99)) && !is_held(large_plan(1)));
    assert_int_equal(test_upload(large_plan(1)).code, 200);
    require(is_held(large_plan(1)));
    ATDB(0, "verify");
}

static void test_results_displace_plans_and_are_then_refused(void **state)
{
    (void)state;
    start_capped();
    for (int i = 0; i < 5; i++)
        assert_int_equal(test_upload(large_plan(i)).code, 200);
    for (int i = 0; i < 10; i++)
        assert_int_equal(test_upload(large_result(i)).code, 200);
    test_assert_error(test_managed, test_upload(large_result(10)), 413, "--max-store-size");
    test_assert_error(test_managed, test_upload(large_plan(10)), 413, "cap of 1 MiB");
    assert_int_equal(test_health(test_managed)->records, 10);
    STORE(test_ban_of_tile(9, "still possible"));
    ATDB(0, "delete", "--hash", test_hash_of(large_result(0)));
    assert_int_equal(test_upload(large_result(10)).code, 200);
}

static void test_import_past_the_cap_is_refused_whole(void **state)
{
    (void)state;
    test_sample results[12];
    for (int i = 0; i < 12; i++)
        results[i] = large_result(i);
    start_capped();
    STORE(large_plan(0), large_plan(1), large_plan(2));
    const char *too_large = test_map_file("large.atdb", results, 12);
    assert_contains(ATDB(1, "import", too_large).err, "--max-store-size");
    assert_contains(ATDB(1, "import", too_large, "--dry-run").err, "--max-store-size");
    assert_int_equal(test_health(test_managed)->records, 3);
    assert_int_equal(test_import(test_managed, test_map(results, 9))->added, 9);
    assert_int_equal(test_import(test_managed, test_map(results, 9))->kept, 9);
    assert_int_equal(test_health(test_managed)->records, 9);
}

/* Waits for the next write to queue up behind it, and then makes the cap drop every plan. */
static atdb_status crowd_out_plans(atdb_txn *txn, void *begun, atdb_error *err)
{
    sem_post(begun);
    for (bool followed = false; !followed; usleep(1000)) {
        pthread_mutex_lock(&txn->store->mutex);
        followed = txn->store->first != NULL;
        pthread_mutex_unlock(&txn->store->mutex);
    }
    (void)err;
    atdb_store_set_cap(txn->store, 1);
    txn->filling = txn->admitted = true;
    return ATDB_OK;
}

static void leave_unawaited(atdb_write *write)
{
    (void)write;
}

static void test_deleting_passes_over_a_plan_that_the_cap_has_just_dropped(void **state)
{
    (void)state;
    atdb_error err;
    atdb_daemon daemon = {0};
    atdb_request request;
    sem_t begun;
    atdb_write crowding = {.change = crowd_out_plans, .context = &begun, .done = leave_unawaited};
    start_capped();
    STORE(PLAIN_SAMPLE, large_plan(0));
    test_daemon_stop(test_managed);
    assert_ok(atdb_store_open(test_managed->db.text, &daemon.store, &err));
    atdb_request_init(&request, &daemon, (atdb_caller){0});
    assert_ok(atdb_route_find(&request, "POST", "/v1/delete", &err));
    assert_ok(atdb_request_set_parameter(&request, "device", TEST_DEVICE, &err));

    sem_init(&begun, 0, 0);
    atdb_store_submit(daemon.store, &crowding);
    sem_wait(&begun);
    const atdb_status status = atdb_handle_delete(&request, &err);
    atdb_store_close(daemon.store);
    assert_int_equal(status, ATDB_OK);
    assert_contains(atdb_arena_copy(test_arena(), request.reply.body.data, request.reply.body.size),
                    "{\"records\":\"1\",");
    atdb_request_release(&request);
    start_capped();
    assert_int_equal(test_health(test_managed)->records, 0);
}

/* No two differ only in a size, so none are listed as a range. */
static void report_misses(int first)
{
    char *text = NULL;
    size_t size = 0;
    FILE *body = open_memstream(&text, &size);
    require(body);
    for (int m = first; m < first + REPORT_MISSES; m++)
        fprintf(body,
                "%s{" TEST_TARGET_JSON ",\"problem\":{\"gemm\":{\"m\":8,\"n\":8,\"k\":8,\"aType\":"
                "2,\"transA\":%s,\"smTarget\":%d}}}",
                m == first ? "{\"misses\":[" : ",", m % 2 ? "true" : "false", m / 2);
    fputs("]}", body);
    fclose(body);
    assert_int_equal(test_post(test_managed, "/v1/misses", text).code, 200);
    free(text);
}

static void test_one_off_misses_neither_fill_the_disk_nor_displace_anything(void **state)
{
    (void)state;
    start_capped();
    assert_int_equal(test_upload(large_plan(0)).code, 200);
    for (int sent = 0; sent < MISSES; sent += REPORT_MISSES)
        report_misses(1 + sent);
    const Atdb__MissList *kept = test_decode(test_managed, test_get(test_managed, "/v1/misses"),
                                             &atdb__miss_list__descriptor);
    assert_int_equal(kept->n_misses, ATDB_MAX_MISSES);
    assert_in_range(disk_bytes(), 1, 48 << 20);
    assert_int_equal(test_upload(PLAIN_SAMPLE).code, 200);
    require(is_held(large_plan(0)) && is_held(PLAIN_SAMPLE));
    ATDB(0, "verify");
}

static void test_deleting_small_records_makes_room(void **state)
{
    (void)state;
    start_capped();
    int64_t next = 1;
    for (long code = 200; code == 200; next += 200) {
        atdb_bytes map = test_map_of_gemms(next, 200);
        code = test_http(test_managed, (test_request){.path = "/v1/import", .body = map}).code;
        free((void *)map.data);
    }
    ATDB(0, "prune", "--cublaslt=13.1.0");
    assert_int_equal(test_import(test_managed, test_map_of_gemms(next, 2000))->added, 2000);
    test_daemon_stop(test_managed);
    start_capped();
    assert_int_equal(test_upload((test_sample){.problem = test_conv(1)}).code, 200);
    const test_sample too_large = {test_conv(2), .padding = 900000};
    assert_contains(test_upload(too_large).text, "past its cap");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        UNSTARTED_TEST(test_plans_go_by_last_use_which_outlasts_a_restart),
        UNSTARTED_TEST(test_results_displace_plans_and_are_then_refused),
        UNSTARTED_TEST(test_import_past_the_cap_is_refused_whole),
        UNSTARTED_TEST(test_deleting_passes_over_a_plan_that_the_cap_has_just_dropped),
        UNSTARTED_TEST(test_one_off_misses_neither_fill_the_disk_nor_displace_anything),
        UNSTARTED_TEST(test_deleting_small_records_makes_room),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
