/* What is done before the job's exec: checking the library, forking the helper, and setting the
 * environment. Nothing here waits for a daemon. */
#include "run/run.h"

#include "base/clock.h"
#include "base/detach.h"
#include "base/number.h"
#include "base/paths.h"
#include "base/syscalls.h"
#include "base/text.h"
#include "ipc/socket.h"

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/random.h>
#include <sys/wait.h>
#include <unistd.h>

#define LIBRARY "libatdb_preload.so"
#define SEPARATORS " :"
#define UNQUOTABLE SEPARATORS "$" /* the loader splits at the first two and expands the last */

#define fail_errno(err, doing) atdb_fail((err), ATDB_ERR_IO, "%s: %s", (doing), strerror(errno))

/* A link to the library, under a name that LD_PRELOAD can hold. */
static atdb_status link_plainly(const char *library, atdb_path *out, atdb_error *err)
{
    atdb_path folder;
    atdb_hash hash = atdb_hash_of(atdb_bytes_of(library));
    ATDB_TRY(atdb_runtime_folder(true, &folder, err));
    ATDB_TRY(
        atdb_path_format(out, err, "%s/%.16s-" LIBRARY, folder.text, atdb_hash_format(&hash).text));
    if (strpbrk(out->text, UNQUOTABLE))
        return atdb_fail(err, ATDB_ERR_INVALID, "LD_PRELOAD cannot hold the path %s", library);
    return symlink(library, out->text) == 0 || errno == EEXIST ? ATDB_OK
                                                               : fail_errno(err, out->text);
}

/* The loader would complain in every process of the job about one that does not load. */
static atdb_status find_library(atdb_path *out, atdb_error *err)
{
    atdb_path installed;
    ATDB_TRY(atdb_installed_path("lib/" LIBRARY, &installed, err));
    *out = installed;
    if (strpbrk(installed.text, UNQUOTABLE))
        ATDB_TRY(link_plainly(installed.text, out, err));
    void *handle = dlopen(out->text, RTLD_NOW | RTLD_LOCAL);
    if (!handle)
        return atdb_fail(err, ATDB_ERR_UNAVAILABLE, "%s", dlerror());
    dlclose(handle);
    return ATDB_OK;
}

/* Ours goes last, since a sanitizer's or an allocator's must be first. An outer run's is left out.
 */
static bool extend_preload(const char *library)
{
    const char *theirs = getenv("LD_PRELOAD");
    char *value = malloc((theirs ? strlen(theirs) : 0) + strlen(library) + 2);
    if (!value)
        return false;
    char *end = value;
    for (const char *at = theirs; at && *(at += strspn(at, SEPARATORS));) {
        size_t length = strcspn(at, SEPARATORS);
        if (!memmem(at, length, LIBRARY, strlen(LIBRARY))) {
            end = mempcpy(end, at, length);
            *end++ = ':';
        }
        at += length;
    }
    memcpy(end, library, strlen(library) + 1);
    bool done = setenv("LD_PRELOAD", value, 1) == 0;
    free(value);
    return done;
}

static bool set_number(const char *name, uint64_t number)
{
    char text[24];
    snprintf(text, sizeof text, "%" PRIu64, number);
    return setenv(name, text, 1) == 0;
}

/* The preloaded library reads only plain digits, and cannot complain: it is in every process. */
static void settle_wait(void)
{
    const char *given = getenv(ATDB_ENV_WAIT);
    char *copy = given ? strdup(given) : NULL;
    if (!copy)
        return;
    const char *text = atdb_text_trim(copy);
    int64_t wait_ms = 0;
    if (atdb_number_parse(text, false, "", &wait_ms, NULL) == ATDB_OK && wait_ms >= 0) {
        set_number(ATDB_ENV_WAIT, (uint64_t)wait_ms);
    } else if (*text) {
        atdb_say(stderr,
                 "atdb: " ATDB_ENV_WAIT " is '%.64s', not a count of milliseconds, so %d applies",
                 text, ATDB_IPC_TOTAL_WAIT_MS);
        unsetenv(ATDB_ENV_WAIT);
    }
    free(copy);
}

static bool apply_flags(const atdb_run_options *options)
{
    return (!options->strict || set_number(ATDB_ENV_STRICT, 1)) &&
           (!options->limits_scratch || set_number(ATDB_ENV_SCRATCH, options->scratch_bytes));
}

/* Every variable that the job gets from us. The socket is last, since it turns the library on. */
static bool set_environment(const atdb_run *run, const char *library)
{
    atdb_run_enable_python(run, library);
    return apply_flags(&run->options) &&
           set_number(ATDB_ENV_FROZEN, run->options.map_path || run->options.record_path) &&
           extend_preload(library) && set_number(ATDB_ENV_LEADER, (uint64_t)run->leader) &&
           set_number(ATDB_ENV_NETWORK, atdb_ipc_network()) &&
           setenv(ATDB_ENV_SOCKET, run->name, 1) == 0;
}

