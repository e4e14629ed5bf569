/* The client: whose answers it wants, and when it asks the daemon rather than its memory. */
#include "client/client.h"

#include "base/clock.h"
#include "client/cache.h"
#include "client/fetch.h"
#include "client/lock.h"
#include "gpu/device.h"
#include "gpu/library.h"
#include "record/phrase.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

enum {
    DEFAULT_TIMEOUT_MS = 1000,
    DEFAULT_MISS_TTL_MS = 60000,
    DEFAULT_REMEMBERED = 65536,
    SHORTEST_PAUSE_MS = 500,
    LONGEST_PAUSE_MS = 60000,
    MAX_DEVICES = 16 /* kinds of GPU in one process */
};

typedef struct known_device {
    atdb_device device;
    atdb_identifier identifier;
} known_device;

struct atdb_client {
    atdb_http *http;
    atdb_cache *cache;
    atdb_avoid_lists avoid_lists;
    uint32_t timeout_ms;
    atdb_versions versions; /* as the options gave them */
    bool device_is_named;   /* by the options; it is then devices[0] */
    atdb_lock lock;         /* guards what follows; counted devices may be read without it */
    atomic_uint device_count;
    known_device devices[MAX_DEVICES];
    uint32_t failures; /* in a row */
    uint64_t paused_until_ms;
    atdb_error last_failure;
};

static atdb_status configure(atdb_client *client, const atdb_client_options *options,
                             atdb_error *err)
{
    client->timeout_ms = options->timeout_ms ? options->timeout_ms : DEFAULT_TIMEOUT_MS;
    client->versions =
        (atdb_versions){options->cuda_major, options->cublaslt_version, options->cudnn_version};
    if (options->device) {
        ATDB_TRY(atdb_identifier_check(options->device, err));
        memcpy(client->devices[0].identifier.text, options->device, strlen(options->device) + 1);
        client->device_is_named = true;
    }
    ATDB_TRY(
        atdb_http_open(options->endpoint, options->token, options->ca_file, &client->http, err));
    client->cache =
        atdb_cache_new(options->max_remembered ? options->max_remembered : DEFAULT_REMEMBERED,
                       options->miss_ttl_ms ? options->miss_ttl_ms : DEFAULT_MISS_TTL_MS);
    return client->cache ? ATDB_OK : atdb_fail_nomem(err);
}

atdb_status atdb_client_open(const atdb_client_options *theirs, atdb_client **out, atdb_error *err)
{
    atdb_client_options options = {0};
    if (!out)
        return atdb_fail(err, ATDB_ERR_INVALID, "there is nowhere to put the client");
    if (theirs)
        ATDB_TRY(atdb_struct_import(&options, sizeof options, theirs, theirs->struct_size,
                                    ATDB_SIZE_THROUGH(atdb_client_options, max_remembered),
                                    "atdb_client_options", err));
    atdb_client *client = calloc(1, sizeof *client);
    if (!client)
        return atdb_fail_nomem(err);
    atdb_lock_init(&client->lock);
    atdb_status status = configure(client, &options, err);
    if (status != ATDB_OK) {
        atdb_client_close(client);
        return status;
    }
    *out = client;
    return ATDB_OK;
}

void atdb_client_close(atdb_client *client)
{
    if (!client)
        return;
    atdb_cache_free(client->cache);
    atdb_avoid_lists_free(&client->avoid_lists);
    atdb_http_close(client->http);
    atdb_lock_destroy(&client->lock);
    free(client);
}

void atdb_client_forget(atdb_client *client)
{
    if (client)
        atdb_cache_clear(client->cache);
}

static bool are_alike(const atdb_device *a, const atdb_device *b)
{
    return a->major == b->major && a->minor == b->minor && a->memory_bytes == b->memory_bytes &&
           a->multiprocessors == b->multiprocessors && strcmp(a->name, b->name) == 0;
}

static bool find_device(atdb_client *client, const atdb_device *device, uint32_t *out)
{
    uint32_t count = atomic_load(&client->device_count);
    for (*out = 0; *out < count; ++*out)
        if (are_alike(&client->devices[*out].device, device))
            return true;
    return false;
}

/* Gives each device a number, since making and comparing identifiers is too slow for a cache hit.
 */
