#include "cli/run/frozen.h"

#include "cli/spool.h"
#include "formats/map_file.h"
#include "problem/paths.h"
#include "record/ban.h"

#include <errno.h>
#include <search.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define MAX_MAP_BYTES ((size_t)4 << 30)

typedef struct filed {
    atdb_hash hash;
    const char *device;
    atdb_bytes bytes;
    struct filed *next_ban;
} filed;

static int compare(const void *left, const void *right)
{
    const filed *a = left;
    const filed *b = right;
    int order = strcmp(a->device, b->device);
    return order ? order : memcmp(&a->hash, &b->hash, sizeof a->hash);
}

static filed *find(const atdb_frozen *map, const char *device, const atdb_key *key)
{
    filed **found = tfind(&(filed){.hash = key->hash, .device = device}, &map->index, compare);
    return found ? *found : NULL;
}

static filed *add_place(atdb_frozen *map, const atdb_record *record)
{
    filed *e = atdb_arena_alloc(&map->arena, 1, sizeof *e);
    if (!e || !(e->device = atdb_arena_strdup(&map->arena, record->message->device)))
        return NULL;
    e->hash = record->key.hash;
    if (record->key.kind == ATDB_KIND_DENY) {
        e->next_ban = map->bans;
        map->bans = e;
        map->ban_count++;
    }
    return tsearch(e, &map->index, compare) ? e : NULL;
}

static atdb_status add(atdb_frozen *map, atdb_arena *scratch, const atdb_record *record,
                       atdb_error *err)
{
    filed *e = find(map, record->message->device, &record->key);
    if (e) {
        atdb_record rival;
        ATDB_TRY(atdb_record_parse(scratch, e->bytes, &rival, err));
        if (!atdb_record_supersedes(record, &rival))
            return ATDB_OK;
    }
    void *copy = atdb_arena_alloc(&map->arena, record->bytes.size, 1);
    if (!copy || !(e = e ? e : add_place(map, record)))
        return atdb_fail(err, ATDB_ERR_LIMIT, "it does not fit in memory, or in %zu GiB",
                         MAX_MAP_BYTES >> 30);
    e->bytes =
        (atdb_bytes){memcpy(copy, record->bytes.data, record->bytes.size), record->bytes.size};
    return ATDB_OK;
}

static atdb_status read_all(atdb_frozen *map, FILE *file, atdb_error *err)
{
    atdb_map_file reader = {0};
    atdb_arena scratch = ATDB_ARENA(2 * (size_t)ATDB_RECORD_ARENA_BYTES);
    atdb_status status = atdb_map_read_begin(&reader, file, err);
    for (atdb_record record; status == ATDB_OK; atdb_arena_reset(&scratch))
        if ((status = atdb_map_read(&reader, &scratch, &record, err)) == ATDB_OK)
            status = add(map, &scratch, &record, err);
    atdb_arena_free(&scratch);
    return status == ATDB_MISS ? ATDB_OK : status;
}

atdb_status atdb_frozen_load(atdb_frozen *map, const char *path, atdb_error *err)
{
    map->arena = ATDB_ARENA(MAX_MAP_BYTES);
    FILE *file = fopen(path, "re");
    if (!file)
        return atdb_fail(err, ATDB_ERR_IO, "%s: %s", path, strerror(errno));
    atdb_status status = read_all(map, file, err);
    fclose(file);
    if (status != ATDB_OK)
        atdb_error_prefix(err, "%s", path);
    return status;
}

static void leave_to_arena(void *unused)
{
    (void)unused;
}

void atdb_frozen_free(atdb_frozen *map)
{
    tdestroy(map->index, leave_to_arena);
    atdb_arena_free(&map->arena);
    map->index = NULL;
}

/* `*out` is NULL if there is no such record, or it is a deletion. */
static atdb_status unpack_live(const filed *e, atdb_arena *arena, Atdb__Record **out,
                               atdb_error *err)
{
    *out = NULL;
    if (e)
        ATDB_TRY(atdb_message_unpack_trusted(arena, &atdb__record__descriptor, e->bytes, out, err));
    *out = *out && atdb_record_is_live(*out) ? *out : NULL;
    return ATDB_OK;
}

/* `*out` is the device itself if it is no alias. */
static atdb_status follow_alias(const atdb_frozen *map, atdb_arena *arena, const char *device,
                                const char **out, atdb_error *err)
{
    Atdb__AliasKey alias = ATDB__ALIAS_KEY__INIT;
    Atdb__Problem problem = ATDB__PROBLEM__INIT;
    problem.kind_case = ATDB__PROBLEM__KIND_ALIAS;
    problem.alias = &alias;
    atdb_key key;
    Atdb__Record *record = NULL;
    ATDB_TRY(atdb_key_of_problem(arena, (atdb_versions){0}, &problem, &key, err));
    ATDB_TRY(unpack_live(find(map, device, &key), arena, &record, err));
    *out = record ? record->alias->device : device;
    return ATDB_OK;
}

