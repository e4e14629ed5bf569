/* GET /v1/export and POST /v1/import. */
#include "server/routes/routes.h"

#include "base/number.h"
#include "base/utf8.h"
#include "formats/maps/map_file.h"
#include "formats/tunableop/rows.h"
#include "protobuf/json.h"
#include "server/transfer/transfer.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static atdb_status parse_text(const atdb_request *request, const char *name, const char **out,
                              atdb_error *err)
{
    const char *text = *out = atdb_request_parameter(request, name);
    if (text && (!*text || strlen(text) > ATDB_MAX_SCOPE_BYTES || strpbrk(text, "\r\n") ||
                 !atdb_utf8_valid(text, strlen(text))))
        return atdb_fail(err, ATDB_ERR_INVALID, "%s must be one line of 1 to %d bytes of UTF-8",
                         name, ATDB_MAX_SCOPE_BYTES);
    return ATDB_OK;
}

static atdb_status parse_format(const atdb_request *request, const atdb_format **out,
                                atdb_error *err)
{
    const char *name = atdb_request_parameter(request, "format");
    return name ? atdb_format_find(name, out, err) : ATDB_OK;
}

/* A choice that would be ignored is refused, since the caller relies on it. */
static atdb_status check_choices_apply(const atdb_request *request, const atdb_format *format,
                                       const atdb_export_choices *choices, atdb_error *err)
{
    bool ours = format == &atdb_format_tunableop
                    ? choices->validators != NULL
                    : format == &atdb_format_tensorflow && choices->cudnn_named;
    const struct {
        const char *name, *where;
        bool applies;
    } rules[] = {{"scope", "imported entries in a peer's format", format->is_peers && !ours},
                 {"layout", "imported entries in a peer's format", format->is_peers && !ours},
                 {"encoding", "the format xla", format == &atdb_format_xla},
                 {"validators", "the format tunableop", format == &atdb_format_tunableop},
                 {"assume_aligned", "tunableop with validators", choices->validators != NULL},
                 {"workspace", "tunableop with validators, and tensorflow with cudnn", ours}};
    for (size_t i = 0; i < ATDB_COUNT(rules); i++)
        if (!rules[i].applies && atdb_request_parameter(request, rules[i].name))
            return atdb_fail(err, ATDB_ERR_INVALID, "%s is only for %s", rules[i].name,
                             rules[i].where);
    return ATDB_OK;
}

static atdb_status parse_choices(const atdb_request *request, const atdb_export_terms *terms,
                                 atdb_export_choices *out, atdb_error *err)
{
    const char *encoding = atdb_request_parameter(request, "encoding");
    const char *workspace = atdb_request_parameter(request, "workspace");
    int64_t bytes = 0;
    ATDB_TRY(parse_text(request, "scope", &out->scope, err));
    ATDB_TRY(parse_text(request, "layout", &out->layout, err));
    ATDB_TRY(parse_text(request, "validators", &out->validators, err));
    ATDB_TRY(atdb_request_switch(request, "assume_aligned", &out->assume_aligned, err));
    out->binary = encoding && strcasecmp(encoding, "binary") == 0;
    if (encoding && !out->binary && strcasecmp(encoding, "text") != 0)
        return atdb_fail(err, ATDB_ERR_INVALID, "encoding is '%.32s'; it must be text or binary",
                         encoding);
    if (workspace)
        ATDB_TRY(atdb_number_parse(workspace, false, "workspace", &bytes, err));
    if (bytes < 0)
        return atdb_fail(err, ATDB_ERR_INVALID, "workspace must not be negative");
    out->limits.limit_workspace = workspace != NULL;
    out->limits.workspace_bytes = (uint64_t)bytes;
    out->cudnn_named = terms->filter.versions.cudnn != 0;
    return check_choices_apply(request, terms->format, out, err);
}

static atdb_status find_linked(atdb_request *request, atdb_export_terms *terms, atdb_error *err)
{
    Atdb__DeviceList list;
    ATDB_TRY(atdb_list_devices(request, &list, err));
    for (size_t i = 0; i < list.n_devices; i++) {
        if (strcmp(list.devices[i]->device, terms->filter.device) == 0) {
            terms->linked = list.devices[i]->linked;
            terms->linked_count = list.devices[i]->n_linked;
        }
    }
    return ATDB_OK;
}

static atdb_status describe_export(atdb_request *request, const atdb_writing *writing,
                                   atdb_error *err)
{
    Atdb__ExportSummary summary = ATDB__EXPORT_SUMMARY__INIT;
    summary.records = writing->records;
    summary.carried = writing->carried;
    ATDB_TRY(atdb_omissions_encode(&request->arena, &writing->omitted, &summary.left_out,
                                   &summary.n_left_out, err));
    json_t *json = atdb_json_encode(&summary.base);
    char *text = json ? atdb_json_dump(json, JSON_COMPACT | JSON_ENSURE_ASCII) : NULL;
    request->reply.summary = text ? atdb_arena_strdup(&request->arena, text) : NULL;
    free(text);
    json_decref(json);
    return request->reply.summary ? ATDB_OK : atdb_fail_nomem(err);
}