/* If the job was given no standard error, what we open must not take its number. */
static int above_stdio(int fd)
{
    if (fd < 0 || fd > STDERR_FILENO)
        return fd;
    int moved = fcntl(fd, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
    close(fd);
    return moved;
}

static atdb_status open_channels(atdb_run *run, atdb_error *err)
{
    uint64_t salt = atdb_clock_ns(CLOCK_REALTIME);
    (void)!getrandom(&salt, sizeof salt, GRND_NONBLOCK);
    run->leader = getpid();
    run->began_unix_ms = atdb_unix_ms();
    snprintf(run->name, sizeof run->name, "atdb-run-%d-%016" PRIx64, (int)run->leader, salt);
    ATDB_TRY(atdb_ipc_listen(run->name, &run->listener, err));
    run->init_fd = above_stdio(run->init_fd);
    run->leader_fd = above_stdio((int)syscall(SYS_pidfd_open, run->leader, 0));
    run->counters_fd = above_stdio(memfd_create("atdb-counters", MFD_CLOEXEC | MFD_ALLOW_SEALING));
    if (run->counters_fd < 0)
        return fail_errno(err, "making the counters");
    /* A limit on file sizes must not end the job before it begins. */
    void (*before)(int) = signal(SIGXFSZ, SIG_IGN);
    int refused = ftruncate(run->counters_fd, sizeof *run->counters) == 0 ? 0 : errno;
    (void)signal(SIGXFSZ, before);
    if (refused)
        return atdb_fail(err, ATDB_ERR_IO, "sizing the counters: %s", strerror(refused));
    /* A process receives it under any free number, to which another of its threads may write. */
    if (lseek(run->counters_fd, 0, SEEK_END) < 0 ||
        fcntl(run->counters_fd, F_ADD_SEALS, F_SEAL_GROW | F_SEAL_SHRINK) != 0)
        return fail_errno(err, "sealing the counters");
    run->counters =
        mmap(NULL, sizeof *run->counters, PROT_READ | PROT_WRITE, MAP_SHARED, run->counters_fd, 0);
    return run->counters == MAP_FAILED ? fail_errno(err, "mapping the counters") : ATDB_OK;
}

/* Forks twice, so that a job that waits for all of its children does not wait for the helper. */
static atdb_status fork_helper(atdb_run *run, pid_t *helper, atdb_error *err)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) != 0)
        return fail_errno(err, "making a pipe");
    ends[0] = above_stdio(ends[0]);
    ends[1] = above_stdio(ends[1]);
    pid_t middle = fork();
    if (middle == 0) {
        setsid();
        *helper = fork();
        if (*helper == 0) {
            if (fcntl(STDERR_FILENO, F_GETFD) < 0)
                atdb_silence(STDERR_FILENO);
            atdb_run_help(run);
        }
        _exit(write(ends[1], helper, sizeof *helper) < 0);
    }
    close(ends[1]);
    bool started = read(ends[0], helper, sizeof *helper) == sizeof *helper && *helper > 0;
    close(ends[0]);
    if (middle > 0)
        waitpid(middle, NULL, 0);
    if (started)
        return ATDB_OK;
    *helper = 0;
    return atdb_fail(err, ATDB_ERR_NOMEM, "the system would not start another process");
}

/* A subreaper would inherit the helper all the same, so the job becomes one only afterwards. It
 * does in PID 1's place too, which inherits the job's orphans. */
static atdb_status start_helper(atdb_run *run, pid_t *helper, atdb_error *err)
{
    int reaps_orphans = getpid() == 1;
    run->init_fd = run->options.misses_fd;
    if (reaps_orphans)
        ATDB_TRY(atdb_run_under_init(&run->init_fd, err));
    else
        prctl(PR_GET_CHILD_SUBREAPER, &reaps_orphans);
    prctl(PR_SET_CHILD_SUBREAPER, 0);
    atdb_status status = open_channels(run, err);
    if (status == ATDB_OK)
        status = fork_helper(run, helper, err);
    prctl(PR_SET_CHILD_SUBREAPER, reaps_orphans);
    return status;
}

atdb_status atdb_run_prepare(atdb_run *run, pid_t *helper, atdb_error *err)
{
    atdb_path library;
    unsetenv(ATDB_ENV_SOCKET);
    settle_wait();
    ATDB_TRY(find_library(&library, err));
    ATDB_TRY(start_helper(run, helper, err));
    if (set_environment(run, library.text))
        return ATDB_OK;
    kill(*helper, SIGKILL);
    *helper = 0;
    return atdb_fail_nomem(err);
}

bool atdb_run_join(const atdb_run_options *options)
{
    const char *name = getenv(ATDB_ENV_SOCKET);
    atdb_path library;
    int fd = -1;
    int counters_fd = -1;
    if (!name || atdb_ipc_connect(name, atdb_monotonic_ms() + ATDB_IPC_REPLY_MS, &fd, &counters_fd,
                                  NULL) != ATDB_OK)
        return false;
    close(counters_fd);
    close(fd);
    settle_wait();
    return find_library(&library, NULL) == ATDB_OK && extend_preload(library.text) &&
           apply_flags(options);
}
