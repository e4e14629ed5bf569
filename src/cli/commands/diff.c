/* atdb diff: of two maps, which needs no daemon; of a map and the daemon; or of two versions. */
#include "record/diff.h"
#include "base/spool.h"
#include "cli/manage.h"
#include "cli/map_index.h"
#include "cli/output/differences.h"
#include "cli/shared_code.h"

#include <string.h>

typedef struct comparison {
    atdb_cli *cli;
    atdb_differences found;
    atdb_path route;
    atdb_filter filter;
    atdb_map_index maps[2]; /* before and after */
} comparison;

static atdb_status add_page(const void *reply, const char **next, void *context, atdb_error *err)
{
    const Atdb__DifferencePage *page = reply;
    *next = page->next;
    for (size_t i = 0; i < page->n_differences; i++)
        ATDB_TRY(atdb_differences_add(&((comparison *)context)->found, page->differences[i], err));
    return ATDB_OK;
}

static atdb_status compare_device(const Atdb__DeviceSummary *device, void *context, atdb_error *err)
{
    comparison *c = context;
    /* A device that is only an alias would repeat the differences of the device that it names. */
    if (!device->records || (!device->n_versions && !c->cli->given[ATDB_OPT_DEVICE]))
        return ATDB_OK;
    return atdb_cli_each_page(c->cli, device->device, &c->route, &atdb__difference_page__descriptor,
                              add_page, c, err);
}

static atdb_status compare_versions(comparison *c, atdb_error *err)
{
    atdb_cli *cli = c->cli;
    const uint64_t *changes = c->found.changes;
    c->route = (atdb_path){"diff?limit=1000"};
    ATDB_TRY(atdb_cli_query_versions(cli, ATDB_OPT_FROM, &c->route, err));
    ATDB_TRY(atdb_cli_query_versions(cli, ATDB_OPT_TO, &c->route, err));
    ATDB_TRY(atdb_cli_query_filter(cli, &c->route, err));
    Atdb__DeviceList *held = NULL;
    ATDB_TRY(atdb_target_survey(cli, &held, err));
    ATDB_TRY(atdb_cli_each_device(cli, held, compare_device, c, err));
    /* A mistyped version must not pass for an upgrade without regressions. */
    bool no_old = changes[ATDB__DIFFERENCE__CHANGE__ADDED] == c->found.total;
    if (no_old || changes[ATDB__DIFFERENCE__CHANGE__REMOVED] == c->found.total)
        return atdb_fail(err, ATDB_MISS,
                         "there are no results for %s to compare; see `atdb devices`",
                         cli->given[no_old ? ATDB_OPT_FROM : ATDB_OPT_TO]);
    return ATDB_OK;
}

static atdb_status read_file(atdb_cli *cli, const char *name, atdb_map_index *out, atdb_error *err)
{
    FILE *file = NULL;
    cli->file = name;
    ATDB_TRY(atdb_cli_open_file(cli, &file, err));
    atdb_status status = atdb_spool_if_stream(&file, err);
    if (status == ATDB_OK)
        status = atdb_map_index_read(out, file, err);
    fclose(file);
    if (status != ATDB_OK)
        atdb_error_prefix(err, "%s", atdb_cli_file_name(cli));
    return status;
}

static atdb_status add_shared_code(atdb_cli *cli, uint32_t kinds, FILE **spool, atdb_error *err)
{
    atdb_shared_code code;
    atdb_status status = atdb_shared_code_open(cli, &(atdb_filter){.kinds = kinds}, &code, err);
    if (status == ATDB_OK && code.catalogue.count)
        status = atdb_shared_code_add_to_export(&code, NULL, &atdb_format_map, spool,
                                                &(uint64_t){0}, err);
    atdb_shared_code_close(cli, &code);
    return status;
}

static atdb_status read_daemon(atdb_cli *cli, uint32_t kinds, atdb_map_index *out, atdb_error *err)
{
    FILE *spool = NULL;
    ATDB_TRY(atdb_spool_open(&spool, err));
    const atdb_http_request request = {.path = "/v1/export", .download = spool};
    atdb_status status = atdb_cli_call(cli, &cli->arena, request, NULL, err);
    if (status == ATDB_OK)
        status = add_shared_code(cli, kinds, &spool, err);
    if (status == ATDB_OK && (status = atdb_spool_rewind(spool, err)) == ATDB_OK)
        status = atdb_map_index_read(out, spool, err);
    atdb_spool_close(&spool);
    return status;
}

