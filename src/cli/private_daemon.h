/* The daemon that atdb starts for a user who has no other. Its folder, on a local disk, holds its
 * store, its socket, its log, the lock that it is started under and, from `atdb stop` until its
 * next start, an empty file that says so. */
#ifndef ATDB_CLI_PRIVATE_DAEMON_H
#define ATDB_CLI_PRIVATE_DAEMON_H

#include "base/paths.h"

#include <stdint.h>
#include <sys/socket.h>

/* Names the folder; no daemon but the one in it is then looked for. */
#define ATDB_ENV_PRIVATE_DIR "ATDB_PRIVATE_DIR"

/* That one, else the first of $XDG_STATE_HOME/atdb (~/.local/state/atdb), /var/tmp/atdb-UID and
 * /tmp/atdb-UID that is local and ours. ATDB_MISS if there is none, and `create` is false. */
atdb_status atdb_private_folder(bool create, atdb_path *out, atdb_error *err);

/* Where to find a daemon when none is named: one that is running, else the private one, which is
 * started. ATDB_MISS if that has no store yet, and `create` is false. */
atdb_status atdb_daemon_discover(bool create, atdb_path *endpoint, atdb_error *err);

/* The private one, whatever others there are. */
atdb_status atdb_private_start(atdb_path *endpoint, atdb_error *err);

bool atdb_private_is_running(void);

/* Whether that is where the private daemon listens. */
bool atdb_private_is_at(const atdb_path *endpoint);

typedef struct atdb_stopped {
    pid_t pid;       /* 0 if none was running */
    atdb_path store; /* empty if there is none */
} atdb_stopped;

/* Stops the private daemon if it runs, and waits until it has let go of its store and sockets. */
atdb_status atdb_private_stop(uint64_t timeout_ms, atdb_stopped *out, atdb_error *err);

/* Whether it has been stopped that way, and not started since. */
bool atdb_private_was_stopped(void);

/* Whether anything listens at "unix:PATH". If so, `who` is that process; its pid is 0 if it is in
 * another namespace or too busy to tell. */
bool atdb_socket_listener(const atdb_path *endpoint, struct ucred *who);

#endif
