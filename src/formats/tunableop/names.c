#include "formats/tunableop/names.h"

#include "base/names.h"
#include "problem/normalise.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

static const struct operation {
    const char *name;
    uint32_t epilogue;
    bool batched;
} operations[] = {{"GemmTunableOp_", ATDB_EPILOGUE_NONE, false},
                  {"GemmAndBiasTunableOp_", ATDB_EPILOGUE_BIAS, false},
                  {"GemmStridedBatchedTunableOp_", ATDB_EPILOGUE_NONE, true}};

static const struct type {
    const char *name;
    uint32_t dtype, compute;
} types[] = {{"Half_", ATDB_FP16, ATDB_COMPUTE_FP32},
             {"BFloat16_", ATDB_BF16, ATDB_COMPUTE_FP32},
             {"float_", ATDB_FP32, ATDB_COMPUTE_FP32},
             {"tf32_", ATDB_FP32, ATDB_COMPUTE_TF32},
             {"double_", ATDB_FP64, ATDB_COMPUTE_FP64}};

/* Of ScaledGemmTunableOp, whose name has those of _scaled_mm()'s inputs, which are BLAS's B and A,
 * and then the output's. */
static const struct type scaled_types[] = {{"Float8_e4m3fn_", ATDB_FP8_E4M3, 0},
                                           {"Float8_e5m2_", ATDB_FP8_E5M2, 0},
                                           {"Half_", ATDB_FP16, 0},
                                           {"BFloat16_", ATDB_BF16, 0},
                                           {"float_", ATDB_FP32, 0}};

static bool take_text(const char **at, const char *text)
{
    bool found = strncasecmp(*at, text, strlen(text)) == 0;
    *at += found ? strlen(text) : 0;
    return found;
}

static bool take_number(const char **at, const char *lead, int64_t *out)
{
    char *end = NULL;
    if (!take_text(at, lead) || !isdigit((unsigned char)(*at)[**at == '-']))
        return false;
    *out = strtoll(*at, &end, 10);
    *at = end;
    return true;
}

static bool take_transpose(const char **at, uint32_t *out)
{
    *out = take_text(at, "t") || take_text(at, "c");
    return *out || take_text(at, "n");
}

/* Files from before PyTorch 2.6 have no leading dimensions. */
static bool take_sizes(const char **at, bool batched, atdb_gemm *g)
{
    if (!take_transpose(at, &g->trans_a) || !take_transpose(at, &g->trans_b) ||
        !take_number(at, "_", &g->m) || !take_number(at, "_", &g->n) ||
        !take_number(at, "_", &g->k) || (batched && !take_number(at, "_B_", &g->batch)))
        return false;
    return !**at || (take_number(at, "_ld_", &g->lda) && take_number(at, "_", &g->ldb) &&
                     take_number(at, "_", &g->ldc));
}

/* A matrix of one column can have any stride in PyTorch, which gives cuBLAS its rows instead. */
static void settle_vectors(atdb_gemm *g)
{
    int64_t *const lds[] = {&g->lda, &g->ldb, &g->ldc, &g->ldd};
    for (int operand = ATDB_A; operand <= ATDB_D; operand++)
        if (atdb_gemm_matrix(g, operand).columns == 1)
            *lds[operand] = 0;
}

static atdb_status not_modelled(const char *op, atdb_error *err)
{
    size_t length = strlen(op);
    length -= length > 3 && op[length - 3] == '_' ? 3 : 0; /* the transposes are no cause */
    return atdb_fail(err, ATDB_ERR_UNSUPPORTED, "rows of %.*s, which we do not model",
                     length < 120 ? (int)length : 120, op);
}

static const struct type *take_type(const char **at, const struct type *table, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (take_text(at, table[i].name))
            return &table[i];
    return NULL;
}

