#include "tuner/measure/timing.h"

#include "base/clock.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum {
    LEAD_IN_CYCLES = 60000,      /* some 30 us, in which the host queues what is timed */
    CHURN_THREADS_PER_SM = 1024, /* which any GPU runs at once */
    MAX_SCREEN_RUNS = 32,
    MAX_GRAPH_RUNS = 512,
    MIN_ROUNDS = 3,
};
#define SCREEN_NS 400e3
#define GRAPH_NS 500e3 /* long enough to make the gap between two replays negligible */

/* A batch of one trial's launches, captured as a CUDA graph. */
typedef struct launch_batch {
    cudaGraphExec_t graph; /* NULL if the library will not be captured: each replay launches anew */
    const atdb_trial *trial;
    size_t runs, replays;
    double other_work_ns; /* before each play */
    double queuing_ns;    /* that the host took in the latest play */
    double samples[ATDB_MAX_ROUNDS];
    unsigned sampled, wanted;
} launch_batch;

static size_t clamp_count(double wanted, size_t most)
{
    return wanted < 1 ? 1 : wanted > (double)most ? most : (size_t)wanted;
}

static atdb_status launch_runs(atdb_workload *workload, const launch_batch *runs, atdb_error *err)
{
    for (size_t i = 0; i < runs->runs; i++) {
        atdb_launch_buffers run = atdb_buffers_for_timing(&workload->buffers);
        ATDB_TRY(atdb_workload_launch(workload, runs->trial, &run, err));
    }
    return ATDB_OK;
}

static atdb_status record(atdb_workload *workload, launch_batch *runs, atdb_error *err)
{
    cudaStream_t stream = workload->buffers.gpu->stream;
    cudaGraph_t graph = NULL;
    atdb_status status = ATDB_OK;
    ATDB_TRY(ATDB_CUDA(err, cudaStreamBeginCapture(stream, cudaStreamCaptureModeRelaxed)));
    for (size_t i = 0; i < runs->runs && status == ATDB_OK; i++) {
        atdb_launch_buffers run = atdb_buffers_for_timing(&workload->buffers);
        status = workload->backend->launch(workload->self, runs->trial, &run, NULL);
    }
    if (ATDB_CUDA(NULL, cudaStreamEndCapture(stream, &graph)) != ATDB_OK || status != ATDB_OK) {
        atdb_cudart.cudaGetLastError();
        status = ATDB_OK;
    } else {
        status = ATDB_CUDA(err, cudaGraphInstantiateWithFlags(&runs->graph, graph, 0));
        if (status == ATDB_OK)
            status = ATDB_CUDA(err, cudaGraphUpload(runs->graph, stream));
    }
    if (graph)
        atdb_cudart.cudaGraphDestroy(graph);
    return status;
}

static void discard(launch_batch *runs)
{
    if (runs->graph)
        atdb_cudart.cudaGraphExecDestroy(runs->graph);
}

static atdb_status lead_in(const atdb_buffers *buffers, const launch_batch *runs, atdb_error *err)
{
    const atdb_device *device = &buffers->gpu->device;
    const atdb_dtype dtype = buffers->layout.shapes[ATDB_OUTPUT].dtype;
    const atdb_index least_cycles = LEAD_IN_CYCLES * (atdb_index)(runs->graph ? 1 : runs->runs);
    const atdb_index cycles = (atdb_index)(runs->other_work_ns * device->clock_khz / 1e6);
    if (cycles <= least_cycles)
        return atdb_kernel_launch(buffers->gpu, ATDB_KERNEL_SPIN, dtype, 1,
                                  &(spin_args){least_cycles}, err);
    churn_args churn = {buffers->churned.base, (atdb_index)buffers->churned.bytes, cycles};
    return atdb_kernel_launch(buffers->gpu, ATDB_KERNEL_CHURN, dtype,
                              (int64_t)device->multiprocessors * CHURN_THREADS_PER_SM, &churn, err);
}

static atdb_status play_between(atdb_workload *workload, launch_batch *runs, cudaEvent_t start,
                                cudaEvent_t stop, float *ms, atdb_error *err)
{
    atdb_gpu_context *gpu = workload->buffers.gpu;
    ATDB_TRY(lead_in(&workload->buffers, runs, err));
    ATDB_TRY(ATDB_CUDA(err, cudaEventRecord(start, gpu->stream)));
    uint64_t start_ns = atdb_clock_ns(CLOCK_MONOTONIC);
    for (size_t i = 0; i < runs->replays; i++)
        ATDB_TRY(runs->graph ? ATDB_CUDA(err, cudaGraphLaunch(runs->graph, gpu->stream))
                             : launch_runs(workload, runs, err));
    runs->queuing_ns = (double)(atdb_clock_ns(CLOCK_MONOTONIC) - start_ns);
    ATDB_TRY(ATDB_CUDA(err, cudaEventRecord(stop, gpu->stream)));
    ATDB_TRY(atdb_gpu_context_wait(gpu, err));
    return ATDB_CUDA(err, cudaEventElapsedTime(ms, start, stop));
}