static atdb_status send_export(atdb_request *request, const atdb_format *format,
                               const atdb_writing *writing, atdb_error *err)
{
#define NAMED(name) "attachment; filename=\"" name "\""
    const struct {
        bool fits;
        const char *type, *disposition;
    } files[] = {{format == &atdb_format_json, "application/x-ndjson", NAMED("export.jsonl")},
                 {format == &atdb_format_tunableop, "text/csv", NAMED("tunableop_results0.csv")},
                 {format == &atdb_format_xla && !writing->choices.binary, "text/plain",
                  NAMED("export.textproto")},
                 {format->is_peers, "application/octet-stream", NAMED("export.pb")},
                 {true, "application/octet-stream", NAMED("export.atdb")}};
    size_t at = 0;
    while (!files[at].fits)
        at++;
    ATDB_TRY(describe_export(request, writing, err));
    ATDB_TRY(atdb_reply_file(request, files[at].type, writing->file, err));
    request->reply.header_name = "Content-Disposition";
    request->reply.header_value = files[at].disposition;
    return ATDB_OK;
}

atdb_status atdb_handle_export(atdb_request *request, atdb_error *err)
{
    atdb_export_terms terms = {.format = &atdb_format_map};
    terms.withholds_artifacts = !atdb_caller_is_known(&request->daemon->access, &request->caller);
    atdb_writing writing = {0};
    FILE *spooled = NULL;
    ATDB_TRY(parse_format(request, &terms.format, err));
    ATDB_TRY(atdb_request_filter(request, &terms.filter, err));
    ATDB_TRY(parse_choices(request, &terms, &writing.choices, err));
    if (terms.filter.device)
        ATDB_TRY(find_linked(request, &terms, err));
    ATDB_TRY(atdb_spool_open_in(request->daemon->spool.text, &spooled, err));
    writing.file = spooled;
    atdb_status status = atdb_export(request->daemon->store, &terms, &writing, err);
    if (status == ATDB_OK)
        status = send_export(request, terms.format, &writing, err);
    atdb_spool_close(&spooled);
    return status;
}

static atdb_status parse_import_terms(const atdb_request *request, atdb_import_terms *out,
                                      atdb_error *err)
{
    ATDB_TRY(atdb_request_switch(request, "dry_run", &out->dry_run, err));
    ATDB_TRY(atdb_request_switch(request, "trust_plans", &out->trust_plans, err));
    ATDB_TRY(atdb_request_switch(request, "restore", &out->restore, err));
    ATDB_TRY(atdb_request_switch(request, "deletions", &out->deletions, err));
    ATDB_TRY(parse_format(request, &out->format, err));
    ATDB_TRY(parse_text(request, "scope", &out->scope, err));
    out->importer = atdb_caller_writer(&request->daemon->access, &request->caller);
    out->keeps_writers =
        out->restore && atdb_caller_is_admin(&request->daemon->access, &request->caller);
    out->device = atdb_request_parameter(request, "device");
    return out->device ? atdb_identifier_check(out->device, err) : ATDB_OK;
}

/* Of curl's ways to send a file, -F wraps it and -d drops its line ends. */
static void advise_on_sending(FILE *upload, atdb_error *err)
{
    char start[256] = "";
    if (!upload || pread(fileno(upload), start, sizeof start - 1, 0) <= 0)
        return;
    const char *fault = NULL;
    if (strncmp(start, "--", 2) == 0 && strcasestr(start, "form-data"))
        fault = "the body is a form";
    else if (strncmp(start,
                     "\x89"
                     "ATDB",
                     5) == 0 &&
             !atdb_map_detect((atdb_bytes){(const uint8_t *)start, sizeof start}))
        fault = "this is not a map: its line ends have been changed";
    if (fault)
        atdb_error_set(err, ATDB_ERR_INVALID,
                       "%s; send the file as it is, as `curl --data-binary @FILE` does", fault);
}

atdb_status atdb_handle_import(atdb_request *request, atdb_error *err)
{
    atdb_daemon *daemon = request->daemon;
    atdb_import_terms terms = {0};
    atdb_omissions omitted = {0};
    Atdb__ImportSummary summary = ATDB__IMPORT_SUMMARY__INIT;
    ATDB_TRY(parse_import_terms(request, &terms, err));
    if (terms.deletions || terms.restore) /* only who may delete may undo that */
        ATDB_TRY(atdb_request_require(request, ATDB_MAY_DELETE, err));
    atdb_status status = atdb_import(daemon->store, &daemon->spool, &request->upload, &terms,
                                     &summary, &omitted, err);
    if (status == ATDB_ERR_INVALID)
        advise_on_sending(request->upload, err);
    if (status == ATDB_ERR_DAMAGED)
        request->reply.code = 400; /* the caller's file, not our store */
    ATDB_TRY(status);
    if (!terms.dry_run)
        atdb_count(&daemon->metrics, ATDB_IMPORTED_RECORDS, summary.added + summary.replaced);
    ATDB_TRY(atdb_omissions_encode(&request->arena, &omitted, &summary.left_out,
                                   &summary.n_left_out, err));
    return atdb_reply_message(request, 200, &summary.base, err);
}
