#include "client/fetch.h"

#include "record/phrase.h"

#include <string.h>

static const ProtobufCMessage *encode_request(atdb_arena *arena, const atdb_fetch *fetch)
{
    Atdb__LookupRequest *request = atdb_message_new(arena, &atdb__lookup_request__descriptor);
    Atdb__Problem **problems = atdb_arena_alloc(arena, fetch->count, sizeof(Atdb__Problem *));
    if (!request || !problems)
        return NULL;
    for (size_t i = 0; i < fetch->count; i++)
        problems[i] = atdb_problem_encode(arena, fetch->problems[i]);
    request->device = atdb_arena_strdup(arena, fetch->device);
    request->versions = atdb_versions_encode(arena, &fetch->versions);
    request->limits = atdb_limits_encode(arena, fetch->limits);
    request->problems = problems;
    request->n_problems = fetch->count;
    return arena->exhausted ? NULL : &request->base;
}

static atdb_status check_reply(atdb_arena *arena, const atdb_fetch *fetch,
                               const Atdb__LookupResponse *reply, atdb_error *err)
{
    if (reply->n_answers != fetch->count)
        return atdb_fail(err, ATDB_ERR_DAMAGED, "the daemon gave %s to %s",
                         atdb_phrase_count(reply->n_answers, "answer").text,
                         atdb_phrase_count(fetch->count, "problem").text);
    for (size_t i = 0; i < fetch->count; i++) {
        atdb_key key;
        ATDB_TRY(atdb_key_make(arena, fetch->versions, fetch->problems[i], &key, err));
        atdb_hash_text asked = atdb_hash_format(&key.hash);
        if (strcmp(reply->answers[i]->hash, asked.text) != 0)
            return atdb_fail(err, ATDB_ERR_DAMAGED,
                             "the daemon was asked about %s and answered about another key",
                             asked.text);
    }
    return ATDB_OK;
}

atdb_status atdb_fetch_answers(atdb_http *http, atdb_arena *arena, const atdb_fetch *fetch,
                               Atdb__LookupResponse **out, atdb_error *err)
{
    const atdb_http_request request = {.path = "/v1/lookup",
                                       .body = encode_request(arena, fetch),
                                       .reply_type = &atdb__lookup_response__descriptor,
                                       .timeout_ms = fetch->timeout_ms};
    if (!request.body)
        return atdb_fail_nomem(err);
    Atdb__LookupResponse *reply = NULL;
    atdb_status status = atdb_http_call(http, arena, &request, &reply, err);
    if (status == ATDB_MISS) /* of the route, which must not pass for a miss of the problem */
        return atdb_fail(err, ATDB_ERR_UNAVAILABLE, "%s has no lookup route",
                         atdb_http_endpoint(http)->name);
    ATDB_TRY(status);
    ATDB_TRY(check_reply(arena, fetch, reply, err));
    *out = reply;
    return ATDB_OK;
}

atdb_status atdb_fetch_record(atdb_http *http, atdb_arena *arena, const char *device,
                              const atdb_key *key, uint64_t timeout_ms, Atdb__Answer **out,
                              atdb_error *err)
{
    Atdb__LookupRequest body = ATDB__LOOKUP_REQUEST__INIT;
    body.device = (char *)device;
    body.versions = key->message->versions;
    body.problem = key->message->problem;
    body.with_records = true;
    const atdb_http_request request = {.path = "/v1/lookup",
                                       .body = &body.base,
                                       .reply_type = &atdb__lookup_response__descriptor,
                                       .timeout_ms = timeout_ms,
                                       .needs_trust = atdb_kind_has(key->kind, ATDB_HOLDS_CODE)};
    Atdb__LookupResponse *reply = NULL;
    atdb_status status = atdb_http_call(http, arena, &request, &reply, err);
    if (status == ATDB_MISS || (status == ATDB_OK && reply->n_answers != 1) ||
        (status == ATDB_OK && !reply->answers[0]->miss && !reply->answers[0]->record))
        return atdb_fail(err, ATDB_ERR_UNSUPPORTED, "%s does not answer as this release does",
                         atdb_http_endpoint(http)->name);
    ATDB_TRY(status);
    *out = reply->answers[0];
    return ATDB_OK;
}

atdb_found atdb_found_of(const Atdb__Answer *answer, atdb_kind kind, const atdb_limits *limits)
{
    atdb_found found = {.miss = (atdb_miss)answer->miss};
    atdb_hash_parse(answer->hash, &found.hash, NULL);
    if (found.miss != ATDB_HIT)
        return found;
    for (size_t i = 0; i < answer->n_candidates; i++) {
        atdb_candidate candidate = atdb_candidate_decode(answer->candidates[i]);
        if (!atdb_kind_takes_recipe(kind, candidate.recipe.kind) ||
            !atdb_candidate_fits(&candidate, limits))
            continue;
        found.winner = candidate;
        found.default_time_ns = answer->default_time_ns;
        atdb_recipe_describe(&candidate.recipe, found.recipe, sizeof found.recipe);
        return found;
    }
    found.miss = ATDB_MISS_UNKNOWN_RECIPE;
    return found;
}
