/* From a convolution to a cuDNN operation graph, and running a plan for one. */
#ifndef ATDB_GPU_CONV_H
#define ATDB_GPU_CONV_H

#include "gpu/engine.h"
#include "problem/problem.h"

#include <atdb/cudnn.h>

/* A finalised graph and the descriptors that it was made from. */
typedef struct atdb_conv_graph {
    atdb_descriptor tensors[ATDB_CONV_ROLES];
    atdb_descriptor convolution, graph;
    atdb_descriptor operations[3]; /* the convolution, and those of its epilogue */
    size_t operation_count;
} atdb_conv_graph;

/* `graph` starts zeroed, and is released with atdb_conv_graph_release() after a failure too. */
atdb_status atdb_conv_graph_build(cudnnHandle_t handle, const atdb_conv *conv,
                                  atdb_conv_graph *graph, atdb_error *err);
void atdb_conv_graph_release(atdb_conv_graph *graph);

/* 0 for a type that we do not model. */
atdb_dtype atdb_dtype_of_cudnn(int32_t type);

/* Stands for the graph that atdb_conv_graph_build() makes, in the key of a plan built on it. */
typedef struct atdb_conv_print {
    char text[512];
} atdb_conv_print;

atdb_conv_print atdb_conv_print_of(const atdb_conv *conv);

/* Each direction is its own type of operation, with its own names for the same things. */
typedef struct atdb_conv_operation {
    cudnnBackendDescriptorType_t type;
    cudnnBackendAttributeName_t tensors[ATDB_CONV_ROLES], convolution, alpha, beta;
} atdb_conv_operation;

extern const atdb_conv_operation atdb_conv_operations[ATDB_WGRAD + 1];

/* The notes that rule an engine out as our choice for this convolution, whoever asks. */
atdb_notes atdb_conv_excluded_notes(const atdb_conv *conv);

/* Those of them for which a framework passes over cuDNN's own suggestion too. */
atdb_notes atdb_conv_notes_frameworks_drop(const atdb_conv *conv);

/* atdb_plan_build_default(), with those notes forbidden. */
atdb_status atdb_conv_default_plan(cudnnHandle_t handle, const atdb_conv *conv,
                                   const atdb_conv_graph *graph, atdb_plan_filter filter,
                                   atdb_plan *out, atdb_error *err);

atdb_status atdb_conv_launch(const atdb_plan *plan, const atdb_conv_call *call, atdb_error *err);

#endif
