/* Reading and merging records. A record that is read has its message in the arena, but its `bytes`
 * point into the map and die with the transaction or at its next write. Tombstones are records.
 * Identifiers must have passed atdb_identifier_check(). */
#ifndef ATDB_STORE_RECORDS_H
#define ATDB_STORE_RECORDS_H

#include "record/record.h"
#include "store/store.h"

/* ATDB_MISS:        nothing is stored under exactly this key; `err` is untouched.
 * ATDB_ERR_DAMAGED: something is, and it fails its checksum. */
atdb_status atdb_store_get(atdb_txn *txn, atdb_arena *arena, const char *device,
                           const atdb_key *key, atdb_record *out, atdb_error *err);

/* Where a record lies among those of its device; they are ordered by kind, then hash. */
typedef struct atdb_place {
    atdb_kind kind;
    atdb_hash hash;
} atdb_place;

/* A stored record that has been copied out and has then passed its checksum. */
typedef struct atdb_copy {
    size_t size; /* 0 if it is absent, damaged or too long */
    bool is_absent;
    uint8_t data[4096];
} atdb_copy;

#define ATDB_COPY_BATCH 16

/* What lies at each of at most ATDB_COPY_BATCH places in a snapshot. Quicker than one by one. */
atdb_status atdb_store_copy(atdb_txn *txn, const char *device, const atdb_place *places,
                            size_t count, atdb_copy *out, atdb_error *err);

/* A stored record, not yet unpacked. */
typedef struct atdb_entry {
    atdb_place place;
    atdb_bytes bytes; /* empty if it fails its checksum */
} atdb_entry;

/* ATDB_ERR_DAMAGED if the entry failed its checksum. */
atdb_status atdb_entry_unpack(atdb_arena *arena, const atdb_entry *entry, Atdb__Record **out,
                              atdb_error *err);

/* The entry of any kind that has this hash; ATDB_MISS, with `err` untouched, if there is none. */
atdb_status atdb_store_find(atdb_txn *txn, const char *device, const atdb_hash *hash,
                            atdb_entry *out, atdb_error *err);

typedef struct atdb_walk_scope {
    const char *device;      /* NULL: every device, and the other two must be unset */
    atdb_kind kind;          /* 0: every kind */
    const atdb_place *after; /* NULL: from the first */
} atdb_walk_scope;

/* ATDB_MISS ends the walk early, which is no failure. */
typedef atdb_status atdb_entry_visitor(const atdb_entry *entry, void *context, atdb_error *err);

/* In an order that depends only on what is stored. */
atdb_status atdb_store_walk(atdb_txn *txn, atdb_walk_scope range, atdb_entry_visitor *visit,
                            void *context, atdb_error *err);

typedef enum atdb_merged { ATDB_ADDED, ATDB_REPLACED, ATDB_KEPT, ATDB_MERGE_OUTCOMES } atdb_merged;

/* Stores the record unless the one held supersedes it. A damaged one is always replaced. */
atdb_status atdb_store_merge(atdb_txn *txn, atdb_arena *scratch, const atdb_record *record,
                             atdb_merged *out, atdb_error *err);

typedef struct atdb_merge_check {
    atdb_merged outcome;
    bool was_live;
    size_t live_bytes;  /* of the held record, if it is live and sound */
    bool opposes;       /* of the held record and the arriving one, exactly one is a deletion */
    atdb_record raised; /* the winner, if it must take on the loser's higher generation */
} atdb_merge_check;

/* The two halves of atdb_store_merge(), with no write between them. A snapshot will serve for the
 * first. */
atdb_status atdb_store_check_merge(atdb_txn *txn, atdb_arena *scratch, const atdb_record *record,
                                   atdb_merge_check *out, atdb_error *err);
atdb_status atdb_store_apply_merge(atdb_txn *txn, const atdb_record *record,
                                   atdb_merge_check judged, atdb_error *err);

#endif