/* Gives the time of one run. */
static atdb_status play(atdb_workload *workload, launch_batch *runs, double *ns, atdb_error *err)
{
    cudaEvent_t events[2] = {0};
    float ms = 0;
    atdb_status status = ATDB_CUDA(err, cudaEventCreate(&events[0]));
    if (status == ATDB_OK)
        status = ATDB_CUDA(err, cudaEventCreate(&events[1]));
    if (status == ATDB_OK)
        status = play_between(workload, runs, events[0], events[1], &ms, err);
    for (size_t i = 0; i < ATDB_COUNT(events); i++)
        if (events[i])
            atdb_cudart.cudaEventDestroy(events[i]);
    *ns = fmax(1, 1e6 * ms / (double)(runs->runs * runs->replays));
    return status;
}

/* A graph's first replay is the slower, so a contender gets a second. */
static atdb_status screen_graph(atdb_workload *workload, launch_batch *runs, double best_ns,
                                double *ns, atdb_error *err)
{
    ATDB_TRY(record(workload, runs, err));
    ATDB_TRY(play(workload, runs, ns, err));
    if (best_ns > 0 && *ns > ATDB_CONTENDER * best_ns)
        return ATDB_OK;
    double again_ns = 0;
    ATDB_TRY(play(workload, runs, &again_ns, err));
    *ns = fmin(*ns, again_ns);
    return ATDB_OK;
}

atdb_status atdb_time_screen(atdb_workload *workload, atdb_trial *trial, double best_ns,
                             atdb_error *err)
{
    /* The first run loads the kernel, which holds up the host while the clock runs. If the host
     * holds up a second too, the trial launches many kernels, and a graph of it would take seconds
     * to make. */
    launch_batch runs = {.trial = trial, .runs = 1, .replays = 1};
    double hopeless_ns = best_ns > 0 ? 3 * best_ns + SCREEN_NS : INFINITY;
    ATDB_TRY(play(workload, &runs, &trial->screen_ns, err));
    if (trial->screen_ns - runs.queuing_ns > hopeless_ns)
        trial->screen_ns -= runs.queuing_ns;
    else if (trial->screen_ns > hopeless_ns)
        ATDB_TRY(play(workload, &runs, &trial->screen_ns, err));
    if (trial->screen_ns > hopeless_ns)
        return ATDB_OK;

    /* The first of all has nothing to go by, so its own first estimate sets the length. */
    for (int pass = best_ns > 0; pass < 2; pass++) {
        double typical_ns = best_ns > 0 ? best_ns : trial->screen_ns;
        runs = (launch_batch){.trial = trial,
                              .runs = clamp_count(SCREEN_NS / typical_ns, MAX_SCREEN_RUNS),
                              .replays = 1};
        atdb_status status = screen_graph(workload, &runs, best_ns, &trial->screen_ns, err);
        discard(&runs);
        ATDB_TRY(status);
    }
    return ATDB_OK;
}

/* A graph covers every copy of the operands a whole number of times, unless that would take far
 * longer than the slice. A slow trial that is far behind sits out the later rounds. */
static launch_batch plan_batch(const atdb_workload *workload, const atdb_trial *trial,
                               unsigned rounds, double slice_ns, double fastest_ns)
{
    const atdb_buffers *buffers = &workload->buffers;
    const bool has_other_work = buffers->churned.bytes && !workload->back_to_back;
    if (has_other_work)
        slice_ns /= 2;

    /* A batch's first run is the slowest, so contenders all get the same number of runs. */
    const double run_ns =
        trial->screen_ns < ATDB_CONTENDER * fastest_ns ? fastest_ns : trial->screen_ns;
    double turn_ns = run_ns * (double)buffers->copies;
    launch_batch runs = {.trial = trial};
    runs.runs = buffers->copies *
                clamp_count(fmin(GRAPH_NS, slice_ns) / turn_ns, MAX_GRAPH_RUNS / buffers->copies);
    if (turn_ns > 2 * slice_ns)
        runs.runs = clamp_count(2 * slice_ns / run_ns, buffers->copies);
    double graph_ns = run_ns * (double)runs.runs;
    runs.replays = clamp_count(slice_ns / graph_ns + 0.5, 1000);
    runs.other_work_ns = has_other_work ? fastest_ns * (double)(runs.runs * runs.replays) : 0;
    runs.wanted = trial->screen_ns > fmax(2 * slice_ns, 2 * fastest_ns) && rounds > MIN_ROUNDS
                      ? MIN_ROUNDS
                      : rounds;
    return runs;
}

