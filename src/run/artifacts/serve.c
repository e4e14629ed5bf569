/* A process's request about an artifact, from its name to the end of its content. */
#include <string.h>
#include <sys/socket.h>

#include "base/clock.h"
#include "gpu/monitor.h"
#include "ipc/socket.h"
#include "run/artifacts/artifacts.h"
#include "run/shared/sharing.h"

enum { LEASE_MS = 60000, SHARING_MS = 30000 };

typedef struct exchange {
    atdb_run *run;
    atdb_arena *arena;
    int fd;
    atdb_ipc_artifact asked;
    atdb_artifact_id id;
    atdb_run_gpu gpu;
} exchange;

static atdb_status reply(int fd, atdb_artifact_outcome outcome, uint64_t bytes, uint64_t until_ms)
{
    return atdb_ipc_send(fd, &(atdb_ipc_artifact_reply){outcome, bytes},
                         sizeof(atdb_ipc_artifact_reply), until_ms, NULL);
}

/* Others may be waiting for the same fetch, so a process that is not reading holds it up little. */
void atdb_artifact_say_pending(int fd)
{
    if (fd >= 0 && reply(fd, ATDB_ARTIFACT_PENDING, 0, atdb_monotonic_ms() + 100) != ATDB_OK)
        shutdown(fd, SHUT_RDWR);
}

static atdb_status send_content(void *context, void *data, size_t size, atdb_error *err)
{
    return atdb_ipc_send(((exchange *)context)->fd, data, size, UINT64_MAX, err) ? ATDB_MISS
                                                                                 : ATDB_OK;
}

static atdb_status receive_content(void *context, void *data, size_t size, atdb_error *err)
{
    return atdb_ipc_receive(((exchange *)context)->fd, data, size, UINT64_MAX, err) ? ATDB_MISS
                                                                                    : ATDB_OK;
}

/* Ranks that share a GPU disturb each other as much as strangers do. */
static bool may_be_busy(const atdb_run_gpu *gpu)
{
    atdb_device device = {0};
    uint32_t processes = 0;
    memcpy(device.uuid, gpu->uuid, sizeof device.uuid);
    return !*device.uuid || atdb_monitor_processes(&device, &processes, NULL) != ATDB_OK ||
           processes > 1;
}

static atdb_status send_artifact(exchange *x, const atdb_held_artifact *held, atdb_error *err)
{
    Atdb__Record *record = NULL;
    ATDB_TRY(atdb_held_artifact_unpack(held, x->arena, &record, err));
    if (reply(x->fd, ATDB_ARTIFACT_PRESENT, record->artifact->bytes, UINT64_MAX) != ATDB_OK)
        return ATDB_MISS;
    return atdb_chunks_unpack(&x->run->artifacts.chunks, record->artifact, send_content, x, err);
}

static atdb_status share_compilation(exchange *x, atdb_artifact_entry *entry, atdb_error *err)
{
    atdb_artifacts *table = &x->run->artifacts;
    const pid_t process = atdb_ipc_peer_pid(x->fd);
    const uint64_t until_ms = atdb_monotonic_ms() + LEASE_MS;
    atdb_artifact_outcome outcome;
    while ((outcome = atdb_artifacts_lease(table, entry, process, until_ms)) ==
           ATDB_ARTIFACT_PENDING)
        atdb_artifact_say_pending(x->fd);
    if (outcome == ATDB_ARTIFACT_PRESENT)
        return send_artifact(x, entry->made, err);

    (void)reply(x->fd, outcome, 0, UINT64_MAX);
    if (outcome == ATDB_ARTIFACT_LEASED) {
        (void)atdb_ipc_receive(x->fd, &(char){0}, 1, until_ms, NULL); /* until it hangs up */
        atdb_artifacts_release(table, entry);
    }
    return ATDB_OK;
}

static atdb_status get(exchange *x, atdb_error *err)
{
    const uint64_t launch_ms = atdb_run_launch_of(x->run, atdb_ipc_peer_pid(x->fd));
    if (x->gpu.is_own) /* and so is no compiler's worker, of which there are many */
        atdb_sharing_catch_up(x->run, launch_ms);
    atdb_artifact_say_pending(x->fd);
    atdb_artifact_entry *entry = atdb_run_find_artifact(x->run, x->id, x->fd);
    atdb_held_artifact *made = entry ? entry->made : NULL;
    atdb_held_artifact *held = made && made->made_ms < launch_ms ? made
                               : entry                           ? entry->found
                                                                 : NULL;
    if (held) {
        ATDB_TRY(send_artifact(x, held, err));
        entry->restored = held;
        entry->uses++;
        return ATDB_OK;
    }
    if (entry && x->asked.sort == ATDB_ARTIFACT_KERNEL)
        return share_compilation(x, entry, err);
    (void)reply(x->fd, ATDB_ARTIFACT_ABSENT, 0, UINT64_MAX);
    if (entry && x->asked.sort == ATDB_ARTIFACT_TIMED && x->gpu.is_own && may_be_busy(&x->gpu))
        entry->saw_busy_gpu = true;
    return ATDB_OK;
}

