/* `atdb run` as a container's PID 1.
 *
 * Were the job PID 1, it would inherit the helper as a child, and the kernel would kill the helper
 * the moment that the job ended. So this process stays PID 1 and runs the job as its child: it
 * passes signals on, waits a moment for the helper, and exits with the job's status. */
#include "run/run.h"

#include "base/detach.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

/* Within the ten seconds that container engines allow between SIGTERM and SIGKILL. */
enum { HELPER_WAIT_MS = 8000 };

/* The standard streams stay open, since programs in a container log to /proc/1/fd/1. */
static _Noreturn void serve_as_init(pid_t job, int helper_fd, const sigset_t *all)
{
    atdb_close_all_but(&helper_fd, 1);
    const int status = atdb_await_job(job, all, &(bool){false});
    poll(&(struct pollfd){helper_fd, POLLIN, 0}, 1, HELPER_WAIT_MS);
    _exit(WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status));
}

atdb_status atdb_run_under_init(int *end_fd, atdb_error *err)
{
    int ends[2];
    sigset_t all;
    sigset_t jobs_mask;
    if (pipe2(ends, O_CLOEXEC) != 0)
        return atdb_fail(err, ATDB_ERR_IO, "making a pipe: %s", strerror(errno));
    sigfillset(&all);
    sigprocmask(SIG_BLOCK, &all, &jobs_mask);
    void (*jobs_handler)(int) = signal(SIGCHLD, SIG_DFL); /* ignoring it would lose the status */
    const pid_t job = fork();
    if (job > 0) {
        close(ends[1]);
        serve_as_init(job, ends[0], &all);
    }
    (void)signal(SIGCHLD, jobs_handler);
    sigprocmask(SIG_SETMASK, &jobs_mask, NULL);
    close(ends[0]);
    if (job == 0) {
        *end_fd = ends[1];
        return ATDB_OK;
    }
    close(ends[1]);
    return atdb_fail(err, ATDB_ERR_NOMEM, "the system would not start another process");
}
