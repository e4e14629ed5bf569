#include "server/queue/task_list.h"

#include "base/clock.h"
#include "base/utf8.h"

#include <search.h>
#include <stdlib.h>
#include <string.h>

#define FIRST_BACKOFF_MS 500
#define LONGEST_BACKOFF_MS 60000
#define LONGEST_REQUEST_WAIT_MS 4000 /* for a busy GPU, since somebody is watching */

static void set_why(atdb_backoff *backoff, const char *why)
{
    free(backoff->why);
    backoff->why = why ? strdup(why) : NULL;
    if (backoff->why)
        atdb_utf8_repair(backoff->why);
}

static void back_off(atdb_backoff *backoff, const char *why)
{
    uint32_t length_ms = backoff->length_ms ? 2 * backoff->length_ms : FIRST_BACKOFF_MS;
    backoff->length_ms = length_ms < LONGEST_BACKOFF_MS ? length_ms : LONGEST_BACKOFF_MS;
    backoff->until_ms = atdb_monotonic_ms() + backoff->length_ms;
    set_why(backoff, why);
}

static void forgive(atdb_backoff *backoff)
{
    free(backoff->why);
    *backoff = (atdb_backoff){0};
}

void atdb_task_list_init(atdb_task_list *task_list)
{
    *task_list = (atdb_task_list){0};
    TAILQ_INIT(&task_list->tasks);
}

static void free_task(void *task)
{
    forgive(&((atdb_task *)task)->backoff);
    free(task);
}

void atdb_task_list_clear(atdb_task_list *task_list)
{
    tdestroy(task_list->index, free_task);
    for (size_t gpu = 0; gpu < ATDB_MAX_GPUS; gpu++)
        forgive(&task_list->busy[gpu]);
    atdb_task_list_init(task_list);
}

static int compare_tasks(const void *left, const void *right)
{
    const atdb_task *a = left;
    const atdb_task *b = right;
    if (a->is_check != b->is_check)
        return a->is_check - b->is_check;
    int order = memcmp(&a->hash, &b->hash, sizeof a->hash);
    return order ? order : strcmp(a->device, b->device);
}

/* The task's strings and key follow it in the same allocation. */
static atdb_task *add_task(atdb_task_list *task_list, const atdb_item *item,
                           const Atdb__Order *order)
{
    ProtobufCBinaryData key = order->keys[item - item->job->items];
    size_t device_bytes = strlen(order->device) + 1;
    size_t libs_bytes = strlen(order->libs) + 1;
    size_t gpus_bytes = strlen(order->gpus) + 1;
    atdb_task *task = malloc(sizeof *task + device_bytes + libs_bytes + key.len + gpus_bytes);
    if (!task)
        return NULL;
    char *tail = (char *)(task + 1);
    *task = (atdb_task){
        .device = memcpy(tail, order->device, device_bytes),
        .libs = memcpy(tail + device_bytes, order->libs, libs_bytes),
        .key = {memcpy(tail + device_bytes + libs_bytes, key.data, key.len), key.len},
        .gpu_limit = memcpy(tail + device_bytes + libs_bytes + key.len, order->gpus, gpus_bytes),
        .hash = item->hash,
        .is_check = item->job->options.check_only,
        .size = item->size,
        .serial = task_list->arrivals++};
    if (!tsearch(task, &task_list->index, compare_tasks)) {
        free(task);
        return NULL;
    }
    TAILQ_INSERT_TAIL(&task_list->tasks, task, link);
    task_list->count++;
    return task;
}

static int thoroughness(Atdb__Effort effort)
{
    return effort == ATDB__EFFORT__QUICK ? 0 : effort == ATDB__EFFORT__NORMAL ? 1 : 2;
}

/* A budget of 0 is the effort's own, which is not known here; it counts as the larger. */
static void widen_options(Atdb__TuneOptions *held, const Atdb__TuneOptions *asked)
{
    int deeper = thoroughness(asked->effort) - thoroughness(held->effort);
    bool longer = held->budget_ms && (!asked->budget_ms || asked->budget_ms > held->budget_ms);
    if (deeper > 0 || (deeper == 0 && longer)) {
        held->effort = asked->effort;
        held->budget_ms = asked->budget_ms;
    }
    if (held->percent && (!asked->percent || asked->percent > held->percent))
        held->percent = asked->percent;
    held->share_gpu |= asked->share_gpu;
}

void atdb_task_list_place(atdb_task_list *task_list, atdb_task *task, const atdb_library_set *set)
{
    task->set = set;
    task->gpus = atdb_set_gpus_among(set, task->device, task->gpu_limit);
    task_list->wanted_gpus |= task->gpus;
    forgive(&task->backoff);
}

/* A job's priority in choosing a shared task's options. Only the highest counts, so that a caller
 * who may not replace a result cannot influence its replacement. */
static int standing(const atdb_job *job)
{
    return 2 * job->again + !job->background;
}

