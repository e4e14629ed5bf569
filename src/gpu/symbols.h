/* One table of functions for each vendor library. Each exists in CUDA 12 and 13 alike. */
#ifndef ATDB_GPU_SYMBOLS_H
#define ATDB_GPU_SYMBOLS_H

#include "gpu/library.h"
#include "gpu/nvml.h"

#include <cublasLt.h>
#include <cublas_v2.h>
#include <cuda.h>
#include <cuda_runtime_api.h>
#include <cudnn.h>
#include <curand.h>
#include <nvrtc.h>

/* Every driver has this form, which CUDA 13's header no longer declares. */
// NOLINTNEXTLINE(readability-redundant-declaration)
CUresult cuStreamGetCaptureInfo_v2(CUstream stream, CUstreamCaptureStatus *status, cuuint64_t *id,
                                   CUgraph *graph, const CUgraphNode **dependencies, size_t *count);

// clang-format off
#define ATDB_DRIVER_SYMBOLS(X)                                                                     \
    X(cuInit) X(cuGetErrorName) X(cuGetErrorString) X(cuDriverGetVersion)                          \
    X(cuDeviceGetCount) X(cuDeviceGet) X(cuDeviceGetName) X(cuDeviceGetAttribute)                  \
    X(cuDeviceTotalMem) X(cuDeviceGetUuid_v2) X(cuCtxGetDevice)                                    \
    X(cuDevicePrimaryCtxRetain) X(cuCtxSetCurrent)                                                 \
    X(cuModuleLoadData) X(cuModuleUnload) X(cuModuleGetFunction) X(cuLaunchKernel)                 \
    X(cuLibraryLoadData) X(cuLibraryUnload) X(cuLibraryGetKernel) X(cuKernelGetFunction)           \
    X(cuStreamCreate) X(cuStreamDestroy) X(cuStreamSynchronize)                                    \
    X(cuStreamGetCaptureInfo_v2) X(cuThreadExchangeStreamCaptureMode)                              \
    X(cuUserObjectCreate) X(cuUserObjectRelease) X(cuGraphRetainUserObject)                        \
    X(cuMemGetInfo) X(cuMemPoolCreate) X(cuMemPoolDestroy) X(cuMemPoolSetAttribute)                \
    X(cuMemPoolSetAccess) X(cuMemAllocFromPoolAsync) X(cuMemFreeAsync)

#define ATDB_CUDART_SYMBOLS(X)                                                                     \
    X(cudaGetErrorName) X(cudaGetErrorString) X(cudaGetLastError) X(cudaSetDevice)                 \
    X(cudaMalloc) X(cudaFree) X(cudaMemGetInfo) X(cudaMemsetAsync) X(cudaMemcpyAsync)              \
    X(cudaStreamCreateWithFlags) X(cudaStreamDestroy) X(cudaStreamSynchronize)                     \
    X(cudaStreamBeginCapture) X(cudaStreamEndCapture)                                              \
    X(cudaGraphInstantiateWithFlags) X(cudaGraphUpload) X(cudaGraphLaunch)                         \
    X(cudaGraphDestroy) X(cudaGraphExecDestroy)                                                    \
    X(cudaEventCreate) X(cudaEventDestroy) X(cudaEventRecord) X(cudaEventElapsedTime)

#define ATDB_CUBLASLT_SYMBOLS(X)                                                                   \
    X(cublasLtCreate) X(cublasLtDestroy) X(cublasLtGetStatusName) X(cublasLtGetStatusString)       \
    X(cublasLtGetVersion) X(cublasLtGetCudartVersion)                                              \
    X(cublasLtMatmulDescCreate) X(cublasLtMatmulDescDestroy)                                       \
    X(cublasLtMatmulDescSetAttribute) X(cublasLtMatmulDescGetAttribute)                            \
    X(cublasLtMatrixLayoutCreate) X(cublasLtMatrixLayoutDestroy)                                   \
    X(cublasLtMatrixLayoutSetAttribute) X(cublasLtMatrixLayoutGetAttribute)                        \
    X(cublasLtMatmulDescInit_internal) X(cublasLtMatrixLayoutInit_internal)                        \
    X(cublasLtMatmulPreferenceCreate) X(cublasLtMatmulPreferenceDestroy)                           \
    X(cublasLtMatmulPreferenceSetAttribute) X(cublasLtMatmulPreferenceGetAttribute)                \
    X(cublasLtMatmulAlgoGetHeuristic) X(cublasLtMatmulAlgoGetIds) X(cublasLtMatmulAlgoInit)        \
    X(cublasLtMatmulAlgoCheck) X(cublasLtMatmulAlgoCapGetAttribute)                                \
    X(cublasLtMatmulAlgoConfigSetAttribute) X(cublasLtMatmulAlgoConfigGetAttribute)                \
    X(cublasLtMatmul)

