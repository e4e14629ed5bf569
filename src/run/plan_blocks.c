/* Serving plans from blocks that were built ahead, and telling which blocks a job lacks. */
#include "run/run.h"

#include "record/plan_block.h"

#include <stdlib.h>

enum {
    LEAST_LENGTHS = 4, /* that a job compiles, for its lengths to count as changing */
    FIRST_CUDNN_TO_BUILD_AHEAD = 90800
};

/* The plans that a run has compiled of one graph and engine, at any lengths. */
typedef struct atdb_plan_family {
    struct atdb_plan_family *next;
    const char *device;
    atdb_hash hash;
    uint32_t count;
    uint32_t first_lengths[LEAST_LENGTHS];
    uint32_t length_bits; /* of them all, so a power of two divides this if it divides each */
    uint64_t least_compile_ns;
} family;

static bool is_lacking(const atdb_asked *asked)
{
    return asked->miss != ATDB_HIT && asked->miss != ATDB_MISS_BANNED;
}

/* 0 if blocks are no answer to the request. */
static uint32_t length_of(const atdb_plan_request *plan)
{
    return is_lacking(plan->asked) && plan->key->versions.cudnn >= FIRST_CUDNN_TO_BUILD_AHEAD
               ? atdb_block_length_of(plan->key)
               : 0;
}

static atdb_asked *ask_for_block(const atdb_plan_request *plan, uint32_t length, uint32_t step)
{
    atdb_key key;
    return atdb_block_key(plan->arena, plan->key, length, step, &key, NULL) == ATDB_OK
               ? atdb_run_ask(plan->run, plan->arena, plan->launch_ms, plan->request, &key)
               : NULL;
}

bool atdb_run_find_in_blocks(const atdb_plan_request *plan, atdb_bytes *json)
{
    const uint32_t length = length_of(plan);
    for (size_t i = 0; length && i < ATDB_BLOCK_STEPS; i++) {
        Atdb__Record *record = NULL;
        const uint32_t step = atdb_block_steps[i];
        const atdb_asked *block = length % step ? NULL : ask_for_block(plan, length, step);
        if (block && block->miss == ATDB_HIT &&
            atdb_message_unpack_trusted(plan->arena, &atdb__record__descriptor, block->record,
                                        &record, NULL) == ATDB_OK &&
            atdb_block_extract(plan->arena, record->plan, &plan->key->hash, json, NULL) ==
                ATDB_OK) {
            plan->asked->block = block;
            return true;
        }
    }
    return false;
}

/* Gives a copy of the family with the length added; zeroes if memory has run out. */
static family add_to_family(const atdb_plan_request *plan, const atdb_hash *hash, uint32_t length)
{
    static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
    atdb_run *run = plan->run;
    const char *device = plan->asked->device;
    pthread_mutex_lock(&mutex);
    family *f = run->plan_families;
    while (f && atdb_device_hash_compare(f->device, &f->hash, device, hash) != 0)
        f = f->next;
    if (!f && (f = malloc(sizeof *f))) {
        *f = (family){.next = run->plan_families, .device = device, .hash = *hash};
        run->plan_families = f;
    }
    if (f) {
        if (f->count < LEAST_LENGTHS)
            f->first_lengths[f->count] = length;
        if (!f->count || plan->request->compile_ns < f->least_compile_ns)
            f->least_compile_ns = plan->request->compile_ns;
        f->count++;
        f->length_bits |= length;
    }
    const family copy = f ? *f : (family){0};
    pthread_mutex_unlock(&mutex);
    return copy;
}

static uint32_t widest_step(const family *f)
{
    const uint32_t *step = atdb_block_steps;
    while (f->length_bits % *step)
        step++;
    return *step;
}

/* Each length counts as a call. Its time is that of the family's quickest plan: any other may have
 * paid for compiling a kernel, which the block's other lengths would not. */
static void miss_block(const atdb_plan_request *plan, const family *f, uint32_t length)
{
    atdb_ipc_counters *counters = plan->run->counters;
    atdb_asked *block = ask_for_block(plan, length, widest_step(f));
    if (!block || !is_lacking(block))
        return;
    counters->calls[block->slot]++;
    counters->setup_ns[block->slot] += f->least_compile_ns;
    counters->setups[block->slot]++;
    block->wants_building = true;
}

void atdb_run_note_compiled(const atdb_plan_request *plan)
{
    atdb_key first_block; /* is the same for the whole family, and so names it */
    const uint32_t length = length_of(plan);
    if (!length || atdb_block_key(plan->arena, plan->key, 0, atdb_block_steps[0], &first_block,
                                  NULL) != ATDB_OK)
        return;

    const family f = add_to_family(plan, &first_block.hash, length);
    if (f.count > LEAST_LENGTHS)
        miss_block(plan, &f, length);
    for (size_t i = 0; f.count == LEAST_LENGTHS && i < LEAST_LENGTHS; i++)
        miss_block(plan, &f, f.first_lengths[i]);
}
