/* JAX under `atdb run`. Its processes set XLA's flags for themselves, through jax_plugin.py. Here
 * that is put on their path, and what they leave behind is collected. */
#include "cli/run/run.h"

#include "cli/filter.h"
#include "cli/spool.h"
#include "record/json.h"

#include <glob.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define SETTINGS "ATDB_JAX"
#define FOLDERS_MARK "-jax-"
#define SCOPE_START "jaxlib="

enum { IMPORT_WAIT_MS = 10000 };

__asm__(".pushsection .rodata\n"
        "atdb_jax_plugin:\n"
        ".incbin \"src/cli/run/jax_plugin.py\"\n"
        ".byte 0\n"
        ".popsection");
extern const char atdb_jax_plugin[] __attribute__((visibility("hidden")));

/* The folder is named for the plugin's text, so runs of different releases do not meet. */
static atdb_status install_plugin(atdb_path *root, atdb_error *err)
{
    atdb_path folder;
    atdb_path file;
    size_t size = strlen(atdb_jax_plugin);
    atdb_hash hash = atdb_hash_of((atdb_bytes){(const uint8_t *)atdb_jax_plugin, size});
    ATDB_TRY(atdb_runtime_folder(true, &folder, err));
    ATDB_TRY(
        atdb_path_format(root, err, "%s/python-%.16s", folder.text, atdb_hash_format(&hash).text));
    ATDB_TRY(atdb_path_format(&folder, err, "%s/jax_plugins", root->text));
    ATDB_TRY(atdb_path_format(&file, err, "%s/atdb.py", folder.text));
    if (access(file.text, R_OK) == 0)
        return ATDB_OK;
    (void)mkdir(root->text, 0700); /* a failure shows when the file is written */
    (void)mkdir(folder.text, 0700);
    FILE *text = fmemopen((void *)atdb_jax_plugin, size, "r");
    if (!text)
        return atdb_fail_nomem(err);
    void (*before)(int) = signal(SIGXFSZ, SIG_IGN);
    atdb_status status = atdb_spool_publish(text, file.text, err);
    (void)signal(SIGXFSZ, before);
    fclose(text);
    return status;
}

/* How the path of each process's folder begins; its process id follows. XLA fails a compilation
 * whose dump it cannot write, so this is not in the runtime folder, which goes at logout. Neither
 * XLA_FLAGS nor glob() could take every name that $TMPDIR may have. */
static atdb_status name_folders(const atdb_run *run, atdb_path *out, atdb_error *err)
{
    const char *parent = getenv("TMPDIR");
    if (!parent || *parent != '/' || strpbrk(parent, " \t\n\"'\\*?["))
        parent = "/tmp";
    return atdb_path_format(out, err, "%s/%s" FOLDERS_MARK, parent, run->name);
}

/* The job may change its folder, so a file's path is made absolute. */
static void add_flag(json_t *command, const char *flag, const char *lead, const char *value)
{
    atdb_path real;
    if (!value)
        return;
    size_t length = lead ? strlen(lead) : 0;
    bool is_path = lead && strncmp(value, lead, length) == 0 && realpath(value + length, real.text);
    json_array_append_new(
        command, json_sprintf("%s=%s%s", flag, is_path ? lead : "", is_path ? real.text : value));
}

static char *describe(const atdb_run *run)
{
    const char *const *given = run->cli->given;
    atdb_path program;
    atdb_path folders;
    if (!realpath("/proc/self/exe", program.text) || name_folders(run, &folders, NULL) != ATDB_OK)
        return NULL;
    json_t *command = json_pack("[s]", program.text);
    add_flag(command, "--server", "unix:", given[ATDB_OPT_SERVER]);
    add_flag(command, "--token-file", "", given[ATDB_OPT_TOKEN_FILE]);
    json_t *settings = json_pack("{s:o, s:s, s:b}", "command", command, "folders", folders.text,
                                 "quiet", given[ATDB_OPT_QUIET] || given[ATDB_OPT_JSON]);
    char *text = settings ? atdb_json_dump(settings, JSON_COMPACT) : NULL;
    json_decref(settings);
    return text;
}

void atdb_run_offer_jax(const atdb_run *run)
{
    atdb_path root;
    unsetenv(SETTINGS);
    if (run->has_map || install_plugin(&root, NULL) != ATDB_OK || strchr(root.text, ':'))
        return;
    const char *theirs = getenv("PYTHONPATH");
    char *settings = describe(run);
    char *path = NULL;
    theirs = theirs ? theirs : "";
    if (settings && setenv(SETTINGS, settings, 1) == 0 && !strstr(theirs, root.text) &&
        asprintf(&path, "%s%s%s", theirs, *theirs ? ":" : "", root.text) >= 0) {
        setenv("PYTHONPATH", path, 1);
        free(path);
    }
    free(settings);
}

/* A dump is named for its scope. One that was cut short is refused, and that is the end of it. */
static void import_dump(atdb_run *run, char *path)
{
    char *scope = strrchr(path, '/') + 1;
    char *suffix = strrchr(scope, '.');
    FILE *file =
        suffix && strncmp(scope, SCOPE_START, strlen(SCOPE_START)) == 0 ? fopen(path, "re") : NULL;
    if (!file)
        return;
    atdb_path route = {"/v1/import?format=xla"};
    *suffix = '\0';
    if (atdb_cli_query_add(&route, "scope", scope, NULL) == ATDB_OK)
        atdb_link_upload(&run->link, route.text, file, IMPORT_WAIT_MS);
    *suffix = '.';
    fclose(file);
}

static void collect_folder(atdb_run *run, const char *folder)
{
    atdb_path pattern;
    glob_t files = {0};
    struct stat info;
    long pid = strtol(strstr(strrchr(folder, '/'), FOLDERS_MARK) + strlen(FOLDERS_MARK), NULL, 10);
    if (lstat(folder, &info) != 0 || !S_ISDIR(info.st_mode) || info.st_uid != geteuid() ||
        !atdb_process_has_ended((pid_t)pid) ||
        atdb_path_format(&pattern, NULL, "%s/*", folder) != ATDB_OK)
        return;
    glob(pattern.text, GLOB_PERIOD, NULL, &files);
    for (size_t i = 0; i < files.gl_pathc; i++) {
        import_dump(run, files.gl_pathv[i]);
        unlink(files.gl_pathv[i]);
    }
    globfree(&files);
    rmdir(folder);
}

/* The caller's to globfree(). */
static glob_t find_folders(const atdb_run *run)
{
    atdb_path start;
    atdb_path pattern;
    glob_t folders = {0};
    if (name_folders(run, &start, NULL) == ATDB_OK &&
        atdb_path_format(&pattern, NULL, "%s*", start.text) == ATDB_OK)
        glob(pattern.text, 0, NULL, &folders);
    return folders;
}

bool atdb_run_had_jax(const atdb_run *run)
{
    glob_t folders = find_folders(run);
    bool any = folders.gl_pathc > 0;
    globfree(&folders);
    return any;
}

void atdb_run_collect_jax(atdb_run *run)
{
    glob_t folders = find_folders(run);
    for (size_t i = 0; i < folders.gl_pathc; i++)
        collect_folder(run, folders.gl_pathv[i]);
    globfree(&folders);
}
