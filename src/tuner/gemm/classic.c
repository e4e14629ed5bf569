#include "tuner/gemm/classic.h"

#include <limits.h>

#include "gpu/symbols.h"
#include "problem/gemm/gemm.h"

static bool can_pose(const atdb_gemm *gemm)
{
    const int64_t sizes[] = {gemm->m,   gemm->n,   gemm->k,  gemm->batch,
                             gemm->lda, gemm->ldb, gemm->ldd};
    for (size_t i = 0; i < ATDB_COUNT(sizes); i++)
        if (sizes[i] > INT_MAX)
            return false;
    return gemm->epilogue == ATDB_EPILOGUE_NONE && !gemm->out_of_place &&
           !atdb_dtype_is_fp8(gemm->a_type);
}

/* Setting the stream takes the handle back to its own workspace. */
static bool configure(cublasHandle_t handle, const atdb_gemm *gemm, const atdb_default_call *call,
                      const atdb_matmul_call *operands)
{
    const unsigned mode =
        (gemm->compute == ATDB_COMPUTE_TF32 ? CUBLAS_TF32_TENSOR_OP_MATH : CUBLAS_DEFAULT_MATH) |
        (call->full_precision_sums ? CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION : 0);
    return !atdb_cublas.cublasSetStream_v2(handle, operands->stream) &&
           (call->own_workspace || !atdb_cublas.cublasSetWorkspace_v2(handle, operands->workspace,
                                                                      call->workspace_bytes)) &&
           !atdb_cublas.cublasSetMathMode(handle, (cublasMath_t)mode) &&
           !atdb_cublas.cublasSetPointerMode_v2(handle,
                                                (cublasPointerMode_t)gemm->device_scalars) &&
           !atdb_cublas.cublasSetSmCountTarget(handle, (int)gemm->sm_target);
}

static cublasStatus_t multiply(cublasHandle_t handle, const atdb_gemm *g, const atdb_matmul_call *o)
{
    const cublasOperation_t trans_a = g->trans_a ? CUBLAS_OP_T : CUBLAS_OP_N;
    const cublasOperation_t trans_b = g->trans_b ? CUBLAS_OP_T : CUBLAS_OP_N;
    const cudaDataType_t a = atdb_cuda_dtype(g->a_type);
    const cudaDataType_t b = atdb_cuda_dtype(g->b_type);
    const cudaDataType_t d = atdb_cuda_dtype(g->d_type);
    const cublasComputeType_t compute =
        g->compute == ATDB_COMPUTE_TF32 ? CUBLAS_COMPUTE_32F : atdb_cublas_compute(g->compute);
    const cublasGemmAlgo_t algo =
        a == CUDA_R_32F ? CUBLAS_GEMM_DEFAULT : CUBLAS_GEMM_DEFAULT_TENSOR_OP;
    if (g->batch == 1)
        return atdb_cublas.cublasGemmEx(handle, trans_a, trans_b, (int)g->m, (int)g->n, (int)g->k,
                                        o->alpha, o->a, a, (int)g->lda, o->b, b, (int)g->ldb,
                                        o->beta, o->d, d, (int)g->ldd, compute, algo);
    return atdb_cublas.cublasGemmStridedBatchedEx(
        handle, trans_a, trans_b, (int)g->m, (int)g->n, (int)g->k, o->alpha, o->a, a, (int)g->lda,
        atdb_gemm_matrix(g, ATDB_A).stride, o->b, b, (int)g->ldb,
        atdb_gemm_matrix(g, ATDB_B).stride, o->beta, o->d, d, (int)g->ldd, g->stride_d,
        (int)g->batch, compute, algo);
}

atdb_status atdb_classic_launch(const atdb_gemm *gemm, const atdb_default_call *call,
                                const atdb_matmul_call *operands, atdb_error *err)
{
    static cublasHandle_t
        handle; /* takes milliseconds to make, so it lasts as long as the worker */
    if (!can_pose(gemm) || atdb_symbols_load(ATDB_LIB_CUBLAS, NULL) != ATDB_OK)
        return atdb_fail(err, ATDB_ERR_UNSUPPORTED, "classic cuBLAS cannot pose the GEMM");
    if (!handle && atdb_cublas.cublasCreate_v2(&handle))
        return atdb_fail(err, ATDB_ERR_NOMEM, "cuBLAS could not make a handle");
    if (!configure(handle, gemm, call, operands) || multiply(handle, gemm, operands))
        return atdb_fail(err, ATDB_ERR_UNSUPPORTED, "classic cuBLAS refused the GEMM");
    return ATDB_OK;
}
