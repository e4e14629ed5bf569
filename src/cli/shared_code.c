#include "cli/shared_code.h"

#include <stdlib.h>
#include <string.h>

#include "base/spool.h"
#include "cli/sharing.h"
#include "cli/target.h"
#include "formats/maps/map_file.h"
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

atdb_status atdb_shared_code_open(atdb_cli *cli, const atdb_filter *filter, atdb_shared_code *out,
                                  atdb_error *err)
{
    *out = (atdb_shared_code){atdb_cli_shared_options(cli), .packs = ATDB_PACKS(&out->options)};
    if (!out->options.path)
        return ATDB_OK;
    ATDB_TRY(
        atdb_cli_blame_folder(atdb_catalogue_make(&out->packs, filter, &out->catalogue, err), err));
    return out->catalogue.count ? fetch_rules(cli, &out->rules, err) : ATDB_OK;
}

void atdb_shared_code_close(const atdb_cli *cli, atdb_shared_code *code)
{
    atdb_cli_say_passed_over(cli, atdb_packs_passed_over(&code->packs));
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

atdb_status atdb_shared_code_read(atdb_shared_code *code, const atdb_catalogue_item *item,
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

static atdb_status lend_all(atdb_cli *cli, atdb_shared_code *code, FILE *spool, atdb_error *err)
{
    atdb_map_file map;
    ATDB_TRY(atdb_map_write_begin(&map, spool, err));
    for (size_t i = 0; i < code->catalogue.count; i++) {
        atdb_record plan;
        ATDB_TRY(atdb_shared_code_read(code, &code->catalogue.items[i], &cli->arena, &plan, err));
        ATDB_TRY(atdb_map_write(&map, plan.bytes, err));
    }
    ATDB_TRY(atdb_map_write_end(&map, err));
    ATDB_TRY(atdb_spool_rewind(spool, err));
    const atdb_http_request request = {.path = "/v1/import?trust_plans=1", .upload = spool};
    return atdb_cli_call(cli, &cli->arena, request, NULL, err);
}

atdb_status atdb_shared_code_lend_plan(atdb_cli *cli, const char *hash, atdb_error *err)
{
    atdb_filter filter = {.kinds = ATDB_BIT(ATDB_KIND_PLAN)};
    atdb_shared_code code;
    FILE *spool = NULL;
    if (!cli->daemon_is_private)
        return ATDB_OK;
    ATDB_TRY(atdb_filter_set(&filter, ATDB_BY_HASH, hash, err));
    atdb_status status = atdb_shared_code_open(cli, &filter, &code, err);
    if (status == ATDB_OK && code.catalogue.count &&
        (status = atdb_spool_open(&spool, err)) == ATDB_OK)
        status = lend_all(cli, &code, spool, err);
    atdb_spool_close(&spool);
    atdb_shared_code_close(cli, &code);
    return status;
}
