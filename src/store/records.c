#include "store/records.h"

#include "problem/problem.h"
#include "protobuf/message.h"
#include "protobuf/wire.h"
#include "store/artifacts.h"
#include "store/internal.h"
#include "store/rules.h"
#include "store/wrong_defaults.h"

enum { RECORD_KEY_FIELD = 2 };

static atdb_bytes row_key(atdb_row_key *room, const char *device, atdb_place place)
{
    return atdb_row_key_make(room, device, place.kind,
                             (atdb_bytes){place.hash.bytes, sizeof place.hash.bytes});
}

static atdb_status get_entry(atdb_txn *txn, const char *device, atdb_place place, atdb_entry *out,
                             atdb_error *err)
{
    atdb_row_key room;
    atdb_row row = {0};
    ATDB_TRY(atdb_row_get(txn, ATDB_TABLE_RECORDS, row_key(&room, device, place), &row, err));
    *out = (atdb_entry){place, row.value};
    return ATDB_OK;
}

atdb_status atdb_entry_unpack(atdb_arena *arena, const atdb_entry *entry, Atdb__Record **out,
                              atdb_error *err)
{
    if (!entry->bytes.size) {
        atdb_hash_text hash = atdb_hash_format(&entry->place.hash);
        return atdb_fail(err, ATDB_ERR_DAMAGED,
                         "the stored record %s fails its checksum; tune or import it again",
                         hash.text);
    }
    return atdb_message_unpack_trusted(arena, &atdb__record__descriptor, entry->bytes, out, err);
}

/* Whatever lies at the key's hash. */
static atdb_status get_by_hash(atdb_txn *txn, atdb_arena *arena, const char *device,
                               const atdb_key *key, atdb_record *out, atdb_error *err)
{
    atdb_entry entry;
    ATDB_TRY(get_entry(txn, device, (atdb_place){key->kind, key->hash}, &entry, err));
    *out = (atdb_record){.key = *key, .bytes = entry.bytes};
    return atdb_entry_unpack(arena, &entry, &out->message, err);
}

atdb_status atdb_store_get(atdb_txn *txn, atdb_arena *arena, const char *device,
                           const atdb_key *key, atdb_record *out, atdb_error *err)
{
    atdb_record held;
    ATDB_TRY(get_by_hash(txn, arena, device, key, &held, err));
    if (atdb_bytes_compare(atdb_wire_find(held.bytes, RECORD_KEY_FIELD).value, key->bytes) != 0)
        return ATDB_MISS;
    *out = held;
    return ATDB_OK;
}

atdb_status atdb_store_copy(atdb_txn *txn, const char *device, const atdb_place *places,
                            size_t count, atdb_copy *out, atdb_error *err)
{
    atdb_row_key rooms[ATDB_COPY_BATCH];
    atdb_bytes keys[ATDB_COPY_BATCH];
    for (size_t i = 0; i < count; i++)
        keys[i] = row_key(&rooms[i], device, places[i]);
    return count ? atdb_rows_copy(txn, ATDB_TABLE_RECORDS, keys, count, out, err) : ATDB_OK;
}

atdb_status atdb_store_find(atdb_txn *txn, const char *device, const atdb_hash *hash,
                            atdb_entry *out, atdb_error *err)
{
    atdb_status status = ATDB_MISS;
    for (size_t kind = 1; kind < atdb_kind_names.count && status == ATDB_MISS; kind++)
        status = get_entry(txn, device, (atdb_place){(atdb_kind)kind, *hash}, out, err);
    return status;
}

typedef struct entry_walk {
    atdb_entry_visitor *visit;
    void *context;
} entry_walk;

static atdb_status visit_row(const atdb_row *row, void *context, atdb_error *err)
{
    const entry_walk *walk = context;
    const char *device = NULL;
    atdb_entry entry = {0};
    if (atdb_row_key_split(row->key, &device, &entry.place.kind, &entry.place.hash,
                           sizeof entry.place.hash))
        entry.bytes = row->value;
    return walk->visit(&entry, walk->context, err);
}

