#include "run/recording.h"

#include "base/clock.h"
#include "base/paths.h"
#include "base/spool.h"
#include "formats/maps/format.h"
#include "formats/maps/map_file.h"
#include "record/convert.h"
#include "run/used.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

static bool holds_something_else(const char *path)
{
    uint8_t start[ATDB_MAP_MAGIC_BYTES];
    FILE *file = fopen(path, "re");
    size_t size = file ? fread(start, 1, sizeof start, file) : 0;
    if (file)
        fclose(file);
    return size && !atdb_map_detect((atdb_bytes){start, size});
}

atdb_status atdb_recording_check(const char *path, atdb_error *err)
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

#define BAN_REASON "it was banned when the job was recorded"

typedef struct written_ban {
    const char *device;
    atdb_hash hash;
    struct written_ban *next;
} written_ban;

typedef struct recording {
    atdb_used used;
    written_ban *bans;
    atdb_arena lasting, scratch;
    atdb_map_file writer;
} recording;

static bool is_written(const recording *r, const atdb_record *record)
{
    const atdb_hash *hash = &record->key.hash;
    for (const written_ban *ban = r->bans; ban; ban = ban->next)
        if (atdb_device_hash_compare(ban->device, &ban->hash, record->message->device, hash) == 0)
            return true;
    return atdb_used_has(&r->used, record->message->device, hash);
}

static atdb_status write_ban(recording *r, const struct atdb_range_indexes *index,
                             const atdb_banned_config *ban, atdb_error *err)
{
    Atdb__DenyKey banned = ATDB__DENY_KEY__INIT;
    Atdb__Problem problem = ATDB__PROBLEM__INIT;
    Atdb__Key key = ATDB__KEY__INIT;
    Atdb__Deny body = ATDB__DENY__INIT;
    Atdb__Record message = ATDB__RECORD__INIT;
    atdb_record record;
    written_ban *written = atdb_arena_alloc(&r->lasting, 1, sizeof *written);
    atdb_arena_reset(&r->scratch);
    if (!written || !(banned.recipe = atdb_recipe_encode(&r->scratch, &ban->recipe)) ||
        !(key.versions = atdb_versions_encode(&r->scratch, &index->versions)))
        return atdb_fail_nomem(err);
    banned.whole = ban->whole != 0;
    problem.kind_case = ATDB__PROBLEM__KIND_DENY;
    problem.deny = &banned;
    key.problem = &problem;
    body.reason = BAN_REASON;
    message.device = (char *)index->device.text;
    message.key = &key;
    message.body_case = ATDB__RECORD__BODY_DENY;
    message.deny = &body;
    ATDB_TRY(atdb_record_seal(&r->scratch, &message, &record, err));
    if (is_written(r, &record))
        return ATDB_OK;
    *written = (written_ban){message.device, record.key.hash, r->bans};
    r->bans = written;
    return atdb_map_write(&r->writer, record.bytes, err);
}

/* They decide what runs a problem that has no result, so a replay needs them. */
static atdb_status write_bans(recording *r, atdb_error *err)
{
    for (const struct atdb_range_indexes *index = r->used.run->range_indexes; index;
         index = index->next) {
        const atdb_ipc_ranges *all = (const void *)index->ranges.data;
        for (size_t i = 0; all && i < all->ban_count; i++)
            ATDB_TRY(write_ban(r, index, &atdb_ipc_bans_of(all)[i], err));
    }
    return ATDB_OK;
}

/* Whether an earlier run recorded it, and this one has asked for such bans and got its own. */
static bool is_outdated_ban(const recording *r, const atdb_record *record)
{
    const Atdb__Record *message = record->message;
    if (message->body_case != ATDB__RECORD__BODY_DENY ||
        strcmp(message->deny->reason, BAN_REASON) != 0)
        return false;
    for (const struct atdb_range_indexes *index = r->used.run->range_indexes; index;
         index = index->next)
        if (!index->lacks && strcmp(index->device.text, message->device) == 0 &&
            memcmp(&index->versions, &record->key.versions, sizeof index->versions) == 0)
            return true;
    return false;
}

