#include "record/fast_lookup.h"

#include "protobuf/wire.h"

#include <string.h>

/* Field numbers. */
enum { DEVICE = 1, VERSIONS, LIMITS, PROBLEM, PROBLEMS, WITH_RECORDS };
enum { KEY_VERSIONS = 1, KEY_PROBLEM = 2, RECORD_KEY = 2, RECORD_RESULT = 6 };
enum { RESULT_CANDIDATES = 1, RESULT_DEFAULT_PICK = 2, RESULT_WRONG_DEFAULTS = 5 };
enum { RESPONSE_ANSWERS = 1, RESPONSE_DEVICE = 2, RESPONSE_VERSIONS = 3 };
enum { RECIPE = 1, TIME = 2, WORKSPACE = 4, SCRATCH = 5, NOTES = 6, LIBRARY_PICK = 7 };
enum { ANSWER_HASH = 1, ANSWER_CANDIDATES = 4, ANSWER_DEFAULT_TIME = 5, ANSWER_RECORD = 6 };

typedef enum form { WIDE, NARROW, LIST } form;

/* The fields of one message in the order of their numbers, which start at 1 and have no gaps. */
typedef struct schema {
    struct member {
        uint16_t offset, form;
    } members[63];
    size_t count, dims_offset;
} schema;

static const schema versions_schema = {{{offsetof(atdb_versions, cuda_major), NARROW},
                                        {offsetof(atdb_versions, cublaslt), NARROW},
                                        {offsetof(atdb_versions, cudnn), NARROW}},
                                       .count = 3};
static schema problem_schemas[ATDB_KINDS];

__attribute__((constructor)) static void index_problem_fields(void)
{
    for (atdb_kind kind = 0; kind < ATDB_KINDS; kind++) {
        const atdb_fields *fields =
            atdb_kind_is_problem(kind) ? atdb_problem_kinds[kind]->fields : NULL;
        schema *s = &problem_schemas[kind];
        for (size_t i = 0; fields && i < fields->count; i++) {
            const atdb_field *field = &fields->items[i];
            if (!field->number)
                continue;
            s->members[field->number - 1] =
                (struct member){field->offset, field->axis                 ? LIST
                                               : atdb_field_is_wide(field) ? WIDE
                                                                           : NARROW};
            s->count++;
            s->dims_offset = fields->dims_offset;
        }
    }
}

/* The first list sets the number of dimensions. One number stands for all of them. */
static bool read_list(atdb_bytes packed, uint32_t *dims, int64_t *to)
{
    uint32_t count = 0;
    for (uint64_t number = 0; packed.size; to[count++] = (int64_t)number)
        if (count == ATDB_MAX_CONV_DIMS || !atdb_wire_varint(&packed, &number))
            return false;
    *dims = *dims ? *dims : count;
    for (uint32_t dim = 1; count == 1 && dim < *dims; dim++)
        to[dim] = to[0];
    return *dims && (count == 1 || count == *dims);
}

/* Fields must come in order, as every protobuf library writes them, and so none comes twice. */
static bool read_members(atdb_bytes rest, const schema *s, void *out)
{
    enum { LONGEST_NARROW_FIELD = 7 };
    atdb_wire_field field;
    for (unsigned last = 0; rest.size; last = field.id) {
        if (!atdb_wire_next(&rest, &field) || field.id <= last || field.id > s->count)
            return false;
        const struct member m = s->members[field.id - 1];
        void *to = (char *)out + m.offset;
        if (field.type != (m.form == LIST ? ATDB_WIRE_BYTES : ATDB_WIRE_VARINT))
            return false;
        if (m.form == WIDE)
            *(int64_t *)to = (int64_t)field.number;
        else if (m.form == NARROW && field.number <= INT32_MAX &&
                 field.whole.size <= LONGEST_NARROW_FIELD)
            *(uint32_t *)to = (uint32_t)field.number;
        else if (m.form == NARROW ||
                 !read_list(field.value, (uint32_t *)((char *)out + s->dims_offset), to))
            return false;
    }
    return true;
}

static inline uint8_t *put_number(uint8_t *to, unsigned id, uint64_t number)
{
    if (!number)
        return to;
    return atdb_wire_put(atdb_wire_put(to, id << 3 | ATDB_WIRE_VARINT), number);
}

static inline uint8_t *put_bytes(uint8_t *to, unsigned id, atdb_bytes bytes)
{
    to = atdb_wire_put(atdb_wire_put(to, id << 3 | ATDB_WIRE_BYTES), bytes.size);
    return mempcpy(to, bytes.data, bytes.size);
}

/* The value of a field whose id is below 16 is written this far past its start, and then closed. */
enum { OPENING_BYTES = 2 };

