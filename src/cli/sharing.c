#include "cli/sharing.h"

#include "cli/missed.h"
#include "cli/output/output.h"
#include "run/shared/checks.h"
#include "run/shared/reports.h"
#include "run/shared/results.h"

atdb_status atdb_cli_check_sharing(atdb_cli *cli, atdb_error *err)
{
    const char *path = cli->given[ATDB_OPT_SHARED_DIR];
    if (path && !*path)
        return atdb_misuse(cli, err, "--shared-dir is empty");
    const atdb_status status =
        atdb_trust_parse(cli->given[ATDB_OPT_TRUST], &cli->arena, &cli->trust, err);
    /* One image may lack a user whom another has, which is no reason to fail a job. */
    if (status == ATDB_ERR_INVALID && cli->command->operands == ATDB_JOB)
        atdb_say(stderr, "atdb: --trust: %s; the job runs without that writer", err->message);
    else if (status != ATDB_OK)
        return atdb_misuse(cli, err, "--trust: %s", err->message);
    return ATDB_OK;
}

atdb_shared_options atdb_cli_shared_options(const atdb_cli *cli)
{
    return (atdb_shared_options){cli->given[ATDB_OPT_SHARED_DIR],
                                 cli->given[ATDB_OPT_SHARED_SIZE]
                                     ? cli->values[ATDB_OPT_SHARED_SIZE]
                                     : ATDB_DEFAULT_SHARED_BYTES,
                                 &cli->trust};
}

atdb_status atdb_cli_blame_folder(atdb_status status, atdb_error *err)
{
    if (status != ATDB_OK)
        atdb_error_prefix(err, "the shared folder");
    return status;
}

void atdb_cli_say_passed_over(const atdb_cli *cli, atdb_passed_over passed_over)
{
    static atdb_passed_over said;
    const char *folder = cli->given[ATDB_OPT_SHARED_DIR];
    atdb_error why;
    if (!said.has_untrusted && atdb_passed_over_check_trust(&passed_over, folder, &why) != ATDB_OK)
        atdb_say(stderr, "atdb: %s", why.message);
    if (!*said.damaged.text && atdb_passed_over_check_damage(&passed_over, folder, &why) != ATDB_OK)
        atdb_say(stderr, "atdb: %s", why.message);
    atdb_passed_over_merge(&said, &passed_over);
}

atdb_status atdb_cli_pull_shared(atdb_cli *cli, atdb_error *err)
{
    const atdb_shared_options shared = atdb_cli_shared_options(cli);
    /* If this fails, so will the change. */
    if (!shared.path && cli->daemon_is_private && cli->command->changes_records)
        (void)atdb_shared_results_join(NULL, cli->http, &(atdb_error){0});
    if (!shared.path || !cli->daemon_is_private)
        return ATDB_OK;
    atdb_shared_results results = {0};
    const atdb_status status = atdb_shared_results_pull(&shared, cli->http, &results, err);
    atdb_cli_say_passed_over(cli, results.passed_over);
    return atdb_cli_blame_folder(status, err);
}

atdb_status atdb_cli_pull_shared_reports(atdb_cli *cli, atdb_error *err)
{
    const atdb_shared_options shared = atdb_cli_shared_options(cli);
    if (!shared.path || !cli->daemon_is_private)
        return ATDB_OK;
    return atdb_cli_blame_folder(atdb_shared_reports_pull(&shared, cli->http, err), err);
}

void atdb_cli_recall_shared_checks(const atdb_cli *cli, const Atdb__MissList *misses)
{
    const atdb_shared_options shared = atdb_cli_shared_options(cli);
    if (shared.path && cli->daemon_is_private)
        (void)atdb_shared_checks_recall(&shared, misses, NULL);
}

static atdb_status push_checks(atdb_cli *cli, const atdb_shared_options *shared, atdb_error *err)
{
    Atdb__MissList *misses = NULL;
    ATDB_TRY(atdb_missed_fetch_singly(cli, &misses, err));
    return atdb_shared_checks_add(shared, misses, err);
}

/* Plans go first, so that no job is given a winner without its plan. */
static atdb_status push_records(atdb_cli *cli, const atdb_shared_options *shared, atdb_error *err)
{
    atdb_packs packs = ATDB_PACKS(shared);
    const atdb_status status = atdb_packs_push(&packs, cli->http, err);
    atdb_packs_free(&packs);
    ATDB_TRY(status);
    return atdb_shared_results_push(shared, cli->http, &(atdb_shared_results){0}, err);
}

atdb_status atdb_cli_push_shared(atdb_cli *cli, atdb_error *err)
{
    const atdb_shared_options shared = atdb_cli_shared_options(cli);
    if (!shared.path || !cli->daemon_is_private)
        return ATDB_OK;
    atdb_status status = push_records(cli, &shared, err);
    if (status == ATDB_OK)
        status = push_checks(cli, &shared, err);
    return atdb_cli_blame_folder(status, err);
}

void atdb_cli_share_finding(atdb_cli *cli)
{
    const atdb_shared_options shared = atdb_cli_shared_options(cli);
    if (shared.path && cli->daemon_is_private)
        (void)push_records(cli, &shared, &(atdb_error){0});
}

atdb_status atdb_cli_import_shared(atdb_cli *cli, FILE *file, atdb_error *err)
{
    const atdb_shared_options shared = atdb_cli_shared_options(cli);
    atdb_pack_import terms = {.trust_plans = cli->given[ATDB_OPT_TRUST_PLANS] != NULL,
                              .restore = cli->given[ATDB_OPT_RESTORE] != NULL,
                              .deletions = cli->given[ATDB_OPT_DELETIONS] != NULL};
    if (!shared.path || !cli->daemon_is_private || !(terms.trust_plans || terms.deletions))
        return ATDB_OK;
    atdb_packs packs = ATDB_PACKS(&shared);
    const atdb_status status = atdb_packs_import(&packs, file, &terms, err);
    if (terms.stay_deleted)
        atdb_say(
            stderr,
            "atdb: the shared folder has deleted %s of the file, which --restore would bring back",
            atdb_phrase_count(terms.stay_deleted, "record").text);
    atdb_packs_free(&packs);
    return atdb_cli_blame_folder(status, err);
}

atdb_status atdb_cli_delete_shared(atdb_cli *cli, atdb_pack_deletion *deletion, atdb_error *err)
{
    const atdb_shared_options shared = atdb_cli_shared_options(cli);
    if (!shared.path)
        return ATDB_OK;
    atdb_packs packs = ATDB_PACKS(&shared);
    const atdb_status status = atdb_packs_delete(&packs, deletion, err);
    atdb_cli_say_passed_over(cli, atdb_packs_passed_over(&packs));
    atdb_packs_free(&packs);
    return atdb_cli_blame_folder(status, err);
}
