/* Looking up a problem, among the ranges too. A process fetches their index once, and each range
 * when it first meets one of its sizes. Any other size of that range then costs no round trip. */
#ifndef ATDB_PRELOAD_RANGES_H
#define ATDB_PRELOAD_RANGES_H

#include "preload/session.h"

/* As atdb_session_look_up(), for the current GPU, whose ordinal is given. From a range the reply
 * may have no candidates, and the library's pick is then the answer. */
atdb_call_outcome atdb_ranges_look_up(const atdb_question *question, uint32_t gpu,
                                      atdb_ipc_reply *reply);

/* Whether the index was fetched while the daemon or the shared folder was slow or absent, and has
 * now been replaced. */
bool atdb_ranges_catch_up(atdb_kind kind, uint32_t gpu);

/* The bans, which come with the index and last as long as the process, together with `wrong`. */
atdb_avoided atdb_avoided_picks(atdb_kind kind, uint32_t gpu, const atdb_wrong_picks *wrong);

#endif
