#include "server/priority.h"

#include <sched.h>
#include <stdint.h>
#include <sys/syscall.h>
#include <unistd.h>

#define PROMPT_TURN_NS 500000
#define BULK_NICENESS 10

/* The kernel's struct sched_attr, which glibc lacks before 2.41. */
typedef struct attributes {
    uint32_t size, policy;
    uint64_t flags;
    int32_t nice;
    uint32_t priority;
    uint64_t runtime_ns, deadline_ns, period_ns;
} attributes;

/* A policy that the operator chose is left alone. */
static void adjust(uint32_t policy, int32_t nicer, uint64_t turn_ns)
{
    attributes now = {0};
    if (syscall(SYS_sched_getattr, 0, &now, sizeof now, 0) != 0 || now.policy != SCHED_OTHER)
        return;
    now.policy = policy;
    now.nice += nicer; /* the kernel keeps it within range */
    now.runtime_ns = turn_ns;
    syscall(SYS_sched_setattr, 0, &now, 0);
}

void atdb_priority_prompt(void)
{
    adjust(SCHED_OTHER, 0, PROMPT_TURN_NS);
}

void atdb_priority_bulk(void)
{
    adjust(SCHED_BATCH, BULK_NICENESS, 0);
}
