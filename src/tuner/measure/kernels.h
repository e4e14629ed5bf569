/* Compiling, caching and launching the kernels of kernels.cu. */
#ifndef ATDB_TUNER_MEASURE_KERNELS_H
#define ATDB_TUNER_MEASURE_KERNELS_H

#include "gpu/call.h"
#include "problem/device.h"
#include "problem/problem.h"
#include "tuner/measure/kernel_args.h"

typedef enum atdb_kernel {
    ATDB_KERNEL_FILL,
    ATDB_KERNEL_SCAN,
    ATDB_KERNEL_REFERENCE,
    ATDB_KERNEL_GATHER,
    ATDB_KERNEL_SPIN,
    ATDB_KERNEL_CHURN,
    ATDB_KERNELS
} atdb_kernel;

#define ATDB_MAX_DTYPES 16

/* One GPU in use: its stream, and the kernels loaded so far. */
typedef struct atdb_gpu_context {
    atdb_device device;
    cudaStream_t stream;
    CUfunction functions[ATDB_MAX_DTYPES][ATDB_KERNELS];
} atdb_gpu_context;

/* Makes the GPU current and creates its context, which lasts until the process ends. */
atdb_status atdb_gpu_context_open(atdb_gpu_context *gpu, int ordinal, atdb_error *err);

atdb_status atdb_gpu_context_wait(const atdb_gpu_context *gpu, atdb_error *err);

/* Queues a copy in either direction. */
atdb_status atdb_gpu_context_copy(const atdb_gpu_context *gpu, void *to, const void *from,
                                  size_t bytes, atdb_error *err);

/* Queues a kernel over `items` with its one argument. The first use of a type compiles its kernels,
 * unless they are in the cache: $ATDB_CACHE_DIR, else atdb in the user's cache folder. */
atdb_status atdb_kernel_launch(atdb_gpu_context *gpu, atdb_kernel kernel, atdb_dtype dtype,
                               int64_t items, void *args, atdb_error *err);

#endif