static bool is_wanted(const comparison *c, const atdb_diff_side *side)
{
    const char *device = c->cli->given[ATDB_OPT_DEVICE];
    return side->record && (!device || strcasestr(side->record->device, device)) &&
           atdb_filter_passes(&c->filter, side->record, &side->hash);
}

static atdb_status compare_next(comparison *c, atdb_arena *arena, atdb_error *err)
{
    int order = atdb_map_index_compare(&c->maps[0], &c->maps[1]);
    const bool has_key[2] = {order <= 0, order >= 0};
    atdb_diff_side sides[2] = {{0}};
    Atdb__Difference *difference = NULL;
    for (size_t i = 0; i < 2; i++) {
        Atdb__Record *record = NULL;
        if (has_key[i])
            ATDB_TRY(atdb_map_index_take(&c->maps[i], arena, &record, &sides[i].hash, err));
        sides[i].record = record;
    }
    if (!is_wanted(c, &sides[0]) && !is_wanted(c, &sides[1]))
        return ATDB_OK;
    ATDB_TRY(atdb_diff_records(arena, sides[0], sides[1], &difference, err));
    return atdb_differences_add(&c->found, difference, err);
}

static atdb_status compare_maps(comparison *c, atdb_error *err)
{
    atdb_cli *cli = c->cli;
    const atdb_map_index *maps = c->maps;
    if (cli->given[ATDB_OPT_FROM] || cli->given[ATDB_OPT_TO])
        return atdb_misuse(cli, err, "give maps or --from and --to, not both");
    if (cli->word_count > 2)
        return atdb_misuse(cli, err, "diff takes two maps, so '%.200s' is one too many",
                           cli->words[2]);
    if (cli->word_count == 2 && strcmp(cli->words[0], "-") == 0 && strcmp(cli->words[1], "-") == 0)
        return atdb_misuse(cli, err, "only one of the maps can be standard input");
    ATDB_TRY(atdb_cli_filter(cli, &c->filter, err));
    ATDB_TRY(read_file(cli, cli->words[0], &c->maps[0], err));
    ATDB_TRY(cli->word_count == 2 ? read_file(cli, cli->words[1], &c->maps[1], err)
                                  : read_daemon(cli, c->filter.kinds, &c->maps[1], err));
    atdb_arena arena = ATDB_ARENA(ATDB_HTTP_ARENA_BYTES);
    atdb_status status = ATDB_OK;
    while (status == ATDB_OK &&
           (atdb_sorter_peek(&maps[0].sorter) || atdb_sorter_peek(&maps[1].sorter))) {
        atdb_arena_reset(&arena);
        status = compare_next(c, &arena, err);
    }
    atdb_arena_free(&arena);
    return status;
}

static atdb_status run(atdb_cli *cli, const atdb_list *unused, atdb_error *err)
{
    (void)unused;
    comparison c = {.cli = cli, .found.cli = cli};
    if (!cli->word_count && !cli->given[ATDB_OPT_FROM] && !cli->given[ATDB_OPT_TO])
        return atdb_misuse(cli, err, "diff needs two maps, or --from and --to");
    atdb_status status = cli->word_count ? compare_maps(&c, err) : compare_versions(&c, err);
    atdb_map_index_free(&c.maps[0]);
    atdb_map_index_free(&c.maps[1]);
    return atdb_differences_end(&c.found, status, err);
}

const atdb_command atdb_command_diff = {
    .name = "diff",
    .summary = "show changed winners and regressions between two maps or versions",
    .details =
        "Compares two maps, one map with what the daemon holds now, or the daemon's results for\n"
        "two library versions. A map may be JSON Lines of records. A problem has regressed if it\n"
        "lost its answer, or is slower by over 3% and over twice the spreads. Times are compared\n"
        "only if one host measured both.\n",
    .examples = "  atdb diff march.atdb april.atdb\n"
                "  atdb diff --from 9.14.0 --to 9.19.0 --device H100 --strict\n",
    .words = " [OLD [NEW]]",
    .options = ATDB_TAKES(DEVICE) | ATDB_TAKES(LIBRARY) | ATDB_TAKES(KIND) | ATDB_TAKES(FROM) |
               ATDB_TAKES(TO) | ATDB_TAKES(ALL) | ATDB_TAKES(STRICT),
    .run = run,
};