static inline uint8_t *close_field(uint8_t *start, unsigned id, uint8_t *end)
{
    const size_t size = (size_t)(end - start) - OPENING_BYTES;
    const size_t shift = size < 0x80 ? 0 : (size_t)(63 - __builtin_clzll(size)) / 7;
    if (shift)
        memmove(start + OPENING_BYTES + shift, start + OPENING_BYTES, size);
    *start = (uint8_t)(id << 3 | ATDB_WIRE_BYTES);
    atdb_wire_put(start + 1, size);
    return end + shift;
}

static uint8_t *put_members(uint8_t *to, const schema *s, const void *whole)
{
    const struct member *members = s->members;
    const uint32_t *dims = (const uint32_t *)((const char *)whole + s->dims_offset);
    for (unsigned i = 0; i < s->count; i++) {
        const void *from = (const char *)whole + members[i].offset;
        if (members[i].form == LIST) {
            uint8_t *end = to + OPENING_BYTES;
            for (uint32_t dim = 0; dim < *dims; dim++)
                end = atdb_wire_put(end, ((const uint64_t *)from)[dim]);
            to = close_field(to, i + 1, end);
        } else {
            to = put_number(to, i + 1,
                            members[i].form == WIDE ? *(const uint64_t *)from
                                                    : *(const uint32_t *)from);
        }
    }
    return to;
}

static uint8_t *put_versions(uint8_t *to, unsigned id, const atdb_versions *versions)
{
    return close_field(to, id, put_members(to + OPENING_BYTES, &versions_schema, versions));
}

size_t atdb_target_write(const char *device, atdb_versions versions, uint8_t *out)
{
    uint8_t *end = put_bytes(out, RESPONSE_DEVICE, atdb_bytes_of(device));
    return (size_t)(put_versions(end, RESPONSE_VERSIONS, &versions) - out);
}

static bool read_device(atdb_bytes text, atdb_identifier *out)
{
    if (text.size >= sizeof out->text || memchr(text.data, 0, text.size))
        return false;
    *(char *)mempcpy(out->text, text.data, text.size) = '\0';
    return true;
}

static bool read_request_field(const atdb_wire_field *field, atdb_plain_request *out)
{
    if (field->type != ATDB_WIRE_BYTES) {
        out->with_records = field->number;
        return field->id == WITH_RECORDS && field->whole.size == 2;
    }
    if (field->id == DEVICE)
        return read_device(field->value, &out->device);
    if (field->id == VERSIONS)
        return read_members(field->value, &versions_schema, &out->versions);
    if (field->id == LIMITS)
        out->limits = field->value;
    out->count += field->id == PROBLEM || field->id == PROBLEMS;
    out->is_batch |= field->id == PROBLEMS;
    return field->id <= PROBLEMS;
}

bool atdb_plain_request_read(atdb_bytes body, atdb_plain_request *out)
{
    *out = (atdb_plain_request){.rest = body};
    unsigned seen = 0;
    for (atdb_wire_field field; body.size; seen |= 1U << field.id)
        if (!atdb_wire_next(&body, &field) || !read_request_field(&field, out) ||
            (field.id != PROBLEMS && seen >> field.id & 1))
            return false;
    return out->count && !(out->is_batch && seen >> PROBLEM & 1);
}

atdb_bytes atdb_plain_request_next(atdb_plain_request *request)
{
    for (atdb_wire_field field; atdb_wire_next(&request->rest, &field);)
        if (field.id == PROBLEM || field.id == PROBLEMS)
            return field.value;
    return (atdb_bytes){0};
}

static bool read_problem(atdb_bytes bytes, atdb_problem *out)
{
    atdb_wire_field only;
    if (!atdb_wire_next(&bytes, &only) || bytes.size || only.type != ATDB_WIRE_BYTES)
        return false;
    memset(out, 0, sizeof *out);
    out->kind = only.id;
    if (!atdb_kind_is_problem(out->kind))
        return false;
    const atdb_problem_kind *kind = atdb_problem_kinds[out->kind];
    void *body = atdb_problem_body(out);
    return read_members(only.value, &problem_schemas[out->kind], body) &&
           (!kind->fields->dims_offset || *atdb_fields_dims(kind->fields, body)) &&
           kind->normalise(out, NULL) == ATDB_OK;
}

