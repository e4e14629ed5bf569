#include "preload/heuristics.h"

#include "preload/shortlist.h"

#include <stdlib.h>

/* The job's array, as it is filled. With no room, only the count is wanted. */
typedef struct answer {
    atdb_shadow *graph;
    atdb_descriptor *configs;
    int64_t room, count;
} answer;

void atdb_heuristic_note_written(atdb_shadow *graph, const atdb_descriptor *written, int64_t count)
{
    for (int64_t i = 0; i < count; i++) {
        atdb_shadow *shadow = atdb_shadow_find(written[i]);
        if (!shadow)
            continue;
        shadow->obscure |= !graph || shadow->finalised;
        if (!shadow->obscure)
            shadow->source = atdb_shadow_hold(graph);
        shadow->finalised = true;
        shadow->place = 0;
    }
}

static bool is_empty_config(const atdb_shadow *config)
{
    return config && config->type == CUDNN_BACKEND_ENGINECFG_DESCRIPTOR && !config->finalised &&
           !config->count;
}

/* Adds the shortlist's places from `first` through `last`. */
static bool add_places(answer *out, size_t first, size_t last)
{
    for (size_t place = first; place <= last && (!out->room || out->count < out->room); place++) {
        if (out->room) {
            atdb_shadow *config = atdb_shadow_find(out->configs[out->count]);
            if (!is_empty_config(config))
                return false;
            config->source = atdb_shadow_hold(out->graph);
            config->place = (unsigned)place;
            config->finalised = true;
        }
        out->count++;
    }
    return true;
}

/* A mode that fails adds nothing, as it would have given a framework nothing. */
static void add_stock(answer *out, atdb_descriptor heuristic)
{
    const int64_t room = out->room ? out->room - out->count : 0;
    atdb_descriptor *configs = room ? out->configs + out->count : NULL;
    int64_t count = 0;
    if ((out->room && !room) ||
        ATDB_CUDNN(NULL, cudnnBackendGetAttribute(heuristic, CUDNN_ATTR_ENGINEHEUR_RESULTS,
                                                  CUDNN_TYPE_BACKEND_DESCRIPTOR, room, &count,
                                                  configs)) != ATDB_OK)
        return;
    count = room && count > room ? room : count;
    atdb_heuristic_note_written(out->graph, configs, room ? count : 0);
    out->count += count;
}

/* PyTorch is known by its tensors' ids, which the tuner shares. */
static bool needs_stock_lists(const atdb_recognised *recognised)
{
    return !recognised->usual_ids || getenv("CUDNN_ERRATA_JSON_FILE");
}

static atdb_shortlist *shortlist_for(atdb_shadow *graph, atdb_heuristic_results *results,
                                     const atdb_recognised *recognised)
{
    if (graph->shortlist)
        return graph->shortlist;
    atdb_shortlist *made = atdb_shortlist_new(graph, results, needs_stock_lists(recognised));
    atdb_shortlist *none = NULL;
    if (!made)
        results->refused = true;
    else if (atomic_compare_exchange_strong(&graph->shortlist, &none, made))
        graph->lent = true;
    else
        atdb_shortlist_free(made);
    return graph->shortlist;
}

static bool answer_fallback(const atdb_shadow *heuristic, const atdb_heuristic_results *results,
                            answer *out)
{
    atdb_shortlist *list = out->graph->shortlist;
    if (results->withheld_mode < 0 || (list && atdb_shortlist_is_followed_by_stock(list)))
        return false;
    if (list && !atdb_shortlist_has_plans(list))
        return add_places(out, results->leading + 1, results->count + ATDB_SPARES);

    atdb_descriptor withheld = NULL;
    if (atdb_heuristic_build(out->graph->descriptor, results->withheld_mode, &withheld, NULL) !=
        ATDB_OK)
        return false;
    add_stock(out, withheld);
    add_stock(out, heuristic->descriptor);
    atdb_descriptors_destroy(&withheld, 1);
    return true;
}

static bool answer_usual(const atdb_shadow *heuristic, int32_t mode,
                         atdb_heuristic_results *results, const atdb_recognised *recognised,
                         answer *out)
{
    const atdb_shortlist *list =
        results->refused ? NULL : shortlist_for(out->graph, results, recognised);
    if (!list || !add_places(out, 1, results->leading))
        return false;
    if (atdb_shortlist_is_followed_by_stock(list))
        add_stock(out, heuristic->descriptor);
    else
        results->withheld_mode = mode;
    return true;
}

bool atdb_heuristic_answer(const atdb_shadow *heuristic, int64_t room, int64_t *count,
                           atdb_descriptor *configs)
{
    atdb_recognised recognised;
    atdb_shadow *graph = heuristic->finalised ? atdb_shadow_graph(heuristic) : NULL;
    const int32_t *mode =
        atdb_shadow_values(heuristic, CUDNN_ATTR_ENGINEHEUR_MODE, CUDNN_TYPE_HEUR_MODE, 1);
    atdb_heuristic_results *results = atdb_heuristic_results_for(graph, &recognised);
    const atdb_avoided avoided = graph ? atdb_avoided_engines(results) : (atdb_avoided){0};
    if (graph && !graph->destroyed && !atdb_avoided_is_empty(&avoided))
        graph->lent = true; /* a plan in place of one to avoid is built on it */
    if (!graph || !results || !results->count || !mode || !count || room < 0 ||
        (graph->destroyed && !graph->lent))
        return false;

    answer out = {graph, configs, configs ? room : 0, 0};
    if (!(*mode == CUDNN_HEUR_MODE_FALLBACK
              ? answer_fallback(heuristic, results, &out)
              : answer_usual(heuristic, *mode, results, &recognised, &out)))
        return false;
    *count = out.count;
    return true;
}
