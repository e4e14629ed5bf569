/* Preloaded, it makes the folder $HUNG_FOLDER behave as a dead mount: the call that $HUNG_CALL
 * names never returns, or else takes $HUNG_MS. With $HUNG_ONCE, only the first such call does. */
#include <dirent.h>
#include <dlfcn.h>
#include <limits.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static void hang_if_in_folder(const char *call, const char *path)
{
    const char *folder = getenv("HUNG_FOLDER");
    const char *hung = getenv("HUNG_CALL");
    const char *ms = getenv("HUNG_MS");
    static atomic_flag has_hung = ATOMIC_FLAG_INIT;
    if (!folder || !hung || strcmp(call, hung) != 0 || strncmp(path, folder, strlen(folder)) != 0 ||
        (getenv("HUNG_ONCE") && atomic_flag_test_and_set(&has_hung)))
        return;
    if (!ms)
        for (;;)
            pause();
    usleep(1000 * strtoul(ms, NULL, 10));
}

static void hang_if_open_in_folder(const char *call, int fd)
{
    char link[64];
    char path[PATH_MAX] = "";
    snprintf(link, sizeof link, "/proc/self/fd/%d", fd);
    if (readlink(link, path, sizeof path - 1) > 0)
        hang_if_in_folder(call, path);
}

#define NEXT(name) ((__typeof__(name) *)dlsym(RTLD_NEXT, #name))

DIR *opendir(const char *name)
{
    hang_if_in_folder("opendir", name);
    return NEXT(opendir)(name);
}

/* A pack's records come before its index, so only reading the first of them hangs. */
ssize_t pread64(int fd, void *buf, size_t nbytes, off64_t offset)
{
    if (offset == 0)
        hang_if_open_in_folder("pread", fd);
    return NEXT(pread64)(fd, buf, nbytes, offset);
}

int fsync(int fd)
{
    hang_if_open_in_folder("fsync", fd);
    return NEXT(fsync)(fd);
}
