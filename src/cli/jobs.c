#include "cli/jobs.h"

#include "base/clock.h"
#include "base/paths.h"
#include "cli/output/progress.h"
#include "cli/target.h"
#include "gpu/device.h"
#include "problem/gpu_list.h"
#include "problem/problem.h"
#include "record/phrase.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { JOB_PROBLEMS = 4096, JOB_BLOCKS = 48, FIRST_POLL_MS = 10, LONGEST_POLL_MS = 250 };

/* The daemon has its own working directory. */
static atdb_status make_absolute(const char *dirs, atdb_path *out, atdb_error *err)
{
    do {
        atdb_path dir;
        atdb_path real;
        atdb_path before = *out;
        size_t length = strcspn(dirs, ":");
        ATDB_TRY(atdb_path_format(&dir, err, "%.*s", (int)length, dirs));
        dirs += length;
        if (!length)
            continue;
        if (!realpath(dir.text, real.text))
            return atdb_fail(err, ATDB_ERR_IO, "--libs: %s: %s", dir.text, strerror(errno));
        ATDB_TRY(
            atdb_path_format(out, err, "%s%s%s", before.text, *before.text ? ":" : "", real.text));
    } while (*dirs++);
    return ATDB_OK;
}

Atdb__TuneOptions atdb_jobs_options(const atdb_cli *cli)
{
    Atdb__TuneOptions options = ATDB__TUNE_OPTIONS__INIT;
    options.effort = (Atdb__Effort)cli->values[ATDB_OPT_EFFORT];
    options.budget_ms = (uint32_t)cli->values[ATDB_OPT_BUDGET];
    options.share_gpu = cli->given[ATDB_OPT_SHARE_GPU] != NULL;
    return options;
}

/* Those that CUDA_VISIBLE_DEVICES leaves this process, for a daemon on this host. Empty if it is
 * not set, since the driver takes a while to start. */
static atdb_status find_given_gpus(atdb_cli *cli, atdb_gpu_list *out, atdb_error *err)
{
    const char *visible = getenv("CUDA_VISIBLE_DEVICES");
    atdb_device gpu;
    if (!visible || !*visible)
        return ATDB_OK;
    ATDB_TRY(atdb_cli_connect(cli, err));
    for (int i = 0;
         *atdb_http_endpoint(cli->http)->socket && atdb_gpu_read(i, &gpu, NULL) == ATDB_OK; i++)
        atdb_gpu_list_add(out, gpu.uuid);
    return ATDB_OK;
}

atdb_status atdb_jobs_describe(atdb_cli *cli, Atdb__TuneRequest *request, atdb_error *err)
{
    atdb_path libs = {""};
    atdb_identifier device = {""};
    atdb_versions versions = atdb_target_named_versions(cli);
    if (cli->given[ATDB_OPT_LIBS])
        ATDB_TRY(make_absolute(cli->given[ATDB_OPT_LIBS], &libs, err));
    if (cli->given[ATDB_OPT_DEVICE]) {
        Atdb__DeviceList *held = NULL;
        ATDB_TRY(atdb_target_survey(cli, &held, err));
        ATDB_TRY(atdb_target_named_device(cli->given[ATDB_OPT_DEVICE], held, &device, err));
    }
    if (versions.cublaslt || versions.cudnn || versions.cuda_major)
        request->versions = atdb_versions_encode(&cli->arena, &versions);
    atdb_gpu_list gpus = {""};
    ATDB_TRY(find_given_gpus(cli, &gpus, err));
    request->gpus = atdb_arena_strdup(&cli->arena, gpus.text);
    request->libs = atdb_arena_strdup(&cli->arena, libs.text);
    request->device = atdb_arena_strdup(&cli->arena, device.text);
    request->again = cli->given[ATDB_OPT_AGAIN] != NULL;
    return cli->arena.exhausted ? atdb_fail_nomem(err) : ATDB_OK;
}

static atdb_status check_items(const Atdb__Job *job, size_t expected, atdb_error *err)
{
    if (job->n_items != expected)
        return atdb_fail(err, ATDB_ERR_DAMAGED, "job %s has %s, and not the %zu sent", job->id,
                         atdb_phrase_count(job->n_items, "problem").text, expected);
    return ATDB_OK;
}

/* So many fit in a request. */
static size_t problems_per_job(const atdb_group *group)
{
    return group->block_count ? JOB_BLOCKS : JOB_PROBLEMS;
}

static atdb_status submit_one(atdb_cli *cli, Atdb__TuneRequest body, const atdb_group *group,
                              size_t first, Atdb__Job **out, atdb_error *err)
{
    Atdb__Problem *problems[JOB_PROBLEMS];
    uint64_t costs[JOB_PROBLEMS];
    atdb_arena arena = ATDB_ARENA(ATDB_HTTP_ARENA_BYTES);
    body.problems = problems;
    body.costs = costs;
    for (size_t i = first; i < atdb_group_size(group) && body.n_problems < problems_per_job(group);
         i++) {
        problems[body.n_problems++] = atdb_group_problem(&arena, group, i);
        if (group->misses)
            costs[body.n_costs++] = group->misses[i]->cost;
    }
    const atdb_http_request request = {.path = cli->given[ATDB_OPT_DRY_RUN] ? "/v1/tune?dry_run=1"
                                                                            : "/v1/tune",
                                       .body = &body.base,
                                       .reply_type = &atdb__job__descriptor};
    atdb_status status =
        arena.exhausted ? atdb_fail_nomem(err) : atdb_cli_call(cli, &cli->arena, request, out, err);
    atdb_arena_free(&arena);
    return status == ATDB_OK ? check_items(*out, body.n_problems, err) : status;
}

