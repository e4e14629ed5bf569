/* Telling a run's user that the library gets some of its problems wrong. */
#ifndef ATDB_RUN_WRONG_DEFAULTS_H
#define ATDB_RUN_WRONG_DEFAULTS_H

#include <jansson.h>

#include "run/run.h"

/* On standard error, even in a quiet run. */
void atdb_run_say_wrong_defaults(const atdb_run *run);

/* An array that describes them, and is the caller's to release. */
json_t *atdb_run_wrong_defaults_json(const atdb_run *run);

/* For --json, what --tune finds once the summary is out. The reason may be NULL. */
void atdb_run_print_late_finding(const atdb_record *record, const char *why_not_stored);

#endif
