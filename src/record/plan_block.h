/* Blocks of plans that are built ahead of any job's asking: those of one graph and engine at 1,024
 * lengths in a row. The plans have nearly all their bytes in common, and those are stored once. */
#ifndef ATDB_RECORD_PLAN_BLOCK_H
#define ATDB_RECORD_PLAN_BLOCK_H

#include "record/record.h"

#define ATDB_BLOCK_PLANS 1024

/* The length of the graph in a block's key: a prime, above any length that a block has. */
#define ATDB_PLACEHOLDER_LENGTH 1000003

/* Jobs often pad their lengths, and a block then skips those in between. The widest comes first. */
#define ATDB_BLOCK_STEPS 3
extern const uint32_t atdb_block_steps[ATDB_BLOCK_STEPS];

static inline bool atdb_is_plan_block(const Atdb__Problem *problem)
{
    return problem && problem->kind_case == ATDB__PROBLEM__KIND_PLAN && problem->plan->length_step;
}

/* Fails unless the key is that of a single plan, or of a block that could be built. */
atdb_status atdb_block_check_key(const Atdb__PlanKey *key, atdb_error *err);
atdb_status atdb_block_check(const Atdb__Plan *block, atdb_error *err);

/* A block's lengths run from the least to the most, by its step. */
uint32_t atdb_block_least_length(const Atdb__PlanKey *block);
uint32_t atdb_block_most_length(const Atdb__PlanKey *block);

/* Of a single plan; 0 if no block could have it. */
uint32_t atdb_block_length_of(const atdb_key *plan);

/* The key of a block that the plan's graph and engine would have at `length`, which `step` must
 * divide. The plan must be one that a block could have. */
atdb_status atdb_block_key(atdb_arena *arena, const atdb_key *plan, uint32_t length, uint32_t step,
                           atdb_key *out, atdb_error *err);

/* The key of one of the block's plans. */
atdb_status atdb_block_member_key(atdb_arena *arena, const atdb_key *block, uint32_t length,
                                  atdb_key *out, atdb_error *err);

/* Adds a plan, with the hash of its key, to a block that began empty. The block keeps what it needs
 * in the arena. */
atdb_status atdb_block_add(atdb_arena *arena, Atdb__Plan *block, const atdb_hash *hash,
                           atdb_bytes json, atdb_error *err);

/* Gives it its checksum, after the last plan. */
atdb_status atdb_block_finish(atdb_arena *arena, Atdb__Plan *block, atdb_error *err);

/* The JSON of the plan whose key has that hash, in the arena. ATDB_MISS if the block lacks it. */
atdb_status atdb_block_extract(atdb_arena *arena, const Atdb__Plan *block, const atdb_hash *hash,
                               atdb_bytes *out, atdb_error *err);

#endif
