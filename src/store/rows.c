/* Checksummed rows: the only file that gets, puts and walks the tables. A snapshot reads them
 * through tree.h. A write must see its own changes, so it asks LMDB, after tree.h has checked the
 * way. */
#include "store/internal.h"

#include <nettle/sha2.h>
#include <string.h>

enum { CHECKSUM_BYTES = 8 };

static MDB_val value_of(atdb_bytes bytes)
{
    return (MDB_val){bytes.size, (void *)bytes.data};
}

static void checksum(atdb_bytes key, atdb_bytes value, uint8_t out[CHECKSUM_BYTES])
{
    struct sha256_ctx context;
    sha256_init(&context);
    sha256_update(&context, key.size, key.data);
    if (value.size)
        sha256_update(&context, value.size, value.data);
    sha256_digest(&context, CHECKSUM_BYTES, out);
}

static atdb_bytes bytes_of(MDB_val value)
{
    return (atdb_bytes){value.mv_data, value.mv_size};
}

static bool matches(atdb_bytes key, atdb_bytes value, const uint8_t stated[CHECKSUM_BYTES])
{
    uint8_t sum[CHECKSUM_BYTES];
    checksum(key, value, sum);
    return memcmp(sum, stated, sizeof sum) == 0;
}

static atdb_row open_row(atdb_bytes key, atdb_bytes stored)
{
    if (stored.size >= CHECKSUM_BYTES) {
        const atdb_bytes value = {stored.data + CHECKSUM_BYTES, stored.size - CHECKSUM_BYTES};
        if (matches(key, value, stored.data))
            return (atdb_row){key, value, false};
    }
    return (atdb_row){key, .damaged = true};
}

/* What a guarded step works on. */
typedef struct step {
    atdb_txn *txn;
    atdb_table table;
    atdb_bytes key, value;
    atdb_row row;
    uint64_t bytes;
} step;

static atdb_status tree_of(atdb_txn *txn, atdb_table table, atdb_tree **out, atdb_error *err)
{
    *out = &txn->trees[table];
    return (*out)->map ? ATDB_OK
                       : atdb_tree_open(&txn->directory, atdb_table_names[table], *out, err);
}

static atdb_status check_way(const step *s, bool deleting, atdb_error *err)
{
    atdb_tree *tree = NULL;
    ATDB_TRY(tree_of(s->txn, s->table, &tree, err));
    return atdb_tree_check_around(tree, s->key, deleting, err);
}

static atdb_status check_write(atdb_txn *txn, int code, atdb_error *err)
{
    txn->out_of_room |= code == MDB_MAP_FULL;
    return atdb_store_check(code, "writing to the store", err);
}

static atdb_status check_read(int code, atdb_error *err)
{
    return code == MDB_NOTFOUND ? ATDB_MISS : atdb_store_check(code, "reading the store", err);
}

static atdb_status get_in_write(void *context, atdb_error *err)
{
    step *s = context;
    MDB_val name = value_of(s->key);
    MDB_val stored = {0};
    ATDB_TRY(check_way(s, false, err));
    ATDB_TRY(
        check_read(mdb_get(s->txn->handle, s->txn->store->tables[s->table], &name, &stored), err));
    s->row = open_row(s->key, bytes_of(stored));
    return ATDB_OK;
}

static atdb_status get_in_snapshot(void *context, atdb_error *err)
{
    step *s = context;
    atdb_tree *tree = NULL;
    ATDB_TRY(tree_of(s->txn, s->table, &tree, err));
    ATDB_TRY(atdb_tree_find(tree, &s->key, 1, &s->value, err));
    if (!s->value.data)
        return ATDB_MISS;
    s->row = open_row(s->key, s->value);
    return ATDB_OK;
}

atdb_status atdb_row_get(atdb_txn *txn, atdb_table table, atdb_bytes key, atdb_row *out,
                         atdb_error *err)
{
    step s = {txn, table, .key = key};
    ATDB_TRY(atdb_store_guard(txn->store, txn->handle ? get_in_write : get_in_snapshot, &s, err));
    *out = s.row;
    return ATDB_OK;
}

typedef struct copying {
    atdb_txn *txn;
    atdb_table table;
    const atdb_bytes *keys;
    size_t count;
    atdb_copy *copies;
} copying;

