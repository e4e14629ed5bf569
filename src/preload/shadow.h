/* A copy of every attribute that the job sets on its cuDNN descriptors, since cuDNN cannot be asked
 * for all of them, and the job destroys a graph's parts early. */
#ifndef ATDB_PRELOAD_SHADOW_H
#define ATDB_PRELOAD_SHADOW_H

#include "gpu/engine.h"
#include "preload/session.h"

typedef struct atdb_shadow atdb_shadow;

typedef struct atdb_shadow_attribute {
    cudnnBackendAttributeName_t name;
    cudnnBackendAttributeType_t type;
    size_t count, bytes;
    void *values; /* for descriptors, their shadows, each held */
} atdb_shadow_attribute;

/* cuDNN lets one thread at a time fill in a descriptor, and a finalised one does not change. What
 * does change afterwards is atomic. */
struct atdb_shadow {
    /* A launch reads only these three, so they share a cache line. */
    atdb_descriptor descriptor;
    atdb_shadow *next;          /* in its bucket */
    struct atdb_job_plan *plan; /* of a plan; see preload/plans.h */

    cudnnBackendDescriptorType_t type;
    atomic_uint holders;
    atomic_bool destroyed; /* by the job */
    atomic_bool lent;      /* we still use the descriptor, so it is destroyed only when the last
                              reference goes */
    bool finalised, obscure;
    cudnnHandle_t handle;
    atdb_shadow_attribute *attributes; /* sorted by name */
    size_t count;

    /* Of a graph: up to when its setting up has been counted, and whether any of it has. */
    atomic_uint_least64_t counted_ns;
    atomic_bool is_counted;

    /* Of a graph whose heuristic we have answered; see preload/shortlist.h. */
    _Atomic(struct atdb_shortlist *) shortlist;

    /* Of a configuration from a heuristic: its graph, held, and its place in that graph's
     * shortlist, counting from 1. */
    atdb_shadow *source;
    unsigned place;
};

void atdb_shadow_create(atdb_descriptor descriptor, cudnnBackendDescriptorType_t type);

/* NULL for a descriptor that we do not follow. It lives as long as the job's descriptor. */
atdb_shadow *atdb_shadow_find(atdb_descriptor descriptor);

/* False if the descriptor is lent, and so must not be destroyed yet. */
bool atdb_shadow_destroy(atdb_descriptor descriptor);

atdb_shadow *atdb_shadow_hold(atdb_shadow *shadow);
void atdb_shadow_release(atdb_shadow *shadow);

/* After cuDNN has accepted the attribute. */
void atdb_shadow_set(atdb_shadow *shadow, const atdb_attribute *attribute);

/* NULL unless it was set with that type and count. */
const void *atdb_shadow_values(const atdb_shadow *shadow, cudnnBackendAttributeName_t name,
                               cudnnBackendAttributeType_t type, size_t count);
atdb_shadow *atdb_shadow_child(const atdb_shadow *shadow, cudnnBackendAttributeName_t name);

/* The graph behind a heuristic, configuration or plan. NULL if we do not understand all of it, or
 * something else was set on the way that could change the plan. */
atdb_shadow *atdb_shadow_graph(const atdb_shadow *shadow);

/* See problem/encoded_graph.h. The caller's to free; NULL if it is larger than
 * ATDB_IPC_MAX_GRAPH_BYTES. */
void *atdb_shadow_encode(const atdb_shadow *graph, size_t *bytes);

#endif
