/* Reporting, listing and clearing misses. */
#include "server/routes/routes.h"

#include "record/miss.h"
#include "record/phrase.h"
#include "server/fleet/fleet.h"
#include "server/idle_tuning.h"
#include "server/queue/misses.h"
#include "server/routes/paging.h"

#include <limits.h>
#include <string.h>
#include <unistd.h>

/* A job in a container may name folders that are not there for us. */
static bool can_see(const char *libs)
{
    do {
        atdb_path folder;
        const size_t length = strcspn(libs, ":");
        if (atdb_path_format(&folder, NULL, "%.*s", (int)length, libs) != ATDB_OK ||
            access(folder.text, X_OK) != 0)
            return false;
        libs += length;
    } while (*libs++);
    return true;
}

/* A worker will load code from the folders that are kept, as the daemon's user. */
static atdb_status take_miss(atdb_request *request, Atdb__MissedProblem *miss, bool from_owner,
                             atdb_error *err)
{
    if (!from_owner || atdb_libs_check(miss->libs, NULL) != ATDB_OK || !can_see(miss->libs))
        miss->libs = "";
    return atdb_miss_normalise(&request->arena, miss, err);
}

/* It starts no probe and waits for none, since that would compete with the job. */
static bool cannot_run(const atdb_daemon *daemon, const Atdb__MissedProblem *miss, atdb_error *why)
{
    const atdb_requirements needs = {miss->device, atdb_versions_decode(miss->versions), "",
                                     atdb_inventory_gpu_limit(daemon->inventory, miss->gpus)};
    const atdb_library_set *set = atdb_inventory_sets(daemon->inventory);
    if (!set)
        return false;
    const bool has_other_gpus = set->gpu_count && !atdb_set_gpus_among(set, NULL, needs.gpus);
    if (*miss->libs && daemon->options->gpus && !has_other_gpus)
        return false;
    return atdb_inventory_choose(daemon->inventory, &needs, &set, why) != ATDB_OK;
}

/* A fleet checks only what it tunes. */
static void note_unchecked(const atdb_daemon *daemon, const Atdb__MissReport *report,
                           Atdb__MissReceipt *receipt)
{
    for (size_t i = 0; i < report->n_misses && !receipt->has_unchecked; i++) {
        const Atdb__MissedProblem *miss = report->misses[i];
        receipt->has_unchecked = miss->check_only && !miss->checked;
        receipt->cannot_check =
            receipt->has_unchecked && cannot_run(daemon, miss, &(atdb_error){0});
    }
}

atdb_status atdb_handle_miss_report(atdb_request *request, atdb_error *err)
{
    atdb_daemon *daemon = request->daemon;
    Atdb__MissReport *body = NULL;
    ATDB_TRY(atdb_request_decode(request, &atdb__miss_report__descriptor, &body, err));
    if (body->n_misses > ATDB_MAX_REQUEST_PROBLEMS)
        return atdb_fail(err, ATDB_ERR_LIMIT, "the request has %zu misses; the limit is %d",
                         body->n_misses, ATDB_MAX_REQUEST_PROBLEMS);
    /* A block's graph goes to cuDNN as it is, so it is taken only from those who may store plans.
     */
    if (atdb_request_require(request, ATDB_MAY_WRITE, &(atdb_error){0}) != ATDB_OK)
        body->n_misses = atdb_misses_drop_blocks(body->misses, body->n_misses);

    Atdb__MissReceipt receipt = ATDB__MISS_RECEIPT__INIT;
    atdb_error why;
    bool from_owner = atdb_caller_is_owner(&request->caller);
    for (size_t i = 0; i < body->n_misses; i++) {
        atdb_status status = take_miss(request, body->misses[i], from_owner, err);
        if (status != ATDB_OK) {
            atdb_error_prefix(err, "misses[%zu]", i);
            return status;
        }
        bool as_before = i > 0 && atdb_misses_are_alike(body->misses[i], body->misses[i - 1]);
        if (!*receipt.cannot_tune && !as_before && cannot_run(daemon, body->misses[i], &why) &&
            !atdb_fleet_can_tune_miss(daemon->fleet, body->misses[i]))
            receipt.cannot_tune = why.message;
    }
    if (*body->run && daemon->options->tune_misses && request->caller.reach != ATDB_REACH_NETWORK)
        atdb_idle_tuning_note_run(daemon->idle_tuning, body->run, body->running);
    if (body->checked) {
        ATDB_TRY(atdb_misses_mark_checked(daemon->store, body->misses, body->n_misses, err));
    } else if (body->n_misses) {
        ATDB_TRY(atdb_misses_add(daemon->store, body->misses, body->n_misses, err));
        note_unchecked(daemon, body, &receipt);
        atdb_idle_tuning_note_misses(daemon->idle_tuning);
    }
    receipt.tunes_when_idle = daemon->options->tune_misses;
    return atdb_reply_message(request, 200, &receipt.base, err);
}

atdb_status atdb_handle_misses(atdb_request *request, atdb_error *err)
{
    Atdb__MissList list = ATDB__MISS_LIST__INIT;
    unsigned long limit = ULONG_MAX;
    bool singly = false;
    ATDB_TRY(atdb_request_limit(request, &limit, err));
    ATDB_TRY(atdb_request_switch(request, "singly", &singly, err));
    ATDB_TRY((singly ? atdb_misses_list_singly : atdb_misses_list)(request->daemon->store,
                                                                   &request->arena, &list, err));
    list.total = list.n_misses;
    for (size_t i = 0; i < list.n_misses; i++)
        list.total_cost += (double)list.misses[i]->cost;
    list.n_misses = list.n_misses < limit ? list.n_misses : limit;
    const bool to_owner = atdb_caller_is_owner(&request->caller);
    for (size_t i = 0; i < list.n_misses; i++) {
        Atdb__MissedProblem *miss = list.misses[i];
        miss->libs = to_owner ? miss->libs : "";
        if (!(miss->subject = atdb_arena_strdup(&request->arena,
                                                atdb_phrase_subject(miss->problem, NULL).text)))
            return atdb_fail_nomem(err);
    }
    return atdb_reply_message(request, 200, &list.base, err);
}

atdb_status atdb_handle_clear_misses(atdb_request *request, atdb_error *err)
{
    atdb_daemon *daemon = request->daemon;
    atdb_filter filter;
    Atdb__MissesCleared cleared = ATDB__MISSES_CLEARED__INIT;
    ATDB_TRY(atdb_request_filter(request, &filter, err));
    ATDB_TRY(atdb_misses_clear(daemon->store, &filter, false, &cleared.misses, err));
    if (cleared.misses)
        ATDB_TRY(atdb_queue_cancel_idle_work(daemon->queue, err));
    return atdb_reply_message(request, 200, &cleared.base, err);
}
