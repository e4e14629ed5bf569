#include "record/ranges.h"

#include <inttypes.h>
#include <string.h>

#include "protobuf/message.h"
#include "record/convert.h"
#include "record/wrong_defaults.h"

static void decode_piece(const Atdb__Piece *from, atdb_piece *to, uint8_t *bits, uint32_t *used)
{
    const Atdb__Result *result = from->result;
    to->bounds = (atdb_piece_bounds){from->least_volume, from->most_volume, from->misaligned};
    to->default_pick = atdb_candidate_decode(result->default_pick);
    if (atdb_result_shows_wrong_default(result))
        to->wrong = atdb_wrong_picks_of(result);
    if (result->n_wrong_defaults)
        to->wrong_length = (*result->wrong_defaults)->sum_length;
    if (from->base.n_unknown_fields ||
        atdb_problem_decode(from->searched, &to->searched, NULL) != ATDB_OK)
        return;
    for (; to->count < result->n_candidates; to->count++) {
        const Atdb__Lengths *lengths = from->verified[to->count];
        const uint32_t bytes = lengths->base.n_unknown_fields ? 0 : (uint32_t)lengths->bits.len;
        to->candidates[to->count] = atdb_candidate_decode(result->candidates[to->count]);
        to->verified[to->count] = (atdb_lengths){lengths->first, *used, bytes};
        if (bytes)
            memcpy(bits + *used, lengths->bits.data, bytes);
        *used += bytes;
    }
}

atdb_status atdb_piece_table_of(atdb_arena *arena, const Atdb__RangeResult *result, atdb_bytes *out,
                                atdb_error *err)
{
    size_t size = sizeof(atdb_piece_table) + result->n_pieces * sizeof(atdb_piece);
    for (size_t i = 0; i < result->n_pieces; i++)
        for (size_t j = 0; j < result->pieces[i]->n_verified; j++)
            size += result->pieces[i]->verified[j]->bits.len;
    atdb_piece_table *table = atdb_arena_alloc(arena, 1, size);
    if (!table)
        return atdb_fail_nomem(err);

    uint32_t used = 0;
    table->count = result->n_pieces;
    for (size_t i = 0; i < table->count; i++)
        decode_piece(result->pieces[i], &table->pieces[i],
                     (uint8_t *)(table->pieces + table->count), &used);
    *out = (atdb_bytes){(const uint8_t *)table, size};
    return ATDB_OK;
}

atdb_status atdb_range_answer_for(atdb_arena *arena, const Atdb__Record *record,
                                  const atdb_problem *range, const atdb_problem *member,
                                  atdb_range_answer *out, atdb_error *err)
{
    atdb_bytes bytes;
    atdb_candidate candidates[ATDB_MAX_PIECE_CANDIDATES + 1];
    ATDB_TRY(atdb_piece_table_of(arena, record->range, &bytes, err));
    const atdb_piece_table *table = (const void *)bytes.data;
    const atdb_piece *piece = atdb_piece_find(table, range, member);
    size_t count = piece ? atdb_piece_candidates(table, piece, range, member, candidates) : 0;
    if (!piece || atdb_wrong_picks_are_empty(&piece->wrong))
        candidates[count++] = (atdb_candidate){.recipe.kind = ATDB_RECIPE_LIBRARY,
                                               .time_ns = piece ? piece->default_pick.time_ns : 0,
                                               .library_pick = true};

    Atdb__Result *result = atdb_message_new(arena, &atdb__result__descriptor);
    Atdb__Candidate **list = atdb_arena_alloc(arena, count + 1, sizeof(Atdb__Candidate *));
    *out = (atdb_range_answer){piece ? record->range->pieces[piece - table->pieces] : NULL,
                               atdb_arena_copy(arena, record, sizeof *record)};
    if (!result || !list || !out->record)
        return atdb_fail_nomem(err);
    if (out->piece)
        *result = *out->piece->result;
    for (size_t i = 0; i < count; i++)
        list[i] = atdb_candidate_encode(arena, &candidates[i]);
    result->candidates = list;
    result->n_candidates = count;
    out->record->body_case = ATDB__RECORD__BODY_RESULT;
    out->record->result = result;
    return arena->exhausted ? atdb_fail_nomem(err) : ATDB_OK;
}

atdb_phrase atdb_phrase_piece(const Atdb__Problem *range, const Atdb__Piece *piece)
{
    atdb_phrase phrase = {""};
    for (size_t i = 0; range->kind_case == ATDB__PROBLEM__KIND_RANGE && i < range->range->n_spans;
         i++)
        atdb_append(phrase.text, sizeof phrase.text, "%s%s", i ? "*" : "",
                    range->range->spans[i]->size);
    atdb_append(phrase.text, sizeof phrase.text, " from %" PRIu64 " to %" PRIu64 "%s",
                piece->least_volume, piece->most_volume, piece->misaligned ? ", misaligned" : "");
    return phrase;
}

atdb_status atdb_range_index_begin(atdb_range_indexer *indexer, const atdb_resolver *resolver,
                                   atdb_error *err)
{
    atdb_arena *arena = indexer->arena;
    Atdb__RangeIndex *index = indexer->index =
        atdb_message_new(arena, &atdb__range_index__descriptor);
    if (!index)
        return atdb_fail_nomem(err);
    const atdb_bans bans = atdb_bans_for(resolver->bans, &indexer->versions);
    index->bans = atdb_bans_encode(bans, arena);
    index->n_bans = bans.count;
    size_t wrong_count = 0;
    indexer->count =
        atdb_resolver_ranges(resolver, indexer->versions, &indexer->ranges, &wrong_count);
    index->wrong_count = (uint32_t)wrong_count;
    indexer->count = indexer->count < ATDB_MAX_INDEXED ? indexer->count : ATDB_MAX_INDEXED;
    index->ranges = atdb_arena_alloc(arena, indexer->count + 1, sizeof(Atdb__Problem *));
    index->exact = atdb_arena_alloc(arena, ATDB_MAX_INDEXED, sizeof(Atdb__Problem *));
    /* One that is banned would keep another from answering. Those that show a wrong default never
     * count as banned. */
    for (size_t i = 0; index->ranges && i < indexer->count; i++)
        if (i < wrong_count || !bans.count ||
            atdb_resolver_rate_range(resolver, indexer->versions, &indexer->ranges[i], NULL) !=
                ATDB_RANGE_IS_BANNED)
            index->ranges[index->n_ranges++] = atdb_problem_encode(arena, &indexer->ranges[i]);
    return arena->exhausted ? atdb_fail_nomem(err) : ATDB_OK;
}

atdb_status atdb_range_index_offer(atdb_range_indexer *indexer, const Atdb__Record *record,
                                   atdb_error *err)
{
    atdb_problem problem;
    Atdb__RangeIndex *index = indexer->index;
    const atdb_versions versions = atdb_versions_decode(record->key->versions);
    if (record->body_case != ATDB__RECORD__BODY_RESULT ||
        memcmp(&versions, &indexer->versions, sizeof versions) != 0 ||
        atdb_problem_decode(record->key->problem, &problem, NULL) != ATDB_OK ||
        !(indexer->all_results ||
          atdb_range_find(indexer->ranges, indexer->count, 0, &problem, NULL)))
        return ATDB_OK;
    if (index->n_exact == ATDB_MAX_INDEXED)
        index->exact_is_partial = true;
    else if (!(index->exact[index->n_exact++] = atdb_problem_encode(indexer->arena, &problem)))
        return atdb_fail_nomem(err);
    return ATDB_OK;
}
