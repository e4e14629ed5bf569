/* A whole job under `atdb run`: its threads and processes, its recordings, and what becomes of it
 * when our side fails. */
#include "base/clock.h"
#include "ipc/protocol.h"
#include "ipc/socket.h"
#include "preload/torch.h"
#include "tests/support/job.h"
#include "tests/support/proc.h"

#include <glob.h>
#include <signal.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/mount.h>
#include <unistd.h>

#define GEMM "gemm m=16 n=8 k=16"
#define LINEAR "linear m=16 n=8 k=16"
#define CONV "conv size=4"
#define ALL_WITH(options) GEMM options, LINEAR options, CONV options, "attention" options
#define ALL ALL_WITH("")

static const char *file_named(void **state, const char *name)
{
    test_daemon *daemon = *state;
    return test_format(daemon, "%s/%s", daemon->folder.text, name);
}

/* `times` over, all of ALL ran as tuned or saved, with `words` in each launch's line. */
static void assert_all_steered(const test_ran *ran, size_t times, const char *words)
{
    test_assert_logged(ran, 2 * times, test_format(ran->daemon, "matmul algo=71 %s", words));
    test_assert_logged(ran, times, test_format(ran->daemon, "execute engine=5 %s", words));
    test_assert_logged(ran, times, test_format(ran->daemon, "execute engine=8 %s", words));
    test_assert_logged(ran, 0, "compile");
    test_assert_summary(ran, "{'hits':3,'misses':0,'fallbacks':0,'plans_restored':1}");
}

static char *output_of(const char *script)
{
    atdb_path library = test_built("lib/libatdb_preload.so");
    test_output output = test_run((test_command){
        .argv = TEST_LIST("sh", "-c", script, library.text), .env = TEST_LIST("LC_ALL=C")});
    free(output.err);
    return output.out;
}

static void test_library_takes_next_to_nothing_from_each_threads_stack(void **state)
{
    (void)state;
    char *bytes = output_of("readelf -lW \"$0\" | awk '$1 == \"TLS\" { print $6 }'");
    assert_in_range(strtoul(bytes, NULL, 16), 1, 64);
    free(bytes);
}

static void test_library_needs_only_libc_and_exports_only_what_it_intercepts(void **state)
{
    (void)state;
    char *needed = output_of("readelf -d \"$0\" | grep -Eo '(NEEDED|R[UN]*PATH).*' | grep -o "
                             "'\\[.*' | grep -Ev 'lib(dl|pthread)'");
    char *exported = output_of("nm -D --defined-only \"$0\" | cut -d' ' -f3 | xargs");
    assert_string_equal(needed, "[libc.so.6]\n");
    assert_string_equal(
        exported,
        "_Exit " ATDB_TORCH_CAN_USE_CUDNN
        " __asan_default_options _exit atdb_preload_ask_about_artifact atdb_preload_load_xla "
        "atdb_preload_save_xla "
        "cublasDestroy_v2 cublasDgemmStridedBatched cublasDgemm_v2 cublasGemmEx "
        "cublasGemmStridedBatchedEx "
        "cublasLtMatmul cublasLtMatmulAlgoGetHeuristic cublasLtMatmulAlgoGetHeuristicForStream "
        "cublasSetStream_v2 cublasSetWorkspace_v2 "
        "cublasSgemmStridedBatched cublasSgemm_v2 cudnnBackendCreateDescriptor "
        "cudnnBackendDestroyDescriptor "
        "cudnnBackendExecute cudnnBackendFinalize cudnnBackendGetAttribute "
        "cudnnBackendPopulateCudaGraph "
        "cudnnBackendSetAttribute cudnnBackendUpdateCudaGraph "
        "cudnnGetExecutionPlanWorkspaceSize\n");
    free(needed);
    free(exported);
}

