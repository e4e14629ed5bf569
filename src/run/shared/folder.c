#include "run/shared/folder.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>
#include <time.h>
#include <unistd.h>

#include "base/array.h"

#define DRAFT_SUFFIX ".draft"

enum { NAME_DIGITS = 32, ABANDONED_S = 24 * 3600 };

#define UNKNOWN_USER ((uid_t)-1)

/* A process has one shared folder. */
static _Atomic uid_t owner_of_drafts = UNKNOWN_USER;

static atdb_status fail(const char *path, atdb_error *err)
{
    return atdb_fail(err, ATDB_ERR_IO, "%s: %s", path, strerror(errno));
}

static bool means_gone(int error)
{
    return error == ENOENT || error == ESTALE;
}

static bool is_ours(const char *name, const char *suffix)
{
    return strspn(name, "0123456789abcdef") == NAME_DIGITS &&
           strcmp(name + NAME_DIGITS, suffix) == 0;
}

static atdb_status new_path(const atdb_shared_options *shared, const char *suffix, atdb_path *out,
                            atdb_error *err)
{
    atdb_hash random;
    if (getrandom(&random, sizeof random, 0) != sizeof random)
        return fail("getrandom", err);
    return atdb_path_format(out, err, "%s/%s%s", shared->path, atdb_hash_format(&random).text,
                            suffix);
}

/* A folder that a group may write to, and others may not, is that team's. */
static bool is_any_teams(const struct stat *folder, const struct stat *file)
{
    return (folder->st_mode & (S_IWGRP | S_IWOTH)) == S_IWGRP && file->st_gid == folder->st_gid;
}

static bool is_our_teams(const struct stat *folder, const struct stat *file)
{
    return is_any_teams(folder, file) &&
           (folder->st_gid == getegid() || group_member(folder->st_gid));
}

static bool is_ours_or_roots(const struct stat *file)
{
    return file->st_uid == geteuid() || file->st_uid == 0;
}

static bool is_trusted(const atdb_shared_options *shared, const struct stat *folder,
                       const struct stat *file)
{
    if (!S_ISREG(file->st_mode) || (file->st_mode & S_IWOTH))
        return false;
    const bool named = is_ours_or_roots(file) ||
                       atdb_trust_names(shared->trust, atdb_writer_of_user(file->st_uid).text);
    return is_our_teams(folder, file) || (named && !(file->st_mode & S_IWGRP));
}

static bool is_later(struct timespec a, struct timespec b)
{
    return a.tv_sec != b.tv_sec ? a.tv_sec > b.tv_sec : a.tv_nsec > b.tv_nsec;
}

static int newest_first(const void *left, const void *right)
{
    const atdb_shared_file *a = left;
    const atdb_shared_file *b = right;
    const int by_time = is_later(b->written, a->written) - is_later(a->written, b->written);
    return by_time ? by_time : strcmp(a->name.text, b->name.text);
}

/* By ctime, since a live draft's mtime can look old: NFS keeps other data there while it creates a
 * file, and a merge dates its draft like its sources just before renaming it. */
static bool is_abandoned(int folder_fd, const char *draft)
{
    struct stat info;
    return fstatat(folder_fd, draft, &info, AT_SYMLINK_NOFOLLOW) == 0 &&
           info.st_ctime + ABANDONED_S < time(NULL);
}

static atdb_shared_file describe(const atdb_shared_options *shared, const struct stat *folder,
                                 const struct stat *info, bool is_unreadable)
{
    return (atdb_shared_file){
        .bytes = (uint64_t)info->st_size,
        .written = info->st_mtim,
        .owner = info->st_uid,
        .trusted = !is_unreadable && is_trusted(shared, folder, info),
        .is_outsiders = !is_ours_or_roots(info) && !is_our_teams(folder, info),
        .is_unreadable = is_unreadable,
        .others_can_change = info->st_mode & (S_IWGRP | S_IWOTH),
        .is_teams = is_any_teams(folder, info),
        .is_remapped = info->st_uid == owner_of_drafts && info->st_uid != geteuid()};
}

