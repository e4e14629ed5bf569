#include "preload/offers.h"

#include "gpu/device.h"

#include <string.h>

/* A job may lack room for a workspace larger than this, so a smaller alternative stays open. */
#define LARGE_WORKSPACE_BYTES ((size_t)32 << 20)

/* Between a framework's launches the host's caches go cold, and an engine that the job uses little
 * then costs it tens of microseconds more, which a tuner's tight loop does not show. A gain below
 * this would only slow a job that its host holds back. */
#define LEAST_GAIN_NS 5000
#define DROPPABLE (ATDB_NOTE_NONDETERMINISTIC | ATDB_NOTE_TENSOR_CORE)

static atdb_offer too_many = {
    .memo.outcome = {.is_fallback = true, .fallback = ATDB_FALLBACK_TOO_MANY}};

/* If only our own runs showed a note, the job could not know to drop the configuration. That is
 * no worse than stock only where it is the library's own pick. */
static bool admits_its_notes(const atdb_shadow *graph, const atdb_candidate *candidate)
{
    if (candidate->recipe.kind != ATDB_RECIPE_ENGINE)
        return false;
    if (candidate->library_pick || !(candidate->notes & ATDB_NOTES_LOSSY))
        return true;
    atdb_descriptor engine = NULL;
    atdb_notes declared = 0;
    if (atdb_engine_build(graph->descriptor, candidate->recipe.engine.index, &engine, NULL) ==
        ATDB_OK)
        atdb_engine_notes(engine, &declared, NULL);
    atdb_descriptors_destroy(&engine, 1);
    return !(candidate->notes & ATDB_NOTES_LOSSY & ~declared);
}

/* The bit of the fastest that fits, or of the library's pick if that fits and is nearly as fast. */
static uint32_t first_worth_having(const atdb_ipc_reply *reply, uint32_t fit)
{
    if (!fit)
        return 0;
    const int first = __builtin_ctz(fit);
    if (!reply->has_default ||
        reply->candidates[first].time_ns + LEAST_GAIN_NS <= reply->default_pick.time_ns)
        return 1U << first;
    for (uint32_t i = 0; i < reply->count; i++)
        if ((fit >> i & 1) &&
            atdb_recipe_equal(&reply->candidates[i].recipe, &reply->default_pick.recipe))
            return 1U << i;
    return 1U << first;
}

/* Bit i stands for the reply's candidate i; 0 if some job would be left with nothing. */
static uint32_t choose(const atdb_shadow *graph, const atdb_conv *conv, const atdb_ipc_reply *reply)
{
    static const struct {
        atdb_limits limits;
        bool required;
    } ways[ATDB_MAX_OFFERED] = {
        {{0}, true},
        {{.forbid = ATDB_NOTE_NONDETERMINISTIC}, true},
        {{.forbid = ATDB_NOTE_TENSOR_CORE}, true},
        {{.forbid = DROPPABLE}, true},
        {{.forbid = ATDB_NOTES_LOSSY}, false},
        {{.limit_workspace = 1, .workspace_bytes = 1 << 20}, false},
    };
    uint32_t honest = 0;
    uint32_t chosen = 0;
    for (uint32_t i = 0; i < reply->count; i++)
        honest |= (uint32_t)admits_its_notes(graph, &reply->candidates[i]) << i;
    for (size_t i = 0; i < ATDB_COUNT(ways); i++) {
        if ((ways[i].limits.forbid & ~ATDB_NOTE_NONDETERMINISTIC) == ATDB_NOTE_TENSOR_CORE &&
            conv->dtype != ATDB_FP32)
            continue;
        uint32_t fit =
            honest & atdb_select(reply->candidates, reply->count,
                                 reply->has_default ? &reply->default_pick : NULL, &ways[i].limits);
        if (!fit && ways[i].required)
            return 0;
        chosen |= first_worth_having(reply, fit);
    }
    return chosen;
}

