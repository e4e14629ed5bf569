/* What the files of src/store share and nobody else sees. */
#ifndef ATDB_STORE_INTERNAL_H
#define ATDB_STORE_INTERNAL_H

#include "protobuf/wire.h"
#include "record/record.h"
#include "store/pages.h"
#include "store/replication.h"
#include "store/store.h"

#include <lmdb.h>
#include <pthread.h>
#include <stdatomic.h>

extern const char *const atdb_table_names[ATDB_TABLES];

struct atdb_store {
    MDB_env *env;
    MDB_dbi tables[ATDB_TABLES];
    int lock_fd;

    /* Every snapshot holds `map_lock` shared, and long ones `scan_lock` too. Growing the map takes
     * `scan_lock` first, so that short readers go on while it waits for a scan. */
    pthread_rwlock_t scan_lock, map_lock;
    size_t map_bytes, page_bytes; /* map_bytes is 0 if growing lost the map */
    atomic_size_t last_commit;
    atomic_bool failed;
    pthread_mutex_t failure_mutex; /* held from then until the cause is known */
    atdb_error failure;

    atomic_uint_least64_t cap_bytes;
    atomic_uint waiting_notes;

    pthread_mutex_t rules_mutex;
    struct atdb_rules *rules; /* the latest that were unpacked, or NULL */

    pthread_mutex_t write_hook_mutex;
    atdb_write_hook *write_hook; /* may be NULL */
    void *write_hook_context;

    pthread_t writer;
    bool writer_started;
    pthread_mutex_t mutex; /* guards the rest */
    pthread_cond_t submitted;
    atdb_write *first, *last;
    bool closing;
};

/* Turns an LMDB or errno code into a status, and 0 into ATDB_OK. */
atdb_status atdb_store_check(int code, const char *doing, atdb_error *err);

/* Runs `work`, which reads the file through a map and must hold nothing that needs releasing. If it
 * faults or gives ATDB_ERR_DAMAGED, the store fails; if the store has failed, it is not run. */
typedef atdb_status atdb_access_step(void *context, atdb_error *err);
atdb_status atdb_store_guard(atdb_store *store, atdb_access_step *work, void *context,
                             atdb_error *err);

/* Takes SIGBUS, SIGSEGV and LMDB's assertions. Outside a guard they go where they went before. */
void atdb_store_guard_prepare(atdb_store *store);

/* Begins LMDB's transaction, as a guarded step whose context is the atdb_txn. */
atdb_access_step atdb_txn_begin;

int atdb_store_data_fd(const atdb_store *store);

/* For the writer thread, between transactions. */
atdb_status atdb_store_grow(atdb_store *store, atdb_error *err);

atdb_status atdb_writer_start(atdb_store *store, atdb_error *err);
void atdb_writer_stop(atdb_store *store);

/* Rows. LMDB has no checksums, so each value is stored behind one that also covers its key.
 * What is read points into the map, and dies with the transaction or at its next write. */
typedef struct atdb_row {
    atdb_bytes key, value;
    bool damaged; /* if so, `value` is empty */
} atdb_row;

/* Of the records table, without unpacking it. */
static inline bool atdb_row_is_tombstone(const atdb_row *row)
{
    enum { TOMBSTONE_FIELD = 5 };
    return atdb_wire_find(row->value, TOMBSTONE_FIELD).id != 0;
}

/* ATDB_MISS ends the walk early, which is no failure. */
typedef atdb_status atdb_row_visitor(const atdb_row *row, void *context, atdb_error *err);

/* ATDB_MISS, with `err` untouched, if there is no such row. */
atdb_status atdb_row_get(atdb_txn *txn, atdb_table table, atdb_bytes key, atdb_row *out,
                         atdb_error *err);

/* Of a snapshot, at most ATDB_COPY_BATCH rows at once. A copy is checked after it is made. */
atdb_status atdb_rows_copy(atdb_txn *txn, atdb_table table, const atdb_bytes *keys, size_t count,
                           atdb_copy *out, atdb_error *err);

/* What the table's pages take, with this transaction's changes. */
uint64_t atdb_rows_bytes(atdb_txn *txn, atdb_table table);

atdb_status atdb_row_put(atdb_txn *txn, atdb_table table, atdb_bytes key, atdb_bytes value,
                         atdb_error *err);
atdb_status atdb_row_delete(atdb_txn *txn, atdb_table table, atdb_bytes key, atdb_error *err);
atdb_status atdb_rows_delete(atdb_txn *txn, atdb_table table, atdb_bytes prefix, atdb_error *err);

/* In key order, the rows that start with `prefix`; if `after` is not empty, those beyond it. */
atdb_status atdb_rows_walk(atdb_txn *txn, atdb_table table, atdb_bytes prefix, atdb_bytes after,
                           atdb_row_visitor *visit, void *context, atdb_error *err);

/* The keys of the records and counts tables: identifier, NUL, kind, and a tail. */
typedef struct atdb_row_key {
    uint8_t data[ATDB_MAX_IDENTIFIER_BYTES + 2 + ATDB_HASH_BYTES];
} atdb_row_key;

/* Stops after the identifier if `kind` is 0, and is empty if `device` is NULL. */
atdb_bytes atdb_row_key_make(atdb_row_key *room, const char *device, unsigned kind,
                             atdb_bytes tail);

/* False if the key is not of that form. `*device` points into it. */
bool atdb_row_key_split(atdb_bytes key, const char **device, atdb_kind *kind, void *tail,
                        size_t tail_bytes);

/* When the store is opened, since an earlier release may have written to it; for each record that
 * is stored; and at the end of each write. See cap.h. */
atdb_status atdb_cap_open(atdb_txn *txn, atdb_error *err);
atdb_status atdb_cap_note(atdb_txn *txn, const atdb_record *record, size_t replaced_bytes,
                          atdb_error *err);
atdb_status atdb_cap_enforce(atdb_txn *txn, atdb_error *err);

/* Counts a record in or out. A damaged count stays damaged. */
atdb_status atdb_record_counts_adjust(atdb_txn *txn, const atdb_record *record, int change,
                                      atdb_error *err);

#endif
