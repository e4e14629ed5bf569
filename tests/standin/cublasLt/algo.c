/* The stand-in's cuBLASLt: its algorithms, what each accepts and costs, and the heuristic.
 *
 *   id  needs               cost
 *    0  nothing             3 and up
 *    6  16-byte alignment   1 as the first pick; less when split, least with a narrow reduction
 *   66  16-byte alignment   down to 0.8, with options that the heuristic does not offer
 *   71  that and workspace  0.6: the fastest. It has one configuration, and is not suggested. */
#include "tests/standin/cublasLt/lt.h"

#include <stdlib.h>
#include <string.h>

#define TILE(size) CUBLASLT_MATMUL_TILE_##size
#define STAGES(size) CUBLASLT_MATMUL_STAGES_##size
#define SCHEME(name) CUBLASLT_REDUCTION_SCHEME_##name
#define FLAG(name) CUBLASLT_NUMERICAL_IMPL_FLAGS_##name

enum { PLAIN = 0, SPLITTING = 6, CLUSTERED = 66, FASTEST = 71 };
enum {
    MAX_CHOICES = 3,
    MAX_SPLITS = 8,
    SLIVER = 8,
    SLIVER_LENGTH = 512,
    FIRST_SPLITTING_SUGGESTION = 2
};

/* Later tiles and stages cost more, and later clusters less. 0 ends a list. */
static const struct family {
    uint32_t id, alignment;
    double cost;
    uint32_t tiles[MAX_CHOICES], stages[MAX_CHOICES], clusters[MAX_CHOICES];
    uint32_t reductions, swizzles, max_custom, workspace_bytes;
} families[] = {
    {PLAIN, 1, 3, .tiles = {TILE(64x64), TILE(32x32)}, .reductions = SCHEME(COMPUTE_TYPE)},
    {SPLITTING, 16, 1, .tiles = {TILE(128x128), TILE(128x64), TILE(64x64)},
     .stages = {STAGES(64x3), STAGES(32x1)}, .reductions = SCHEME(MASK), .swizzles = 1},
    {CLUSTERED, 16, 1.1, .tiles = {TILE(128x64), TILE(128x128), TILE(256x128)},
     .stages = {STAGES(64xAUTO)},
     .clusters = {CUBLASLT_CLUSTER_SHAPE_1x1x1, CUBLASLT_CLUSTER_SHAPE_1x2x1,
                  CUBLASLT_CLUSTER_SHAPE_2x1x1},
     .max_custom = 3},
    {FASTEST, 16, 0.6, .tiles = {TILE(128x128)}, .workspace_bytes = 4096},
};

static const lt_config suggestions[] = {
    {SPLITTING, TILE(128x128), 1, .stages = STAGES(64x3)},
    {CLUSTERED, TILE(128x128), 1, .custom = 1, .stages = STAGES(64xAUTO),
     .cluster = CUBLASLT_CLUSTER_SHAPE_1x1x1},
    {SPLITTING, TILE(128x128), 2, SCHEME(COMPUTE_TYPE), .stages = STAGES(64x3)},
    {SPLITTING, TILE(128x128), 2, SCHEME(INPLACE), .stages = STAGES(64x3)},
    {PLAIN, TILE(64x64), .splits = 1},
    {PLAIN, TILE(32x32), .splits = 1},
    {FASTEST, TILE(128x128), .splits = 1}, /* only on request */
};

static const struct family *family_of(uint32_t id)
{
    for (size_t i = 0; i < COUNT(families); i++)
        if (families[i].id == id)
            return &families[i];
    return NULL;
}

static size_t length_of(const uint32_t list[MAX_CHOICES])
{
    size_t length = 0;
    while (length < MAX_CHOICES && list[length])
        length++;
    return length;
}

