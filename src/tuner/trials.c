#include "tuner/trials.h"

#include "base/utf8.h"
#include "problem/cost.h"
#include "tuner/measure/sustained_timing.h"
#include "tuner/measure/timing.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

/* For loading libraries from a cold disk, and compiling. */
enum { SET_UP_DEADLINE_MS = 120000 };

static atdb_status step(const atdb_trials *trials, const atdb_recipe *recipe, uint32_t deadline_ms,
                        atdb_error *err)
{
    const atdb_workload *workload = &trials->workload;
    bool alone =
        !workload->self || !workload->backend->busy || !workload->backend->busy(workload->self);
    return trials->watcher.step(trials->watcher.context, alone ? recipe : NULL, deadline_ms, err);
}

atdb_status atdb_trials_step(void *context, const atdb_trial *trial, atdb_error *err)
{
    const atdb_trials *trials = context;
    return trial ? step(trials, &trial->candidate.recipe, trials->deadline_ms, err)
                 : step(trials, NULL, SET_UP_DEADLINE_MS, err);
}

atdb_status atdb_trials_step_classic(atdb_trials *trials, atdb_error *err)
{
    return step(trials, &(atdb_recipe){.kind = ATDB_RECIPE_LIBRARY}, SET_UP_DEADLINE_MS, err);
}

/* Generous, since a hang is recorded for good: the slowest engines do some 0.1 TFLOP/s, and
 * verifying runs one five times. */
uint32_t atdb_trials_deadline_ms(const atdb_problem *problem, uint64_t budget_ms)
{
    double patience_ms = fmin(fmax(3000, 10.0 * (double)budget_ms), 30000 + (double)budget_ms);
    return (uint32_t)fmin(patience_ms + 5 * atdb_problem_work(problem).flops / 1e8, 3600e3);
}

static atdb_status take_bans(atdb_trials *trials, const Atdb__Task *task, atdb_error *err)
{
    atdb_ban *bans = atdb_arena_alloc(trials->arena, task->n_bans + 1, sizeof *bans);
    if (!bans)
        return atdb_fail_nomem(err);
    for (size_t i = 0; i < task->n_bans; i++)
        bans[i] = atdb_ban_of_key(task->bans[i], (atdb_versions){0}, "");
    trials->bans = atdb_bans_sort(bans, task->n_bans);
    return ATDB_OK;
}

static bool is_banned(const atdb_trials *trials, const atdb_recipe *recipe)
{
    if (!trials->bans.count)
        return false;
    atdb_arena arena = ATDB_ARENA(ATDB_RECORD_ARENA_BYTES);
    const Atdb__Recipe *message = atdb_recipe_encode(&arena, recipe);
    bool banned = !message || atdb_bans_find(trials->bans, message);
    atdb_arena_free(&arena);
    return banned;
}

/* Whether the recipe realigns, and its body or its edge was in two that ended earlier workers. Each
 * size and form of it would most likely end another. */
static bool has_fatal_part(const atdb_trials *trials, const atdb_recipe *recipe)
{
    const bool has_edge = memcmp(&recipe->edge, &(atdb_lt_config){0}, sizeof recipe->edge) != 0;
    size_t with_body = 0;
    size_t with_edge = 0;
    for (size_t i = 0; atdb_recipe_realigns(recipe) && i < trials->fatal_count; i++) {
        const atdb_recipe *fatal = &trials->items[i].candidate.recipe;
        with_body += memcmp(&fatal->lt, &recipe->lt, sizeof recipe->lt) == 0;
        with_edge += has_edge && memcmp(&fatal->edge, &recipe->edge, sizeof recipe->edge) == 0;
    }
    return with_body >= 2 || with_edge >= 2;
}

