#include "run/wrong_defaults.h"

#include "base/text.h"
#include "protobuf/json.h"
#include "record/wrong_defaults.h"

enum { MOST_SAID = 5 };

typedef struct finding {
    const atdb_asked *asked;
    const Atdb__Record *record;
    bool replaced;   /* in all of this run's calls that would have taken it */
    bool ran_anyway; /* since the library ran no other */
} finding;

typedef void finding_visitor(const finding *found, void *context);

/* A job that keeps the library's picks is left out unless its own was among the wrong ones. */
static void visit_all(const atdb_run *run, finding_visitor *visit, void *context)
{
    atdb_arena arena = ATDB_ARENA(ATDB_RECORD_ARENA_BYTES);
    for (size_t slot = 0, count = run->answers.count; slot < count; slot++) {
        atdb_arena_reset(&arena);
        const atdb_asked *asked = run->answers.slots[slot];
        const bool ran_anyway = run->counters->unreplaced[slot];
        const finding found = {asked, atdb_asked_result(asked, &arena),
                               run->counters->chosen[slot] && !ran_anyway, ran_anyway};
        if (found.record && atdb_default_is_wrong(found.record) &&
            (asked->takes_result || found.replaced || ran_anyway ||
             !atdb_wrong_default_is_replaced(found.record)))
            visit(&found, context);
    }
    atdb_arena_free(&arena);
}

static void say_one(const finding *found, void *context)
{
    size_t *count = context;
    if (++*count <= MOST_SAID)
        atdb_say(stderr, "atdb: WRONG DEFAULT: %s %s",
                 atdb_wrong_default_notice_of(found->record).text,
                 found->ran_anyway
                     ? "The library would run no other kernel, so this run is affected too."
                 : found->replaced ? "This run used another kernel."
                 : atdb_wrong_default_is_replaced(found->record)
                     ? "This run's calls did not take the wrong kernel."
                     : "No kernel passed verification, so this run is affected too.");
}

void atdb_run_say_wrong_defaults(const atdb_run *run)
{
    size_t count = 0;
    visit_all(run, say_one, &count);
    if (count > MOST_SAID)
        atdb_say(stderr, "atdb: WRONG DEFAULT: and %s like these, which --json lists",
                 atdb_phrase_count(count - MOST_SAID, "problem").text);
    const uint64_t not_modelled = run->counters->fallbacks[ATDB_FALLBACK_NOT_MODELLED];
    if (count && not_modelled)
        atdb_say(stderr,
                 "atdb: WRONG DEFAULT: this run may still be affected through %s that we do not "
                 "model, such as one that names its own algorithm",
                 atdb_phrase_count(not_modelled, "call").text);
}

static json_t *describe(const Atdb__Record *record, const atdb_hash *hash, bool replaced)
{
    const Atdb__Key *key = record->key;
    // clang-format off
    return json_pack("{so ss so so sb}",
        "problem", atdb_json_string(atdb_phrase_subject(key->problem, NULL).text),
        "hash", atdb_hash_format(hash).text,
        "libraries", atdb_json_string(atdb_phrase_libraries(key->problem, key->versions).text),
        "detail", atdb_json_string(atdb_phrase_wrong_default(record).text),
        "replaced", replaced);
    // clang-format on
}

static void add_one(const finding *found, void *array)
{
    json_array_append_new(array, describe(found->record, &found->asked->hash, found->replaced));
}

json_t *atdb_run_wrong_defaults_json(const atdb_run *run)
{
    json_t *array = json_array();
    visit_all(run, add_one, array);
    return array;
}

void atdb_run_print_late_finding(const atdb_record *record, const char *why_not_stored)
{
    // clang-format off
    atdb_run_print_json(json_pack("{sb si s[o] so}",
        "after_job", true,
        "wrong_defaults", 1,
        "wrong_default_problems", describe(record->message, &record->key.hash, false),
        "warnings", why_not_stored ? json_pack("[o]", atdb_json_string(why_not_stored))
                                   : json_array()));
    // clang-format on
}