/* Up to the transposes. False if we do not model the operation or a type. */
static bool take_operation(const char **at, atdb_gemm *gemm, bool *batched)
{
    gemm->scaled = take_text(at, "ScaledGemmTunableOp_");
    uint32_t *const dtypes[] = {&gemm->b_type, &gemm->a_type, &gemm->d_type};
    for (size_t i = 0; gemm->scaled && i < ATDB_COUNT(dtypes); i++) {
        const struct type *type = take_type(at, scaled_types, ATDB_COUNT(scaled_types));
        if (!type)
            return false;
        *dtypes[i] = type->dtype;
    }
    for (size_t i = 0; !gemm->scaled && i < ATDB_COUNT(operations); i++) {
        const struct type *type =
            take_text(at, operations[i].name) ? take_type(at, types, ATDB_COUNT(types)) : NULL;
        if (type) {
            gemm->a_type = type->dtype;
            gemm->compute = type->compute;
            gemm->epilogue = operations[i].epilogue;
            *batched = operations[i].batched;
            return true;
        }
    }
    return gemm->scaled;
}

static bool take_named_type(const char **at, const char *lead, uint32_t *dtype)
{
    const struct type *type =
        take_text(at, lead) ? take_type(at, scaled_types, ATDB_COUNT(scaled_types)) : NULL;
    *dtype = type ? type->dtype : 0;
    return type != NULL;
}

static bool take_flag(const char **at, const char *lead, uint32_t *out)
{
    const bool found = take_text(at, lead);
    *out = found && take_text(at, "1");
    return *out || (found && take_text(at, "0"));
}

/* By its number in PyTorch's ScalingType. */
static bool take_scaling_type(const char **at, const char *lead, uint32_t *out)
{
    static const char *const numbers[] = {[ATDB_SCALING_TENSOR] = "0",
                                          [ATDB_SCALING_ROW] = "1",
                                          [ATDB_SCALING_BLOCK_1X128] = "4",
                                          [ATDB_SCALING_BLOCK_128X128] = "5"};
    if (!take_text(at, lead))
        return false;
    for (*out = 0; *out < ATDB_COUNT(numbers); ++*out)
        if (take_text(at, numbers[*out]))
            return true;
    return false;
}

/* From PyTorch 2.15, a CUDA row names BLAS's A, B and C, and how each is scaled. */
static bool take_cuda_scaling(const char **at, atdb_gemm *gemm)
{
    return take_named_type(at, "_a_", &gemm->a_type) && take_named_type(at, "b_", &gemm->b_type) &&
           take_named_type(at, "c_", &gemm->d_type) && take_text(at, "as_Float_bs_Float") &&
           take_scaling_type(at, "_ast_", &gemm->a_scaling) &&
           take_scaling_type(at, "_bst_", &gemm->b_scaling) &&
           take_flag(at, "_dscale_", &gemm->d_scaled) && take_flag(at, "_fast_", &gemm->fast_accum);
}

/* PyTorch gives C the bias's type, and beside an FP8 output without a bias, FP16. */
static bool take_scaled_bias(const char **at, atdb_gemm *gemm)
{
    if (take_text(at, "None")) {
        gemm->c_type = atdb_dtype_is_fp8(gemm->d_type) ? ATDB_FP16 : 0;
        return true;
    }
    gemm->epilogue = ATDB_EPILOGUE_BIAS;
    gemm->c_type = take_text(at, "Half") ? ATDB_FP16 : take_text(at, "BFloat16") ? ATDB_BF16 : 0;
    return gemm->c_type && (gemm->c_type == gemm->d_type || atdb_dtype_is_fp8(gemm->d_type));
}

/* No row says so, but PyTorch gives a scaled GEMM another buffer than D for its unread C. */
static bool take_scaling(const char **at, atdb_gemm *gemm)
{
    gemm->out_of_place = 1;
    gemm->ldd = gemm->ldc;
    if (take_text(at, "_rw_1"))
        gemm->a_scaling = gemm->b_scaling = ATDB_SCALING_ROW;
    else if (!take_text(at, "_rw_0") && !take_cuda_scaling(at, gemm))
        return false;
    return take_text(at, "_bias_") && take_scaled_bias(at, gemm);
}

