/* POST /v1/tune, which turns a request into an order for the queue, and the routes of its jobs. */
#include "server/routes/routes.h"

#include "problem/gpu_list.h"
#include "problem/problem.h"
#include "record/plan_block.h"
#include "server/fleet/fleet.h"
#include "server/queue/misses.h"
#include "server/routes/problem_list.h"

#include <string.h>

/* The worker will load code from these folders, as the daemon's user. */
static atdb_status check_libs(const atdb_request *request, const char *libs, atdb_error *err)
{
    if (!atdb_caller_is_owner(&request->caller))
        return atdb_fail(err, ATDB_ERR_DENIED,
                         "only the daemon's own user, on its Unix socket, may name 'libs'; ask "
                         "for 'versions' that it was given with --libs, or use atdb tune --local");
    return atdb_libs_check(libs, err);
}

static atdb_status check_key(atdb_request *request, const atdb_key *key, bool check_only,
                             atdb_error *err)
{
    const bool is_block = atdb_is_plan_block(key->message->problem);
    if (!is_block && !atdb_kind_has(key->kind, ATDB_IS_TUNED))
        return atdb_fail(err, ATDB_ERR_INVALID,
                         "only a gemm, a conv or a range can be tuned, and not a record of kind %s",
                         atdb_name_of(&atdb_kind_names, key->kind));
    if (check_only && !atdb_kind_is_problem(key->kind))
        return atdb_fail(err, ATDB_ERR_INVALID,
                         "'check_only' takes single problems; `atdb audit` checks a range");
    /* Its graph goes to cuDNN as it is. */
    return is_block ? atdb_request_require(request, ATDB_MAY_WRITE, err) : ATDB_OK;
}

/* So that a bad problem is a 400 whether or not there is a GPU. */
static atdb_status check_problems(atdb_request *request, const atdb_problem_list *problems,
                                  bool check_only, bool *has_blocks, atdb_error *err)
{
    const atdb_versions any = {1, 1, 1};
    atdb_arena scratch = ATDB_ARENA(ATDB_RECORD_ARENA_BYTES);
    atdb_status status = ATDB_OK;
    for (size_t i = 0; i < problems->count && status == ATDB_OK; i++) {
        atdb_key key;
        atdb_arena_reset(&scratch);
        status = atdb_problem_list_key(problems, i, &scratch, any, &key, err);
        if (status == ATDB_OK)
            status = check_key(request, &key, check_only, err);
        *has_blocks |= status == ATDB_OK && key.kind == ATDB_KIND_PLAN;
    }
    atdb_arena_free(&scratch);
    return status;
}

static atdb_status take_keys(atdb_arena *arena, const atdb_problem_list *problems,
                             atdb_versions versions, Atdb__Order *order, atdb_error *err)
{
    order->versions = atdb_versions_encode(arena, &versions);
    order->keys = atdb_arena_alloc(arena, problems->count, sizeof *order->keys);
    if (!order->versions || !order->keys)
        return atdb_fail_nomem(err);
    for (; order->n_keys < problems->count; order->n_keys++) {
        atdb_key key;
        ATDB_TRY(atdb_problem_list_key(problems, order->n_keys, arena, versions, &key, err));
        order->keys[order->n_keys] =
            (ProtobufCBinaryData){key.bytes.size, (uint8_t *)key.bytes.data};
    }
    return ATDB_OK;
}

atdb_status atdb_reply_job(atdb_request *request, const Atdb__Job *job,
                           const ProtobufCMessage *body, atdb_error *err)
{
    const size_t size = sizeof "/v1/jobs/" + ATDB_JOB_ID_DIGITS;
    char *location = atdb_arena_alloc(&request->arena, size, 1);
    if (!location)
        return atdb_fail_nomem(err);
    snprintf(location, size, "/v1/jobs/%s", job->id);
    request->reply.header_name = "Location";
    request->reply.header_value = location;
    return atdb_reply_message(request, 202, body, err);
}

static atdb_status enqueue(atdb_request *request, const Atdb__Order *order,
                           const atdb_library_set *set, const atdb_error *refusal, Atdb__Job **out,
                           atdb_error *err)
{
    atdb_daemon *daemon = request->daemon;
    bool dry_run = false;
    ATDB_TRY(atdb_request_switch(request, "dry_run", &dry_run, err));
    if (dry_run)
        return atdb_queue_dry_run(daemon->queue, order, set, refusal, &request->arena, out, err);
    const atdb_status status =
        atdb_queue_submit(daemon->queue, order, set, refusal, &request->arena, out, err);
    if (status == ATDB_ERR_UNAVAILABLE && refusal && !order->options->check_only)
        (void)atdb_misses_note_refusal(daemon->store, order->device, order->keys, order->n_keys,
                                       refusal->message, NULL);
    atdb_runners_cover(daemon->runners);
    return status;
}

/* Without a set, an order can still be for another host, unless it `is_local`, or for problems that
 * are all tuned. */
