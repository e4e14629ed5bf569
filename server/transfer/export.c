/* The exporting half of transfer.h: one snapshot of the store as a format's source. */
#include "server/transfer/transfer.h"

#include "record/phrase.h"
#include "server/log.h"
#include "server/transfer/export_rules.h"
#include "store/artifacts.h"
#include "store/record_counts.h"
#include "store/rules.h"
#include "store/select.h"
#include "store/view.h"

#include <errno.h>
#include <string.h>

typedef struct snapshot {
    atdb_source source; /* first, so that its functions can find the rest */
    const atdb_export_terms *terms;
    atdb_txn txn;
    atdb_arena arena;
    atdb_record_count *counts;
    atdb_view view; /* of the device being walked */
    atdb_arena scratch;
    atdb_export_rules rules;
    atdb_hash_set chunks; /* of the artifacts that a filter has passed */
    uint64_t damaged, carried, withheld;
    atdb_stored_visitor *visit_stored;
    atdb_record_visitor *visit_record;
    void *context;
} snapshot;

static bool wants(const atdb_export_terms *terms, const atdb_record_count *tally, uint32_t kinds)
{
    const atdb_filter *filter = &terms->filter;
    if (!(kinds & (filter->kinds ? filter->kinds : kinds) & ATDB_BIT(tally->kind)))
        return false;
    for (size_t i = 0; i < terms->linked_count; i++)
        if (strcmp(tally->device, terms->linked[i]) == 0)
            return true;
    return !filter->device || strcmp(tally->device, filter->device) == 0;
}

static atdb_status note_filtered(snapshot *s, const atdb_entry *entry, atdb_error *err)
{
    Atdb__Record *record = NULL;
    if (entry->place.kind != ATDB_KIND_ARTIFACT)
        return atdb_export_rules_note(&s->rules, entry, err);
    atdb_arena_reset(&s->scratch);
    ATDB_TRY(atdb_entry_unpack(&s->scratch, entry, &record, err));
    return atdb_add_chunks_of(&s->chunks, record, err);
}

static atdb_status pass_used_chunk(const atdb_entry *entry, void *context, atdb_error *err)
{
    snapshot *s = context;
    return entry->bytes.size && atdb_hash_set_has(&s->chunks, &entry->place.hash)
               ? s->visit_stored(s->context, entry->bytes, err)
               : ATDB_OK;
}

static atdb_status pass_stored(const atdb_entry *entry, void *context, atdb_error *err)
{
    snapshot *s = context;
    s->damaged += !entry->bytes.size;
    if (!entry->bytes.size)
        return ATDB_OK;
    if (s->terms->withholds_artifacts && entry->place.kind == ATDB_KIND_ARTIFACT) {
        s->withheld++;
        return ATDB_OK;
    }
    if ((s->terms->filter.terms || s->terms->withholds_artifacts) &&
        entry->place.kind == ATDB_KIND_CHUNK)
        return ATDB_OK; /* it goes with its artifacts */
    if (s->terms->filter.terms)
        ATDB_TRY(note_filtered(s, entry, err));
    return s->visit_stored(s->context, entry->bytes, err);
}

static atdb_status pass_carried(const atdb_entry *entry, void *context, atdb_error *err)
{
    snapshot *s = context;
    s->carried++;
    return s->visit_stored(s->context, entry->bytes, err);
}

static atdb_status each_stored(atdb_source *source, atdb_stored_visitor *visit, void *context,
                               atdb_error *err)
{
    snapshot *s = (snapshot *)source;
    atdb_filter filter = s->terms->filter;
    s->visit_stored = visit;
    s->context = context;
    for (size_t i = 0; i <= s->terms->linked_count; i++) {
        filter.device = i ? s->terms->linked[i - 1] : filter.device;
        ATDB_TRY(atdb_store_select(&s->txn, &filter, NULL, pass_stored, s, err));
    }
    if (s->chunks.index)
        ATDB_TRY(atdb_store_walk(&s->txn, (atdb_walk_scope){ATDB_ANY_GPU, ATDB_KIND_CHUNK, NULL},
                                 pass_used_chunk, s, err));
    return atdb_export_rules_visit(&s->rules, &s->txn, &s->terms->filter, pass_carried, s, err);
}

static atdb_status pass_record(const atdb_place *place, Atdb__Record *record, void *context,
                               atdb_error *err)
{
    (void)place;
    snapshot *s = context;
    bool changed = false;
    atdb_arena_reset(&s->scratch);
    if (record->body_case == ATDB__RECORD__BODY_RESULT)
        ATDB_TRY(atdb_bans_apply(s->view.resolver.bans, &s->scratch, record, &changed, err));
    return s->visit_record(s->context, record, err);
}

