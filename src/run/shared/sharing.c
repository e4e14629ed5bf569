#include "run/shared/sharing.h"

#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "base/wait.h"
#include "protobuf/message.h"
#include "run/artifacts/artifacts.h"
#include "run/shared/packs.h"
#include "run/shared/publish.h"
#include "run/shared/reports.h"
#include "run/shared/results.h"
#include "run/surroundings.h"

enum { ROUND_MS = 3000, WAIT_MS = 2000, STALLED_MS = 5000, PENDING_MS = 250 };
enum { MOST_LAPSES = 3 };

typedef struct atdb_sharing {
    atdb_run *run;
    atdb_packs packs;
    atdb_shared_results results;    /* the thread's own */
    atomic_uint_least64_t progress; /* counts the records that it has written */
    atomic_bool has_unused_results;
    _Atomic(const Atdb__RunReport *) report; /* until it is written */

    pthread_mutex_t mutex; /* guards the rest */
    pthread_cond_t changed;
    uint64_t wanted_ms, read_ms; /* the folder is to be read since; it has been read since */
    unsigned flushes_asked, flushes_done;

    /* Work that somebody has stopped waiting for. Nobody waits for it again until it has ended. */
    bool is_late;           /* a lookup gave up on the thread's current work */
    bool is_stalled;        /* a flush did */
    unsigned overdue_reads; /* of records, still running */
    unsigned lapses;        /* how often a lookup or a read has timed out */
    atdb_sharing_tally tally;
} atdb_sharing;

static bool wait_until(atdb_sharing *s, uint64_t until_ms)
{
    return atdb_cond_wait_until(&s->changed, &s->mutex, until_ms);
}

static void note(atdb_sharing *s, atdb_status status, const atdb_error *err)
{
    pthread_mutex_lock(&s->mutex);
    if (status != ATDB_OK && s->tally.trouble.status == ATDB_OK)
        s->tally.trouble = *err;
    pthread_mutex_unlock(&s->mutex);
}

/* With the mutex held. */
static bool is_hung(const atdb_sharing *s)
{
    return s->is_stalled || s->overdue_reads;
}

/* With the mutex held. A folder that keeps lapsing would cost the job a wait each time. */
static bool is_worth_waiting_for(const atdb_sharing *s)
{
    return !is_hung(s) && s->lapses < MOST_LAPSES;
}

/* With the mutex held. */
static bool is_unread(const atdb_sharing *s, uint64_t since_ms)
{
    return !s->read_ms || s->read_ms < since_ms;
}

/* NULL unless it is the private one: any other has its own ways of sharing results. */
static atdb_http *private_daemon(atdb_run *run)
{
    atdb_http *daemon = atdb_daemon_client_await(&run->daemon);
    return run->options.daemon_is_private ? daemon : NULL;
}

static void read_folder(atdb_sharing *s)
{
    atdb_error err;
    note(s, atdb_packs_refresh(&s->packs, &err), &err);
    atdb_http *daemon = private_daemon(s->run);
    if (daemon)
        note(s, atdb_shared_results_pull(s->packs.shared, daemon, &s->results, &err), &err);
    else if (!s->run->options.daemon_is_private)
        s->has_unused_results = atdb_shared_has_results(s->packs.shared);
}

static void write_folder(atdb_sharing *s, bool with_results)
{
    atdb_error err;
    uint64_t count = 0;
    note(s, atdb_publish_code(s->run, &s->packs, &s->progress, &count, &err), &err);
    s->results.given += count;
    atdb_http *daemon = with_results ? private_daemon(s->run) : NULL;
    if (daemon)
        note(s, atdb_shared_results_push(s->packs.shared, daemon, &s->results, &err), &err);
    /* A folder that jobs may only read is no trouble for a run that has nothing else to add. */
    const Atdb__RunReport *report = daemon ? atomic_exchange(&s->report, NULL) : NULL;
    if (report)
        (void)atdb_shared_reports_add(s->packs.shared, report, &err);
}

/* At the start of a run, since the end of a container would cut it short. Failing harms nothing. */
static void tidy(atdb_sharing *s)
{
    (void)atdb_shared_results_compact(s->packs.shared, &(atdb_error){0});
    (void)atdb_packs_compact(&s->packs, &(atdb_error){0});
}

