/* Named values that belong to this daemon alone, such as its jobs. They change in the same
 * transactions as records, and are never exported. A name has 1 to 500 bytes. */
#ifndef ATDB_STORE_STATE_H
#define ATDB_STORE_STATE_H
#include <protobuf-c/protobuf-c.h>

#include "record/key.h"
#include "store/store.h"

/* The name of a value about one problem on one device. The prefix has at most 15 bytes. */
typedef struct atdb_state_name {
    char text[16 + 2 * sizeof(atdb_hash_text)];
} atdb_state_name;

atdb_state_name atdb_state_name_for(const char *prefix, const char *device, const char *hash);

atdb_status atdb_state_put(atdb_txn *txn, const char *name, const ProtobufCMessage *value,
                           atdb_error *err);

/* Deletes every value whose name starts with `prefix`. */
atdb_status atdb_state_delete(atdb_txn *txn, const char *prefix, atdb_error *err);

/* Both arguments die when it returns. ATDB_MISS ends the walk early, which is no failure. */
typedef atdb_status atdb_state_visitor(const char *name, atdb_bytes value, void *context,
                                       atdb_error *err);

/* In order of name, passing over any value that fails its checksum. */
atdb_status atdb_state_walk(atdb_txn *txn, const char *prefix, atdb_state_visitor *visit,
                            void *context, atdb_error *err);

#endif