/* -1 if it is not there. An empty list holds only 0. */
static int place_in(const uint32_t list[MAX_CHOICES], uint32_t value)
{
    for (size_t i = 0; i < length_of(list); i++)
        if (list[i] == value)
            return (int)i;
    return list[0] || value ? -1 : 0;
}

lt_algo lt_algo_of(const cublasLtMatmulAlgo_t *algo)
{
    lt_algo content;
    _Static_assert(sizeof content <= sizeof *algo, "it must fit the vendor's type");
    memcpy(&content, algo, sizeof content);
    return content;
}

static cublasLtMatmulAlgo_t wrap(lt_algo content)
{
    cublasLtMatmulAlgo_t algo = {0};
    memcpy(&algo, &content, sizeof content);
    return algo;
}

static bool uses_tensor_cores(const lt_algo *algo)
{
    return algo->config.id != PLAIN &&
           (algo->types.a != CUDA_R_32F || algo->types.compute == CUBLAS_COMPUTE_32F_FAST_TF32);
}

static bool can_split(const struct family *family, const lt_config *config, int64_t k)
{
    if (config->splits <= 1)
        return config->reduction == SCHEME(NONE);
    return config->splits <= MAX_SPLITS && config->splits <= k &&
           __builtin_popcount(config->reduction) == 1 && (config->reduction & family->reductions);
}

cublasStatus_t lt_algo_check(const lt_algo *algo, const lt_product *product, lt_behaviour *out)
{
    const lt_config *config = &algo->config;
    const struct family *family = family_of(config->id);
    if (!family || memcmp(&algo->types, &product->types, sizeof algo->types) != 0)
        return CUBLAS_STATUS_INVALID_VALUE;
    int tile = place_in(family->tiles, config->tile);
    int stages = place_in(family->stages, config->stages);
    int cluster = config->cluster ? place_in(family->clusters, config->cluster) : 0;
    if (tile < 0 || stages < 0 || cluster < 0 || config->inner ||
        config->swizzle > family->swizzles || config->custom > family->max_custom ||
        !can_split(family, config, product->k))
        return CUBLAS_STATUS_NOT_SUPPORTED;
    for (int operand = LT_A; operand < LT_OPERANDS; operand++)
        if (product->alignments[operand] < family->alignment)
            return CUBLAS_STATUS_NOT_SUPPORTED;

    *out = (lt_behaviour){family->workspace_bytes, family->cost, uses_tensor_cores(algo),
                          config->id == FASTEST};
    out->cost += 0.06 * (tile + stages + (int)config->swizzle - cluster - (int)config->custom);
    if (config->splits > 1) {
        size_t outputs = product->m * product->n * product->batch;
        standin_type merged =
            lt_type(config->reduction == SCHEME(COMPUTE_TYPE) ? algo->types.scale : algo->types.d);
        out->workspace_bytes = config->reduction == SCHEME(INPLACE)
                                   ? 256
                                   : outputs * config->splits * standin_type_bytes(merged);
        out->cost +=
            0.03 * config->splits - (config->reduction == SCHEME(COMPUTE_TYPE) ? 0.16 : 0.3);
        out->cost -= getenv("STANDIN_SPLITS_WIN") ? 0.4 : 0;
    }
    return CUBLAS_STATUS_SUCCESS;
}

bool lt_length_is_multiple_of(const char *variable, const lt_product *product)
{
    const char *length = getenv(variable);
    const char *columns = getenv("STANDIN_DROPS_ONLY_AT_N");
    return length && product->k % strtol(length, NULL, 10) == 0 &&
           (!columns || product->n == strtol(columns, NULL, 10));
}

