#include "server/routes/routes.h"

#include "base/names.h"
#include "fleet.pb-c.h"
#include "manage.pb-c.h"
#include "watch.pb-c.h"

#include <string.h>

#define TAKES(message) .takes = (&atdb__##message##__descriptor)
#define GIVES(message) .gives = (&atdb__##message##__descriptor)

// clang-format off
const atdb_route atdb_routes[] = {
    {"POST", "/v1/lookup", atdb_handle_lookup, ATDB_MAY_READ, ATDB_INLINE, ATDB_MESSAGE_BODY,
     {NULL}, "lookUp", "The best known way to run one problem, or each of a batch",
     TAKES(lookup_request), GIVES(lookup_response)},
    {"GET", "/v1/devices", atdb_handle_devices, ATDB_MAY_READ, ATDB_POOL_WAIT, ATDB_NO_BODY,
     {NULL}, "listDevices", "Devices with results, and this daemon's own GPUs", GIVES(device_list)},
    {"GET", "/v1/devices/{id}/results", atdb_handle_results, ATDB_MAY_READ, ATDB_POOL_BROWSE,
     ATDB_NO_BODY, {"limit", "after", ATDB_FILTER_PARAMETERS_BUT_DEVICE},
     "listRecords", "One page of a device's records", GIVES(record_page)},
    {"GET", "/v1/devices/{id}/results/{hash}", atdb_handle_result, ATDB_MAY_READ, ATDB_INLINE,
     ATDB_NO_BODY, {NULL}, "getRecord", "One record", GIVES(listed_record)},
    {"GET", "/v1/devices/{id}/ranges", atdb_handle_ranges, ATDB_MAY_READ, ATDB_POOL_LOOKUP,
     ATDB_NO_BODY, {"cublaslt", "cudnn", "cuda_major", "all_results"},
     "listRanges", "The sizes that ranges answer for, with one library set", GIVES(range_index)},
    {"POST", "/v1/artifacts/find", atdb_handle_find_artifact, ATDB_MAY_READ, ATDB_INLINE,
     ATDB_MESSAGE_BODY, {NULL}, "findArtifact", "An entry of a compile cache, by a trusted writer",
     TAKES(artifact_query), GIVES(artifact_answer)},
    {"GET", "/v1/chunks/{sha256}", atdb_handle_chunk, ATDB_MAY_READ, ATDB_POOL_LOOKUP, ATDB_NO_BODY,
     {NULL}, "getChunk", "A part of an artifact", .gives_types = "application/zstd"},
    {"GET", "/v1/results", atdb_handle_search, ATDB_MAY_READ, ATDB_POOL_SEARCH, ATDB_NO_BODY,
     {"q", "device", "kind", "sort", "order", "limit", "after"},
     "searchRecords", "One sorted page of a search of every device's records", GIVES(result_page)},
    {"POST", "/v1/tune", atdb_handle_tune, ATDB_MAY_TUNE, ATDB_POOL_WAIT, ATDB_MESSAGE_BODY,
     {"dry_run"}, "tune", "Starts a tuning job",
     TAKES(tune_request), GIVES(job), .starts_job = true},
    {"GET", "/v1/jobs/{id}", atdb_handle_job, ATDB_MAY_READ, ATDB_POOL_BROWSE, ATDB_NO_BODY,
     {NULL}, "getJob", "A job's progress", GIVES(job)},
    {"POST", "/v1/jobs/{id}/cancel", atdb_handle_cancel, ATDB_MAY_TUNE, ATDB_POOL_WAIT, ATDB_NO_BODY,
     {NULL}, "cancelJob", "Ends a job; what it has tuned stays", GIVES(cancellation)},
    {"POST", "/v1/queue/cancel", atdb_handle_cancel, ATDB_MAY_TUNE, ATDB_POOL_WAIT, ATDB_NO_BODY,
     {NULL}, "cancelAll", "Ends every job", GIVES(cancellation)},
    {"GET", "/v1/queue", atdb_handle_queue, ATDB_MAY_READ, ATDB_POOL_BROWSE, ATDB_NO_BODY,
     {NULL}, "getQueue", "What is being tuned, and the progress of jobs", GIVES(queue)},
    {"GET", "/v1/wrong-defaults", atdb_handle_wrong_defaults, ATDB_MAY_READ, ATDB_POOL_BROWSE,
     ATDB_NO_BODY, {NULL}, "listWrongDefaults", "Problems for which the library's own pick is wrong",
     GIVES(wrong_problem_list)},
    {"POST", "/v1/misses", atdb_handle_miss_report, ATDB_MAY_TUNE, ATDB_POOL_WAIT,
     ATDB_MESSAGE_BODY, {NULL}, "reportMisses", "Counts problems that a job ran untuned",
     TAKES(miss_report), GIVES(miss_receipt)},
    {"GET", "/v1/misses", atdb_handle_misses, ATDB_MAY_READ, ATDB_POOL_WAIT, ATDB_NO_BODY,
     {"limit", "singly"}, "listMisses", "Problems that jobs ran untuned, costliest first",
     GIVES(miss_list)},
    {"POST", "/v1/misses/clear", atdb_handle_clear_misses, ATDB_MAY_TUNE, ATDB_POOL_WAIT,
     ATDB_NO_BODY, {"device", "cublaslt", "cudnn", "kind", "older_than"},
     "clearMisses", "Forgets misses", GIVES(misses_cleared)},
    {"POST", "/v1/records", atdb_handle_upload, ATDB_MAY_WRITE, ATDB_POOL_WAIT, ATDB_MESSAGE_BODY,
     {NULL}, "uploadRecords", "Stores results and plans that have just been made",
     TAKES(record_upload), GIVES(import_summary)},
    {"GET", "/v1/export", atdb_handle_export, ATDB_MAY_READ, ATDB_POOL_TRANSFER, ATDB_NO_BODY,
     {ATDB_FILTER_PARAMETERS, "format", "scope", "layout", "encoding", "validators", "workspace",
      "assume_aligned"},
     "exportRecords", "The store as a map file, or in a framework's format",
     .gives_types = "application/octet-stream application/x-ndjson text/csv text/plain"},
    {"POST", "/v1/import", atdb_handle_import, ATDB_MAY_WRITE, ATDB_POOL_TRANSFER, ATDB_MAP_BODY,
     {"dry_run", "trust_plans", "restore", "deletions", "format", "device", "scope"},
     "importRecords", "Merges a map file, or a framework's, into the store", GIVES(import_summary)},
    {"POST", "/v1/explain", atdb_handle_explain, ATDB_MAY_READ, ATDB_POOL_BROWSE,
     ATDB_MESSAGE_BODY, {NULL}, "explain", "A record's candidates, or the record nearest to a miss",
     TAKES(explain_request), GIVES(explanation)},
    {"GET", "/v1/devices/{id}/diff", atdb_handle_diff, ATDB_MAY_READ, ATDB_POOL_BROWSE,
     ATDB_NO_BODY, {"from", "to", "library", "kind", "limit", "after"},
     "compareVersions", "One page of what differs between two library versions",
     GIVES(difference_page)},
    {"POST", "/v1/retune", atdb_handle_retune, ATDB_MAY_TUNE, ATDB_POOL_WAIT, ATDB_MESSAGE_BODY,
     {"from", "library", "kind", "limit", "after", "dry_run"},
     "retune", "Tunes an old library version's problems with a new one",
     TAKES(tune_request), GIVES(retuning), .body_is_optional = true, .starts_job = true},
    {"POST", "/v1/deny", atdb_handle_deny, ATDB_MAY_WRITE, ATDB_POOL_WAIT, ATDB_MESSAGE_BODY,
     {"dry_run"}, "deny", "Sets or lifts a ban", TAKES(deny_request), GIVES(rule_change)},
    {"POST", "/v1/alias", atdb_handle_alias, ATDB_MAY_WRITE, ATDB_POOL_WAIT, ATDB_MESSAGE_BODY,
     {"dry_run"}, "alias", "Sets or removes another name for a device",
     TAKES(alias_request), GIVES(rule_change)},
    {"POST", "/v1/delete", atdb_handle_delete, ATDB_MAY_DELETE, ATDB_POOL_TRANSFER,
     ATDB_MESSAGE_BODY, {"dry_run", ATDB_FILTER_PARAMETERS}, "deleteRecords", "Deletes records",
     TAKES(delete_request), GIVES(delete_summary), .body_is_optional = true},
    {"POST", "/v1/prune", atdb_handle_prune, ATDB_MAY_DELETE, ATDB_POOL_TRANSFER,
     ATDB_MESSAGE_BODY, {"dry_run", ATDB_FILTER_PARAMETERS},
     "pruneRecords", "Deletes the records of a version, an age, or a host or GPU",
     TAKES(delete_request), GIVES(delete_summary), .body_is_optional = true},
    {"POST", "/v1/verify", atdb_handle_verify, ATDB_MAY_TUNE, ATDB_POOL_TRANSFER, ATDB_NO_BODY,
     {"repair"}, "verify", "Checks the whole store for damage", GIVES(verification)},
    {"GET", "/v1/fleet", atdb_handle_fleet, ATDB_MAY_READ, ATDB_POOL_WAIT, ATDB_NO_BODY,
     {NULL}, "getFleet", "The hosts that share this daemon's results and work", GIVES(fleet)},
    {"POST", "/v1/shared-folder", atdb_handle_shared_folder, ATDB_MAY_DELETE, ATDB_POOL_WAIT,
     ATDB_MESSAGE_BODY, {NULL}, "joinSharedFolder", "Forgets deletions that were made without it",
     TAKES(shared_folder), GIVES(shared_folder), .body_is_optional = true},
    {"POST", "/v1/runs", atdb_handle_run_report, ATDB_MAY_TUNE, ATDB_POOL_WAIT, ATDB_MESSAGE_BODY,
     {NULL}, "reportRun", "Keeps what a run saved", TAKES(run_report), GIVES(run_report)},
    {"GET", "/v1/runs", atdb_handle_runs, ATDB_MAY_READ, ATDB_POOL_BROWSE, ATDB_NO_BODY,
     {"limit"}, "listRuns", "The latest runs", GIVES(run_list)},
    {"POST", "/v1/dashboard", atdb_handle_open_dashboard, ATDB_MAY_DELETE, ATDB_POOL_WAIT,
     ATDB_NO_BODY, {NULL}, "openDashboard", "An address of the dashboard for the daemon's own user",
     GIVES(dashboard_address)},
    {"GET", "/healthz", atdb_handle_health, ATDB_MAY_PING, ATDB_INLINE, ATDB_NO_BODY,
     {NULL}, "getHealth", "Whether the daemon is up", GIVES(health)},
    {"GET", "/metrics", atdb_handle_metrics, ATDB_MAY_READ, ATDB_INLINE, ATDB_NO_BODY,
     {NULL}, "getMetrics", "Counters for Prometheus", .gives_types = "text/plain"},
    {"GET", "/", atdb_handle_page, ATDB_MAY_PING, ATDB_INLINE, ATDB_NO_BODY,
     {NULL}, "getDashboard", "The dashboard", .gives_types = "text/html"},
    {"GET", "/dashboard/{file}", atdb_handle_page_file, ATDB_MAY_PING, ATDB_INLINE, ATDB_NO_BODY,
     {NULL}, "getDashboardFile", "One of the dashboard's files",
     .gives_types = "text/css text/javascript image/svg+xml"},
    {"GET", "/openapi.json", atdb_handle_openapi, ATDB_MAY_PING, ATDB_POOL_BROWSE, ATDB_NO_BODY,
     {NULL}, "getOpenApi", "This document", .gives_types = "application/json"},
    {0},
};
// clang-format on

