/* Stopping the private daemon, and hearing why it does not start. */
#include "cli/cli.h"
#include "cli/private_daemon.h"
#include "tests/support/atdb.h"
#include "tests/support/check.h"
#include "tests/support/http.h"
#include "tests/support/proc.h"

#include <signal.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#define MAP "tests/data/format-1/map.atdb"
#define ATDB(status, ...) atdb(NULL, status, TEST_LIST(__VA_ARGS__))
#define PRIVATE_TEST(name) cmocka_unit_test_setup_teardown(name, set_up, test_daemon_teardown)

static test_daemon *own; /* one that the user starts */
static const char *folder;

static const char *in_folder(const char *name)
{
    return test_format(own, "%s/%s", folder, name);
}

static int set_up(void **state)
{
    *state = own = test_daemon_new();
    folder = test_format(own, "%s/atdb", own->folder.text);
    return 0;
}

static test_output atdb(const char *setting, int status, const char *const *words)
{
    const char *argv[8] = {test_format(own, "%s", test_built("bin/atdb").text)};
    for (size_t i = 0; words[i]; i++)
        argv[1 + i] = words[i];
    test_process process = test_start((test_command){
        .argv = argv,
        .env = TEST_LIST("ATDB_SERVER", "CUDA_VISIBLE_DEVICES", "AUTOTUNED_GPUS=none",
                         test_format(own, ATDB_ENV_PRIVATE_DIR "=%s", folder), setting)});
    return test_atdb_finish(own, &process, status);
}

static void assert_is_refused(const char *db, const char *address)
{
    test_process process = test_start((test_command){
        .argv = TEST_LIST(test_built("bin/autotuned").text, "--db", db, "--listen", address)});
    assert_contains(test_atdb_finish(own, &process, 1).err, "`atdb stop`");
}

static pid_t stopped_pid(test_output output)
{
    return (pid_t)json_integer_value(
        json_object_get(json_array_get(test_json_lines(output), 0), "pid"));
}

static void test_stop_frees_the_store_and_the_socket_and_loses_nothing(void **state)
{
    (void)state;
    ATDB(0, "import", MAP);
    const char *records = ATDB(0, "list", "--json").out;
    assert_is_refused(in_folder("store"), own->socket);
    assert_is_refused(own->db.text, test_format(own, "unix:%s", in_folder("socket")));

    test_output output = ATDB(0, "stop", "--json");
    assert_int_not_equal(access(in_folder("socket"), F_OK), 0);
    ATDB(0, "verify", "--db", in_folder("store"));
    test_assert_line(test_json_lines(output), 0,
                     test_format(own, "{'stopped':true,'store':'%s'}", in_folder("store")));
    assert_true(stopped_pid(output) > 0);

    assert_string_equal(ATDB(0, "list", "--json").out, records);
    assert_contains(ATDB(0, "stop").out, in_folder("store"));
}

static void test_stop_with_none_running_starts_and_makes_nothing(void **state)
{
    (void)state;
    test_assert_line(test_json_lines(ATDB(0, "stop", "--json")), 0,
                     "{'stopped':false,'pid':null,'store':null}");
    assert_int_not_equal(access(folder, F_OK), 0);

    ATDB(0, "import", MAP);
    ATDB(0, "stop");
    /* What a daemon that was killed leaves behind. */
    require(mknod(in_folder("socket"), S_IFSOCK | 0600, 0) == 0);
    const char *said = ATDB(0, "stop").out;
    assert_contains(said, "No private daemon is running");
    assert_contains(said, in_folder("store"));
}

static void test_stop_leaves_another_daemon_alone_even_in_the_private_ones_place(void **state)
{
    (void)state;
    require(mkdir(folder, 0700) == 0);
    own->db = test_path(&own->folder, "atdb/store");
    test_daemon_start(
        own, TEST_LIST("--gpus", "none", "--listen", test_format(own, "unix:%s/socket", folder)),
        NULL);
    const char *named = test_format(own, "ATDB_SERVER=%s", own->socket);
    test_assert_line(test_json_lines(atdb(named, 0, TEST_LIST("stop", "--json"))), 0,
                     "{'stopped':false}");
    assert_contains(ATDB(2, "stop", "--server", own->socket).err, "only the private daemon");
    assert_string_equal(test_health(own)->status, "ok");
}

static void test_a_job_revives_the_daemon_unless_it_was_stopped(void **state)
{
    (void)state;
    const atdb_cli job = {0};
    require(unsetenv("ATDB_SERVER") == 0 && setenv(ATDB_ENV_PRIVATE_DIR, folder, 1) == 0);
    ATDB(0, "import", MAP);
    ATDB(0, "stop");
    assert_false(atdb_cli_revive(&job));
    assert_int_not_equal(access(in_folder("socket"), F_OK), 0);
    ATDB(0, "list");
    assert_true(atdb_cli_revive(&job));
    ATDB(0, "stop");
}

static pid_t daemon_pid(void)
{
    atdb_path endpoint;
    struct ucred peer;
    require(atdb_path_format(&endpoint, NULL, "unix:%s/socket", folder) == ATDB_OK);
    require(atdb_socket_listener(&endpoint, &peer) && peer.pid > 0);
    return peer.pid;
}

