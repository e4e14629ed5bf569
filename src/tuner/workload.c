#include "tuner/workload.h"

#include "problem/cost.h"

const atdb_backend *atdb_backend_of(const atdb_problem *problem)
{
    static const atdb_backend *const backends[ATDB_KINDS] = {
        [ATDB_KIND_GEMM] = &atdb_backend_cublaslt, [ATDB_KIND_CONV] = &atdb_backend_cudnn};
    return backends[problem->kind];
}

atdb_status atdb_problem_buffers_open(atdb_buffers *buffers, atdb_gpu_context *gpu,
                                      const atdb_problem *problem, atdb_error *err)
{
    const atdb_problem_layout layout = atdb_backend_of(problem)->layout(problem);
    ATDB_TRY(atdb_buffers_open(buffers, gpu, &layout, err));
    return atdb_buffers_prepare_timing(buffers, atdb_problem_is_compute_bound(problem), err);
}

atdb_status atdb_workload_open(atdb_workload *workload, atdb_gpu_context *gpu,
                               const atdb_problem *problem, atdb_error *err)
{
    *workload = (atdb_workload){.backend = atdb_backend_of(problem), .problem = *problem};
    const atdb_problem_layout layout = workload->backend->layout(problem);
    ATDB_TRY(atdb_buffers_open(&workload->buffers, gpu, &layout, err));
    return workload->backend->open(problem, &workload->buffers, &workload->self, err);
}

void atdb_workload_close(atdb_workload *workload)
{
    if (workload->self)
        workload->backend->close(workload->self);
    workload->self = NULL;
    atdb_buffers_close(&workload->buffers);
}

atdb_status atdb_workload_reserve(atdb_workload *workload, const atdb_trial *trial, atdb_error *err)
{
    ATDB_TRY(atdb_buffers_reserve(&workload->buffers, ATDB_WORKSPACE,
                                  trial->candidate.workspace_bytes, err));
    return atdb_buffers_reserve(&workload->buffers, ATDB_SCRATCH, trial->candidate.scratch_bytes,
                                err);
}

atdb_status atdb_workload_launch(atdb_workload *workload, const atdb_trial *trial,
                                 const atdb_launch_buffers *run, atdb_error *err)
{
    const atdb_backend *backend = workload->backend;
    const atdb_status status =
        trial->call
            ? backend->launch_default(workload->self, &workload->problem, trial->call, run, err)
            : backend->launch(workload->self, trial, run, err);
    if (status == ATDB_OK || status == ATDB_ERR_NOMEM)
        return status;
    atdb_cudart.cudaGetLastError();
    ATDB_TRY(atdb_gpu_context_wait(workload->buffers.gpu, err));
    return ATDB_ERR_UNSUPPORTED;
}
