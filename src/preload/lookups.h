/* Looking up a problem's own result. A round trip can take a millisecond, and a job with changing
 * shapes may miss thousands of times. So after a few misses a process fetches the list of all
 * results, and asks only about those. */
#ifndef ATDB_PRELOAD_LOOKUPS_H
#define ATDB_PRELOAD_LOOKUPS_H

#include "preload/session.h"

/* As atdb_session_look_up(), for the current GPU, whose ordinal is given. */
atdb_call_outcome atdb_look_up_singly(const atdb_question *question, uint32_t gpu,
                                      atdb_ipc_reply *reply);

#endif
