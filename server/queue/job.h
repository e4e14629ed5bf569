/* One accepted tuning request, and how far each of its problems has got. Nothing here locks. */
#ifndef ATDB_SERVER_QUEUE_JOB_H
#define ATDB_SERVER_QUEUE_JOB_H

#include "record/record.h"
#include "state.pb-c.h"
#include "store/store.h"

#include <sys/queue.h>

#define ATDB_JOB_ID_DIGITS 20
#define ATDB_CANCELLED "it was cancelled" /* an item's error */

/* How an item ended. */
typedef struct atdb_outcome {
    const char *error; /* NULL unless it failed */
    uint64_t time_ns, default_time_ns;
    bool already_tuned, default_is_wrong;
} atdb_outcome;

/* What decides how long a problem, a range or a block of plans takes to tune. */
typedef struct atdb_workload_size {
    atdb_kind record_kind, member_kind;
    uint32_t searches;
} atdb_workload_size;

typedef struct atdb_item {
    struct atdb_job *job;
    atdb_hash hash;
    atdb_workload_size size;
    uint64_t cost;    /* 0 unless the order gave one */
    uint32_t percent; /* of the budget, by that cost */
    bool ended, failed;
    atdb_outcome outcome;        /* owns its error */
    struct atdb_task *task;      /* until it ends */
    struct atdb_item *next_peer; /* that waits for the same task */
} atdb_item;

typedef struct atdb_job {
    char id[ATDB_JOB_ID_DIGITS + 1]; /* a time and then random digits, so ids sort by age */
    atdb_hash fingerprint;           /* of its order */
    atdb_identifier device;
    atdb_versions versions;
    Atdb__TuneOptions options;
    bool again, background, adopted;
    uint64_t size_ms; /* of the whole request that it is a part of */
    size_t total, ended;
    TAILQ_ENTRY(atdb_job) link;
    atdb_item items[];
} atdb_job;

/* Checks options from outside, which may be NULL, and copies the fields that we know. */
atdb_status atdb_tune_options_take(const Atdb__TuneOptions *from, Atdb__TuneOptions *to,
                                   atdb_error *err);

/* With a new id, and no item ended. */
atdb_status atdb_job_new(const Atdb__Order *order, atdb_job **out, atdb_error *err);
void atdb_job_free(atdb_job *job);

/* About how long one problem keeps a GPU. */
uint64_t atdb_tuning_ms(atdb_workload_size size, const Atdb__TuneOptions *options);

/* Its job's, with its own share of the budget. */
Atdb__TuneOptions atdb_item_options(const atdb_item *item);

atdb_outcome atdb_outcome_of(const Atdb__Record *record, bool already_tuned);
void atdb_item_end(atdb_item *item, const atdb_outcome *outcome);

/* A copy in the arena. An item that has not ended is QUEUED, and the job's state is left unset. */
Atdb__Job *atdb_job_encode(atdb_arena *arena, const atdb_job *job, bool with_items);

/* In the store; see proto/state.proto. Saving a job saves the items that have ended. */
atdb_status atdb_job_save(atdb_txn *txn, const atdb_job *job, const Atdb__Order *order,
                          atdb_error *err);
atdb_status atdb_item_save(atdb_txn *txn, const atdb_item *item, const atdb_outcome *outcome,
                           atdb_error *err);
atdb_status atdb_job_erase(atdb_txn *txn, const atdb_job *job, atdb_error *err);

/* Gives each saved job, oldest first, to `adopt`, which owns it and borrows the order. */
typedef void atdb_job_adopter(atdb_job *job, const Atdb__Order *order, void *context);
atdb_status atdb_jobs_load(atdb_store *store, atdb_job_adopter *adopt, void *context,
                           atdb_error *err);

#endif
