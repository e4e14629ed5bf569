/* autotuned: sets the process up, and turns the outcome into an exit status. */
#include "server/daemon.h"
#include "server/lifecycle.h"
#include "server/log.h"

#include <errno.h>
#include <fcntl.h>
#include <malloc.h>
#include <signal.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <unistd.h>

enum { EXIT_OK, EXIT_FAILED, EXIT_USAGE };

/* How a mapped file reports that it was cut short, or that its disk failed. */
static void on_bus_error(int number)
{
    (void)number;
    /* NOLINTNEXTLINE(bugprone-signal-handler): it only copies strings and writes */
    atdb_log_last_words("damage", "the store's file was cut short or its disk failed while in use; "
                                  "check it with `atdb verify --db DIR`");
    _exit(EXIT_FAILED);
}

static void prepare_process(void)
{
    /* If a standard descriptor were closed, the store could take its number and be logged into. */
    int fd = 0;
    while (fd >= 0 && fd <= STDERR_FILENO)
        fd = open("/dev/null", O_RDWR);
    if (fd >= 0)
        close(fd);
    (void)signal(SIGPIPE, SIG_IGN);
    (void)signal(SIGBUS, on_bus_error);
    (void)signal(SIGXFSZ, SIG_IGN);
    (void)signal(SIGCHLD, SIG_DFL); /* if ignored, how a worker ended would be lost */
    /* Left to itself, malloc would keep up to 64 MiB for each thread that once used that much. */
    mallopt(M_MMAP_THRESHOLD, 1 << 20);
    mallopt(M_TRIM_THRESHOLD, 2 << 20);
    struct rlimit files;
    if (getrlimit(RLIMIT_NOFILE, &files) == 0 && files.rlim_cur < 65536) {
        files.rlim_cur = files.rlim_max < 65536 ? files.rlim_max : 65536;
        setrlimit(RLIMIT_NOFILE, &files);
    }
}

/* Nobody reads the signal, so the descriptor stays readable for every thread that polls it. */
static int open_stop_fd(void)
{
    sigset_t signals;
    sigemptyset(&signals);
    sigaddset(&signals, SIGTERM);
    sigaddset(&signals, SIGINT);
    /* Its terminal has closed. Blocking the signal would deliver it even under nohup. */
    struct sigaction hangup;
    if (sigaction(SIGHUP, NULL, &hangup) == 0 && hangup.sa_handler != SIG_IGN)
        sigaddset(&signals, SIGHUP);
    sigprocmask(SIG_BLOCK, &signals, NULL);
    return signalfd(-1, &signals, SFD_CLOEXEC);
}

static int serve(const atdb_options *options)
{
    atdb_error err;
    atdb_log_use_json(options->log_json);
    prepare_process();
    int stop_fd = open_stop_fd();
    atdb_status status = stop_fd < 0 ? atdb_fail(&err, ATDB_ERR_IO, "signalfd: %s", strerror(errno))
                                     : atdb_daemon_run(options, stop_fd, &err);
    if (status != ATDB_OK)
        atdb_log(ATDB_ERROR, "start_failed", "%s", err.message);
    return status == ATDB_OK ? EXIT_OK : EXIT_FAILED;
}

int main(int argc, char **argv)
{
    atdb_arena arena = ATDB_ARENA(1U << 20);
    atdb_options options;
    atdb_error err;
    int result = EXIT_OK;
    if (atdb_options_parse(argv + (argc > 0), &arena, &options, &err) != ATDB_OK) {
        atdb_log_usage(&err);
        result = EXIT_USAGE;
    } else if (options.help) {
        atdb_options_print_help();
    } else if (options.version) {
        puts("autotuned " ATDB_VERSION);
    } else {
        result = serve(&options);
    }
    atdb_arena_free(&arena);
    return result;
}