static atdb_status list_open(const atdb_shared_options *shared, DIR *entries, const char *suffix,
                             atdb_shared_files *out, bool *is_stale, atdb_error *err)
{
    const int fd = dirfd(entries);
    struct stat folder;
    struct stat info;
    if (fstat(fd, &folder) != 0)
        return fail(shared->path, err);
    for (const struct dirent *entry; errno = 0, (entry = readdir(entries));) {
        const char *name = entry->d_name;
        if (is_ours(name, DRAFT_SUFFIX) && is_abandoned(fd, name))
            unlinkat(fd, name, 0);
        if (!is_ours(name, suffix))
            continue;
        atdb_shared_file file = {.owner = UNKNOWN_USER, .stat_failed = true};
        if (fstatat(fd, name, &info, AT_SYMLINK_NOFOLLOW) == 0) {
            file = describe(shared, &folder, &info,
                            faccessat(fd, name, R_OK, AT_EACCESS) != 0 && errno == EACCES);
        } else if (means_gone(errno)) {
            *is_stale = true;
            continue;
        }
        snprintf(file.name.text, sizeof file.name.text, "%s", name);
        atdb_shared_file *items =
            atdb_array_reserve(out->items, &out->capacity, out->count + 1, sizeof *items);
        if (!items)
            return atdb_fail_nomem(err);
        out->items = items;
        items[out->count++] = file;
    }
    if (errno)
        return fail(shared->path, err);
    if (out->count)
        qsort(out->items, out->count, sizeof *out->items, newest_first);
    return ATDB_OK;
}

static atdb_status list_once(const atdb_shared_options *shared, const char *suffix,
                             atdb_shared_files *out, bool *is_stale, atdb_error *err)
{
    out->count = 0;
    *is_stale = false;
    DIR *entries = opendir(shared->path);
    if (!entries && errno == EACCES)
        return atdb_fail(err, ATDB_ERR_IO, "%s: %s; join its group, or have its owner share it",
                         shared->path, strerror(errno));
    if (!entries)
        return fail(shared->path, err);
    const atdb_status status = list_open(shared, entries, suffix, out, is_stale, err);
    closedir(entries);
    if (status != ATDB_OK) /* a partial listing is not sorted */
        out->count = 0;
    return status;
}

atdb_status atdb_shared_list(const atdb_shared_options *shared, const char *suffix,
                             atdb_shared_files *out, atdb_error *err)
{
    *out = (atdb_shared_files){0};
    ATDB_TRY(atdb_make_folders(shared->path, 0755, err));
    bool is_stale = true;
    for (int listings = 0; is_stale && listings < ATDB_MOST_LISTINGS; listings++)
        ATDB_TRY(list_once(shared, suffix, out, &is_stale, err));
    return ATDB_OK;
}

uid_t atdb_shared_own_user(const atdb_shared_options *shared)
{
    atdb_draft draft;
    if (owner_of_drafts == UNKNOWN_USER && atdb_draft_begin(shared, NULL, &draft, NULL) == ATDB_OK)
        (void)atdb_draft_end(shared, &draft, DRAFT_SUFFIX, ATDB_MISS, NULL);
    return owner_of_drafts == UNKNOWN_USER ? geteuid() : owner_of_drafts;
}

bool atdb_shared_counts_to_limits(const atdb_shared_options *shared, const atdb_shared_file *file)
{
    return file->trusted || file->owner == atdb_shared_own_user(shared);
}

void atdb_shared_keep_own(const atdb_shared_options *shared, atdb_shared_files *files)
{
    const uid_t own_user = atdb_shared_own_user(shared);
    const size_t all = files->count;
    files->count = 0;
    for (size_t i = 0; i < all; i++)
        if (files->items[i].owner == own_user && files->items[i].trusted)
            files->items[files->count++] = files->items[i];
}

/* It is the open file that is judged, since a name can change hands. */
atdb_status atdb_shared_open(const atdb_shared_options *shared, const atdb_shared_name *name,
                             FILE **out, atdb_error *err)
{
    atdb_path path;
    struct stat folder;
    struct stat info;
    ATDB_TRY(atdb_path_format(&path, err, "%s/%s", shared->path, name->text));
    const int fd = open(path.text, O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK);
    if (fd < 0)
        return means_gone(errno) ? ATDB_MISS : fail(path.text, err);
    atdb_status status = ATDB_MISS;
    if (stat(shared->path, &folder) != 0 || fstat(fd, &info) != 0)
        status = means_gone(errno) ? ATDB_MISS : fail(path.text, err);
    else if (is_trusted(shared, &folder, &info))
        status = (*out = fdopen(fd, "r")) ? ATDB_OK : atdb_fail_nomem(err);
    if (status != ATDB_OK)
        close(fd);
    return status;
}

