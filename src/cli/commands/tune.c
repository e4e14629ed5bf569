/* atdb tune: has the daemon tune a list, and reports what that gained. */
#include "cli/jobs.h"
#include "cli/local.h"
#include "cli/missed.h"
#include "cli/output.h"
#include "cli/table.h"
#include "record/convert.h"

#include <math.h>

typedef struct tally {
    atdb_table table;
    size_t failed, compared;
    double log_speedups;
} tally;

static const char *outcome_of(const Atdb__JobItem *result)
{
    if (result->state == ATDB__JOB_STATE__FAILED)
        return "failed";
    return result->time_ns ? "tuned" : "unsupported";
}

static atdb_status print_line(const Atdb__Job *job, const atdb_listed *item,
                              const Atdb__JobItem *result, atdb_error *err)
{
    atdb_line line =
        atdb_line_of_problem(item, job->device, result->hash, atdb_versions_decode(job->versions));
    atdb_line_text(&line, "outcome", outcome_of(result));
    atdb_line_set(&line, "already_tuned", json_boolean(result->already_tuned));
    atdb_line_times(&line, result->default_time_ns, result->time_ns);
    atdb_line_text(&line, "error", result->error);
    return atdb_line_print(&line, err);
}

static void add_row(tally *t, const atdb_listed *item, const Atdb__JobItem *result)
{
    char remark[1100] = "";
    if (result->state == ATDB__JOB_STATE__FAILED)
        atdb_append(remark, sizeof remark, "failed: %s", result->error);
    else if (!result->time_ns)
        atdb_append(remark, sizeof remark, "no candidate can be served");
    else if (!result->default_time_ns)
        atdb_append(remark, sizeof remark,
                    "the library's own pick failed verification or is banned");
    if (result->already_tuned)
        atdb_append(remark, sizeof remark, "%salready tuned", *remark ? "; " : "");
    ATDB_TABLE_ROW(&t->table, item->name, atdb_phrase_problem(&item->problem).text,
                   atdb_phrase_time(result->default_time_ns).text,
                   atdb_phrase_time(result->time_ns).text,
                   atdb_phrase_speedup(result->default_time_ns, result->time_ns).text, remark);
    if (result->time_ns && result->default_time_ns) {
        t->log_speedups += log((double)result->default_time_ns / (double)result->time_ns);
        t->compared++;
    }
}

static atdb_status print_table(tally *t, const Atdb__Job *job, atdb_error *err)
{
    ATDB_TRY(atdb_table_flush(&t->table, err));
    if (t->compared)
        atdb_say(stdout, "Speed-up, geometric mean of %s: %.3fx on %s with %s.",
                 atdb_phrase_count(t->compared, "problem").text,
                 exp(t->log_speedups / (double)t->compared), job->device,
                 atdb_phrase_versions(atdb_versions_decode(job->versions)).text);
    return ATDB_OK;
}

static atdb_status report(bool json, const atdb_list *list, const atdb_jobs *jobs, atdb_error *err)
{
    tally t = {.table.headings = {"NAME", "PROBLEM", ">DEFAULT", ">BEST", ">SPEED-UP", "REMARK"}};
    const atdb_listed *item = list->items;
    const char *first_error = "";
    for (size_t j = 0; j < jobs->count; j++) {
        for (size_t i = 0; i < jobs->jobs[j]->n_items; i++, item++) {
            const Atdb__JobItem *result = jobs->jobs[j]->items[i];
            if (result->state == ATDB__JOB_STATE__FAILED && !t.failed++)
                first_error = result->error;
            if (json)
                ATDB_TRY(print_line(jobs->jobs[j], item, result, err));
            else
                add_row(&t, item, result);
        }
    }
    ATDB_TRY(print_table(&t, jobs->jobs[0], err));
    if (t.failed)
        return atdb_fail(err, ATDB_ERR_VENDOR, "%zu of %s could not be tuned; the first: %s",
                         t.failed, atdb_phrase_count(list->count, "problem").text, first_error);
    return ATDB_OK;
}

static atdb_status print_receipt(bool json, const Atdb__Job *job, atdb_error *err)
{
    if (!json) {
        atdb_say(stdout, "Job %s: %s for %s, %u finished.", job->id,
                 atdb_phrase_count(job->total, "problem").text, job->device, job->finished);
        return ATDB_OK;
    }
    atdb_line line = {0};
    atdb_line_text(&line, "job", job->id);
    atdb_line_text(&line, "device", job->device);
    atdb_line_versions(&line, atdb_versions_decode(job->versions));
    atdb_line_number(&line, "total", job->total);
    atdb_line_number(&line, "finished", job->finished);
    return atdb_line_print(&line, err);
}

