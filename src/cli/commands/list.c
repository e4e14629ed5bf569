/* atdb list: the stored records that pass a filter, a page at a time. The plans and artifacts
 * that only the shared folder has follow each device's others. */
#include <string.h>

#include "cli/manage.h"
#include "cli/output/table.h"
#include "cli/shared_code.h"

typedef struct listing {
    atdb_cli *cli;
    atdb_path route;
    atdb_text_table table;
    const char *heading; /* the device, until its first record is shown */
    bool in_folder;      /* what is being shown */
    size_t printed;
    atdb_shared_code shared;
    bool *daemon_has; /* for each item of its catalogue */
} listing;

static void add_row(listing *l, const Atdb__ListedRecord *listed)
{
    const Atdb__Record *record = listed->record;
    const Atdb__Problem *problem = record->key->problem;
    atdb_phrase times[3] = {{""}, {""}, {""}};
    if (record->body_case == ATDB__RECORD__BODY_RESULT ||
        record->body_case == ATDB__RECORD__BODY_RANGE) {
        const atdb_times ns = atdb_record_times(record);
        times[0] = atdb_phrase_time(ns.default_ns);
        times[1] = atdb_phrase_time(ns.best_ns);
        times[2] = atdb_phrase_speedup(ns.default_ns, ns.best_ns);
    }
    ATDB_TABLE_ROW(&l->table, listed->hash, listed->kind,
                   atdb_phrase_libraries(problem, record->key->versions).text, times[0].text,
                   times[1].text, times[2].text, atdb_phrase_subject(problem, record).text,
                   listed->banned ? "a ban applies" : "");
}

static atdb_status show(listing *l, const Atdb__ListedRecord *listed, atdb_error *err)
{
    if (l->cli->given[ATDB_OPT_JSON]) {
        atdb_line line = atdb_line_of_record(listed);
        if (l->in_folder)
            atdb_line_set(&line, "shared", json_true());
        return atdb_line_print(&line, err);
    }
    if (l->heading) {
        fputs(l->printed ? "\n" : "", stdout);
        atdb_say(stdout, "%s%s", l->heading, l->in_folder ? ", in the shared folder" : "");
        l->heading = NULL;
    }
    l->printed++;
    add_row(l, listed);
    return ATDB_OK;
}

static void note_if_shared(listing *l, const Atdb__ListedRecord *listed)
{
    const atdb_catalogue *catalogue = &l->shared.catalogue;
    const atdb_kind kind = (atdb_kind)listed->record->key->problem->kind_case;
    atdb_hash hash;
    if (atdb_hash_parse(listed->hash, &hash, NULL) != ATDB_OK)
        return;
    const atdb_catalogue_item *item =
        atdb_catalogue_find(catalogue, listed->record->device, kind, &hash);
    if (item)
        l->daemon_has[item - catalogue->items] = true;
}

static atdb_status list_page(const void *reply, const char **next, void *context, atdb_error *err)
{
    listing *l = context;
    const Atdb__RecordPage *page = reply;
    for (size_t i = 0; i < page->n_results; i++) {
        if (!atdb_list_item_is_whole(page->results[i]))
            continue;
        note_if_shared(l, page->results[i]);
        ATDB_TRY(show(l, page->results[i], err));
    }
    *next = page->next;
    return atdb_text_table_flush(&l->table, err);
}

static void begin_table(listing *l, const char *device, bool in_folder)
{
    l->heading = device;
    l->in_folder = in_folder;
    l->table = (atdb_text_table){.headings = {"HASH", "KIND", "LIBRARIES", ">DEFAULT", ">BEST",
                                              ">SPEED-UP", "PROBLEM", "REMARK"}};
}

static atdb_status list_from_daemon(listing *l, const char *device, atdb_error *err)
{
    begin_table(l, device, false);
    return atdb_cli_each_page(l->cli, device, &l->route, &atdb__record_page__descriptor, list_page,
                              l, err);
}