static void *work(void *context)
{
    atdb_sharing *s = context;
    unsigned written_changes = 0;
    pthread_mutex_lock(&s->mutex);
    for (bool is_first = true;; is_first = false) {
        const uint64_t now_ms = atdb_boot_ms();
        const bool must_read = is_first || s->wanted_ms > s->read_ms;
        const unsigned flush = s->flushes_asked;
        const bool must_flush = !must_read && flush != s->flushes_done;
        const unsigned changes = atdb_run_changes(s->run);
        pthread_mutex_unlock(&s->mutex);
        if (must_read) {
            read_folder(s);
        } else if (must_flush || changes != written_changes) {
            write_folder(s, must_flush);
            written_changes = changes;
        }

        pthread_mutex_lock(&s->mutex);
        s->is_late = s->is_stalled = false;
        s->read_ms = must_read ? now_ms : s->read_ms;
        s->flushes_done = must_flush ? flush : s->flushes_done;
        s->tally.given = s->results.given;
        s->tally.passed_over = s->results.passed_over;
        s->tally.taken += s->results.taken;
        s->results.taken = 0;
        pthread_cond_broadcast(&s->changed);
        if (is_first) {
            pthread_mutex_unlock(&s->mutex);
            const bool is_no_volume = atdb_folder_is_containers_own(s->packs.shared->path);
            tidy(s);
            pthread_mutex_lock(&s->mutex);
            s->tally.is_no_volume = is_no_volume;
        }
        for (const uint64_t until_ms = atdb_monotonic_ms() + ROUND_MS;
             s->wanted_ms <= s->read_ms && s->flushes_asked == s->flushes_done &&
             wait_until(s, until_ms);) {
        }
    }
    return NULL;
}

static bool start_thread(void *(*run)(void *), void *context)
{
    pthread_t thread;
    return pthread_create(&thread, NULL, run, context) == 0 && pthread_detach(thread) == 0;
}

atdb_status atdb_sharing_start(atdb_run *run, atdb_error *err)
{
    if (!run->options.shared.path)
        return ATDB_OK;
    atdb_sharing *s = run->sharing = malloc(sizeof *s);
    if (!s)
        return atdb_fail_nomem(err);
    *s = (atdb_sharing){run, ATDB_PACKS(&run->options.shared), .mutex = PTHREAD_MUTEX_INITIALIZER};
    atdb_cond_init(&s->changed);
    return start_thread(work, s) ? ATDB_OK : atdb_fail_nomem(err);
}

void atdb_sharing_catch_up(atdb_run *run, uint64_t since_ms)
{
    atdb_sharing *s = run->sharing;
    if (!s)
        return;
    const uint64_t until_ms = atdb_monotonic_ms() + WAIT_MS;
    pthread_mutex_lock(&s->mutex);
    if (since_ms > s->wanted_ms) {
        s->wanted_ms = since_ms;
        pthread_cond_broadcast(&s->changed);
    }
    while (is_worth_waiting_for(s) && is_unread(s, since_ms) && !s->is_late) {
        if (!wait_until(s, until_ms) && !s->is_late) { /* other lookups may have waited too */
            s->is_late = true;
            s->lapses++;
        }
    }
    pthread_mutex_unlock(&s->mutex);
}

bool atdb_sharing_is_unread(atdb_run *run, uint64_t since_ms)
{
    atdb_sharing *s = run->sharing;
    if (!s)
        return false;
    pthread_mutex_lock(&s->mutex);
    const bool unread = is_unread(s, since_ms);
    pthread_mutex_unlock(&s->mutex);
    return unread;
}

/* Whichever of its two threads is last frees it. */
typedef struct reading {
    atdb_sharing *sharing;
    atdb_packed packed;
    atdb_status status;
    bool is_done, is_abandoned;
    uint8_t record[];
} reading;

static void *read_record(void *context)
{
    reading *r = context;
    atdb_sharing *s = r->sharing;
    const atdb_status status = atdb_packs_read(&s->packs, r->packed, r->record, NULL);
    pthread_mutex_lock(&s->mutex);
    r->status = status;
    r->is_done = true;
    s->overdue_reads -= r->is_abandoned;
    if (r->is_abandoned)
        free(r);
    pthread_cond_broadcast(&s->changed);
    pthread_mutex_unlock(&s->mutex);
    return NULL;
}

