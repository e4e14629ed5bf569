/* Of foreign.h, the entries of one file in memory. Filling a pile from a store is in gather.c. */
#include "formats/foreign.h"

#include "problem/array.h"

#include <stdlib.h>
#include <string.h>

/* Neighbours mostly share their strings. */
static const char *keep_text(atdb_pile *pile, const char *text, const char *neighbours)
{
    text = text ? text : "";
    return neighbours && strcmp(text, neighbours) == 0 ? neighbours
                                                       : atdb_arena_strdup(&pile->arena, text);
}

atdb_status atdb_pile_add(atdb_pile *pile, const atdb_foreign *entry, atdb_error *err)
{
    atdb_foreign *entries =
        atdb_array_reserve(pile->entries, &pile->capacity, pile->count + 1, sizeof *entries);
    if (!entries)
        return atdb_fail_nomem(err);
    pile->entries = entries;
    const atdb_foreign last = pile->count ? pile->entries[pile->count - 1] : (atdb_foreign){0};
    atdb_foreign copy = {
        .device = keep_text(pile, entry->device, last.device),
        .scope = keep_text(pile, entry->scope, last.scope),
        .layout = keep_text(pile, entry->layout, last.layout),
        .key = {atdb_arena_copy(&pile->arena, entry->key.data, entry->key.size), entry->key.size},
        .value = {atdb_arena_copy(&pile->arena, entry->value.data, entry->value.size),
                  entry->value.size},
        .is_text = entry->is_text,
        .rank = entry->rank};
    if (pile->arena.exhausted)
        return atdb_fail(err, ATDB_ERR_LIMIT, "the entries need more than %zu MiB of memory",
                         pile->arena.budget_bytes >> 20);
    pile->entries[pile->count++] = copy;
    return ATDB_OK;
}

static int compare_keys(const atdb_foreign *a, const atdb_foreign *b, bool by_device)
{
    int order = by_device ? strcmp(a->device, b->device) : 0;
    return order ? order : atdb_bytes_compare(a->key, b->key);
}

static int compare_entries(const void *left, const void *right, void *by_device)
{
    const atdb_foreign *a = left;
    const atdb_foreign *b = right;
    int order = compare_keys(a, b, *(bool *)by_device);
    if (!order && a->rank != b->rank)
        return a->rank < b->rank ? -1 : 1;
    return order ? order : atdb_bytes_compare(a->value, b->value);
}

void atdb_pile_sort(atdb_pile *pile, bool by_device)
{
    if (pile->count)
        qsort_r(pile->entries, pile->count, sizeof *pile->entries, compare_entries, &by_device);
}

uint64_t atdb_pile_settle(atdb_pile *pile, bool by_device)
{
    uint64_t differing = 0;
    size_t kept = 0;
    atdb_pile_sort(pile, by_device);
    for (size_t i = 0; i < pile->count; i++) {
        const atdb_foreign *entry = &pile->entries[i];
        if (!kept || compare_keys(&pile->entries[kept - 1], entry, by_device) != 0)
            pile->entries[kept++] = *entry;
        else
            differing += atdb_bytes_compare(pile->entries[kept - 1].value, entry->value) != 0;
    }
    pile->count = kept;
    return differing;
}

void atdb_pile_free(atdb_pile *pile)
{
    atdb_arena_free(&pile->arena);
    free(pile->entries);
    *pile = ATDB_PILE;
}
