#include "preload/lookups.h"
#include "gpu/device.h"
#include "preload/memo.h"

enum { MISSES_BEFORE_LIST = 32 };

typedef struct history {
    atomic_uint untuned;
    atomic_bool has_other_misses; /* only a lookup tells their reason, such as another version */
    uint32_t slot;                /* of one miss; set before `results` */
    _Atomic(const atdb_ipc_ranges *) results; /* never freed */
} history;

static history histories[ATDB_MAX_GPUS][ATDB_KINDS];

static void learn_from_miss(history *past, atdb_kind kind, uint32_t slot, atdb_miss reason)
{
    if (reason != ATDB_MISS_NOT_TUNED) {
        past->has_other_misses = true;
    } else if (++past->untuned == MISSES_BEFORE_LIST && !past->has_other_misses) {
        past->slot = slot;
        past->results = atdb_session_get_ranges(kind, ATDB_INDEX_ALL_RESULTS);
    }
}

atdb_call_outcome atdb_look_up_singly(const atdb_question *question, uint32_t gpu,
                                      atdb_ipc_reply *reply)
{
    /* An answer that could not be remembered would be asked for at every call. */
    if (!atdb_memo_has_room())
        return atdb_fell_back((atdb_call_outcome){0}, ATDB_FALLBACK_TOO_MANY);

    const atdb_kind kind = (atdb_kind)question->problem->kind;
    history *past = gpu < ATDB_MAX_GPUS ? &histories[gpu][kind] : NULL;
    const atdb_ipc_ranges *results = past ? past->results : NULL;
    atdb_call_outcome outcome;
    if (results && !atdb_ipc_may_have_result(results, question->problem) &&
        atdb_session_note_miss(past->slot, question, &outcome)) {
        reply->miss = ATDB_MISS_NOT_TUNED;
        return outcome;
    }
    outcome = atdb_session_look_up(question, reply);
    if (past && outcome.is_miss)
        learn_from_miss(past, kind, outcome.slot, (atdb_miss)reply->miss);
    return outcome;
}
