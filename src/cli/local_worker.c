#include "cli/local_worker.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "cli/output/output.h"
#include "client/fetch.h"
#include "ipc/protocol.h"
#include "problem/gpu_list.h"
#include "record/plan_block.h"
#include "record/wrong_defaults.h"
#include "supervise/block_builders.h"

enum { FIRST_WAIT_MS = 500, LONGEST_WAIT_MS = 30000 };

static bool is_wanted(const char *device, const char *whole, const char *part)
{
    return whole ? strcmp(device, whole) == 0
                 : atdb_identifier_check(device, NULL) == ATDB_OK &&
                       (!part || strcasestr(device, part));
}

static atdb_status choose_gpus(atdb_local_worker *l, const Atdb__MissedProblem *like,
                               atdb_error *err)
{
    Atdb__Hello *hello = l->hello;
    if (!hello->n_gpus)
        return atdb_fail(err, ATDB_ERR_UNAVAILABLE, "this host cannot tune: %s",
                         *hello->trouble ? hello->trouble : "there is no GPU");
    const char *first = hello->gpus[0]->device;
    const char *part = l->cli->given[ATDB_OPT_DEVICE];
    const char *whole = like ? like->device : NULL;
    size_t kept = 0;
    for (size_t i = 0; i < hello->n_gpus; i++) {
        if (is_wanted(hello->gpus[i]->device, whole, part) &&
            (!like || !l->follows_job || atdb_gpu_list_has(like->gpus, hello->gpus[i]->uuid))) {
            whole = hello->gpus[i]->device;
            hello->gpus[kept++] = hello->gpus[i];
        }
    }
    hello->n_gpus = kept;
    if (!kept)
        return atdb_fail(err, like ? ATDB_MISS : ATDB_ERR_UNAVAILABLE,
                         "there is no '%s' here, but a '%s'",
                         like   ? whole
                         : part ? part
                                : "known GPU",
                         first);
    return ATDB_OK;
}

static atdb_status check_versions(const atdb_local_worker *l, const Atdb__MissedProblem *like,
                                  atdb_error *err)
{
    const atdb_versions wanted = atdb_versions_decode(like->versions);
    atdb_versions here = l->versions;
    if (atdb_versions_normalise(&here, atdb_problem_member_kind(like->problem), NULL) == ATDB_OK &&
        memcmp(&here, &wanted, sizeof here) == 0)
        return ATDB_OK;
    return atdb_fail(
        err, ATDB_MISS,
        "the job had %s, and the libraries here are others (%s); name its own with --libs",
        atdb_phrase_versions(wanted).text, atdb_phrase_versions(l->versions).text);
}

static atdb_status set_up(atdb_local_worker *l, const Atdb__MissedProblem *like, atdb_error *err)
{
    const char *libs = l->cli->given[ATDB_OPT_LIBS];
    unsetenv(ATDB_ENV_SOCKET); /* under `atdb run`, the worker must not be steered */
    l->supervisor.config.libs = libs || !like ? libs : like->libs;
    Atdb__Hello *hello = NULL;
    ATDB_TRY(atdb_worker_probe(&l->supervisor.config, &l->cli->arena, &hello, err));
    l->hello = hello;
    l->versions = atdb_versions_decode(l->hello->versions);
    ATDB_TRY(choose_gpus(l, like, err));
    l->supervisor.device = l->hello->gpus[0]->device;
    if (like)
        ATDB_TRY(check_versions(l, like, err));
    return atdb_cli_fetch_bans(l->cli, l->supervisor.device, l->versions, &l->bans, err);
}

atdb_status atdb_local_worker_find_held(atdb_local_worker *l, const atdb_key *key,
                                        Atdb__Record **out, atdb_error *err)
{
    Atdb__Answer *answer = NULL;
    ATDB_TRY(atdb_cli_connect(l->cli, err));
    ATDB_TRY(atdb_fetch_record(l->cli->http, &l->arena, l->supervisor.device, key,
                               atdb_cli_timeout_ms(l->cli), &answer, err));
    *out = answer->record;
    return ATDB_OK;
}

