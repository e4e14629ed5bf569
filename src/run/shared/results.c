#include "run/shared/results.h"

#include <string.h>

#include "base/spool.h"
#include "manage.pb-c.h"
#include "problem/problem.h"
#include "run/shared/maps.h"
#include "run/shared/urgent.h"

enum { CALL_MS = 120000 };

/* For a request whose reply is not wanted. */
static atdb_status call(atdb_http *daemon, atdb_http_request request, atdb_error *err)
{
    atdb_arena arena = ATDB_ARENA(ATDB_HTTP_ARENA_BYTES);
    request.timeout_ms = CALL_MS;
    const atdb_status status = atdb_http_call(daemon, &arena, &request, NULL, err);
    atdb_arena_free(&arena);
    return status;
}

atdb_status atdb_export_kinds(atdb_http *daemon, uint32_t kinds, FILE **out, atdb_error *err)
{
    atdb_path route = {"/v1/export?kind="};
    for (; kinds; kinds &= kinds - 1)
        atdb_append(route.text, sizeof route.text, "%s%s",
                    atdb_name_of(&atdb_kind_names, __builtin_ctz(kinds)),
                    kinds & (kinds - 1) ? "," : "");
    ATDB_TRY(atdb_spool_open(out, err));
    ATDB_TRY(call(daemon, (atdb_http_request){.path = route.text, .download = *out}, err));
    return atdb_spool_rewind(*out, err);
}

static atdb_status read_daemon(atdb_http *daemon, atdb_sorter *sorter, atdb_error *err)
{
    const uint32_t all = (1U << ATDB_KINDS) - 2;
    FILE *file = NULL;
    atdb_status status =
        atdb_export_kinds(daemon, all & ~atdb_kinds_with(ATDB_HOLDS_CODE), &file, err);
    if (status == ATDB_OK)
        status = atdb_spooled_map_sort(file, sorter, err);
    atdb_spool_close(&file);
    return status == ATDB_OK || status == ATDB_MISS ? atdb_sorter_sort(sorter, err) : status;
}

/* What one side has for the other, as a map in a spool. */
typedef struct difference {
    FILE *map;
    uint64_t records;
    atdb_hash names;
    atdb_passed_over passed_over;
} difference;

static atdb_status compare(const atdb_shared_options *shared, atdb_http *daemon, bool for_daemon,
                           difference *out, atdb_error *err)
{
    atdb_sorter in_folder = {0};
    atdb_sorter in_daemon = {0};
    atdb_status status = atdb_shared_maps_read(shared, ATDB_MAP_SUFFIX, &in_folder, &out->names,
                                               &out->passed_over, err);
    if (status == ATDB_OK)
        status = read_daemon(daemon, &in_daemon, err);
    if (status == ATDB_OK)
        status = atdb_spool_open(&out->map, err);
    if (status == ATDB_OK)
        status =
            atdb_write_news(for_daemon ? &in_folder : &in_daemon,
                            for_daemon ? &in_daemon : &in_folder, out->map, &out->records, err);
    atdb_sorter_free(&in_folder);
    atdb_sorter_free(&in_daemon);
    return status;
}

atdb_status atdb_shared_results_join(const char *path, atdb_http *daemon, atdb_error *err)
{
    const atdb_hash digest = atdb_hash_of(atdb_bytes_of(path ? path : ""));
    atdb_hash_text name = atdb_hash_format(&digest);
    Atdb__SharedFolder folder = ATDB__SHARED_FOLDER__INIT;
    folder.name = path ? name.text : "";
    return call(daemon, (atdb_http_request){.path = "/v1/shared-folder", .body = &folder.base},
                err);
}

/* Adds to `taken` the records that were new to the daemon. */
static atdb_status import(atdb_http *daemon, const difference *news, uint64_t *taken,
                          atdb_error *err)
{
    if (!news->records)
        return ATDB_OK;
    const atdb_http_request request = {.path = "/v1/import?deletions=1",
                                       .upload = news->map,
                                       .reply_type = &atdb__import_summary__descriptor,
                                       .timeout_ms = CALL_MS};
    atdb_arena arena = ATDB_ARENA(ATDB_HTTP_ARENA_BYTES);
    Atdb__ImportSummary *summary = NULL;
    const atdb_status status = atdb_http_call(daemon, &arena, &request, &summary, err);
    if (status == ATDB_OK)
        *taken += summary->added + summary->replaced;
    atdb_arena_free(&arena);
    return status;
}

/* They are few, so the daemon is not asked which it has, and they need no temporary folder. */
static atdb_status pull_urgent(const atdb_shared_options *shared, atdb_http *daemon,
                               uint64_t *taken, atdb_error *err)
{
    difference news = {0};
    ATDB_TRY(atdb_spool_open_in_memory(&news.map, err));
    atdb_status status = atdb_shared_urgent_read(shared, news.map, &news.records, err);
    if (status == ATDB_OK)
        status = import(daemon, &news, taken, err);
    atdb_spool_close(&news.map);
    return status;
}

atdb_status atdb_shared_results_pull(const atdb_shared_options *shared, atdb_http *daemon,
                                     atdb_shared_results *state, atdb_error *err)
{
    difference news = {0};
    ATDB_TRY(atdb_shared_results_join(shared->path, daemon, err));
    ATDB_TRY(atdb_shared_maps_survey(shared, &news.names, err));
    if (memcmp(&news.names, &state->seen, sizeof news.names) == 0)
        return ATDB_OK;
    ATDB_TRY(pull_urgent(shared, daemon, &state->taken, err));

    atdb_status status = compare(shared, daemon, true, &news, err);
    if (status == ATDB_OK)
        status = import(daemon, &news, &state->taken, err);
    atdb_spool_close(&news.map);
    ATDB_TRY(status);
    state->seen = news.names;
    state->passed_over = news.passed_over;
    return ATDB_OK;
}

bool atdb_shared_has_results(const atdb_shared_options *shared)
{
    atdb_hash names;
    return atdb_shared_maps_survey(shared, &names, &(atdb_error){0}) == ATDB_OK &&
           memcmp(&names, &(atdb_hash){0}, sizeof names) != 0;
}

/* The urgent copy goes first, since nothing is written again once a map has it. */
atdb_status atdb_shared_results_push(const atdb_shared_options *shared, atdb_http *daemon,
                                     atdb_shared_results *state, atdb_error *err)
{
    difference news = {0};
    ATDB_TRY(atdb_shared_results_join(shared->path, daemon, err));
    atdb_status status = compare(shared, daemon, false, &news, err);
    if (status == ATDB_OK && news.records)
        status = atdb_shared_urgent_add(shared, news.map, err);
    if (status == ATDB_OK && news.records)
        status = atdb_shared_maps_add(shared, ATDB_MAP_SUFFIX, news.map, err);
    atdb_spool_close(&news.map);
    ATDB_TRY(status);
    state->given += news.records;
    return ATDB_OK;
}

atdb_status atdb_shared_results_compact(const atdb_shared_options *shared, atdb_error *err)
{
    ATDB_TRY(atdb_shared_maps_compact(shared, ATDB_URGENT_SUFFIX, err));
    return atdb_shared_maps_compact(shared, ATDB_MAP_SUFFIX, err);
}
