/* The last use of a plan or an artifact is the number of a commit, in the state table under its own
 * row's key. An artifact's chunks are used whenever it is, and go after it, so it stays whole.
 *
 * A deletion leaves a tombstone in its record's place, so the table's pages do not shrink, though
 * new records fill the gaps. Once the pages pass the cap, the live records are counted instead. */
#include "store/cap.h"

#include "protobuf/message.h"
#include "record/wrong_defaults.h"
#include "store/artifacts.h"
#include "store/internal.h"
#include "store/record_counts.h"

#include <endian.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#define USE_PREFIX "used/"
#define LIVE_BYTES_KEY "cap/live" /* absent until it is needed */
#define MOST_WAITING_NOTES 4096
#define EVICTABLES_ARENA_BYTES ((size_t)1 << 30)
#define ROW_OVERHEAD_BYTES 36

typedef struct use_key {
    uint8_t data[sizeof USE_PREFIX + sizeof(atdb_row_key)];
    size_t size;
} use_key;

static use_key key_of(const char *device, atdb_kind kind, const atdb_hash *hash)
{
    atdb_row_key room;
    atdb_bytes row =
        atdb_row_key_make(&room, device, kind, (atdb_bytes){hash->bytes, sizeof hash->bytes});
    use_key key = {USE_PREFIX, strlen(USE_PREFIX) + row.size};
    memcpy(key.data + strlen(USE_PREFIX), row.data, row.size);
    return key;
}

static atdb_bytes in_state(const use_key *key)
{
    return (atdb_bytes){key->data, key->size};
}

static atdb_bytes in_records(const use_key *key)
{
    return (atdb_bytes){key->data + strlen(USE_PREFIX), key->size - strlen(USE_PREFIX)};
}

static atdb_status mark_used(atdb_txn *txn, const use_key *key, atdb_error *err)
{
    uint64_t now = htole64(mdb_txn_id(txn->handle));
    return atdb_row_put(txn, ATDB_TABLE_STATE, in_state(key),
                        (atdb_bytes){(const uint8_t *)&now, sizeof now}, err);
}

/* 0 for a plan that has no note. */
static uint64_t last_use(atdb_txn *txn, const use_key *key)
{
    atdb_row row = {0};
    uint64_t commit = 0;
    if (atdb_row_get(txn, ATDB_TABLE_STATE, in_state(key), &row, NULL) == ATDB_OK &&
        row.value.size == sizeof commit)
        memcpy(&commit, row.value.data, sizeof commit);
    return le64toh(commit);
}

static atdb_status mark_chunks_used(atdb_txn *txn, const Atdb__Record *record, atdb_error *err)
{
    if (record->body_case != ATDB__RECORD__BODY_ARTIFACT)
        return ATDB_OK;
    for (size_t i = 0; i < record->artifact->n_chunks; i++) {
        atdb_hash hash;
        ATDB_TRY(atdb_chunk_hash(record->artifact->chunks[i].data, &hash, err));
        const use_key key = key_of(ATDB_ANY_GPU, ATDB_KIND_CHUNK, &hash);
        if (last_use(txn, &key))
            ATDB_TRY(mark_used(txn, &key, err));
    }
    return ATDB_OK;
}

static atdb_status mark_stored_chunks_used(atdb_txn *txn, const use_key *artifact, atdb_error *err)
{
    atdb_row row = {0};
    atdb_arena arena = ATDB_ARENA(ATDB_RECORD_ARENA_BYTES);
    Atdb__Record *record = NULL;
    atdb_status status = ATDB_OK;
    if (atdb_row_get(txn, ATDB_TABLE_RECORDS, in_records(artifact), &row, NULL) == ATDB_OK &&
        atdb_message_unpack_trusted(&arena, &atdb__record__descriptor, row.value, &record, NULL) ==
            ATDB_OK)
        status = mark_chunks_used(txn, record, err);
    atdb_arena_free(&arena);
    return status;
}

typedef struct note {
    atdb_write write;
    atdb_store *store;
    use_key key;
    atdb_kind kind;
} note;

