/* What the library runs by itself: the ways in which a job asks for that, and the picks that a job
 * must not get. These structs have no padding, and cross from the helper to the job as they are. */
#ifndef ATDB_PROBLEM_DEFAULTS_H
#define ATDB_PROBLEM_DEFAULTS_H

#include "problem/candidate.h"

#define ATDB_MAX_DEFAULT_CALLS 16
#define ATDB_MAX_REPORTED_CALLS 8
#define ATDB_MAX_WRONG_PICKS 24

/* What cuBLAS's manual recommends for Hopper and later, and about what it keeps for itself. */
#define ATDB_USUAL_WORKSPACE_BYTES (32U << 20)

/* See DefaultCall in proto/record.proto. */
typedef struct atdb_default_call {
    uint32_t workspace_bytes;
    uint8_t classic, own_workspace, full_precision_sums, unused;
} atdb_default_call;

/* Each flag is then 0 or 1, and the workspace no more than a check can afford. */
atdb_default_call atdb_default_call_normalised(atdb_default_call call);

/* The limits under which cuBLASLt's heuristic stands for the call. */
atdb_limits atdb_default_call_limits(const atdb_default_call *call);

/* "cuBLAS's GEMM with 32 MiB of workspace". */
void atdb_default_call_describe(const atdb_default_call *call, char *text, size_t size);

/* A set of normalised calls. */
typedef struct atdb_default_calls {
    uint32_t count;
    atdb_default_call items[ATDB_MAX_DEFAULT_CALLS];
} atdb_default_calls;

bool atdb_default_calls_have(const atdb_default_calls *calls, atdb_default_call call);

/* False if it was there already, or the set holds `most`. */
bool atdb_default_calls_add(atdb_default_calls *calls, atdb_default_call call, uint32_t most);

/* Adds those that frameworks commonly make. */
void atdb_default_calls_add_usual(atdb_default_calls *calls);

/* What is known to be wrong for one problem. */
typedef struct atdb_wrong_picks {
    uint32_t count;
    uint32_t any_split; /* it is one size of a range, and the library failed at another */
    atdb_recipe recipes[ATDB_MAX_WRONG_PICKS];
    atdb_default_calls classic; /* whose picks have no recipe */
    atdb_default_calls checked; /* if there are any, no other call is trusted */
} atdb_wrong_picks;

static inline void atdb_wrong_picks_clear(atdb_wrong_picks *wrong)
{
    wrong->count = wrong->any_split = wrong->classic.count = wrong->checked.count = 0;
}

static inline bool atdb_wrong_picks_are_empty(const atdb_wrong_picks *wrong)
{
    return !wrong->count && !wrong->any_split && !wrong->classic.count;
}

/* Whatever it picks: it was wrong in classic cuBLAS, or was not checked where others were wrong. */
bool atdb_call_is_distrusted(const atdb_wrong_picks *wrong, atdb_default_call call);

/* A configuration as a ban's key has it: a whole algorithm or engine keeps nothing else. */
atdb_recipe atdb_recipe_as_banned(atdb_recipe recipe, bool whole);

typedef struct atdb_banned_config {
    uint32_t whole;
    atdb_recipe recipe;
} atdb_banned_config;

/* The library's picks that must not run one problem. It borrows both parts. */
typedef struct atdb_avoided {
    const atdb_wrong_picks *wrong; /* may be NULL */
    const atdb_banned_config *bans;
    size_t ban_count;
} atdb_avoided;

bool atdb_avoided_is_empty(const atdb_avoided *avoided);

/* For a plain configuration of cuBLASLt or cuDNN. */
bool atdb_is_avoided(const atdb_avoided *avoided, const atdb_recipe *pick);

#endif
