#include "run/frozen.h"

#include "base/spool.h"
#include "formats/maps/map_file.h"
#include "record/ban.h"
#include "record/ranges.h"

#include <errno.h>
#include <fcntl.h>
#include <search.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define MAX_MAP_BYTES ((size_t)4 << 30)

typedef struct frozen_record {
    atdb_hash hash;
    const char *device;
    atdb_bytes bytes;           /* with no data, for one that stays in the file... */
    uint64_t offset;            /* ...at this place */
    struct frozen_record *next; /* in the map's list of rules, or in that of results */
} frozen_record;

typedef struct frozen_writer {
    const char *name;
    struct frozen_writer *next;
} frozen_writer;

static int compare(const void *left, const void *right)
{
    const frozen_record *a = left;
    const frozen_record *b = right;
    return atdb_device_hash_compare(a->device, &a->hash, b->device, &b->hash);
}

static frozen_record *find(const atdb_frozen *map, const char *device, const atdb_key *key)
{
    frozen_record **found =
        tfind(&(frozen_record){.hash = key->hash, .device = device}, &map->index, compare);
    return found ? *found : NULL;
}

static int compare_tallies(const void *left, const void *right)
{
    const atdb_record_count *a = left;
    const atdb_record_count *b = right;
    int order = strcmp(a->device, b->device);
    return order ? order : memcmp(&a->versions, &b->versions, sizeof a->versions);
}

static bool note_versions(atdb_frozen *map, const char *device, atdb_versions versions)
{
    const atdb_record_count wanted = {
        .device = (char *)device, .versions = versions, .next = map->counts};
    if (tfind(&wanted, &map->counts_index, compare_tallies))
        return true;
    atdb_record_count *tally = atdb_arena_alloc(&map->arena, 1, sizeof *tally);
    if (!tally)
        return false;
    *tally = wanted;
    map->counts = tally;
    return tsearch(tally, &map->counts_index, compare_tallies) != NULL;
}

static bool note_writer(atdb_frozen *map, const char *name)
{
    for (const frozen_writer *known = map->writers; known; known = known->next)
        if (strcmp(known->name, name) == 0)
            return true;
    frozen_writer *writer = atdb_arena_alloc(&map->arena, 1, sizeof *writer);
    if (!writer || !(writer->name = atdb_arena_strdup(&map->arena, name)))
        return false;
    writer->next = map->writers;
    map->writers = writer;
    return true;
}

static frozen_record *add_place(atdb_frozen *map, const atdb_record *record)
{
    frozen_record *e = atdb_arena_alloc(&map->arena, 1, sizeof *e);
    if (!e || !(e->device = atdb_arena_strdup(&map->arena, record->message->device)))
        return NULL;
    e->hash = record->key.hash;
    frozen_record **list =
        atdb_rule_set_holds(record->key.kind) ? &map->rule_records : &map->results;
    if (list == &map->rule_records || atdb_kind_has(record->key.kind, ATDB_IS_RESULT)) {
        e->next = *list;
        *list = e;
    }
    if (atdb_kind_has(record->key.kind, ATDB_SERVED_TO_JOBS) &&
        !note_versions(map, e->device, record->key.versions))
        return NULL;
    if (record->key.kind == ATDB_KIND_ARTIFACT &&
        !note_writer(map, record->key.message->problem->artifact->writer))
        return NULL;
    return tsearch(e, &map->index, compare) ? e : NULL;
}

/* A chunk is the same in every copy, and its deletion harms only artifacts that were deleted too.
 */
static atdb_status add_chunk(atdb_frozen *map, const atdb_record *record, uint64_t from,
                             uint64_t to, atdb_error *err)
{
    if (!atdb_record_is_live(record->message) || find(map, ATDB_ANY_GPU, &record->key))
        return ATDB_OK;
    frozen_record *e = add_place(map, record);
    if (!e)
        return atdb_fail_nomem(err);
    e->offset = from;
    e->bytes.size = to - from;
    return ATDB_OK;
}