static atdb_status show_shared(listing *l, const atdb_catalogue_item *item, atdb_arena *arena,
                               atdb_error *err)
{
    atdb_record record;
    atdb_hash_text hash = atdb_hash_format(&item->hash);
    Atdb__ListedRecord listed = ATDB__LISTED_RECORD__INIT;
    ATDB_TRY(atdb_shared_code_read(&l->shared, item, arena, &record, err));
    listed.hash = hash.text;
    listed.kind = (char *)atdb_name_of(&atdb_kind_names, item->kind);
    listed.record = record.message;
    listed.banned = atdb_shared_code_is_banned(&l->shared, &record);
    return show(l, &listed, err);
}

static atdb_status list_from_folder(listing *l, const char *device, atdb_error *err)
{
    const atdb_catalogue *catalogue = &l->shared.catalogue;
    atdb_arena arena = ATDB_ARENA(ATDB_RECORD_ARENA_BYTES);
    atdb_status status = ATDB_OK;
    begin_table(l, device, true);
    for (size_t i = 0; i < catalogue->count && status == ATDB_OK; i++, atdb_arena_reset(&arena))
        if (!l->daemon_has[i] && strcmp(catalogue->items[i].device.text, device) == 0)
            status = show_shared(l, &catalogue->items[i], &arena, err);
    atdb_arena_free(&arena);
    const atdb_status flushed = atdb_text_table_flush(&l->table, status == ATDB_OK ? err : NULL);
    return status == ATDB_OK ? flushed : status;
}

static atdb_status list_device(const Atdb__DeviceSummary *device, void *context, atdb_error *err)
{
    if (device->records)
        ATDB_TRY(list_from_daemon(context, device->device, err));
    return list_from_folder(context, device->device, err);
}

static atdb_status list_all(listing *l, const atdb_filter *filter, atdb_error *err)
{
    atdb_cli *cli = l->cli;
    Atdb__DeviceList *held = NULL;
    ATDB_TRY(atdb_cli_query_filter(cli, &l->route, err));
    ATDB_TRY(atdb_shared_code_open(cli, filter, &l->shared, err));
    l->daemon_has = atdb_arena_alloc(&cli->arena, l->shared.catalogue.count + 1, sizeof(bool));
    if (!l->daemon_has)
        return atdb_fail_nomem(err);
    ATDB_TRY(atdb_shared_code_survey(cli, &l->shared, &held, err));
    return atdb_cli_each_device(cli, held, list_device, l, err);
}

static atdb_status run(atdb_cli *cli, const atdb_list *list, atdb_error *err)
{
    (void)list;
    listing l = {.cli = cli, .route = {"results?limit=500"}};
    atdb_filter filter;
    ATDB_TRY(atdb_cli_filter(cli, &filter, err));
    const atdb_status status = list_all(&l, &filter, err);
    atdb_shared_code_close(cli, &l.shared);
    if (status != ATDB_OK || l.printed || cli->given[ATDB_OPT_JSON])
        return status;
    puts(filter.kinds == ATDB_BIT(ATDB_KIND_BAN)     ? "No bans."
         : filter.kinds == ATDB_BIT(ATDB_KIND_ALIAS) ? "No aliases."
         : filter.terms                              ? "No record matches."
                        : "No results yet. `atdb tune` and `atdb import` add some.");
    return ATDB_OK;
}

const atdb_command atdb_command_list = {
    .name = "list",
    .summary = "list the stored records",
    .details =
        "Lists each device's results, ranges, plans and other records, or those that\n"
        "meet all the flags. A result has the library's default time and the time of what a\n"
        "lookup without limits gets. What --json prints is also a problem list.\n",
    .examples = "  atdb list --device H100 --kind conv --cudnn 9.19.0\n"
                "  atdb list --older-than 90d --json | atdb tune --again -\n",
    .options = ATDB_FILTER_OPTIONS,
    .run = run,
};
