/* What a range's result comes to at one size. The daemon and a job both work that out here, from
 * the pieces as plain structs. */
#ifndef ATDB_PROBLEM_PIECES_H
#define ATDB_PROBLEM_PIECES_H

#include "base/bytes.h"
#include "problem/candidate.h"
#include "problem/defaults.h"
#include "problem/range.h"

#define ATDB_MAX_PIECES (2 * ATDB_MAX_BANDS) /* each band aligned and misaligned */
#define ATDB_MAX_PIECE_CANDIDATES 8

/* For the bits of all the lengths of one range. */
#define ATDB_MAX_LENGTHS_BYTES (3U << 19)

/* The sizes that a piece is for. */
typedef struct atdb_piece_bounds {
    uint64_t least_volume, most_volume;
    bool misaligned;
} atdb_piece_bounds;

/* See Lengths in proto/record.proto. The bits lie at `offset` in the table's. */
typedef struct atdb_lengths {
    uint64_t first;
    uint32_t offset, bytes;
} atdb_lengths;

typedef struct atdb_piece {
    atdb_piece_bounds bounds;
    atdb_problem searched;
    atdb_candidate default_pick;
    atdb_wrong_picks wrong; /* empty unless the library's pick was wrong at some size */
    uint64_t wrong_length;  /* of the sum there, or 0 if that does not vary */
    uint32_t count;
    atdb_candidate candidates[ATDB_MAX_PIECE_CANDIDATES];
    atdb_lengths verified[ATDB_MAX_PIECE_CANDIDATES];
} atdb_piece;

/* One block of memory, in which the bits follow the pieces. */
typedef struct atdb_piece_table {
    uint64_t count;
    atdb_piece pieces[];
} atdb_piece_table;

bool atdb_piece_bounds_hold(const atdb_piece_bounds *bounds, const atdb_problem *range,
                            const atdb_sizes *sizes);

/* The piece that a member of the range falls in, or NULL. */
const atdb_piece *atdb_piece_find(const atdb_piece_table *table, const atdb_problem *range,
                                  const atdb_problem *member);

/* A candidate for `from`, as it runs `to`. False if its recipe does not suit that. */
bool atdb_candidate_resize(atdb_candidate *candidate, const atdb_problem *from,
                           const atdb_problem *to);

/* Those of the piece's candidates that may run the member, best first, and their number. Where the
 * sum's length varies, one that may split it does only at a length at which it was verified. */
uint32_t atdb_piece_candidates(const atdb_piece_table *table, const atdb_piece *piece,
                               const atdb_problem *range, const atdb_problem *member,
                               atdb_candidate out[ATDB_MAX_PIECE_CANDIDATES]);

#endif
