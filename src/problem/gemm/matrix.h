/* A GEMM's operands. */
#ifndef ATDB_PROBLEM_GEMM_MATRIX_H
#define ATDB_PROBLEM_GEMM_MATRIX_H

#include "problem/types.h"

/* One operand of a normalised GEMM, as it lies in memory. */
typedef struct atdb_matrix {
    int64_t rows, columns, ld;
    int64_t batch, stride; /* the stride is 0 for a single or shared matrix */
    uint32_t dtype, alignment;
} atdb_matrix;

typedef enum atdb_operand { ATDB_A, ATDB_B, ATDB_C, ATDB_D, ATDB_OPERANDS } atdb_operand;

#endif
