/* POST /v1/lookup. A batch is answered from one snapshot, each problem in the same few kilobytes.
 * The problems of a protobuf request stay packed, unless record/fast_lookup.h declines them. */
#include "server/routes/routes.h"

#include "base/names.h"
#include "record/fast_lookup.h"
#include "record/phrase.h"
#include "record/ranges.h"
#include "record/wrong_defaults.h"
#include "server/routes/problem_list.h"
#include "store/cap.h"
#include "store/view.h"

#include <string.h>

/* A longer request would hold up the other connections of its HTTP thread. */
#define MOST_INLINE_BYTES (64U << 10)

typedef struct lookup {
    atdb_request *request;
    atdb_problem_list problems;
    atdb_plain_request plain; /* its problems are those still to be answered */
    const char *device;
    atdb_versions versions;
    bool is_plain; /* if so, `problems` has no items */
    bool with_records;
    bool may_be_damaged; /* there is no view */
    bool have_counts;    /* taken at the first miss */
    atdb_limits limits;
    size_t answered, record_bytes; /* in the reply so far */
    atdb_txn txn;
    atdb_view view;
    atdb_arena scratch;
    atdb_record_count *counts;
    char why[400];
    uint64_t outcomes[ATDB_LOOKUP_OUTCOMES];
} lookup;

static void describe_other_versions(lookup *l, const atdb_key *key)
{
    const atdb_record_count *nearest = l->counts;
    for (const atdb_record_count *tally = l->counts; tally; tally = tally->next)
        if (tally->kind == key->kind)
            nearest = tally;
    snprintf(l->why, sizeof l->why, "this device has no results for %s; it has some for %s",
             atdb_phrase_versions(key->versions).text,
             atdb_phrase_versions(nearest->versions).text);
}

static atdb_status explain_miss(lookup *l, const atdb_key *key, Atdb__Answer *answer,
                                atdb_error *err)
{
    if (!l->have_counts)
        ATDB_TRY(atdb_view_record_counts(&l->view, &l->request->arena, &l->counts, err));
    l->have_counts = true;
    if (!l->counts) {
        answer->miss = ATDB__MISS__UNKNOWN_DEVICE;
        answer->why =
            atdb_identifier_parse(l->device, &(atdb_device){0}) ||
                    strcmp(l->device, ATDB_UNKNOWN_DEVICE) == 0
                ? "nothing has been tuned or imported for this device"
                : "there are no results for this device name; give its whole identifier, as GET "
                  "/v1/devices lists it";
    } else if (atdb_record_counts_have_versions(l->counts, key)) {
        answer->miss = ATDB__MISS__NOT_TUNED;
        answer->why = "this problem has not been tuned";
    } else {
        describe_other_versions(l, key);
        answer->miss = ATDB__MISS__OTHER_VERSION;
        answer->why = l->why;
    }
    return ATDB_OK;
}

static atdb_status count_record(lookup *l, size_t bytes, atdb_error *err)
{
    l->record_bytes += bytes;
    if (l->record_bytes > ATDB_MAX_LOOKUP_RECORD_BYTES)
        return atdb_fail(err, ATDB_ERR_LIMIT,
                         "the records asked for are past the limit of %u MiB; ask for fewer",
                         ATDB_MAX_LOOKUP_RECORD_BYTES >> 20);
    return ATDB_OK;
}

static bool has_rejected_pick(const Atdb__Record *record)
{
    const Atdb__Result *result =
        record->body_case == ATDB__RECORD__BODY_RESULT ? record->result : NULL;
    return result &&
           (result->n_wrong_defaults || (result->default_pick && !result->default_pick->time_ns));
}

static atdb_status list_rejected(atdb_arena *arena, const Atdb__Result *result,
                                 Atdb__Answer *answer, atdb_error *err)
{
    answer->rejected = atdb_arena_alloc(arena, result->n_rejected + 1, sizeof(Atdb__Recipe *));
    if (!answer->rejected)
        return atdb_fail_nomem(err);
    for (size_t i = 0; i < result->n_rejected; i++)
        if (result->rejected[i]->recipe)
            answer->rejected[answer->n_rejected++] = result->rejected[i]->recipe;
    return ATDB_OK;
}

