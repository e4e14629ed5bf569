#include "preload/plans.h"

#include "base/clock.h"
#include "gpu/capture.h"
#include "gpu/conv.h"
#include "preload/attention.h"
#include "preload/connection.h"
#include "preload/shortlist.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#define MOST_STEP_NS UINT64_C(200000000)

typedef struct atdb_job_plan {
    /* All that a launch reads, unless it fails. */
    _Atomic(atdb_descriptor) current;
    atdb_descriptor restored;
    atdb_call_outcome outcome;
    atomic_bool unsaved, has_launched;
    atomic_bool awaits_launch; /* its shortlist has been told that it was built, but not yet that it
                                  was launched */
    const atdb_problem *problem; /* NULL if we do not model it */

    atdb_engine_item item;
    bool from_heuristic;
    atdb_shortlist *shortlist; /* NULL unless its configuration is from that, at `place` */
    unsigned place;
    bool built;
    atomic_bool deferred;
    atdb_heuristic_results *results; /* of a convolution that we model */
    size_t workspace_bytes;
    uint64_t compile_ns;
    atdb_attention_plan attention;
    atomic_bool is_put_off; /* not saved yet, since later runs seem not to need it */
    pthread_mutex_t repair;
    atdb_plan substitute; /* from cuDNN's own lists, if it was deferred or what we offered failed */
} job_plan;

void atdb_job_plan_begin(atdb_shadow *shadow, const atdb_shadow *given, atdb_descriptor config)
{
    atdb_engine_item item;
    if (shadow->plan || !atdb_shadow_graph(shadow) ||
        atdb_engine_read(config, &item, NULL) != ATDB_OK)
        return;
    shadow->plan = malloc(sizeof *shadow->plan);
    if (shadow->plan)
        *shadow->plan =
            (job_plan){.item = item,
                       .from_heuristic = given->source != NULL,
                       .shortlist = given->source && given->place ? given->source->shortlist : NULL,
                       .place = given->place,
                       .current = shadow->descriptor,
                       .repair = PTHREAD_MUTEX_INITIALIZER};
}

void atdb_job_plan_free(job_plan *plan)
{
    if (!plan)
        return;
    if (plan->built)
        atdb_shortlist_dropped(plan->shortlist, plan->place, &plan->item, !plan->awaits_launch);
    atdb_descriptors_destroy(&plan->restored, 1);
    atdb_plan_release(&plan->substitute);
    free(plan);
}

/* Whether its configuration is one that we tuned. */
static bool is_tuned(const job_plan *plan)
{
    return plan->shortlist && !atdb_shortlist_is_spare(plan->shortlist, plan->place) &&
           plan->results && plan->results->count;
}

bool atdb_job_plan_is_deferred(const atdb_shadow *shadow)
{
    return shadow->plan && shadow->plan->deferred;
}

atdb_descriptor atdb_job_plan_current(atdb_shadow *shadow)
{
    job_plan *plan = shadow->plan;
    if (!plan->deferred)
        return plan->current;
    pthread_mutex_lock(&plan->repair);
    if (plan->deferred && atdb_shortlist_last_resort(plan->shortlist, &plan->substitute) == ATDB_OK)
        plan->current = plan->substitute.plan;
    plan->deferred = false;
    pthread_mutex_unlock(&plan->repair);
    return plan->current;
}

static atdb_call_outcome restore_from(atdb_shadow *shadow, cudnnHandle_t handle, const void *graph,
                                      size_t bytes)
{
    job_plan *plan = shadow->plan;
    char *json = NULL;
    size_t size = 0;
    atdb_call_outcome outcome =
        atdb_session_get_plan((atdb_plan_key){graph, bytes, &plan->item.config}, &json, &size);
    if (json && atdb_plan_restore(handle, json, size, &plan->restored, NULL) == ATDB_OK)
        plan->current = plan->restored;
    else if (json)
        outcome = atdb_fell_back(outcome, ATDB_FALLBACK_BAD_PLAN);
    free(json);
    return outcome;
}

static bool is_refusal(atdb_call_outcome outcome)
{
    return outcome.is_fallback && outcome.fallback == ATDB_FALLBACK_BAD_PLAN;
}

/* A job stores the plans that it compiled, and the tuner those that it verified. A job's comes
 * first, since it replaces a tuner's that cuDNN has refused. */
