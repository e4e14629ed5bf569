#include "tests/support/proc.h"

#include "tests/support/check.h"
#include "tests/support/program.h"

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

uint64_t test_proc_number(const char *folder, const char *file, const char *name)
{
    char line[256];
    uint64_t number = UINT64_MAX;
    snprintf(line, sizeof line, "%s/%s", folder, file);
    FILE *stream = fopen(line, "re");
    while (stream && fgets(line, sizeof line, stream))
        if (strncmp(line, name, strlen(name)) == 0)
            number = strtoull(line + strlen(name), NULL, 10);
    if (stream)
        fclose(stream);
    return number;
}

long test_heap_kib(pid_t pid)
{
    char folder[32];
    snprintf(folder, sizeof folder, "/proc/%d", (int)pid);
    const uint64_t kib = test_proc_number(folder, "status", "RssAnon:");
    return kib == UINT64_MAX ? 0 : (long)kib;
}

void test_suspend(pid_t pid)
{
    char folder[32];
    snprintf(folder, sizeof folder, "/proc/%d", (int)pid);
    require(kill(pid, SIGSTOP) == 0);
    for (unsigned long deadline_ms = 0;
         test_proc_number(folder, "status", "State:\tT") == UINT64_MAX;)
        test_keep_waiting(&deadline_ms, "the process to stop");
}
