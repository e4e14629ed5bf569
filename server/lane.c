#include "server/lane.h"

#include "server/limits.h"
#include "server/priority.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>

struct atdb_lane {
    pthread_mutex_t mutex;
    pthread_cond_t changed;
    atdb_errand *first, *last;
    unsigned waiting, thread_count;
    bool is_bulk, stopping;
    pthread_t threads[];
};

static void *serve(void *context)
{
    atdb_lane *lane = context;
    if (lane->is_bulk)
        atdb_priority_bulk();
    pthread_mutex_lock(&lane->mutex);
    while (lane->first || !lane->stopping) {
        atdb_errand *errand = lane->first;
        if (!errand) {
            pthread_cond_wait(&lane->changed, &lane->mutex);
            continue;
        }
        lane->first = errand->next;
        lane->waiting--;
        bool abandoned = lane->stopping;
        pthread_mutex_unlock(&lane->mutex);
        errand->run(errand->context, abandoned);
        pthread_mutex_lock(&lane->mutex);
    }
    pthread_mutex_unlock(&lane->mutex);
    return NULL;
}

atdb_status atdb_lane_start(unsigned threads, bool is_bulk, atdb_lane **out, atdb_error *err)
{
    atdb_lane *lane = malloc(sizeof *lane + threads * sizeof(pthread_t));
    if (!lane)
        return atdb_fail_nomem(err);
    *lane = (atdb_lane){.mutex = PTHREAD_MUTEX_INITIALIZER,
                        .changed = PTHREAD_COND_INITIALIZER,
                        .is_bulk = is_bulk};
    for (; lane->thread_count < threads; lane->thread_count++) {
        int code = pthread_create(&lane->threads[lane->thread_count], NULL, serve, lane);
        if (code != 0) {
            atdb_lane_free(lane);
            return atdb_fail(err, ATDB_ERR_NOMEM, "starting a thread: %s", strerror(code));
        }
    }
    *out = lane;
    return ATDB_OK;
}

atdb_status atdb_lane_submit(atdb_lane *lane, atdb_errand *errand, atdb_error *err)
{
    atdb_status status = ATDB_OK;
    pthread_mutex_lock(&lane->mutex);
    if (lane->stopping) {
        status = atdb_fail(err, ATDB_ERR_UNAVAILABLE, "the daemon is stopping");
    } else if (lane->waiting == ATDB_MAX_WAITING_REQUESTS) {
        status = atdb_fail(err, ATDB_ERR_BUSY, "%d such requests are waiting; try again later",
                           ATDB_MAX_WAITING_REQUESTS);
    } else {
        if (errand->accepted)
            errand->accepted(errand->context);
        errand->next = NULL;
        *(lane->first ? &lane->last->next : &lane->first) = errand;
        lane->last = errand;
        lane->waiting++;
        pthread_cond_signal(&lane->changed);
    }
    pthread_mutex_unlock(&lane->mutex);
    return status;
}

void atdb_lane_stop(atdb_lane *lane)
{
    if (!lane)
        return;
    pthread_mutex_lock(&lane->mutex);
    lane->stopping = true;
    pthread_cond_broadcast(&lane->changed);
    pthread_mutex_unlock(&lane->mutex);
    while (lane->thread_count)
        pthread_join(lane->threads[--lane->thread_count], NULL);
}

void atdb_lane_free(atdb_lane *lane)
{
    atdb_lane_stop(lane);
    free(lane);
}
