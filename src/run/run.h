/* One `atdb run`. The launcher fills in the first part and becomes the job; the helper, a fork of
 * it, adds the rest. */
#ifndef ATDB_RUN_RUN_H
#define ATDB_RUN_RUN_H
#include <jansson.h>
#include <signal.h>

#include "run/artifacts/table.h"
#include "run/daemon_client.h"
#include "run/frozen.h"
#include "run/shared/folder.h"
#include "run/trust.h"
#include "run/xla_results.h"
#include "watch.pb-c.h"

/* What came of taking misses and plans to the daemon. An error's status is ATDB_OK if all is well.
 */
typedef struct atdb_deliveries {
    atdb_error misses, plans, artifacts, xla_results, cannot_tune;
    bool tunes_when_idle, fleet_lacks_code;
    bool has_unchecked, cannot_check; /* as in MissReceipt */
} atdb_deliveries;

typedef struct atdb_run_options {
    const char *record_path, *map_path; /* NULL without --record, --map */
    atdb_shared_options shared;
    char *const *command;
    /* The finder sets these as it connects. The last two say that the daemon, and its store too,
     * will most likely end with the job. */
    atomic_bool daemon_is_private, daemon_is_temporary, store_is_temporary;
    int misses_fd; /* under --tune, a pipe that takes the run's misses; otherwise -1 */
    bool strict, quiet, json;
    bool limits_scratch;
    uint64_t scratch_bytes;
    atdb_trust trust;
    atdb_daemon_finder finder;
    const char *server, *token_file, *ca_file; /* repeated in commands that the summary suggests */
} atdb_run_options;

/* What range_index.c has fetched. It never changes. */
struct atdb_range_indexes {
    struct atdb_range_indexes *next;
    atdb_identifier device;
    atdb_versions versions;
    uint64_t fetched_ms;
    bool all_results; /* as in atdb_ipc_request */
    atdb_index_gap lacks;
    atdb_bytes ranges; /* an atdb_ipc_ranges, or empty */
};

typedef struct atdb_run {
    atdb_run_options options;
    atdb_frozen map; /* of --map, or else of --base-map; zeroed without either */
    char name[64];   /* of its socket */
    pid_t leader;
    uint64_t began_unix_ms;
    int listener, counters_fd;
    int leader_fd; /* readable once the leader has ended; -1 where the kernel has no such thing */
    int init_fd; /* under our own PID 1 or --tune, a pipe whose closing lets that go on; else -1 */

    atdb_ipc_counters *counters;
    atdb_answers answers;
    atdb_artifacts artifacts;
    _Atomic(struct atdb_range_indexes *) range_indexes; /* the latest first */
    struct atdb_plan_family *plan_families;             /* plan_blocks.c's */
    atdb_xla_results xla_results;
    atdb_daemon_client daemon;
    struct atdb_uploader *uploader;
    struct atdb_sharing *sharing; /* NULL without a shared folder */
} atdb_run;

/* Counts the records that the run has found and made. */
static inline unsigned atdb_run_changes(const atdb_run *run)
{
    return run->answers.changes + run->artifacts.changes;
}

/* launch.c: leaves the helper running, and the environment as the job needs it. On failure there
 * is no helper, and the environment steers nothing. */
atdb_status atdb_run_prepare(atdb_run *run, pid_t *helper, atdb_error *err);

/* Whether this process is within a run whose helper answers, and if so applies the flags to it. */
bool atdb_run_join(const atdb_run_options *options);

/* init.c: for a process that is PID 1. It stays that, and returns only in a child that is to become
 * the job. `*end_fd` is for the helper to hold until it has finished. */
atdb_status atdb_run_under_init(int *end_fd, atdb_error *err);

/* Waits for a child, and passes it those of the blocked `signals` that it has not had by itself.
 * Gives its wait status. `*was_told_to_end` is set at any signal that asks for that. */
int atdb_await_job(pid_t job, const sigset_t *signals, bool *was_told_to_end);

/* helper.c: serves the job's processes until the last has gone. */
_Noreturn void atdb_run_help(atdb_run *run);

/* processes.c: a zombie has ended too, since its parent may be waiting for our end of a pipe before
 * it reaps. */
bool atdb_process_has_ended(pid_t pid);

/* Whether a live process has closed all of its descriptors for the same file as `fd`. False where
 * that cannot be told. */
bool atdb_process_has_closed(pid_t pid, int fd);

typedef struct atdb_process_origin {
    pid_t parent;
    uint64_t started_ms; /* on atdb_boot_ms()'s clock; 0 if that cannot be told */
} atdb_process_origin;

atdb_process_origin atdb_process_origin_of(pid_t pid);

/* Whether it started with the variable, given as "NAME=". */
bool atdb_process_variable(pid_t pid, const char *prefix, char *value, size_t size);

/* Some process besides the leader that has the run's socket in its environment, or 0. `likely` is
 * tried first, unless it is 0. */
pid_t atdb_run_find_process(const atdb_run *run, pid_t likely);

/* launches.c: when the launch that the process is part of began. It is 0, and so before every miss,
 * in a run with a frozen map or a recording. */