/* The epilogues of GemmAndBiasTunableOp. Without a bias vector it adds C instead. */
static const struct activation {
    const char *name;
    uint32_t with_bias, without_bias;
} activations[] = {{"None", ATDB_EPILOGUE_BIAS, ATDB_EPILOGUE_NONE},
                   {"RELU", ATDB_EPILOGUE_RELU_BIAS, ATDB_EPILOGUE_RELU},
                   {"GELU", ATDB_EPILOGUE_GELU_BIAS, ATDB_EPILOGUE_GELU}};

static const struct activation *take_activation(const char **at)
{
    for (size_t i = 0; i < ATDB_COUNT(activations); i++)
        if (take_text(at, activations[i].name))
            return &activations[i];
    return NULL;
}

static bool take_epilogue(const char **at, atdb_gemm *gemm)
{
    const struct activation *activation =
        take_text(at, "_act_") ? take_activation(at) : activations;
    gemm->beta_nonzero = take_text(at, "_bias_None");
    if (activation)
        gemm->epilogue = gemm->beta_nonzero ? activation->without_bias : activation->with_bias;
    return activation != NULL;
}

atdb_status atdb_tunable_gemm_parse(const char *op, const char *params, atdb_problem *out,
                                    atdb_error *err)
{
    memset(out, 0, sizeof *out);
    out->kind = ATDB_KIND_GEMM;
    atdb_gemm *gemm = &out->gemm;
    gemm->batch = 1;
    const char *at = op;
    bool batched = false;
    if (!take_operation(&at, gemm, &batched) || strlen(at) != 2)
        return not_modelled(op, err);
    if (strchr(params, '*'))
        return atdb_fail(err, ATDB_ERR_UNSUPPORTED,
                         "rows with * for a size, which name no one GEMM");
    const char *rest = params;
    if (strncasecmp(at, params, 2) != 0 || !take_sizes(&rest, batched, gemm) ||
        (*rest && *rest != '_'))
        return atdb_fail(err, ATDB_ERR_INVALID,
                         "'%.80s' is not the sizes of a %.60s; was the line cut off?", params, op);
    if (gemm->scaled && !take_scaling(&rest, gemm))
        return atdb_fail(err, ATDB_ERR_UNSUPPORTED,
                         "scaled rows with a scaling or a bias that we do not model");
    if ((gemm->epilogue && !gemm->scaled && !take_epilogue(&rest, gemm)) || *rest)
        return atdb_fail(err, ATDB_ERR_UNSUPPORTED, "rows with parameters that we do not know");
    settle_vectors(gemm);
    if (!gemm->batch || atdb_problem_normalise(out, NULL) != ATDB_OK)
        return atdb_fail(err, ATDB_ERR_UNSUPPORTED,
                         "rows whose sizes are zero, inconsistent or past our limits");
    return ATDB_OK;
}

/* The text after "KEY: ", or NULL. */
static const char *logged(const char *log, const char *key)
{
    const char *at = strstr(log, key);
    return at ? at + strlen(key) + strspn(at + strlen(key), " ") : NULL;
}

/* For a GEMM that is no batch, the strides are zeroes that mean nothing. */
static void take_logged_strides(const char *log, atdb_gemm *gemm)
{
    static const char *const keys[] = {"stride_a:", "stride_b:", "stride_c:", "stride_d:"};
    int64_t *const strides[] = {&gemm->stride_a, &gemm->stride_b, &gemm->stride_c, &gemm->stride_d};
    for (size_t i = 0; gemm->batch > 1 && i < ATDB_COUNT(keys); i++) {
        const char *at = logged(log, keys[i]);
        if (at && take_number(&at, "", strides[i]) && !*strides[i])
            *strides[i] = ATDB_STRIDE_SHARED;
    }
}

