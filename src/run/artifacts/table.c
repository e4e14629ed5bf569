#include "run/artifacts/table.h"

#include <search.h>
#include <stdlib.h>
#include <string.h>

#include "base/array.h"
#include "base/clock.h"
#include "base/wait.h"
#include "protobuf/message.h"
#include "record/origin.h"

enum { WAIT_MS = 1000 };

void atdb_artifacts_init(atdb_artifacts *table)
{
    *table = (atdb_artifacts){.chunks.mutex = PTHREAD_MUTEX_INITIALIZER,
                              .mutex = PTHREAD_MUTEX_INITIALIZER};
    atdb_cond_init(&table->changed);
}

static int compare(const void *left, const void *right)
{
    const atdb_artifact_id *a = left;
    const atdb_artifact_id *b = right;
    int order = strcmp(a->name, b->name);
    order = order ? order : strcmp(a->cache, b->cache);
    return order ? order : strcmp(a->device, b->device);
}

static atdb_artifact_entry *add(atdb_artifacts *table, atdb_artifact_id id)
{
    atdb_artifact_entry *entry =
        calloc(1, sizeof *entry + strlen(id.device) + strlen(id.cache) + strlen(id.name) + 3);
    if (!entry)
        return NULL;
    char *device = (char *)(entry + 1);
    char *cache = stpcpy(device, id.device) + 1;
    char *name = stpcpy(cache, id.cache) + 1;
    entry->id = (atdb_artifact_id){device, cache, memcpy(name, id.name, strlen(id.name) + 1)};
    entry->next = table->latest;
    if (!tsearch(entry, &table->index, compare)) {
        free(entry);
        return NULL;
    }
    table->latest = entry;
    return entry;
}

atdb_artifact_entry *atdb_artifacts_claim(atdb_artifacts *table, atdb_artifact_id id, bool *is_new)
{
    pthread_mutex_lock(&table->mutex);
    atdb_artifact_entry **found = tfind(&id, &table->index, compare);
    atdb_artifact_entry *entry = found ? *found : add(table, id);
    *is_new = !found;
    pthread_mutex_unlock(&table->mutex);
    return entry;
}

static atdb_status hold(atdb_arena *arena, Atdb__Record *message, atdb_held_artifact **out,
                        atdb_error *err)
{
    atdb_record record;
    ATDB_TRY(atdb_artifact_attribute(arena, message, "", err));
    ATDB_TRY(atdb_record_seal(arena, message, &record, err));
    atdb_held_artifact *held = calloc(1, sizeof *held + record.bytes.size);
    if (!held)
        return atdb_fail_nomem(err);
    held->record =
        (atdb_bytes){memcpy(held + 1, record.bytes.data, record.bytes.size), record.bytes.size};
    held->build_ms = message->artifact->build_ms;
    *out = held;
    return ATDB_OK;
}

static void announce(atdb_artifacts *table)
{
    pthread_mutex_lock(&table->mutex);
    pthread_cond_broadcast(&table->changed);
    pthread_mutex_unlock(&table->mutex);
}

void atdb_artifacts_settle(atdb_artifacts *table, atdb_arena *arena, atdb_artifact_entry *entry,
                           Atdb__Record *found)
{
    const bool held = found && hold(arena, found, &entry->found, NULL) == ATDB_OK;
    entry->settled = true;
    table->changes += held;
    announce(table);
}

static void wait_a_moment(atdb_artifacts *table)
{
    const uint64_t until_ms = atdb_monotonic_ms() + WAIT_MS;
    atdb_cond_wait_until(&table->changed, &table->mutex, until_ms);
}

bool atdb_artifacts_await_settled(atdb_artifacts *table, const atdb_artifact_entry *entry)
{
    pthread_mutex_lock(&table->mutex);
    if (!entry->settled)
        wait_a_moment(table);
    pthread_mutex_unlock(&table->mutex);
    return entry->settled;
}

atdb_artifact_outcome atdb_artifacts_lease(atdb_artifacts *table, atdb_artifact_entry *entry,
                                           pid_t process, uint64_t until_ms)
{
    atdb_artifact_outcome outcome = ATDB_ARTIFACT_PENDING;
    pthread_mutex_lock(&table->mutex);
    entry->lease_expired |= atdb_monotonic_ms() >= until_ms;
    if (entry->made) {
        outcome = ATDB_ARTIFACT_PRESENT;
    } else if (entry->lease_expired || entry->compiler == process) {
        outcome = ATDB_ARTIFACT_ABSENT;
    } else if (!entry->compiler) {
        entry->compiler = process;
        outcome = ATDB_ARTIFACT_LEASED;
    } else {
        wait_a_moment(table);
    }
    pthread_mutex_unlock(&table->mutex);
    return outcome;
}

/* If it has not made the kernel, the others most likely cannot either, so they do not queue. */
void atdb_artifacts_release(atdb_artifacts *table, atdb_artifact_entry *entry)
{
    pthread_mutex_lock(&table->mutex);
    entry->lease_expired = true;
    pthread_cond_broadcast(&table->changed);
    pthread_mutex_unlock(&table->mutex);
}

