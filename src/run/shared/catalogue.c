#include "run/shared/catalogue.h"

#include <string.h>
#include <unistd.h>

#include "base/array.h"
#include "record/artifact.h"

/* Follows the record, if another host merges its pack. */
static atdb_status read_bytes(atdb_packs *packs, atdb_packed packed, atdb_arena *arena,
                              atdb_bytes *out, atdb_error *err)
{
    const atdb_hash id = packed.entry->id;
    const atdb_packed latest = atdb_packs_find(packs, &id);
    if (latest.entry && !atdb_pack_entry_is_deletion(latest.entry))
        packed = latest;
    for (int listings = 1;; listings++) {
        uint8_t *bytes = atdb_arena_alloc(arena, packed.entry->size, 1);
        if (!bytes)
            return atdb_fail_nomem(err);
        *out = (atdb_bytes){bytes, packed.entry->size};
        const atdb_status status = atdb_packs_read(packs, packed, bytes, err);
        if (status != ATDB_MISS && status != ATDB_ERR_IO)
            return status;
        if (listings == ATDB_MOST_LISTINGS)
            return atdb_fail(err, ATDB_ERR_IO, "%s could not be read", packed.pack->file.name.text);
        ATDB_TRY(atdb_packs_refresh(packs, err));
        packed = atdb_packs_find(packs, &id);
        if (!packed.entry || atdb_pack_entry_is_deletion(packed.entry))
            return atdb_fail(err, ATDB_ERR_BUSY, "a record has just been removed; try again");
    }
}

atdb_status atdb_catalogue_read(atdb_packs *packs, atdb_packed packed, atdb_arena *arena,
                                atdb_record *out, atdb_error *err)
{
    const atdb_writer self = atdb_writer_of_user(geteuid());
    const char *writer = atdb_arena_strdup(arena, self.text);
    atdb_bytes bytes;
    if (!writer)
        return atdb_fail_nomem(err);
    ATDB_TRY(read_bytes(packs, packed, arena, &bytes, err));
    ATDB_TRY(atdb_record_parse(arena, bytes, out, err));
    ATDB_TRY(atdb_artifact_attribute(arena, out->message, writer, err));
    return atdb_record_seal(arena, out->message, out, err);
}

static atdb_status add(atdb_catalogue *catalogue, atdb_packed packed, atdb_error *err)
{
    atdb_catalogue_item *items = atdb_array_reserve(catalogue->items, &catalogue->capacity,
                                                    catalogue->count + 1, sizeof *items);
    if (!items)
        return atdb_fail_nomem(err);
    catalogue->items = items;
    items[catalogue->count++] = (atdb_catalogue_item){.packed = packed};
    return ATDB_OK;
}

/* It reads no record: a read may refresh the list of packs that the caller is walking. */
static atdb_status add_pack(atdb_packs *packs, atdb_pack *pack, const atdb_filter *filter,
                            atdb_catalogue *out, atdb_error *err)
{
    for (size_t i = 0; i < pack->index.count; i++) {
        const atdb_pack_entry *entry = &pack->index.entries[i];
        if ((entry->kind == ATDB_KIND_PLAN || entry->kind == ATDB_KIND_ARTIFACT) &&
            (!filter->kinds || (filter->kinds & ATDB_BIT(entry->kind))) &&
            atdb_packs_is_current(packs, entry))
            ATDB_TRY(add(out, (atdb_packed){pack, entry, false}, err));
    }
    return ATDB_OK;
}

/* Fills in the items whose records pass the filter, and drops the rest. */
static atdb_status read_items(atdb_packs *packs, const atdb_filter *filter, atdb_arena *arena,
                              atdb_catalogue *catalogue, atdb_error *err)
{
    const size_t all = catalogue->count;
    catalogue->count = 0;
    for (size_t i = 0; i < all; i++, atdb_arena_reset(arena)) {
        const atdb_packed packed = catalogue->items[i].packed;
        atdb_record record;
        const atdb_status status = atdb_catalogue_read(packs, packed, arena, &record, err);
        if (status == ATDB_ERR_IO)
            return status;
        if (status != ATDB_OK || !atdb_filter_passes(filter, record.message, &record.key.hash))
            continue;
        atdb_catalogue_item *item = &catalogue->items[catalogue->count++];
        *item = (atdb_catalogue_item){
            .kind = record.key.kind, .hash = record.key.hash, .packed = packed};
        snprintf(item->device.text, sizeof item->device.text, "%s", record.message->device);
    }
    return ATDB_OK;
}

static int compare_items(const void *left, const void *right)
{
    const atdb_catalogue_item *a = left;
    const atdb_catalogue_item *b = right;
    const int by_device = strcmp(a->device.text, b->device.text);
    if (by_device)
        return by_device;
    return a->kind != b->kind ? (int)a->kind - (int)b->kind
                              : memcmp(&a->hash, &b->hash, sizeof a->hash);
}

atdb_status atdb_catalogue_make(atdb_packs *packs, const atdb_filter *filter, atdb_catalogue *out,
                                atdb_error *err)
{
    atdb_arena arena = ATDB_ARENA(ATDB_RECORD_ARENA_BYTES);
    *out = (atdb_catalogue){0};
    atdb_status status = atdb_packs_refresh(packs, err);
    for (atdb_pack *pack = packs->all; pack && status == ATDB_OK; pack = pack->next)
        status = add_pack(packs, pack, filter, out, err);
    if (status == ATDB_OK)
        status = read_items(packs, filter, &arena, out, err);
    atdb_arena_free(&arena);
    if (out->count)
        qsort(out->items, out->count, sizeof *out->items, compare_items);
    return status;
}

const atdb_catalogue_item *atdb_catalogue_find(const atdb_catalogue *catalogue, const char *device,
                                               atdb_kind kind, const atdb_hash *hash)
{
    atdb_catalogue_item sought = {.kind = kind, .hash = *hash};
    snprintf(sought.device.text, sizeof sought.device.text, "%s", device);
    return catalogue->count
               ? bsearch(&sought, catalogue->items, catalogue->count, sizeof sought, compare_items)
               : NULL;
}