uint64_t atdb_run_launch_of(const atdb_run *run, pid_t process);

/* python.c: sets the environment so that any Python in the job has our adapters for its frameworks,
 * or else leaves Python as it is. */
void atdb_run_enable_python(const atdb_run *run, const char *library);

/* sources.c: a key's record from the frozen map; or else from the daemon, the shared folder or the
 * base map, in that order. */
atdb_miss atdb_run_look_up(atdb_run *run, atdb_arena *arena, const char *device,
                           const atdb_key *key, Atdb__Record **out);

/* requests.c: answers a request about a key, which came with that graph and plan. The reply's plan
 * lives in the arena. */
void atdb_run_answer(atdb_run *run, atdb_arena *arena, uint64_t launch_ms,
                     atdb_ipc_request *request, atdb_bytes graph, atdb_bytes given_plan,
                     atdb_ipc_reply *reply, atdb_bytes *plan);

/* The entry that answers the launch about another key than the request's own, which is fetched if
 * need be. NULL if there is no room for it. */
atdb_asked *atdb_run_ask(atdb_run *run, atdb_arena *arena, uint64_t launch_ms,
                         const atdb_ipc_request *request, const atdb_key *key);

/* A request to get or to put a plan, with that plan's key and entry. */
typedef struct atdb_plan_request {
    atdb_run *run;
    atdb_arena *arena;
    uint64_t launch_ms;
    const atdb_ipc_request *request;
    const atdb_key *key;
    atdb_asked *asked;
} atdb_plan_request;

/* plan_blocks.c: whether a plan that has no record of its own was built ahead, and if so its JSON,
 * in the arena. */
bool atdb_run_find_in_blocks(const atdb_plan_request *plan, atdb_bytes *json);

/* Notes that the job has compiled the plan. If its lengths keep changing, their blocks are missed.
 */
void atdb_run_note_compiled(const atdb_plan_request *plan);

/* range_index.c: an atdb_ipc_ranges, which is the same for every process of a launch and lasts as
 * long as the helper. Empty if it could not be fetched or, without `all_results`, has no ranges or
 * bans. */
atdb_bytes atdb_run_range_index(atdb_run *run, atdb_arena *arena, uint64_t launch_ms,
                                const atdb_ipc_request *request);

/* Whether the launch has fetched a list of all results, and the request's problem is not in it. */
bool atdb_run_index_lacks(const atdb_run *run, uint64_t launch_ms, const atdb_ipc_request *request);

/* noted_problems.c: adds those that the job has noted to its keys, with their counts so far. */
void atdb_run_take_noted_problems(atdb_run *run);

/* attention.c: the key of an attention. */
atdb_status atdb_attention_key(atdb_arena *arena, atdb_versions versions,
                               const atdb_attention *attention, atdb_key *out, atdb_error *err);

/* Captures, for the uploader, what the job has shown of each attention that is news to the store.
 * Unless the job is `ending`, that waits until it has shown a good deal. */
void atdb_run_capture_attention(atdb_run *run, atdb_arena *arena, bool ending);

/* requests.c: keeps a record that the job has made, given its key and body, for the uploader. */
void atdb_run_capture(atdb_run *run, atdb_arena *arena, atdb_asked *asked, Atdb__Record message);

/* uploader.c: a thread that connects to the daemon, and from then on uploads misses, plans,
 * artifacts and XLA's results and keeps the recording up to date. */
atdb_status atdb_uploader_start(atdb_run *run, atdb_error *err);

typedef struct atdb_flush {
    uint32_t timeout_ms;
    bool job_has_gone;
    bool nobody_waits; /* so even an unresponsive daemon is given the time */
} atdb_flush;

/* Waits a limited time for all that to be done. */
atdb_deliveries atdb_uploader_flush(struct atdb_uploader *uploader, atdb_flush how);

/* Or, for a caller that waits in its own way: asks for that, and tells whether it has been done. */
unsigned atdb_uploader_begin_flush(struct atdb_uploader *uploader);
bool atdb_uploader_has_flushed(struct atdb_uploader *uploader, unsigned flush);

/* Has the next flush tell the daemon of the run, which is the caller's to keep for good. */
void atdb_uploader_add_report(struct atdb_uploader *uploader, const Atdb__RunReport *report);

/* What would hold up tuning after the job. */
typedef enum atdb_obstacle { ATDB_NO_OBSTACLE, ATDB_DAEMON_HANGS, ATDB_FOLDER_HANGS } atdb_obstacle;

/* Writes a byte with the atdb_obstacle, and then the run's misses as one packed MissReport. */
void atdb_run_write_misses(atdb_run *run, int fd);

/* Writes the --record file if there is more to put in it. Thread-safe. */
atdb_status atdb_uploader_record(struct atdb_uploader *uploader, atdb_error *err);

/* summary.c: on standard error. */
void atdb_run_summarise(atdb_run *run, const Atdb__RunReport *report,
                        const atdb_deliveries *deliveries);

/* As one line there. It releases the object, which may be NULL. */
void atdb_run_print_json(json_t *object);

#endif
