/* atdb run -- call_cost LIBS: what the preloaded library adds to a call, in host time. One process
 * makes the same calls through it and past it, in alternating bursts. Run it once, tune its misses,
 * and run it again for the cost of a hit. */
#include "base/clock.h"
#include "gpu/algo.h"
#include "gpu/conv.h"
#include "problem/normalise.h"
#include "tuner/conv/operands.h"
#include "tuner/gemm/operands.h"
#include "tuner/measure/timing.h"
#include "tuner/workload.h"

#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>

enum { BURSTS = 101, CALLS = 100, WORKSPACE_BYTES = 1 << 20, CONV_WORKSPACE_BYTES = 1 << 30 };

/* One way into the libraries. */
typedef struct route {
    __typeof__(cublasLtMatmul) *matmul;
    __typeof__(cublasLtMatmulAlgoGetHeuristic) *heuristic;
    __typeof__(cublasGemmEx) *gemm;
    cublasLtMatmulHeuristicResult_t pick;
    struct atdb_cudnn_table cudnn;
    atdb_plan plan;
} route;

static atdb_matmul_call call;
static cublasLtMatmulPreference_t preference;
static cublasHandle_t classic;
static atdb_conv_call conv_call;
static const atdb_gemm shape = {.m = 256, .n = 256, .k = 256, .a_type = ATDB_BF16};

static int launch(route *way)
{
    return way->matmul(call.handle, call.desc, call.alpha, call.a, call.a_layout, call.b,
                       call.b_layout, call.beta, call.c, call.c_layout, call.d, call.c_layout,
                       &way->pick.algo, call.workspace, WORKSPACE_BYTES, call.stream);
}

static int ask_and_launch(route *way)
{
    int found = 0;
    return way->heuristic(call.handle, call.desc, call.a_layout, call.b_layout, call.c_layout,
                          call.c_layout, preference, 1, &way->pick, &found) ||
           launch(way);
}

static int launch_classic_with(route *way, int n)
{
    const int size = (int)shape.m;
    return way->gemm(classic, CUBLAS_OP_N, CUBLAS_OP_N, size, n, size, call.alpha, call.a,
                     CUDA_R_16BF, size, call.b, CUDA_R_16BF, size, call.beta, call.d, CUDA_R_16BF,
                     size, CUBLAS_COMPUTE_32F, CUBLAS_GEMM_DEFAULT_TENSOR_OP);
}

static int launch_classic(route *way)
{
    return launch_classic_with(way, (int)shape.n);
}

/* Neither we nor the library have seen it in this process. Tuning makes one range of them. */
static int launch_new_size(route *way)
{
    static int n = 32;
    return launch_classic_with(way, n++);
}

/* With a new variant pack each time, as PyTorch makes one. */
static int convolve(route *way)
{
    atdb_cudnn = way->cudnn;
    return atdb_conv_launch(&way->plan, &conv_call, NULL) != ATDB_OK;
}

static atdb_status compare(const char *name, int (*once)(route *), int calls, route ways[2],
                           const atdb_gpu_context *gpu, atdb_error *err)
{
    double times[2][BURSTS];
    for (int burst = 0; burst < 2 * BURSTS; burst++) {
        uint64_t start_ns = atdb_clock_ns(CLOCK_MONOTONIC);
        for (int i = 0; i < calls; i++)
            if (once(&ways[burst % 2]))
                return atdb_fail(err, ATDB_ERR_VENDOR, "%s failed", name);
        times[burst % 2][burst / 2] = (double)(atdb_clock_ns(CLOCK_MONOTONIC) - start_ns) / calls;
        ATDB_TRY(atdb_gpu_context_wait(gpu, err));
    }
    double stock_ns = atdb_median(times[0], BURSTS);
    double ours_ns = atdb_median(times[1], BURSTS);
    printf("%-32s stock %6.0f ns, preloaded %6.0f ns, added %5.0f ns\n", name, stock_ns, ours_ns,
           ours_ns - stock_ns);
    return ATDB_OK;
}

#define FIND(library, name) ((__typeof__(name) *)dlsym(library, #name))

static atdb_status set_up(atdb_gpu_context *gpu, route ways[2], atdb_error *err)
{
    static atdb_buffers buffers;
    static atdb_bound_gemm bound;
    atdb_problem problem = {.kind = ATDB_KIND_GEMM, .gemm = shape};
    uint64_t workspace_bytes = WORKSPACE_BYTES;
    void *libraries[2] = {NULL, RTLD_DEFAULT};
    ATDB_TRY(atdb_problem_normalise(&problem, err));
    ATDB_TRY(atdb_gpu_context_open(gpu, 0, err));
    ATDB_TRY(atdb_problem_buffers_open(&buffers, gpu, &problem, err));
    ATDB_TRY(atdb_buffers_reserve(&buffers, ATDB_WORKSPACE, WORKSPACE_BYTES, err));
    ATDB_TRY(atdb_bound_gemm_open(&bound, &problem.gemm, &buffers, err));
    atdb_launch_buffers run = atdb_buffers_for_timing(&buffers);
    ATDB_TRY(atdb_bound_gemm_call(&bound, &run, WORKSPACE_BYTES, &call, err));
    ATDB_TRY(ATDB_LT(err, cublasLtMatmulPreferenceCreate(&preference)));
    ATDB_TRY(ATDB_LT(err, cublasLtMatmulPreferenceSetAttribute(
                              preference, CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES,
                              &workspace_bytes, sizeof workspace_bytes)));
    ATDB_TRY(atdb_library_open(ATDB_LIB_CUBLAS, &libraries[0], err));
    for (int i = 0; i < 2; i++)
        ways[i] = (route){.matmul = FIND(libraries[i], cublasLtMatmul),
                          .heuristic = FIND(libraries[i], cublasLtMatmulAlgoGetHeuristic),
                          .gemm = FIND(libraries[i], cublasGemmEx)};
    if (!ways[1].gemm)
        return atdb_fail(err, ATDB_ERR_INVALID, "this program must be started by `atdb run`");
    if (FIND(libraries[0], cublasCreate_v2)(&classic) ||
        FIND(RTLD_DEFAULT, cublasSetStream_v2)(classic, gpu->stream) ||
        FIND(RTLD_DEFAULT, cublasSetWorkspace_v2)(classic, call.workspace, WORKSPACE_BYTES))
        return atdb_fail(err, ATDB_ERR_VENDOR, "no cuBLAS handle");
    return ATDB_OK;
}

