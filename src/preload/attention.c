#include "preload/attention.h"

#include <dlfcn.h>
#include <math.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "base/array.h"
#include "gpu/capture.h"
#include "gpu/device.h"
#include "preload/connection.h"
#include "preload/guarantees.h"
#include "preload/memo.h"
#include "preload/settings.h"
#include "preload/torch.h"
#include "problem/cost.h"
#include "problem/encoded_graph.h"

enum {
    /* A job is taken to repeat each shape this many times more often than the run that was seen. */
    HORIZON = 10,
    MANY_SHAPES = 8, /* in one process, for it to predict what later runs will choose */
    SHAPE_BITS = 1 << 20
};

/* What a call loses on PyTorch's kernels, forward and backward, in multiples of the time that the
 * forward pass's arithmetic takes as a GEMM. */
#define FLASH_LOSS 1.2
#define EFFICIENT_LOSS 4.0

typedef bool can_use(const atdb_torch_attention *call, bool debug);

static struct {
    can_use *cudnn, *flash, *efficient;
    const void *context;
    bool (*enabled[4])(const void *context);
    atdb_torch_sizes (*sizes)(const void *tensor);
    atdb_torch_sizes (*strides)(const void *tensor);
    int32_t (*dtype)(const void *const *tensor, int32_t *out);
    int32_t fp16, bf16;
    bool steerable;
} torch;

static void find_functions(void *library)
{
    static const char *const enabled[] = {ATDB_TORCH_FLASH_ENABLED, ATDB_TORCH_EFFICIENT_ENABLED,
                                          ATDB_TORCH_MATH_ENABLED, ATDB_TORCH_OVERRIDEABLE_ENABLED};
    const void *(*context)(void) = dlsym(library, ATDB_TORCH_CONTEXT);
    uint64_t (*version)(void) = dlsym(library, ATDB_TORCH_VERSION);
    int32_t (*fp16)(void) = dlsym(library, ATDB_TORCH_FP16);
    int32_t (*bf16)(void) = dlsym(library, ATDB_TORCH_BF16);
    torch.flash = dlsym(library, ATDB_TORCH_CAN_USE_FLASH);
    torch.efficient = dlsym(library, ATDB_TORCH_CAN_USE_EFFICIENT);
    torch.sizes = dlsym(library, ATDB_TORCH_SIZES);
    torch.strides = dlsym(library, ATDB_TORCH_STRIDES);
    torch.dtype = dlsym(library, ATDB_TORCH_DTYPE);
    for (size_t i = 0; i < ATDB_COUNT(enabled); i++)
        if (!(torch.enabled[i] = dlsym(library, enabled[i])))
            return;
    if (!context || !version || !fp16 || !bf16 || !torch.flash || !torch.efficient ||
        !torch.sizes || !torch.strides || !torch.dtype ||
        version() >> 48 < ATDB_TORCH_OLDEST_READ || version() >> 48 > ATDB_TORCH_NEWEST_READ)
        return;
    torch.context = context();
    torch.fp16 = fp16();
    torch.bf16 = bf16();
    torch.steerable = true;
}

static bool variables_choose(void)
{
    static const char *const names[] = {"TORCH_CUDNN_SDPA_PREFERRED", "TORCH_CUDNN_SDPA_ENABLED",
                                        "TORCH_CUDNN_SDPA_DEPRIORITIZED",
                                        "TORCH_CUDNN_SDPA_AVOID_RECOMPILE"};
    for (size_t i = 0; i < ATDB_COUNT(names); i++)
        if (getenv(names[i]))
            return true;
    return false;
}

static _Atomic(const void *) first_caller;

/* Through the library that calls us, since Python keeps it out of the global scope. */
static void find_torch(void)
{
    Dl_info caller;
    void *library =
        dladdr(first_caller, &caller) ? dlopen(caller.dli_fname, RTLD_LAZY | RTLD_NOLOAD) : NULL;
    torch.cudnn = dlsym(library ? library : RTLD_NEXT, ATDB_TORCH_CAN_USE_CUDNN);
    if (library && atdb_settings()->on && !variables_choose()) {
        find_functions(library);
        atdb_guarantees_refresh();
    }
    dlerror(); /* the job may be about to ask for its own */
}

/* A job that has turned any backend off has chosen for itself. */
static bool job_has_chosen(void)
{
    for (size_t i = 0; i < ATDB_COUNT(torch.enabled); i++)
        if (!torch.enabled[i](torch.context))
            return true;
    return false;
}

enum { BATCH, HEADS, LENGTH, HEAD_SIZE, RANK };

typedef struct shape {
    atdb_attention attention;
    int64_t batch, queries, keys;
} shape;