/* Notes where each capture starts. One slash may trail the path. */
static bool matches(const char *pattern, const char *path, const char **starts)
{
    while (*pattern) {
        if (*pattern == '{' && *path && *path != '/') {
            *starts++ = path;
            path += strcspn(path, "/");
            pattern += strcspn(pattern, "}") + 1;
        } else if (*pattern++ != *path++) {
            return false;
        }
    }
    return !*path || strcmp(path, "/") == 0;
}

static atdb_status capture(atdb_request *request, const char *const *starts, atdb_error *err)
{
    for (size_t i = 0; i < ATDB_MAX_CAPTURES && starts[i]; i++) {
        char *copy = atdb_arena_strdup(&request->arena, starts[i]);
        if (!copy)
            return atdb_fail_nomem(err);
        request->captures[i] = strsep(&copy, "/");
    }
    return ATDB_OK;
}

static atdb_status refuse_method(atdb_request *request, const char *pattern, const char *method,
                                 atdb_error *err)
{
    char allowed[64] = "";
    for (const atdb_route *route = atdb_routes; route->method; route++)
        if (strcmp(route->pattern, pattern) == 0)
            atdb_append(allowed, sizeof allowed, "%s%s%s", *allowed ? ", " : "", route->method,
                        strcmp(route->method, "GET") == 0 ? ", HEAD" : "");
    if (!(request->reply.header_value = atdb_arena_strdup(&request->arena, allowed)))
        return atdb_fail_nomem(err);
    request->reply.code = 405;
    request->reply.header_name = "Allow";
    return atdb_fail(err, ATDB_ERR_INVALID, "%s takes %s, not %.16s", pattern, allowed, method);
}

atdb_status atdb_route_find(atdb_request *request, const char *method, const char *path,
                            atdb_error *err)
{
    const char *as = strcmp(method, "HEAD") == 0 ? "GET" : method;
    const atdb_route *other_method = NULL;
    for (const atdb_route *route = atdb_routes; route->method; route++) {
        const char *starts[ATDB_MAX_CAPTURES] = {0};
        if (!matches(route->pattern, path, starts))
            continue;
        if (strcmp(route->method, as) == 0) {
            request->route = route;
            return capture(request, starts, err);
        }
        other_method = route;
    }
    if (!other_method)
        return atdb_fail(err, ATDB_MISS, "there is no route %.200s; GET /openapi.json lists them",
                         path);
    return refuse_method(request, other_method->pattern, method, err);
}