static void test_program_that_is_linked_to_the_libraries_is_steered(void **state)
{
    test_ran ran = RUN_JOB(STEPS(ALL), .linked = true);
    assert_all_steered(&ran, 1, "gpu=0");
}

static void test_threads_on_two_devices_are_steered(void **state)
{
    test_ran ran =
        RUN_JOB(STEPS(ALL_WITH(" threads=8 devices=2 stream=1 repeat=20")), ENV("STANDIN_GPUS=2"));
    assert_all_steered(&ran, 80, "stream=own gpu=0");
    assert_all_steered(&ran, 80, "stream=own gpu=1");
}

static void test_first_calls_may_come_during_a_capture(void **state)
{
    test_ran ran = RUN_JOB(STEPS(ALL_WITH(" capture=1")));
    assert_all_steered(&ran, 1, "stream=capturing");
    test_job_assert_untouched(*state, (test_job){STEPS(ALL_WITH(" capture=1 type=fp16"))});
}

static void test_forked_and_started_children_are_steered(void **state)
{
    test_ran ran = RUN_JOB(STEPS("fork", GEMM, "fork", LINEAR, CONV, "attention", "fork", GEMM));
    test_assert_logged(&ran, 2 + 4 + 8, "matmul algo=71");
    test_assert_logged(&ran, 4, "execute engine=5");
    test_assert_logged(&ran, 4, "restore");
    ran = RUN_JOB(STEPS(ALL), .launcher = TEST_LIST(
                                  "sh", "-c", "\"$@\" & \"$@\" & \"$@\"; wait; exec true", "sh"));
    assert_all_steered(&ran, 3, "gpu=0");
}

/* Steps that stop a job, until the test lets it go on. */
typedef struct gate {
    const char *reached, *opened;
    const char *arrive, *wait;
} gate;

static gate new_gate(void **state)
{
    static unsigned gates;
    const char *name = test_format(*state, "gate-%u", gates++);
    gate made = {file_named(state, name), test_format(*state, "%s-open", file_named(state, name)),
                 NULL, NULL};
    made.arrive = test_format(*state, "touch path=%s", made.reached);
    made.wait = test_format(*state, "await path=%s", made.opened);
    return made;
}

static void await_arrival(const gate *at)
{
    for (unsigned long deadline_ms = 0; access(at->reached, F_OK) != 0;)
        test_keep_waiting(&deadline_ms, "the job to reach its gate");
}

static void open_and_finish(const gate *at, test_ran *ran)
{
    test_write_text(at->opened, "");
    test_job_finish(ran);
}

static void test_ranks_agree_while_tuning_goes_on(void **state)
{
#define LATE "gemm m=24 n=8 k=16", "conv size=5"
    gate at = new_gate(state);
    test_ran ran = START_JOB(
        STEPS(LATE),
        .launcher = TEST_LIST(
            "sh", "-c", "a=$1 w=$2; shift 2; RANK=0 \"$@\" \"$a\" \"$w\" && RANK=1 exec \"$@\"",
            "sh", at.arrive, at.wait));
    await_arrival(&at);
    RUN_JOB(STEPS(LATE));
    test_job_tune_misses(*state);
    open_and_finish(&at, &ran);
    test_assert_logged(&ran, 2, "matmul algo=6");
    test_assert_logged(&ran, 2, "execute engine=1");
    ran = RUN_JOB(STEPS(LATE));
    test_assert_summary(&ran, "{'hits':2,'misses':0}");
}

static void test_child_left_in_the_background_is_steered_from_its_first_call(void **state)
{
    const gate start = new_gate(state);
    const gate end = new_gate(state);
    test_ran ran = RUN_JOB(STEPS(start.wait, GEMM, end.arrive),
                           .launcher = TEST_LIST("sh", "-c", "\"$@\" >/dev/null 2>&1 &", "sh"));
    usleep(300000); /* long enough for a helper with nobody to wait for to leave */
    test_write_text(start.opened, "");
    await_arrival(&end);
    char *log = test_read_file(ran.log_path, NULL);
    assert_int_equal(test_standin_count(log, "matmul algo=71"), 1);
    free(log);
}

