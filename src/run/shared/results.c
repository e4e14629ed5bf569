#include "run/shared/results.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/spool.h"
#include "formats/maps/format.h"
#include "formats/maps/map_file.h"
#include "formats/maps/sorter.h"
#include "problem/problem.h"

#define SUFFIX ".atdb"

enum { MOST_LISTINGS = 4, CALL_MS = 120000 };

static atdb_status skip(void *context, const atdb_record *record, atdb_error *err)
{
    (void)context;
    (void)record;
    (void)err;
    return ATDB_OK;
}

static atdb_status add(void *sorter, const atdb_record *record, atdb_error *err)
{
    return atdb_sorter_add(sorter, record, err);
}

static atdb_status read_map(FILE *file, atdb_record_taker *take, void *context, atdb_error *err)
{
    const atdb_format *format = &atdb_format_map;
    rewind(file);
    return atdb_format_read(&format,
                            &(atdb_reading){.file = file, .take = take, .context = context}, err);
}

/* ATDB_MISS if it has gone. One that is damaged, or from a later release, adds nothing. */
static atdb_status add_file(const atdb_shared_options *shared, const atdb_shared_file *listed,
                            atdb_sorter *sorter, bool *is_sound, atdb_error *err)
{
    FILE *file = NULL;
    ATDB_TRY(atdb_shared_open(shared, &listed->name, &file, err));
    *is_sound = read_map(file, skip, NULL, err) == ATDB_OK;
    const atdb_status status = *is_sound ? read_map(file, add, sorter, err) : ATDB_OK;
    fclose(file);
    return status;
}

static atdb_hash digest_of_names(const atdb_shared_files *files)
{
    atdb_hash all = {0};
    for (size_t i = 0; i < files->count; i++) {
        const atdb_hash one = atdb_hash_of(atdb_bytes_of(files->items[i].name.text));
        for (size_t at = 0; at < sizeof all.bytes; at++)
            all.bytes[at] ^= one.bytes[at];
    }
    return all;
}

/* A file that has gone since the listing was merged into one that a new listing has. */
static atdb_status read_folder(const atdb_shared_options *shared, atdb_sorter *sorter,
                               atdb_hash *names, atdb_passed_over *passed_over, atdb_error *err)
{
    atdb_status status = ATDB_OK;
    bool is_stale = true;
    for (int listings = 0; status == ATDB_OK && is_stale && listings < MOST_LISTINGS; listings++) {
        atdb_shared_files files;
        status = atdb_shared_list(shared, SUFFIX, &files, err);
        *names = digest_of_names(&files);
        is_stale = false;
        for (size_t i = 0; status == ATDB_OK && i < files.count; i++) {
            bool is_sound = true;
            if (files.items[i].trusted)
                status = add_file(shared, &files.items[i], sorter, &is_sound, err);
            else
                atdb_passed_over_note_untrusted(passed_over, &files.items[i]);
            if (!is_sound)
                passed_over->damaged = files.items[i].name;
            is_stale |= status == ATDB_MISS;
            status = status == ATDB_MISS ? ATDB_OK : status;
        }
        free(files.items);
    }
    return status == ATDB_OK ? atdb_sorter_sort(sorter, err) : status;
}

atdb_status atdb_export_kinds(atdb_http *daemon, uint32_t kinds, FILE **out, atdb_error *err)
{
    atdb_path route = {"/v1/export?kind="};
    for (; kinds; kinds &= kinds - 1)
        atdb_append(route.text, sizeof route.text, "%s%s",
                    atdb_name_of(&atdb_kind_names, __builtin_ctz(kinds)),
                    kinds & (kinds - 1) ? "," : "");
    ATDB_TRY(atdb_spool_open(out, err));
    atdb_arena arena = ATDB_ARENA(ATDB_HTTP_ARENA_BYTES);
    const atdb_http_request request = {.path = route.text, .download = *out, .timeout_ms = CALL_MS};
    const atdb_status status = atdb_http_call(daemon, &arena, &request, NULL, err);
    atdb_arena_free(&arena);
    return status == ATDB_OK ? atdb_spool_rewind(*out, err) : status;
}

static atdb_status read_daemon(atdb_http *daemon, atdb_sorter *sorter, atdb_error *err)
{
    const uint32_t all = (1U << ATDB_KINDS) - 2;
    FILE *file = NULL;
    atdb_status status =
        atdb_export_kinds(daemon, all & ~atdb_kinds_with(ATDB_HOLDS_CODE), &file, err);
    if (status == ATDB_OK)
        status = read_map(file, add, sorter, err);
    atdb_spool_close(&file);
    return status == ATDB_OK || status == ATDB_MISS ? atdb_sorter_sort(sorter, err) : status;
}

/* Takes the next of `from`, and any of `known` up to its key. `*out` is empty unless it is news. */
static atdb_status take_if_news(atdb_sorter *from, atdb_sorter *known, atdb_arena *arena,
                                atdb_bytes *out, atdb_error *err)
{
    const atdb_sort_key key = *atdb_sorter_peek(from);
    atdb_bytes held = {0};
    for (const atdb_sort_key *next;
         (next = atdb_sorter_peek(known)) && memcmp(next, &key, sizeof key) <= 0;) {
        const bool same = memcmp(next, &key, sizeof key) == 0;
        atdb_arena_reset(arena);
        ATDB_TRY(atdb_sorter_take(known, arena, &held, err));
        held.size = same ? held.size : 0;
    }
    ATDB_TRY(atdb_sorter_take(from, arena, out, err));
    if (!held.size)
        return ATDB_OK;
    atdb_record ours;
    atdb_record theirs;
    if (atdb_bytes_compare(held, *out) == 0 ||
        atdb_record_parse(arena, *out, &ours, NULL) != ATDB_OK ||
        atdb_record_parse(arena, held, &theirs, NULL) != ATDB_OK ||
        !atdb_record_supersedes(&ours, &theirs))
        out->size = 0;
    return ATDB_OK;
}

