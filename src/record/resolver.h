/* Finding the record that a device is served for a key, in a store or in a frozen map alike.
 *
 * The device's own record comes first, and then that of the device that it is an alias of. An alias
 * is followed one step only, so no chain or cycle can do harm. The bans of both names hold. A
 * size without a record of its own is answered by a range of either name, if one contains it. */
#ifndef ATDB_RECORD_RESOLVER_H
#define ATDB_RECORD_RESOLVER_H

#include "record/ban.h"
#include "record/record.h"

/* The bans and aliases of all devices, and the keys of their ranges. Add each, then finish; it does
 * not change after that. */
typedef struct atdb_rule_set {
    atdb_arena arena;
    struct atdb_rule *rules;
    struct atdb_known_range *ranges;
    struct atdb_device_rules *devices;
} atdb_rule_set;

#define ATDB_RULE_SET ((atdb_rule_set){.arena = ATDB_ARENA((size_t)1 << 30)})

/* Whether records of this kind belong in the set. */
static inline bool atdb_rule_set_holds(uint64_t kind)
{
    return kind == ATDB_KIND_RANGE || atdb_kind_has(kind, ATDB_IS_RULE);
}

/* Copies what it needs of a live record. */
atdb_status atdb_rule_set_add(atdb_rule_set *set, const Atdb__Record *rule, atdb_error *err);
atdb_status atdb_rule_set_finish(atdb_rule_set *set, atdb_error *err);
void atdb_rule_set_free(atdb_rule_set *set);

/* Gives what is stored under exactly that device and key, even a tombstone, or else ATDB_MISS. */
typedef atdb_status atdb_record_getter(void *source, atdb_arena *arena, const char *device,
                                       const atdb_key *key, atdb_record *out, atdb_error *err);

typedef struct atdb_resolver {
    atdb_record_getter *get;
    void *source;
    const char *device;
    const char *alias_of;                  /* NULL if it is no alias */
    atdb_bans bans;                        /* for all versions */
    const struct atdb_device_rules *rules; /* NULL if it has none */
} atdb_resolver;

/* Borrows all of its arguments. */
atdb_resolver atdb_resolver_for(const atdb_rule_set *rules, const char *device,
                                atdb_record_getter *get, void *source);

/* The record as it is stored. It is a tombstone if no live one is found. */
atdb_status atdb_resolve_stored(const atdb_resolver *resolver, atdb_arena *arena,
                                const atdb_key *key, atdb_record *out, atdb_error *err);

/* The same as it is served: under the resolver's own device, and after atdb_bans_apply(). */
atdb_status atdb_resolve(const atdb_resolver *resolver, atdb_arena *arena, const atdb_key *key,
                         atdb_record *out, atdb_error *err);

/* The device's ranges for exactly those versions, and their number. `*wrong_count` is as
 * atdb_range_find() takes it. */
size_t atdb_resolver_ranges(const atdb_resolver *resolver, atdb_versions versions,
                            const atdb_problem **out, size_t *wrong_count);

/* The range that answers for a key's problem. */
typedef struct atdb_range_match {
    const atdb_problem *range; /* lives as long as the rule set */
    atdb_problem member;
    atdb_key key;
} atdb_range_match;

/* Of what use a range is, from the least to the most. */
typedef enum atdb_range_rating {
    ATDB_RANGE_IS_BANNED,
    ATDB_RANGE_IS_USABLE,
    ATDB_RANGE_SHOWS_WRONG_DEFAULT /* in the member's own piece */
} atdb_range_rating;

/* It reads the range's record. `member` may be NULL. */
atdb_range_rating atdb_resolver_rate_range(const atdb_resolver *resolver, atdb_versions versions,
                                           const atdb_problem *range, const atdb_problem *member);

/* The first, in order of precedence, of those with the best rating. ATDB_MISS, with `err`
 * untouched, if there is none. */
atdb_status atdb_resolver_match(const atdb_resolver *resolver, atdb_arena *arena,
                                const atdb_key *key, atdb_range_match *out, atdb_error *err);

#endif
