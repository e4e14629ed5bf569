/* The queue as GPUs see it: handing tasks out, and committing how they end. */
#include "server/queue/internal.h"

#include "base/clock.h"
#include "base/wait.h"
#include "server/log.h"
#include "server/queue/misses.h"
#include "server/queue/new_result.h"

atdb_status atdb_queue_finish(atdb_queue *queue, const atdb_assignment *assignment,
                              const atdb_record *record, atdb_error *err)
{
    pthread_mutex_lock(&queue->commit_mutex);
    pthread_mutex_lock(&queue->state);
    if (!assignment->options.share_gpu)
        atdb_task_list_used(&queue->task_list, assignment->gpu);
    pthread_mutex_unlock(&queue->state);
    atdb_status status = atdb_queue_end_with_record(queue, assignment->task, record, err);
    pthread_mutex_unlock(&queue->commit_mutex);
    atdb_queue_leave_gate(queue, assignment,
                          status == ATDB_OK ? ATDB_TASK_TUNED : ATDB_TASK_DEFERRED, NULL);
    return status;
}

void atdb_queue_fail(atdb_queue *queue, const atdb_assignment *assignment, const char *why)
{
    pthread_mutex_lock(&queue->commit_mutex);
    atdb_queue_end(queue, assignment->task, &(atdb_outcome){.error = why});
    pthread_mutex_unlock(&queue->commit_mutex);
    atdb_queue_leave_gate(queue, assignment, ATDB_TASK_FAILED, why);
}

/* `why` is NULL if the task need not wait. */
static void put_back(atdb_queue *queue, const atdb_assignment *assignment,
                     Atdb__Deferred__Reason reason, const char *why)
{
    atdb_queue_leave_gate(queue, assignment, ATDB_TASK_DEFERRED, NULL);
    pthread_mutex_lock(&queue->commit_mutex);
    pthread_mutex_lock(&queue->state);
    if (assignment->task->abandoned)
        atdb_task_list_remove(&queue->task_list, assignment->task);
    else if (why)
        atdb_task_list_defer(&queue->task_list, assignment->task, assignment->gpu, reason, why);
    else
        atdb_task_list_postpone(&queue->task_list, assignment->task, 0, NULL);
    pthread_cond_broadcast(&queue->changed);
    pthread_mutex_unlock(&queue->state);
    pthread_mutex_unlock(&queue->commit_mutex);
}

void atdb_queue_give_up(atdb_queue *queue, const atdb_assignment *assignment)
{
    put_back(queue, assignment, ATDB__DEFERRED__REASON__REASON_UNSET, NULL);
}

void atdb_queue_defer(atdb_queue *queue, const atdb_assignment *assignment,
                      Atdb__Deferred__Reason reason, const char *why)
{
    put_back(queue, assignment, reason, why);
}

static bool end_if_needless(atdb_queue *queue, atdb_task *task)
{
    atdb_outcome outcome = {0};
    pthread_mutex_lock(&queue->commit_mutex);
    bool needless = task->abandoned || atdb_task_is_met(queue, task, &outcome);
    if (needless)
        atdb_queue_end(queue, task, &outcome);
    pthread_mutex_unlock(&queue->commit_mutex);
    return needless;
}

static void await_change(atdb_queue *queue, uint64_t until_ms)
{
    if (until_ms == UINT64_MAX)
        pthread_cond_wait(&queue->changed, &queue->state);
    else
        atdb_cond_wait_until(&queue->changed, &queue->state, until_ms);
}

static bool take_next(atdb_queue *queue, uint32_t gpu, bool wait, atdb_assignment *out)
{
    atdb_task *task = NULL;
    uint64_t retry_ms = 0;
    pthread_mutex_lock(&queue->state);
    while (!queue->stopped && !(task = atdb_task_list_take(&queue->task_list, gpu, &retry_ms)) &&
           wait)
        await_change(queue, retry_ms);
    if (task)
        *out = (atdb_assignment){task, gpu, task->set, task->options, atdb_task_is_local(task)};
    pthread_mutex_unlock(&queue->state);
    return task != NULL;
}

bool atdb_queue_take(atdb_queue *queue, uint32_t gpu, bool wait, atdb_assignment *out)
{
    while (take_next(queue, gpu, wait, out))
        if (!end_if_needless(queue, out->task) && atdb_queue_pass_gate(queue, out))
            return true;
    return false;
}

void atdb_queue_hold(atdb_queue *queue, uint64_t until_ms)
{
    pthread_mutex_lock(&queue->state);
    queue->task_list.held_until_ms = until_ms;
    pthread_cond_broadcast(&queue->changed);
    pthread_mutex_unlock(&queue->state);
}

void atdb_queue_stop(atdb_queue *queue)
{
    pthread_mutex_lock(&queue->state);
    queue->stopped = true;
    pthread_cond_broadcast(&queue->changed);
    pthread_mutex_unlock(&queue->state);
}

static atdb_status choose_set(atdb_inventory *inventory, const atdb_task *task,
                              const atdb_library_set **out, atdb_error *err)
{
    atdb_arena arena = ATDB_ARENA(ATDB_RECORD_ARENA_BYTES);
    atdb_key key;
    atdb_status status = atdb_key_unpack(&arena, task->key, &key, err);
    if (status == ATDB_OK)
        status = atdb_inventory_choose(
            inventory,
            &(atdb_requirements){task->device, key.versions, task->libs, task->gpu_limit}, out,
            err);
    atdb_arena_free(&arena);
    return status;
}

static void place_task(atdb_queue *queue, atdb_inventory *inventory, atdb_task *task)
{
    atdb_error why;
    const atdb_library_set *set = NULL;
    atdb_status status = choose_set(inventory, task, &set, &why);
    if (status != ATDB_OK && (atdb_task_is_local(task) || !atdb_queue_is_shared(queue)) &&
        atdb_inventory_gpus(inventory, NULL) && !atdb_inventory_stopping(inventory)) {
        atdb_log(ATDB_WARNING, "task_failed", "a saved task cannot be done: %s", why.message);
        atdb_queue_end(queue, task, &(atdb_outcome){.error = why.message});
        return;
    }
    pthread_mutex_lock(&queue->state);
    if (status == ATDB_OK)
        atdb_task_list_place(&queue->task_list, task, set);
    else
        atdb_task_explain(task, why.message);
    pthread_cond_broadcast(&queue->changed);
    pthread_mutex_unlock(&queue->state);
}

void atdb_queue_place_saved(atdb_queue *queue, atdb_inventory *inventory)
{
    pthread_mutex_lock(&queue->commit_mutex);
    for (atdb_task *task = TAILQ_FIRST(&queue->task_list.tasks), *next = NULL; task; task = next) {
        next = TAILQ_NEXT(task, link);
        if (!task->set)
            place_task(queue, inventory, task);
    }
    pthread_mutex_unlock(&queue->commit_mutex);
}
