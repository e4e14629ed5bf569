/* Deleting plans and artifacts from the shared folder. Packs never change, so a new one says what
 * is gone. That also keeps other hosts' daemons, which still have the records, from bringing them
 * back.
 */
#include <strings.h>
#include <unistd.h>

#include "run/shared/packs.h"

typedef struct deleting {
    atdb_packs *packs;
    atdb_pack_deletion *asked;
    atdb_pack_writer writer;
    atdb_arena arena;
} deleting;

/* Whether the entry is one that jobs get, and not a part of one or an outdated copy. */
static bool is_current(atdb_packs *packs, const atdb_pack_entry *entry)
{
    return entry->kind != ATDB_KIND_CHUNK && atdb_packs_find(packs, &entry->id).entry == entry;
}

static bool is_asked_for(deleting *d, atdb_pack *pack, const atdb_pack_entry *entry)
{
    const atdb_pack_deletion *asked = d->asked;
    const atdb_writer self = atdb_writer_of_user(geteuid());
    atdb_record record;
    atdb_arena_reset(&d->arena);
    uint8_t *bytes = atdb_arena_alloc(&d->arena, entry->size, 1);
    if (!bytes ||
        atdb_packs_read(d->packs, (atdb_packed){pack, entry, false}, bytes, NULL) != ATDB_OK ||
        atdb_record_parse(&d->arena, (atdb_bytes){bytes, entry->size}, &record, NULL) != ATDB_OK ||
        atdb_artifact_attribute(&d->arena, record.message, self.text, NULL) != ATDB_OK ||
        atdb_record_seal(&d->arena, record.message, &record, NULL) != ATDB_OK ||
        !atdb_filter_passes(&asked->filter, record.message, &record.key.hash))
        return false;
    const atdb_hash_text hash = atdb_hash_format(&record.key.hash);
    bool is_named = !asked->hash_count;
    for (size_t i = 0; i < asked->hash_count; i++)
        is_named |= strcasecmp(asked->hashes[i], hash.text) == 0;
    return is_named;
}

static atdb_status delete_from(deleting *d, atdb_pack *pack, atdb_error *err)
{
    for (size_t i = 0; i < pack->index.count; i++) {
        const atdb_pack_entry *entry = &pack->index.entries[i];
        if (atdb_pack_entry_is_deletion(entry) || !is_current(d->packs, entry) ||
            !is_asked_for(d, pack, entry))
            continue;
        d->asked->count++;
        if (!d->asked->dry_run)
            ATDB_TRY(atdb_pack_write(&d->writer, &entry->id, 0, atdb_bytes_of(""), err));
    }
    return ATDB_OK;
}

static void remove_unused_packs(atdb_packs *packs)
{
    for (const atdb_pack *pack = packs->all; pack; pack = pack->next) {
        bool is_used = !pack->index.count; /* it may be from a later release */
        for (size_t i = 0; !is_used && i < pack->index.count; i++)
            is_used = is_current(packs, &pack->index.entries[i]);
        if (!is_used)
            (void)atdb_shared_remove(packs->shared, &pack->file.name);
    }
}

atdb_status atdb_packs_delete(atdb_packs *packs, atdb_pack_deletion *deletion, atdb_error *err)
{
    deleting d = {packs, deletion, {.shared = packs->shared}, ATDB_ARENA(ATDB_RECORD_ARENA_BYTES)};
    atdb_status status = atdb_packs_refresh(packs, err);
    for (atdb_pack *pack = packs->all; pack && status == ATDB_OK; pack = pack->next)
        status = delete_from(&d, pack, err);
    atdb_arena_free(&d.arena);
    ATDB_TRY(atdb_pack_end(&d.writer, status, err));
    if (d.writer.count && atdb_packs_refresh(packs, NULL) == ATDB_OK)
        remove_unused_packs(packs);
    return ATDB_OK;
}
