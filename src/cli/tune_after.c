#include "cli/tune_after.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/detach.h"
#include "cli/output/output.h"
#include "cli/own_misses.h"
#include "cli/sharing.h"
#include "run/run.h"

enum { DEFAULT_BUDGET_MS = 180000, HELPER_MS = 15000, POLL_MS = 50 };
enum { SHARING_MS = 30000, HURRIED_SHARING_MS = 5000 };

typedef struct waiter {
    atdb_cli *cli;
    sigset_t signals, jobs_mask;
    atdb_obstacle obstacle;
    atdb_bytes misses; /* a packed MissReport, in `received` */
    atdb_builder received;
    bool was_told_to_end;
} waiter;

/* See atdb_run_write_misses(). */
static void read_misses(waiter *w, int fd)
{
    const uint64_t until_ms = atdb_monotonic_ms() + HELPER_MS;
    char block[65536];
    for (ssize_t size = 1; size > 0 && atdb_monotonic_ms() < until_ms;)
        if (poll(&(struct pollfd){fd, POLLIN, 0}, 1, POLL_MS) > 0 &&
            (size = read(fd, block, sizeof block)) > 0)
            atdb_put(&w->received, block, (size_t)size);
    const atdb_bytes all = atdb_built(&w->received);
    if (!all.size)
        return;
    w->obstacle = all.data[0];
    w->misses = (atdb_bytes){all.data + 1, all.size - 1};
}

/* In a process of its own, so that nothing it waits for can outlast `limit_ms`. False if it did. */
static bool run_within(waiter *w, uint64_t limit_ms, atdb_status (*work)(waiter *, atdb_error *))
{
    const uint64_t until_ms = atdb_monotonic_ms() + limit_ms;
    const pid_t child = fork();
    if (child == 0) {
        atdb_error err;
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        sigprocmask(SIG_SETMASK, &w->jobs_mask, NULL);
        if (work(w, &err) != ATDB_OK)
            atdb_say(stderr, "atdb: --tune: %s", err.message);
        _exit(0);
    }
    while (child > 0 && waitpid(child, NULL, WNOHANG) == 0) {
        const struct timespec moment = atdb_timespec_of_ms(POLL_MS);
        const int signal = sigtimedwait(&w->signals, NULL, &moment);
        w->was_told_to_end = signal == SIGTERM || signal == SIGINT || signal == SIGHUP;
        if (w->was_told_to_end || atdb_monotonic_ms() >= until_ms) {
            kill(child, SIGKILL);
            return false;
        }
    }
    return true;
}

static uint64_t budget_ms(const atdb_cli *cli)
{
    return cli->given[ATDB_OPT_TUNE_BUDGET] ? cli->values[ATDB_OPT_TUNE_BUDGET] : DEFAULT_BUDGET_MS;
}

static atdb_status tune(waiter *w, atdb_error *err)
{
    return atdb_tune_own_misses(w->cli, w->misses, budget_ms(w->cli), err);
}

static atdb_status share(waiter *w, atdb_error *err)
{
    ATDB_TRY(atdb_cli_connect(w->cli, err));
    return atdb_cli_push_shared(w->cli, err);
}

static void tune_and_share(waiter *w)
{
    const bool is_quiet = w->cli->given[ATDB_OPT_QUIET] || w->cli->given[ATDB_OPT_JSON];
    if (w->obstacle != ATDB_NO_OBSTACLE) { /* the GPUs would be held for nothing */
        atdb_say(stderr, "atdb: --tune: nothing is checked or tuned, since the %s does not answer",
                 w->obstacle == ATDB_DAEMON_HANGS ? "daemon" : "shared folder");
        return;
    }
    if (!run_within(w, budget_ms(w->cli), tune) && !is_quiet)
        atdb_say(stderr,
                 "atdb: tuning stopped %s; what was tuned is kept, and the next --tune goes on",
                 w->was_told_to_end ? "at a signal" : "at its budget");
    if (w->cli->given[ATDB_OPT_RECORD] && !w->cli->given[ATDB_OPT_JSON])
        atdb_say(stderr,
                 "atdb: %s has only what the job used; record it again to add what --tune has "
                 "found and tuned",
                 w->cli->given[ATDB_OPT_RECORD]);
    if (w->cli->given[ATDB_OPT_SHARED_DIR] &&
        !run_within(w, w->was_told_to_end ? HURRIED_SHARING_MS : SHARING_MS, share))
        atdb_say(stderr, "atdb: --tune: the shared folder did not take the results in time");
}

/* The kernel does not let a signal end PID 1. */
static _Noreturn void end_as(int status)
{
    if (WIFSIGNALED(status)) {
        sigset_t one;
        sigemptyset(&one);
        sigaddset(&one, WTERMSIG(status));
        setrlimit(RLIMIT_CORE, &(struct rlimit){0}); /* the job's is the one that matters */
        (void)signal(WTERMSIG(status), SIG_DFL);
        sigprocmask(SIG_UNBLOCK, &one, NULL);
        (void)raise(WTERMSIG(status));
    }
    _exit(WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status));
}

/* A job that was told to end, or was killed, is wanted gone, so its GPUs are not kept. */
static _Noreturn void stay_behind(waiter *w, pid_t job, int misses_fd)
{
    atdb_close_all_but(&misses_fd, 1);
    if (getpid() != 1) { /* whose streams programs in a container log to */
        atdb_silence(STDIN_FILENO);
        atdb_silence(STDOUT_FILENO);
    }
    const int status = atdb_await_job(job, &w->signals, &w->was_told_to_end);
    read_misses(w, misses_fd);
    if (w->misses.size && !w->was_told_to_end && !WIFSIGNALED(status))
        tune_and_share(w);
    end_as(status);
}

int atdb_tune_after_job(atdb_cli *cli)
{
    waiter w = {.cli = cli};
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) != 0)
        return -1;
    for (size_t i = 0; i < 2; i++) { /* off the numbers of any standard streams that are closed */
        const int low = ends[i];
        ends[i] = fcntl(low, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
        close(low);
    }
    sigfillset(&w.signals);
    sigdelset(&w.signals, SIGTSTP); /* a shell must see both of us stop */
    sigdelset(&w.signals, SIGTTIN);
    sigdelset(&w.signals, SIGTTOU);
    sigprocmask(SIG_BLOCK, &w.signals, &w.jobs_mask);
    void (*jobs_handler)(int) = signal(SIGCHLD, SIG_DFL);
    const pid_t job = fork();
    if (job > 0) {
        close(ends[1]);
        stay_behind(&w, job, ends[0]);
    }
    (void)signal(SIGCHLD, jobs_handler);
    sigprocmask(SIG_SETMASK, &w.jobs_mask, NULL);
    close(ends[0]);
    if (job == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        return ends[1];
    }
    atdb_say(stderr, "atdb: the job runs without --tune: %s", strerror(errno));
    close(ends[1]);
    return -1;
}
