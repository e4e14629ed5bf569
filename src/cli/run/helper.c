/* The helper: a thread for each of the job's processes, and what happens when the job ends. */
#include "cli/run/run.h"

#include "cli/detach.h"
#include "cli/output.h"
#include "ipc/socket.h"
#include "problem/clock.h"

#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <unistd.h>

enum {
    SUMMARY_WAIT_MS = 1500, /* for the daemon, while a process waits to exit */
    LAST_WAIT_MS = 15000,   /* after that, when nobody does */
    WATCH_MS = 50,
    LINGER_MS = 500
};

/* There is one helper in a process. */
static struct {
    atdb_run *run;
    pthread_once_t concluded;
    atomic_uint connections;
} helper = {.concluded = PTHREAD_ONCE_INIT};

/* All that is done once the job has ended, or its leader is about to. */
static void after_job(void)
{
    atdb_run *run = helper.run;
    atdb_error err;
    if (atdb_courier_record(run->courier, &err) != ATDB_OK)
        atdb_say(stderr, "atdb: the recording %s was not written: %s", run->record_path,
                 err.message);
    const atdb_deliveries deliveries =
        atdb_courier_flush(run->courier, false, run->answers.count ? SUMMARY_WAIT_MS : 0);
    if (!run->cli->given[ATDB_OPT_QUIET])
        atdb_run_summarise(run, &deliveries);
    atdb_silence(STDERR_FILENO); /* whoever reads it need not wait for us */
}

static void save_all(bool job_has_gone, uint32_t timeout_ms)
{
    (void)atdb_courier_record(helper.run->courier, NULL);
    (void)atdb_courier_flush(helper.run->courier, job_has_gone, timeout_ms);
}

static atdb_status serve_request(int fd, atdb_arena *arena)
{
    atdb_ipc_request request;
    atdb_ipc_reply reply = {.slot = ATDB_IPC_SLOTS};
    atdb_bytes plan = {0};
    /* No deadline: a process may be silent, or stopped in a debugger, for as long as it likes. */
    ATDB_TRY(atdb_ipc_receive(fd, &request, sizeof request, UINT64_MAX, NULL));
    if (request.verb < ATDB_IPC_LOOK_UP || request.verb > ATDB_IPC_FLUSH ||
        request.graph_bytes > ATDB_IPC_MAX_GRAPH_BYTES ||
        request.plan_bytes > ATDB_IPC_MAX_PLAN_BYTES)
        return ATDB_ERR_INVALID;
    size_t body_bytes = (size_t)request.graph_bytes + request.plan_bytes;
    uint8_t *body = atdb_arena_alloc(arena, body_bytes + 1, 1);
    if (!body)
        return ATDB_ERR_NOMEM;
    ATDB_TRY(atdb_ipc_receive(fd, body, body_bytes, UINT64_MAX, NULL));
    if (request.verb == ATDB_IPC_FINISH)
        pthread_once(&helper.concluded, after_job);
    else if (request.verb == ATDB_IPC_FLUSH)
        save_all(false, SUMMARY_WAIT_MS);
    else
        atdb_run_answer(helper.run, arena, &request, body, &reply, &plan);
    ATDB_TRY(atdb_ipc_send(fd, &reply, sizeof reply, UINT64_MAX, NULL));
    return atdb_ipc_send(fd, plan.data, plan.size, UINT64_MAX, NULL);
}

/* Takes ownership of the descriptor and of the memory that holds it. */
static void *serve_process(void *descriptor)
{
    int fd = *(int *)descriptor;
    free(descriptor);
    atdb_arena arena = ATDB_ARENA(2 * (size_t)ATDB_RECORD_ARENA_BYTES);
    while (serve_request(fd, &arena) == ATDB_OK)
        atdb_arena_reset(&arena);
    atdb_arena_free(&arena);
    close(fd);
    helper.connections--;
    return NULL;
}

static void accept_all(const atdb_run *run)
{
    int fd = -1;
    atdb_status status = ATDB_OK;
    while ((status = atdb_ipc_accept(run->listener, run->counters_fd, &fd, NULL)) == ATDB_OK) {
        pthread_t thread;
        int *descriptor = malloc(sizeof fd);
        helper.connections++;
        if (descriptor &&
            pthread_create(&thread, NULL, serve_process, memcpy(descriptor, &fd, sizeof fd)) == 0) {
            pthread_detach(thread);
            continue;
        }
        helper.connections--;
        free(descriptor);
        close(fd);
    }
    if (status != ATDB_MISS) /* out of descriptors, with the listener still readable */
        usleep(WATCH_MS * 1000);
}

static void serve_while_leader_runs(const atdb_run *run)
{
    struct pollfd fds[] = {{run->listener, POLLIN, 0}, {run->leader_fd, POLLIN, 0}};
    while (run->leader_fd < 0 ? !atdb_process_has_ended(run->leader) : !fds[1].revents)
        if (poll(fds, ATDB_COUNT(fds), run->leader_fd < 0 ? WATCH_MS : -1) > 0 && fds[0].revents)
            accept_all(run);
}

/* Ranks may outlive their leader, and must go on getting the same answers. One that a script left
 * in the background may not have connected yet. It may also never use the GPU, so it does not keep
 * the daemon from tuning. A process can hide from one search as it execs, so it takes two. */
static void serve_stragglers(const atdb_run *run)
{
    pid_t unconnected = 0;
    bool told = false;
    for (unsigned vain_searches = 0;;) {
        accept_all(run);
        const bool connected = helper.connections > 0;
        if (!connected && !told)
            (void)atdb_courier_flush(run->courier, true, 0);
        told |= !connected;
        unconnected = connected ? 0 : atdb_run_find_process(run, unconnected);
        vain_searches = connected || unconnected ? 0 : vain_searches + 1;
        if (vain_searches == 2)
            return;
        poll(&(struct pollfd){run->listener, POLLIN, 0}, 1, unconnected ? LINGER_MS : WATCH_MS);
    }
}

/* A scheduler signals all of a job's processes, and the job may then still save a checkpoint. */
static void prepare_process(const atdb_run *run)
{
    static const int ignored[] = {SIGINT,  SIGTERM, SIGHUP,  SIGQUIT, SIGPIPE,
                                  SIGUSR1, SIGUSR2, SIGXFSZ, SIGTTOU};
    for (size_t i = 0; i < ATDB_COUNT(ignored); i++)
        (void)signal(ignored[i], SIG_IGN);
    (void)signal(SIGCHLD, SIG_DFL);
    atdb_detach((const int[]){run->listener, run->counters_fd, run->leader_fd}, 3);
    prctl(PR_SET_NAME, "atdb-helper");
    struct rlimit files;
    if (getrlimit(RLIMIT_NOFILE, &files) == 0) {
        files.rlim_cur = files.rlim_max;
        setrlimit(RLIMIT_NOFILE, &files);
    }
}

_Noreturn void atdb_run_help(atdb_run *run)
{
    atdb_error err;
    helper.run = run;
    prepare_process(run);
    atdb_answers_init(&run->answers);
    atdb_link_init(&run->link);
    if (atdb_courier_start(run, &err) != ATDB_OK) {
        atdb_say(stderr, "atdb: the job runs without tuning: %s", err.message);
        _exit(1);
    }
    serve_while_leader_runs(run);
    pthread_once(&helper.concluded, after_job);
    serve_stragglers(run);
    close(run->listener);
    save_all(true, LAST_WAIT_MS);
    atdb_run_collect_jax(run);
    _exit(0);
}
