/* A cuDNN operation graph as bytes, which key its plans.
 *
 * The encoding is in 32-bit little-endian words: the descriptor's type and number of attributes;
 * then, in order of name, each attribute's name, type and count, and its values as they lie in
 * memory or, if they are descriptors, their encodings. Handles are left out. */
#ifndef ATDB_PROBLEM_ENCODED_GRAPH_H
#define ATDB_PROBLEM_ENCODED_GRAPH_H

#include "base/bytes.h"

/* A graph with a later type of attribute is not encoded. */
#define ATDB_KNOWN_ATTRIBUTE_TYPES 34

/* Past this length, attention is so much of a step that a slower kernel would show in every one. So
 * it stays on cuDNN, and its plans are built ahead. */
#define ATDB_LONG_SEQUENCE 4096

/* CUDNN_TYPE_BACKEND_DESCRIPTOR. */
#define ATDB_GRAPH_CHILDREN 15

/* Of one value of that cudnnBackendAttributeType_t. 0 for a descriptor, for a pointer, whose target
 * we cannot know, and for a type that is newer than we are. */
size_t atdb_graph_value_bytes(uint32_t type);

typedef struct atdb_graph_descriptor {
    uint32_t type, attribute_count;
} atdb_graph_descriptor;

typedef struct atdb_graph_attribute {
    uint32_t name, type, count;
    atdb_bytes values; /* not aligned; empty for children, whose encodings come next */
} atdb_graph_attribute;

/* Both take their part from the front of `rest`, and are false if it is not there. */
bool atdb_graph_take_descriptor(atdb_bytes *rest, atdb_graph_descriptor *out);
bool atdb_graph_take_attribute(atdb_bytes *rest, atdb_graph_attribute *out);

/* The largest size of any of its tensors, which in attention is the length of the sequence.
 * It is 0 unless the bytes are a whole operation graph of numbers alone, with no convolution. */
int64_t atdb_graph_length(atdb_bytes graph);

/* Changes, in place, a graph whose length is `from`. A size or stride follows the length for each
 * time that this divides it. That is a guess: nothing says that a job will have the result.
 * False if a stride would overflow. */
bool atdb_graph_resize(uint8_t *graph, size_t size, int64_t from, int64_t to);

#endif
