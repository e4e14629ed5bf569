#include "supervise/supervisor.h"

#include "base/clock.h"
#include "base/utf8.h"

#include <inttypes.h>
#include <signal.h>
#include <string.h>

/* Beyond twice the task's own budget. Ends a worker that keeps stepping and never finishes. */
#define LONGEST_ATTEMPT_MS (UINT64_C(3600) * 1000)

/* One task, across the workers that it takes. */
typedef struct run {
    atdb_supervisor *supervisor;
    atdb_arena *arena;
    atdb_arena scratch; /* the latest event: a search sends thousands */
    Atdb__Task *task;
    atdb_key key;
    atdb_tuned *out;
    bool worker_lost;    /* the attempt ended that way, and not with an answer */
    atdb_recipe current; /* of the latest step */
    atdb_recipe suspect; /* was current when someone else killed a worker */
    uint32_t blamed, blameless;
} run;

void atdb_supervisor_rest(atdb_supervisor *supervisor)
{
    atdb_worker_stop(&supervisor->worker, ATDB_WORKER_GRACE_MS);
}

static atdb_status next_event(run *r, uint32_t timeout_ms, Atdb__WorkerEvent **out, atdb_error *err)
{
    atdb_arena_reset(&r->scratch);
    atdb_status status =
        atdb_worker_receive(&r->supervisor->worker, &r->scratch, timeout_ms, out, err);
    r->worker_lost = status != ATDB_OK && status != ATDB_MISS;
    return status;
}

static atdb_status defer(run *r, const Atdb__Deferred *deferred, atdb_error *err)
{
    r->out->deferred = deferred->reason;
    return atdb_fail(err, ATDB_ERR_BUSY, "GPU %" PRIu32 " %s%s%s", r->supervisor->gpu,
                     deferred->reason == ATDB__DEFERRED__REASON__OUT_OF_MEMORY ? "is out of memory"
                                                                               : "is busy",
                     *deferred->detail ? ": " : "", deferred->detail);
}

static atdb_status check_gpu(const atdb_supervisor *supervisor, const Atdb__Hello *hello,
                             atdb_error *err)
{
    for (size_t i = 0; i < hello->n_gpus; i++) {
        const Atdb__Gpu *gpu = hello->gpus[i];
        if (gpu->ordinal != supervisor->gpu)
            continue;
        if (strcmp(gpu->device, supervisor->device) == 0)
            return ATDB_OK;
        return atdb_fail(err, ATDB_ERR_UNAVAILABLE, "GPU %" PRIu32 " was '%s' and is now '%s'",
                         gpu->ordinal, supervisor->device, gpu->device);
    }
    return atdb_fail(err, ATDB_ERR_UNAVAILABLE, "the worker cannot use GPU %" PRIu32 ": %s",
                     supervisor->gpu, *hello->trouble ? hello->trouble : "it is not there");
}

static atdb_status start_worker(run *r, atdb_error *err)
{
    atdb_supervisor *supervisor = r->supervisor;
    Atdb__WorkerEvent *event = NULL;
    ATDB_TRY(atdb_worker_start(&supervisor->worker, &supervisor->config, supervisor->gpu, err));
    ATDB_TRY(next_event(r, 0, &event, err));
    if (event->event_case == ATDB__WORKER_EVENT__EVENT_DEFERRED)
        return defer(r, event->deferred, err);
    ATDB_TRY(atdb_worker_check_hello(event, err));
    supervisor->versions = atdb_versions_decode(event->hello->versions);
    return check_gpu(supervisor, event->hello, err);
}

/* Libraries can be upgraded on disk between the probe and the work. */
static atdb_status check_versions(const run *r, atdb_error *err)
{
    atdb_versions loaded = r->supervisor->versions;
    if (atdb_versions_normalise(&loaded, r->key.member_kind, NULL) == ATDB_OK &&
        memcmp(&loaded, &r->key.versions, sizeof loaded) == 0)
        return ATDB_OK;
    return atdb_fail(err, ATDB_ERR_UNAVAILABLE,
                     "the libraries have changed: the worker loaded cuBLASLt %" PRIu32
                     " and cuDNN %" PRIu32 ", not %" PRIu32 " and %" PRIu32,
                     loaded.cublaslt, loaded.cudnn, r->key.versions.cublaslt,
                     r->key.versions.cudnn);
}

static bool is_rejected(const Atdb__Task *task, const atdb_recipe *recipe)
{
    for (size_t i = 0; i < task->n_rejected; i++) {
        atdb_recipe rejected = atdb_recipe_decode(task->rejected[i]->recipe);
        if (atdb_recipe_equal(&rejected, recipe))
            return true;
    }
    return false;
}

