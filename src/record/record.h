/* Records: what makes one valid, its canonical bytes, which of two wins, and what it answers. */
#ifndef ATDB_RECORD_RECORD_H
#define ATDB_RECORD_RECORD_H

#include "record/key.h"

#define ATDB_MAX_RECORD_BYTES (4U << 20)

/* Enough arena to unpack, check and repack any one valid record. */
#define ATDB_RECORD_ARENA_BYTES (32U << 20)

/* A validated record. All of it lives in the arena that it was made in. */
typedef struct atdb_record {
    Atdb__Record *message;
    atdb_key key;
    atdb_bytes bytes; /* canonical: what is stored and exported */
} atdb_record;

static inline bool atdb_record_is_live(const Atdb__Record *record)
{
    return record->body_case != ATDB__RECORD__BODY_TOMBSTONE;
}

/* Whether it is live, and its kind has the trait. */
static inline bool atdb_record_has(const atdb_record *record, atdb_trait trait)
{
    return atdb_record_is_live(record->message) && atdb_kind_has(record->key.kind, trait);
}

/* Validates `message`, gives it its normalised key and packs it. Fields outside the key that we do
 * not know are kept. The record borrows the message. */
atdb_status atdb_record_seal(atdb_arena *arena, Atdb__Record *message, atdb_record *out,
                             atdb_error *err);

/* The same, from bytes that came from outside. */
atdb_status atdb_record_parse(atdb_arena *arena, atdb_bytes bytes, atdb_record *out,
                              atdb_error *err);

/* The merge rule, for two records of one device and key: whether `arriving` replaces `held`.
 * A result that shows a wrong default beats one that does not. Otherwise the highest generation
 * wins, then the earliest measurement, then the lowest digest. Reads only the records' `message`
 * and `bytes`. */
bool atdb_record_supersedes(const atdb_record *arriving, const atdb_record *held);

/* Fills in the answer's miss, candidates and default time. The answer borrows from `record`. */
atdb_status atdb_record_answer(atdb_arena *arena, const Atdb__Record *record,
                               const atdb_limits *limits, Atdb__Answer *answer, atdb_error *err);

/* The candidate that a lookup without limits gets, or NULL. */
const Atdb__Candidate *atdb_record_winner(const Atdb__Record *record);
const Atdb__Candidate *atdb_result_winner(const Atdb__Result *result);

/* Of the library's own pick, and of what a lookup without limits gets. Either may be 0 for none. */
typedef struct atdb_times {
    uint64_t default_ns, best_ns;
} atdb_times;

/* A range's are geometric means over its pieces. */
atdb_times atdb_record_times(const Atdb__Record *record);
atdb_times atdb_piece_times(const Atdb__Piece *piece);

/* The time of the library's own pick; 0 if the record has none. */
uint64_t atdb_record_default_time_ns(const Atdb__Record *record);

/* The record as routes show it, which borrows it. NULL if the arena is exhausted. */
Atdb__ListedRecord *atdb_listed_record(atdb_arena *arena, Atdb__Record *record,
                                       const atdb_hash *hash);

#endif
