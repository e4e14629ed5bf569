#include "tuner/range/range.h"
#include <string.h>

#include "protobuf/message.h"
#include "record/convert.h"
#include "record/effort.h"
#include "record/wrong_defaults.h"
#include "tuner/range/contest.h"
#include "tuner/range/sweep.h"
#include "tuner/rank.h"
#include "tuner/tune.h"

enum { LEADERS = 3, SEEDS = 8, SWEEP_MS = 10000, SWEEP_BUDGETS = 10 };

/* What a candidate must gain on the whole, and may lose at any one size, to replace the library's
 * pick. */
#define CLEAR_GAIN 0.02
#define TOLERATED_LOSS 0.05

/* Where asking the library stalls a job, a stored answer is worth this much of each call's time. */
#define STALL_LOSS 0.10
#define STALL_LOSS_NS 10000
#define COMPILING_STALL_LOSS 0.30

typedef struct tuning {
    atdb_gpu_context *gpu;
    const atdb_problem *range;
    Atdb__Task task; /* for one piece, with the winners of the pieces before as its seeds */
    Atdb__TuneOptions options;
    Atdb__Recipe *seeds[SEEDS];
    atdb_watcher watcher;
    atdb_arena *arena;
    atdb_tiers tiers;
    bool slow_heuristic;
    /* For the piece at hand: the library's own pick was wrong, or splits the sum at lengths that
     * nobody has verified. So it will not do. */
    bool avoids_library;
    uint64_t sweep_ms;
    size_t lengths_bytes; /* so far */
} tuning;

/* Bit i stands for the ith of a ranked list: the best for each of the limits that lookups state. A
 * job that cannot have a convolution's workspace is given a spare from cuDNN's own list. */
static uint32_t tier_winners(const tuning *t, const atdb_candidate *ranked, size_t count,
                             const atdb_candidate *library)
{
    uint32_t winners = 0;
    for (const atdb_tier *tier = t->tiers.items; tier < t->tiers.items + t->tiers.count; tier++) {
        const uint32_t chosen = atdb_select(ranked, count, library, &tier->limits);
        if (!tier->limits.allow && !(t->slow_heuristic && tier->limits.limit_workspace))
            winners |= chosen & -chosen;
    }
    return winners;
}

static bool gains_clearly(const atdb_candidate *candidate, const atdb_candidate *library)
{
    return !library->time_ns ||
           (double)candidate->time_ns <= (1 - CLEAR_GAIN) * (double)library->time_ns;
}

static void enter_contenders(const tuning *t, const Atdb__Result *searched, atdb_contest *contest)
{
    const atdb_candidate library = atdb_candidate_decode(searched->default_pick);
    atdb_candidate ranked[ATDB_MAX_CANDIDATES];
    size_t count = 0;
    for (size_t i = 0; i < searched->n_candidates; i++) {
        ranked[count] = atdb_candidate_decode(searched->candidates[i]);
        count +=
            !(ranked[count].notes & ATDB_NOTE_RUNTIME_COMPILED) &&
            (t->slow_heuristic || t->avoids_library || gains_clearly(&ranked[count], &library));
    }
    const uint32_t winners = tier_winners(t, ranked, count, &library);
    const uint32_t leaders =
        atdb_select(ranked, count, &library, &(atdb_limits){0}) & ((1U << LEADERS) - 1);
    for (size_t i = 0; i < count && contest->count + 1 < ATDB_MAX_PIECE_CANDIDATES; i++)
        if ((winners | leaders) >> i & 1)
            atdb_contest_enter(contest, &ranked[i]);
}

static bool is_worth_serving(const tuning *t, const atdb_contest *contest,
                             const atdb_contender *contender)
{
    const atdb_candidate *library = &contest->library.candidate;
    if (t->avoids_library || contest->library.out)
        return true;
    if (!t->slow_heuristic)
        return gains_clearly(&contender->candidate, library) &&
               contender->worst_ratio <= 1 + TOLERATED_LOSS;
    /* The best decides for all, since the others are for jobs that would not get that pick either.
     */
    const double loss_ns =
        (double)contest->contenders->candidate.time_ns - (double)library->time_ns;
    return loss_ns <= STALL_LOSS_NS ||
           loss_ns <= (contest->library_compiles ? COMPILING_STALL_LOSS : STALL_LOSS) *
                          (double)library->time_ns;
}

/* Gives their number. */
static size_t choose_candidates(const tuning *t, const atdb_contest *contest, atdb_candidate *out)
{
    size_t count = 0;
    for (size_t i = 0; i < contest->count; i++)
        if (is_worth_serving(t, contest, &contest->contenders[i]))
            out[count++] = contest->contenders[i].candidate;

    /* Those that leave the sum whole are all kept, for the lengths at which the others fail. */
    const uint32_t winners = tier_winners(t, out, count, &contest->library.candidate);
    size_t kept = 0;
    for (size_t i = 0; i < count; i++)
        if ((winners >> i & 1) || (t->avoids_library && !atdb_recipe_may_split_sum(&out[i].recipe)))
            out[kept++] = out[i];
    return kept;
}

