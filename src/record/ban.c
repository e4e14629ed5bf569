#include "record/ban.h"

#include "problem/problem.h"
#include "record/wrong_defaults.h"

#include <stdlib.h>
#include <string.h>

/* All that bans are sorted and found by. */
#define KEY_BYTES (offsetof(atdb_ban, recipe) + sizeof(atdb_recipe))

static atdb_ban probe_for(atdb_recipe recipe, bool whole, atdb_versions versions)
{
    return (atdb_ban){versions, whole, atdb_recipe_as_banned(recipe, whole), ""};
}

atdb_ban atdb_ban_of_key(const Atdb__DenyKey *key, atdb_versions versions, const char *reason)
{
    atdb_ban ban = probe_for(atdb_recipe_decode(key->recipe), key->whole, versions);
    ban.reason = reason;
    return ban;
}

atdb_ban atdb_ban_of_record(const Atdb__Record *live)
{
    return atdb_ban_of_key(live->key->problem->deny, atdb_versions_decode(live->key->versions),
                           live->deny->reason);
}

static int compare(const void *a, const void *b)
{
    return memcmp(a, b, KEY_BYTES);
}

atdb_bans atdb_bans_sort(atdb_ban *items, size_t count)
{
    if (count)
        qsort(items, count, sizeof *items, compare);
    return (atdb_bans){items, count};
}