int lt_suggest(const lt_product *product, uint64_t workspace_bytes, uint64_t reductions,
               cublasLtMatmulHeuristicResult_t *out, int room)
{
    int count = 0;
    size_t offered = COUNT(suggestions) - !getenv("STANDIN_SUGGEST_FASTEST");
    size_t first = product->n == SLIVER && product->m >= SLIVER_LENGTH; /* has another first pick */
    if (lt_length_is_multiple_of("STANDIN_PICK_DROPS_AT", product) && workspace_bytes)
        first = FIRST_SPLITTING_SUGGESTION;
    for (size_t i = 0; i < offered && count < room; i++) {
        lt_algo algo = {suggestions[(first + i) % offered], product->types};
        lt_behaviour behaviour;
        if (lt_algo_check(&algo, product, &behaviour) == CUBLAS_STATUS_SUCCESS &&
            behaviour.workspace_bytes <= workspace_bytes && !(algo.config.reduction & ~reductions))
            out[count++] = (cublasLtMatmulHeuristicResult_t){
                .algo = wrap(algo), .workspaceSize = behaviour.workspace_bytes, .wavesCount = 1};
    }
    return count;
}

cublasStatus_t cublasLtMatmulAlgoGetIds(cublasLtHandle_t handle, cublasComputeType_t compute,
                                        cudaDataType_t scale, cudaDataType_t a, cudaDataType_t b,
                                        cudaDataType_t c, cudaDataType_t d, int room, int ids[],
                                        int *count)
{
    if (!handle || room <= 0)
        return CUBLAS_STATUS_INVALID_VALUE;
    bool supported = lt_types_supported(&(lt_types){compute, scale, a, b, c, d});
    for (*count = 0; supported && *count < room && *count < (int)COUNT(families); ++*count)
        ids[*count] = (int)families[*count].id;
    return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatmulAlgoInit(cublasLtHandle_t handle, cublasComputeType_t compute,
                                      cudaDataType_t scale, cudaDataType_t a, cudaDataType_t b,
                                      cudaDataType_t c, cudaDataType_t d, int id,
                                      cublasLtMatmulAlgo_t *algo)
{
    lt_algo made = {{.id = id, .splits = 1}, {compute, scale, a, b, c, d}};
    if (!handle)
        return CUBLAS_STATUS_NOT_INITIALIZED;
    if (!family_of(id) || !lt_types_supported(&made.types))
        return CUBLAS_STATUS_NOT_SUPPORTED;
    *algo = wrap(made);
    return CUBLAS_STATUS_SUCCESS;
}

/* lt_config has the attributes in the order of their numbers. */
static size_t config_bytes(cublasLtMatmulAlgoConfigAttributes_t name)
{
    return name < CUBLASLT_ALGO_CONFIG_INNER_SHAPE_ID      ? 4
           : name <= CUBLASLT_ALGO_CONFIG_CLUSTER_SHAPE_ID ? 2
                                                           : 0;
}

cublasStatus_t cublasLtMatmulAlgoConfigSetAttribute(cublasLtMatmulAlgo_t *algo,
                                                    cublasLtMatmulAlgoConfigAttributes_t name,
                                                    const void *buffer, size_t size)
{
    if (name == CUBLASLT_ALGO_CONFIG_ID || !buffer || !size || size != config_bytes(name))
        return CUBLAS_STATUS_INVALID_VALUE;
    memcpy((char *)algo + name * sizeof(uint32_t), buffer, size);
    return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatmulAlgoConfigGetAttribute(const cublasLtMatmulAlgo_t *algo,
                                                    cublasLtMatmulAlgoConfigAttributes_t name,
                                                    void *buffer, size_t size, size_t *written)
{
    if (!config_bytes(name))
        return CUBLAS_STATUS_INVALID_VALUE;
    return lt_give((const char *)algo + name * sizeof(uint32_t), config_bytes(name), buffer, size,
                   written);
}

static uint64_t numerical_flags(const lt_algo *algo)
{
    static const uint64_t inputs[] = {
        [STANDIN_E4M3] = FLAG(INPUT_8F_E4M3), [STANDIN_E5M2] = FLAG(INPUT_8F_E5M2),
        [STANDIN_FP16] = FLAG(INPUT_16F),     [STANDIN_BF16] = FLAG(INPUT_16BF),
        [STANDIN_FP32] = FLAG(INPUT_32F),     [STANDIN_FP64] = FLAG(INPUT_64F)};
    static const uint64_t sums[] = {[STANDIN_FP16] = FLAG(ACCUMULATOR_16F),
                                    [STANDIN_FP32] = FLAG(ACCUMULATOR_32F),
                                    [STANDIN_FP64] = FLAG(ACCUMULATOR_64F)};
    standin_type input = lt_type(algo->types.a);
    uint64_t sum = sums[lt_type(algo->types.scale)];
    if (!uses_tensor_cores(algo))
        return sum | inputs[input] | FLAG(FMA);
    return sum | (input == STANDIN_FP32 ? FLAG(INPUT_TF32) : inputs[input]) |
           (input == STANDIN_FP64 ? FLAG(DMMA) : FLAG(HMMA));
}

static cublasStatus_t give_list(const uint32_t list[MAX_CHOICES], void *buffer, size_t size,
                                size_t *written)
{
    size_t bytes = length_of(list) * sizeof *list;
    return lt_give(list, bytes, buffer, size > bytes ? bytes : size, written);
}

cublasStatus_t cublasLtMatmulAlgoCapGetAttribute(const cublasLtMatmulAlgo_t *algo,
                                                 cublasLtMatmulAlgoCapAttributes_t name,
                                                 void *buffer, size_t size, size_t *written)
{
    lt_algo content = lt_algo_of(algo);
    const struct family *family = family_of(content.config.id);
    if (!family || !lt_types_supported(&content.types))
        return CUBLAS_STATUS_INVALID_VALUE;
    uint64_t flags = numerical_flags(&content);
    const uint32_t words[] = {
        [CUBLASLT_ALGO_CAP_SPLITK_SUPPORT] = family->reductions != 0,
        [CUBLASLT_ALGO_CAP_REDUCTION_SCHEME_MASK] = family->reductions,
        [CUBLASLT_ALGO_CAP_CTA_SWIZZLING_SUPPORT] = family->swizzles,
        [CUBLASLT_ALGO_CAP_STRIDED_BATCH_SUPPORT] = 1,
        [CUBLASLT_ALGO_CAP_OUT_OF_PLACE_RESULT_SUPPORT] = 1,
        [CUBLASLT_ALGO_CAP_CUSTOM_OPTION_MAX] = family->max_custom,
        [CUBLASLT_ALGO_CAP_POINTER_MODE_MASK] =
            CUBLASLT_POINTER_MODE_MASK_HOST | CUBLASLT_POINTER_MODE_MASK_DEVICE,
        [CUBLASLT_ALGO_CAP_EPILOGUE_MASK] = CUBLASLT_EPILOGUE_DEFAULT | CUBLASLT_EPILOGUE_BIAS,
        [CUBLASLT_ALGO_CAP_MIN_ALIGNMENT_A_BYTES] = family->alignment,
        [CUBLASLT_ALGO_CAP_MIN_ALIGNMENT_B_BYTES] = family->alignment,
        [CUBLASLT_ALGO_CAP_MIN_ALIGNMENT_C_BYTES] = family->alignment,
        [CUBLASLT_ALGO_CAP_MIN_ALIGNMENT_D_BYTES] = family->alignment,
    };
    if (name == CUBLASLT_ALGO_CAP_TILE_IDS)
        return give_list(family->tiles, buffer, size, written);
    if (name == CUBLASLT_ALGO_CAP_STAGES_IDS)
        return give_list(family->stages, buffer, size, written);
    if (name == CUBLASLT_ALGO_CAP_NUMERICAL_IMPL_FLAGS)
        return lt_give(&flags, sizeof flags, buffer, size, written);
    return name < COUNT(words) ? lt_give(&words[name], sizeof *words, buffer, size, written)
                               : CUBLAS_STATUS_INVALID_VALUE;
}