static void restore(atdb_shadow *shadow, const atdb_shadow *graph, const atdb_recognised *conv)
{
    ATDB_RELAX_CAPTURE();
    const uint64_t began_ns = atdb_clock_ns(CLOCK_MONOTONIC);
    job_plan *plan = shadow->plan;
    cudnnHandle_t handle = shadow->handle ? shadow->handle : graph->handle;
    atdb_call_outcome outcome = atdb_fell_back((atdb_call_outcome){0}, ATDB_FALLBACK_NOT_MODELLED);
    size_t bytes = 0;
    void *encoded = handle ? atdb_shadow_encode(graph, &bytes) : NULL;
    if (encoded)
        outcome = restore_from(shadow, handle, encoded, bytes);
    free(encoded);
    if (handle && !plan->restored && is_tuned(plan) && conv->usual_ids) {
        atdb_conv_print print = atdb_conv_print_of(&conv->problem.conv);
        atdb_call_outcome tuners = restore_from(shadow, handle, print.text, strlen(print.text));
        outcome = plan->restored || is_refusal(tuners) ? tuners : outcome;
    }
    plan->unsaved = outcome.is_miss || is_refusal(outcome);
    if (plan->restored && !is_tuned(plan)) /* a tuned convolution's gain includes its plan's */
        atdb_session_count_setup(outcome, atdb_clock_ns(CLOCK_MONOTONIC) - began_ns, true);
    atdb_session_count(outcome, plan->results ? &conv->problem : NULL);
}

/* The notes that a substitute must not have, since the job may be dropping configurations that have
 * them. For a graph that we do not model, that is any note which the job's own pick lacks. */
static atdb_notes notes_to_keep_out(const job_plan *plan)
{
    if (!plan->results)
        return ~(plan->item.notes | ATDB_NOTE_RUNTIME_COMPILED);
    return (atdb_droppable_notes(plan->results) & ~plan->item.notes) |
           atdb_conv_notes_frameworks_drop(&plan->results->memo.key.problem.conv);
}

/* The library's default takes the place of what we offered, or its next pick that of one to avoid.
 * Once the job has been told the workspace, it must fit in that. */
static bool substitute(atdb_shadow *shadow, cudnnHandle_t handle, bool workspace_told)
{
    ATDB_RELAX_CAPTURE();
    job_plan *plan = shadow->plan;
    const atdb_shadow *graph = atdb_shadow_graph(shadow);
    const atdb_plan_filter filter = {.limits = {.limit_workspace = workspace_told,
                                                .workspace_bytes = plan->workspace_bytes,
                                                .forbid = notes_to_keep_out(plan)},
                                     .avoided = atdb_avoided_engines(plan->results)};
    if (is_tuned(plan))
        plan->results->refused = true;
    pthread_mutex_lock(&plan->repair);
    if (!plan->substitute.plan && (!graph->destroyed || graph->lent) &&
        atdb_plan_build_default(handle, graph->descriptor, &filter, &plan->substitute, NULL) ==
            ATDB_OK)
        plan->current = plan->substitute.plan;
    bool ready = plan->substitute.plan != NULL;
    pthread_mutex_unlock(&plan->repair);
    return ready;
}

/* How its launches are counted. */
static atdb_call_outcome outcome_of(const job_plan *plan, const atdb_shadow *graph)
{
    const atdb_heuristic_results *results = plan->results;
    if (!results)
        return atdb_graph_convolves(graph)
                   ? atdb_fell_back(plan->outcome, ATDB_FALLBACK_NOT_MODELLED)
                   : plan->outcome;
    if (!results->count || is_tuned(plan))
        return results->memo.outcome;
    return atdb_fell_back(results->memo.outcome, results->refused ? ATDB_FALLBACK_REFUSED
                                                 : plan->from_heuristic
                                                     ? ATDB_FALLBACK_PASSED_OVER
                                                     : ATDB_FALLBACK_NOT_MODELLED);
}

static bool is_avoided(const job_plan *plan)
{
    if (!plan->from_heuristic || is_tuned(plan))
        return false;
    const atdb_recipe pick = atdb_recipe_of_engine(&plan->item.config);
    const atdb_avoided avoided = atdb_avoided_engines(plan->results); /* which may ask the helper */
    return atdb_is_avoided(&avoided, &pick);
}

