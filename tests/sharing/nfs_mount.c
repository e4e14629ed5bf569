/* Preloaded, it makes the folder $NFS_FOLDER behave as on NFS.
 *
 * With $NFS_OWNER, new files belong to that user, as root's do under root_squash. With
 * $NFS_MERGED_AT, another host merges each file whose name ends in $NFS_MERGED just as that call
 * reaches it: its content moves to a new name, and what was open can no longer be read. With
 * $NFS_FAILS_AT, that call fails on each file whose name has $NFS_FAILS, as when a soft mount
 * times out. */
#include <dirent.h>
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define NEXT(name) ((__typeof__(name) *)dlsym(RTLD_NEXT, #name))
#define MERGED_PREFIX "00000000"

static bool is_in_folder(const char *path)
{
    const char *folder = getenv("NFS_FOLDER");
    return folder && strncmp(path, folder, strlen(folder)) == 0;
}

static void find_path(int fd, char out[PATH_MAX])
{
    char link[64];
    snprintf(link, sizeof link, "/proc/self/fd/%d", fd);
    memset(out, 0, PATH_MAX);
    if (readlink(link, out, PATH_MAX - 1) < 0)
        *out = '\0';
}

static bool fails(const char *call, const char *path)
{
    const char *at = getenv("NFS_FAILS_AT");
    const char *suffix = getenv("NFS_FAILS");
    if (!at || !suffix || strcmp(call, at) != 0 || !is_in_folder(path) || !strstr(path, suffix))
        return false;
    errno = EIO;
    return true;
}

static bool open_file_fails(const char *call, int fd)
{
    char path[PATH_MAX];
    find_path(fd, path);
    return fails(call, path);
}

static void find_path_in(int folder_fd, const char *name, char out[2 * PATH_MAX])
{
    char folder[PATH_MAX];
    find_path(folder_fd, folder);
    snprintf(out, (size_t)2 * PATH_MAX, "%s/%s", folder, name);
}

static bool merge(const char *call, const char *path)
{
    const char *at = getenv("NFS_MERGED_AT");
    const char *suffix = getenv("NFS_MERGED");
    if (!at || !suffix || strcmp(call, at) != 0 || !is_in_folder(path) || !strstr(path, suffix) ||
        strstr(path, "/" MERGED_PREFIX))
        return false;
    char merged[2 * PATH_MAX];
    const char *name = strrchr(path, '/') + 1;
    snprintf(merged, sizeof merged, "%.*s" MERGED_PREFIX "%s", (int)(name - path), path,
             name + strlen(MERGED_PREFIX));
    return rename(path, merged) == 0;
}

static void merge_open_file(const char *call, int fd)
{
    char path[PATH_MAX];
    find_path(fd, path);
    if (!merge(call, path))
        return;
    const int unreadable = open("/dev/null", O_WRONLY | O_CLOEXEC);
    if (unreadable < 0 || dup2(unreadable, fd) < 0)
        abort();
    close(unreadable);
}

int open64(const char *file, int oflag, ...)
{
    va_list rest;
    va_start(rest, oflag);
    const int fd = NEXT(open64)(file, oflag, oflag & (O_CREAT | O_TMPFILE) ? va_arg(rest, int) : 0);
    va_end(rest);
    const char *owner = getenv("NFS_OWNER");
    if (fd >= 0 && (oflag & O_CREAT) && owner && is_in_folder(file) &&
        fchown(fd, strtoul(owner, NULL, 10), (gid_t)-1) != 0)
        abort();
    return fd;
}

int fstatat64(int fd, const char *file, struct stat64 *buf, int flag)
{
    char path[2 * PATH_MAX];
    find_path_in(fd, file, path);
    merge("fstatat", path);
    return fails("fstatat", path) ? -1 : NEXT(fstatat64)(fd, file, buf, flag);
}

int fstat64(int fd, struct stat64 *buf)
{
    return open_file_fails("fstat", fd) ? -1 : NEXT(fstat64)(fd, buf);
}

struct dirent64 *readdir64(DIR *dirp)
{
    char path[2 * PATH_MAX];
    struct dirent64 *entry = NEXT(readdir64)(dirp);
    if (!entry)
        return NULL;
    find_path_in(dirfd(dirp), entry->d_name, path);
    return fails("readdir", path) ? NULL : entry;
}

FILE *fdopen(int fd, const char *modes)
{
    FILE *file = NEXT(fdopen)(fd, modes);
    merge_open_file("fdopen", fd);
    return file;
}

/* A pack's records come before its index. */
ssize_t pread64(int fd, void *buf, size_t nbytes, off64_t offset)
{
    if (offset == 0)
        merge_open_file("pread", fd);
    return open_file_fails("pread", fd) ? -1 : NEXT(pread64)(fd, buf, nbytes, offset);
}
