/* The shared folder's files that are maps: reading all of one suffix as one, adding and merging. */
#ifndef ATDB_RUN_SHARED_MAPS_H
#define ATDB_RUN_SHARED_MAPS_H

#include "formats/maps/format.h"
#include "formats/maps/sorter.h"
#include "run/shared/passed_over.h"

#define ATDB_MAP_SUFFIX ".atdb"

/* Both read from the file's start. The second adds every record to the sorter. */
atdb_status atdb_spooled_map_read(FILE *file, atdb_record_taker *take, void *context,
                                  atdb_error *err);
atdb_status atdb_spooled_map_sort(FILE *file, atdb_sorter *sorter, atdb_error *err);

/* Writes a map of the records of `from` that `known` lacks, or that supersede its own. */
atdb_status atdb_write_news(atdb_sorter *from, atdb_sorter *known, FILE *file, uint64_t *count,
                            atdb_error *err);

/* Leaves the sorter sorted. `names` is a digest of the files' names. */
atdb_status atdb_shared_maps_read(const atdb_shared_options *shared, const char *suffix,
                                  atdb_sorter *sorter, atdb_hash *names,
                                  atdb_passed_over *passed_over, atdb_error *err);

/* That digest for ATDB_MAP_SUFFIX, without reading the files. It is zeroes if there are none. */
atdb_status atdb_shared_maps_survey(const atdb_shared_options *shared, atdb_hash *names,
                                    atdb_error *err);

atdb_status atdb_shared_maps_add(const atdb_shared_options *shared, const char *suffix, FILE *map,
                                 atdb_error *err);

/* Merges this user's, if they are many. */
atdb_status atdb_shared_maps_compact(const atdb_shared_options *shared, const char *suffix,
                                     atdb_error *err);

#endif
