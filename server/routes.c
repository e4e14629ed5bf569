#include "server/routes.h"

#include <string.h>

// clang-format off
const atdb_route atdb_routes[] = {
    {"POST", "/v1/lookup", atdb_handle_lookup, ATDB_MAY_READ, ATDB_INLINE, ATDB_MESSAGE_BODY,
     {NULL}, "The best known way to run one problem, or each of a batch"},
    {"GET", "/v1/devices", atdb_handle_devices, ATDB_MAY_READ, ATDB_LANE_WAIT, ATDB_NO_BODY,
     {NULL}, "Devices with results, and this daemon's own GPUs"},
    {"GET", "/v1/devices/{id}/results", atdb_handle_results, ATDB_MAY_READ, ATDB_LANE_BROWSE,
     ATDB_NO_BODY, {"limit", "after", ATDB_FILTER_PARAMETERS_BUT_DEVICE},
     "One page of a device's records"},
    {"GET", "/v1/devices/{id}/results/{hash}", atdb_handle_result, ATDB_MAY_READ, ATDB_INLINE,
     ATDB_NO_BODY, {NULL}, "One record"},
    {"POST", "/v1/tune", atdb_handle_tune, ATDB_MAY_TUNE, ATDB_LANE_WAIT, ATDB_MESSAGE_BODY,
     {NULL}, "Starts a tuning job"},
    {"GET", "/v1/jobs/{id}", atdb_handle_job, ATDB_MAY_READ, ATDB_LANE_BROWSE, ATDB_NO_BODY,
     {NULL}, "A job's progress"},
    {"POST", "/v1/misses", atdb_handle_miss_report, ATDB_MAY_TUNE, ATDB_LANE_WAIT,
     ATDB_MESSAGE_BODY, {NULL}, "Counts problems that a job ran untuned"},
    {"GET", "/v1/misses", atdb_handle_misses, ATDB_MAY_READ, ATDB_LANE_WAIT, ATDB_NO_BODY,
     {NULL}, "Those problems, costliest first"},
    {"POST", "/v1/records", atdb_handle_upload, ATDB_MAY_WRITE, ATDB_LANE_WAIT, ATDB_MESSAGE_BODY,
     {NULL}, "Stores results and plans that have just been made"},
    {"GET", "/v1/export", atdb_handle_export, ATDB_MAY_READ, ATDB_LANE_TRANSFER, ATDB_NO_BODY,
     {ATDB_FILTER_PARAMETERS, "format", "scope", "layout", "encoding", "validators", "workspace"},
     "The store as a map file, or in a framework's format"},
    {"POST", "/v1/import", atdb_handle_import, ATDB_MAY_WRITE, ATDB_LANE_TRANSFER, ATDB_MAP_BODY,
     {"dry_run", "trust_plans", "restore", "format", "device", "scope"},
     "Merges a map file, or a framework's, into the store"},
    {"POST", "/v1/explain", atdb_handle_explain, ATDB_MAY_READ, ATDB_LANE_BROWSE,
     ATDB_MESSAGE_BODY, {NULL}, "A record's candidates, or the record nearest to a miss"},
    {"GET", "/v1/devices/{id}/diff", atdb_handle_diff, ATDB_MAY_READ, ATDB_LANE_BROWSE,
     ATDB_NO_BODY, {"from", "to", "library", "kind", "limit", "after"},
     "One page of what differs between two library versions"},
    {"POST", "/v1/retune", atdb_handle_retune, ATDB_MAY_TUNE, ATDB_LANE_WAIT, ATDB_MESSAGE_BODY,
     {"from", "library", "kind", "limit", "after", "dry_run"},
     "Tunes an old library version's problems with a new one"},
    {"POST", "/v1/deny", atdb_handle_deny, ATDB_MAY_WRITE, ATDB_LANE_WAIT, ATDB_MESSAGE_BODY,
     {"dry_run"}, "Sets or lifts a ban"},
    {"POST", "/v1/alias", atdb_handle_alias, ATDB_MAY_WRITE, ATDB_LANE_WAIT, ATDB_MESSAGE_BODY,
     {"dry_run"}, "Sets or removes another name for a device"},
    {"POST", "/v1/delete", atdb_handle_delete, ATDB_MAY_DELETE, ATDB_LANE_TRANSFER,
     ATDB_MESSAGE_BODY, {"dry_run", ATDB_FILTER_PARAMETERS}, "Deletes records"},
    {"POST", "/v1/prune", atdb_handle_prune, ATDB_MAY_DELETE, ATDB_LANE_TRANSFER,
     ATDB_MESSAGE_BODY, {"dry_run", ATDB_FILTER_PARAMETERS},
     "Deletes the records of a version, an age, or a host or GPU"},
    {"POST", "/v1/verify", atdb_handle_verify, ATDB_MAY_TUNE, ATDB_LANE_TRANSFER, ATDB_MESSAGE_BODY,
     {"repair"}, "Checks the whole store for damage"},
    {"GET", "/v1/fleet", atdb_handle_fleet, ATDB_MAY_READ, ATDB_LANE_WAIT, ATDB_NO_BODY,
     {NULL}, "The hosts that share this daemon's results and work"},
    {"GET", "/healthz", atdb_handle_health, ATDB_MAY_PING, ATDB_INLINE, ATDB_NO_BODY,
     {NULL}, "Whether the daemon is up"},
    {"GET", "/metrics", atdb_handle_metrics, ATDB_MAY_READ, ATDB_INLINE, ATDB_NO_BODY,
     {NULL}, "Counters for Prometheus"},
    {"GET", "/", atdb_handle_page, ATDB_MAY_READ, ATDB_LANE_BROWSE, ATDB_NO_BODY,
     {NULL}, "This page"},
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
        return atdb_fail(err, ATDB_MISS, "there is no route %.200s; GET / lists them", path);
    request->reply.code = 405;
    request->reply.header_name = "Allow";
    request->reply.header_value = other_method->method;
    return atdb_fail(err, ATDB_ERR_INVALID, "%s takes %s, not %.16s", other_method->pattern,
                     other_method->method, method);
}
