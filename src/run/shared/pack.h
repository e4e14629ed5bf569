/* A pack: a file of the shared folder that holds plans, artifacts and chunks, with an index, so
 * that a job reads only those that it wants. An artifact's chunks are all in its own pack.
 * An entry of no bytes and no kind says that the record was deleted. Numbers are little-endian.
 *
 *   the records' canonical bytes, one after another
 *   an atdb_pack_entry for each, in order of id
 *   8 bytes of their count, 16 of their hash, 4 of format version and 4 of magic */
#ifndef ATDB_RUN_SHARED_PACK_H
#define ATDB_RUN_SHARED_PACK_H

#include "run/shared/folder.h"

#define ATDB_PACK_SUFFIX ".pack"

typedef struct atdb_pack_entry {
    atdb_hash id;     /* see atdb_pack_id() */
    atdb_hash digest; /* of the record */
    uint64_t offset;
    uint32_t size, kind;
} atdb_pack_entry;

atdb_hash atdb_pack_id(const char *device, const atdb_hash *key_hash);

static inline bool atdb_pack_entry_is_deletion(const atdb_pack_entry *entry)
{
    return entry && !entry->size;
}

/* The caller frees `entries`. */
typedef struct atdb_pack_index {
    atdb_pack_entry *entries;
    size_t count;
} atdb_pack_index;

atdb_status atdb_pack_read_index(FILE *file, atdb_pack_index *out, atdb_error *err);
/* NULL if it has none. */
const atdb_pack_entry *atdb_pack_find(const atdb_pack_index *index, const atdb_hash *id);
/* Reads the entry's `size` bytes, and checks them. */
atdb_status atdb_pack_read(int fd, const atdb_pack_entry *entry, uint8_t *out, atdb_error *err);

/* Begins zeroed but for `shared`. Its draft is begun at the first record, unless the caller has. */
typedef struct atdb_pack_writer {
    const atdb_shared_options *shared;
    atdb_draft draft;
    void *index; /* tsearch() */
    uint64_t bytes, count;
} atdb_pack_writer;

bool atdb_pack_writer_has(const atdb_pack_writer *writer, const atdb_hash *id);
/* Passes over a second record of the same id. A pack may not pass the folder's cap, or it would
 * push out all others and then go itself. */
atdb_status atdb_pack_write(atdb_pack_writer *writer, const atdb_hash *id, atdb_kind kind,
                            atdb_bytes record, atdb_error *err);
/* As atdb_draft_end(), and frees the writer. */
atdb_status atdb_pack_end(atdb_pack_writer *writer, atdb_status status, atdb_error *err);

#endif
