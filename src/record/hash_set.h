/* A set of hashes in memory. */
#ifndef ATDB_RECORD_HASH_SET_H
#define ATDB_RECORD_HASH_SET_H

#include "record/key.h"

/* Begins zeroed. */
typedef struct atdb_hash_set {
    void *index; /* tsearch() */
    size_t count;
} atdb_hash_set;

/* Does nothing if it is there already. */
atdb_status atdb_hash_set_add(atdb_hash_set *set, const atdb_hash *hash, atdb_error *err);
bool atdb_hash_set_has(const atdb_hash_set *set, const atdb_hash *hash);
void atdb_hash_set_free(atdb_hash_set *set);

#endif
