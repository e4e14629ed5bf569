#include "preload/shadow.h"

#include "base/clock.h"
#include "preload/memo.h"
#include "preload/plans.h"
#include "preload/shortlist.h"
#include "problem/encoded_graph.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>

enum { BUCKETS = 16384, MAX_VALUES = 4096, MAX_SHADOWS = 200000 };

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static atdb_shadow *buckets[BUCKETS];
static atomic_size_t shadows;

static void take_lock(void)
{
    pthread_mutex_lock(&lock);
}

static void drop_lock(void)
{
    pthread_mutex_unlock(&lock);
}

__attribute__((constructor)) static void survive_forks(void)
{
    pthread_atfork(take_lock, drop_lock, drop_lock);
}

/* With the lock held: the link that points to the descriptor's shadow, or to NULL. */
static atdb_shadow **link_to(atdb_descriptor descriptor)
{
    atdb_shadow **link = &buckets[atdb_memo_hash(&descriptor, sizeof descriptor) % BUCKETS];
    while (*link && (*link)->descriptor != descriptor)
        link = &(*link)->next;
    return link;
}

static atdb_shadow *unlink_shadow(atdb_descriptor descriptor)
{
    take_lock();
    atdb_shadow **link = link_to(descriptor);
    atdb_shadow *shadow = *link;
    if (shadow)
        *link = shadow->next;
    drop_lock();
    return shadow;
}

/* These are made by the dozen or at every launch, and say nothing of a graph. */
static bool is_followed(cudnnBackendDescriptorType_t type)
{
    return type != CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR &&
           type != CUDNN_BACKEND_KNOB_CHOICE_DESCRIPTOR &&
           type != CUDNN_BACKEND_KNOB_INFO_DESCRIPTOR &&
           type != CUDNN_BACKEND_LAYOUT_INFO_DESCRIPTOR;
}

void atdb_shadow_create(atdb_descriptor descriptor, cudnnBackendDescriptorType_t type)
{
    atdb_shadow_release(unlink_shadow(descriptor)); /* if the last at this address died unseen */
    atdb_shadow *shadow =
        is_followed(type) && shadows < MAX_SHADOWS ? calloc(1, sizeof *shadow) : NULL;
    if (!shadow)
        return;
    shadows++;
    shadow->descriptor = descriptor;
    shadow->type = type;
    shadow->holders = 1;
    shadow->counted_ns = atdb_clock_ns(CLOCK_MONOTONIC);
    take_lock();
    *link_to(descriptor) = shadow;
    drop_lock();
}

atdb_shadow *atdb_shadow_find(atdb_descriptor descriptor)
{
    take_lock();
    atdb_shadow *shadow = *link_to(descriptor);
    drop_lock();
    return shadow;
}

bool atdb_shadow_destroy(atdb_descriptor descriptor)
{
    atdb_shadow *shadow = unlink_shadow(descriptor);
    if (!shadow)
        return true;
    bool lent = shadow->lent;
    shadow->destroyed = true;
    atdb_shadow_release(shadow);
    return !lent;
}

atdb_shadow *atdb_shadow_hold(atdb_shadow *shadow)
{
    if (shadow)
        shadow->holders++;
    return shadow;
}

static void release_attribute(const atdb_shadow_attribute *attribute)
{
    for (size_t i = 0; attribute->type == CUDNN_TYPE_BACKEND_DESCRIPTOR && i < attribute->count;
         i++)
        atdb_shadow_release(((atdb_shadow **)attribute->values)[i]);
    free(attribute->values);
}

void atdb_shadow_release(atdb_shadow *shadow)
{
    if (!shadow || --shadow->holders)
        return;
    atdb_job_plan_free(shadow->plan);
    atdb_shortlist_free(shadow->shortlist);
    if (shadow->lent && shadow->destroyed)
        atdb_descriptors_destroy(&shadow->descriptor, 1);
    for (size_t i = 0; i < shadow->count; i++)
        release_attribute(&shadow->attributes[i]);
    atdb_shadow_release(shadow->source);
    free(shadow->attributes);
    free(shadow);
    shadows--;
}

/* Children are finalised, so no descriptor can come to hold itself. */
static bool copy_values(const atdb_attribute *given, atdb_shadow_attribute *out)
{
    size_t each = given->type == CUDNN_TYPE_BACKEND_DESCRIPTOR
                      ? sizeof(atdb_shadow *)
                      : atdb_graph_value_bytes(given->type);
    if (!each || given->count < 0 || given->count > MAX_VALUES || (given->count && !given->values))
        return false;
    *out = (atdb_shadow_attribute){given->name, given->type, (size_t)given->count,
                                   (size_t)given->count * each,
                                   calloc((size_t)given->count + 1, each)};
    if (!out->values)
        return false;
    if (given->type != CUDNN_TYPE_BACKEND_DESCRIPTOR) {
        if (out->bytes)
            memcpy(out->values, given->values, out->bytes);
        return true;
    }
    for (size_t i = 0; i < out->count; i++) {
        atdb_shadow *child = atdb_shadow_find(((const atdb_descriptor *)given->values)[i]);
        if (!child || !child->finalised || child->obscure) {
            release_attribute(out);
            return false;
        }
        ((atdb_shadow **)out->values)[i] = atdb_shadow_hold(child);
    }
    return true;
}

