/* The shared folder's reports of runs, one in each file. A container's daemon ends with it, so this
 * is how a dashboard elsewhere comes to show them. */
#ifndef ATDB_RUN_SHARED_REPORTS_H
#define ATDB_RUN_SHARED_REPORTS_H

#include "client/http.h"
#include "run/shared/folder.h"
#include "watch.pb-c.h"

/* Adds one, and removes those that are older than a daemon would keep. */
atdb_status atdb_shared_reports_add(const atdb_shared_options *shared,
                                    const Atdb__RunReport *report, atdb_error *err);

/* Gives them to the daemon, which keeps each once. */
atdb_status atdb_shared_reports_pull(const atdb_shared_options *shared, atdb_http *daemon,
                                     atdb_error *err);

#endif