static atdb_status save_note(atdb_txn *txn, void *context, atdb_error *err)
{
    const note *n = context;
    atdb_row row;
    if (last_use(txn, &n->key) == 0 &&
        atdb_row_get(txn, ATDB_TABLE_RECORDS, in_records(&n->key), &row, NULL) != ATDB_OK)
        return ATDB_OK; /* it has been dropped meanwhile */
    if (n->kind == ATDB_KIND_ARTIFACT)
        ATDB_TRY(mark_stored_chunks_used(txn, &n->key, err));
    return mark_used(txn, &n->key, err);
}

static void free_note(atdb_write *write)
{
    note *n = write->context;
    n->store->waiting_notes--;
    free(n);
}

void atdb_store_note_use(atdb_store *store, const char *device, const atdb_key *key)
{
    note *n = store->waiting_notes < MOST_WAITING_NOTES ? malloc(sizeof *n) : NULL;
    if (!n)
        return;
    *n = (note){{.change = save_note, .context = n, .done = free_note},
                store,
                key_of(device, key->kind, &key->hash),
                key->kind};
    store->waiting_notes++;
    atdb_store_submit(store, &n->write);
}

uint64_t atdb_record_weight(const atdb_record *record)
{
    const Atdb__Record *message = record->message;
    bool counts = atdb_record_is_live(message) && !atdb_record_has(record, ATDB_IS_RULE) &&
                  !atdb_record_has(record, ATDB_EVICTABLE) && !atdb_default_is_wrong(message);
    return counts ? record->bytes.size + strlen(message->device) + ROW_OVERHEAD_BYTES : 0;
}

/* Leaves are about two thirds full, and a large value has whole pages of its own. */
static uint64_t footprint(const atdb_txn *txn, const char *device, size_t record_bytes)
{
    const uint64_t page = txn->store->page_bytes;
    const uint64_t row = record_bytes + strlen(device) + ROW_OVERHEAD_BYTES;
    return row < page / 2 ? row + row / 2 : (row + page - 1) / page * page;
}

static bool get_live_bytes(atdb_txn *txn, uint64_t *out)
{
    atdb_row row = {0};
    const bool known =
        atdb_row_get(txn, ATDB_TABLE_STATE, atdb_bytes_of(LIVE_BYTES_KEY), &row, NULL) == ATDB_OK &&
        row.value.size == sizeof *out;
    if (known)
        memcpy(out, row.value.data, sizeof *out);
    return known;
}

static atdb_status put_live_bytes(atdb_txn *txn, uint64_t bytes, atdb_error *err)
{
    return atdb_row_put(txn, ATDB_TABLE_STATE, atdb_bytes_of(LIVE_BYTES_KEY),
                        (atdb_bytes){(const uint8_t *)&bytes, sizeof bytes}, err);
}

static atdb_status adjust_live_bytes(atdb_txn *txn, const char *device, size_t added,
                                     size_t removed, atdb_error *err)
{
    uint64_t bytes = 0;
    if (!get_live_bytes(txn, &bytes))
        return ATDB_OK;
    bytes += added ? footprint(txn, device, added) : 0;
    const uint64_t freed = removed ? footprint(txn, device, removed) : 0;
    return put_live_bytes(txn, bytes > freed ? bytes - freed : 0, err);
}

atdb_status atdb_cap_open(atdb_txn *txn, atdb_error *err)
{
    return atdb_row_delete(txn, ATDB_TABLE_STATE, atdb_bytes_of(LIVE_BYTES_KEY), err);
}

atdb_status atdb_cap_note(atdb_txn *txn, const atdb_record *record, size_t replaced_bytes,
                          atdb_error *err)
{
    bool is_live = atdb_record_is_live(record->message);
    ATDB_TRY(adjust_live_bytes(txn, record->message->device, is_live ? record->bytes.size : 0,
                               replaced_bytes, err));
    txn->filling |= atdb_record_weight(record) > 0;
    if (!atdb_kind_has(record->key.kind, ATDB_EVICTABLE))
        return ATDB_OK;
    txn->filling |= is_live;
    ATDB_TRY(mark_chunks_used(txn, record->message, err));
    const use_key key = key_of(record->message->device, record->key.kind, &record->key.hash);
    return is_live ? mark_used(txn, &key, err)
                   : atdb_row_delete(txn, ATDB_TABLE_STATE, in_state(&key), err);
}