/* The record counts say which devices have any, so records of other kinds are never read. */
static atdb_status each(atdb_source *source, atdb_kind kind, atdb_record_visitor *visit,
                        void *context, atdb_error *err)
{
    snapshot *s = (snapshot *)source;
    atdb_filter filter = s->terms->filter;
    filter.kinds = ATDB_BIT(kind);
    filter.device = "";
    s->visit_record = visit;
    s->context = context;
    for (const atdb_record_count *tally = s->counts; tally; tally = tally->next) {
        if (!wants(s->terms, tally, filter.kinds) || strcmp(tally->device, filter.device) == 0)
            continue;
        filter.device = tally->device;
        ATDB_TRY(atdb_view_open(&s->txn, filter.device, &s->view, err));
        atdb_status status = atdb_store_select_live(&s->txn, &filter, NULL, pass_record, s, err);
        atdb_view_close(&s->view);
        ATDB_TRY(status);
    }
    return ATDB_OK;
}

static atdb_status count_one(void *count, const Atdb__Record *record, atdb_error *err)
{
    (void)record;
    (void)err;
    ++*(uint64_t *)count;
    return ATDB_OK;
}

static atdb_status count(atdb_source *source, atdb_kind kind, uint64_t *out, atdb_error *err)
{
    snapshot *s = (snapshot *)source;
    *out = 0;
    if (s->terms->filter.terms & ~(ATDB_BIT(ATDB_BY_DEVICE) | ATDB_BIT(ATDB_BY_KIND)))
        return each(source, kind, count_one, out, err);
    for (const atdb_record_count *tally = s->counts; tally; tally = tally->next)
        *out += wants(s->terms, tally, ATDB_BIT(kind)) ? tally->records : 0;
    return ATDB_OK;
}

/* Warns that an export for an alias holds only its own records, and not those that it is served
 * through the alias. */
static atdb_status omit_borrowed(snapshot *s, atdb_omissions *omitted, atdb_error *err)
{
    atdb_record_count *lent = NULL;
    ATDB_TRY(atdb_view_open(&s->txn, s->terms->filter.device, &s->view, err));
    atdb_status status =
        s->view.resolver.alias_of
            ? atdb_store_record_counts(&s->txn, &s->arena, s->view.resolver.alias_of, &lent, err)
            : ATDB_OK;
    for (; status == ATDB_OK && lent; lent = lent->next)
        if (atdb_kind_has(lent->kind, ATDB_IS_TUNED))
            atdb_omit(omitted, lent->records,
                      "results that this device gets as an alias; export the other device, which "
                      "brings the alias too");
    atdb_view_close(&s->view);
    return status;
}

/* Another framework could not load an empty file, and a filter that passes nothing is most likely
 * mistyped. */
static atdb_status refuse_nothing(const atdb_export_terms *terms, const atdb_writing *writing,
                                  atdb_error *err)
{
    const char *device = terms->filter.device;
    if (writing->records || (!terms->format->is_peers && !terms->filter.terms))
        return ATDB_OK;
    if (terms->format->is_peers)
        atdb_error_set(err, ATDB_MISS, "there is nothing to export as %s", terms->format->name);
    else if (terms->filter.terms == ATDB_BIT(ATDB_BY_DEVICE))
        atdb_error_set(err, ATDB_MISS, "nothing is stored for the device '%s'", device);
    else
        atdb_error_set(err, ATDB_MISS, "no record passes the filter");
    atdb_omissions_explain(&writing->omitted, err);
    return ATDB_MISS;
}

atdb_status atdb_export(atdb_store *store, const atdb_export_terms *terms, atdb_writing *writing,
                        atdb_error *err)
{
    snapshot s = {.source = {each_stored, each, count},
                  .terms = terms,
                  .rules = ATDB_EXPORT_RULES,
                  .scratch = ATDB_ARENA(ATDB_RECORD_ARENA_BYTES),
                  .arena = ATDB_ARENA(ATDB_RECORD_ARENA_BYTES)};
    ATDB_TRY(atdb_store_scan_begin(store, &s.txn, err));
    atdb_status status = terms->format->is_peers
                             ? atdb_store_record_counts(&s.txn, &s.arena, NULL, &s.counts, err)
                             : ATDB_OK;
    if (status == ATDB_OK) /* or the map would serve what a lost ban withholds */
        status = atdb_rules_check(&s.txn, terms->filter.device, err);
    writing->source = &s.source;
    if (status == ATDB_OK)
        status = terms->format->write(writing, err);
    if (status == ATDB_OK && terms->filter.terms == ATDB_BIT(ATDB_BY_DEVICE))
        status = omit_borrowed(&s, &writing->omitted, err);
    writing->source = NULL;
    atdb_store_read_end(&s.txn);
    atdb_export_rules_free(&s.rules);
    atdb_hash_set_free(&s.chunks);
    atdb_arena_free(&s.arena);
    atdb_arena_free(&s.scratch);
    ATDB_TRY(status);
    if (fflush(writing->file) != 0 || ferror(writing->file))
        return atdb_fail(err, ATDB_ERR_IO, "writing the export: %s", strerror(errno));
    if (s.damaged)
        atdb_log(ATDB_ERROR, "damage", "an export left out %s with a bad checksum",
                 atdb_phrase_count(s.damaged, "record").text);
    atdb_omit(&writing->omitted, s.damaged, "records that fail their checksums");
    atdb_omit(&writing->omitted, s.withheld, "artifacts, which need a token or the right to write");
    writing->carried = s.carried;
    return refuse_nothing(terms, writing, err);
}
