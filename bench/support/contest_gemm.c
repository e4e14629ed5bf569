/* The entries for a GEMM. All have the same 32 MiB of workspace. */
#include "bench/support/contest.h"
#include "gpu/algo.h"
#include "tuner/gemm/operands.h"

#include <cublas_v2.h>
#include <dlfcn.h>

#define WORKSPACE_BYTES ((size_t)32 << 20)
#define GEMM_AUTOTUNE 999 /* CUBLAS_GEMM_AUTOTUNE, which CUDA 12's headers lack */

typedef struct venue {
    atdb_bound_gemm bound;
    atdb_choice *choice, *earlier;
    size_t scratch_bytes;
    cublasHandle_t classic;
    __typeof__(cublasGemmEx) *gemm_ex;
    __typeof__(cublasDestroy_v2) *destroy;
} venue;

static atdb_status bind(const venue *self, const atdb_launch_buffers *run, atdb_matmul_call *call,
                        atdb_error *err)
{
    return atdb_bound_gemm_call(&self->bound, run, WORKSPACE_BYTES, call, err);
}

static atdb_status run_algo(void *self, const runner *entrant, const atdb_launch_buffers *run,
                            atdb_error *err)
{
    atdb_matmul_call call;
    ATDB_TRY(bind(self, run, &call, err));
    return atdb_algo_launch(&call, entrant->with, err);
}

static atdb_status run_choice(void *self, const runner *entrant, const atdb_launch_buffers *run,
                              atdb_error *err)
{
    atdb_matmul_call call;
    ATDB_TRY(bind(self, run, &call, err));
    call.scratch_bytes = ((const venue *)self)->scratch_bytes;
    return atdb_matmul_run(entrant->with, &call, err);
}

static atdb_status run_autotune(void *context, const runner *entrant,
                                const atdb_launch_buffers *run, atdb_error *err)
{
    const venue *self = context;
    const atdb_gemm *g = entrant->with;
    atdb_matmul_call call;
    ATDB_TRY(bind(self, run, &call, err));
    cublasStatus_t status = self->gemm_ex(
        self->classic, g->trans_a, g->trans_b, (int)g->m, (int)g->n, (int)g->k, call.alpha, call.a,
        atdb_cuda_dtype(g->a_type), (int)g->lda, call.b, atdb_cuda_dtype(g->b_type), (int)g->ldb,
        call.beta, call.d, atdb_cuda_dtype(g->d_type), (int)g->ldd, atdb_cublas_compute(g->compute),
        (cublasGemmAlgo_t)GEMM_AUTOTUNE);
    return status ? atdb_fail(err, ATDB_ERR_VENDOR, "cublasGemmEx failed with %d", status)
                  : ATDB_OK;
}

/* False if classic cuBLAS is missing or cannot pose the problem. */
static bool open_classic(venue *self, const atdb_buffers *buffers)
{
    const atdb_gemm *gemm = &self->bound.gemm;
    void *library = NULL;
    if (gemm->batch > 1 || gemm->epilogue || gemm->out_of_place || gemm->device_scalars ||
        atdb_dtype_is_fp8(gemm->a_type) || atdb_cublaslt.cublasLtGetVersion() < 130000 ||
        atdb_library_open(ATDB_LIB_CUBLAS, &library, NULL) != ATDB_OK)
        return false;
#define FIND(name) ((__typeof__(name) *)dlsym(library, #name))
    self->gemm_ex = FIND(cublasGemmEx);
    self->destroy = FIND(cublasDestroy_v2);
    return !FIND(cublasCreate_v2)(&self->classic) &&
           !FIND(cublasSetStream_v2)(self->classic, buffers->gpu->stream) &&
           !FIND(cublasSetWorkspace_v2)(
               self->classic, atdb_buffers_for_verifying(buffers).workspace, WORKSPACE_BYTES);
}

static atdb_status suggest(contest *match, const venue *self, size_t workspace_bytes,
                           atdb_algo *out, size_t *count, atdb_error *err)
{
    const atdb_gemm *gemm = &match->problem->gemm;
    const uint32_t alignments[] = {gemm->align_a, gemm->align_b, gemm->align_c, gemm->align_d};
    const atdb_launch_buffers run = atdb_buffers_for_timing(&match->workload.buffers);
    atdb_matmul_call call;
    ATDB_TRY(bind(self, &run, &call, err));
    return atdb_algo_suggest(&call, alignments, workspace_bytes, atdb_algo_schemes(0), out, count,
                             err);
}

