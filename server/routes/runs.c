/* POST and GET /v1/runs: the latest runs' reports, for the dashboard. */
#include <inttypes.h>
#include <stdio.h>

#include "base/clock.h"
#include "protobuf/message.h"
#include "record/run_report.h"
#include "server/routes/paging.h"
#include "server/routes/routes.h"
#include "store/state.h"
#include "watch.pb-c.h"

/* A row's name counts time down, so that the latest comes first. It ends in a digest, so that a
 * report which comes again, as from a shared folder, is kept once. */
#define PREFIX "run/"

typedef struct row_name {
    char text[sizeof PREFIX + 16 + sizeof(atdb_hash_text)];
} row_name;

typedef struct survey {
    size_t count;
    row_name last;
} survey;

static atdb_status count_row(const char *name, atdb_bytes value, void *context, atdb_error *err)
{
    (void)value;
    (void)err;
    survey *s = context;
    s->count++;
    snprintf(s->last.text, sizeof s->last.text, "%s", name);
    return ATDB_OK;
}

static atdb_status keep(atdb_txn *txn, void *context, atdb_error *err)
{
    const Atdb__RunReport *report = context;
    uint8_t bytes[ATDB_MAX_RUN_REPORT_BYTES];
    const atdb_hash digest =
        atdb_hash_of((atdb_bytes){bytes, protobuf_c_message_pack(&report->base, bytes)});
    survey held = {0};
    row_name name;
    snprintf(name.text, sizeof name.text, PREFIX "%016" PRIx64 "%s", UINT64_MAX - report->unix_ms,
             atdb_hash_format(&digest).text);
    ATDB_TRY(atdb_state_put(txn, name.text, &report->base, err));
    ATDB_TRY(atdb_state_walk(txn, PREFIX, count_row, &held, err));
    return held.count > ATDB_KEPT_RUNS ? atdb_state_delete(txn, held.last.text, err) : ATDB_OK;
}

atdb_status atdb_handle_run_report(atdb_request *request, atdb_error *err)
{
    Atdb__RunReport *report = NULL;
    ATDB_TRY(atdb_request_decode(request, &atdb__run_report__descriptor, &report, err));
    const uint64_t now_ms = atdb_unix_ms();
    report->unix_ms = report->unix_ms && report->unix_ms < now_ms ? report->unix_ms : now_ms;
    report->fleet_lacks_code = request->daemon->fleet && !request->daemon->options->fleet.plans;
    if (protobuf_c_message_get_packed_size(&report->base) > ATDB_MAX_RUN_REPORT_BYTES)
        return atdb_fail(err, ATDB_ERR_LIMIT, "the report is past the limit of %d bytes",
                         ATDB_MAX_RUN_REPORT_BYTES);
    ATDB_TRY(atdb_store_write(request->daemon->store, keep, report, err));
    return atdb_reply_message(request, 200, &report->base, err);
}

typedef struct listing {
    atdb_arena *arena;
    Atdb__RunList list;
    unsigned long limit;
} listing;

static atdb_status list_row(const char *name, atdb_bytes value, void *context, atdb_error *err)
{
    (void)name;
    listing *l = context;
    if (l->list.n_runs == ATDB_KEPT_RUNS || l->list.n_runs == l->limit)
        return ATDB_MISS;
    return atdb_message_unpack_trusted(l->arena, &atdb__run_report__descriptor, value,
                                       &l->list.runs[l->list.n_runs++], err);
}

atdb_status atdb_handle_runs(atdb_request *request, atdb_error *err)
{
    Atdb__RunReport *runs[ATDB_KEPT_RUNS];
    listing l = {&request->arena, ATDB__RUN_LIST__INIT, ATDB_KEPT_RUNS};
    atdb_txn txn;
    l.list.runs = runs;
    ATDB_TRY(atdb_request_limit(request, &l.limit, err));
    ATDB_TRY(atdb_store_read_begin(request->daemon->store, &txn, err));
    const atdb_status status = atdb_state_walk(&txn, PREFIX, list_row, &l, err);
    atdb_store_read_end(&txn);
    ATDB_TRY(status);
    return atdb_reply_message(request, 200, &l.list.base, err);
}