static void forget_jobs(atdb_task *task)
{
    task->standing = -1;
    task->again = false;
    task->background = task->adopted = true;
    task->size_ms = UINT64_MAX;
    task->cost = 0;
}

static void follow_item(atdb_task *task, const atdb_item *item)
{
    const atdb_job *job = item->job;
    const Atdb__TuneOptions options = atdb_item_options(item);
    if (standing(job) > task->standing) {
        task->standing = standing(job);
        task->options = options;
    } else if (standing(job) == task->standing) {
        widen_options(&task->options, &options);
    }
    task->again |= job->again;
    task->background &= job->background;
    task->adopted &= job->adopted;
    if (!job->background && job->size_ms < task->size_ms)
        task->size_ms = job->size_ms;
    task->cost = item->cost > task->cost ? item->cost : task->cost;
}

static int compare_turns(const void *left, const void *right)
{
    const atdb_task *a = *(atdb_task *const *)left;
    const atdb_task *b = *(atdb_task *const *)right;
    if (a->is_check != b->is_check)
        return a->is_check ? -1 : 1;
    if (atdb_task_is_block(a) != atdb_task_is_block(b))
        return atdb_task_is_block(a) ? 1 : -1;
    if (a->size_ms != b->size_ms)
        return a->size_ms < b->size_ms ? -1 : 1;
    if (a->cost != b->cost)
        return a->cost > b->cost ? -1 : 1;
    return a->serial < b->serial ? -1 : 1;
}

/* Without memory they stay as they are, which only delays some. */
void atdb_task_list_sort(atdb_task_list *task_list)
{
    size_t count = 0;
    atdb_task **all = calloc(task_list->count + 1, sizeof(atdb_task *));
    if (!all)
        return;
    for (atdb_task *task = TAILQ_FIRST(&task_list->tasks); task; task = TAILQ_NEXT(task, link))
        all[count++] = task;
    qsort(all, count, sizeof(atdb_task *), compare_turns);
    TAILQ_INIT(&task_list->tasks);
    for (size_t i = 0; i < count; i++)
        TAILQ_INSERT_TAIL(&task_list->tasks, all[i], link);
    free(all);
}

void atdb_task_list_end_backoffs(atdb_task_list *task_list, const atdb_job *job)
{
    for (const atdb_item *item = job->items; item < job->items + job->total; item++) {
        if (!item->task || !item->task->set)
            continue;
        forgive(&item->task->backoff);
        for (uint64_t left = item->task->gpus; left; left &= left - 1)
            forgive(&task_list->busy[__builtin_ctzll(left)]);
    }
}

static bool is_for_job(const atdb_task *task, const atdb_job *job)
{
    const atdb_item *item = task->items;
    while (item && item->job != job)
        item = item->next_peer;
    return item != NULL;
}

static uint64_t left_ms(const atdb_task *task, uint64_t now_ms)
{
    const uint64_t whole_ms = atdb_tuning_ms(task->size, &task->options);
    const uint64_t spent_ms = task->taken_ms ? now_ms - task->taken_ms : 0;
    return whole_ms > spent_ms ? whole_ms - spent_ms : 0;
}

void atdb_task_list_estimate(const atdb_task_list *task_list, const atdb_job *job,
                             Atdb__Job *message)
{
    uint64_t gpus = 0;
    for (const atdb_item *item = job->items; item < job->items + job->total; item++)
        gpus |= item->task ? item->task->gpus : 0;
    const uint64_t sharing = gpus ? (uint64_t)__builtin_popcountll(gpus) : 1;
    const uint64_t now_ms = atdb_monotonic_ms();
    uint64_t work_ms = 0;
    bool reached = false;
    for (const atdb_task *task = TAILQ_FIRST(&task_list->tasks); task && job->ended < job->total;
         task =
             TAILQ_NEXT(task, link)) /* running tasks come first, wherever they are in the list */
        if (task->running && (task->gpus & gpus) && !is_for_job(task, job))
            work_ms += left_ms(task, now_ms);
    for (const atdb_task *task = TAILQ_FIRST(&task_list->tasks); task && job->ended < job->total;
         task = TAILQ_NEXT(task, link)) {
        const bool ours = is_for_job(task, job);
        if (!ours && (task->running || !(task->gpus & gpus)))
            continue;
        if (ours && !reached)
            message->wait_ms = task->running ? 0 : work_ms / sharing;
        reached |= ours;
        work_ms += left_ms(task, now_ms);
        if (ours)
            message->remaining_ms = work_ms / sharing;
    }
}

atdb_task *atdb_task_list_find(const atdb_task_list *task_list, const char *device,
                               const atdb_hash *hash, bool is_check)
{
    const atdb_task wanted = {.device = device, .hash = *hash, .is_check = is_check};
    atdb_task **found = tfind(&wanted, &task_list->index, compare_tasks);
    return found ? *found : NULL;
}