atdb_status atdb_trials_open(atdb_trials *trials, atdb_gpu_context *gpu,
                             const atdb_problem *problem, const Atdb__Task *task, atdb_error *err)
{
    trials->items = calloc(ATDB_MAX_TRIALS, sizeof *trials->items);
    trials->rejected =
        atdb_arena_alloc(trials->arena, ATDB_MAX_REJECTIONS, sizeof(Atdb__Rejection *));
    if (!trials->items || !trials->rejected)
        return atdb_fail_nomem(err);
    for (size_t i = 0; i < task->n_rejected && i < ATDB_MAX_REJECTIONS; i++) {
        trials->rejected[trials->rejected_count++] = task->rejected[i];
        trials->items[trials->count++] = (atdb_trial){
            .candidate.recipe = atdb_recipe_decode(task->rejected[i]->recipe), .rejected = true};
    }
    trials->fatal_count = trials->count;
    ATDB_TRY(take_bans(trials, task, err));
    ATDB_TRY(atdb_trials_step(trials, NULL, err));
    ATDB_TRY(atdb_workload_open(&trials->workload, gpu, problem, err));
    if (!trials->only_verifies)
        ATDB_TRY(atdb_buffers_prepare_timing(&trials->workload.buffers,
                                             atdb_problem_is_compute_bound(problem), err));
    trials->workspace_limit_bytes = trials->workload.backend->workspace_limit_bytes;
    return atdb_verifier_open(&trials->workload, &trials->verifier, err);
}

void atdb_trials_close(atdb_trials *trials)
{
    for (size_t i = 0; i < trials->count; i++)
        if (trials->items[i].prepared)
            trials->workload.backend->release(trials->items[i].prepared);
    free(trials->items);
    atdb_verifier_close(trials->verifier);
    atdb_workload_close(&trials->workload);
}

/* Refused launches and bans are common and say little, so they may fill only part of the list. */
static atdb_status reject(atdb_trials *trials, atdb_trial *trial, Atdb__Rejection__Reason reason,
                          const char *detail, atdb_error *err)
{
    bool is_routine = reason == ATDB__REJECTION__REASON__LAUNCH_FAILED ||
                      reason == ATDB__REJECTION__REASON__BANNED;
    trial->rejected = true;
    if (trials->rejected_count >= (is_routine ? ATDB_MAX_REJECTIONS / 8 : ATDB_MAX_REJECTIONS))
        return ATDB_OK;
    Atdb__Rejection *rejection = atdb_message_new(trials->arena, &atdb__rejection__descriptor);
    Atdb__Recipe *recipe = atdb_recipe_encode(trials->arena, &trial->candidate.recipe);
    char *text = atdb_arena_strdup(trials->arena, detail);
    if (!rejection || !recipe || !text)
        return atdb_fail_nomem(err);
    atdb_utf8_repair(text);
    rejection->recipe = recipe;
    rejection->reason = reason;
    rejection->detail = text;
    trials->rejected[trials->rejected_count++] = rejection;
    return ATDB_OK;
}

atdb_status atdb_trials_prepare(atdb_trials *trials, const atdb_recipe *recipe, atdb_trial **out,
                                atdb_error *err)
{
    for (*out = trials->items; *out < trials->items + trials->count; ++*out)
        if (atdb_recipe_equal(&(*out)->candidate.recipe, recipe))
            return ATDB_OK;
    if (trials->count == ATDB_MAX_TRIALS)
        return ATDB_MISS;
    trials->count++;
    (*out)->candidate.recipe = *recipe;
    if (is_banned(trials, recipe))
        return reject(trials, *out, ATDB__REJECTION__REASON__BANNED, "not tried", err);
    if (((*out)->rejected = has_fatal_part(trials, recipe)))
        return ATDB_OK;
    ATDB_TRY(step(trials, recipe, SET_UP_DEADLINE_MS / 2, err));
    atdb_status status = trials->workload.backend->prepare(trials->workload.self, *out, NULL);
    if (status == ATDB_ERR_NOMEM)
        return atdb_fail(err, status, "out of memory while building a candidate");
    return ATDB_OK;
}