static atdb_status keep_if_unused(void *context, const atdb_record *record, atdb_error *err)
{
    recording *r = context;
    return is_written(r, record) || is_outdated_ban(r, record)
               ? ATDB_OK
               : atdb_map_write(&r->writer, record->bytes, err);
}

static atdb_status keep_earlier(recording *r, const char *path, atdb_error *err)
{
    struct stat info;
    if (stat(path, &info) != 0 || !info.st_size)
        return ATDB_OK;
    const atdb_format *format = &atdb_format_map;
    atdb_reading reading = {.file = fopen(path, "re"), .take = keep_if_unused, .context = r};
    if (!reading.file)
        return atdb_fail(err, ATDB_ERR_IO, "%s", strerror(errno));
    const atdb_status status = atdb_format_read(&format, &reading, err);
    fclose(reading.file);
    return status;
}

static atdb_status write_all(FILE *file, recording *r, const char *path, atdb_error *err)
{
    ATDB_TRY(atdb_map_write_begin(&r->writer, file, err));
    for (size_t i = 0; i < r->used.count; i++) {
        atdb_bytes bytes;
        atdb_arena_reset(&r->scratch);
        ATDB_TRY(atdb_used_read(&r->used, &r->used.items[i], &r->scratch, &bytes, err));
        ATDB_TRY(atdb_map_write(&r->writer, bytes, err));
    }
    ATDB_TRY(write_bans(r, err));
    ATDB_TRY(keep_earlier(r, path, err));
    return atdb_map_write_end(&r->writer, err);
}

/* Several runs may add to one file, as a cluster's tasks do. Each replaces it, so a lock counts
 * only if its file still has the name. A file system without locks does without. */
static atdb_status lock(const char *path, int *fd, atdb_error *err)
{
    enum { PATIENCE_MS = 10000, RETRY_US = 5000 };
    struct stat held;
    struct stat named;
    for (const uint64_t until_ms = atdb_monotonic_ms() + PATIENCE_MS;
         atdb_monotonic_ms() < until_ms; close(*fd), usleep(RETRY_US)) {
        if ((*fd = open(path, O_WRONLY | O_CREAT | O_CLOEXEC, 0666)) < 0)
            return atdb_fail(err, ATDB_ERR_IO, "%s", strerror(errno));
        if (flock(*fd, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK)
            continue;
        if (fstat(*fd, &held) == 0 && stat(path, &named) == 0 && held.st_ino == named.st_ino)
            return ATDB_OK;
    }
    return atdb_fail(err, ATDB_ERR_TIMEOUT, "another run kept it locked");
}

static atdb_status save(atdb_run *run, const char *path, atdb_error *err)
{
    recording r = {.lasting = ATDB_ARENA(ATDB_RECORD_ARENA_BYTES),
                   .scratch = ATDB_ARENA(ATDB_RECORD_ARENA_BYTES)};
    FILE *spool = NULL;
    atdb_status status = atdb_used_list(run, &r.used, err);
    if (status == ATDB_OK) /* artifacts can be large, and need a temporary folder anyway */
        status = r.used.has_chunks ? atdb_spool_open(&spool, err)
                                   : atdb_spool_open_in_memory(&spool, err);
    if (status == ATDB_OK)
        status = write_all(spool, &r, path, err);
    if (status == ATDB_OK)
        status = atdb_spool_publish(spool, path, err);
    atdb_spool_close(&spool);
    atdb_used_free(&r.used);
    atdb_arena_free(&r.lasting);
    atdb_arena_free(&r.scratch);
    return status;
}

atdb_status atdb_recording_save(atdb_run *run, const char *path, atdb_error *err)
{
    struct stat info;
    int fd = -1;
    ATDB_TRY(lock(path, &fd, err));
    const atdb_status status = save(run, path, err);
    if (status != ATDB_OK && lstat(path, &info) == 0 && !info.st_size)
        unlink(path); /* locking made it */
    close(fd);
    return status;
}
