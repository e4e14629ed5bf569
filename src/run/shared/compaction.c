/* Merging small packs into one. The sources go only once that is in place, so a process that is
 * killed, or another that merges some of the same, loses nothing. */
#include <stdlib.h>

#include "run/shared/packs.h"

/* So that the cap still has packs of different ages to choose among. */
enum { MERGED_SHARE_OF_CAP = 32, MOST_MERGED = 1024 };

typedef struct merging {
    atdb_packs *packs;
    atdb_pack_writer writer;
    atdb_arena arena;
    uint8_t *record; /* room for any */
} merging;

static atdb_status copy(merging *m, atdb_pack *pack, const atdb_pack_entry *entry, atdb_error *err)
{
    ATDB_TRY(atdb_packs_read(m->packs, (atdb_packed){pack, entry, false}, m->record, err));
    return atdb_pack_write(&m->writer, &entry->id, (atdb_kind)entry->kind,
                           (atdb_bytes){m->record, entry->size}, err);
}

static atdb_status copy_with_chunks(merging *m, atdb_pack *pack, const atdb_pack_entry *entry,
                                    atdb_error *err)
{
    atdb_record parsed;
    ATDB_TRY(copy(m, pack, entry, err));
    if (entry->kind != ATDB_KIND_ARTIFACT)
        return ATDB_OK;
    atdb_arena_reset(&m->arena);
    ATDB_TRY(atdb_record_parse(&m->arena, (atdb_bytes){m->record, entry->size}, &parsed, err));
    const Atdb__Record *record = parsed.message;
    for (size_t i = 0;
         record->body_case == ATDB__RECORD__BODY_ARTIFACT && i < record->artifact->n_chunks; i++) {
        atdb_key key;
        ATDB_TRY(atdb_chunk_key(&m->arena, record->artifact->chunks[i].data, &key, err));
        const atdb_hash id = atdb_pack_id(ATDB_ANY_GPU, &key.hash);
        const atdb_pack_entry *chunk = atdb_pack_find(&pack->index, &id);
        if (chunk && !atdb_pack_writer_has(&m->writer, &id))
            ATDB_TRY(copy(m, pack, chunk, err));
    }
    return ATDB_OK;
}

/* Leaves behind what is damaged, and what a newer pack has too. */
static atdb_status merge_pack(merging *m, atdb_pack *pack, atdb_error *err)
{
    for (size_t i = 0; i < pack->index.count; i++) {
        const atdb_pack_entry *entry = &pack->index.entries[i];
        if (entry->kind == ATDB_KIND_CHUNK || atdb_packs_find(m->packs, &entry->id).pack != pack)
            continue;
        const atdb_status status = copy_with_chunks(m, pack, entry, err);
        if (status != ATDB_OK && status != ATDB_ERR_DAMAGED)
            return status;
    }
    return ATDB_OK;
}

static int newest_first(const void *a, const void *b)
{
    const size_t ours = (*(atdb_pack *const *)a)->rank;
    const size_t theirs = (*(atdb_pack *const *)b)->rank;
    return (ours > theirs) - (ours < theirs);
}

static bool is_loose(const atdb_pack *pack, uint64_t full_bytes)
{
    return pack->rank && pack->index.count && pack->file.bytes < full_bytes / 2;
}

static size_t choose(const atdb_packs *packs, uint64_t full_bytes, atdb_pack *out[MOST_MERGED])
{
    size_t of_all_users = 0;
    for (const atdb_pack *pack = packs->all; pack; pack = pack->next)
        of_all_users += is_loose(pack, full_bytes);
    if (of_all_users <= ATDB_MOST_LOOSE_FILES) /* since finding our user may create a draft */
        return 0;

    const uid_t own_user = atdb_shared_own_user(packs->shared);
    size_t count = 0;
    for (atdb_pack *pack = packs->all; pack && count < MOST_MERGED; pack = pack->next)
        if (is_loose(pack, full_bytes) && pack->file.owner == own_user)
            out[count++] = pack;
    qsort(out, count, sizeof(atdb_pack *), newest_first);
    return count;
}

atdb_status atdb_packs_compact(atdb_packs *packs, atdb_error *err)
{
    const uint64_t full_bytes = packs->shared->cap_bytes / MERGED_SHARE_OF_CAP;
    atdb_pack *chosen[MOST_MERGED];
    const size_t count = choose(packs, full_bytes, chosen);
    if (count <= ATDB_MOST_LOOSE_FILES)
        return ATDB_OK;

    merging m = {packs,
                 {.shared = packs->shared},
                 ATDB_ARENA(ATDB_RECORD_ARENA_BYTES),
                 malloc(ATDB_MAX_RECORD_BYTES)};
    atdb_status status =
        m.record ? atdb_draft_begin(packs->shared, &chosen[0]->file, &m.writer.draft, err)
                 : atdb_fail_nomem(err);
    size_t merged = 0;
    while (status == ATDB_OK && merged < count && m.writer.bytes < full_bytes)
        status = merge_pack(&m, chosen[merged++], err);
    status = atdb_pack_end(&m.writer, status, err);
    for (size_t i = 0; status == ATDB_OK && i < merged; i++)
        (void)atdb_shared_remove(packs->shared, &chosen[i]->file.name);
    free(m.record);
    atdb_arena_free(&m.arena);
    return status == ATDB_OK || status == ATDB_MISS ? atdb_packs_refresh(packs, err) : status;
}
