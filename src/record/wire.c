#include "record/wire.h"

#include <stdlib.h>
#include <string.h>

enum { MAX_VARINT_BYTES = 10 };

atdb_wire_field atdb_wire_find(atdb_bytes message, unsigned id)
{
    atdb_wire_field found = {0};
    for (atdb_wire_field field; atdb_wire_next(&message, &field);)
        if (field.id == id)
            found = field;
    return found;
}

void atdb_put(atdb_builder *out, const void *data, size_t size)
{
    if (!size || out->failed)
        return;
    if (size > out->capacity - out->size) {
        size_t capacity = 2 * out->capacity + size + 256;
        uint8_t *larger = realloc(out->data, capacity);
        out->failed = !larger;
        if (!larger)
            return;
        out->data = larger;
        out->capacity = capacity;
    }
    memcpy(out->data + out->size, data, size);
    out->size += size;
}

void atdb_put_text(atdb_builder *out, const char *text)
{
    atdb_put(out, text, strlen(text));
}

static size_t encode_varint(uint64_t number, uint8_t *to)
{
    return (size_t)(atdb_wire_put(to, number) - to);
}

void atdb_put_varint(atdb_builder *out, uint64_t number)
{
    uint8_t bytes[MAX_VARINT_BYTES];
    atdb_put(out, bytes, encode_varint(number, bytes));
}

void atdb_put_number_field(atdb_builder *out, unsigned id, uint64_t number)
{
    atdb_put_varint(out, (uint64_t)id << 3 | ATDB_WIRE_VARINT);
    atdb_put_varint(out, number);
}

void atdb_enclose_field(atdb_builder *out, unsigned id, size_t start)
{
    uint8_t lead[2 * MAX_VARINT_BYTES];
    size_t length = out->size - start;
    size_t size = encode_varint((uint64_t)id << 3 | ATDB_WIRE_BYTES, lead);
    size += encode_varint(length, lead + size);
    atdb_put(out, lead, size);
    if (out->failed)
        return;
    memmove(out->data + start + size, out->data + start, length);
    memcpy(out->data + start, lead, size);
}

atdb_bytes atdb_bytes_of(const char *text)
{
    return (atdb_bytes){(const uint8_t *)text, strlen(text)};
}

int atdb_bytes_compare(atdb_bytes a, atdb_bytes b)
{
    size_t shared = a.size < b.size ? a.size : b.size;
    int order = shared ? memcmp(a.data, b.data, shared) : 0;
    return order ? order : (a.size > b.size) - (a.size < b.size);
}

bool atdb_bytes_start_with(atdb_bytes bytes, atdb_bytes start)
{
    return bytes.size >= start.size &&
           atdb_bytes_compare((atdb_bytes){bytes.data, start.size}, start) == 0;
}