static uint64_t claim_time(atdb_busy_times *busy, uint64_t took_ms)
{
    const uint64_t now_ms = atdb_monotonic_ms();
    uint64_t from_ms = now_ms - (took_ms < now_ms ? took_ms : now_ms);
    uint64_t claimed_ms = 0;
    void *items =
        atdb_array_reserve(busy->items, &busy->capacity, busy->count + 1, sizeof *busy->items);
    if (!items)
        return 0;
    busy->items = items;
    for (; busy->count && busy->items[busy->count - 1].to_ms >= from_ms; busy->count--) {
        const uint64_t began_ms = busy->items[busy->count - 1].from_ms;
        claimed_ms += busy->items[busy->count - 1].to_ms - began_ms;
        from_ms = began_ms < from_ms ? began_ms : from_ms;
    }
    busy->items[busy->count].from_ms = from_ms;
    busy->items[busy->count++].to_ms = now_ms;
    return now_ms - from_ms - claimed_ms;
}

/* Kernels are counted apart, since a graph that is restored brings its own. */
uint64_t atdb_artifacts_claim_time(atdb_artifacts *table, atdb_artifact_sort sort, uint64_t took_ms)
{
    pthread_mutex_lock(&table->mutex);
    const uint64_t own_ms = claim_time(sort == ATDB_ARTIFACT_KERNEL ? &table->compiling_kernels
                                                                    : &table->compiling_graphs,
                                       took_ms);
    pthread_mutex_unlock(&table->mutex);
    return own_ms;
}

void atdb_artifacts_note_loading(atdb_artifacts *table, uint64_t took_ms)
{
    pthread_mutex_lock(&table->mutex);
    (void)claim_time(&table->loading_graphs, took_ms);
    pthread_mutex_unlock(&table->mutex);
}

atdb_status atdb_artifacts_keep(atdb_artifacts *table, atdb_arena *arena,
                                atdb_artifact_entry *entry, Atdb__Artifact *made, atdb_error *err)
{
    atdb_key key;
    atdb_held_artifact *held = NULL;
    Atdb__Record message = ATDB__RECORD__INIT;
    ATDB_TRY(atdb_artifact_key(arena, entry->id.cache, entry->id.name, "", &key, err));
    message.device = (char *)entry->id.device;
    message.key = key.message;
    message.generation = entry->next_generation;
    message.body_case = ATDB__RECORD__BODY_ARTIFACT;
    message.artifact = made;
    ATDB_TRY(atdb_origin_set(arena, &message, err));
    ATDB_TRY(hold(arena, &message, &held, err));
    held->replaces_shared = held->replaces = entry->next_generation || entry->made;
    held->made_ms = atdb_boot_ms();
    entry->made = held; /* any before it may be in use, and is never freed */
    table->changes++;
    announce(table);
    return ATDB_OK;
}

atdb_held_artifact *atdb_artifact_latest(const atdb_artifact_entry *entry)
{
    atdb_held_artifact *made = entry->made;
    return made || !entry->settled ? made : entry->found;
}

atdb_status atdb_held_artifact_unpack(const atdb_held_artifact *held, atdb_arena *arena,
                                      Atdb__Record **out, atdb_error *err)
{
    return atdb_message_unpack_trusted(arena, &atdb__record__descriptor, held->record, out, err);
}

void atdb_artifacts_note(atdb_artifacts *table, const char *sentence)
{
    pthread_mutex_lock(&table->mutex);
    for (size_t i = 0; i < ATDB_MAX_NOTES; i++) {
        char *note = table->remarks.notes[i];
        if (!*note)
            snprintf(note, sizeof *table->remarks.notes, "%s", sentence);
        if (strncmp(note, sentence, sizeof *table->remarks.notes - 1) == 0)
            break;
    }
    pthread_mutex_unlock(&table->mutex);
}

void atdb_artifacts_note_trouble(atdb_artifacts *table, const atdb_error *trouble)
{
    pthread_mutex_lock(&table->mutex);
    if (table->remarks.trouble.status == ATDB_OK)
        table->remarks.trouble = *trouble;
    pthread_mutex_unlock(&table->mutex);
}

void atdb_artifacts_note_untrusted(atdb_artifacts *table, const char *writer)
{
    pthread_mutex_lock(&table->mutex);
    table->remarks.untrusted++;
    snprintf(table->remarks.writer.text, sizeof table->remarks.writer.text, "%s", writer);
    pthread_mutex_unlock(&table->mutex);
}

void atdb_artifacts_note_withheld(atdb_artifacts *table)
{
    pthread_mutex_lock(&table->mutex);
    table->remarks.withheld++;
    pthread_mutex_unlock(&table->mutex);
}

static uint64_t total_ms(const atdb_busy_times *busy)
{
    uint64_t total = 0;
    for (size_t i = 0; i < busy->count; i++)
        total += busy->items[i].to_ms - busy->items[i].from_ms;
    return total;
}

atdb_artifact_tally atdb_artifacts_tally(atdb_artifacts *table)
{
    atdb_artifact_tally tally = {0};
    uint64_t build_ms = 0;
    for (const atdb_artifact_entry *entry = table->latest; entry; entry = entry->next) {
        const atdb_held_artifact *made = entry->made;
        const atdb_held_artifact *restored = entry->restored;
        const bool served = restored && entry->uses > 0 && (!made || made == restored);
        tally.restored += served;
        build_ms += served && !made ? restored->build_ms : 0; /* or this run has spent that time */
        tally.made += made != NULL;
        tally.saved += made && made->delivered;
    }
    pthread_mutex_lock(&table->mutex);
    const uint64_t loading_ms = total_ms(&table->loading_graphs);
    tally.time_saved_ms = build_ms > loading_ms ? build_ms - loading_ms : 0;
    tally.remarks = table->remarks;
    pthread_mutex_unlock(&table->mutex);
    return tally;
}
