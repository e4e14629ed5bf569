#include "record/resolver.h"
#include "problem/pieces.h"
#include "record/convert.h"
#include "record/wrong_defaults.h"

#include <stdlib.h>
#include <string.h>

typedef struct atdb_rule {
    const struct atdb_device_rules *device;
    atdb_ban ban;
    struct atdb_rule *next;
} atdb_rule;

typedef struct atdb_known_range {
    const struct atdb_device_rules *device;
    atdb_versions versions;
    atdb_problem problem;
    bool shows_wrong_default;
    struct atdb_known_range *next;
} atdb_known_range;

/* A device's ranges for one library set. */
typedef struct range_list {
    atdb_versions versions;
    atdb_problem *items;
    size_t count, wrong_count; /* as atdb_range_find() takes them */
    struct range_list *next;
} range_list;

typedef struct atdb_device_rules {
    const char *name, *alias_of;
    /* Both with those of `alias_of`. */
    atdb_bans bans;
    range_list *ranges;
    struct atdb_device_rules *next;
} atdb_device_rules;

/* Few devices have rules, so a list will do. */
static atdb_device_rules *find_device(const atdb_rule_set *set, const char *name)
{
    atdb_device_rules *device = set->devices;
    while (device && strcmp(device->name, name) != 0)
        device = device->next;
    return device;
}

atdb_status atdb_rule_set_add(atdb_rule_set *set, const Atdb__Record *rule, atdb_error *err)
{
    atdb_arena *arena = &set->arena;
    atdb_device_rules *device = find_device(set, rule->device);
    if (!device) {
        const char *name = atdb_arena_strdup(arena, rule->device);
        if (!name || !(device = atdb_arena_alloc(arena, 1, sizeof *device)))
            return atdb_fail_nomem(err);
        *device = (atdb_device_rules){.name = name, .next = set->devices};
        set->devices = device;
    }
    if (rule->body_case == ATDB__RECORD__BODY_DENY) {
        atdb_rule *added = atdb_arena_alloc(arena, 1, sizeof *added);
        if (!added)
            return atdb_fail_nomem(err);
        *added = (atdb_rule){device, atdb_ban_of_record(rule), set->rules};
        added->ban.reason = atdb_arena_strdup(arena, added->ban.reason);
        set->rules = added;
    } else if (rule->body_case == ATDB__RECORD__BODY_RANGE) {
        atdb_known_range *added = atdb_arena_alloc(arena, 1, sizeof *added);
        if (!added)
            return atdb_fail_nomem(err);
        *added = (atdb_known_range){device, atdb_versions_decode(rule->key->versions),
                                    .shows_wrong_default = atdb_default_is_wrong(rule),
                                    .next = set->ranges};
        if (atdb_problem_decode(rule->key->problem, &added->problem, NULL) == ATDB_OK)
            set->ranges = added;
    } else if (strcmp(rule->alias->device, rule->device) != 0) {
        device->alias_of = atdb_arena_strdup(arena, rule->alias->device);
    }
    return arena->exhausted ? atdb_fail_nomem(err) : ATDB_OK;
}

/* Only counts them if `out` is NULL. */
static size_t collect_bans(const atdb_rule_set *set, const atdb_device_rules *device, atdb_ban *out)
{
    const atdb_device_rules *other = device->alias_of ? find_device(set, device->alias_of) : NULL;
    size_t count = 0;
    for (const atdb_rule *rule = set->rules; rule; rule = rule->next) {
        if (rule->device != device && rule->device != other)
            continue;
        if (out)
            out[count] = rule->ban;
        count++;
    }
    return count;
}

static range_list *find_list(const atdb_device_rules *device, atdb_versions versions)
{
    range_list *list = device ? device->ranges : NULL;
    while (list && memcmp(&list->versions, &versions, sizeof versions) != 0)
        list = list->next;
    return list;
}

/* The first pass counts them, and the second copies them. */
static bool collect_ranges(atdb_rule_set *set, atdb_device_rules *device, bool copy)
{
    const atdb_device_rules *other = device->alias_of ? find_device(set, device->alias_of) : NULL;
    for (const atdb_known_range *range = set->ranges; range; range = range->next) {
        if (range->device != device && range->device != other)
            continue;
        range_list *list = find_list(device, range->versions);
        if (!list) {
            if (!(list = atdb_arena_alloc(&set->arena, 1, sizeof *list)))
                return false;
            *list = (range_list){.versions = range->versions, .next = device->ranges};
            device->ranges = list;
        }
        if (copy && !list->items) {
            if (!(list->items = atdb_arena_alloc(&set->arena, list->count, sizeof *list->items)))
                return false;
            list->count = 0;
        }
        if (copy)
            list->items[list->count] = range->problem;
        if (copy && range->shows_wrong_default) {
            list->items[list->count] = list->items[list->wrong_count];
            list->items[list->wrong_count++] = range->problem;
        }
        list->count++;
    }
    return true;
}

atdb_status atdb_rule_set_finish(atdb_rule_set *set, atdb_error *err)
{
    for (atdb_device_rules *device = set->devices; device; device = device->next) {
        atdb_ban *bans =
            atdb_arena_alloc(&set->arena, collect_bans(set, device, NULL) + 1, sizeof *bans);
        if (!bans || !collect_ranges(set, device, false) || !collect_ranges(set, device, true))
            return atdb_fail_nomem(err);
        device->bans = atdb_bans_sort(bans, collect_bans(set, device, bans));
    }
    return ATDB_OK;
}

void atdb_rule_set_free(atdb_rule_set *set)
{
    atdb_arena_free(&set->arena);
    *set = ATDB_RULE_SET;
}

