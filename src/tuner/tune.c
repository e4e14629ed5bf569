#include "tuner/tune.h"

#include "base/clock.h"
#include "gpu/monitor.h"
#include "record/effort.h"
#include "record/wrong_defaults.h"
#include "tuner/defaults.h"
#include "tuner/measure/sustained_timing.h"
#include "tuner/measure/timing.h"
#include "tuner/trials.h"

#include <math.h>
#include <stdlib.h>

#define SEARCH_SHARE 0.69 /* of the budget, including the timing under load */
#define SUSTAINED_TIMING_AFTER_SHARE 0.42

/* For this long a GPU may still be throttled by the rounds of the problem before. That slows the
 * first screens by up to a fifth, and they are of the heuristics' favourites. */
#define THROTTLED_MS 50

/* A round must be short beside the swings of the clock, so a larger budget buys more rounds. */
#define LONGEST_SLICE_NS 2.5e6

typedef struct stage {
    atdb_finalist_quota quota;
    unsigned rounds; /* at least */
    double share;    /* of the budget */
} stage;

static const stage sustained = {{ATDB_MAX_LEADERS, 2}, 3, 0.08};

/* The timing stages after the search. The last one does not reorder: its times are the ones stored,
 * so they are free of selection bias. */
static const stage stages[] = {{{16, 4}, 5, 0.08}, {{5, 5}, 21, 0.10}, {{3, 3}, 21, 0.08}};

typedef struct tuning {
    atdb_trials trials;
    atdb_tiers tiers;
    uint64_t started_ms, budget_ms;
    bool exhaustive;
    size_t early; /* the first so many trials were screened in that time, and only once so far */
    atdb_finalists finalists;
    unsigned rounds; /* of the latest stage */
    uint32_t clock_mhz;
    atdb_wrong_defaults wrong_defaults;
} tuning;

static void note_if_early(tuning *work)
{
    if (atdb_monotonic_ms() < work->started_ms + THROTTLED_MS)
        work->early = work->trials.count;
}

static atdb_status try_recipe(tuning *work, const atdb_recipe *recipe, atdb_error *err)
{
    atdb_trial *trial = NULL;
    ATDB_TRY(atdb_trials_prepare(&work->trials, recipe, &trial, err));
    note_if_early(work);
    return atdb_trials_screen(&work->trials, trial, err);
}

static uint64_t share_ms(const tuning *work, double share)
{
    return (uint64_t)(share * (double)work->budget_ms);
}

/* All the trials, fastest first; the caller's to free. */
static atdb_status rank_all(tuning *work, atdb_trial ***out, atdb_error *err)
{
    atdb_trials *trials = &work->trials;
    ATDB_TRY(atdb_trials_screen_again(trials, work->early, err));
    work->early = 0;
    atdb_trial **ranked = calloc(trials->count + 1, sizeof(atdb_trial *));
    if (!ranked)
        return atdb_fail_nomem(err);
    for (size_t i = 0; i < trials->count; i++)
        ranked[i] = &trials->items[i];
    atdb_rank_sort(ranked, trials->count);
    *out = ranked;
    return ATDB_OK;
}

static atdb_status time_finalists(tuning *work, const stage *at, atdb_error *err)
{
    const atdb_finalists *finalists = &work->finalists;
    double each_ns = 1e6 * at->share * (double)work->budget_ms /
                     fmax((double)at->quota.leaders + 1, (double)finalists->count);
    double slice_ns = fmin(each_ns / (at->rounds + 1), LONGEST_SLICE_NS);
    work->rounds = (unsigned)fmin(round(each_ns / slice_ns) - 1, ATDB_MAX_ROUNDS - 1);
    return atdb_time_rounds(&work->trials.workload, finalists->trials, finalists->count,
                            work->rounds, slice_ns,
                            (atdb_observer){atdb_trials_step, &work->trials}, err);
}

static atdb_status time_under_load(tuning *work, atdb_error *err)
{
    atdb_trials *trials = &work->trials;
    atdb_trial **ranked = NULL;
    ATDB_TRY(rank_all(work, &ranked, err));
    work->finalists = atdb_rank_shortlist(ranked, trials->count, &work->tiers, sustained.quota);
    free(ranked);
    ATDB_TRY(time_finalists(work, &sustained, err));
    atdb_sustained_correct(trials->items, trials->count, &work->finalists);
    return ATDB_OK;
}

