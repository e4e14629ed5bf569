#include "preload/ranges.h"
#include "gpu/device.h"
#include "preload/lookups.h"

#include <stdlib.h>

typedef struct fetched_range {
    atdb_call_outcome outcome;
    atdb_piece_table *table; /* NULL if the helper had none */
} fetched_range;

/* Nothing here is ever changed once set, or freed, so reading takes no lock. One that lacks a part
 * is replaced whole. */
typedef struct range_index {
    const struct range_index *replaced; /* other threads and decisions may still use it */
    atdb_ipc_ranges *all;               /* NULL if the helper gave none */
    _Atomic(fetched_range *) fetched[]; /* beside its ranges */
} range_index;

static _Atomic(range_index *) indexes[ATDB_MAX_GPUS][ATDB_KINDS];

/* Puts `all`, which may be NULL, in the place of `held`. Gives what is there afterwards. */
static range_index *install(_Atomic(range_index *) *place, range_index *held, atdb_ipc_ranges *all)
{
    range_index *made =
        calloc(1, sizeof *made + (all ? all->range_count : 0) * sizeof *made->fetched);
    if (made) {
        made->replaced = held;
        made->all = all;
        if (atomic_compare_exchange_strong(place, &held, made))
            return made;
    }
    free(made);
    free(all);
    return held;
}

static range_index *index_for(uint32_t gpu, atdb_kind kind)
{
    if (gpu >= ATDB_MAX_GPUS)
        return NULL;
    range_index *held = indexes[gpu][kind];
    return held ? held
                : install(&indexes[gpu][kind], NULL,
                          atdb_session_get_ranges(kind, ATDB_INDEX_FIRST));
}

bool atdb_ranges_catch_up(atdb_kind kind, uint32_t gpu)
{
    range_index *held = index_for(gpu, kind);
    atdb_ipc_ranges *overdue =
        held && held->all ? atdb_session_get_fuller_ranges(kind, held->all) : NULL;
    return overdue && install(&indexes[gpu][kind], held, overdue) != held;
}

static const fetched_range *fetch(range_index *index, const atdb_problem *range, bool keeps_default)
{
    _Atomic(fetched_range *) *place = &index->fetched[range - index->all->items];
    fetched_range *held = *place;
    fetched_range *made = held ? NULL : malloc(sizeof *made);
    if (!made)
        return held;
    made->outcome = atdb_session_get_pieces(range, keeps_default, &made->table);
    if (atomic_compare_exchange_strong(place, &held, made))
        return made;
    free(made->table);
    free(made);
    return held;
}

/* A range that has the problem, as fetched. `range` is NULL if there is none, or no table. */
typedef struct match {
    const atdb_problem *range;
    const fetched_range *fetched;
    const atdb_piece *piece; /* may be NULL */
} match;

static match match_in(range_index *index, const atdb_problem *range, const atdb_question *question)
{
    const fetched_range *fetched = range ? fetch(index, range, question->keeps_default) : NULL;
    if (!fetched || !fetched->table)
        return (match){0};
    return (match){range, fetched, atdb_piece_find(fetched->table, range, question->problem)};
}

/* What is wrong at one length of a sum says nothing of another, so a job that keeps the library's
 * picks heeds it at that length alone. */
static bool shows_wrong_default(const match *found, const atdb_question *question)
{
    return found->piece && !atdb_wrong_picks_are_empty(&found->piece->wrong) &&
           (!question->keeps_default ||
            found->piece->wrong_length == atdb_range_sum_length(found->range, question->problem));
}

/* As atdb_resolver_match(). A job that keeps the library's picks has use only for a finding. */
static match find_match(range_index *index, const atdb_question *question)
{
    const atdb_ipc_ranges *all = index->all;
    const atdb_problem *problem = question->problem;
    const atdb_problem *first =
        atdb_range_find(all->items, all->range_count, all->wrong_count, problem, NULL);
    for (const atdb_problem *range = first; range && range < all->items + all->wrong_count;
         range = atdb_range_find(all->items, all->wrong_count, all->wrong_count, problem, range)) {
        const match found = match_in(index, range, question);
        if (shows_wrong_default(&found, question))
            return found;
    }
    return question->keeps_default ? (match){0} : match_in(index, first, question);
}

/* False if the piece shows none, or the size's own result has given some. `piece` may be NULL. */
static bool take_wrong_picks(const atdb_piece *piece, atdb_ipc_reply *reply)
{
    if (!piece || atdb_wrong_picks_are_empty(&piece->wrong) ||
        !atdb_wrong_picks_are_empty(&reply->wrong))
        return false;
    reply->wrong = piece->wrong;
    return true;
}

static atdb_call_outcome look_up(const atdb_question *question, uint32_t gpu, atdb_ipc_reply *reply)
{
    const atdb_problem *problem = question->problem;
    atdb_wrong_picks_clear(&reply->wrong);
    range_index *index = index_for(gpu, (atdb_kind)problem->kind);
    const match found = index && index->all ? find_match(index, question) : (match){0};
    if (!found.range)
        return atdb_look_up_singly(question, gpu, reply);
    const atdb_piece *piece = found.piece;
    if (question->keeps_default) {
        const atdb_call_outcome own = atdb_look_up_singly(question, gpu, reply);
        return take_wrong_picks(piece, reply) ? found.fetched->outcome : own;
    }
    /* A result that offers nothing may have rejected the very recipes that the range has. */
    if (atdb_ipc_may_have_result(index->all, problem)) {
        const atdb_call_outcome own = atdb_look_up_singly(question, gpu, reply);
        if (own.is_miss ? reply->miss == ATDB_MISS_UNSUPPORTED || reply->miss == ATDB_MISS_BANNED
                        : !own.is_fallback)
            return own;
    }

    reply->count = piece ? atdb_piece_candidates(found.fetched->table, piece, found.range, problem,
                                                 reply->candidates)
                         : 0;
    reply->has_default = piece != NULL;
    if (piece)
        reply->default_pick = piece->default_pick;
    (void)take_wrong_picks(piece, reply);
    reply->wrong.any_split =
        piece && problem->kind == ATDB_KIND_GEMM && !piece->default_pick.time_ns;
    return found.fetched->outcome;
}

/* Every rank gets the same answer for a key, so all that run the same problems catch up at the same
 * one. */
atdb_call_outcome atdb_ranges_look_up(const atdb_question *question, uint32_t gpu,
                                      atdb_ipc_reply *reply)
{
    const atdb_call_outcome outcome = look_up(question, gpu, reply);
    const bool was_answered =
        outcome.has_slot && !outcome.from_range && reply->miss != ATDB_MISS_UNREACHABLE;
    return was_answered && atdb_ranges_catch_up((atdb_kind)question->problem->kind, gpu)
               ? look_up(question, gpu, reply)
               : outcome;
}

atdb_avoided atdb_avoided_picks(atdb_kind kind, uint32_t gpu, const atdb_wrong_picks *wrong)
{
    const range_index *index = index_for(gpu, kind);
    const atdb_ipc_ranges *all = index ? index->all : NULL;
    return (atdb_avoided){wrong, all ? atdb_ipc_bans_of(all) : NULL, all ? all->ban_count : 0};
}
