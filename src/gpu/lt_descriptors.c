/* From a GEMM to cuBLASLt's types and descriptors. */
#include "gpu/lt_descriptors.h"

#include "gpu/newer.h"

#include <string.h>

static const cudaDataType_t dtypes[] = {
    [ATDB_FP16] = CUDA_R_16F, [ATDB_BF16] = CUDA_R_16BF,        [ATDB_FP32] = CUDA_R_32F,
    [ATDB_FP64] = CUDA_R_64F, [ATDB_FP8_E4M3] = CUDA_R_8F_E4M3, [ATDB_FP8_E5M2] = CUDA_R_8F_E5M2,
    [ATDB_INT8] = CUDA_R_8I,  [ATDB_INT32] = CUDA_R_32I};

static const struct {
    cublasComputeType_t type;
    atdb_dtype scale;
} computes[] = {[ATDB_COMPUTE_FP32] = {CUBLAS_COMPUTE_32F, ATDB_FP32},
                [ATDB_COMPUTE_TF32] = {CUBLAS_COMPUTE_32F_FAST_TF32, ATDB_FP32},
                [ATDB_COMPUTE_FP64] = {CUBLAS_COMPUTE_64F, ATDB_FP64},
                [ATDB_COMPUTE_FP16] = {CUBLAS_COMPUTE_16F, ATDB_FP16},
                [ATDB_COMPUTE_INT32] = {CUBLAS_COMPUTE_32I, ATDB_INT32}};

static const cublasLtEpilogue_t epilogues[] = {
    [ATDB_EPILOGUE_NONE] = CUBLASLT_EPILOGUE_DEFAULT,
    [ATDB_EPILOGUE_BIAS] = CUBLASLT_EPILOGUE_BIAS,
    [ATDB_EPILOGUE_RELU] = CUBLASLT_EPILOGUE_RELU,
    [ATDB_EPILOGUE_RELU_BIAS] = CUBLASLT_EPILOGUE_RELU_BIAS,
    [ATDB_EPILOGUE_GELU] = CUBLASLT_EPILOGUE_GELU,
    [ATDB_EPILOGUE_GELU_BIAS] = CUBLASLT_EPILOGUE_GELU_BIAS,
    [ATDB_EPILOGUE_BGRADA] = CUBLASLT_EPILOGUE_BGRADA,
    [ATDB_EPILOGUE_BGRADB] = CUBLASLT_EPILOGUE_BGRADB};

/* The values of cublasLtMatmulMatrixScale_t, which older headers lack. */
static const int32_t scale_modes[] = {[ATDB_SCALING_TENSOR] = 0,
                                      [ATDB_SCALING_ROW] = 3,
                                      [ATDB_SCALING_BLOCK_1X128] = 4,
                                      [ATDB_SCALING_BLOCK_128X128] = 5};

_Static_assert(CUBLAS_OP_T == 1 && CUBLASLT_POINTER_MODE_DEVICE == 1,
               "flags are copied as they are");

const atdb_lt_attribute atdb_lt_attributes[] = {
    {CUBLASLT_MATMUL_DESC_TRANSA, offsetof(atdb_gemm, trans_a), 4},
    {CUBLASLT_MATMUL_DESC_TRANSB, offsetof(atdb_gemm, trans_b), 4},
    {CUBLASLT_MATMUL_DESC_POINTER_MODE, offsetof(atdb_gemm, device_scalars), 4},
    {CUBLASLT_MATMUL_DESC_SM_COUNT_TARGET, offsetof(atdb_gemm, sm_target), 4},
    {CUBLASLT_MATMUL_DESC_FAST_ACCUM, offsetof(atdb_gemm, fast_accum), 1},
    {0},
};

bool atdb_epilogue_of_cublaslt(uint32_t epilogue, uint32_t *out)
{
    for (*out = 0; *out < ATDB_COUNT(epilogues); ++*out)
        if (epilogues[*out] == epilogue)
            return true;
    return false;
}

