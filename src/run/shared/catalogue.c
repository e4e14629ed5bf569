#include "run/shared/catalogue.h"

#include <string.h>
#include <unistd.h>

#include "base/array.h"
#include "record/artifact.h"

atdb_status atdb_catalogue_read(const atdb_packs *packs, atdb_packed packed, atdb_arena *arena,
                                atdb_record *out, atdb_error *err)
{
    const atdb_writer self = atdb_writer_of_user(geteuid());
    const char *writer = atdb_arena_strdup(arena, self.text);
    uint8_t *bytes = atdb_arena_alloc(arena, packed.entry->size, 1);
    if (!writer || !bytes)
        return atdb_fail_nomem(err);
    ATDB_TRY(atdb_packs_read(packs, packed, bytes, err));
    ATDB_TRY(atdb_record_parse(arena, (atdb_bytes){bytes, packed.entry->size}, out, err));
    ATDB_TRY(atdb_artifact_attribute(arena, out->message, writer, err));
    return atdb_record_seal(arena, out->message, out, err);
}

static atdb_status add(atdb_catalogue *catalogue, atdb_packed packed, const atdb_record *record,
                       atdb_error *err)
{
    atdb_catalogue_item *items = atdb_array_reserve(catalogue->items, &catalogue->capacity,
                                                    catalogue->count + 1, sizeof *items);
    if (!items)
        return atdb_fail_nomem(err);
    catalogue->items = items;
    atdb_catalogue_item *added = &items[catalogue->count++];
    *added =
        (atdb_catalogue_item){.kind = record->key.kind, .hash = record->key.hash, .packed = packed};
    snprintf(added->device.text, sizeof added->device.text, "%s", record->message->device);
    return ATDB_OK;
}

static atdb_status add_pack(atdb_packs *packs, atdb_pack *pack, const atdb_filter *filter,
                            atdb_arena *arena, atdb_catalogue *out, atdb_error *err)
{
    for (size_t i = 0; i < pack->index.count; i++) {
        const atdb_packed packed = {pack, &pack->index.entries[i], false};
        const uint32_t kind = packed.entry->kind;
        if ((kind != ATDB_KIND_PLAN && kind != ATDB_KIND_ARTIFACT) ||
            (filter->kinds && !(filter->kinds & ATDB_BIT(kind))) ||
            !atdb_packs_is_current(packs, packed.entry))
            continue;
        atdb_record record;
        atdb_arena_reset(arena);
        if (atdb_catalogue_read(packs, packed, arena, &record, NULL) == ATDB_OK &&
            atdb_filter_passes(filter, record.message, &record.key.hash))
            ATDB_TRY(add(out, packed, &record, err));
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
        status = add_pack(packs, pack, filter, &arena, out, err);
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