static atdb_status choose_device(atdb_client *client, uint32_t *out, atdb_error *err)
{
    *out = 0;
    if (client->device_is_named)
        return ATDB_OK;
    atdb_device device;
    ATDB_TRY(atdb_gpu_current(&device, err));
    if (find_device(client, &device, out))
        return ATDB_OK;
    const known_device known = {device, atdb_device_identify(&device)};
    ATDB_TRY(atdb_identifier_check(known.identifier.text, err));
    atdb_lock_take(&client->lock);
    if (!find_device(client, &device, out) && *out < MAX_DEVICES) {
        client->devices[*out] = known;
        atomic_store(&client->device_count, *out + 1);
    }
    atdb_lock_release(&client->lock);
    if (*out == MAX_DEVICES)
        return atdb_fail(err, ATDB_ERR_LIMIT, "a client serves at most %d kinds of GPU",
                         MAX_DEVICES);
    return ATDB_OK;
}

atdb_versions atdb_versions_completed(atdb_versions named, atdb_versions others)
{
    if (!named.cublaslt && !named.cuda_major)
        named.cuda_major = others.cuda_major;
    named.cublaslt = named.cublaslt ? named.cublaslt : others.cublaslt;
    named.cudnn = named.cudnn ? named.cudnn : others.cudnn;
    return named;
}

static atdb_status choose_versions(const atdb_client *client, atdb_kind kind, atdb_versions *out,
                                   atdb_error *err)
{
    *out = client->versions;
    if (!out->cublaslt || (atdb_kind_uses_cudnn(kind) && !out->cudnn)) {
        atdb_versions own;
        ATDB_TRY(atdb_gpu_versions(out->cudnn ? ATDB_KIND_GEMM : kind, &own, err));
        *out = atdb_versions_completed(*out, own);
    }
    return atdb_versions_normalise(out, kind, err);
}

/* Fails at once during a pause. When that ends, one caller tries while the others still fail. */
static atdb_status check_pause(atdb_client *client, uint64_t now_ms, atdb_error *err)
{
    atdb_status status = ATDB_OK;
    atdb_lock_take(&client->lock);
    if (now_ms < client->paused_until_ms) {
        status = client->last_failure.status;
        atdb_error_set(err, status, "%s; not asking again yet", client->last_failure.message);
    } else if (client->failures) {
        client->paused_until_ms = now_ms + client->timeout_ms;
    }
    atdb_lock_release(&client->lock);
    return status;
}

/* Backs off after a failure. The pause grows with the time that the failure cost and with each one
 * in a row, so that a hung daemon takes a small and falling share of the job's time. `failure` is
 * NULL after an answer. */
static void set_pause(atdb_client *client, const atdb_error *failure, uint64_t started_ms)
{
    uint64_t now_ms = atdb_monotonic_ms();
    atdb_lock_take(&client->lock);
    client->failures = failure ? client->failures + 1 : 0;
    client->paused_until_ms = 0;
    if (failure) {
        uint64_t pause_ms = (now_ms - started_ms)
                            << (client->failures < 5 ? client->failures + 1 : 6);
        pause_ms = pause_ms < SHORTEST_PAUSE_MS ? SHORTEST_PAUSE_MS : pause_ms;
        client->paused_until_ms =
            now_ms + (pause_ms < LONGEST_PAUSE_MS ? pause_ms : LONGEST_PAUSE_MS);
        client->last_failure = *failure;
    }
    atdb_lock_release(&client->lock);
}

/* One call of atdb_client_find(). A problem still to be asked about is ATDB_MISS_UNREACHABLE. */
typedef struct search {
    atdb_client *client;
    const atdb_problem *problems;
    size_t count;
    atdb_found *found;
    atdb_versions versions;   /* enough for every problem */
    atdb_cache_key cache_key; /* the one last posed */
} search;

static const atdb_cache_key *pose(search *s, size_t index)
{
    memcpy(&s->cache_key.problem, &s->problems[index], sizeof s->cache_key.problem);
    s->cache_key.versions = s->versions;
    if (!atdb_kind_uses_cudnn(s->problems[index].kind))
        s->cache_key.versions.cudnn = 0;
    return &s->cache_key;
}

