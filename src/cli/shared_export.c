/* Merging the shared folder's plans and artifacts into the daemon's export. */
#include <errno.h>
#include <string.h>

#include "base/spool.h"
#include "cli/shared_code.h"
#include "formats/maps/sorter.h"

typedef struct merged {
    atdb_source source; /* first, so that its function can find the rest */
    atdb_sorter sorter;
    atdb_arena arena, scratch;
} merged;

static atdb_status add_record(void *context, const atdb_record *record, atdb_error *err)
{
    return atdb_sorter_add(&((merged *)context)->sorter, record, err);
}

/* ATDB_MISS if one is lacking or damaged. */
static atdb_status add_chunks(merged *m, atdb_packs *packs, const Atdb__Artifact *artifact,
                              atdb_error *err)
{
    for (size_t i = 0; i < artifact->n_chunks; i++) {
        atdb_key key;
        atdb_record chunk;
        atdb_arena_reset(&m->scratch);
        ATDB_TRY(atdb_chunk_key(&m->scratch, artifact->chunks[i].data, &key, err));
        const atdb_hash id = atdb_pack_id(ATDB_ANY_GPU, &key.hash);
        const atdb_packed packed = atdb_packs_find(packs, &id);
        const atdb_status status =
            packed.entry ? atdb_catalogue_read(packs, packed, &m->scratch, &chunk, err) : ATDB_MISS;
        if (status != ATDB_OK)
            return status == ATDB_ERR_IO ? status : ATDB_MISS;
        ATDB_TRY(add_record(m, &chunk, err));
    }
    return ATDB_OK;
}

static atdb_status add_item(merged *m, atdb_shared_code *code, const atdb_catalogue_item *item,
                            atdb_error *err)
{
    atdb_record record;
    atdb_arena_reset(&m->arena);
    ATDB_TRY(atdb_shared_code_read(code, item, &m->arena, &record, err));
    atdb_status status = atdb_shared_code_is_banned(code, &record) ? ATDB_MISS : ATDB_OK;
    if (record.message->body_case == ATDB__RECORD__BODY_ARTIFACT)
        status = add_chunks(m, &code->packs, record.message->artifact, err);
    if (status == ATDB_OK)
        return add_record(m, &record, err);
    return status == ATDB_MISS ? ATDB_OK : status;
}

static atdb_status each_stored(atdb_source *source, atdb_stored_visitor *visit, void *context,
                               atdb_error *err)
{
    merged *m = (merged *)source;
    while (atdb_sorter_peek(&m->sorter)) {
        atdb_bytes record;
        atdb_arena_reset(&m->arena);
        ATDB_TRY(atdb_sorter_take(&m->sorter, &m->arena, &record, err));
        ATDB_TRY(visit(context, record, err));
    }
    return ATDB_OK;
}

static atdb_status gather(merged *m, atdb_shared_code *code, const char *device, FILE *daemons,
                          const atdb_format *format, atdb_error *err)
{
    atdb_omissions omitted = {0};
    atdb_reading reading = {.file = daemons, .take = add_record, .context = m, .omitted = &omitted};
    if (daemons) {
        ATDB_TRY(atdb_spool_rewind(daemons, err));
        ATDB_TRY(atdb_format_read(&format, &reading, err));
    }
    for (size_t i = 0; i < code->catalogue.count; i++) {
        const atdb_catalogue_item *item = &code->catalogue.items[i];
        if (!device || strcmp(item->device.text, device) == 0 ||
            strcmp(item->device.text, ATDB_ANY_GPU) == 0)
            ATDB_TRY(add_item(m, code, item, err));
    }
    return atdb_sorter_sort(&m->sorter, err);
}

atdb_status atdb_shared_code_add_to_export(atdb_shared_code *code, const char *device,
                                           const atdb_format *format, FILE **spool,
                                           uint64_t *records, atdb_error *err)
{
    merged m = {.source.each_stored = each_stored,
                .arena = ATDB_ARENA(ATDB_RECORD_ARENA_BYTES),
                .scratch = ATDB_ARENA(ATDB_RECORD_ARENA_BYTES)};
    atdb_writing writing = {.source = &m.source};
    atdb_status status = gather(&m, code, device, *spool, format, err);
    atdb_spool_close(spool);
    if (status == ATDB_OK && (status = atdb_spool_open(&writing.file, err)) == ATDB_OK)
        status = format->write(&writing, err);
    if (status == ATDB_OK && (fflush(writing.file) != 0 || ferror(writing.file)))
        status = atdb_fail(err, ATDB_ERR_IO, "writing a temporary file: %s", strerror(errno));
    *spool = writing.file;
    *records = writing.records;
    atdb_sorter_free(&m.sorter);
    atdb_arena_free(&m.arena);
    atdb_arena_free(&m.scratch);
    return status;
}