/* Opening asks an NFS server, where stat() may answer from the client's cache. */
atdb_status atdb_shared_close(const atdb_shared_options *shared, const atdb_shared_name *name,
                              FILE *file, atdb_status status)
{
    fclose(file);
    if (status == ATDB_OK)
        return ATDB_OK;
    const atdb_status again = atdb_shared_open(shared, name, &file, NULL);
    if (again == ATDB_OK)
        fclose(file);
    return again == ATDB_MISS ? ATDB_MISS : status;
}

bool atdb_shared_remove(const atdb_shared_options *shared, const atdb_shared_name *name)
{
    atdb_path path;
    return atdb_path_format(&path, NULL, "%s/%s", shared->path, name->text) == ATDB_OK &&
           (unlink(path.text) == 0 || errno == ENOENT);
}

atdb_status atdb_draft_begin(const atdb_shared_options *shared, const atdb_shared_file *merges,
                             atdb_draft *out, atdb_error *err)
{
    *out = (atdb_draft){.written = merges ? merges->written : (struct timespec){0}};
    ATDB_TRY(merges ? atdb_path_format(&out->path, err, "%s/%.*s" DRAFT_SUFFIX, shared->path,
                                       NAME_DIGITS, merges->name.text)
                    : new_path(shared, DRAFT_SUFFIX, &out->path, err));
    const int fd = open(out->path.text, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (fd < 0)
        return errno == EEXIST ? ATDB_MISS : fail(shared->path, err);
    struct stat info;
    if (fstat(fd, &info) == 0)
        owner_of_drafts = info.st_uid;
    if ((out->file = fdopen(fd, "w")))
        return ATDB_OK;
    close(fd);
    unlink(out->path.text);
    return atdb_fail_nomem(err);
}

void atdb_draft_follow(atdb_draft *draft, const atdb_shared_file *file)
{
    if (is_later(file->written, draft->follows))
        draft->follows = file->written;
}

static bool set_time(int fd, const atdb_draft *draft)
{
    struct stat info;
    struct timespec time = draft->written;
    if (fstat(fd, &info) != 0)
        return false;
    if (!is_later(info.st_mtim, draft->follows))
        time = (struct timespec){.tv_sec = draft->follows.tv_sec + 1};
    return !time.tv_sec || futimens(fd, (struct timespec[]){time, time}) == 0;
}

/* Whoever may read the folder may read the file, whatever the job's umask and group. */
static atdb_status publish(const atdb_shared_options *shared, const atdb_draft *draft,
                           const char *suffix, atdb_error *err)
{
    const int fd = fileno(draft->file);
    struct stat folder;
    atdb_path path;
    ATDB_TRY(new_path(shared, suffix, &path, err));
    if (fflush(draft->file) != 0 || stat(shared->path, &folder) != 0)
        return fail(shared->path, err);
    const bool in_group = fchown(fd, (uid_t)-1, folder.st_gid) == 0;
    const mode_t others = folder.st_mode & S_IROTH;
    const mode_t group = others || (in_group && (folder.st_mode & S_IRGRP)) ? S_IRGRP : 0;
    if (fchmod(fd, S_IRUSR | group | others) != 0 || fsync(fd) != 0 || !set_time(fd, draft) ||
        rename(draft->path.text, path.text) != 0)
        return fail(shared->path, err);
    return ATDB_OK;
}

atdb_status atdb_draft_end(const atdb_shared_options *shared, atdb_draft *draft, const char *suffix,
                           atdb_status status, atdb_error *err)
{
    if (!draft->file)
        return status;
    if (status == ATDB_OK)
        status = publish(shared, draft, suffix, err);
    fclose(draft->file);
    draft->file = NULL;
    if (status != ATDB_OK)
        unlink(draft->path.text);
    return status;
}
