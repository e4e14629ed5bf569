/* The sizes that ranges left to the library's own pick. Each becomes a key that missed and takes no
 * result, as a deterministic job's do, and so is checked but not tuned. */
#include "problem/normalise.h"
#include "run/run.h"

static void take_size(atdb_run *run, atdb_arena *arena, const atdb_asked *range,
                      const atdb_ipc_unchecked_size *size)
{
    atdb_ipc_request use = {.problem = size->problem, .call = size->call, .keeps_default = true};
    atdb_key of_range;
    atdb_key key;
    bool is_new = false;
    if (range->kind != ATDB_KIND_RANGE ||
        atdb_key_unpack(arena, range->key, &of_range, NULL) != ATDB_OK ||
        atdb_problem_normalise(&use.problem, NULL) != ATDB_OK ||
        atdb_key_make(arena, of_range.versions, &use.problem, &key, NULL) != ATDB_OK)
        return;
    atdb_asked *asked =
        atdb_answers_claim(&run->answers, range->device, range->libs, &key, &is_new);
    if (!asked)
        return;
    atdb_answers_note_use(&run->answers, asked, &use);
    if (is_new)
        atdb_answers_settle(&run->answers, asked, ATDB_MISS_NOT_TUNED, (atdb_bytes){0});
}

/* A process may be killed while it writes one, so an unfinished size holds up no other. */
void atdb_run_take_unchecked_sizes(atdb_run *run)
{
    static bool taken[ATDB_IPC_UNCHECKED_SIZES];
    atdb_arena arena = ATDB_ARENA(ATDB_RECORD_ARENA_BYTES);
    const uint64_t count = run->counters->unchecked_count;
    for (size_t i = 0; i < count && i < ATDB_IPC_UNCHECKED_SIZES; i++) {
        const atdb_ipc_unchecked_size *size = &run->counters->unchecked[i];
        const uint32_t slot = size->range_slot_after - 1;
        if (taken[i] || slot >= run->answers.count)
            continue;
        taken[i] = true;
        atdb_arena_reset(&arena);
        take_size(run, &arena, run->answers.slots[slot], size);
    }
    atdb_arena_free(&arena);
}
