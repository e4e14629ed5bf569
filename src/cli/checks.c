#include "cli/checks.h"

#include "cli/local.h"
#include "cli/output/output.h"
#include "cli/sharing.h"
#include "client/fetch.h"
#include "record/wrong_defaults.h"

/* For a miss whose check did not pass, and that has a result instead. */
static void say_why_tuned(atdb_cli *cli, const Atdb__MissedProblem *miss)
{
    atdb_key key;
    atdb_error why;
    Atdb__Answer *answer = NULL;
    if (atdb_key_of_problem(&cli->arena, atdb_versions_decode(miss->versions), miss->problem, &key,
                            NULL) != ATDB_OK ||
        atdb_fetch_record(cli->http, &cli->arena, miss->device, &key, atdb_cli_timeout_ms(cli),
                          &answer, &why) != ATDB_OK ||
        !answer->record || answer->record->body_case != ATDB__RECORD__BODY_RESULT)
        return;
    if (atdb_default_is_wrong(answer->record)) {
        atdb_say(stderr, "atdb: WRONG DEFAULT: %s %s",
                 atdb_wrong_default_notice_of(answer->record).text,
                 atdb_wrong_default_remedy(answer->record));
        atdb_cli_share_finding(cli);
    } else if (atdb_check_picks_ran(answer->record, &why) != ATDB_OK) {
        atdb_say(stderr, "atdb: %s: %s", atdb_phrase_subject(miss->problem, NULL).text,
                 why.message);
    }
}

/* Any other miss is tuned next, and a failure is reported then. */
static bool is_only_checked(const Atdb__MissedProblem *miss)
{
    return miss->check_only || miss->one_off;
}

static void say_unchecked(size_t count, const char *why)
{
    if (count)
        atdb_say(stderr, "atdb: the library's own pick went unchecked for %s: %s",
                 atdb_phrase_count(count, "problem").text, why);
}

static void say_outcomes(atdb_cli *cli, const atdb_group *group, const atdb_jobs *jobs,
                         bool is_local)
{
    Atdb__MissedProblem *const *miss = group->misses;
    size_t failed = 0;
    const char *why = NULL;
    for (size_t j = 0; j < jobs->count; j++) {
        for (size_t i = 0; i < jobs->jobs[j]->n_items; i++, miss++) {
            const Atdb__JobItem *item = jobs->jobs[j]->items[i];
            /* A local check has said its findings already. */
            if (item->default_is_wrong ? !is_local : item->time_ns && !item->already_tuned)
                say_why_tuned(cli, *miss);
            if (item->state == ATDB__JOB_STATE__FAILED && is_only_checked(*miss) && !failed++)
                why = item->error;
        }
    }
    say_unchecked(failed, why);
}

static atdb_status check_group(atdb_cli *cli, const atdb_group *group, bool is_local,
                               atdb_error *err)
{
    atdb_jobs jobs = {0};
    atdb_error why;
    if ((is_local ? atdb_local_tune : atdb_jobs_submit)(cli, group, &jobs, &why) != ATDB_OK) {
        size_t left = 0;
        for (size_t i = 0; i < group->list.count; i++)
            left += !group->misses[i]->checked && is_only_checked(group->misses[i]);
        say_unchecked(left, why.message);
        return ATDB_OK;
    }
    if (cli->given[ATDB_OPT_NO_WAIT])
        return ATDB_OK;
    if (!is_local)
        ATDB_TRY(atdb_jobs_await(cli, &jobs, err));
    say_outcomes(cli, group, &jobs, is_local);
    return ATDB_OK;
}

atdb_status atdb_check_misses(atdb_cli *cli, Atdb__MissList *misses, bool is_local,
                              bool follows_job, atdb_error *err)
{
    atdb_cli_recall_shared_checks(cli, misses);
    const size_t all = misses->n_misses;
    misses->n_misses = 0;
    for (size_t i = 0; i < all; i++)
        if (!misses->misses[i]->checked && !misses->misses[i]->default_is_wrong)
            misses->misses[misses->n_misses++] = misses->misses[i];

    atdb_status status = ATDB_OK;
    while (status == ATDB_OK && misses->n_misses) {
        atdb_group group = {.check_only = true, .follows_job = follows_job};
        status = atdb_missed_take_group(&cli->arena, misses, &group, err);
        if (status == ATDB_OK)
            status = check_group(cli, &group, is_local, err);
        atdb_list_free(&group.list);
    }
    return status;
}
