/* atdb misses: what jobs ran untuned, costliest first. */
#include "cli/manage.h"
#include "cli/missed.h"
#include "cli/output/output.h"
#include "cli/output/table.h"
#include "record/convert.h"
#include "record/plan_block.h"

#include <inttypes.h>
#include <string.h>

#define CLEARING_OPTIONS                                                                           \
    (ATDB_TAKES(CUBLASLT) | ATDB_TAKES(CUDNN) | ATDB_TAKES(KIND) | ATDB_TAKES(OLDER_THAN))

static atdb_status print_line(const Atdb__MissedProblem *miss, double share, atdb_error *err)
{
    atdb_list_item item;
    ATDB_TRY(atdb_missed_item(miss, &item, err));
    atdb_line line =
        atdb_line_of_problem(&item, miss->device, miss->hash, atdb_versions_decode(miss->versions));
    atdb_line_number(&line, "count", miss->count);
    if (miss->sizes)
        atdb_line_number(&line, "sizes", miss->sizes);
    if (miss->one_off)
        atdb_line_set(&line, "one_off", json_true());
    atdb_line_set(&line, "share", json_real(share));
    atdb_line_number(&line, "unix_ms", miss->unix_ms);
    atdb_line_text(&line, "libs", miss->libs);
    atdb_line_text(&line, "error", *miss->failure ? miss->failure : miss->refusal);
    return atdb_line_print(&line, err);
}

static atdb_status print_all(bool json, const Atdb__MissList *misses, atdb_text_table *table,
                             atdb_error *err)
{
    double total = 0;
    for (size_t i = 0; i < misses->n_misses; i++)
        total += (double)misses->misses[i]->cost;
    for (size_t i = 0; i < misses->n_misses; i++) {
        const Atdb__MissedProblem *miss = misses->misses[i];
        double share = total > 0 ? (double)miss->cost / total : 0;
        if (json && !atdb_is_plan_block(miss->problem)) /* a problem list has no blocks */
            ATDB_TRY(print_line(miss, share, err));
        else if (!json)
            ATDB_TABLE_ROW(table, atdb_phrase_subject(miss->problem, NULL).text,
                           atdb_phrase_of("%" PRIu64, miss->count).text,
                           atdb_phrase_of("%.1f%%", 100 * share).text, miss->device,
                           atdb_phrase_versions(atdb_versions_decode(miss->versions)).text,
                           *miss->failure ? miss->failure : miss->refusal);
    }
    return ATDB_OK;
}

/* --device is any part of a name, as when listing, so it is matched against the misses' own. */
static atdb_status find_device(atdb_cli *cli, const char **out, atdb_error *err)
{
    Atdb__MissList *misses = NULL;
    ATDB_TRY(atdb_missed_fetch(cli, &misses, err));
    *out = misses->n_misses ? misses->misses[0]->device : cli->given[ATDB_OPT_DEVICE];
    for (size_t i = 1; i < misses->n_misses; i++)
        if (strcmp(misses->misses[i]->device, *out) != 0)
            return atdb_fail(err, ATDB_ERR_INVALID, "--device fits both '%s' and '%s'", *out,
                             misses->misses[i]->device);
    return ATDB_OK;
}

static atdb_status clear(atdb_cli *cli, atdb_error *err)
{
    atdb_path route = {"/v1/misses/clear"};
    const char *device = NULL;
    const Atdb__MissesCleared empty = ATDB__MISSES_CLEARED__INIT;
    Atdb__MissesCleared *cleared = NULL;
    ATDB_TRY(atdb_cli_query_filter(cli, &route, err));
    if (cli->given[ATDB_OPT_DEVICE])
        ATDB_TRY(find_device(cli, &device, err));
    ATDB_TRY(atdb_query_add(&route, "device", device, err));
    const atdb_http_request request = {
        .path = route.text, .body = &empty.base, .reply_type = &atdb__misses_cleared__descriptor};
    ATDB_TRY(atdb_cli_call(cli, &cli->arena, request, &cleared, err));
    if (!cli->given[ATDB_OPT_JSON]) {
        atdb_say(stdout, "Forgot %" PRIu64 " miss%s.", cleared->misses,
                 cleared->misses == 1 ? "" : "es");
        return ATDB_OK;
    }
    atdb_line line = {0};
    atdb_line_number(&line, "cleared", cleared->misses);
    return atdb_line_print(&line, err);
}

static atdb_status run(atdb_cli *cli, const atdb_list *list, atdb_error *err)
{
    (void)list;
    if (cli->given[ATDB_OPT_CLEAR])
        return clear(cli, err);
    if (atdb_cli_given(cli) & CLEARING_OPTIONS)
        return atdb_misuse(cli, err, "a version, --kind and --older-than go with --clear");
    bool json = cli->given[ATDB_OPT_JSON];
    Atdb__MissList *misses = NULL;
    ATDB_TRY(atdb_missed_fetch(cli, &misses, err));
    if (!misses->n_misses)
        atdb_missed_say_none_are_shared(cli);
    if (!json && !misses->n_misses)
        atdb_say(stdout, "There are no misses.");
    atdb_text_table table = {
        .headings = {"PROBLEM", ">CALLS", ">SHARE", "DEVICE", "LIBRARIES", "LAST FAILURE"}};
    atdb_status status = print_all(json, misses, &table, err);
    atdb_status flushed = atdb_text_table_flush(&table, status == ATDB_OK ? err : NULL);
    return status == ATDB_OK ? flushed : status;
}

const atdb_command atdb_command_misses = {
    .name = "misses",
    .summary = "show what jobs ran untuned",
    .details = "Shows the problems that jobs under `atdb run` ran untuned, costliest first. SHARE\n"
               "is an estimate from each one's calls and size. A miss goes once it is tuned,\n"
               "or after 30 days in which jobs reported only others. Problems that differ only in\n"
               "sizes that vary are shown, and tuned, as one range.\n",
    .examples = "  atdb misses\n"
                "  atdb misses --json > job.jsonl    # a problem list\n"
                "  atdb misses --clear --cublaslt 12.8.0\n",
    .operands = ATDB_NO_OPERAND,
    .options = ATDB_TAKES(DEVICE) | ATDB_TAKES(CLEAR) | CLEARING_OPTIONS,
    .run = run,
};
