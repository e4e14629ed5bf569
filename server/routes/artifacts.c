/* POST /v1/artifacts/find and GET /v1/chunks/{sha256}. Neither looks inside what it serves. */
#include <nettle/base16.h>
#include <string.h>

#include "problem/device.h"
#include "server/routes/routes.h"
#include "store/artifacts.h"
#include "store/records.h"

enum { MAX_TRUSTED = 256 };

atdb_status atdb_handle_find_artifact(atdb_request *request, atdb_error *err)
{
    Atdb__ArtifactQuery *query = NULL;
    ATDB_TRY(atdb_request_decode(request, &atdb__artifact_query__descriptor, &query, err));
    ATDB_TRY(atdb_identifier_check(query->device, err));
    if (query->n_trusted > MAX_TRUSTED)
        return atdb_fail(err, ATDB_ERR_LIMIT, "the request trusts %zu writers; the limit is %d",
                         query->n_trusted, MAX_TRUSTED);

    const atdb_writer caller = atdb_caller_writer(&request->daemon->access, &request->caller);
    Atdb__ArtifactAnswer answer = ATDB__ARTIFACT_ANSWER__INIT;
    if (!atdb_caller_is_known(&request->daemon->access, &request->caller))
        return atdb_reply_message(request, 200, &answer.base, err);
    atdb_txn txn;
    ATDB_TRY(atdb_store_read_begin(request->daemon->store, &txn, err));
    const atdb_status status =
        atdb_store_find_artifact(&txn, &request->arena, query, caller.text, &answer, err);
    atdb_store_read_end(&txn);
    ATDB_TRY(status);
    return atdb_reply_message(request, 200, &answer.base, err);
}

static atdb_status parse_digest(const char *text, uint8_t out[SHA256_DIGEST_SIZE], atdb_error *err)
{
    const size_t digits = 2 * (size_t)SHA256_DIGEST_SIZE;
    if (strspn(text, "0123456789abcdefABCDEF") != digits || text[digits])
        return atdb_fail(err, ATDB_ERR_INVALID, "a SHA-256 is %zu hexadecimal digits", digits);
    struct base16_decode_ctx context;
    base16_decode_init(&context);
    base16_decode_update(&context, &(size_t){0}, out, digits, text);
    return ATDB_OK;
}

atdb_status atdb_handle_chunk(atdb_request *request, atdb_error *err)
{
    uint8_t digest[SHA256_DIGEST_SIZE];
    atdb_key key;
    atdb_record record;
    atdb_txn txn;
    if (!atdb_caller_is_known(&request->daemon->access, &request->caller))
        return atdb_fail(err, ATDB_ERR_DENIED,
                         "reading an artifact needs a token, or the right to write");
    ATDB_TRY(parse_digest(request->captures[0], digest, err));
    ATDB_TRY(atdb_chunk_key(&request->arena, digest, &key, err));
    ATDB_TRY(atdb_store_read_begin(request->daemon->store, &txn, err));
    const atdb_status status =
        atdb_store_get(&txn, &request->arena, ATDB_ANY_GPU, &key, &record, err);
    atdb_store_read_end(&txn);
    if (status == ATDB_MISS || status == ATDB_ERR_DAMAGED ||
        (status == ATDB_OK && !atdb_record_is_live(record.message)))
        return atdb_fail(err, ATDB_MISS, "there is no sound chunk %s", request->captures[0]);
    ATDB_TRY(status);

    const ProtobufCBinaryData zstd = record.message->chunk->zstd;
    request->reply.code = 200;
    request->reply.type = "application/zstd";
    request->reply.body = (atdb_bytes){zstd.data, zstd.len};
    return ATDB_OK;
}
