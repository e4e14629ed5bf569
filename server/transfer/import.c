/* The importing half of transfer.h. */
#include "server/transfer/transfer.h"

#include "base/spool.h"
#include "formats/maps/map_file.h"
#include "formats/maps/sorter.h"
#include "record/phrase.h"
#include "server/log.h"
#include "server/transfer/journal.h"
#include "store/cap.h"

#include <inttypes.h>
#include <stdlib.h>

/* Bounds the heap, and how long another writer waits. */
#define BATCH_RECORDS 2048
#define BATCH_ARENA_BYTES (16U << 20)
/* Merging in the store's order touches each page once, and in any other nearly once for each
 * record. This many keys take 64 MiB to sort. */
#define SORTED_TOGETHER 1400000

typedef struct batch {
    atdb_arena arena, scratch;
    atdb_record records[BATCH_RECORDS];
    size_t count;
    bool dry_run;
    uint64_t outcomes[ATDB_MERGE_OUTCOMES];
    uint64_t deleted, stay_deleted;
    uint64_t added_weight; /* of a preview's batches so far */
    bool is_last;
} batch;

typedef atdb_status batch_step(atdb_store *store, batch *b, atdb_error *err);

/* ATDB_MISS once the batch holds the last records, if any. */
static atdb_status fill(atdb_map_file *map, batch *b, atdb_error *err)
{
    atdb_arena_reset(&b->arena);
    for (b->count = 0; b->count < BATCH_RECORDS && b->arena.used_bytes < BATCH_ARENA_BYTES;
         b->count++)
        ATDB_TRY(atdb_map_read(map, &b->arena, &b->records[b->count], err));
    return ATDB_OK;
}

static atdb_status merge_or_preview(atdb_txn *txn, void *context, atdb_error *err)
{
    batch *b = context;
    txn->admitted = true;
    b->outcomes[ATDB_ADDED] = b->outcomes[ATDB_REPLACED] = b->outcomes[ATDB_KEPT] = 0;
    b->deleted = b->stay_deleted = 0;
    for (size_t i = 0; i < b->count; i++) {
        atdb_merge_check judged;
        atdb_arena_reset(&b->scratch);
        ATDB_TRY(atdb_store_check_merge(txn, &b->scratch, &b->records[i], &judged, err));
        if (!b->dry_run)
            ATDB_TRY(atdb_store_apply_merge(txn, &b->records[i], judged, err));
        b->outcomes[judged.outcome]++;
        b->deleted += judged.opposes && judged.was_live && judged.outcome == ATDB_REPLACED;
        b->stay_deleted += judged.opposes && !judged.was_live && judged.outcome == ATDB_KEPT;
        if (b->dry_run && judged.outcome == ATDB_ADDED)
            b->added_weight += atdb_record_weight(&b->records[i]);
    }
    return ATDB_OK;
}

static atdb_status preview_step(atdb_store *store, batch *b, atdb_error *err)
{
    b->dry_run = true;
    atdb_txn txn;
    ATDB_TRY(atdb_store_scan_begin(store, &txn, err));
    atdb_status status = merge_or_preview(&txn, b, err);
    atdb_store_read_end(&txn);
    return status == ATDB_OK && b->is_last ? atdb_store_admit(store, b->added_weight, err) : status;
}

static atdb_status merge_step(atdb_store *store, batch *b, atdb_error *err)
{
    return atdb_store_write(store, merge_or_preview, b, err);
}

static atdb_status run_batches(atdb_store *store, FILE *file, batch *b, batch_step *step,
                               Atdb__ImportSummary *summary, atdb_error *err)
{
    atdb_map_file map;
    ATDB_TRY(atdb_spool_rewind(file, err));
    ATDB_TRY(atdb_map_read_begin(&map, file, err));
    for (atdb_status status = ATDB_OK; status == ATDB_OK;) {
        status = fill(&map, b, err);
        if (status != ATDB_OK && status != ATDB_MISS)
            return status;
        b->is_last = status == ATDB_MISS;
        ATDB_TRY(step ? step(store, b, err) : ATDB_OK);
        summary->added += b->outcomes[ATDB_ADDED];
        summary->replaced += b->outcomes[ATDB_REPLACED];
        summary->kept += b->outcomes[ATDB_KEPT];
        summary->deleted += b->deleted;
        summary->stay_deleted += b->stay_deleted;
    }
    summary->records = summary->added + summary->replaced + summary->kept;
    return ATDB_OK;
}

static atdb_status run_pass(atdb_store *store, FILE *file, batch_step *step,
                            Atdb__ImportSummary *summary, atdb_error *err)
{
    batch *b = calloc(1, sizeof *b);
    if (!b)
        return atdb_fail_nomem(err);
    b->arena = ATDB_ARENA(BATCH_ARENA_BYTES + ATDB_RECORD_ARENA_BYTES);
    b->scratch = ATDB_ARENA(ATDB_RECORD_ARENA_BYTES);
    atdb_status status = run_batches(store, file, b, step, summary, err);
    atdb_arena_free(&b->arena);
    atdb_arena_free(&b->scratch);
    free(b);
    return status;
}

