#include "tuner/plan_message.h"

#include <stdlib.h>

atdb_status atdb_plan_to_message(atdb_descriptor plan, atdb_arena *arena, Atdb__Plan **out,
                                 atdb_error *err)
{
    char *saved = NULL;
    size_t size = 0;
    ATDB_TRY(atdb_plan_save(plan, &saved, &size, err));
    uint8_t *json = atdb_arena_copy(arena, saved, size);
    free(saved);
    uint8_t *digest = atdb_arena_alloc(arena, SHA256_DIGEST_SIZE, 1);
    if (!json || !digest || !(*out = atdb_message_new(arena, &atdb__plan__descriptor)))
        return atdb_fail_nomem(err);
    atdb_sha256((atdb_bytes){json, size}, digest);
    (*out)->json = (ProtobufCBinaryData){size, json};
    (*out)->sha256 = (ProtobufCBinaryData){SHA256_DIGEST_SIZE, digest};
    return ATDB_OK;
}