#define ATDB_CUBLAS_SYMBOLS(X)                                                                     \
    X(cublasGetMathMode) X(cublasGetPointerMode_v2) X(cublasGetSmCountTarget)                  \
    X(cublasGetStream_v2) X(cublasCreate_v2) X(cublasSetStream_v2) X(cublasSetWorkspace_v2)        \
    X(cublasSetMathMode) X(cublasSetPointerMode_v2) X(cublasSetSmCountTarget)                      \
    X(cublasGemmEx) X(cublasGemmStridedBatchedEx)

#define ATDB_CUDNN_SYMBOLS(X)                                                                      \
    X(cudnnCreate) X(cudnnDestroy) X(cudnnSetStream) X(cudnnGetVersion)                            \
    X(cudnnGetErrorString) X(cudnnGetLastErrorString)                                              \
    X(cudnnBackendCreateDescriptor) X(cudnnBackendDestroyDescriptor)                               \
    X(cudnnBackendSetAttribute) X(cudnnBackendGetAttribute) X(cudnnBackendFinalize)                \
    X(cudnnBackendExecute)

#define ATDB_NVRTC_SYMBOLS(X)                                                                      \
    X(nvrtcGetErrorString) X(nvrtcVersion) X(nvrtcCreateProgram) X(nvrtcDestroyProgram)            \
    X(nvrtcCompileProgram) X(nvrtcGetProgramLogSize) X(nvrtcGetProgramLog)                         \
    X(nvrtcGetCUBINSize) X(nvrtcGetCUBIN)

#define ATDB_CURAND_SYMBOLS(X)                                                                     \
    X(curandCreateGenerator) X(curandDestroyGenerator) X(curandSetStream)                          \
    X(curandSetPseudoRandomGeneratorSeed) X(curandGenerate)

#define ATDB_NVML_SYMBOLS(X)                                                                       \
    X(nvmlInit_v2) X(nvmlErrorString) X(nvmlSystemGetDriverVersion) X(nvmlDeviceGetHandleByUUID)   \
    X(nvmlDeviceGetClockInfo) X(nvmlDeviceGetComputeRunningProcesses_v3) X(nvmlDeviceGetPciInfo_v3)

// NOLINTNEXTLINE(bugprone-macro-parentheses): the argument is a member's name
#define ATDB_SYMBOL_MEMBER(name) __typeof__(name) *name;
extern struct atdb_driver_table { ATDB_DRIVER_SYMBOLS(ATDB_SYMBOL_MEMBER) } atdb_driver;
extern struct atdb_cudart_table { ATDB_CUDART_SYMBOLS(ATDB_SYMBOL_MEMBER) } atdb_cudart;
extern struct atdb_cublaslt_table { ATDB_CUBLASLT_SYMBOLS(ATDB_SYMBOL_MEMBER) } atdb_cublaslt;
extern struct atdb_cublas_table { ATDB_CUBLAS_SYMBOLS(ATDB_SYMBOL_MEMBER) } atdb_cublas;
extern struct atdb_cudnn_table { ATDB_CUDNN_SYMBOLS(ATDB_SYMBOL_MEMBER) } atdb_cudnn;
extern struct atdb_nvrtc_table { ATDB_NVRTC_SYMBOLS(ATDB_SYMBOL_MEMBER) } atdb_nvrtc;
extern struct atdb_curand_table { ATDB_CURAND_SYMBOLS(ATDB_SYMBOL_MEMBER) } atdb_curand;
extern struct atdb_nvml_table { ATDB_NVML_SYMBOLS(ATDB_SYMBOL_MEMBER) } atdb_nvml;
// clang-format on

/* Fills the library's table. Thread-safe, and one atomic read once it has succeeded. */
atdb_status atdb_symbols_load(atdb_library_id id, atdb_error *err);

#endif
