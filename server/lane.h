/* A few threads with a bounded queue, for work that may wait. The HTTP threads hand such work
 * over, and so never wait themselves. */
#ifndef ATDB_SERVER_LANE_H
#define ATDB_SERVER_LANE_H

#include "problem/error.h"

#include <stdbool.h>

typedef struct atdb_lane atdb_lane;

typedef struct atdb_errand {
    void (*accepted)(void *context); /* on the submitting thread, before `run` can start; or NULL */
    /* On one of the lane's. If `abandoned`, the lane is stopping and the work should not begin. */
    void (*run)(void *context, bool abandoned);
    void *context;
    struct atdb_errand *next; /* the lane's */
} atdb_errand;

/* The threads of a lane for bulk work give way to all others. */
atdb_status atdb_lane_start(unsigned threads, bool is_bulk, atdb_lane **out, atdb_error *err);

/* On failure neither function is called. The errand must live until it has run. */
atdb_status atdb_lane_submit(atdb_lane *lane, atdb_errand *errand, atdb_error *err);

/* Refuses new errands, and waits for all that it accepted. Both take NULL. */
void atdb_lane_stop(atdb_lane *lane);
void atdb_lane_free(atdb_lane *lane);

#endif
