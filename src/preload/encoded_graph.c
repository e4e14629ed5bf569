#include "preload/encoded_graph.h"

#include "preload/shadow.h"

#include <stdlib.h>
#include <string.h>

enum { MAX_RANK = 8, MAX_SIZES = 32 };

/* The encodings are our own, so they need no checking. Nothing in them is aligned. */
static uint32_t take_word(char **at)
{
    uint32_t word = 0;
    memcpy(&word, *at, sizeof word);
    *at += sizeof word;
    return word;
}

/* Leaves `*at` at the attribute's values. */
static atdb_attribute take_attribute(char **at)
{
    const uint32_t name = take_word(at);
    const uint32_t type = take_word(at);
    const uint32_t count = take_word(at);
    return (atdb_attribute){name, type, count, *at};
}

static size_t bytes_of(const atdb_attribute *attribute)
{
    return (size_t)attribute->count * atdb_shadow_value_bytes(attribute->type);
}

typedef struct tensor {
    char *sizes, *strides;
    size_t rank;
} tensor;

static int64_t value_at(const char *values, size_t axis)
{
    int64_t value = 0;
    memcpy(&value, values + axis * sizeof value, sizeof value);
    return value;
}

/* False ends the walk. */
typedef bool tensor_visitor(const tensor *found, void *context);

static bool walk_descriptor(char **at, tensor_visitor *visit, void *context)
{
    tensor found = {0};
    (void)take_word(at);
    for (uint32_t left = take_word(at); left; left--) {
        const atdb_attribute attribute = take_attribute(at);
        if (attribute.type == CUDNN_TYPE_BACKEND_DESCRIPTOR) {
            for (int64_t i = 0; i < attribute.count; i++)
                if (!walk_descriptor(at, visit, context))
                    return false;
            continue;
        }
        const bool is_list = attribute.type == CUDNN_TYPE_INT64 && attribute.count <= MAX_RANK;
        if (is_list && attribute.name == CUDNN_ATTR_TENSOR_DIMENSIONS)
            found = (tensor){.sizes = *at, .rank = (size_t)attribute.count};
        if (is_list && attribute.name == CUDNN_ATTR_TENSOR_STRIDES &&
            (size_t)attribute.count == found.rank)
            found.strides = *at;
        *at += bytes_of(&attribute);
    }
    return !found.sizes || !found.strides || visit(&found, context);
}

static bool for_each_tensor(atdb_encoded_graph graph, tensor_visitor *visit, void *context)
{
    return walk_descriptor(&graph.data, visit, context);
}

static atdb_encoded_graph copy_of(atdb_encoded_graph graph)
{
    char *data = malloc(graph.bytes);
    return data ? (atdb_encoded_graph){memcpy(data, graph.data, graph.bytes), graph.bytes}
                : (atdb_encoded_graph){0};
}

bool atdb_graphs_equal(atdb_encoded_graph a, atdb_encoded_graph b)
{
    return a.data && b.data && a.bytes == b.bytes && memcmp(a.data, b.data, a.bytes) == 0;
}

static bool blank_out(const tensor *found, void *context)
{
    (void)context;
    memset(found->sizes, 0, found->rank * sizeof(int64_t));
    memset(found->strides, 0, found->rank * sizeof(int64_t));
    return true;
}

bool atdb_graphs_have_same_form(atdb_encoded_graph a, atdb_encoded_graph b)
{
    if (!a.data || a.bytes != b.bytes)
        return false;
    const atdb_encoded_graph forms[] = {copy_of(a), copy_of(b)};
    for (size_t i = 0; i < ATDB_COUNT(forms); i++)
        if (forms[i].data)
            (void)for_each_tensor(forms[i], blank_out, NULL);
    const bool same = atdb_graphs_equal(forms[0], forms[1]);
    free(forms[0].data);
    free(forms[1].data);
    return same;
}

/* What each size of one graph has become in another of the same form. */
typedef struct size_changes {
    atdb_encoded_graph from, to;
    int64_t before[MAX_SIZES], after[MAX_SIZES];
    size_t count;
} size_changes;

/* `count` if it is not there. */
static size_t place_of(const size_changes *changes, int64_t size)
{
    size_t place = 0;
    while (place < changes->count && changes->before[place] != size)
        place++;
    return place;
}

static bool note_changes(const tensor *found, void *context)
{
    size_changes *changes = context;
    for (size_t axis = 0; axis < found->rank; axis++) {
        const int64_t before = value_at(found->sizes, axis);
        const int64_t after =
            value_at(changes->to.data + (found->sizes - changes->from.data), axis);
        const size_t place = place_of(changes, before);
        if (place == MAX_SIZES || before < 1 ||
            (place < changes->count && changes->after[place] != after))
            return false;
        changes->before[place] = before;
        changes->after[place] = after;
        changes->count += place == changes->count;
    }
    return true;
}

