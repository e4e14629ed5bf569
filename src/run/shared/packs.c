#include "run/shared/packs.h"
#include "record/plan_block.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static atdb_pack *find_named(const atdb_packs *packs, const atdb_shared_name *name)
{
    atdb_pack *pack = packs->all;
    while (pack && strcmp(pack->file.name.text, name->text) != 0)
        pack = pack->next;
    return pack;
}

/* ATDB_MISS if it has gone. One that is damaged has no entries, and waits for the cap. */
static atdb_status load(atdb_packs *packs, const atdb_shared_file *listed, atdb_error *err)
{
    FILE *file = NULL;
    ATDB_TRY(atdb_shared_open(packs->shared, &listed->name, &file, err));
    atdb_pack_index index;
    const atdb_status status = atdb_shared_close(packs->shared, &listed->name, file,
                                                 atdb_pack_read_index(file, &index, NULL));
    const bool was_read = status == ATDB_OK || status == ATDB_ERR_DAMAGED;
    atdb_pack *pack = was_read ? malloc(sizeof *pack) : NULL;
    if (!pack) {
        free(index.entries);
        return was_read ? atdb_fail_nomem(err) : status;
    }
    *pack = (atdb_pack){*listed, index, .fd = -1, .is_damaged = status == ATDB_ERR_DAMAGED,
                        .next = packs->all};
    pthread_mutex_lock(&packs->mutex);
    packs->all = pack;
    pthread_mutex_unlock(&packs->mutex);
    return ATDB_OK;
}

static void rank(atdb_packs *packs, const atdb_shared_files *files)
{
    uint64_t newer_bytes = 0;
    pthread_mutex_lock(&packs->mutex);
    packs->unread = (atdb_passed_over){0};
    for (atdb_pack *pack = packs->all; pack; pack = pack->next)
        pack->rank = 0;
    for (size_t i = 0; i < files->count; newer_bytes += files->items[i++].bytes) {
        atdb_pack *pack = find_named(packs, &files->items[i].name);
        if (pack) {
            pack->rank = i + 1;
            pack->is_old = newer_bytes > packs->shared->cap_bytes / 2;
        } else {
            atdb_passed_over_note(&packs->unread, &files->items[i]);
        }
    }
    pthread_mutex_unlock(&packs->mutex);
}

atdb_status atdb_packs_refresh(atdb_packs *packs, atdb_error *err)
{
    atdb_status status = ATDB_OK;
    bool is_stale = true;
    for (int listings = 0; status == ATDB_OK && is_stale && listings < ATDB_MOST_LISTINGS;
         listings++) {
        atdb_shared_files files;
        status = atdb_shared_list(packs->shared, ATDB_PACK_SUFFIX, &files, err);
        is_stale = false;
        for (size_t i = 0; status == ATDB_OK && i < files.count; i++)
            if (files.items[i].trusted && !find_named(packs, &files.items[i].name))
                is_stale |= load(packs, &files.items[i], NULL) == ATDB_MISS;
        if (status == ATDB_OK && (!is_stale || listings + 1 == ATDB_MOST_LISTINGS))
            rank(packs, &files);
        free(files.items);
    }
    return status;
}

void atdb_packs_free(atdb_packs *packs)
{
    for (atdb_pack *pack; (pack = packs->all); free(pack)) {
        packs->all = pack->next;
        if (pack->fd >= 0)
            close(pack->fd);
        free(pack->index.entries);
    }
}

atdb_passed_over atdb_packs_passed_over(atdb_packs *packs)
{
    pthread_mutex_lock(&packs->mutex);
    atdb_passed_over all = packs->unread;
    for (const atdb_pack *pack = packs->all; pack; pack = pack->next)
        if (pack->rank && pack->is_damaged)
            all.damaged = pack->file.name;
    pthread_mutex_unlock(&packs->mutex);
    return all;
}

atdb_packed atdb_packs_find(atdb_packs *packs, const atdb_hash *id)
{
    atdb_packed best = {0};
    pthread_mutex_lock(&packs->mutex);
    for (atdb_pack *pack = packs->all; pack; pack = pack->next) {
        const atdb_pack_entry *entry = pack->rank && (!best.pack || pack->rank < best.pack->rank)
                                           ? atdb_pack_find(&pack->index, id)
                                           : NULL;
        if (entry)
            best = (atdb_packed){pack, entry, pack->is_old || pack->is_damaged};
    }
    pthread_mutex_unlock(&packs->mutex);
    return best;
}

bool atdb_packs_have_from_outsider(atdb_packs *packs, const atdb_hash *id)
{
    for (const atdb_pack *pack = packs->all; pack; pack = pack->next)
        if (pack->file.is_outsiders && atdb_pack_find(&pack->index, id) &&
            pack->file.owner != atdb_shared_own_user(packs->shared))
            return true;
    return false;
}

bool atdb_packed_is_rebuilt(atdb_packed held, const Atdb__Record *record)
{
    if (!atdb_pack_entry_is_deletion(held.entry) || !atdb_is_plan_block(record->key->problem) ||
        !record->origin)
        return false;
    const struct timespec deleted = held.pack->file.written;
    return record->origin->unix_ms >
           (uint64_t)deleted.tv_sec * 1000 + (uint64_t)deleted.tv_nsec / 1000000;
}

bool atdb_packs_is_current(atdb_packs *packs, const atdb_pack_entry *entry)
{
    return entry->kind != ATDB_KIND_CHUNK && atdb_packs_find(packs, &entry->id).entry == entry;
}

atdb_status atdb_packs_read(const atdb_packs *packs, atdb_packed packed, uint8_t *out,
                            atdb_error *err)
{
    if (packed.pack->fd < 0) {
        FILE *file = NULL;
        ATDB_TRY(atdb_shared_open(packs->shared, &packed.pack->file.name, &file, err));
        const int fd = fcntl(fileno(file), F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
        fclose(file);
        if (!atomic_compare_exchange_strong(&packed.pack->fd, &(int){-1}, fd))
            close(fd);
    }
    const atdb_status status = atdb_pack_read(packed.pack->fd, packed.entry, out, err);
    if (status == ATDB_ERR_DAMAGED)
        packed.pack->is_damaged = true;
    return status;
}

atdb_status atdb_packs_write(atdb_packs *packs, atdb_pack_writer *writer, const atdb_hash *id,
                             atdb_kind kind, atdb_bytes record, atdb_error *err)
{
    const atdb_pack *replaced = atdb_packs_find(packs, id).pack;
    ATDB_TRY(atdb_pack_write(writer, id, kind, record, err));
    if (replaced)
        atdb_draft_follow(&writer->draft, &replaced->file);
    return ATDB_OK;
}

atdb_status atdb_packs_trim(atdb_packs *packs, atdb_error *err)
{
    atdb_shared_files files;
    const atdb_status status = atdb_shared_list(packs->shared, ATDB_PACK_SUFFIX, &files, err);
    uint64_t bytes = 0;
    for (size_t i = 0; i < files.count; i++)
        if (atdb_shared_counts_to_limits(packs->shared, &files.items[i]) &&
            (bytes += files.items[i].bytes) > packs->shared->cap_bytes)
            (void)atdb_shared_remove(packs->shared, &files.items[i].name);
    free(files.items);
    return status == ATDB_OK ? atdb_packs_refresh(packs, err) : status;
}
