/* Tuning misses while nothing else wants the GPU. The costliest go to the queue as background
 * jobs, a batch at a time, and are held back while a job on this host says that it is running. */
#ifndef ATDB_SERVER_IDLE_TUNING_H
#define ATDB_SERVER_IDLE_TUNING_H

#include "server/fleet/fleet.h"

typedef struct atdb_idle_tuning atdb_idle_tuning;

atdb_status atdb_idle_tuning_new(atdb_store *store, atdb_inventory *inventory, atdb_queue *queue,
                                 atdb_fleet *fleet, atdb_idle_tuning **out, atdb_error *err);
void atdb_idle_tuning_free(atdb_idle_tuning *tuning);

/* These two are thread-safe. A job that stops saying that it is running is taken to have gone. */
void atdb_idle_tuning_note_misses(atdb_idle_tuning *tuning);
void atdb_idle_tuning_note_run(atdb_idle_tuning *tuning, const char *run, bool running);

/* For one thread to call often; may wait for a probe. Whether there is or may soon be work. */
bool atdb_idle_tuning_tick(atdb_idle_tuning *tuning);

#endif