static atdb_status merge_journal(atdb_store *store, const atdb_path *spool, FILE *file,
                                 Atdb__ImportSummary *summary, atdb_error *err)
{
    if (run_pass(store, file, merge_step, summary, err) != ATDB_OK)
        return atdb_fail(err, ATDB_ERR_IO,
                         "%s; the import is saved, and goes on at the next import or restart",
                         err->message);
    atdb_log(ATDB_INFO, "imported",
             "imported %s: %" PRIu64 " added, %" PRIu64 " replaced, %" PRIu64 " kept",
             atdb_phrase_count(summary->records, "record").text, summary->added, summary->replaced,
             summary->kept);
    return atdb_journal_remove(spool, err);
}

atdb_status atdb_import_resume(atdb_store *store, const atdb_path *spool, atdb_error *err)
{
    FILE *file = NULL;
    Atdb__ImportSummary summary = ATDB__IMPORT_SUMMARY__INIT;
    atdb_status status = atdb_journal_open(spool, &file, err);
    if (status != ATDB_OK)
        return status == ATDB_MISS ? ATDB_OK : status;
    atdb_log(ATDB_INFO, "import_resumed", "finishing an interrupted import");
    status = run_pass(store, file, NULL, &summary, err); /* it may have been damaged since */
    if (status == ATDB_OK) {
        status = merge_journal(store, spool, file, &summary, err);
    } else if (status == ATDB_ERR_DAMAGED || status == ATDB_ERR_INVALID) {
        atdb_log(ATDB_ERROR, "import_failed",
                 "giving up the interrupted import; import it again: %s", err->message);
        status = atdb_journal_remove(spool, err);
    }
    atdb_spool_close(&file);
    if (status != ATDB_OK)
        atdb_error_prefix(err, "finishing an earlier import");
    return status;
}

typedef struct intake {
    atdb_store *store;
    const atdb_import_terms *terms;
    const atdb_path *spool;
    atdb_sorter sorter;
    FILE *draft; /* of the journal */
    atdb_arena scratch;
    uint64_t restored;
    uint64_t plans, artifacts, chunks;  /* left out, as are the next two */
    uint64_t deletions, idle_deletions; /* the last would delete nothing here */
    uint64_t weight;
} intake;

typedef struct held_record {
    bool is_live, wins;
    uint64_t generation;
} held_record;

/* What the store has under the record's key. A damaged record counts as none. */
static atdb_status find_held(intake *in, const atdb_record *record, held_record *out,
                             atdb_error *err)
{
    atdb_txn txn;
    atdb_record held;
    *out = (held_record){0};
    atdb_arena_reset(&in->scratch);
    ATDB_TRY(atdb_store_read_begin(in->store, &txn, err));
    atdb_status status =
        atdb_store_get(&txn, &in->scratch, record->message->device, &record->key, &held, err);
    if (status == ATDB_OK)
        *out = (held_record){atdb_record_is_live(held.message),
                             !atdb_record_supersedes(record, &held), held.message->generation};
    atdb_store_read_end(&txn);
    return status == ATDB_MISS || status == ATDB_ERR_DAMAGED ? ATDB_OK : status;
}

/* Even a deletion of something that is not here would reach a fleet, and keep the record out of
 * later imports. */
static atdb_status stage_deletion(intake *in, const atdb_record *record, atdb_error *err)
{
    held_record held;
    ATDB_TRY(find_held(in, record, &held, err));
    if (in->terms->deletions || held.wins || (in->terms->restore && !held.is_live))
        return atdb_sorter_add(&in->sorter, record, err);
    ++*(held.is_live ? &in->deletions : &in->idle_deletions);
    return ATDB_OK;
}

/* Restoring is a new change, as tuning again is. It is made before the record is staged, so the
 * merge stays the same, and so does finishing it after a crash. */
static atdb_status stage_restored(intake *in, const atdb_record *record, atdb_error *err)
{
    atdb_record raised;
    Atdb__Record message = *record->message;
    held_record held;
    ATDB_TRY(find_held(in, record, &held, err));
    if (!held.wins || held.is_live)
        return atdb_sorter_add(&in->sorter, record, err);
    message.generation = held.generation + 1;
    in->restored++;
    ATDB_TRY(atdb_record_seal(&in->scratch, &message, &raised, err));
    return atdb_sorter_add(&in->sorter, &raised, err);
}

static atdb_status stage_live(intake *in, const atdb_record *record, atdb_error *err)
{
    return in->terms->restore ? stage_restored(in, record, err)
                              : atdb_sorter_add(&in->sorter, record, err);
}

/* A file can name any writer, so whoever imports it answers for its artifacts. */
static atdb_status stage_artifact(intake *in, const atdb_record *record, atdb_error *err)
{
    if (in->terms->keeps_writers && *record->key.message->problem->artifact->writer)
        return stage_live(in, record, err);
    atdb_arena arena = ATDB_ARENA(ATDB_RECORD_ARENA_BYTES);
    Atdb__Record message = *record->message;
    atdb_record attributed;
    atdb_status status = atdb_artifact_attribute(&arena, &message, in->terms->importer.text, err);
    if (status == ATDB_OK)
        status = atdb_record_seal(&arena, &message, &attributed, err);
    if (status == ATDB_OK)
        status = stage_live(in, &attributed, err);
    atdb_arena_free(&arena);
    return status;
}

