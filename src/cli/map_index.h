/* A map file's records, in an order that two maps share, however each was written. The
 * records wait in a spool, and 48 bytes of each are in memory. */
#ifndef ATDB_CLI_MAP_INDEX_H
#define ATDB_CLI_MAP_INDEX_H

#include "record/ban.h"

#include <stdio.h>

typedef struct atdb_map_slot {
    struct {
        atdb_hash device;
        uint32_t rank; /* of its kind: bans come before what they cover */
        atdb_hash hash;
    } order;
    uint32_t size;
    uint64_t offset;
} atdb_map_slot;

/* Begins zeroed, and is to be freed whatever happens. */
typedef struct atdb_map_index {
    FILE *spool;
    atdb_map_slot *slots;
    size_t count, capacity, at;
    atdb_ban *bans; /* of the device last taken, with no reasons */
    size_t ban_count, ban_capacity;
    bool bans_sorted;
} atdb_map_index;

/* Reads and checks all of a regular file, which is a map or JSON Lines of records. */
atdb_status atdb_map_index_read(atdb_map_index *index, FILE *map, atdb_error *err);
void atdb_map_index_free(atdb_map_index *index);

/* Which has the earlier next key, as memcmp() would say. One that has ended is later. */
int atdb_map_index_compare(const atdb_map_index *a, const atdb_map_index *b);

/* The next key's record, as a daemon that imported the map would list it: merged if the map has
 * several, and without what the map's bans withhold. `*out` is NULL for a deletion. */
atdb_status atdb_map_index_take(atdb_map_index *index, atdb_arena *arena, Atdb__Record **out,
                                atdb_hash *hash, atdb_error *err);

#endif