static bool has_known_sizes(const tensor *found, void *context)
{
    const size_changes *changes = context;
    for (size_t axis = 0; axis < found->rank; axis++)
        if (place_of(changes, value_at(found->sizes, axis)) == changes->count)
            return false;
    return true;
}

bool atdb_graph_sizes_are_among(atdb_encoded_graph graph, atdb_encoded_graph other)
{
    size_changes changes = {.from = other, .to = other};
    return other.data && for_each_tensor(other, note_changes, &changes) &&
           for_each_tensor(graph, has_known_sizes, &changes);
}

/* A stride grows with the size of each axis that lies within it. */
static bool resize(const tensor *found, void *context)
{
    const size_changes *changes = context;
    int64_t sizes[MAX_RANK];
    int64_t strides[MAX_RANK];
    if (!has_known_sizes(found, context))
        return false;
    memcpy(strides, found->strides, found->rank * sizeof *strides);
    for (size_t inner = 0; inner < found->rank; inner++) {
        const int64_t before = value_at(found->sizes, inner);
        const int64_t step = value_at(found->strides, inner);
        sizes[inner] = changes->after[place_of(changes, before)];
        for (size_t outer = 0; step && sizes[inner] != before && outer < found->rank; outer++)
            if (value_at(found->strides, outer) > step &&
                __builtin_mul_overflow(strides[outer] / before, sizes[inner], &strides[outer]))
                return false;
    }
    memcpy(found->sizes, sizes, found->rank * sizeof *sizes);
    memcpy(found->strides, strides, found->rank * sizeof *strides);
    return true;
}

atdb_encoded_graph atdb_graph_resized(atdb_encoded_graph graph, atdb_encoded_graph from,
                                      atdb_encoded_graph to)
{
    size_changes changes = {.from = from, .to = to};
    const atdb_encoded_graph copy = copy_of(graph);
    if (copy.data && for_each_tensor(from, note_changes, &changes) &&
        for_each_tensor(copy, resize, &changes))
        return copy;
    free(copy.data);
    return (atdb_encoded_graph){0};
}

/* cuDNN may read a part until the whole graph is finalised, so all are kept until then. */
typedef struct builder {
    char *at;
    cudnnHandle_t handle;
    atdb_descriptor *parts;
    size_t count;
} builder;

static atdb_status build_descriptor(builder *b, atdb_descriptor *out);

static atdb_status set_attribute(builder *b, atdb_descriptor descriptor)
{
    const atdb_attribute attribute = take_attribute(&b->at);
    void *values = calloc(1, bytes_of(&attribute) + 1);
    atdb_status status = values ? ATDB_OK : ATDB_ERR_NOMEM;
    if (attribute.type == CUDNN_TYPE_BACKEND_DESCRIPTOR) {
        for (int64_t i = 0; status == ATDB_OK && i < attribute.count; i++)
            status = build_descriptor(b, (atdb_descriptor *)values + i);
    } else if (values) {
        memcpy(values, b->at, bytes_of(&attribute));
        b->at += bytes_of(&attribute);
    }
    if (status == ATDB_OK)
        status =
            ATDB_CUDNN(NULL, cudnnBackendSetAttribute(descriptor, attribute.name, attribute.type,
                                                      attribute.count, values));
    free(values);
    return status;
}

static atdb_status build_descriptor(builder *b, atdb_descriptor *out)
{
    const cudnnBackendDescriptorType_t type = take_word(&b->at);
    ATDB_TRY(ATDB_CUDNN(NULL, cudnnBackendCreateDescriptor(type, out)));
    b->parts[b->count++] = *out;
    for (uint32_t left = take_word(&b->at); left; left--)
        ATDB_TRY(set_attribute(b, *out));
    const atdb_attribute handle = {CUDNN_ATTR_OPERATIONGRAPH_HANDLE, CUDNN_TYPE_HANDLE, 1,
                                   &b->handle};
    return atdb_descriptor_fill(*out, &handle, type == CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR,
                                NULL);
}

atdb_status atdb_graph_build(atdb_encoded_graph graph, cudnnHandle_t handle, atdb_descriptor *out)
{
    const size_t most_parts = graph.bytes / (2 * sizeof(uint32_t));
    builder b = {graph.data, handle, calloc(most_parts, sizeof *b.parts), 0};
    atdb_descriptor whole = NULL;
    const atdb_status status = b.parts ? build_descriptor(&b, &whole) : ATDB_ERR_NOMEM;
    if (status == ATDB_OK) {
        *out = whole;
        b.parts[0] = NULL;
    }
    atdb_descriptors_destroy(b.parts, b.count);
    free(b.parts);
    return status;
}
