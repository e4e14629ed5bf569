/* What the libFuzzer targets share. Each other file here is one target; see .make/fuzz.mk. */
#ifndef ATDB_TESTS_FUZZ_TARGET_H
#define ATDB_TESTS_FUZZ_TARGET_H

#include "problem/normalise.h"
#include "protobuf/frame.h"
#include "record/record.h"
#include "worker.pb-c.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static inline void fuzz_require(bool holds)
{
    if (!holds)
        abort();
}

#define FUZZ_DEVICE "Test GPU sm_9.0 80GiB 132SM"
#define FUZZ_VERSIONS ((atdb_versions){13, 130100, 91900})
#define FUZZ_GEMM                                                                                  \
    ((atdb_problem){ATDB_KIND_GEMM, .gemm = {.m = 64, .n = 64, .k = 64, .a_type = ATDB_BF16}})

static inline atdb_key fuzz_gemm_key(atdb_arena *arena)
{
    atdb_key key;
    atdb_problem problem = FUZZ_GEMM;
    fuzz_require(atdb_problem_normalise(&problem, NULL) == ATDB_OK &&
                 atdb_key_make(arena, FUZZ_VERSIONS, &problem, &key, NULL) == ATDB_OK);
    return key;
}

/* What a worker would say that has FUZZ_DEVICE as its only GPU. */
static inline Atdb__Hello *fuzz_hello(atdb_arena *arena)
{
    Atdb__Hello *hello = atdb_message_new(arena, &atdb__hello__descriptor);
    hello->protocol = ATDB_WORKER_PROTOCOL;
    hello->versions = atdb_versions_encode(arena, &FUZZ_VERSIONS);
    hello->gpus = atdb_arena_alloc(arena, hello->n_gpus = 1, sizeof(Atdb__Gpu *));
    hello->gpus[0] = atdb_message_new(arena, &atdb__gpu__descriptor);
    hello->gpus[0]->device = FUZZ_DEVICE;
    return hello;
}

/* The input's lines, each on the heap by itself so that overruns show. NULL follows the last. */
typedef struct fuzz_lines {
    char *each[64];
    int count;
} fuzz_lines;

static inline fuzz_lines fuzz_split(const uint8_t *data, size_t size)
{
    fuzz_lines lines = {0};
    char *text = strndup((const char *)data, size);
    for (char *rest = text; rest && lines.count + 1 < (int)ATDB_COUNT(lines.each);)
        fuzz_require((lines.each[lines.count++] = strdup(strsep(&rest, "\n"))));
    free(text);
    return lines;
}

static inline void fuzz_lines_free(fuzz_lines *lines)
{
    while (lines->count)
        free(lines->each[--lines->count]);
}

/* A file in memory that holds the input, at its start. */
static inline int fuzz_file(const uint8_t *data, size_t size)
{
    int fd = memfd_create("input", MFD_CLOEXEC);
    fuzz_require(fd >= 0 && pwrite(fd, data, size, 0) == (ssize_t)size);
    return fd;
}

/* A record that was accepted reads back from its canonical bytes as itself. */
static inline void fuzz_check_record(const atdb_record *record)
{
    atdb_arena arena = ATDB_ARENA(ATDB_RECORD_ARENA_BYTES);
    atdb_record again;
    fuzz_require(atdb_record_parse(&arena, record->bytes, &again, NULL) == ATDB_OK);
    fuzz_require(memcmp(&again.key.hash, &record->key.hash, sizeof again.key.hash) == 0);
    fuzz_require(again.bytes.size == record->bytes.size &&
                 memcmp(again.bytes.data, record->bytes.data, again.bytes.size) == 0);
    (void)atdb_record_winner(again.message);
    atdb_arena_free(&arena);
}

#endif
