#include "cli/local.h"

#include <math.h>

#include "cli/local_worker.h"
#include "cli/output/output.h"
#include "cli/sharing.h"
#include "record/effort.h"
#include "record/wrong_defaults.h"
#include "run/wrong_defaults.h"

/* NULL unless the group is of misses, as that of a check always is. */
static Atdb__MissedProblem *miss_at_hand(const atdb_local_worker *l, const atdb_group *group)
{
    return group->misses ? group->misses[l->finished] : NULL;
}

static atdb_status measure(atdb_local_worker *l, const atdb_group *group, double total_cost,
                           const atdb_key *key, const Atdb__Record *held, atdb_tuned *out,
                           atdb_error *err)
{
    const Atdb__MissedProblem *miss = miss_at_hand(l, group);
    Atdb__TuneOptions options = atdb_jobs_options(l->cli);
    Atdb__Task task = ATDB__TASK__INIT;
    options.check_only = group->check_only;
    options.percent = atdb_budget_percent(miss ? miss->cost : 0, total_cost);
    if (group->haste > 1)
        options.percent = (uint32_t)fmax(ATDB_LEAST_BUDGET_PERCENT, options.percent / group->haste);
    task.key = key->message;
    task.options = &options;
    task.calls = miss ? miss->calls : NULL;
    task.n_calls = miss ? miss->n_calls : 0;
    ATDB_TRY(atdb_task_add_checked_calls(&l->arena, held, &task, err));
    ATDB_TRY(atdb_local_worker_run(l, task, out, err));
    return group->check_only ? atdb_check_beside_result(held, out->record.message, err) : ATDB_OK;
}

/* Tells the daemon, so that the next command skips it. If that fails, it is only checked again. */
static void note_checked(atdb_local_worker *l, Atdb__MissedProblem *miss)
{
    Atdb__MissReport report = ATDB__MISS_REPORT__INIT;
    report.misses = &miss;
    report.n_misses = 1;
    report.checked = miss->checked = true;
    (void)atdb_cli_call(l->cli, &l->arena,
                        (atdb_http_request){.path = "/v1/misses", .body = &report.base}, NULL,
                        NULL);
}

/* It is said at once, and whether or not the daemon takes it. */
static void report_finding(atdb_local_worker *l, const atdb_group *group, const atdb_tuned *tuned,
                           bool replaces)
{
    atdb_error why;
    const Atdb__Record *record = tuned->record.message;
    const bool stored = atdb_local_worker_upload(l, tuned, replaces, &why) == ATDB_OK;
    atdb_progress_clear(&l->progress);
    if (group->follows_job && l->cli->given[ATDB_OPT_JSON] && !l->cli->given[ATDB_OPT_QUIET])
        atdb_run_print_late_finding(&tuned->record, stored ? NULL : why.message);
    else
        atdb_say(stderr, "atdb: WRONG DEFAULT: %s %s%s", atdb_wrong_default_notice_of(record).text,
                 stored ? atdb_wrong_default_remedy(record) : "Later runs will be too: ",
                 stored ? "" : why.message);
    if (stored)
        atdb_cli_share_finding(l->cli);
}

static bool is_done_already(const atdb_local_worker *l, const atdb_group *group,
                            const Atdb__Record *held)
{
    const Atdb__MissedProblem *miss = miss_at_hand(l, group);
    if (miss && group->check_only)
        return held && atdb_result_covers_miss(held->result, miss);
    return held && !l->cli->given[ATDB_OPT_AGAIN];
}

/* A problem that cannot be tuned fails its item; only trouble with the daemon ends the list. */
static atdb_status tune_one(atdb_local_worker *l, const atdb_group *group, double total_cost,
                            Atdb__JobItem *item, atdb_error *err)
{
    atdb_key key;
    atdb_error failure;
    atdb_tuned tuned = {0};
    Atdb__Record *held = NULL;
    const bool again = l->cli->given[ATDB_OPT_AGAIN] && !group->check_only;
    atdb_status status = atdb_key_of_problem(
        &l->arena, l->versions, atdb_group_problem(&l->arena, group, l->finished), &key, &failure);
    if (status == ATDB_OK) {
        item->hash = atdb_arena_strdup(&l->cli->arena, atdb_hash_format(&key.hash).text);
        ATDB_TRY(atdb_local_worker_find_held(l, &key, &held, err));
        item->already_tuned = is_done_already(l, group, held);
        if (!item->already_tuned)
            status = measure(l, group, total_cost, &key, held, &tuned, &failure);
    }
    const Atdb__Record *record = item->already_tuned ? held : tuned.record.message;
    item->state = status == ATDB_OK ? ATDB__JOB_STATE__DONE : ATDB__JOB_STATE__FAILED;
    if (status != ATDB_OK)
        item->error = atdb_arena_strdup(&l->cli->arena, failure.message);
    Atdb__MissedProblem *miss = miss_at_hand(l, group);
    if (miss && tuned.checked && !tuned.checked->skipped_banned_pick)
        note_checked(l, miss);
    if (status != ATDB_OK || !record)
        return ATDB_OK;
    const atdb_times times = atdb_record_times(record);
    item->time_ns = times.best_ns;
    item->default_time_ns = times.best_ns ? times.default_ns : 0;
    item->default_is_wrong = atdb_default_is_wrong(record);
    if (item->already_tuned)
        return ATDB_OK;
    if (!item->default_is_wrong || !(group->check_only || group->follows_job))
        return atdb_local_worker_upload(l, &tuned, again, err);
    report_finding(l, group, &tuned, held != NULL);
    return ATDB_OK;
}

static atdb_status tune_all(atdb_local_worker *l, const atdb_group *group, Atdb__Job *job,
                            atdb_error *err)
{
    const size_t count = atdb_group_size(group);
    double total_cost = 0;
    for (size_t i = 0; group->misses && i < count; i++)
        total_cost += (double)group->misses[i]->cost;
    atdb_arena *lasting = &l->cli->arena;
    job->device = (char *)l->supervisor.device;
    job->versions = l->hello->versions;
    if (!(job->items = atdb_arena_alloc(lasting, count, sizeof(Atdb__JobItem *))))
        return atdb_fail_nomem(err);
    for (; l->finished < count; l->finished++) {
        Atdb__JobItem *item = atdb_message_new(lasting, &atdb__job_item__descriptor);
        if (!item)
            return atdb_fail_nomem(err);
        atdb_local_worker_next(l);
        ATDB_TRY(tune_one(l, group, total_cost, item, err));
        job->items[job->n_items++] = item;
    }
    return lasting->exhausted ? atdb_fail_nomem(err) : ATDB_OK;
}

atdb_status atdb_local_tune(atdb_cli *cli, const atdb_group *group, atdb_jobs *out, atdb_error *err)
{
    atdb_local_worker l;
    *out = (atdb_jobs){atdb_arena_alloc(&cli->arena, 1, sizeof(Atdb__Job *)), 1,
                       atdb_group_size(group)};
    if (!out->jobs || !(*out->jobs = atdb_message_new(&cli->arena, &atdb__job__descriptor)))
        return atdb_fail_nomem(err);
    ATDB_TRY(atdb_local_worker_open(&l, cli, group, err));
    l.progress = atdb_progress_begin(atdb_group_size(group));
    const atdb_status status = tune_all(&l, group, *out->jobs, err);
    atdb_local_worker_close(&l);
    return status;
}