/* The reply's `nth` answer is for the problem at `index`. */
static atdb_status take_answer(search *s, size_t index, const Atdb__LookupResponse *reply,
                               size_t nth, atdb_error *err)
{
    const atdb_kind kind = s->problems[index].kind;
    atdb_found found = atdb_found_of(reply->answers[nth], kind, &s->cache_key.limits);
    ATDB_TRY(atdb_avoid_list_of(&s->client->avoid_lists, reply, nth, kind, &found.avoid, err));
    atdb_cache_put(s->client->cache, pose(s, index), &found);
    s->found[index] = found;
    return ATDB_OK;
}

/* Asks about the next batch of problems from `*next` on, and moves that past them. */
static atdb_status fetch_batch(search *s, size_t *next, uint64_t deadline_ms, atdb_error *err)
{
    uint64_t now_ms = atdb_monotonic_ms();
    atdb_fetch fetch = {.device = s->client->devices[s->cache_key.device].identifier.text,
                        .versions = s->versions,
                        .limits = &s->cache_key.limits,
                        .timeout_ms = deadline_ms - now_ms};
    for (; *next < s->count && fetch.count < ATDB_LOOKUP_BATCH; ++*next)
        if (s->found[*next].miss == ATDB_MISS_UNREACHABLE)
            fetch.problems[fetch.count++] = &s->problems[*next];
    if (!fetch.count)
        return ATDB_OK;
    if (now_ms >= deadline_ms)
        return atdb_fail(err, ATDB_ERR_TIMEOUT, "looking up %s took more than %u ms",
                         atdb_phrase_count(s->count, "problem").text, s->client->timeout_ms);

    atdb_arena arena = ATDB_ARENA(ATDB_HTTP_ARENA_BYTES);
    Atdb__LookupResponse *reply = NULL;
    atdb_status status = atdb_fetch_answers(s->client->http, &arena, &fetch, &reply, err);
    for (size_t i = 0; status == ATDB_OK && i < fetch.count; i++)
        status = take_answer(s, (size_t)(fetch.problems[i] - s->problems), reply, i, err);
    atdb_arena_free(&arena);
    return status;
}

/* A daemon that refuses this request, or has answered part of it, is alive and earns no pause. */
static atdb_status fetch_rest(search *s, atdb_error *err)
{
    uint64_t started_ms = atdb_monotonic_ms();
    ATDB_TRY(check_pause(s->client, started_ms, err));
    atdb_error failure;
    atdb_status status = ATDB_OK;
    size_t batches = 0;
    for (size_t next = 0; status == ATDB_OK && next < s->count; batches++)
        status = fetch_batch(s, &next, started_ms + s->client->timeout_ms, &failure);
    bool alive = status == ATDB_OK || batches > 1 || status == ATDB_ERR_INVALID ||
                 status == ATDB_ERR_LIMIT || status == ATDB_ERR_UNSUPPORTED;
    set_pause(s->client, alive ? NULL : &failure, started_ms);
    if (status != ATDB_OK && err)
        *err = failure;
    return status;
}

static atdb_status miss_all(const search *s, atdb_miss miss, atdb_status status)
{
    for (size_t i = 0; i < s->count; i++)
        s->found[i] = (atdb_found){.miss = miss};
    return status;
}

atdb_status atdb_client_find(atdb_client *client, const atdb_problem *normalised, size_t count,
                             const atdb_limits *limits, atdb_found *out, atdb_error *err)
{
    search s; /* member by member, since zeroing it all shows in the time of a remembered hit */
    s.client = client;
    s.problems = normalised;
    s.count = count;
    s.found = out;
    s.cache_key.limits = limits ? *limits : (atdb_limits){.struct_size = sizeof *limits};
    atdb_kind neediest = ATDB_KIND_GEMM;
    for (size_t i = 0; i < count; i++)
        if (atdb_kind_uses_cudnn(normalised[i].kind))
            neediest = normalised[i].kind;

    atdb_status status = choose_device(client, &s.cache_key.device, err);
    if (status != ATDB_OK)
        return miss_all(&s, ATDB_MISS_UNKNOWN_DEVICE, status);
    status = choose_versions(client, neediest, &s.versions, err);
    if (status != ATDB_OK)
        return miss_all(&s, ATDB_MISS_OTHER_VERSION, status);

    bool complete = true;
    for (size_t i = 0; i < count; i++) {
        if (!atdb_cache_get(client->cache, pose(&s, i), &out[i])) {
            out[i] = (atdb_found){.miss = ATDB_MISS_UNREACHABLE};
            complete = false;
        }
    }
    return complete ? ATDB_OK : fetch_rest(&s, err);
}
