#include "server/http/access.h"

#include "base/names.h"
#include "record/key.h"
#include "server/log.h"

#include <ctype.h>
#include <errno.h>
#include <grp.h>
#include <nettle/memops.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#define SHORTEST_TOKEN 16
#define MOST_PEER_GROUPS 1024
#define BLANKS " \t\r\n"

/* Only the digest is kept, which also makes every comparison the same length. */
typedef struct atdb_token {
    atdb_hash digest;
    atdb_right right;
    struct atdb_token *next;
} atdb_token;

static const char *const role_of[] = {
    [ATDB_MAY_READ] = "reader", [ATDB_MAY_WRITE] = "contributor", [ATDB_MAY_DELETE] = "admin"};

static atdb_hash digest_of(const char *token)
{
    return atdb_hash_of((atdb_bytes){(const uint8_t *)token, strcspn(token, BLANKS)});
}

/* ATDB_MAY_PING for a token that we do not have. */
static atdb_right token_right(const atdb_access *access, const char *token)
{
    atdb_hash digest = digest_of(token);
    atdb_right right = ATDB_MAY_PING;
    for (const atdb_token *known = access->tokens; known; known = known->next)
        if (memeql_sec(&digest, &known->digest, sizeof digest))
            right = known->right;
    return right;
}

static bool fits_a_header(const char *token)
{
    while (isgraph((unsigned char)*token))
        token++;
    return !*token;
}

static atdb_status add_token(char *line, atdb_arena *arena, atdb_access *access, atdb_error *err)
{
    char *rest = NULL;
    const char *role = strtok_r(line, BLANKS, &rest);
    if (!role || *role == '#')
        return ATDB_OK;
    const char *secret = strtok_r(NULL, BLANKS, &rest);
    const char *more = strtok_r(NULL, BLANKS, &rest);
    uint32_t right = 0;
    if (!secret || (more && *more != '#') ||
        atdb_name_parse(&(atdb_names){role_of, ATDB_COUNT(role_of)}, role, "", &right, NULL))
        return atdb_fail(err, ATDB_ERR_INVALID,
                         "expected reader, contributor or admin, and then a token");
    if (strlen(secret) < SHORTEST_TOKEN || !fits_a_header(secret))
        return atdb_fail(
            err, ATDB_ERR_INVALID,
            "a token has at least %d ASCII characters; `openssl rand -hex 24` makes one",
            SHORTEST_TOKEN);
    if (token_right(access, secret) != ATDB_MAY_PING)
        return atdb_fail(err, ATDB_ERR_INVALID, "an earlier line has the same token");
    atdb_token *token = atdb_arena_alloc(arena, 1, sizeof *token);
    if (!token)
        return atdb_fail_nomem(err);
    *token = (atdb_token){digest_of(secret), (atdb_right)right, access->tokens};
    access->tokens = token;
    return ATDB_OK;
}

static atdb_status load_tokens(const char *path, atdb_arena *arena, atdb_access *access,
                               atdb_error *err)
{
    FILE *file = fopen(path, "re");
    if (!file)
        return atdb_fail(err, ATDB_ERR_IO, "the token file %s: %s", path, strerror(errno));
    atdb_status status = ATDB_OK;
    char *line = NULL;
    size_t capacity = 0;
    for (unsigned number = 1; status == ATDB_OK && getline(&line, &capacity, file) > 0; number++) {
        bool has_bom = strncmp(line, "\xef\xbb\xbf", 3) == 0;
        if ((status = add_token(line + (has_bom ? 3 : 0), arena, access, err)) != ATDB_OK)
            atdb_error_prefix(err, "%s:%u", path, number);
    }
    if (status == ATDB_OK && ferror(file))
        status = atdb_fail(err, ATDB_ERR_IO, "the token file %s: %s", path, strerror(errno));
    free(line);
    fclose(file);
    if (status == ATDB_OK && !access->tokens)
        return atdb_fail(err, ATDB_ERR_INVALID, "the token file %s holds no tokens", path);
    struct stat info;
    if (status == ATDB_OK && stat(path, &info) == 0 && (info.st_mode & S_IROTH))
        atdb_log(ATDB_WARNING, "secret_readable",
                 "every user can read the token file %s; chmod o-r it", path);
    return status;
}

static atdb_status find_group(const char *name, atdb_access *access, atdb_error *err)
{
    const struct group *group = getgrnam(name);
    char *end = NULL;
    unsigned long number = strtoul(name, &end, 10);
    if (!group && (*end || !isdigit((unsigned char)*name) || number >= (gid_t)-1))
        return atdb_fail(err, ATDB_ERR_INVALID, "--write-group: there is no group '%s'", name);
    access->group = group ? group->gr_gid : (gid_t)number;
    access->group_name = name;
    return ATDB_OK;
}

atdb_status atdb_access_load(const atdb_options *options, atdb_arena *arena, atdb_access *out,
                             atdb_error *err)
{
    *out = (atdb_access){0};
    if (options->token_file)
        ATDB_TRY(load_tokens(options->token_file, arena, out, err));
    return options->write_group ? find_group(options->write_group, out, err) : ATDB_OK;
}

static bool get_credentials(const atdb_caller *caller, struct ucred *out)
{
    socklen_t size = sizeof *out;
    return caller->reach == ATDB_REACH_UNIX &&
           getsockopt(caller->fd, SOL_SOCKET, SO_PEERCRED, out, &size) == 0;
}

bool atdb_caller_is_owner(const atdb_caller *caller)
{
    struct ucred peer = {0};
    return get_credentials(caller, &peer) && peer.uid == geteuid();
}

