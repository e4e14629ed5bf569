/* atdb retune: gathers the problems of an old version, and tunes them as atdb tune would. */
#include "cli/jobs.h"
#include "cli/manage.h"
#include "cli/output/table.h"

typedef struct retuning {
    atdb_list problems;
    Atdb__Retuning *first; /* page, which says what they are tuned for */
} retuning;

static atdb_status add_page(retuning *r, const Atdb__Retuning *page, atdb_error *err)
{
    for (size_t i = 0; i < page->n_problems; i++) {
        atdb_list_item item = {.name = "", .count = 1};
        ATDB_TRY(atdb_problem_decode(page->problems[i], &item.problem, err));
        ATDB_TRY(atdb_list_add(&r->problems, &item, err));
    }
    return ATDB_OK;
}

static atdb_status gather(atdb_cli *cli, retuning *r, atdb_error *err)
{
    Atdb__TuneOptions options = atdb_jobs_options(cli);
    Atdb__TuneRequest body = ATDB__TUNE_REQUEST__INIT;
    atdb_path base = {"/v1/retune?dry_run=1"};
    atdb_filter checked;
    body.options = &options;
    ATDB_TRY(atdb_cli_filter(cli, &checked, err));
    ATDB_TRY(atdb_cli_query_versions(cli, ATDB_OPT_FROM, &base, err));
    ATDB_TRY(atdb_query_add(&base, "library", cli->given[ATDB_OPT_LIBRARY], err));
    ATDB_TRY(atdb_query_add(&base, "kind", cli->given[ATDB_OPT_KIND], err));
    ATDB_TRY(atdb_jobs_describe(cli, &body, err));
    for (Atdb__Retuning *page = NULL; !page || *page->next;) {
        atdb_path route = base;
        ATDB_TRY(atdb_query_add(&route, "after", page ? page->next : NULL, err));
        const atdb_http_request request = {
            .path = route.text, .body = &body.base, .reply_type = &atdb__retuning__descriptor};
        ATDB_TRY(atdb_cli_call(cli, &cli->arena, request, &page, err));
        ATDB_TRY(add_page(r, page, err));
        r->first = r->first ? r->first : page;
    }
    return ATDB_OK;
}

static atdb_status preview(const atdb_cli *cli, const retuning *r, atdb_error *err)
{
    const atdb_versions versions = atdb_versions_decode(r->first->versions);
    for (size_t i = 0; i < r->problems.count; i++) {
        const atdb_list_item *item = &r->problems.items[i];
        if (cli->given[ATDB_OPT_JSON]) {
            atdb_line line = atdb_line_of_problem(item, r->first->device, NULL, versions);
            ATDB_TRY(atdb_line_print(&line, err));
        } else {
            atdb_say(stdout, "%s", atdb_phrase_problem(&item->problem).text);
        }
    }
    if (!cli->given[ATDB_OPT_JSON])
        atdb_say(stdout, "Would tune %s on %s with %s%s.",
                 atdb_phrase_count(r->problems.count, "problem").text, r->first->device,
                 atdb_phrase_versions(versions).text,
                 cli->given[ATDB_OPT_AGAIN] ? "" : ", but for any already tuned with that");
    return ATDB_OK;
}

/* --to says the same as the flags of atdb tune, which is what reads them. */
static atdb_status take_new_versions(atdb_cli *cli, atdb_error *err)
{
    atdb_versions to;
    atdb_error cause;
    if (!cli->given[ATDB_OPT_TO])
        return ATDB_OK;
    if (atdb_versions_parse(cli->given[ATDB_OPT_TO], &to, &cause) != ATDB_OK)
        return atdb_misuse(cli, err, "--to: %s", cause.message);
    cli->values[ATDB_OPT_CUBLASLT] = to.cublaslt;
    cli->values[ATDB_OPT_CUDNN] = to.cudnn;
    cli->values[ATDB_OPT_CUDA_MAJOR] = to.cuda_major;
    return ATDB_OK;
}

static atdb_status run(atdb_cli *cli, const atdb_list *unused, atdb_error *err)
{
    (void)unused;
    retuning r = {0};
    ATDB_TRY(take_new_versions(cli, err));
    atdb_status status = gather(cli, &r, err);
    if (status == ATDB_OK)
        status = cli->given[ATDB_OPT_DRY_RUN] ? preview(cli, &r, err)
                                              : atdb_command_tune.run(cli, &r.problems, err);
    atdb_list_free(&r.problems);
    return status;
}

const atdb_command atdb_command_retune = {
    .name = "retune",
    .summary = "tune an old library version's problems with a new one",
    .details =
        "Tunes each problem or range that has a result for the old versions, with the daemon's\n"
        "first library set or the one that --to or --libs names. The old results stay, and go on\n"
        "serving jobs that have the old libraries. `atdb diff` then compares the two.\n",
    .examples = "  atdb retune --from 9.14.0 --libs new-env/.venv\n"
                "  atdb retune --from 13.0.0 --to 13.1.0 --library cublaslt --dry-run\n",
    .options = ATDB_TAKES(DEVICE) | ATDB_TAKES(FROM) | ATDB_TAKES(TO) | ATDB_TAKES(LIBS) |
               ATDB_TAKES(LIBRARY) | ATDB_TAKES(KIND) | ATDB_TAKES(EFFORT) | ATDB_TAKES(BUDGET) |
               ATDB_TAKES(AGAIN) | ATDB_TAKES(SHARE_GPU) | ATDB_TAKES(NO_WAIT) |
               ATDB_TAKES(DRY_RUN),
    .changes_records = true,
    .run = run,
};
