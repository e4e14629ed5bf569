/* The CUDA JIT cache, where the driver and NVRTC keep what they compile. Its files are opaque, and
 * named for all that they depend on, so one that does not suit a job is only unused. Each is an
 * artifact. Nothing tells us which a job will want, so another artifact lists the latest of them,
 * and those are restored while the job starts. */
#include <dirent.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/spool.h"
#include "base/variable.h"
#include "run/artifacts/artifacts.h"

#define CACHE "cuda_jit"
#define LIST_NAME "files"
#define HEX "0123456789abcdef"

enum { MOST_FILES = 2048, MOST_BYTES = 64 << 20, LINE_BYTES = 96, SETTLING_MS = 2000 };

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static atdb_builder list; /* as it was found, with what this run has added in front */

static bool find_folder(atdb_path *out)
{
    const char *named = getenv("CUDA_CACHE_PATH");
    const char *home = getenv("HOME");
    if (atdb_variable_is_on("CUDA_CACHE_DISABLE"))
        return false;
    if (named && *named)
        return atdb_path_format(out, NULL, "%s", named) == ATDB_OK;
    return home && *home && atdb_path_format(out, NULL, "%s/.nv/ComputeCache", home) == ATDB_OK;
}

/* As the driver names its files. Nothing else is written, whatever a list says. */
static bool is_entry_name(const char *name)
{
    const size_t length = strlen(name);
    return length > 4 && length < LINE_BYTES / 2 && strspn(name, HEX) == 1 && name[1] == '/' &&
           strspn(name + 2, HEX) == 1 && name[3] == '/' && strspn(name + 4, HEX) == length - 4;
}

static atdb_artifact_entry *find(atdb_run *run, const char *name)
{
    return atdb_run_find_artifact(run, (atdb_artifact_id){ATDB_ANY_GPU, CACHE, name}, -1);
}

static atdb_status write_to_file(void *file, void *data, size_t size, atdb_error *err)
{
    return atdb_spool_append(file, data, size, err);
}

static atdb_status read_from_file(void *file, void *data, size_t size, atdb_error *err)
{
    return fread(data, 1, size, file) == size
               ? ATDB_OK
               : atdb_fail(err, ATDB_MISS, "a file of the CUDA JIT cache changed meanwhile");
}

static atdb_status add_to_list(void *context, void *data, size_t size, atdb_error *err)
{
    atdb_put(context, data, size);
    return list.failed ? atdb_fail_nomem(err) : ATDB_OK;
}

static atdb_status unpack(atdb_run *run, const atdb_artifact_entry *entry, atdb_stream *write,
                          void *context)
{
    atdb_arena arena = ATDB_ARENA(ATDB_RECORD_ARENA_BYTES);
    Atdb__Record *record = NULL;
    atdb_status status = atdb_held_artifact_unpack(entry->found, &arena, &record, NULL);
    if (status == ATDB_OK)
        status =
            record->artifact->bytes <= MOST_BYTES
                ? atdb_chunks_unpack(&run->artifacts.chunks, record->artifact, write, context, NULL)
                : ATDB_ERR_LIMIT;
    atdb_arena_free(&arena);
    return status;
}

/* The file appears whole, and never takes the place of one of the driver's own. */
static void restore_file(atdb_run *run, const atdb_path *folder, const char *name)
{
    atdb_path path;
    atdb_path draft;
    if (atdb_path_format(&path, NULL, "%s/%s", folder->text, name) != ATDB_OK ||
        access(path.text, F_OK) == 0)
        return;
    atdb_artifact_entry *entry = find(run, name);
    if (!entry || !entry->found ||
        atdb_path_format(&draft, NULL, "%s/%.3s", folder->text, name) != ATDB_OK ||
        atdb_make_folders(draft.text, 0700, NULL) != ATDB_OK ||
        atdb_path_format(&draft, NULL, "%s.XXXXXX", path.text) != ATDB_OK)
        return;
    const int fd = mkostemp(draft.text, O_CLOEXEC);
    FILE *file = fd >= 0 ? fdopen(fd, "w") : NULL;
    if (!file)
        return;
    const bool written = unpack(run, entry, write_to_file, file) == ATDB_OK;
    if (fclose(file) == 0 && written && link(draft.text, path.text) == 0) {
        entry->restored = entry->found;
        entry->uses++;
    }
    unlink(draft.text);
}

typedef struct line {
    char name[LINE_BYTES];
    uint64_t bytes;
} line;

/* Takes the next "NAME BYTES" from the front of a list. */
static bool take_line(atdb_bytes *rest, line *out)
{
    const uint8_t *end = rest->size ? memchr(rest->data, '\n', rest->size) : NULL;
    if (!end)
        return false;
    snprintf(out->name, sizeof out->name, "%.*s", (int)(end - rest->data), rest->data);
    char *number = strchrnul(out->name, ' ');
    out->bytes = strtoull(number, NULL, 10);
    *number = '\0';
    *rest = (atdb_bytes){end + 1, rest->size - (size_t)(end + 1 - rest->data)};
    return true;
}