/* An attribute set twice may add to the first value or replace it, so we do not understand that. */
static bool add_attribute(atdb_shadow *shadow, const atdb_attribute *given)
{
    size_t at = 0;
    while (at < shadow->count && shadow->attributes[at].name < given->name)
        at++;
    atdb_shadow_attribute added;
    if (!copy_values(given, &added))
        return false;
    if (at < shadow->count && shadow->attributes[at].name == given->name) {
        const atdb_shadow_attribute *held = &shadow->attributes[at];
        bool same = held->type == added.type && held->bytes == added.bytes &&
                    memcmp(held->values, added.values, added.bytes) == 0;
        release_attribute(&added);
        return same;
    }
    atdb_shadow_attribute *list = realloc(shadow->attributes, (shadow->count + 1) * sizeof *list);
    if (!list) {
        release_attribute(&added);
        return false;
    }
    memmove(&list[at + 1], &list[at], (shadow->count++ - at) * sizeof *list);
    list[at] = added;
    shadow->attributes = list;
    return true;
}

void atdb_shadow_set(atdb_shadow *shadow, const atdb_attribute *attribute)
{
    if (attribute->name == CUDNN_ATTR_ENGINECFG_KNOB_CHOICES)
        return; /* read back when a plan takes the configuration */
    if (attribute->type == CUDNN_TYPE_HANDLE && attribute->count == 1)
        shadow->handle = *(const cudnnHandle_t *)attribute->values;
    else if (shadow->finalised || !add_attribute(shadow, attribute))
        shadow->obscure = true;
}

const void *atdb_shadow_values(const atdb_shadow *shadow, cudnnBackendAttributeName_t name,
                               cudnnBackendAttributeType_t type, size_t count)
{
    for (size_t i = 0; shadow && i < shadow->count; i++) {
        const atdb_shadow_attribute *attribute = &shadow->attributes[i];
        if (attribute->name == name)
            return attribute->type == type && attribute->count == count ? attribute->values : NULL;
    }
    return NULL;
}

atdb_shadow *atdb_shadow_child(const atdb_shadow *shadow, cudnnBackendAttributeName_t name)
{
    atdb_shadow *const *child = atdb_shadow_values(shadow, name, CUDNN_TYPE_BACKEND_DESCRIPTOR, 1);
    return child ? *child : NULL;
}

atdb_shadow *atdb_shadow_graph(const atdb_shadow *shadow)
{
    static const struct {
        cudnnBackendDescriptorType_t type;
        uint32_t attributes;
        cudnnBackendAttributeName_t towards_graph;
    } steps[] = {
        {CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR, 1, CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG},
        {CUDNN_BACKEND_ENGINECFG_DESCRIPTOR, 1, CUDNN_ATTR_ENGINECFG_ENGINE},
        {CUDNN_BACKEND_ENGINE_DESCRIPTOR, 2, CUDNN_ATTR_ENGINE_OPERATION_GRAPH},
        {CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR, 2, CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH},
    };
    for (size_t i = 0; i < ATDB_COUNT(steps) && shadow && !shadow->obscure; i++) {
        if (shadow->source)
            return shadow->source;
        if (shadow->type == steps[i].type)
            shadow = shadow->count == steps[i].attributes
                         ? atdb_shadow_child(shadow, steps[i].towards_graph)
                         : NULL;
    }
    bool found =
        shadow && !shadow->obscure && shadow->type == CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR;
    return found ? (atdb_shadow *)shadow : NULL;
}

/* With no `data`, only measures. */
typedef struct encoder {
    char *data;
    size_t bytes;
} encoder;

static void put(encoder *out, const void *data, size_t bytes)
{
    if (out->data)
        memcpy(out->data + out->bytes, data, bytes);
    out->bytes += bytes;
}

static void encode(encoder *out, const atdb_shadow *shadow)
{
    put(out, (uint32_t[]){shadow->type, (uint32_t)shadow->count}, 2 * sizeof(uint32_t));
    for (size_t i = 0; i < shadow->count && out->bytes <= ATDB_IPC_MAX_GRAPH_BYTES; i++) {
        const atdb_shadow_attribute *attribute = &shadow->attributes[i];
        put(out, (uint32_t[]){attribute->name, attribute->type, (uint32_t)attribute->count},
            3 * sizeof(uint32_t));
        if (attribute->type != CUDNN_TYPE_BACKEND_DESCRIPTOR)
            put(out, attribute->values, attribute->bytes);
        else
            for (size_t child = 0; child < attribute->count; child++)
                encode(out, ((atdb_shadow **)attribute->values)[child]);
    }
}

void *atdb_shadow_encode(const atdb_shadow *graph, size_t *bytes)
{
    encoder out = {0};
    encode(&out, graph);
    *bytes = out.bytes;
    out = (encoder){out.bytes <= ATDB_IPC_MAX_GRAPH_BYTES ? malloc(out.bytes) : NULL, 0};
    if (out.data)
        encode(&out, graph);
    return out.data;
}
