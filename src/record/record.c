#include "record/record.h"

#include "problem/pieces.h"
#include "problem/problem.h"
#include "record/artifact.h"
#include "record/ban.h"
#include "record/phrase.h"
#include "record/plan_block.h"
#include "record/wrong_defaults.h"

#include <math.h>
#include <string.h>

/* Leaves room to raise any generation that we accept. */
#define MAX_GENERATION (UINT64_C(1) << 53)

static atdb_status check_candidate(const Atdb__Candidate *candidate, atdb_kind kind,
                                   atdb_error *err)
{
    if (!candidate->recipe)
        return atdb_fail(err, ATDB_ERR_INVALID, "a candidate has no recipe");
    if (!candidate->time_ns)
        return atdb_fail(err, ATDB_ERR_INVALID, "a candidate has no time");
    uint32_t recipe = candidate->recipe->kind_case;
    if (recipe == ATDB_RECIPE_LIBRARY)
        return atdb_fail(err, ATDB_ERR_INVALID, "a stored candidate must name what it runs");
    if (recipe != ATDB_RECIPE_UNKNOWN && !atdb_kind_takes_recipe(kind, recipe))
        return atdb_fail(err, ATDB_ERR_INVALID, "a candidate's recipe is not one for a %s",
                         atdb_name_of(&atdb_kind_names, kind));
    return ATDB_OK;
}

static atdb_status check_result(const Atdb__Result *result, atdb_kind kind, atdb_error *err)
{
    if (result->n_candidates > ATDB_MAX_CANDIDATES || result->n_rejected > ATDB_MAX_REJECTIONS)
        return atdb_fail(err, ATDB_ERR_LIMIT, "the result has %s and %s; the limits are %d and %d",
                         atdb_phrase_count(result->n_candidates, "candidate").text,
                         atdb_phrase_count(result->n_rejected, "rejection").text,
                         ATDB_MAX_CANDIDATES, ATDB_MAX_REJECTIONS);
    for (size_t i = 0; i < result->n_candidates; i++)
        ATDB_TRY(check_candidate(result->candidates[i], kind, err));
    return ATDB_OK;
}

static atdb_status check_pieces(const Atdb__RangeResult *range, atdb_kind kind, atdb_error *err)
{
    size_t bytes = 0;
    if (range->n_pieces > (size_t)ATDB_MAX_PIECES)
        return atdb_fail(err, ATDB_ERR_LIMIT, "the range has %zu pieces; the limit is %d",
                         range->n_pieces, ATDB_MAX_PIECES);
    for (size_t i = 0; i < range->n_pieces; i++) {
        const Atdb__Piece *piece = range->pieces[i];
        atdb_problem searched;
        ATDB_TRY(atdb_problem_decode(piece->searched, &searched, err));
        if (!piece->result || atdb_problem_record_kind(&searched) != kind ||
            piece->result->n_candidates > ATDB_MAX_PIECE_CANDIDATES ||
            piece->n_verified != piece->result->n_candidates)
            return atdb_fail(err, ATDB_ERR_INVALID,
                             "a piece needs one size of the range, and a result of up to %d "
                             "candidates with the lengths of each",
                             ATDB_MAX_PIECE_CANDIDATES);
        ATDB_TRY(check_result(piece->result, kind, err));
        for (size_t j = 0; j < piece->n_verified; j++)
            bytes += piece->verified[j]->bits.len;
    }
    if (bytes > ATDB_MAX_LENGTHS_BYTES)
        return atdb_fail(err, ATDB_ERR_LIMIT,
                         "the range's verified lengths take %zu bytes; the limit is %u", bytes,
                         ATDB_MAX_LENGTHS_BYTES);
    return ATDB_OK;
}

static atdb_status check_plan(const Atdb__Plan *plan, atdb_error *err)
{
    uint8_t digest[SHA256_DIGEST_SIZE];
    atdb_sha256((atdb_bytes){plan->json.data, plan->json.len}, digest);
    if (!plan->json.len || plan->sha256.len != sizeof digest ||
        memcmp(plan->sha256.data, digest, sizeof digest) != 0)
        return atdb_fail(err, ATDB_ERR_DAMAGED, "the plan does not match its checksum");
    return ATDB_OK;
}