static atdb_status add(atdb_frozen *map, atdb_arena *scratch, const atdb_record *record,
                       atdb_error *err)
{
    frozen_record *e = find(map, record->message->device, &record->key);
    if (e) {
        atdb_record rival;
        ATDB_TRY(atdb_record_parse(scratch, e->bytes, &rival, err));
        if (!atdb_record_supersedes(record, &rival))
            return ATDB_OK;
    }
    void *copy = atdb_arena_alloc(&map->arena, record->bytes.size, 1);
    if (!copy || !(e = e ? e : add_place(map, record)))
        return atdb_fail(err, ATDB_ERR_LIMIT, "it does not fit in memory, or in %zu GiB",
                         MAX_MAP_BYTES >> 30);
    e->bytes =
        (atdb_bytes){memcpy(copy, record->bytes.data, record->bytes.size), record->bytes.size};
    return ATDB_OK;
}

/* Once the whole map is read, since a later record may replace a rule. */
static atdb_status index_rules(atdb_frozen *map, atdb_arena *scratch, atdb_error *err)
{
    for (const frozen_record *e = map->rule_records; e; e = e->next) {
        Atdb__Record *rule = NULL;
        atdb_arena_reset(scratch);
        ATDB_TRY(
            atdb_message_unpack_trusted(scratch, &atdb__record__descriptor, e->bytes, &rule, err));
        if (atdb_record_is_live(rule))
            ATDB_TRY(atdb_rule_set_add(&map->rules, rule, err));
    }
    return atdb_rule_set_finish(&map->rules, err);
}

atdb_status atdb_frozen_read(atdb_frozen *map, FILE *file, atdb_error *err)
{
    map->arena = ATDB_ARENA(MAX_MAP_BYTES);
    map->rules = ATDB_RULE_SET;
    atdb_map_file reader = {0};
    atdb_arena scratch = ATDB_ARENA(2 * (size_t)ATDB_RECORD_ARENA_BYTES);
    atdb_status status = atdb_map_read_begin(&reader, file, err);
    for (atdb_record record; status == ATDB_OK; atdb_arena_reset(&scratch)) {
        const uint64_t from = reader.bytes + sizeof(uint32_t); /* past its length */
        if ((status = atdb_map_read(&reader, &scratch, &record, err)) == ATDB_OK)
            status = record.key.kind == ATDB_KIND_CHUNK
                         ? add_chunk(map, &record, from, reader.bytes, err)
                         : add(map, &scratch, &record, err);
    }
    if (status == ATDB_MISS)
        status = index_rules(map, &scratch, err);
    atdb_arena_free(&scratch);
    return status;
}

