/* The shared folder of --shared-dir, as files. A file appears whole, by rename, under a name that
 * is never used again, and never changes. So any number of hosts can use the folder without locks.
 * Any of these functions may hang with the mount. */
#ifndef ATDB_RUN_SHARED_FOLDER_H
#define ATDB_RUN_SHARED_FOLDER_H

#include <stdio.h>
#include <sys/stat.h>

#include "base/paths.h"
#include "run/trust.h"

typedef struct atdb_shared_options {
    const char *path; /* NULL if there is no shared folder */
    uint64_t cap_bytes;
    const atdb_trust *trust;
} atdb_shared_options;

#define ATDB_DEFAULT_SHARED_BYTES (UINT64_C(16) << 30)

/* More of one user's files than this are merged. */
#define ATDB_MOST_LOOSE_FILES 16

/* A file that has gone since it was listed was merged into one that a new listing has. A reader
 * that finds so lists the folder again, up to this many times in all. */
#define ATDB_MOST_LISTINGS 4

typedef struct atdb_shared_name {
    char text[48];
} atdb_shared_name;

typedef struct atdb_shared_file {
    atdb_shared_name name;
    uint64_t bytes;
    struct timespec written;
    uid_t owner;
    bool trusted;
    bool is_outsiders; /* not this user's, root's or the team's, so only --trust can vouch for it */

    /* For saying why it is not trusted. */
    bool stat_failed; /* so only its name is known */
    bool is_unreadable, others_can_change;
    bool is_teams;    /* the team may be another's */
    bool is_remapped; /* the mount has been seen to give our files to its owner, who is not us */
} atdb_shared_file;

/* Newest first. The caller frees `items`. */
typedef struct atdb_shared_files {
    atdb_shared_file *items;
    size_t count, capacity;
} atdb_shared_files;

/* The files with that suffix. It creates the folder if need be, and clears away the drafts of
 * writers that were killed. */
atdb_status atdb_shared_list(const atdb_shared_options *shared, const char *suffix,
                             atdb_shared_files *out, atdb_error *err);

/* The user who owns the files that we write. That is not ours where the mount maps ids, as NFS
 * does with root's. Until we have written a file, it finds out by creating an empty draft. */
uid_t atdb_shared_own_user(const atdb_shared_options *shared);

/* Whether the file counts towards the folder's caps. Ours do, even if they are not trusted. A
 * stranger's do not, or they could push out all of ours. */
bool atdb_shared_counts_to_limits(const atdb_shared_options *shared, const atdb_shared_file *file);

/* Leaves only those that this user may merge: its own, and trusted. */
void atdb_shared_keep_own(const atdb_shared_options *shared, atdb_shared_files *files);

/* ATDB_MISS if it has gone, or is not to be trusted. */
atdb_status atdb_shared_open(const atdb_shared_options *shared, const atdb_shared_name *name,
                             FILE **out, atdb_error *err);

/* `status` is that of reading it. A failure becomes ATDB_MISS if the file has gone, since on NFS
 * that ends the reading of an open one. */
atdb_status atdb_shared_close(const atdb_shared_options *shared, const atdb_shared_name *name,
                              FILE *file, atdb_status status);

/* Whether it is now gone. */
bool atdb_shared_remove(const atdb_shared_options *shared, const atdb_shared_name *name);

typedef struct atdb_draft {
    FILE *file; /* NULL until it is begun */
    atdb_path path;
    struct timespec written; /* that it is to have; zeroes for now */
    struct timespec follows; /* the latest time of the files that it must be newer than */
} atdb_draft;

/* One that merges files is named after the newest of them, and takes its time. It is ATDB_MISS if
 * another process has begun the same, which only spares work. */
atdb_status atdb_draft_begin(const atdb_shared_options *shared, const atdb_shared_file *merges,
                             atdb_draft *out, atdb_error *err);
/* Makes sure that the draft, which must be begun, is dated after that file. Writing it later is not
 * enough: Lustre takes a file's time from its writer's clock, and in whole seconds. */
void atdb_draft_follow(atdb_draft *draft, const atdb_shared_file *file);
/* Publishes the draft if `status` is ATDB_OK, and else removes it. Gives the first failure. */
atdb_status atdb_draft_end(const atdb_shared_options *shared, atdb_draft *draft, const char *suffix,
                           atdb_status status, atdb_error *err);

#endif