atdb_status atdb_jobs_submit(atdb_cli *cli, const atdb_group *group, atdb_jobs *out,
                             atdb_error *err)
{
    const size_t count = atdb_group_size(group);
    const size_t per_job = problems_per_job(group);
    const Atdb__MissedProblem *like = group->misses ? *group->misses : NULL;
    Atdb__TuneOptions options = atdb_jobs_options(cli);
    Atdb__TuneRequest request = ATDB__TUNE_REQUEST__INIT;
    request.options = &options;
    request.request_size = (uint32_t)group->request_size;
    ATDB_TRY(atdb_jobs_describe(cli, &request, err));
    options.check_only = group->check_only;
    request.again &= !group->check_only;
    if (like) {
        request.device = like->device;
        request.versions = like->versions;
        request.libs = *request.libs ? request.libs : like->libs;
        request.gpus = *request.gpus ? request.gpus : like->gpus;
    }
    *out = (atdb_jobs){.problems = count};
    out->jobs = atdb_arena_alloc(&cli->arena, count / per_job + 1, sizeof(Atdb__Job *));
    if (!out->jobs)
        return atdb_fail_nomem(err);
    for (size_t at = 0; at < count; at += per_job) {
        atdb_status status = submit_one(cli, request, group, at, &out->jobs[out->count++], err);
        if (status != ATDB_OK && at)
            atdb_error_prefix(err, "the first %zu problems are queued, and the rest are not", at);
        ATDB_TRY(status);
    }
    return ATDB_OK;
}

static bool has_ended(const Atdb__Job *job)
{
    return job->state == ATDB__JOB_STATE__DONE || job->state == ATDB__JOB_STATE__FAILED;
}

typedef struct watch {
    atdb_cli *cli;
    atdb_arena arena; /* of one poll */
    atdb_progress progress;
    size_t finished; /* problems of the jobs that have ended */
} watch;

/* Copies the job's last state out of the arena that polls share. */
static atdb_status keep(watch *w, const Atdb__Job *ended, Atdb__Job **job, atdb_error *err)
{
    atdb_bytes bytes;
    ATDB_TRY(check_items(ended, (*job)->n_items, err));
    ATDB_TRY(atdb_message_pack(&w->arena, &ended->base, &bytes, err));
    return atdb_message_unpack_trusted(&w->cli->arena, &atdb__job__descriptor, bytes, job, err);
}

static atdb_status poll_job(watch *w, const char *id, Atdb__Job **out, atdb_error *err)
{
    atdb_arena_reset(&w->arena);
    const char *segment = atdb_http_escape(&w->arena, id);
    if (!segment)
        return atdb_fail_nomem(err);
    atdb_path path;
    ATDB_TRY(atdb_path_format(&path, err, "/v1/jobs/%s", segment));
    const atdb_http_request request = {.path = path.text, .reply_type = &atdb__job__descriptor};
    return atdb_cli_call(w->cli, &w->arena, request, out, err);
}

static atdb_status await_one(watch *w, Atdb__Job **job, atdb_error *err)
{
    uint64_t heard_ms = atdb_monotonic_ms();
    size_t finished = (*job)->finished;
    for (unsigned pause_ms = FIRST_POLL_MS; !has_ended(*job);) {
        usleep(pause_ms * 1000);
        pause_ms = 2 * pause_ms < LONGEST_POLL_MS ? 2 * pause_ms : LONGEST_POLL_MS;
        Atdb__Job *now = NULL;
        atdb_status status = poll_job(w, (*job)->id, &now, err);
        if (status == ATDB_ERR_UNAVAILABLE &&
            atdb_monotonic_ms() - heard_ms < atdb_cli_timeout_ms(w->cli)) {
            atdb_progress_show(&w->progress, w->finished + finished, err->message);
            continue;
        }
        ATDB_TRY(status);
        if (has_ended(now))
            return keep(w, now, job, err);
        heard_ms = atdb_monotonic_ms();
        finished = now->finished;
        atdb_progress_show(&w->progress, w->finished + finished, now->waiting);
    }
    return ATDB_OK;
}

atdb_status atdb_jobs_await(atdb_cli *cli, atdb_jobs *jobs, atdb_error *err)
{
    watch w = {.cli = cli,
               .arena = ATDB_ARENA(ATDB_HTTP_ARENA_BYTES),
               .progress = atdb_progress_begin(jobs->problems)};
    atdb_status status = ATDB_OK;
    for (size_t i = 0; status == ATDB_OK && i < jobs->count; i++) {
        status = await_one(&w, &jobs->jobs[i], err);
        w.finished += jobs->jobs[i]->n_items;
    }
    atdb_progress_end(&w.progress);
    atdb_arena_free(&w.arena);
    return status;
}