atdb_status atdb_local_worker_run(atdb_local_worker *l, Atdb__Task task, atdb_tuned *out,
                                  atdb_error *err)
{
    task.bans = l->bans.items;
    task.n_bans = l->bans.count;
    for (unsigned wait_ms = FIRST_WAIT_MS, tries = 1;; tries++) {
        l->supervisor.gpu = l->hello->gpus[l->gpu]->ordinal;
        atdb_status status = (atdb_is_plan_block(task.key->problem) ? atdb_supervisor_build_block
                                                                    : atdb_supervisor_tune)(
            &l->supervisor, &l->arena, &task, out, err);
        if (status != ATDB_ERR_BUSY)
            return status;
        atdb_supervisor_rest(&l->supervisor);
        l->gpu = (l->gpu + 1) % l->hello->n_gpus;
        if (tries % l->hello->n_gpus == 0) {
            atdb_progress_show(&l->progress, l->finished, err->message);
            usleep(wait_ms * 1000);
            wait_ms = 2 * wait_ms < LONGEST_WAIT_MS ? 2 * wait_ms : LONGEST_WAIT_MS;
        }
    }
}

atdb_status atdb_local_worker_upload(atdb_local_worker *l, const atdb_tuned *tuned, bool replaces,
                                     atdb_error *err)
{
    Atdb__RecordUpload body = ATDB__RECORD_UPLOAD__INIT;
    body.records = atdb_arena_alloc(&l->arena, tuned->plan_count + 1, sizeof(Atdb__Record *));
    if (!body.records)
        return atdb_fail_nomem(err);
    for (size_t i = 0; i < tuned->plan_count; i++)
        body.records[body.n_records++] = tuned->plans[i].message;
    body.records[body.n_records++] = tuned->record.message;
    body.again = replaces;
    const atdb_http_request request = {.path = "/v1/records", .body = &body.base};
    atdb_status status = atdb_cli_call(l->cli, &l->arena, request, NULL, err);
    if (status != ATDB_OK && tuned->plan_count && atdb_default_is_wrong(tuned->record.message)) {
        body.records += tuned->plan_count; /* a full store takes a finding, but not its plans */
        body.n_records = 1;
        status = atdb_cli_call(l->cli, &l->arena, request, NULL, err);
    }
    if (status != ATDB_OK)
        atdb_error_prefix(err, "uploading a result");
    return status;
}

/* As a run does while its job lasts. */
static void hold_idle_tuning(atdb_local_worker *l, bool running)
{
    Atdb__MissReport report = ATDB__MISS_REPORT__INIT;
    const atdb_phrase name = atdb_phrase_of("atdb-tune-%d", (int)getpid());
    report.run = (char *)name.text;
    report.running = running;
    if (l->follows_job)
        (void)atdb_cli_call(l->cli, &l->arena,
                            (atdb_http_request){.path = "/v1/misses", .body = &report.base}, NULL,
                            NULL);
}

atdb_status atdb_local_worker_open(atdb_local_worker *l, atdb_cli *cli, const atdb_group *group,
                                   atdb_error *err)
{
    *l = (atdb_local_worker){
        .cli = cli, .follows_job = group->follows_job, .arena = ATDB_ARENA(ATDB_HTTP_ARENA_BYTES)};
    hold_idle_tuning(l, true);
    const atdb_status status = set_up(l, group->misses ? *group->misses : NULL, err);
    if (status != ATDB_OK)
        atdb_local_worker_close(l);
    return status;
}

void atdb_local_worker_next(atdb_local_worker *l)
{
    atdb_progress_show(&l->progress, l->finished, "");
    atdb_arena_reset(&l->arena);
    hold_idle_tuning(l, true);
}

void atdb_local_worker_close(atdb_local_worker *l)
{
    atdb_progress_end(&l->progress);
    atdb_supervisor_rest(&l->supervisor);
    hold_idle_tuning(l, false);
    atdb_arena_free(&l->arena);
}