/* How many have versions that sort before these, or with `inclusive` up to them. */
static size_t count_before(atdb_bans bans, const atdb_versions *versions, bool inclusive)
{
    size_t low = 0;
    for (size_t high = bans.count; low < high;) {
        size_t middle = low + (high - low) / 2;
        if (memcmp(&bans.items[middle].versions, versions, sizeof *versions) < (int)inclusive)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

atdb_bans atdb_bans_for(atdb_bans bans, const atdb_versions *versions)
{
    size_t first = count_before(bans, versions, false);
    size_t count = count_before(bans, versions, true) - first;
    return (atdb_bans){count ? bans.items + first : NULL, count};
}

Atdb__DenyKey **atdb_bans_encode(atdb_bans bans, atdb_arena *arena)
{
    Atdb__DenyKey **keys = atdb_arena_alloc(arena, bans.count + 1, sizeof(Atdb__DenyKey *));
    for (size_t i = 0; keys && i < bans.count; i++) {
        if (!(keys[i] = atdb_message_new(arena, &atdb__deny_key__descriptor)))
            break;
        keys[i]->recipe = atdb_recipe_encode(arena, &bans.items[i].recipe);
        keys[i]->whole = bans.items[i].whole != 0;
    }
    return arena->exhausted ? NULL : keys;
}

/* True ends the walk. What this release cannot see into comes as ATDB_RECIPE_UNKNOWN. */
typedef bool configuration_visitor(const atdb_recipe *configuration, void *context);

/* By the schema, so that a new kind of recipe is covered without a word here. */
static bool any_within(const ProtobufCMessage *message, configuration_visitor *visit, void *context)
{
    const ProtobufCMessageDescriptor *type = message->descriptor;
    Atdb__Recipe plain = ATDB__RECIPE__INIT;
    plain.lt = (void *)message; /* all members of the union are pointers */
    plain.kind_case = type == &atdb__lt_config__descriptor       ? ATDB__RECIPE__KIND_LT
                      : type == &atdb__engine_config__descriptor ? ATDB__RECIPE__KIND_ENGINE
                                                                 : ATDB__RECIPE__KIND__NOT_SET;
    if (plain.kind_case || message->n_unknown_fields) {
        const atdb_recipe configuration = atdb_recipe_decode(&plain);
        return visit(&configuration, context);
    }
    for (const ProtobufCFieldDescriptor *f = type->fields; f < type->fields + type->n_fields; f++) {
        const ProtobufCMessage *const *parts = NULL;
        const size_t count = atdb_message_parts(message, f, &parts);
        for (size_t i = 0; i < count; i++)
            if (parts[i] && any_within(parts[i], visit, context))
                return true;
    }
    return false;
}

static bool keep_first(const atdb_recipe *configuration, void *out)
{
    *(atdb_recipe *)out = *configuration;
    return true;
}

atdb_recipe atdb_configuration_within(const ProtobufCMessage *message)
{
    atdb_recipe first = {0};
    if (message)
        any_within(message, keep_first, &first);
    return first;
}

typedef struct hunt {
    atdb_bans bans;
    const atdb_ban *found;
} hunt;

static bool is_covered(const atdb_recipe *configuration, void *context)
{
    hunt *h = context;
    if (configuration->kind == ATDB_RECIPE_UNKNOWN)
        h->found = h->bans.items;
    for (int whole = 0; whole < 2 && !h->found; whole++) {
        atdb_ban probe = probe_for(*configuration, whole, h->bans.items->versions);
        h->found = bsearch(&probe, h->bans.items, h->bans.count, sizeof probe, compare);
    }
    return h->found != NULL;
}

static const atdb_ban *find_within(atdb_bans bans, const ProtobufCMessage *message)
{
    hunt h = {bans, NULL};
    any_within(message, is_covered, &h);
    return h.found;
}

const atdb_ban *atdb_bans_find(atdb_bans bans, const Atdb__Recipe *recipe)
{
    return bans.count && recipe ? find_within(bans, &recipe->base) : NULL;
}

const atdb_ban *atdb_bans_find_plan(atdb_bans bans, const Atdb__Record *record)
{
    if (!bans.count || record->body_case != ATDB__RECORD__BODY_PLAN)
        return NULL;
    return find_within(bans, &record->key->problem->plan->engine->base);
}

static Atdb__Rejection *rejection_of(atdb_arena *arena, Atdb__Recipe *recipe, const atdb_ban *ban)
{
    Atdb__Rejection *rejection = atdb_message_new(arena, &atdb__rejection__descriptor);
    if (rejection) {
        rejection->recipe = recipe;
        rejection->reason = ATDB__REJECTION__REASON__BANNED;
        rejection->detail = atdb_arena_strdup(arena, ban->reason);
    }
    return rejection;
}

/* Selection allows the lossy notes that all of the library's picks share, and removing a banned
 * pick could widen that set. So a pick with more notes than all had in common is no longer marked
 * as one. */
static void keep_picks_modest(Atdb__Result *result, atdb_notes shared)
{
    for (size_t i = 0; i < result->n_candidates; i++)
        if (atdb_candidate_decode(result->candidates[i]).notes & ATDB_NOTES_LOSSY & ~shared)
            result->candidates[i]->library_pick = false;
}

static atdb_status withhold_candidates(atdb_bans bans, atdb_arena *arena, Atdb__Result *result,
                                       atdb_error *err)
{
    Atdb__Rejection **rejected = atdb_arena_alloc(arena, result->n_candidates + result->n_rejected,
                                                  sizeof(Atdb__Rejection *));
    if (!rejected)
        return atdb_fail_nomem(err);
    size_t kept = 0;
    size_t count = 0;
    atdb_notes shared = ~0U;
    bool lost_pick = false;
    for (size_t i = 0; i < result->n_candidates; i++) {
        Atdb__Candidate *candidate = result->candidates[i];
        const atdb_ban *ban = atdb_bans_find(bans, candidate->recipe);
        if (candidate->library_pick)
            shared &= atdb_candidate_decode(candidate).notes;
        lost_pick |= ban && candidate->library_pick;
        if (ban)
            rejected[count++] = rejection_of(arena, candidate->recipe, ban);
        else
            result->candidates[kept++] = candidate;
    }
    for (size_t i = 0; i < result->n_rejected && count < ATDB_MAX_REJECTIONS; i++)
        rejected[count++] = result->rejected[i];
    result->n_candidates = kept;
    result->rejected = rejected;
    result->n_rejected = count;
    if (lost_pick)
        keep_picks_modest(result, shared);
    return arena->exhausted ? atdb_fail_nomem(err) : ATDB_OK;
}

static atdb_status withhold_plan(const atdb_ban *ban, atdb_arena *arena, Atdb__Record *record,
                                 atdb_error *err)
{
    Atdb__Result *result = atdb_message_new(arena, &atdb__result__descriptor);
    Atdb__Recipe *recipe = atdb_message_new(arena, &atdb__recipe__descriptor);
    Atdb__Rejection **rejected = atdb_arena_alloc(arena, 1, sizeof(Atdb__Rejection *));
    if (!result || !recipe || !rejected)
        return atdb_fail_nomem(err);
    recipe->kind_case = ATDB__RECIPE__KIND_ENGINE;
    recipe->engine = record->key->problem->plan->engine;
    *rejected = rejection_of(arena, recipe, ban);
    result->rejected = rejected;
    result->n_rejected = 1;
    record->body_case = ATDB__RECORD__BODY_RESULT;
    record->result = result;
    return arena->exhausted ? atdb_fail_nomem(err) : ATDB_OK;
}

static bool covers_any(atdb_bans bans, const Atdb__Result *result)
{
    for (size_t i = 0; i < result->n_candidates; i++)
        if (atdb_bans_find(bans, result->candidates[i]->recipe))
            return true;
    return false;
}

static atdb_status withhold_from_piece(atdb_bans bans, atdb_arena *arena, Atdb__Piece *piece,
                                       bool *changed, atdb_error *err)
{
    if (!covers_any(bans, piece->result))
        return ATDB_OK;
    *changed = true;
    piece->n_verified = 0;
    for (size_t i = 0; i < piece->result->n_candidates; i++)
        if (!atdb_bans_find(bans, piece->result->candidates[i]->recipe))
            piece->verified[piece->n_verified++] = piece->verified[i];
    return withhold_candidates(bans, arena, piece->result, err);
}

atdb_status atdb_bans_apply(atdb_bans bans, atdb_arena *arena, Atdb__Record *record, bool *changed,
                            atdb_error *err)
{
    const atdb_versions versions = atdb_versions_decode(record->key->versions);
    bans = atdb_bans_for(bans, &versions);
    const atdb_ban *ban = atdb_bans_find_plan(bans, record);
    *changed = ban != NULL;
    if (ban)
        return withhold_plan(ban, arena, record, err);
    if (!bans.count)
        return ATDB_OK;
    for (size_t i = 0; record->body_case == ATDB__RECORD__BODY_RANGE && i < record->range->n_pieces;
         i++)
        ATDB_TRY(withhold_from_piece(bans, arena, record->range->pieces[i], changed, err));
    if (record->body_case != ATDB__RECORD__BODY_RESULT || !covers_any(bans, record->result))
        return ATDB_OK;
    *changed = true;
    return withhold_candidates(bans, arena, record->result, err);
}

static bool has_ban(const Atdb__Result *result)
{
    for (size_t i = 0; i < result->n_rejected; i++)
        if (result->rejected[i]->reason == ATDB__REJECTION__REASON__BANNED)
            return true;
    return false;
}

bool atdb_record_is_banned(const Atdb__Record *record)
{
    if (record->body_case == ATDB__RECORD__BODY_RESULT)
        return !record->result->n_candidates && has_ban(record->result);
    bool any = false;
    for (size_t i = 0; record->body_case == ATDB__RECORD__BODY_RANGE && i < record->range->n_pieces;
         i++) {
        const Atdb__Result *result = record->range->pieces[i]->result;
        /* A piece that shows a wrong default is of use without candidates: jobs avoid that pick. */
        if (result && (result->n_candidates || atdb_result_shows_wrong_default(result)))
            return false;
        any |= result && has_ban(result);
    }
    return any;
}

void atdb_ban_describe(const atdb_ban *ban, char *text, size_t size)
{
    char recipe[ATDB_DESCRIPTION_BYTES];
    atdb_recipe_describe(&ban->recipe, recipe, sizeof recipe);
    *text = '\0';
    atdb_append(text, size, "%s%s", ban->whole ? "all of " : "", recipe);
}

atdb_banned_config atdb_banned_config_decode(const Atdb__DenyKey *key)
{
    return (atdb_banned_config){key->whole != 0, atdb_recipe_decode(key->recipe)};
}