atdb_status atdb_frozen_load(atdb_frozen *map, const char *path, atdb_error *err)
{
    FILE *file = fopen(path, "re");
    if (!file)
        return atdb_fail(err, ATDB_ERR_IO, "%s: %s", path, strerror(errno));
    atdb_status status = atdb_spool_if_stream(&file, err);
    if (status == ATDB_OK)
        status = atdb_frozen_read(map, file, err);
    if (status == ATDB_OK)
        map->fd = fcntl(fileno(file), F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
    fclose(file);
    if (status != ATDB_OK)
        atdb_error_prefix(err, "%s", path);
    return status;
}

static void leave_to_arena(void *unused)
{
    (void)unused;
}

void atdb_frozen_free(atdb_frozen *map)
{
    if (map->fd > 0)
        close(map->fd);
    tdestroy(map->index, leave_to_arena);
    tdestroy(map->counts_index, leave_to_arena);
    atdb_arena_free(&map->arena);
    atdb_rule_set_free(&map->rules);
    *map = (atdb_frozen){0};
}

static atdb_status get_record(void *map, atdb_arena *arena, const char *device, const atdb_key *key,
                              atdb_record *out, atdb_error *err)
{
    const frozen_record *found = find(map, device, key);
    if (!found)
        return ATDB_MISS;
    *out = (atdb_record){.key = *key, .bytes = found->bytes};
    if (found->bytes.data)
        return atdb_message_unpack_trusted(arena, &atdb__record__descriptor, found->bytes,
                                           &out->message, err);
    uint8_t *data = atdb_arena_alloc(arena, found->bytes.size, 1);
    if (!data || pread(((atdb_frozen *)map)->fd, data, found->bytes.size, (off_t)found->offset) !=
                     (ssize_t)found->bytes.size)
        return atdb_fail(err, ATDB_ERR_IO, "the map can no longer be read");
    out->bytes.data = data;
    return atdb_message_unpack(arena, &atdb__record__descriptor, out->bytes, &out->message, err);
}

atdb_resolver atdb_frozen_resolver(const atdb_frozen *map, const char *device)
{
    return atdb_resolver_for(&map->rules, device, get_record, (void *)map);
}

atdb_status atdb_frozen_index_ranges(const atdb_frozen *map, const char *device,
                                     atdb_range_indexer *indexer, atdb_error *err)
{
    const atdb_resolver resolver = atdb_frozen_resolver(map, device);
    atdb_arena scratch = ATDB_ARENA(ATDB_RECORD_ARENA_BYTES);
    atdb_status status = atdb_range_index_begin(indexer, &resolver, err);
    for (const frozen_record *e = map->results;
         e && (indexer->count || indexer->all_results) && status == ATDB_OK; e = e->next) {
        Atdb__Record *record = NULL;
        if (strcmp(e->device, device) != 0 &&
            (!resolver.alias_of || strcmp(e->device, resolver.alias_of) != 0))
            continue;
        atdb_arena_reset(&scratch);
        status = atdb_message_unpack_trusted(&scratch, &atdb__record__descriptor, e->bytes, &record,
                                             err);
        if (status == ATDB_OK)
            status = atdb_range_index_offer(indexer, record, err);
    }
    atdb_arena_free(&scratch);
    return status;
}

atdb_status atdb_frozen_find_artifact(const atdb_frozen *map, atdb_arena *arena,
                                      const Atdb__ArtifactQuery *query, Atdb__ArtifactAnswer **out,
                                      atdb_error *err)
{
    const atdb_resolver resolver = atdb_frozen_resolver(map, query->device);
    const atdb_writer self = atdb_writer_of_user(geteuid());
    Atdb__ArtifactAnswer *answer = *out =
        atdb_message_new(arena, &atdb__artifact_answer__descriptor);
    if (!answer)
        return atdb_fail_nomem(err);
    for (const frozen_writer *writer = map->writers; writer && !answer->record;
         writer = writer->next) {
        Atdb__Record *record = NULL;
        bool trusted = !*writer->name || strcmp(writer->name, self.text) == 0;
        for (size_t i = 0; i < query->n_trusted; i++)
            trusted |= strcmp(writer->name, query->trusted[i]) == 0;
        if (atdb_artifact_get(&resolver, arena, query, writer->name, &record, NULL) != ATDB_OK)
            continue;
        answer->record = trusted ? record : NULL;
        answer->untrusted_writer = trusted ? "" : (char *)writer->name;
    }
    return ATDB_OK;
}

atdb_miss atdb_frozen_explain(const atdb_frozen *map, atdb_arena *arena, const char *device,
                              const atdb_key *key)
{
    const char *other = atdb_frozen_resolver(map, device).alias_of;
    atdb_record_count *own = NULL;

    for (const atdb_record_count *tally = map->counts; tally; tally = tally->next) {
        if (strcmp(tally->device, device) != 0 && (!other || strcmp(tally->device, other) != 0))
            continue;
        atdb_record_count *copy = atdb_arena_alloc(arena, 1, sizeof *copy);
        if (!copy)
            return ATDB_MISS_NOT_TUNED;
        *copy = (atdb_record_count){.versions = tally->versions, .next = own};
        own = copy;
    }
    if (!own)
        return map->counts ? ATDB_MISS_UNKNOWN_DEVICE : ATDB_MISS_NOT_TUNED;
    return atdb_record_counts_have_versions(own, key) ? ATDB_MISS_NOT_TUNED
                                                      : ATDB_MISS_OTHER_VERSION;
}
