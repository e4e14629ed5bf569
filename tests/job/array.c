/* Arrays on the device, and what the CPU expects of them. */
#include "tests/job/job.h"

#include <math.h>
#include <stdlib.h>

static void *new_zeroed(int64_t count, size_t bytes)
{
    void *memory = calloc(count ? count : 1, bytes);
    if (!memory)
        job_exit(1, "out of memory");
    return memory;
}

job_array job_array_new(standin_type type, int64_t count, int64_t offset_bytes, unsigned seed)
{
    unsigned short state[3] = {1, 2, (unsigned short)seed};
    size_t bytes = count * standin_type_bytes(type);
    job_array array = {type, count, .values = new_zeroed(count, sizeof(double)),
                       .magnitudes = new_zeroed(count, sizeof(double))};
    void *host = new_zeroed(count, standin_type_bytes(type));
    for (int64_t i = 0; i < count; i++) {
        array.values[i] = standin_round(type, 2 * erand48(state) - 1);
        standin_store(type, host, i, array.values[i]);
    }
    MUST(cudaMalloc(&array.allocation, bytes + offset_bytes));
    array.data = (char *)array.allocation + offset_bytes;
    MUST(cudaMemcpy(array.data, host, bytes, cudaMemcpyHostToDevice));
    MUST(cudaStreamSynchronize(NULL)); /* the copy may return early, and our streams do not wait */
    free(host);
    return array;
}

void job_array_free(job_array *array)
{
    MUST(cudaFree(array->allocation));
    free(array->values);
    free(array->magnitudes);
}

uint32_t job_alignment(const void *pointer, uint32_t most)
{
    uintptr_t bits = (uintptr_t)pointer | most;
    return (uint32_t)(bits & -bits);
}

void job_expect_scaled(job_array *output, int64_t index, double factor)
{
    output->values[index] *= factor;
    output->magnitudes[index] = fabs(output->values[index]);
}

void job_expect_term(job_array *output, int64_t index, double term)
{
    output->values[index] += term;
    output->magnitudes[index] += fabs(term);
}

void job_check(job_thread *thread, const job_array *output, standin_type precision)
{
    static const double tolerances[] = {[STANDIN_FP16] = 0x1p-9,
                                        [STANDIN_BF16] = 0x1p-6,
                                        [STANDIN_TF32] = 0x1p-9,
                                        [STANDIN_FP32] = 0x1p-19,
                                        [STANDIN_FP64] = 0x1p-48};
    size_t bytes = output->count * standin_type_bytes(output->type);
    unsigned char *host = new_zeroed(output->count, standin_type_bytes(output->type));
    MUST(cudaMemcpy(host, output->data, bytes, cudaMemcpyDeviceToHost));
    for (int64_t i = 0; i < output->count; i++) {
        double found = standin_load(output->type, host, i);
        if (!(fabs(found - output->values[i]) <= tolerances[precision] * output->magnitudes[i]))
            job_exit(1, "%s: element %lld is %.9g, not %.9g", thread->step->verb, (long long)i,
                     found, output->values[i]);
    }
    for (size_t i = 0; i < bytes; i++)
        thread->digest = thread->digest * 1000003 + host[i];
    free(host);
}
