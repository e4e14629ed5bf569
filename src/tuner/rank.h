/* Which trials go on to the next stage, and in what order they are served. No GPU is involved. */
#ifndef ATDB_TUNER_RANK_H
#define ATDB_TUNER_RANK_H

#include "tuner/backend.h"

#define ATDB_MAX_TIERS 12
#define ATDB_MAX_LEADERS 40
#define ATDB_MAX_FINALISTS (ATDB_MAX_LEADERS + 2 * ATDB_MAX_TIERS)

/* What a job can run whatever memory it has, and whatever precision it asks for. */
#define ATDB_LAST_RESORT_LIMITS                                                                    \
    ((atdb_limits){.limit_workspace = 1, .limit_scratch = 1, .forbid = ATDB_NOTES_LOSSY})

/* Limits that lookups commonly state. A result keeps the best candidate for each. */
typedef struct atdb_tier {
    atdb_limits limits;
    atdb_trial *pick; /* the library's under those limits, or NULL */
} atdb_tier;

/* The first is a lookup without limits, so its pick is the default. */
typedef struct atdb_tiers {
    atdb_tier items[ATDB_MAX_TIERS];
    size_t count;
} atdb_tiers;

/* With no picks yet. */
atdb_tiers atdb_tiers_of(const atdb_problem *problem);

/* Trials in rank order. */
typedef struct atdb_finalists {
    atdb_trial *trials[ATDB_MAX_FINALISTS];
    size_t count;
} atdb_finalists;

/* By their candidates' times. */
void atdb_rank_sort(atdb_trial **trials, size_t count);

/* Whether they are of one family: the same algorithm, tile and split, or the same engine, first
 * knob and workspace. An engine's split has no knob of its own, but shows in its workspace. */
bool atdb_same_family(const atdb_trial *a, const atdb_trial *b);

/* A family's members differ little, and would crowd out the other families. */
typedef struct atdb_finalist_quota {
    size_t leaders, per_family;
} atdb_finalist_quota;

/* Of live trials in rank order: the leaders that a lookup without limits may be served (but for the
 * runner-up, only those close to the first), and each tier's best and its pick. */
atdb_finalists atdb_rank_shortlist(atdb_trial *const *ranked, size_t count, const atdb_tiers *tiers,
                                   atdb_finalist_quota quota);

/* Moves each of the library's picks ahead of every trial that did not beat it by more than the
 * noise of `rounds` rounds. */
void atdb_rank_defend_picks(atdb_finalists *finalists, const atdb_tiers *tiers, unsigned rounds);

/* Padding costs the job memory, so it stays only where it beats every plain trial. */
void atdb_rank_drop_needless_padding(atdb_finalists *finalists, unsigned rounds);

#endif
