#include "cli/private_daemon.h"

#include "base/clock.h"
#include "base/detach.h"
#include "cli/private_process.h"
#include "ipc/protocol.h"
#include "record/key.h"
#include "store/store.h"

#include <arpa/inet.h>
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <sys/wait.h>
#include <unistd.h>

#define UNIX_SCHEME "unix:"
#define IDLE_EXIT_SECONDS "3600"
#define STOPPED_FILE "stopped"
#define SOCKET_PATH_BYTES sizeof((struct sockaddr_un){0}.sun_path)

enum { START_MS = 20000, POLL_US = 2000, SECOND_TRY_US = 300000 };

static const char *setting(const char *name)
{
    const char *value = secure_getenv(name);
    return value && *value ? value : NULL;
}

static atdb_status check_folder(const char *path, atdb_error *err)
{
    struct stat info;
    if (lstat(path, &info) != 0)
        return atdb_fail(err, ATDB_MISS, "%s: %s", path, strerror(errno));
    /* A link of our own is the user's choice; anyone else's could lead anywhere. */
    if (info.st_uid != geteuid() || stat(path, &info) != 0 || info.st_uid != geteuid() ||
        !S_ISDIR(info.st_mode) || info.st_mode & 022)
        return atdb_fail(err, ATDB_ERR_DENIED,
                         "%s is not a folder that only this user can write to", path);
    if (access(path, W_OK) != 0)
        return atdb_fail(err, ATDB_ERR_DENIED, "%s: %s", path, strerror(errno));
    return atdb_store_check_place(path, err);
}

static atdb_status try_folder(const char *path, bool create, atdb_error *err)
{
    if (create)
        ATDB_TRY(atdb_make_folders(path, 0700, err));
    return check_folder(path, err);
}

static atdb_status named_folder(const char *name, bool create, atdb_path *out, atdb_error *err)
{
    atdb_path here = {""};
    if (*name != '/' && !getcwd(here.text, sizeof here.text))
        return atdb_fail(err, ATDB_ERR_IO, "finding the current folder: %s", strerror(errno));
    ATDB_TRY(atdb_path_format(out, err, "%s%s%s", here.text, *here.text ? "/" : "", name));
    atdb_status status = try_folder(out->text, create, err);
    if (status != ATDB_OK)
        atdb_error_prefix(err, ATDB_ENV_PRIVATE_DIR);
    return status;
}

atdb_status atdb_private_folder(bool create, atdb_path *out, atdb_error *err)
{
    if (setting(ATDB_ENV_PRIVATE_DIR))
        return named_folder(setting(ATDB_ENV_PRIVATE_DIR), create, out, err);
    const char *state = setting("XDG_STATE_HOME");
    const char *home = setting("HOME");
    atdb_path places[3] = {0};
    if (state && *state == '/')
        ATDB_TRY(atdb_path_format(&places[0], err, "%s/atdb", state));
    else if (home && *home == '/')
        ATDB_TRY(atdb_path_format(&places[0], err, "%s/.local/state/atdb", home));
    ATDB_TRY(atdb_path_format(&places[1], err, "/var/tmp/atdb-%u", (unsigned)geteuid()));
    ATDB_TRY(atdb_path_format(&places[2], err, "/tmp/atdb-%u", (unsigned)geteuid()));
    atdb_status status = ATDB_MISS;
    for (size_t i = !*places[0].text; status != ATDB_OK && i < ATDB_COUNT(places); i++) {
        *out = places[i];
        status = try_folder(out->text, create, err);
    }
    return status == ATDB_OK || create ? status : ATDB_MISS;
}

/* A daemon whose backlog is full is there too. */
static bool is_listening(const void *address, socklen_t size, struct ucred *who)
{
    int family = ((const struct sockaddr *)address)->sa_family;
    int fd = socket(family, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (fd < 0)
        return false;
    setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &(struct timeval){0, 200000}, sizeof(struct timeval));
    bool listening = connect(fd, address, size) == 0 || errno == EAGAIN;
    if (who && getsockopt(fd, SOL_SOCKET, SO_PEERCRED, who, &(socklen_t){sizeof *who}) != 0)
        *who = (struct ucred){0};
    close(fd);
    return listening;
}

bool atdb_socket_listener(const atdb_path *endpoint, struct ucred *who)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    snprintf(address.sun_path, sizeof address.sun_path, "%s", endpoint->text + strlen(UNIX_SCHEME));
    return is_listening(&address, sizeof address, who);
}

static bool socket_answers(const atdb_path *endpoint)
{
    return atdb_socket_listener(endpoint, NULL);
}