static bool read_shape(const atdb_torch_attention *call, shape *out)
{
    const atdb_torch_sizes query = torch.sizes(call->query);
    const atdb_torch_sizes key = torch.sizes(call->key);
    int32_t dtype = 0;
    if (query.count != RANK || key.count != RANK)
        return false;
    for (size_t i = 0; i < RANK; i++)
        if (query.items[i] < 1 || query.items[i] > ATDB_MAX_SIZE || key.items[i] < 1 ||
            key.items[i] > ATDB_MAX_SIZE)
            return false;
    if (torch.dtype(&call->query, &dtype) != 0 || (dtype != torch.fp16 && dtype != torch.bf16))
        return false;
    *out = (shape){{dtype == torch.fp16 ? ATDB_FP16 : ATDB_BF16, (uint32_t)query.items[HEADS],
                    (uint32_t)key.items[HEADS], (uint32_t)query.items[HEAD_SIZE]},
                   query.items[BATCH],
                   query.items[LENGTH],
                   key.items[LENGTH]};
    return true;
}

/* cuDNN and flash lay their output out as the query is. The memory-efficient kernel has one layout,
 * and a job's view() of the output may fail on any but the one that it gets stock. */
static bool query_has_efficient_layout(const atdb_torch_attention *call)
{
    static const size_t innermost_first[] = {HEAD_SIZE, HEADS, LENGTH, BATCH};
    const atdb_torch_sizes sizes = torch.sizes(call->query);
    const atdb_torch_sizes strides = torch.strides(call->query);
    int64_t inner = 0;
    for (const size_t *axis = innermost_first; axis < innermost_first + RANK; axis++) {
        if (sizes.items[*axis] == 1)
            continue;
        if (strides.items[*axis] <= inner)
            return false;
        inner = strides.items[*axis];
    }
    return true;
}

/* Whether the job had left the choice to us when it first ran this shape. That holds from then on,
 * since checkpointing must recompute a call as it first ran it. Shapes that share a place here
 * share the answer. */
static bool was_free_at_first(const shape *s, bool is_free)
{
    enum { UNSEEN, FREE, BOUND, PLACES = 1 << 16 };
    static atomic_uchar first[PLACES];
    unsigned char held = UNSEEN;
    return atomic_compare_exchange_strong(&first[atdb_memo_hash(s, sizeof *s) % PLACES], &held,
                                          is_free ? FREE : BOUND)
               ? is_free
               : held == FREE;
}

/* Unlike a GEMM, a shape that was free is so again once PyTorch's flags are off again. */
static bool may_choose(const shape *s)
{
    const bool is_bound = job_has_chosen() || atdb_torch_is_deterministic_now() ||
                          atdb_guarantee_needing_stock() == ATDB_GUARANTEE_BATCH_INVARIANCE;
    return was_free_at_first(s, !atdb_job_is_deterministic() && !is_bound) && !is_bound;
}

typedef struct atdb_attention_family {
    struct atdb_attention_family *next;
    atdb_attention attention;
    int gpu;
    atdb_call_outcome outcome;
    atdb_attention_use *stored;        /* NULL if no run has been seen to change its shapes */
    atdb_ipc_attention_counts *counts; /* NULL if there is no room to count it */
    atomic_uint shapes;                /* in this process */
    atomic_uint planned;               /* the last of those whose plans were timed */
    atomic_uint_least64_t first_plan_ns;
} family;

/* Entries are only added. */
static _Atomic(family *) families, latest;
static _Atomic double latest_loss_ns = INFINITY; /* as in atdb_attention_plan */

static atdb_ipc_attention_counts *claim_counts(atdb_call_outcome outcome)
{
    atdb_ipc_counters *counters = outcome.has_slot ? atdb_connection_counters() : NULL;
    for (size_t i = 0; counters && i < ATDB_IPC_ATTENTIONS; i++) {
        uint_least32_t owner = 0;
        if (atomic_compare_exchange_strong(&counters->attention[i].slot_after, &owner,
                                           outcome.slot + 1) ||
            owner == outcome.slot + 1)
            return &counters->attention[i];
    }
    return NULL;
}

static family *find_family(family *first, const atdb_attention *attention, int gpu)
{
    while (first &&
           (first->gpu != gpu || memcmp(&first->attention, attention, sizeof *attention) != 0))
        first = first->next;
    return first;
}

static family *family_of(const atdb_attention *attention)
{
    int gpu = 0;
    if (atdb_gpu_current_ordinal(&gpu, NULL) != ATDB_OK)
        return NULL;
    family *held = find_family(families, attention, gpu);
    family *made = held ? NULL : calloc(1, sizeof *made);
    if (!made)
        return held;

    ATDB_RELAX_CAPTURE();
    made->attention = *attention;
    made->gpu = gpu;
    made->outcome = atdb_session_get_attention(attention, &made->stored);
    made->counts = claim_counts(made->outcome);
    made->next = families;
    while (!(held = find_family(made->next, attention, gpu)))
        if (atomic_compare_exchange_strong(&families, &made->next, made))
            return made;
    free(made->stored);
    free(made);
    return held;
}

