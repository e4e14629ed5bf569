/* The map that --record writes. */
#ifndef ATDB_CLI_RUN_RECORDING_H
#define ATDB_CLI_RUN_RECORDING_H

#include "cli/run/answers.h"

/* Whether a map could be saved there, as far as can be told without touching it. `source` is the
 * map that the job runs from, or NULL. */
atdb_status atdb_recording_check(const char *path, const char *source, atdb_error *err);

/* Replaces the file with the results and plans that the job has used. Equal ones make equal files.
 * A job that has asked for nothing, as one that failed to start, leaves an earlier recording be. */
atdb_status atdb_recording_save(const atdb_answers *answers, const char *path, atdb_error *err);

#endif