static bool offers_rejected(const Atdb__Task *task, const Atdb__Result *result)
{
    for (size_t i = 0; i < result->n_candidates; i++) {
        const atdb_recipe recipe = atdb_recipe_decode(result->candidates[i]->recipe);
        if (is_rejected(task, &recipe))
            return true;
    }
    return false;
}

static const char *record_fault(const run *r, const atdb_record *record)
{
    if (strcmp(record->message->device, r->supervisor->device) != 0)
        return "is for another device";
    if (atdb_bytes_compare(record->key.bytes, r->key.bytes) != 0)
        return "is for another problem";
    const Atdb__Record *message = record->message;
    if (!atdb_record_is_live(message) || message->generation)
        return "is not a new result";
    if (record->key.kind == ATDB_KIND_PLAN)
        return NULL;

    const bool is_range = record->key.kind == ATDB_KIND_RANGE;
    for (size_t i = 0; i < (is_range ? message->range->n_pieces : 1); i++)
        if (offers_rejected(r->task,
                            is_range ? message->range->pieces[i]->result : message->result))
            return "offers a candidate that ended an earlier worker";
    return NULL;
}

static atdb_status take_record(run *r, const Atdb__Record *message, atdb_record *out,
                               atdb_error *err)
{
    atdb_bytes bytes = {0};
    ATDB_TRY(atdb_message_pack(&r->scratch, &message->base, &bytes, err));
    atdb_status status = atdb_record_parse(r->arena, bytes, out, err);
    if (status != ATDB_OK)
        atdb_error_prefix(err, "the worker's record");
    return status;
}

static atdb_status accept_plans(run *r, const Atdb__WorkerEvent *event, atdb_error *err)
{
    atdb_record *plans = atdb_arena_alloc(r->arena, event->n_plans, sizeof *plans);
    if (!plans)
        return atdb_fail_nomem(err);
    for (size_t i = 0; i < event->n_plans; i++) {
        ATDB_TRY(take_record(r, event->plans[i], &plans[i], err));
        if (plans[i].message->body_case != ATDB__RECORD__BODY_PLAN ||
            strcmp(plans[i].message->device, r->supervisor->device) != 0)
            return atdb_fail(err, ATDB_ERR_INVALID, "the worker's plan is not one for its device");
    }
    r->out->plans = plans;
    r->out->plan_count = event->n_plans;
    return ATDB_OK;
}

static atdb_status accept_record(run *r, const Atdb__WorkerEvent *event, atdb_error *err)
{
    ATDB_TRY(take_record(r, event->record, &r->out->record, err));
    ATDB_TRY(accept_plans(r, event, err));
    const char *fault = record_fault(r, &r->out->record);
    return fault ? atdb_fail(err, ATDB_ERR_INVALID, "the worker's record %s", fault) : ATDB_OK;
}

static atdb_status accept_check(run *r, const Atdb__Checked *checked, atdb_error *err)
{
    atdb_bytes bytes = {0};
    if (!r->task->options || !r->task->options->check_only)
        return atdb_fail(err, ATDB_ERR_INVALID, "the worker checked what it should have tuned");
    ATDB_TRY(atdb_message_pack(&r->scratch, &checked->base, &bytes, err));
    return atdb_message_unpack(r->arena, &atdb__checked__descriptor, bytes, &r->out->checked, err);
}

static atdb_status conclude(run *r, const Atdb__WorkerEvent *event, atdb_error *err)
{
    switch (event->event_case) {
    case ATDB__WORKER_EVENT__EVENT_RECORD:
        return accept_record(r, event, err);
    case ATDB__WORKER_EVENT__EVENT_CHECKED:
        return accept_check(r, event->checked, err);
    case ATDB__WORKER_EVENT__EVENT_DEFERRED:
        return defer(r, event->deferred, err);
    case ATDB__WORKER_EVENT__EVENT_FAILED:
        return atdb_fail(err, ATDB_ERR_VENDOR, "%s", event->failed);
    case ATDB__WORKER_EVENT__EVENT_FAULT:
        r->worker_lost = true;
        return atdb_fail(err, ATDB_ERR_VENDOR, "%s", event->fault);
    default:
        return atdb_fail(err, ATDB_ERR_UNSUPPORTED, "the worker sent an event out of turn");
    }
}

