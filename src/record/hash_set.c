#include "record/hash_set.h"

#include <search.h>
#include <stdlib.h>
#include <string.h>

static int compare(const void *a, const void *b)
{
    return memcmp(a, b, sizeof(atdb_hash));
}

atdb_status atdb_hash_set_add(atdb_hash_set *set, const atdb_hash *hash, atdb_error *err)
{
    if (atdb_hash_set_has(set, hash))
        return ATDB_OK;
    atdb_hash *copy = malloc(sizeof *hash);
    if (!copy || !tsearch(memcpy(copy, hash, sizeof *hash), &set->index, compare)) {
        free(copy);
        return atdb_fail_nomem(err);
    }
    set->count++;
    return ATDB_OK;
}

bool atdb_hash_set_has(const atdb_hash_set *set, const atdb_hash *hash)
{
    return tfind(hash, &set->index, compare) != NULL;
}

void atdb_hash_set_free(atdb_hash_set *set)
{
    tdestroy(set->index, free);
    *set = (atdb_hash_set){0};
}