static void test_a_job_that_has_gone_does_not_revive_it_to_say_so(void **state)
{
    (void)state;
    ATDB(0, "import", MAP);
    const pid_t pid = daemon_pid();
    const char *lingers = test_format(own,
                                      "(sleep 1; kill %d; while test -S %s; do sleep 0.1; done; "
                                      "sleep 0.5; touch %s) >/dev/null 2>&1 &",
                                      pid, in_folder("socket"), in_folder("done"));
    ATDB(0, "run", "--", "sh", "-c", lingers);
    for (unsigned long deadline_ms = 0; access(in_folder("done"), F_OK) != 0;)
        test_keep_waiting(&deadline_ms, "the job's last process");
    usleep(1500000); /* for its helper's last report */
    test_assert_line(test_json_lines(ATDB(0, "stop", "--json")), 0, "{'stopped':false}");
}

static void test_stop_fails_if_the_daemon_outlasts_the_timeout(void **state)
{
    (void)state;
    ATDB(0, "import", MAP);
    const pid_t pid = daemon_pid();
    test_suspend(pid);
    const char *said = ATDB(1, "stop", "--timeout", "100ms").err;
    require(kill(pid, SIGCONT) == 0);
    assert_contains(said, test_format(own, "process %d", pid));
    ATDB(0, "stop");
}

/* In a network of its own, so that it finds no daemon of this machine's. */
static void test_stop_frees_the_default_socket_even_once_the_folder_is_emptied(void **state)
{
    (void)state;
    test_process probe = test_start((test_command){
        .argv = TEST_LIST("sh", "-c", "unshare -rn true && ! test -e " ATDB_SERVICE_FOLDER)});
    test_output probed = test_finish(&probe);
    const bool isolated = probed.status == 0;
    test_output_free(&probed);
    if (!isolated)
        skip();
    static const char script[] = "\"$0\" import " MAP " && test -S \"$2\" && rm -r \"$1\"/* &&"
                                 "\"$0\" stop && ! test -e \"$2\"";
    test_process process = test_start((test_command){
        .argv = TEST_LIST("unshare", "-rn", "sh", "-c", script, test_built("bin/atdb").text, folder,
                          test_path(&own->folder, "autotuned/socket").text),
        .env = TEST_LIST("ATDB_SERVER", ATDB_ENV_PRIVATE_DIR, "AUTOTUNED_GPUS=none",
                         test_format(own, "XDG_STATE_HOME=%s", own->folder.text),
                         test_format(own, "XDG_RUNTIME_DIR=%s", own->folder.text))});
    assert_contains(test_atdb_finish(own, &process, 0).out, "Stopped the private daemon");
}

static void test_a_bad_variable_of_the_daemons_is_named_with_its_fault(void **state)
{
    (void)state;
    const char *const cases[][2] = {
        {"AUTOTUNED_GPUS=bad", "AUTOTUNED_GPUS: 'bad' is not all, none"},
        {"AUTOTUNED_IDLE_EXIT=1\n2", "AUTOTUNED_IDLE_EXIT: '1?2' is not a number"},
        {"AUTOTUNED_MAX_STORE_SIZE=1", "AUTOTUNED_MAX_STORE_SIZE: '1' is less than"}};
    for (size_t i = 0; i < ATDB_COUNT(cases); i++) {
        const char *said = atdb(cases[i][0], 1, TEST_LIST("import", MAP)).err;
        assert_contains(said, cases[i][1]);
        assert_null(strstr(said, "--help"));
    }
    const atdb_path job = test_built("tests/job");
    assert_contains(atdb(cases[0][0], 0, TEST_LIST("run", job.text, "linear")).err, cases[0][1]);
}

static void test_a_long_reason_for_not_starting_keeps_its_beginning(void **state)
{
    (void)state;
    folder = test_format(own, "%s/%0200d/%0200d", folder, 0, 0);
    const char *runtime = test_format(own, "XDG_RUNTIME_DIR=%s", own->folder.text);
    atdb(runtime, 0, TEST_LIST("import", MAP));
    atdb(runtime, 0, TEST_LIST("stop"));
    test_write_text(in_folder("store/data.mdb"), "not a store");
    assert_contains(atdb(runtime, 1, TEST_LIST("list")).err, "error the store in ");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        PRIVATE_TEST(test_stop_frees_the_store_and_the_socket_and_loses_nothing),
        PRIVATE_TEST(test_stop_with_none_running_starts_and_makes_nothing),
        PRIVATE_TEST(test_stop_leaves_another_daemon_alone_even_in_the_private_ones_place),
        PRIVATE_TEST(test_a_job_revives_the_daemon_unless_it_was_stopped),
        PRIVATE_TEST(test_a_job_that_has_gone_does_not_revive_it_to_say_so),
        PRIVATE_TEST(test_stop_fails_if_the_daemon_outlasts_the_timeout),
        PRIVATE_TEST(test_stop_frees_the_default_socket_even_once_the_folder_is_emptied),
        PRIVATE_TEST(test_a_bad_variable_of_the_daemons_is_named_with_its_fault),
        PRIVATE_TEST(test_a_long_reason_for_not_starting_keeps_its_beginning),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