void atdb_run_restore_jit_cache(atdb_run *run)
{
    atdb_path folder;
    line next;
    const atdb_artifact_entry *entry = find_folder(&folder) ? find(run, LIST_NAME) : NULL;
    if (!entry || !entry->found)
        return;
    pthread_mutex_lock(&mutex);
    (void)unpack(run, entry, add_to_list, &list);
    for (atdb_bytes rest = atdb_built(&list); take_line(&rest, &next);)
        if (is_entry_name(next.name))
            restore_file(run, &folder, next.name);
    pthread_mutex_unlock(&mutex);
}

static atdb_status keep(atdb_run *run, atdb_artifact_entry *entry, FILE *file, uint64_t bytes)
{
    atdb_arena arena = ATDB_ARENA(ATDB_RECORD_ARENA_BYTES);
    Atdb__Artifact made = ATDB__ARTIFACT__INIT;
    made.bytes = bytes;
    atdb_status status =
        file ? atdb_chunks_pack(&run->artifacts.chunks, read_from_file, file, &arena, &made, NULL)
             : ATDB_ERR_IO;
    if (status == ATDB_OK)
        status = atdb_artifacts_keep(&run->artifacts, &arena, entry, &made, NULL);
    if (file)
        fclose(file);
    atdb_arena_free(&arena);
    return status;
}

static void capture_file(atdb_run *run, const char *path, const char *name, bool ending,
                         atdb_builder *added)
{
    struct stat info;
    if (!is_entry_name(name) || lstat(path, &info) != 0 || !S_ISREG(info.st_mode) ||
        info.st_uid != geteuid() || !info.st_size || info.st_size > MOST_BYTES / 2)
        return;
    const uint64_t written_ms =
        (uint64_t)info.st_mtim.tv_sec * 1000 + (uint64_t)info.st_mtim.tv_nsec / 1000000;
    if (written_ms + SETTLING_MS < run->began_unix_ms ||
        (!ending && written_ms + SETTLING_MS > atdb_unix_ms()))
        return;
    atdb_artifact_entry *entry = find(run, name);
    if (!entry || entry->restored || entry->made ||
        keep(run, entry, fopen(path, "re"), (uint64_t)info.st_size) != ATDB_OK)
        return;
    char text[LINE_BYTES];
    snprintf(text, sizeof text, "%s %" PRIu64 "\n", name, (uint64_t)info.st_size);
    atdb_put_text(added, text);
}

/* Takes `added`. The oldest files fall off the end. */
static void renew_list(atdb_run *run, atdb_builder added)
{
    const size_t fresh = added.size;
    size_t size = 0;
    uint64_t bytes = 0;
    line next;
    for (atdb_bytes rest = atdb_built(&list), at = rest; take_line(&rest, &next); at = rest)
        if (!memmem(added.data, fresh, next.name, strlen(next.name)))
            atdb_put(&added, at.data, at.size - rest.size);
    atdb_bytes rest = atdb_built(&added);
    for (size_t count = 0;
         count < MOST_FILES && take_line(&rest, &next) && (bytes += next.bytes) <= MOST_BYTES;
         count++)
        size = added.size - rest.size;
    free(list.data);
    list = added;
    list.size = size;
    atdb_artifact_entry *entry = find(run, LIST_NAME);
    if (entry)
        (void)keep(run, entry, fmemopen(list.data, size, "r"), size);
}

static void capture_folder(atdb_run *run, const atdb_path *folder, const char *part, bool ending,
                           atdb_builder *added)
{
    atdb_path path;
    DIR *files = atdb_path_format(&path, NULL, "%s/%s", folder->text, part) == ATDB_OK
                     ? opendir(path.text)
                     : NULL;
    for (const struct dirent *file; files && (file = readdir(files));)
        if (atdb_path_format(&path, NULL, "%s/%s/%s", folder->text, part, file->d_name) == ATDB_OK)
            capture_file(run, path.text, path.text + strlen(folder->text) + 1, ending, added);
    if (files)
        closedir(files);
}

void atdb_run_capture_jit_cache(atdb_run *run, bool ending)
{
    atdb_path folder;
    atdb_builder added = {0};
    if (!find_folder(&folder) || access(folder.text, R_OK) != 0)
        return;
    pthread_mutex_lock(&mutex);
    for (const char *outer = HEX; *outer; outer++)
        for (const char *inner = HEX; *inner; inner++)
            capture_folder(run, &folder, (const char[]){*outer, '/', *inner, '\0'}, ending, &added);
    if (added.size)
        renew_list(run, added);
    pthread_mutex_unlock(&mutex);
}
