/* Where misses lie in the store; see proto/state.proto. */
#ifndef ATDB_SERVER_QUEUE_MISS_ROWS_H
#define ATDB_SERVER_QUEUE_MISS_ROWS_H

#include "api.pb-c.h"
#include "record/key.h"
#include "store/state.h"

atdb_state_name atdb_miss_name_for(const char *device, const char *hash);
atdb_state_name atdb_miss_name_of(const Atdb__MissedProblem *miss);

/* `*out` is NULL if there is no such row. */
atdb_status atdb_miss_read(atdb_txn *txn, atdb_arena *arena, atdb_state_name name,
                           Atdb__MissedProblem **out, atdb_error *err);

typedef struct atdb_miss_rows {
    atdb_arena *arena;
    Atdb__MissedProblem **items;
    size_t count, capacity;
    uint64_t latest_ms; /* of any report */
} atdb_miss_rows;

atdb_status atdb_miss_rows_count(atdb_txn *txn, size_t *out, atdb_error *err);

/* All of them, costliest first. */
atdb_status atdb_miss_rows_read(atdb_txn *txn, atdb_arena *arena, atdb_miss_rows *out,
                                atdb_error *err);

/* For qsort(), on pointers to misses. */
int atdb_miss_costlier_first(const void *left, const void *right);

#endif
