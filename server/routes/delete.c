/* POST /v1/delete and /v1/prune. Records are found in a snapshot and deleted in bounded batches, so
 * that other writers go on. Each is checked against the filter again as it is deleted, in case it
 * has been replaced. */
#include "server/routes/routes.h"

#include "manage.pb-c.h"
#include "problem/problem.h"
#include "record/phrase.h"
#include "record/wrong_defaults.h"
#include "server/fleet/fleet.h"
#include "server/log.h"
#include "server/queue/misses.h"
#include "store/amend.h"
#include "store/artifacts.h"
#include "store/record_counts.h"
#include "store/select.h"

#include <string.h>

#define BATCH_RECORDS 2048

/* Clearing out results must not lift a ban or drop an alias in passing. */
#define SPARED_KINDS (atdb_kinds_with(ATDB_IS_RULE) | atdb_kinds_with(ATDB_IS_PART))

#define PRUNING_TERMS                                                                              \
    (ATDB_BIT(ATDB_BY_CUBLASLT) | ATDB_BIT(ATDB_BY_CUDNN) | ATDB_BIT(ATDB_BY_CUDA_MAJOR) |         \
     ATDB_BIT(ATDB_BY_AGE) | ATDB_BIT(ATDB_BY_HOST) | ATDB_BIT(ATDB_BY_GPU))

typedef struct victim {
    atdb_place place;
    atdb_versions versions;
    bool *named; /* to set once it is deleted; NULL if no hash named it */
    bool deleted, shows_wrong_default;
} victim;

typedef struct deletion {
    atdb_store *store;
    atdb_arena *arena;
    atdb_arena scratch;
    atdb_filter filter; /* with the device being cleared */
    atdb_hash *hashes;
    bool *found;
    bool is_pruning; /* which spares findings, or jobs would get their wrong kernels again */
    bool has_deleted_artifacts;
    atdb_hash_set used_chunks;
    size_t hash_count, hash_at;
    victim *batch;
    size_t count;
    size_t first_group, most_groups; /* the first is that device's */
    Atdb__DeleteSummary summary;
} deletion;

static bool is_spared(const deletion *d, const Atdb__Record *record)
{
    return d->is_pruning && atdb_default_is_wrong(record);
}

static atdb_status mark(const atdb_place *place, Atdb__Record *record, void *context,
                        atdb_error *err)
{
    (void)err;
    deletion *d = context;
    if (place->kind == ATDB_KIND_CHUNK && atdb_hash_set_has(&d->used_chunks, &place->hash))
        return ATDB_OK;
    if (is_spared(d, record)) {
        d->summary.wrong_defaults_kept++;
        return ATDB_OK;
    }
    d->batch[d->count++] = (victim){.place = *place,
                                    .versions = atdb_versions_decode(record->key->versions),
                                    .named = d->hash_count ? &d->found[d->hash_at] : NULL,
                                    .deleted = true,
                                    .shows_wrong_default = atdb_default_is_wrong(record)};
    return d->count == BATCH_RECORDS ? ATDB_MISS : ATDB_OK;
}

static atdb_status mark_named(deletion *d, atdb_txn *txn, atdb_error *err)
{
    atdb_filter one = d->filter;
    one.terms |= ATDB_BIT(ATDB_BY_HASH);
    for (; d->hash_at < d->hash_count && d->count < BATCH_RECORDS; d->hash_at++) {
        one.hash = d->hashes[d->hash_at];
        ATDB_TRY(atdb_store_select_live(txn, &one, NULL, mark, d, err));
    }
    return ATDB_OK;
}

/* Goes on after the batch before, if there was one. */
static atdb_status fill_batch(deletion *d, atdb_error *err)
{
    atdb_txn txn;
    const atdb_place *after = d->count ? &(atdb_place){d->batch[d->count - 1].place.kind,
                                                       d->batch[d->count - 1].place.hash}
                                       : NULL;
    d->count = 0;
    ATDB_TRY(atdb_store_scan_begin(d->store, &txn, err));
    atdb_status status = d->hash_count
                             ? mark_named(d, &txn, err)
                             : atdb_store_select_live(&txn, &d->filter, after, mark, d, err);
    atdb_store_read_end(&txn);
    return status;
}

static atdb_status delete_batch(atdb_txn *txn, void *context, atdb_error *err)
{
    deletion *d = context;
    for (victim *v = d->batch; v < d->batch + d->count; v++) {
        atdb_entry entry;
        Atdb__Record *record = NULL;
        atdb_arena_reset(&d->scratch);
        atdb_status status = atdb_store_find(txn, d->filter.device, &v->place.hash, &entry, err);
        v->deleted = false;
        if (status == ATDB_MISS) /* a plan that the cap has dropped since */
            continue;
        ATDB_TRY(status);
        ATDB_TRY(atdb_entry_unpack(&d->scratch, &entry, &record, err));
        v->deleted = atdb_record_is_live(record) && !is_spared(d, record) &&
                     atdb_filter_passes(&d->filter, record, &v->place.hash);
        if (v->deleted)
            ATDB_TRY(atdb_store_delete(txn, &d->scratch, record, err));
    }
    return ATDB_OK;
}

