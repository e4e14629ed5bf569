#include "problem/cost.h"

/* The proportions of a data-centre GPU. */
#define BYTES_PER_NS 2.5e3
#define LAUNCH_NS 2e3

double atdb_flops_per_ns(atdb_dtype dtype, atdb_compute compute)
{
    switch (atdb_dtype_bytes(dtype)) {
    case 1:
        return 12e5;
    case 2:
        return 6e5;
    default:
        return compute == ATDB_COMPUTE_TF32 ? 3e5 : 5e4;
    }
}

static double arithmetic_ns(atdb_work work)
{
    return work.flops / (work.efficiency * atdb_flops_per_ns(work.dtype, work.compute));
}

static double memory_ns(atdb_work work)
{
    return work.bytes / BYTES_PER_NS;
}

bool atdb_problem_is_compute_bound(const atdb_problem *problem)
{
    const atdb_work work = atdb_problem_work(problem);
    return arithmetic_ns(work) > memory_ns(work);
}

double atdb_problem_cost_ns(const atdb_problem *problem)
{
    const atdb_work work = atdb_problem_work(problem);
    return LAUNCH_NS +
           (arithmetic_ns(work) > memory_ns(work) ? arithmetic_ns(work) : memory_ns(work));
}
