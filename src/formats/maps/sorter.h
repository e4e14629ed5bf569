/* Sorts more records than fit in memory, by device and then as the store does, with bans first.
 * The records wait in a spool, and only their keys and offsets are sorted. */
#ifndef ATDB_FORMATS_MAPS_SORTER_H
#define ATDB_FORMATS_MAPS_SORTER_H

#include <stdio.h>

#include "record/record.h"

typedef struct atdb_sort_key {
    atdb_hash device;
    uint32_t rank; /* of the record's kind */
    atdb_hash hash;
} atdb_sort_key;

/* Begins zeroed but for the first three fields, and is to be freed whatever happens. */
typedef struct atdb_sorter {
    const char *folder; /* for the spools; NULL: the temporary folder */
    /* Sort only this many at a time, at 48 bytes each; 0: all. Order and merging then hold within
     * each such run. */
    size_t run_length;
    bool in_memory; /* the spools are, and `folder` is not used */

    uint64_t repeats; /* records dropped so far for a better one of their key */

    FILE *records, *index;
    uint64_t bytes, unread;
    struct atdb_sort_entry *run;
    size_t count, at;
} atdb_sorter;

atdb_status atdb_sorter_add(atdb_sorter *sorter, const atdb_record *record, atdb_error *err);

/* Ends adding. */
atdb_status atdb_sorter_sort(atdb_sorter *sorter, atdb_error *err);

/* The next record's key, or NULL at the end. */
const atdb_sort_key *atdb_sorter_peek(const atdb_sorter *sorter);

/* The bytes of the next key's record, which is the one that merging would keep if it has several.
 */
atdb_status atdb_sorter_take(atdb_sorter *sorter, atdb_arena *arena, atdb_bytes *out,
                             atdb_error *err);

void atdb_sorter_free(atdb_sorter *sorter);

#endif
