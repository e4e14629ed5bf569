/* What /proc says of a job's processes. */
#include "cli/run/run.h"

#include <dirent.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>

static FILE *open_fact(pid_t pid, const char *name)
{
    char path[64];
    snprintf(path, sizeof path, "/proc/%d/%s", (int)pid, name);
    return fopen(path, "re");
}

bool atdb_process_has_ended(pid_t pid)
{
    char text[512];
    FILE *file = open_fact(pid, "stat");
    if (!file)
        return kill(pid, 0) != 0;
    text[fread(text, 1, sizeof text - 1, file)] = '\0';
    fclose(file);
    const char *after_name = strrchr(text, ')');
    return !after_name || strncmp(after_name, ") Z", 3) == 0;
}

static bool started_with(pid_t pid, const char *setting)
{
    FILE *file = open_fact(pid, "environ");
    char *entry = NULL;
    size_t room = 0;
    bool found = false;
    while (file && !found && getdelim(&entry, &room, '\0', file) > 0)
        found = strcmp(entry, setting) == 0;
    free(entry);
    if (file)
        fclose(file);
    return found;
}

pid_t atdb_run_find_process(const atdb_run *run, pid_t likely)
{
    char setting[sizeof ATDB_ENV_SOCKET + sizeof run->name];
    snprintf(setting, sizeof setting, ATDB_ENV_SOCKET "=%s", run->name);
    if (likely && started_with(likely, setting))
        return likely;
    DIR *all = opendir("/proc");
    pid_t found = 0;
    for (const struct dirent *entry; all && !found && (entry = readdir(all));) {
        pid_t pid = (pid_t)strtol(entry->d_name, NULL, 10);
        found = pid && pid != run->leader && started_with(pid, setting) ? pid : 0;
    }
    if (all)
        closedir(all);
    return found;
}