static atdb_status check_body(const Atdb__Record *message, atdb_kind kind, atdb_error *err)
{
    if (message->generation > MAX_GENERATION)
        return atdb_fail(err, ATDB_ERR_LIMIT, "the record's generation is past the limit of 2^53");
    if (!atdb_record_is_live(message))
        return ATDB_OK;
    if (message->body_case != atdb_kind_body(kind))
        return atdb_fail(
            err, ATDB_ERR_INVALID, "the record holds no %s",
            atdb_kind_has(kind, ATDB_IS_RESULT) ? "result" : atdb_name_of(&atdb_kind_names, kind));
    switch (message->body_case) {
    case ATDB__RECORD__BODY_RESULT:
        return check_result(message->result, kind, err);
    case ATDB__RECORD__BODY_RANGE:
        return check_pieces(message->range, atdb_problem_member_kind(message->key->problem), err);
    case ATDB__RECORD__BODY_PLAN:
        return atdb_is_plan_block(message->key->problem) ? atdb_block_check(message->plan, err)
                                                         : check_plan(message->plan, err);
    case ATDB__RECORD__BODY_ARTIFACT:
        return atdb_artifact_check(message->artifact, err);
    case ATDB__RECORD__BODY_CHUNK:
        return atdb_chunk_check(message, err);
    case ATDB__RECORD__BODY_ALIAS:
        return atdb_identifier_check(message->alias->device, err);
    default:
        return ATDB_OK;
    }
}

atdb_status atdb_record_seal(atdb_arena *arena, Atdb__Record *message, atdb_record *out,
                             atdb_error *err)
{
    atdb_record record = {.message = message};
    ATDB_TRY(atdb_identifier_check(message->device, err));
    ATDB_TRY(atdb_key_decode(arena, message->key, &record.key, err));
    ATDB_TRY(check_body(message, record.key.kind, err));
    message->key = record.key.message;
    size_t size = protobuf_c_message_get_packed_size(&message->base);
    if (size > ATDB_MAX_RECORD_BYTES)
        return atdb_fail(err, ATDB_ERR_LIMIT, "the record has %zu bytes; the limit is %u", size,
                         ATDB_MAX_RECORD_BYTES);
    ATDB_TRY(atdb_message_pack(arena, &message->base, &record.bytes, err));
    *out = record;
    return ATDB_OK;
}

atdb_status atdb_record_parse(atdb_arena *arena, atdb_bytes bytes, atdb_record *out,
                              atdb_error *err)
{
    Atdb__Record *message = NULL;
    ATDB_TRY(atdb_message_unpack(arena, &atdb__record__descriptor, bytes, &message, err));
    return atdb_record_seal(arena, message, out, err);
}

/* A record without a date counts as the latest, so that it never displaces a dated one. */
static uint64_t measured_ms(const Atdb__Record *record)
{
    return record->origin && record->origin->unix_ms ? record->origin->unix_ms : UINT64_MAX;
}

bool atdb_record_supersedes(const atdb_record *arriving, const atdb_record *held)
{
    const bool warns = atdb_default_is_wrong(arriving->message);
    if (warns != atdb_default_is_wrong(held->message) && atdb_record_is_live(arriving->message) &&
        atdb_record_is_live(held->message))
        return warns;
    if (arriving->message->generation != held->message->generation)
        return arriving->message->generation > held->message->generation;
    if (measured_ms(arriving->message) != measured_ms(held->message))
        return measured_ms(arriving->message) < measured_ms(held->message);
    atdb_hash ours = atdb_hash_of(arriving->bytes);
    atdb_hash theirs = atdb_hash_of(held->bytes);
    return memcmp(ours.bytes, theirs.bytes, sizeof ours.bytes) < 0;
}

static uint32_t select_candidates(const Atdb__Result *result, const atdb_limits *limits)
{
    atdb_candidate candidates[ATDB_MAX_CANDIDATES];
    size_t count = 0;
    for (; count < result->n_candidates && count < ATDB_MAX_CANDIDATES; count++)
        candidates[count] = atdb_candidate_decode(result->candidates[count]);
    atdb_candidate default_pick = atdb_candidate_decode(result->default_pick);
    return atdb_select(candidates, count, result->default_pick ? &default_pick : NULL, limits);
}