bool atdb_task_list_join(atdb_task_list *task_list, atdb_item *item, const Atdb__Order *order,
                         const atdb_library_set *set)
{
    atdb_task *found =
        atdb_task_list_find(task_list, order->device, &item->hash, item->job->options.check_only);
    atdb_task *task = found ? found : add_task(task_list, item, order);
    if (!task)
        return false;
    if (set && !task->set)
        atdb_task_list_place(task_list, task, set);
    if (set) { /* the task may run on the GPUs of any request that waits for it */
        task->gpus |= atdb_set_gpus_among(task->set, task->device, order->gpus);
        task_list->wanted_gpus |= task->gpus;
    }
    if (!found)
        forget_jobs(task);
    item->task = task;
    item->next_peer = task->items;
    task->items = item;
    task->abandoned = false;
    follow_item(task, item);
    return true;
}

void atdb_task_list_leave(atdb_task_list *task_list, atdb_task *task, const atdb_job *job)
{
    forget_jobs(task);
    for (atdb_item **link = &task->items; *link;) {
        if ((*link)->job == job) {
            (*link)->task = NULL;
            *link = (*link)->next_peer;
        } else {
            follow_item(task, *link);
            link = &(*link)->next_peer;
        }
    }
    task->abandoned = !task->items;
    if (task->abandoned && !task->running)
        atdb_task_list_remove(task_list, task);
}

static uint64_t ready_at_ms(const atdb_task_list *task_list, const atdb_task *task, uint32_t gpu)
{
    uint64_t ready_ms = task->backoff.until_ms;
    const atdb_backoff *busy = &task_list->busy[gpu];
    uint64_t free_ms = busy->until_ms;
    if (!task->background && busy->length_ms > LONGEST_REQUEST_WAIT_MS)
        free_ms -= busy->length_ms - LONGEST_REQUEST_WAIT_MS;
    if (!task->options.share_gpu && free_ms > ready_ms)
        ready_ms = free_ms;
    return task->background && task_list->held_until_ms > ready_ms ? task_list->held_until_ms
                                                                   : ready_ms;
}

static bool is_building_block(const atdb_task_list *task_list)
{
    for (const atdb_task *task = TAILQ_FIRST(&task_list->tasks); task;
         task = TAILQ_NEXT(task, link))
        if (task->running && atdb_task_is_block(task))
            return true;
    return false;
}

atdb_task *atdb_task_list_take(atdb_task_list *task_list, uint32_t gpu, uint64_t *retry_ms)
{
    uint64_t now_ms = atdb_monotonic_ms();
    atdb_task *next = NULL;
    *retry_ms = UINT64_MAX;
    for (atdb_task *task = TAILQ_FIRST(&task_list->tasks); task && !next;
         task = TAILQ_NEXT(task, link)) {
        if (task->running || !(task->gpus >> gpu & 1))
            continue;
        if (atdb_task_is_block(task) && is_building_block(task_list))
            break; /* that has all the cores, and only blocks are left */
        uint64_t ready_ms = ready_at_ms(task_list, task, gpu);
        if (ready_ms > now_ms)
            *retry_ms = ready_ms < *retry_ms ? ready_ms : *retry_ms;
        else
            next = task;
    }
    if (next) {
        next->running = true;
        next->gpu = gpu;
        next->taken_ms = now_ms;
        task_list->running++;
    }
    return next;
}

void atdb_task_list_defer(atdb_task_list *task_list, atdb_task *task, uint32_t gpu,
                          Atdb__Deferred__Reason reason, const char *why)
{
    bool gpu_waits = reason == ATDB__DEFERRED__REASON__GPU_BUSY && !task->options.share_gpu;
    back_off(gpu_waits ? &task_list->busy[gpu] : &task->backoff, why);
    task->running = false;
    task->taken_ms = 0;
    task_list->running--;
}

void atdb_task_list_postpone(atdb_task_list *task_list, atdb_task *task, uint32_t wait_ms,
                             const char *why)
{
    task->backoff.until_ms = atdb_monotonic_ms() + wait_ms;
    set_why(&task->backoff, why);
    task->running = false;
    task->taken_ms = 0;
    task_list->running--;
}

void atdb_task_list_used(atdb_task_list *task_list, uint32_t gpu)
{
    forgive(&task_list->busy[gpu]);
}

void atdb_task_list_remove(atdb_task_list *task_list, atdb_task *task)
{
    task_list->count--;
    task_list->running -= task->running;
    TAILQ_REMOVE(&task_list->tasks, task, link);
    tdelete(task, &task_list->index, compare_tasks);
    free_task(task);
}

const char *atdb_task_list_why_waiting(const atdb_task_list *task_list, const atdb_task *task)
{
    if (task->backoff.why)
        return task->backoff.why;
    if (!task->set)
        return "the daemon has just started, and is looking for GPUs";
    const char *why = NULL;
    for (uint64_t left = task->options.share_gpu ? 0 : task->gpus; left; left &= left - 1)
        if (!(why = task_list->busy[__builtin_ctzll(left)].why))
            break;
    return why;
}

void atdb_task_explain(atdb_task *task, const char *why)
{
    set_why(&task->backoff, why);
}
