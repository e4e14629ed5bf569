/* Which of a run's processes were launched together. Those must all get the same answers. A later
 * launch, as in a notebook or a long script, asks again about what was missed before it began. */
#include <stdlib.h>
#include <string.h>

#include "base/array.h"
#include "base/clock.h"
#include "run/run.h"

/* Processes that one parent starts within this time, and that run together, are one launch. */
enum { SIBLINGS_MS = 60000 };

typedef struct member {
    pid_t process;
    atdb_process_origin origin;
    long rank; /* -1 if it has none */
    uint64_t launch_ms;
} member;

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static member *members; /* in the order of their first requests */
static size_t count, capacity;

static long rank_of(pid_t process)
{
    static const char *const names[] = {"RANK=", "OMPI_COMM_WORLD_RANK=", "PMI_RANK="};
    char value[24];
    for (size_t i = 0; i < ATDB_COUNT(names); i++)
        if (atdb_process_variable(process, names[i], value, sizeof value))
            return labs(strtol(value, NULL, 10));
    return -1;
}

/* A rank joins the latest launch of ranks, unless that has had a rank of its number which has
 * ended. One that still runs is this process's ancestor. */
static uint64_t launch_of_rank(const member *m)
{
    uint64_t latest_ms = 0;
    for (const member *other = members + count; other-- > members;) {
        if (other->rank < 0 || (latest_ms && other->launch_ms != latest_ms))
            continue;
        latest_ms = other->launch_ms;
        if (other->rank == m->rank && !atdb_process_has_ended(other->process))
            return latest_ms;
    }
    for (const member *other = members; other < members + count; other++)
        if (other->rank == m->rank && other->launch_ms == latest_ms)
            return m->origin.started_ms;
    return latest_ms ? latest_ms : m->origin.started_ms;
}

static uint64_t launch_of_siblings(const member *m)
{
    for (const member *other = members; other < members + count; other++)
        if (other->origin.parent == m->origin.parent &&
            other->launch_ms + SIBLINGS_MS > m->origin.started_ms &&
            !atdb_process_has_ended(other->process))
            return other->launch_ms;
    return m->origin.started_ms;
}

static uint64_t find_or_add(member m, bool is_leader)
{
    for (size_t i = count; i--;)
        if (members[i].process == m.process && members[i].origin.started_ms == m.origin.started_ms)
            return members[i].launch_ms;
    member *larger = atdb_array_reserve(members, &capacity, count + 1, sizeof *members);
    if (!larger)
        return 0;
    members = larger;
    m.rank = rank_of(m.process);
    m.launch_ms = m.rank >= 0 ? launch_of_rank(&m) : launch_of_siblings(&m);
    if (is_leader && m.rank < 0) /* a shell may have exec'd it long after the process began */
        m.launch_ms = atdb_boot_ms();
    members[count++] = m;
    return m.launch_ms;
}

uint64_t atdb_run_launch_of(const atdb_run *run, pid_t process)
{
    if (run->options.map_path || run->options.record_path)
        return 0;
    pthread_mutex_lock(&mutex);
    const uint64_t launch_ms = find_or_add(
        (member){process, .origin = atdb_process_origin_of(process)}, process == run->leader);
    pthread_mutex_unlock(&mutex);
    return launch_ms;
}
