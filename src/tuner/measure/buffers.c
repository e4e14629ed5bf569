#include "tuner/measure/buffers.h"

#include <string.h>

enum { GRAIN_BYTES = 256, MAX_COPIES = 256, SETTLE_MS = 10, MAX_RANDOM_WORDS = 1 << 22 };
enum { CHURNED_CACHES = 4 }; /* times the L2 cache, so that the other work reaches memory */
#define SEED UINT64_C(0x61746462)

static size_t round_up(size_t bytes)
{
    return (bytes + GRAIN_BYTES - 1) / GRAIN_BYTES * GRAIN_BYTES;
}

/* With room to misalign it. */
static size_t operand_bytes(const atdb_buffer_shape *shape)
{
    size_t bytes = (size_t)shape->span * atdb_dtype_bytes(shape->dtype);
    return bytes ? round_up(bytes + shape->verify_offset) : 0;
}

static atdb_status allocate(const atdb_buffers *buffers, atdb_guarded *memory, size_t bytes,
                            atdb_error *err)
{
    void *base = NULL;
    ATDB_TRY(ATDB_CUDA(err, cudaMalloc(&base, bytes + 2 * buffers->guard_bytes)));
    *memory = (atdb_guarded){base, bytes};
    return ATDB_OK;
}

static void release(atdb_guarded *memory)
{
    if (memory->base)
        atdb_cudart.cudaFree(memory->base);
    *memory = (atdb_guarded){0};
}

static atdb_status generate(atdb_buffers *buffers, curandGenerator_t generator, atdb_error *err)
{
    ATDB_TRY(ATDB_CURAND(err, curandSetStream(generator, buffers->gpu->stream)));
    ATDB_TRY(ATDB_CURAND(err, curandSetPseudoRandomGeneratorSeed(generator, SEED)));
    ATDB_TRY(ATDB_CURAND(err, curandGenerate(generator, buffers->random, buffers->random_words)));
    return atdb_gpu_context_wait(buffers->gpu, err);
}

/* The fill kernel draws every value from this pool. */
static atdb_status draw_random(atdb_buffers *buffers, size_t set_bytes, atdb_error *err)
{
    buffers->random_words = 4096;
    while (buffers->random_words < set_bytes && buffers->random_words < MAX_RANDOM_WORDS)
        buffers->random_words *= 2;
    ATDB_TRY(ATDB_CUDA(
        err, cudaMalloc((void **)&buffers->random, buffers->random_words * sizeof(unsigned))));
    curandGenerator_t generator = NULL;
    ATDB_TRY(ATDB_CURAND(err, curandCreateGenerator(&generator, CURAND_RNG_PSEUDO_PHILOX4_32_10)));
    atdb_status status = generate(buffers, generator, err);
    atdb_curand.curandDestroyGenerator(generator);
    return status;
}

static size_t bytes_of_all(const atdb_problem_layout *layout)
{
    size_t bytes = 0;
    for (int role = 0; role < ATDB_ROLES; role++)
        bytes += operand_bytes(&layout->shapes[role]);
    return bytes;
}

static size_t count_copies(const atdb_buffers *buffers)
{
    const atdb_device *device = &buffers->gpu->device;
    size_t touched_bytes = 0;
    for (int role = 0; role < ATDB_ROLES; role++) {
        const atdb_buffer_shape *shape = &buffers->layout.shapes[role];
        if (role != ATDB_ADDEND || buffers->layout.has_beta)
            touched_bytes += atdb_region_elements(&shape->region) * atdb_dtype_bytes(shape->dtype);
    }
    const size_t wanted = 2 * device->l2_bytes / touched_bytes + 1;
    const size_t affordable =
        1 + device->memory_bytes / 8 / bytes_of_all(&buffers->layout); /* with wide gaps */
    const size_t most = affordable < MAX_COPIES ? affordable : MAX_COPIES;
    return wanted < most ? wanted : most;
}

atdb_status atdb_buffers_open(atdb_buffers *buffers, atdb_gpu_context *gpu,
                              const atdb_problem_layout *layout, atdb_error *err)
{
    *buffers = (atdb_buffers){.gpu = gpu, .layout = *layout};
    const size_t set_bytes = bytes_of_all(layout);
    if (2 * set_bytes > gpu->device.memory_bytes / 10 * 9)
        return atdb_fail(err, ATDB_ERR_LIMIT,
                         "tuning needs two copies of the operands, %.1f GiB, and the GPU has %.1f",
                         2.0 * (double)set_bytes / (1 << 30),
                         (double)gpu->device.memory_bytes / (1 << 30));

    /* A stray tile lands up to a few hundred columns away, so the bands grow with the problem. */
    buffers->guard_bytes = set_bytes < (8U << 20) ? round_up(set_bytes + 4096) : 8U << 20;
    ATDB_TRY(draw_random(buffers, set_bytes, err));
    for (int role = 0; role < ATDB_ROLES; role++) {
        const size_t bytes = operand_bytes(&layout->shapes[role]);
        if (bytes)
            ATDB_TRY(allocate(buffers, &buffers->slots[role], bytes, err));
    }
    for (int spare = 0; spare < ATDB_SPARES; spare++)
        ATDB_TRY(allocate(buffers, &buffers->spares[spare], 0, err));
    return ATDB_OK;
}

