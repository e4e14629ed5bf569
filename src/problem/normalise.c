#include "problem/normalise.h"

#include "problem/range.h"

#include <string.h>

atdb_status atdb_problem_normalise(atdb_problem *problem, atdb_error *err)
{
    if (!atdb_kind_is_problem(problem->kind))
        return atdb_fail(err, ATDB_ERR_INVALID, "the problem is neither a gemm nor a conv");
    const atdb_problem_kind *kind = atdb_problem_kinds[problem->kind];
    atdb_problem clean;
    memset(&clean, 0, sizeof clean);
    clean.kind = problem->kind;
    memcpy(atdb_problem_body(&clean), atdb_problem_body(problem), kind->struct_bytes);
    memcpy(clean.spans, problem->spans, sizeof clean.spans);
    ATDB_TRY(kind->normalise(&clean, err));
    if (atdb_range_axes(&clean))
        ATDB_TRY(atdb_range_normalise(&clean, err));
    memcpy(problem, &clean, sizeof clean);
    return ATDB_OK;
}
