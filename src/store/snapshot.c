/* Snapshots. The writer pins each commit with one of LMDB's read transactions, and all readers
 * share the pin. Opening their own would write to lock.mdb, and so could make them wait for the
 * disk. */
#include "store/internal.h"

#include <stdlib.h>
#include <string.h>

typedef struct atdb_pin {
    MDB_txn *handle;
    bool is_set;
    atomic_uint holders;
    uint64_t commit;
    atdb_tree directory, trees[ATDB_TABLES];
    struct atdb_pin *next;
} pin;

static void unset(pin *p)
{
    if (p->is_set)
        mdb_txn_reset(p->handle);
    p->is_set = false;
}

static atdb_status add_pin(atdb_store *store, atdb_error *err)
{
    MDB_txn *handle = NULL;
    ATDB_TRY(atdb_store_check(mdb_txn_begin(store->env, NULL, MDB_RDONLY, &handle),
                              "reading the store", err));
    pin *p = malloc(sizeof *p);
    if (!p) {
        mdb_txn_abort(handle);
        return atdb_fail_nomem(err);
    }
    mdb_txn_reset(handle);
    *p = (pin){handle, .next = store->pins};
    store->pins = p;
    return ATDB_OK;
}

atdb_status atdb_pins_prepare(atdb_store *store, atdb_error *err)
{
    bool has_spare = false;
    for (pin *p = store->pins; p; p = p->next) {
        if (p != store->latest && !p->holders) {
            unset(p);
            has_spare = true;
        }
    }
    return has_spare ? ATDB_OK : add_pin(store, err);
}

static atdb_status set(atdb_store *store, pin *p, atdb_error *err)
{
    ATDB_TRY(atdb_store_check(mdb_txn_renew(p->handle), "reading the store", err));
    p->is_set = true;
    p->commit = mdb_txn_id(p->handle);
    ATDB_TRY(atdb_tree_of_commit((atdb_bytes){store->map, store->map_bytes}, store->page_bytes,
                                 p->commit, &p->directory, err));
    for (int table = 0; table < ATDB_TABLES; table++)
        ATDB_TRY(atdb_tree_open(&p->directory, atdb_table_names[table], &p->trees[table], err));
    return ATDB_OK;
}

atdb_status atdb_pins_publish(atdb_store *store, atdb_error *err)
{
    pin *spare = store->pins;
    while (spare->is_set)
        spare = spare->next;
    ATDB_TRY(set(store, spare, err));
    pthread_mutex_lock(&store->latest_mutex);
    store->latest = spare;
    pthread_mutex_unlock(&store->latest_mutex);
    return ATDB_OK;
}

void atdb_pins_unset(atdb_store *store)
{
    for (pin *p = store->pins; p; p = p->next)
        unset(p);
}

void atdb_pins_free(atdb_store *store)
{
    for (pin *p; (p = store->pins); free(p)) {
        store->pins = p->next;
        mdb_txn_abort(p->handle);
    }
}

static atdb_status take_latest(void *context, atdb_error *err)
{
    atdb_txn *txn = context;
    atdb_store *store = txn->store;
    ATDB_TRY(atdb_store_check_mapped(store, err));
    pthread_mutex_lock(&store->latest_mutex);
    pin *p = txn->pin = store->latest;
    p->holders++;
    pthread_mutex_unlock(&store->latest_mutex);
    txn->directory = p->directory;
    memcpy(txn->trees, p->trees, sizeof txn->trees);
    return atdb_tree_check_headers(store->map, store->page_bytes, p->commit, err);
}

static atdb_status begin_snapshot(atdb_store *store, bool lengthy, atdb_txn *out, atdb_error *err)
{
    *out = (atdb_txn){.store = store, .lengthy = lengthy};
    if (lengthy)
        pthread_rwlock_rdlock(&store->scan_lock);
    pthread_rwlock_rdlock(&store->map_lock);
    atdb_status status = atdb_store_guard(store, take_latest, out, err);
    if (status != ATDB_OK)
        atdb_store_read_end(out);
    return status;
}

atdb_status atdb_store_read_begin(atdb_store *store, atdb_txn *out, atdb_error *err)
{
    return begin_snapshot(store, false, out, err);
}

atdb_status atdb_store_scan_begin(atdb_store *store, atdb_txn *out, atdb_error *err)
{
    return begin_snapshot(store, true, out, err);
}

uint64_t atdb_store_serial(const atdb_txn *txn)
{
    return txn->pin ? txn->pin->commit : mdb_txn_id(txn->handle);
}

void atdb_store_read_end(atdb_txn *txn)
{
    if (txn->pin)
        txn->pin->holders--;
    txn->pin = NULL;
    pthread_rwlock_unlock(&txn->store->map_lock);
    if (txn->lengthy)
        pthread_rwlock_unlock(&txn->store->scan_lock);
}
