/* Between a GEMM and cuBLASLt's descriptors, in both directions. */
#ifndef ATDB_GPU_LT_DESCRIPTORS_H
#define ATDB_GPU_LT_DESCRIPTORS_H

#include "gpu/call.h"
#include "problem/problem.h"

#include <atdb/cublaslt.h>

/* An attribute of the matmul descriptor whose value is that of a uint32_t in atdb_gemm. */
typedef struct atdb_lt_attribute {
    cublasLtMatmulDescAttributes_t attribute;
    uint32_t offset, bytes;
} atdb_lt_attribute;

/* Ends with a row of zeroes. */
extern const atdb_lt_attribute atdb_lt_attributes[];

cudaDataType_t atdb_cuda_dtype(atdb_dtype dtype);
cublasComputeType_t atdb_cublas_compute(atdb_compute compute);
int32_t atdb_cublaslt_scale_mode(atdb_scaling scaling);

/* The inverses; 0 for a value that we do not model. */
atdb_dtype atdb_dtype_of_cuda(int32_t type);
atdb_compute atdb_compute_of_cublas(int32_t type);
bool atdb_epilogue_of_cublaslt(uint32_t epilogue, uint32_t *out);
bool atdb_scaling_of_cublaslt(int32_t mode, uint32_t *out);

/* The type of alpha and beta. */
atdb_dtype atdb_gemm_scale_type(const atdb_gemm *gemm);

/* Whether a host scalar of that type is zero. */
bool atdb_scalar_is_zero(const void *scalar, atdb_dtype type);

/* Creates the call's descriptor and four layouts for a normalised GEMM, leaving its other
 * fields alone. Set the bias and the scales before a launch. Release them with
 * atdb_lt_descriptors_release(), after a failure too. */
atdb_status atdb_lt_descriptors_create(const atdb_gemm *gemm, atdb_matmul_call *call,
                                       atdb_error *err);
void atdb_lt_descriptors_release(atdb_matmul_call *call);

atdb_status atdb_lt_set_bias(const atdb_matmul_call *call, const void *bias, atdb_error *err);
atdb_status atdb_lt_get_bias(const atdb_matmul_call *call, const void **out, atdb_error *err);

/* On the device. Those that are NULL are left as they are. */
typedef struct atdb_lt_scales {
    const float *a, *b, *d;
    float *amax;
} atdb_lt_scales;

atdb_status atdb_lt_set_scales(const atdb_matmul_call *call, const atdb_lt_scales *scales,
                               atdb_error *err);

/* The normalised GEMM that a call poses. ATDB_ERR_UNSUPPORTED if any attribute that we do not
 * model, even one newer than our headers, differs from its default. */
atdb_status atdb_lt_read_gemm(const atdb_matmul_call *call, atdb_gemm *out, atdb_error *err);

/* Whether, with the loaded library, that remembers descriptors by their bytes and so is quick. */
bool atdb_lt_reads_are_cached(void);

typedef struct atdb_preference {
    uint64_t workspace_bytes;
    uint32_t schemes; /* the reduction schemes that it allows */
    uint32_t alignments[ATDB_OPERANDS];
} atdb_preference;

/* Likewise for what a caller asks of the heuristic. */
atdb_status atdb_preference_read(cublasLtMatmulPreference_t preference, atdb_preference *out,
                                 atdb_error *err);

#endif
