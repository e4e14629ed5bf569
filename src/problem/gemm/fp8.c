#include "problem/gemm/fp8.h"

#include <sys/param.h>

enum { BLOCK = 128, COLUMN_PADDING = 4 };

static bool scalings_go_together(atdb_scaling a, atdb_scaling b)
{
    if (atdb_scaling_is_by_block(a) && atdb_scaling_is_by_block(b))
        return a == ATDB_SCALING_BLOCK_1X128 || b == ATDB_SCALING_BLOCK_1X128;
    return a == b;
}

static atdb_status normalise_scaling(atdb_gemm *gemm, atdb_error *err)
{
    ATDB_TRY(atdb_name_check(&atdb_scaling_names, gemm->a_scaling, "a_scaling", err));
    ATDB_TRY(atdb_name_check(&atdb_scaling_names, gemm->b_scaling, "b_scaling", err));
    if (!scalings_go_together(gemm->a_scaling, gemm->b_scaling))
        return atdb_fail(err, ATDB_ERR_INVALID,
                         "a_scaling is %s and b_scaling is %s; both must be tensor, both row, or "
                         "one block_1x128 and the other by blocks too",
                         atdb_name_of(&atdb_scaling_names, gemm->a_scaling),
                         atdb_name_of(&atdb_scaling_names, gemm->b_scaling));
    if (gemm->a_scaling == ATDB_SCALING_TENSOR)
        return ATDB_OK;
    gemm->scaled = 1;
    if (gemm->batch > 1 || atdb_dtype_is_fp8(gemm->d_type))
        return atdb_fail(err, ATDB_ERR_INVALID,
                         "scales by row or block go with neither a batch nor an FP8 output");
    if (atdb_scaling_is_by_block(gemm->a_scaling) && (!gemm->trans_a || gemm->trans_b))
        return atdb_fail(err, ATDB_ERR_INVALID,
                         "scales by block need both inputs stored along k: transa T and transb N");
    return ATDB_OK;
}

static atdb_status normalise_output(atdb_gemm *gemm, atdb_error *err)
{
    if (!atdb_dtype_is_fp8(gemm->d_type)) {
        if (gemm->d_scaled || gemm->amax)
            return atdb_fail(err, ATDB_ERR_INVALID, "only an FP8 output has a scale or an amax");
        if (gemm->c_type && gemm->c_type != gemm->d_type)
            return atdb_fail(err, ATDB_ERR_INVALID,
                             "C and the bias have the output's type, unless that is FP8");
        gemm->c_type = 0;
        return ATDB_OK;
    }
    gemm->out_of_place = 1; /* C has another type, so cuBLASLt refuses it in D's buffer */
    if (!gemm->c_type)
        gemm->c_type = ATDB_BF16;
    if (gemm->c_type != ATDB_FP16 && gemm->c_type != ATDB_BF16)
        return atdb_fail(err, ATDB_ERR_INVALID,
                         "beside an FP8 output, C and the bias must be fp16 or bf16");
    if (gemm->beta_nonzero || gemm->batch > 1)
        return atdb_fail(err, ATDB_ERR_INVALID,
                         "an FP8 output goes with neither a batch nor a beta other than 0");
    return ATDB_OK;
}

atdb_status atdb_fp8_normalise(atdb_gemm *gemm, atdb_error *err)
{
    if (!atdb_dtype_is_fp8(gemm->a_type) &&
        (gemm->scaled || gemm->fast_accum || gemm->a_scaling || gemm->b_scaling))
        return atdb_fail(err, ATDB_ERR_INVALID, "scales and fast_accum are for FP8 GEMMs");
    ATDB_TRY(normalise_scaling(gemm, err));
    return normalise_output(gemm, err);
}

atdb_scale_grid atdb_fp8_scale_grid(const atdb_gemm *gemm, atdb_operand input)
{
    const int64_t rows = input == ATDB_A ? gemm->m : gemm->n;
    const int64_t blocks = howmany(gemm->k, BLOCK);
    const int64_t padded = roundup(blocks, COLUMN_PADDING);
    switch (input == ATDB_A ? gemm->a_scaling : gemm->b_scaling) {
    case ATDB_SCALING_ROW:
        return (atdb_scale_grid){.rows = 1, .terms = gemm->k, .row_stride = 1, .count = rows};
    case ATDB_SCALING_BLOCK_1X128:
        return (atdb_scale_grid){.rows = 1,
                                 .terms = BLOCK,
                                 .row_stride = 1,
                                 .term_stride = rows,
                                 .count = rows * blocks};
    case ATDB_SCALING_BLOCK_128X128:
        return (atdb_scale_grid){.rows = BLOCK,
                                 .terms = BLOCK,
                                 .row_stride = padded,
                                 .term_stride = 1,
                                 .count = padded * howmany(rows, BLOCK)};
    default:
        return (atdb_scale_grid){.rows = rows, .terms = gemm->k, .count = 1};
    }
}