static atdb_status apply_bans(const atdb_frozen *map, atdb_arena *arena, const char *device,
                              const char *other, Atdb__Record *record, atdb_error *err)
{
    size_t count = 0;
    bool changed = false;
    atdb_ban *bans = atdb_arena_alloc(arena, map->ban_count + 1, sizeof *bans);
    if (!bans)
        return atdb_fail_nomem(err);
    for (const filed *e = map->bans; e; e = e->next_ban) {
        Atdb__Record *ban = NULL;
        if (strcmp(e->device, device) == 0 || strcmp(e->device, other) == 0)
            ATDB_TRY(unpack_live(e, arena, &ban, err));
        if (ban)
            bans[count++] = atdb_ban_of_record(ban);
    }
    return atdb_bans_apply(atdb_bans_sort(bans, count), arena, record, &changed, err);
}

atdb_status atdb_frozen_find(const atdb_frozen *map, atdb_arena *arena, const char *device,
                             const atdb_key *key, Atdb__Record **out, atdb_error *err)
{
    const char *other = NULL;
    ATDB_TRY(follow_alias(map, arena, device, &other, err));
    ATDB_TRY(unpack_live(find(map, device, key), arena, out, err));
    if (!*out && atdb_kind_is_problem(key->kind))
        ATDB_TRY(unpack_live(find(map, other, key), arena, out, err));
    return *out ? apply_bans(map, arena, device, other, *out, err) : ATDB_MISS;
}

static bool holds_something_else(const char *path)
{
    uint8_t start[ATDB_MAP_MAGIC_BYTES];
    FILE *file = fopen(path, "re");
    size_t size = file ? fread(start, 1, sizeof start, file) : 0;
    if (file)
        fclose(file);
    return size && !atdb_map_detect((atdb_bytes){start, size});
}

atdb_status atdb_frozen_check_destination(const char *path, atdb_error *err)
{
    struct stat info;
    bool exists = stat(path, &info) == 0;
    if (strcmp(path, "-") == 0 || (exists && !S_ISREG(info.st_mode)))
        return atdb_fail(err, ATDB_ERR_INVALID, "%s is not a regular file", path);
    if (exists && holds_something_else(path))
        return atdb_fail(err, ATDB_ERR_INVALID,
                         "%s is not a map, so a recording will not replace it", path);
    const char *slash = strrchr(path, '/');
    atdb_path folder;
    ATDB_TRY(atdb_path_format(&folder, err, "%.*s.", slash ? (int)(slash + 1 - path) : 0, path));
    if (access(folder.text, W_OK | X_OK) != 0 || (exists && access(path, W_OK) != 0))
        return atdb_fail(err, ATDB_ERR_IO, "%s: %s", path, strerror(errno));
    return ATDB_OK;
}

static atdb_status write_entries(FILE *file, const void *context, atdb_error *err)
{
    atdb_map_file writer;
    ATDB_TRY(atdb_map_write_begin(&writer, file, err));
    for (const filed *e = context; e->device; e++)
        ATDB_TRY(atdb_map_write(&writer, e->bytes, err));
    return atdb_map_write_end(&writer, err);
}

atdb_status atdb_frozen_save(const atdb_answers *answers, const char *path, atdb_error *err)
{
    size_t slots = answers->count;
    size_t count = 0;
    struct stat info;
    if (!slots && stat(path, &info) == 0 && info.st_size)
        return ATDB_OK;
    filed *entries = calloc(slots + 1, sizeof *entries);
    if (!entries)
        return atdb_fail_nomem(err);
    for (size_t slot = 0; slot < slots; slot++) {
        const atdb_asked *asked = answers->slots[slot];
        if (asked->has_captured)
            entries[count++] = (filed){asked->hash, asked->device, asked->captured, NULL};
        else if (asked->settled && asked->record.size)
            entries[count++] = (filed){asked->hash, asked->device, asked->record, NULL};
    }
    qsort(entries, count, sizeof *entries, compare);
    FILE *spool = NULL;
    atdb_status status = atdb_spool_open_in_memory(&spool, err);
    if (status == ATDB_OK)
        status = write_entries(spool, entries, err);
    if (status == ATDB_OK)
        status = atdb_spool_publish(spool, path, err);
    if (spool)
        fclose(spool);
    free(entries);
    return status;
}
