/* The GEMM as a kind of problem. */
#include "problem/kind.h"

#include "problem/candidate.h"
#include "problem/gemm/fields.h"
#include "problem/gemm/fp8.h"
#include "problem/gemm/gemm.h"
#include "problem/range.h"

#include <inttypes.h>

enum { M, N, K, BATCH }; /* the axes */

static atdb_status normalise(atdb_problem *problem, atdb_error *err)
{
    return atdb_gemm_normalise(&problem->gemm, err);
}

static void describe(const atdb_problem *problem, char *text, size_t size)
{
    const atdb_gemm *gemm = &problem->gemm;
    atdb_append(text, size, "%s", atdb_precision_name(gemm->a_type, gemm->compute));
    if (gemm->b_type != gemm->a_type)
        atdb_append(text, size, "*%s", atdb_name_of(&atdb_dtype_names, gemm->b_type));
    if (gemm->d_type != gemm->a_type || gemm->c_type)
        atdb_append(text, size, ">%s", atdb_name_of(&atdb_dtype_names, gemm->d_type));
    atdb_append(text, size, " %c%c %sx%sx%s", gemm->trans_a ? 'T' : 'N', gemm->trans_b ? 'T' : 'N',
                atdb_size_as_described(problem, M).text, atdb_size_as_described(problem, N).text,
                atdb_size_as_described(problem, K).text);
    if (gemm->batch > 1 || problem->spans[BATCH].last)
        atdb_append(text, size, " batch=%s", atdb_size_as_described(problem, BATCH).text);
    if (gemm->epilogue)
        atdb_append(text, size, " %s", atdb_name_of(&atdb_epilogue_names, gemm->epilogue));
    atdb_append(text, size, "%s%s", gemm->beta_nonzero ? " beta" : "",
                gemm->compute == ATDB_COMPUTE_FP16 ? " compute=fp16" : "");
    atdb_fields_describe_flags(&atdb_gemm_fields, gemm, text, size);
    if (gemm->a_scaling)
        atdb_append(text, size, " by=%s*%s", atdb_name_of(&atdb_scaling_names, gemm->a_scaling),
                    atdb_name_of(&atdb_scaling_names, gemm->b_scaling));
    if (gemm->c_type == ATDB_FP16)
        atdb_append(text, size, " c=fp16");
    if (gemm->sm_target)
        atdb_append(text, size, " sm_target=%" PRIu32, gemm->sm_target);
    for (int operand = ATDB_A; operand <= (gemm->out_of_place ? ATDB_D : ATDB_C); operand++) {
        atdb_matrix matrix = atdb_gemm_matrix(gemm, operand);
        if (matrix.ld != matrix.rows)
            atdb_append(text, size, " ld%c=%" PRId64, 'a' + operand, matrix.ld);
        if (gemm->batch > 1 && matrix.stride != matrix.ld * matrix.columns)
            atdb_append(text, size, " stride_%c=%" PRId64, 'a' + operand, matrix.stride);
        if (matrix.alignment != ATDB_GEMM_MAX_ALIGNMENT)
            atdb_append(text, size, " align_%c=%" PRIu32, 'a' + operand, matrix.alignment);
    }
    if (gemm->align_bias && gemm->align_bias != ATDB_GEMM_MAX_ALIGNMENT)
        atdb_append(text, size, " align_bias=%" PRIu32, gemm->align_bias);
}

static atdb_work work(const atdb_problem *problem)
{
    const atdb_gemm *gemm = &problem->gemm;
    double bytes = 0;
    const atdb_operand moved[] = {ATDB_A, ATDB_B, gemm->c_type ? ATDB_D : ATDB_C};
    for (size_t i = 0; i < ATDB_COUNT(moved); i++) {
        const atdb_matrix m = atdb_gemm_matrix(gemm, moved[i]);
        bytes += (double)m.rows * (double)m.columns * (double)(m.stride ? m.batch : 1) *
                 (double)atdb_dtype_bytes(m.dtype);
    }
    const double flops =
        2.0 * (double)gemm->m * (double)gemm->n * (double)gemm->k * (double)gemm->batch;
    return (atdb_work){flops, bytes, 1, gemm->a_type, gemm->compute};
}

static atdb_sizes sizes_of(const atdb_problem *problem)
{
    return (atdb_sizes){{problem->gemm.m, problem->gemm.n, problem->gemm.k, problem->gemm.batch}};
}

static void resize(atdb_problem *problem, const atdb_sizes *sizes)
{
    atdb_gemm *gemm = &problem->gemm;
    const atdb_gemm before = *gemm;
    int64_t *const lds[] = {&gemm->lda, &gemm->ldb, &gemm->ldc, &gemm->ldd};
    int64_t *const strides[] = {&gemm->stride_a, &gemm->stride_b, &gemm->stride_c, &gemm->stride_d};
    gemm->m = sizes->of[M];
    gemm->n = sizes->of[N];
    gemm->k = sizes->of[K];
    gemm->batch = sizes->of[BATCH];
    for (atdb_operand operand = ATDB_A; operand < ATDB_OPERANDS; operand++) {
        const atdb_matrix was = atdb_gemm_matrix(&before, operand);
        const atdb_matrix is = atdb_gemm_matrix(gemm, operand);
        if (was.ld == was.rows)
            *lds[operand] = is.rows;
        if (before.batch == 1 || was.stride == was.ld * was.columns)
            *strides[operand] = *lds[operand] * is.columns;
    }
}

static atdb_sizes sum_factors(const atdb_problem *problem)
{
    return (atdb_sizes){{[K] = problem->gemm.k}};
}

static uint32_t contiguous_axes(const atdb_problem *problem)
{
    const atdb_gemm *gemm = &problem->gemm;
    return 1U << M | 1U << (gemm->trans_a ? K : M) | 1U << (gemm->trans_b ? N : K);
}

/* A weight gradient sums over the tokens. A layer's other GEMMs have them as their columns. */
static uint32_t data_axes(const atdb_problem *problem)
{
    return 1U << BATCH | 1U << (problem->gemm.trans_b && !problem->gemm.trans_a ? K : N);
}

/* Scales by block need m and n to be multiples of 4. */
static int64_t least_step(const atdb_problem *problem)
{
    return atdb_scaling_is_by_block(problem->gemm.a_scaling) ? 4 : 1;
}

const atdb_problem_kind atdb_gemm_kind = {
    .fields = &atdb_gemm_fields,
    .struct_bytes = sizeof(atdb_gemm),
    .noun = "GEMM",
    .recipes = 1U << ATDB_RECIPE_LT | 1U << ATDB_RECIPE_PADDED | 1U << ATDB_RECIPE_INTERLEAVED |
               1U << ATDB_RECIPE_LIBRARY,
    .search_ms = 2650,
    .ranges = {.axis_names = {"m", "n", "k", "batch"},
               .margin = 1.5,
               .piece_ratio = 2.5,
               .width_axes = 1U << M | 1U << N | 1U << K,
               .sizes = sizes_of,
               .resize = resize,
               .sum_factors = sum_factors,
               .contiguous_axes = contiguous_axes,
               .data_axes = data_axes,
               .least_step = least_step},
    .normalise = normalise,
    .describe = describe,
    .work = work,
};
