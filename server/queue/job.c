#include "server/queue/job.h"

#include "base/clock.h"
#include "base/utf8.h"
#include "problem/range.h"
#include "record/effort.h"
#include "record/plan_block.h"
#include "record/wrong_defaults.h"
#include "server/limits.h"
#include "store/state.h"
#include "supervise/block_builders.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>

#define PREFIX "job/"
#define JOB_NAME_BYTES (sizeof PREFIX - 1 + ATDB_JOB_ID_DIGITS)

typedef struct state_name {
    char text[64];
} state_name;

static atdb_status fingerprint(const Atdb__Order *order, atdb_hash *out, atdb_error *err)
{
    atdb_arena arena = ATDB_ARENA(ATDB_RECORD_ARENA_BYTES);
    atdb_bytes bytes = {0};
    atdb_status status = atdb_message_pack(&arena, &order->base, &bytes, err);
    if (status == ATDB_OK)
        *out = atdb_hash_of(bytes);
    atdb_arena_free(&arena);
    return status;
}

atdb_status atdb_tune_options_take(const Atdb__TuneOptions *from, Atdb__TuneOptions *to,
                                   atdb_error *err)
{
    if (!from)
        return ATDB_OK;
    if (!protobuf_c_enum_descriptor_get_value(&atdb__effort__descriptor, from->effort))
        return atdb_fail(err, ATDB_ERR_INVALID, "effort must be QUICK, NORMAL or EXHAUSTIVE");
    if (from->budget_ms > ATDB_MAX_BUDGET_MS)
        return atdb_fail(err, ATDB_ERR_LIMIT, "budget_ms is past the limit of %u",
                         ATDB_MAX_BUDGET_MS);
    to->effort = from->effort;
    to->budget_ms = from->budget_ms;
    to->share_gpu = from->share_gpu != 0;
    to->check_only = from->check_only != 0;
    to->percent = from->percent < 100 ? from->percent : 0;
    return ATDB_OK;
}

uint64_t atdb_tuning_ms(atdb_workload_size size, const Atdb__TuneOptions *options)
{
    enum {
        CHECKING_MS = 20,
        SETTING_UP_MS = 200, /* buffers and the reference */
        SAMPLING_MS = 800,   /* a piece's other sizes */
        PLAN_MS = 100        /* on one of many busy cores */
    };
    if (size.record_kind == ATDB_KIND_PLAN)
        return (uint64_t)ATDB_BLOCK_PLANS * PLAN_MS / atdb_block_builder_count();
    if (options->check_only)
        return CHECKING_MS;
    return size.searches * (atdb_search_budget_ms(size.record_kind, size.member_kind, options) +
                            (size.record_kind == ATDB_KIND_RANGE ? SAMPLING_MS : SETTING_UP_MS));
}

Atdb__TuneOptions atdb_item_options(const atdb_item *item)
{
    Atdb__TuneOptions options = item->job->options;
    if (item->cost)
        options.percent = item->percent;
    return options;
}

static atdb_workload_size size_of(atdb_bytes key)
{
    atdb_arena arena = ATDB_ARENA(ATDB_RECORD_ARENA_BYTES);
    Atdb__Key *message = NULL;
    atdb_problem problem;
    atdb_workload_size size = {ATDB_KIND_GEMM, ATDB_KIND_GEMM, 1};
    const bool is_readable =
        atdb_message_unpack_trusted(&arena, &atdb__key__descriptor, key, &message, NULL) == ATDB_OK;
    if (is_readable && atdb_is_plan_block(message->problem))
        size = (atdb_workload_size){ATDB_KIND_PLAN, ATDB_KIND_PLAN, 1};
    else if (is_readable && atdb_problem_decode(message->problem, &problem, NULL) == ATDB_OK)
        size = (atdb_workload_size){atdb_problem_record_kind(&problem), (atdb_kind)problem.kind,
                                    atdb_range_axes(&problem) ? atdb_range_searches(&problem) : 1};
    atdb_arena_free(&arena);
    return size;
}

