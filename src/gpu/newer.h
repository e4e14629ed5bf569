/* Entry points and attributes that are newer than some of the headers that we build with. */
#ifndef ATDB_GPU_NEWER_H
#define ATDB_GPU_NEWER_H

#include <cublasLt.h>
#include <cudnn.h>

/* CUBLASLT_MATMUL_DESC_A_SCALE_MODE and B's, from cuBLASLt 12.8. */
enum { ATDB_LT_A_SCALE_MODE = 31, ATDB_LT_B_SCALE_MODE = 32 };

/* CUDNN_BACKEND_DEVICEPROP_DESCRIPTOR and its attributes, from cuDNN 9.8. */
enum { ATDB_DNN_DEVICEPROP = 38 };
enum {
    ATDB_DNN_PLAN_DEVICEPROP = 407,
    ATDB_DNN_ENGINE_DEVICEPROP = 1307,
    ATDB_DNN_DEVICEPROP_DEVICE_ID = 2700
};

// NOLINTBEGIN(readability-*declaration*)
cublasStatus_t cublasLtMatmulAlgoGetHeuristicForStream(
    cublasLtHandle_t, cublasLtMatmulDesc_t, cublasLtMatrixLayout_t, cublasLtMatrixLayout_t,
    cublasLtMatrixLayout_t, cublasLtMatrixLayout_t, cublasLtMatmulPreference_t, int,
    cublasLtMatmulHeuristicResult_t[], int *, cudaStream_t);

cudnnStatus_t cudnnBackendPopulateCudaGraph(cudnnHandle_t, cudnnBackendDescriptor_t,
                                            cudnnBackendDescriptor_t, cudaGraph_t);
cudnnStatus_t cudnnBackendUpdateCudaGraph(cudnnHandle_t, cudnnBackendDescriptor_t,
                                          cudnnBackendDescriptor_t, cudaGraph_t);
cudnnStatus_t cudnnGetExecutionPlanWorkspaceSize(cudnnHandle_t, cudnnBackendDescriptor_t,
                                                 cudnnBackendDescriptor_t, size_t *);
// NOLINTEND(readability-*declaration*)

#endif
