/* atdb tune: has the daemon tune a list, and reports what that gained. */
#include "cli/checks.h"
#include "cli/jobs.h"
#include "cli/local.h"
#include "cli/output/output.h"
#include "cli/output/tuning_report.h"
#include "record/convert.h"

/* One group on its way. All are queued before any is awaited, so the daemon can rank them as one.
 */
typedef struct work {
    atdb_group group;
    atdb_jobs jobs;
    bool queued;
} work;

static atdb_status print_receipt(bool json, const Atdb__Job *job, atdb_error *err)
{
    if (!json) {
        if (*job->id)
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
    atdb_line_number(&line, "wait_ms", job->wait_ms);
    atdb_line_number(&line, "remaining_ms", job->remaining_ms);
    return atdb_line_print(&line, err);
}

static void say_estimate(const atdb_cli *cli, const work *all, size_t count)
{
    const bool dry_run = cli->given[ATDB_OPT_DRY_RUN];
    uint64_t problems = 0;
    uint64_t wait_ms = UINT64_MAX;
    uint64_t end_ms = 0;
    char ids[600] = "";
    for (const work *w = all; w < all + count; w++) {
        for (size_t i = 0; w->queued && i < w->jobs.count; i++) {
            const Atdb__Job *job = w->jobs.jobs[i];
            if (job->finished == job->total)
                continue;
            problems += job->total - job->finished;
            wait_ms = job->wait_ms < wait_ms ? job->wait_ms : wait_ms;
            if (dry_run || job->remaining_ms > end_ms)
                end_ms = (dry_run ? end_ms : 0) + job->remaining_ms;
            atdb_append(ids, sizeof ids, " %s", job->id);
        }
    }
    const atdb_phrase what = atdb_phrase_count(problems, "problem");
    if (dry_run && !cli->given[ATDB_OPT_JSON])
        atdb_say(stdout, "Would tune %s%s%s.", what.text, problems ? ", in about " : "",
                 problems ? atdb_phrase_duration(end_ms).text : "");
    else if (!dry_run && problems)
        atdb_say(stderr, "atdb: tuning %s takes about %s%s%s. To stop it: atdb cancel%s", what.text,
                 atdb_phrase_duration(end_ms - wait_ms).text,
                 wait_ms ? ", after other work of " : "",
                 wait_ms ? atdb_phrase_duration(wait_ms).text : "", ids);
}

static atdb_status begin(atdb_cli *cli, work *w, atdb_error *err)
{
    if (!cli->given[ATDB_OPT_LOCAL]) {
        ATDB_TRY(atdb_jobs_submit(cli, &w->group, &w->jobs, err));
        w->queued = true;
        return ATDB_OK;
    }
    ATDB_TRY(atdb_local_tune(cli, &w->group, &w->jobs, err));
    return atdb_tuning_report(cli->given[ATDB_OPT_JSON], &w->group, &w->jobs, err);
}

static atdb_status finish(atdb_cli *cli, work *w, atdb_error *err)
{
    const bool json = cli->given[ATDB_OPT_JSON];
    if (!w->queued)
        return ATDB_OK;
    if (cli->given[ATDB_OPT_NO_WAIT] || cli->given[ATDB_OPT_DRY_RUN]) {
        for (size_t i = 0; i < w->jobs.count; i++)
            ATDB_TRY(print_receipt(json, w->jobs.jobs[i], err));
        return ATDB_OK;
    }
    ATDB_TRY(atdb_jobs_await(cli, &w->jobs, err));
    return atdb_tuning_report(json, &w->group, &w->jobs, err);
}

static atdb_status tune_list(atdb_cli *cli, const atdb_list *list, atdb_error *err)
{
    work w = {.group = {.list = *list, .request_size = list->count}};
    ATDB_TRY(begin(cli, &w, err));
    say_estimate(cli, &w, 1);
    return finish(cli, &w, err);
}

typedef struct outcome {
    atdb_error failure; /* the first; ATDB_OK while there is none */
    bool any_taken;
    bool any_newly_left;
} outcome;

static void note_failure(outcome *o, const atdb_error *failure)
{
    if (o->failure.status == ATDB_OK)
        o->failure = *failure;
    else
        atdb_say(stderr, "atdb: %s", failure->message);
}

/* Misses of other GPUs or libraries than those at hand are left, and keep no others waiting. */
static void begin_misses(atdb_cli *cli, work *w, outcome *o)
{
    atdb_error why;
    const bool local = cli->given[ATDB_OPT_LOCAL];
    why.status = begin(cli, w, &why);
    if (why.status == ATDB_OK) {
        o->any_taken = true;
    } else if (w->group.block_count && why.status == ATDB_ERR_DENIED) {
        atdb_say(stderr, "atdb: left %s of plans: %s",
                 atdb_phrase_count(w->group.block_count, "block").text, why.message);
    } else if (local ? why.status == ATDB_MISS : why.status == ATDB_ERR_UNAVAILABLE) {
        o->any_newly_left |= local || !*w->group.misses[0]->refusal;
        atdb_say(stderr, "atdb: left %s: %s.%s `atdb misses --clear` forgets them",
                 atdb_phrase_count(atdb_group_size(&w->group), "problem").text, why.message,
                 local ? "" : " `atdb tune --local --misses` tunes them beside the job, and");
    } else {
        note_failure(o, &why);
    }
}

static atdb_status tune_misses(atdb_cli *cli, Atdb__MissList *misses, atdb_error *err)
{
    const size_t total = misses->n_misses;
    work *all = atdb_arena_alloc(&cli->arena, total, sizeof *all);
    atdb_status status = all ? ATDB_OK : atdb_fail_nomem(err);
    outcome o = {0};
    size_t count = 0;
    for (; status == ATDB_OK && misses->n_misses; count++) {
        all[count].group.request_size = total;
        status = atdb_missed_take_group(&cli->arena, misses, &all[count].group, err);
        if (status == ATDB_OK)
            begin_misses(cli, &all[count], &o);
    }
    if (status == ATDB_OK)
        say_estimate(cli, all, count);
    for (size_t i = 0; i < count; i++) {
        atdb_error why;
        if (status == ATDB_OK && (why.status = finish(cli, &all[i], &why)) != ATDB_OK)
            note_failure(&o, &why);
        atdb_list_free(&all[i].group.list);
    }
    ATDB_TRY(status);
    if (o.failure.status != ATDB_OK)
        return atdb_fail(err, o.failure.status, "%s", o.failure.message);
    if (!o.any_taken && o.any_newly_left)
        return atdb_fail(err, ATDB_ERR_UNAVAILABLE, "none of the misses can be tuned here");
    return ATDB_OK;
}

static atdb_status check_flags(atdb_cli *cli, atdb_error *err)
{
    bool local = cli->given[ATDB_OPT_LOCAL];
    bool names_versions = cli->given[ATDB_OPT_CUBLASLT] || cli->given[ATDB_OPT_CUDNN] ||
                          cli->given[ATDB_OPT_CUDA_MAJOR];
    if (local && (cli->given[ATDB_OPT_NO_WAIT] || cli->given[ATDB_OPT_DRY_RUN]))
        return atdb_misuse(cli, err,
                           "--local does the work itself, and cannot take --no-wait or --dry-run");
    if (names_versions && (local || cli->given[ATDB_OPT_MISSES]))
        return atdb_misuse(
            cli, err, "with --local or --misses, name libraries with --libs and not by version");
    return ATDB_OK;
}

static atdb_status check_misses(atdb_cli *cli, atdb_error *err)
{
    const bool local = cli->given[ATDB_OPT_LOCAL];
    Atdb__MissList *singles = NULL;
    ATDB_TRY(atdb_missed_fetch_singly(cli, &singles, err));
    if (local && !cli->given[ATDB_OPT_ALL])
        (void)atdb_missed_keep_own(singles);
    return atdb_check_misses(cli, singles, local, false, err);
}

static atdb_status run(atdb_cli *cli, const atdb_list *list, atdb_error *err)
{
    ATDB_TRY(check_flags(cli, err));
    cli->needs_daemon = list->count || cli->given[ATDB_OPT_LOCAL];
    if (list->count)
        return tune_list(cli, list, err);
    Atdb__MissList *misses = NULL;
    if (cli->given[ATDB_OPT_MISSES])
        ATDB_TRY(atdb_missed_fetch(cli, &misses, err));
    if (misses && !cli->given[ATDB_OPT_DRY_RUN])
        ATDB_TRY(check_misses(cli, err));
    const size_t others = misses && cli->given[ATDB_OPT_LOCAL] && !cli->given[ATDB_OPT_ALL]
                              ? atdb_missed_keep_own(misses)
                              : 0;
    if (others)
        atdb_say(stderr, "atdb: left %s of other users' jobs; --all takes them on",
                 atdb_phrase_count(others, "problem").text);
    const size_t one_offs =
        misses && !cli->given[ATDB_OPT_ALL] ? atdb_missed_drop_one_offs(misses) : 0;
    if (one_offs)
        atdb_say(stderr, "atdb: left %s that ran only once; --all takes them on",
                 atdb_phrase_count(one_offs, "problem").text);
    if (misses && misses->n_misses)
        return tune_misses(cli, misses, err);
    if (misses && !one_offs)
        atdb_missed_say_none_are_shared(cli);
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
        "interrupt this command the daemon goes on, and running it again picks up the wait;\n"
        "`atdb cancel` stops it. Smaller requests go before larger ones.\n"
        "A private daemon is started if none is named or running. The daemon's first GPU and\n"
        "library set are used unless flags name others.\n"
        "With --misses the problems are those that jobs ran untuned, each with its job's\n"
        "libraries; the library's own pick for each is checked first, as by `atdb audit`.\n"
        "A size such as 1:8192 or 8:8192:8 asks for a range.\n",
    .examples = "  atdb tune shapes.csv --libs .venv\n"
                "  atdb tune --m 4096 --n 16 --k 4096 --transa T --dtype bf16 --effort quick\n"
                "  atdb tune --m 4096 --n 1:8192 --k 4096 --transa T --dtype bf16\n"
                "  atdb tune --misses\n"
                "  atdb tune --local --misses --libs .venv\n",
    .operands = ATDB_PROBLEMS,
    .takes_empty_input = true,
    .options = ATDB_TARGET_OPTIONS | ATDB_TAKES(EFFORT) | ATDB_TAKES(BUDGET) | ATDB_TAKES(AGAIN) |
               ATDB_TAKES(SHARE_GPU) | ATDB_TAKES(NO_WAIT) | ATDB_TAKES(MISSES) |
               ATDB_TAKES(LOCAL) | ATDB_TAKES(ALL) | ATDB_TAKES(DRY_RUN),
    .changes_records = true,
    .run = run,
};
