/* The GPUs, each thread's context, and the sticky error. */
#include "tests/standin/core/core.h"

#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_GPUS = 8 };

static _Thread_local int current = -1;
static atomic_bool has_context[MAX_GPUS];
static atomic_bool ruined;

void standin_abort(const char *why, const char *detail)
{
    fprintf(stderr, "stand-in GPU: %s: %s\n", why, detail);
    abort();
}

void *standin_new(size_t bytes)
{
    void *memory = calloc(1, bytes ? bytes : 1);
    if (!memory)
        standin_abort("cannot go on", "the host is out of memory");
    return memory;
}

void *standin_copy(const void *data, size_t bytes)
{
    return bytes ? memcpy(standin_new(bytes), data, bytes) : standin_new(0);
}

int standin_gpu_count(void)
{
    const char *text = getenv("STANDIN_GPUS");
    long count = text ? strtol(text, NULL, 10) : 1;
    if (count < 0 || count > MAX_GPUS)
        standin_abort("STANDIN_GPUS is out of range", text);
    return (int)count;
}

void standin_uuid(int index, unsigned char bytes[16], char text[STANDIN_UUID_TEXT_BYTES])
{
    memset(bytes, 0x5a, 16);
    bytes[0] = (unsigned char)index;
    snprintf(text, STANDIN_UUID_TEXT_BYTES, "GPU-%02x5a5a5a-5a5a-5a5a-5a5a-5a5a5a5a5a5a", bytes[0]);
}

/* One entry of CUDA_VISIBLE_DEVICES: an index, or the start of a UUID. */
static int index_named(const char *entry, size_t length)
{
    for (int index = 0; index < standin_gpu_count(); index++) {
        unsigned char bytes[16];
        char uuid[STANDIN_UUID_TEXT_BYTES];
        standin_uuid(index, bytes, uuid);
        if (length == 1 ? *entry == '0' + index : length > 5 && !strncmp(entry, uuid, length))
            return index;
    }
    return -1;
}

int standin_index_of(int ordinal)
{
    const char *list = getenv("CUDA_VISIBLE_DEVICES");
    if (!list || ordinal < 0)
        return ordinal >= 0 && ordinal < standin_gpu_count() ? ordinal : -1;
    for (;; ordinal--) {
        size_t length = strcspn(list, ",");
        int index = index_named(list, length);
        if (index < 0 || ordinal == 0)
            return index;
        list += length + (list[length] == ',');
    }
}

int standin_visible_count(void)
{
    int count = 0;
    while (standin_index_of(count) >= 0)
        count++;
    return count;
}

cudaError_t standin_select(int ordinal)
{
    int index = standin_index_of(ordinal);
    if (index < 0)
        return standin_visible_count() ? cudaErrorInvalidDevice : cudaErrorNoDevice;
    current = ordinal;
    has_context[index] = true;
    return cudaSuccess;
}

cudaError_t standin_enter(void)
{
    if (ruined)
        return cudaErrorIllegalAddress;
    return current < 0 ? standin_select(0) : cudaSuccess;
}

int standin_current(void)
{
    return current;
}

void standin_leave(void)
{
    current = -1;
}

bool standin_has_context(int index)
{
    return has_context[index];
}

void standin_ruin(void)
{
    ruined = true;
}

/* The driver and the runtime number their errors alike. */
const char *standin_error_text(int code, bool name_only)
{
#define ERROR(code, meaning)                                                                       \
    {                                                                                              \
        code, #code, meaning                                                                       \
    }
    static const struct {
        int code;
        const char *name, *meaning;
    } errors[] = {
        ERROR(cudaSuccess, "no error"),
        ERROR(cudaErrorInvalidValue, "invalid argument"),
        ERROR(cudaErrorMemoryAllocation, "out of memory"),
        ERROR(cudaErrorInitializationError, "not initialised"),
        ERROR(cudaErrorNoDevice, "no CUDA-capable device is detected"),
        ERROR(cudaErrorInvalidDevice, "invalid device ordinal"),
        ERROR(cudaErrorInvalidKernelImage, "device kernel image is invalid"),
        ERROR(cudaErrorDeviceUninitialized, "invalid device context"),
        ERROR(cudaErrorInvalidResourceHandle, "invalid resource handle"),
        ERROR(cudaErrorIllegalState, "not allowed in the present state"),
        ERROR(cudaErrorSymbolNotFound, "named symbol not found"),
        ERROR(cudaErrorIllegalAddress, "an illegal memory access was encountered"),
        ERROR(cudaErrorStreamCaptureUnsupported, "not permitted when the stream is capturing"),
        ERROR(cudaErrorStreamCaptureInvalidated, "an earlier error ended the capture"),
    };
    for (size_t i = 0; i < COUNT(errors); i++)
        if (errors[i].code == code)
            return name_only ? errors[i].name : errors[i].meaning;
    return NULL;
}
