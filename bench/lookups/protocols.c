/* The requests of load.h, and the checks on their replies. */
#include "bench/lookups/load.h"

#include "tests/support/check.h"

#include <stdio.h>

enum { HASH_DIGITS = 2 * ATDB_HASH_BYTES };
enum { ANSWERS = 1, ANSWER_HASH = 1, ANSWER_CANDIDATES = 4 }; /* field numbers of api.proto */

static void put_number(atdb_builder *out, const char *before, size_t number, const char *after)
{
    char text[24];
    char *first = text + sizeof text;
    do
        *--first = (char)('0' + number % 10);
    while (number /= 10);
    atdb_put_text(out, before);
    atdb_put(out, first, (size_t)(text + sizeof text - first));
    atdb_put_text(out, after);
}

/* The headers are those that libatdb sends. */
static void put_head(const bench_load *load, const char *path, size_t body_bytes, atdb_builder *out)
{
    atdb_put_text(out, "POST ");
    atdb_put_text(out, path);
    put_number(out, " HTTP/1.1\r\nHost: 127.0.0.1:", (size_t)load->server->port, "\r\n");
    if (load->token) {
        atdb_put_text(out, "Authorization: Bearer ");
        atdb_put_text(out, load->token);
        atdb_put_text(out, "\r\n");
    }
    atdb_put_text(out, "Accept: application/x-protobuf\r\n"
                       "Content-Type: application/x-protobuf\r\n");
    put_number(out, "Content-Length: ", body_bytes, "\r\n\r\n");
}

/* A LookupRequest with no problems. */
static atdb_bytes target(bool with_records)
{
    static atdb_arena arena = {.budget_bytes = 1 << 20};
    static atdb_bytes packed[2];
    if (!packed[with_records].size) {
        atdb_error err;
        const atdb_versions versions = bench_versions();
        Atdb__LookupRequest request = ATDB__LOOKUP_REQUEST__INIT;
        request.device = (char *)bench_device();
        request.versions = atdb_versions_encode(&arena, &versions);
        request.limits = atdb_limits_encode(&arena, &(atdb_limits){0});
        request.with_records = with_records;
        assert_ok(atdb_message_pack(&arena, &request.base, &packed[with_records], &err));
    }
    return packed[with_records];
}

static void ask_lookup(const bench_load *load, size_t first, atdb_builder *out)
{
    const bench_questions *q = load->server->questions;
    const atdb_bytes rest = target(load->with_records);
    const size_t size = q->starts[first + load->batch] - q->starts[first];
    put_head(load, "/v1/lookup", rest.size + size, out);
    atdb_put(out, rest.data, rest.size);
    atdb_put(out, q->problems.data + q->starts[first], size);
}

/* False until it is whole. */
static bool take_body(atdb_bytes reply, atdb_bytes *out)
{
    static const char name[] = "Content-Length: ";
    const char *head = (const char *)reply.data;
    const char *end = strstr(head, "\r\n\r\n");
    if (!end)
        return false;
    const char *length = strstr(head, name);
    if (!length || strncmp(head, "HTTP/1.1 200", strlen("HTTP/1.1 200")) != 0)
        test_fail("the daemon answered: %s", head);
    *out = (atdb_bytes){(const uint8_t *)end + 4, strtoul(length + strlen(name), NULL, 10)};
    return (size_t)(out->data - reply.data) + out->size == reply.size;
}

static bool check_lookup(const bench_load *load, size_t first, atdb_bytes reply)
{
    const bench_questions *q = load->server->questions;
    atdb_bytes body;
    if (!take_body(reply, &body))
        return false;
    for (size_t i = first; i < first + load->batch; i++) {
        atdb_wire_field answer;
        atdb_wire_field part;
        require(atdb_wire_next(&body, &answer) && answer.id == ANSWERS);
        require(!load->with_records || answer.value.size > q->record_bytes[i]);
        require(atdb_wire_next(&answer.value, &part) && part.id == ANSWER_HASH);
        require(part.value.size == HASH_DIGITS &&
                memcmp(part.value.data, q->hashes[i].text, HASH_DIGITS) == 0);
        require(atdb_wire_next(&answer.value, &part) && part.id == ANSWER_CANDIDATES);
    }
    return true;
}

const bench_protocol bench_lookups = {ask_lookup, check_lookup};

static void ask_redis(const bench_load *load, size_t first, atdb_builder *out)
{
    char key[] = "$32\r\n0123456789abcdef0123456789abcdef\r\n";
    put_number(out, "*", 1 + load->batch,
               load->batch > 1 ? "\r\n$4\r\nMGET\r\n" : "\r\n$3\r\nGET\r\n");
    for (size_t i = first; i < first + load->batch; i++) {
        memcpy(key + strlen("$32\r\n"), load->server->questions->hashes[i].text, HASH_DIGITS);
        atdb_put(out, key, sizeof key - 1);
    }
}

/* Steps over a line of Redis's protocol, which holds a number. False if it has not all come. */
static bool take_line(atdb_bytes reply, size_t *at, uint8_t type, size_t expected)
{
    size_t number = 0;
    size_t i = *at + 1;
    for (; i < reply.size && reply.data[i] != '\r'; i++)
        number = number * 10 + reply.data[i] - '0';
    if (i + 2 > reply.size)
        return false;
    require(reply.data[*at] == type && number == expected);
    *at = i + 2;
    return true;
}

static bool check_redis(const bench_load *load, size_t first, atdb_bytes reply)
{
    const uint32_t *sizes = load->server->questions->record_bytes;
    size_t at = 0;
    if (load->batch > 1 && !take_line(reply, &at, '*', load->batch))
        return false;
    for (size_t i = first; i < first + load->batch; at += sizes[i++] + 2)
        if (!take_line(reply, &at, '$', sizes[i]))
            return false;
    return at == reply.size;
}

const bench_protocol bench_redis_gets = {ask_redis, check_redis};

static void ask_upload(const bench_load *load, size_t first, atdb_builder *out)
{
    atdb_error err;
    atdb_bytes body;
    atdb_arena arena = ATDB_ARENA(ATDB_RECORD_ARENA_BYTES);
    Atdb__RecordUpload upload = ATDB__RECORD_UPLOAD__INIT;
    Atdb__Record *record = bench_record(&arena, load->server->questions->count + first).message;
    upload.records = &record;
    upload.n_records = 1;
    upload.again = true;
    assert_ok(atdb_message_pack(&arena, &upload.base, &body, &err));
    put_head(load, "/v1/records", body.size, out);
    atdb_put(out, body.data, body.size);
    atdb_arena_free(&arena);
}

static bool check_upload(const bench_load *load, size_t first, atdb_bytes reply)
{
    (void)load;
    (void)first;
    atdb_bytes body;
    return take_body(reply, &body);
}

const bench_protocol bench_uploads = {ask_upload, check_upload};
