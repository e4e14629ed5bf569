#include "cli/own_misses.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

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
#include "record/plan_block.h"

/* Verifying, starting the worker and uploading take time beyond the searches' budgets. */
#define OVERHEAD 1.5

static int compare_keys(const void *left, const void *right)
{
    const Atdb__MissedProblem *a = *(Atdb__MissedProblem *const *)left;
    const Atdb__MissedProblem *b = *(Atdb__MissedProblem *const *)right;
    const int order = strcmp(a->hash, b->hash);
    return order ? order : strcmp(a->device, b->device);
}

/* The place of one of the run's own, which are sorted, that the miss is or has; else NULL. */
static Atdb__MissedProblem **find_own(const Atdb__MissReport *own, Atdb__MissedProblem *miss)
{
    const atdb_versions versions = atdb_versions_decode(miss->versions);
    atdb_problem problem;
    if (!own->n_misses)
        return NULL;
    if (atdb_problem_decode(miss->problem, &problem, NULL) != ATDB_OK || !atdb_range_axes(&problem))
        return bsearch(&miss, own->misses, own->n_misses, sizeof(Atdb__MissedProblem *),
                       compare_keys);
    for (size_t i = 0; i < own->n_misses; i++)
        if (atdb_miss_is_covered_by(own->misses[i], miss->device, versions, &problem))
            return &own->misses[i];
    return NULL;
}

/* Those that are kept take the run's libraries and GPUs. `listed`, unless it is NULL, lies beside
 * the run's own and marks them. */
static void keep_own(Atdb__MissList *all, const Atdb__MissReport *own, bool *listed)
{
    size_t kept = 0;
    for (size_t i = 0; i < all->n_misses; i++) {
        Atdb__MissedProblem *miss = all->misses[i];
        Atdb__MissedProblem **place = find_own(own, miss);
        if (!place)
            continue;
        miss->libs = (*place)->libs;
        miss->gpus = (*place)->gpus;
        all->misses[kept++] = miss;
        if (listed)
            listed[place - own->misses] = true;
    }
    all->n_misses = kept;
}

/* All of the run's own, in the daemon's order. Those that it lacks, as when it has refused them or
 * has too many, come last. They cannot be tuned, but are checked all the same. */
static atdb_status list_singly(atdb_cli *cli, const Atdb__MissReport *own, Atdb__MissList **out,
                               atdb_error *err)
{
    ATDB_TRY(atdb_missed_fetch_singly(cli, out, err));
    Atdb__MissList *list = *out;
    const bool is_full = list->n_misses >= ATDB_MAX_MISSES;
    bool *listed = atdb_arena_alloc(&cli->arena, own->n_misses + 1, sizeof *listed);
    Atdb__MissedProblem **all = atdb_arena_alloc(&cli->arena, own->n_misses + list->n_misses + 1,
                                                 sizeof(Atdb__MissedProblem *));
    if (!listed || !all)
        return atdb_fail_nomem(err);
    keep_own(list, own, listed);
    const size_t held = list->n_misses;
    for (size_t i = 0; i < held; i++)
        all[i] = list->misses[i];
    list->misses = all;
    for (size_t i = 0; i < own->n_misses; i++) {
        if (listed[i] || atdb_is_plan_block(own->misses[i]->problem))
            continue;
        own->misses[i]->check_only = true;
        all[list->n_misses++] = own->misses[i];
    }
    if (is_full && list->n_misses > held)
        atdb_say(
            stderr,
            "atdb: the daemon is full of costlier misses, so %zu of this run's are checked but "
            "not tuned; `atdb misses --clear` makes room",
            list->n_misses - held);
    return ATDB_OK;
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

static atdb_status tune_all(atdb_cli *cli, Atdb__MissList *misses, uint64_t began_ms,
                            uint64_t budget_ms, atdb_error *err)
{
    const bool is_quiet = cli->given[ATDB_OPT_QUIET] || cli->given[ATDB_OPT_JSON];
    const size_t total = misses->n_misses;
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

atdb_status atdb_tune_own_misses(atdb_cli *cli, atdb_bytes report, uint64_t budget_ms,
                                 atdb_error *err)
{
    const uint64_t began_ms = atdb_monotonic_ms();
    Atdb__MissReport *own = NULL;
    Atdb__MissList *misses = NULL;
    Atdb__MissList *singles = NULL;
    ATDB_TRY(atdb_message_unpack(&cli->arena, &atdb__miss_report__descriptor, report, &own, err));
    if (own->n_misses)
        qsort(own->misses, own->n_misses, sizeof(Atdb__MissedProblem *), compare_keys);
    /* Before the checks, since a size whose default is wrong is then tuned and joins no range. */
    ATDB_TRY(atdb_missed_fetch(cli, &misses, err));
    ATDB_TRY(list_singly(cli, own, &singles, err));
    (void)atdb_missed_drop_one_offs(misses);
    keep_own(misses, own, NULL);

    ATDB_TRY(atdb_check_misses(cli, singles, true, true, err));
    return misses->n_misses ? tune_all(cli, misses, began_ms, budget_ms, err) : ATDB_OK;
}
