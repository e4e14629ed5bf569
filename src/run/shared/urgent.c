#include "run/shared/urgent.h"

#include "base/spool.h"
#include "formats/maps/map_file.h"
#include "record/hash_set.h"
#include "record/wrong_defaults.h"
#include "run/shared/maps.h"

atdb_status atdb_shared_urgent_read(const atdb_shared_options *shared, FILE *map, uint64_t *count,
                                    atdb_error *err)
{
    atdb_sorter all = {.in_memory = true};
    atdb_status status = atdb_shared_maps_read(shared, ATDB_URGENT_SUFFIX, &all, &(atdb_hash){0},
                                               &(atdb_passed_over){0}, err);
    if (status == ATDB_OK)
        status = atdb_write_news(&all, &(atdb_sorter){0}, map, count, err);
    atdb_sorter_free(&all);
    return status;
}

typedef struct selection {
    atdb_hash_set earlier; /* the keys that the folder has urgent copies of */
    atdb_map_file map;
} selection;

static atdb_status note_key(void *keys, const atdb_record *record, atdb_error *err)
{
    return atdb_hash_set_add(keys, &record->key.hash, err);
}

static atdb_status list_keys(const atdb_shared_options *shared, atdb_hash_set *out, atdb_error *err)
{
    FILE *all = NULL;
    ATDB_TRY(atdb_spool_open(&all, err));
    atdb_status status = atdb_shared_urgent_read(shared, all, &(uint64_t){0}, err);
    if (status == ATDB_OK)
        status = atdb_spooled_map_read(all, note_key, out, err);
    atdb_spool_close(&all);
    return status;
}

static atdb_status write_if_urgent(void *context, const atdb_record *record, atdb_error *err)
{
    selection *s = context;
    const bool is_urgent =
        atdb_record_is_live(record->message)
            ? atdb_record_has(record, ATDB_IS_RULE) || atdb_default_is_wrong(record->message)
            : atdb_hash_set_has(&s->earlier, &record->key.hash);
    return is_urgent ? atdb_map_write(&s->map, record->bytes, err) : ATDB_OK;
}

static atdb_status select_into(const atdb_shared_options *shared, FILE *news, FILE *spool,
                               selection *s, atdb_error *err)
{
    ATDB_TRY(list_keys(shared, &s->earlier, err));
    ATDB_TRY(atdb_map_write_begin(&s->map, spool, err));
    ATDB_TRY(atdb_spooled_map_read(news, write_if_urgent, s, err));
    return atdb_map_write_end(&s->map, err);
}

atdb_status atdb_shared_urgent_add(const atdb_shared_options *shared, FILE *news, atdb_error *err)
{
    FILE *spool = NULL;
    selection s = {0};
    ATDB_TRY(atdb_spool_open(&spool, err));
    atdb_status status = select_into(shared, news, spool, &s, err);
    if (status == ATDB_OK && s.map.records)
        status = atdb_shared_maps_add(shared, ATDB_URGENT_SUFFIX, spool, err);
    atdb_hash_set_free(&s.earlier);
    atdb_spool_close(&spool);
    return status;
}