atdb_status atdb_store_walk(atdb_txn *txn, atdb_walk_scope range, atdb_entry_visitor *visit,
                            void *context, atdb_error *err)
{
    atdb_row_key prefix_room;
    atdb_row_key after_room;
    const atdb_bytes none = {0};
    atdb_bytes prefix = atdb_row_key_make(&prefix_room, range.device, range.kind, none);
    atdb_bytes after = range.after ? row_key(&after_room, range.device, *range.after) : none;
    return atdb_rows_walk(txn, ATDB_TABLE_RECORDS, prefix, after, visit_row,
                          &(entry_walk){visit, context}, err);
}

/* A finding of a wrong default wins over later generations. It takes on theirs, so that a key's
 * generation never falls, and deleting the finding also deletes what it beat. */
static atdb_status raise_winner(atdb_arena *scratch, const Atdb__Record *winner,
                                const Atdb__Record *loser, atdb_record *out, atdb_error *err)
{
    if (winner->generation >= loser->generation)
        return ATDB_OK;
    Atdb__Record *raised = atdb_message_new(scratch, &atdb__record__descriptor);
    if (!raised)
        return atdb_fail_nomem(err);
    *raised = *winner;
    raised->generation = loser->generation;
    return atdb_record_seal(scratch, raised, out, err);
}

atdb_status atdb_store_check_merge(atdb_txn *txn, atdb_arena *scratch, const atdb_record *record,
                                   atdb_merge_check *out, atdb_error *err)
{
    atdb_record held = {0};
    atdb_status status =
        get_by_hash(txn, scratch, record->message->device, &record->key, &held, err);
    *out = (atdb_merge_check){0};
    if (status == ATDB_OK) {
        out->outcome = atdb_record_supersedes(record, &held) ? ATDB_REPLACED : ATDB_KEPT;
        out->was_live = atdb_record_is_live(held.message);
        out->live_bytes = out->was_live ? held.bytes.size : 0;
        out->opposes = out->was_live != atdb_record_is_live(record->message);
        const bool keeps = out->outcome == ATDB_KEPT;
        ATDB_TRY(raise_winner(scratch, keeps ? held.message : record->message,
                              keeps ? record->message : held.message, &out->raised, err));
    } else if (status == ATDB_MISS || status == ATDB_ERR_DAMAGED) {
        out->outcome = status == ATDB_MISS ? ATDB_ADDED : ATDB_REPLACED;
        /* Assume that a damaged record was live, except for rules: rules.c must never see too low a
         * count. */
        out->was_live = status != ATDB_MISS && !atdb_kind_has(record->key.kind, ATDB_IS_RULE);
    } else {
        return status;
    }
    return ATDB_OK;
}

atdb_status atdb_store_apply_merge(atdb_txn *txn, const atdb_record *record,
                                   atdb_merge_check judged, atdb_error *err)
{
    if (judged.raised.message)
        record = &judged.raised;
    else if (judged.outcome == ATDB_KEPT)
        return ATDB_OK;
    ATDB_TRY(atdb_store_run_write_hook(txn, record, err));
    atdb_row_key room;
    atdb_place place = {record->key.kind, record->key.hash};
    ATDB_TRY(atdb_row_put(txn, ATDB_TABLE_RECORDS, row_key(&room, record->message->device, place),
                          record->bytes, err));
    if (atdb_rule_set_holds(record->key.kind))
        ATDB_TRY(atdb_rules_renew(txn, record->bytes, err));
    ATDB_TRY(atdb_store_note_writer(txn, record, err));
    ATDB_TRY(atdb_store_note_wrong_default(txn, record, judged.outcome != ATDB_ADDED, err));
    ATDB_TRY(atdb_cap_note(txn, record, judged.live_bytes, err));
    int change = atdb_record_is_live(record->message) - judged.was_live;
    return change ? atdb_record_counts_adjust(txn, record, change, err) : ATDB_OK;
}

atdb_status atdb_store_merge(atdb_txn *txn, atdb_arena *scratch, const atdb_record *record,
                             atdb_merged *out, atdb_error *err)
{
    atdb_merge_check judged;
    ATDB_TRY(atdb_store_check_merge(txn, scratch, record, &judged, err));
    *out = judged.outcome;
    return atdb_store_apply_merge(txn, record, judged, err);
}
