#include "tuner/reputation.h"

#include "tuner/surrogate.h"

enum { MAX_REPUTATIONS = 1024, LOSSES_TO_GIVE_UP = 2 };

typedef struct reputation {
    uint64_t sort;
    unsigned slow_losses;
    bool contended;
} reputation;

static reputation reputations[MAX_REPUTATIONS];
static size_t reputation_count;

static uint64_t sort_of(const atdb_conv *conv, const atdb_engine_config *kernel)
{
    const int64_t traits[] = {conv->direction,
                              conv->dtype,
                              conv->layout,
                              conv->dims,
                              conv->epilogue,
                              conv->groups > 1,
                              conv->stride[conv->dims - 1] > 1,
                              kernel->index};
    uint64_t key = 0;
    for (size_t i = 0; i < ATDB_COUNT(traits); i++)
        key = atdb_feature(key, traits[i]);
    for (uint32_t i = 0; i < kernel->knob_count; i++)
        key = atdb_feature(atdb_feature(key, kernel->knobs[i].type), kernel->knobs[i].value);
    return key;
}

/* Once there is no more room, a new kernel's is blank each time. */
static reputation *reputation_of(const atdb_conv *conv, const atdb_engine_config *kernel)
{
    const uint64_t sort = sort_of(conv, kernel);
    for (size_t i = 0; i < reputation_count; i++)
        if (reputations[i].sort == sort)
            return &reputations[i];
    reputation *added = &reputations[reputation_count];
    reputation_count += reputation_count < MAX_REPUTATIONS - 1;
    *added = (reputation){.sort = sort};
    return added;
}

void atdb_reputation_note_slow_loss(const atdb_conv *conv, const atdb_engine_config *kernel)
{
    reputation_of(conv, kernel)->slow_losses++;
}

void atdb_reputation_note_contender(const atdb_conv *conv, const atdb_engine_config *kernel)
{
    reputation_of(conv, kernel)->contended = true;
}

bool atdb_reputation_is_lost(const atdb_conv *conv, const atdb_engine_config *kernel)
{
    const reputation *known = reputation_of(conv, kernel);
    return known->slow_losses >= LOSSES_TO_GIVE_UP && !known->contended;
}
