#include "server/queue/miss_rows.h"

#include <stdlib.h>
#include <string.h>

#include "protobuf/message.h"
#include "record/miss.h"
#include "server/limits.h"
#include "store/state.h"

#define PREFIX "miss/"

atdb_state_name atdb_miss_name_for(const char *device, const char *hash)
{
    return atdb_state_name_for(PREFIX, device, hash);
}

atdb_state_name atdb_miss_name_of(const Atdb__MissedProblem *miss)
{
    return atdb_miss_name_for(miss->device, miss->hash);
}

/* Without `items`, the rows are only counted. */
static atdb_status take_row(const char *name, atdb_bytes value, void *context, atdb_error *err)
{
    (void)name;
    atdb_miss_rows *r = context;
    if (r->items && r->count == r->capacity)
        return ATDB_MISS;
    if (r->items)
        ATDB_TRY(atdb_message_unpack_trusted(r->arena, &atdb__missed_problem__descriptor, value,
                                             &r->items[r->count], err));
    if (r->items && r->items[r->count]->unix_ms > r->latest_ms)
        r->latest_ms = r->items[r->count]->unix_ms;
    r->count++;
    return ATDB_OK;
}

atdb_status atdb_miss_read(atdb_txn *txn, atdb_arena *arena, atdb_state_name name,
                           Atdb__MissedProblem **out, atdb_error *err)
{
    *out = NULL;
    return atdb_state_walk(txn, name.text, take_row, &(atdb_miss_rows){arena, out, .capacity = 1},
                           err);
}

int atdb_miss_costlier_first(const void *left, const void *right)
{
    const Atdb__MissedProblem *a = *(Atdb__MissedProblem *const *)left;
    const Atdb__MissedProblem *b = *(Atdb__MissedProblem *const *)right;
    return a->cost != b->cost ? (a->cost > b->cost ? -1 : 1) : strcmp(a->hash, b->hash);
}

atdb_status atdb_miss_rows_read(atdb_txn *txn, atdb_arena *arena, atdb_miss_rows *out,
                                atdb_error *err)
{
    *out =
        (atdb_miss_rows){.arena = arena, .capacity = ATDB_MAX_MISSES + ATDB_MAX_REQUEST_PROBLEMS};
    if (!(out->items = atdb_arena_alloc(arena, out->capacity, sizeof(Atdb__MissedProblem *))))
        return atdb_fail_nomem(err);
    ATDB_TRY(atdb_state_walk(txn, PREFIX, take_row, out, err));
    qsort(out->items, out->count, sizeof(Atdb__MissedProblem *), atdb_miss_costlier_first);
    return ATDB_OK;
}

atdb_status atdb_miss_rows_count(atdb_txn *txn, size_t *out, atdb_error *err)
{
    atdb_miss_rows all = {0};
    ATDB_TRY(atdb_state_walk(txn, PREFIX, take_row, &all, err));
    *out = all.count;
    return ATDB_OK;
}
