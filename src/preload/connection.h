/* This process's connection to the helper of its `atdb run`. After the first failure, or once its
 * waiting is used up, the process asks nothing more. */
#ifndef ATDB_PRELOAD_CONNECTION_H
#define ATDB_PRELOAD_CONNECTION_H

#include "ipc/protocol.h"

typedef struct atdb_helper_call {
    atdb_ipc_request request; /* with no verb, only connects */
    const void *graph, *plan;
    atdb_ipc_reply *reply; /* it is large, so NULL where the three below will do */
    uint32_t miss, slot, reply_plan_bytes;
    char **reply_plan; /* NULL if none is expected; the caller frees what is put there */
} atdb_helper_call;

/* False if there was no answer. Leaves errno alone. */
bool atdb_connection_ask(atdb_helper_call *turn);

bool atdb_connection_is_lost(void);

/* NULL until the process, or one that it was forked from, has connected. */
atdb_ipc_counters *atdb_connection_counters(void);

/* For a process that is exiting: waits until the helper has saved what it did or, if it is the
 * run's leader, has printed the summary. */
void atdb_connection_close(void);

/* The leader's half of that. It takes no lock, so a signal handler may call it. */
void atdb_connection_finish_if_leader(void);

#endif
