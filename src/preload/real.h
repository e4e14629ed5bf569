/* The vendor's function behind each one that we intercept.
 *
 * A process may hold two versions of a library, and we stand in front of both. Each call goes to
 * the one that its caller was linked to, and is steered only if that is the one in our symbol
 * tables. */
#ifndef ATDB_PRELOAD_REAL_H
#define ATDB_PRELOAD_REAL_H

#include "gpu/call.h"
#include "gpu/newer.h"

// clang-format off
#define ATDB_INTERCEPTED(X)                                                                        \
    X(CUBLASLT, cublasLtMatmul) X(CUBLASLT, cublasLtMatmulAlgoGetHeuristic)                        \
    X(CUBLASLT, cublasLtMatmulAlgoGetHeuristicForStream)                                           \
    X(CUBLAS, cublasGemmEx) X(CUBLAS, cublasGemmStridedBatchedEx)                                  \
    X(CUBLAS, cublasSgemm_v2) X(CUBLAS, cublasSgemmStridedBatched)                                 \
    X(CUBLAS, cublasDgemm_v2) X(CUBLAS, cublasDgemmStridedBatched)                                 \
    X(CUBLAS, cublasSetWorkspace_v2) X(CUBLAS, cublasSetStream_v2) X(CUBLAS, cublasDestroy_v2)     \
    X(CUDNN, cudnnBackendCreateDescriptor) X(CUDNN, cudnnBackendDestroyDescriptor)                 \
    X(CUDNN, cudnnBackendSetAttribute) X(CUDNN, cudnnBackendGetAttribute)                          \
    X(CUDNN, cudnnBackendFinalize) X(CUDNN, cudnnBackendExecute)                                   \
    X(CUDNN, cudnnBackendPopulateCudaGraph) X(CUDNN, cudnnBackendUpdateCudaGraph)                   \
    X(CUDNN, cudnnGetExecutionPlanWorkspaceSize)
// clang-format on

#define ATDB_FUNCTION_ID(library, name) ATDB_FN_##name,
typedef enum atdb_function { ATDB_INTERCEPTED(ATDB_FUNCTION_ID) ATDB_FUNCTIONS } atdb_function;

typedef struct atdb_interception {
    void *real; /* NULL if the caller has no such library at all */
    bool steer; /* we are on, the library is ours, and this is not a call from within another */
} atdb_interception;

/* Each must be followed by atdb_leave(). */
atdb_interception atdb_enter(atdb_function function, const void *return_address);
void atdb_leave(void);

/* Opens an intercepting function: declares `real` and `steer`, and leaves when the scope ends. */
static inline void atdb_leave_scope(const atdb_interception *entry)
{
    (void)entry;
    atdb_leave();
}

#define ATDB_INTERCEPT(name, if_missing)                                                           \
    __attribute__((cleanup(atdb_leave_scope))) const atdb_interception entry =                     \
        atdb_enter(ATDB_FN_##name, __builtin_return_address(0));                                   \
    __typeof__(name) *const real = entry.real;                                                     \
    const bool steer = entry.steer;                                                                \
    if (!real)                                                                                     \
    return (if_missing)

#endif
