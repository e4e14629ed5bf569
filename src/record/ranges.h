/* A range's record, as it answers for one size. */
#ifndef ATDB_RECORD_RANGES_H
#define ATDB_RECORD_RANGES_H

#include "problem/pieces.h"
#include "record/phrase.h"
#include "record/record.h"
#include "record/resolver.h"

/* The pieces of a valid record, as an atdb_piece_table in the arena. One with a field from a later
 * release, which might narrow what it is for, offers no candidates. */
atdb_status atdb_piece_table_of(atdb_arena *arena, const Atdb__RangeResult *result, atdb_bytes *out,
                                atdb_error *err);

typedef struct atdb_range_answer {
    const Atdb__Piece *piece; /* NULL if none is for this size */
    /* The member's result: the piece's candidates that may run it, and then the library's pick. */
    Atdb__Record *record;
} atdb_range_answer;

/* The answer lives in the arena, and borrows from `record`, which is the range's. */
atdb_status atdb_range_answer_for(atdb_arena *arena, const Atdb__Record *record,
                                  const atdb_problem *range, const atdb_problem *member,
                                  atdb_range_answer *out, atdb_error *err);

/* "n from 410 to 1024", or "h*w from 100 to 600, misaligned". */
atdb_phrase atdb_phrase_piece(const Atdb__Problem *range, const Atdb__Piece *piece);

/* Builds the RangeIndex of one device and library set. The caller sets the arena, versions and
 * `all_results`, begins, and then offers each record that may be the result of a single problem. */
#define ATDB_MAX_INDEXED 16384 /* ranges, and likewise single problems */

typedef struct atdb_range_indexer {
    atdb_arena *arena;
    const atdb_problem *ranges; /* of those versions */
    size_t count;
    atdb_versions versions;
    bool all_results; /* those outside the ranges too */
    Atdb__RangeIndex *index;
} atdb_range_indexer;

atdb_status atdb_range_index_begin(atdb_range_indexer *indexer, const atdb_resolver *resolver,
                                   atdb_error *err);
atdb_status atdb_range_index_offer(atdb_range_indexer *indexer, const Atdb__Record *record,
                                   atdb_error *err);

#endif
