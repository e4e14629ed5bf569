#include "cli/audit/audit.h"

#include <inttypes.h>

#include "cli/audit/program.h"
#include "cli/local_worker.h"
#include "cli/output/output.h"
#include "cli/sharing.h"
#include "problem/range.h"
#include "record/wrong_defaults.h"

/* A range with more sizes than this is swept, that many at a time, and only its ends and the
 * suspects get the whole check. */
enum { SWEPT_SIZES = 256 };

/* After so many sizes that cannot be checked, the rest of a range would most likely fail alike. */
enum { MOST_FAILURES = 3 };

typedef struct auditing {
    atdb_audit *audit;
    atdb_local_worker worker;
    const atdb_list_item *item;
    const Atdb__MissedProblem *miss; /* NULL unless the list is of misses */
    uint64_t failures;               /* within the range at hand */
} auditing;

static atdb_status ask_worker(auditing *a, const atdb_problem *problem, Atdb__Task task,
                              atdb_key *key, atdb_tuned *out, atdb_error *err)
{
    atdb_local_worker *worker = &a->worker;
    Atdb__TuneOptions options = atdb_jobs_options(worker->cli);
    atdb_local_worker_next(worker);
    ATDB_TRY(atdb_key_make(&worker->arena, worker->versions, problem, key, err));
    options.check_only = true;
    task.key = key->message;
    task.options = &options;
    return atdb_local_worker_run(worker, task, out, err);
}

static atdb_status print_outcome(auditing *a, const atdb_problem *problem, const char *outcome,
                                 const char *detail, atdb_error *err)
{
    atdb_key key;
    const atdb_list_item item = {.name = a->item->name, .problem = *problem};
    atdb_progress_clear(&a->worker.progress);
    if (!a->audit->cli->given[ATDB_OPT_JSON]) {
        atdb_say(stdout, "%-6s %s%s%s: %s", outcome, item.name, *item.name ? ", " : "",
                 atdb_phrase_problem(problem).text, detail);
        return ATDB_OK;
    }
    const bool has_key =
        atdb_key_make(&a->worker.arena, a->worker.versions, problem, &key, NULL) == ATDB_OK;
    atdb_line line = atdb_line_of_problem(&item, a->worker.supervisor.device,
                                          has_key ? atdb_hash_format(&key.hash).text : "",
                                          has_key ? key.versions : a->worker.versions);
    atdb_line_text(&line, "outcome", outcome);
    atdb_line_text(&line, "detail", detail);
    return atdb_line_print(&line, err);
}

static atdb_status note_failure(auditing *a, const atdb_problem *problem, uint64_t sizes,
                                const atdb_error *why, atdb_error *err)
{
    if (!a->audit->failed)
        a->audit->first_failure = *why;
    a->audit->failed += sizes;
    a->failures += sizes;
    return print_outcome(a, problem, "failed", why->message, err);
}

/* A result that the daemon has stays, if it knows of the fault. */
static atdb_status store_replacement(auditing *a, const atdb_key *key, const atdb_tuned *tuned,
                                     atdb_error *err)
{
    Atdb__Record *held = NULL;
    ATDB_TRY(atdb_local_worker_find_held(&a->worker, key, &held, err));
    if (!held || !atdb_result_has_findings(held->result))
        ATDB_TRY(atdb_local_worker_upload(&a->worker, tuned, held != NULL, err));
    atdb_cli_share_finding(a->audit->cli);
    a->audit->stored += tuned->record.message->result->n_candidates > 0;
    return ATDB_OK;
}

static atdb_status note_wrong(auditing *a, const atdb_problem *problem, const atdb_key *key,
                              const atdb_tuned *tuned, atdb_error *err)
{
    atdb_audit *audit = a->audit;
    atdb_error trouble;
    const Atdb__Record *record = tuned->record.message;
    const char *program = audit->cli->given[ATDB_OPT_PROGRAM];
    audit->wrong++;
    ATDB_TRY(print_outcome(a, problem, "wrong", atdb_phrase_wrong_default(record).text, err));
    fflush(stdout); /* a long audit may be interrupted */
    if ((trouble.status = store_replacement(a, key, tuned, &trouble)) != ATDB_OK)
        audit->storing_failure = trouble;
    if (!program || audit->has_program || !atdb_program_can_show(record))
        return ATDB_OK;
    audit->has_program = true;
    audit->program_failure.status = atdb_program_write(record, program, &audit->program_failure);
    return ATDB_OK;
}