void atdb_store_set_cap(atdb_store *store, uint64_t bytes)
{
    store->cap_bytes = bytes;
}

typedef struct live_count {
    atdb_txn *txn;
    uint64_t bytes;
} live_count;

static atdb_status count_live(const atdb_row *row, void *context, atdb_error *err)
{
    (void)err;
    live_count *count = context;
    if (!row->damaged && !atdb_row_is_tombstone(row))
        count->bytes += footprint(count->txn, (const char *)row->key.data, row->value.size);
    return ATDB_OK;
}

/* The bytes that count against the cap. It skips the exact count if a quick upper bound is at most
 * `enough`. */
static uint64_t held_bytes(atdb_txn *txn, uint64_t enough)
{
    const atdb_bytes all = {0};
    const uint64_t pages = atdb_rows_bytes(txn, ATDB_TABLE_RECORDS);
    live_count count = {txn, 0};
    if (pages <= enough)
        return pages;
    if (!get_live_bytes(txn, &count.bytes)) {
        if (atdb_rows_walk(txn, ATDB_TABLE_RECORDS, all, all, count_live, &count, NULL) != ATDB_OK)
            return pages;
        if (txn->is_write)
            (void)put_live_bytes(txn, count.bytes, NULL);
    }
    return count.bytes < pages ? count.bytes : pages;
}

static bool exceeds(atdb_txn *txn, uint64_t bytes)
{
    return held_bytes(txn, bytes) > bytes;
}

typedef struct evictable {
    const char *device;
    atdb_place place;
    atdb_versions versions;
    uint64_t last_use;
    size_t bytes;
} evictable;

/* The live plans, artifacts and chunks of a store. */
typedef struct evictables {
    atdb_txn *txn;
    atdb_arena arena, scratch;
    const char *device; /* being walked */
    evictable *items;
    size_t count, capacity;
    uint64_t bytes;
} evictables;

static atdb_status take_evictable(const atdb_entry *entry, void *context, atdb_error *err)
{
    evictables *p = context;
    Atdb__Record *record = NULL;
    if (!entry->bytes.size || p->count == p->capacity)
        return ATDB_OK;
    atdb_arena_reset(&p->scratch);
    ATDB_TRY(atdb_entry_unpack(&p->scratch, entry, &record, err));
    if (!atdb_record_is_live(record))
        return ATDB_OK;
    const use_key key = key_of(p->device, entry->place.kind, &entry->place.hash);
    p->items[p->count++] =
        (evictable){p->device, entry->place, atdb_versions_decode(record->key->versions),
                    last_use(p->txn, &key), entry->bytes.size};
    p->bytes += entry->bytes.size;
    return ATDB_OK;
}

static atdb_status list_evictables(atdb_txn *txn, evictables *p, atdb_error *err)
{
    atdb_record_count *counts = NULL;
    atdb_kind kind = 0;
    *p = (evictables){txn, ATDB_ARENA(EVICTABLES_ARENA_BYTES),
                      .scratch = ATDB_ARENA(ATDB_RECORD_ARENA_BYTES), .device = ""};
    ATDB_TRY(atdb_store_record_counts(txn, &p->arena, NULL, &counts, err));
    for (const atdb_record_count *tally = counts; tally; tally = tally->next)
        p->capacity += atdb_kind_has(tally->kind, ATDB_EVICTABLE) ? tally->records : 0;
    if (!(p->items = atdb_arena_alloc(&p->arena, p->capacity + 1, sizeof *p->items)))
        return atdb_fail_nomem(err);
    for (const atdb_record_count *tally = counts; tally; tally = tally->next) {
        if (!atdb_kind_has(tally->kind, ATDB_EVICTABLE) ||
            (tally->kind == kind && strcmp(tally->device, p->device) == 0))
            continue;
        p->device = tally->device;
        kind = tally->kind;
        ATDB_TRY(
            atdb_store_walk(txn, (atdb_walk_scope){p->device, kind, NULL}, take_evictable, p, err));
    }
    return ATDB_OK;
}