atdb_status atdb_trials_find_pick(atdb_trials *trials, const atdb_limits *limits, atdb_trial **out,
                                  atdb_error *err)
{
    const atdb_workload *workload = &trials->workload;
    atdb_trial *pick = NULL;
    for (size_t nth = 0; !pick || !(pick->prepared || pick->rejected) ||
                         !atdb_candidate_fits(&pick->candidate, limits);
         nth++) {
        atdb_recipe recipe;
        ATDB_TRY(workload->backend->suggest(workload->self, limits, nth, &recipe, err));
        ATDB_TRY(atdb_trials_prepare(trials, &recipe, &pick, err));
    }
    pick->candidate.library_pick = true;
    if (pick->candidate.workspace_bytes > trials->workspace_limit_bytes)
        trials->workspace_limit_bytes = pick->candidate.workspace_bytes;
    *out = pick;
    return ATDB_OK;
}

atdb_status atdb_trials_verify(atdb_trials *trials, atdb_trial *trial, unsigned patterns,
                               atdb_error *err)
{
    atdb_verdict verdict;
    if (trial->patterns_passed >= patterns)
        return ATDB_OK;
    ATDB_TRY(atdb_trials_step(trials, trial, err));
    ATDB_TRY(atdb_verify(trials->verifier, trial, patterns, &verdict, err));
    return verdict.reason ? reject(trials, trial, verdict.reason, verdict.detail, err) : ATDB_OK;
}

atdb_status atdb_trials_screen(atdb_trials *trials, atdb_trial *trial, atdb_error *err)
{
    if (!trial->prepared || trial->rejected || trial->screen_ns > 0)
        return ATDB_OK;
    if (trial->candidate.workspace_bytes > trials->workspace_limit_bytes) {
        trial->rejected = true; /* it is not wrong, so no rejection is recorded */
        return ATDB_OK;
    }
    atdb_error trouble = {0};
    ATDB_TRY(atdb_workload_reserve(&trials->workload, trial, err));
    ATDB_TRY(atdb_trials_step(trials, trial, err));
    atdb_status status = atdb_time_screen(&trials->workload, trial, trials->best_ns, &trouble);
    if (status == ATDB_ERR_UNSUPPORTED)
        return reject(trials, trial, ATDB__REJECTION__REASON__LAUNCH_FAILED, trouble.message, err);
    if (status != ATDB_OK)
        return atdb_fail(err, status, "%s", trouble.message);

    trials->timed++;
    atdb_sustained_inherit(trials->items, trials->count, trial);
    trial->candidate.time_ns = (uint64_t)llround(trial->screen_ns);
    if (trials->best_ns > 0 && trial->screen_ns >= trials->best_ns)
        return ATDB_OK;
    ATDB_TRY(atdb_trials_verify(trials, trial, 1, err));
    if (!trial->rejected &&
        trials->best_ns == 0) /* the first was timed on a GPU that had been idle */
        ATDB_TRY(atdb_time_screen(&trials->workload, trial, trial->screen_ns, err));
    trial->candidate.time_ns = (uint64_t)llround(trial->screen_ns);
    if (!trial->rejected)
        trials->best_ns = trial->screen_ns;
    return ATDB_OK;
}

atdb_status atdb_trials_screen_again(atdb_trials *trials, size_t count, atdb_error *err)
{
    for (atdb_trial *trial = trials->items; trial < trials->items + count; trial++) {
        const double first_ns = trial->screen_ns;
        if (!atdb_trial_timed(trial) || first_ns > ATDB_CONTENDER * trials->best_ns)
            continue;
        ATDB_TRY(atdb_trials_step(trials, trial, err));
        ATDB_TRY(atdb_time_screen(&trials->workload, trial, trials->best_ns, err));
        trial->screen_ns = fmin(trial->screen_ns, first_ns);
        trial->candidate.time_ns = (uint64_t)llround(trial->screen_ns);
    }
    return ATDB_OK;
}
