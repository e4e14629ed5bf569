/* Python under `atdb run`. The files of src/run/python are built in, and put on the job's path: a
 * start-up hook, with an adapter for each framework that has a cache. */
#include "run/run.h"

#include "base/embed.h"
#include "base/spool.h"

#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* The preloaded library, through which the adapters reach the helper. */
#define LIBRARY_VARIABLE "ATDB_RUN_LIBRARY"
#define JAX_VARIABLE "ATDB_RUN_JAX"

/* The hook is last, so that it never runs without the rest. */
#define FILES(X)                                                                                   \
    X(jax, "jax_plugins/atdb.py")                                                                  \
    X(package, "_atdb_run/__init__.py")                                                            \
    X(helper, "_atdb_run/helper.py")                                                               \
    X(signals, "_atdb_run/signals.py")                                                             \
    X(frame_stack, "_atdb_run/frame_stack.py")                                                     \
    X(extensions, "_atdb_run/extensions.py")                                                       \
    X(switches, "_atdb_run/switches.py")                                                           \
    X(backups, "_atdb_run/backups.py")                                                             \
    X(donation, "_atdb_run/donation.py")                                                           \
    X(sizes, "_atdb_run/sizes.py")                                                                 \
    X(views, "_atdb_run/views.py")                                                                 \
    X(graph_keys, "_atdb_run/graph_keys.py")                                                       \
    X(time_saved, "_atdb_run/time_saved.py")                                                       \
    X(collectives, "_atdb_run/collectives.py")                                                     \
    X(cpu_loops, "_atdb_run/cpu_loops.py")                                                         \
    X(inductor, "_atdb_run/inductor.py")                                                           \
    X(traces, "_atdb_run/traces.py")                                                               \
    X(descent, "_atdb_run/descent.py")                                                             \
    X(cpp_kernels, "_atdb_run/cpp_kernels.py")                                                     \
    X(triton, "_atdb_run/triton.py")                                                               \
    X(triton_timings, "_atdb_run/triton_timings.py")                                               \
    X(hook, "sitecustomize.py")

#define EMBED(name, path) ATDB_EMBED_TEXT(atdb_python_##name, "src/run/python/" path);
FILES(EMBED)

#define ROW(name, path) {path, atdb_python_##name},
static const struct {
    const char *path, *text;
} files[] = {FILES(ROW)};

static atdb_status install_file(const atdb_path *root, const char *name, const char *text,
                                atdb_error *err)
{
    atdb_path file;
    ATDB_TRY(atdb_path_format(&file, err, "%s/%s", root->text, name));
    if (access(file.text, R_OK) == 0)
        return ATDB_OK;
    atdb_path folder = file;
    *strrchr(folder.text, '/') = '\0';
    ATDB_TRY(atdb_make_folders(folder.text, 0700, err));
    FILE *stream = fmemopen((void *)text, strlen(text), "r");
    if (!stream)
        return atdb_fail_nomem(err);
    void (*before)(int) = signal(SIGXFSZ, SIG_IGN);
    atdb_status status = atdb_spool_publish(stream, file.text, err);
    (void)signal(SIGXFSZ, before);
    fclose(stream);
    return status;
}

/* The folder is named for the files' text, so runs of different releases do not meet. */
static atdb_status install(atdb_path *root, atdb_error *err)
{
    atdb_path folder;
    atdb_hash hash;
    struct sha256_ctx digest;
    sha256_init(&digest);
    for (size_t i = 0; i < ATDB_COUNT(files); i++)
        sha256_update(&digest, strlen(files[i].text) + 1, (const uint8_t *)files[i].text);
    sha256_digest(&digest, sizeof hash.bytes, hash.bytes);
    ATDB_TRY(atdb_runtime_folder(true, &folder, err));
    ATDB_TRY(
        atdb_path_format(root, err, "%s/python-%.16s", folder.text, atdb_hash_format(&hash).text));
    for (size_t i = 0; i < ATDB_COUNT(files); i++)
        ATDB_TRY(install_file(root, files[i].path, files[i].text, err));
    return ATDB_OK;
}

/* src/preload/python_path.c does the rest. */
void atdb_run_enable_python(const atdb_run *run, const char *library)
{
    atdb_path root;
    unsetenv(LIBRARY_VARIABLE);
    unsetenv(JAX_VARIABLE);
    unsetenv(ATDB_ENV_PYTHON);
    if (install(&root, NULL) != ATDB_OK || strchr(root.text, ':') ||
        setenv(LIBRARY_VARIABLE, library, 1) != 0)
        return;
    if (!run->options.map_path) /* XLA's results come only from a daemon */
        setenv(JAX_VARIABLE, "1", 1);
    setenv(ATDB_ENV_PYTHON, root.text, 1);
}