/* However long the heuristics' lists take, the search beyond them gets some time. */
static atdb_status follow_proposals(tuning *work, const Atdb__Task *task, atdb_error *err)
{
    atdb_trials *trials = &work->trials;
    uint64_t end_ms = work->started_ms + share_ms(work, SEARCH_SHARE);
    atdb_history history = {.trials = trials->items,
                            .observer = {atdb_trials_step, trials},
                            .search_ms = (uint32_t)share_ms(work, SEARCH_SHARE),
                            .exhaustive = work->exhaustive,
                            .careful = task->careful,
                            .precompiled = task->for_range};
    for (;;) {
        atdb_proposal proposal;
        history.count = trials->count;
        atdb_status status =
            trials->workload.backend->propose(trials->workload.self, history, &proposal, err);
        if (status != ATDB_OK && (status != ATDB_MISS || history.closing))
            return status;
        if (status == ATDB_MISS || (proposal.prospect == ATDB_UNPROMISING && !work->exhaustive) ||
            (proposal.prospect != ATDB_FROM_HEURISTIC && atdb_monotonic_ms() >= end_ms)) {
            history.closing = true;
            continue;
        }
        ATDB_TRY(try_recipe(work, &proposal.recipe, err));
        if (!history.timed_under_load && proposal.prospect != ATDB_FROM_HEURISTIC &&
            atdb_monotonic_ms() + share_ms(work, SEARCH_SHARE - SUSTAINED_TIMING_AFTER_SHARE) >=
                end_ms) {
            history.timed_under_load = true;
            ATDB_TRY(time_under_load(work, err));
        }
        uint64_t least_ms = atdb_monotonic_ms() + share_ms(work, SEARCH_SHARE / 2);
        if (proposal.prospect == ATDB_FROM_HEURISTIC && least_ms > end_ms)
            end_ms = least_ms;
    }
}

/* Ends with ATDB_MISS when it has no more candidates. */
static atdb_status search(tuning *work, const Atdb__Task *task, atdb_error *err)
{
    const atdb_workload *workload = &work->trials.workload;
    for (size_t i = 0; i < work->tiers.count; i++) {
        atdb_tier *tier = &work->tiers.items[i];
        atdb_status status = atdb_trials_find_pick(&work->trials, &tier->limits, &tier->pick, err);
        note_if_early(work);
        atdb_trial *usable = tier->pick;
        if (status == ATDB_OK)
            status = atdb_trials_screen(&work->trials, usable, err);
        if (status == ATDB_OK && usable->rejected &&
            (status = atdb_find_right_pick(&work->trials, &tier->limits, &usable, err)) == ATDB_OK)
            status = atdb_trials_screen(&work->trials, usable, err);
        if (status != ATDB_OK && status != ATDB_MISS)
            return status;
    }
    for (size_t i = 0; i < task->n_seeds; i++) {
        atdb_recipe seed = atdb_recipe_decode(task->seeds[i]);
        if (!workload->backend->compiles || !workload->backend->compiles(workload->self, &seed))
            ATDB_TRY(try_recipe(work, &seed, err));
    }
    return follow_proposals(work, task, err);
}

/* A rejection, or a note that verifying reveals, makes room for another, which is verified too. */
static atdb_status verify_finalists(tuning *work, atdb_trial *const *ranked, size_t count,
                                    atdb_error *err)
{
    for (bool settled = false; !settled;) {
        work->finalists = atdb_rank_shortlist(ranked, count, &work->tiers, stages[0].quota);
        settled = true;
        for (size_t i = 0; i < work->finalists.count; i++) {
            atdb_trial *trial = work->finalists.trials[i];
            settled &= trial->patterns_passed == ATDB_PATTERNS;
            ATDB_TRY(atdb_trials_verify(&work->trials, trial, ATDB_PATTERNS, err));
        }
    }
    return ATDB_OK;
}

static atdb_status choose_finalists(tuning *work, atdb_error *err)
{
    atdb_trial **ranked = NULL;
    ATDB_TRY(rank_all(work, &ranked, err));
    atdb_status status = verify_finalists(work, ranked, work->trials.count, err);
    free(ranked);
    return status;
}

static atdb_status run_stage(tuning *work, const stage *at, atdb_error *err)
{
    atdb_finalists *finalists = &work->finalists;
    *finalists = atdb_rank_shortlist(finalists->trials, finalists->count, &work->tiers, at->quota);
    ATDB_TRY(time_finalists(work, at, err));
    work->clock_mhz = atdb_monitor_clock_mhz(&work->trials.workload.buffers.gpu->device);
    if (at != &stages[ATDB_COUNT(stages) - 1])
        atdb_rank_sort(finalists->trials, finalists->count);
    if (at != stages)
        atdb_rank_defend_picks(finalists, &work->tiers, work->rounds);
    return ATDB_OK;
}

static Atdb__Candidate *encode_default(const tuning *work, atdb_arena *arena)
{
    const atdb_trial *pick = work->tiers.items[0].pick;
    if (!pick)
        return NULL;
    atdb_candidate candidate = pick->candidate;
    if (pick->rejected)
        candidate.time_ns = candidate.spread_ns = 0;
    return atdb_candidate_encode(arena, &candidate);
}

