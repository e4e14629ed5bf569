/* Without a finding of a wrong default, a ban or an alias, a job may run a kernel that is wrong,
 * and a job does not wait long for the shared folder. So those records also have copies in small
 * maps of their own, which can be read first. */
#ifndef ATDB_RUN_SHARED_URGENT_H
#define ATDB_RUN_SHARED_URGENT_H

#include "run/shared/folder.h"

#define ATDB_URGENT_SUFFIX ".urgent"

/* Writes them all to `map`. */
atdb_status atdb_shared_urgent_read(const atdb_shared_options *shared, FILE *map, uint64_t *count,
                                    atdb_error *err);

/* Adds those of the map `news`, and its deletions of earlier ones. */
atdb_status atdb_shared_urgent_add(const atdb_shared_options *shared, FILE *news, atdb_error *err);

#endif
