/* What FP8 adds to a GEMM: the inputs' scales, and an output with its own scale and amax. */
#ifndef ATDB_PROBLEM_GEMM_FP8_H
#define ATDB_PROBLEM_GEMM_FP8_H

#include "problem/gemm/matrix.h"

/* What cuBLASLt asks of the address of an array of scales. */
#define ATDB_SCALES_ALIGNMENT 16U

static inline bool atdb_scaling_is_by_block(atdb_scaling scaling)
{
    return scaling == ATDB_SCALING_BLOCK_1X128 || scaling == ATDB_SCALING_BLOCK_128X128;
}

/* The part of atdb_gemm_normalise() that follows the types and the flags. */
atdb_status atdb_fp8_normalise(atdb_gemm *gemm, atdb_error *err);

/* Where an input's scales lie. The one for term t of row r of op(A), or of column r of op(B), is at
 * r / rows * row_stride + t / terms * term_stride. */
typedef struct atdb_scale_grid {
    int64_t rows, terms; /* that share a scale */
    int64_t row_stride, term_stride;
    int64_t count; /* with padding */
} atdb_scale_grid;

/* Of A or B, in a normalised GEMM that is scaled. */
atdb_scale_grid atdb_fp8_scale_grid(const atdb_gemm *gemm, atdb_operand input);

#endif
