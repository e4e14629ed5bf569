#include "record/plan_block.h"

#include "problem/encoded_graph.h"

#include <zstd.h>

enum {
    MAX_LENGTH = 1 << 19,
    MAX_GRAPH_BYTES = 64 << 10,
    MAX_JSON_BYTES = 512 << 10,
    /* Attention has a few kernels, by what divides its length. A plan with the same kernel as a
     * base takes about 500 bytes. */
    MAX_BASES = 6,
    MAX_ENTRY_BYTES = 2048
};

const uint32_t atdb_block_steps[ATDB_BLOCK_STEPS] = {64, 8, 1};

static atdb_bytes bytes_of(ProtobufCBinaryData data)
{
    return (atdb_bytes){data.data, data.len};
}

static ProtobufCBinaryData copy_of(atdb_arena *arena, const void *data, size_t size)
{
    return (ProtobufCBinaryData){size, atdb_arena_copy(arena, data, size)};
}

uint32_t atdb_block_least_length(const Atdb__PlanKey *block)
{
    return block->first_length > ATDB_LONG_SEQUENCE ? block->first_length
                                                    : ATDB_LONG_SEQUENCE + block->length_step;
}

uint32_t atdb_block_most_length(const Atdb__PlanKey *block)
{
    return block->first_length + (ATDB_BLOCK_PLANS - 1) * block->length_step;
}

atdb_status atdb_block_check_key(const Atdb__PlanKey *key, atdb_error *err)
{
    if (!key->length_step && !key->first_length)
        return ATDB_OK;
    bool has_known_step = false;
    for (size_t i = 0; i < ATDB_BLOCK_STEPS; i++)
        has_known_step |= key->length_step == atdb_block_steps[i];
    if (!has_known_step || key->first_length % (ATDB_BLOCK_PLANS * key->length_step) ||
        key->first_length >= MAX_LENGTH || atdb_block_most_length(key) <= ATDB_LONG_SEQUENCE)
        return atdb_fail(err, ATDB_ERR_INVALID,
                         "a block of plans has a step of 1, 8 or 64, begins at a multiple of %d "
                         "steps, and has lengths between %d and %d",
                         ATDB_BLOCK_PLANS, ATDB_LONG_SEQUENCE, MAX_LENGTH);
    if (key->graph.len > MAX_GRAPH_BYTES ||
        atdb_graph_length(bytes_of(key->graph)) != ATDB_PLACEHOLDER_LENGTH)
        return atdb_fail(err, ATDB_ERR_INVALID,
                         "a block of plans needs a graph of length %d, in %d bytes at most",
                         ATDB_PLACEHOLDER_LENGTH, MAX_GRAPH_BYTES);
    return ATDB_OK;
}

static void digest_of(const Atdb__Plan *block, uint8_t out[SHA256_DIGEST_SIZE])
{
    struct sha256_ctx context;
    sha256_init(&context);
    for (size_t i = 0; i < block->n_bases; i++)
        sha256_update(&context, block->bases[i].len, block->bases[i].data);
    for (size_t i = 0; i < block->n_entries; i++) {
        const Atdb__BlockEntry *entry = block->entries[i];
        sha256_update(&context, entry->hash.len, entry->hash.data);
        sha256_update(&context, sizeof entry->base_index, (const uint8_t *)&entry->base_index);
        sha256_update(&context, entry->zstd.len, entry->zstd.data);
    }
    sha256_digest(&context, SHA256_DIGEST_SIZE, out);
}

atdb_status atdb_block_finish(atdb_arena *arena, Atdb__Plan *block, atdb_error *err)
{
    uint8_t digest[SHA256_DIGEST_SIZE];
    digest_of(block, digest);
    block->sha256 = copy_of(arena, digest, sizeof digest);
    return block->sha256.data ? ATDB_OK : atdb_fail_nomem(err);
}

atdb_status atdb_block_check(const Atdb__Plan *block, atdb_error *err)
{
    bool is_whole = block->n_entries && block->n_entries <= ATDB_BLOCK_PLANS;
    for (size_t i = 0; is_whole && i < block->n_bases; i++)
        is_whole = block->bases[i].len;
    for (size_t i = 0; is_whole && i < block->n_entries; i++)
        is_whole = block->entries[i]->hash.len == sizeof(atdb_hash) &&
                   block->entries[i]->zstd.len && block->entries[i]->base_index < block->n_bases;
    if (!is_whole)
        return atdb_fail(err, ATDB_ERR_DAMAGED, "the block of plans is not whole");

    uint8_t digest[SHA256_DIGEST_SIZE];
    digest_of(block, digest);
    if (atdb_bytes_compare(bytes_of(block->sha256), (atdb_bytes){digest, sizeof digest}) != 0)
        return atdb_fail(err, ATDB_ERR_DAMAGED, "the block of plans does not match its checksum");
    return ATDB_OK;
}

uint32_t atdb_block_length_of(const atdb_key *plan)
{
    const atdb_bytes graph = bytes_of(plan->message->problem->plan->graph);
    const int64_t length = graph.size <= MAX_GRAPH_BYTES ? atdb_graph_length(graph) : 0;
    return length > ATDB_LONG_SEQUENCE && length < MAX_LENGTH ? (uint32_t)length : 0;
}

