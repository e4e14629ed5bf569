#include "problem/encoded_graph.h"

/* cuDNN's numbers, which never change. This file is also built into the daemon, which has none of
 * its headers. */
enum { CONVOLUTION_DESCRIPTOR = 1, OPERATION_GRAPH_DESCRIPTOR = 15 };
enum { TENSOR_DIMENSIONS = 902, TENSOR_STRIDES = 903 };
enum { HANDLE = 0, BOOLEAN = 2, INT64 = 3, DOUBLE = 5, VOID_PTR = 6, CHAR = 24, FRACTION = 26 };

enum { MAX_DEPTH = 16 };

size_t atdb_graph_value_bytes(uint32_t type)
{
    switch (type) {
    case BOOLEAN:
    case CHAR:
        return 1;
    case INT64:
    case DOUBLE:
        return 8;
    case FRACTION:
        return 16;
    case ATDB_GRAPH_CHILDREN:
    case HANDLE:
    case VOID_PTR:
        return 0;
    default: /* float, int32_t and enums */
        return type < ATDB_KNOWN_ATTRIBUTE_TYPES ? 4 : 0;
    }
}

static bool take(atdb_bytes *rest, size_t size, atdb_bytes *out)
{
    if (size > rest->size)
        return false;
    *out = (atdb_bytes){rest->data, size};
    *rest = (atdb_bytes){rest->data + size, rest->size - size};
    return true;
}

static bool take_word(atdb_bytes *rest, uint32_t *out)
{
    atdb_bytes word;
    return take(rest, sizeof *out, &word) && memcpy(out, word.data, sizeof *out);
}

bool atdb_graph_take_descriptor(atdb_bytes *rest, atdb_graph_descriptor *out)
{
    return take_word(rest, &out->type) && take_word(rest, &out->attribute_count);
}

bool atdb_graph_take_attribute(atdb_bytes *rest, atdb_graph_attribute *out)
{
    if (!take_word(rest, &out->name) || !take_word(rest, &out->type) ||
        !take_word(rest, &out->count))
        return false;
    const size_t each = atdb_graph_value_bytes(out->type);
    return (each || out->type == ATDB_GRAPH_CHILDREN) &&
           take(rest, out->count * each, &out->values);
}

/* One pass over a graph. With `from`, it also writes each size and stride anew. */
typedef struct pass {
    atdb_bytes rest;
    int64_t longest, from, to;
} pass;

/* The stride of attention's scores has the length as a factor twice. */
static bool resize_value(const pass *p, int64_t *value)
{
    int64_t scale = 1;
    for (int times = 0; times < 2 && *value && *value % p->from == 0; times++) {
        *value /= p->from;
        scale *= p->to;
    }
    return !__builtin_mul_overflow(*value, scale, value);
}

static bool visit_extents(pass *p, const atdb_graph_attribute *extents)
{
    for (size_t i = 0; i < extents->count; i++) {
        int64_t value = 0;
        uint8_t *place = (uint8_t *)extents->values.data + i * sizeof value;
        memcpy(&value, place, sizeof value);
        if (extents->name == TENSOR_DIMENSIONS && value > p->longest)
            p->longest = value;
        if (p->from && !(resize_value(p, &value) && memcpy(place, &value, sizeof value)))
            return false;
    }
    return true;
}

/* Text is refused since cuDNN reads plans and kernels, which are code, from attributes of text. */
static bool visit_descriptor(pass *p, unsigned depth)
{
    atdb_graph_descriptor descriptor;
    if (depth > MAX_DEPTH || !atdb_graph_take_descriptor(&p->rest, &descriptor) ||
        descriptor.type == CONVOLUTION_DESCRIPTOR ||
        (!depth && descriptor.type != OPERATION_GRAPH_DESCRIPTOR))
        return false;
    for (uint32_t left = descriptor.attribute_count; left; left--) {
        atdb_graph_attribute attribute;
        if (!atdb_graph_take_attribute(&p->rest, &attribute) || attribute.type == CHAR)
            return false;
        for (uint32_t i = 0; attribute.type == ATDB_GRAPH_CHILDREN && i < attribute.count; i++)
            if (!visit_descriptor(p, depth + 1))
                return false;
        if (attribute.type == INT64 &&
            (attribute.name == TENSOR_DIMENSIONS || attribute.name == TENSOR_STRIDES) &&
            !visit_extents(p, &attribute))
            return false;
    }
    return true;
}

int64_t atdb_graph_length(atdb_bytes graph)
{
    pass p = {.rest = graph};
    return visit_descriptor(&p, 0) && !p.rest.size ? p.longest : 0;
}

// NOLINTNEXTLINE(readability-non-const-parameter): it is written through the pass
bool atdb_graph_resize(uint8_t *graph, size_t size, int64_t from, int64_t to)
{
    return visit_descriptor(&(pass){.rest = {graph, size}, .from = from, .to = to}, 0);
}
