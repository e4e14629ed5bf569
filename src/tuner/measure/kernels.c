#include "tuner/measure/kernels.h"

#include "gpu/device.h"
#include "gpu/monitor.h"
#include "problem/problem.h"
#include "tuner/measure/kernel_cache.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { BLOCK_THREADS = 256, BLOCKS_PER_SM = 8 };

__asm__(".pushsection .rodata\n"
        "atdb_kernel_source:\n"
        ".incbin \"src/tuner/measure/kernel_args.h\"\n"
        ".incbin \"src/tuner/measure/kernels.cu\"\n"
        ".byte 0\n"
        ".popsection");
extern const char atdb_kernel_source[] __attribute__((visibility("hidden")));

atdb_status atdb_gpu_context_open(atdb_gpu_context *gpu, int ordinal, atdb_error *err)
{
    ATDB_TRY(atdb_gpu_read(ordinal, &gpu->device, err));
    atdb_monitor_complete(&gpu->device);
    ATDB_TRY(ATDB_CUDA(err, cudaSetDevice(ordinal)));
    return ATDB_CUDA(err, cudaStreamCreateWithFlags(&gpu->stream, cudaStreamNonBlocking));
}

atdb_status atdb_gpu_context_wait(const atdb_gpu_context *gpu, atdb_error *err)
{
    return ATDB_CUDA(err, cudaStreamSynchronize(gpu->stream));
}

atdb_status atdb_gpu_context_copy(const atdb_gpu_context *gpu, void *to, const void *from,
                                  size_t bytes, atdb_error *err)
{
    return ATDB_CUDA(err, cudaMemcpyAsync(to, from, bytes, cudaMemcpyDefault, gpu->stream));
}

static void add_compiler_log(nvrtcProgram program, atdb_error *err)
{
    size_t size = 0;
    char *log = NULL;
    if (err && ATDB_NVRTC(NULL, nvrtcGetProgramLogSize(program, &size)) == ATDB_OK)
        log = calloc(1, size + 1);
    if (log && ATDB_NVRTC(NULL, nvrtcGetProgramLog(program, log)) == ATDB_OK)
        atdb_append(err->message, sizeof err->message, ": %s", log);
    free(log);
}

static atdb_status compile(const char *const *options, int count, atdb_image *out, atdb_error *err)
{
    nvrtcProgram program = NULL;
    atdb_image image = {0};
    ATDB_TRY(ATDB_NVRTC(
        err, nvrtcCreateProgram(&program, atdb_kernel_source, "kernels.cu", 0, NULL, NULL)));
    atdb_status status = ATDB_NVRTC(err, nvrtcCompileProgram(program, count, options));
    if (status != ATDB_OK)
        add_compiler_log(program, err);
    if (status == ATDB_OK)
        status = ATDB_NVRTC(err, nvrtcGetCUBINSize(program, &image.size));
    if (status == ATDB_OK) {
        image.data = malloc(image.size);
        status =
            image.data ? ATDB_NVRTC(err, nvrtcGetCUBIN(program, image.data)) : atdb_fail_nomem(err);
    }
    atdb_nvrtc.nvrtcDestroyProgram(&program);
    if (status == ATDB_OK)
        *out = image;
    else
        free(image.data);
    return status;
}

static atdb_status load_image(const atdb_image *image, CUfunction functions[ATDB_KERNELS],
                              atdb_error *err)
{
    static const char *const names[ATDB_KERNELS] = {"fill",   "scan", "reference",
                                                    "gather", "spin", "churn"};
    CUfunction found[ATDB_KERNELS];
    CUmodule module = NULL;
    ATDB_TRY(ATDB_CU(err, cuModuleLoadData(&module, image->data)));
    for (size_t i = 0; i < ATDB_KERNELS; i++) {
        atdb_status status = ATDB_CU(err, cuModuleGetFunction(&found[i], module, names[i]));
        if (status != ATDB_OK) {
            atdb_driver.cuModuleUnload(module);
            return status;
        }
    }
    memcpy(functions, found, sizeof found);
    return ATDB_OK;
}

static atdb_status load_kernels(atdb_gpu_context *gpu, atdb_dtype dtype, atdb_error *err)
{
    char architecture[64];
    char type[64];
    char compiler[64];
    int major = 0;
    int minor = 0;
    ATDB_TRY(ATDB_NVRTC(err, nvrtcVersion(&major, &minor)));
    snprintf(compiler, sizeof compiler, "nvrtc %d.%d", major, minor);
    snprintf(architecture, sizeof architecture, "--gpu-architecture=sm_%u%u", gpu->device.major,
             gpu->device.minor);
    snprintf(type, sizeof type, "-DTYPE=%s", atdb_name_of(&atdb_dtype_names, dtype));

    enum { OPTIONS = 3 };
    const char *const inputs[] = {architecture, type, "--fmad=false", compiler, atdb_kernel_source};
    atdb_hash name = atdb_kernel_cache_name(inputs, ATDB_COUNT(inputs));
    atdb_image image = atdb_kernel_cache_read(&name);
    bool loaded = image.data && load_image(&image, gpu->functions[dtype], NULL) == ATDB_OK;
    free(image.data);
    if (loaded)
        return ATDB_OK;

    ATDB_TRY(compile(inputs, OPTIONS, &image, err));
    atdb_status status = load_image(&image, gpu->functions[dtype], err);
    if (status == ATDB_OK)
        atdb_kernel_cache_write(&name, &image);
    free(image.data);
    return status;
}

atdb_status atdb_kernel_launch(atdb_gpu_context *gpu, atdb_kernel kernel, atdb_dtype dtype,
                               int64_t items, void *args, atdb_error *err)
{
    if (!gpu->functions[dtype][kernel])
        ATDB_TRY(load_kernels(gpu, dtype, err));
    int64_t blocks = (items + BLOCK_THREADS - 1) / BLOCK_THREADS;
    int64_t most = (int64_t)gpu->device.multiprocessors * BLOCKS_PER_SM;
    return ATDB_CU(err, cuLaunchKernel(gpu->functions[dtype][kernel],
                                       (unsigned)(blocks < most ? blocks : most), 1, 1,
                                       BLOCK_THREADS, 1, 1, 0, gpu->stream, &args, NULL));
}
