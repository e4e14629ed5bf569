#include "preload/connection.h"

#include "base/clock.h"
#include "ipc/socket.h"
#include "preload/settings.h"

#include <errno.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

static struct {
    pthread_mutex_t lock; /* one exchange at a time */
    int fd;
    ino_t inode; /* to notice that the job has closed our descriptor, and perhaps reused it */
    atomic_bool lost;
    uint64_t waited_ns;
    _Atomic(atdb_ipc_counters *) counters; /* a forked child goes on using its parent's */
} connection = {.lock = PTHREAD_MUTEX_INITIALIZER, .fd = -1};

static bool still_ours(void)
{
    struct stat info;
    return connection.fd >= 0 && fstat(connection.fd, &info) == 0 &&
           info.st_ino == connection.inode && S_ISSOCK(info.st_mode);
}

static void disconnect(void)
{
    if (still_ours())
        close(connection.fd);
    connection.fd = -1;
}

static void after_fork(void)
{
    connection.lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    disconnect();
}

__attribute__((constructor)) static void survive_forks(void)
{
    pthread_atfork(NULL, NULL, after_fork);
}

/* The helper never hears of such a process, so its summary cannot give the reason. */
static void explain_failure_to_connect(atdb_status status)
{
    const uint64_t ours = atdb_ipc_network();
    const uint64_t helpers = atdb_settings()->network;
    if (status == ATDB_ERR_DENIED)
        atdb_tell_user("atdb: process %d runs without tuning, since it has changed to user %u; "
                       "start `atdb run` as that user\n",
                       (int)getpid(), (unsigned)geteuid());
    else if (ours && helpers && ours != helpers)
        atdb_tell_user("atdb: process %d runs without tuning, since it is in another network "
                       "namespace; start `atdb run` inside that\n",
                       (int)getpid());
}

static atdb_status connect_to_helper(uint64_t deadline_ms)
{
    struct stat info;
    int counters_fd = -1;
    atdb_status status =
        atdb_ipc_connect(atdb_settings()->socket, deadline_ms, &connection.fd, &counters_fd, NULL);
    if (status != ATDB_OK) {
        explain_failure_to_connect(status);
        return status;
    }
    connection.inode = fstat(connection.fd, &info) == 0 ? info.st_ino : 0;
    if (!connection.counters && fstat(counters_fd, &info) == 0 &&
        (size_t)info.st_size >= sizeof(atdb_ipc_counters)) {
        void *map = mmap(NULL, sizeof(atdb_ipc_counters), PROT_READ | PROT_WRITE, MAP_SHARED,
                         counters_fd, 0);
        connection.counters = map == MAP_FAILED ? NULL : map;
    }
    close(counters_fd);
    return ATDB_OK;
}

static atdb_status converse(int fd, atdb_helper_call *turn, uint64_t deadline_ms)
{
    const atdb_ipc_request *request = &turn->request;
    static atdb_ipc_reply spare; /* under the lock */
    atdb_ipc_reply *reply = turn->reply ? turn->reply : &spare;
    ATDB_TRY(atdb_ipc_send(fd, request, sizeof *request, deadline_ms, NULL));
    ATDB_TRY(atdb_ipc_send(fd, turn->graph, request->graph_bytes, deadline_ms, NULL));
    ATDB_TRY(atdb_ipc_send(fd, turn->plan, request->plan_bytes, deadline_ms, NULL));
    ATDB_TRY(atdb_ipc_receive(fd, reply, sizeof *reply, deadline_ms, NULL));
    if (reply->count > ATDB_MAX_CANDIDATES ||
        reply->plan_bytes > atdb_ipc_payload_limit(request->verb) ||
        (reply->plan_bytes && !turn->reply_plan))
        return ATDB_ERR_DAMAGED;
    turn->miss = reply->miss;
    turn->slot = reply->slot;
    turn->reply_plan_bytes = reply->plan_bytes;
    if (!reply->plan_bytes)
        return ATDB_OK;
    *turn->reply_plan = malloc(reply->plan_bytes);
    return *turn->reply_plan
               ? atdb_ipc_receive(fd, *turn->reply_plan, reply->plan_bytes, deadline_ms, NULL)
               : ATDB_ERR_NOMEM;
}

static atdb_status connect_and_converse(atdb_helper_call *turn, uint64_t deadline_ms)
{
    if (!still_ours())
        ATDB_TRY(connect_to_helper(deadline_ms));
    return turn->request.verb ? converse(connection.fd, turn, deadline_ms) : ATDB_OK;
}

/* How long one exchange may take, once the process has waited that much in all. */
static uint64_t patience_ms(uint64_t waited_ms)
{
    const uint64_t total_ms = atdb_settings()->wait_ms;
    const uint64_t left_ms = total_ms > waited_ms ? total_ms - waited_ms : 0;
    return left_ms < ATDB_IPC_REPLY_MS ? left_ms : ATDB_IPC_REPLY_MS;
}

bool atdb_connection_ask(atdb_helper_call *turn)
{
    if (connection.lost)
        return false;
    int saved_errno = errno;
    int cancel_state = 0;
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
    pthread_mutex_lock(&connection.lock);
    const uint64_t start_ns = atdb_clock_ns(CLOCK_MONOTONIC);
    const uint64_t left_ms = patience_ms(connection.waited_ns / 1000000);
    bool answered = !connection.lost && left_ms;
    if (answered && connect_and_converse(turn, start_ns / 1000000 + left_ms) != ATDB_OK) {
        connection.lost = true;
        answered = false;
        disconnect();
    }
    connection.waited_ns += atdb_clock_ns(CLOCK_MONOTONIC) - start_ns;
    pthread_mutex_unlock(&connection.lock);
    pthread_setcancelstate(cancel_state, NULL);
    errno = saved_errno;
    return answered;
}

bool atdb_connection_is_lost(void)
{
    return connection.lost;
}

atdb_ipc_counters *atdb_connection_counters(void)
{
    return connection.counters;
}

static bool is_leader(void)
{
    return atdb_settings()->on && getpid() == atdb_settings()->leader;
}

/* On a connection of its own, since the usual one may be in the middle of an exchange. */
void atdb_connection_finish_if_leader(void)
{
    static atomic_flag finished = ATOMIC_FLAG_INIT;
    if (!is_leader() || connection.lost || !patience_ms(0) || atomic_flag_test_and_set(&finished))
        return;
    const uint64_t deadline_ms = atdb_monotonic_ms() + patience_ms(0);
    static atdb_ipc_reply reply; /* a handler's stack may be small */
    static atdb_helper_call turn = {.request.verb = ATDB_IPC_FINISH, .reply = &reply};
    int fd = -1;
    int counters_fd = -1;
    if (atdb_ipc_connect(atdb_settings()->socket, deadline_ms, &fd, &counters_fd, NULL) != ATDB_OK)
        return;
    close(counters_fd);
    (void)converse(fd, &turn, deadline_ms);
    close(fd);
}

void atdb_connection_close(void)
{
    if (is_leader())
        atdb_connection_finish_if_leader();
    else if (connection.fd >= 0)
        atdb_connection_ask(&(atdb_helper_call){.request.verb = ATDB_IPC_FLUSH});
}
