/* Bans, and what they withhold. A ban names a cuBLASLt or cuDNN configuration, or a whole algorithm
 * or engine, and covers every recipe and plan that is built on it. */
#ifndef ATDB_RECORD_BAN_H
#define ATDB_RECORD_BAN_H

#include "problem/defaults.h"
#include "record/record.h"

typedef struct atdb_ban {
    atdb_versions versions;
    uint32_t whole;
    atdb_recipe recipe;
    const char *reason; /* never NULL */
} atdb_ban;

/* Borrowed, and in the order that atdb_bans_sort() gives. */
typedef struct atdb_bans {
    const atdb_ban *items;
    size_t count;
} atdb_bans;

/* The configuration that a message, such as a recipe, is built on; ATDB_RECIPE_UNKNOWN if none. */
atdb_recipe atdb_configuration_within(const ProtobufCMessage *message);

/* From a normalised key. The ban borrows the reason. */
atdb_ban atdb_ban_of_key(const Atdb__DenyKey *key, atdb_versions versions, const char *reason);
atdb_ban atdb_ban_of_record(const Atdb__Record *live);

atdb_bans atdb_bans_sort(atdb_ban *items, size_t count);

/* Those that are for exactly these versions, as a key has them. */
atdb_bans atdb_bans_for(atdb_bans bans, const atdb_versions *versions);

/* Their keys, in the arena. NULL if that is exhausted. */
Atdb__DenyKey **atdb_bans_encode(atdb_bans bans, atdb_arena *arena);

/* As a job or a client takes it. */
atdb_banned_config atdb_banned_config_decode(const Atdb__DenyKey *key);

/* Of bans for one version, one that covers the recipe, or NULL. A recipe from a later release may
 * be built on anything, so every ban covers it. */
const atdb_ban *atdb_bans_find(atdb_bans bans, const Atdb__Recipe *recipe);

/* The same for the engine of a record that is a plan; NULL for any other record. */
const atdb_ban *atdb_bans_find_plan(atdb_bans bans, const Atdb__Record *record);

/* Turns the record's banned candidates into rejections, and a banned plan into a result that has
 * only its rejection. `bans` may be for any versions. What it adds is in the arena. */
atdb_status atdb_bans_apply(atdb_bans bans, atdb_arena *arena, Atdb__Record *record, bool *changed,
                            atdb_error *err);

/* Whether it offers nothing, and a ban is why. */
bool atdb_record_is_banned(const Atdb__Record *record);

/* "algorithm=66 tile=23", or "all of algorithm=66". */
void atdb_ban_describe(const atdb_ban *ban, char *text, size_t size);

/* Reads what atdb_recipe_describe() writes for a configuration; commas may stand for spaces. */
atdb_status atdb_configuration_parse(const char *text, atdb_recipe *out, atdb_error *err);

#endif
