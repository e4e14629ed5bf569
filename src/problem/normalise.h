/* The one form of a problem or a range, in which equal ones have equal bytes. */
#ifndef ATDB_PROBLEM_NORMALISE_H
#define ATDB_PROBLEM_NORMALISE_H

#include "problem/problem.h"

/* Validates, and writes out defaults. Idempotent. On failure the message names the field. */
atdb_status atdb_problem_normalise(atdb_problem *problem, atdb_error *err);

#endif
