/* What a job can see of `atdb run` in its children, descriptors and pipes, and how it fares as PID
 * 1, in namespaces, as another user and beside a hung daemon. */
#include "base/clock.h"
#include "tests/support/job.h"
#include "tests/support/proc.h"

#include <signal.h>
#include <unistd.h>

#define AS_PID_1 "unshare --pid --fork --mount-proc --kill-child "
#define WAIT_FOR_ALL "perl -e 'fork or exit; 1 while wait != -1; print qq(done\\n)'"

/* The script has $ATDB, $JOB and a folder, $DIR. */
static test_output shell(void **state, int status, const char *script)
{
    test_daemon *daemon = *state;
    test_process process = test_start((test_command){
        .argv = TEST_LIST("sh", "-c", script),
        .env = TEST_LIST(test_format(daemon, "ATDB=%s", test_built("bin/atdb").text),
                         test_format(daemon, "JOB=%s %s", test_built("tests/job-loader").text,
                                     test_built("tests/libjob.so").text),
                         test_format(daemon, "DIR=%s", daemon->folder.text),
                         test_format(daemon, "XDG_RUNTIME_DIR=%s", daemon->folder.text),
                         test_format(daemon, "ATDB_SERVER=%s", daemon->socket),
                         "CUDA_VISIBLE_DEVICES")});
    return test_atdb_finish(daemon, &process, status);
}

static void skip_unless(void **state, const char *command)
{
    if (*shell(state, 0, test_format(*state, "%s true 2>/dev/null || echo no", command)).out)
        skip(); /* it takes a privilege */
}

static void test_pid_1_that_waits_for_all_its_children_ends(void **state)
{
    skip_unless(state, AS_PID_1);
    assert_string_equal(shell(state, 0, AS_PID_1 "$ATDB run -- " WAIT_FOR_ALL).out, "done\n");
}

static void test_pid_1_still_inherits_its_orphans(void **state)
{
    skip_unless(state, AS_PID_1);
    const char *script = AS_PID_1 "$ATDB run -- perl -e 'unless (fork) { fork or sleep 1; exit }"
                                  "$n++ while wait != -1; print $n'";
    assert_string_equal(shell(state, 0, script).out, "2");
}

static void test_subreaper_does_not_inherit_the_helper(void **state)
{
    const char *script = "python3 -c 'import ctypes, os, sys; ctypes.CDLL(None).prctl(36, 1);"
                         "os.execv(sys.argv[1], sys.argv[1:])' $ATDB run -- " WAIT_FOR_ALL;
    assert_string_equal(shell(state, 0, script).out, "done\n");
}

static void test_pid_1_that_is_killed_loses_nothing_of_its_run(void **state)
{
    skip_unless(state, AS_PID_1);
    test_output output =
        shell(state, 128 + SIGKILL,
              AS_PID_1 "$ATDB run --record $DIR/1.atdb -- sh -c \"$JOB 'linear m=8' attention"
                       "; kill -KILL \\$\\$\"");
    assert_contains(output.err, "1 miss (1 not tuned), 0 fallbacks; 0 plans restored, 1 saved");
    assert_contains(shell(state, 0, "$ATDB misses").out, "8x32x48");
    assert_contains(shell(state, 0, "$ATDB run --map $DIR/1.atdb -- $JOB attention").err,
                    "1 plan restored");
}

/* From outside, as a container engine sends it. */
static void test_signal_to_pid_1_reaches_the_job_once(void **state)
{
    skip_unless(state, AS_PID_1);
    const char *script = AS_PID_1
        "$ATDB run -- perl -e '$SIG{TERM} = sub { $n++ }; open F, q(>), qq($ENV{DIR}/up);"
        "sleep 1 until $n; select undef, undef, undef, 0.3; exit 40 + $n' & "
        "until [ -e $DIR/up ]; do sleep 0.01; done; kill $(cat /proc/$!/task/$!/children); wait $!";
    shell(state, 41, script);
}

static void test_summary_comes_before_a_leader_that_skips_its_exit_handlers_is_gone(void **state)
{
    const char *script = "$ATDB run -- $JOB 'linear m=16' nonsense 2>$DIR/said; cat $DIR/said";
    assert_contains(shell(state, 0, script).out, "digest");
}

