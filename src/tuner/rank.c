#include "tuner/rank.h"

#include "tuner/gemm/cost_model.h"

#include <math.h>
#include <stdlib.h>

#define LEAST_GAIN 0.005
#define WITHIN_REACH 1.2
#define WINNER_AND_RUNNER_UP 2
#define MIB (UINT64_C(1) << 20)

static void add_tier(atdb_tiers *tiers, atdb_limits limits)
{
    tiers->items[tiers->count++].limits = limits;
}

atdb_tiers atdb_tiers_of(const atdb_problem *problem)
{
    static const uint64_t workspaces[] = {0, MIB, 4 * MIB, 32 * MIB};
    const atdb_notes strict = ATDB_NOTE_NONDETERMINISTIC | ATDB_NOTE_REDUCED_PRECISION_REDUCTION;
    atdb_tiers tiers = {0};
    add_tier(&tiers, (atdb_limits){0});
    for (size_t i = 0; i < ATDB_COUNT(workspaces); i++)
        add_tier(&tiers, (atdb_limits){.limit_workspace = 1, .workspace_bytes = workspaces[i]});
    add_tier(&tiers, (atdb_limits){.limit_scratch = 1});
    add_tier(&tiers, (atdb_limits){.forbid = ATDB_NOTE_NONDETERMINISTIC});
    add_tier(&tiers, (atdb_limits){.forbid = strict});
    add_tier(&tiers, (atdb_limits){.allow = ATDB_NOTES_LOSSY});
    if (!atdb_kind_uses_cudnn(problem->kind)) /* a convolution takes no scratch */
        add_tier(&tiers, ATDB_LAST_RESORT_LIMITS);
    if (atdb_kind_uses_cudnn(problem->kind) &&
        atdb_problem_work(problem).compute == ATDB_COMPUTE_TF32) {
        /* A framework turns TF32 off by dropping engines, which cuDNN cannot see. */
        add_tier(&tiers, (atdb_limits){.forbid = ATDB_NOTE_TENSOR_CORE});
        add_tier(&tiers,
                 (atdb_limits){.forbid = ATDB_NOTE_TENSOR_CORE | ATDB_NOTE_NONDETERMINISTIC});
    }
    return tiers;
}

static int by_time(const void *a, const void *b)
{
    const atdb_trial *left = *(atdb_trial *const *)a;
    const atdb_trial *right = *(atdb_trial *const *)b;
    if (left->candidate.time_ns != right->candidate.time_ns)
        return left->candidate.time_ns < right->candidate.time_ns ? -1 : 1;
    return (left > right) - (left < right); /* the one tried first */
}

void atdb_rank_sort(atdb_trial **trials, size_t count)
{
    qsort(trials, count, sizeof(atdb_trial *), by_time);
}

static bool serves(const atdb_trial *trial, const atdb_tier *tier)
{
    return atdb_select(&trial->candidate, 1, tier->pick ? &tier->pick->candidate : NULL,
                       &tier->limits) != 0;
}

bool atdb_same_family(const atdb_trial *a, const atdb_trial *b)
{
    const atdb_recipe *one = &a->candidate.recipe;
    const atdb_recipe *other = &b->candidate.recipe;
    if (one->kind != other->kind)
        return false;
    switch (one->kind) {
    case ATDB_RECIPE_LT:
    case ATDB_RECIPE_INTERLEAVED:
        return atdb_lt_same_family(&one->lt, &other->lt);
    case ATDB_RECIPE_PADDED:
        return one->padding.copied == other->padding.copied &&
               atdb_lt_same_family(&one->padding.lt, &other->padding.lt);
    case ATDB_RECIPE_ENGINE:
        return one->engine.index == other->engine.index &&
               one->engine.knobs[0].value == other->engine.knobs[0].value &&
               a->candidate.workspace_bytes == b->candidate.workspace_bytes;
    default:
        return a == b;
    }
}

static size_t count_family(const atdb_finalists *finalists, const atdb_trial *trial)
{
    size_t count = 0;
    for (size_t i = 0; i < finalists->count; i++)
        count += atdb_same_family(finalists->trials[i], trial);
    return count;
}

atdb_finalists atdb_rank_shortlist(atdb_trial *const *ranked, size_t count, const atdb_tiers *tiers,
                                   atdb_finalist_quota quota)
{
    atdb_finalists finalists = {0};
    size_t served[ATDB_MAX_TIERS] = {0};
    double lead_ns = 0;
    for (size_t i = 0; i < count && finalists.count < ATDB_MAX_FINALISTS; i++) {
        if (!atdb_trial_timed(ranked[i]))
            continue;
        bool wanted = ranked[i]->candidate.library_pick;
        double time_ns = (double)ranked[i]->candidate.time_ns;
        lead_ns = served[0] ? lead_ns : time_ns;
        size_t room = time_ns < WITHIN_REACH * lead_ns ? quota.leaders : WINNER_AND_RUNNER_UP;
        if (count_family(&finalists, ranked[i]) >= quota.per_family)
            room = 1;
        for (size_t tier = 0; tier < tiers->count; tier++) {
            if (served[tier] < (tier ? 1 : room) && serves(ranked[i], &tiers->items[tier])) {
                served[tier]++;
                wanted = true;
            }
        }
        if (wanted)
            finalists.trials[finalists.count++] = ranked[i];
    }
    return finalists;
}

/* By a margin of twice the standard error of the difference of two medians. */
static bool beats(const atdb_candidate *challenger, const atdb_candidate *pick, unsigned rounds)
{
    double noise_ns = 2.5 * (double)(challenger->spread_ns + pick->spread_ns) / sqrt(rounds);
    double gain_ns = (double)pick->time_ns - (double)challenger->time_ns;
    return gain_ns > fmax(noise_ns, LEAST_GAIN * (double)pick->time_ns);
}

static void defend(atdb_finalists *finalists, atdb_trial *pick, unsigned rounds)
{
    atdb_finalists ahead = {0};
    atdb_finalists behind = {.trials = {pick}, .count = 1};
    bool passed = false;
    for (size_t i = 0; i < finalists->count; i++) {
        atdb_trial *trial = finalists->trials[i];
        if (trial == pick)
            passed = true;
        else if (!passed && beats(&trial->candidate, &pick->candidate, rounds))
            ahead.trials[ahead.count++] = trial;
        else if (behind.count < ATDB_MAX_FINALISTS)
            behind.trials[behind.count++] = trial;
    }
    if (!passed)
        return;
    for (size_t i = 0; i < behind.count; i++)
        ahead.trials[ahead.count++] = behind.trials[i];
    *finalists = ahead;
}

void atdb_rank_defend_picks(atdb_finalists *finalists, const atdb_tiers *tiers, unsigned rounds)
{
    for (size_t tier = tiers->count; tier-- > 0;) /* the default last, so that it prevails */
        if (tiers->items[tier].pick)
            defend(finalists, tiers->items[tier].pick, rounds);
}

void atdb_rank_drop_needless_padding(atdb_finalists *finalists, unsigned rounds)
{
    atdb_finalists kept = {0};
    for (size_t i = 0; i < finalists->count; i++) {
        const atdb_candidate *candidate = &finalists->trials[i]->candidate;
        bool needed = true;
        for (size_t j = 0; candidate->scratch_bytes && j < finalists->count; j++) {
            const atdb_candidate *other = &finalists->trials[j]->candidate;
            needed &= other->scratch_bytes || beats(candidate, other, rounds);
        }
        if (needed)
            kept.trials[kept.count++] = finalists->trials[i];
    }
    *finalists = kept;
}