/* The fastest of the heuristic's first `count`. */
static atdb_status best_listed(contest *match, const venue *self, size_t workspace_bytes,
                               size_t count, atdb_algo *out, atdb_error *err)
{
    atdb_algo list[ATDB_MAX_HEURISTICS];
    runner listed[ATDB_MAX_HEURISTICS];
    size_t best = 0;
    ATDB_TRY(suggest(match, self, workspace_bytes, list, &count, err));
    for (size_t i = 0; i < count; i++)
        listed[i] = (runner){run_algo, &list[i].algo};
    ATDB_TRY(contest_fastest(match, listed, count, &best, err));
    *out = list[best];
    return ATDB_OK;
}

static atdb_status hold(contest *match, venue *self, atdb_error *err)
{
    atdb_buffers *buffers = &match->workload.buffers;
    const atdb_gemm *gemm = &match->problem->gemm;
    ATDB_TRY(atdb_buffers_reserve(buffers, ATDB_WORKSPACE, WORKSPACE_BYTES, err));
    ATDB_TRY(atdb_bound_gemm_open(&self->bound, gemm, buffers, err));

    atdb_matmul_call call;
    atdb_launch_buffers run = atdb_buffers_for_timing(buffers);
    ATDB_TRY(bind(self, &run, &call, err));
    ATDB_TRY(atdb_matmul_choose(match->client, &call, NULL, &self->choice, err));
    atdb_choice_answer(self->choice, &match->answer);
    self->scratch_bytes = match->answer.scratch_bytes;
    if (match->earlier) {
        ATDB_TRY(atdb_matmul_choose(match->earlier, &call, NULL, &self->earlier, err));
        atdb_choice_answer(self->earlier, &match->earlier_answer);
        if (match->earlier_answer.scratch_bytes > self->scratch_bytes)
            self->scratch_bytes = match->earlier_answer.scratch_bytes;
    }
    ATDB_TRY(atdb_buffers_reserve(buffers, ATDB_SCRATCH, self->scratch_bytes, err));

    atdb_algo first;
    atdb_algo best;
    ATDB_TRY(suggest(match, self, WORKSPACE_BYTES, &first, &(size_t){1}, err));
    ATDB_TRY(best_listed(match, self, WORKSPACE_BYTES, ATDB_MAX_HEURISTICS, &best, err));

    runner entries[ENTRIES] = {[FIRST_PICK] = {run_algo, &first.algo},
                               [TUNED] = {run_choice, self->choice},
                               [BEST_LISTED] = {run_algo, &best.algo},
                               [PEER] = {open_classic(self, buffers) ? run_autotune : NULL, gemm},
                               [EARLIER] = {self->earlier ? run_choice : NULL, self->earlier}};
    return contest_final(match, entries, err);
}

atdb_status contest_gemm(contest *match, atdb_error *err)
{
    venue self = {0};
    match->workload.self = &self;
    atdb_status status = hold(match, &self, err);
    match->workload.self = NULL;
    if (self.classic)
        self.destroy(self.classic);
    atdb_choice_free(self.choice);
    atdb_choice_free(self.earlier);
    atdb_bound_gemm_close(&self.bound);
    return status;
}

static atdb_status shortlist(contest *match, venue *self, size_t workspace_bytes, size_t count,
                             atdb_candidate *out, atdb_error *err)
{
    atdb_buffers *buffers = &match->workload.buffers;
    atdb_algo best;
    atdb_lt_config config;
    ATDB_TRY(atdb_buffers_reserve(buffers, ATDB_WORKSPACE, WORKSPACE_BYTES, err));
    ATDB_TRY(atdb_bound_gemm_open(&self->bound, &match->problem->gemm, buffers, err));
    ATDB_TRY(best_listed(match, self, workspace_bytes, count, &best, err));
    ATDB_TRY(atdb_algo_read(&best.algo, &config, err));
    ATDB_TRY(contest_final(match, (runner[ENTRIES]){{run_algo, &best.algo}}, err));
    *out = (atdb_candidate){.recipe = atdb_recipe_of_lt(&config),
                            .time_ns = match->results->time_ns,
                            .workspace_bytes = best.workspace_bytes};
    return ATDB_OK;
}

atdb_status contest_gemm_shortlist(contest *match, size_t workspace_bytes, size_t count,
                                   atdb_candidate *out, atdb_error *err)
{
    venue self = {0};
    match->workload.self = &self;
    const atdb_status status = shortlist(match, &self, workspace_bytes, count, out, err);
    match->workload.self = NULL;
    atdb_bound_gemm_close(&self.bound);
    return status;
}
