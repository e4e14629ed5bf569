/* The shared folder's marks of problems whose library pick was checked and is right. A container's
 * daemon forgets them, and they would use up the budget of each `atdb run --tune` anew.
 *
 * A file is a row of hashes, newest first, one for each device, key and call. A damaged one matches
 * nothing, so its problem is only checked again. */
#ifndef ATDB_RUN_SHARED_CHECKS_H
#define ATDB_RUN_SHARED_CHECKS_H

#include "api.pb-c.h"
#include "run/shared/folder.h"

/* Sets `checked` of each miss that has passed for all of its calls. */
atdb_status atdb_shared_checks_recall(const atdb_shared_options *shared,
                                      const Atdb__MissList *misses, atdb_error *err);

/* Adds the misses that are `checked`, in one file that takes the place of this user's others. */
atdb_status atdb_shared_checks_add(const atdb_shared_options *shared, const Atdb__MissList *misses,
                                   atdb_error *err);

#endif