static void copy_row(atdb_bytes key, atdb_bytes stored, atdb_copy *out)
{
    out->is_absent = !stored.data;
    out->size = 0;
    if (!stored.data || stored.size <= CHECKSUM_BYTES || stored.size > sizeof out->data)
        return;
    const atdb_bytes value = {out->data, stored.size - CHECKSUM_BYTES};
    memcpy(out->data, stored.data + CHECKSUM_BYTES, value.size);
    out->size = matches(key, value, stored.data) ? value.size : 0;
}

static atdb_status copy_rows(void *context, atdb_error *err)
{
    const copying *c = context;
    atdb_tree *tree = NULL;
    atdb_bytes stored[ATDB_TREE_BATCH];
    ATDB_TRY(tree_of(c->txn, c->table, &tree, err));
    ATDB_TRY(atdb_tree_find(tree, c->keys, c->count, stored, err));
    if (stored[0].size <= sizeof c->copies->data)
        atdb_prefetch(stored[0]);
    for (size_t i = 0; i < c->count; i++) {
        if (i + 1 < c->count && stored[i + 1].size <= sizeof c->copies->data)
            atdb_prefetch(stored[i + 1]);
        copy_row(c->keys[i], stored[i], &c->copies[i]);
    }
    return ATDB_OK;
}

atdb_status atdb_rows_copy(atdb_txn *txn, atdb_table table, const atdb_bytes *keys, size_t count,
                           atdb_copy *out, atdb_error *err)
{
    return atdb_store_guard(txn->store, copy_rows, &(copying){txn, table, keys, count, out}, err);
}

static atdb_status measure(void *context, atdb_error *err)
{
    step *s = context;
    MDB_stat tree = {0};
    ATDB_TRY(check_read(mdb_stat(s->txn->handle, s->txn->store->tables[s->table], &tree), err));
    s->bytes = (tree.ms_branch_pages + tree.ms_leaf_pages + tree.ms_overflow_pages) * tree.ms_psize;
    return ATDB_OK;
}

uint64_t atdb_rows_bytes(atdb_txn *txn, atdb_table table)
{
    step s = {txn, .table = table};
    if (!txn->handle)
        return txn->trees[table].pages * txn->store->page_bytes;
    return atdb_store_guard(txn->store, measure, &s, NULL) == ATDB_OK ? s.bytes : 0;
}

static atdb_status put(void *context, atdb_error *err)
{
    const step *s = context;
    MDB_val name = value_of(s->key);
    MDB_val room = {CHECKSUM_BYTES + s->value.size, NULL};
    ATDB_TRY(check_way(s, false, err));
    int code = mdb_put(s->txn->handle, s->txn->store->tables[s->table], &name, &room, MDB_RESERVE);
    ATDB_TRY(check_write(s->txn, code, err));
    checksum(s->key, s->value, room.mv_data);
    if (s->value.size)
        memcpy((uint8_t *)room.mv_data + CHECKSUM_BYTES, s->value.data, s->value.size);
    return ATDB_OK;
}

atdb_status atdb_row_put(atdb_txn *txn, atdb_table table, atdb_bytes key, atdb_bytes value,
                         atdb_error *err)
{
    return atdb_store_guard(txn->store, put, &(step){txn, table, key, .value = value}, err);
}

static atdb_status erase(void *context, atdb_error *err)
{
    const step *s = context;
    MDB_val name = value_of(s->key);
    ATDB_TRY(check_way(s, true, err));
    int code = mdb_del(s->txn->handle, s->txn->store->tables[s->table], &name, NULL);
    return check_write(s->txn, code == MDB_NOTFOUND ? 0 : code, err);
}

atdb_status atdb_row_delete(atdb_txn *txn, atdb_table table, atdb_bytes key, atdb_error *err)
{
    return atdb_store_guard(txn->store, erase, &(step){txn, table, .key = key}, err);
}

typedef struct walk {
    step at; /* `key` is where to start, and `row` the last one passed */
    bool begun;
    MDB_cursor *cursor; /* in a write */
    atdb_tree_cursor place;
} walk;

static atdb_status step_in_write(walk *w, atdb_bytes *key, atdb_bytes *stored, atdb_error *err)
{
    const atdb_txn *txn = w->at.txn;
    MDB_val name = value_of(w->at.key);
    MDB_val value = {0};
    if (!w->begun)
        ATDB_TRY(check_read(
            mdb_cursor_open(txn->handle, txn->store->tables[w->at.table], &w->cursor), err));
    const MDB_cursor_op move = w->begun ? MDB_NEXT : name.mv_size ? MDB_SET_RANGE : MDB_FIRST;
    ATDB_TRY(check_read(mdb_cursor_get(w->cursor, &name, &value, move), err));
    *key = bytes_of(name);
    *stored = bytes_of(value);
    w->at.key = *key;
    return check_way(&w->at, false, err);
}

