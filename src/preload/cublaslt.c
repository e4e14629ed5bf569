/* cuBLASLt's GEMM and its heuristic.
 *
 * The heuristic is not told beta or the pointers, so it can only answer for the usual call, and the
 * launch is where the true problem is looked up. A launch is steered if it names no algorithm, or
 * one that the heuristic put first; any other is the caller's own choice, and stands. */
#include "preload/gemm.h"
#include "preload/guarantees.h"
#include "preload/picks.h"
#include "preload/real.h"

#include <dlfcn.h>

enum { WORKSPACE_ALIGNMENT = 256 };

static uint32_t terms_of(uint32_t schemes)
{
    uint32_t in_output = CUBLASLT_REDUCTION_SCHEME_INPLACE | CUBLASLT_REDUCTION_SCHEME_OUTPUT_TYPE;
    return schemes | (schemes & in_output ? 0 : ATDB_TERMS_NO_REDUCED_PRECISION);
}

/* The usual call has a beta of zero and writes over C. FP8 has no usual call: for the C that is not
 * read, callers pass A, D or NULL, and a wrong guess would be a miss for someone to tune. */
static const struct atdb_tuned_gemm *tuned_for_usual_call(atdb_matmul_call call,
                                                          const atdb_preference *preference)
{
    static const double zero = 0;
    const uint32_t *alignments = preference->alignments;
    uint32_t of_output = alignments[alignments[ATDB_C] < alignments[ATDB_D] ? ATDB_C : ATDB_D];
    atdb_gemm gemm;
    if (!alignments[ATDB_A] || !alignments[ATDB_B] || !of_output)
        return NULL;
    call.beta = &zero;
    call.a = (const void *)(uintptr_t)alignments[ATDB_A];
    call.b = (const void *)(uintptr_t)alignments[ATDB_B];
    call.c = call.d = (void *)(uintptr_t)of_output;
    if (atdb_lt_read_gemm(&call, &gemm, NULL) != ATDB_OK || atdb_dtype_is_fp8(gemm.a_type))
        return NULL;
    const atdb_steering *steering = atdb_steering_for(
        call.handle, &gemm, preference->workspace_bytes, terms_of(preference->schemes));
    return steering->steered && !steering->refused && steering->tuned->has_plain ? steering->tuned
                                                                                 : NULL;
}

/* A call of either form of the heuristic. */
typedef struct question {
    atdb_matmul_call call; /* the handle and descriptors */
    cublasLtMatmulPreference_t preference;
    int room;
    cublasLtMatmulHeuristicResult_t *results;
    int *count;
    uint32_t flags; /* to remember with the algorithm that we return; see picks.h */
} question;

/* False if the library should answer. A caller that asks for several means to try them all, so it
 * gets the library's list, unless a kernel has given this problem wrong results: such a caller
 * would keep the fastest, right or not. */
static bool answer(question *asked)
{
    atdb_preference wanted = {0};
    if (!asked->call.handle || !asked->preference || asked->room < 1 || !asked->results ||
        !asked->count || atdb_preference_read(asked->preference, &wanted, NULL) != ATDB_OK)
        asked->flags |= ATDB_PICK_NOT_MODELLED;
    else if (!wanted.schemes) /* with no split-K, PyTorch's way to ask for batch invariance */
        atdb_guarantees_note(ATDB_GUARANTEE_BATCH_INVARIANCE);
    if (asked->flags & ATDB_PICK_NOT_MODELLED)
        return false;

    asked->flags |= ~wanted.schemes & ATDB_PICK_BARRED_SCHEMES;
    const struct atdb_tuned_gemm *tuned = tuned_for_usual_call(asked->call, &wanted);
    const atdb_prepared_gemm *ours =
        tuned && (asked->room == 1 || tuned->wrong) ? &tuned->plain : NULL;
    if (!ours || !atdb_pick_remember(&ours->algo, asked->flags | ATDB_PICK_OURS))
        return false;
    asked->results[0] = (cublasLtMatmulHeuristicResult_t){
        .algo = ours->algo, .workspaceSize = ours->workspace_bytes, .wavesCount = 1};
    *asked->count = 1;
    return true;
}

static void note_librarys_answer(const question *asked)
{
    if (asked->count && asked->results && *asked->count > 0)
        (void)atdb_pick_remember(&asked->results[0].algo, asked->flags);
}

#define QUESTION                                                                                   \
    {                                                                                              \
        .call = {.handle = lightHandle,                                                            \
                 .desc = operationDesc,                                                            \
                 .a_layout = Adesc,                                                                \
                 .b_layout = Bdesc,                                                                \
                 .c_layout = Cdesc,                                                                \
                 .d_layout = Ddesc},                                                               \
        .preference = preference, .room = requestedAlgoCount, .results = heuristicResultsArray,    \
        .count = returnAlgoCount                                                                   \
    }

cublasStatus_t cublasLtMatmulAlgoGetHeuristic(
    cublasLtHandle_t lightHandle, cublasLtMatmulDesc_t operationDesc, cublasLtMatrixLayout_t Adesc,
    cublasLtMatrixLayout_t Bdesc, cublasLtMatrixLayout_t Cdesc, cublasLtMatrixLayout_t Ddesc,
    cublasLtMatmulPreference_t preference, int requestedAlgoCount,
    cublasLtMatmulHeuristicResult_t heuristicResultsArray[], int *returnAlgoCount)
{
    ATDB_INTERCEPT(cublasLtMatmulAlgoGetHeuristic, CUBLAS_STATUS_NOT_INITIALIZED);
    question asked = QUESTION;
    if (steer && answer(&asked))
        return CUBLAS_STATUS_SUCCESS;
    cublasStatus_t status = real(lightHandle, operationDesc, Adesc, Bdesc, Cdesc, Ddesc, preference,
                                 requestedAlgoCount, heuristicResultsArray, returnAlgoCount);
    if (steer && status == CUBLAS_STATUS_SUCCESS)
        note_librarys_answer(&asked);
    return status;
}