static atdb_status answer_from(lookup *l, Atdb__Record *record, Atdb__Answer *answer,
                               atdb_error *err)
{
    const atdb_kind kind = (atdb_kind)record->key->problem->kind_case;
    const bool served = atdb_record_is_live(record) && atdb_kind_has(kind, ATDB_SERVED_TO_JOBS) &&
                        !atdb_record_is_banned(record);
    if (l->with_records && (served || atdb_default_is_wrong(record))) {
        ATDB_TRY(count_record(l, protobuf_c_message_get_packed_size(&record->base), err));
        *(served ? &answer->record : &answer->banned_record) = record;
    }
    if (has_rejected_pick(record))
        ATDB_TRY(list_rejected(&l->scratch, record->result, answer, err));
    if (served && !atdb_kind_has(kind, ATDB_IS_RESULT))
        return ATDB_OK;
    return atdb_record_answer(&l->scratch, record, &l->limits, answer, err);
}

/* ATDB_MISS if no range answers. The exact lookup's reason then stands. */
static atdb_status answer_from_range(lookup *l, const atdb_key *key, Atdb__Answer *answer,
                                     atdb_error *err)
{
    atdb_range_match match;
    atdb_record record;
    atdb_range_answer found;
    ATDB_TRY(atdb_resolver_match(&l->view.resolver, &l->scratch, key, &match, err));
    if (atdb_resolve(&l->view.resolver, &l->scratch, &match.key, &record, NULL) != ATDB_OK ||
        !atdb_record_is_live(record.message))
        return ATDB_MISS;
    if (atdb_record_is_banned(record.message)) {
        answer->miss = ATDB__MISS__BANNED;
        answer->why = "every candidate of its range is banned";
        return ATDB_OK;
    }
    ATDB_TRY(atdb_range_answer_for(&l->scratch, record.message, match.range, &match.member, &found,
                                   err));
    answer->why = "";
    if (!answer->n_rejected && has_rejected_pick(found.record))
        ATDB_TRY(list_rejected(&l->scratch, found.record->result, answer, err));
    if (!(answer->range = atdb_arena_strdup(&l->scratch, atdb_hash_format(&match.key.hash).text)))
        return atdb_fail_nomem(err);
    return atdb_record_answer(&l->scratch, found.record, &l->limits, answer, err);
}

static atdb_status find_exact_answer(lookup *l, const atdb_key *key, Atdb__Answer *answer,
                                     atdb_error *err)
{
    atdb_record record;
    atdb_status status = l->may_be_damaged
                             ? ATDB_ERR_DAMAGED
                             : atdb_resolve(&l->view.resolver, &l->scratch, key, &record, err);
    if (status == ATDB_OK && atdb_record_has(&record, ATDB_EVICTABLE))
        atdb_store_note_use(l->txn.store, l->device, key);
    if (status == ATDB_OK)
        return answer_from(l, record.message, answer, err);
    if (status == ATDB_MISS)
        return explain_miss(l, key, answer, err);
    if (status != ATDB_ERR_DAMAGED)
        return status;
    answer->miss = ATDB__MISS__DAMAGED;
    answer->why = l->may_be_damaged ? "a ban or alias may be lost to damage; see `atdb verify`"
                                    : "its stored record is damaged; tune or import it again";
    return ATDB_OK;
}

static atdb_status find_answer(lookup *l, const atdb_key *key, Atdb__Answer *answer,
                               atdb_error *err)
{
    ATDB_TRY(find_exact_answer(l, key, answer, err));
    if (answer->miss != ATDB__MISS__NOT_TUNED || l->with_records)
        return ATDB_OK;
    const atdb_status status = answer_from_range(l, key, answer, err);
    return status == ATDB_MISS ? ATDB_OK : status;
}

static atdb_status make_key(lookup *l, size_t index, atdb_bytes packed, atdb_key *out,
                            atdb_error *err)
{
    Atdb__Problem *problem = NULL;
    if (!l->is_plain)
        return atdb_problem_list_key(&l->problems, index, &l->scratch, l->versions, out, err);
    ATDB_TRY(atdb_message_unpack(&l->scratch, &atdb__problem__descriptor, packed, &problem, err));
    return atdb_problem_list_blame(
        &l->problems, index, atdb_key_of_problem(&l->scratch, l->versions, problem, out, err), err);
}

static atdb_status answer_in_full(lookup *l, atdb_bytes packed, atdb_error *err)
{
    atdb_key key;
    Atdb__Answer answer = ATDB__ANSWER__INIT;
    Atdb__LookupResponse part = ATDB__LOOKUP_RESPONSE__INIT;
    atdb_arena_reset(&l->scratch);
    ATDB_TRY(make_key(l, l->answered++, packed, &key, err));
    ATDB_TRY(find_answer(l, &key, &answer, err));
    atdb_hash_text hash = atdb_hash_format(&key.hash);
    answer.hash = hash.text;
    part.answers = &(Atdb__Answer *){&answer};
    part.n_answers = 1;
    l->outcomes[answer.miss]++;
    return atdb_reply_part(l->request, &part.base, err);
}

