/* Puts the start-up hook's folder first on PYTHONPATH, in Python's own processes only. The hook
 * then puts the variable back, since scripts test it and build on it. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "ipc/protocol.h"

/* Where src/run/python/sitecustomize.py finds the job's value; or ours, if it had none. */
#define JOBS_PATH "ATDB_RUN_PYTHONPATH"

__attribute__((weak)) void Py_Initialize(void);

__attribute__((constructor)) static void add_hook_to_path(void)
{
    const char *ours = Py_Initialize ? getenv(ATDB_ENV_PYTHON) : NULL;
    const char *theirs = getenv("PYTHONPATH");
    char *path = NULL;
    if (!ours || (theirs && strncmp(theirs, ours, strlen(ours)) == 0 && getenv(JOBS_PATH)))
        return;
    if (asprintf(&path, "%s%s%s", ours, theirs && *theirs ? ":" : "", theirs ? theirs : "") < 0)
        return;
    if (setenv(JOBS_PATH, theirs ? theirs : ours, 1) == 0)
        setenv("PYTHONPATH", path, 1);
    free(path);
}