/* A stream of a green context has only some of the multiprocessors that we tuned for. A driver
 * without the function has no such streams. */
static bool has_whole_gpu(cudaStream_t stream)
{
    static _Atomic(CUresult(*)(CUstream, void **)) get_green_context;
    void *driver = NULL;
    void *context = NULL;
    if (!get_green_context && atdb_library_open(ATDB_LIB_DRIVER, &driver, NULL) == ATDB_OK)
        get_green_context = dlsym(driver, "cuStreamGetGreenCtx");
    return !get_green_context || get_green_context(stream, &context) != CUDA_SUCCESS || !context;
}

cublasStatus_t cublasLtMatmulAlgoGetHeuristicForStream(
    cublasLtHandle_t lightHandle, cublasLtMatmulDesc_t operationDesc, cublasLtMatrixLayout_t Adesc,
    cublasLtMatrixLayout_t Bdesc, cublasLtMatrixLayout_t Cdesc, cublasLtMatrixLayout_t Ddesc,
    cublasLtMatmulPreference_t preference, int requestedAlgoCount,
    cublasLtMatmulHeuristicResult_t heuristicResultsArray[], int *returnAlgoCount,
    cudaStream_t stream)
{
    ATDB_INTERCEPT(cublasLtMatmulAlgoGetHeuristicForStream, CUBLAS_STATUS_NOT_SUPPORTED);
    question asked = QUESTION;
    if (steer && !has_whole_gpu(stream))
        asked.flags = ATDB_PICK_NOT_MODELLED;
    if (steer && answer(&asked))
        return CUBLAS_STATUS_SUCCESS;
    cublasStatus_t status =
        real(lightHandle, operationDesc, Adesc, Bdesc, Cdesc, Ddesc, preference, requestedAlgoCount,
             heuristicResultsArray, returnAlgoCount, stream);
    if (steer && status == CUBLAS_STATUS_SUCCESS)
        note_librarys_answer(&asked);
    return status;
}

static bool run_steered(const atdb_matmul_call *call, uint32_t pick)
{
    atdb_gemm gemm;
    if ((pick & ATDB_PICK_NOT_MODELLED) || !call->handle || !call->alpha ||
        atdb_lt_read_gemm(call, &gemm, NULL) != ATDB_OK ||
        (!gemm.device_scalars && atdb_scalar_is_zero(call->alpha, atdb_gemm_scale_type(&gemm)))) {
        atdb_session_count_fallback(ATDB_FALLBACK_NOT_MODELLED, NULL);
        return false;
    }
    bool usable = call->workspace && (uintptr_t)call->workspace % WORKSPACE_ALIGNMENT == 0;
    return atdb_steering_run(atdb_steering_for(call->handle, &gemm,
                                               usable ? call->workspace_bytes : 0,
                                               terms_of(~pick & ATDB_TERMS_SCHEMES)),
                             call);
}

cublasStatus_t cublasLtMatmul(cublasLtHandle_t lightHandle, cublasLtMatmulDesc_t computeDesc,
                              const void *alpha, const void *A, cublasLtMatrixLayout_t Adesc,
                              const void *B, cublasLtMatrixLayout_t Bdesc, const void *beta,
                              const void *C, cublasLtMatrixLayout_t Cdesc, void *D,
                              cublasLtMatrixLayout_t Ddesc, const cublasLtMatmulAlgo_t *algo,
                              void *workspace, size_t workspaceSizeInBytes, cudaStream_t stream)
{
    ATDB_INTERCEPT(cublasLtMatmul, CUBLAS_STATUS_NOT_INITIALIZED);
    atdb_algo usual;
    if (steer) {
        const atdb_matmul_call call = {.handle = lightHandle,
                                       .desc = computeDesc,
                                       .alpha = alpha,
                                       .beta = beta,
                                       .a = A,
                                       .b = B,
                                       .c = C,
                                       .d = D,
                                       .a_layout = Adesc,
                                       .b_layout = Bdesc,
                                       .c_layout = Cdesc,
                                       .d_layout = Ddesc,
                                       .workspace = workspace,
                                       .workspace_bytes = workspaceSizeInBytes,
                                       .stream = stream};
        uint32_t pick = algo ? atdb_pick_flags(algo) : ATDB_PICK_KNOWN;
        if (run_steered(&call, pick ? pick : ATDB_PICK_NOT_MODELLED))
            return CUBLAS_STATUS_SUCCESS;

        /* What we suggested was verified for another call than this. With no algorithm the library
         * picks for itself, though among all reduction schemes. */
        if (pick & ATDB_PICK_OURS) {
            bool found = atdb_algo_default(&call, workspaceSizeInBytes, ~pick & ATDB_TERMS_SCHEMES,
                                           &usual, NULL) == ATDB_OK;
            if (!found && (pick & ATDB_PICK_BARRED_SCHEMES))
                return CUBLAS_STATUS_NOT_SUPPORTED;
            algo = found ? &usual.algo : NULL;
        }
    }
    return real(lightHandle, computeDesc, alpha, A, Adesc, B, Bdesc, beta, C, Cdesc, D, Ddesc, algo,
                workspace, workspaceSizeInBytes, stream);
}