static void test_disabled_job_is_untouched(void **state)
{
    test_ran ran = test_job_assert_untouched(
        *state, (test_job){STEPS(ALL), ENV("ATDB_DISABLE=1"), FLAGS("--strict")});
    assert_string_equal(ran.err, "");
    test_job_assert_untouched(
        *state, (test_job){STEPS(ALL), .launcher = TEST_LIST("env", "ATDB_DISABLE=1")});
}

static void test_recording_replays_with_no_daemon_and_strictly(void **state)
{
    const char *map = file_named(state, "job.atdb");
    const char *absent = test_format(*state, "ATDB_SERVER=unix:%s", file_named(state, "absent"));
    test_ran recorded = RUN_JOB(STEPS(ALL), FLAGS("--record", map));
    test_ran replayed = RUN_JOB(STEPS(ALL), FLAGS("--map", map, "--strict"), ENV(absent));
    assert_all_steered(&replayed, 1, "gpu=0");
    assert_string_equal(replayed.out, recorded.out);
    assert_string_equal(test_job_digest(&replayed), test_job_digest(&recorded));

    RUN_JOB(STEPS(GEMM, "attention uid=50"), FLAGS("--record", map));
    replayed = RUN_JOB(STEPS(GEMM, "attention uid=50"), FLAGS("--map", map, "--strict"));
    test_assert_logged(&replayed, 1, "restore");

    RUN_JOB(STEPS(ALL), FLAGS("--record", map), ENV(absent));
    replayed = RUN_JOB(STEPS(ALL), FLAGS("--map", map, "--strict"));
    assert_string_equal(test_job_digest(&replayed), test_job_digest(&recorded));

    map = file_named(state, "other.atdb");
    RUN_JOB(STEPS(GEMM), FLAGS("--record", map));
    test_job_assert_untouched(*state, (test_job){STEPS(LINEAR, CONV), FLAGS("--map", map)});
}

static void test_strict_fails_on_any_miss_or_fallback(void **state)
{
    const char *const *steps = TEST_LIST(GEMM " k=24", LINEAR " k=24", CONV " n=1",
                                         "attention uid=60", LINEAR " algo=own");
    for (; *steps; steps++) {
        test_ran ran =
            RUN_JOB(STEPS(GEMM, *steps), FLAGS("--strict"), .status = ATDB_STRICT_EXIT_STATUS);
        assert_contains(ran.err, steps[1] ? "--strict: a miss" : "--strict: a fallback");
    }
    assert_contains(
        RUN_JOB(STEPS("attention uid=60"), FLAGS("--strict"), .status = ATDB_STRICT_EXIT_STATUS)
            .err,
        "a miss for the cuDNN plan of a call; a run without --strict saves it");
    RUN_JOB(STEPS(GEMM), FLAGS("--strict"), ENV("STANDIN_FAULT=refused"),
            .status = ATDB_STRICT_EXIT_STATUS);
    RUN_JOB(STEPS(CONV), FLAGS("--strict"), ENV("STANDIN_FAULT=refused"),
            .status = ATDB_STRICT_EXIT_STATUS);
}

static void test_absent_or_stopped_daemon_leaves_the_defaults(void **state)
{
    test_daemon *daemon = *state;
    const char *absent = test_format(daemon, "ATDB_SERVER=unix:%s", file_named(state, "absent"));
    test_ran ran = test_job_assert_untouched(daemon, (test_job){STEPS(ALL), ENV(absent)});
    test_assert_summary(&ran, "{'misses_by_reason':{'unreachable':3}}");

    /* Waiting once for each shape would outlast the test's patience. */
    test_suspend(daemon->process.pid);
    ran = RUN_JOB(STEPS(GEMM " shapes=200"));
    require(kill(daemon->process.pid, SIGCONT) == 0);
    test_assert_logged(&ran, 200, "classic");
}

