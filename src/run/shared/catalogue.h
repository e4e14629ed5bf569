/* Which plans and artifacts the shared folder has for jobs. Finding that out reads them all, so it
 * is for commands, and not for jobs. */
#ifndef ATDB_RUN_SHARED_CATALOGUE_H
#define ATDB_RUN_SHARED_CATALOGUE_H

#include "problem/device.h"
#include "record/filter.h"
#include "run/shared/packs.h"

typedef struct atdb_catalogue_item {
    atdb_identifier device;
    atdb_kind kind;
    atdb_hash hash; /* an artifact's is the one that it has with this user as its writer */
    atdb_packed packed;
} atdb_catalogue_item;

/* In order of device, kind and hash. The caller frees `items`, whatever happens. */
typedef struct atdb_catalogue {
    atdb_catalogue_item *items;
    size_t count, capacity;
} atdb_catalogue;

/* Those that pass the filter. One that is damaged is passed over. */
atdb_status atdb_catalogue_make(atdb_packs *packs, const atdb_filter *filter, atdb_catalogue *out,
                                atdb_error *err);

/* NULL if it has none. */
const atdb_catalogue_item *atdb_catalogue_find(const atdb_catalogue *catalogue, const char *device,
                                               atdb_kind kind, const atdb_hash *hash);

/* A plan, artifact or chunk, in the arena. An artifact gets this user as its writer. ATDB_ERR_BUSY
 * if it has left the folder since it was found. */
atdb_status atdb_catalogue_read(atdb_packs *packs, atdb_packed packed, atdb_arena *arena,
                                atdb_record *out, atdb_error *err);

#endif
