/* What libatdb_preload, inside a job, and the helper of its `atdb run` say to each other.
 *
 * The helper listens on an abstract Unix stream socket, so that a full disk does no harm. Each side
 * checks that the other is the same user. Every process of the job connects for itself. Messages
 * are these structs as they lie in memory: both sides come from one build, which the version
 * checks.
 *
 *   connecting:  helper sends atdb_ipc_welcome, with the counters' memfd
 *   then, one at a time: job sends atdb_ipc_request, its graph and its plan;
 *                        helper sends atdb_ipc_reply and its plan
 *
 * A request about an artifact has a connection to itself, since it may be long. The artifact's name
 * is in the graph's place, and the reply is an atdb_ipc_artifact_reply. Content follows the request
 * that puts it, or the reply that finds it.
 */
#ifndef ATDB_IPC_PROTOCOL_H
#define ATDB_IPC_PROTOCOL_H

#include "problem/candidate.h"
#include "problem/defaults.h"
#include "problem/device.h"
#include "problem/pieces.h"
#include "problem/problem.h"

#include <stdatomic.h>
#include <stdlib.h>

/* Raise the first term with any change that leaves the sizes alone. */
#define ATDB_IPC_VERSION                                                                           \
    ((uint32_t)(UINT32_C(11) << 24 ^ sizeof(atdb_ipc_request) << 12 ^ sizeof(atdb_ipc_reply)))

/* The job's environment. Without the first, the preloaded library does nothing. */
#define ATDB_ENV_SOCKET "ATDB_RUN_SOCKET"   /* the abstract name, without its leading NUL */
#define ATDB_ENV_LEADER "ATDB_RUN_LEADER"   /* the process that `atdb run` became */
#define ATDB_ENV_NETWORK "ATDB_RUN_NETWORK" /* the inode of the socket's network namespace */
#define ATDB_ENV_STRICT "ATDB_RUN_STRICT"   /* 1: a miss or a fallback ends the process */
#define ATDB_ENV_FROZEN "ATDB_RUN_FROZEN"   /* 1: the run's answers come from a map, or go to one */
#define ATDB_ENV_PYTHON "ATDB_RUN_PYTHON"   /* the folder of the start-up hook */
#define ATDB_ENV_WAIT "ATDB_WAIT_MS"        /* a process's total waiting for the helper */
#define ATDB_ENV_SCRATCH                                                                           \
    "ATDB_SCRATCH_BYTES" /* device memory that a process may take for padding */

#define ATDB_STRICT_EXIT_STATUS 3

/* The helper must answer well within this, with a miss if need be. */
#define ATDB_IPC_REPLY_MS 3000
#define ATDB_IPC_TOTAL_WAIT_MS 10000

#define ATDB_IPC_SLOTS 32768 /* distinct keys in one run */
#define ATDB_IPC_MAX_GRAPH_BYTES (1U << 20)
#define ATDB_IPC_MAX_PLAN_BYTES (2U << 20)
#define ATDB_IPC_MAX_XLA_BYTES (64U << 20)

/* Why a call ran as it would have without us, a plain miss apart. */
typedef enum atdb_fallback {
    ATDB_FALLBACK_NOT_MODELLED,   /* an attribute, value or graph that we do not model */
    ATDB_FALLBACK_OUTSIDE_LIMITS, /* tuned, but nothing meets the caller's limits */
    ATDB_FALLBACK_REFUSED,        /* the library refused the stored choice */
    ATDB_FALLBACK_PASSED_OVER,    /* the job ran a plan from cuDNN's own list instead of ours */
    ATDB_FALLBACK_BAD_PLAN,       /* cuDNN refused a stored plan */
    ATDB_FALLBACK_BANNED_PLAN,    /* cuDNN's pick for a graph that we do not model is banned */
    ATDB_FALLBACK_NO_SCRATCH,     /* a padded winner had no memory, so a plain candidate ran */
    ATDB_FALLBACK_TOO_MANY,       /* past ATDB_IPC_SLOTS */
    ATDB_FALLBACK_NO_ANSWER,      /* the helper was gone or slow, or the waiting was used up */
    ATDB_FALLBACKS
} atdb_fallback;

/* What a job may ask of its libraries that tuned kernels would take away. */
typedef enum atdb_guarantee {
    ATDB_GUARANTEE_NONE,
    ATDB_GUARANTEE_DETERMINISM,      /* the same bits on every run */
    ATDB_GUARANTEE_BATCH_INVARIANCE, /* a row's bits do not depend on the other rows */
    ATDB_GUARANTEES
} atdb_guarantee;

/* PyTorch's attention, apart from its batch and lengths. See AttentionKey in proto/record.proto. */
typedef struct atdb_attention {
    uint32_t dtype, heads, key_heads, head_size;
} atdb_attention;

/* As AttentionUse there. */
typedef struct atdb_attention_use {
    uint64_t shapes, calls, plan_ns;
} atdb_attention_use;

