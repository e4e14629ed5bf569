#include "cli/output/tuning_report.h"

#include "cli/output/output.h"
#include "cli/output/records.h"
#include "cli/output/table.h"
#include "record/convert.h"

#include <math.h>

typedef struct tally {
    atdb_text_table table;
    size_t failed, compared, blocks_built;
    double log_speedups;
} tally;

static const char *outcome_of(const atdb_group *group, const Atdb__JobItem *result)
{
    if (result->state == ATDB__JOB_STATE__FAILED)
        return "failed";
    if (group->block_count)
        return "built";
    return result->time_ns ? "tuned" : "unsupported";
}

static atdb_status print_line(const Atdb__Job *job, const atdb_group *group, size_t index,
                              const Atdb__JobItem *result, atdb_error *err)
{
    atdb_line line = group->block_count
                         ? atdb_line_of_subject(job->device, result->hash,
                                                group->misses[index]->problem, job->versions)
                         : atdb_line_of_problem(&group->list.items[index], job->device,
                                                result->hash, atdb_versions_decode(job->versions));
    atdb_line_text(&line, "outcome", outcome_of(group, result));
    atdb_line_set(&line, "already_tuned", json_boolean(result->already_tuned));
    if (result->default_is_wrong)
        atdb_line_set(&line, "wrong_default", json_true());
    atdb_line_times(&line, result->default_time_ns, result->time_ns);
    atdb_line_text(&line, "error", result->error);
    return atdb_line_print(&line, err);
}

static void add_row(tally *t, const atdb_list_item *item, const Atdb__JobItem *result)
{
    char remark[1100] = "";
    if (result->state == ATDB__JOB_STATE__FAILED)
        atdb_append(remark, sizeof remark, "failed: %s", result->error);
    else if (result->default_is_wrong)
        atdb_append(
            remark, sizeof remark,
            "WRONG DEFAULT: the library's own pick gives wrong results; see `atdb explain`");
    else if (!result->time_ns)
        atdb_append(remark, sizeof remark, "no candidate can be served");
    else if (!result->default_time_ns)
        atdb_append(remark, sizeof remark, "the library's own pick does not run, or is banned");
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
    ATDB_TRY(atdb_text_table_flush(&t->table, err));
    if (t->blocks_built)
        atdb_say(stdout, "Built %s of cuDNN's plans ahead, for other lengths.",
                 atdb_phrase_count(t->blocks_built, "block").text);
    if (t->compared)
        atdb_say(stdout, "Speed-up, geometric mean of %s: %.3fx on %s with %s.",
                 atdb_phrase_count(t->compared, "problem").text,
                 exp(t->log_speedups / (double)t->compared), job->device,
                 atdb_phrase_versions(atdb_versions_decode(job->versions)).text);
    return ATDB_OK;
}

atdb_status atdb_tuning_report(bool json, const atdb_group *group, const atdb_jobs *jobs,
                               atdb_error *err)
{
    tally t = {.table.headings = {"NAME", "PROBLEM", ">DEFAULT", ">BEST", ">SPEED-UP", "REMARK"}};
    size_t index = 0;
    const char *first_error = "";
    for (size_t j = 0; j < jobs->count; j++) {
        for (size_t i = 0; i < jobs->jobs[j]->n_items; i++, index++) {
            const Atdb__JobItem *result = jobs->jobs[j]->items[i];
            const bool failed_before =
                !group->block_count && group->misses && *group->misses[index]->failure;
            if (result->state == ATDB__JOB_STATE__FAILED && !failed_before && !t.failed++)
                first_error = result->error;
            if (json)
                ATDB_TRY(print_line(jobs->jobs[j], group, index, result, err));
            else if (group->block_count)
                t.blocks_built += result->state == ATDB__JOB_STATE__DONE;
            else
                add_row(&t, &group->list.items[index], result);
        }
    }
    ATDB_TRY(print_table(&t, jobs->jobs[0], err));
    if (t.failed && group->block_count) /* jobs still compile those plans, as they do stock */
        atdb_say(stderr, "atdb: %s of plans could not be built; the first: %s",
                 atdb_phrase_count(t.failed, "block").text, first_error);
    else if (t.failed)
        return atdb_fail(err, ATDB_ERR_VENDOR, "%zu of %s could not be tuned; the first: %s",
                         t.failed, atdb_phrase_count(atdb_group_size(group), "problem").text,
                         first_error);
    return ATDB_OK;
}
