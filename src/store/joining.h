/* A deletion travels as any record does, and would remove the same record from everyone who shares
 * with this store. So one that was made apart from them is forgotten when the store joins them. */
#ifndef ATDB_STORE_JOINING_H
#define ATDB_STORE_JOINING_H

#include "store/store.h"

/* Removes every tombstone, and so every lifted ban. A change, for atdb_store_write(). */
atdb_status atdb_store_forget_deletions(atdb_txn *txn, void *unused, atdb_error *err);

/* Does that unless the store's last changes were made with this shared folder. An empty name says
 * that changes are about to be made with none, and forgets nothing. */
atdb_status atdb_store_join_folder(atdb_store *store, const char *name, atdb_error *err);

#endif
