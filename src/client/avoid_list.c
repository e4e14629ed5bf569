#include "client/avoid_list.h"

#include "record/ban.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

struct atdb_avoid_list {
    atdb_avoid_list *next;
    atomic_uint holders;
    size_t ban_count;
    atdb_wrong_picks wrong;
    atdb_banned_config bans[];
};

static bool are_equal(const atdb_avoid_list *a, const atdb_avoid_list *b)
{
    bool equal = a->ban_count == b->ban_count && a->wrong.count == b->wrong.count &&
                 a->wrong.any_split == b->wrong.any_split;
    for (size_t i = 0; equal && i < a->wrong.count; i++)
        equal = atdb_recipe_equal(&a->wrong.recipes[i], &b->wrong.recipes[i]);
    return equal && memcmp(a->bans, b->bans, a->ban_count * sizeof *a->bans) == 0;
}

/* Takes over `made`. Two threads may both add the same list, which does no harm. */
static atdb_avoid_list *share(atdb_avoid_lists *all, atdb_avoid_list *made)
{
    for (atdb_avoid_list *held = all->latest; held; held = held->next) {
        if (are_equal(held, made)) {
            free(made);
            return held;
        }
    }
    made->holders = 1;
    while (!atomic_compare_exchange_weak(&all->latest, &made->next, made)) {
    }
    return made;
}

atdb_status atdb_avoid_list_of(atdb_avoid_lists *all, const Atdb__LookupResponse *reply,
                               size_t index, atdb_kind kind, atdb_avoid_list **out, atdb_error *err)
{
    const Atdb__Answer *answer = reply->answers[index];
    const bool any_split = kind == ATDB_KIND_GEMM && *answer->range && !answer->default_time_ns;
    *out = NULL;
    if (!any_split && !answer->n_rejected && !reply->n_bans)
        return ATDB_OK;

    atdb_avoid_list *made = calloc(1, sizeof *made + reply->n_bans * sizeof *made->bans);
    if (!made)
        return atdb_fail_nomem(err);
    made->wrong.any_split = any_split;
    for (size_t i = 0; i < answer->n_rejected && made->wrong.count < ATDB_MAX_WRONG_PICKS; i++) {
        const atdb_recipe recipe = atdb_recipe_decode(answer->rejected[i]);
        if (!atdb_recipe_realigns(&recipe)) /* the library never picks one that does */
            made->wrong.recipes[made->wrong.count++] = recipe;
    }
    for (size_t i = 0; i < reply->n_bans; i++)
        made->bans[made->ban_count++] = atdb_banned_config_decode(reply->bans[i]);
    *out = share(all, made);
    return ATDB_OK;
}

void atdb_avoid_lists_free(atdb_avoid_lists *all)
{
    for (atdb_avoid_list *list = all->latest, *next; list; list = next) {
        next = list->next;
        atdb_avoid_list_release(list);
    }
}

void atdb_avoid_list_hold(atdb_avoid_list *list)
{
    if (list)
        list->holders++;
}

void atdb_avoid_list_release(atdb_avoid_list *list)
{
    if (list && --list->holders == 0)
        free(list);
}

atdb_avoided atdb_avoid_list_picks(const atdb_avoid_list *list)
{
    return list ? (atdb_avoided){&list->wrong, list->bans, list->ban_count} : (atdb_avoided){0};
}