static atdb_status attempt(run *r, atdb_error *err)
{
    r->worker_lost = false;
    r->current = (atdb_recipe){0};
    if (!r->supervisor->worker.pid)
        ATDB_TRY(start_worker(r, err));
    ATDB_TRY(check_versions(r, err));
    /* If it could not take the task, what it says or how it ended tells why. */
    (void)atdb_worker_send(&r->supervisor->worker, r->task, NULL);

    uint64_t budget_ms = r->task->options ? r->task->options->budget_ms : 0;
    uint64_t give_up_ms = atdb_monotonic_ms() + LONGEST_ATTEMPT_MS + 2 * budget_ms;
    for (uint32_t timeout_ms = 0; atdb_monotonic_ms() < give_up_ms;) {
        Atdb__WorkerEvent *event = NULL;
        ATDB_TRY(next_event(r, timeout_ms, &event, err));
        if (event->event_case != ATDB__WORKER_EVENT__EVENT_STEP)
            return conclude(r, event, err);
        if (r->supervisor->abandoned && *r->supervisor->abandoned)
            return atdb_fail(err, ATDB_MISS, "nobody waits for the task any more");
        r->current = atdb_recipe_decode(event->step->recipe);
        timeout_ms = event->step->deadline_ms;
    }
    return atdb_fail(err, ATDB_ERR_TIMEOUT, "the worker went on for an hour beyond its budget");
}

/* An operator or the kernel may kill a worker whatever it is running, so that counts against a
 * candidate only if it happens to the same one again. */
static bool candidate_is_to_blame(run *r)
{
    if (r->current.kind == ATDB_RECIPE_UNKNOWN || is_rejected(r->task, &r->current))
        return false;
    int signal = r->supervisor->worker.signal;
    bool from_outside =
        signal == SIGKILL || signal == SIGTERM || signal == SIGINT || signal == SIGHUP;
    if (!from_outside || atdb_recipe_equal(&r->suspect, &r->current))
        return true;
    r->suspect = r->current;
    return false;
}

static atdb_status reject_current(run *r, const atdb_error *cause, atdb_error *err)
{
    Atdb__Task *task = r->task;
    Atdb__Rejection *rejection = atdb_message_new(r->arena, &atdb__rejection__descriptor);
    Atdb__Rejection **list =
        atdb_arena_alloc(r->arena, task->n_rejected + 1, sizeof(Atdb__Rejection *));
    if (!rejection || !list || !(rejection->recipe = atdb_recipe_encode(r->arena, &r->current)) ||
        !(rejection->detail = atdb_arena_strdup(r->arena, cause->message)))
        return atdb_fail_nomem(err);
    atdb_utf8_repair(rejection->detail);
    rejection->reason = cause->status == ATDB_ERR_TIMEOUT ? ATDB__REJECTION__REASON__HUNG
                                                          : ATDB__REJECTION__REASON__CRASHED;
    for (size_t i = 0; i < task->n_rejected; i++)
        list[i] = task->rejected[i];
    list[task->n_rejected++] = rejection;
    task->rejected = list;
    return ATDB_OK;
}

/* ATDB_OK if another worker should take the task. */
static atdb_status account_for_loss(run *r, const atdb_error *cause, atdb_error *err)
{
    bool blame = candidate_is_to_blame(r);
    if (blame ? ++r->blamed > ATDB_MAX_BLAMED_RESTARTS
              : ++r->blameless > ATDB_MAX_BLAMELESS_RESTARTS)
        return atdb_fail(err, ATDB_ERR_VENDOR, "gave up after losing %" PRIu32 " workers; last: %s",
                         r->out->restarts + 1, cause->message);
    r->out->restarts++;
    r->task->careful |= !blame;
    return blame ? reject_current(r, cause, err) : ATDB_OK;
}

static atdb_status run_task(run *r, atdb_error *err)
{
    for (;;) {
        atdb_error cause;
        atdb_status status = attempt(r, &cause);
        if (status == ATDB_OK)
            return ATDB_OK;
        bool answered = !r->worker_lost && status != ATDB_MISS;
        atdb_worker_stop(&r->supervisor->worker, answered ? ATDB_WORKER_GRACE_MS : 0);
        if (!r->worker_lost)
            return atdb_fail(err, status, "%s", cause.message);
        ATDB_TRY(account_for_loss(r, &cause, err));
    }
}

atdb_status atdb_supervisor_tune(atdb_supervisor *supervisor, atdb_arena *arena, Atdb__Task *task,
                                 atdb_tuned *out, atdb_error *err)
{
    run r = {.supervisor = supervisor,
             .arena = arena,
             .scratch = ATDB_ARENA(ATDB_RECORD_ARENA_BYTES),
             .task = task,
             .out = out};
    *out = (atdb_tuned){0};
    ATDB_TRY(atdb_key_decode(arena, task->key, &r.key, err));
    atdb_status status = run_task(&r, err);
    atdb_arena_free(&r.scratch);
    return status;
}
