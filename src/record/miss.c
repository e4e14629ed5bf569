#include "record/miss.h"
#include "problem/range.h"
#include "record/plan_block.h"

#include <string.h>

bool atdb_misses_are_alike(const Atdb__MissedProblem *a, const Atdb__MissedProblem *b)
{
    atdb_versions ours = atdb_versions_decode(a->versions);
    atdb_versions theirs = atdb_versions_decode(b->versions);
    return memcmp(&ours, &theirs, sizeof ours) == 0 && strcmp(a->device, b->device) == 0 &&
           strcmp(a->libs, b->libs) == 0 && strcmp(a->gpus, b->gpus) == 0;
}

bool atdb_miss_is_covered_by(const Atdb__MissedProblem *miss, const char *device,
                             atdb_versions versions, const atdb_problem *problem)
{
    const atdb_versions own_versions = atdb_versions_decode(miss->versions);
    atdb_problem own;
    return strcmp(miss->device, device) == 0 &&
           memcmp(&own_versions, &versions, sizeof versions) == 0 &&
           atdb_problem_decode(miss->problem, &own, NULL) == ATDB_OK &&
           (atdb_range_axes(problem) ? atdb_range_contains(problem, &own)
                                     : atdb_problem_compare(problem, &own) == 0);
}

void atdb_miss_add_users(Atdb__MissedProblem *to, const Atdb__MissedProblem *from)
{
    for (size_t i = 0; i < from->n_users && to->n_users < ATDB_MAX_MISS_USERS; i++) {
        size_t at = 0;
        while (at < to->n_users && to->users[at] != from->users[i])
            at++;
        if (at == to->n_users)
            to->users[to->n_users++] = from->users[i];
    }
}

size_t atdb_misses_drop_blocks(Atdb__MissedProblem **misses, size_t count)
{
    size_t kept = 0;
    for (size_t i = 0; i < count; i++)
        if (!atdb_is_plan_block(misses[i]->problem))
            misses[kept++] = misses[i];
    return kept;
}
