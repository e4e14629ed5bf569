/* The stand-in's driver: what it says of its GPUs. */
#include "tests/standin/core/core.h"

#include <cuda.h>
#include <stdatomic.h>
#include <stdio.h>

static atomic_bool initialised;

static CUresult check(CUdevice device)
{
    if (!initialised)
        return CUDA_ERROR_NOT_INITIALIZED;
    return standin_index_of(device) < 0 ? CUDA_ERROR_INVALID_DEVICE : CUDA_SUCCESS;
}

CUresult cuInit(unsigned flags)
{
    if (flags)
        return CUDA_ERROR_INVALID_VALUE;
    initialised = standin_visible_count() > 0;
    return initialised ? CUDA_SUCCESS : CUDA_ERROR_NO_DEVICE;
}

CUresult cuGetErrorName(CUresult error, const char **text)
{
    *text = standin_error_text(error, true);
    return *text ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuGetErrorString(CUresult error, const char **text)
{
    *text = standin_error_text(error, false);
    return *text ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuDriverGetVersion(int *version)
{
    *version = STANDIN_CUDA_VERSION;
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetCount(int *count)
{
    *count = standin_visible_count();
    return check(0);
}

CUresult cuDeviceGet(CUdevice *device, int ordinal)
{
    *device = ordinal;
    return check(ordinal);
}

CUresult cuDeviceGetName(char *name, int size, CUdevice device)
{
    snprintf(name, size, "Stand-in GPU");
    return check(device);
}

CUresult cuDeviceTotalMem(size_t *bytes, CUdevice device)
{
    *bytes = STANDIN_MEMORY_BYTES;
    return check(device);
}

CUresult cuDeviceGetUuid_v2(CUuuid *uuid, CUdevice device)
{
    char text[STANDIN_UUID_TEXT_BYTES];
    standin_uuid(standin_index_of(device), (unsigned char *)uuid->bytes, text);
    return check(device);
}

CUresult cuDeviceGetAttribute(int *value, CUdevice_attribute attribute, CUdevice device)
{
    static const struct {
        CUdevice_attribute attribute;
        int value;
    } known[] = {{CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, 9},
                 {CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, 0},
                 {CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, 4},
                 {CU_DEVICE_ATTRIBUTE_CLOCK_RATE, STANDIN_CLOCK_MHZ * 1000},
                 {CU_DEVICE_ATTRIBUTE_MEMORY_CLOCK_RATE, 500000},
                 {CU_DEVICE_ATTRIBUTE_GLOBAL_MEMORY_BUS_WIDTH, 64},
                 {CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE, 64 << 10}};
    for (size_t i = 0; i < COUNT(known); i++) {
        if (known[i].attribute == attribute) {
            *value = known[i].value;
            return check(device);
        }
    }
    return CUDA_ERROR_INVALID_VALUE;
}

CUresult cuCtxGetDevice(CUdevice *device)
{
    if (standin_current() < 0)
        return initialised ? CUDA_ERROR_INVALID_CONTEXT : CUDA_ERROR_NOT_INITIALIZED;
    *device = standin_current();
    return CUDA_SUCCESS;
}

/* A context is its GPU's ordinal, plus one. */
CUresult cuDevicePrimaryCtxRetain(CUcontext *context, CUdevice device)
{
    *context = (CUcontext)(uintptr_t)(device + 1);
    return check(device);
}

CUresult cuCtxSetCurrent(CUcontext context)
{
    return (CUresult)standin_select((int)(uintptr_t)context - 1);
}
