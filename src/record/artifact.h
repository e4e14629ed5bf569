/* Artifacts: entries of the frameworks' compile caches. An artifact's record lists its chunks,
 * which are records too, keyed by their content. So no record is large, and what two artifacts
 * have in common is stored once. */
#ifndef ATDB_RECORD_ARTIFACT_H
#define ATDB_RECORD_ARTIFACT_H

#include "record/resolver.h"

/* The device of all chunks, and of artifacts whose names say what hardware they are for. */
#define ATDB_ANY_GPU "Any GPU"

#define ATDB_CHUNK_BYTES (1U << 20) /* before compression */
#define ATDB_MAX_ARTIFACT_BYTES (UINT64_C(4) << 30)
#define ATDB_MAX_ARTIFACT_NAME_BYTES 1024

typedef struct atdb_writer {
    char text[32];
} atdb_writer;

atdb_writer atdb_writer_of_user(uint32_t uid);

/* The key borrows the strings. */
atdb_status atdb_artifact_key(atdb_arena *arena, const char *cache, const char *name,
                              const char *writer, atdb_key *out, atdb_error *err);
atdb_status atdb_chunk_key(atdb_arena *arena, const uint8_t sha256[SHA256_DIGEST_SIZE],
                           atdb_key *out, atdb_error *err);

/* Gives an artifact's record another writer, and leaves any other record as it is. The message
 * borrows the writer, and must then be sealed. */
atdb_status atdb_artifact_attribute(atdb_arena *arena, Atdb__Record *message, const char *writer,
                                    atdb_error *err);

/* That writer's live artifact, or ATDB_MISS. */
atdb_status atdb_artifact_get(const atdb_resolver *resolver, atdb_arena *arena,
                              const Atdb__ArtifactQuery *query, const char *writer,
                              Atdb__Record **out, atdb_error *err);

/* The parts of validating a key, and a live record. */
atdb_status atdb_artifact_check_key(const Atdb__ArtifactKey *key, atdb_error *err);
atdb_status atdb_artifact_check(const Atdb__Artifact *artifact, atdb_error *err);
atdb_status atdb_chunk_check(const Atdb__Record *record, atdb_error *err);

#endif
