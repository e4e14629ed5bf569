/* atdb lookup: the stored answer to each problem, or why there is none. */
#include "cli/output/output.h"
#include "cli/output/table.h"
#include "cli/target.h"
#include "client/fetch.h"
#include "problem/range.h"

typedef struct lookup {
    atdb_cli *cli;
    atdb_target target;
    atdb_limits limits;
    atdb_text_table table;
    size_t hits;
} lookup;

static const char *why_missed(const atdb_found *found, const Atdb__Answer *answer)
{
    return found->miss == ATDB_MISS_UNKNOWN_RECIPE ? "every candidate needs a newer atdb"
                                                   : answer->why;
}

static atdb_status print_line(const lookup *l, const atdb_list_item *item,
                              const Atdb__Answer *answer, const atdb_found *found, atdb_error *err)
{
    atdb_line line =
        atdb_line_of_problem(item, l->target.device.text, answer->hash, l->target.versions);
    atdb_line_set(&line, "hit", json_boolean(found->miss == ATDB_HIT));
    if (found->miss == ATDB_HIT) {
        atdb_line_times(&line, found->default_time_ns, found->winner.time_ns);
        atdb_line_candidate(&line, &found->winner);
        atdb_line_text(&line, "range", answer->range);
    } else {
        atdb_line_text(&line, "miss", atdb_miss_name(found->miss));
        atdb_line_text(&line, "why", why_missed(found, answer));
    }
    return atdb_line_print(&line, err);
}

static atdb_phrase memory_of(const atdb_found *found)
{
    atdb_phrase workspace = atdb_phrase_bytes(found->winner.workspace_bytes);
    if (!found->winner.scratch_bytes)
        return workspace;
    return atdb_phrase_of("%s + %s scratch", workspace.text,
                          atdb_phrase_bytes(found->winner.scratch_bytes).text);
}

static atdb_status show(lookup *l, const atdb_list_item *item, const Atdb__Answer *answer,
                        atdb_error *err)
{
    const atdb_found found = atdb_found_of(answer, item->problem.kind, &l->limits);
    l->hits += found.miss == ATDB_HIT;
    if (l->cli->given[ATDB_OPT_JSON])
        return print_line(l, item, answer, &found, err);
    atdb_phrase problem = atdb_phrase_problem(&item->problem);
    if (found.miss == ATDB_HIT)
        ATDB_TABLE_ROW(
            &l->table, item->name, problem.text, atdb_phrase_time(found.default_time_ns).text,
            atdb_phrase_time(found.winner.time_ns).text,
            atdb_phrase_speedup(found.default_time_ns, found.winner.time_ns).text,
            memory_of(&found).text,
            atdb_phrase_of("%s%s", found.recipe, *answer->range ? " (from a range)" : "").text);
    else
        ATDB_TABLE_ROW(
            &l->table, item->name, problem.text, "", "", "", "",
            atdb_phrase_of("miss (%s): %s", atdb_miss_name(found.miss), why_missed(&found, answer))
                .text);
    return ATDB_OK;
}

static atdb_status look_up_batch(lookup *l, const atdb_list_item *items, size_t left,
                                 atdb_error *err)
{
    atdb_fetch fetch = {.device = l->target.device.text,
                        .versions = l->target.versions,
                        .limits = &l->limits,
                        .timeout_ms = atdb_cli_timeout_ms(l->cli)};
    for (; fetch.count < left && fetch.count < ATDB_LOOKUP_BATCH; fetch.count++)
        fetch.problems[fetch.count] = &items[fetch.count].problem;
    atdb_arena arena = ATDB_ARENA(ATDB_HTTP_ARENA_BYTES);
    Atdb__LookupResponse *reply = NULL;
    atdb_status status = atdb_fetch_answers(l->cli->http, &arena, &fetch, &reply, err);
    for (size_t i = 0; status == ATDB_OK && i < fetch.count; i++)
        status = show(l, &items[i], reply->answers[i], err);
    atdb_arena_free(&arena);
    return status;
}

static atdb_status run(atdb_cli *cli, const atdb_list *list, atdb_error *err)
{
    lookup l = {.cli = cli,
                .limits = atdb_cli_limits(cli),
                .table.headings = {"NAME", "PROBLEM", ">DEFAULT", ">BEST", ">SPEED-UP",
                                   ">WORKSPACE", "ANSWER"}};
    for (size_t i = 0; i < list->count; i++)
        if (atdb_range_axes(&list->items[i].problem))
            return atdb_fail(err, ATDB_ERR_INVALID,
                             "%s is a range, whose answer differs by size; look up one size, or "
                             "see `atdb explain`",
                             atdb_phrase_problem(&list->items[i].problem).text);
    ATDB_TRY(atdb_cli_connect(cli, err));
    ATDB_TRY(atdb_target_choose(cli, list, &l.target, err));
    atdb_status status = ATDB_OK;
    for (size_t at = 0; status == ATDB_OK && at < list->count; at += ATDB_LOOKUP_BATCH)
        status = look_up_batch(&l, list->items + at, list->count - at, err);
    atdb_status printing = atdb_text_table_flush(&l.table, status == ATDB_OK ? err : NULL);
    ATDB_TRY(status);
    ATDB_TRY(printing);
    if (!cli->given[ATDB_OPT_JSON])
        atdb_say(stdout, "%zu of %zu found for %s with %s.", l.hits, list->count,
                 l.target.device.text, atdb_phrase_versions(l.target.versions).text);
    if (cli->given[ATDB_OPT_STRICT] && l.hits < list->count)
        return atdb_fail(err, ATDB_MISS, "%zu of %zu missed", list->count - l.hits, list->count);
    return ATDB_OK;
}

const atdb_command atdb_command_lookup = {
    .name = "lookup",
    .summary = "show the stored answer to each problem",
    .details =
        "Shows the stored answer to each problem, or why there is none; a miss is no failure.\n"
        "It asks for this host's GPU and libraries unless flags name others. Where this host has\n"
        "none, it asks for those that the daemon tunes with.\n",
    .examples = "  atdb lookup shapes.csv --device H100 --cublaslt 13.1.0\n"
                "  atdb lookup --m 1024 --n 1024 --k 1024 --dtype bf16 --workspace 1MiB\n",
    .operands = ATDB_PROBLEMS,
    .options = ATDB_TARGET_OPTIONS | ATDB_TAKES(WORKSPACE) | ATDB_TAKES(SCRATCH) |
               ATDB_TAKES(DETERMINISTIC) | ATDB_TAKES(ALLOW) | ATDB_TAKES(FORBID) |
               ATDB_TAKES(STRICT),
    .run = run,
};