static void free_evictables(evictables *p)
{
    atdb_arena_free(&p->arena);
    atdb_arena_free(&p->scratch);
}

static int longest_unused_first(const void *left, const void *right)
{
    const evictable *a = left;
    const evictable *b = right;
    if (a->last_use == b->last_use)
        return atdb_kind_has(a->place.kind, ATDB_IS_PART) -
               atdb_kind_has(b->place.kind, ATDB_IS_PART);
    return a->last_use > b->last_use ? 1 : -1;
}

static atdb_status evict(atdb_txn *txn, const evictable *dropped, atdb_error *err)
{
    const use_key key = key_of(dropped->device, dropped->place.kind, &dropped->place.hash);
    const atdb_record counted = {
        &(Atdb__Record){.device = (char *)dropped->device},
        .key = {.kind = dropped->place.kind, .versions = dropped->versions}};
    ATDB_TRY(atdb_row_delete(txn, ATDB_TABLE_RECORDS, in_records(&key), err));
    ATDB_TRY(atdb_row_delete(txn, ATDB_TABLE_STATE, in_state(&key), err));
    ATDB_TRY(adjust_live_bytes(txn, dropped->device, 0, dropped->bytes, err));
    return atdb_record_counts_adjust(txn, &counted, -1, err);
}

/* Evicts the least recently used, and a tenth more than it must, since finding them means reading
 * them all. A record added by this write stays, so that none is acknowledged and dropped at once,
 * unless it is an import's. */
static atdb_status evict_oldest(atdb_txn *txn, uint64_t cap_bytes, atdb_error *err)
{
    evictables p;
    atdb_status status = list_evictables(txn, &p, err);
    if (status == ATDB_OK)
        qsort(p.items, p.count, sizeof *p.items, longest_unused_first);
    for (size_t i = 0;
         status == ATDB_OK && i < p.count && exceeds(txn, cap_bytes - cap_bytes / 10) &&
         (txn->admitted || p.items[i].last_use != mdb_txn_id(txn->handle));
         i++)
        status = evict(txn, &p.items[i], err);
    free_evictables(&p);
    return status;
}

static atdb_status refuse(uint64_t cap_bytes, atdb_error *err)
{
    return atdb_fail(err, ATDB_ERR_LIMIT,
                     "this would take the store past its cap of %" PRIu64
                     " MiB; raise the daemon's --max-store-size, or prune",
                     cap_bytes >> 20);
}

atdb_status atdb_cap_enforce(atdb_txn *txn, atdb_error *err)
{
    const uint64_t cap_bytes = txn->store->cap_bytes;
    if (!txn->filling || !cap_bytes || !exceeds(txn, cap_bytes))
        return ATDB_OK;
    ATDB_TRY(evict_oldest(txn, cap_bytes, err));
    return txn->admitted || !exceeds(txn, cap_bytes) ? ATDB_OK : refuse(cap_bytes, err);
}

atdb_status atdb_store_admit(atdb_store *store, uint64_t bytes, atdb_error *err)
{
    const uint64_t cap_bytes = store->cap_bytes;
    atdb_txn txn;
    evictables p = {0};
    if (!cap_bytes || !bytes)
        return ATDB_OK;
    ATDB_TRY(atdb_store_scan_begin(store, &txn, err));
    bytes += held_bytes(&txn, bytes < cap_bytes ? cap_bytes - bytes : 0);
    atdb_status status = bytes > cap_bytes ? list_evictables(&txn, &p, err) : ATDB_OK;
    atdb_store_read_end(&txn);
    free_evictables(&p);
    return status == ATDB_OK && bytes - p.bytes > cap_bytes ? refuse(cap_bytes, err) : status;
}