atdb_status atdb_record_answer(atdb_arena *arena, const Atdb__Record *record,
                               const atdb_limits *limits, Atdb__Answer *answer, atdb_error *err)
{
    if (record->body_case != ATDB__RECORD__BODY_RESULT) {
        answer->miss = ATDB__MISS__NOT_TUNED;
        answer->why = "its result was deleted";
        return ATDB_OK;
    }
    if (atdb_record_is_banned(record)) {
        answer->miss = ATDB__MISS__BANNED;
        answer->why = "every candidate is banned";
        return ATDB_OK;
    }
    const Atdb__Result *result = record->result;
    uint32_t chosen = select_candidates(result, limits);
    if (!chosen) {
        answer->miss = result->n_candidates ? ATDB__MISS__OUTSIDE_LIMITS : ATDB__MISS__UNSUPPORTED;
        answer->why = result->n_candidates
                          ? "it is tuned, but no verified candidate is within the limits asked for"
                          : "it is tuned, and no candidate ran it correctly";
        return ATDB_OK;
    }
    answer->candidates = atdb_arena_alloc(arena, result->n_candidates, sizeof(Atdb__Candidate *));
    if (!answer->candidates)
        return atdb_fail_nomem(err);
    answer->miss = ATDB__MISS__HIT;
    answer->n_candidates = 0;
    for (; chosen; chosen &= chosen - 1)
        answer->candidates[answer->n_candidates++] = result->candidates[__builtin_ctz(chosen)];
    answer->default_time_ns = atdb_record_default_time_ns(record);
    return ATDB_OK;
}

const Atdb__Candidate *atdb_result_winner(const Atdb__Result *result)
{
    const uint32_t chosen = select_candidates(result, &(atdb_limits){0});
    return chosen ? result->candidates[__builtin_ctz(chosen)] : NULL;
}

const Atdb__Candidate *atdb_record_winner(const Atdb__Record *record)
{
    return record->body_case == ATDB__RECORD__BODY_RESULT ? atdb_result_winner(record->result)
                                                          : NULL;
}

atdb_times atdb_piece_times(const Atdb__Piece *piece)
{
    const Atdb__Result *result = piece->result;
    const Atdb__Candidate *winner = result ? atdb_result_winner(result) : NULL;
    const uint64_t default_ns = result && result->default_pick ? result->default_pick->time_ns : 0;
    return (atdb_times){default_ns, winner ? winner->time_ns : default_ns};
}

static atdb_times range_times(const Atdb__RangeResult *range)
{
    double default_logs = 0;
    double best_logs = 0;
    double count = 0;
    atdb_times times = {0};
    for (size_t i = 0; i < range->n_pieces; i++) {
        const atdb_times piece = atdb_piece_times(range->pieces[i]);
        times.best_ns = piece.best_ns ? piece.best_ns : times.best_ns;
        if (!piece.default_ns || !piece.best_ns)
            continue;
        default_logs += log((double)piece.default_ns);
        best_logs += log((double)piece.best_ns);
        count++;
    }
    return count ? (atdb_times){(uint64_t)round(exp(default_logs / count)),
                                (uint64_t)round(exp(best_logs / count))}
                 : times;
}

atdb_times atdb_record_times(const Atdb__Record *record)
{
    if (record->body_case == ATDB__RECORD__BODY_RANGE)
        return range_times(record->range);
    const Atdb__Candidate *winner = atdb_record_winner(record);
    return (atdb_times){atdb_record_default_time_ns(record), winner ? winner->time_ns : 0};
}

uint64_t atdb_record_default_time_ns(const Atdb__Record *record)
{
    const bool has_pick =
        record->body_case == ATDB__RECORD__BODY_RESULT && record->result->default_pick;
    return has_pick ? record->result->default_pick->time_ns : 0;
}

Atdb__ListedRecord *atdb_listed_record(atdb_arena *arena, Atdb__Record *record,
                                       const atdb_hash *hash)
{
    Atdb__ListedRecord *listed = atdb_message_new(arena, &atdb__listed_record__descriptor);
    if (!listed || !(listed->hash = atdb_arena_strdup(arena, atdb_hash_format(hash).text)))
        return NULL;
    listed->kind = (char *)atdb_name_of(&atdb_kind_names, record->key->problem->kind_case);
    listed->record = record;
    if (record->body_case == ATDB__RECORD__BODY_CHUNK) /* not every caller may read that */
        record->chunk->zstd = (ProtobufCBinaryData){0};
    return listed;
}