static atdb_status check_one(auditing *a, const atdb_problem *problem, bool is_listed,
                             atdb_error *err)
{
    atdb_key key;
    atdb_tuned tuned = {0};
    atdb_error why;
    Atdb__Task task = ATDB__TASK__INIT;
    task.calls = a->miss ? a->miss->calls : NULL;
    task.n_calls = a->miss ? a->miss->n_calls : 0;
    if (ask_worker(a, problem, task, &key, &tuned, &why) != ATDB_OK)
        return note_failure(a, problem, 1, &why, err);
    if (!tuned.checked && atdb_default_is_wrong(tuned.record.message))
        return note_wrong(a, problem, &key, &tuned, err);
    if (!tuned.checked && atdb_check_picks_ran(tuned.record.message, &why) != ATDB_OK)
        return note_failure(a, problem, 1, &why, err);
    return is_listed && a->audit->cli->given[ATDB_OPT_JSON]
               ? print_outcome(a, problem, "right", "", err)
               : ATDB_OK;
}

static atdb_status check_member(auditing *a, uint64_t nth, atdb_error *err)
{
    atdb_problem member;
    ATDB_TRY(atdb_range_member(&a->item->problem, nth, &member, err));
    ATDB_TRY(check_one(a, &member, false, err));
    a->worker.finished++;
    return ATDB_OK;
}

static atdb_status sweep(auditing *a, uint64_t first, uint32_t count, atdb_error *err)
{
    atdb_key key;
    atdb_tuned tuned = {0};
    atdb_error why;
    Atdb__Task task = ATDB__TASK__INIT;
    task.first_size = first;
    task.size_count = count;
    if (ask_worker(a, &a->item->problem, task, &key, &tuned, &why) != ATDB_OK)
        return note_failure(a, &a->item->problem, count, &why, err);

    atdb_problem suspects[SWEPT_SIZES];
    size_t found = 0;
    for (; tuned.checked && found < tuned.checked->n_suspects && found < count; found++)
        ATDB_TRY(atdb_problem_decode(tuned.checked->suspects[found], &suspects[found], err));
    a->worker.finished += count - found;
    for (size_t i = 0; i < found; i++, a->worker.finished++) {
        if (a->failures < MOST_FAILURES)
            ATDB_TRY(check_one(a, &suspects[i], false, err));
        else
            a->audit->failed++;
    }
    return ATDB_OK;
}

static atdb_status check_range(auditing *a, atdb_error *err)
{
    const uint64_t count = atdb_range_size_count(&a->item->problem);
    uint64_t nth = 0;
    for (a->failures = 0; nth < count && a->failures < MOST_FAILURES;) {
        const uint64_t inner = count - 1 - nth;
        const bool sweeps = count > SWEPT_SIZES && nth && inner;
        const uint32_t sizes = !sweeps ? 1 : inner < SWEPT_SIZES ? (uint32_t)inner : SWEPT_SIZES;
        ATDB_TRY(sweeps ? sweep(a, nth, sizes, err) : check_member(a, nth, err));
        nth += sizes;
    }
    a->audit->failed += count - nth;
    return ATDB_OK;
}

static atdb_status check_all(auditing *a, const atdb_group *group, atdb_error *err)
{
    for (size_t i = 0, finished = 0; i < group->list.count; i++) {
        a->item = &group->list.items[i];
        a->miss = group->misses ? group->misses[i] : NULL;
        ATDB_TRY(atdb_range_axes(&a->item->problem) ? check_range(a, err)
                                                    : check_one(a, &a->item->problem, true, err));
        a->worker.finished = finished += atdb_range_size_count(&a->item->problem);
    }
    return ATDB_OK;
}

static atdb_status count_sizes(const atdb_list *list, uint64_t *out, atdb_error *err)
{
    for (size_t i = 0; i < list->count; i++) {
        const uint64_t sizes = atdb_range_size_count(&list->items[i].problem);
        if (sizes > ATDB_MAX_AUDITED_SIZES || (*out += sizes) > ATDB_MAX_AUDITED_SIZES)
            return atdb_fail(err, ATDB_ERR_LIMIT,
                             "that is more than the limit of %d sizes; narrow a range, or give it "
                             "a step as in 8:8192:8",
                             ATDB_MAX_AUDITED_SIZES);
    }
    return ATDB_OK;
}

atdb_status atdb_audit_group(atdb_audit *audit, const atdb_group *group, atdb_error *err)
{
    auditing a = {.audit = audit};
    uint64_t sizes = 0;
    const uint64_t failed = audit->failed;
    ATDB_TRY(count_sizes(&group->list, &sizes, err));
    ATDB_TRY(atdb_local_worker_open(&a.worker, audit->cli, group, err));
    snprintf(audit->target, sizeof audit->target, "%s with %s", a.worker.supervisor.device,
             atdb_phrase_versions(a.worker.versions).text);
    a.worker.progress = atdb_progress_begin(sizes);
    a.worker.progress.logs_counts = true;
    const atdb_status status = check_all(&a, group, err);
    atdb_local_worker_close(&a.worker);
    audit->checked += sizes - (audit->failed - failed);
    return status;
}