static bool is_in_write_group(const atdb_access *access, const atdb_caller *caller)
{
    struct ucred peer = {0};
    if (!access->group_name || !get_credentials(caller, &peer))
        return false;
    gid_t groups[MOST_PEER_GROUPS] = {0};
    socklen_t size = sizeof groups;
    if (getsockopt(caller->fd, SOL_SOCKET, SO_PEERGROUPS, groups, &size) != 0)
        size = 0;
    bool found = peer.gid == access->group;
    for (size_t i = 0; i < size / sizeof *groups; i++)
        found |= groups[i] == access->group;
    return found;
}

static bool address_allows(const atdb_access *access, const atdb_caller *caller, atdb_right needed)
{
    if (needed <= ATDB_MAY_TUNE && !access->tokens)
        return caller->reach != ATDB_REACH_NETWORK;
    return atdb_caller_is_owner(caller) || is_in_write_group(access, caller);
}

static atdb_status refuse(const atdb_access *access, const atdb_caller *caller, atdb_right needed,
                          atdb_error *err)
{
    static const char *const deeds[] = {[ATDB_MAY_READ] = "reading",
                                        [ATDB_MAY_TUNE] = "tuning",
                                        [ATDB_MAY_WRITE] = "writing",
                                        [ATDB_MAY_DELETE] = "deleting"};
    const char *role = role_of[needed == ATDB_MAY_TUNE ? ATDB_MAY_WRITE : needed];
    char ways[600] = "";
    if (access->tokens)
        atdb_append(ways, sizeof ways,
                    "a token with the %s role%s (set ATDB_TOKEN, or send 'Authorization: Bearer "
                    "TOKEN'), or ",
                    role,
                    needed == ATDB_MAY_READ ? ", or contributor for a job to save its work" : "");
    atdb_append(ways, sizeof ways, "the daemon's own user%s%s on its Unix socket",
                access->group_name ? " or a member of group " : "",
                access->group_name ? access->group_name : "");
    if (caller->reach == ATDB_REACH_LOOPBACK && access->socket)
        atdb_append(ways, sizeof ways, " (atdb --server %s)", access->socket);
    else if (caller->reach == ATDB_REACH_LOOPBACK)
        atdb_append(ways, sizeof ways, " (start it with --listen unix:PATH)");
    if (access->has_dashboard_secret && needed <= ATDB_MAY_TUNE)
        atdb_append(ways, sizeof ways, ", or the address that `atdb dashboard` prints");
    else if (!access->tokens)
        atdb_append(ways, sizeof ways, ", or a token if it is started with --token-file");
    return atdb_fail(
        err, ATDB_ERR_DENIED, "%s%s needs %s", deeds[needed],
        needed <= ATDB_MAY_TUNE && caller->reach == ATDB_REACH_NETWORK ? " over the network" : "",
        ways);
}

/* Empty if it sent none. */
static const char *bearer_token(const atdb_caller *caller)
{
    const char *header = caller->authorization;
    return header && strncasecmp(header, "Bearer ", 7) == 0 ? header + 7 + strspn(header + 7, " ")
                                                            : "";
}

atdb_writer atdb_caller_writer(const atdb_access *access, const atdb_caller *caller)
{
    const char *token = bearer_token(caller);
    struct ucred peer = {0};
    atdb_writer writer = {""};
    if (token_right(access, token) != ATDB_MAY_PING &&
        !address_allows(access, caller, ATDB_MAY_WRITE)) {
        const atdb_hash digest = digest_of(token);
        snprintf(writer.text, sizeof writer.text, "token:%.16s", atdb_hash_format(&digest).text);
    } else if (get_credentials(caller, &peer)) {
        writer = atdb_writer_of_user(peer.uid);
    }
    return writer;
}

bool atdb_caller_is_known(const atdb_access *access, const atdb_caller *caller)
{
    return token_right(access, bearer_token(caller)) != ATDB_MAY_PING ||
           address_allows(access, caller, ATDB_MAY_WRITE);
}

bool atdb_caller_is_admin(const atdb_access *access, const atdb_caller *caller)
{
    return atdb_caller_is_owner(caller) ||
           token_right(access, bearer_token(caller)) == ATDB_MAY_DELETE;
}

static bool has_dashboard_secret(const atdb_access *access, const atdb_caller *caller)
{
    if (!access->has_dashboard_secret || !caller->authorization)
        return false;
    const atdb_hash digests[] = {digest_of(bearer_token(caller)),
                                 digest_of(access->dashboard_secret.text)};
    return memeql_sec(&digests[0], &digests[1], sizeof *digests);
}

atdb_status atdb_access_check(const atdb_access *access, const atdb_caller *caller,
                              atdb_right needed, bool *unauthenticated, atdb_error *err)
{
    if (needed == ATDB_MAY_PING ||
        (needed <= ATDB_MAY_TUNE && has_dashboard_secret(access, caller)))
        return ATDB_OK;
    /* With no token file, a token is one meant for some other daemon, and is no reason to fail. */
    const char *header = access->tokens ? caller->authorization : NULL;
    const atdb_right granted = header ? token_right(access, bearer_token(caller)) : ATDB_MAY_PING;
    if (header && granted == ATDB_MAY_PING) {
        *unauthenticated = true;
        return atdb_fail(err, ATDB_ERR_DENIED,
                         "the bearer token is not in this daemon's token file; check ATDB_TOKEN");
    }
    if (granted >= needed || address_allows(access, caller, needed))
        return ATDB_OK;
    *unauthenticated = access->tokens && !header;
    return refuse(access, caller, needed, err);
}
