/* Tuning here, with a worker of our own, for a daemon that lacks the GPU or the libraries. */
#ifndef ATDB_CLI_LOCAL_H
#define ATDB_CLI_LOCAL_H

#include "cli/jobs.h"

/* Uploads each result as it comes, and describes the outcome as one ended job. A group that is only
 * checked must be of misses, which it marks, and each wrong one is said on standard error. For
 * misses, ATDB_MISS says that their device or versions are not those here. */
atdb_status atdb_local_tune(atdb_cli *cli, const atdb_group *group, atdb_jobs *out,
                            atdb_error *err);

#endif