static atdb_status answer_from_copy(lookup *l, atdb_bytes packed, const atdb_plain_key *key,
                                    const atdb_copy *copy, atdb_error *err)
{
    atdb_builder *reply = &l->request->reply.buffer;
    const atdb_hit_terms terms = {l->limits, l->view.resolver.bans, l->with_records};
    const size_t most = ATDB_HIT_BYTES(copy->size, l->with_records);
    uint8_t *room = atdb_builder_extend(reply, most);
    if (!room)
        return atdb_fail_nomem(err);
    size_t size =
        atdb_hit_write((atdb_bytes){copy->data, copy->size}, key, &terms, &l->scratch, room);
    reply->size -= most - size;
    if (!size)
        return answer_in_full(l, packed, err);
    l->answered++;
    l->outcomes[ATDB__MISS__HIT]++;
    return l->with_records ? count_record(l, copy->size, err) : ATDB_OK;
}

/* Up to the first problem that has no plain key, and that one too. */
static atdb_status answer_some(lookup *l, atdb_error *err)
{
    atdb_bytes packed[ATDB_COPY_BATCH];
    atdb_plain_key keys[ATDB_COPY_BATCH];
    atdb_place places[ATDB_COPY_BATCH];
    atdb_copy copies[ATDB_COPY_BATCH];
    /* A record that is served through an alias is repacked under the name that was asked for. */
    bool go_on = !l->may_be_damaged && !(l->with_records && l->view.resolver.alias_of);
    size_t count = 0;
    for (; count < ATDB_COPY_BATCH && l->answered + count < l->problems.count; count++) {
        packed[count] = atdb_plain_request_next(&l->plain);
        if (!(go_on = go_on && atdb_plain_key_make(l->versions, packed[count], &keys[count])))
            break;
        places[count] = (atdb_place){keys[count].kind, keys[count].hash};
    }
    if (count)
        ATDB_TRY(atdb_view_copy(&l->view, places, count, copies, err));
    for (size_t i = 0; i < count; i++)
        ATDB_TRY(answer_from_copy(l, packed[i], &keys[i], &copies[i], err));
    return go_on ? ATDB_OK : answer_in_full(l, packed[count], err);
}

static atdb_status add_bans(lookup *l, atdb_versions versions, atdb_error *err)
{
    const atdb_bans bans = atdb_bans_for(l->view.resolver.bans, &versions);
    if (!bans.count)
        return ATDB_OK;
    Atdb__LookupResponse part = ATDB__LOOKUP_RESPONSE__INIT;
    part.n_bans = bans.count;
    part.bans = atdb_bans_encode(bans, &l->request->arena);
    return part.bans ? atdb_reply_part(l->request, &part.base, err) : atdb_fail_nomem(err);
}

/* Each kind of problem has its own view of the versions, and so its own bans. */
static atdb_status add_all_bans(lookup *l, atdb_error *err)
{
    for (atdb_kind kind = 0; l->view.resolver.bans.count && kind < ATDB_KINDS; kind++) {
        atdb_versions versions = l->versions;
        if (atdb_kind_is_problem(kind) && atdb_versions_normalise(&versions, kind, NULL) == ATDB_OK)
            ATDB_TRY(add_bans(l, versions, err));
    }
    return ATDB_OK;
}

static atdb_status answer_all(lookup *l, atdb_error *err)
{
    while (l->answered < l->problems.count)
        ATDB_TRY(l->is_plain ? answer_some(l, err) : answer_in_full(l, (atdb_bytes){0}, err));
    atdb_builder *reply = &l->request->reply.buffer;
    uint8_t *room = atdb_builder_extend(reply, ATDB_TARGET_BYTES);
    if (!room)
        return atdb_fail_nomem(err);
    reply->size -= ATDB_TARGET_BYTES - atdb_target_write(l->device, l->versions, room);
    return add_all_bans(l, err);
}

static bool names_versions(const atdb_versions *versions)
{
    return versions->cuda_major || versions->cublaslt || versions->cudnn;
}

