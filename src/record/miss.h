/* Comparing and merging the problems that jobs ran untuned. */
#ifndef ATDB_RECORD_MISS_H
#define ATDB_RECORD_MISS_H

#include "record/convert.h"

#define ATDB_MAX_MISSES 16384 /* a daemon forgets the cheapest beyond this */

/* Whether one worker could tune both: they have the same device, versions and libraries. */
bool atdb_misses_are_alike(const Atdb__MissedProblem *a, const Atdb__MissedProblem *b);

/* Whether the miss is that problem, or a size of that range, on that device and those versions. */
bool atdb_miss_is_covered_by(const Atdb__MissedProblem *miss, const char *device,
                             atdb_versions versions, const atdb_problem *problem);

#define ATDB_MAX_MISS_USERS 16

/* Adds those that are new, as far as they fit. `to->users` has room for the most. */
void atdb_miss_add_users(Atdb__MissedProblem *to, const Atdb__MissedProblem *from);

/* Takes out the blocks of plans, keeps the order, and returns how many are left. */
size_t atdb_misses_drop_blocks(Atdb__MissedProblem **misses, size_t count);

#endif
