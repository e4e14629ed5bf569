#include "tuner/lt_lane.h"

#include "problem/padding.h"

#include <math.h>

#define REMOTE 1.3 /* times the best, by an optimistic estimate */

static atdb_lt_config *config_of(atdb_recipe *recipe)
{
    return recipe->kind == ATDB_RECIPE_PADDED ? &recipe->padding.lt : &recipe->lt;
}

static atdb_recipe recipe_of(const atdb_lt_lane *lane, const atdb_lt_config *config)
{
    atdb_recipe recipe = lane->form;
    *config_of(&recipe) = *config;
    return recipe;
}

/* The heuristic reads the bias's alignment from its address. */
static atdb_status describe(cublasLtHandle_t handle, const atdb_gemm *gemm, atdb_matmul_call *call,
                            atdb_error *err)
{
    call->handle = handle;
    ATDB_TRY(atdb_matmul_describe(gemm, call, err));
    return gemm->align_bias
               ? atdb_matmul_set_bias(call, (const void *)(uintptr_t)gemm->align_bias, err)
               : ATDB_OK;
}

static atdb_status suggest(const atdb_matmul_call *call, const atdb_gemm *gemm,
                           const atdb_limits *limits, size_t nth, atdb_lt_config *out,
                           atdb_error *err)
{
    const uint32_t alignments[] = {gemm->align_a, gemm->align_b, gemm->align_c, gemm->align_d};
    atdb_algo list[ATDB_MAX_HEURISTICS];
    size_t count = nth ? ATDB_MAX_HEURISTICS : 1; /* as frameworks ask for the first */
    ATDB_TRY(atdb_algo_suggest(call, alignments,
                               limits->limit_workspace ? limits->workspace_bytes
                                                       : ATDB_LT_WORKSPACE_BYTES,
                               atdb_algo_schemes(limits->forbid), list, &count, err));
    return nth < count ? atdb_algo_read(&list[nth].algo, out, err) : ATDB_MISS;
}

/* An edge is a sliver, so one of the library's picks will do, with no workspace to limit its use.
 * The first with the body's algorithm is preferred, since a job loads that one's code anyway. */
static atdb_status choose_edge(atdb_lt_lane *lane, const atdb_gemm *edge, atdb_error *err)
{
    const atdb_limits limits = {.limit_workspace = 1, .forbid = ATDB_NOTES_LOSSY};
    atdb_lt_config body;
    atdb_lt_config next;
    atdb_lt_config *chosen = &lane->form.padding.edge;
    atdb_matmul_call call = {0};
    ATDB_TRY(suggest(&lane->call, &lane->gemm, &limits, 0, &body, err));
    atdb_status status = describe(lane->call.handle, edge, &call, err);
    if (status == ATDB_OK)
        status = suggest(&call, edge, &limits, 0, chosen, err);
    for (size_t nth = 1; status == ATDB_OK && chosen->algorithm != body.algorithm &&
                         suggest(&call, edge, &limits, nth, &next, NULL) == ATDB_OK;
         nth++)
        if (next.algorithm == body.algorithm)
            *chosen = next;
    atdb_matmul_release(&call);
    return status;
}

atdb_status atdb_lt_lane_open(atdb_lt_lane *lane, const atdb_matmul_call *call,
                              const atdb_gemm *gemm, const atdb_padding *padding,
                              const atdb_device *device, atdb_error *err)
{
    lane->device = device;
    if (!padding) {
        lane->form = atdb_recipe_of_lt(&(atdb_lt_config){0});
        lane->gemm = *gemm;
        lane->call = *call;
        return ATDB_OK;
    }
    atdb_padded_layout layout;
    if (!atdb_padded_layout_of(gemm, padding, &layout) ||
        layout.scratch_bytes > device->memory_bytes / 8)
        return ATDB_MISS;
    lane->form = atdb_recipe_of_padding(padding);
    lane->gemm = layout.parts[ATDB_BODY].inner;
    lane->owns_call = true;
    ATDB_TRY(describe(call->handle, &lane->gemm, &lane->call, err));
    return layout.count > ATDB_EDGE ? choose_edge(lane, &layout.parts[ATDB_EDGE].inner, err)
                                    : ATDB_OK;
}

void atdb_lt_lane_close(atdb_lt_lane *lane)
{
    atdb_lt_search_free(lane->search);
    if (lane->owns_call)
        atdb_matmul_release(&lane->call);
    *lane = (atdb_lt_lane){0};
}

atdb_status atdb_lt_lane_suggest(const atdb_lt_lane *lane, const atdb_limits *limits, size_t nth,
                                 atdb_recipe *out, atdb_error *err)
{
    atdb_lt_config config;
    ATDB_TRY(suggest(&lane->call, &lane->gemm, limits, nth, &config, err));
    *out = recipe_of(lane, &config);
    return ATDB_OK;
}

static bool is_timed_here(const atdb_lt_lane *lane, const atdb_trial *trial, atdb_lt_config *config)
{
    atdb_recipe given = trial->candidate.recipe;
    *config = *config_of(&given);
    atdb_recipe ours = recipe_of(lane, config);
    return atdb_trial_timed(trial) && atdb_recipe_equal(&ours, &given);
}

double atdb_lt_lane_best_ns(const atdb_lt_lane *lane, atdb_history history)
{
    double best_ns = INFINITY;
    atdb_lt_config config;
    for (size_t i = 0; i < history.count; i++)
        if (history.trials[i].screen_ns < best_ns &&
            is_timed_here(lane, &history.trials[i], &config))
            best_ns = history.trials[i].screen_ns;
    return best_ns;
}

static void rank_again(atdb_lt_lane *lane, atdb_history history)
{
    atdb_lt_config config;
    for (size_t i = 0; i < lane->learned; i++)
        if (is_timed_here(lane, &history.trials[i], &config))
            atdb_lt_search_rank(lane->search, &config, history.trials[i].screen_ns);
}

atdb_status atdb_lt_lane_next(atdb_lt_lane *lane, atdb_history history, atdb_proposal *out,
                              atdb_error *err)
{
    atdb_lt_config config;
    double hope_ns = 0;
    if (!lane->search)
        ATDB_TRY(atdb_lt_search_new(&lane->call, &lane->gemm, lane->device, ATDB_LT_WORKSPACE_BYTES,
                                    &lane->search, err));
    if (history.heated && atdb_lt_search_narrow(lane->search))
        rank_again(lane, history);
    for (; lane->learned < history.count; lane->learned++)
        if (is_timed_here(lane, &history.trials[lane->learned], &config))
            ATDB_TRY(atdb_lt_search_learn(lane->search, &config,
                                          history.trials[lane->learned].screen_ns, err));
    ATDB_TRY(atdb_lt_search_next(lane->search, &config, &hope_ns, err));
    out->recipe = recipe_of(lane, &config);
    out->promise =
        hope_ns > REMOTE * atdb_lt_lane_best_ns(lane, history) ? ATDB_REMOTE : ATDB_PROMISING;
    return ATDB_OK;
}
