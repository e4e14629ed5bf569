/* GEMMs: their defaults and limits, and the matrices that they read and write. */
#ifndef ATDB_PROBLEM_GEMM_GEMM_H
#define ATDB_PROBLEM_GEMM_GEMM_H

#include "problem/gemm/matrix.h"

#define ATDB_GEMM_MAX_ALIGNMENT 256U

/* See atdb_problem_normalise(). */
atdb_status atdb_gemm_normalise(atdb_gemm *gemm, atdb_error *err);

/* Of C and the bias, in a normalised GEMM. */
static inline atdb_dtype atdb_gemm_c_type(const atdb_gemm *gemm)
{
    return gemm->c_type ? gemm->c_type : gemm->d_type;
}

atdb_matrix atdb_gemm_matrix(const atdb_gemm *gemm, atdb_operand operand);

/* From a GEMM of row-major matrices, not yet normalised, to the column-major one that it equals:
 * the same bytes hold the transposes, and the transpose of A B is B's times A's. */
void atdb_gemm_from_row_major(atdb_gemm *gemm);

/* Whether it is a GEMM of 16 bits or more with at most a bias. */
bool atdb_gemm_is_plain(const atdb_gemm *gemm);

/* For reading a library call. The first takes all that the operands say but k; the caller adds the
 * rest. The second normalises, and is false unless the result has exactly those operands: a call
 * means a zero or a mismatch literally, where normalising would fill in a default. */
atdb_gemm atdb_gemm_of_matrices(const atdb_matrix matrices[ATDB_OPERANDS]);
bool atdb_gemm_settle(atdb_gemm *gemm, const atdb_matrix matrices[ATDB_OPERANDS]);

/* Elements from the first of the matrix to its last, gaps included. */
int64_t atdb_matrix_span(const atdb_matrix *matrix);

#endif
