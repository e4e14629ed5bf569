/* The shared folder's packs together. Of two copies of a record, that in the newer pack counts.
 * At the cap the oldest packs go. A run writes out again what it has used of the older half, so
 * what goes is what has been longest unused.
 *
 * One thread at a time may change the set, while others find and read in it. */
#ifndef ATDB_RUN_SHARED_PACKS_H
#define ATDB_RUN_SHARED_PACKS_H

#include <pthread.h>
#include <stdatomic.h>

#include "client/http.h"
#include "problem/device.h"
#include "record/filter.h"
#include "run/shared/pack.h"
#include "run/shared/passed_over.h"

typedef struct atdb_pack {
    atdb_shared_file file;
    atdb_pack_index index;
    atomic_int fd; /* -1 until a record is read */
    bool is_old;
    atomic_bool is_damaged;
    size_t rank; /* in the latest listing, from 1; 0 if it has gone */
    struct atdb_pack *next;
} atdb_pack;

/* Begins as ATDB_PACKS(). Packs stay until it is freed. */
typedef struct atdb_packs {
    const atdb_shared_options *shared;
    pthread_mutex_t mutex;
    atdb_pack *all;
    atdb_passed_over unread; /* in the latest listing */
} atdb_packs;

#define ATDB_PACKS(options) ((atdb_packs){(options), .mutex = PTHREAD_MUTEX_INITIALIZER})

atdb_status atdb_packs_refresh(atdb_packs *packs, atdb_error *err);
void atdb_packs_free(atdb_packs *packs);

/* The packs that are untrusted or unreadable, or that reading has shown to be damaged. */
atdb_passed_over atdb_packs_passed_over(atdb_packs *packs);

typedef struct atdb_packed {
    atdb_pack *pack;
    const atdb_pack_entry *entry; /* NULL if no pack has it */
    bool needs_new_copy;          /* its pack is old or damaged */
} atdb_packed;

/* It touches no file. */
atdb_packed atdb_packs_find(atdb_packs *packs, const atdb_hash *id);
/* Whether another user's pack that only --trust lets us read has it, or had it. It takes no lock,
 * so only the thread that refreshes the packs may call it. */
bool atdb_packs_have_from_outsider(atdb_packs *packs, const atdb_hash *id);
/* Whether `held` is the deletion of a block of plans that has since been built anew, as `record`.
 * Hosts' clocks may differ, but then only a block that is nearly as new comes back. */
bool atdb_packed_is_rebuilt(atdb_packed held, const Atdb__Record *record);
/* Whether the entry is one that jobs get, and not a part of one or an outdated copy. */
bool atdb_packs_is_current(atdb_packs *packs, const atdb_pack_entry *entry);
/* As atdb_pack_read(). */
atdb_status atdb_packs_read(const atdb_packs *packs, atdb_packed packed, uint8_t *out,
                            atdb_error *err);

/* As atdb_pack_write(), and the new pack will count as newer than the one that has the record now,
 * whatever the hosts' clocks say. */
atdb_status atdb_packs_write(atdb_packs *packs, atdb_pack_writer *writer, const atdb_hash *id,
                             atdb_kind kind, atdb_bytes record, atdb_error *err);

/* Removes the oldest, as far as this user may, until the rest are within the cap. */
atdb_status atdb_packs_trim(atdb_packs *packs, atdb_error *err);

/* compaction.c: merges this user's small packs, if they are many. */
atdb_status atdb_packs_compact(atdb_packs *packs, atdb_error *err);

/* deletion.c: deletes the plans and artifacts that pass the filter and, if `hash_count` is not 0,
 * have one of the hashes, as catalogue.h gives them. */
typedef struct atdb_pack_deletion {
    atdb_filter filter;
    const char *const *hashes;
    size_t hash_count;
    bool dry_run;
    uint64_t count;             /* so far */
    atdb_identifier devices[2]; /* the first and last of those */
} atdb_pack_deletion;

atdb_status atdb_packs_delete(atdb_packs *packs, atdb_pack_deletion *deletion, atdb_error *err);

/* push.c: adds a pack of the daemon's plans that the folder lacks. */
atdb_status atdb_packs_push(atdb_packs *packs, atdb_http *daemon, atdb_error *err);

/* import.c: does to the folder's plans and artifacts what `atdb import` has done to the daemon's.
 * The file is a regular one, in one of our formats. */
typedef struct atdb_pack_import {
    bool trust_plans, restore, deletions;
    uint64_t stay_deleted; /* so far */
} atdb_pack_import;

atdb_status atdb_packs_import(atdb_packs *packs, FILE *file, atdb_pack_import *terms,
                              atdb_error *err);

#endif