static atdb_status count_deleted(deletion *d, const victim *v, atdb_error *err)
{
    Atdb__DeleteSummary *summary = &d->summary;
    const char *kind = atdb_name_of(&atdb_kind_names, v->place.kind);
    summary->records++;
    summary->wrong_defaults_deleted += v->shows_wrong_default;
    d->has_deleted_artifacts |= v->place.kind == ATDB_KIND_ARTIFACT;
    if (v->named)
        *v->named = true;
    for (size_t i = d->first_group; i < summary->n_groups; i++) {
        atdb_versions versions = atdb_versions_decode(summary->groups[i]->versions);
        if (summary->groups[i]->kind == kind &&
            memcmp(&versions, &v->versions, sizeof versions) == 0) {
            summary->groups[i]->records++;
            return ATDB_OK;
        }
    }
    if (summary->n_groups == d->most_groups)
        return ATDB_OK; /* of a version that arrived meanwhile: it is in the total */
    Atdb__DeletedGroup *group = atdb_message_new(d->arena, &atdb__deleted_group__descriptor);
    if (!group || !(group->versions = atdb_versions_encode(d->arena, &v->versions)))
        return atdb_fail_nomem(err);
    group->device = (char *)d->filter.device;
    group->kind = (char *)kind;
    group->records = 1;
    summary->groups[summary->n_groups++] = group;
    return ATDB_OK;
}

static atdb_status clear_device(deletion *d, const char *device, atdb_error *err)
{
    d->filter.device = device;
    d->first_group = d->summary.n_groups;
    d->count = d->hash_at = 0;
    do {
        ATDB_TRY(fill_batch(d, err));
        if (d->count && !d->summary.dry_run)
            ATDB_TRY(atdb_store_write(d->store, delete_batch, d, err));
        for (size_t i = 0; i < d->count; i++)
            if (d->batch[i].deleted)
                ATDB_TRY(count_deleted(d, &d->batch[i], err));
    } while (d->count == BATCH_RECORDS);
    return ATDB_OK;
}

static atdb_status clear_devices(deletion *d, atdb_error *err)
{
    atdb_txn txn;
    atdb_record_count *counts = NULL;
    ATDB_TRY(atdb_store_scan_begin(d->store, &txn, err));
    atdb_status status = atdb_store_record_counts(&txn, d->arena, d->filter.device, &counts, err);
    atdb_store_read_end(&txn);
    ATDB_TRY(status);
    for (const atdb_record_count *tally = counts; tally; tally = tally->next)
        d->most_groups++;
    d->summary.groups = atdb_arena_alloc(d->arena, d->most_groups, sizeof(Atdb__DeletedGroup *));
    d->batch = atdb_arena_alloc(d->arena, BATCH_RECORDS, sizeof *d->batch);
    if (d->arena->exhausted)
        return atdb_fail_nomem(err);
    for (const atdb_record_count *tally = counts; tally; tally = tally->next)
        if (!tally->next || strcmp(tally->next->device, tally->device) != 0)
            ATDB_TRY(clear_device(d, tally->device, err));
    return ATDB_OK;
}

/* A chunk goes with the last artifact that uses it, and is not counted. */
static atdb_status clear_unused_chunks(const deletion *after, atdb_error *err)
{
    deletion d = {.store = after->store,
                  .arena = after->arena,
                  .scratch = ATDB_ARENA(ATDB_RECORD_ARENA_BYTES),
                  .filter.kinds = ATDB_BIT(ATDB_KIND_CHUNK),
                  .batch = after->batch};
    atdb_txn txn;
    ATDB_TRY(atdb_store_scan_begin(d.store, &txn, err));
    atdb_status status = atdb_add_stored_chunks(&d.used_chunks, &txn, err);
    atdb_store_read_end(&txn);
    if (status == ATDB_OK)
        status = clear_device(&d, ATDB_ANY_GPU, err);
    atdb_hash_set_free(&d.used_chunks);
    atdb_arena_free(&d.scratch);
    return status;
}

