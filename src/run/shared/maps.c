#include "run/shared/maps.h"

#include <stdlib.h>
#include <string.h>

#include "base/spool.h"
#include "formats/maps/map_file.h"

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

atdb_status atdb_spooled_map_read(FILE *file, atdb_record_taker *take, void *context,
                                  atdb_error *err)
{
    const atdb_format *format = &atdb_format_map;
    rewind(file);
    return atdb_format_read(&format,
                            &(atdb_reading){.file = file, .take = take, .context = context}, err);
}

atdb_status atdb_spooled_map_sort(FILE *file, atdb_sorter *sorter, atdb_error *err)
{
    return atdb_spooled_map_read(file, add, sorter, err);
}

/* ATDB_MISS if it has gone. One that is unreadable, damaged or from a later release is not sound,
 * and adds nothing. */
static atdb_status add_file(const atdb_shared_options *shared, const atdb_shared_file *listed,
                            atdb_sorter *sorter, bool *is_sound, atdb_error *err)
{
    FILE *file = NULL;
    atdb_status status = atdb_shared_open(shared, &listed->name, &file, err);
    if (status == ATDB_ERR_IO) {
        *is_sound = false;
        return ATDB_OK;
    }
    ATDB_TRY(status);
    status = atdb_spooled_map_read(file, skip, NULL, err);
    const bool was_read = status == ATDB_OK;
    if (was_read)
        status = atdb_spooled_map_sort(file, sorter, err);
    status = atdb_shared_close(shared, &listed->name, file, status);
    if (status == ATDB_MISS)
        return ATDB_MISS;
    *is_sound = was_read;
    return was_read ? status : ATDB_OK;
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

atdb_status atdb_shared_maps_read(const atdb_shared_options *shared, const char *suffix,
                                  atdb_sorter *sorter, atdb_hash *names,
                                  atdb_passed_over *passed_over, atdb_error *err)
{
    atdb_status status = ATDB_OK;
    bool is_stale = true;
    for (int listings = 0; status == ATDB_OK && is_stale && listings < ATDB_MOST_LISTINGS;
         listings++) {
        atdb_shared_files files;
        status = atdb_shared_list(shared, suffix, &files, err);
        *names = digest_of_names(&files);
        is_stale = false;
        for (size_t i = 0; status == ATDB_OK && i < files.count; i++) {
            bool is_sound = true;
            if (files.items[i].trusted)
                status = add_file(shared, &files.items[i], sorter, &is_sound, err);
            else
                atdb_passed_over_note(passed_over, &files.items[i]);
            if (!is_sound)
                passed_over->damaged = files.items[i].name;
            is_stale |= status == ATDB_MISS;
            status = status == ATDB_MISS ? ATDB_OK : status;
        }
        free(files.items);
    }
    return status == ATDB_OK ? atdb_sorter_sort(sorter, err) : status;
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

atdb_status atdb_write_news(atdb_sorter *from, atdb_sorter *known, FILE *file, uint64_t *count,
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

atdb_status atdb_shared_maps_survey(const atdb_shared_options *shared, atdb_hash *names,
                                    atdb_error *err)
{
    atdb_shared_files files;
    const atdb_status status = atdb_shared_list(shared, ATDB_MAP_SUFFIX, &files, err);
    *names = digest_of_names(&files);
    free(files.items);
    return status;
}

atdb_status atdb_shared_maps_add(const atdb_shared_options *shared, const char *suffix, FILE *map,
                                 atdb_error *err)
{
    atdb_draft draft = {0};
    ATDB_TRY(atdb_spool_rewind(map, err));
    ATDB_TRY(atdb_draft_begin(shared, NULL, &draft, err));
    return atdb_draft_end(shared, &draft, suffix, atdb_spool_copy(map, draft.file, err), err);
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
        status = atdb_write_news(&all, &(atdb_sorter){0}, draft, &(uint64_t){0}, err);
    atdb_sorter_free(&all);
    return status;
}

atdb_status atdb_shared_maps_compact(const atdb_shared_options *shared, const char *suffix,
                                     atdb_error *err)
{
    atdb_shared_files files;
    atdb_draft draft = {0};
    atdb_status status = atdb_shared_list(shared, suffix, &files, err);
    if (files.count > ATDB_MOST_LOOSE_FILES) /* since finding our user may create a draft */
        atdb_shared_keep_own(shared, &files);
    if (files.count <= ATDB_MOST_LOOSE_FILES)
        files.count = 0;
    if (status == ATDB_OK && files.count &&
        (status = atdb_draft_begin(shared, files.items, &draft, err)) == ATDB_OK)
        status =
            atdb_draft_end(shared, &draft, suffix, merge(shared, &files, draft.file, err), err);
    for (size_t i = 0; status == ATDB_OK && i < files.count; i++)
        (void)atdb_shared_remove(shared, &files.items[i].name);
    free(files.items);
    return status == ATDB_MISS ? ATDB_OK : status;
}