static atdb_artifact_outcome has(exchange *x)
{
    const atdb_artifact_entry *entry = atdb_run_find_artifact(x->run, x->id, x->fd);
    return entry && atdb_artifact_latest(entry) ? ATDB_ARTIFACT_PRESENT : ATDB_ARTIFACT_ABSENT;
}

static void note_unused(exchange *x)
{
    atdb_artifact_entry *entry = atdb_run_find_artifact(x->run, x->id, x->fd);
    if (entry)
        entry->uses--;
}

static atdb_status put(exchange *x, atdb_error *err)
{
    atdb_artifacts *table = &x->run->artifacts;
    Atdb__Artifact made = ATDB__ARTIFACT__INIT;
    made.bytes = x->asked.bytes;
    if (made.bytes > ATDB_MAX_ARTIFACT_BYTES)
        return atdb_artifact_check(&made, err);
    ATDB_TRY(atdb_chunks_pack(&table->chunks, receive_content, x, x->arena, &made, err));
    atdb_artifact_entry *entry = atdb_run_find_artifact(x->run, x->id, x->fd);
    if (!entry || entry->made) /* another rank was first */
        return ATDB_OK;
    atdb_artifact_say_pending(x->fd);
    if (x->asked.sort == ATDB_ARTIFACT_TIMED && (entry->saw_busy_gpu || may_be_busy(&x->gpu))) {
        atdb_artifacts_note_withheld(table);
        return ATDB_OK;
    }
    made.build_ms = atdb_artifacts_claim_time(table, x->asked.sort, x->asked.build_ms);
    return atdb_artifacts_keep(table, x->arena, entry, &made, err);
}

static void save_all(const exchange *x)
{
    atdb_run_await_artifact_uploads(x->run, x->fd);
    atdb_artifact_say_pending(x->fd);
    atdb_sharing_flush(x->run, SHARING_MS, x->fd);
}

/* ATDB_MISS if the process has gone. */
static atdb_status answer(exchange *x, uint32_t verb, atdb_error *err)
{
    atdb_artifact_outcome outcome = ATDB_ARTIFACT_PRESENT;
    if (verb == ATDB_IPC_GET_ARTIFACT)
        return get(x, err);
    if (verb == ATDB_IPC_HAS_ARTIFACT)
        outcome = has(x);
    else if (verb == ATDB_IPC_PUT_ARTIFACT)
        ATDB_TRY(put(x, err));
    else if (verb == ATDB_IPC_SAVE_ARTIFACTS)
        save_all(x);
    else if (verb == ATDB_IPC_GRAPH_LOADED)
        atdb_artifacts_note_loading(&x->run->artifacts, x->asked.build_ms);
    else if (verb == ATDB_IPC_ARTIFACT_UNUSED)
        note_unused(x);
    else
        atdb_artifacts_note(&x->run->artifacts, x->id.name);
    (void)reply(x->fd, outcome, 0, UINT64_MAX);
    return ATDB_OK;
}

void atdb_run_serve_artifact(atdb_run *run, atdb_arena *arena, int fd, atdb_ipc_request *request,
                             const char *name)
{
    atdb_error err;
    exchange x = {run, arena, fd, request->artifact,
                  .gpu = atdb_answers_gpu_of(&run->answers, request)};
    x.asked.cache[sizeof x.asked.cache - 1] = '\0';
    const bool is_for_any = x.asked.sort == ATDB_ARTIFACT_KERNEL || !*x.gpu.device.text;
    x.id = (atdb_artifact_id){is_for_any ? ATDB_ANY_GPU : x.gpu.device.text, x.asked.cache, name};
    run->artifacts.used = true;
    const atdb_status status = answer(&x, request->verb, &err);
    if (status != ATDB_OK && status != ATDB_MISS)
        atdb_artifacts_note_trouble(&run->artifacts, &err);
}
