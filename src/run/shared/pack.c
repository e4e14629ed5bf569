#include "run/shared/pack.h"

#include <search.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/spool.h"

#define MAGIC "PACK"

enum { FORMAT = 1, MOST_ENTRIES = 1 << 24 };

typedef struct footer {
    uint64_t count;
    atdb_hash digest;
    uint32_t format;
    char magic[4];
} footer;

_Static_assert(sizeof(footer) == 32 && sizeof(atdb_pack_entry) == 48 &&
                   __BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__,
               "these are written as they lie in memory");

atdb_hash atdb_pack_id(const char *device, const atdb_hash *key_hash)
{
    const atdb_hash both[] = {atdb_hash_of(atdb_bytes_of(device)), *key_hash};
    return atdb_hash_of((atdb_bytes){(const uint8_t *)both, sizeof both});
}

static int compare_ids(const void *a, const void *b)
{
    return memcmp(a, b, sizeof(atdb_hash));
}

static atdb_status read_checked(int fd, uint64_t offset, size_t size, const atdb_hash *digest,
                                uint8_t *out, atdb_error *err)
{
    if (pread(fd, out, size, (off_t)offset) != (ssize_t)size)
        return atdb_fail(err, ATDB_ERR_IO, "a pack could not be read");
    const atdb_hash actual = atdb_hash_of((atdb_bytes){out, size});
    return compare_ids(&actual, digest) == 0
               ? ATDB_OK
               : atdb_fail(err, ATDB_ERR_DAMAGED, "a pack is damaged");
}

atdb_status atdb_pack_read_index(FILE *file, atdb_pack_index *out, atdb_error *err)
{
    footer end;
    *out = (atdb_pack_index){0};
    const off_t at = fseeko(file, -(off_t)sizeof end, SEEK_END) == 0 ? ftello(file) : -1;
    if (at < 0 || fread(&end, sizeof end, 1, file) != 1 || memcmp(end.magic, MAGIC, 4) != 0 ||
        end.format != FORMAT || end.count > MOST_ENTRIES ||
        end.count * sizeof(atdb_pack_entry) > (uint64_t)at)
        return atdb_fail(err, ATDB_ERR_DAMAGED, "a pack is damaged, or is from a later release");
    const size_t bytes = end.count * sizeof(atdb_pack_entry);
    if (!(out->entries = malloc(bytes + 1)))
        return atdb_fail_nomem(err);
    ATDB_TRY(read_checked(fileno(file), (uint64_t)at - bytes, bytes, &end.digest,
                          (uint8_t *)out->entries, err));
    for (size_t i = 0; i < end.count; i++)
        if (out->entries[i].size > ATDB_MAX_RECORD_BYTES)
            return atdb_fail(err, ATDB_ERR_DAMAGED, "a pack has a record that is too large");
    out->count = end.count;
    return ATDB_OK;
}

const atdb_pack_entry *atdb_pack_find(const atdb_pack_index *index, const atdb_hash *id)
{
    return index->count
               ? bsearch(id, index->entries, index->count, sizeof *index->entries, compare_ids)
               : NULL;
}

atdb_status atdb_pack_read(int fd, const atdb_pack_entry *entry, uint8_t *out, atdb_error *err)
{
    return read_checked(fd, entry->offset, entry->size, &entry->digest, out, err);
}

bool atdb_pack_writer_has(const atdb_pack_writer *writer, const atdb_hash *id)
{
    return tfind(id, &writer->index, compare_ids) != NULL;
}

atdb_status atdb_pack_write(atdb_pack_writer *writer, const atdb_hash *id, atdb_kind kind,
                            atdb_bytes record, atdb_error *err)
{
    if (atdb_pack_writer_has(writer, id))
        return ATDB_OK;
    if (writer->bytes + record.size + (writer->count + 1) * sizeof(atdb_pack_entry) +
            sizeof(footer) >
        writer->shared->cap_bytes)
        return atdb_fail(
            err, ATDB_ERR_LIMIT,
            "the new plans and artifacts alone are larger than --shared-size, and were left out");
    if (!writer->draft.file)
        ATDB_TRY(atdb_draft_begin(writer->shared, NULL, &writer->draft, err));
    atdb_pack_entry *entry = malloc(sizeof *entry);
    if (entry)
        *entry = (atdb_pack_entry){*id, atdb_hash_of(record), writer->bytes, (uint32_t)record.size,
                                   kind};
    if (!entry || !tsearch(entry, &writer->index, compare_ids)) {
        free(entry);
        return atdb_fail_nomem(err);
    }
    writer->bytes += record.size;
    writer->count++;
    return atdb_spool_append(writer->draft.file, record.data, record.size, err);
}

/* Takes the entries out of the tree, which gives them in no order that we can use. */
static atdb_status write_index(atdb_pack_writer *writer, atdb_error *err)
{
    atdb_pack_entry *entries = calloc(writer->count + 1, sizeof *entries);
    if (!entries)
        return atdb_fail_nomem(err);
    for (size_t i = 0; writer->index; i++) {
        atdb_pack_entry *root = *(atdb_pack_entry **)writer->index;
        entries[i] = *root;
        tdelete(root, &writer->index, compare_ids);
        free(root);
    }
    qsort(entries, writer->count, sizeof *entries, compare_ids);
    const atdb_bytes index = {(const uint8_t *)entries, writer->count * sizeof *entries};
    const footer end = {writer->count, atdb_hash_of(index), FORMAT, MAGIC};
    atdb_status status = atdb_spool_append(writer->draft.file, index.data, index.size, err);
    if (status == ATDB_OK)
        status = atdb_spool_append(writer->draft.file, &end, sizeof end, err);
    free(entries);
    return status;
}

atdb_status atdb_pack_end(atdb_pack_writer *writer, atdb_status status, atdb_error *err)
{
    if (status == ATDB_OK && writer->draft.file)
        status = write_index(writer, err);
    tdestroy(writer->index, free);
    writer->index = NULL;
    return atdb_draft_end(writer->shared, &writer->draft, ATDB_PACK_SUFFIX, status, err);
}
