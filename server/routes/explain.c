/* POST /v1/explain: why a lookup gets what it does. */
#include "server/routes/routes.h"

#include "base/utf8.h"
#include "problem/problem.h"
#include "record/ranges.h"
#include "server/routes/nearest.h"

#include <string.h>

typedef struct inquiry {
    atdb_arena *arena;
    const Atdb__ExplainRequest *body;
    atdb_limits limits;
    atdb_key key;
    atdb_view view;
    Atdb__Answer answer;
    Atdb__Explanation reply;
} inquiry;

static Atdb__Verdict *verdict_of(atdb_arena *arena, Atdb__Verdict__Fate fate, const char *why)
{
    Atdb__Verdict *verdict = atdb_message_new(arena, &atdb__verdict__descriptor);
    if (verdict) {
        verdict->fate = fate;
        verdict->why = atdb_arena_strdup(arena, why);
    }
    return verdict;
}

static Atdb__Verdict *verdict_of_ban(atdb_arena *arena, const atdb_ban *ban)
{
    char why[2048] = "the ban on ";
    atdb_ban_describe(ban, why + strlen(why), sizeof why - strlen(why));
    if (*ban->reason)
        atdb_append(why, sizeof why, ": %s", ban->reason);
    atdb_utf8_repair(why);
    return verdict_of(arena, ATDB__VERDICT__FATE__BANNED, why);
}

static Atdb__Verdict *judge(const inquiry *q, atdb_bans bans, const Atdb__Candidate *message)
{
    const atdb_limits *limits = &q->limits;
    const atdb_candidate candidate = atdb_candidate_decode(message);
    const atdb_ban *ban = atdb_bans_find(bans, message->recipe);
    if (ban)
        return verdict_of_ban(q->arena, ban);
    for (size_t i = 0; i < q->answer.n_candidates; i++)
        if (q->answer.candidates[i] == message)
            return verdict_of(q->arena,
                              i ? ATDB__VERDICT__FATE__RUNNER_UP : ATDB__VERDICT__FATE__WINNER, "");
    if (atdb_candidate_fits(&candidate, limits))
        return verdict_of(
            q->arena, ATDB__VERDICT__FATE__LESS_EXACT,
            "it has a note that the library's own pick lacks, and that is not allowed");
    bool too_large = limits->limit_workspace && candidate.workspace_bytes > limits->workspace_bytes;
    return verdict_of(q->arena, ATDB__VERDICT__FATE__OUTSIDE_LIMITS,
                      candidate.notes & limits->forbid ? "it has a forbidden note"
                      : too_large                      ? "it needs too much workspace"
                                                       : "it needs too much scratch memory");
}

/* Applies the bans to `served`. */
static atdb_status judge_candidates(inquiry *q, atdb_bans bans, Atdb__Record *served,
                                    atdb_error *err)
{
    Atdb__Candidate *all[ATDB_MAX_CANDIDATES];
    bool banned = false;
    const size_t count = served->result->n_candidates;
    for (size_t i = 0; i < count; i++)
        all[i] = served->result->candidates[i];

    ATDB_TRY(atdb_bans_apply(bans, q->arena, served, &banned, err));
    ATDB_TRY(atdb_record_answer(q->arena, served, &q->limits, &q->answer, err));
    for (size_t i = 0; i < count; i++)
        q->reply.verdicts[q->reply.n_verdicts++] = judge(q, bans, all[i]);
    q->reply.record->banned = banned;
    q->answer.n_candidates = 0;
    return ATDB_OK;
}

static atdb_status miss(inquiry *q, Atdb__Miss reason, const char *why)
{
    q->answer.miss = reason;
    q->answer.why = (char *)why;
    return ATDB_OK;
}