bool atdb_scaling_of_cublaslt(int32_t mode, uint32_t *out)
{
    for (*out = 0; *out < ATDB_COUNT(scale_modes); ++*out)
        if (scale_modes[*out] == mode)
            return true;
    return false;
}

cudaDataType_t atdb_cuda_dtype(atdb_dtype dtype)
{
    return dtypes[dtype];
}

cublasComputeType_t atdb_cublas_compute(atdb_compute compute)
{
    return computes[compute].type;
}

int32_t atdb_cublaslt_scale_mode(atdb_scaling scaling)
{
    return scale_modes[scaling];
}

atdb_dtype atdb_dtype_of_cuda(int32_t type)
{
    for (size_t i = 1; i < ATDB_COUNT(dtypes); i++)
        if ((int32_t)dtypes[i] == type)
            return (atdb_dtype)i;
    return ATDB_DTYPE_UNSET;
}

atdb_compute atdb_compute_of_cublas(int32_t type)
{
    for (size_t i = 1; i < ATDB_COUNT(computes); i++)
        if ((int32_t)computes[i].type == type)
            return (atdb_compute)i;
    return ATDB_COMPUTE_UNSET;
}

atdb_dtype atdb_gemm_scale_type(const atdb_gemm *gemm)
{
    return computes[gemm->compute].scale;
}

bool atdb_scalar_is_zero(const void *scalar, atdb_dtype type)
{
    size_t bytes = atdb_dtype_bytes(type);
    uint64_t bits = 0;
    memcpy(&bits, scalar, bytes);
    uint64_t sign = type == ATDB_INT32 ? 0 : UINT64_C(1) << (8 * bytes - 1);
    return (bits & ~sign) == 0;
}

static atdb_status describe_matrix(const atdb_matrix *matrix, cublasLtMatrixLayout_t *layout,
                                   atdb_error *err)
{
    int32_t batch = (int32_t)matrix->batch;
    ATDB_TRY(ATDB_LT(err, cublasLtMatrixLayoutCreate(layout, dtypes[matrix->dtype], matrix->rows,
                                                     matrix->columns, matrix->ld)));
    if (batch == 1)
        return ATDB_OK;
    ATDB_TRY(ATDB_LT(err, cublasLtMatrixLayoutSetAttribute(
                              *layout, CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT, &batch, sizeof batch)));
    return ATDB_LT(
        err, cublasLtMatrixLayoutSetAttribute(*layout, CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET,
                                              &matrix->stride, sizeof matrix->stride));
}

static atdb_status set_number(const atdb_matmul_call *call, int attribute, int32_t value,
                              atdb_error *err)
{
    return ATDB_LT(err,
                   cublasLtMatmulDescSetAttribute(call->desc, attribute, &value, sizeof value));
}

/* The library tells from a pointer alone whether there is a scale or an amax, so each that the GEMM
 * has gets an address, which only a launch would follow. */
static atdb_status describe_fp8(const atdb_gemm *gemm, const atdb_matmul_call *call,
                                atdb_error *err)
{
    float *const placeholder = (float *)(uintptr_t)ATDB_GEMM_MAX_ALIGNMENT;
    if (gemm->a_scaling) {
        ATDB_TRY(set_number(call, ATDB_LT_A_SCALE_MODE, scale_modes[gemm->a_scaling], err));
        ATDB_TRY(set_number(call, ATDB_LT_B_SCALE_MODE, scale_modes[gemm->b_scaling], err));
    }
    if (gemm->c_type && gemm->align_bias)
        ATDB_TRY(set_number(call, CUBLASLT_MATMUL_DESC_BIAS_DATA_TYPE, dtypes[gemm->c_type], err));
    const atdb_lt_scales scales = {.a = gemm->scaled ? placeholder : NULL,
                                   .b = gemm->scaled ? placeholder : NULL,
                                   .d = gemm->d_scaled ? placeholder : NULL,
                                   .amax = gemm->amax ? placeholder : NULL};
    return atdb_lt_set_scales(call, &scales, err);
}