static atdb_status encode_result(const tuning *work, atdb_arena *arena, Atdb__Result **out,
                                 atdb_error *err)
{
    _Static_assert(3 + 2 * ATDB_MAX_TIERS <= ATDB_MAX_CANDIDATES, "the last field fits a result");
    Atdb__Result *result = atdb_message_new(arena, &atdb__result__descriptor);
    Atdb__Method *method = atdb_message_new(arena, &atdb__method__descriptor);
    Atdb__Candidate **candidates =
        atdb_arena_alloc(arena, work->finalists.count, sizeof(Atdb__Candidate *));
    if (!result || !method || !candidates)
        return atdb_fail_nomem(err);
    for (size_t i = 0; i < work->finalists.count; i++)
        candidates[i] = atdb_candidate_encode(arena, &work->finalists.trials[i]->candidate);
    result->candidates = candidates;
    result->n_candidates = work->finalists.count;
    result->default_pick = encode_default(work, arena);
    result->rejected = work->trials.rejected;
    result->n_rejected = work->trials.rejected_count;
    result->wrong_defaults = work->wrong_defaults.items;
    result->n_wrong_defaults = work->wrong_defaults.count;
    if (result->n_wrong_defaults) {
        result->checked_calls = atdb_default_calls_encode(arena, &work->wrong_defaults.checked);
        result->n_checked_calls = work->wrong_defaults.checked.count;
    }
    result->method = method;
    method->timing = ATDB_TIMING_METHOD;
    method->rounds = work->rounds;
    method->candidates_tried = (uint32_t)work->trials.timed;
    method->duration_ms = (uint32_t)(atdb_monotonic_ms() - work->started_ms);
    method->workspace_limit_bytes = work->trials.workspace_limit_bytes;
    method->sm_clock_mhz = work->clock_mhz;
    *out = result;
    return arena->exhausted ? atdb_fail_nomem(err) : ATDB_OK;
}

static atdb_status collect_plans(const tuning *work, const atdb_problem *problem, atdb_arena *arena,
                                 atdb_tuning_output *out, atdb_error *err)
{
    enum { MAX_TOTAL_BYTES = 2 << 20 }; /* well within one frame, and one upload */
    const atdb_backend *backend = work->trials.workload.backend;
    size_t bytes = 0;
    out->plans = atdb_arena_alloc(arena, work->finalists.count, sizeof(Atdb__Record *));
    out->plan_count = 0;
    for (size_t i = 0; out->plans && backend->compiled_record && i < work->finalists.count; i++) {
        Atdb__Record *record = backend->compiled_record(problem, work->finalists.trials[i], arena);
        if (record && (bytes += record->plan->json.len) <= MAX_TOTAL_BYTES)
            out->plans[out->plan_count++] = record;
    }
    return arena->exhausted ? atdb_fail_nomem(err) : ATDB_OK;
}

static atdb_status tune_opened(tuning *work, const Atdb__Task *task, atdb_error *err)
{
    ATDB_TRY(atdb_verify_defaults(&work->trials, task, &work->wrong_defaults, err));

    work->started_ms = atdb_monotonic_ms();
    atdb_status status = search(work, task, err);
    if (status != ATDB_OK && status != ATDB_MISS)
        return status;
    ATDB_TRY(choose_finalists(work, err));
    for (size_t i = 0; i < ATDB_COUNT(stages); i++)
        ATDB_TRY(run_stage(work, &stages[i], err));
    atdb_rank_drop_needless_padding(&work->finalists, work->rounds);
    return atdb_trials_step(&work->trials, NULL, err);
}

atdb_status atdb_tune(atdb_gpu_context *gpu, const atdb_problem *problem, const Atdb__Task *task,
                      atdb_watcher watcher, atdb_arena *arena, atdb_tuning_output *out,
                      atdb_error *err)
{
    static const Atdb__TuneOptions usual = ATDB__TUNE_OPTIONS__INIT;
    const Atdb__TuneOptions *options = task->options ? task->options : &usual;
    tuning work = {.tiers = atdb_tiers_of(problem),
                   .budget_ms = atdb_search_budget_ms((atdb_kind)problem->kind,
                                                      (atdb_kind)problem->kind, options),
                   .exhaustive = options->effort == ATDB__EFFORT__EXHAUSTIVE};
    work.trials = (atdb_trials){.watcher = watcher,
                                .deadline_ms = atdb_trials_deadline_ms(problem, work.budget_ms),
                                .arena = arena};
    atdb_status status = atdb_trials_open(&work.trials, gpu, problem, task, err);
    if (status == ATDB_OK)
        status = tune_opened(&work, task, err);
    if (status == ATDB_OK)
        status = encode_result(&work, arena, &out->result, err);
    if (status == ATDB_OK)
        status = collect_plans(&work, problem, arena, out, err);
    atdb_trials_close(&work.trials);
    return status;
}
