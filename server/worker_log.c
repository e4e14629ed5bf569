#include "server/worker_log.h"

#include "server/log.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

static void *relay(void *stream)
{
    for (char line[1024]; fgets(line, sizeof line, stream);) {
        line[strcspn(line, "\n")] = '\0';
        if (*line)
            atdb_log(ATDB_WARNING, "worker_output", "a worker printed: %s", line);
    }
    return NULL;
}

atdb_status atdb_worker_log_start(atdb_worker_log *log, atdb_error *err)
{
    int fds[2];
    if (pipe2(fds, O_CLOEXEC) != 0)
        return atdb_fail(err, ATDB_ERR_IO, "making a pipe: %s", strerror(errno));
    FILE *reading = fdopen(fds[0], "r");
    int code = reading ? pthread_create(&log->thread, NULL, relay, reading) : errno;
    if (code != 0) {
        (void)(reading ? fclose(reading) : close(fds[0]));
        close(fds[1]);
        return atdb_fail(err, ATDB_ERR_NOMEM, "starting a thread: %s", strerror(code));
    }
    log->fd = fds[1];
    log->reading_fd = fds[0];
    log->reading = reading;
    return ATDB_OK;
}

/* A worker that is stuck in the driver keeps the pipe open, so its end cannot be awaited. The
 * thread is woken instead, and then finds that reading no longer waits. */
void atdb_worker_log_stop(atdb_worker_log *log)
{
    if (!log->fd)
        return;
    (void)fcntl(log->reading_fd, F_SETFL, O_NONBLOCK);
    (void)fcntl(log->fd, F_SETFL, O_NONBLOCK);
    (void)!write(log->fd, "\n", 1);
    pthread_join(log->thread, NULL);
    close(log->fd);
    (void)fclose(log->reading);
}