static atdb_status step_in_snapshot(walk *w, atdb_bytes *key, atdb_bytes *stored, atdb_error *err)
{
    atdb_tree *tree = NULL;
    ATDB_TRY(tree_of(w->at.txn, w->at.table, &tree, err));
    if (!w->begun)
        ATDB_TRY(atdb_tree_seek(tree, w->at.key, &w->place, err));
    return atdb_tree_next(tree, &w->place, key, stored, err);
}

static atdb_status advance(void *context, atdb_error *err)
{
    walk *w = context;
    atdb_bytes key = {0};
    atdb_bytes stored = {0};
    ATDB_TRY((w->at.txn->handle ? step_in_write : step_in_snapshot)(w, &key, &stored, err));
    const bool in_order = w->at.txn->handle || atdb_bytes_compare(w->at.row.key, key) < 0;
    if (!in_order || key.size > ATDB_LONGEST_ROW_KEY || stored.size > w->at.txn->store->map_bytes)
        return atdb_fail(
            err, ATDB_ERR_DAMAGED,
            "data.mdb is damaged: its %s table has a row out of place" ATDB_DAMAGE_ADVICE,
            atdb_table_names[w->at.table]);
    w->begun = true;
    w->at.row = open_row(key, stored);
    return ATDB_OK;
}

atdb_status atdb_rows_walk(atdb_txn *txn, atdb_table table, atdb_bytes prefix, atdb_bytes after,
                           atdb_row_visitor *visit, void *context, atdb_error *err)
{
    walk w = {.at = {txn, table, .key = after.size ? after : prefix}};
    atdb_status status = atdb_store_guard(txn->store, advance, &w, err);
    if (status == ATDB_OK && after.size && atdb_bytes_compare(w.at.row.key, after) == 0)
        status = atdb_store_guard(txn->store, advance, &w, err);
    while (status == ATDB_OK && atdb_bytes_start_with(w.at.row.key, prefix) &&
           (status = visit(&w.at.row, context, err)) == ATDB_OK)
        status = atdb_store_guard(txn->store, advance, &w, err);
    mdb_cursor_close(w.cursor);
    return status == ATDB_MISS ? ATDB_OK : status;
}

typedef struct first_key {
    size_t size;
    uint8_t data[ATDB_LONGEST_ROW_KEY];
} first_key;

static atdb_status take_first_key(const atdb_row *row, void *context, atdb_error *err)
{
    (void)err;
    first_key *first = context;
    first->size = row->key.size;
    memcpy(first->data, row->key.data, row->key.size);
    return ATDB_MISS;
}

atdb_status atdb_rows_delete(atdb_txn *txn, atdb_table table, atdb_bytes prefix, atdb_error *err)
{
    first_key last = {0};
    for (first_key next;; last = next) {
        next.size = 0;
        ATDB_TRY(atdb_rows_walk(txn, table, prefix, (atdb_bytes){last.data, last.size},
                                take_first_key, &next, err));
        if (!next.size)
            return ATDB_OK;
        ATDB_TRY(atdb_row_delete(txn, table, (atdb_bytes){next.data, next.size}, err));
    }
}

atdb_bytes atdb_row_key_make(atdb_row_key *room, const char *device, unsigned kind, atdb_bytes tail)
{
    if (!device)
        return (atdb_bytes){0};
    size_t size = strnlen(device, ATDB_MAX_IDENTIFIER_BYTES);
    memcpy(room->data, device, size);
    room->data[size++] = '\0';
    if (kind)
        room->data[size++] = (uint8_t)kind;
    if (tail.size)
        memcpy(room->data + size, tail.data, tail.size);
    return (atdb_bytes){room->data, size + tail.size};
}

bool atdb_row_key_split(atdb_bytes key, const char **device, atdb_kind *kind, void *tail,
                        size_t tail_bytes)
{
    size_t length = strnlen((const char *)key.data, key.size);
    if (key.size != length + 2 + tail_bytes)
        return false;
    *device = (const char *)key.data;
    *kind = (atdb_kind)key.data[length + 1];
    memcpy(tail, key.data + length + 2, tail_bytes);
    return true;
}