atdb_status atdb_tunable_apply_blas_log(const char *line, atdb_problem *problem, atdb_error *err)
{
    atdb_gemm *gemm = &problem->gemm;
    const char *log = strstr(line, ATDB_TUNABLE_BLAS_LOG);
    if (!log)
        return ATDB_OK;
    if (!strchr(log, '}'))
        return atdb_fail(err, ATDB_ERR_INVALID,
                         "its BLAS_PARAMS have no end; was the line cut off?");
    take_logged_strides(log, gemm);
    const char *beta = logged(log, " beta:");
    if (beta)
        gemm->beta_nonzero = strtod(beta, NULL) != 0;
    const char *output = logged(log, " c_type:");
    if (output && take_text(&output, "f32_r") && atdb_dtype_bytes(gemm->a_type) == 2)
        gemm->d_type = ATDB_FP32;
    const char *name = logged(log, " activation:");
    const struct activation *activation = name ? take_activation(&name) : NULL;
    if (activation)
        gemm->epilogue = gemm->beta_nonzero ? activation->without_bias : activation->with_bias;
    if ((name && !activation) || atdb_problem_normalise(problem, NULL) != ATDB_OK)
        return atdb_fail(err, ATDB_ERR_UNSUPPORTED, "rows with BLAS_PARAMS that we do not model");
    return ATDB_OK;
}

bool atdb_tunable_gemm_name(const atdb_gemm *g, atdb_tunable_name *out)
{
    const struct operation *op = NULL;
    const struct type *type = NULL;
    for (size_t i = 0; i < ATDB_COUNT(operations); i++)
        if (!operations[i].epilogue == !g->epilogue && operations[i].batched == (g->batch > 1))
            op = &operations[i];
    for (size_t i = 0; i < ATDB_COUNT(types); i++)
        if (types[i].dtype == g->a_type && types[i].compute == g->compute)
            type = &types[i];
    if (!op || !type || g->b_type != g->a_type || g->d_type != g->a_type)
        return false;
    snprintf(out->text, sizeof out->text, "%s%s%c%c,%c%c", op->name, type->name, "NT"[g->trans_a],
             "NT"[g->trans_b], "nt"[g->trans_a], "nt"[g->trans_b]);
    atdb_append(out->text, sizeof out->text, "_%" PRId64 "_%" PRId64 "_%" PRId64, g->m, g->n, g->k);
    if (op->batched)
        atdb_append(out->text, sizeof out->text, "_B_%" PRId64, g->batch);
    atdb_append(out->text, sizeof out->text, "_ld_%" PRId64 "_%" PRId64 "_%" PRId64, g->lda, g->ldb,
                g->ldc);
    return true;
}

/* In the order of atdb_lt_config. cuBLAS 11 lacks the last two. */
static const struct {
    const char *lead;
    int64_t least, most;
} attributes[] = {{"Gemm_Cublaslt_id_", INT32_MIN, INT32_MAX},
                  {"_tile_", 0, UINT32_MAX},
                  {"_stages_", 0, UINT32_MAX},
                  {"_splitk_", INT32_MIN, INT32_MAX},
                  {"_red_", 0, UINT32_MAX},
                  {"_swizzle_", 0, UINT32_MAX},
                  {"_custom_", 0, UINT32_MAX},
                  {"_inner_", 0, UINT16_MAX},
                  {"_cluster_", 0, UINT16_MAX}};

bool atdb_tunable_solution_parse(const char *solution, atdb_lt_config *out)
{
    int64_t v[ATDB_COUNT(attributes)] = {0};
    for (size_t i = 0; i < ATDB_COUNT(v) && (*solution || i != ATDB_COUNT(v) - 2); i++)
        if (!take_number(&solution, attributes[i].lead, &v[i]) || v[i] < attributes[i].least ||
            v[i] > attributes[i].most)
            return false;
    *out = (atdb_lt_config){(int32_t)v[0],  (uint32_t)v[1], (uint32_t)v[2],
                            (int32_t)v[3],  (uint32_t)v[4], (uint32_t)v[5],
                            (uint32_t)v[6], (uint32_t)v[7], (uint32_t)v[8]};
    return !*solution;
}

atdb_tunable_name atdb_tunable_solution_name(const atdb_lt_config *c)
{
    const int64_t values[] = {c->algorithm, c->tile,   c->stages, c->split_k, c->reduction,
                              c->swizzle,   c->custom, c->inner,  c->cluster};
    atdb_tunable_name name = {""};
    for (size_t i = 0; i < ATDB_COUNT(values); i++)
        atdb_append(name.text, sizeof name.text, "%s%" PRId64, attributes[i].lead, values[i]);
    return name;
}
