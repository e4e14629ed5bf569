#include "gpu/scratch.h"

#include "gpu/copy.h"
#include "gpu/device.h"

#include <stdatomic.h>

static struct {
    _Atomic(CUmemoryPool) pool;
    atomic_size_t largest_bytes; /* that it has served */
} pools[ATDB_MAX_GPUS];

uint64_t atdb_scratch_default_limit(void)
{
    atdb_device device;
    return atdb_gpu_current(&device, NULL) == ATDB_OK ? device.memory_bytes / 32 : 0;
}

/* A full pool would otherwise make one of the job's streams wait for another, which may itself be
 * waiting for a peer that needs the first. */
static atdb_status configure(CUmemoryPool pool, atdb_error *err)
{
    cuuint64_t kept_bytes = UINT64_MAX;
    int no = 0;
    ATDB_TRY(ATDB_CU(
        err, cuMemPoolSetAttribute(pool, CU_MEMPOOL_ATTR_REUSE_ALLOW_INTERNAL_DEPENDENCIES, &no)));
    return ATDB_CU(err,
                   cuMemPoolSetAttribute(pool, CU_MEMPOOL_ATTR_RELEASE_THRESHOLD, &kept_bytes));
}

static atdb_status open_pool(int ordinal, uint64_t limit_bytes, atdb_error *err)
{
    CUmemPoolProps properties = {.allocType = CU_MEM_ALLOCATION_TYPE_PINNED,
                                 .location = {.type = CU_MEM_LOCATION_TYPE_DEVICE, .id = ordinal}};
#if CUDA_VERSION >= 12020
    enum { POOL_GRAIN_BYTES = 32 << 20 };
    if (limit_bytes < SIZE_MAX / 2)
        properties.maxSize = (limit_bytes / POOL_GRAIN_BYTES + 1) * POOL_GRAIN_BYTES;
#else
    (void)limit_bytes; /* older pools have no cap, so it holds only for each allocation */
#endif
    CUmemoryPool pool = NULL;
    CUmemoryPool none = NULL;
    ATDB_TRY(ATDB_CU(err, cuMemPoolCreate(&pool, &properties)));
    atdb_status status = configure(pool, err);
    if (status != ATDB_OK || !atomic_compare_exchange_strong(&pools[ordinal].pool, &none, pool))
        atdb_driver.cuMemPoolDestroy(pool);
    return status;
}

/* The pool grows only while that leaves the job plenty. */
static atdb_status allocate(size_t bytes, uint64_t limit_bytes, cudaStream_t stream,
                            CUdeviceptr *out, atdb_error *err)
{
    int ordinal = 0;
    ATDB_TRY(atdb_gpu_current_ordinal(&ordinal, err));
    if (bytes > pools[ordinal].largest_bytes) {
        size_t free_bytes = 0;
        size_t total_bytes = 0;
        ATDB_TRY(ATDB_CU(err, cuMemGetInfo(&free_bytes, &total_bytes)));
        if (bytes > limit_bytes || free_bytes < bytes + total_bytes / 16)
            return atdb_fail(err, ATDB_ERR_NOMEM, "there is no room for %zu bytes of scratch",
                             bytes);
        if (!pools[ordinal].pool)
            ATDB_TRY(open_pool(ordinal, limit_bytes, err));
        pools[ordinal].largest_bytes = bytes;
    }
    return ATDB_CU(err, cuMemAllocFromPoolAsync(out, bytes, pools[ordinal].pool, stream));
}

atdb_status atdb_scratch_launch(const atdb_product *product, const atdb_gemm *gemm,
                                const atdb_matmul_call *call, uint64_t limit_bytes, atdb_error *err)
{
    if (!product->scratch_bytes)
        return atdb_product_launch(product, gemm, call, err);
    CUstreamCaptureStatus capture = CU_STREAM_CAPTURE_STATUS_ACTIVE;
    bool capturing = ATDB_CU(NULL, cuStreamIsCapturing(call->stream, &capture)) != ATDB_OK ||
                     capture != CU_STREAM_CAPTURE_STATUS_NONE;
    if (!capturing)
        ATDB_TRY(atdb_copy_load(err));
    if (call->scratch && call->scratch_bytes >= product->scratch_bytes)
        return atdb_product_launch(product, gemm, call, err);
    if (capturing)
        return atdb_fail(err, ATDB_ERR_NOMEM, "scratch cannot be allocated during graph capture");

    CUdeviceptr scratch = 0;
    if (allocate(product->scratch_bytes, limit_bytes, call->stream, &scratch, err) != ATDB_OK)
        return ATDB_ERR_NOMEM;
    atdb_matmul_call lent = *call;
    lent.scratch = (void *)scratch;
    lent.scratch_bytes = product->scratch_bytes;
    atdb_status status = atdb_product_launch(product, gemm, &lent, err);
    atdb_driver.cuMemFreeAsync(scratch, call->stream);
    return status;
}
