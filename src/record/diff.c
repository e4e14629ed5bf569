#include "record/diff.h"

#include "problem/problem.h"
#include "record/wrong_defaults.h"

#include <string.h>

static const Atdb__Recipe *winning_recipe(const Atdb__Piece *piece)
{
    const Atdb__Candidate *winner = atdb_result_winner(piece->result);
    return winner ? winner->recipe : NULL;
}

/* A range stands as the winner of its first piece that has one, with the mean time of all. */
static Atdb__Candidate *winner_of_range(atdb_arena *arena, const Atdb__Record *record)
{
    atdb_candidate winner = {.recipe.kind = ATDB_RECIPE_LIBRARY,
                             .time_ns = atdb_record_times(record).best_ns};
    for (size_t i = record->range->n_pieces; i-- > 0;)
        if (winning_recipe(record->range->pieces[i]))
            winner.recipe = atdb_recipe_decode(winning_recipe(record->range->pieces[i]));
    return winner.time_ns ? atdb_candidate_encode(arena, &winner) : NULL;
}

static Atdb__Standing *standing_of(atdb_arena *arena, atdb_diff_side side)
{
    const Atdb__Record *record = side.record;
    Atdb__Standing *standing = record ? atdb_message_new(arena, &atdb__standing__descriptor) : NULL;
    if (!standing)
        return NULL;
    standing->hash = atdb_arena_strdup(arena, atdb_hash_format(&side.hash).text);
    standing->versions = record->key->versions;
    standing->winner = record->body_case == ATDB__RECORD__BODY_RANGE
                           ? winner_of_range(arena, record)
                           : (Atdb__Candidate *)atdb_record_winner(record);
    standing->default_time_ns = atdb_record_times(record).default_ns;
    if (record->origin)
        standing->host = record->origin->host;
    return standing;
}

/* By their bytes, so that what a later release added counts too. False if the arena runs out. */
static bool same_message(atdb_arena *arena, const void *a, const void *b)
{
    atdb_bytes first;
    atdb_bytes second;
    if (!a || !b)
        return a == b;
    return atdb_message_pack(arena, a, &first, NULL) == ATDB_OK &&
           atdb_message_pack(arena, b, &second, NULL) == ATDB_OK &&
           atdb_bytes_compare(first, second) == 0;
}

static Atdb__Difference__Change compare_times(const Atdb__Candidate *before,
                                              const Atdb__Candidate *after)
{
    double growth = (double)after->time_ns - (double)before->time_ns;
    double noise = 2 * ((double)before->spread_ns + (double)after->spread_ns);
    double margin = ATDB_DIFF_MARGIN * (double)before->time_ns;
    if (growth > noise && growth > margin)
        return ATDB__DIFFERENCE__CHANGE__SLOWER;
    if (-growth > noise && -growth > margin)
        return ATDB__DIFFERENCE__CHANGE__FASTER;
    return ATDB__DIFFERENCE__CHANGE__UNCHANGED;
}

static bool have_same_pieces(atdb_arena *arena, const Atdb__Record *a, const Atdb__Record *b)
{
    if (a->body_case != ATDB__RECORD__BODY_RANGE || b->body_case != ATDB__RECORD__BODY_RANGE)
        return true;
    bool same = a->range->n_pieces == b->range->n_pieces;
    for (size_t i = 0; same && i < a->range->n_pieces; i++)
        same = same_message(arena, winning_recipe(a->range->pieces[i]),
                            winning_recipe(b->range->pieces[i]));
    return same;
}

static void compare_winners(atdb_arena *arena, const Atdb__Record *earlier,
                            const Atdb__Record *later, Atdb__Difference *d)
{
    const Atdb__Candidate *before = d->before->winner;
    const Atdb__Candidate *after = d->after->winner;
    d->winner_changed =
        !same_message(arena, before ? before->recipe : NULL, after ? after->recipe : NULL) ||
        !have_same_pieces(arena, earlier, later);
    d->comparable =
        before && after && *d->before->host && strcmp(d->before->host, d->after->host) == 0;
    if (before && !after)
        d->change = ATDB__DIFFERENCE__CHANGE__LOST;
    else if (d->comparable)
        d->change = compare_times(before, after);
    if (d->change == ATDB__DIFFERENCE__CHANGE__UNCHANGED &&
        (d->winner_changed || atdb_default_is_wrong(earlier) != atdb_default_is_wrong(later)))
        d->change = ATDB__DIFFERENCE__CHANGE__CHANGED;
}

atdb_status atdb_diff_records(atdb_arena *arena, atdb_diff_side before, atdb_diff_side after,
                              Atdb__Difference **out, atdb_error *err)
{
    const Atdb__Record *either = after.record ? after.record : before.record;
    Atdb__Difference *d = atdb_message_new(arena, &atdb__difference__descriptor);
    if (!d)
        return atdb_fail_nomem(err);
    d->device = either->device;
    d->problem = either->key->problem;
    d->kind = (char *)atdb_name_of(&atdb_kind_names, d->problem->kind_case);
    d->before = standing_of(arena, before);
    d->after = standing_of(arena, after);
    if (!d->before || !d->after)
        d->change = d->after ? ATDB__DIFFERENCE__CHANGE__ADDED : ATDB__DIFFERENCE__CHANGE__REMOVED;
    else if (atdb_kind_has(d->problem->kind_case, ATDB_IS_TUNED))
        compare_winners(arena, before.record, after.record, d);
    else if (!same_message(arena, before.record->plan, after.record->plan)) /* or any other body */
        d->change = ATDB__DIFFERENCE__CHANGE__CHANGED;
    *out = d;
    return arena->exhausted ? atdb_fail_nomem(err) : ATDB_OK;
}
