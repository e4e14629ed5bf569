#include "supervise/block_builders.h"

#include "record/ban.h"
#include "record/origin.h"
#include "record/plan_block.h"

#include <pthread.h>
#include <sched.h>

enum {
    MOST_BUILDERS = 16, /* each takes 100 to 200 MiB */
    /* An engine may refuse a few lengths, which a job then never asks it for. */
    MOST_REFUSED = 16
};

typedef struct work {
    const atdb_supervisor *model; /* has no worker */
    const Atdb__Task *task;
    atdb_key key;

    pthread_mutex_t mutex; /* guards the rest */
    atdb_arena *arena;
    Atdb__Plan *block;
    atdb_tuned *out;
    uint32_t next_length, refused;
    atdb_error failure; /* the first, which ends the work; ATDB_OK while there is none */
} work;

/* 0 once there is nothing more to do. */
static uint32_t take_length(work *w)
{
    const Atdb__PlanKey *key = w->key.message->problem->plan;
    uint32_t length = 0;
    pthread_mutex_lock(&w->mutex);
    if (w->failure.status == ATDB_OK && w->next_length <= atdb_block_most_length(key)) {
        length = w->next_length;
        w->next_length += key->length_step;
    }
    pthread_mutex_unlock(&w->mutex);
    return length;
}

static atdb_status build_one(const work *w, atdb_supervisor *supervisor, atdb_arena *arena,
                             uint32_t length, atdb_tuned *out, atdb_error *err)
{
    atdb_key key;
    Atdb__Task task = ATDB__TASK__INIT;
    ATDB_TRY(atdb_block_member_key(arena, &w->key, length, &key, err));
    task.key = key.message;
    task.options = w->task->options;
    return atdb_supervisor_tune(supervisor, arena, &task, out, err);
}

/* Needs the mutex. */
static void take_outcome(work *w, const atdb_tuned *built, const atdb_error *outcome)
{
    w->out->restarts += built->restarts;
    if (w->failure.status != ATDB_OK)
        return;
    if (outcome->status == ATDB_OK) {
        const ProtobufCBinaryData json = built->record.message->plan->json;
        w->failure.status = atdb_block_add(w->arena, w->block, &built->record.key.hash,
                                           (atdb_bytes){json.data, json.len}, &w->failure);
    } else if (outcome->status != ATDB_ERR_VENDOR || built->restarts ||
               ++w->refused > MOST_REFUSED) {
        w->failure = *outcome;
        w->out->deferred = built->deferred;
    }
}

static void *run_builder(void *context)
{
    work *w = context;
    atdb_supervisor supervisor = *w->model;
    atdb_arena arena = ATDB_ARENA(ATDB_RECORD_ARENA_BYTES);
    for (uint32_t length; (length = take_length(w)); atdb_arena_reset(&arena)) {
        atdb_tuned built = {0};
        atdb_error outcome = {0};
        outcome.status = build_one(w, &supervisor, &arena, length, &built, &outcome);
        pthread_mutex_lock(&w->mutex);
        take_outcome(w, &built, &outcome);
        pthread_mutex_unlock(&w->mutex);
    }
    atdb_supervisor_rest(&supervisor);
    atdb_arena_free(&arena);
    return NULL;
}

size_t atdb_block_builder_count(void)
{
    cpu_set_t allowed;
    if (sched_getaffinity(0, sizeof allowed, &allowed) != 0 || CPU_COUNT(&allowed) > MOST_BUILDERS)
        return MOST_BUILDERS;
    return (size_t)CPU_COUNT(&allowed);
}

/* The calling thread is one of the builders. */
static void run_builders(work *w)
{
    const size_t wanted = atdb_block_builder_count() - 1;
    pthread_t others[MOST_BUILDERS];
    size_t started = 0;
    while (started < wanted && pthread_create(&others[started], NULL, run_builder, w) == 0)
        started++;
    run_builder(w);
    while (started)
        pthread_join(others[--started], NULL);
}

/* The block would be withheld from jobs, so it would stay a miss and be built over and over. */
static bool has_banned_engine(const Atdb__Task *task, const Atdb__Record *record)
{
    for (size_t i = 0; i < task->n_bans; i++) {
        const atdb_ban ban = atdb_ban_of_key(task->bans[i], (atdb_versions){0}, "");
        if (atdb_bans_find_plan((atdb_bans){&ban, 1}, record))
            return true;
    }
    return false;
}

atdb_status atdb_supervisor_build_block(atdb_supervisor *supervisor, atdb_arena *arena,
                                        Atdb__Task *task, atdb_tuned *out, atdb_error *err)
{
    work w = {supervisor,
              task,
              .mutex = PTHREAD_MUTEX_INITIALIZER,
              .arena = arena,
              .block = atdb_message_new(arena, &atdb__plan__descriptor),
              .out = out};
    Atdb__Record *record = atdb_message_new(arena, &atdb__record__descriptor);
    *out = (atdb_tuned){0};
    if (!w.block || !record || !(record->device = atdb_arena_strdup(arena, supervisor->device)))
        return atdb_fail_nomem(err);
    ATDB_TRY(atdb_key_decode(arena, task->key, &w.key, err));
    record->key = w.key.message;
    record->body_case = ATDB__RECORD__BODY_PLAN;
    record->plan = w.block;
    if (has_banned_engine(task, record))
        return atdb_fail(err, ATDB_ERR_UNSUPPORTED, "their engine is banned");

    atdb_supervisor_rest(supervisor); /* or the builders would find the GPU in use */
    w.next_length = atdb_block_least_length(w.key.message->problem->plan);
    run_builders(&w);
    if (w.failure.status != ATDB_OK)
        return atdb_fail(err, w.failure.status, "%s", w.failure.message);
    ATDB_TRY(atdb_block_finish(arena, w.block, err));
    ATDB_TRY(atdb_origin_set(arena, record, err));
    return atdb_record_seal(arena, record, &out->record, err);
}
