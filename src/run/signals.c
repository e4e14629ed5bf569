/* Passing signals on to a job that runs as our child.
 *
 * One that was sent to the process group, or by a scheduler to every process, has reached the job
 * by itself, and must not come twice. Nothing in a signal says so. So a witness process stays in
 * the group, and is asked whether it got the same. */
#include "run/run.h"

#include "base/clock.h"
#include "base/detach.h"

#include <errno.h>
#include <poll.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    SAME_SENDING_MS = 30, /* for a sender that signals one process after another */
    WITNESS_REPLY_MS = 1000
};

/* It takes another name, so that whoever signals `atdb` by name misses it, as they miss the job. */
static _Noreturn void serve_as_witness(int fd)
{
    prctl(PR_SET_NAME, "signal-witness");
    memset(program_invocation_name, ' ', strlen(program_invocation_name));
    atdb_close_all_but(&fd, 1);
    for (int stream = 0; stream <= STDERR_FILENO; stream++)
        if (stream != fd)
            close(stream);
    for (int number = 0; read(fd, &number, sizeof number) == sizeof number;) {
        const struct timespec moment = atdb_timespec_of_ms(SAME_SENDING_MS);
        sigset_t one;
        sigemptyset(&one);
        sigaddset(&one, number);
        const bool got_it = sigtimedwait(&one, NULL, &moment) == number;
        send(fd, &got_it, sizeof got_it, MSG_NOSIGNAL);
    }
    _exit(0);
}

/* Gives the socket to it, or -1. It ends when that is closed. */
static int start_witness(void)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) != 0)
        return -1;
    if (fork() == 0) {
        close(ends[0]);
        serve_as_witness(ends[1]);
    }
    close(ends[1]);
    return ends[0];
}

static bool witness_got(int fd, int number)
{
    bool got_it = false;
    return send(fd, &number, sizeof number, MSG_NOSIGNAL) == sizeof number &&
           poll(&(struct pollfd){fd, POLLIN, 0}, 1, WITNESS_REPLY_MS) > 0 &&
           read(fd, &got_it, sizeof got_it) == sizeof got_it && got_it;
}

static bool is_for_the_job(const siginfo_t *signal, pid_t job, int witness_fd)
{
    if (signal->si_signo == SIGCHLD)
        return false;
    const bool reached_it = witness_got(witness_fd, signal->si_signo) && getpgid(job) == getpgrp();
    return !reached_it && signal->si_pid != job;
}

static bool has_ended(pid_t job, int *status)
{
    for (pid_t ended; (ended = waitpid(-1, status, WNOHANG)) > 0;)
        if (ended == job)
            return true;
    return false;
}

int atdb_await_job(pid_t job, const sigset_t *signals, bool *was_told_to_end)
{
    const int witness_fd = start_witness();
    int status = 0;
    while (!has_ended(job, &status)) {
        siginfo_t signal;
        if (sigwaitinfo(signals, &signal) <= 0)
            continue;
        *was_told_to_end |= signal.si_signo == SIGTERM || signal.si_signo == SIGINT ||
                            signal.si_signo == SIGHUP || signal.si_signo == SIGQUIT;
        if (is_for_the_job(&signal, job, witness_fd))
            kill(job, signal.si_signo);
    }
    close(witness_fd);
    return status;
}
