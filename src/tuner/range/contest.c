#include "tuner/range/contest.h"

#include <math.h>
#include <stdlib.h>

#include "base/utf8.h"
#include "protobuf/message.h"
#include "record/phrase.h"
#include "record/wrong_defaults.h"
#include "tuner/measure/timing.h"
#include "tuner/verify/tolerance.h"

enum { ROUNDS = 5 };
#define SLICE_NS 300e3

void atdb_contest_enter(atdb_contest *contest, const atdb_candidate *candidate)
{
    for (size_t i = 0; i < contest->count; i++)
        if (atdb_recipe_equal(&contest->contenders[i].candidate.recipe, &candidate->recipe))
            return;
    if (contest->count < ATDB_MAX_PIECE_CANDIDATES)
        contest->contenders[contest->count++] = (atdb_contender){.candidate = *candidate};
}

static bool runs_anywhere(const atdb_candidate *candidate)
{
    return !atdb_recipe_may_split_sum(&candidate->recipe) && !candidate->workspace_bytes &&
           !candidate->scratch_bytes;
}

static atdb_status enter_unsplit(atdb_contest *contest, atdb_trials *trials, atdb_error *err)
{
    const atdb_limits limits = {.limit_workspace = 1, .forbid = ATDB_NOTES_LOSSY};
    const atdb_workload *workload = &trials->workload;
    for (size_t i = 0; i < contest->count; i++)
        if (runs_anywhere(&contest->contenders[i].candidate))
            return ATDB_OK;
    atdb_recipe recipe;
    for (size_t nth = 0;
         workload->backend->suggest(workload->self, &limits, nth, &recipe, NULL) == ATDB_OK;
         nth++) {
        atdb_trial *trial = NULL;
        if (atdb_recipe_may_split_sum(&recipe))
            continue;
        ATDB_TRY(atdb_trials_prepare(trials, &recipe, &trial, err));
        if (trial->prepared && !trial->rejected) {
            atdb_contest_enter(contest, &trial->candidate);
            break;
        }
    }
    return ATDB_OK;
}

/* One sample's trials. A contender that is out has none. */
typedef struct heat {
    atdb_trials trials;
    atdb_trial *pick, *of[ATDB_MAX_PIECE_CANDIDATES];
    atdb_trial *timed[ATDB_MAX_PIECE_CANDIDATES + 1];
    size_t timed_count;
} heat;

static atdb_status qualify(heat *h, atdb_trial *trial, unsigned patterns, atdb_error *err)
{
    ATDB_TRY(atdb_trials_screen(&h->trials, trial, err));
    if (atdb_trial_timed(trial))
        ATDB_TRY(atdb_trials_verify(&h->trials, trial, patterns, err));
    for (size_t i = 0; i < h->timed_count; i++)
        if (h->timed[i] == trial)
            return ATDB_OK;
    if (atdb_trial_timed(trial))
        h->timed[h->timed_count++] = trial;
    return ATDB_OK;
}

static atdb_status run_heat(atdb_contest *contest, heat *h, const atdb_problem *searched,
                            const atdb_problem *sample, atdb_error *err)
{
    ATDB_TRY(atdb_trials_open(&h->trials, contest->gpu, sample, contest->task, err));
    const atdb_status status = atdb_trials_find_pick(&h->trials, &(atdb_limits){0}, &h->pick, err);
    if (status != ATDB_MISS) {
        ATDB_TRY(status);
        ATDB_TRY(qualify(h, h->pick, 1, err));
    }
    if (sample == searched && contest->needs_unsplit)
        ATDB_TRY(enter_unsplit(contest, &h->trials, err));

    for (size_t i = 0; i < contest->count; i++) {
        atdb_candidate resized = contest->contenders[i].candidate;
        if (contest->contenders[i].out || !atdb_candidate_resize(&resized, searched, sample))
            continue;
        ATDB_TRY(atdb_trials_prepare(&h->trials, &resized.recipe, &h->of[i], err));
        ATDB_TRY(qualify(h, h->of[i], ATDB_PATTERNS, err));
    }
    return atdb_time_rounds(&h->trials.workload, h->timed, h->timed_count, ROUNDS, SLICE_NS,
                            (atdb_observer){atdb_trials_step, &h->trials}, err);
}