static atdb_status write_news(atdb_sorter *from, atdb_sorter *known, FILE *file, uint64_t *count,
                              atdb_error *err)
{
    atdb_arena arena = ATDB_ARENA(2 * (size_t)ATDB_RECORD_ARENA_BYTES);
    atdb_map_file map;
    atdb_status status = atdb_map_write_begin(&map, file, err);
    for (atdb_bytes news; status == ATDB_OK && atdb_sorter_peek(from); atdb_arena_reset(&arena))
        if ((status = take_if_news(from, known, &arena, &news, err)) == ATDB_OK && news.size)
            status = atdb_map_write(&map, news, err);
    atdb_arena_free(&arena);
    *count = map.records;
    return status == ATDB_OK ? atdb_map_write_end(&map, err) : status;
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
    atdb_status status = read_folder(shared, &in_folder, &out->names, &out->passed_over, err);
    if (status == ATDB_OK)
        status = read_daemon(daemon, &in_daemon, err);
    if (status == ATDB_OK)
        status = atdb_spool_open(&out->map, err);
    if (status == ATDB_OK)
        status = write_news(for_daemon ? &in_folder : &in_daemon,
                            for_daemon ? &in_daemon : &in_folder, out->map, &out->records, err);
    atdb_sorter_free(&in_folder);
    atdb_sorter_free(&in_daemon);
    return status;
}

atdb_status atdb_shared_results_pull(const atdb_shared_options *shared, atdb_http *daemon,
                                     atdb_shared_results *state, atdb_error *err)
{
    atdb_shared_files files;
    atdb_status status = atdb_shared_list(shared, SUFFIX, &files, err);
    difference news = {.names = digest_of_names(&files)};
    free(files.items);
    if (status != ATDB_OK || memcmp(&news.names, &state->seen, sizeof news.names) == 0)
        return status;

    atdb_arena arena = ATDB_ARENA(ATDB_HTTP_ARENA_BYTES);
    status = compare(shared, daemon, true, &news, err);
    const atdb_http_request request = {
        .path = "/v1/import?deletions=1", .upload = news.map, .timeout_ms = CALL_MS};
    if (status == ATDB_OK && news.records)
        status = atdb_http_call(daemon, &arena, &request, NULL, err);
    atdb_spool_close(&news.map);
    atdb_arena_free(&arena);
    ATDB_TRY(status);
    state->seen = news.names;
    state->passed_over = news.passed_over;
    state->taken += news.records;
    return ATDB_OK;
}

atdb_status atdb_shared_results_push(const atdb_shared_options *shared, atdb_http *daemon,
                                     atdb_shared_results *state, atdb_error *err)
{
    difference news = {0};
    atdb_draft draft = {0};
    atdb_status status = compare(shared, daemon, false, &news, err);
    if (status == ATDB_OK && news.records &&
        (status = atdb_spool_rewind(news.map, err)) == ATDB_OK &&
        (status = atdb_draft_begin(shared, NULL, &draft, err)) == ATDB_OK)
        status = atdb_spool_copy(news.map, draft.file, err);
    atdb_spool_close(&news.map);
    ATDB_TRY(atdb_draft_end(shared, &draft, SUFFIX, status, err));
    state->given += news.records;
    return ATDB_OK;
}

/* Leaves in `files` only those that went into the draft. */
static atdb_status merge(const atdb_shared_options *shared, atdb_shared_files *files, FILE *draft,
                         atdb_error *err)
{
    atdb_sorter all = {0};
    atdb_status status = ATDB_OK;
    size_t merged = 0;
    for (size_t i = 0; status == ATDB_OK && i < files->count; i++) {
        bool is_sound = false;
        status = add_file(shared, &files->items[i], &all, &is_sound, err);
        if (is_sound)
            files->items[merged++] = files->items[i];
    }
    files->count = merged;
    if (status == ATDB_OK)
        status = atdb_sorter_sort(&all, err);
    if (status == ATDB_OK)
        status = write_news(&all, &(atdb_sorter){0}, draft, &(uint64_t){0}, err);
    atdb_sorter_free(&all);
    return status;
}

atdb_status atdb_shared_results_compact(const atdb_shared_options *shared, atdb_error *err)
{
    atdb_shared_files files;
    atdb_draft draft = {0};
    atdb_status status = atdb_shared_list(shared, SUFFIX, &files, err);
    atdb_shared_keep_own(&files);
    if (files.count <= ATDB_MOST_LOOSE_FILES)
        files.count = 0;
    if (status == ATDB_OK && files.count &&
        (status = atdb_draft_begin(shared, files.items, &draft, err)) == ATDB_OK)
        status =
            atdb_draft_end(shared, &draft, SUFFIX, merge(shared, &files, draft.file, err), err);
    for (size_t i = 0; status == ATDB_OK && i < files.count; i++)
        (void)atdb_shared_remove(shared, &files.items[i].name);
    free(files.items);
    return status == ATDB_MISS ? ATDB_OK : status;
}