atdb_resolver atdb_resolver_for(const atdb_rule_set *rules, const char *device,
                                atdb_record_getter *get, void *source)
{
    const atdb_device_rules *own = find_device(rules, device);
    return (atdb_resolver){
        get, source, device, own ? own->alias_of : NULL, own ? own->bans : (atdb_bans){0}, own};
}

atdb_status atdb_resolve_stored(const atdb_resolver *resolver, atdb_arena *arena,
                                const atdb_key *key, atdb_record *out, atdb_error *err)
{
    const atdb_status own = resolver->get(resolver->source, arena, resolver->device, key, out, err);
    const bool is_absent =
        own == ATDB_MISS || (own == ATDB_OK && !atdb_record_is_live(out->message));
    if (!is_absent || !resolver->alias_of || !atdb_kind_has(key->kind, ATDB_FOLLOWS_ALIASES))
        return own;
    const atdb_status other =
        resolver->get(resolver->source, arena, resolver->alias_of, key, out, err);
    return other == ATDB_MISS ? own : other;
}

atdb_status atdb_resolve(const atdb_resolver *resolver, atdb_arena *arena, const atdb_key *key,
                         atdb_record *out, atdb_error *err)
{
    bool changed = false;
    ATDB_TRY(atdb_resolve_stored(resolver, arena, key, out, err));
    if (resolver->bans.count)
        ATDB_TRY(atdb_bans_apply(resolver->bans, arena, out->message, &changed, err));
    if (!changed && !resolver->alias_of)
        return ATDB_OK;
    if (!(out->message->device = atdb_arena_strdup(arena, resolver->device)))
        return atdb_fail_nomem(err);
    return atdb_message_pack(arena, &out->message->base, &out->bytes, err);
}

size_t atdb_resolver_ranges(const atdb_resolver *resolver, atdb_versions versions,
                            const atdb_problem **out, size_t *wrong_count)
{
    const range_list *list = find_list(resolver->rules, versions);
    *wrong_count = list ? list->wrong_count : 0;
    *out = list ? list->items : NULL;
    return list ? list->count : 0;
}

static bool piece_shows_wrong_default(const Atdb__RangeResult *result, const atdb_problem *range,
                                      const atdb_problem *member)
{
    const atdb_sizes sizes = atdb_problem_sizes(member);
    for (size_t i = 0; i < result->n_pieces; i++) {
        const Atdb__Piece *piece = result->pieces[i];
        const atdb_piece_bounds bounds = {piece->least_volume, piece->most_volume,
                                          piece->misaligned};
        if (atdb_piece_bounds_hold(&bounds, range, &sizes))
            return atdb_result_shows_wrong_default(piece->result);
    }
    return false;
}

atdb_range_rating atdb_resolver_rate_range(const atdb_resolver *resolver, atdb_versions versions,
                                           const atdb_problem *range, const atdb_problem *member)
{
    atdb_arena arena = ATDB_ARENA(2 * (size_t)ATDB_RECORD_ARENA_BYTES);
    atdb_range_rating rating = ATDB_RANGE_IS_USABLE;
    atdb_key key;
    atdb_record held;
    if (atdb_key_make(&arena, versions, range, &key, NULL) == ATDB_OK &&
        atdb_resolve(resolver, &arena, &key, &held, NULL) == ATDB_OK &&
        held.message->body_case == ATDB__RECORD__BODY_RANGE) {
        if (atdb_record_is_banned(held.message))
            rating = ATDB_RANGE_IS_BANNED;
        else if (member && piece_shows_wrong_default(held.message->range, range, member))
            rating = ATDB_RANGE_SHOWS_WRONG_DEFAULT;
    }
    atdb_arena_free(&arena);
    return rating;
}

static const atdb_problem *next_range(const range_list *list, const atdb_problem *member,
                                      const atdb_problem *previous)
{
    return atdb_range_find(list->items, list->count, list->wrong_count, member, previous);
}

static const atdb_problem *find_best_range(const atdb_resolver *resolver, const range_list *list,
                                           const atdb_problem *member)
{
    const atdb_problem *best = NULL;
    atdb_range_rating best_rating = ATDB_RANGE_IS_BANNED;
    const atdb_problem *first = next_range(list, member, NULL);
    /* Rating reads a record, which is wasted unless there is a choice to make. */
    if (!first || !(list->wrong_count || resolver->bans.count) || !next_range(list, member, first))
        return first;
    for (const atdb_problem *range = first; range; range = next_range(list, member, range)) {
        const bool has_finding = range < list->items + list->wrong_count;
        if (best_rating >= (has_finding ? ATDB_RANGE_SHOWS_WRONG_DEFAULT : ATDB_RANGE_IS_USABLE))
            break; /* none of the rest could do better */
        const atdb_range_rating rating =
            has_finding || resolver->bans.count
                ? atdb_resolver_rate_range(resolver, list->versions, range, member)
                : ATDB_RANGE_IS_USABLE;
        if (!best || rating > best_rating) {
            best = range;
            best_rating = rating;
        }
    }
    return best;
}

atdb_status atdb_resolver_match(const atdb_resolver *resolver, atdb_arena *arena,
                                const atdb_key *key, atdb_range_match *out, atdb_error *err)
{
    const range_list *list = find_list(resolver->rules, key->versions);
    if (!list || !atdb_kind_is_problem(key->kind))
        return ATDB_MISS;
    ATDB_TRY(atdb_problem_decode(key->message->problem, &out->member, err));
    if (!(out->range = find_best_range(resolver, list, &out->member)))
        return ATDB_MISS;
    return atdb_key_make(arena, key->versions, out->range, &out->key, err);
}
