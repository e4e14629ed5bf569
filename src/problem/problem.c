#include "problem/problem.h"

#include <inttypes.h>
#include <string.h>

ATDB_DEFINE_NAMES(atdb_kind_names, NULL, "gemm", "conv", "plan", "foreign", "deny", "alias",
                  "range", "attention", "artifact", "chunk");

const atdb_problem_kind *const atdb_problem_kinds[ATDB_KINDS] = {
    [ATDB_KIND_GEMM] = &atdb_gemm_kind,
    [ATDB_KIND_CONV] = &atdb_conv_kind,
};

atdb_kind atdb_kind_for_recipe(uint32_t recipe_kind)
{
    for (atdb_kind kind = 0; kind < ATDB_KINDS; kind++)
        if (atdb_kind_takes_recipe(kind, recipe_kind))
            return kind;
    return 0;
}

void atdb_problem_describe(const atdb_problem *problem, char *text, size_t size)
{
    *text = '\0';
    atdb_problem_kinds[problem->kind]->describe(problem, text, size);
}

int atdb_problem_compare(const void *a, const void *b)
{
    return memcmp(a, b, sizeof(atdb_problem));
}

atdb_work atdb_problem_work(const atdb_problem *problem)
{
    return atdb_problem_kinds[problem->kind]->work(problem);
}

atdb_status atdb_versions_normalise(atdb_versions *versions, atdb_kind kind, atdb_error *err)
{
    if (!versions->cublaslt)
        return atdb_fail(err, ATDB_ERR_INVALID, "the cuBLASLt version is missing");
    if (!versions->cuda_major)
        versions->cuda_major = versions->cublaslt / 10000;
    if (!versions->cuda_major)
        return atdb_fail(err, ATDB_ERR_INVALID,
                         "%" PRIu32 " is not a cuBLASLt version (13.1.0 is 130100)",
                         versions->cublaslt);
    if (!atdb_kind_uses_cudnn(kind))
        versions->cudnn = 0;
    else if (!versions->cudnn)
        return atdb_fail(err, ATDB_ERR_INVALID, "the cuDNN version is missing");
    return ATDB_OK;
}

atdb_status atdb_struct_import(void *ours, size_t our_size, const void *theirs, size_t their_size,
                               size_t first_size, const char *name, atdb_error *err)
{
    enum { IMPLAUSIBLE_SIZE = 4096 };
    if (their_size < first_size || their_size > IMPLAUSIBLE_SIZE)
        return atdb_fail(err, ATDB_ERR_INVALID, "%s.struct_size is %zu; set it to sizeof(%s)", name,
                         their_size, name);
    for (size_t at = our_size; at < their_size; at++)
        if (((const unsigned char *)theirs)[at])
            return atdb_fail(err, ATDB_ERR_UNSUPPORTED,
                             "%s sets a field that libatdb " ATDB_VERSION " does not have", name);
    memset(ours, 0, our_size);
    memcpy(ours, theirs, their_size < our_size ? their_size : our_size);
    return ATDB_OK;
}
