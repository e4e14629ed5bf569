#include "store/state.h"

#include "store/internal.h"

#include <stdio.h>

atdb_state_name atdb_state_name_for(const char *prefix, const char *device, const char *hash)
{
    atdb_state_name name;
    const atdb_hash digest = atdb_hash_of(atdb_bytes_of(device));
    snprintf(name.text, sizeof name.text, "%s%s/%s", prefix, hash, atdb_hash_format(&digest).text);
    return name;
}

atdb_status atdb_state_put(atdb_txn *txn, const char *name, const ProtobufCMessage *value,
                           atdb_error *err)
{
    atdb_arena arena = ATDB_ARENA(ATDB_RECORD_ARENA_BYTES);
    atdb_bytes bytes = {0};
    atdb_status status = atdb_message_pack(&arena, value, &bytes, err);
    if (status == ATDB_OK)
        status = atdb_row_put(txn, ATDB_TABLE_STATE, atdb_bytes_of(name), bytes, err);
    atdb_arena_free(&arena);
    return status;
}

atdb_status atdb_state_delete(atdb_txn *txn, const char *prefix, atdb_error *err)
{
    return atdb_rows_delete(txn, ATDB_TABLE_STATE, atdb_bytes_of(prefix), err);
}

typedef struct state_walk {
    atdb_state_visitor *visit;
    void *context;
} state_walk;

static atdb_status visit_row(const atdb_row *row, void *context, atdb_error *err)
{
    const state_walk *walk = context;
    char name[512];
    if (row->damaged)
        return ATDB_OK;
    snprintf(name, sizeof name, "%.*s", (int)row->key.size, (const char *)row->key.data);
    return walk->visit(name, row->value, walk->context, err);
}

atdb_status atdb_state_walk(atdb_txn *txn, const char *prefix, atdb_state_visitor *visit,
                            void *context, atdb_error *err)
{
    return atdb_rows_walk(txn, ATDB_TABLE_STATE, atdb_bytes_of(prefix), (atdb_bytes){0}, visit_row,
                          &(state_walk){visit, context}, err);
}
