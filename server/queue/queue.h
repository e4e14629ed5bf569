/* Jobs and their tasks, kept in step with the store so that both survive a restart. Thread-safe.
 * Only atdb_queue_describe(), _overview() and _load() never wait for the disk. */
#ifndef ATDB_SERVER_QUEUE_QUEUE_H
#define ATDB_SERVER_QUEUE_QUEUE_H

#include "server/queue/task_list.h"
#include "watch.pb-c.h"

typedef struct atdb_queue atdb_queue;

/* Loads the saved jobs. Their tasks wait for atdb_queue_place_saved(). */
atdb_status atdb_queue_open(atdb_store *store, atdb_queue **out, atdb_error *err);
void atdb_queue_close(atdb_queue *queue);

/* Finds libraries and GPUs for the saved tasks. One that has none fails, unless the daemon has no
 * GPU at all: then it is kept for a later start. */
void atdb_queue_place_saved(atdb_queue *queue, atdb_inventory *inventory);

/* Gives the unfinished job of an equal order, or else a new one, once that is durable. `set` is
 * NULL if nothing can be tuned; an order that needs tuning is then refused with `refusal`, or if
 * that is NULL too, left to the fleet. */
atdb_status atdb_queue_submit(atdb_queue *queue, const Atdb__Order *order,
                              const atdb_library_set *set, const atdb_error *refusal,
                              atdb_arena *arena, Atdb__Job **out, atdb_error *err);

/* The job that submitting would make, with no id. It counts none of the work that is queued. */
atdb_status atdb_queue_dry_run(atdb_queue *queue, const Atdb__Order *order,
                               const atdb_library_set *set, const atdb_error *refusal,
                               atdb_arena *arena, Atdb__Job **out, atdb_error *err);

/* Ends the open items of that job, or of all if `id` is NULL, and stops the tasks that no other job
 * wants. Misses that the daemon was tuning unasked then wait until they are reported again. */
atdb_status atdb_queue_cancel(atdb_queue *queue, const char *id, Atdb__Cancellation *out,
                              atdb_error *err);

/* Cancels the daemon's own jobs for misses, which it may then queue again. */
atdb_status atdb_queue_cancel_idle_work(atdb_queue *queue, atdb_error *err);

/* Whether one of those jobs waits for the problem, and how many problems they all wait for. */
bool atdb_queue_has_idle_task(atdb_queue *queue, const char *device, const atdb_hash *hash,
                              bool is_check);
size_t atdb_queue_idle_work(atdb_queue *queue);

/* ATDB_MISS if there is no such job. */
atdb_status atdb_queue_describe(atdb_queue *queue, const char *id, atdb_arena *arena,
                                Atdb__Job **out, atdb_error *err);

atdb_status atdb_queue_overview(atdb_queue *queue, atdb_arena *arena, Atdb__Queue *out,
                                atdb_error *err);

/* No background task is handed out before this time, which replaces any given earlier. */
void atdb_queue_hold(atdb_queue *queue, uint64_t until_ms);

typedef struct atdb_load {
    size_t queued, running;
    uint64_t wanted_gpus;
} atdb_load;

atdb_load atdb_queue_load(atdb_queue *queue);

/* A task that one GPU has taken. Its taker may read the task's unchanging fields, and must give it
 * to one of the four functions below, unless the daemon is stopping. */
typedef struct atdb_assignment {
    atdb_task *task;
    uint32_t gpu;
    const atdb_library_set *set;
    Atdb__TuneOptions options;
    bool is_local; /* as atdb_task_is_local(), for when the task has gone */
} atdb_assignment;

/* False once the queue is stopped or, unless it may `wait`, if nothing is ready. A task whose
 * result has meanwhile been imported is finished here and not handed out. */
bool atdb_queue_take(atdb_queue *queue, uint32_t gpu, bool wait, atdb_assignment *out);
void atdb_queue_stop(atdb_queue *queue);

/* Commits the record and the end of its items together. If that fails, so do they. */
atdb_status atdb_queue_finish(atdb_queue *queue, const atdb_assignment *assignment,
                              const atdb_record *record, atdb_error *err);
void atdb_queue_fail(atdb_queue *queue, const atdb_assignment *assignment, const char *why);
void atdb_queue_give_up(atdb_queue *queue, const atdb_assignment *assignment); /* if abandoned */
void atdb_queue_defer(atdb_queue *queue, const atdb_assignment *assignment,
                      Atdb__Deferred__Reason reason, const char *why);

#endif