static atdb_status admit(void *context, const atdb_record *record, atdb_error *err)
{
    intake *in = context;
    if (!atdb_record_is_live(record->message))
        return stage_deletion(in, record, err);
    in->weight += atdb_record_weight(record);
    if (!in->terms->trust_plans && atdb_record_has(record, ATDB_HOLDS_CODE)) {
        in->plans += record->key.kind == ATDB_KIND_PLAN;
        in->artifacts += record->key.kind == ATDB_KIND_ARTIFACT;
        in->chunks += record->key.kind == ATDB_KIND_CHUNK;
        return ATDB_OK;
    }
    return record->key.kind == ATDB_KIND_ARTIFACT ? stage_artifact(in, record, err)
                                                  : stage_live(in, record, err);
}

static void note_unused(const atdb_reading *reading, Atdb__ImportSummary *summary)
{
    static char *names[] = {"device", "scope"};
    bool device = reading->device && !reading->used_device;
    bool scope = reading->scope && !reading->used_scope;
    summary->unused = names + !device;
    summary->n_unused = (size_t)device + scope;
}

static atdb_status stage(intake *in, FILE **upload, Atdb__ImportSummary *summary,
                         atdb_omissions *omitted, atdb_error *err)
{
    const atdb_format *format = in->terms->format;
    atdb_reading reading = {.file = *upload,
                            .device = in->terms->device,
                            .scope = in->terms->scope,
                            .take = admit,
                            .context = in,
                            .omitted = omitted};
    ATDB_TRY(atdb_spool_rewind(*upload, err));
    ATDB_TRY(atdb_format_read(&format, &reading, err));
    atdb_spool_close(upload);
    atdb_omit(omitted, in->plans, "plans, which hold GPU code; --trust-plans takes them");
    atdb_omit(omitted, in->artifacts,
              "artifacts, which are code that runs on the host; --trust-plans takes them");
    atdb_omit(omitted, in->chunks, "chunks, which hold the content of that code");
    atdb_omit(omitted, in->deletions,
              "deletions of records that this store holds; --deletions applies them");
    atdb_omit(omitted, in->idle_deletions, "deletions of records that this store does not hold");
    note_unused(&reading, summary);
    summary->restored = in->restored;
    summary->format = (char *)format->name;
    return atdb_sorter_sort(&in->sorter, err);
}

static atdb_status write_draft(intake *in, atdb_error *err)
{
    atdb_map_file map;
    ATDB_TRY(atdb_journal_begin(in->spool, &in->draft, err));
    ATDB_TRY(atdb_map_write_begin(&map, in->draft, err));
    while (atdb_sorter_peek(&in->sorter)) {
        atdb_bytes bytes;
        atdb_arena_reset(&in->scratch);
        ATDB_TRY(atdb_sorter_take(&in->sorter, &in->scratch, &bytes, err));
        ATDB_TRY(atdb_map_write(&map, bytes, err));
    }
    return atdb_map_write_end(&map, err);
}

static atdb_status merge_staged(atdb_store *store, intake *in, Atdb__ImportSummary *summary,
                                atdb_error *err)
{
    ATDB_TRY(write_draft(in, err));
    summary->dry_run = in->terms->dry_run;
    summary->kept = in->sorter.repeats;
    atdb_sorter_free(&in->sorter);
    if (summary->dry_run)
        return run_pass(store, in->draft, preview_step, summary, err);
    ATDB_TRY(atdb_import_resume(store, in->spool, err));
    if (atdb_store_admit(store, in->weight, NULL) != ATDB_OK) { /* much may be there already */
        Atdb__ImportSummary preview = ATDB__IMPORT_SUMMARY__INIT;
        ATDB_TRY(run_pass(store, in->draft, preview_step, &preview, err));
    }
    ATDB_TRY(atdb_journal_commit(in->spool, in->draft, err));
    return merge_journal(store, in->spool, in->draft, summary, err);
}

atdb_status atdb_import(atdb_store *store, const atdb_path *spool, FILE **upload,
                        const atdb_import_terms *terms, Atdb__ImportSummary *summary,
                        atdb_omissions *omitted, atdb_error *err)
{
    intake in = {.store = store,
                 .terms = terms,
                 .spool = spool,
                 .sorter = {.folder = spool->text, .run_length = SORTED_TOGETHER},
                 .scratch = ATDB_ARENA(ATDB_RECORD_ARENA_BYTES)};
    atdb_status status = stage(&in, upload, summary, omitted, err);
    if (status == ATDB_OK)
        status = merge_staged(store, &in, summary, err);
    atdb_sorter_free(&in.sorter);
    atdb_spool_close(&in.draft);
    atdb_journal_drop_draft(spool);
    atdb_arena_free(&in.scratch);
    return status;
}