static bool default_port_answers(void)
{
    const uint16_t port = (uint16_t)strtoul(strchr(ATDB_DEFAULT_ADDRESS, ':') + 1, NULL, 10);
    const struct sockaddr_in address = {
        .sin_family = AF_INET, .sin_port = htons(port), .sin_addr = {htonl(INADDR_LOOPBACK)}};
    return is_listening(&address, sizeof address, NULL);
}

static bool default_endpoint(bool create, atdb_path *out)
{
    atdb_path socket;
    return !setting(ATDB_ENV_PRIVATE_DIR) &&
           atdb_default_socket(create, &socket, NULL) == ATDB_OK &&
           strlen(socket.text) < SOCKET_PATH_BYTES &&
           atdb_path_format(out, NULL, UNIX_SCHEME "%s", socket.text) == ATDB_OK;
}

/* Beside the store if the path is short enough, since the runtime folder differs by session. */
static atdb_status own_endpoint(const atdb_path *folder, atdb_path *out, atdb_error *err)
{
    size_t length = strlen(folder->text);
    if (length + sizeof "/socket" <= SOCKET_PATH_BYTES)
        return atdb_path_format(out, err, UNIX_SCHEME "%s/socket", folder->text);
    atdb_path runtime;
    atdb_hash hash = atdb_hash_of((atdb_bytes){(const uint8_t *)folder->text, length});
    ATDB_TRY(atdb_runtime_folder(true, &runtime, err));
    return atdb_path_format(out, err, UNIX_SCHEME "%s/%.16s", runtime.text,
                            atdb_hash_format(&hash).text);
}

typedef struct start {
    atdb_path folder, program, store, log, endpoint;
    atdb_path usual_endpoint; /* where libatdb looks; empty if there is none, or it is taken */
} start;

/* All but what would make a worker part of a job, and what is meant for a daemon that others use.
 */
static bool is_inherited(const char *entry)
{
    static const char *const starts[] = {ATDB_ENV_SOCKET, "AUTOTUNED_TLS_", "AUTOTUNED_TOKEN_FILE",
                                         "AUTOTUNED_WRITE_GROUP", "AUTOTUNED_ALLOW_HOST"};
    for (size_t i = 0; i < ATDB_COUNT(starts); i++)
        if (strncmp(entry, starts[i], strlen(starts[i])) == 0)
            return false;
    return true;
}

/* The caller frees the array. */
static char **daemon_environment(void)
{
    size_t count = 0;
    while (environ[count])
        count++;
    char **kept = calloc(count + 3, sizeof *kept);
    count = 0;
    for (char **entry = environ; kept && *entry; entry++)
        if (is_inherited(*entry))
            kept[count++] = *entry;
    if (kept && !getenv("AUTOTUNED_IDLE_EXIT"))
        kept[count++] = "AUTOTUNED_IDLE_EXIT=" IDLE_EXIT_SECONDS;
    if (kept && !setting("AUTOTUNED_GPUS") && !getenv("AUTOTUNED_ONLY_JOB_GPUS"))
        kept[count] = "AUTOTUNED_ONLY_JOB_GPUS=on"; /* nobody has given it the host's others */
    return kept;
}

/* The daemon serves later jobs too, so the soft limits of the one that starts it must not hold. */
static void lift_soft_limits(void)
{
    enum { USUAL_STACK_BYTES = 8 << 20 }; /* which is also the size of each thread's */
    static const int resources[] = {RLIMIT_CPU,   RLIMIT_FSIZE,   RLIMIT_AS,   RLIMIT_DATA,
                                    RLIMIT_NPROC, RLIMIT_MEMLOCK, RLIMIT_STACK};
    for (size_t i = 0; i < ATDB_COUNT(resources); i++) {
        struct rlimit limit;
        if (getrlimit(resources[i], &limit) != 0)
            continue;
        limit.rlim_cur = resources[i] == RLIMIT_STACK && limit.rlim_max > USUAL_STACK_BYTES
                             ? USUAL_STACK_BYTES
                             : limit.rlim_max;
        setrlimit(resources[i], &limit);
    }
}

static _Noreturn void become_daemon(const start *s, char **environment)
{
    const char *argv[] = {ATDB_PRIVATE_NAME,      "--db",
                          s->store.text,          "--listen",
                          s->endpoint.text,       *s->usual_endpoint.text ? "--listen" : NULL,
                          s->usual_endpoint.text, NULL};
    int log = open(s->log.text, O_WRONLY | O_CREAT | O_TRUNC | O_APPEND, 0600);
    if (log < 0 || dup2(log, STDERR_FILENO) < 0)
        atdb_silence(STDERR_FILENO);
    atdb_detach(NULL, 0);
    for (int number = 1; number < NSIG; number++)
        (void)signal(number, SIG_DFL);
    lift_soft_limits();
    if (chdir("/") == 0)
        execve(s->program.text, (char *const *)argv, environment);
    _exit(127);
}

