/* The daemon's list of what jobs ran untuned. */
#ifndef ATDB_CLI_MISSED_H
#define ATDB_CLI_MISSED_H

#include "api.pb-c.h"
#include "cli/cli.h"

/* Costliest first, in cli->arena; only those whose device contains --device, if that is given. */
atdb_status atdb_missed_fetch(atdb_cli *cli, Atdb__MissList **out, atdb_error *err);

/* The same with each size by itself, and with those that are only checked. */
atdb_status atdb_missed_fetch_singly(atdb_cli *cli, Atdb__MissList **out, atdb_error *err);

/* For a command that has found none. With a shared folder, users may expect other hosts'. */
void atdb_missed_say_none_are_shared(const atdb_cli *cli);

atdb_status atdb_missed_item(const Atdb__MissedProblem *miss, atdb_list_item *out, atdb_error *err);

/* Leaves only this user's, and those whose jobs did not say whose they were. Returns how many it
 * took out. */
size_t atdb_missed_keep_own(Atdb__MissList *misses);

/* Takes out those that would not repay tuning singly, and returns how many. */
size_t atdb_missed_drop_one_offs(Atdb__MissList *misses);

/* Problems that are tuned with one request. */
typedef struct atdb_group {
    atdb_list list;
    Atdb__MissedProblem *
        *misses;         /* beside the list's items, and all alike; NULL for a plain list */
    size_t block_count;  /* a group of plan blocks has only its misses, and an empty list */
    size_t request_size; /* with the other groups of the same command */
    bool check_only;     /* as in TuneOptions */
    /* For `atdb run --tune`. */
    bool follows_job; /* so it keeps to the misses' GPUs, and the daemon keeps off them */
    double haste;     /* above 1, each problem's time is divided by it */
} atdb_group;

static inline size_t atdb_group_size(const atdb_group *group)
{
    return group->list.count + group->block_count;
}

/* NULL if the arena runs out. */
Atdb__Problem *atdb_group_problem(atdb_arena *arena, const atdb_group *group, size_t index);

/* Moves the first miss, and all with its device, versions and libraries, from `misses` to a group,
 * whose list is to be freed whatever this returns. Blocks of plans make groups of their own. */
atdb_status atdb_missed_take_group(atdb_arena *arena, Atdb__MissList *misses, atdb_group *out,
                                   atdb_error *err);

#endif
