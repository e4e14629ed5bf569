/* Problems of any kind. */
#ifndef ATDB_PROBLEM_PROBLEM_H
#define ATDB_PROBLEM_PROBLEM_H

#include "problem/conv/conv.h"
#include "problem/gemm/gemm.h"
#include "problem/kind.h"
#include "problem/versions.h"

extern const atdb_names atdb_kind_names;

/* NULL for a kind of record that is not a problem. */
extern const atdb_problem_kind *const atdb_problem_kinds[ATDB_KINDS];

static inline bool atdb_kind_is_problem(uint64_t kind)
{
    return kind < ATDB_KINDS && atdb_problem_kinds[kind];
}

/* Whether its keys have cuDNN's version, as those of plans do too. */
static inline bool atdb_kind_uses_cudnn(uint64_t kind)
{
    return !atdb_kind_is_problem(kind) || atdb_problem_kinds[kind]->uses_cudnn;
}

static inline bool atdb_kind_takes_recipe(uint64_t kind, uint32_t recipe_kind)
{
    return atdb_kind_is_problem(kind) && atdb_problem_kinds[kind]->recipes >> recipe_kind & 1;
}

/* Its spatial dimensions; 0 for a kind without any. */
static inline uint32_t atdb_problem_dims(const atdb_problem *problem)
{
    const atdb_fields *fields = atdb_problem_kinds[problem->kind]->fields;
    return fields->dims_offset ? *atdb_fields_dims(fields, atdb_problem_body(problem)) : 0;
}

/* The first kind of problem that such a recipe can run, or 0. */
atdb_kind atdb_kind_for_recipe(uint32_t recipe_kind);

#define ATDB_DESCRIPTION_BYTES 320

/* Of a normalised problem, leaving out what is at its default: "bf16 TN 2304x8192x768 bias", or for
 * a range "bf16 TN 2304x[1:8192]x768 bias". */
void atdb_problem_describe(const atdb_problem *problem, char *text, size_t size);

/* For qsort() and bsearch(), of normalised problems. */
int atdb_problem_compare(const void *a, const void *b);

atdb_work atdb_problem_work(const atdb_problem *problem);

/* Keeps the versions that a record of this kind depends on, and fails if one of them is 0.
 * A missing CUDA major is taken from cuBLASLt's version. */
atdb_status atdb_versions_normalise(atdb_versions *versions, atdb_kind kind, atdb_error *err);

/* Copies a struct that leads with its struct_size from a caller built against any release.
 * `first_size` is its size in the first release. Fails if it sets a field that we do not know. */
atdb_status atdb_struct_import(void *ours, size_t our_size, const void *theirs, size_t their_size,
                               size_t first_size, const char *name, atdb_error *err);

#endif