bool atdb_plain_key_make(atdb_versions versions, atdb_bytes problem, atdb_plain_key *out)
{
    atdb_problem plain;
    if (!read_problem(problem, &plain) ||
        atdb_versions_normalise(&versions, plain.kind, NULL) != ATDB_OK)
        return false;
    uint8_t *outer = put_versions(out->data, KEY_VERSIONS, &versions);
    uint8_t *inner = outer + OPENING_BYTES;
    uint8_t *end =
        put_members(inner + OPENING_BYTES, &problem_schemas[plain.kind], atdb_problem_body(&plain));
    end = close_field(outer, KEY_PROBLEM, close_field(inner, plain.kind, end));
    out->kind = plain.kind;
    out->versions = versions;
    out->size = (size_t)(end - out->data);
    out->hash = atdb_hash_of((atdb_bytes){out->data, out->size});
    return true;
}

/* Empty unless the record holds a result under this key. */
static atdb_bytes result_in(atdb_bytes record, const atdb_plain_key *key)
{
    bool is_ours = false;
    for (atdb_wire_field field; atdb_wire_next(&record, &field);) {
        if (field.id == RECORD_KEY)
            is_ours = field.value.data && field.value.size == key->size &&
                      memcmp(field.value.data, key->data, key->size) == 0;
        if (field.id == RECORD_RESULT && is_ours)
            return field.value;
    }
    return (atdb_bytes){0};
}

/* All that selection reads, and the time. The recipe is left as it was. */
static void read_candidate(atdb_bytes rest, atdb_candidate *out)
{
    out->time_ns = out->workspace_bytes = out->scratch_bytes = 0;
    out->notes = 0;
    out->library_pick = false;
    for (atdb_wire_field field; atdb_wire_next(&rest, &field);) {
        if (field.id == TIME)
            out->time_ns = field.number;
        else if (field.id == WORKSPACE)
            out->workspace_bytes = field.number;
        else if (field.id == SCRATCH)
            out->scratch_bytes = field.number;
        else if (field.id == LIBRARY_PICK)
            out->library_pick = field.number;
        else if (field.id == NOTES)
            for (uint64_t note = 0; atdb_wire_varint(&field.value, &note);)
                out->notes |= atdb_note_bit(note);
    }
}

typedef struct result {
    size_t count;
    atdb_bytes packed[ATDB_MAX_CANDIDATES];
    atdb_candidate candidates[ATDB_MAX_CANDIDATES], default_pick;
    bool has_default, has_rejected_pick;
} result;

static void read_result(atdb_bytes rest, result *out)
{
    out->count = 0;
    out->has_default = out->has_rejected_pick = false;
    for (atdb_wire_field field; atdb_wire_next(&rest, &field);) {
        if (field.id == RESULT_CANDIDATES && out->count < ATDB_MAX_CANDIDATES) {
            out->packed[out->count] = field.value;
            read_candidate(field.value, &out->candidates[out->count++]);
        } else if (field.id == RESULT_DEFAULT_PICK) {
            out->has_default = true;
            read_candidate(field.value, &out->default_pick);
            out->has_rejected_pick |= !out->default_pick.time_ns;
        } else if (field.id == RESULT_WRONG_DEFAULTS) {
            out->has_rejected_pick = true;
        }
    }
}

static bool is_clear_of(atdb_bans bans, const result *r, atdb_arena *scratch)
{
    for (size_t i = 0; bans.count && i < r->count; i++) {
        Atdb__Recipe *recipe = NULL;
        atdb_arena_reset(scratch);
        if (atdb_message_unpack_trusted(scratch, &atdb__recipe__descriptor,
                                        atdb_wire_find(r->packed[i], RECIPE).value, &recipe,
                                        NULL) != ATDB_OK ||
            atdb_bans_find(bans, recipe))
            return false;
    }
    return true;
}

size_t atdb_hit_write(atdb_bytes record, const atdb_plain_key *key, const atdb_hit_terms *terms,
                      atdb_arena *scratch, uint8_t *out)
{
    result r;
    read_result(result_in(record, key), &r);
    uint32_t chosen =
        atdb_select(r.candidates, r.count, r.has_default ? &r.default_pick : NULL, &terms->limits);
    if (!chosen || r.has_rejected_pick ||
        !is_clear_of(atdb_bans_for(terms->bans, &key->versions), &r, scratch))
        return 0;
    const atdb_hash_text hash = atdb_hash_format(&key->hash);
    uint8_t *end = put_bytes(out + OPENING_BYTES, ANSWER_HASH,
                             (atdb_bytes){(const uint8_t *)hash.text, sizeof hash.text - 1});
    for (; chosen; chosen &= chosen - 1)
        end = put_bytes(end, ANSWER_CANDIDATES, r.packed[__builtin_ctz(chosen)]);
    end = put_number(end, ANSWER_DEFAULT_TIME, r.has_default ? r.default_pick.time_ns : 0);
    if (terms->with_record)
        end = put_bytes(end, ANSWER_RECORD, record);
    return (size_t)(close_field(out, RESPONSE_ANSWERS, end) - out);
}
