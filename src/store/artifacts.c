#include "store/artifacts.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "store/cap.h"
#include "store/internal.h"
#include "store/record_counts.h"
#include "store/select.h"
#include "store/state.h"
#include "store/view.h"

#define WRITER_PREFIX "writer/"

/* Naming an untrusted writer is only advice, and must not slow every miss. */
enum { MOST_WRITERS_TRIED = 64 };

typedef struct search {
    const atdb_resolver *resolver;
    atdb_arena *arena;
    const Atdb__ArtifactQuery *query;
    Atdb__ArtifactAnswer *answer;
    unsigned tried;
} search;

static atdb_status try_other_writer(const char *name, atdb_bytes value, void *context,
                                    atdb_error *err)
{
    (void)value;
    (void)err;
    search *s = context;
    Atdb__Record *record = NULL;
    if (atdb_artifact_get(s->resolver, s->arena, s->query, name + strlen(WRITER_PREFIX), &record,
                          NULL) == ATDB_OK)
        s->answer->untrusted_writer = record->key->problem->artifact->writer;
    return record || ++s->tried == MOST_WRITERS_TRIED ? ATDB_MISS : ATDB_OK;
}

atdb_status atdb_store_find_artifact(atdb_txn *txn, atdb_arena *arena,
                                     const Atdb__ArtifactQuery *query, const char *caller,
                                     Atdb__ArtifactAnswer *answer, atdb_error *err)
{
    atdb_view view;
    ATDB_TRY(atdb_view_open(txn, query->device, &view, err));
    atdb_status status =
        atdb_artifact_get(&view.resolver, arena, query, caller, &answer->record, err);
    for (size_t i = 0; status == ATDB_MISS && i < query->n_trusted; i++)
        status = atdb_artifact_get(&view.resolver, arena, query, query->trusted[i], &answer->record,
                                   err);

    atdb_key key;
    if (status == ATDB_MISS)
        status = atdb_state_walk(txn, WRITER_PREFIX, try_other_writer,
                                 &(search){&view.resolver, arena, query, answer, 0}, err);
    else if (status == ATDB_OK &&
             (status = atdb_key_decode(arena, answer->record->key, &key, err)) == ATDB_OK)
        atdb_store_note_use(txn->store, query->device, &key);
    atdb_view_close(&view);
    return status;
}

atdb_status atdb_store_note_writer(atdb_txn *txn, const atdb_record *record, atdb_error *err)
{
    char name[sizeof WRITER_PREFIX + sizeof(atdb_writer)];
    if (record->message->body_case != ATDB__RECORD__BODY_ARTIFACT)
        return ATDB_OK;
    snprintf(name, sizeof name, WRITER_PREFIX "%s", record->key.message->problem->artifact->writer);
    return atdb_row_put(txn, ATDB_TABLE_STATE, atdb_bytes_of(name), (atdb_bytes){0}, err);
}

atdb_status atdb_chunk_hash(const uint8_t sha256[SHA256_DIGEST_SIZE], atdb_hash *out,
                            atdb_error *err)
{
    atdb_arena arena = ATDB_ARENA(ATDB_RECORD_ARENA_BYTES);
    atdb_key key = {0};
    const atdb_status status = atdb_chunk_key(&arena, sha256, &key, err);
    *out = key.hash;
    atdb_arena_free(&arena);
    return status;
}

atdb_status atdb_add_chunks_of(atdb_hash_set *set, const Atdb__Record *record, atdb_error *err)
{
    if (record->body_case != ATDB__RECORD__BODY_ARTIFACT)
        return ATDB_OK;
    for (size_t i = 0; i < record->artifact->n_chunks; i++) {
        atdb_hash hash;
        ATDB_TRY(atdb_chunk_hash(record->artifact->chunks[i].data, &hash, err));
        ATDB_TRY(atdb_hash_set_add(set, &hash, err));
    }
    return ATDB_OK;
}

static atdb_status add_stored(const atdb_place *place, Atdb__Record *record, void *set,
                              atdb_error *err)
{
    (void)place;
    return atdb_add_chunks_of(set, record, err);
}

atdb_status atdb_add_stored_chunks(atdb_hash_set *set, atdb_txn *txn, atdb_error *err)
{
    atdb_arena arena = ATDB_ARENA(ATDB_RECORD_ARENA_BYTES);
    atdb_record_count *counts = NULL;
    atdb_status status = atdb_store_record_counts(txn, &arena, NULL, &counts, err);
    for (; status == ATDB_OK && counts; counts = counts->next) {
        const atdb_filter filter = {.terms = ATDB_BIT(ATDB_BY_DEVICE) | ATDB_BIT(ATDB_BY_KIND),
                                    .device = counts->device,
                                    .kinds = ATDB_BIT(ATDB_KIND_ARTIFACT)};
        if (counts->kind == ATDB_KIND_ARTIFACT)
            status = atdb_store_select_live(txn, &filter, NULL, add_stored, set, err);
    }
    atdb_arena_free(&arena);
    return status;
}