static int by_value(const void *a, const void *b)
{
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

double atdb_median(double *values, size_t count)
{
    qsort(values, count, sizeof *values, by_value);
    return (values[count / 2] + values[(count - 1) / 2]) / 2;
}

static double median_sample(const launch_batch *runs)
{
    double sorted[ATDB_MAX_ROUNDS];
    memcpy(sorted, runs->samples, sizeof sorted);
    return atdb_median(sorted, runs->sampled);
}

/* Under its power limit a GPU's clock swings by a tenth from one round to the next, for every trial
 * alike. Each round is scaled by how slow it was on the whole, which leaves their differences. */
static void level_rounds(launch_batch *batches, size_t count, unsigned rounds)
{
    double slowness[ATDB_MAX_ROUNDS] = {0}; /* sums of logarithms */
    double entrants[ATDB_MAX_ROUNDS] = {0};
    for (const launch_batch *runs = batches; runs < batches + count; runs++) {
        double middle = median_sample(runs);
        for (unsigned round = 0; runs->sampled == rounds && round < rounds; round++) {
            slowness[round] += log(runs->samples[round] / middle);
            entrants[round]++;
        }
    }
    for (launch_batch *runs = batches; runs < batches + count; runs++)
        for (unsigned round = 0; round < runs->sampled && entrants[round] > 1; round++)
            runs->samples[round] /= exp(slowness[round] / entrants[round]);
}

static void summarise(launch_batch *runs, atdb_candidate *candidate)
{
    double middle = median_sample(runs);
    for (unsigned i = 0; i < runs->sampled; i++)
        runs->samples[i] = fabs(runs->samples[i] - middle);
    candidate->time_ns = (uint64_t)llround(middle);
    candidate->spread_ns = (uint64_t)llround(median_sample(runs));
}

/* Round 0 only brings the GPU to its working clocks. */
static atdb_status play_rounds(atdb_workload *workload, launch_batch **order, size_t count,
                               unsigned rounds, atdb_observer observer, atdb_error *err)
{
    unsigned short shuffle[3] = {1, 2, 3};
    for (unsigned round = 0; round <= rounds; round++) {
        for (size_t i = 0; i < count; i++) {
            size_t pick = i + (size_t)nrand48(shuffle) % (count - i);
            launch_batch *runs = order[pick];
            order[pick] = order[i];
            order[i] = runs;
            if (runs->sampled == runs->wanted || (round == 0 && runs->wanted < rounds))
                continue;
            ATDB_TRY(observer.step(observer.context, runs->trial, err));
            ATDB_TRY(play(workload, runs, &runs->samples[runs->sampled], err));
            runs->sampled += round > 0;
        }
    }
    return ATDB_OK;
}

atdb_status atdb_time_rounds(atdb_workload *workload, atdb_trial *const *trials, size_t count,
                             unsigned rounds, double slice_ns, atdb_observer observer,
                             atdb_error *err)
{
    if (!count)
        return ATDB_OK;
    double fastest_ns = INFINITY;
    for (size_t i = 0; i < count; i++)
        fastest_ns = fmin(fastest_ns, trials[i]->screen_ns);
    launch_batch *batches = calloc(count, sizeof *batches);
    launch_batch **order = calloc(count, sizeof(launch_batch *));
    atdb_status status = batches && order ? ATDB_OK : atdb_fail_nomem(err);
    for (size_t i = 0; i < count && status == ATDB_OK; i++) {
        batches[i] = plan_batch(workload, trials[i], rounds, slice_ns, fastest_ns);
        order[i] = &batches[i];
        status = observer.step(observer.context, trials[i], err);
        if (status == ATDB_OK)
            status = record(workload, &batches[i], err);
    }
    if (status == ATDB_OK)
        status = play_rounds(workload, order, count, rounds, observer, err);
    if (status == ATDB_OK)
        level_rounds(batches, count, rounds);
    for (size_t i = 0; batches && i < count; i++) {
        if (status == ATDB_OK)
            summarise(&batches[i], &trials[i]->candidate);
        discard(&batches[i]);
    }
    free(order);
    free(batches);
    return status;
}