static atdb_offer *decide(const atdb_shadow *graph, const atdb_memo_key *key)
{
    atdb_ipc_reply reply;
    atdb_outcome outcome = atdb_session_look_up(&key->problem, &reply);
    bool hit = !outcome.is_miss && !outcome.is_fallback;
    uint32_t chosen = hit ? choose(graph, &key->problem.conv, &reply) : 0;
    atdb_offer *offer = atdb_memo_new(key, sizeof *offer + (size_t)__builtin_popcount(chosen) *
                                                               sizeof *offer->configs);
    if (!offer)
        return &too_many;
    offer->memo.outcome =
        hit && !chosen ? atdb_fell_back(outcome, ATDB_FALLBACK_OUTSIDE_LIMITS) : outcome;
    atdb_session_note_chosen(outcome, chosen);
    for (; chosen; chosen &= chosen - 1)
        offer->configs[offer->count++] = reply.candidates[__builtin_ctz(chosen)].recipe.engine;
    atdb_memo_keep(&offer->memo);
    return offer;
}

atdb_offer *atdb_offer_for(atdb_shadow *graph, atdb_recognised *recognised)
{
    atdb_memo_key key;
    int ordinal = 0;
    if (!graph || !atdb_recognise_conv(graph, recognised) ||
        atdb_gpu_current_ordinal(&ordinal, NULL) != ATDB_OK)
        return NULL;
    memset(&key, 0, sizeof key);
    memcpy(&key.problem, &recognised->problem, sizeof key.problem);
    key.gpu = (uint32_t)ordinal;
    atdb_memo *memo = atdb_memo_find(&key);
    if (memo)
        return (atdb_offer *)memo;
    if (!atdb_memo_has_room())
        return &too_many;
    return graph->destroyed && !graph->lent ? NULL : decide(graph, &key);
}

/* All are tried on descriptors of our own first, since the job's cannot be emptied again. */
static bool all_build(const atdb_shadow *graph, const atdb_offer *offer)
{
    bool built = true;
    for (size_t i = 0; built && i < offer->count; i++) {
        atdb_descriptor trial = NULL;
        built = ATDB_CUDNN(NULL, cudnnBackendCreateDescriptor(CUDNN_BACKEND_ENGINECFG_DESCRIPTOR,
                                                              &trial)) == ATDB_OK &&
                atdb_engine_write(graph->descriptor, &offer->configs[i], trial, NULL) == ATDB_OK;
        atdb_descriptors_destroy(&trial, 1);
    }
    return built;
}

static bool are_empty(atdb_descriptor *configs, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        const atdb_shadow *config = atdb_shadow_find(configs[i]);
        if (!config || config->type != CUDNN_BACKEND_ENGINECFG_DESCRIPTOR || config->finalised ||
            config->count)
            return false;
    }
    return true;
}

bool atdb_offer_answer(const atdb_shadow *heuristic, int64_t room, int64_t *count,
                       atdb_descriptor *configs)
{
    atdb_recognised recognised;
    atdb_shadow *graph = heuristic->finalised ? atdb_shadow_graph(heuristic) : NULL;
    const int32_t *mode =
        atdb_shadow_values(heuristic, CUDNN_ATTR_ENGINEHEUR_MODE, CUDNN_TYPE_HEUR_MODE, 1);
    atdb_offer *offer = atdb_offer_for(graph, &recognised);
    if (!offer || !offer->count || offer->refused || !mode || !count || room < 0 ||
        (graph->destroyed && !graph->lent))
        return false;

    /* Asked along with our offer, the fallback list is more to try. Asked later, it is needed. */
    if (*mode == CUDNN_HEUR_MODE_FALLBACK) {
        *count = 0;
        return graph->answered && !graph->built;
    }
    if (!graph->answered && !all_build(graph, offer)) {
        offer->refused = true;
        return false;
    }
    size_t given = !configs ? 0 : (size_t)room < offer->count ? (size_t)room : offer->count;
    if (!are_empty(configs, given))
        return false;
    graph->answered = graph->lent = true;
    for (size_t i = 0; i < given; i++) {
        atdb_shadow *config = atdb_shadow_find(configs[i]);
        if (atdb_engine_write(graph->descriptor, &offer->configs[i], configs[i], NULL) != ATDB_OK)
            return false;
        config->source = atdb_shadow_hold(graph);
        config->offered = (unsigned)i + 1;
        config->finalised = true;
    }
    *count = (int64_t)(given ? given : offer->count);
    return true;
}

bool atdb_offer_superseded(const atdb_shadow *graph, unsigned offered)
{
    return graph->built && graph->built < offered &&
           graph->built_workspace_bytes <= LARGE_WORKSPACE_BYTES;
}

void atdb_offer_built(atdb_shadow *graph, unsigned offered, size_t workspace_bytes)
{
    graph->built_workspace_bytes = workspace_bytes;
    graph->built = offered;
}