/* Never the stored ones, even if there is only one: those may not be the caller's. */
atdb_status atdb_lookup_defaults(const atdb_request *request, const char **device,
                                 atdb_versions *versions, atdb_error *err)
{
    const atdb_library_set *sets = NULL;
    if (**device && names_versions(versions))
        return ATDB_OK;
    ATDB_TRY(atdb_inventory_await(request->daemon->inventory, &sets, err));
    const char *trouble = sets->trouble;
    for (const atdb_library_set *set = sets; set; set = set->next) {
        if (!**device && set->gpu_count)
            *device = set->gpus[0]->device;
        if (!names_versions(versions))
            *versions = set->versions;
    }
    if (**device && names_versions(versions))
        return ATDB_OK;
    return atdb_fail(err, ATDB_ERR_INVALID,
                     "the request must name %s, as GET /v1/devices lists them, since this daemon "
                     "has none of its own (%s)",
                     **device                   ? "'versions'"
                     : names_versions(versions) ? "a 'device'"
                                                : "a 'device' and 'versions'",
                     trouble);
}

static atdb_status answer_from_snapshot(lookup *l, atdb_error *err)
{
    atdb_daemon *daemon = l->request->daemon;
    ATDB_TRY(atdb_store_read_begin(daemon->store, &l->txn, err));
    atdb_status status = atdb_view_open(&l->txn, l->device, &l->view, err);
    l->may_be_damaged = status == ATDB_ERR_DAMAGED;
    if (status == ATDB_OK || l->may_be_damaged)
        status = answer_all(l, err);
    atdb_view_close(&l->view);
    atdb_store_read_end(&l->txn);
    atdb_arena_free(&l->scratch);
    ATDB_TRY(status);
    for (int miss = 0; miss < ATDB_LOOKUP_OUTCOMES; miss++)
        if (l->outcomes[miss])
            daemon->metrics.lookups[miss] += l->outcomes[miss];
    return atdb_reply_parts_end(l->request, &atdb__lookup_response__descriptor, err);
}

static atdb_status move_to(atdb_request *request, atdb_pool_name pool)
{
    request->pool = pool;
    return ATDB_OK;
}

static atdb_status decode(lookup *l, atdb_error *err)
{
    atdb_request *request = l->request;
    Atdb__LookupRequest *body = NULL;
    ATDB_TRY(atdb_request_decode(request, &atdb__lookup_request__descriptor, &body, err));
    l->with_records = body->with_records;
    l->device = body->device;
    l->versions = atdb_versions_decode(body->versions);
    ATDB_TRY(
        atdb_problem_list_of(&body->problem, body->problems, body->n_problems, &l->problems, err));
    return atdb_limits_decode(body->limits, &l->limits, err);
}

static atdb_status take_plain(lookup *l, atdb_error *err)
{
    Atdb__Limits *limits = NULL;
    l->with_records = l->plain.with_records;
    l->device = l->plain.device.text;
    l->versions = l->plain.versions;
    l->problems = (atdb_problem_list){NULL, l->plain.count, l->plain.is_batch};
    if (l->plain.limits.size)
        ATDB_TRY(atdb_message_unpack(&l->request->arena, &atdb__limits__descriptor, l->plain.limits,
                                     &limits, err));
    return atdb_limits_decode(limits, &l->limits, err);
}

atdb_status atdb_handle_lookup(atdb_request *request, atdb_error *err)
{
    lookup l = {.request = request, .scratch = ATDB_ARENA(ATDB_RECORD_ARENA_BYTES)};
    if (request->pool == ATDB_INLINE && request->body.size > MOST_INLINE_BYTES)
        return move_to(request, ATDB_POOL_LOOKUP);
    l.is_plain = request->sends_protobuf &&
                 atdb_plain_request_read(atdb_built(&request->body), &l.plain) &&
                 l.plain.count <= ATDB_MAX_REQUEST_PROBLEMS;
    ATDB_TRY(l.is_plain ? take_plain(&l, err) : decode(&l, err));
    if (!*l.device || !names_versions(&l.versions)) {
        if (request->pool == ATDB_INLINE && !atdb_inventory_sets(request->daemon->inventory))
            return move_to(request, ATDB_POOL_WAIT);
        ATDB_TRY(atdb_lookup_defaults(request, &l.device, &l.versions, err));
    }
    /* A GPU that could not be read has nothing stored, which is a miss and no mistake. */
    if (strcmp(l.device, ATDB_UNKNOWN_DEVICE) != 0)
        ATDB_TRY(atdb_identifier_check(l.device, err));
    return answer_from_snapshot(&l, err);
}