atdb_status atdb_lt_descriptors_create(const atdb_gemm *gemm, atdb_matmul_call *call,
                                       atdb_error *err)
{
    call->desc = NULL; /* any that it has are another's */
    call->a_layout = call->b_layout = call->c_layout = call->d_layout = NULL;
    ATDB_TRY(ATDB_LT(err, cublasLtMatmulDescCreate(&call->desc, computes[gemm->compute].type,
                                                   dtypes[atdb_gemm_scale_type(gemm)])));
    /* Zero leaves an attribute unset: merely setting one to its default can sway the heuristic. */
    for (const atdb_lt_attribute *each = atdb_lt_attributes; each->bytes; each++) {
        const uint32_t *value = (const uint32_t *)((const char *)gemm + each->offset);
        if (*value)
            ATDB_TRY(ATDB_LT(err, cublasLtMatmulDescSetAttribute(call->desc, each->attribute, value,
                                                                 each->bytes)));
    }
    if (gemm->epilogue)
        ATDB_TRY(ATDB_LT(
            err, cublasLtMatmulDescSetAttribute(call->desc, CUBLASLT_MATMUL_DESC_EPILOGUE,
                                                &epilogues[gemm->epilogue], sizeof *epilogues)));
    ATDB_TRY(describe_fp8(gemm, call, err));

    cublasLtMatrixLayout_t *layouts[] = {&call->a_layout, &call->b_layout, &call->c_layout,
                                         &call->d_layout};
    for (int operand = ATDB_A; operand < ATDB_OPERANDS; operand++) {
        atdb_matrix matrix = atdb_gemm_matrix(gemm, operand);
        ATDB_TRY(describe_matrix(&matrix, layouts[operand], err));
    }
    return ATDB_OK;
}

void atdb_lt_descriptors_release(atdb_matmul_call *call)
{
    cublasLtMatrixLayout_t *layouts[] = {&call->a_layout, &call->b_layout, &call->c_layout,
                                         &call->d_layout};
    for (size_t i = 0; i < ATDB_COUNT(layouts); i++) {
        if (*layouts[i])
            atdb_cublaslt.cublasLtMatrixLayoutDestroy(*layouts[i]);
        *layouts[i] = NULL;
    }
    if (call->desc)
        atdb_cublaslt.cublasLtMatmulDescDestroy(call->desc);
    call->desc = NULL;
}

atdb_status atdb_lt_set_bias(const atdb_matmul_call *call, const void *bias, atdb_error *err)
{
    return ATDB_LT(err, cublasLtMatmulDescSetAttribute(
                            call->desc, CUBLASLT_MATMUL_DESC_BIAS_POINTER, &bias, sizeof bias));
}

atdb_status atdb_lt_get_bias(const atdb_matmul_call *call, const void **out, atdb_error *err)
{
    size_t written = 0;
    return ATDB_LT(err,
                   cublasLtMatmulDescGetAttribute(call->desc, CUBLASLT_MATMUL_DESC_BIAS_POINTER,
                                                  out, sizeof *out, &written));
}

atdb_status atdb_lt_set_scales(const atdb_matmul_call *call, const atdb_lt_scales *scales,
                               atdb_error *err)
{
    const struct {
        cublasLtMatmulDescAttributes_t attribute;
        const float *address;
    } pointers[] = {{CUBLASLT_MATMUL_DESC_A_SCALE_POINTER, scales->a},
                    {CUBLASLT_MATMUL_DESC_B_SCALE_POINTER, scales->b},
                    {CUBLASLT_MATMUL_DESC_D_SCALE_POINTER, scales->d},
                    {CUBLASLT_MATMUL_DESC_AMAX_D_POINTER, scales->amax}};
    for (size_t i = 0; i < ATDB_COUNT(pointers); i++)
        if (pointers[i].address)
            ATDB_TRY(
                ATDB_LT(err, cublasLtMatmulDescSetAttribute(call->desc, pointers[i].attribute,
                                                            &pointers[i].address, sizeof(void *))));
    return ATDB_OK;
}