static void test_job_with_its_standard_streams_closed_is_steered(void **state)
{
    const char *steps = "'linear m=24' 'linear m=32' 'linear m=40'";
    const char *script = test_format(*state, "$ATDB run -- $JOB %s <&- >&-", steps);
    assert_contains(shell(state, 0, script).err, "3 misses (3 not tuned), 0 fallbacks");
    shell(state, 0,
          test_format(*state, "$ATDB run -- $JOB %s 'linear m=48 type=fp16' <&- >&- 2>&-", steps));
    assert_contains(shell(state, 0, "$ATDB misses").out, "48x32x48");
}

/* The job goes on until its reader has seen the end. */
static void test_pipe_that_the_job_closes_is_closed(void **state)
{
    shell(state, 0,
          "$ATDB run -- sh -c 'exec >&- 2>&-; until [ -e $DIR/read ]; do sleep 0.05; done' 2>&1 | "
          "{ cat; touch $DIR/read; }");
    const char *script = "$ATDB run -- sh -c 'exec 2>/dev/null; sleep 1' 2>&1 | cat";
    assert_contains(shell(state, 0, script).out, "atdb: no cuBLAS");
}

static void test_process_in_another_network_namespace_is_told_so(void **state)
{
    skip_unless(state, "unshare --net");
    assert_contains(shell(state, 0, "$ATDB run -- unshare --net $JOB linear").err,
                    "runs without tuning, since it is in another network namespace");
    assert_contains(shell(state, 0, "$ATDB run -- unshare --pid --mount --fork $JOB linear").err,
                    "1 miss");
}

/* It keeps the right to read the build, wherever that is. */
static void test_process_that_changes_user_is_told_so(void **state)
{
#define AS_NOBODY                                                                                  \
    "setpriv --reuid 65534 --inh-caps +dac_read_search --ambient-caps +dac_read_search "
    skip_unless(state, AS_NOBODY);
    assert_contains(
        shell(state, 0, "ASAN_OPTIONS=detect_leaks=0 $ATDB run -- " AS_NOBODY "$JOB linear").err,
        "runs without tuning, since it has changed to user 65534");
}

/* One wait for each process would take 36 s. */
static void test_hung_daemon_costs_the_whole_run_one_wait(void **state)
{
    const test_daemon *daemon = *state;
    test_suspend(daemon->process.pid);
    const uint64_t began_ms = atdb_monotonic_ms();
    test_output output = shell(
        state, 0, "$ATDB run -- sh -c 'for m in $(seq 24); do $JOB \"gemm m=$m n=1 k=1\"; done'");
    const uint64_t took_ms = atdb_monotonic_ms() - began_ms;
    require(kill(daemon->process.pid, SIGCONT) == 0);
    assert_contains(output.err, "24 unreachable");
    assert_in_range(took_ms, 0, 18000);
}

static void test_daemon_that_recovers_is_asked_again(void **state)
{
    const test_daemon *daemon = *state;
    const char *script =
        test_format(*state,
                    "kill -STOP %d; $ATDB run -- sh -c '$JOB \"gemm m=1 n=2 k=1\"; kill -CONT %d; "
                    "until env -u LD_PRELOAD $ATDB misses | grep -q 1x2x1; do sleep 0.1; done; "
                    "$JOB \"gemm m=1 n=2 k=1\"; sleep 1; $JOB \"gemm m=2 n=2 k=1\"'",
                    daemon->process.pid, daemon->process.pid);
    assert_contains(shell(state, 0, script).err, "1 not tuned, 1 unreachable");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_pid_1_that_waits_for_all_its_children_ends),
        cmocka_unit_test(test_pid_1_still_inherits_its_orphans),
        cmocka_unit_test(test_subreaper_does_not_inherit_the_helper),
        cmocka_unit_test(test_pid_1_that_is_killed_loses_nothing_of_its_run),
        cmocka_unit_test(test_signal_to_pid_1_reaches_the_job_once),
        cmocka_unit_test(test_summary_comes_before_a_leader_that_skips_its_exit_handlers_is_gone),
        cmocka_unit_test(test_job_with_its_standard_streams_closed_is_steered),
        cmocka_unit_test(test_pipe_that_the_job_closes_is_closed),
        cmocka_unit_test(test_process_in_another_network_namespace_is_told_so),
        cmocka_unit_test(test_process_that_changes_user_is_told_so),
        cmocka_unit_test(test_hung_daemon_costs_the_whole_run_one_wait),
        cmocka_unit_test(test_daemon_that_recovers_is_asked_again),
    };
    return cmocka_run_group_tests(tests, test_daemon_setup, test_daemon_teardown);
}
