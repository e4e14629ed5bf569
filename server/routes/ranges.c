/* GET /v1/devices/{id}/ranges: those of GEMMs or, with a cuDNN version, those of convolutions. */
#include "record/ranges.h"
#include "server/routes/routes.h"
#include "store/select.h"
#include "store/view.h"

/* A job waits for this, so the search for sizes with results of their own is bounded. */
#define MOST_EXAMINED 100000

typedef struct search {
    atdb_range_indexer indexer;
    size_t examined;
} search;

static atdb_status examine(const atdb_place *place, Atdb__Record *record, void *context,
                           atdb_error *err)
{
    (void)place;
    search *s = context;
    s->indexer.index->exact_is_partial |= ++s->examined > MOST_EXAMINED;
    return s->indexer.index->exact_is_partial ? ATDB_MISS
                                              : atdb_range_index_offer(&s->indexer, record, err);
}

static atdb_status build(search *s, const atdb_view *view, atdb_kind kind, atdb_error *err)
{
    atdb_range_indexer *indexer = &s->indexer;
    ATDB_TRY(atdb_range_index_begin(indexer, &view->resolver, err));

    const char *const names[] = {view->resolver.device, view->resolver.alias_of};
    for (size_t i = 0;
         (indexer->count || indexer->all_results) && i < ATDB_COUNT(names) && names[i]; i++) {
        const atdb_filter filter = {.device = names[i], .kinds = ATDB_BIT(kind)};
        ATDB_TRY(atdb_store_select_live(view->txn, &filter, NULL, examine, s, err));
    }
    return ATDB_OK;
}

atdb_status atdb_handle_ranges(atdb_request *request, atdb_error *err)
{
    atdb_filter filter;
    atdb_txn txn;
    atdb_view view;
    ATDB_TRY(atdb_identifier_check(request->captures[0], err));
    ATDB_TRY(atdb_request_filter(request, &filter, err));
    search s = {.indexer = {.arena = &request->arena, .versions = filter.versions}};
    const atdb_kind kind = filter.versions.cudnn ? ATDB_KIND_CONV : ATDB_KIND_GEMM;
    ATDB_TRY(atdb_versions_normalise(&s.indexer.versions, kind, err));
    ATDB_TRY(atdb_request_switch(request, "all_results", &s.indexer.all_results, err));

    ATDB_TRY(atdb_store_scan_begin(request->daemon->store, &txn, err));
    atdb_status status = atdb_view_open(&txn, request->captures[0], &view, err);
    if (status == ATDB_OK)
        status = build(&s, &view, kind, err);
    atdb_view_close(&view);
    atdb_store_read_end(&txn);
    ATDB_TRY(status);
    return atdb_reply_message(request, 200, &s.indexer.index->base, err);
}
