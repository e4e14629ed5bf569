/* cuDNN engines for any operation graph: to and from index and knobs, the heuristics' lists, and
 * execution plans. */
#ifndef ATDB_GPU_ENGINE_H
#define ATDB_GPU_ENGINE_H

#include "gpu/cudnn_descriptors.h"
#include "problem/candidate.h"
#include "problem/defaults.h"

/* How many values of each of cuDNN's enums we know. An engine with a later numerical note is never
 * chosen, and a later knob is never turned. */
#define ATDB_KNOWN_NUMERICAL_NOTES 10
#define ATDB_KNOWN_KNOBS 46

/* Engines, by index. Any from 256 up are never in it. */
typedef struct atdb_engine_set {
    uint64_t words[4];
} atdb_engine_set;

static inline void atdb_engine_set_add(atdb_engine_set *set, int32_t index)
{
    if ((uint32_t)index / 64 < ATDB_COUNT(set->words))
        set->words[index / 64] |= UINT64_C(1) << index % 64;
}

static inline bool atdb_engine_set_has(const atdb_engine_set *set, int32_t index)
{
    return (uint32_t)index / 64 < ATDB_COUNT(set->words) &&
           (set->words[index / 64] >> index % 64 & 1);
}

typedef struct atdb_engine_item {
    atdb_engine_config config;
    atdb_notes notes;
} atdb_engine_item;

typedef struct atdb_engine_list {
    atdb_engine_item *items; /* the caller frees it */
    size_t count;
} atdb_engine_list;

atdb_status atdb_heuristic_build(atdb_descriptor graph, cudnnBackendHeurMode_t mode,
                                 atdb_descriptor *out, atdb_error *err);

/* One heuristic mode's configurations, in its order. The list may be empty. */
atdb_status atdb_engine_suggest(atdb_descriptor graph, cudnnBackendHeurMode_t mode,
                                atdb_engine_list *out, atdb_error *err);

/* Reads a finalised engine configuration descriptor. */
atdb_status atdb_engine_read(atdb_descriptor config, atdb_engine_item *out, atdb_error *err);

atdb_status atdb_engine_build(atdb_descriptor graph, int32_t index, atdb_descriptor *out,
                              atdb_error *err);
atdb_status atdb_engine_notes(atdb_descriptor engine, atdb_notes *out, atdb_error *err);

/* A plan, and the configuration that it was made from. */
typedef struct atdb_plan {
    atdb_descriptor config, plan;
    atdb_engine_item item;
    atdb_engine_config read_back; /* from `config`, where cuDNN may have filled in knobs */
    size_t workspace_bytes;
} atdb_plan;

/* Sets and finalises `into`, an engine configuration descriptor that the caller has created. */
atdb_status atdb_engine_write(atdb_descriptor graph, const atdb_engine_config *config,
                              atdb_descriptor into, atdb_error *err);

/* The same, given the engine of the configuration's index. */
atdb_status atdb_engine_configure(atdb_descriptor engine, const atdb_engine_config *config,
                                  atdb_descriptor into, atdb_error *err);

/* Can take a second, if the engine compiles a kernel. On failure there is nothing to release. */
atdb_status atdb_plan_build(cudnnHandle_t handle, atdb_descriptor graph,
                            const atdb_engine_config *config, atdb_plan *out, atdb_error *err);

/* The second half of that, for a plan that has its `config`. */
atdb_status atdb_plan_finish(cudnnHandle_t handle, atdb_plan *plan, atdb_error *err);

/* What a plan from a heuristic's list must meet. */
typedef struct atdb_plan_filter {
    atdb_limits limits; /* the workspace and the forbidden notes */
    atdb_engine_set skipped;
    atdb_avoided avoided;
} atdb_plan_filter;

/* The first in the two modes' lists that passes the filter and builds. ATDB_ERR_UNSUPPORTED if none
 * does. */
atdb_status atdb_plan_build_listed(cudnnHandle_t handle, atdb_descriptor graph,
                                   const cudnnBackendHeurMode_t modes[2],
                                   const atdb_plan_filter *filter, atdb_plan *out, atdb_error *err);

/* The library's own pick, as frameworks find it: from heuristic mode A, and then the fallback list.
 */
atdb_status atdb_plan_build_default(cudnnHandle_t handle, atdb_descriptor graph,
                                    const atdb_plan_filter *filter, atdb_plan *out,
                                    atdb_error *err);

/* A finalised plan as JSON, compiled code and all, without a closing NUL. The caller frees it. */
atdb_status atdb_plan_save(atdb_descriptor plan, char **json, size_t *size, atdb_error *err);

/* Without a handle cuDNN would crash. */
atdb_status atdb_plan_restore(cudnnHandle_t handle, const char *json, size_t size,
                              atdb_descriptor *out, atdb_error *err);

/* Harmless on a zeroed or released plan. */
void atdb_plan_release(atdb_plan *plan);

#endif