static bool file_has(const char *folder, const char *name, const char *part)
{
    char text[4096];
    snprintf(text, sizeof text, "%s/%s", folder, name);
    FILE *file = fopen(text, "re");
    size_t size = file ? fread(text, 1, sizeof text, file) : 0;
    if (file)
        fclose(file);
    return memmem(text, size, part, strlen(part));
}

/* The helper keeps the command line of its `atdb run`, and no other has this gate in that. */
static pid_t helper_at(const gate *at)
{
    glob_t processes;
    pid_t found = 0;
    require(glob("/proc/[0-9]*", GLOB_NOSORT, NULL, &processes) == 0);
    for (char **folder = processes.gl_pathv; *folder; folder++)
        if (file_has(*folder, "comm", "atdb-helper") && file_has(*folder, "cmdline", at->wait))
            found = (pid_t)strtol(*folder + strlen("/proc/"), NULL, 10);
    globfree(&processes);
    require(found > 1);
    return found;
}

static void test_job_outlasts_a_killed_or_stopped_helper_and_keeps_its_answers(void **state)
{
    for (int stopped = 0; stopped <= 1; stopped++) {
        gate at = new_gate(state);
        test_ran ran =
            START_JOB(STEPS(GEMM, CONV, at.arrive, at.wait, ALL, GEMM " k=32 shapes=200"),
                      ENV("ATDB_WAIT_MS=2000"));
        await_arrival(&at);
        pid_t helper = helper_at(&at);
        if (stopped)
            test_suspend(helper);
        else
            require(kill(helper, SIGKILL) == 0);
        open_and_finish(&at, &ran);
        require(!stopped || kill(helper, SIGKILL) == 0);
        test_assert_logged(&ran, 2, "matmul algo=71");
        test_assert_logged(&ran, 2, "execute engine=5");
        test_assert_logged(&ran, 200, "classic k=32");
    }
}

/* Plays a helper that takes one request, sends `bytes` of its reply and hangs up. */
static void reply_in_part(int listener, const atdb_ipc_reply *reply, size_t bytes)
{
    atdb_error err;
    atdb_ipc_request request;
    int fd = -1;
    int counters = memfd_create("counters", MFD_CLOEXEC);
    require(ftruncate(counters, sizeof(atdb_ipc_counters)) == 0);
    for (unsigned long deadline_ms = 0; atdb_ipc_accept(listener, counters, &fd, NULL) != ATDB_OK;)
        test_keep_waiting(&deadline_ms, "the job to connect");
    uint64_t deadline_ms = atdb_monotonic_ms() + TEST_PATIENCE_MS;
    assert_ok(atdb_ipc_receive(fd, &request, sizeof request, deadline_ms, &err));
    char *graph = malloc(request.graph_bytes + 1);
    assert_ok(atdb_ipc_receive(fd, graph, request.graph_bytes, deadline_ms, &err));
    assert_ok(atdb_ipc_send(fd, reply, bytes, deadline_ms, &err));
    free(graph);
    close(fd);
    close(counters);
}