#define ATDB_IPC_ATTENTIONS 32

/* What a run's processes have seen of one attention. Its calls are counted under its slot. */
typedef struct atdb_ipc_attention_counts {
    atomic_uint_least32_t slot_after; /* 0 while the entry is free */
    atomic_uint_least64_t shapes;
    atomic_uint_least64_t planned_shapes,
        plan_ns;                         /* those whose plans were compiled, and for how long */
    atomic_uint_least64_t first_plan_ns; /* the longest that a process took over its first shape */
    atomic_uint_least64_t diverted;      /* calls that ran on another backend than cuDNN */
} atdb_ipc_attention_counts;

/* In place of a candidate's bit: the library's next suggestion ran, since its first is wrong or
 * banned. */
#define ATDB_CHOSE_NEXT_PICK (UINT32_C(1) << 31)

#define ATDB_IPC_NOTED_PROBLEMS 16384 /* in one run */

/* A problem that the job left to the library's own pick without asking: a range did, or the index
 * shows that it has no result. */
typedef struct atdb_ipc_noted_problem {
    /* Of an earlier key for the same device and libraries. 0 until the rest is written. */
    atomic_uint_least32_t earlier_slot_after;
    uint32_t keeps_default; /* as in atdb_ipc_request */
    atdb_default_call call;
    atdb_problem problem;
} atdb_ipc_noted_problem;

/* The keys' slots, and then one for each noted problem, which the helper empties into its key's. */
#define ATDB_IPC_COUNTED (ATDB_IPC_SLOTS + ATDB_IPC_NOTED_PROBLEMS)

/* Shared by all of a job's processes, so that counts outlive a killed job. */
typedef struct atdb_ipc_counters {
    atomic_uint_least64_t fallbacks[ATDB_FALLBACKS];   /* calls */
    atomic_uint_least64_t left_stock[ATDB_GUARANTEES]; /* calls, to keep that guarantee */
    atomic_uint_least64_t calls[ATDB_IPC_COUNTED];     /* launches, by slot */
    atomic_uint_least32_t
        chosen[ATDB_IPC_COUNTED]; /* bit i: the reply's candidate i was taken up */
    /* A wrong or banned pick ran, since nothing else did. */
    atomic_bool unreplaced[ATDB_IPC_COUNTED];
    atomic_bool any_unreplaced; /* the same, with or without a slot */
    /* What it took to get a convolution or a plan ready for launch, and for how many graphs. */
    atomic_uint_least64_t setup_ns[ATDB_IPC_COUNTED];
    atomic_uint_least32_t setups[ATDB_IPC_COUNTED];
    atdb_ipc_attention_counts attention[ATDB_IPC_ATTENTIONS];
    atomic_int plans_put_off;          /* compiled, and not sent unless the job's shapes settle */
    atomic_uint_least64_t noted_count; /* may pass the limit */
    atdb_ipc_noted_problem noted[ATDB_IPC_NOTED_PROBLEMS];
} atdb_ipc_counters;

typedef struct atdb_ipc_welcome {
    uint32_t version;
} atdb_ipc_welcome;

typedef enum atdb_ipc_verb {
    ATDB_IPC_LOOK_UP =
        1, /* `problem`; for a range, an atdb_piece_table comes in the plan's place */
    ATDB_IPC_GET_ATTENTION, /* `attention`; an atdb_attention_use comes in the plan's place */
    ATDB_IPC_GET_PLAN,      /* `engine` and the graph */
    ATDB_IPC_PUT_PLAN,      /* those and the plan, which has run; answered before it is stored */
    ATDB_IPC_FINISH,        /* the leader is exiting; answered once the summary is printed */
    ATDB_IPC_FLUSH,         /* another process is; answered once what it did has been saved */
    ATDB_IPC_GET_RANGES,    /* for those versions; an atdb_ipc_ranges comes in the plan's place */

    /* XLA's autotuning results travel in the plan's place, and their scope in the graph's. */
    ATDB_IPC_LOAD_XLA,
    ATDB_IPC_SAVE_XLA, /* all that the process has so far; answered before they are stored */
    /* src/run/python/_atdb_run/helper.py has the rest in the same order. */
    ATDB_IPC_GET_ARTIFACT,
    ATDB_IPC_HAS_ARTIFACT,    /* the same, without the content */
    ATDB_IPC_PUT_ARTIFACT,    /* answered before it is stored */
    ATDB_IPC_SAVE_ARTIFACTS,  /* answered once all are stored, or the daemon has stopped taking them
                               */
    ATDB_IPC_NOTE,            /* the name is a sentence for the summary */
    ATDB_IPC_GRAPH_LOADED,    /* a restored graph has just taken `build_ms` to load */
    ATDB_IPC_ARTIFACT_UNUSED, /* the process was given it, but found that it does not fit */
    ATDB_IPC_VERBS
} atdb_ipc_verb;

