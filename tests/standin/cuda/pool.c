/* The driver's stream-ordered allocator. Work runs as it is submitted, so order needs no keeping.
 */
#include "tests/standin/core/core.h"

#include <cuda.h>
#include <stdatomic.h>
#include <stdlib.h>

struct CUmemPoolHandle_st {
    size_t max_bytes;
    struct CUmemPoolHandle_st *next;
};

/* The context owns them, so one that lasts until exit is no leak. */
static _Atomic CUmemoryPool pools;

CUresult cuMemGetInfo(size_t *free_bytes, size_t *total_bytes)
{
    *free_bytes = standin_free_bytes();
    *total_bytes = STANDIN_MEMORY_BYTES;
    return (CUresult)standin_enter();
}

CUresult cuMemPoolCreate(CUmemoryPool *pool, const CUmemPoolProps *properties)
{
    *pool = standin_new(sizeof **pool);
    (*pool)->max_bytes = properties->maxSize ? properties->maxSize : SIZE_MAX;
    (*pool)->next = atomic_exchange(&pools, *pool);
    return (CUresult)standin_enter();
}

CUresult cuMemPoolDestroy(CUmemoryPool pool)
{
    pool->max_bytes = 0;
    return CUDA_SUCCESS;
}

CUresult cuMemPoolSetAttribute(CUmemoryPool pool, CUmemPool_attribute attribute, void *value)
{
    bool valid = pool && value &&
                 (attribute == CU_MEMPOOL_ATTR_RELEASE_THRESHOLD ||
                  attribute == CU_MEMPOOL_ATTR_REUSE_ALLOW_INTERNAL_DEPENDENCIES);
    return valid ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuMemAllocFromPoolAsync(CUdeviceptr *out, size_t bytes, CUmemoryPool pool, CUstream stream)
{
    void *pointer = NULL;
    if (stream && stream->capture)
        standin_abort("scratch was allocated during graph capture", "");
    if (bytes > pool->max_bytes)
        return CUDA_ERROR_OUT_OF_MEMORY;
    CUresult result = (CUresult)standin_allocate(bytes, &pointer);
    *out = (CUdeviceptr)pointer;
    return result;
}

CUresult cuMemFreeAsync(CUdeviceptr pointer, CUstream stream)
{
    (void)stream;
    return (CUresult)standin_release((void *)pointer);
}
