/* Having the library's picks for misses checked, ahead of their tuning. */
#ifndef ATDB_CLI_CHECKS_H
#define ATDB_CLI_CHECKS_H

#include "cli/missed.h"

/* Checks the single misses that have not been checked yet, and empties the list. That is done by
 * the daemon or, if `is_local`, by a worker of our own. Each wrong one is said on standard error,
 * and so is a failure to check. */
atdb_status atdb_check_misses(atdb_cli *cli, Atdb__MissList *misses, bool is_local,
                              bool follows_job, atdb_error *err);

#endif