static atdb_status plan_first_pick(cudnnHandle_t handle, atdb_descriptor graph, atdb_plan *plan,
                                   atdb_error *err)
{
    atdb_descriptor heuristic = NULL;
    size_t count = 1;
    ATDB_TRY(atdb_heuristic_build(graph, CUDNN_HEUR_MODE_A, &heuristic, err));
    ATDB_TRY(atdb_descriptor_get_children(heuristic, CUDNN_ATTR_ENGINEHEUR_RESULTS,
                                          CUDNN_BACKEND_ENGINECFG_DESCRIPTOR, &plan->config, &count,
                                          err));
    ATDB_TRY(atdb_engine_read(plan->config, &plan->item, err));
    return atdb_plan_finish(handle, plan, err);
}

static atdb_status set_up_conv(atdb_gpu_context *gpu, route ways[2], atdb_error *err)
{
    static atdb_buffers buffers;
    static atdb_conv_graph graphs[2];
    atdb_problem problem = {.kind = ATDB_KIND_CONV,
                            .conv = {.dims = 2,
                                     .n = 8,
                                     .c = 64,
                                     .k = 64,
                                     .input = {8, 8},
                                     .filter = {3, 3},
                                     .layout = ATDB_NHWC,
                                     .dtype = ATDB_BF16}};
    cudnnHandle_t handle = NULL;
    ATDB_TRY(atdb_problem_normalise(&problem, err));
    ATDB_TRY(atdb_problem_buffers_open(&buffers, gpu, &problem, err));
    ATDB_TRY(atdb_buffers_reserve(&buffers, ATDB_WORKSPACE, CONV_WORKSPACE_BYTES, err));
    ATDB_TRY(ATDB_CUDNN(err, cudnnCreate(&handle)));
    ATDB_TRY(ATDB_CUDNN(err, cudnnSetStream(handle, gpu->stream)));
    atdb_launch_buffers run = atdb_buffers_for_timing(&buffers);
    conv_call = atdb_conv_call_of(&problem.conv, handle, &run, CONV_WORKSPACE_BYTES);

    ways[0].cudnn = atdb_cudnn;
#define PRELOADED(name) ways[1].cudnn.name = FIND(RTLD_DEFAULT, name) ?: atdb_cudnn.name;
    ATDB_CUDNN_SYMBOLS(PRELOADED)
    atdb_cudnn = ways[1].cudnn;
    ATDB_TRY(atdb_conv_graph_build(handle, &problem.conv, &graphs[1], err));
    ATDB_TRY(plan_first_pick(handle, graphs[1].graph, &ways[1].plan, err));
    atdb_cudnn = ways[0].cudnn; /* with the same engine, whose own cost differs from another's */
    ATDB_TRY(atdb_conv_graph_build(handle, &problem.conv, &graphs[0], err));
    return atdb_plan_build(handle, graphs[0].graph, &ways[1].plan.item.config, &ways[0].plan, err);
}

static atdb_status measure(const char *libs, atdb_error *err)
{
    static atdb_gpu_context gpu;
    route ways[2];
    ATDB_TRY(atdb_libraries_choose(libs, err));
    ATDB_TRY(set_up(&gpu, ways, err));
    ATDB_TRY(compare("heuristic and cublasLtMatmul", ask_and_launch, CALLS, ways, &gpu, err));
    ATDB_TRY(compare("cublasLtMatmul alone", launch, CALLS, ways, &gpu, err));
    ATDB_TRY(compare("cublasGemmEx", launch_classic, CALLS, ways, &gpu, err));
    ATDB_TRY(compare("cublasGemmEx at a new size", launch_new_size, 1, ways, &gpu, err));
    ATDB_TRY(set_up_conv(&gpu, ways, err));
    return compare("variant pack and cuDNN's execute", convolve, CALLS, ways, &gpu, err);
}

int main(int argc, char **argv)
{
    atdb_error err = {0};
    if (measure(argc > 1 ? argv[1] : NULL, &err) == ATDB_OK)
        return 0;
    fprintf(stderr, "call_cost: %s\n", err.message);
    return 1;
}
