/* Frozen maps: the one that --map runs from, and the one that --record writes. */
#ifndef ATDB_CLI_RUN_FROZEN_H
#define ATDB_CLI_RUN_FROZEN_H

#include "cli/run/answers.h"

/* Begins zeroed. Once loaded it never changes, so any thread may read it. */
typedef struct atdb_frozen {
    atdb_arena arena;
    void *index;        /* tsearch() */
    struct filed *bans; /* those of its records that are of that kind */
    size_t ban_count;
} atdb_frozen;

/* Reads and checks the whole file. The map is to be freed whatever this returns. */
atdb_status atdb_frozen_load(atdb_frozen *map, const char *path, atdb_error *err);
void atdb_frozen_free(atdb_frozen *map);

/* The record as a daemon would serve it, through aliases and bans, in the arena; ATDB_MISS if there
 * is none. */
atdb_status atdb_frozen_find(const atdb_frozen *map, atdb_arena *arena, const char *device,
                             const atdb_key *key, Atdb__Record **out, atdb_error *err);

/* Whether a map could be saved there, as far as can be told without touching it. */
atdb_status atdb_frozen_check_destination(const char *path, atdb_error *err);

/* Replaces the file with the results and plans that the job has used. Equal ones make equal files.
 * A job that has asked for nothing, as one that failed to start, leaves an earlier recording be. */
atdb_status atdb_frozen_save(const atdb_answers *answers, const char *path, atdb_error *err);

#endif