static atdb_status place_order(atdb_request *request, const atdb_problem_list *problems,
                               const atdb_requirements *needs, bool is_local, Atdb__Order *order,
                               Atdb__Job **out, atdb_error *err)
{
    atdb_daemon *daemon = request->daemon;
    const atdb_library_set *set = NULL;
    atdb_error refusal;
    const atdb_status chosen = atdb_inventory_choose(daemon->inventory, needs, &set, &refusal);
    for (size_t i = 0; set && !*order->device; i++)
        if (!*needs->gpus || atdb_gpu_list_has(needs->gpus, set->gpus[i]->uuid))
            order->device = set->gpus[i]->device;
    atdb_versions versions = set ? set->versions : needs->versions;
    const bool for_fleet = chosen == ATDB_ERR_UNAVAILABLE && !is_local &&
                           atdb_fleet_can_tune(daemon->fleet, needs, &versions);
    if (!for_fleet && daemon->fleet && chosen == ATDB_ERR_UNAVAILABLE && !*needs->libs)
        atdb_append(refusal.message, sizeof refusal.message, "; %s",
                    *needs->device ? "no host of the fleet in reach can tune it"
                                   : "name a device to ask the fleet");
    atdb_status status = take_keys(&request->arena, problems, versions, order, err);
    if (for_fleet)
        ATDB_TRY(status);
    if (chosen != ATDB_OK && (status != ATDB_OK || !*order->device))
        return atdb_fail(err, chosen, "%s", refusal.message);
    if (set && status == ATDB_ERR_INVALID)
        return atdb_fail(err, ATDB_ERR_UNAVAILABLE, "%s; the daemon's libraries lack it%s%s",
                         err->message, *set->trouble ? ": " : "", set->trouble);
    ATDB_TRY(status);
    return enqueue(request, order, set, for_fleet ? NULL : &refusal, out, err);
}

atdb_status atdb_tune_requirements(atdb_request *request, const Atdb__TuneRequest *body,
                                   atdb_requirements *out, atdb_error *err)
{
    if (body->again && atdb_request_require(request, ATDB_MAY_WRITE, err) != ATDB_OK) {
        atdb_error_prefix(err, "'again' replaces results");
        return ATDB_ERR_DENIED;
    }
    if (*body->libs)
        ATDB_TRY(check_libs(request, body->libs, err));
    if (*body->device)
        ATDB_TRY(atdb_identifier_check(body->device, err));
    ATDB_TRY(atdb_gpu_list_check(body->gpus, err));
    *out = (atdb_requirements){body->device, atdb_versions_decode(body->versions), body->libs,
                               atdb_inventory_gpu_limit(request->daemon->inventory, body->gpus)};
    return ATDB_OK;
}

atdb_status atdb_tune_submit(atdb_request *request, const Atdb__TuneRequest *body, Atdb__Job **out,
                             atdb_error *err)
{
    atdb_requirements needs;
    atdb_problem_list problems;
    Atdb__TuneOptions options = ATDB__TUNE_OPTIONS__INIT;
    ATDB_TRY(atdb_tune_requirements(request, body, &needs, err));
    ATDB_TRY(atdb_tune_options_take(body->options, &options, err));
    ATDB_TRY(
        atdb_problem_list_of(&body->problem, body->problems, body->n_problems, &problems, err));
    bool has_blocks = false;
    ATDB_TRY(check_problems(request, &problems, options.check_only, &has_blocks, err));
    if (body->n_costs && body->n_costs != problems.count)
        return atdb_fail(err, ATDB_ERR_INVALID, "'costs' must have one for each problem, or none");

    Atdb__Order order = ATDB__ORDER__INIT;
    order.device = body->device;
    order.options = &options;
    order.again = body->again != 0;
    order.libs = body->libs;
    order.gpus = (char *)needs.gpus;
    order.request_size = body->request_size;
    order.costs = body->costs;
    order.n_costs = body->n_costs;
    return place_order(request, &problems, &needs, has_blocks || options.check_only, &order, out,
                       err);
}

atdb_status atdb_handle_tune(atdb_request *request, atdb_error *err)
{
    Atdb__TuneRequest *body = NULL;
    Atdb__Job *job = NULL;
    ATDB_TRY(atdb_request_decode(request, &atdb__tune_request__descriptor, &body, err));
    ATDB_TRY(atdb_tune_submit(request, body, &job, err));
    return *job->id ? atdb_reply_job(request, job, &job->base, err)
                    : atdb_reply_message(request, 200, &job->base, err);
}

atdb_status atdb_handle_job(atdb_request *request, atdb_error *err)
{
    Atdb__Job *job = NULL;
    ATDB_TRY(atdb_queue_describe(request->daemon->queue, request->captures[0], &request->arena,
                                 &job, err));
    return atdb_reply_message(request, 200, &job->base, err);
}

atdb_status atdb_handle_cancel(atdb_request *request, atdb_error *err)
{
    Atdb__Cancellation cancellation;
    ATDB_TRY(atdb_queue_cancel(request->daemon->queue, request->captures[0], &cancellation, err));
    return atdb_reply_message(request, 200, &cancellation.base, err);
}
