/* A rough time for one call, from its arithmetic and its bytes. */
#ifndef ATDB_PROBLEM_COST_H
#define ATDB_PROBLEM_COST_H

#include "problem/problem.h"

double atdb_problem_cost_ns(const atdb_problem *problem);

/* Whether its arithmetic takes longer than moving its bytes. */
bool atdb_problem_is_compute_bound(const atdb_problem *problem);

/* The rate of a large GEMM that it assumes. */
double atdb_flops_per_ns(atdb_dtype dtype, atdb_compute compute);

#endif
