/* Of foreign.h, all but choosing among sets of entries, which is in gather.c. */
#include "formats/foreign.h"

#include "problem/array.h"
#include "problem/names.h"

#include <stdlib.h>
#include <string.h>

atdb_status atdb_foreign_take(atdb_reading *reading, const atdb_format *format,
                              const atdb_foreign *entry, atdb_error *err)
{
    if (entry->key.size + entry->value.size > ATDB_MAX_RECORD_BYTES - 4096) {
        atdb_omit(reading->omitted, 1, "entries past a record's limit of %u MiB",
                  ATDB_MAX_RECORD_BYTES >> 20);
        return ATDB_OK;
    }
    Atdb__ForeignKey name = ATDB__FOREIGN_KEY__INIT;
    name.format = (char *)format->name;
    name.scope = (char *)entry->scope;
    name.layout = (char *)entry->layout;
    name.key = (ProtobufCBinaryData){entry->key.size, (uint8_t *)entry->key.data};
    Atdb__Problem problem = ATDB__PROBLEM__INIT;
    problem.kind_case = ATDB__PROBLEM__KIND_FOREIGN;
    problem.foreign = &name;
    Atdb__Key key = ATDB__KEY__INIT;
    key.problem = &problem;

    Atdb__Foreign body = ATDB__FOREIGN__INIT;
    body.problem = entry->problem;
    body.seed = entry->seed;
    if (!entry->is_text)
        body.value = (ProtobufCBinaryData){entry->value.size, (uint8_t *)entry->value.data};
    else if (!(body.text = atdb_arena_copy(&reading->arena, entry->value.data, entry->value.size)))
        return atdb_fail_nomem(err);
    Atdb__Record message = ATDB__RECORD__INIT;
    message.device = (char *)entry->device;
    message.key = &key;
    message.body_case = ATDB__RECORD__BODY_FOREIGN;
    message.foreign = &body;

    atdb_record record;
    ATDB_TRY(atdb_record_seal(&reading->arena, &message, &record, err));
    return reading->take(reading->context, &record, err);
}

const char *atdb_foreign_scope(atdb_reading *reading)
{
    reading->used_scope = true;
    return reading->scope ? reading->scope : "";
}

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

atdb_status atdb_omit_other_kinds(atdb_writing *writing, uint32_t handled, atdb_error *err)
{
    for (unsigned kind = 1; kind < atdb_kind_names.count; kind++) {
        uint64_t count = 0;
        if (!(handled >> kind & 1))
            ATDB_TRY(writing->source->count(writing->source, kind, &count, err));
        atdb_omit(&writing->omitted, count, "%s records, which this file cannot hold",
                  atdb_name_of(&atdb_kind_names, kind));
    }
    return ATDB_OK;
}

atdb_status atdb_plain_winner(const Atdb__Record *record, const atdb_limits *limits,
                              atdb_recipe_kind kind, atdb_candidate *out, atdb_error *err)
{
    atdb_arena arena = ATDB_ARENA(1 << 20);
    Atdb__Answer answer = ATDB__ANSWER__INIT;
    atdb_status status = atdb_record_answer(&arena, record, limits, &answer, err);
    bool found = false;
    for (size_t i = 0; status == ATDB_OK && !found && i < answer.n_candidates; i++) {
        *out = atdb_candidate_decode(answer.candidates[i]);
        found = out->recipe.kind == kind && !out->scratch_bytes;
    }
    atdb_arena_free(&arena);
    return status == ATDB_OK && !found ? ATDB_MISS : status;
}
