#include "formats/maps/sorter.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/spool.h"

typedef struct atdb_sort_entry {
    atdb_sort_key key;
    uint32_t size;
    uint64_t offset;
} entry;

static atdb_status open_spool(const atdb_sorter *sorter, FILE **out, atdb_error *err)
{
    if (sorter->in_memory)
        return atdb_spool_open_in_memory(out, err);
    return sorter->folder ? atdb_spool_open_in(sorter->folder, out, err)
                          : atdb_spool_open(out, err);
}

static atdb_status fail_reading(atdb_error *err)
{
    return atdb_fail(err, ATDB_ERR_IO, "reading a temporary file: %s", strerror(errno));
}

atdb_status atdb_sorter_add(atdb_sorter *sorter, const atdb_record *record, atdb_error *err)
{
    if (!sorter->records) {
        ATDB_TRY(open_spool(sorter, &sorter->records, err));
        ATDB_TRY(open_spool(sorter, &sorter->index, err));
    }
    const entry added = {.key = {.device = atdb_hash_of(atdb_bytes_of(record->message->device)),
                                 .rank = record->key.kind == ATDB_KIND_BAN ? 0 : record->key.kind,
                                 .hash = record->key.hash},
                         .size = (uint32_t)record->bytes.size,
                         .offset = sorter->bytes};
    sorter->bytes += added.size;
    sorter->unread++;
    ATDB_TRY(atdb_spool_append(sorter->records, record->bytes.data, added.size, err));
    return atdb_spool_append(sorter->index, &added, sizeof added, err);
}

static int compare(const void *a, const void *b)
{
    return memcmp(a, b, sizeof(atdb_sort_key));
}

static atdb_status load_run(atdb_sorter *sorter, atdb_error *err)
{
    const size_t most = sorter->run_length;
    const size_t count = most && most < sorter->unread ? most : sorter->unread;
    if (!sorter->run && !(sorter->run = calloc(count, sizeof(entry))))
        return atdb_fail_nomem(err);
    if (fread(sorter->run, sizeof(entry), count, sorter->index) != count)
        return fail_reading(err);
    qsort(sorter->run, count, sizeof(entry), compare);
    sorter->unread -= count;
    sorter->count = count;
    sorter->at = 0;
    return ATDB_OK;
}

atdb_status atdb_sorter_sort(atdb_sorter *sorter, atdb_error *err)
{
    if (!sorter->unread)
        return ATDB_OK;
    ATDB_TRY(atdb_spool_rewind(sorter->records, err));
    ATDB_TRY(atdb_spool_rewind(sorter->index, err));
    return load_run(sorter, err);
}

const atdb_sort_key *atdb_sorter_peek(const atdb_sorter *sorter)
{
    return sorter->at < sorter->count ? &sorter->run[sorter->at].key : NULL;
}

static atdb_status fetch(const atdb_sorter *sorter, const entry *at, atdb_arena *arena,
                         atdb_bytes *out, atdb_error *err)
{
    uint8_t *data = atdb_arena_alloc(arena, at->size, 1);
    if (!data)
        return atdb_fail_nomem(err);
    if (pread(fileno(sorter->records), data, at->size, (off_t)at->offset) != (ssize_t)at->size)
        return fail_reading(err);
    *out = (atdb_bytes){data, at->size};
    return ATDB_OK;
}

/* Of two entries with one key, leaves the one that merging would keep in `next`. */
static atdb_status keep_better(const atdb_sorter *sorter, const entry *at, entry *next,
                               atdb_error *err)
{
    atdb_arena arena = ATDB_ARENA((size_t)2 * ATDB_RECORD_ARENA_BYTES);
    atdb_record records[2];
    atdb_status status = ATDB_OK;
    for (size_t i = 0; i < 2 && status == ATDB_OK; i++) {
        atdb_bytes bytes;
        status = fetch(sorter, i ? next : at, &arena, &bytes, err);
        if (status == ATDB_OK)
            status = atdb_record_parse(&arena, bytes, &records[i], err);
    }
    if (status == ATDB_OK && atdb_record_supersedes(&records[0], &records[1]))
        *next = *at;
    atdb_arena_free(&arena);
    return status;
}

atdb_status atdb_sorter_take(atdb_sorter *sorter, atdb_arena *arena, atdb_bytes *out,
                             atdb_error *err)
{
    entry *at = &sorter->run[sorter->at++];
    for (; sorter->at < sorter->count && compare(at, at + 1) == 0; at++, sorter->at++) {
        ATDB_TRY(keep_better(sorter, at, at + 1, err));
        sorter->repeats++;
    }
    ATDB_TRY(fetch(sorter, at, arena, out, err));
    return sorter->at == sorter->count && sorter->unread ? load_run(sorter, err) : ATDB_OK;
}

void atdb_sorter_free(atdb_sorter *sorter)
{
    atdb_spool_close(&sorter->records);
    atdb_spool_close(&sorter->index);
    free(sorter->run);
    *sorter = (atdb_sorter){0};
}