atdb_status atdb_buffers_prepare_timing(atdb_buffers *buffers, bool other_work, atdb_error *err)
{
    atdb_gpu_context *gpu = buffers->gpu;
    buffers->copies = count_copies(buffers);
    for (int role = 0; role < ATDB_ROLES; role++) {
        const size_t bytes = buffers->slots[role].bytes * buffers->copies;
        if (!bytes)
            continue;
        ATDB_TRY(allocate(buffers, &buffers->rotation[role], bytes, err));
        int64_t elements = (int64_t)(bytes / atdb_dtype_bytes(buffers->layout.shapes[role].dtype));
        ATDB_TRY(atdb_buffers_fill(buffers, role,
                                   buffers->rotation[role].base + buffers->guard_bytes,
                                   atdb_region_flat(elements), (fill_args){.scale = 1}, err));
    }
    if (other_work)
        ATDB_TRY(allocate(buffers, &buffers->churned, CHURNED_CACHES * gpu->device.l2_bytes, err));

    /* For some milliseconds after memory is allocated or freed, kernels run up to half as fast. */
    spin_args settle = {(atdb_index)gpu->device.clock_khz * SETTLE_MS};
    ATDB_TRY(atdb_kernel_launch(gpu, ATDB_KERNEL_SPIN, buffers->layout.shapes[ATDB_OUTPUT].dtype, 1,
                                &settle, err));
    return atdb_gpu_context_wait(gpu, err);
}

void atdb_buffers_close(atdb_buffers *buffers)
{
    for (int role = 0; role < ATDB_ROLES; role++) {
        release(&buffers->slots[role]);
        release(&buffers->rotation[role]);
    }
    for (int spare = 0; spare < ATDB_SPARES; spare++)
        release(&buffers->spares[spare]);
    release(&buffers->churned);
    if (buffers->random)
        atdb_cudart.cudaFree(buffers->random);
    memset(buffers, 0, sizeof *buffers);
}

atdb_status atdb_buffers_reserve(atdb_buffers *buffers, atdb_spare spare, size_t bytes,
                                 atdb_error *err)
{
    if (bytes <= buffers->spares[spare].bytes)
        return ATDB_OK;
    ATDB_TRY(atdb_gpu_context_wait(buffers->gpu, err));
    release(&buffers->spares[spare]);
    return allocate(buffers, &buffers->spares[spare], round_up(bytes), err);
}

static atdb_launch_buffers spares_only(const atdb_buffers *buffers)
{
    return (atdb_launch_buffers){
        .workspace = buffers->spares[ATDB_WORKSPACE].base + buffers->guard_bytes,
        .scratch = buffers->spares[ATDB_SCRATCH].base + buffers->guard_bytes,
        .workspace_room = buffers->spares[ATDB_WORKSPACE].bytes,
        .scratch_room = buffers->spares[ATDB_SCRATCH].bytes,
        .with_beta = buffers->layout.has_beta};
}

atdb_launch_buffers atdb_buffers_for_verifying(const atdb_buffers *buffers)
{
    atdb_launch_buffers run = spares_only(buffers);
    for (int role = 0; role < ATDB_ROLES; role++)
        if (buffers->slots[role].base)
            run.operands[role] = buffers->slots[role].base + buffers->guard_bytes +
                                 buffers->layout.shapes[role].verify_offset;
    return run;
}

atdb_launch_buffers atdb_buffers_for_timing(atdb_buffers *buffers)
{
    atdb_launch_buffers run = spares_only(buffers);
    size_t copy = buffers->turn++ % buffers->copies;
    for (int role = 0; role < ATDB_ROLES; role++)
        if (buffers->rotation[role].base)
            run.operands[role] = buffers->rotation[role].base + buffers->guard_bytes +
                                 copy * buffers->slots[role].bytes +
                                 buffers->layout.shapes[role].timing_offset;
    return run;
}

atdb_status atdb_buffers_poison(const atdb_buffers *buffers, void *from, size_t bytes,
                                atdb_error *err)
{
    return ATDB_CUDA(err, cudaMemsetAsync(from, 0xff, bytes, buffers->gpu->stream));
}

atdb_status atdb_buffers_fill(atdb_buffers *buffers, atdb_role role, void *data, atdb_region region,
                              fill_args values, atdb_error *err)
{
    values.data = data;
    values.region = region;
    values.random = buffers->random;
    values.random_mask = (atdb_index)buffers->random_words - 1;
    values.random_offset = (atdb_index)role * 1000000007;
    return atdb_kernel_launch(buffers->gpu, ATDB_KERNEL_FILL, buffers->layout.shapes[role].dtype,
                              atdb_region_elements(&region), &values, err);
}