static atdb_status explain_record(inquiry *q, const atdb_record *stored, atdb_error *err)
{
    const atdb_bans bans = atdb_bans_for(q->view.resolver.bans, &q->key.versions);
    Atdb__Record *served = NULL; /* a copy, since `stored` stays whole for the reply */
    ATDB_TRY(atdb_message_unpack_trusted(q->arena, &atdb__record__descriptor, stored->bytes,
                                         &served, err));
    if (served->body_case == ATDB__RECORD__BODY_RESULT)
        return judge_candidates(q, bans, served, err);
    if (served->body_case == ATDB__RECORD__BODY_RANGE) {
        bool banned = false;
        ATDB_TRY(atdb_bans_apply(bans, q->arena, served, &banned, err));
        q->reply.record->banned = banned;
        q->reply.record->record->range = served->range;
        return atdb_record_is_banned(served)
                   ? miss(q, ATDB__MISS__BANNED, "every candidate is banned")
                   : ATDB_OK;
    }

    const atdb_ban *ban = atdb_bans_find_plan(bans, stored->message);
    if (!ban)
        return ATDB_OK;
    q->reply.record->banned = true;
    q->reply.verdicts[q->reply.n_verdicts++] = verdict_of_ban(q->arena, ban);
    return miss(q, ATDB__MISS__BANNED, "its engine is banned");
}

/* ATDB_MISS if no range answers for the problem. */
static atdb_status explain_by_range(inquiry *q, atdb_error *err)
{
    atdb_range_match match;
    atdb_record stored;
    atdb_range_answer shown;
    atdb_range_answer served;
    ATDB_TRY(atdb_resolver_match(&q->view.resolver, q->arena, &q->key, &match, err));
    if (atdb_resolve(&q->view.resolver, q->arena, &match.key, &stored, NULL) != ATDB_OK ||
        !atdb_record_is_live(stored.message))
        return ATDB_MISS;
    if (atdb_record_is_banned(stored.message))
        return miss(q, ATDB__MISS__BANNED, "every candidate of its range is banned");
    if (atdb_resolve_stored(&q->view.resolver, q->arena, &match.key, &stored, NULL) != ATDB_OK)
        return ATDB_MISS;
    ATDB_TRY(
        atdb_range_answer_for(q->arena, stored.message, match.range, &match.member, &shown, err));
    ATDB_TRY(
        atdb_range_answer_for(q->arena, stored.message, match.range, &match.member, &served, err));
    if (!(q->reply.record = atdb_listed_record(q->arena, stored.message, &match.key.hash)))
        return atdb_fail_nomem(err);

    q->answer.range = q->reply.record->hash;
    q->reply.piece_result = shown.record->result;
    if (shown.piece)
        q->reply.piece = atdb_arena_strdup(
            q->arena, atdb_phrase_piece(match.key.message->problem, shown.piece).text);
    return judge_candidates(q, atdb_bans_for(q->view.resolver.bans, &q->key.versions),
                            served.record, err);
}

static atdb_status explain_miss(inquiry *q, atdb_error *err)
{
    atdb_record_count *counts = NULL;
    const atdb_status by_range = explain_by_range(q, err);
    if (by_range != ATDB_MISS)
        return by_range;
    ATDB_TRY(atdb_view_record_counts(&q->view, q->arena, &counts, err));
    if (atdb_kind_is_problem(q->key.kind))
        ATDB_TRY(atdb_explain_nearest(&q->view, q->arena, &q->key, &q->reply, err));
    if (q->reply.record)
        return miss(q, ATDB__MISS__NOT_TUNED, "its record was deleted");
    if (!counts)
        return miss(q, ATDB__MISS__UNKNOWN_DEVICE, "this device has no results");
    if (atdb_record_counts_have_versions(counts, &q->key))
        return miss(q, ATDB__MISS__NOT_TUNED, "this problem has not been tuned");
    return miss(q, ATDB__MISS__OTHER_VERSION, "this device has no results for these versions");
}

static atdb_status explain_key(inquiry *q, atdb_error *err)
{
    atdb_record stored;
    q->reply.verdicts = atdb_arena_alloc(q->arena, ATDB_MAX_CANDIDATES, sizeof(Atdb__Verdict *));
    if (!q->reply.verdicts)
        return atdb_fail_nomem(err);
    atdb_status status = atdb_resolve_stored(&q->view.resolver, q->arena, &q->key, &stored, err);
    if (status == ATDB_ERR_DAMAGED)
        return miss(q, ATDB__MISS__DAMAGED, "its stored record fails its checksum");
    if (status != ATDB_OK)
        return status == ATDB_MISS ? explain_miss(q, err) : status;
    if (!(q->reply.record = atdb_listed_record(q->arena, stored.message, &q->key.hash)))
        return atdb_fail_nomem(err);
    return atdb_record_is_live(stored.message) ? explain_record(q, &stored, err)
                                               : explain_miss(q, err);
}