static void score_library(atdb_contest *contest, const heat *h, bool is_first)
{
    atdb_contender *library = &contest->library;
    library->out |= !h->pick || !atdb_trial_timed(h->pick);
    if (!h->pick)
        return;
    if (is_first)
        library->candidate = h->pick->candidate;
    library->candidate.notes &= h->pick->candidate.notes;
    library->log_times += log(fmax(1, (double)h->pick->candidate.time_ns));
    contest->library_compiles |= (h->pick->candidate.notes & ATDB_NOTE_RUNTIME_COMPILED) != 0;
}

static void score(atdb_contender *contender, const atdb_trial *trial, const atdb_trial *pick)
{
    if ((contender->out |= !trial || !atdb_trial_timed(trial)) || !trial)
        return;
    const atdb_candidate *here = &trial->candidate;
    atdb_candidate *all = &contender->candidate;
    all->notes |= here->notes;
    all->workspace_bytes =
        here->workspace_bytes > all->workspace_bytes ? here->workspace_bytes : all->workspace_bytes;
    all->scratch_bytes =
        here->scratch_bytes > all->scratch_bytes ? here->scratch_bytes : all->scratch_bytes;
    all->library_pick &= trial == pick;
    contender->log_times += log((double)here->time_ns);
    if (pick && atdb_trial_timed(pick))
        contender->worst_ratio =
            fmax(contender->worst_ratio, (double)here->time_ns / (double)pick->candidate.time_ns);
}

char *atdb_detail_at_size(atdb_arena *arena, const atdb_problem *size, const char *detail)
{
    atdb_phrase phrase = atdb_phrase_of("at %s: %s", atdb_phrase_problem(size).text, detail);
    atdb_utf8_repair(phrase.text);
    return atdb_arena_strdup(arena, phrase.text);
}

/* The first of a trial list's rejections are the task's own. */
static void keep_rejections(atdb_contest *contest, const atdb_trials *trials,
                            const atdb_problem *sample)
{
    for (size_t i = contest->task->n_rejected;
         i < trials->rejected_count && contest->rejected_count < ATDB_MAX_CONTEST_REJECTIONS; i++) {
        Atdb__Rejection *rejection = trials->rejected[i];
        if ((rejection->detail = atdb_detail_at_size(contest->arena, sample, rejection->detail)))
            contest->rejected[contest->rejected_count++] = rejection;
    }
}

/* After keep_rejections(), which adds the size to each rejection's detail. */
static void note_if_pick_is_wrong(atdb_contest *contest, const heat *h, const atdb_problem *sample)
{
    const Atdb__Rejection *rejection =
        h->pick ? atdb_find_wrong_answer(h->trials.rejected, h->trials.rejected_count,
                                         &h->pick->candidate.recipe)
                : NULL;
    if (rejection && rejection->detail && !contest->wrong_default &&
        (contest->wrong_default =
             atdb_message_new(contest->arena, &atdb__wrong_default__descriptor))) {
        contest->wrong_default->detail = rejection->detail;
        contest->wrong_sample = sample;
    }
}

static int faster_first(const void *left, const void *right)
{
    const atdb_contender *a = left;
    const atdb_contender *b = right;
    return a->out != b->out ? a->out - b->out
                            : (a->log_times > b->log_times) - (a->log_times < b->log_times);
}

static void conclude(atdb_contender *contender, size_t samples)
{
    contender->candidate.time_ns =
        contender->out ? 0 : (uint64_t)llround(exp(contender->log_times / (double)samples));
    contender->candidate.spread_ns = 0;
}

atdb_status atdb_contest_run(atdb_contest *contest, const atdb_samples *samples, atdb_error *err)
{
    for (const atdb_problem *sample = samples->items; sample < samples->items + samples->count;
         sample++) {
        heat h = {.trials = {.watcher = contest->watcher,
                             .arena = contest->arena,
                             .deadline_ms = atdb_trials_deadline_ms(sample, contest->budget_ms)}};
        const atdb_status status = run_heat(contest, &h, samples->items, sample, err);
        if (status == ATDB_OK) {
            score_library(contest, &h, sample == samples->items);
            for (size_t i = 0; i < contest->count; i++)
                score(&contest->contenders[i], h.of[i], h.pick);
            keep_rejections(contest, &h.trials, sample);
            note_if_pick_is_wrong(contest, &h, sample);
        }
        atdb_trials_close(&h.trials);
        ATDB_TRY(status);
    }

    qsort(contest->contenders, contest->count, sizeof *contest->contenders, faster_first);
    while (contest->count && contest->contenders[contest->count - 1].out)
        contest->count--;
    for (size_t i = 0; i < contest->count; i++)
        conclude(&contest->contenders[i], samples->count);
    conclude(&contest->library, samples->count);
    return ATDB_OK;
}