/* If cuDNN has nothing else, the pick runs all the same, since the job would otherwise fail. */
static cudnnStatus_t replace_avoided(atdb_shadow *shadow, const atdb_shadow *graph)
{
    const job_plan *plan = shadow->plan;
    const atdb_call_outcome asked = plan->results ? plan->results->asked : (atdb_call_outcome){0};
    if (!plan->results)
        atdb_session_count_fallback(ATDB_FALLBACK_BANNED_PLAN, NULL);
    if (substitute(shadow, shadow->handle ? shadow->handle : graph->handle, false)) {
        atdb_session_note_chosen(asked, ATDB_CHOSE_NEXT_PICK);
        return CUDNN_STATUS_SUCCESS;
    }
    atdb_session_note_unreplaced(asked);
    return atdb_cudnn.cudnnBackendFinalize(shadow->descriptor);
}

static cudnnStatus_t build(atdb_shadow *shadow, const atdb_shadow *graph,
                           const atdb_recognised *conv)
{
    job_plan *plan = shadow->plan;
    const bool compiles = plan->item.notes & ATDB_NOTE_RUNTIME_COMPILED;
    cudnnStatus_t status = CUDNN_STATUS_NOT_SUPPORTED;
    if (!is_tuned(plan) || !(plan->item.notes & ATDB_NOTE_UNKNOWN)) {
        const bool avoided = is_avoided(plan);
        if (compiles && !avoided)
            restore(shadow, graph, conv);
        const uint64_t began_ns = atdb_clock_ns(CLOCK_MONOTONIC);
        status = avoided          ? replace_avoided(shadow, graph)
                 : plan->restored ? CUDNN_STATUS_SUCCESS
                                  : atdb_cudnn.cudnnBackendFinalize(shadow->descriptor);
        plan->compile_ns = atdb_clock_ns(CLOCK_MONOTONIC) - began_ns;
        if (compiles && !plan->restored && !atdb_graph_convolves(graph))
            plan->attention = atdb_attention_note_plan(plan->compile_ns);
    }
    if (status != CUDNN_STATUS_SUCCESS && is_tuned(plan) &&
        substitute(shadow, graph->handle, false))
        status = CUDNN_STATUS_SUCCESS;

    int64_t workspace_bytes = 0;
    if (status == CUDNN_STATUS_SUCCESS && plan->shortlist &&
        atdb_descriptor_get(plan->current, CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE,
                            CUDNN_TYPE_INT64, &workspace_bytes, NULL) == ATDB_OK)
        plan->workspace_bytes = (size_t)workspace_bytes;
    return status;
}

/* A convolution's setting up runs from its graph's creation to the first launch of its last plan,
 * and so covers the heuristics and cudnn.benchmark. A job may do other things before a launch, so
 * only so much counts from the step before. */
static void count_setup(const job_plan *plan, atdb_shadow *graph, uint64_t most_ns)
{
    if (!plan->results || !graph)
        return;
    const uint64_t now_ns = atdb_clock_ns(CLOCK_MONOTONIC);
    const uint64_t took_ns = now_ns - atomic_exchange(&graph->counted_ns, now_ns);
    atdb_session_count_setup(plan->results->memo.outcome, took_ns < most_ns ? took_ns : most_ns,
                             !atomic_exchange(&graph->is_counted, true));
}

cudnnStatus_t atdb_job_plan_finalise(atdb_shadow *shadow)
{
    job_plan *plan = shadow->plan;
    atdb_shadow *graph = atdb_shadow_graph(shadow);
    atdb_recognised conv;
    if (shadow->finalised || !graph) {
        plan->outcome =
            graph ? plan->outcome : atdb_fell_back(plan->outcome, ATDB_FALLBACK_NOT_MODELLED);
        return atdb_cudnn.cudnnBackendFinalize(atdb_job_plan_current(shadow));
    }
    const atdb_plan_ruling ruling =
        plan->shortlist ? atdb_shortlist_rule(plan->shortlist, plan->place) : ATDB_PLAN_BUILD;
    if (ruling == ATDB_PLAN_REFUSE)
        return CUDNN_STATUS_NOT_SUPPORTED;
    plan->results = atdb_heuristic_results_for(graph, &conv);
    plan->outcome = outcome_of(plan, graph);
    if (plan->results && plan->results->memo.key.problem.kind)
        plan->problem = &plan->results->memo.key.problem;

    plan->deferred = ruling == ATDB_PLAN_DEFER;
    cudnnStatus_t status = plan->deferred ? CUDNN_STATUS_SUCCESS : build(shadow, graph, &conv);
    if (status == CUDNN_STATUS_SUCCESS && plan->shortlist) {
        plan->built = true;
        plan->awaits_launch = true;
        atdb_shortlist_built(plan->shortlist, plan->place, &plan->item, plan->workspace_bytes);
    }
    count_setup(plan, graph, plan->compile_ns + MOST_STEP_NS);
    return status;
}

