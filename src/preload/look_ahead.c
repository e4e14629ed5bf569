#include "preload/look_ahead.h"

#include "base/clock.h"
#include "gpu/capture.h"
#include "preload/connection.h"
#include "preload/encoded_graph.h"
#include "preload/real.h"

#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>

/* A model may have several attentions, whose backward passes all come after their forward ones. */
enum { GUESSES = 4 };

typedef struct guess {
    atdb_encoded_graph graph;
    atdb_engine_config engine;
    atdb_plan_ahead made;
    uint64_t took_ns, waited_ns; /* the thread's time, and how much of it the job had to wait for */
} guess;

/* It serves one context, since the handle and the plans end with that. */
static struct {
    atomic_flag is_busy; /* another thread then compiles as it would without us */
    bool has_context;
    unsigned long long context_id;
    CUcontext context;
    cudnnHandle_t handle; /* cuDNN lets only one thread at a time use each */

    atdb_encoded_graph latest;           /* that the job compiled, unless it was a follower */
    atdb_encoded_graph leader, follower; /* the pair that was last seen */
    atdb_engine_config follower_engine;
    unsigned unused; /* guesses since one was last of use */
    unsigned made;
    guess guesses[GUESSES];
} ahead = {.is_busy = ATOMIC_FLAG_INIT};

void atdb_plan_ahead_release(atdb_plan_ahead *made)
{
    atdb_plan_release(&made->plan);
    atdb_descriptors_destroy(&made->graph, 1);
}

static void replace(atdb_encoded_graph *place, atdb_encoded_graph graph)
{
    free(place->data);
    *place = graph;
}

static bool is_our_context(void)
{
    CUcontext context = NULL;
    unsigned long long id = 0;
    if (!atdb_driver.cuCtxGetCurrent || atdb_driver.cuCtxGetCurrent(&context) || !context ||
        atdb_driver.cuCtxGetId(context, &id))
        return false;
    if (!ahead.has_context) {
        ahead.has_context = true;
        ahead.context = context;
        ahead.context_id = id;
    }
    return id == ahead.context_id;
}

static bool take_guess(atdb_encoded_graph graph, const atdb_engine_config *engine,
                       atdb_plan_ahead *out, uint64_t *compile_ns)
{
    for (guess *g = ahead.guesses; g < ahead.guesses + GUESSES; g++) {
        if (!g->made.plan.plan || !atdb_graphs_equal(g->graph, graph) ||
            memcmp(&g->engine, engine, sizeof *engine) != 0)
            continue;
        atdb_ipc_counters *counters = atdb_connection_counters();
        if (counters && g->took_ns > g->waited_ns)
            counters->compiled_ahead_ns += g->took_ns - g->waited_ns;
        *out = g->made;
        *compile_ns = g->took_ns;
        g->made = (atdb_plan_ahead){0};
        ahead.unused = 0;
        return true;
    }
    return false;
}

static void *compile_guess(void *argument)
{
    guess *g = argument;
    atdb_enter_own_thread();
    ATDB_RELAX_CAPTURE();
    const bool has_context = atdb_driver.cuCtxSetCurrent(ahead.context) == CUDA_SUCCESS;
    atdb_plan_ahead_release(&g->made);
    if (has_context && !ahead.handle && ATDB_CUDNN(NULL, cudnnCreate(&ahead.handle)) != ATDB_OK)
        ahead.handle = NULL;
    if (!has_context || !ahead.handle)
        return NULL;
    if (atdb_graph_build(g->graph, ahead.handle, &g->made.graph) != ATDB_OK)
        return NULL;
    const uint64_t began_ns = atdb_clock_ns(CLOCK_MONOTONIC);
    (void)atdb_plan_build(ahead.handle, g->made.graph, &g->engine, &g->made.plan, NULL);
    g->took_ns = atdb_clock_ns(CLOCK_MONOTONIC) - began_ns;
    return NULL;
}

/* NULL if there is nothing to guess. The thread takes none of the job's signals. */
static guess *start_guess(atdb_encoded_graph graph, pthread_t *thread)
{
    if (ahead.unused >= GUESSES || !atdb_graphs_have_same_form(ahead.leader, graph))
        return NULL;
    const atdb_encoded_graph resized = atdb_graph_resized(ahead.follower, ahead.leader, graph);
    if (!resized.data || atdb_graphs_equal(resized, ahead.follower)) {
        free(resized.data);
        return NULL;
    }
    guess *g = &ahead.guesses[ahead.made++ % GUESSES];
    replace(&g->graph, resized);
    g->engine = ahead.follower_engine;
    ahead.unused++;

    sigset_t all;
    sigset_t before;
    sigfillset(&all);
    sigprocmask(SIG_SETMASK, &all, &before);
    const int failed = pthread_create(thread, NULL, compile_guess, g);
    sigprocmask(SIG_SETMASK, &before, NULL);
    if (failed) /* the plan that is there is for another graph */
        replace(&g->graph, (atdb_encoded_graph){0});
    return failed ? NULL : g;
}

/* Takes ownership of the graph. */
static void learn(atdb_encoded_graph graph, const atdb_engine_config *engine)
{
    if (!atdb_graph_sizes_are_among(graph, ahead.latest) ||
        atdb_graphs_have_same_form(graph, ahead.latest)) {
        replace(&ahead.latest, graph);
        return;
    }
    replace(&ahead.leader, ahead.latest);
    replace(&ahead.follower, graph);
    ahead.latest = (atdb_encoded_graph){0};
    ahead.follower_engine = *engine;
    ahead.unused = 0;
}

static cudnnStatus_t compile(atdb_descriptor plan, uint64_t *compile_ns)
{
    const uint64_t began_ns = atdb_clock_ns(CLOCK_MONOTONIC);
    const cudnnStatus_t status = atdb_cudnn.cudnnBackendFinalize(plan);
    *compile_ns = atdb_clock_ns(CLOCK_MONOTONIC) - began_ns;
    return status;
}

static cudnnStatus_t compile_beside_guess(atdb_descriptor plan, atdb_encoded_graph graph,
                                          uint64_t *compile_ns)
{
    pthread_t thread;
    int cancel_state = 0;
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
    guess *started = start_guess(graph, &thread);
    const cudnnStatus_t status = compile(plan, compile_ns);
    if (started) {
        const uint64_t done_ns = atdb_clock_ns(CLOCK_MONOTONIC);
        pthread_join(thread, NULL);
        started->waited_ns = atdb_clock_ns(CLOCK_MONOTONIC) - done_ns;
    }
    pthread_setcancelstate(cancel_state, NULL);
    return status;
}

cudnnStatus_t atdb_compile_looking_ahead(atdb_descriptor plan, const atdb_shadow *graph,
                                         const atdb_engine_config *engine, atdb_plan_ahead *out,
                                         uint64_t *compile_ns)
{
    if (atomic_flag_test_and_set(&ahead.is_busy))
        return compile(plan, compile_ns);
    cudnnStatus_t status = CUDNN_STATUS_SUCCESS;
    atdb_encoded_graph encoded = {0};
    if (!is_our_context() || !(encoded.data = atdb_shadow_encode(graph, &encoded.bytes))) {
        status = compile(plan, compile_ns);
    } else if (take_guess(encoded, engine, out, compile_ns) ||
               (status = compile_beside_guess(plan, encoded, compile_ns)) != CUDNN_STATUS_SUCCESS) {
        free(encoded.data);
    } else {
        learn(encoded, engine);
    }
    atomic_flag_clear(&ahead.is_busy);
    return status;
}
