#include "tuner/range/suspects.h"

#include "gpu/call.h"
#include "problem/range.h"
#include "record/convert.h"
#include "tuner/range/sawtooth.h"

enum { BATCH_BUDGET_MS = 10000 };

typedef struct search {
    atdb_sawtooth sawtooth;
    atdb_default_calls calls;
    atdb_watcher watcher;
    uint32_t deadline_ms;
    bool *is_suspect; /* for each of the task's sizes */
} search;

static atdb_status read_batch(search *s, atdb_error *err)
{
    size_t count = 0;
    ATDB_TRY(atdb_sawtooth_read(&s->sawtooth, &count, err));
    for (size_t i = 0; i < count; i++)
        s->is_suspect[s->sawtooth.batch[i].tag] |= !s->sawtooth.batch[i].is_right;
    return s->watcher.step(s->watcher.context, NULL, s->deadline_ms, err);
}

static atdb_status queue_size(search *s, const atdb_problem *member, uint32_t index,
                              atdb_error *err)
{
    atdb_sawtooth *sawtooth = &s->sawtooth;
    const atdb_workload *workload = &sawtooth->workload;
    const atdb_status status = atdb_sawtooth_set_size(sawtooth, member, err);
    if (status != ATDB_OK) {
        s->is_suspect[index] = true;
        return status == ATDB_MISS ? ATDB_OK : status;
    }
    const size_t runs_before = sawtooth->count;
    for (size_t i = 0; i < s->calls.count; i++) {
        ATDB_TRY(atdb_sawtooth_begin_run(sawtooth, err));
        if (workload->backend->launch_default(workload->self, member, &s->calls.items[i],
                                              &sawtooth->buffers, NULL) == ATDB_OK)
            ATDB_TRY(atdb_sawtooth_end_run(sawtooth, index, err));
        else /* a job's call would fail too, which is no wrong answer */
            atdb_cudart.cudaGetLastError();
    }
    s->is_suspect[index] |= sawtooth->count == runs_before; /* nothing was checked */
    return sawtooth->count + s->calls.count > ATDB_SAWTOOTH_BATCH ? read_batch(s, err) : ATDB_OK;
}

/* The size that has room for each of the task's. */
static atdb_status find_largest(const atdb_problem *range, const Atdb__Task *task,
                                atdb_problem *out, atdb_error *err)
{
    atdb_sizes most = atdb_problem_sizes(range);
    for (uint32_t i = 0; i < task->size_count; i++) {
        ATDB_TRY(atdb_range_member(range, task->first_size + i, out, err));
        const atdb_sizes sizes = atdb_problem_sizes(out);
        for (size_t axis = 0; axis < ATDB_AXES; axis++)
            most.of[axis] = sizes.of[axis] > most.of[axis] ? sizes.of[axis] : most.of[axis];
    }
    return atdb_problem_resize(range, &most, out, err);
}

static atdb_status sweep(search *s, atdb_gpu_context *gpu, const atdb_problem *range,
                         const Atdb__Task *task, atdb_error *err)
{
    const atdb_trial roomiest = {.candidate.workspace_bytes = ATDB_USUAL_WORKSPACE_BYTES};
    atdb_problem member;
    ATDB_TRY(find_largest(range, task, &member, err));
    s->deadline_ms = atdb_trials_deadline_ms(&member, BATCH_BUDGET_MS);
    ATDB_TRY(s->watcher.step(s->watcher.context, NULL, 4 * s->deadline_ms, err));
    ATDB_TRY(atdb_sawtooth_open(&s->sawtooth, gpu, &member, &roomiest, err));
    for (uint32_t i = 0; i < task->size_count; i++) {
        ATDB_TRY(atdb_range_member(range, task->first_size + i, &member, err));
        ATDB_TRY(queue_size(s, &member, i, err));
    }
    return read_batch(s, err);
}

atdb_status atdb_find_suspects(atdb_gpu_context *gpu, const atdb_problem *range,
                               const Atdb__Task *task, atdb_watcher watcher, atdb_arena *arena,
                               Atdb__Checked *out, atdb_error *err)
{
    /* A sweep that crashed cannot say at which size, so then each gets a check of its own. */
    const bool can_sweep = atdb_backend_of(range)->launch_default && !task->careful;
    search s = {.watcher = watcher,
                .is_suspect = atdb_arena_alloc(arena, task->size_count + 1, sizeof(bool))};
    out->suspects = atdb_arena_alloc(arena, task->size_count + 1, sizeof(Atdb__Problem *));
    if (!s.is_suspect || !out->suspects)
        return atdb_fail_nomem(err);
    atdb_default_calls_add_usual(&s.calls);
    const atdb_status status = can_sweep ? sweep(&s, gpu, range, task, err) : ATDB_OK;
    atdb_sawtooth_close(&s.sawtooth);
    ATDB_TRY(status);

    for (uint32_t i = 0; i < task->size_count; i++) {
        atdb_problem member;
        if (can_sweep && !s.is_suspect[i])
            continue;
        ATDB_TRY(atdb_range_member(range, task->first_size + i, &member, err));
        out->suspects[out->n_suspects++] = atdb_problem_encode(arena, &member);
    }
    return arena->exhausted ? atdb_fail_nomem(err) : ATDB_OK;
}