static void test_helper_that_is_absent_or_dies_mid_reply_leaves_the_defaults(void **state)
{
    static const struct {
        const char *step;
        atdb_ipc_reply reply;
        size_t bytes;
    } cases[] = {{GEMM, {.count = 1}, sizeof(atdb_ipc_reply) / 2},
                 {CONV, {.count = 1}, sizeof(atdb_ipc_reply) - 1},
                 {GEMM, {.count = UINT32_MAX, .slot = UINT32_MAX}, sizeof(atdb_ipc_reply)},
                 {"attention", {.plan_bytes = 100}, sizeof(atdb_ipc_reply)}};
    atdb_error err;
    int listener = -1;
    const char *name = test_format(*state, "atdb-test-%d", getpid());
    const char *const *env =
        TEST_LIST(test_format(*state, ATDB_ENV_SOCKET "=%s", name),
                  test_format(*state, "LD_PRELOAD=%s", test_built("lib/libatdb_preload.so").text));
    test_ran ran = RUN_JOB(STEPS(ALL), .env = env, .stock = true);
    test_assert_logged(&ran, 2, "matmul algo=6");
    assert_ok(atdb_ipc_listen(name, &listener, &err));
    for (size_t i = 0; i < ATDB_COUNT(cases); i++) {
        ran = START_JOB(STEPS(cases[i].step, LINEAR), .env = env, .stock = true);
        reply_in_part(listener, &cases[i].reply, cases[i].bytes);
        test_job_finish(&ran);
        test_assert_logged(&ran, 1, "suggest");
        test_assert_logged(&ran, 0, "refuse");
        assert_string_equal(ran.err, "");
    }
    close(listener);
}

static long peak_kib(const test_ran *ran)
{
    assert_contains(ran->out, "memory ");
    return strtol(strstr(ran->out, "memory ") + strlen("memory "), NULL, 10);
}

static void test_fifty_thousand_shapes_stay_within_the_caps(void **state)
{
    enum { MAX_EXTRA_KIB = 64 << 10 };
    const char *map = file_named(state, "small.atdb");
    RUN_JOB(STEPS(GEMM), FLAGS("--record", map));
    test_job job = {STEPS(GEMM, "gemm m=1 n=1 k=1 shapes=50000", GEMM, CONV, "memory"),
                    FLAGS("--map", map),
                    ENV("ASAN_OPTIONS=quarantine_size_mb=0", "ATDB_WAIT_MS=60000")};
    test_ran steered = test_job_run(*state, job);
    job.stock = true;
    test_ran stock = test_job_run(*state, job);
    test_assert_logged(&steered, 2, "matmul algo=71");
    test_assert_summary(&steered,
                        test_format(*state, "{'misses':%d,'fallbacks_by_reason':{'too_many':%d}}",
                                    ATDB_IPC_SLOTS - 1, 50002 - ATDB_IPC_SLOTS));
    require(peak_kib(&steered) - peak_kib(&stock) < MAX_EXTRA_KIB);
}

/* The loader would end a program of the job's that has an older glibc. */
static void test_library_asks_for_no_recent_symbol_version(void **state)
{
    (void)state;
    char *newest =
        output_of("readelf -V \"$0\" | grep -o 'GLIBC_[0-9A-Z_.]*' | sort -V | tail -n 1");
    assert_string_equal(newest, "GLIBC_2.17\n");
    free(newest);
}

/* The copies have CUDA 12's sonames, and log in capitals. */
static void test_second_version_of_a_library_gets_its_own_calls_untouched(void **state)
{
    static const char copy[] =
        "cd \"$0\" && mkdir tests standin && for file in tests/libjob.so standin/libcublas.so.13 "
        "standin/libcublasLt.so.13; do sed -E 's/(libcublas(Lt)?.so.1)3/\\12/g; s/matmul "
        "algo/MATMUL algo/' "
        "\"$1/$file\" >$(echo $file | sed s/13/12/); done";
    test_daemon *daemon = *state;
    test_process copier = test_start((test_command){
        .argv = TEST_LIST("sh", "-c", copy, daemon->folder.text, test_built("").text),
        .env = TEST_LIST("LC_ALL=C")});
    test_atdb_finish(daemon, &copier, 0);
    const char *load = test_format(daemon, "load path=%s", file_named(state, "tests/libjob.so"));
    test_ran ran = RUN_JOB(STEPS(GEMM, load, GEMM, LINEAR));
    test_assert_logged(&ran, 1, "matmul algo=71");
    test_assert_logged(&ran, 2, "MATMUL algo=6");
}