static atdb_status add_candidate(tuning *t, const atdb_sweep *sweep, Atdb__Piece *piece,
                                 atdb_error *err)
{
    Atdb__Lengths *lengths = atdb_message_new(t->arena, &atdb__lengths__descriptor);
    Atdb__Candidate *candidate = atdb_candidate_encode(t->arena, sweep->candidate);
    if (!lengths || !candidate)
        return atdb_fail_nomem(err);
    if (atdb_range_summed_axes(t->range) && atdb_recipe_may_split_sum(&sweep->candidate->recipe)) {
        ATDB_TRY(atdb_sweep_lengths(sweep, t->arena, &lengths, err));
        t->lengths_bytes += lengths->bits.len;
        if (!lengths->bits.len)
            return ATDB_OK;
    }
    piece->result->candidates[piece->result->n_candidates++] = candidate;
    piece->verified[piece->n_verified++] = lengths;
    return ATDB_OK;
}

static atdb_status add_rejections(tuning *t, const atdb_contest *contest, Atdb__Result *result,
                                  atdb_error *err)
{
    Atdb__Rejection **all =
        atdb_arena_alloc(t->arena, ATDB_MAX_REJECTIONS, sizeof(Atdb__Rejection *));
    size_t count = 0;
    if (!all)
        return atdb_fail_nomem(err);
    for (; count < contest->rejected_count; count++)
        all[count] = contest->rejected[count];
    for (size_t i = 0; i < result->n_rejected && count < ATDB_MAX_REJECTIONS; i++)
        all[count++] = result->rejected[i];
    result->rejected = all;
    result->n_rejected = count;
    return ATDB_OK;
}

static void add_seeds(tuning *t, const Atdb__Result *searched)
{
    for (size_t i = 0; i < searched->n_candidates && i < 2; i++) {
        memmove(t->seeds + 1, t->seeds, (SEEDS - 1) * sizeof(Atdb__Recipe *));
        t->seeds[0] = searched->candidates[i]->recipe;
        t->task.n_seeds += t->task.n_seeds < SEEDS;
    }
}

static atdb_status name_size_in_findings(tuning *t, const Atdb__Result *result,
                                         const atdb_problem *size, atdb_error *err)
{
    for (size_t i = 0; i < result->n_wrong_defaults; i++) {
        result->wrong_defaults[i]->sum_length = atdb_range_sum_length(t->range, size);
        char **detail = &result->wrong_defaults[i]->detail;
        if (!(*detail = atdb_detail_at_size(t->arena, size, *detail)))
            return atdb_fail_nomem(err);
    }
    return ATDB_OK;
}

/* The piece takes over the result of its search, and replaces the candidates. ATDB_MISS if the
 * library has nothing for such sizes. */
static atdb_status tune_piece(tuning *t, const atdb_piece_bounds *bounds,
                              const atdb_samples *samples, Atdb__Piece *piece, atdb_error *err)
{
    atdb_tuning_output searched;
    ATDB_TRY(atdb_tune(t->gpu, samples->items, &t->task, t->watcher, t->arena, &searched, err));
    add_seeds(t, searched.result);
    t->avoids_library = (atdb_range_summed_axes(t->range) && !t->slow_heuristic) ||
                        atdb_result_shows_wrong_default(searched.result);
    ATDB_TRY(name_size_in_findings(t, searched.result, samples->items, err));
    if (!searched.result->default_pick && !searched.result->n_candidates &&
        !searched.result->n_rejected)
        return ATDB_MISS;
    atdb_contest contest = {t->gpu,
                            &t->task,
                            t->watcher,
                            t->arena,
                            t->options.budget_ms,
                            .needs_unsplit = t->avoids_library};
    enter_contenders(t, searched.result, &contest);

    Atdb__Result *result = piece->result = searched.result;
    result->n_candidates = 0;
    piece->samples = 1;
    if (!contest.count && !t->avoids_library)
        return ATDB_OK;
    ATDB_TRY(atdb_contest_run(&contest, samples, err));
    ATDB_TRY(add_rejections(t, &contest, result, err));
    piece->samples = (uint32_t)samples->count;
    if (contest.wrong_default && !result->n_wrong_defaults) {
        contest.wrong_default->sum_length = atdb_range_sum_length(t->range, contest.wrong_sample);
        result->wrong_defaults[0] = contest.wrong_default; /* the search left room */
        result->n_wrong_defaults = 1;
    }
    if (contest.library.out && !contest.count && !result->n_rejected && !result->n_wrong_defaults)
        return ATDB_MISS;
    if (result->default_pick)
        result->default_pick = atdb_candidate_encode(t->arena, &contest.library.candidate);

    atdb_candidate chosen[ATDB_MAX_PIECE_CANDIDATES];
    const size_t count = choose_candidates(t, &contest, chosen);
    result->candidates = atdb_arena_alloc(t->arena, count + 1, sizeof(Atdb__Candidate *));
    piece->verified = atdb_arena_alloc(t->arena, count + 1, sizeof(Atdb__Lengths *));
    if (t->arena->exhausted)
        return atdb_fail_nomem(err);
    for (size_t i = 0; i < count; i++) {
        const atdb_sweep sweep = {
            t->gpu,         t->watcher, t->range,    *bounds,
            samples->items, &chosen[i], t->sweep_ms, ATDB_MAX_LENGTHS_BYTES - t->lengths_bytes};
        ATDB_TRY(add_candidate(t, &sweep, piece, err));
    }
    return ATDB_OK;
}

