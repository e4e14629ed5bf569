/* Starting the daemon's parts, and stopping them in the opposite order. */
#ifndef ATDB_SERVER_LIFECYCLE_H
#define ATDB_SERVER_LIFECYCLE_H

#include "server/options.h"

/* Serves until `stop_fd` is readable or --idle-exit applies, then finishes what it has begun. */
atdb_status atdb_daemon_run(const atdb_options *options, int stop_fd, atdb_error *err);

#endif
