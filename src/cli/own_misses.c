#include "cli/own_misses.h"

#include <math.h>

#include "base/clock.h"
#include "cli/checks.h"
#include "cli/local.h"
#include "cli/missed.h"
#include "cli/output/output.h"
#include "problem/range.h"
#include "protobuf/message.h"
#include "record/convert.h"
#include "record/effort.h"
#include "record/miss.h"
#include "record/phrase.h"

/* Verifying, starting the worker and uploading take time beyond the searches' budgets. */
#define OVERHEAD 1.5

/* Those that are kept take the run's libraries and GPUs. */
static void keep_own(Atdb__MissList *all, const Atdb__MissReport *own)
{
    size_t kept = 0;
    for (size_t i = 0; i < all->n_misses; i++) {
        Atdb__MissedProblem *miss = all->misses[i];
        const atdb_versions versions = atdb_versions_decode(miss->versions);
        atdb_problem problem;
        size_t at =
            atdb_problem_decode(miss->problem, &problem, NULL) == ATDB_OK ? 0 : own->n_misses;
        while (at < own->n_misses &&
               !atdb_miss_is_covered_by(own->misses[at], miss->device, versions, &problem))
            at++;
        if (at == own->n_misses)
            continue;
        miss->libs = own->misses[at]->libs;
        miss->gpus = own->misses[at]->gpus;
        all->misses[kept++] = miss;
    }
    all->n_misses = kept;
}

static double usual_ms(const Atdb__MissList *misses)
{
    double total_cost = 0;
    double total_ms = 0;
    for (size_t i = 0; i < misses->n_misses; i++)
        total_cost += (double)misses->misses[i]->cost;
    for (size_t i = 0; i < misses->n_misses; i++) {
        Atdb__TuneOptions options = ATDB__TUNE_OPTIONS__INIT;
        atdb_problem problem;
        options.percent = atdb_budget_percent(misses->misses[i]->cost, total_cost);
        if (atdb_problem_decode(misses->misses[i]->problem, &problem, NULL) == ATDB_OK)
            total_ms += (atdb_range_axes(&problem) ? atdb_range_searches(&problem) : 1) *
                        (double)atdb_search_budget_ms(atdb_problem_record_kind(&problem),
                                                      (atdb_kind)problem.kind, &options);
    }
    return OVERHEAD * total_ms;
}

static atdb_status tune_group(atdb_cli *cli, Atdb__MissList *misses, double haste, size_t *tuned,
                              atdb_error *err)
{
    atdb_group group = {.follows_job = true, .haste = haste};
    atdb_jobs jobs = {0};
    atdb_status status = atdb_missed_take_group(&cli->arena, misses, &group, err);
    if (status == ATDB_OK)
        status = atdb_local_tune(cli, &group, &jobs, err);
    atdb_list_free(&group.list);
    ATDB_TRY(status);
    for (size_t i = 0; i < jobs.jobs[0]->n_items; i++)
        *tuned += jobs.jobs[0]->items[i]->state == ATDB__JOB_STATE__DONE;
    return ATDB_OK;
}

atdb_status atdb_tune_own_misses(atdb_cli *cli, atdb_bytes report, uint64_t budget_ms,
                                 atdb_error *err)
{
    const bool is_quiet = cli->given[ATDB_OPT_QUIET] || cli->given[ATDB_OPT_JSON];
    const uint64_t began_ms = atdb_monotonic_ms();
    Atdb__MissReport *own = NULL;
    Atdb__MissList *misses = NULL;
    Atdb__MissList *singles = NULL;
    ATDB_TRY(atdb_message_unpack(&cli->arena, &atdb__miss_report__descriptor, report, &own, err));
    /* Before the checks, since a size whose default is wrong is then tuned and joins no range. */
    ATDB_TRY(atdb_missed_fetch(cli, &misses, err));
    ATDB_TRY(atdb_missed_fetch_singly(cli, &singles, err));
    keep_own(singles, own);
    ATDB_TRY(atdb_check_misses(cli, singles, true, true, err));
    (void)atdb_missed_drop_one_offs(misses);
    keep_own(misses, own);
    const size_t total = misses->n_misses;
    if (!total)
        return ATDB_OK;
    if (!is_quiet)
        atdb_say(stderr, "atdb: tuning %s, for %s at most",
                 atdb_phrase_count(total, "problem").text, atdb_phrase_duration(budget_ms).text);

    const double left_ms = (double)budget_ms - (double)(atdb_monotonic_ms() - began_ms);
    const double haste = usual_ms(misses) / fmax(left_ms, 1);
    size_t tuned = 0;
    while (misses->n_misses)
        ATDB_TRY(tune_group(cli, misses, haste, &tuned, err));
    if (!is_quiet)
        atdb_say(stderr, "atdb: tuned %zu of %s in %s", tuned,
                 atdb_phrase_count(total, "problem").text,
                 atdb_phrase_duration(atdb_monotonic_ms() - began_ms).text);
    return ATDB_OK;
}