atdb_status atdb_job_new(const Atdb__Order *order, atdb_job **out, atdb_error *err)
{
    atdb_hash print;
    uint32_t random = 0;
    ATDB_TRY(fingerprint(order, &print, err));
    if (getrandom(&random, sizeof random, 0) != sizeof random)
        return atdb_fail(err, ATDB_ERR_IO, "there are no random numbers for a job's id");
    atdb_job *job = calloc(1, sizeof *job + order->n_keys * sizeof(atdb_item));
    if (!job)
        return atdb_fail_nomem(err);
    snprintf(job->id, sizeof job->id, "%012" PRIx64 "%08" PRIx32, atdb_unix_ms(), random);
    snprintf(job->device.text, sizeof job->device.text, "%s", order->device);
    job->fingerprint = print;
    job->versions = atdb_versions_decode(order->versions);
    job->total = order->n_keys;
    atdb__tune_options__init(&job->options);
    (void)atdb_tune_options_take(order->options, &job->options, NULL);
    job->again = order->again;
    job->background = order->background;
    job->adopted = order->adopted;
    double total_cost = 0;
    for (size_t i = 0; i < order->n_costs; i++)
        total_cost += (double)order->costs[i];
    size_t searches = order->request_size > job->total ? order->request_size - job->total : 0;
    for (size_t i = 0; i < job->total; i++) {
        const atdb_bytes key = {order->keys[i].data, order->keys[i].len};
        const uint64_t cost = i < order->n_costs ? order->costs[i] : 0;
        job->items[i] = (atdb_item){.job = job,
                                    .hash = atdb_hash_of(key),
                                    .size = size_of(key),
                                    .cost = cost,
                                    .percent = atdb_budget_percent(cost, total_cost)};
        searches += job->items[i].size.searches;
    }
    job->size_ms =
        searches *
        atdb_tuning_ms((atdb_workload_size){ATDB_KIND_GEMM, ATDB_KIND_GEMM, 1}, &job->options);
    *out = job;
    return ATDB_OK;
}

void atdb_job_free(atdb_job *job)
{
    for (size_t i = 0; job && i < job->total; i++)
        free((char *)job->items[i].outcome.error);
    free(job);
}

atdb_outcome atdb_outcome_of(const Atdb__Record *record, bool already_tuned)
{
    const atdb_times times = atdb_record_times(record);
    return (atdb_outcome){NULL, times.best_ns, times.default_ns, already_tuned,
                          atdb_default_is_wrong(record)};
}

void atdb_item_end(atdb_item *item, const atdb_outcome *outcome)
{
    char *error = outcome->error ? strdup(outcome->error) : NULL;
    if (error)
        atdb_utf8_repair(error);
    item->outcome = *outcome;
    item->outcome.error = error;
    item->failed = outcome->error != NULL;
    item->ended = true;
    item->task = NULL;
    item->job->ended++;
}

/* Borrows the error. */
static Atdb__JobItem encode_outcome(const atdb_outcome *outcome, bool failed)
{
    Atdb__JobItem message = ATDB__JOB_ITEM__INIT;
    message.state = failed ? ATDB__JOB_STATE__FAILED : ATDB__JOB_STATE__DONE;
    if (outcome->error)
        message.error = (char *)outcome->error;
    message.time_ns = outcome->time_ns;
    message.default_time_ns = outcome->default_time_ns;
    message.already_tuned = outcome->already_tuned;
    message.default_is_wrong = outcome->default_is_wrong;
    return message;
}

static void encode_items(atdb_arena *arena, const atdb_job *job, Atdb__Job *message)
{
    Atdb__JobItem *items = atdb_arena_alloc(arena, job->total, sizeof *items);
    message->items = atdb_arena_alloc(arena, job->total, sizeof(Atdb__JobItem *));
    for (size_t i = 0; items && message->items && i < job->total; i++) {
        const atdb_item *item = &job->items[i];
        atdb_hash_text hash = atdb_hash_format(&item->hash);
        items[i] = encode_outcome(&item->outcome, item->failed);
        items[i].hash = atdb_arena_strdup(arena, hash.text);
        items[i].error = atdb_arena_strdup(arena, items[i].error);
        if (!item->ended)
            items[i].state = ATDB__JOB_STATE__QUEUED;
        message->items[message->n_items++] = &items[i];
    }
}