static atdb_status read_in_time(atdb_sharing *s, atdb_packed packed, atdb_arena *arena,
                                Atdb__Record **out)
{
    const uint64_t until_ms = atdb_monotonic_ms() + WAIT_MS;
    pthread_mutex_lock(&s->mutex);
    reading *r = is_worth_waiting_for(s) ? malloc(sizeof *r + packed.entry->size) : NULL;
    pthread_mutex_unlock(&s->mutex);
    if (r)
        *r = (reading){s, packed, .status = ATDB_OK};
    if (!r || !start_thread(read_record, r)) {
        free(r);
        return ATDB_ERR_TIMEOUT;
    }
    pthread_mutex_lock(&s->mutex);
    while (!r->is_done && wait_until(s, until_ms)) {
    }
    const bool is_late = r->is_abandoned = !r->is_done;
    s->lapses += is_late && !s->overdue_reads;
    s->overdue_reads += is_late;
    pthread_mutex_unlock(&s->mutex);
    if (is_late)
        return ATDB_ERR_TIMEOUT;
    const atdb_status status =
        r->status != ATDB_OK
            ? r->status
            : atdb_message_unpack(arena, &atdb__record__descriptor,
                                  (atdb_bytes){r->record, packed.entry->size}, out, NULL);
    free(r);
    return status;
}

atdb_status atdb_sharing_get(atdb_run *run, atdb_arena *arena, const char *device,
                             const atdb_key *key, Atdb__Record **out)
{
    atdb_sharing *s = run->sharing;
    const atdb_hash id = atdb_pack_id(device, &key->hash);
    for (int tries = 0; s && tries < 2; tries++) {
        atdb_sharing_catch_up(run, tries ? atdb_boot_ms() : 0);
        const atdb_packed packed = atdb_packs_find(&s->packs, &id);
        if (atdb_pack_entry_is_deletion(packed.entry)) {
            *out = NULL;
            return ATDB_OK;
        }
        const atdb_status status = packed.entry ? read_in_time(s, packed, arena, out) : ATDB_OK;
        if (status == ATDB_MISS || status == ATDB_ERR_IO)
            continue; /* another host has merged or dropped its pack */
        if (!packed.entry || status != ATDB_OK)
            break;
        pthread_mutex_lock(&s->mutex);
        s->tally.taken += key->kind != ATDB_KIND_CHUNK;
        pthread_mutex_unlock(&s->mutex);
        return ATDB_OK;
    }
    return ATDB_MISS;
}

bool atdb_sharing_has_deleted(atdb_run *run, const char *device, const atdb_hash *key_hash)
{
    const atdb_hash id = atdb_pack_id(device, key_hash);
    return run->sharing &&
           atdb_pack_entry_is_deletion(atdb_packs_find(&run->sharing->packs, &id).entry);
}

void atdb_sharing_add_report(atdb_run *run, const Atdb__RunReport *report)
{
    if (run->sharing)
        run->sharing->report = report;
}

void atdb_sharing_flush(atdb_run *run, uint64_t patience_ms, int fd)
{
    atdb_sharing *s = run->sharing;
    if (!s)
        return;
    const uint64_t began_ms = atdb_monotonic_ms();
    uint64_t progress = s->progress;
    pthread_mutex_lock(&s->mutex);
    const unsigned flush = ++s->flushes_asked;
    pthread_cond_broadcast(&s->changed);
    for (uint64_t moved_ms = began_ms; s->flushes_done < flush && !is_hung(s);) {
        const uint64_t now_ms = atdb_monotonic_ms();
        moved_ms = progress == s->progress ? moved_ms : now_ms;
        progress = s->progress;
        s->is_stalled = now_ms - moved_ms >= STALLED_MS;
        if (s->is_stalled || now_ms - began_ms >= patience_ms)
            break;
        if (!wait_until(s, now_ms + PENDING_MS))
            atdb_artifact_say_pending(fd);
    }
    s->tally.is_behind = s->flushes_done < flush;
    pthread_mutex_unlock(&s->mutex);
}

atdb_sharing_tally atdb_sharing_tally_of(atdb_run *run)
{
    atdb_sharing *s = run->sharing;
    if (!s)
        return (atdb_sharing_tally){0};
    pthread_mutex_lock(&s->mutex);
    atdb_sharing_tally tally = s->tally;
    tally.has_unused_results = s->has_unused_results;
    tally.is_hung = is_hung(s);
    if (tally.is_hung)
        atdb_error_set(&tally.trouble, ATDB_ERR_TIMEOUT,
                       "it stopped answering, and may lack what this run learned");
    else if (s->lapses && tally.trouble.status == ATDB_OK)
        atdb_error_set(&tally.trouble, ATDB_ERR_TIMEOUT, "it was not read in time for the job");
    pthread_mutex_unlock(&s->mutex);
    pthread_mutex_lock(&s->packs.mutex);
    atdb_passed_over_merge(&tally.passed_over, &s->packs.unread);
    pthread_mutex_unlock(&s->packs.mutex);
    return tally;
}
