#include "gpu/next_pick.h"

typedef struct suggestions {
    atdb_recipe recipes[ATDB_MAX_HEURISTICS];
    size_t count;
} suggestions;

static suggestions suggest(const atdb_matmul_call *descriptors, const atdb_gemm *gemm,
                           size_t workspace_bytes, uint32_t schemes, size_t most)
{
    const uint32_t alignments[] = {gemm->align_a, gemm->align_b, gemm->align_c, gemm->align_d};
    atdb_algo algos[ATDB_MAX_HEURISTICS];
    atdb_lt_config config;
    suggestions list = {0};
    if (atdb_algo_suggest(descriptors, alignments, workspace_bytes, schemes, algos, &most, NULL) !=
        ATDB_OK)
        return list;
    for (size_t i = 0; i < most; i++)
        if (atdb_algo_read(&algos[i].algo, &config, NULL) == ATDB_OK)
            list.recipes[list.count++] = atdb_recipe_of_lt(&config);
    return list;
}

/* Classic cuBLAS does not say what it picks, so the heuristic's pick stands for it as well. */
static bool must_avoid_default(const atdb_matmul_call *descriptors, const atdb_gemm *gemm,
                               const atdb_default_call *call, uint32_t schemes,
                               const atdb_avoided *avoided)
{
    if (avoided->wrong && atdb_call_is_distrusted(avoided->wrong, *call))
        return true;
    const atdb_limits limits = atdb_default_call_limits(call);
    const suggestions first = suggest(descriptors, gemm, limits.workspace_bytes,
                                      schemes & atdb_algo_schemes(limits.forbid), 1);
    return first.count && atdb_is_avoided(avoided, first.recipes);
}

/* With `launch`, one is usable only if it then runs that call. */
static bool take_first_usable(const suggestions *list, const atdb_matmul_call *descriptors,
                              const atdb_gemm *gemm, const atdb_avoided *avoided,
                              const atdb_matmul_call *launch, atdb_prepared_gemm *out)
{
    for (const atdb_recipe *recipe = list->recipes; recipe < list->recipes + list->count; recipe++)
        if (!atdb_is_avoided(avoided, recipe) &&
            atdb_gemm_prepare(descriptors, gemm, recipe, out, NULL) == ATDB_OK &&
            !out->workspace_bytes && !(out->notes & ATDB_NOTES_LOSSY) &&
            (!launch || atdb_algo_launch(launch, &out->algo, NULL) == ATDB_OK))
            return true;
    return false;
}

static atdb_status find(const atdb_matmul_call *descriptors, const atdb_gemm *gemm,
                        const atdb_default_call *call, uint32_t schemes,
                        const atdb_avoided *avoided, const atdb_matmul_call *launch,
                        atdb_prepared_gemm *out)
{
    /* The heuristic reads the bias's alignment from its address. */
    if ((gemm->align_bias &&
         atdb_lt_set_bias(descriptors, (const void *)(uintptr_t)gemm->align_bias, NULL) !=
             ATDB_OK) ||
        !must_avoid_default(descriptors, gemm, call, schemes, avoided))
        return ATDB_MISS;
    const uint32_t precise = atdb_algo_schemes(ATDB_NOTES_LOSSY);
    suggestions list = suggest(descriptors, gemm, 0, precise, 1);
    if (take_first_usable(&list, descriptors, gemm, avoided, launch, out))
        return ATDB_OK;
    list = suggest(descriptors, gemm, 0, precise, ATDB_MAX_HEURISTICS);
    return take_first_usable(&list, descriptors, gemm, avoided, launch, out) ? ATDB_OK
                                                                             : ATDB_ERR_UNSUPPORTED;
}

atdb_status atdb_next_pick(const atdb_matmul_call *descriptors, const atdb_gemm *gemm,
                           const atdb_default_call *call, uint32_t schemes,
                           const atdb_avoided *avoided, atdb_prepared_gemm *out)
{
    return find(descriptors, gemm, call, schemes, avoided, NULL, out);
}

atdb_status atdb_next_pick_launch(const atdb_matmul_call *launch, const atdb_gemm *gemm,
                                  const atdb_default_call *call, uint32_t schemes,
                                  const atdb_avoided *avoided)
{
    if (atdb_avoided_is_empty(avoided))
        return ATDB_MISS;
    atdb_prepared_gemm pick;
    atdb_matmul_call descriptors = {.handle = launch->handle};
    const atdb_status status = atdb_lt_descriptors_create(gemm, &descriptors, NULL) == ATDB_OK
                                   ? find(&descriptors, gemm, call, schemes, avoided, launch, &pick)
                                   : ATDB_ERR_UNSUPPORTED;
    atdb_lt_descriptors_release(&descriptors);
    return status;
}
