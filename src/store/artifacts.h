/* What a store knows of artifacts beyond their records: who has written any, and which chunks
 * they use. */
#ifndef ATDB_STORE_ARTIFACTS_H
#define ATDB_STORE_ARTIFACTS_H

#include "record/artifact.h"
#include "record/hash_set.h"
#include "store/store.h"

/* The first of the trusted writers that has the artifact: `caller`, and then those of the query.
 * Failing that, the answer may name another. Its record lives in the arena. */
atdb_status atdb_store_find_artifact(atdb_txn *txn, atdb_arena *arena,
                                     const Atdb__ArtifactQuery *query, const char *caller,
                                     Atdb__ArtifactAnswer *answer, atdb_error *err);

/* For each record that is stored. */
atdb_status atdb_store_note_writer(atdb_txn *txn, const atdb_record *record, atdb_error *err);

/* Adds the hashes of a live artifact's chunks, and does nothing for any other record. */
atdb_status atdb_add_chunks_of(atdb_hash_set *set, const Atdb__Record *record, atdb_error *err);
/* Of every artifact in the store. */
atdb_status atdb_add_stored_chunks(atdb_hash_set *set, atdb_txn *txn, atdb_error *err);

atdb_status atdb_chunk_hash(const uint8_t sha256[SHA256_DIGEST_SIZE], atdb_hash *out,
                            atdb_error *err);

#endif