/* `like` is NULL unless the list is a group of misses. */
static atdb_status tune(atdb_cli *cli, const atdb_list *list, const Atdb__MissedProblem *like,
                        atdb_error *err)
{
    bool json = cli->given[ATDB_OPT_JSON];
    atdb_jobs jobs;
    if (cli->given[ATDB_OPT_LOCAL]) {
        ATDB_TRY(atdb_local_tune(cli, list, like, &jobs, err));
        return report(json, list, &jobs, err);
    }
    ATDB_TRY(atdb_jobs_submit(cli, list, like, &jobs, err));
    if (cli->given[ATDB_OPT_NO_WAIT]) {
        for (size_t i = 0; i < jobs.count; i++)
            ATDB_TRY(print_receipt(json, jobs.jobs[i], err));
        return ATDB_OK;
    }
    ATDB_TRY(atdb_jobs_await(cli, &jobs, err));
    return report(json, list, &jobs, err);
}

static void advise_local(atdb_error *err)
{
    atdb_append(err->message, sizeof err->message,
                ". Or tune them beside the job, with `atdb tune --local --misses`");
}

/* One group's failure does not keep the others from being tuned. Those of other GPUs and libraries
 * than the ones here are no failure of --local, unless there are only those. */
static atdb_status tune_groups(atdb_cli *cli, Atdb__MissList *misses, atdb_error *err)
{
    atdb_status outcome = ATDB_OK;
    bool any_tuned = false;
    while (misses->n_misses) {
        atdb_list list = {0};
        atdb_error failure;
        const Atdb__MissedProblem *like = NULL;
        atdb_status status = atdb_missed_take_group(misses, &list, &like, &failure);
        if (status == ATDB_OK)
            status = tune(cli, &list, like, &failure);
        else
            misses->n_misses = 0;
        any_tuned |= status == ATDB_OK;
        if (status == ATDB_ERR_UNAVAILABLE && !cli->given[ATDB_OPT_LOCAL])
            advise_local(&failure);
        if (status != ATDB_OK && (outcome != ATDB_OK || status == ATDB_MISS))
            atdb_say(stderr, "atdb: left %s: %s", atdb_phrase_count(list.count, "problem").text,
                     failure.message);
        else if (status != ATDB_OK)
            outcome = atdb_fail(err, status, "%s", failure.message);
        atdb_list_free(&list);
    }
    if (outcome == ATDB_OK && !any_tuned)
        return atdb_fail(err, ATDB_ERR_UNAVAILABLE, "none of the misses can be tuned here");
    return outcome;
}

static atdb_status check_flags(atdb_cli *cli, atdb_error *err)
{
    bool local = cli->given[ATDB_OPT_LOCAL];
    bool names_versions = cli->given[ATDB_OPT_CUBLASLT] || cli->given[ATDB_OPT_CUDNN] ||
                          cli->given[ATDB_OPT_CUDA_MAJOR];
    if (local && cli->given[ATDB_OPT_NO_WAIT])
        return atdb_misuse(cli, err, "--local does the work itself, and cannot take --no-wait");
    if (names_versions && (local || cli->given[ATDB_OPT_MISSES]))
        return atdb_misuse(
            cli, err, "with --local or --misses, name libraries with --libs and not by version");
    return ATDB_OK;
}

static atdb_status run(atdb_cli *cli, const atdb_list *list, atdb_error *err)
{
    ATDB_TRY(check_flags(cli, err));
    cli->needs_daemon = list->count || cli->given[ATDB_OPT_LOCAL];
    if (list->count)
        return tune(cli, list, NULL, err);
    Atdb__MissList *misses = NULL;
    if (cli->given[ATDB_OPT_MISSES])
        ATDB_TRY(atdb_missed_fetch(cli, &misses, err));
    if (misses && misses->n_misses)
        return tune_groups(cli, misses, err);
    if (!cli->given[ATDB_OPT_JSON])
        atdb_say(stdout, "There are no %s to tune.", misses ? "misses" : "problems");
    return ATDB_OK;
}

const atdb_command atdb_command_tune = {
    .name = "tune",
    .summary = "have the daemon tune each problem, and show what that gains",
    .details =
        "Has the daemon tune each problem on its GPU, then shows the library's default time, the\n"
        "best time and the speed-up. Problems that have a result are not measured again. If you\n"
        "interrupt this command the daemon goes on, and running it again picks up the wait.\n"
        "A private daemon is started if none is named or running. The daemon's first GPU and\n"
        "library set are used unless flags name others.\n"
        "With --misses the problems are those that jobs ran untuned, each with its job's "
        "libraries.\n",
    .examples = "  atdb tune shapes.csv --libs .venv\n"
                "  atdb tune --m 4096 --n 16 --k 4096 --transa T --dtype bf16 --effort quick\n"
                "  atdb tune --misses\n"
                "  atdb tune --local --misses --libs .venv\n",
    .operands = ATDB_PROBLEMS,
    .takes_empty_input = true,
    .options = ATDB_TARGET_OPTIONS | ATDB_TAKES(EFFORT) | ATDB_TAKES(BUDGET) | ATDB_TAKES(AGAIN) |
               ATDB_TAKES(SHARE_GPU) | ATDB_TAKES(NO_WAIT) | ATDB_TAKES(MISSES) | ATDB_TAKES(LOCAL),
    .run = run,
};
