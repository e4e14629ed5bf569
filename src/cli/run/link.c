#include "cli/run/link.h"

#include "client/fetch.h"
#include "problem/clock.h"

enum { LOOKUP_MS = 2000, FIRST_PAUSE_MS = 15000, LONGEST_PAUSE_MS = 600000 };

void atdb_link_init(atdb_link *link)
{
    *link = (atdb_link){.mutex = PTHREAD_MUTEX_INITIALIZER,
                        .opening = PTHREAD_COND_INITIALIZER,
                        .pause_ms = FIRST_PAUSE_MS};
}

/* Keeps the first of each kind. */
static void note_failure(atdb_link *link, atdb_error *kind, const atdb_error *failure)
{
    uint64_t now_ms = atdb_monotonic_ms();
    pthread_mutex_lock(&link->mutex);
    if (kind->status == ATDB_OK)
        *kind = *failure;
    if (failure->status == ATDB_ERR_TIMEOUT && now_ms >= link->paused_until_ms) {
        link->paused_until_ms = now_ms + link->pause_ms;
        link->pause_ms = link->pause_ms < LONGEST_PAUSE_MS ? 2 * link->pause_ms : link->pause_ms;
    }
    pthread_mutex_unlock(&link->mutex);
}

atdb_status atdb_link_open(atdb_link *link, atdb_cli *cli, atdb_error *err)
{
    atdb_status status = atdb_cli_connect(cli, err);
    pthread_mutex_lock(&link->mutex);
    if (status != ATDB_OK)
        link->failure = *err;
    link->http = cli->http;
    link->tried = true;
    link->paused_until_ms = 0;
    pthread_cond_broadcast(&link->opening);
    pthread_mutex_unlock(&link->mutex);
    return status;
}

/* ATDB_MISS if the daemon is not to be asked, for a reason that is already noted. */
static atdb_status await_open(atdb_link *link, uint64_t until_ms, atdb_error *err)
{
    const struct timespec until = atdb_timespec_of_ms(until_ms);
    pthread_mutex_lock(&link->mutex);
    bool paused = atdb_monotonic_ms() < link->paused_until_ms;
    while (!paused && !link->tried &&
           pthread_cond_clockwait(&link->opening, &link->mutex, CLOCK_MONOTONIC, &until) == 0) {
    }
    atdb_status status = paused || (link->tried && !link->http) ? ATDB_MISS
                         : link->tried
                             ? ATDB_OK
                             : atdb_fail(err, ATDB_ERR_TIMEOUT, "the daemon did not start in time");
    pthread_mutex_unlock(&link->mutex);
    return status;
}

atdb_miss atdb_link_look_up(atdb_link *link, atdb_arena *arena, const char *device,
                            const atdb_key *key, Atdb__Record **out)
{
    atdb_error err;
    Atdb__Answer *answer = NULL;
    uint64_t until_ms = atdb_monotonic_ms() + LOOKUP_MS;
    atdb_status status = await_open(link, until_ms, &err);
    uint64_t now_ms = atdb_monotonic_ms();
    if (status == ATDB_OK)
        status = atdb_fetch_record(link->http, arena, device, key,
                                   until_ms > now_ms ? until_ms - now_ms : 1, &answer, &err);
    if (status == ATDB_OK) {
        *out = answer->record;
        if (answer->miss == ATDB__MISS__UNKNOWN_DEVICE) /* as on any first run */
            return ATDB_MISS_NOT_TUNED;
        return answer->record ? ATDB_HIT : (atdb_miss)answer->miss;
    }
    bool distrusted = status == ATDB_ERR_DENIED && key->kind == ATDB_KIND_PLAN;
    if (status != ATDB_MISS)
        note_failure(link, distrusted ? &link->distrust : &link->failure, &err);
    return ATDB_MISS_UNREACHABLE;
}

void atdb_link_upload(atdb_link *link, const char *route, FILE *file, uint32_t timeout_ms)
{
    atdb_arena arena = ATDB_ARENA(ATDB_HTTP_ARENA_BYTES);
    const atdb_http_request request = {.path = route, .upload = file, .timeout_ms = timeout_ms};
    if (await_open(link, atdb_monotonic_ms() + timeout_ms, NULL) == ATDB_OK)
        (void)atdb_http_call(link->http, &arena, &request, NULL, NULL);
    atdb_arena_free(&arena);
}