/* Two shapes seldom share a bit, and then only the count is a little low. */
static void count_call(family *f, const shape *s)
{
    static atomic_uchar seen[SHAPE_BITS / 8];
    const uint64_t bit = atdb_memo_hash(s, sizeof *s) % SHAPE_BITS;
    const bool is_new = !(atomic_fetch_or(&seen[bit / 8], 1U << bit % 8) >> bit % 8 & 1);
    latest = f;
    f->shapes += is_new;
    if (f->counts) {
        f->counts->shapes += is_new;
        atdb_connection_counters()->calls[f->outcome.slot]++;
    }
}

/* The first shape also pays for compiling the kernel, which later ones do not. */
static void count_plan(family *f, uint64_t took_ns)
{
    const unsigned shapes = f->shapes;
    if (shapes == 1) {
        const uint64_t first_ns = atomic_fetch_add(&f->first_plan_ns, took_ns) + took_ns;
        if (first_ns > f->counts->first_plan_ns)
            f->counts->first_plan_ns = first_ns;
        return;
    }
    f->counts->planned_shapes += atomic_exchange(&f->planned, shapes) != shapes;
    f->counts->plan_ns += took_ns;
}

atdb_attention_plan atdb_attention_note_plan(uint64_t took_ns)
{
    family *f = latest;
    if (!f || !f->shapes || !f->counts)
        return (atdb_attention_plan){0};
    count_plan(f, took_ns);
    return (atdb_attention_plan){f, latest_loss_ns};
}

/* What the call would lose on the better of PyTorch's kernels; infinite if it stays on cuDNN. */
static double loss_ns_without_cudnn(const atdb_torch_attention *call, const shape *s)
{
    if (s->queries > ATDB_LONG_SEQUENCE && s->keys > ATDB_LONG_SEQUENCE)
        return INFINITY;
    const double flops = 4.0 * (double)s->batch * s->attention.heads * (double)s->queries *
                         (double)s->keys * s->attention.head_size;
    const double gemm_ns = flops / atdb_flops_per_ns(s->attention.dtype, ATDB_COMPUTE_FP32);
    if (torch.flash(call, false))
        return FLASH_LOSS * gemm_ns;
    return query_has_efficient_layout(call) && torch.efficient(call, false)
               ? EFFICIENT_LOSS * gemm_ns
               : INFINITY;
}

static bool plans_cost_more(const atdb_attention_use *use, double loss_ns)
{
    return loss_ns * (double)use->calls * HORIZON < (double)use->plan_ns * (double)use->shapes;
}

/* A run that has a record goes by that, and a frozen run's map must have all that it ran. */
bool atdb_attention_plan_will_go_unused(atdb_attention_plan plan)
{
    const family *f = plan.family;
    if (!f || f->stored || atdb_settings()->frozen || !f->counts->planned_shapes)
        return false;
    const atdb_attention_use so_far = {.shapes = f->counts->shapes,
                                       .calls = atdb_connection_counters()->calls[f->outcome.slot],
                                       .plan_ns = f->counts->plan_ns / f->counts->planned_shapes};
    return plans_cost_more(&so_far, plan.loss_ns);
}

static bool is_better_without_cudnn(const atdb_torch_attention *call)
{
    shape s;
    latest_loss_ns = INFINITY;
    if (!torch.steerable || !read_shape(call, &s) || !may_choose(&s))
        return false;
    family *f = family_of(&s.attention);
    if (!f)
        return false;
    count_call(f, &s);
    if (!f->stored && f->shapes <= MANY_SHAPES)
        return false;

    const double loss_ns = loss_ns_without_cudnn(call, &s);
    latest_loss_ns = loss_ns;
    if (!f->stored || !plans_cost_more(f->stored, loss_ns))
        return false;
    atdb_session_note_chosen(f->outcome, 1);
    if (f->counts)
        f->counts->diverted++;
    return true;
}

/* PyTorch's own code may throw through this, so it holds nothing. Only a caller that wants reasons
 * passes `debug`, and that one is told the truth. */
bool can_use_cudnn_attention(const atdb_torch_attention *call,
                             bool debug) __asm__(ATDB_TORCH_CAN_USE_CUDNN);

bool can_use_cudnn_attention(const atdb_torch_attention *call, bool debug)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    if (!first_caller)
        first_caller = __builtin_return_address(0);
    pthread_once(&once, find_torch);
    return torch.cudnn && torch.cudnn(call, debug) && (debug || !is_better_without_cudnn(call));
}