/* The most that a request with this verb, or its reply, may have in the plan's place. */
static inline uint32_t atdb_ipc_payload_limit(uint32_t verb)
{
    return verb >= ATDB_IPC_GET_RANGES ? ATDB_IPC_MAX_XLA_BYTES : ATDB_IPC_MAX_PLAN_BYTES;
}

/* How an artifact is made, which decides who may share it. helper.py has these too. */
typedef enum atdb_artifact_sort {
    /* By a compiler alone, for any GPU that its name fits. One process of a run compiles it, and
     * the others wait. That cannot deadlock, since compiling involves no other rank. */
    ATDB_ARTIFACT_KERNEL,
    /* For this kind of GPU, in steps that may be collective. So every rank gets the same answer. */
    ATDB_ARTIFACT_GRAPH,
    ATDB_ARTIFACT_TIMED /* the same, and by timing, so it is kept only if the GPU was not busy */
} atdb_artifact_sort;

typedef struct atdb_ipc_artifact {
    char cache[16];
    uint32_t sort;
    uint64_t bytes, build_ms; /* of one that is put; see also ATDB_IPC_GRAPH_LOADED */
} atdb_ipc_artifact;

typedef enum atdb_artifact_outcome {
    ATDB_ARTIFACT_PENDING, /* another reply follows within ATDB_IPC_REPLY_MS */
    ATDB_ARTIFACT_ABSENT,
    ATDB_ARTIFACT_LEASED, /* absent, and others wait for it while this connection is open */
    ATDB_ARTIFACT_PRESENT
} atdb_artifact_outcome;

typedef struct atdb_ipc_artifact_reply {
    uint64_t outcome, bytes;
} atdb_ipc_artifact_reply;

/* Which atdb_ipc_ranges a process asks for. */
typedef enum atdb_index_sort {
    ATDB_INDEX_FIRST,      /* the one that its launch began with */
    ATDB_INDEX_OVERDUE,    /* one that lacks less than `index_lacks`; none until there is one */
    ATDB_INDEX_ALL_RESULTS /* one that lists the results outside its ranges too */
} atdb_index_sort;

/* Whose ranges and bans an index is missing, since they were slow or absent. Each value lacks more
 * than the one before. */
typedef enum atdb_index_gap {
    ATDB_LACKS_NOTHING,
    ATDB_LACKS_FOLDER, /* the shared folder's */
    ATDB_LACKS_DAEMON  /* the daemon's, and so the folder's too, which come through it */
} atdb_index_gap;

typedef struct atdb_ipc_request {
    uint32_t verb;
    uint32_t graph_bytes, plan_bytes;
    atdb_versions versions; /* normalised for the kind of key */
    atdb_identifier device;
    char gpu_uuid[sizeof((atdb_device){0}.uuid)];
    char libs[1024]; /* DIR[:DIR], where this process's libraries for that kind are; may be empty */
    atdb_problem problem;   /* normalised */
    atdb_default_call call; /* how a GEMM would run without us */
    uint32_t keeps_default; /* for a guarantee, the job takes no result unless that is wrong */
    uint32_t index;         /* atdb_index_sort */
    uint32_t index_lacks;   /* atdb_index_gap, of the index that the process has */
    atdb_engine_config engine;
    atdb_attention attention;
    atdb_ipc_artifact artifact;
    uint64_t compile_ns; /* of a plan that is put */
} atdb_ipc_request;

/* As RangeIndex in proto/api.proto. The ranges come first, then the single problems in the order of
 * memcmp(), and then the bans. */
typedef struct atdb_ipc_ranges {
    uint32_t range_count, wrong_count, exact_count, ban_count;
    bool exact_is_partial;
    uint8_t lacks; /* atdb_index_gap */
    atdb_problem items[];
} atdb_ipc_ranges;

static inline atdb_banned_config *atdb_ipc_bans_of(const atdb_ipc_ranges *ranges)
{
    return (atdb_banned_config *)(ranges->items + ranges->range_count + ranges->exact_count);
}

/* Of the problems that the index was asked to cover. */
static inline bool atdb_ipc_may_have_result(const atdb_ipc_ranges *ranges,
                                            const atdb_problem *problem)
{
    return ranges->exact_is_partial ||
           bsearch(problem, ranges->items + ranges->range_count, ranges->exact_count,
                   sizeof *problem, atdb_problem_compare);
}

/* The helper gives every process the same reply for a key, from the start of a run to its end.
 * It is the whole result, less what is banned: the job selects, since limits differ by call. */
typedef struct atdb_ipc_reply {
    uint32_t miss;       /* atdb_miss */
    uint32_t slot;       /* of the key, hit or miss; ATDB_IPC_SLOTS if there is none left */
    uint32_t plan_bytes; /* its checksum has been checked */
    uint32_t count;
    bool has_default;
    atdb_candidate default_pick;
    atdb_candidate candidates[ATDB_MAX_CANDIDATES];
    atdb_wrong_picks wrong; /* on a miss too */
} atdb_ipc_reply;

#endif
