/* Who may do what. A caller has the greater of the rights that its address and its token give. */
#ifndef ATDB_SERVER_HTTP_ACCESS_H
#define ATDB_SERVER_HTTP_ACCESS_H

#include "record/artifact.h"
#include "server/http/listener.h"
#include "server/options.h"

#include <stdatomic.h>
#include <sys/types.h>

/* Each includes those before it. */
typedef enum atdb_right {
    ATDB_MAY_PING,
    ATDB_MAY_READ,   /* a reader's token */
    ATDB_MAY_TUNE,   /* without a token file, anyone on loopback or a Unix socket */
    ATDB_MAY_WRITE,  /* a contributor's token */
    ATDB_MAY_DELETE, /* an admin's token; our own user or the write group on a Unix socket */
} atdb_right;

typedef struct atdb_access {
    struct atdb_token *tokens; /* NULL if there is no token file */
    const char *group_name;    /* NULL if there is no write group */
    gid_t group;
    const char *socket;               /* a unix: endpoint to suggest to those refused, or NULL */
    atomic_bool has_dashboard_secret; /* guards the next */
    atdb_hash_text dashboard_secret;  /* a token that may read and tune */
} atdb_access;

typedef struct atdb_caller {
    atdb_reach reach;
    int fd;
    const char *authorization; /* the header, or NULL */
} atdb_caller;

/* Allocates in the arena. No message ever holds a token. */
atdb_status atdb_access_load(const atdb_options *options, atdb_arena *arena, atdb_access *out,
                             atdb_error *err);

/* ATDB_ERR_DENIED, saying what to do instead. `*unauthenticated` is then set if what is wrong is a
 * missing or unknown token. */
atdb_status atdb_access_check(const atdb_access *access, const atdb_caller *caller,
                              atdb_right needed, bool *unauthenticated, atdb_error *err);

/* The name that its artifacts are kept under: its user id if its Unix socket lets it write, else
 * its token. Empty for a caller who has neither. */
atdb_writer atdb_caller_writer(const atdb_access *access, const atdb_caller *caller);

/* Whether it has a token or may write, and so is more than any user of the host. An artifact holds
 * a model's code, so only such a caller gets its content. */
bool atdb_caller_is_known(const atdb_access *access, const atdb_caller *caller);

/* Whether it is the daemon's own user or has an admin's token, and so may speak for any writer. */
bool atdb_caller_is_admin(const atdb_access *access, const atdb_caller *caller);

/* Whether it is this daemon's own user, on a Unix socket. */
bool atdb_caller_is_owner(const atdb_caller *caller);

#endif