static void test_full_temporary_folder_changes_nothing(void **state)
{
    const char *full = file_named(state, "full");
    if (!test_mount_small_disk(full))
        skip(); /* it takes the right to mount */
    test_fill_disk(full);
    test_ran ran = RUN_JOB(STEPS(ALL), ENV(test_format(*state, "TMPDIR=%s", full),
                                           test_format(*state, "XDG_RUNTIME_DIR=%s", full)));
    assert_all_steered(&ran, 1, "");

    /* Nor does a private daemon that has nowhere to write stop the job. */
    ran = RUN_JOB(STEPS(ALL),
                  ENV("ATDB_SERVER", test_format(*state, "ATDB_PRIVATE_DIR=%s/own", full)));
    test_assert_logged(&ran, 2, "matmul algo=6");
    require(umount(full) == 0);
}

static void test_first_job_on_an_empty_store_is_simply_not_tuned(void **state)
{
    (void)state;
    void *empty = test_daemon_new();
    test_daemon_start(empty, NULL, NULL);
    test_ran ran = test_job_run(empty, (test_job){STEPS(GEMM)});
    test_assert_summary(&ran, "{'misses_by_reason':{'not_tuned':1}}");
    assert_int_equal(test_daemon_teardown(&empty), 0);
}

static void test_disabling_can_be_switched_off_in_words(void **state)
{
    test_ran ran = RUN_JOB(STEPS(ALL), ENV("ATDB_DISABLE=false"));
    assert_all_steered(&ran, 1, "");
}

static void test_job_that_made_no_call_leaves_an_earlier_recording(void **state)
{
    const char *map = file_named(state, "kept.atdb");
    RUN_JOB(STEPS(ALL), FLAGS("--record", map));
    RUN_JOB(STEPS("nonsense"), FLAGS("--record", map), .status = 2);
    test_ran ran = RUN_JOB(STEPS(ALL), FLAGS("--map", map));
    assert_all_steered(&ran, 1, "");
}

static int tune(void **state)
{
    *state = test_job_daemon(TEST_LIST(ALL));
    return 0;
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_library_needs_only_libc_and_exports_only_what_it_intercepts),
        cmocka_unit_test(test_library_takes_next_to_nothing_from_each_threads_stack),
        cmocka_unit_test(test_program_that_is_linked_to_the_libraries_is_steered),
        cmocka_unit_test(test_threads_on_two_devices_are_steered),
        cmocka_unit_test(test_forked_and_started_children_are_steered),
        cmocka_unit_test(test_ranks_agree_while_tuning_goes_on),
        cmocka_unit_test(test_first_calls_may_come_during_a_capture),
        cmocka_unit_test(test_child_left_in_the_background_is_steered_from_its_first_call),
        cmocka_unit_test(test_disabled_job_is_untouched),
        cmocka_unit_test(test_recording_replays_with_no_daemon_and_strictly),
        cmocka_unit_test(test_strict_fails_on_any_miss_or_fallback),
        cmocka_unit_test(test_absent_or_stopped_daemon_leaves_the_defaults),
        cmocka_unit_test(test_job_outlasts_a_killed_or_stopped_helper_and_keeps_its_answers),
        cmocka_unit_test(test_helper_that_is_absent_or_dies_mid_reply_leaves_the_defaults),
        cmocka_unit_test(test_fifty_thousand_shapes_stay_within_the_caps),
        cmocka_unit_test(test_library_asks_for_no_recent_symbol_version),
        cmocka_unit_test(test_second_version_of_a_library_gets_its_own_calls_untouched),
        cmocka_unit_test(test_first_job_on_an_empty_store_is_simply_not_tuned),
        cmocka_unit_test(test_disabling_can_be_switched_off_in_words),
        cmocka_unit_test(test_job_that_made_no_call_leaves_an_earlier_recording),
        cmocka_unit_test(test_full_temporary_folder_changes_nothing),
    };
    return cmocka_run_group_tests(tests, tune, test_daemon_teardown);
}