/* The cause is on the log's last line, or before the advice that follows wrong usage. */
static atdb_status explain_exit(const start *s, atdb_error *err)
{
    static const char usage[] = "autotuned: ";
    char last[sizeof err->message] = "";
    char *line = NULL;
    bool misused = false;
    FILE *log = fopen(s->log.text, "re");
    for (size_t size = 0; log && !misused && getline(&line, &size, log) > 0;) {
        misused = strncmp(line, usage, strlen(usage)) == 0;
        snprintf(last, sizeof last, "%.*s", (int)strcspn(line, "\n"), line);
    }
    free(line);
    if (log)
        fclose(log);
    if (misused)
        return atdb_fail(err, ATDB_ERR_INVALID, "%s", last + strlen(usage));
    return atdb_fail(err, ATDB_ERR_UNAVAILABLE, "%s exited: %s", s->program.text,
                     *last ? last : "it logged nothing, as when its disk is full");
}

static atdb_status spawn(const start *s, atdb_error *err)
{
    char **environment = daemon_environment();
    pid_t pid = environment && access(s->program.text, X_OK) == 0 ? fork() : -1;
    if (pid == 0)
        become_daemon(s, environment);
    int cause = errno;
    free(environment);
    if (pid < 0)
        return atdb_fail(err, ATDB_ERR_IO, "%s: %s", s->program.text, strerror(cause));
    for (uint64_t until_ms = atdb_monotonic_ms() + START_MS; !socket_answers(&s->endpoint);) {
        if (waitpid(pid, NULL, WNOHANG) != 0)
            return explain_exit(s, err);
        if (atdb_monotonic_ms() > until_ms)
            return atdb_fail(err, ATDB_ERR_TIMEOUT, "it is not listening yet; see %s", s->log.text);
        usleep(POLL_US);
    }
    return ATDB_OK;
}

