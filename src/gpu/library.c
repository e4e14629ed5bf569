#include "gpu/library.h"

#include <dlfcn.h>
#include <errno.h>
#include <glob.h>
#include <limits.h>
#include <link.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

static struct {
    pthread_mutex_t lock;
    char *set; /* DIR[:DIR]..., or NULL */
    bool borrow;
    void *handles[ATDB_LIBRARIES];
} loader = {.lock = PTHREAD_MUTEX_INITIALIZER};

/* Where libraries lie below a folder that names a set. */
static const char *const layouts[] = {
    "", "/lib64", "/lib", "/*/lib", "/nvidia/*/lib", "/lib/python3*/site-packages/nvidia/*/lib"};

static const char toolkits[] = "/usr/local/cuda:/opt/rocm";

/* Copies the next folder of a list into `dir`; false at the end. */
static bool next_dir(const char **list, char dir[PATH_MAX])
{
    *list += strspn(*list, ":");
    size_t length = strcspn(*list, ":");
    snprintf(dir, PATH_MAX, "%.*s", (int)length, *list);
    *list += length;
    return length > 0;
}

/* The first file that `dir` followed by the pattern `below` matches. `dir` itself is literal. */
static bool match(const char *dir, const char *below, char path[PATH_MAX])
{
    char pattern[3 * PATH_MAX];
    size_t used = 0;
    for (; *dir; dir++) {
        if (strchr("*?[\\", *dir))
            pattern[used++] = '\\';
        pattern[used++] = *dir;
    }
    snprintf(pattern + used, sizeof pattern - used, "%s", below);
    glob_t found;
    bool any = glob(pattern, 0, NULL, &found) == 0;
    if (any)
        snprintf(path, PATH_MAX, "%s", found.gl_pathv[0]);
    globfree(&found);
    return any;
}

static bool find_file(const atdb_library *library, const char *dirs, char path[PATH_MAX])
{
    char dir[PATH_MAX];
    while (dirs && next_dir(&dirs, dir)) {
        for (size_t name = 0; name < ATDB_COUNT(library->sonames) && library->sonames[name];
             name++) {
            for (size_t layout = 0; layout < ATDB_COUNT(layouts); layout++) {
                char below[128];
                snprintf(below, sizeof below, "%s/%s", layouts[layout], library->sonames[name]);
                if (match(dir, below, path))
                    return true;
            }
        }
    }
    return false;
}

/* cuDNN and NVRTC open their own parts by soname, which LD_LIBRARY_PATH could answer from another
 * version. The loader prefers what is already loaded, so we load the parts beside `path` first. */
static void pin_parts(atdb_library_id id, const char *path)
{
    static const struct {
        atdb_library_id id;
        const char *pattern;
    } parts[] = {{ATDB_LIB_CUDNN, "/libcudnn_graph.so.9"},
                 {ATDB_LIB_CUDNN, "/libcudnn_heuristic.so.9"},
                 {ATDB_LIB_CUDNN, "/libcudnn_engines_runtime_compiled.so.9"},
                 {ATDB_LIB_CUDNN, "/libcudnn_engines_precompiled.so.9"},
                 {ATDB_LIB_NVRTC, "/libnvrtc-builtins.so.*"}};
    char dir[PATH_MAX];
    char part[PATH_MAX];
    snprintf(dir, sizeof dir, "%.*s", (int)(strrchr(path, '/') - path), path);
    for (size_t i = 0; i < ATDB_COUNT(parts); i++)
        if (parts[i].id == id && match(dir, parts[i].pattern, part))
            dlopen(part, RTLD_LAZY | RTLD_LOCAL);
}

static void *open_by_soname(const atdb_library *library, int flags)
{
    void *handle = NULL;
    for (size_t i = 0; !handle && i < ATDB_COUNT(library->sonames) && library->sonames[i]; i++)
        handle = dlopen(library->sonames[i], RTLD_LAZY | RTLD_LOCAL | flags);
    return handle;
}

static atdb_status open_file(atdb_library_id id, const char *path, atdb_error *err)
{
    pin_parts(id, path);
    loader.handles[id] = dlopen(path, RTLD_LAZY | RTLD_LOCAL);
    if (!loader.handles[id])
        return atdb_fail(err, ATDB_ERR_UNAVAILABLE, "%s does not load: %s", atdb_libraries[id].name,
                         dlerror());
    return ATDB_OK;
}

static atdb_status open_locked(atdb_library_id id, atdb_error *err)
{
    const atdb_library *library = &atdb_libraries[id];
    char path[PATH_MAX];
    if (loader.handles[id])
        return ATDB_OK;
    if (find_file(library, loader.set, path)) {
        if (id == ATDB_LIB_CUDNN) /* which would otherwise open the system's */
            open_locked(ATDB_LIB_NVRTC, NULL);
        if (id == ATDB_LIB_CUDNN || id == ATDB_LIB_CUBLAS)
            open_locked(ATDB_LIB_CUBLASLT, NULL);
        return open_file(id, path, err);
    }
    if (loader.set && library->from_set_only)
        return atdb_fail(err, ATDB_ERR_UNAVAILABLE, "%s (%s) is not in the library set %s%s%s",
                         library->name, library->sonames[0], loader.set,
                         library->remedy ? ": " : "", library->remedy ? library->remedy : "");

    loader.handles[id] = open_by_soname(library, RTLD_NOLOAD);
    if (!loader.handles[id] && !loader.borrow)
        loader.handles[id] = open_by_soname(library, 0);
    if (loader.handles[id])
        return ATDB_OK;
    if (!loader.borrow &&
        (find_file(library, getenv("CUDA_HOME"), path) || find_file(library, toolkits, path)))
        return open_file(id, path, err);
    return atdb_fail(err, ATDB_ERR_UNAVAILABLE, "%s (%s) was not found%s%s", library->name,
                     library->sonames[0], library->remedy ? ": " : "",
                     library->remedy ? library->remedy : "");
}

atdb_status atdb_library_open(atdb_library_id id, void **out, atdb_error *err)
{
    pthread_mutex_lock(&loader.lock);
    atdb_status status = open_locked(id, err);
    if (status == ATDB_OK)
        *out = loader.handles[id];
    pthread_mutex_unlock(&loader.lock);
    return status;
}

static atdb_status check_dirs(const char *dirs, atdb_error *err)
{
    char dir[PATH_MAX];
    while (next_dir(&dirs, dir)) {
        struct stat info;
        int failure = stat(dir, &info) ? errno : S_ISDIR(info.st_mode) ? 0 : ENOTDIR;
        if (failure)
            return atdb_fail(err, ATDB_ERR_INVALID, "library folder %s: %s", dir,
                             strerror(failure));
    }
    return ATDB_OK;
}

atdb_status atdb_libraries_choose(const char *dirs, atdb_error *err)
{
    if (!dirs || !*dirs)
        return ATDB_OK;
    ATDB_TRY(check_dirs(dirs, err));
    char *set = strdup(dirs);
    if (!set)
        return atdb_fail_nomem(err);
    pthread_mutex_lock(&loader.lock);
    free(loader.set);
    loader.set = set;
    pthread_mutex_unlock(&loader.lock);
    return ATDB_OK;
}

void atdb_libraries_borrow(void)
{
    pthread_mutex_lock(&loader.lock);
    loader.borrow = true;
    pthread_mutex_unlock(&loader.lock);
}

const char *atdb_library_path(void *handle)
{
    struct link_map *map = NULL;
    return dlinfo(handle, RTLD_DI_LINKMAP, &map) == 0 ? map->l_name : "";
}