Atdb__Job *atdb_job_encode(atdb_arena *arena, const atdb_job *job, bool with_items)
{
    Atdb__Job *message = atdb_message_new(arena, &atdb__job__descriptor);
    if (!message)
        return NULL;
    message->id = atdb_arena_strdup(arena, job->id);
    message->device = atdb_arena_strdup(arena, job->device.text);
    message->versions = atdb_versions_encode(arena, &job->versions);
    message->check_only = job->options.check_only;
    message->total = (uint32_t)job->total;
    message->finished = (uint32_t)job->ended;
    for (const atdb_item *item = job->items; item < job->items + job->total; item++) {
        const char *error = item->outcome.error ? item->outcome.error : "";
        message->cancelled += strcmp(error, ATDB_CANCELLED) == 0;
        if (item->failed && !message->failed++)
            message->error = atdb_arena_strdup(arena, error);
    }
    if (with_items)
        encode_items(arena, job, message);
    return arena->exhausted ? NULL : message;
}

static state_name name_of(const atdb_job *job)
{
    state_name name;
    snprintf(name.text, sizeof name.text, PREFIX "%s", job->id);
    return name;
}

atdb_status atdb_item_save(atdb_txn *txn, const atdb_item *item, const atdb_outcome *outcome,
                           atdb_error *err)
{
    state_name name;
    snprintf(name.text, sizeof name.text, PREFIX "%s/%08tx", item->job->id,
             item - item->job->items);
    Atdb__JobItem message = encode_outcome(outcome, outcome->error != NULL);
    return atdb_state_put(txn, name.text, &message.base, err);
}

atdb_status atdb_job_save(atdb_txn *txn, const atdb_job *job, const Atdb__Order *order,
                          atdb_error *err)
{
    state_name name = name_of(job);
    ATDB_TRY(atdb_state_put(txn, name.text, &order->base, err));
    for (const atdb_item *item = job->items; item < job->items + job->total; item++)
        if (item->ended)
            ATDB_TRY(atdb_item_save(txn, item, &item->outcome, err));
    return ATDB_OK;
}

atdb_status atdb_job_erase(atdb_txn *txn, const atdb_job *job, atdb_error *err)
{
    state_name name = name_of(job);
    return atdb_state_delete(txn, name.text, err);
}

/* A job's items follow it in the store, so it is handed over when the next job begins. */
typedef struct loader {
    atdb_job_adopter *adopt;
    void *context;
    atdb_arena arena;
    atdb_job *job;
    Atdb__Order *order;
} loader;

static void hand_over(loader *l)
{
    if (l->job)
        l->adopt(l->job, l->order, l->context);
    l->job = NULL;
    atdb_arena_reset(&l->arena);
}

static atdb_status load_row(const char *name, atdb_bytes value, void *context, atdb_error *err)
{
    loader *l = context;
    const char *id = name + strlen(PREFIX);
    if (strlen(name) == JOB_NAME_BYTES) {
        hand_over(l);
        ATDB_TRY(atdb_message_unpack_trusted(&l->arena, &atdb__order__descriptor, value, &l->order,
                                             err));
        ATDB_TRY(atdb_job_new(l->order, &l->job, err));
        memcpy(l->job->id, id, sizeof l->job->id);
        return ATDB_OK;
    }
    if (!l->job || strncmp(id, l->job->id, ATDB_JOB_ID_DIGITS) != 0)
        return ATDB_OK; /* its job's own row was damaged */
    Atdb__JobItem *saved = NULL;
    unsigned long index = strtoul(name + JOB_NAME_BYTES + 1, NULL, 16);
    ATDB_TRY(
        atdb_message_unpack_trusted(&l->arena, &atdb__job_item__descriptor, value, &saved, err));
    if (index < l->job->total)
        atdb_item_end(&l->job->items[index],
                      &(atdb_outcome){saved->state == ATDB__JOB_STATE__FAILED ? saved->error : NULL,
                                      saved->time_ns, saved->default_time_ns, saved->already_tuned,
                                      saved->default_is_wrong});
    return ATDB_OK;
}

atdb_status atdb_jobs_load(atdb_store *store, atdb_job_adopter *adopt, void *context,
                           atdb_error *err)
{
    loader l = {.adopt = adopt, .context = context, .arena = ATDB_ARENA(ATDB_RECORD_ARENA_BYTES)};
    atdb_txn txn;
    ATDB_TRY(atdb_store_scan_begin(store, &txn, err));
    atdb_status status = atdb_state_walk(&txn, PREFIX, load_row, &l, err);
    atdb_store_read_end(&txn);
    hand_over(&l);
    atdb_arena_free(&l.arena);
    return status;
}