/* One key has one hash on every device, so any record that has it will tell the key. */
static atdb_status find_key(inquiry *q, atdb_txn *txn, atdb_error *err)
{
    atdb_hash hash;
    atdb_entry entry;
    atdb_record_count *counts = NULL;
    Atdb__Record *record = NULL;
    const char *holder = NULL;
    ATDB_TRY(atdb_hash_parse(q->body->hash, &hash, err));
    ATDB_TRY(atdb_store_record_counts(txn, q->arena, NULL, &counts, err));
    if (*q->reply.device && atdb_store_find(txn, q->reply.device, &hash, &entry, NULL) == ATDB_OK)
        holder = q->reply.device;
    for (const atdb_record_count *t = counts; t && !(holder && *q->reply.device); t = t->next) {
        if ((holder && strcmp(holder, t->device) == 0) ||
            atdb_store_find(txn, t->device, &hash, &entry, NULL) != ATDB_OK)
            continue;
        if (holder)
            return atdb_fail(err, ATDB_ERR_INVALID, "name a device: '%s' and '%s' both have %s",
                             holder, t->device, q->body->hash);
        holder = t->device;
    }
    if (!holder)
        return atdb_fail(err, ATDB_MISS, "there is no record %s", q->body->hash);
    if (!*q->reply.device)
        q->reply.device = (char *)holder;
    ATDB_TRY(atdb_entry_unpack(q->arena, &entry, &record, err));
    return atdb_key_decode(q->arena, record->key, &q->key, err);
}

static atdb_status explain(inquiry *q, atdb_txn *txn, atdb_error *err)
{
    if (*q->body->hash)
        ATDB_TRY(find_key(q, txn, err));
    ATDB_TRY(atdb_view_open(txn, q->reply.device, &q->view, err));
    atdb_status status = explain_key(q, err);
    atdb_view_close(&q->view);
    q->reply.key = q->key.message;
    q->reply.answer = &q->answer;
    q->answer.hash = atdb_arena_strdup(q->arena, atdb_hash_format(&q->key.hash).text);
    return status == ATDB_OK && q->arena->exhausted ? atdb_fail_nomem(err) : status;
}

static atdb_status take_problem(atdb_request *request, inquiry *q, atdb_error *err)
{
    const char *device = q->body->device;
    atdb_versions versions = atdb_versions_decode(q->body->versions);
    ATDB_TRY(atdb_lookup_defaults(request, &device, &versions, err));
    q->reply.device = (char *)device;
    return atdb_key_of_problem(q->arena, versions, q->body->problem, &q->key, err);
}

atdb_status atdb_handle_explain(atdb_request *request, atdb_error *err)
{
    Atdb__ExplainRequest *body = NULL;
    atdb_txn txn;
    ATDB_TRY(atdb_request_decode(request, &atdb__explain_request__descriptor, &body, err));
    inquiry q = {&request->arena, body, .answer = ATDB__ANSWER__INIT,
                 .reply = ATDB__EXPLANATION__INIT};
    q.reply.device = body->device;
    if (!body->problem == !*body->hash)
        return atdb_fail(err, ATDB_ERR_INVALID, "give either a 'problem' or a 'hash'");
    if (*body->device)
        ATDB_TRY(atdb_identifier_check(body->device, err));
    ATDB_TRY(atdb_limits_decode(body->limits, &q.limits, err));
    if (body->problem)
        ATDB_TRY(take_problem(request, &q, err));
    ATDB_TRY(atdb_store_scan_begin(request->daemon->store, &txn, err));
    atdb_status status = explain(&q, &txn, err);
    atdb_store_read_end(&txn);
    ATDB_TRY(status);
    return atdb_reply_message(request, 200, &q.reply.base, err);
}
