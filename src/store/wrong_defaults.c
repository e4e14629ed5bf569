#include "store/wrong_defaults.h"

#include "base/utf8.h"
#include "protobuf/message.h"
#include "record/wrong_defaults.h"
#include "store/state.h"

#define PREFIX "wrong/"

atdb_status atdb_store_note_wrong_default(atdb_txn *txn, const atdb_record *record, bool replaces,
                                          atdb_error *err)
{
    const bool is_wrong = atdb_default_is_wrong(record->message);
    if (!is_wrong && !(replaces && atdb_kind_has(record->key.kind, ATDB_IS_TUNED)))
        return ATDB_OK;
    atdb_hash_text hash = atdb_hash_format(&record->key.hash);
    const atdb_state_name name = atdb_state_name_for(PREFIX, record->message->device, hash.text);
    Atdb__WrongProblem row = ATDB__WRONG_PROBLEM__INIT;
    row.device = record->message->device;
    row.hash = hash.text;
    return is_wrong ? atdb_state_put(txn, name.text, &row.base, err)
                    : atdb_state_delete(txn, name.text, err);
}

typedef struct listing {
    atdb_txn txn;
    atdb_arena *arena, scratch;
    Atdb__WrongProblemList *list;
} listing;

static char *keep(listing *l, atdb_phrase phrase)
{
    atdb_utf8_repair(phrase.text);
    return atdb_arena_strdup(l->arena, phrase.text);
}

/* NULL if the record has been lost to damage. */
static const Atdb__Record *read_record(listing *l, const Atdb__WrongProblem *row)
{
    atdb_hash hash;
    atdb_entry entry;
    Atdb__Record *record = NULL;
    atdb_arena_reset(&l->scratch);
    return atdb_hash_parse(row->hash, &hash, NULL) == ATDB_OK &&
                   atdb_store_find(&l->txn, row->device, &hash, &entry, NULL) == ATDB_OK &&
                   atdb_entry_unpack(&l->scratch, &entry, &record, NULL) == ATDB_OK &&
                   atdb_default_is_wrong(record)
               ? record
               : NULL;
}

static atdb_status add_row(const char *name, atdb_bytes value, void *context, atdb_error *err)
{
    (void)name;
    listing *l = context;
    Atdb__WrongProblem *row = NULL;
    if (l->list->n_problems == ATDB_MAX_LISTED_WRONG) {
        l->list->total++;
        return ATDB_OK;
    }
    ATDB_TRY(
        atdb_message_unpack_trusted(l->arena, &atdb__wrong_problem__descriptor, value, &row, err));
    const Atdb__Record *record = read_record(l, row);
    if (!record)
        return ATDB_OK;
    row->subject = keep(l, atdb_phrase_subject(record->key->problem, NULL));
    row->libraries = keep(l, atdb_phrase_libraries(record->key->problem, record->key->versions));
    row->detail = keep(l, atdb_phrase_wrong_default(record));
    row->unix_ms = record->origin ? record->origin->unix_ms : 0;
    row->replaced = atdb_wrong_default_is_replaced(record);
    l->list->problems[l->list->n_problems++] = row;
    l->list->total++;
    return l->arena->exhausted ? atdb_fail_nomem(err) : ATDB_OK;
}

atdb_status atdb_store_wrong_defaults(atdb_store *store, atdb_arena *arena,
                                      Atdb__WrongProblemList *out, atdb_error *err)
{
    listing l = {.arena = arena, .scratch = ATDB_ARENA(ATDB_RECORD_ARENA_BYTES), .list = out};
    atdb__wrong_problem_list__init(out);
    if (!(out->problems =
              atdb_arena_alloc(arena, ATDB_MAX_LISTED_WRONG, sizeof(Atdb__WrongProblem *))))
        return atdb_fail_nomem(err);
    ATDB_TRY(atdb_store_read_begin(store, &l.txn, err));
    const atdb_status status = atdb_state_walk(&l.txn, PREFIX, add_row, &l, err);
    atdb_store_read_end(&l.txn);
    atdb_arena_free(&l.scratch);
    return status;
}
