/* A cuDNN graph in the encoding of preload/shadow.h: changing its sizes, and building it again. */
#ifndef ATDB_PRELOAD_ENCODED_GRAPH_H
#define ATDB_PRELOAD_ENCODED_GRAPH_H

#include "gpu/cudnn_descriptors.h"

typedef struct atdb_encoded_graph {
    char *data; /* from malloc(); NULL if there is none */
    size_t bytes;
} atdb_encoded_graph;

bool atdb_graphs_equal(atdb_encoded_graph a, atdb_encoded_graph b);

/* Whether they differ at most in their tensors' sizes and strides. */
bool atdb_graphs_have_same_form(atdb_encoded_graph a, atdb_encoded_graph b);

/* Whether each size of its tensors is also one of the other's. */
bool atdb_graph_sizes_are_among(atdb_encoded_graph graph, atdb_encoded_graph other);

/* A copy of `graph` whose sizes have changed as those of `from` did to give `to`, which has the
 * same form. Strides follow the sizes. Empty if a size has changed in two ways. */
atdb_encoded_graph atdb_graph_resized(atdb_encoded_graph graph, atdb_encoded_graph from,
                                      atdb_encoded_graph to);

atdb_status atdb_graph_build(atdb_encoded_graph graph, cudnnHandle_t handle, atdb_descriptor *out);

#endif