static atdb_status add_piece(tuning *t, atdb_piece_bounds bounds, Atdb__RangeResult *out,
                             atdb_error *err)
{
    const atdb_samples samples = atdb_samples_of(t->range, &bounds);
    if (!samples.count)
        return ATDB_OK;
    Atdb__Piece *piece = atdb_message_new(t->arena, &atdb__piece__descriptor);
    if (!piece || !(piece->searched = atdb_problem_encode(t->arena, samples.items)))
        return atdb_fail_nomem(err);
    piece->least_volume = bounds.least_volume;
    piece->most_volume = bounds.most_volume;
    piece->misaligned = bounds.misaligned;
    const atdb_status status = tune_piece(t, &bounds, &samples, piece, err);
    if (status == ATDB_OK)
        out->pieces[out->n_pieces++] = piece;
    return status == ATDB_MISS ? ATDB_OK : status;
}

static uint64_t sweep_budget_ms(const Atdb__TuneOptions *options)
{
    if (options->budget_ms)
        return (uint64_t)SWEEP_BUDGETS * options->budget_ms;
    return options->effort == ATDB__EFFORT__EXHAUSTIVE ? 30 * SWEEP_MS : SWEEP_MS;
}

atdb_status atdb_tune_range(atdb_gpu_context *gpu, const atdb_problem *range,
                            const Atdb__Task *task, atdb_watcher watcher, atdb_arena *arena,
                            Atdb__RangeResult **out, atdb_error *err)
{
    tuning t = {gpu,
                range,
                *task,
                ATDB__TUNE_OPTIONS__INIT,
                .watcher = watcher,
                .arena = arena,
                .tiers = atdb_tiers_of(range),
                .slow_heuristic = atdb_backend_of(range)->slow_heuristic};
    t.options = task->options ? *task->options : t.options;
    t.sweep_ms = sweep_budget_ms(&t.options);
    t.options.budget_ms =
        (uint32_t)atdb_search_budget_ms(ATDB_KIND_RANGE, (atdb_kind)range->kind, &t.options);
    t.task.options = &t.options;
    t.task.for_range = true;
    t.task.seeds = t.seeds;
    for (t.task.n_seeds = 0; t.task.n_seeds < task->n_seeds && t.task.n_seeds < SEEDS;
         t.task.n_seeds++)
        t.seeds[t.task.n_seeds] = task->seeds[t.task.n_seeds];

    Atdb__RangeResult *result = atdb_message_new(arena, &atdb__range_result__descriptor);
    if (!result ||
        !(result->pieces = atdb_arena_alloc(arena, (size_t)ATDB_MAX_PIECES, sizeof(Atdb__Piece *))))
        return atdb_fail_nomem(err);
    atdb_status status = ATDB_OK;
    for (unsigned i = 0; status == ATDB_OK && i < 2 * atdb_range_bands(range); i++) {
        atdb_piece_bounds bounds = atdb_band_bounds(range, i / 2);
        bounds.misaligned = i % 2;
        status = add_piece(&t, bounds, result, err);
    }
    /* A margin may reach past what the GPU can hold. The pieces below that stand. */
    if (status != ATDB_OK && (status != ATDB_ERR_LIMIT || !result->n_pieces))
        return status;
    if (!result->n_pieces)
        return atdb_fail(err, ATDB_ERR_UNSUPPORTED,
                         "the library cannot run such sizes; if it takes only multiples of "
                         "some number, give the range that step, as in 16:512:16");
    *out = result;
    return watcher.step(watcher.context, NULL, atdb_trials_deadline_ms(range, 0), err);
}