/* `wanted` still has the graph of `like`. */
static atdb_status key_at_length(atdb_arena *arena, const atdb_key *like, Atdb__PlanKey wanted,
                                 uint32_t length, atdb_key *out, atdb_error *err)
{
    Atdb__Problem problem = *like->message->problem;
    const int64_t from = atdb_graph_length(bytes_of(wanted.graph));
    wanted.graph = copy_of(arena, wanted.graph.data, wanted.graph.len);
    if (!wanted.graph.data || !(problem.plan = atdb_arena_copy(arena, &wanted, sizeof wanted)))
        return atdb_fail_nomem(err);
    if (!atdb_graph_resize(wanted.graph.data, wanted.graph.len, from, length))
        return atdb_fail(err, ATDB_ERR_LIMIT, "the graph's strides would overflow");
    return atdb_key_of_problem(arena, like->versions, &problem, out, err);
}

atdb_status atdb_block_key(atdb_arena *arena, const atdb_key *plan, uint32_t length, uint32_t step,
                           atdb_key *out, atdb_error *err)
{
    Atdb__PlanKey block = *plan->message->problem->plan;
    block.length_step = step;
    block.first_length = length - length % (ATDB_BLOCK_PLANS * step);
    return key_at_length(arena, plan, block, ATDB_PLACEHOLDER_LENGTH, out, err);
}

atdb_status atdb_block_member_key(atdb_arena *arena, const atdb_key *block, uint32_t length,
                                  atdb_key *out, atdb_error *err)
{
    Atdb__PlanKey plan = *block->message->problem->plan;
    plan.length_step = plan.first_length = 0;
    return key_at_length(arena, block, plan, length, out, err);
}

/* The size of the frame; 0 if that does not fit. */
static size_t compress(atdb_bytes json, ProtobufCBinaryData base, uint8_t frame[MAX_ENTRY_BYTES])
{
    ZSTD_CCtx *context = ZSTD_createCCtx();
    if (!context)
        return 0;
    ZSTD_CCtx_setParameter(context, ZSTD_c_checksumFlag, 1);
    ZSTD_CCtx_refPrefix(context, base.data, base.len);
    const size_t size = ZSTD_compress2(context, frame, MAX_ENTRY_BYTES, json.data, json.size);
    ZSTD_freeCCtx(context);
    return ZSTD_isError(size) ? 0 : size;
}

atdb_status atdb_block_add(atdb_arena *arena, Atdb__Plan *block, const atdb_hash *hash,
                           atdb_bytes json, atdb_error *err)
{
    if (json.size > MAX_JSON_BYTES || block->n_entries == ATDB_BLOCK_PLANS)
        return atdb_fail(err, ATDB_ERR_LIMIT, "a block takes %d plans, of up to %d bytes each",
                         ATDB_BLOCK_PLANS, MAX_JSON_BYTES);
    if (!block->entries) {
        block->bases = atdb_arena_alloc(arena, MAX_BASES, sizeof *block->bases);
        block->entries = atdb_arena_alloc(arena, ATDB_BLOCK_PLANS, sizeof(Atdb__BlockEntry *));
    }
    Atdb__BlockEntry *entry = atdb_message_new(arena, &atdb__block_entry__descriptor);
    if (!block->bases || !block->entries || !entry)
        return atdb_fail_nomem(err);

    for (; entry->base_index < MAX_BASES; entry->base_index++) {
        uint8_t frame[MAX_ENTRY_BYTES];
        if (entry->base_index == block->n_bases)
            block->bases[block->n_bases++] = copy_of(arena, json.data, json.size);
        if (arena->exhausted)
            return atdb_fail_nomem(err);
        const size_t size = compress(json, block->bases[entry->base_index], frame);
        if (!size)
            continue;
        entry->hash = copy_of(arena, hash, sizeof *hash);
        entry->zstd = copy_of(arena, frame, size);
        block->entries[block->n_entries++] = entry;
        return arena->exhausted ? atdb_fail_nomem(err) : ATDB_OK;
    }
    return atdb_fail(err, ATDB_ERR_UNSUPPORTED,
                     "the plans of this graph have too little in common to be built ahead");
}

static atdb_status decompress(atdb_arena *arena, ProtobufCBinaryData frame,
                              ProtobufCBinaryData base, atdb_bytes *out, atdb_error *err)
{
    const unsigned long long size = ZSTD_getFrameContentSize(frame.data, frame.len);
    if (!size || size > MAX_JSON_BYTES)
        return atdb_fail(err, ATDB_ERR_DAMAGED, "a plan of the block is damaged");
    uint8_t *json = atdb_arena_alloc(arena, size, 1);
    ZSTD_DCtx *context = json ? ZSTD_createDCtx() : NULL;
    if (!context)
        return atdb_fail_nomem(err);
    ZSTD_DCtx_refPrefix(context, base.data, base.len);
    const size_t made = ZSTD_decompressDCtx(context, json, size, frame.data, frame.len);
    ZSTD_freeDCtx(context);
    if (made != size)
        return atdb_fail(err, ATDB_ERR_DAMAGED, "a plan of the block is damaged: %s",
                         ZSTD_getErrorName(made));
    *out = (atdb_bytes){json, made};
    return ATDB_OK;
}

atdb_status atdb_block_extract(atdb_arena *arena, const Atdb__Plan *block, const atdb_hash *hash,
                               atdb_bytes *out, atdb_error *err)
{
    for (size_t i = 0; i < block->n_entries; i++) {
        const Atdb__BlockEntry *entry = block->entries[i];
        if (memcmp(entry->hash.data, hash, sizeof *hash) == 0)
            return decompress(arena, entry->zstd, block->bases[entry->base_index], out, err);
    }
    return ATDB_MISS;
}