/* Starts and stops take turns. Closing `*out` unlocks it. */
static atdb_status lock_folder(const atdb_path *folder, int *out, atdb_error *err)
{
    int lock = open(folder->text, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (lock < 0)
        return atdb_fail(err, ATDB_ERR_IO, "%s: %s", folder->text, strerror(errno));
    for (uint64_t until_ms = atdb_monotonic_ms() + START_MS; flock(lock, LOCK_EX | LOCK_NB) != 0;) {
        if (errno != EWOULDBLOCK || atdb_monotonic_ms() > until_ms) {
            atdb_error_set(err, ATDB_ERR_BUSY, "locking %s: %s", folder->text, strerror(errno));
            close(lock);
            return ATDB_ERR_BUSY;
        }
        usleep(POLL_US);
    }
    *out = lock;
    return ATDB_OK;
}

static atdb_status start_once_locked(const start *s, atdb_error *err)
{
    if (socket_answers(&s->endpoint))
        return ATDB_OK;
    atdb_status status = spawn(s, err);
    if (status != ATDB_ERR_UNAVAILABLE)
        return status;
    usleep(SECOND_TRY_US); /* the one before it may have been closing the store */
    return spawn(s, err);
}

static atdb_status start_private(start *s, atdb_error *err)
{
    ATDB_TRY(atdb_installed_path("bin/autotuned", &s->program, err));
    ATDB_TRY(atdb_path_format(&s->log, err, "%s/log", s->folder.text));
    if (!default_endpoint(true, &s->usual_endpoint) || socket_answers(&s->usual_endpoint))
        *s->usual_endpoint.text = '\0';
    int lock = -1;
    ATDB_TRY(lock_folder(&s->folder, &lock, err));
    atdb_status status = start_once_locked(s, err);
    if (status == ATDB_OK)
        unlinkat(lock, STOPPED_FILE, 0);
    close(lock);
    return status;
}

static atdb_status find_private(bool create, atdb_path *endpoint, atdb_error *err)
{
    start s;
    ATDB_TRY(atdb_private_folder(create, &s.folder, err));
    ATDB_TRY(atdb_path_format(&s.store, err, "%s/store", s.folder.text));
    ATDB_TRY(own_endpoint(&s.folder, &s.endpoint, err));
    *endpoint = s.endpoint;
    if (socket_answers(endpoint))
        return ATDB_OK;
    if (!create && access(s.store.text, F_OK) != 0)
        return atdb_fail(err, ATDB_MISS, "%s: %s", s.store.text, strerror(errno));
    return start_private(&s, err);
}

atdb_status atdb_private_start(atdb_path *endpoint, atdb_error *err)
{
    const atdb_status status = find_private(true, endpoint, err);
    if (status != ATDB_OK)
        atdb_error_prefix(err, "starting the private daemon");
    return status;
}

static bool find_own_endpoint(atdb_path *out)
{
    atdb_path folder;
    return atdb_private_folder(false, &folder, NULL) == ATDB_OK &&
           own_endpoint(&folder, out, NULL) == ATDB_OK;
}

bool atdb_private_is_running(void)
{
    atdb_path own;
    return find_own_endpoint(&own) && atdb_socket_listener(&own, &(struct ucred){0});
}

/* It has a second socket, where any of the user's daemons may listen. */
bool atdb_private_is_at(const atdb_path *endpoint)
{
    atdb_path own;
    struct ucred there;
    struct ucred private;
    if (!find_own_endpoint(&own))
        return false;
    return strcmp(own.text, endpoint->text) == 0 ||
           (strncmp(endpoint->text, UNIX_SCHEME, strlen(UNIX_SCHEME)) == 0 &&
            atdb_socket_listener(endpoint, &there) && atdb_socket_listener(&own, &private) &&
            there.pid && there.pid == private.pid);
}

atdb_status atdb_daemon_discover(bool create, atdb_path *endpoint, atdb_error *err)
{
    bool is_named = setting(ATDB_ENV_PRIVATE_DIR);
    if (default_endpoint(false, endpoint) && socket_answers(endpoint))
        return ATDB_OK;
    *endpoint = (atdb_path){ATDB_SERVICE_ENDPOINT};
    if (!is_named && socket_answers(endpoint))
        return ATDB_OK;
    if (!is_named && default_port_answers())
        return atdb_path_format(endpoint, err, ATDB_DEFAULT_ENDPOINT);
    atdb_status status = find_private(create, endpoint, err);
    if (status == ATDB_MISS && is_named)
        return atdb_fail(err, ATDB_ERR_UNAVAILABLE,
                         "there is no store in %s yet; `atdb run`, `tune` or `import` makes one",
                         setting(ATDB_ENV_PRIVATE_DIR));
    if (status != ATDB_OK)
        atdb_error_prefix(err, "starting the private daemon");
    return status;
}

static atdb_status stop_at(const atdb_path *endpoint, uint64_t timeout_ms, atdb_stopped *out,
                           atdb_error *err)
{
    struct ucred who;
    if (!atdb_socket_listener(endpoint, &who))
        return ATDB_OK;
    if (!who.pid)
        return atdb_fail(err, ATDB_ERR_UNAVAILABLE,
                         "the daemon at %s runs in another container, or accepts no connection",
                         endpoint->text);
    atdb_status status = who.uid == geteuid()
                             ? atdb_private_process_end(who.pid, timeout_ms, &out->store, err)
                             : ATDB_MISS;
    if (status == ATDB_OK)
        out->pid = who.pid;
    return status == ATDB_MISS ? ATDB_OK : status;
}

static atdb_status stop_in(const atdb_path *folder, uint64_t timeout_ms, atdb_stopped *out,
                           atdb_error *err)
{
    atdb_path endpoint;
    int lock = -1;
    ATDB_TRY(atdb_path_format(&out->store, err, "%s/store", folder->text));
    ATDB_TRY(own_endpoint(folder, &endpoint, err));
    ATDB_TRY(lock_folder(folder, &lock, err));
    (void)mknodat(lock, STOPPED_FILE, S_IFREG | 0600, 0); /* before any job can notice */
    atdb_status status = stop_at(&endpoint, timeout_ms, out, err);
    close(lock);
    return status;
}

atdb_status atdb_private_stop(uint64_t timeout_ms, atdb_stopped *out, atdb_error *err)
{
    atdb_path folder;
    atdb_path usual;
    *out = (atdb_stopped){0};
    atdb_status status = atdb_private_folder(false, &folder, err);
    if (status == ATDB_OK)
        status = stop_in(&folder, timeout_ms, out, err);
    else if (status == ATDB_MISS)
        status = ATDB_OK;
    /* It keeps this one even if its folder has been removed, or was chosen by other settings. */
    if (status == ATDB_OK && default_endpoint(false, &usual))
        status = stop_at(&usual, timeout_ms, out, err);
    if (status != ATDB_OK)
        atdb_error_prefix(err, "stopping the private daemon");
    if (access(out->store.text, F_OK) != 0)
        *out->store.text = '\0';
    return status;
}

bool atdb_private_was_stopped(void)
{
    atdb_path folder;
    atdb_path mark;
    return atdb_private_folder(false, &folder, NULL) == ATDB_OK &&
           atdb_path_format(&mark, NULL, "%s/" STOPPED_FILE, folder.text) == ATDB_OK &&
           access(mark.text, F_OK) == 0;
}