/* Each hash once, since a dry run would count it twice. All begin as missing. */
static atdb_status take_hashes(deletion *d, const Atdb__DeleteRequest *body, atdb_error *err)
{
    if (body->n_hashes > ATDB_MAX_REQUEST_PROBLEMS)
        return atdb_fail(err, ATDB_ERR_LIMIT, "the request has %zu hashes; the limit is %d",
                         body->n_hashes, ATDB_MAX_REQUEST_PROBLEMS);
    if (body->n_hashes && (d->filter.terms & ATDB_BIT(ATDB_BY_HASH)))
        return atdb_fail(err, ATDB_ERR_INVALID, "give either 'hash' or 'hashes', not both");
    d->hashes = atdb_arena_alloc(d->arena, body->n_hashes, sizeof *d->hashes);
    d->found = atdb_arena_alloc(d->arena, body->n_hashes, sizeof *d->found);
    d->summary.missing = atdb_arena_alloc(d->arena, body->n_hashes, sizeof(char *));
    if (d->arena->exhausted)
        return atdb_fail_nomem(err);
    for (size_t i = 0; i < body->n_hashes; i++) {
        atdb_hash *hash = &d->hashes[d->hash_count];
        const atdb_hash *same = d->hashes;
        ATDB_TRY(atdb_hash_parse(body->hashes[i], hash, err));
        while (memcmp(same, hash, sizeof *hash) != 0)
            same++;
        if (same == hash)
            d->summary.missing[d->hash_count++] = body->hashes[i];
    }
    return ATDB_OK;
}

static atdb_status read_terms(atdb_request *request, deletion *d, Atdb__DeleteRequest **body,
                              atdb_error *err)
{
    bool dry_run = false;
    ATDB_TRY(atdb_request_switch(request, "dry_run", &dry_run, err));
    ATDB_TRY(atdb_request_filter(request, &d->filter, err));
    if (request->body.size)
        ATDB_TRY(atdb_request_decode(request, &atdb__delete_request__descriptor, body, err));
    ATDB_TRY(atdb_refuse_unknown(*body, err));
    ATDB_TRY(take_hashes(d, *body, err));
    d->summary.dry_run = dry_run;
    if (!d->filter.terms && !d->hash_count && !(*body)->all)
        return atdb_fail(err, ATDB_ERR_INVALID,
                         "nothing says what to delete: give a filter, 'hashes', or 'all'");
    if (!d->filter.kinds && !d->hash_count && !(d->filter.terms & ATDB_BIT(ATDB_BY_HASH)))
        d->filter.kinds = ~SPARED_KINDS;
    return ATDB_OK;
}

static void state_reach(const atdb_fleet *fleet, Atdb__DeleteSummary *summary)
{
    atdb_gauges gauges = {0};
    atdb_fleet_gauge(fleet, &gauges);
    summary->fleet_wide = gauges.fleet.member;
    summary->fleet_hosts = (uint32_t)gauges.fleet.hosts;
}

static atdb_status delete_records(atdb_request *request, bool is_pruning, uint64_t misses,
                                  atdb_error *err)
{
    Atdb__DeleteRequest *body = &(Atdb__DeleteRequest)ATDB__DELETE_REQUEST__INIT;
    deletion d = {.store = request->daemon->store,
                  .arena = &request->arena,
                  .scratch = ATDB_ARENA(ATDB_RECORD_ARENA_BYTES),
                  .is_pruning = is_pruning,
                  .summary = ATDB__DELETE_SUMMARY__INIT};
    ATDB_TRY(read_terms(request, &d, &body, err));
    atdb_status status = clear_devices(&d, err);
    if (status == ATDB_OK && d.has_deleted_artifacts && !d.summary.dry_run)
        status = clear_unused_chunks(&d, err);
    atdb_arena_free(&d.scratch);
    if (d.summary.records && !d.summary.dry_run) {
        const atdb_phrase records = atdb_phrase_count(d.summary.records, "record");
        atdb_log(ATDB_INFO, "deleted", "deleted %s", records.text);
        atdb_fleet_note_room(request->daemon->fleet);
        if (status != ATDB_OK)
            atdb_error_prefix(err, "after deleting %s", records.text);
    }
    ATDB_TRY(status);
    for (size_t i = 0; i < d.hash_count; i++)
        if (!d.found[i])
            d.summary.missing[d.summary.n_missing++] = d.summary.missing[i];
    d.summary.misses = misses;
    state_reach(request->daemon->fleet, &d.summary);
    return atdb_reply_message(request, 200, &d.summary.base, err);
}

atdb_status atdb_handle_delete(atdb_request *request, atdb_error *err)
{
    return delete_records(request, false, 0, err);
}

atdb_status atdb_handle_prune(atdb_request *request, atdb_error *err)
{
    atdb_filter filter;
    ATDB_TRY(atdb_request_filter(request, &filter, err));
    if (!(filter.terms & PRUNING_TERMS))
        return atdb_fail(err, ATDB_ERR_INVALID,
                         "pruning needs a library version, an age, a host or a GPU");
    bool dry_run = false;
    uint64_t misses = 0;
    ATDB_TRY(atdb_request_switch(request, "dry_run", &dry_run, err));
    ATDB_TRY(atdb_misses_clear(request->daemon->store, &filter, dry_run, &misses, err));
    return delete_records(request, true, misses, err);
}
