#include "store/joining.h"

#include <string.h>

#include "store/internal.h"

#define FOLDER_KEY "folder"

static atdb_status remove_if_tombstone(const atdb_row *row, void *txn, atdb_error *err)
{
    uint8_t key[ATDB_LONGEST_ROW_KEY]; /* the row's own dies with the write */
    if (!atdb_row_is_tombstone(row))
        return ATDB_OK;
    memcpy(key, row->key.data, row->key.size);
    return atdb_row_delete(txn, ATDB_TABLE_RECORDS, (atdb_bytes){key, row->key.size}, err);
}

atdb_status atdb_store_forget_deletions(atdb_txn *txn, void *unused, atdb_error *err)
{
    (void)unused;
    const atdb_bytes all = {0};
    return atdb_rows_walk(txn, ATDB_TABLE_RECORDS, all, all, remove_if_tombstone, txn, err);
}

static bool has_joined(atdb_txn *txn, atdb_bytes name)
{
    atdb_row row = {0};
    (void)atdb_row_get(txn, ATDB_TABLE_STATE, atdb_bytes_of(FOLDER_KEY), &row, NULL);
    return atdb_bytes_compare(row.value, name) == 0;
}

static atdb_status join(atdb_txn *txn, void *context, atdb_error *err)
{
    const atdb_bytes name = atdb_bytes_of(context);
    if (has_joined(txn, name))
        return ATDB_OK;
    if (name.size)
        ATDB_TRY(atdb_store_forget_deletions(txn, NULL, err));
    return atdb_row_put(txn, ATDB_TABLE_STATE, atdb_bytes_of(FOLDER_KEY), name, err);
}

atdb_status atdb_store_join_folder(atdb_store *store, const char *name, atdb_error *err)
{
    return atdb_store_write(store, join, (void *)name, err);
}