bool atdb_job_plan_unrestore(atdb_shadow *shadow, atdb_descriptor refused)
{
    job_plan *plan = shadow->plan;
    if (refused != plan->restored)
        return false;
    ATDB_RELAX_CAPTURE();
    pthread_mutex_lock(&plan->repair);
    if (plan->current == refused &&
        atdb_cudnn.cudnnBackendFinalize(shadow->descriptor) == CUDNN_STATUS_SUCCESS) {
        plan->unsaved = true;
        plan->current = shadow->descriptor;
        atdb_session_count_fallback(ATDB_FALLBACK_BAD_PLAN, NULL);
    }
    pthread_mutex_unlock(&plan->repair);
    return plan->current != refused;
}

static void save(const atdb_shadow *shadow)
{
    ATDB_RELAX_CAPTURE();
    char *json = NULL;
    size_t size = 0;
    size_t bytes = 0;
    void *encoded = atdb_shadow_encode(atdb_shadow_graph(shadow), &bytes);
    if (encoded && atdb_plan_save(shadow->descriptor, &json, &size, NULL) == ATDB_OK)
        atdb_session_put_plan((atdb_plan_key){encoded, bytes, &shadow->plan->item.config}, json,
                              size, shadow->plan->compile_ns);
    free(json);
    free(encoded);
}

/* Each launch asks again, since the job's shapes may settle. */
static void save_if_wanted(const atdb_shadow *shadow)
{
    job_plan *plan = shadow->plan;
    const bool is_put_off = atdb_attention_plan_will_go_unused(plan->attention);
    if (atomic_exchange(&plan->is_put_off, is_put_off) != is_put_off)
        atdb_connection_counters()->plans_put_off += is_put_off ? 1 : -1;
    if (!is_put_off && atomic_exchange(&plan->unsaved, false))
        save(shadow);
}

cudnnStatus_t atdb_launch_as_asked(const atdb_plan_launch *how, atdb_descriptor plan)
{
    return how->execute ? how->execute(how->handle, plan, how->pack)
                        : how->into_graph(how->handle, plan, how->pack, how->graph);
}

cudnnStatus_t atdb_job_plan_launch(atdb_shadow *shadow, const atdb_plan_launch *how)
{
    job_plan *plan = shadow->plan;
    if (plan->awaits_launch && !atdb_shortlist_may_launch(plan->shortlist, plan->place))
        return CUDNN_STATUS_NOT_SUPPORTED;
    atdb_descriptor used = atdb_job_plan_current(shadow);
    cudnnStatus_t status = atdb_launch_as_asked(how, used);
    if (status != CUDNN_STATUS_SUCCESS && atdb_job_plan_unrestore(shadow, used))
        status = atdb_launch_as_asked(how, used = plan->current);
    if (status != CUDNN_STATUS_SUCCESS && is_tuned(plan) && used != plan->substitute.plan &&
        substitute(shadow, how->handle, true))
        status = atdb_launch_as_asked(how, used = plan->current);
    if (status != CUDNN_STATUS_SUCCESS)
        return status;

    if (plan->awaits_launch && atomic_exchange(&plan->awaits_launch, false))
        atdb_shortlist_launched(plan->shortlist, plan->place);
    if (!plan->has_launched && !atomic_exchange(&plan->has_launched, true))
        count_setup(plan, atdb_shadow_graph(shadow), MOST_STEP_NS);
    if (used == shadow->descriptor && plan->unsaved)
        save_if_wanted(shadow);
    bool as_built = used != plan->substitute.plan || !is_tuned(plan);
    atdb_session_count(as_built ? plan->outcome
                                : atdb_fell_back(plan->outcome, ATDB_FALLBACK_REFUSED),
                       plan->problem);
    return status;
}
