#include "cli/shared_code.h"

#include <stdlib.h>
#include <string.h>

#include "base/spool.h"
#include "cli/filter.h"
#include "cli/sharing.h"
#include "cli/target.h"
#include "formats/maps/sorter.h"
#include "protobuf/message.h"
#include "record/ban.h"

static atdb_status fetch_rules(atdb_cli *cli, atdb_frozen *out, atdb_error *err)
{
    atdb_http_request request = {.path = "/v1/export?kind=deny,alias"};
    ATDB_TRY(atdb_spool_open(&request.download, err));
    atdb_status status = atdb_cli_call(cli, &cli->arena, request, NULL, err);
    if (status == ATDB_OK && (status = atdb_spool_rewind(request.download, err)) == ATDB_OK)
        status = atdb_frozen_read(out, request.download, err);
    atdb_spool_close(&request.download);
    return status == ATDB_MISS ? ATDB_OK : status;
}

atdb_status atdb_shared_code_open(atdb_cli *cli, atdb_shared_code *out, atdb_error *err)
{
    atdb_filter filter;
    *out = (atdb_shared_code){atdb_cli_shared_options(cli), .packs = ATDB_PACKS(&out->options)};
    ATDB_TRY(atdb_cli_filter(cli, &filter, err));
    if (!out->options.path)
        return ATDB_OK;
    ATDB_TRY(atdb_cli_blame_folder(atdb_catalogue_make(&out->packs, &filter, &out->catalogue, err),
                                   err));
    return out->catalogue.count ? fetch_rules(cli, &out->rules, err) : ATDB_OK;
}

void atdb_shared_code_close(atdb_shared_code *code)
{
    atdb_frozen_free(&code->rules);
    free(code->catalogue.items);
    atdb_packs_free(&code->packs);
}

static atdb_status add_device(atdb_arena *arena, Atdb__DeviceList *held, const char *device,
                              atdb_error *err)
{
    for (size_t i = 0; i < held->n_devices; i++)
        if (strcmp(held->devices[i]->device, device) == 0)
            return ATDB_OK;
    Atdb__DeviceSummary *added = atdb_message_new(arena, &atdb__device_summary__descriptor);
    Atdb__DeviceSummary **all =
        atdb_arena_alloc(arena, held->n_devices + 1, sizeof(Atdb__DeviceSummary *));
    if (!added || !all || !(added->device = atdb_arena_strdup(arena, device)))
        return atdb_fail_nomem(err);
    for (size_t i = 0; i < held->n_devices; i++)
        all[i] = held->devices[i];
    all[held->n_devices++] = added;
    held->devices = all;
    return ATDB_OK;
}

atdb_status atdb_shared_code_survey(atdb_cli *cli, const atdb_shared_code *code,
                                    Atdb__DeviceList **out, atdb_error *err)
{
    ATDB_TRY(atdb_target_survey(cli, out, err));
    for (size_t i = 0; i < code->catalogue.count; i++)
        ATDB_TRY(add_device(&cli->arena, *out, code->catalogue.items[i].device.text, err));
    return ATDB_OK;
}

atdb_status atdb_shared_code_read(const atdb_shared_code *code, const atdb_catalogue_item *item,
                                  atdb_arena *arena, atdb_record *out, atdb_error *err)
{
    return atdb_cli_blame_folder(atdb_catalogue_read(&code->packs, item->packed, arena, out, err),
                                 err);
}

bool atdb_shared_code_is_banned(const atdb_shared_code *code, const atdb_record *record)
{
    const atdb_bans bans = atdb_frozen_resolver(&code->rules, record->message->device).bans;
    return atdb_bans_find_plan(atdb_bans_for(bans, &record->key.versions), record->message) != NULL;
}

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
        if (!packed.entry ||
            atdb_catalogue_read(packs, packed, &m->scratch, &chunk, NULL) != ATDB_OK)
            return ATDB_MISS;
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

atdb_status atdb_shared_code_export(atdb_shared_code *code, const char *device, FILE *daemons,
                                    const atdb_format *format, atdb_writing *writing,
                                    atdb_error *err)
{
    merged m = {.source.each_stored = each_stored,
                .arena = ATDB_ARENA(ATDB_RECORD_ARENA_BYTES),
                .scratch = ATDB_ARENA(ATDB_RECORD_ARENA_BYTES)};
    writing->source = &m.source;
    atdb_status status = gather(&m, code, device, daemons, format, err);
    if (status == ATDB_OK)
        status = format->write(writing, err);
    writing->source = NULL;
    atdb_sorter_free(&m.sorter);
    atdb_arena_free(&m.arena);
    atdb_arena_free(&m.scratch);
    return status;
}
