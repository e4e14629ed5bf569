#include "run/shared/reports.h"

#include <stdlib.h>

#include "base/spool.h"
#include "protobuf/message.h"
#include "record/run_report.h"

#define SUFFIX ".run"

enum { CALL_MS = 10000 };

static atdb_status trim(const atdb_shared_options *shared, atdb_error *err)
{
    atdb_shared_files files;
    const atdb_status status = atdb_shared_list(shared, SUFFIX, &files, err);
    size_t newer = 0;
    for (size_t i = 0; i < files.count; i++)
        if (atdb_shared_counts_to_limits(shared, &files.items[i]) && ++newer > ATDB_KEPT_RUNS)
            (void)atdb_shared_remove(shared, &files.items[i].name);
    free(files.items);
    return status;
}

atdb_status atdb_shared_reports_add(const atdb_shared_options *shared,
                                    const Atdb__RunReport *report, atdb_error *err)
{
    uint8_t bytes[ATDB_MAX_RUN_REPORT_BYTES];
    atdb_draft draft;
    if (protobuf_c_message_get_packed_size(&report->base) > sizeof bytes)
        return ATDB_OK;
    ATDB_TRY(atdb_draft_begin(shared, NULL, &draft, err));
    const size_t size = protobuf_c_message_pack(&report->base, bytes);
    ATDB_TRY(atdb_draft_end(shared, &draft, SUFFIX, atdb_spool_append(draft.file, bytes, size, err),
                            err));
    return trim(shared, err);
}

/* One that has gone, or is damaged, is passed over. */
static atdb_status pull_one(const atdb_shared_options *shared, const atdb_shared_name *name,
                            atdb_http *daemon, atdb_arena *arena, atdb_error *err)
{
    uint8_t bytes[ATDB_MAX_RUN_REPORT_BYTES];
    FILE *file = NULL;
    ProtobufCMessage *report = NULL;
    if (atdb_shared_open(shared, name, &file, NULL) != ATDB_OK)
        return ATDB_OK;
    const atdb_bytes content = {bytes, fread(bytes, 1, sizeof bytes, file)};
    fclose(file);
    if (!content.size || atdb_message_unpack(arena, &atdb__run_report__descriptor, content, &report,
                                             NULL) != ATDB_OK)
        return ATDB_OK;
    const atdb_http_request request = {.path = "/v1/runs", .body = report, .timeout_ms = CALL_MS};
    return atdb_http_call(daemon, arena, &request, NULL, err);
}

atdb_status atdb_shared_reports_pull(const atdb_shared_options *shared, atdb_http *daemon,
                                     atdb_error *err)
{
    atdb_arena arena = ATDB_ARENA(ATDB_HTTP_ARENA_BYTES);
    atdb_shared_files files;
    atdb_status status = atdb_shared_list(shared, SUFFIX, &files, err);
    for (size_t i = 0; status == ATDB_OK && i < files.count; i++, atdb_arena_reset(&arena))
        status = pull_one(shared, &files.items[i].name, daemon, &arena, err);
    free(files.items);
    atdb_arena_free(&arena);
    return status;
}
